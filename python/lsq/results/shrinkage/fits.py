"""The results of `ridge` and `lasso`."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import non_negative
from lsq.inputs.new_rows import read_new
from lsq.inputs.schema import read_params
from lsq.report.summary import Grid, Summary, aligned, listing, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Fit, derived
from lsq.solvers.shrinkage.coefficients import Coefficients
from lsq.solvers.shrinkage.fingerprint import Fingerprint
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_system import RidgeSystem, Solved
from lsq.solvers.shrinkage.spectrum import Spectrum

if TYPE_CHECKING:
    import pandas as pd

    from lsq.results.posterior import Posterior

_MOST_SHOWN = 30


class ShrunkFit(Fit):
    """A penalised fit. It shows no p-values: shrinkage and selection invalidate them."""

    lam: float
    _problem: Problem
    _coefficients: Coefficients
    _fingerprint: Fingerprint

    def __init__(
        self,
        problem: Problem,
        coefficients: Coefficients,
        lam: float,
        residuals: Floats | None = None,
    ) -> None:
        data = problem.columns.data
        if data.digest is None:
            residuals = coefficients.residuals(data) if residuals is None else residuals
            self._set(residuals=residuals.reshape(data.y.shape))
        coefficients = coefficients.dense()
        self._set(_data=data, _problem=problem, _coefficients=coefficients, lam=lam)
        self._set(
            params=self._by_response(coefficients.params(data.intercept)),
            _fingerprint=Fingerprint(problem),
        )

    def _by_response(self, rows: Floats) -> Floats:
        return rows if self._data.y.ndim == 2 else rows[0]

    @derived
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the hat matrix, intercept included."""
        return self._trace()

    @abstractmethod
    def _trace(self) -> float: ...

    @property
    def covariate_coef(self) -> Floats:
        """One per entry of `covariate_names`; 0 for a covariate that earlier ones explain."""
        return self._by_response(self._coefficients.covariate_coefs).copy()

    @property
    def covariate_names(self) -> list[str]:
        """One name per column that the covariates became."""
        return [] if self._data.covariates is None else self._data.covariates.schema.names()

    def predict(self, new: Data, *, covariates: Data = None) -> Floats:
        predictions = self._coefficients.predict(self._data, read_new(self._data, new, covariates))
        return predictions if self._data.y.ndim == 2 else predictions[:, 0]

    def score_weights(self) -> pd.DataFrame:
        """For a fit on `Genotypes`: id, effect_allele, other_allele, beta and freq of each variant
        with an effect. `Genotypes.score` applies the table to another cohort."""
        from lsq.genomics.matching import VariantSchema

        if not isinstance(self._data.schema, VariantSchema) or self.coef.ndim > 1:
            raise ValueError("score_weights needs a fit of one trait on Genotypes")
        return self._data.schema.weights(self.coef)

    def table(self) -> pd.DataFrame:
        """The column estimate, or one column for each of several responses."""
        if self.params.ndim == 1:
            return frame({"estimate": self.params}, self.param_names)
        return frame(
            dict(zip(self._data.response_names, self.params, strict=True)), self.param_names
        )

    @abstractmethod
    def _title(self) -> str: ...

    def _notes(self) -> list[str]:
        return []

    def summary(self) -> Summary:
        data, problem = self._data, self._problem
        coefs = np.atleast_2d(self.coef)
        sizes = np.abs(coefs).max(axis=0)
        sizes[problem.columns.penalized] *= problem.spread
        sizes[problem.columns.free] = np.inf
        count = np.count_nonzero(sizes)
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(count, _MOST_SHOWN)])
        caption = "Coefficients:" if count == len(sizes) else "Nonzero coefficients:"
        if count > len(shown):
            caption = f"The {len(shown)} largest of {count} coefficients, by effect per SD:"
        names = self.names
        labels = ["Intercept"] * data.intercept + self.covariate_names + [names[j] for j in shown]
        intercepts = np.atleast_2d(self.params)[:, : int(data.intercept)]
        values = np.hstack([intercepts, self._coefficients.covariate_coefs, coefs[:, shown]])
        titles = data.response_names if len(values) > 1 else ["Estimate"]
        cells = {title: aligned(row) for title, row in zip(titles[:6], values, strict=False)}
        penalty = problem.columns.penalty
        lines = [
            f"λ = {number(self.lam)} ({penalty.convention} convention"
            f"{', standardised columns' * penalty.standardize})",
            *self._notes(),
            f"Effective degrees of freedom: {number(self.edf)}  ({rows_note(data)})",
        ]
        unpenalized = ["Intercept"] * data.intercept + self.covariate_names
        unpenalized += [names[j] for j in problem.columns.free]
        redundant = np.flatnonzero(~problem.to_unpenalized.any(axis=1))
        if redundant.size:
            lines.append(f"Redundant, so set to 0: {listing([unpenalized[j] for j in redundant])}")
        return Summary(
            [heading(self._title(), data), Grid(caption, labels, cells), "\n".join(lines)]
        )


