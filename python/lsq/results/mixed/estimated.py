"""A mixed model whose variances were estimated by REML or ML."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import row_norms
from lsq.report.summary import Grid, Summary, aligned, fixed
from lsq.report.tables import heading, matrix_frame, residual_quantiles, rows_note
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import t_quantile
from lsq.results.mixed.fit import MixedFit
from lsq.results.mixed.fixed_part import FixedPart
from lsq.runtime.docstrings import MODEL, documented
from lsq.runtime.progress import Progress
from lsq.solvers.mixed.gls import Curvature, Estimate
from lsq.solvers.mixed.profile import Profile, variance_intervals

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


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
    def _criterion_parts(self, factors: list[Floats]) -> tuple[float, Floats]:
        """At other Λ: log |V| and the Cholesky factor of B'V⁻¹B."""

    @abstractmethod
    def _reported_terms(self) -> list[tuple[str, list[str], Floats]]:
        """Each term's grouping, its effects, and the matrix that takes the solver's to them."""

    @abstractmethod
    def _variance_parts(self) -> list[str | Grid]: ...

    def _groups(self) -> dict[str, list[int]]:
        """The positions of each grouping's terms."""
        members: dict[str, list[int]] = {}
        for k, (name, _, _) in enumerate(self._reported_terms()):
            members.setdefault(name, []).append(k)
        return members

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

    def _df_of(self, roots: Floats) -> Floats:
        rows = roots / row_norms(roots)[:, None]
        return self._curvature.df(rows, _df_resid(self._fixed, self.reml))

    @derived
    def df(self) -> Floats:
        """Satterthwaite's degrees of freedom for each fixed effect."""
        return self._df_of(self._cov_root)

    @documented(MODEL, RESULT)
    def variance_confint(self, *, level: float = 0.95, progress: bool = True) -> pd.DataFrame:
        """Profile-likelihood intervals for the standard deviations and correlations.

        Columns estimate, lower and upper. The likelihood is the fit's own: restricted if `reml`.

        Parameters
        ----------
        {level, progress}
        """
        terms = self._reported_terms()
        transforms = [transform for _, _, transform in terms]
        df = _df_resid(self._fixed, self.reml)
        profile = Profile(self._criterion_parts, self._factors, transforms, df, self.reml)
        with Progress(progress):
            ends = variance_intervals(profile, t_quantile(level, np.inf) ** 2)
        labels = []
        estimates = []
        for (group, names, transform), factor in zip(terms, self._factors, strict=True):
            sd = row_norms(transform @ factor)
            unit_rows = transform @ factor / np.where(sd > 0, sd, np.nan)[:, None]
            pairs = list(zip(*np.tril_indices(len(sd), -1), strict=True))
            labels += [f"sd({name} | {group})" for name in names]
            labels += [f"cor({names[j]}, {names[i]} | {group})" for i, j in pairs]
            estimates += [*sd, *(unit_rows[i] @ unit_rows[j] for i, j in pairs)]
        table = np.column_stack([[*estimates, 1.0], ends])
        labels.append("sd(Residual)")
        table[[label.startswith("sd") for label in labels]] *= math.sqrt(self.sigma2)
        return matrix_frame(table, labels, ["estimate", "lower", "upper"])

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

    @overload
    def plot(self, *, level: float = 0.95, ax: None = None) -> Figure: ...

    @overload
    def plot(self, *, level: float = 0.95, ax: Axes) -> Axes: ...

    @documented(RESULT)
    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """The caterpillar plot of the random effects. `ax` serves a single panel.

        Parameters
        ----------
        {level, ax}
        """
        from lsq.report.figures.mixed import caterpillar

        quantile = t_quantile(level, np.inf)
        return caterpillar(self.random_effects, self._frames(quantile * self._effects_sd), ax)
