"""Which rows each fold of a cross-validation holds out, and the problems that it leaves."""

from __future__ import annotations

import heapq
import numbers
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lsq._types import Data, Ints
from lsq.inputs.checks import whole_number
from lsq.inputs.fold_rule import seeded_folds
from lsq.inputs.model_data import ModelData
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.sample import Columns, Reducer, Sample, digest_sample

# Merging the other folds' triangles costs the square of the number of folds.
_MOST_MERGED = 20


def assign_folds(data: ModelData, folds: Data, groups: Data, seed: int) -> Ints | None:
    """A fold number from 0 for each row; None if the rows were split as they were read."""
    if data.digest is not None:
        return None
    n = data.rows.n_kept
    if not isinstance(folds, numbers.Number):
        if isinstance(folds, str) and data.table is None:
            raise ValueError(f"folds must be a count or one label per row, not {folds!r}")
        labels, count = data.group_codes(folds, "folds")
        if count < 2:
            raise ValueError("folds has one label; cross-validation needs at least two")
        if groups is not None:
            members, size = data.group_codes(groups, "groups")
            if len(np.unique(members * count + labels)) > size:
                raise ValueError("folds splits one of the groups; give either folds or groups")
        return labels
    count, seed = whole_number(folds, "folds", 2), whole_number(seed, "seed", 0)
    members, size = (np.arange(n), n) if groups is None else data.group_codes(groups, "groups")
    if count > size:
        raise ValueError(
            f"folds={count} is more than the {size} {'rows' if size == n else 'groups'}"
        )
    if groups is None:
        return seeded_folds(0, n, count, seed)
    # The largest groups first, each to the fold that is smallest so far.
    sizes, order = np.bincount(members), np.random.default_rng(seed).permutation(size)
    loads, fold_of = [(0, fold) for fold in range(count)], np.empty(size, np.int64)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, fold_of[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
    return fold_of[members]


class Folds:
    """The full problem and each fold's. With a reducer they are triangles, and otherwise views."""

    def __init__(
        self, columns: Columns, rows: Sample, labels: Ints, reducer: Reducer | None
    ) -> None:
        reducer = None if rows.X.imputes else reducer  # triangles would share imputed values
        self.columns, self.rows, self.labels, self.reducer = columns, rows, labels, reducer
        self.in_place = reducer is None  # every fold is a view of the same X
        self.count = int(labels.max()) + 1
        self.weights = np.bincount(labels, rows.weights).astype(np.float64)
        self._shares = 1 - self.weights / self.weights.sum()
        self._triangles: list[Sample] = []
        width = rows.X.shape[1] + rows.U.shape[1] + rows.Y.shape[1]
        if reducer and self.count <= _MOST_MERGED and rows.n_rows >= 4 * self.count * width:
            self._triangles = [reducer.reduce(self.held_out(k)) for k in range(self.count)]

    def full(self) -> Problem:
        if self.reducer is None:
            return Problem(self.columns, self.rows)
        if self._triangles:
            return Problem(self.columns, self.reducer.merge(self._triangles))
        return Problem(self.columns, self.reducer.reduce(self.rows))

    def held_out(self, fold: int) -> Sample:
        if self._triangles:
            return self._triangles[fold]
        return self.rows.take_rows(np.flatnonzero(self.labels == fold))

    def training(self, fold: int) -> Problem:
        """A fold's problem on its own rows."""
        if self.reducer and self._triangles:
            sample = self.reducer.merge(self._triangles[:fold] + self._triangles[fold + 1 :])
        else:
            sample = self.rows.take_rows(np.flatnonzero(self.labels != fold))
            sample = self.reducer.reduce(sample) if self.reducer else sample
        return Problem(self.columns, sample, self._shares[fold])

    def training_in_place(self, folds: range) -> Iterator[Problem]:
        """Problems on all rows, with weight 0 on those held out, so that they share passes."""
        kept = self.labels[:, None] != np.array(folds)
        return weighted_problems(self.columns, self.rows, kept)


class DigestFolds(Folds):
    """Folds that arrived as one triangle each."""

    def __init__(self, columns: Columns, rows: Sample) -> None:
        self.columns, self.rows, self._parts = columns, rows, columns.data.fold_digests
        self.count, self.reducer, self.in_place = len(self._parts), None, False
        if self.count < 2:
            raise ValueError("cross-validation needs at least two folds with rows")
        self.weights = np.array([part.total_weight for part in self._parts])

    def full(self) -> Problem:
        return Problem(self.columns, self.rows)

    def held_out(self, fold: int) -> Sample:
        return digest_sample(self.columns, self._parts[fold])

    def training(self, fold: int) -> Problem:
        first, *others = self._parts[:fold] + self._parts[fold + 1 :]
        share = 1 - self.weights[fold] / self.weights.sum()
        return Problem(self.columns, digest_sample(self.columns, first.merge(*others)), share)


def make_folds(
    columns: Columns, rows: Sample, labels: Ints | None, reducer: Reducer | None
) -> Folds:
    return DigestFolds(columns, rows) if labels is None else Folds(columns, rows, labels, reducer)


def weighted_problems(columns: Columns, rows: Sample, kept: Data) -> Iterator[Problem]:
    """One problem for each column of `kept`, a mask of rows. Their moments take one pass."""
    weights = np.asfortranarray(kept * (1.0 if rows.weights is None else rows.weights[:, None]))
    means, sds = rows.X.moments(weights)
    for k in range(weights.shape[1]):
        sample = replace(rows, weights=weights[:, k], n_rows=int(kept[:, k].sum()))
        yield Problem(
            columns, sample, sample.total_weight / rows.total_weight, (means[:, k], sds[:, k])
        )
