"""A mixed model whose variances were estimated by REML or ML."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import row_norms
from lsq.report.summary import Grid, Summary, aligned, fixed
from lsq.report.tables import heading, residual_quantiles, rows_note
from lsq.results.base import derived
from lsq.results.inference.distributions import t_quantile
from lsq.results.mixed.fit import MixedFit
from lsq.results.mixed.fixed_part import FixedPart
from lsq.solvers.mixed.gls import Curvature, Estimate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def _df_resid(fixed_part: FixedPart, reml: bool) -> int:
    return fixed_part.fit.df_resid if reml else fixed_part.fit.n_obs


def log_likelihood(fixed_part: FixedPart, criterion: float, reml: bool) -> float:
    """The solvers' criterion with its constants, and in the units of X and y."""
    df = _df_resid(fixed_part, reml)
    deviance = criterion + df * (1 + math.log(2 * math.pi / df) + 2 * math.log(fixed_part.scale))
    if reml:
        deviance += fixed_part.log_determinant
    return (fixed_part.data.log_weight - deviance) / 2


class EstimatedFit(MixedFit):
    """`loglik` is the restricted likelihood if `reml`. `df` are Satterthwaite's.

    `singular` says that a variance is 0, or a correlation ±1: the fit is valid, at the boundary.
    """

    reml: bool
    loglik: float
    singular: bool
    _factors: list[Floats]

    def __init__(self, fixed_part: FixedPart, estimate: Estimate, reml: bool) -> None:
        sigma2 = estimate.gls.rss * fixed_part.scale**2 / _df_resid(fixed_part, reml)
        super().__init__(fixed_part, estimate.gls, estimate.effects, estimate.residuals, sigma2)
        self._set(reml=reml, singular=estimate.singular, _factors=estimate.factors)
        self._set(loglik=log_likelihood(fixed_part, estimate.criterion, reml))

    @property
    @abstractmethod
    def variance_components(self) -> dict[str, Floats]:
        """By grouping, or under "kinship": the covariance matrix of the effects of one level."""

    @abstractmethod
    def _frames(self, values: Floats) -> dict[str, pd.DataFrame]:
        """One value per reported effect, as a table for each grouping."""

    @abstractmethod
    def _find_curvature(self) -> Curvature: ...

    @abstractmethod
    def _variance_parts(self) -> list[str | Grid]: ...

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """By grouping, or under "kinship": b̂ = GZ'V⁻¹(y − Xβ̂), one row per level."""
        return self._frames(self._as_reported(self._b[:, None])[:, 0])

    @derived
    def _effects_sd(self) -> Floats:
        return np.asarray(np.sqrt(self.sigma2 * self._conditional_variances()))

    @property
    def random_effects_sd(self) -> dict[str, pd.DataFrame]:
        """The standard deviations of `random_effects` given y and β̂."""
        return self._frames(self._effects_sd)

    @property
    def n_params(self) -> int:
        """The fixed effects, the variances and covariances, and σ²."""
        return self._fixed.fit.rank + sum(math.comb(len(f) + 1, 2) for f in self._factors) + 1

    @property
    def aic(self) -> float:
        """−2 `loglik` + 2 `n_params`."""
        return -2 * self.loglik + 2 * self.n_params

    @property
    def bic(self) -> float:
        """−2 `loglik` + `n_params` log n."""
        return -2 * self.loglik + math.log(self.n_obs) * self.n_params

    @derived
    def _curvature(self) -> Curvature:
        return self._find_curvature()

    @derived
    def df(self) -> Floats:
        """Satterthwaite's degrees of freedom for each fixed effect."""
        root = self._cov_root
        rows = root / row_norms(root)[:, None]
        return self._curvature.df(rows, _df_resid(self._fixed, self.reml))

    def _variance_cells(self, variances: list[float]) -> dict[str, list[str]]:
        variances = [*variances, self.sigma2]
        return {"Variance": aligned(variances), "Std. Dev.": aligned(np.sqrt(variances))}

    def summary(self) -> Summary:
        data = self._data
        method = "REML" if self.reml else "ML"
        value, aic, bic = fixed([-2 * self.loglik, self.aic, self.bic], 1)
        scaled = data.weighted(self.residuals) / math.sqrt(self.sigma2)
        parts: list[str | Grid] = [
            heading(f"Linear mixed model by {method}", data),
            f"{method} criterion: {value};  AIC: {aic};  BIC: {bic}  ({rows_note(data)})",
            residual_quantiles(scaled, "Scaled residuals:"),
            *self._variance_parts(),
        ]
        if self.singular:
            parts.append("The fit is singular: a variance is 0 or a correlation is ±1.")
        parts += self._fixed_effects_parts("Fixed effects (Satterthwaite df):", self.df)
        return Summary(parts)

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """The caterpillar plot of the random effects. `ax` serves a single panel."""
        from lsq.report.figures.mixed import caterpillar

        quantile = t_quantile(level, np.inf)
        return caterpillar(self.random_effects, self._frames(quantile * self._effects_sd), ax)
