"""Ridge's posterior in spectral form, which needs no p × p matrix.

For σ² = 1, θ has variance 1/(s² + λ) along each right singular vector, and its prior variance 1/λ
in every other direction.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.new_rows import read_new
from lsq.linalg.dense import product
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.storage import Storage
from lsq.results.inference.intervals import Prediction
from lsq.results.posterior import Posterior
from lsq.results.shrinkage.training import Training
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd
from lsq.solvers.shrinkage.sampling import RidgeVariation

_BAND_ENTRIES = 2**23


def ridge_posterior(
    training: Training, svd: RidgeSvd, lam: float, sigma2: float | None
) -> Posterior:
    if training.several_responses:
        raise ValueError("a posterior is for one response")
    l2 = lam * svd.problem.l2_per_lam
    if svd.is_singular and l2 == 0:
        raise ValueError("with λ = 0 and a singular X the posterior is improper; raise λ")
    seen = 1 / np.hypot(svd.values, np.sqrt(l2))
    variation = RidgeVariation(svd, training.roles, seen, l2**-0.5 if svd.is_singular else 0.0)
    predictor = training.roles.expand(svd.predictor(np.array([lam])))
    mean = predictor.params(training.data.intercept)[0]
    rss = float(svd.spectrum.penalized_rss(np.array([l2]))[0])
    df = svd.spectrum.df if l2 > 0 else svd.spectrum.df - len(svd.values)  # λ = 0 is a flat prior
    covariance = _RidgeCovariance(training, variation, predictor)
    return Posterior(training.data, mean, covariance, rss, df, sigma2, lam)


class _RidgeCovariance:
    def __init__(
        self, training: Training, variation: RidgeVariation, predictor: LinearPredictor
    ) -> None:
        self._training = training
        self._variation = variation
        self._predictor = predictor
        self._size = training.problem.shape[1] + training.problem.projection.rank

    def sd(self) -> Floats:
        self._training.require_same_problem()
        return np.sqrt(self._variation.of_parameters())

    def _root(self) -> Floats:
        return self._variation.deviations(np.eye(self._size))

    def covariance(self) -> Floats:
        self._training.require_same_problem()
        root = self._root()
        return product(root.T, root)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        self._training.require_same_problem()
        noise = random.standard_normal((count, self._size))
        if count < 2 * self._size:
            return self._variation.deviations(noise.T)
        return product(noise, self._root())

    def predict(self, new: Data, **options: Any) -> Prediction:
        self._training.require_same_problem()
        data = self._training.data
        roles = self._training.roles
        rows = read_new(data, new, **options)
        mean = rows.predict(self._predictor, data)[:, 0]
        X = rows.X
        U = np.empty((X.shape[0], 0)) if rows.covariates is None else rows.covariates
        if not roles.all_penalized:
            U = np.hstack([U, X.take_columns(roles.free).to_array()])
            X = X.take_columns(roles.penalized)
        return Prediction(mean, rows.to_all_rows(self._row_variances(X, U)), rows.rows)

    def _row_variances(self, X: Storage, U: Floats) -> Floats:
        """Of the fitted mean, from the penalised columns and the unpenalised ones."""
        variation = self._variation
        problem = self._training.problem
        intercept = problem.penalty.intercept
        origin = problem.columns.origin
        if not variation.unseen:  # the covariance has a root no larger than the singular vectors
            shift = np.concatenate([[0] * intercept, problem.projection.shift, origin])
            design = _core.Design((_core.dense(U), X.core()), intercept, shift)
            return design.row_squares(variation.svd.directions(variation.seen))
        U = np.hstack([np.ones((len(U), int(intercept))), U - problem.projection.shift])
        variance = np.empty(len(U))
        height = max(_BAND_ENTRIES // max(X.shape[1], 1), 16)
        for start in range(0, len(U), height):
            band = np.arange(start, min(start + height, len(U)))
            variance[band] = variation.of_rows(X.take_rows(band).to_array() - origin, U[band])
        return variance
