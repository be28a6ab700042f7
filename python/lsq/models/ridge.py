"""`ridge`, `ridge_path` and `ridge_cv`."""

from __future__ import annotations

from functools import partial

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import second_argument
from lsq.inputs.folds import FoldRule, assign_folds
from lsq.inputs.model_data import Fitting, ModelData
from lsq.models.docstrings import SHRINKAGE
from lsq.models.lam_grid import LamGrid, read_grid, read_lam, search
from lsq.models.penalized_data import Options, PenalizedData
from lsq.results.shrinkage.cross_validation import CrossValidation
from lsq.results.shrinkage.fits import RidgeFit
from lsq.results.shrinkage.paths import RidgePath
from lsq.results.shrinkage.reweighted import ReweightedRidgePath, fit_reweighted_ridge
from lsq.results.shrinkage.training import Training
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.shrinkage.cross_validation import ridge_fold_errors
from lsq.solvers.shrinkage.folds import HeldOutErrors
from lsq.solvers.shrinkage.leave_out import leave_groups_out, leave_one_out
from lsq.solvers.shrinkage.reweighted_ridge import ReweightedRidge, ridge_solver
from lsq.solvers.shrinkage.ridge import reduction_limit, solve_ridge
from lsq.solvers.shrinkage.ridge_iteration import iterate
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd


@documented(MODEL, SHRINKAGE)
def ridge(
    X: Data,
    y: Data = None,
    lam: float | None = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    family: str | None = None,
    progress: bool = True,
) -> RidgeFit:
    """Minimise RSS + λ Σ fⱼ βⱼ², with the columns standardised by default.

    For least squares, y may have several columns, and an `Accumulator` may take the place of X and
    y.

    Parameters
    ----------
    {X, y, lam, data, intercept, weights, missing, standardize, penalty_factor, covariates}
    {convention, family, progress}

    Returns
    -------
    RidgeFit
        The fit at `lam`.

    Raises
    ------
    TypeError
        If `lam` is not given.
    InputError
        If the data are not finite, or y does not suit the `family`.

    Examples
    --------
    >>> ridge([1, 2, 3], [2, 4, 6], 3.0).coef.round(6)
    array([1.])
    """
    y = second_argument(X, y, data)
    lam = read_lam(lam, "ridge")
    options = Options(
        intercept, weights, missing, standardize, penalty_factor, covariates, family, convention
    )
    model = PenalizedData.read(X, y, options, several=True, any_family=True)
    with Fitting(model.data, progress):
        if model.family is None and isinstance(model.data, ModelData):
            rows = model.observations
            if found := iterate(rows, model.penalty, lam):
                training = Training(model.data, model.roles, rows, found.problem)
                return RidgeFit(training, lam, found.solution)
        training = model.training(reduction_limit)
        if model.family is not None:
            return fit_reweighted_ridge(training, lam)
        problem = training.problem
        return RidgeFit(training, lam, solve_ridge(problem, lam * problem.l2_per_lam))


@documented(MODEL, SHRINKAGE)
def ridge_path(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    data: Data = None,
    n_lams: int = 100,
    min_ratio: float | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    convention: str = "rss",
    family: str | None = None,
    progress: bool = True,
) -> RidgePath:
    """`ridge` at every λ, from one singular value decomposition: β = V diag(s/(s² + λ)) U'y.

    A binomial or Poisson `family` is solved at each λ in turn.

    Parameters
    ----------
    {X, y, lams, data, n_lams, min_ratio, intercept, weights, missing, standardize}
    {penalty_factor, covariates, convention, family, progress}

    Returns
    -------
    RidgePath
        The coefficients at each λ. Its `at` gives a whole fit.

    Raises
    ------
    InputError
        If the data are not finite, or y does not suit the `family`.

    Examples
    --------
    >>> ridge_path([1, 2, 3], [2, 4, 6], [0, 3]).coefs.round(6).ravel()
    array([2., 1.])
    """
    y = second_argument(X, y, data)
    grid = read_grid(lams, n_lams, min_ratio)
    options = Options(
        intercept, weights, missing, standardize, penalty_factor, covariates, family, convention
    )
    model = PenalizedData.read(X, y, options, several=True, any_family=True)
    with Fitting(model.data, progress):
        training = model.training(reduction_limit)
        solver = ridge_solver(training.problem)
        lams = grid.for_ridge(solver)
        if isinstance(solver, ReweightedRidge):
            return ReweightedRidgePath(training, lams, solver)
        return RidgePath(training, lams, solver, solver.predictor(lams))


