"""BGEN 1.1 to 1.3: the file's header and its variants' records. The core unpacks probabilities."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Ints
from lsq.genomics.dosages import DosageStorage
from lsq.genomics.formats.files import StampedFile
from lsq.runtime.errors import InputError
from lsq.runtime.extras import library

_NONE, _ZLIB, _ZSTD = range(3)
_TYPES = {2: np.uint16, 4: np.float32, 8: np.float64}
# The most that each method can expand a byte: zlib's documented limit, and for zstd a block of
# 128 kB from four bytes.
_LARGEST_RATIO = {_NONE: 1, _ZLIB: 1032, _ZSTD: 2**15}
# Enough to hold the names and alleles of nearly every variant.
_USUAL_NAME_BYTES = 256
_SHORT = struct.Struct("<H")
_LONG = struct.Struct("<I")


class Site(NamedTuple):
    """A variant's record. Its compressed probabilities lie from `start` to `end` within it."""

    id: str
    chrom: str
    pos: int
    alleles: list[str]
    start: int
    end: int
    expanded: int  # the size of the probabilities


class Place(NamedTuple):
    """Where a variant lies. An index gives no `start` or `expanded`, and leaves them 0."""

    offset: int
    length: int
    pos: int
    alleles: int
    start: int
    expanded: int
    allele: int


