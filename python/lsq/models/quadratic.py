"""`penalized` and `bayes`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import non_negative, one_of, second_argument
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.inputs.symmetric import as_array, read_symmetric
from lsq.linalg.mixed_form import MixedForm
from lsq.linalg.variance_ratio import choose_lam
from lsq.models.penalized_data import Options, PenalizedData
from lsq.results.posterior import Posterior, read_sigma2
from lsq.results.quadratic.fit import QuadraticFit
from lsq.results.shrinkage.posterior import ridge_posterior
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.quadratic import QuadraticProblem, QuadraticSolution
from lsq.solvers.shrinkage.ridge import reduction_limit
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd


def require_square_matrices(p: int) -> None:
    """The solver holds about a dozen matrices of order p."""
    _core.require_memory(100.0 * p * p)


def quadratic_problem(data: ModelData, free: Floats, blocks: list[Floats]) -> QuadraticProblem:
    factor = data.r_factor()
    return QuadraticProblem(factor if data.intercept else factor.unshifted(), free, blocks)


def solve_at(problem: QuadraticProblem, lam: Any, methods: tuple[str, ...]) -> QuadraticSolution:
    """`lam` is one λ, one for each penalty, or the one of `methods` that chooses them."""
    if isinstance(lam, str):
        if lam not in methods:
            raise ValueError(
                f"lam must be a number or {' or '.join(map(repr, methods))}, not {lam!r}"
            )
        return problem.solve(problem.choose(lam))
    lams = [non_negative(value, "lam") for value in (lam if np.iterable(lam) else [lam])]
    count = len(problem.blocks)
    if len(lams) not in (1, count):
        raise ValueError(f"lam has {len(lams)} values, but the model has {count} penalties")
    return problem.solve(np.full(count, lams))


def _problem(data: ModelData, penalty: Data) -> QuadraticProblem:
    p = data.n_columns
    require_square_matrices(p)
    form = MixedForm.of_matrix(as_array(read_symmetric(penalty, p, "penalty", data.schema.names)))
    free, shrunk = (np.pad(part, ((1, 0), (0, 0))) for part in form)  # a row for the ones
    return quadratic_problem(data, np.hstack([np.eye(p + 1, int(data.intercept)), free]), [shrunk])


@documented(MODEL)
def penalized(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    penalty: Data,
    lam: Any = "reml",
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> QuadraticFit:
    """Minimise RSS + λ β'Kβ, for a positive semi-definite K = `penalty` on the columns as given.

    Parameters
    ----------
    {X, y, data}
    penalty : matrix, frame or vector
        K, with a row and a column for each column of X, or its diagonal.
    lam : float, "reml" or "gcv"
        λ, or the criterion that chooses it: the restricted likelihood, or generalised
        cross-validation.
    {intercept, weights, missing, family, progress}

    Returns
    -------
    QuadraticFit
        The fit, with the standard errors of its posterior.

    Raises
    ------
    InputError
        If the data are not finite, or K has the wrong shape or is not symmetric.

    Examples
    --------
    >>> K = [[1, -1], [-1, 1]]
    >>> penalized([[1, 0], [0, 1]], [0, 3], penalty=K, lam=1, intercept=False).coef.round(6)
    array([1., 2.])
    """
    y = second_argument(X, y, data)
    checked = read_model(X, y, intercept=intercept, weights=weights, missing=missing, family=family)
    with Fitting(checked, progress):
        problem = _problem(checked, penalty)
        return QuadraticFit(checked, problem, solve_at(problem, lam, ("reml", "gcv")))


@documented(MODEL)
def bayes(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    lam: Any = "evidence",
    sigma2: float | None = None,
    penalty: Data = None,
    standardize: bool = True,
    covariates: Data = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> Posterior:
    """The exact posterior of a linear model under the prior β ~ N(0, σ²/λ), or N(0, σ²(λK)⁻).

    The intercept and `covariates` have flat priors.

    Parameters
    ----------
    {X, y, data}
    lam : float or "evidence"
        The prior's precision λ, in units of 1/σ². "evidence" maximises the marginal likelihood.
    sigma2 : float, optional
        The known σ². By default it is integrated out, under the prior 1/σ².
    penalty : matrix, frame or vector, optional
        A positive semi-definite K, or its diagonal, on the columns as given.
    standardize : bool
        Without a `penalty`, put the prior on the coefficients of the standardised columns. The
        posterior is reported on the original scale either way.
    {covariates, intercept, weights, missing, family, progress}

    Returns
    -------
    Posterior
        It is normal if `sigma2` is given, and otherwise multivariate t.

    Raises
    ------
    ValueError
        If both `penalty` and `covariates` are given.
    InputError
        If the data are not finite, or K has the wrong shape or is not symmetric.

    Examples
    --------
    >>> import lsq
    >>> lsq.bayes("lpsa ~ .", lsq.datasets.prostate()).interval()[1].round(2)
    array([0.34, 0.66])
    """
    y = second_argument(X, y, data)
    sigma2 = read_sigma2(sigma2)
    chosen = isinstance(lam, str)
    if chosen:
        one_of(lam, "lam", ("evidence",))
    else:
        lam = non_negative(lam, "lam")
    if penalty is not None and covariates is not None:
        raise ValueError(
            "with penalty=, put covariates in X and give them zero rows in the penalty"
        )
    options = Options(intercept, weights, missing, standardize, None, covariates, family)
    model = PenalizedData.read(X, y, options)
    with Fitting(model.data, progress):
        if penalty is not None:
            checked = model.data.in_memory("a penalty matrix")
            problem = _problem(checked, penalty)
            lams = problem.choose("reml", sigma2) if chosen else np.array([lam])
            return QuadraticFit(checked, problem, problem.solve(lams)).posterior(sigma2=sigma2)
        training = model.training(reduction_limit)
        svd = RidgeSvd.of(training.problem)
        lam = choose_lam(svd.spectrum, "reml", sigma2) if chosen else lam
        return ridge_posterior(training, svd, lam, sigma2)
