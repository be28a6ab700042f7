"""What all least-squares fits share: the statistics of their residuals."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.inputs.checks import fraction
from lsq.inputs.model_data import FitData
from lsq.report.tables import frame
from lsq.results.base import Fit, derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.covariance import Covariance
from lsq.results.inference.distributions import f_p_value
from lsq.results.inference.hypotheses import FTest, Wald
from lsq.results.inference.wald import WaldTests
from lsq.results.linear.diagnostics import Deletion
from lsq.runtime.docstrings import documented

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Estimates(Protocol):
    params: Floats
    residual_norm: float
    residual_noise: float
    perfect: bool


class LeastSquaresFit(WaldTests, Fit):
    """`rank` is the dimension of the model, and `df_resid` is n − `rank`."""

    rank: int
    df_resid: int
    _residual_norm: float
    _residual_noise: float
    _perfect: bool

    def _set_estimates(
        self, data: FitData, estimates: Estimates, rank: int, covariance: Covariance | None
    ) -> None:
        df = data.rows.n_kept - rank
        norm = 0.0 if estimates.perfect else estimates.residual_norm
        self._set(
            _data=data,
            _covariance=covariance or Covariance("classical", df),
            _sigma=norm / math.sqrt(df) if df else math.nan,
            _residual_norm=estimates.residual_norm,
            _residual_noise=estimates.residual_noise,
            _perfect=estimates.perfect,
            params=estimates.params,
            rank=rank,
            df_resid=df,
        )

    @derived
    @abstractmethod
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""

    @abstractmethod
    def overall_test(self) -> FTest:
        """The F test of the slopes."""

    @property
    def _has_constant(self) -> bool:
        return self._data.intercept

    @derived
    @abstractmethod
    def _explained_norm(self) -> float:
        """Of the fitted values: about their mean, or about 0 with no constant in the model."""

    @property
    def rss(self) -> float:
        """Σ wᵢ (yᵢ − ŷᵢ)²."""
        return self._residual_norm * self._residual_norm

    @property
    def sigma2(self) -> float:
        """RSS/(n − rank), the unbiased estimate of σ²."""
        return self.rss / self.df_resid if self.df_resid else math.nan

    @property
    def sigma2_ml(self) -> float:
        """RSS/n, the maximum-likelihood estimate of σ²."""
        return self.rss / self.n_obs

    @property
    def r2(self) -> float:
        """The share of the sum of squares explained: about the mean, or 0 with no intercept."""
        total = math.hypot(self._explained_norm, self._residual_norm)
        return (self._explained_norm / total) ** 2 if total > self._residual_noise else math.nan

    @property
    def adj_r2(self) -> float:
        """1 − (1 − R²)(n − 1)/(n − rank), with n in place of n − 1 if there is no intercept."""
        if not self.df_resid:
            return math.nan
        return 1 - (1 - self.r2) * (self.n_obs - self._has_constant) / self.df_resid

    @property
    def loglik(self) -> float:
        """The maximised normal log-likelihood."""
        if not self._sigma > 0:
            return math.inf
        n = self.n_obs
        log_rss = 2 * math.log(self._residual_norm)
        return 0.5 * (self._data.log_weight - n * (math.log(2 * math.pi / n) + 1 + log_rss))

    @property
    def aic(self) -> float:
        """−2 loglik + 2 (rank + 1): σ² counts as a parameter, as in R."""
        return -2 * self.loglik + 2 * (self.rank + 1)

    @property
    def bic(self) -> float:
        """−2 loglik + (rank + 1) log n."""
        return -2 * self.loglik + math.log(self.n_obs) * (self.rank + 1)

    @documented(RESULT)
    def sigma2_confint(self, *, level: float = 0.95) -> Floats:
        """(lower, upper) for σ²: RSS over the quantiles of χ²(n − rank).

        Parameters
        ----------
        {level}
        """
        tail = (1 - fraction(level, "level")) / 2
        return np.asarray(self.rss / special.chdtri(self.df_resid or np.nan, [tail, 1 - tail]))

    def _test_of_slopes(self, count: int, explained_norm: float) -> FTest:
        """Of the last `count` columns that are not aliased, which add this norm to the fit."""
        df = self._covariance.df
        f = math.nan
        if 0 < count <= self._covariance.max_rank and self._sigma > 0:
            is_robust = self._covariance.root is not None
            f = self._robust_f(count) if is_robust else (explained_norm / self._sigma) ** 2 / count
        return FTest(f, count, df, float(f_p_value(f, count, df)))

    def _robust_f(self, count: int) -> float:
        slopes = np.eye(self._solution.rank)[-count:]
        return self._f_test(slopes, Wald(slopes), self._solution.effects()[-count:]).f

    def _deletion(self) -> Deletion:
        residuals = self._data.in_memory("influence").weighted(self.residuals)
        return Deletion.of(residuals, self.leverage, self.df_resid, self._sigma)

    def influence(self) -> pd.DataFrame:
        """Per row: leverage, standardized and studentized residuals, Cook's distance and DFFITS."""
        return frame(self._deletion().measures(self.rank), self._data.rows.index())

    def plot(self) -> Figure:
        """The four diagnostic panels: residuals, normal Q-Q, scale-location and leverage."""
        from lsq.report.figures.linear import diagnostic_panels

        influence = self.influence()
        if influence["standardized"].isna().all():
            raise ValueError("the fit has no residual variation to diagnose")
        residuals = self._data.in_memory().weighted(self.residuals)
        return diagnostic_panels(self.fitted, residuals, influence, self.rank)
