"""Ridge's posterior in spectral form, which needs no p × p matrix.

For σ² = 1, θ has variance 1/(s² + λ) along each right singular vector, and its prior variance 1/λ
in every other direction.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.new_rows import read_new
from lsq.linalg.dense import product
from lsq.linalg.variance_ratio import Components
from lsq.matrix.storage import Storage
from lsq.results.inference.intervals import Prediction
from lsq.results.posterior import Posterior
from lsq.results.shrinkage.fits import RidgeFit
from lsq.solvers.shrinkage.sampling import Variation, parameter_changes, unpenalized_roots
from lsq.solvers.shrinkage.spectrum import Spectrum


def ridge_components(spectrum: Spectrum) -> Components:
    problem = spectrum.problem
    if problem.y.shape[1] > 1:
        raise ValueError("a posterior is for one response")
    df = problem.sample.n_rows - problem.basis.shape[1]
    rest = float(spectrum.least_squares_rss()[0]) if len(spectrum.values) < df else 0.0
    return Components(spectrum.values, spectrum.effects[:, 0], rest, df)


def ridge_posterior(fit: RidgeFit, found: Components, sigma2: float | None) -> Posterior:
    spectrum = fit._spectrum
    rss, spread = found.penalized_rss(fit._strength), RidgeSpread(fit, spectrum)
    df = found.df - len(found.values) * (fit._strength == 0)  # λ = 0 is a flat prior
    return Posterior(fit._data, fit.params, spread, rss, df, sigma2, fit.lam)


class RidgeSpread:
    def __init__(self, fit: RidgeFit, spectrum: Spectrum) -> None:
        self._fit, self._spectrum, self._problem = fit, spectrum, spectrum.problem
        strength, singular = fit._strength, len(spectrum.values) < self._problem.live.sum()
        if singular and strength == 0:
            raise ValueError("with λ = 0 and a singular X the posterior is improper; raise λ")
        seen = 1 / np.hypot(spectrum.values, np.sqrt(strength))
        self._variation = Variation(spectrum, seen, strength**-0.5 if singular else 0.0)

    def _require_same_x(self) -> None:
        if self._problem.sample.origin is None:  # a triangle needs X no more
            self._fit._fingerprint.check()

    def _changes(self, noise: Floats) -> Floats:
        theta = self._variation.root_times(noise)
        return parameter_changes(self._problem, theta.T * self._spectrum.system.d)

    def sd(self) -> Floats:
        self._require_same_x()
        return np.sqrt(self._variation.of_parameters())

    def covariance(self) -> Floats:
        self._require_same_x()
        roots = np.vstack(
            [self._changes(np.eye(self._problem.shape[1])), unpenalized_roots(self._problem)]
        )
        return product(roots.T, roots)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        self._require_same_x()
        roots = unpenalized_roots(self._problem)
        noise, others = (
            random.standard_normal((count, size)) for size in (self._problem.shape[1], len(roots))
        )
        if count < 2 * noise.shape[1]:
            return self._changes(noise.T) + product(others, roots)
        roots = np.vstack([self._changes(np.eye(noise.shape[1])), roots])
        return _core.Design((_core.dense(noise), _core.dense(others))).times(roots)

    def predict(self, new: Data, **options: Any) -> Prediction:
        self._require_same_x()
        columns = self._problem.columns
        rows = read_new(columns.data, new, **options)
        mean = self._fit._coefficients.predict(columns.data, rows)[:, 0]
        X, others = (
            rows.X,
            np.empty((rows.X.shape[0], 0)) if rows.covariates is None else rows.covariates,
        )
        if len(columns.penalized) < X.shape[1]:
            others = np.hstack([others, X.take_columns(columns.free).to_array()])
            X = X.take_columns(columns.penalized)
        return Prediction(mean, rows.spread(self._row_variances(X, others)), rows.rows)

    def _row_variances(self, X: Storage, others: Floats) -> Floats:
        """Of the fitted mean, from the penalised columns and those of U after the intercept."""
        problem, columns = self._problem, self._problem.columns
        count, first = X.shape[0], int(columns.data.intercept)
        if not self._variation.unseen:
            shift = np.concatenate([np.zeros(first), columns.u_shift, problem.origin])
            design = _core.Design((_core.dense(others), X.core()), bool(first), shift)
            return design.row_squares(self._full_root)
        others = np.hstack([np.ones((count, first)), others - columns.u_shift])
        variance, height = np.empty(count), max(2**23 // max(X.shape[1], 1), 16)
        for start in range(0, count, height):
            band = np.arange(start, min(start + height, count))
            centred = X.take_rows(band).to_array() - problem.origin
            variance[band] = self._variation.of_rows(centred, others[band])
        return variance

    @cached_property
    def _full_root(self) -> Floats:
        """A root of the covariance of the coefficients of [U X], if X has full rank."""
        return self._spectrum.directions(self._variation.seen)
