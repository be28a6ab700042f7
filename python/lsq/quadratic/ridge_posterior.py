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
from lsq.algebra import product
from lsq.inputs.new_rows import read_new
from lsq.inputs.storage import Storage
from lsq.linear.intervals import Prediction
from lsq.quadratic.posterior import Posterior
from lsq.quadratic.smoothing import Components
from lsq.shrinkage.fits import RidgeFit
from lsq.shrinkage.sampling import parameter_changes, unpenalized_roots, variance_along
from lsq.shrinkage.spectrum import Spectrum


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
        self._seen_sd = 1 / np.hypot(spectrum.values, np.sqrt(fit._strength))
        self._unseen_sd = 0.0
        if len(spectrum.values) < self._problem.live.sum():
            if fit._strength == 0:
                raise ValueError("with λ = 0 and a singular X the posterior is improper; raise λ")
            self._unseen_sd = fit._strength**-0.5

    def _require_same_x(self) -> None:
        if self._problem.sample.origin is None:  # a triangle needs X no more
            self._fit._fingerprint.check()

    def _root_times(self, noise: Floats) -> Floats:
        """The symmetric root of Cov(θ), times columns of `noise`."""
        along = (self._seen_sd - self._unseen_sd)[:, None] * self._spectrum.components(noise)
        return self._spectrum.combine(along) + self._unseen_sd * noise

    def _changes(self, noise: Floats) -> Floats:
        return parameter_changes(self._problem, self._root_times(noise).T * self._spectrum.system.d)

    def _variance_of(self, penalized: Floats, unpenalized: Floats) -> Floats:
        """For rows of weights on the penalised coefficients and on those of U."""
        along_basis = unpenalized @ self._problem.to_unpenalized
        on_theta = (
            penalized - product(along_basis, self._problem.along_basis())
        ) * self._spectrum.system.d
        return np.asarray(
            np.square(self._root_times(on_theta.T)).sum(0) + np.square(along_basis).sum(1)
        )

    def sd(self) -> Floats:
        self._require_same_x()
        problem, columns, d = self._problem, self._problem.columns, self._spectrum.system.d
        first, free = int(columns.data.intercept), len(columns.free)
        if self._unseen_sd:
            learnt = np.sqrt(self._unseen_sd**2 - self._seen_sd**2)
            variance = -variance_along(self._spectrum, learnt)
            variance[first + columns.penalized] += np.square(self._unseen_sd * d)
        else:
            variance = variance_along(self._spectrum, self._seen_sd)
        # The intercept and the free columns, as linear functions of all coefficients.
        count = first + len(columns.u_shift)
        unpenalized = np.eye(count)[[*range(first), *range(count - free, count)]]
        penalized = np.zeros((len(unpenalized), problem.shape[1]))
        unpenalized[:first, first:], penalized[:first] = -columns.u_shift, -problem.origin
        variance[[*range(first), *(first + columns.free)]] = self._variance_of(
            penalized, unpenalized
        )
        return np.sqrt(np.maximum(variance, 0))

    def covariance(self) -> Floats:
        self._require_same_x()
        roots = np.vstack(
            [self._changes(np.eye(self._problem.shape[1])), unpenalized_roots(self._problem)]
        )
        return product(roots.T, roots)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        self._require_same_x()
        roots = unpenalized_roots(self._problem)
        draws = self._changes(random.standard_normal((count, self._problem.shape[1])).T)
        draws += product(random.standard_normal((count, len(roots))), roots)
        return draws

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
        if not self._unseen_sd:
            shift = np.concatenate([np.zeros(first), columns.u_shift, problem.origin])
            design = _core.Design((_core.dense(others), X.core()), bool(first), shift)
            return design.row_squares(self._full_root)
        others = np.hstack([np.ones((count, first)), others - columns.u_shift])
        variance, height = np.empty(count), max(2**23 // max(X.shape[1], 1), 16)
        for start in range(0, count, height):
            band = np.arange(start, min(start + height, count))
            centred = X.take_rows(band).to_array() - problem.origin
            variance[band] = self._variance_of(centred, others[band])
        return variance

    @cached_property
    def _full_root(self) -> Floats:
        """A root of the covariance of the coefficients of [U X], if X has full rank."""
        problem, spectrum = self._problem, self._spectrum
        slopes = spectrum.combine(np.diag(self._seen_sd)) * spectrum.system.d[:, None]
        basis = problem.to_unpenalized
        pull = -product(basis, product(problem.along_basis(), slopes))
        return np.block([[basis, pull], [np.zeros((len(slopes), basis.shape[1])), slopes]])
