"""`lasso`, `lasso_path` and `lasso_cv`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import fraction, real_number, whole_number
from lsq.inputs.fold_rule import FoldRule
from lsq.inputs.model_data import Fitting
from lsq.inputs.read import read_model
from lsq.models.ridge import ridge_grid
from lsq.results.shrinkage.cross_validation import CrossValidation, Errors, search
from lsq.results.shrinkage.fits import LassoFit
from lsq.results.shrinkage.paths import LassoPath, Path, fit_lasso
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.folds import Folds, assign_folds, make_folds
from lsq.solvers.shrinkage.lasso_solver import LassoSolver, SharedX, Solutions
from lsq.solvers.shrinkage.penalty import Grid, read_grid, read_lam, read_penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.sample import Columns, Reducer, Sample, split_columns
from lsq.solvers.shrinkage.spectrum import Spectrum

# The solver works from the Gram matrix, which a Cholesky factor reproduces at any conditioning.
# The limit protects the projection of covariates, and the least-squares end of a path.
_CONDITION_LIMIT = 1e6


def lasso_reducer(columns: Columns, rows: Sample, whole_path: bool) -> Reducer | None:
    """The triangle costs np², which pays if p is small or most columns will enter."""
    n, p = rows.X.shape
    if n * p < 20_000 and not whole_path:
        return None
    widest = 200 if rows.X.is_sparse else 6000 if whole_path else 1000
    if n < 2 * (p + rows.U.shape[1]) or p > widest or rows.origin is not None:
        return None
    return Reducer(columns, rows, _CONDITION_LIMIT)


def lasso_problem(columns: Columns, rows: Sample, whole_path: bool) -> Problem:
    reducer = lasso_reducer(columns, rows, whole_path)
    return Problem(columns, reducer.reduce(rows) if reducer else rows)


def read_tol(tol: float) -> float:
    if not 1e-14 <= real_number(tol, "tol") < 1:
        raise ValueError(f"tol must be from 1e-14, which is rounding, to below 1, not {tol}")
    return float(tol)


def _grid(problem: Problem, solver: Callable[[], LassoSolver], grid: Grid) -> Floats:
    if grid.given is not None:
        return grid.given
    if problem.per_lam[0] == 0:
        return ridge_grid(Spectrum(problem), grid)
    tall = problem.sample.n_rows > problem.shape[1]
    return grid.down_from(float(solver().lam_max[0]) or 1.0, 1e-4 if tall else 1e-2)


def _falling(lams: Floats) -> Floats:
    return np.unique(lams)[::-1]


def lasso(
    X: Data,
    y: Data = None,
    lam: float | None = None,
    *,
    l1_ratio: float = 1.0,
    tol: float = 1e-7,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> LassoFit:
    """Minimise RSS + λ Σ fⱼ (a|βⱼ| + (1 − a)βⱼ²), with a = `l1_ratio`.

    The solution's duality gap, over the criterion of the null model, is at most `tol`. The other
    options are those of `ridge`.

    >>> import lsq
    >>> lsq.lasso("lpsa ~ .", lsq.datasets.prostate(), 40).selected
    ['lcavol', 'lweight', 'svi']
    """
    lam, tol = read_lam(lam, "lasso"), read_tol(tol)
    ratio = fraction(l1_ratio, "l1_ratio", closed=True)
    data = read_model(
        X, y, intercept=intercept, weights=weights, missing=missing, covariates=covariates
    )
    penalty = read_penalty(data, ratio, convention, standardize, penalty_factor)
    with Fitting(data, progress):
        return fit_lasso(lasso_problem(*split_columns(data, penalty), whole_path=False), lam, tol)


def lasso_path(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    l1_ratio: float = 1.0,
    tol: float = 1e-7,
    n_lams: int = 100,
    min_ratio: float | None = None,
    max_nonzero: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> LassoPath:
    """`lasso` at every λ, each certified to `tol`.

    The automatic grid falls from λmax, where nothing is selected, to `min_ratio` · λmax (0.01, or
    1e-4 if n > p). The path stops before the first λ with more than `max_nonzero` penalised
    columns.

    >>> import lsq
    >>> lsq.lasso_path("lpsa ~ .", lsq.datasets.prostate(), n_lams=4).n_nonzero.tolist()
    [0, 6, 8, 8]
    """
    grid, tol = read_grid(lams, n_lams, min_ratio), read_tol(tol)
    ratio = fraction(l1_ratio, "l1_ratio", closed=True)
    most = None if max_nonzero is None else whole_number(max_nonzero, "max_nonzero")
    data = read_model(
        X, y, intercept=intercept, weights=weights, missing=missing, covariates=covariates
    )
    penalty = read_penalty(data, ratio, convention, standardize, penalty_factor)
    with Fitting(data, progress):
        problem = lasso_problem(*split_columns(data, penalty), whole_path=most is None)
        solver = LassoSolver([problem])
        lams = _grid(problem, lambda: solver, grid)
        return LassoPath(problem, lams, solver.solve(_falling(lams), tol, most)[0], tol, most)


def lasso_cv(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    folds: Data = 10,
    groups: Data = None,
    seed: int = 0,
    l1_ratio: float = 1.0,
    tol: float = 1e-7,
    n_lams: int = 100,
    min_ratio: float | None = None,
    max_nonzero: int | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> CrossValidation:
    """Choose the lasso's λ by its error on held-out rows: Σ wᵢ (yᵢ − ŷ₋ᵢ)²/Σ wᵢ.

    `folds` is a count or one label per row. Pass `groups` whenever rows are related, as family
    members or repeated measures are: random folds then overstate the accuracy. Each fold uses its
    own means and scales.

    >>> import lsq
    >>> cv = lsq.lasso_cv("lpsa ~ .", lsq.datasets.prostate())
    >>> cv.lam_1se > cv.lam_min
    True
    """
    grid, tol = read_grid(lams, n_lams, min_ratio), read_tol(tol)
    ratio = fraction(l1_ratio, "l1_ratio", closed=True)
    most = None if max_nonzero is None else whole_number(max_nonzero, "max_nonzero")
    data = read_model(
        X,
        y,
        intercept=intercept,
        weights=weights,
        missing=missing,
        fold_rule=FoldRule(folds, groups, seed),
        covariates=covariates,
    )
    penalty = read_penalty(data, ratio, convention, standardize, penalty_factor)
    labels = assign_folds(data, folds, groups, seed)
    with Fitting(data, progress):
        columns, rows = split_columns(data, penalty)
        split = make_folds(
            columns, rows, labels, lasso_reducer(columns, rows, whole_path=most is None)
        )
        full = split.full()
        shared = SharedX(full)

        def evaluate(lams: Floats) -> tuple[Path, Errors]:
            path = None
            sums: list[Floats] = []
            together = [full] if most is None and split.in_place else []
            if not together:
                found = LassoSolver([full], shared).solve(_falling(lams), tol, most)[0]
                path = LassoPath(full, lams, found, tol, most)
                lams = path.lams
            for problem, found in _solve_folds(split, together, shared, _falling(lams), tol, most):
                if problem is full:
                    path = LassoPath(full, lams, found, tol, most)
                else:
                    sums.append(problem.squared_errors(split.held_out(len(sums)), found.coefs))
            assert path is not None
            order = np.unique(-lams, return_inverse=True)[1]
            return path, Errors.over_folds(np.array(sums)[:, order], split.weights)

        lams = _grid(full, lambda: LassoSolver([full], shared), grid)  # one pass, for λmax
        path, errors = search(evaluate, lams, grid.may_extend)
        return CrossValidation(path, errors, f"{split.count}-fold cross-validation", labels)


def _solve_folds(
    folds: Folds, also: list[Problem], shared: SharedX, lams: Floats, tol: float, most: int | None
) -> Iterator[tuple[Problem, Solutions]]:
    """Each fold's path in order, after those of `also`. Folds on one X advance in batches."""
    batches = -(-(folds.count + len(also)) // shared.batch_size(most))
    size = -(-(folds.count + len(also)) // batches) if folds.in_place else 1
    for start in range(-len(also), folds.count, size):
        report("cross-validation", max(start, 0) / folds.count)
        chosen = range(max(start, 0), min(start + size, folds.count))
        if not folds.in_place:
            problems = [folds.training(start)]
        else:
            problems = also[: max(-start, 0)] + list(folds.training_in_place(chosen))
        solver = LassoSolver(problems, shared if folds.in_place else None)
        yield from zip(problems, solver.solve(lams, tol), strict=True)
        del solver