def cholesky_edf(problem: Problem, solved: Solved, lam: float) -> float:
    """order − λ tr((G + λI)⁻¹), less what the filler along Q adds, plus the unpenalised rank."""
    assert solved.triangle is not None
    trace = len(solved.triangle) - lam * _core.inverse_diagonal(solved.triangle).sum()
    return float(trace + problem.basis.shape[1] * lam / (solved.filler + lam))


class RidgeFit(ShrunkFit):
    """A ridge fit. With several responses, `params` and `coef` have one row for each."""

    _solved: Solved | None
    _strength: float  # λ₂

    def __init__(self, problem: Problem, lam: float, spectrum: Spectrum | None = None) -> None:
        strength = lam * problem.per_lam[1]
        solved = None if spectrum or strength == 0 else RidgeSystem(problem).solve(strength)
        if solved is None:
            spectrum = spectrum or Spectrum(problem)
            self._set(_spectrum=spectrum)
            coefs = spectrum.coefficients(np.array([strength]))
        else:
            coefs = solved.coefs
        residuals = None
        if solved is not None and solved.residuals is not None:
            residuals = solved.residuals / problem.root_weights[:, None]
        super().__init__(problem, Coefficients.of(problem, coefs), lam, residuals)
        self._set(_solved=solved, _strength=strength)

    @derived
    def _spectrum(self) -> Spectrum:
        self._fingerprint.check()
        return Spectrum(self._problem)

    def _trace(self) -> float:
        if self._solved is None or self._solved.triangle is None:
            return float(self._spectrum.edf(np.array([self._strength]))[0])
        return cholesky_edf(self._problem, self._solved, self._strength)

    def _title(self) -> str:
        return "Ridge"

    def bias_variance(self, params: Data, sigma2: float) -> pd.DataFrame:
        """The exact bias, variance and MSE of each parameter, if `params` and `sigma2` are true.

        With A = (X'X + λK)⁻¹, the bias is (A X'X − I)β and the covariance σ² A X'X A.
        """
        from lsq.solvers.shrinkage.sampling import bias_and_variance

        truth = read_params(params, self.param_names, "params")
        spectrum = self._spectrum
        self._fingerprint.check()
        bias, variance = bias_and_variance(spectrum, self._strength, truth)
        variance *= non_negative(sigma2, "sigma2")
        return frame(
            {"bias": bias, "variance": variance, "mse": bias**2 + variance}, self.param_names
        )

    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under the prior θ ~ N(0, σ²/λ) on the standardised coefficients."""
        from lsq.results.shrinkage.posterior import ridge_components, ridge_posterior

        spectrum = self._spectrum
        self._fingerprint.check()
        return ridge_posterior(self, ridge_components(spectrum), sigma2)


def lasso_edf(problem: Problem, coef: Floats, lam: float) -> float:
    """The trace of the hat matrix of ridge on the support (Zou, Hastie and Tibshirani 2007)."""
    support = np.flatnonzero(coef[problem.columns.penalized])
    strength, room = lam * problem.per_lam[1], problem.sample.n_rows - problem.basis.shape[1]
    if strength == 0 or support.size == 0:
        return float(problem.basis.shape[1] + min(len(support), room))
    restricted = problem.restricted_to(support)
    solved = RidgeSystem(restricted).solve(strength)
    if solved is None or solved.triangle is None:
        return float(Spectrum(restricted).edf(np.array([strength]))[0])
    return cholesky_edf(restricted, solved, strength)


class LassoFit(ShrunkFit):
    """A lasso or elastic-net fit. `gap` is its duality gap over the null model's criterion."""

    gap: float

    def __init__(
        self, problem: Problem, coefficients: Coefficients, lam: float, gap: float
    ) -> None:
        super().__init__(problem, coefficients, lam)
        self._set(gap=gap)

    @property
    def l1_ratio(self) -> Any:
        """The share of the penalty that is on |β|."""
        return self._problem.columns.penalty.l1_ratio

    @derived
    def support(self) -> Ints:
        """The indices of the columns with a nonzero coefficient."""
        return np.flatnonzero(self.coef)

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        names = self.names
        return [names[j] for j in self.support]

    def _trace(self) -> float:
        if self.l1_ratio < 1:
            self._fingerprint.check()
        return lasso_edf(self._problem, self.coef, self.lam)

    def _title(self) -> str:
        return lasso_title(self.l1_ratio)

    def _notes(self) -> list[str]:
        return [
            f"{len(self.support)} of {len(self.coef)} columns selected; duality gap {self.gap:.1e}"
        ]


def lasso_title(l1_ratio: float) -> str:
    return "Lasso" if l1_ratio == 1 else f"Elastic net (l1_ratio = {l1_ratio:g})"
