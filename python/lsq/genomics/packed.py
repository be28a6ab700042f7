"""Two-bit calls as a storage of the design matrix."""

from __future__ import annotations

import mmap
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.matrix.storage import Storage, compose

BED_HEADER = b"\x6c\x1b\x01"


def bytes_per_variant(samples: int) -> int:
    return -(-samples // 4)


class BedFile:
    """A mapped .bed file. A pickle holds only its path, and maps it again."""

    def __init__(self, path: Path, samples: int, variants: int, stamp: int | None = None) -> None:
        self.path, self._shape = path.resolve(), (samples, variants)
        expected = 3 + variants * bytes_per_variant(samples)
        with path.open("rb") as file:
            header, status = file.read(3), os.fstat(file.fileno())
            if header == b"\x6c\x1b\x00":
                raise ValueError(
                    f"{path} is in the old sample-major order; rewrite it with --make-bed"
                )
            if header != BED_HEADER:
                raise ValueError(
                    f"{path} is not a PLINK 1 .bed file: its header should be the bytes "
                    f"{BED_HEADER.hex(' ')}, not {header.hex(' ') or 'empty'}"
                )
            if status.st_size != expected:
                raise ValueError(
                    f"{path} has {status.st_size} bytes, but {samples} samples (.fam) and "
                    f"{variants} "
                    f"variants (.bim) need {expected}; it is truncated, or the files do not "
                    "belong together"
                )
            self._stamp = status.st_mtime_ns
            if stamp not in (None, self._stamp):
                raise ValueError(f"{path} has changed since it was read; read it again")
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._bytes = np.frombuffer(self._map, np.uint8, offset=3).reshape(variants, -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return BedFile, (self.path, *self._shape, self._stamp)

    def bytes(self) -> AnyArray:
        if self._map.size() != self._bytes.size + 3:  # reading past its end would crash
            raise ValueError(f"{self.path} has changed size since it was read; read it again")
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

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.file_samples if self.rows is None else len(self.rows), len(self.columns)

    @property
    def nbytes(self) -> int:
        return bytes_per_variant(self.shape[0]) * self.shape[1]

    def core(self) -> _core.Packed:
        count = len(self.columns)
        if self.absent is not None and (self.columns < 0).any():
            raise ValueError(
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

    def take_columns(self, columns: Ints) -> PackedStorage:
        names = ("columns", "fill", "flipped", "incomplete", "absent")
        values = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[columns] for name, v in values.items() if v is not None})

    def detached(self) -> PackedStorage:
        if all(isinstance(file, BedFile) for file in self.files):
            return self
        count = len(self.columns)
        return PackedStorage(
            (self.core().repack(),), self.shape[0], None, np.arange(count), self.fill
        )

    @cached_property
    def counts(self) -> Ints:
        """Per variant: the samples with 0, 1 and 2 copies, and with no call."""
        return self.core().count_calls()

    def moments(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """From call counts, if each set of weights is equal on the rows that it keeps."""
        sets = (
            np.ones((1, self.shape[0])) if weights is None else weights.reshape(len(weights), -1).T
        )
        if any(np.ptp(w[w > 0]) for w in sets):
            return Storage.moments(replace(self, fill=np.zeros(self.shape[1])), weights)
        means, sds = [], []
        for w in sets:
            none, one, two, _ = (
                self if w.all() else self.take_rows(np.flatnonzero(w))
            ).counts.T * 1.0
            observed = np.maximum(none + one + two, 1)
            means.append((one + 2 * two) / observed)
            sds.append(
                np.sqrt((one * (none + two) + 4 * none * two) / observed / np.count_nonzero(w))
            )
        several = weights is not None and weights.ndim == 2
        return (np.array(means).T, np.array(sds).T) if several else (means[0], sds[0])

    def imputed(self, means: Floats) -> PackedStorage:
        result = replace(self, fill=np.ascontiguousarray(means))
        if "counts" in vars(self):
            result = replace(result, incomplete=self.counts[:, 3] > 0)
            vars(result)["counts"] = self.counts
        return result

    def imputation_slack(self, means: Floats) -> Floats:
        assert self.fill is not None
        return np.asarray(np.abs(means - self.fill) * np.sqrt(self.counts[:, 3]))

    def cross(self, v: Floats, center: Floats | None = None) -> Floats:
        result = self.core().cross_by_lookup(v)
        if center is not None:
            result -= np.outer(center, v.sum(axis=0))
        return result

    def non_finite_rows(self) -> Ints:
        return np.zeros(0, np.int64)
