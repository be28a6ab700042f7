"""The held-out errors of ridge and the lasso, from refitting every fold."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lsq._types import Floats
from lsq.runtime.progress import report
from lsq.runtime.settings import cache_bytes
from lsq.runtime.tasks import map_tasks
from lsq.solvers.shrinkage.folds import Folds, HeldOutErrors, RowFolds, masked_problems
from lsq.solvers.shrinkage.lasso import LassoSolutions, LassoSolver, SharedScreen
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_ridge import ridge_solver

# A fold's factor, Gram matrix and singular vectors take about this many square matrices.
_MATRICES_PER_FOLD = 8


def _refit_each(folds: Folds, shape: tuple[int, int], errors: Callable[[int], Floats]) -> Floats:
    """`errors` of every fold, for as many at once as the cache budget has memory for."""
    fold_bytes = 8.0 * _MATRICES_PER_FOLD * max(min(shape), 1) * max(shape[1], 1)
    size = max(int(cache_bytes(0) / fold_bytes), 1)
    sums = []
    for start in range(0, folds.count, size):
        report("cross-validation", start / folds.count)
        sums += map_tasks(errors, range(start, min(start + size, folds.count)))
    return np.array(sums)


def ridge_fold_errors(folds: Folds, full: Problem, lams: Floats) -> HeldOutErrors:
    def errors(fold: int) -> Floats:
        problem = folds.training(fold)
        sums = folds.deviances(fold, problem, ridge_solver(problem).predictor(lams))
        return np.asarray(sums.reshape(len(lams), -1).mean(axis=1))

    return HeldOutErrors.over_folds(_refit_each(folds, full.shape, errors), folds.weights)


def lasso_fold_errors(
    folds: Folds,
    full: Problem,
    shared: SharedScreen,
    lams: Floats,
    tol: float,
    max_nonzero: int | None,
) -> tuple[LassoSolutions, HeldOutErrors]:
    """The full data's path along falling `lams`, and the errors as far as that path goes."""
    on_same_x = isinstance(folds, RowFolds) and folds.condition_limit is None
    path = None
    if max_nonzero is not None or not on_same_x:
        (path,) = LassoSolver([full], shared).solve(lams, tol, max_nonzero)
        lams = lams[: max(path.count_within(max_nonzero), 1)]

    def errors(fold: int, problem: Problem, found: LassoSolutions) -> Floats:
        return folds.deviances(fold, problem, found.predictor(problem))

    def refit(fold: int) -> Floats:
        problem = folds.training(fold)
        return errors(fold, problem, *LassoSolver([problem]).solve(lams, tol))

    if path is not None and not on_same_x:
        return path, HeldOutErrors.over_folds(_refit_each(folds, full.shape, refit), folds.weights)

    # Problems on the same X advance together, and share their passes over it. The full data's
    # problem, numbered −1, joins them unless it had to go first.
    assert isinstance(folds, RowFolds)
    numbers = np.arange(-1 if path is None else 0, folds.count)
    sums = []
    for batch in np.array_split(numbers, -(-len(numbers) // shared.batch_size(max_nonzero))):
        report("cross-validation", max(batch[0], 0) / folds.count)
        chosen = batch[batch >= 0]
        problems = masked_problems(folds.rows, folds.penalty, folds.labels[:, None] != chosen)
        if batch[0] < 0:
            path, *found = LassoSolver([full, *problems], shared).solve(lams, tol)
        else:
            found = LassoSolver(problems, shared).solve(lams, tol)
        solved = list(zip(chosen, problems, found, strict=True))
        sums += map_tasks(lambda fold: errors(*fold), solved)
    assert path is not None
    return path, HeldOutErrors.over_folds(np.array(sums), folds.weights)
