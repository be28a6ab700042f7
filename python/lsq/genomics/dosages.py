"""Dosages in memory, as a storage of the design matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Floats
from lsq.genomics.packed import PackedStorage
from lsq.genomics.storage import BLOCK_ENTRIES, CALL_THRESHOLD, GenotypeStorage, Tally
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError

PGEN_DIVISOR = 2**14  # a .pgen file holds multiples of its reciprocal
MISSING_CODES = (-1, -9, -127)


@dataclass(frozen=True, eq=False)
class DosageStorage(GenotypeStorage):
    """The files are arrays of uint16, float32 or float64; see cpp/genotypes/dosages.hpp."""

    divisors: Floats = field(kw_only=True)  # one for each variant of the files

    @classmethod
    def in_memory(cls, numbers: AnyArray, divisor: float | Floats = 1.0) -> DosageStorage:
        """From a row of numbers per variant. One outside [0, 2 · divisor] is missing."""
        p, n = numbers.shape
        return cls((numbers,), n, None, np.arange(p), divisors=np.full(p, divisor, float))

    @property
    def nbytes(self) -> int:
        return int(self.shape[0] * self.shape[1] * max(file.itemsize for file in self.files))

    def core(self) -> _core.Dosages:
        return _core.Dosages(self.files, *self._core_view(), self.divisors)

    def _count(self) -> Tally:
        found = self.core().tally(CALL_THRESHOLD)
        return Tally(found.counts, found.sums, found.squares)

    def hard_calls(self, threshold: float = CALL_THRESHOLD) -> PackedStorage:
        return PackedStorage.in_memory(self.core().hard_calls(threshold), self.shape[0])

    def compact(self) -> GenotypeStorage:
        """A copy of a view with no fill or flip, in the least space that keeps every value."""
        if (self.core().tally(0).counts.sum(axis=1) == self.shape[0]).all():
            return self.hard_calls(0)
        if len(self.files) > 1:
            return _narrowed(self.to_array().T, 1.0)
        numbers = self.files[0][self.columns]
        numbers = numbers if self.rows is None else numbers.take(self.rows, axis=1)
        return _narrowed(numbers, self.divisors[self.columns])

    def detached(self) -> GenotypeStorage:
        plain = replace(self, fill=None, flipped=None)
        return replace(plain.compact(), fill=self.fill, flipped=self.flipped)


def _narrowed(numbers: AnyArray, divisor: float | Floats) -> DosageStorage:
    """In 16 bits, if the numbers are dosages that a .pgen file could hold."""
    if numbers.dtype.kind == "f" and np.all(divisor == 1):
        scaled = np.where((numbers >= 0) & (numbers <= 2), numbers, 3) * PGEN_DIVISOR
        if np.array_equal(narrow := scaled.astype(np.uint16), scaled):
            return DosageStorage.in_memory(np.ascontiguousarray(narrow), PGEN_DIVISOR)
    return DosageStorage.in_memory(np.ascontiguousarray(numbers), divisor)


def joined(parts: Sequence[GenotypeStorage]) -> GenotypeStorage:
    """Storages from `in_memory`, side by side. Calls stay packed unless there are dosages too."""
    samples = parts[0].file_samples
    columns = np.arange(sum(part.shape[1] for part in parts))
    if all(isinstance(part, PackedStorage) for part in parts):
        return PackedStorage(tuple(part.files[0] for part in parts), samples, None, columns)
    dosages = [
        part if isinstance(part, DosageStorage) else _narrowed(part.to_array().T, 1.0)
        for part in parts
    ]
    files = tuple(part.files[0] for part in dosages)
    divisors = np.concatenate([part.divisors for part in dosages])
    return DosageStorage(files, samples, None, columns, divisors=divisors)


def storage_of(values: Storage, name: str) -> GenotypeStorage:
    """A copy of a matrix of dosages, at two bits each if they are all calls."""
    try:
        return PackedStorage.in_memory(_core.pack_calls(values.core()), values.shape[0])
    except ValueError:  # some value is no call
        n, p = values.shape
    parts = []
    for block in np.array_split(np.arange(p), min(p, 1 + n * p // BLOCK_ENTRIES)):
        numbers = values.take_columns(block).to_array().T
        invalid = ((numbers < 0) | (numbers > 2)) & ~np.isin(numbers, MISSING_CODES)
        if invalid.any():
            j, i = np.argwhere(invalid)[0]
            raise InputError(
                f"{name} holds {numbers[j, i]:.15g} at row {i}, column {block[j]}; a dosage is "
                "from 0 to 2, or NaN if it is missing"
            )
        single = numbers.astype(np.float32)
        is_single = np.array_equal(single, numbers, equal_nan=True)
        parts.append(_narrowed(single if is_single else numbers, 1.0))
        _core.require_memory(1.0 * parts[-1].nbytes / len(block) * (p - 1 - block[-1]))
    return joined(parts)