@documented(MODEL, SHRINKAGE)
def ridge_cv(
    X: Data,
    y: Data = None,
    lams: Data = None,
    *,
    data: Data = None,
    folds: Data = None,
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
    family: str | None = None,
    progress: bool = True,
) -> CrossValidation[RidgePath, RidgeFit]:
    """Choose ridge's λ by its error on held-out rows.

    Several responses share one λ. The automatic grid is extended while the error still falls at its
    end.

    Parameters
    ----------
    {X, y, lams, data}
    folds : {"loo", "gcv"}, int, vector or str, optional
        "loo" leaves out each row, or each of `groups`, in closed form, and "gcv" is generalised
        cross-validation. Otherwise it is a count of random folds, a label for each row, or the name
        of their column. The default is "loo", but for a binomial or Poisson `family` ten stratified
        folds, which are scored by their deviance.
    {groups, seed, n_lams, min_ratio, intercept, weights, missing, standardize, penalty_factor}
    {covariates, convention, family, progress}

    Returns
    -------
    CrossValidation
        The error at each λ, with the `RidgePath` as `path` and the best `RidgeFit` as `fit`.

    Raises
    ------
    ValueError
        If `folds` splits one of the `groups`, or is "loo" or "gcv" for a binomial or Poisson fit.
    InputError
        If the data are not finite, or a fold has no cases or no controls.

    Examples
    --------
    >>> import lsq
    >>> round(lsq.ridge_cv("lpsa ~ .", lsq.datasets.prostate()).fit.edf)
    8
    """
    y = second_argument(X, y, data)
    grid = read_grid(lams, n_lams, min_ratio)
    options = Options(
        intercept, weights, missing, standardize, penalty_factor, covariates, family, convention
    )
    if folds is None:
        folds = "loo" if family in (None, "gaussian") else 10
    rule = FoldRule(folds, groups, seed)
    model = PenalizedData.read(X, y, options, fold_rule=rule, several=True, any_family=True)
    closed_form = isinstance(folds, str) and folds in ("loo", "gcv")
    if closed_form and model.family is not None:
        raise ValueError(f'folds="{folds}" has no closed form for family="{family}"; give a count')
    with Fitting(model.data, progress):
        if closed_form and isinstance(model.data, ModelData):
            return _in_closed_form(model, rule, grid)
        split = model.split(rule, partial(reduction_limit, for_folds=True))
        solver = ridge_solver(split.training.problem)

        def evaluate(lams: Floats) -> tuple[RidgePath, HeldOutErrors]:
            path = _path(split.training, lams, solver)
            return path, ridge_fold_errors(split.folds, solver.problem, lams)

        return search(evaluate, grid.for_ridge(solver), grid.may_extend, split.method, split.labels)


def _path(training: Training, lams: Floats, solver: RidgeSvd | ReweightedRidge) -> RidgePath:
    """The coefficients of a wide X cost a pass and much memory, and may never be wanted."""
    if isinstance(solver, ReweightedRidge):
        return ReweightedRidgePath(training, lams, solver)
    return RidgePath(
        training, lams, solver, None if solver.right is None else solver.predictor(lams)
    )


def _in_closed_form(
    model: PenalizedData, rule: FoldRule, grid: LamGrid
) -> CrossValidation[RidgePath, RidgeFit]:
    generalized = rule.folds == "gcv"
    method = "Generalised cross-validation" if generalized else "Leave-one-out"
    labels = None
    if rule.groups is not None:
        if generalized:
            raise ValueError('folds="gcv" cannot keep groups together; use "loo" or a count')
        method = "Leave-one-group-out"
        labels = assign_folds(model.data.in_memory(), FoldRule(rule.groups, None, rule.seed))
    training = model.training(reduction_limit)
    rows = model.observations
    svd = RidgeSvd.of(training.problem)

    def evaluate(lams: Floats) -> tuple[RidgePath, HeldOutErrors]:
        l2 = lams * svd.problem.l2_per_lam
        if labels is None:
            return _path(training, lams, svd), leave_one_out(svd, rows, l2, generalized)
        return _path(training, lams, svd), leave_groups_out(svd, rows, l2, labels)

    return search(evaluate, grid.for_ridge(svd), grid.may_extend, method, labels)
