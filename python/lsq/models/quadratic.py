"""`penalized` and `bayes`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Missing
from lsq.inputs.checks import non_negative, one_of
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.inputs.symmetric import as_array, read_symmetric
from lsq.models.ridge import ridge_problem
from lsq.results.posterior import Posterior, read_sigma2
from lsq.results.quadratic.fit import QuadraticFit, read_lams
from lsq.results.shrinkage.fits import RidgeFit
from lsq.results.shrinkage.posterior import ridge_components, ridge_posterior
from lsq.solvers.quadratic import MixedForm, PenalizedSystem
from lsq.solvers.shrinkage.penalty import read_penalty
from lsq.solvers.shrinkage.sample import split_columns
from lsq.solvers.shrinkage.spectrum import Spectrum


def _system(data: ModelData, penalty: Data) -> PenalizedSystem:
    p, first = data.X.shape[1], int(data.intercept)
    _core.require_memory(100.0 * p * p)
    form = MixedForm.of_matrix(as_array(read_symmetric(penalty, p, "penalty", data.schema.names)))
    free, shrunk = (
        np.eye(p + 1, first + form.free.shape[1]),
        np.zeros((p + 1, form.shrunk.shape[1])),
    )
    free[0, first:], free[1:, first:], shrunk[1:] = 0, form.free, form.shrunk
    return PenalizedSystem(data, free, [shrunk])


def penalized(
    X: Data,
    y: Data,
    *,
    penalty: Data,
    lam: Any = "reml",
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> QuadraticFit:
    """Minimise RSS + λ β'Kβ, for a positive semi-definite K = `penalty` on the columns as given.

    `lam` is a number, "reml" or "gcv". The intercept is not penalised.

    >>> K = [[1, -1], [-1, 1]]
    >>> penalized([[1, 0], [0, 1]], [0, 3], penalty=K, lam=1, intercept=False).coef.round(6)
    array([1., 2.])
    """
    data = read_model(X, y, intercept=intercept, weights=weights, missing=missing)
    with Fitting(data, progress):
        system = _system(data, penalty)
        return QuadraticFit(data, system, read_lams(lam, system, ("reml", "gcv")))


def bayes(
    X: Data,
    y: Data = None,
    *,
    lam: Any = "evidence",
    sigma2: float | None = None,
    penalty: Data = None,
    standardize: bool = True,
    covariates: Data = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> Posterior:
    """The exact posterior of a linear model under the prior β ~ N(0, σ²/λ), or N(0, σ²(λK)⁻).

    The default prior is on the standardised columns, and a `penalty` K on the columns as given.
    The intercept and `covariates` have flat priors. `lam` is a number, or "evidence" to maximise
    the marginal likelihood. σ² is `sigma2`, or is integrated out.

    >>> import lsq
    >>> lsq.bayes("lpsa ~ .", lsq.datasets.prostate()).interval()[1].round(2)
    array([0.34, 0.66])
    """
    sigma2, chosen = read_sigma2(sigma2), isinstance(lam, str)
    if chosen:
        one_of(lam, "lam", ("evidence",))
    else:
        lam = non_negative(lam, "lam")
    if penalty is not None and covariates is not None:
        raise ValueError(
            "with penalty=, put covariates in X and give them zero rows in the penalty"
        )
    data = read_model(
        X, y, intercept=intercept, weights=weights, missing=missing, covariates=covariates
    )
    with Fitting(data, progress):
        if penalty is not None:
            system = _system(data, penalty)
            lams = system.choose("reml", sigma2) if chosen else np.array([lam])
            return QuadraticFit(data, system, lams).posterior(sigma2=sigma2)
        prior = read_penalty(data, None, "rss", standardize, None)
        spectrum = Spectrum(ridge_problem(*split_columns(data, prior)))
        components = ridge_components(spectrum)
        lam = components.choose("reml", sigma2) if chosen else lam
        return ridge_posterior(RidgeFit(spectrum.problem, lam, spectrum), components, sigma2)
