"""`lasso`, `lasso_path` and `lasso_cv`."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import fraction, real_number, second_argument, whole_number
from lsq.inputs.folds import FoldRule
from lsq.inputs.model_data import Fitting
from lsq.models.docstrings import SHRINKAGE
from lsq.models.lam_grid import read_grid, read_lam, search
from lsq.models.penalized_data import Options, PenalizedData
from lsq.report.summary import number
from lsq.results.shrinkage.cross_validation import CrossValidation
from lsq.results.shrinkage.fits import LassoFit
from lsq.results.shrinkage.paths import LassoPath, fit_lasso
from lsq.results.shrinkage.training import Training
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.shrinkage.cross_validation import lasso_fold_errors
from lsq.solvers.shrinkage.folds import HeldOutErrors
from lsq.solvers.shrinkage.lasso import LassoSolutions, LassoSolver, SharedScreen, reduction_limit

# Past this share of the null deviance, as in glmnet, a smaller λ only inflates the coefficients.
_SEPARATED = 0.999


@documented(MODEL, SHRINKAGE)
def lasso(
    X: Data,
    y: Data = None,
    lam: float | None = None,
    *,
    data: Data = None,
    l1_ratio: float = 1.0,
    positive: bool = False,
    tol: float = 1e-7,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    family: str | None = None,
    progress: bool = True,
) -> LassoFit:
    """Minimise RSS + λ Σ fⱼ (a|βⱼ| + (1 − a)βⱼ²), with a = `l1_ratio`.

    For least squares, an `Accumulator` may take the place of X and y.

    Parameters
    ----------
    {X, y, lam, data, l1_ratio, positive, tol, intercept, weights, missing, standardize}
    {penalty_factor, covariates, convention, family, progress}

    Returns
    -------
    LassoFit
        The fit at `lam`, with the `selected` columns and its duality `gap`.

    Raises
    ------
    TypeError
        If `lam` is not given.
    InputError
        If the data are not finite, or y does not suit the `family`.

    Examples
    --------
    >>> import lsq
    >>> lsq.lasso("lpsa ~ .", lsq.datasets.prostate(), 40).selected
    ['lcavol', 'lweight', 'svi']
    """
    y = second_argument(X, y, data)
    lam = read_lam(lam, "lasso")
    tol = _read_tol(tol)
    options = Options(
        intercept=intercept,
        weights=weights,
        missing=missing,
        standardize=standardize,
        penalty_factor=penalty_factor,
        covariates=covariates,
        family=family,
        convention=convention,
        positive=positive,
    )
    model = PenalizedData.read(X, y, options, _read_ratio(l1_ratio), any_family=True)
    with Fitting(model.data, progress):
        return fit_lasso(model.training(partial(reduction_limit, whole_path=False)), lam, tol)


@documented(MODEL, SHRINKAGE)
def lasso_path(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    data: Data = None,
    l1_ratio: float = 1.0,
    positive: bool = False,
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
    family: str | None = None,
    progress: bool = True,
) -> LassoPath:
    """`lasso` at every λ, each certified to `tol`.

    The automatic grid falls from λmax, where nothing is selected. It ends early where two classes
    are all but separated.

    Parameters
    ----------
    {X, y, lams, data, l1_ratio, positive, tol, n_lams, min_ratio, max_nonzero, intercept}
    {weights, missing, standardize, penalty_factor, covariates, convention, family, progress}

    Returns
    -------
    LassoPath
        The coefficients at each λ. If it ended early, `stop_reason` says why.

    Raises
    ------
    ValueError
        If even the largest λ selects more than `max_nonzero` columns.
    InputError
        If the data are not finite, or y does not suit the `family`.

    Examples
    --------
    >>> import lsq
    >>> lsq.lasso_path("lpsa ~ .", lsq.datasets.prostate(), n_lams=4).n_nonzero.tolist()
    [0, 6, 8, 8]
    """
    y = second_argument(X, y, data)
    grid = read_grid(lams, n_lams, min_ratio)
    tol = _read_tol(tol)
    most = None if max_nonzero is None else whole_number(max_nonzero, "max_nonzero")
    options = Options(
        intercept=intercept,
        weights=weights,
        missing=missing,
        standardize=standardize,
        penalty_factor=penalty_factor,
        covariates=covariates,
        family=family,
        convention=convention,
        positive=positive,
    )
    model = PenalizedData.read(X, y, options, _read_ratio(l1_ratio), any_family=True)
    with Fitting(model.data, progress):
        training = model.training(partial(reduction_limit, whole_path=most is None))
        solver = LassoSolver([training.problem])
        lams = grid.for_lasso(training.problem, lambda: solver)
        (found,) = solver.solve(_falling(lams), tol, most)
        return _path(training, lams, found, tol, most, grid.given is None)


@documented(MODEL, SHRINKAGE)
def lasso_cv(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    data: Data = None,
    folds: Data = 10,
    groups: Data = None,
    seed: int = 0,
    l1_ratio: float = 1.0,
    positive: bool = False,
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
    family: str | None = None,
    progress: bool = True,
) -> CrossValidation[LassoPath, LassoFit]:
    """Choose the lasso's λ by its error on held-out rows: Σ wᵢ (yᵢ − ŷ₋ᵢ)²/Σ wᵢ.

    Each fold uses its own means and scales. For a binomial or Poisson `family` the error is the
    mean deviance, and folds are stratified. The automatic grid is extended while the error still
    falls at its end. With over 500 columns it may stop once the error has clearly risen, and
    `path.stop_reason` then says so.

    Parameters
    ----------
    {X, y, lams, data}
    folds : int, vector or str
        A count of random folds, a label for each row, or the name of their column.
    {groups, seed, l1_ratio, positive, tol, n_lams, min_ratio, max_nonzero, intercept, weights}
    {missing, standardize, penalty_factor, covariates, convention, family, progress}

    Returns
    -------
    CrossValidation
        The error at each λ, with the `LassoPath` as `path` and the best `LassoFit` as `fit`.

    Raises
    ------
    ValueError
        If `folds` splits one of the `groups`, or there are more folds than rows or groups.
    InputError
        If the data are not finite, or a fold has no cases or no controls.

    Examples
    --------
    >>> import lsq
    >>> cv = lsq.lasso_cv("lpsa ~ .", lsq.datasets.prostate())
    >>> cv.lam_1se > cv.lam_min
    True
    """
    y = second_argument(X, y, data)
    grid = read_grid(lams, n_lams, min_ratio)
    tol = _read_tol(tol)
    most = None if max_nonzero is None else whole_number(max_nonzero, "max_nonzero")
    options = Options(
        intercept=intercept,
        weights=weights,
        missing=missing,
        standardize=standardize,
        penalty_factor=penalty_factor,
        covariates=covariates,
        family=family,
        convention=convention,
        positive=positive,
    )
    rule = FoldRule(folds, groups, seed)
    model = PenalizedData.read(
        X, y, options, _read_ratio(l1_ratio), fold_rule=rule, any_family=True
    )
    with Fitting(model.data, progress):
        split = model.split(rule, partial(reduction_limit, whole_path=most is None))
        full = split.training.problem
        shared = SharedScreen(full)

        def evaluate(lams: Floats) -> tuple[LassoPath, HeldOutErrors]:
            found, errors, has_risen = lasso_fold_errors(
                split.folds, full, shared, _falling(lams), tol, most, grid.may_extend
            )
            path = _path(split.training, lams, found, tol, most, grid.given is None, has_risen)
            return path, errors.take(np.unique(-path.lams, return_inverse=True)[1])

        lams = grid.for_lasso(full, lambda: LassoSolver([full], shared))
        return search(evaluate, lams, grid.may_extend, split.method, split.labels)


def _read_tol(tol: float) -> float:
    if not 1e-14 <= real_number(tol, "tol") < 1:
        raise ValueError(f"tol must be from 1e-14, which is rounding, to below 1, not {tol}")
    return float(tol)


def _read_ratio(l1_ratio: float) -> float:
    return fraction(l1_ratio, "l1_ratio", closed=True)


def _falling(lams: Floats) -> Floats:
    return np.unique(lams)[::-1]


def _first_separated(training: Training, found: LassoSolutions, count: int) -> int:
    """Of the first `count` solutions, the first that separates two classes; else `count`."""

    def separates(k: int) -> bool:
        solved = found.take(np.array([k])).predictor(training.problem)
        return bool(training.deviance_explained(solved)[0] >= _SEPARATED)

    if training.classes is None or not separates(count - 1):
        return count
    return bisect_left(range(count), True, key=separates)


def _path(
    training: Training,
    lams: Floats,
    found: LassoSolutions,
    tol: float,
    max_nonzero: int | None,
    automatic: bool,
    has_risen: bool = False,
) -> LassoPath:
    """From the solutions at the distinct `lams` in falling order, to those in the order given."""
    negated, ranks = np.unique(-lams, return_inverse=True)
    count = found.count_within(max_nonzero)
    reason = None
    if has_risen:
        reason = (
            f"Stopped after λ = {number(-negated[count - 1])}: the held-out error had clearly "
            "risen. Give min_ratio or lams to go on."
        )
    elif count < len(negated):
        reason = (
            f"Stopped before λ = {number(-negated[count])}: more than "
            f"max_nonzero={max_nonzero} coefficients became nonzero."
        )
        if count == 0:
            raise ValueError(f"no λ was solved. {reason} Raise max_nonzero or λ.")
    if automatic and (separated := _first_separated(training, found, count)) < count - 1:
        count = separated + 1
        reason = (
            f"Stopped after λ = {number(-negated[separated])}: the fit explains "
            f"{_SEPARATED:.1%} of the null deviance, so the classes are all but separated."
        )
    solved = ranks < count
    return LassoPath(training, lams[solved], found.take(ranks[solved]), tol, reason)
