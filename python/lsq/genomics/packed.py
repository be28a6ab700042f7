"""Two-bit calls as a storage of the design matrix."""

from __future__ import annotations

import mmap
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.genomics.storage import CALL_THRESHOLD, GenotypeStorage, Tally
from lsq.runtime.errors import InputError

BED_HEADER = b"\x6c\x1b\x01"
# A file's time may not tell two quick writes apart, so this much of each end is compared too.
CHECKED_BYTES = 2**14
# Calls are decoded to float64 in bands of about this many.
_BAND_CALLS = 2**23


def bytes_per_variant(samples: int) -> int:
    return -(-samples // 4)


class BedFile:
    """A mapped .bed file. A pickle holds only its path, and maps it again."""

    def __init__(self, path: Path, samples: int, variants: int, stamp: Any = None) -> None:
        self.path = path.resolve()
        self.samples = samples
        self.count = variants
        expected = 3 + variants * bytes_per_variant(samples)
        with path.open("rb") as file:
            header = file.read(3)
            status = os.fstat(file.fileno())
            if header == b"\x6c\x1b\x00":
                raise InputError(
                    f"{path} is in the old sample-major order; rewrite it with --make-bed"
                )
            if header != BED_HEADER:
                raise InputError(
                    f"{path} is not a PLINK 1 .bed file: its header should be the bytes "
                    f"{BED_HEADER.hex(' ')}, not {header.hex(' ') or 'empty'}"
                )
            if status.st_size != expected:
                raise InputError(
                    f"{path} has {status.st_size} bytes, but {samples} samples (.fam) and "
                    f"{variants} variants (.bim) need {expected}; it is truncated, or the files "
                    "do not belong together"
                )
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._status = status
        self._stamp = stamp or (status.st_mtime_ns, self._checksum())
        self._bytes = np.frombuffer(self._map, np.uint8, offset=3).reshape(variants, -1)
        self.require_unchanged()

    def __reduce__(self) -> tuple[Any, ...]:
        return BedFile, (self.path, self.samples, self.count, self._stamp)

    def _checksum(self) -> int:
        return zlib.crc32(self._map[:CHECKED_BYTES] + self._map[-CHECKED_BYTES:])

    def require_unchanged(self) -> None:
        if self._map.size() != self._status.st_size:  # reading past its end would crash
            raise InputError(f"{self.path} has changed size since it was read; read it again")
        # A file that was deleted, or replaced by another, lives on in the mapping as it was.
        status = self._status
        with suppress(FileNotFoundError):
            if os.path.samestat(current := self.path.stat(), status):
                status = current
        if (status.st_mtime_ns, self._checksum()) != self._stamp:
            raise InputError(f"{self.path} has changed since it was read; read it again")

    def bytes(self) -> AnyArray:
        self.require_unchanged()
        return self._bytes

    def decode(self, variants: Ints) -> list[PackedStorage]:
        """For a list of files in which others are compressed."""
        return [PackedStorage.in_memory(self.bytes()[variants], self.samples)]

    def release(self) -> None:
        self._map.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True, eq=False)
class PackedStorage(GenotypeStorage):
    """The files are mapped .bed files, or arrays of their bytes."""

    is_packed = True

    @classmethod
    def in_memory(cls, packed: AnyArray, samples: int) -> PackedStorage:
        """From a row of bytes per variant."""
        return cls((packed,), samples, None, np.arange(len(packed)))

    @property
    def nbytes(self) -> int:
        return bytes_per_variant(self.shape[0]) * self.shape[1]

    def core(self) -> _core.Packed:
        return _core.Packed(
            tuple(file.bytes() if isinstance(file, BedFile) else file for file in self.files),
            *self._core_view(),
            np.ones(self.shape[1], bool) if self.incomplete is None else self.incomplete,
        )

    def select_rows(self, rows: Ints) -> PackedStorage:
        """A repeated sample takes a copy."""
        if np.bincount(rows).max(initial=0) <= 1:
            return self.take_rows(rows)
        n, p = self.shape
        bands = np.array_split(np.arange(p), 1 + n * p // _BAND_CALLS)
        decoded = (_core.dense(self.take_columns(band).to_array(), rows) for band in bands)
        return self.in_memory(np.vstack([_core.pack_calls(band) for band in decoded]), len(rows))

    def hard_calls(self, threshold: float = CALL_THRESHOLD) -> PackedStorage:
        return self

    def detached(self) -> PackedStorage:
        if all(isinstance(file, BedFile) for file in self.files):
            return self
        return replace(self.in_memory(self.core().repack(), self.shape[0]), fill=self.fill)

    def release(self) -> None:
        for file in self.files:
            if isinstance(file, BedFile):
                file.release()

    def _count(self) -> Tally:
        counts = self.core().count_calls()
        none, one, two = counts.T[:3] * 1.0
        pairs = one * (none + two) + 4 * none * two
        return Tally(counts, one + 2 * two, pairs / np.maximum(none + one + two, 1))

    def imputed(self, means: Floats) -> Self:
        result = replace(super().imputed(means), incomplete=self.counts[:, 3] > 0)
        vars(result)["_tally"] = self.tally
        return result
