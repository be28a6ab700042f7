"""Two-bit calls as a storage of the design matrix."""

from __future__ import annotations

import mmap
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.matrix.storage import Storage, compose
from lsq.runtime.errors import InputError

BED_HEADER = b"\x6c\x1b\x01"
# A file's time may not tell two quick writes apart, so this much of each end is compared too.
_CHECKED_BYTES = 2**14
# Calls are decoded to float64 in bands of about this many.
_BAND_CALLS = 2**23


def bytes_per_variant(samples: int) -> int:
    return -(-samples // 4)


class BedFile:
    """A mapped .bed file. A pickle holds only its path, and maps it again."""

    def __init__(self, path: Path, samples: int, variants: int, stamp: Any = None) -> None:
        self.path, self._shape = path.resolve(), (samples, variants)
        expected = 3 + variants * bytes_per_variant(samples)
        with path.open("rb") as file:
            header, status = file.read(3), os.fstat(file.fileno())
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
        return BedFile, (self.path, *self._shape, self._stamp)

    def _checksum(self) -> int:
        return zlib.crc32(self._map[:_CHECKED_BYTES] + self._map[-_CHECKED_BYTES:])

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


@dataclass(frozen=True, eq=False)
class PackedStorage(Storage):
    """Some samples and variants of `files`, whose variants are numbered through.

    A missing call reads as its column's `fill`, or as NaN before one is set. A column of −1 is a
    variant that these files lack, and `absent` names it.
    """

    files: tuple[BedFile | AnyArray, ...]
    file_samples: int
    rows: Ints | None
    columns: Ints
    fill: Floats | None = None
    flipped: Bools | None = None
    incomplete: Bools | None = None  # False where a column is known to have every call
    absent: AnyArray | None = None

    imputes = True

    @classmethod
    def in_memory(cls, packed: AnyArray, samples: int) -> PackedStorage:
        """From a row of bytes per variant."""
        return cls((packed,), samples, None, np.arange(len(packed)))

    @classmethod
    def of_calls(cls, calls: Storage) -> PackedStorage:
        try:
            return cls.in_memory(_core.pack_calls(calls.core()), calls.shape[0])
        except ValueError as error:  # it names a value that is no call
            raise InputError(str(error)) from None

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.file_samples if self.rows is None else len(self.rows), len(self.columns)

    @property
    def nbytes(self) -> int:
        return bytes_per_variant(self.shape[0]) * self.shape[1]

    def core(self) -> _core.Packed:
        count = len(self.columns)
        if self.absent is not None and (self.columns < 0).any():
            raise InputError(
                f"new lacks the variant {self.absent[np.argmin(self.columns)]!r} with the fit's "
                "alleles; to use the variants that it has, call new.score(fit.score_weights())"
            )
        return _core.Packed(
            tuple(file.bytes() if isinstance(file, BedFile) else file for file in self.files),
            self.file_samples,
            self.rows,
            self.columns,
            np.full(count, np.nan) if self.fill is None else self.fill,
            np.zeros(count, bool) if self.flipped is None else self.flipped,
            np.ones(count, bool) if self.incomplete is None else self.incomplete,
        )

    def take_rows(self, rows: Ints) -> PackedStorage:
        return replace(self, rows=compose(self.rows, rows))

    def select_rows(self, rows: Ints) -> PackedStorage:
        """`take_rows`, where a sample may be repeated. That takes a copy."""
        if np.bincount(rows).max(initial=0) <= 1:
            return self.take_rows(rows)
        n, p = self.shape
        bands = np.array_split(np.arange(p), 1 + n * p // _BAND_CALLS)
        decoded = (_core.dense(self.take_columns(band).to_array(), rows) for band in bands)
        return self.in_memory(np.vstack([_core.pack_calls(band) for band in decoded]), len(rows))

    def among(self, samples: Bools) -> PackedStorage:
        return self if samples.all() else self.take_rows(np.flatnonzero(samples))

    def take_columns(self, columns: Ints) -> PackedStorage:
        names = ("columns", "fill", "flipped", "incomplete", "absent")
        values = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[columns] for name, v in values.items() if v is not None})

    def detached(self) -> PackedStorage:
        if all(isinstance(file, BedFile) for file in self.files):
            return self
        return replace(self.in_memory(self.core().repack(), self.shape[0]), fill=self.fill)

    @cached_property
    def _counts(self) -> Ints:
        return self.core().count_calls()

    @property
    def counts(self) -> Ints:
        """Per variant: the samples with 0, 1 and 2 copies, and with no call."""
        for file in self.files:
            if isinstance(file, BedFile):
                file.require_unchanged()
        return self._counts

    def missing_by_sample(self) -> Ints:
        return self.core().count_missing_by_sample()

    def prune(self, chromosomes: Ints, maf: Floats, window: int, r2: float) -> Ints:
        """The columns that stay; see cpp/genotypes/linkage.hpp."""
        return self.core().prune(chromosomes, maf, window, r2)

    def clump(self, chromosomes: Ints, positions: Floats, window: float, r2: float) -> Ints:
        """The lead of each column; see cpp/genotypes/linkage.hpp."""
        return self.core().clump(chromosomes, positions, window, r2)

    def imputed(self, means: Floats) -> PackedStorage:
        result = replace(self, fill=np.ascontiguousarray(means), incomplete=self.counts[:, 3] > 0)
        vars(result)["_counts"] = self._counts
        return result

    def imputation_slack(self, means: Floats) -> Floats:
        assert self.fill is not None
        return np.asarray(np.abs(means - self.fill) * np.sqrt(self.counts[:, 3]))

    def non_finite_rows(self) -> Ints:
        return np.zeros(0, np.int64)
