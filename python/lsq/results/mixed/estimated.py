"""A mixed model whose variances were estimated by REML or ML."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from typing import Any

import numpy as np

from lsq._types import Floats
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import product
from lsq.report.summary import Grid, Summary, fixed
from lsq.report.tables import heading, residual_quantiles, rows_note
from lsq.results.base import derived
from lsq.results.mixed.fit import FixedPart, MixedFit
from lsq.solvers.mixed.criterion import Criterion, Solved, State
from lsq.solvers.mixed.effects import Effects


def require_residual_variation(fixed_part: FixedPart) -> None:
    if not fixed_part.fit._sigma > 0:
        raise ValueError("the fixed effects fit y exactly, so there are no variances to estimate")


class EstimatedFit(MixedFit):
    """`loglik` is the restricted likelihood if `reml`. `df` are Satterthwaite's.

    `singular` says that a variance is 0, or a correlation ±1: the fit is valid, at the boundary.
    """

    reml: bool
    loglik: float
    singular: bool
    variance_components: dict[str, Floats]
    _criterion: Criterion
    _state: State

    def __init__(
        self, data: ModelData, fixed_part: FixedPart, criterion: Criterion, state: State
    ) -> None:
        super().__init__(data, fixed_part, criterion.effects, state.solved)
        self._set(_criterion=criterion, _state=state, reml=criterion.reml)
        self._set(sigma2=state.solved.r2 * fixed_part.scale**2 / criterion.df)
        self._set(loglik=self._loglik(criterion, state))

    def _loglik(self, criterion: Criterion, state: State) -> float:
        solution, df = self._fixed.fit._solution, criterion.df
        value = state.value + df * (
            1 + math.log(2 * math.pi / df) + 2 * math.log(self._fixed.scale)
        )
        if criterion.reml:
            value += 2 * np.log(np.abs(solution.r.diagonal()) / solution.scale[solution.kept]).sum()
        return float(self._data.log_weight - value) / 2

    def _rotated_residuals(self) -> Floats:
        """The weighted conditional residuals, in the rows of the criterion's B."""
        marginal = product(self._criterion.B, self._solved.contrast[:, None] * self._fixed.scale)
        return np.asarray((marginal - self._criterion.effects.times(self._b[:, None]))[:, 0])

    def _fresh_criterion(self, reml: bool) -> Criterion:
        """With a factor of its own, so that threads can share the fit."""
        return Criterion(copy.copy(self._criterion.effects), self._criterion.B, reml)

    def _conditional(self) -> Effects:
        effects = copy.copy(self._criterion.effects)
        effects.factor(self._state.factors)
        return effects

    @abstractmethod
    def _minimize(self, criterion: Criterion) -> State: ...

    def _ml_loglik(self) -> float:
        if not self.reml:
            return self.loglik
        criterion = self._fresh_criterion(False)
        return self._loglik(criterion, self._minimize(criterion))

    @property
    def n_params(self) -> int:
        """The fixed effects, the variances and covariances, and σ²."""
        return self._fixed.fit.rank + len(self._state.theta) + 1

    @property
    def aic(self) -> float:
        """−2 `loglik` + 2 `n_params`."""
        return -2 * self.loglik + 2 * self.n_params

    @property
    def bic(self) -> float:
        """−2 `loglik` + `n_params` log n."""
        return -2 * self.loglik + math.log(self.n_obs) * self.n_params

    @derived
    def _curvature(self) -> tuple[Floats, Floats]:
        """The covariance of θ̂, and the slope by θ of the log variance of each fixed effect."""
        hessian, sides = self._fresh_criterion(self.reml).differences(self._state.theta)
        rows = self._to_params / np.abs(self._to_params).max(axis=1, keepdims=True, initial=1e-300)

        def log_variance(solved: Solved) -> Any:
            return np.log(solved.r2 * np.square(rows @ solved.root).sum(axis=1))

        slopes = np.array(
            [(log_variance(up) - log_variance(down)) / step for up, down, step in sides]
        )
        sizes = np.sqrt(np.abs(hessian.diagonal()) + 1e-300)
        values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
        vectors = vectors[:, values > 1e-6] / sizes[:, None]
        return 2 * (vectors / values[values > 1e-6]) @ vectors.T, slopes

    @derived
    def df(self) -> Floats:
        """2/Var(log v) for each variance v; σ̂² alone contributes 2/ν to that."""
        covariance, slopes = self._curvature
        return np.asarray(
            2 / (2 / self._criterion.df + np.einsum("ai,ab,bi->i", slopes, covariance, slopes))
        )

    @abstractmethod
    def _variance_parts(self) -> list[str | Grid]: ...

    def summary(self) -> Summary:
        data, method = self._data, "REML" if self.reml else "ML"
        value, aic, bic = fixed([-2 * self.loglik, self.aic, self.bic], 1)
        scaled = data.weighted(self.residuals) / math.sqrt(self.sigma2)
        return Summary(
            [
                heading(f"Linear mixed model by {method}", data),
                f"{method} criterion: {value};  AIC: {aic};  BIC: {bic}  ({rows_note(data)})",
                residual_quantiles(scaled, "Scaled residuals:"),
                *self._variance_parts(),
                "The fit is singular: a variance is 0 or a correlation is ±1." * self.singular,
                *self._fixed_effects_parts("Fixed effects (Satterthwaite df):", self.df),
            ]
        )
