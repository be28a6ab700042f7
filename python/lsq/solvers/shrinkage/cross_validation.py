"""The held-out errors of ridge and the lasso, from refitting every fold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lsq._types import Floats, Ints
from lsq.runtime.progress import report
from lsq.runtime.settings import cache_bytes
from lsq.runtime.tasks import map_tasks
from lsq.solvers.shrinkage.folds import Folds, HeldOutErrors, RowFolds, masked_problems
from lsq.solvers.shrinkage.lasso import LassoSolutions, LassoSolver, SharedScreen
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_ridge import ridge_solver

T = TypeVar("T")

# A fold's factor, Gram matrix and singular vectors take about this many square matrices.
_MATRICES_PER_FOLD = 8
# Up to this many columns the whole grid is cheap, so cross-validation never stops early.
_LEAST_STOPPED = 500
# The most λ between two looks at the errors: as many as the core checks in one pass over X.
_STAGE = 12
# The error is flat near its minimum, where a longer stage would often run past the stop.
_LATER_STAGE = 6


def _refit_each(count: int, shape: tuple[int, int], fit: Callable[[int], T]) -> list[T]:
    """`fit` of every number below `count`, for as many at once as the cache budget allows."""
    fold_bytes = 8.0 * _MATRICES_PER_FOLD * max(min(shape), 1) * max(shape[1], 1)
    size = max(int(cache_bytes(0) / fold_bytes), 1)
    found = []
    for start in range(0, count, size):
        report("cross-validation", start / count)
        found += map_tasks(fit, range(start, min(start + size, count)))
    return found


def ridge_fold_errors(folds: Folds, full: Problem, lams: Floats) -> HeldOutErrors:
    def errors(fold: int) -> Floats:
        problem = folds.training(fold)
        sums = folds.deviances(fold, problem, ridge_solver(problem).predictor(lams))
        return np.asarray(sums.reshape(len(lams), -1).mean(axis=1))

    sums = _refit_each(folds.count, full.shape, errors)
    return HeldOutErrors.over_folds(np.array(sums), folds.weights)


class LassoErrors(NamedTuple):
    path: LassoSolutions
    errors: HeldOutErrors
    has_risen: bool = False  # and so the path was ended early


def lasso_fold_errors(
    folds: Folds,
    full: Problem,
    shared: SharedScreen,
    lams: Floats,
    tol: float,
    max_nonzero: int | None,
    may_stop: bool,
) -> LassoErrors:
    """The full data's path along falling `lams`, and the errors as far as that path goes.

    With `may_stop`, and an X whose later λ are costly, both end once the error has clearly risen.
    """
    path = None
    if max_nonzero is not None:
        (path,) = LassoSolver([full], shared).solve(lams, tol, max_nonzero)
        lams = lams[: max(path.count_within(max_nonzero), 1)]

    def refit(fold: int) -> Any:
        """A fold's errors; or after the last fold, the full data's path."""
        if fold == folds.count:
            return path or LassoSolver([full], shared).solve(lams, tol)[0]
        problem = folds.training(fold)
        (found,) = LassoSolver([problem]).solve(lams, tol)
        return folds.deviances(fold, problem, found.predictor(problem))

    if not isinstance(folds, RowFolds) or folds.condition_limit is not None:
        *refitted, last = _refit_each(folds.count + 1, full.shape, refit)
        return LassoErrors(last, HeldOutErrors.over_folds(np.array(refitted), folds.weights))

    may_stop &= full.l1_per_lam > 0 and full.shape[1] > _LEAST_STOPPED
    # The full data's problem joins the folds, as the last, unless it had to go first.
    numbers = np.arange(folds.count + (path is None))
    batches = np.array_split(numbers, -(-len(numbers) // shared.batch_size(max_nonzero)))
    count = _STAGE if may_stop else len(lams)
    while True:
        # The first batch shows how far to go. If the others disagree, all start again.
        sums: list[Floats] = []
        for numbers in batches:
            report("cross-validation", numbers[0] / folds.count)
            batch = _Batch(folds, numbers, full, shared)
            batch.advance(lams[:count], tol)
            while not sums and count < len(lams) and batch.errors().count_until_risen() is None:
                # The last λ cost the most by far, so a stage ends where the path could.
                length = round(min(max(batch.errors().steps_to_rise(), 1), _LATER_STAGE))
                batch.advance(lams[count : count + length], tol)
                count += length
            sums.append(batch.sums)
            found = batch.path
            del batch  # its working sets must be freed before the next ones are made
        errors = HeldOutErrors.over_folds(np.vstack(sums), folds.weights)
        risen = errors.count_until_risen() if may_stop else None
        if risen or count >= len(lams):
            break
        count += _STAGE
    path = path or found
    assert path is not None
    if risen is None or risen == len(lams):
        return LassoErrors(path, errors)
    return LassoErrors(path.take(np.arange(risen)), errors.take(np.arange(risen)), True)


class _Batch:
    """Folds on the same X, which advance together and share their passes over it."""

    def __init__(self, folds: RowFolds, numbers: Ints, full: Problem, shared: SharedScreen) -> None:
        self._folds = folds
        self._numbers = numbers[numbers < folds.count]
        kept = folds.labels[:, None] != self._numbers
        self._problems = masked_problems(folds.rows, folds.penalty, kept)
        self._has_full = len(self._numbers) < len(numbers)
        self._solver = LassoSolver([*self._problems, full][: len(numbers)], shared)
        self.sums = np.zeros((len(self._numbers), 0))  # of each fold's errors at each λ so far
        self.path: LassoSolutions | None = None  # of the full data

    def advance(self, lams: Floats, tol: float) -> None:
        found = self._solver.solve(lams, tol)
        if self._has_full:
            self.path = self.path.followed_by(found[-1]) if self.path else found[-1]

        def held_out(k: int) -> Floats:
            problem = self._problems[k]
            return self._folds.deviances(self._numbers[k], problem, found[k].predictor(problem))

        sums = np.reshape(map_tasks(held_out, range(len(self._numbers))), (-1, len(lams)))
        self.sums = np.hstack([self.sums, sums])

    def errors(self) -> HeldOutErrors:
        return HeldOutErrors.over_folds(self.sums, self._folds.weights[self._numbers])
