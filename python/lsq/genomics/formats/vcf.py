"""VCF and BCF. cyvcf2 parses a file once, and its dosages wait in a temporary file."""

from __future__ import annotations

import gzip
import itertools
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Ints
from lsq.genomics.chromosomes import plain_name
from lsq.genomics.dosages import DosageStorage
from lsq.genomics.formats.files import Contents, StampedFile, VariantList, sample_table
from lsq.genomics.packed import PackedStorage
from lsq.genomics.storage import GenotypeStorage
from lsq.runtime.errors import InputError
from lsq.runtime.extras import library
from lsq.runtime.log import logger
from lsq.runtime.progress import report

Field = Literal["GT", "DS"]

_CHUNK_ENTRIES = 2**20
# Dosages of up to four decimals keep their written values, in 16 bits.
_DECIMAL_DIVISOR = 10_000
# The empty block that ends a whole BGZF file. Its bytes 12 and 13 are in every block.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
# htslib's levels of logging. The second is its default.
_SILENT = 0
_WARNINGS = 3
_SITE_TABS = 8  # between the nine columns before the samples
_parsing = threading.Lock()


class _Chunk(NamedTuple):
    """Consecutive variants in the temporary file."""

    offset: int
    dtype: Any
    width: int


class _Converted:
    """The dosages of a file. They are written in chunks, each in the least space that is exact."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self.chunk_variants = max(_CHUNK_ENTRIES // samples, 1)
        self._chunks: list[_Chunk] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: list[AnyArray]) -> None:
        """A row of dosages for each variant, negative where one is missing."""
        numbers = np.array(rows)
        if numbers.dtype.kind == "i" or np.array_equal(numbers, np.rint(numbers)):
            numbers = _core.pack_calls(_core.dense(numbers.T))
        else:
            scaled = np.rint(numbers * _DECIMAL_DIVISOR)
            if np.array_equal(scaled / _DECIMAL_DIVISOR, numbers):
                numbers = scaled.astype(np.int16).view(np.uint16)  # −1 goes out of range
        self._chunks.append(_Chunk(self._file.tell(), numbers.dtype, numbers.shape[1]))
        self._file.write(numbers.data)
        self._file.flush()

    def decode(self, variants: Ints) -> Iterator[GenotypeStorage]:
        chunks, rows = np.divmod(variants, self.chunk_variants)
        numbers, firsts = np.unique(chunks, return_index=True)
        for number, own in zip(numbers, np.split(rows, firsts[1:]), strict=True):
            offset, dtype, width = self._chunks[number]
            size = width * dtype.itemsize
            data = os.pread(self._file.fileno(), (np.ptp(own) + 1) * size, offset + own[0] * size)
            values = np.frombuffer(data, dtype).reshape(-1, width)[own - own[0]]
            if dtype == np.uint8:
                yield PackedStorage.in_memory(values, self._samples)
            else:
                yield DosageStorage.in_memory(values, _DECIMAL_DIVISOR if dtype.kind == "u" else 1)


class VcfFile(StampedFile):
    """A pickle holds only the path, and the process that decodes it converts the file again."""

    def __init__(self, path: Path, field: Field | None) -> None:
        super().__init__(path)
        self._field = field
        self._converted: _Converted | None = None
        self.count = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_converted": None}

    def read(self) -> Contents:
        self._converted, variants, ids = _convert(self.path, self._field)
        self.count = len(variants)
        return Contents(self, variants, sample_table({"iid": ids}, {}, self.path), self.path)

    def decode(self, variants: Ints) -> Iterator[GenotypeStorage]:
        if self._converted is None:
            self.require_unchanged()
            with _parsing:
                self._converted = _convert_again(self.path, self._field, self._stamp)
        return self._converted.decode(variants)


@lru_cache(maxsize=32)  # a worker gets many pickles of each chromosome's file
def _convert_again(path: Path, field: Field | None, stamp: object) -> _Converted:
    return _convert(path, field)[0]


def _require_whole(path: Path) -> None:
    """htslib would read a file that ends between two blocks, or inside its last field."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(os.fstat(file.fileno()).st_size - len(_BGZF_END), 0))
        end = file.read()
    is_bgzf = start[:4] == _BGZF_END[:4] and start[12:14] == _BGZF_END[12:14]
    if is_bgzf and end != _BGZF_END:
        raise InputError(f"{path} is cut short: it lacks the block that ends a BGZF file")
    if start.startswith(b"#") and not end.endswith(b"\n"):
        raise InputError(f"{path} is cut short: its last line does not end")


def _records(reader: Any, path: Path) -> Iterator[Any]:
    for number in itertools.count(1):
        try:
            record = next(reader)
            # A damaged line may seem to start an undeclared contig; see `_declare_contigs`.
            if not record.FORMAT or not record.CHROM:
                raise ValueError("it has no genotypes")
        except StopIteration:
            return
        except Exception as error:  # cyvcf2 raises no narrower class
            raise InputError(f"{path} is cut short or damaged at record {number}") from error
        yield record


def _data_lines(path: Path) -> Iterator[bytes]:
    """A BCF file has none."""
    if path.suffix.lower() != ".bcf":
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_BGZF_END[:2]) else raw
            yield from (line for line in file if not line.startswith(b"#"))


