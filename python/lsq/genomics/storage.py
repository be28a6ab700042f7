"""What the storages of genotypes share: views of files, missing values and blocks of variants."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.matrix.storage import Storage, compose
from lsq.runtime.errors import InputError

# A dosage this close to a whole number counts as a call, as in plink2 by default.
CALL_THRESHOLD = 0.1
# Values in a block: enough to hide the set-up of a call into the core, in 16 MB as float32.
BLOCK_ENTRIES = 2**22

Result = TypeVar("Result")


class Tally(NamedTuple):
    """Per variant. An uncertain dosage is in no column of `counts`."""

    counts: Ints  # the samples with calls of 0, 1 and 2, and those that are missing
    sums: Floats
    squares: Floats  # about the mean

    def heterozygotes(self) -> Floats:
        """The number over all variants, and the number that random mating would give."""
        none, one, two = self.counts.T[:3].astype(np.float64)
        expected = (2 * none + one) * (2 * two + one) / np.maximum(2 * (none + one + two), 1)
        return np.array([one.sum(), expected.sum()])


@dataclass(frozen=True, eq=False)
class GenotypeStorage(Storage):
    """Some samples and variants of `files`, whose variants are numbered through.

    A file is an array with a row per variant, or an object with a `path`. A missing value reads as
    its column's `fill`, or as NaN before one is set. A column of −1 is a variant that these files
    lack, and `absent` names it.
    """

    files: tuple[Any, ...]
    file_samples: int
    rows: Ints | None
    columns: Ints
    fill: Floats | None = None
    flipped: Bools | None = None
    incomplete: Bools | None = None  # False where a column is known to have every value
    absent: AnyArray | None = None

    imputes = True

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.file_samples if self.rows is None else len(self.rows), len(self.columns)

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files if not isinstance(file, np.ndarray)]

    @abstractmethod
    def core(self) -> _core.Packed | _core.Dosages: ...

    @abstractmethod
    def hard_calls(self, threshold: float = CALL_THRESHOLD) -> GenotypeStorage:
        """Two-bit calls, in which a dosage that is not near a whole number is missing."""

    @abstractmethod
    def _count(self) -> Tally: ...

    def loaded(self) -> GenotypeStorage:
        """The same matrix in a form that suits many passes."""
        return self

    def map_placed_blocks(
        self, function: Callable[[GenotypeStorage, slice], Result], entries: int = BLOCK_ENTRIES
    ) -> Iterator[tuple[slice, Result]]:
        """`function` of consecutive blocks of variants and their columns, with those columns.

        A storage that needs no decoding is one block.
        """
        whole = slice(0, self.shape[1])
        yield whole, function(self, whole)

    def map_blocks(
        self, function: Callable[[GenotypeStorage], Result], entries: int = BLOCK_ENTRIES
    ) -> Iterator[tuple[slice, Result]]:
        """The same, for a function that need not know where its block lies."""
        return self.map_placed_blocks(lambda block, _: function(block), entries)

    def release(self) -> None:
        """Lets the system take back the pages of mapped files that have been read."""

    def _require_present(self) -> None:
        if self.absent is not None and (self.columns < 0).any():
            raise InputError(
                f"new lacks the variant {self.absent[np.argmin(self.columns)]!r} with the fit's "
                "alleles; to use the variants that it has, call new.score(fit.score_weights())"
            )

    def _core_view(self) -> tuple[int, Ints | None, Ints, Floats, Bools]:
        """The arguments that the core's two storages share."""
        self._require_present()
        count = len(self.columns)
        fill = np.full(count, np.nan) if self.fill is None else self.fill
        flipped = np.zeros(count, bool) if self.flipped is None else self.flipped
        return self.file_samples, self.rows, self.columns, fill, flipped

    def take_rows(self, rows: Ints) -> Self:
        return replace(self, rows=compose(self.rows, rows))

    def select_rows(self, rows: Ints) -> GenotypeStorage:
        """`take_rows`, where a sample may be repeated."""
        return self.take_rows(rows)

    def among(self, samples: Bools) -> Self:
        """The last such view is kept, so that several statistics share one count of it."""
        if samples.all():
            return self
        last: tuple[Bools, Self] | None = vars(self).get("_among")
        if last is None or not np.array_equal(last[0], samples):
            last = vars(self)["_among"] = samples.copy(), self.take_rows(np.flatnonzero(samples))
        return last[1]

    def take_columns(self, columns: Ints) -> Self:
        names = ("columns", "fill", "flipped", "incomplete", "absent")
        values = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[columns] for name, v in values.items() if v is not None})

    @property
    def tally(self) -> Tally:
        for file in self.files:
            if not isinstance(file, np.ndarray):
                file.require_unchanged()
        # The lock of a cached_property would make the blocks of a file wait for each other.
        if "_tally" not in vars(self):
            vars(self)["_tally"] = self._count()
        tally: Tally = vars(self)["_tally"]
        return tally

    @property
    def counts(self) -> Ints:
        return self.tally.counts

    def missing_by_sample(self) -> Ints:
        return self.core().count_missing_by_sample()

    def prune(self, chromosomes: Ints, maf: Floats, window: int, r2: float) -> Ints:
        """The columns that stay; see cpp/genotypes/linkage.hpp."""
        return self.core().prune(chromosomes, maf, window, r2)

    def clump(self, chromosomes: Ints, positions: Floats, window: float, r2: float) -> Ints:
        """The lead of each column; see cpp/genotypes/linkage.hpp."""
        return self.core().clump(chromosomes, positions, window, r2)

    def imputed(self, means: Floats) -> Self:
        return replace(self, fill=np.ascontiguousarray(means))

    def imputation_slack(self, means: Floats) -> Floats:
        assert self.fill is not None
        return np.asarray(np.abs(means - self.fill) * np.sqrt(self.counts[:, 3]))

    def non_finite_rows(self) -> Ints:
        return np.zeros(0, np.int64)