class BgenFile(StampedFile):
    """Its variants are each site's alleles after the first. `place` must say where those lie."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.opened() as file:
            header = file.read(20)
            if len(header) < 20 or header[16:] not in (b"bgen", bytes(4)):
                raise InputError(f"{self.path} is not a BGEN file, or is cut short")
            offset, length, self.site_count, self.samples = struct.unpack("<4I", header[:16])
            if not 20 <= length <= offset <= self.size - 4:
                raise self.damaged(f"its header claims {max(offset, length)} bytes")
            (flags,) = _LONG.unpack(os.pread(file.fileno(), 4, length))
        self.first_site = offset + 4
        self._ids_start = length + 4 if flags >> 31 else None
        self._compression = flags & 3
        self._layout = flags >> 2 & 15
        if self._layout not in (1, 2) or self._compression not in _LARGEST_RATIO:
            raise InputError(
                f"{self.path} has layout {self._layout} and compression {self._compression}, "
                "which are not those of BGEN 1.1, 1.2 or 1.3"
            )
        if self.site_count == 0 or self.samples == 0:
            raise InputError(f"{self.path} has no variants or no samples")
        # A record has at least 16 bytes.
        if 16 * self.site_count > self.size:
            raise self.damaged(f"its header claims {self.site_count} variants")

    def damaged(self, reason: str) -> InputError:
        return InputError(f"{self.path}, of {self.size} bytes, is cut short or damaged: {reason}")

    def sample_ids(self) -> list[str] | None:
        if self._ids_start is None:
            return None
        with self.opened() as file:
            data = os.pread(file.fileno(), self.first_site - self._ids_start, self._ids_start)
        if len(data) < 8 + 2 * self.samples or _LONG.unpack_from(data, 4)[0] != self.samples:
            raise self.damaged(f"it does not name the {self.samples} samples of its header")
        ids = []
        at = 8
        try:
            for _ in range(self.samples):
                name, at = _text(data, at, _SHORT)
                ids.append(name)
        except (struct.error, UnicodeDecodeError):
            raise self.damaged("its sample IDs are not text of the stated lengths") from None
        return ids

    def site_at(self, file: BinaryIO, offset: int) -> Site:
        """Reads no more than the names, which may be long."""
        length = _USUAL_NAME_BYTES
        while True:
            data = os.pread(file.fileno(), length, offset)
            try:
                site = self._parse(data)
                break
            except _Short as short:
                length = short.needed + _USUAL_NAME_BYTES
                if offset + short.needed > self.size:
                    raise self.damaged(f"the variant at byte {offset} runs past its end") from None
            except UnicodeDecodeError:
                raise self.damaged(f"the names at byte {offset} are not text") from None
        if offset + site.end > self.size:
            raise self.damaged(f"the variant {site.id!r} runs past its end")
        if site.start > site.end or not site.alleles:
            raise self.damaged(f"the variant {site.id!r} has no alleles or no probabilities")
        return site

    def _parse(self, data: bytes | memoryview) -> Site:
        is_old = self._layout == 1
        own_id, at = _text(data, 4 if is_old else 0, _SHORT)  # layout 1 repeats the sample count
        rsid, at = _text(data, at, _SHORT)
        chrom, at = _text(data, at, _SHORT)
        pos, at = _number(data, at, _LONG)
        count, at = (2, at) if is_old else _number(data, at, _SHORT)
        alleles = []
        for _ in range(count):
            allele, at = _text(data, at, _LONG)
            alleles.append(allele)
        length = expanded = 6 * self.samples
        if not is_old or self._compression != _NONE:
            length, at = _number(data, at, _LONG)
        end = at + length
        if not is_old:
            expanded, at = (length, at) if self._compression == _NONE else _number(data, at, _LONG)
        name = rsid if rsid not in ("", ".") else own_id or "."
        return Site(name, chrom or "0", pos, alleles, at, end, expanded)

    def place(self, places: Ints) -> None:
        """A row for each variant, as `Place` has it."""
        self._places = places
        self.count = len(places)

    def decode(self, variants: Ints) -> list[DosageStorage]:
        expand = self._expander()
        numbers = np.empty((len(variants), self.samples), np.uint16)
        divisors = np.empty(len(variants))
        for row, (place, record) in enumerate(self._records(variants)):
            try:
                found = self._probabilities(place, record, expand)
                if found.value_bytes > numbers.itemsize:
                    narrow = numbers[:row]
                    numbers = np.empty(numbers.shape, _TYPES[found.value_bytes])
                    numbers[:row] = narrow
                found.unpack(place.allele, numbers[row])
            except ValueError as error:
                raise self._refusal(place, error) from None
            divisors[row] = found.divisor
        return [DosageStorage.in_memory(numbers, divisors)]

    def check_sample_count(self) -> None:
        """Only the probabilities show that a header's number of samples is not made up."""
        ((place, record),) = self._records(np.zeros(1, np.int64))
        try:
            self._probabilities(place, record, self._expander())
        except ValueError as error:
            if "of ploidy" not in str(error):  # the other variants may be usable
                raise self._refusal(place, error) from None

    def _records(self, variants: Ints) -> Iterator[tuple[Place, memoryview]]:
        """Records that follow one another are read together."""
        places = self._places[variants]
        gaps = np.flatnonzero(places[1:, 0] > places[:-1, 0] + places[:-1, 1])
        with self.opened() as file:
            for run in np.split(places, gaps + 1):
                first = int(run[0, 0])
                data = memoryview(os.pread(file.fileno(), run[-1, :2].sum() - first, first))
                for place in map(Place._make, run.tolist()):
                    record = data[place.offset - first :][: place.length]
                    yield (place if place.start else self._completed(place, record)), record

    def _completed(self, place: Place, record: memoryview) -> Place:
        """The record must agree with what the index says of it."""
        with suppress(_Short, UnicodeDecodeError):
            site = self._parse(record)
            if (site.pos, site.end, len(site.alleles)) == (place.pos, place.length, place.alleles):
                return place._replace(start=site.start, expanded=site.expanded)
        raise self.damaged(f"its .bgi index is wrong at {place.pos}; rebuild or delete that")

    def _refusal(self, place: Place, error: ValueError) -> InputError:
        with self.opened() as file:
            name = self.site_at(file, place.offset).id
        return InputError(f"{self.path}: the variant {name!r} {error}")

    def _probabilities(
        self, place: Place, record: memoryview, expand: _Expander
    ) -> _core.BgenVariant:
        data = record[place.start :]
        if place.expanded > _LARGEST_RATIO[self._compression] * len(data):
            raise ValueError(f"is damaged: it claims {place.expanded} bytes from {len(data)}")
        probabilities = expand(data, place.expanded)
        return _core.BgenVariant(probabilities, self._layout, self.samples, place.alleles)

    def _expander(self) -> _Expander:
        """For one thread. Both libraries release the GIL."""
        if self._compression == _NONE:
            return lambda data, _: data
        if self._compression == _ZLIB:
            deflate = library("deflate", "reading a BGEN file")
            decompress = deflate.zlib_decompress
            failure = deflate.DeflateError
        else:
            zstandard = library("zstandard", "reading a BGEN file")
            context = zstandard.ZstdDecompressor()
            failure = zstandard.ZstdError

            def decompress(data: memoryview, size: int) -> bytes:
                # A frame that states its own size would be given that much memory.
                if zstandard.frame_content_size(data) not in (size, -1):
                    raise failure
                return context.decompress(data, size)  # type: ignore[no-any-return]

        def expand(data: memoryview, size: int) -> bytes:
            try:
                expanded: bytes = decompress(data, size) if size else b""
            except failure:
                expanded = b""
            if not expanded or len(expanded) != size:
                raise ValueError(f"is damaged: it does not decompress to its {size} bytes")
            return expanded

        return expand


_Expander = Callable[[memoryview, int], bytes | memoryview]


class _Short(struct.error):
    """The bytes end inside a field."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


def _number(data: bytes | memoryview, at: int, kind: struct.Struct) -> tuple[int, int]:
    """A field, and where the next one starts."""
    end = at + kind.size
    if end > len(data):
        raise _Short(end)
    return kind.unpack_from(data, at)[0], end


def _text(data: bytes | memoryview, at: int, kind: struct.Struct) -> tuple[str, int]:
    start = end = at + kind.size
    if start <= len(data):
        end += kind.unpack_from(data, at)[0]
    if end > len(data):
        raise _Short(end)
    return str(data[start:end], "utf-8"), end