def _declare_contigs(reader: Any, path: Path) -> None:
    """cyvcf2 ignores a failure to parse the first record of an undeclared contig, and may crash."""
    if "\n##contig=" not in reader.raw_header:
        for name in sorted({line[: line.find(b"\t")] for line in _data_lines(path)} - {b""}):
            reader.add_to_header(f"##contig=<ID={name.decode()}>")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, list[str]]]:
    """A reader and its samples. htslib would print its errors, and a line for each new contig."""
    cyvcf2 = library("cyvcf2", "reading a VCF or BCF file")
    _require_whole(path)
    cyvcf2.cyvcf2.set_htslib_log_level(_SILENT)
    try:
        try:
            reader = cyvcf2.VCF(str(path))
            ids = reader.samples
            _declare_contigs(reader, path)
            columns = next(_data_lines(path), b"").rstrip().count(b"\t") - _SITE_TABS
            fields = {name for name in ("DS", "GP", "HDS") if reader.contains(name)}
        except Exception as error:
            raise InputError(f"{path} is no VCF or BCF file, or is cut short or damaged") from error
        if fields & {"GP", "HDS"} and "DS" not in fields:
            logger.info("%s has no DS, so its calls are read and not its GP or HDS", path)
        with closing(reader):
            if columns > len(ids):  # htslib would drop the last ones
                raise InputError(f"{path} names {len(ids)} samples, but has columns for {columns}")
            yield reader, ids
    finally:
        cyvcf2.cyvcf2.set_htslib_log_level(_WARNINGS)


def _convert(path: Path, field: Field | None) -> tuple[_Converted, pd.DataFrame, list[str]]:
    with _opened(path) as (reader, ids):
        if not ids:
            raise InputError(f"{path} has no samples")
        converted = _Converted(len(ids))
        rows: list[AnyArray] = []
        variants = VariantList()
        for record in _records(reader, path):
            try:
                alleles = [record.REF, *record.ALT]
                count = variants.add(record.CHROM, record.ID or ".", record.POS, alleles)
                rows.extend(_dosages(record, count, field))
            except ValueError as error:
                place = f"{record.CHROM}:{record.POS}"
                raise InputError(f"{path}: the variant at {place} {error}") from None
            while len(rows) >= converted.chunk_variants:
                converted.append(rows[: converted.chunk_variants])
                del rows[: converted.chunk_variants]
                report(f"converting {path.name}, {len(variants)} variants so far", 0)
    if not variants:
        raise InputError(f"{path} has no variants")
    if rows:
        converted.append(rows)
    return converted, variants.table(), ids


def _dosages(record: Any, alternatives: int, field: Field | None) -> AnyArray:
    """A row for each alternative allele, with −1 for a missing sample."""
    present = record.FORMAT
    if not {*([field] if field else ["GT", "DS"])} & {*present}:
        raise ValueError(f"has no {field or 'GT or DS'} field")
    if "GT" not in present:
        if field is None and _may_be_haploid(record.CHROM):
            raise ValueError(
                'has DS without GT, so a haploid dosage may run to 1 or to 2; pass field="DS" to '
                "take the dosages as they are written"
            )
        return np.nan_to_num(_written(record, alternatives), nan=-1, copy=False)
    calls, haploid = _calls(record, alternatives)
    if field == "GT" or "DS" not in present:
        return calls
    dosages = _written(record, alternatives)
    if haploid.any():
        if not _may_be_haploid(record.CHROM):
            haploid &= calls[0] >= 0  # there a lone dot also stands for a diploid missing call
        dosages *= 1 + haploid.view(np.int8)
        if (dosages > 2).any():
            raise ValueError('has a DS above 1 for a haploid call; pass field="GT", or mend GT')
    np.copyto(dosages, calls, where=np.isnan(dosages))  # plink2 leaves out a DS that equals GT
    return dosages


@cache
def _may_be_haploid(chromosome: str) -> bool:
    return plain_name(chromosome) in ("X", "Y", "MT", "23", "24", "26")


def _written(record: Any, alternatives: int) -> AnyArray:
    """The field DS, with NaN where it is missing."""
    written = record.format("DS")
    if written is None or written.dtype.kind not in "fi":
        raise ValueError("has DS, which the header must declare with Type=Float")
    dosages: AnyArray = np.array(written.T, np.float32, order="C")
    # htslib marks a gap by the lowest integers, or by a NaN that would raise NumPy's warnings.
    dosages[np.isnan(dosages) if written.dtype.kind == "f" else dosages == -(2**31)] = np.nan
    if len(dosages) != alternatives:
        if not np.isnan(dosages).all():
            raise ValueError(f"has {len(dosages)} values of DS for {alternatives} alleles")
        return np.full((alternatives, len(written)), np.nan, np.float32)
    if ((dosages < 0) | (dosages > 2)).any():
        raise ValueError("has a DS outside the range from 0 to 2")
    return dosages


def _calls(record: Any, alternatives: int) -> tuple[AnyArray, AnyArray]:
    """The copies of each alternative allele, and which samples have a GT of one allele."""
    # GT as BCF codes it. `record.genotype.array()` takes over twice as long.
    codes = record.format("GT", int)
    if codes is None or codes.size == 0:
        raise ValueError("has a GT that cannot be read")
    # Without its bit for the phase, a code is 0 if missing, 1 for REF, and negative for no allele.
    alleles = np.right_shift(codes.T, 1, order="C")
    if len(alleles) > 2 and (alleles[2:] >= 0).any():
        raise ValueError("has a sample of ploidy above 2, which a dosage cannot describe")
    if alleles.max() > len(record.ALT) + 1:
        raise ValueError("has a GT with an allele that ALT lacks")
    first = alleles[0]
    second = alleles[1] if len(alleles) > 1 else np.full_like(first, -1)
    haploid = second < 0
    np.copyto(second, first, where=haploid)
    counted = np.arange(2, alternatives + 2, dtype=np.int32)[:, None]
    copies = (first == counted).view(np.int8) + (second == counted).view(np.int8)
    np.copyto(copies, -1, where=np.minimum(first, second) <= 0)
    return copies, haploid
