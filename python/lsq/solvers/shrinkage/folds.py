"""The problems that the folds of a cross-validation leave, and the rows that they hold out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsq._types import Bools, Floats, Ints
from lsq.linalg.predictor import LinearPredictor
from lsq.linalg.r_factor import RFactor
from lsq.matrix.guard import Moments
from lsq.runtime.tasks import map_tasks
from lsq.solvers.shrinkage.observations import Observations, Sample, deviances
from lsq.solvers.shrinkage.packed_factor import PackedFactors
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.problem import Problem

# Merging the other folds' factors costs the square of the number of folds.
_MOST_MERGED = 20
# The error has clearly risen if, so many λ after its minimum, it is higher by this share and by its
# standard error. On the default grid of a wide X, λ has then fallen by a fifth or more.
_PAST_MINIMUM = 5
_LEAST_RISE = 0.01


class HeldOutErrors(NamedTuple):
    """The mean squared error or deviance of held-out rows, and its standard error, at each λ."""

    mean: Floats
    se: Floats
    by_fold: Floats | None = None
    n_unpredictable: int = 0  # rows that an unpenalised column fits alone, which are not counted

    @classmethod
    def over_folds(cls, sums: Floats, weights: Floats) -> HeldOutErrors:
        """From each fold's weighted sum of errors at each λ, and its total weight."""
        by_fold = sums / weights[:, None]
        mean = np.average(by_fold, axis=0, weights=weights)
        variance = np.average(np.square(by_fold - mean), axis=0, weights=weights)
        return cls(mean, np.sqrt(variance / max(len(weights) - 1, 1)), by_fold)

    def take(self, lams: Ints) -> HeldOutErrors:
        """At these positions of the grid."""
        by_fold = None if self.by_fold is None else self.by_fold[:, lams]
        return self._replace(mean=self.mean[lams], se=self.se[lams], by_fold=by_fold)

    def best(self, lams: Floats) -> int:
        """Where the error is least. Of equal errors, the larger λ wins."""
        return int(np.lexsort((-lams, self.mean))[0])

    def _risen_above(self, best: int) -> float:
        return float(self.mean[best] + max(self.se[best], _LEAST_RISE * self.mean[best]))

    def count_until_risen(self) -> int | None:
        """Along falling λ, how many it takes to show that the error has passed its minimum."""
        for k in range(_PAST_MINIMUM, len(self.mean)):
            best = int(np.argmin(self.mean[: k + 1]))
            if k - best >= _PAST_MINIMUM and self.mean[k] > self._risen_above(best):
                return k + 1
        return None

    def steps_to_rise(self) -> float:
        """A low guess at how many more λ it takes to rise, which doubles the latest change."""
        best = int(np.argmin(self.mean))
        rate = 2 * abs(self.mean[-1] - self.mean[-2])
        at_that_rate = (self._risen_above(best) - self.mean[-1]) / rate if rate > 0 else np.inf
        return float(max(at_that_rate, best + _PAST_MINIMUM + 1 - len(self.mean)))


class Folds(ABC):
    penalty: Penalty
    weights: Floats  # the total weight of each fold

    @property
    def count(self) -> int:
        return len(self.weights)

    @abstractmethod
    def all_rows(self) -> Sample: ...

    @abstractmethod
    def _training_rows(self, fold: int) -> Sample: ...

    @abstractmethod
    def deviances(self, fold: int, problem: Problem, solved: LinearPredictor) -> Floats:
        """On the rows that `fold` holds out, for each solution of its `problem`."""

    def training(self, fold: int) -> Problem:
        share = 1 - self.weights[fold] / self.weights.sum()
        return Problem.of(self._training_rows(fold), self.penalty, share)


class ReducedFolds(Folds):
    """One R factor for each fold. A training set is the merger of the others."""

    def __init__(self, parts: list[RFactor], penalty: Penalty, condition_limit: float = 0) -> None:
        if len(parts) < 2:
            raise ValueError("cross-validation needs at least two folds with rows")
        self.penalty = penalty
        self.weights = np.array([part.total_weight for part in parts])
        self._parts = parts
        self._condition_limit = condition_limit

    def all_rows(self) -> RFactor:
        return RFactor.merge(self._parts, self._condition_limit)

    def _training_rows(self, fold: int) -> RFactor:
        return RFactor.merge(self._parts[:fold] + self._parts[fold + 1 :], self._condition_limit)

    def deviances(self, fold: int, problem: Problem, solved: LinearPredictor) -> Floats:
        return deviances(self._parts[fold], solved)


class RowFolds(Folds):
    """Views of the rows. With a `condition_limit`, each training set is reduced on its own."""

    def __init__(
        self, rows: Observations, labels: Ints, penalty: Penalty, condition_limit: float | None
    ) -> None:
        self.rows = rows
        self.labels = labels
        self.penalty = penalty
        self.weights = np.bincount(labels, rows.weights).astype(np.float64)
        self.condition_limit = condition_limit
        self._packed = None
        if condition_limit is not None and PackedFactors.pays(rows):
            self._packed = PackedFactors(rows, condition_limit)

    def all_rows(self) -> Sample:
        factor = self._packed.of_all() if self._packed else None
        return factor or self.rows.reduced(self.condition_limit)

    def _training_rows(self, fold: int) -> Sample:
        if self._packed and (factor := self._packed.without(self.labels == fold)):
            return factor
        rows = self.rows.take_rows(np.flatnonzero(self.labels != fold))
        if rows.X.imputes and self.condition_limit is not None:
            rows = replace(rows, X=rows.X.imputed(rows.X.moments(rows.weights)[0]))
        return rows.reduced(self.condition_limit)

    def deviances(self, fold: int, problem: Problem, solved: LinearPredictor) -> Floats:
        rows = replace(self.rows, X=self.rows.X.imputed(problem.columns.mean))
        return deviances(rows.take_rows(np.flatnonzero(self.labels == fold)), solved)


def split_rows(
    rows: Observations, labels: Ints, penalty: Penalty, condition_limit: float | None
) -> Folds:
    """With a `condition_limit`, the folds are R factors: one pass for them all, where that pays."""
    if condition_limit is None:
        return RowFolds(rows, labels, penalty, None)
    count = int(labels.max()) + 1
    width = 1 + rows.U.shape[1] + rows.X.shape[1] + rows.Y.shape[1]
    # Each fold imputes its own means, and so shares no factor if any entry is missing.
    has_missing = rows.X.imputation_slack(np.full(rows.X.shape[1], -1.0)).any()
    if count > _MOST_MERGED or rows.n_rows < 4 * count * width or has_missing:
        return RowFolds(rows, labels, penalty, condition_limit)
    parts = [rows.take_rows(np.flatnonzero(labels == fold)) for fold in range(count)]
    factors = map_tasks(lambda part: part.r_factor(condition_limit), parts)
    return ReducedFolds(factors, penalty, condition_limit)


def masked_problems(rows: Observations, penalty: Penalty, kept: Bools) -> list[Problem]:
    """One problem for each column of `kept`, with weight 0 on the other rows.

    They all have the same X, so they can share passes over it. Their moments take one.
    """
    weights = np.asfortranarray(kept * (1.0 if rows.weights is None else rows.weights[:, None]))
    means, sds = rows.X.moments(weights)

    def problem(k: int) -> Problem:
        masked = replace(rows, weights=weights[:, k])
        share = masked.total_weight / rows.total_weight
        return Problem.of(masked, penalty, share, Moments(means[:, k], sds[:, k]))

    return map_tasks(problem, range(weights.shape[1]))
