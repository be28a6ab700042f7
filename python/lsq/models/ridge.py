"""`ridge`, `ridge_path` and `ridge_cv`."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.inputs.fold_rule import FoldRule
from lsq.inputs.model_data import Fitting
from lsq.inputs.read import read_model
from lsq.results.shrinkage.cross_validation import CrossValidation, Errors, search
from lsq.results.shrinkage.fits import RidgeFit
from lsq.results.shrinkage.paths import Path, RidgePath
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.deletion import leave_groups_out, leave_one_out
from lsq.solvers.shrinkage.folds import Folds, assign_folds, make_folds
from lsq.solvers.shrinkage.penalty import Grid, read_grid, read_lam, read_penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_system import has_sparse_gram
from lsq.solvers.shrinkage.sample import Columns, Reducer, Sample, split_columns
from lsq.solvers.shrinkage.spectrum import Spectrum

# A triangle by Cholesky keeps about twelve digits up to here, whatever λ is.
_CONDITION_LIMIT = 1e4


def ridge_reducer(columns: Columns, rows: Sample) -> Reducer | None:
    """A tall problem is solved on its triangle, unless it is large and sparse."""
    (n, p), others = rows.X.shape, rows.U.shape[1] + 1
    least_rows = (6 if rows.Y.shape[1] <= p else 2) * (p + others)
    if n < least_rows or others > 2 * p + 32 or (rows.X.is_sparse and p > 200):
        return None
    return Reducer(columns, rows, _CONDITION_LIMIT)


def ridge_problem(columns: Columns, rows: Sample) -> Problem:
    """With no folds to merge, a sparse Gram matrix beats the triangle from fewer columns on."""
    sparse = rows.X.shape[1] > 60 and has_sparse_gram(rows.X)
    reducer = None if sparse else ridge_reducer(columns, rows)
    return Problem(columns, reducer.reduce(rows) if reducer else rows)


def ridge_grid(spectrum: Spectrum, grid: Grid) -> Floats:
    """From 0.01 degrees of freedom down to where no component shrinks by more than 1%.

    The grid goes lower still where generalised cross-validation has its minimum there.
    """
    if grid.given is not None:
        return grid.given
    problem = spectrum.problem
    if len(spectrum.values) == 0:
        return grid.down_from(1.0, 1e-4)
    squares = np.square(np.clip(spectrum.values, 1e-100, 1e100))
    top, bottom = 100 * squares.sum(), squares[-1] / 100
    room = problem.sample.n_rows - problem.basis.shape[1] - len(squares)
    if room > 0:
        trial = bottom * np.logspace(-6, 1, 29)
        removed = spectrum.removed(trial)
        rss = spectrum.least_squares_rss().sum() + np.square(spectrum.effects).sum(1) @ removed**2
        bottom = min(bottom, trial[np.argmin(rss / (room + removed.sum(axis=0)) ** 2)] / 10)
    return grid.down_from(top / problem.per_lam[1], bottom / top)


def ridge(
    X: Data,
    y: Data = None,
    lam: float | None = None,
    *,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> RidgeFit:
    """Minimise RSS + λ Σ fⱼ βⱼ², with the columns standardised by default.

    Coefficients come back on the original scale. `covariates` are unpenalised columns. A
    `penalty_factor` fⱼ of 0 leaves a column unpenalised, and infinity leaves it out. `convention`
    is "rss", "glmnet" or "sklearn". y may have several columns.

    >>> ridge([1, 2, 3], [2, 4, 6], 3.0).coef.round(6)
    array([1.])
    """
    lam = read_lam(lam, "ridge")
    data = read_model(
        X,
        y,
        intercept=intercept,
        weights=weights,
        missing=missing,
        covariates=covariates,
        several=True,
    )
    penalty = read_penalty(data, None, convention, standardize, penalty_factor)
    with Fitting(data, progress):
        return RidgeFit(ridge_problem(*split_columns(data, penalty)), lam)


def ridge_path(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    n_lams: int = 100,
    min_ratio: float | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> RidgePath:
    """`ridge` at every λ, from one singular value decomposition: β = V diag(s/(s² + λ)) U'y.

    >>> ridge_path([1, 2, 3], [2, 4, 6], [0, 3]).coefs.round(6).ravel()
    array([2., 1.])
    """
    grid = read_grid(lams, n_lams, min_ratio)
    data = read_model(
        X,
        y,
        intercept=intercept,
        weights=weights,
        missing=missing,
        covariates=covariates,
        several=True,
    )
    penalty = read_penalty(data, None, convention, standardize, penalty_factor)
    with Fitting(data, progress):
        spectrum = Spectrum(ridge_problem(*split_columns(data, penalty)))
        return RidgePath(spectrum, ridge_grid(spectrum, grid))


def ridge_cv(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    folds: Data = "loo",
    groups: Data = None,
    seed: int = 0,
    n_lams: int = 100,
    min_ratio: float | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    progress: bool = True,
) -> CrossValidation:
    """Choose ridge's λ by its error on held-out rows.

    `folds` is "loo" (each row, or each of `groups`, left out in closed form: eᵢ/(1 − hᵢ)), "gcv", a
    count, or one label per row. `groups` keeps relatives or repeats in one fold. Several responses
    share one λ.

    >>> import lsq
    >>> round(lsq.ridge_cv("lpsa ~ .", lsq.datasets.prostate()).fit.edf)
    8
    """
    grid = read_grid(lams, n_lams, min_ratio)
    data = read_model(
        X,
        y,
        intercept=intercept,
        weights=weights,
        missing=missing,
        fold_rule=FoldRule(folds, groups, seed),
        covariates=covariates,
        several=True,
    )
    penalty = read_penalty(data, None, convention, standardize, penalty_factor)
    closed_form = isinstance(folds, str) and folds in ("loo", "gcv") and data.digest is None
    if closed_form and folds == "gcv" and groups is not None:
        raise ValueError('folds="gcv" cannot keep groups together; use "loo" or a count')
    if closed_form:
        labels = None if groups is None else assign_folds(data, groups, None, seed)
    else:
        labels = assign_folds(data, folds, groups, seed)

    with Fitting(data, progress):
        columns, rows = split_columns(data, penalty)
        split = (
            None if closed_form else make_folds(columns, rows, labels, ridge_reducer(columns, rows))
        )
        spectrum = Spectrum(split.full() if split else ridge_problem(columns, rows))

        def evaluate(lams: Floats) -> tuple[Path, Errors]:
            strengths = lams * spectrum.problem.per_lam[1]
            if split:
                errors = _refit_folds(split, lams)
            elif labels is None:
                errors = leave_one_out(spectrum, rows, strengths, generalized=folds == "gcv")
            else:
                errors = leave_groups_out(spectrum, rows, strengths, labels)
            return RidgePath(spectrum, lams, defer=True), errors

        path, errors = search(evaluate, ridge_grid(spectrum, grid), grid.may_extend)
        method = "Leave-one-out" if labels is None else "Leave-one-group-out"
        if split:
            method = f"{split.count}-fold cross-validation"
        elif folds == "gcv":
            method = "Generalised cross-validation"
        return CrossValidation(path, errors, method, labels)


def _refit_folds(folds: Folds, lams: Floats) -> Errors:
    sums = np.empty((folds.count, len(lams)))
    for fold in range(folds.count):
        report("cross-validation", fold / folds.count)
        problem = folds.training(fold)
        coefs = Spectrum(problem).coefficients(lams * problem.per_lam[1])
        errors = problem.squared_errors(folds.held_out(fold), coefs)
        sums[fold] = errors.reshape(len(lams), -1).mean(axis=1)
    return Errors.over_folds(sums, folds.weights)
