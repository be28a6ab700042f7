"""The result of `ols`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import fraction, one_of
from lsq.inputs.model_data import FitData, ModelData, refuse_without_rows
from lsq.inputs.new_rows import NewRows, read_new
from lsq.linalg.dense import row_norms
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import require_unchanged
from lsq.report.tables import frame, matrix_frame
from lsq.results.base import Fit, derived
from lsq.results.inference.covariance import Covariance, Sandwich
from lsq.results.inference.distributions import f_p_value
from lsq.results.inference.hypotheses import FTest, Wald
from lsq.results.inference.intervals import Prediction
from lsq.results.inference.wald import WaldTests
from lsq.results.linear import diagnostics
from lsq.results.linear.prediction import plot_curve, single_predictor, unit_variances
from lsq.results.linear.summary import summarize
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from lsq.report.summary import Summary
    from lsq.results.posterior import Posterior


class OLSFit(WaldTests, Fit):
    """A least-squares fit. `se`, `t`, `p` and `cov` line up with `params`.

    An aliased parameter is NaN. With no residual degrees of freedom the standard errors are NaN;
    in a perfect fit they are 0, and t and p are NaN.
    """

    rank: int
    df_resid: int

    def __init__(
        self, data: FitData, solution: Solution, covariance: Covariance | None = None
    ) -> None:
        df = data.rows.n_kept - solution.rank
        sigma = 0.0 if solution.perfect else solution.residual_norm
        self._set(
            _data=data,
            _solution=solution,
            _covariance=covariance or Covariance("classical", df),
            _sigma=sigma / math.sqrt(df) if df else math.nan,
            params=solution.params,
            rank=solution.rank,
            df_resid=df,
        )
        if isinstance(data, ModelData):
            self._set(residuals=solution.residuals, leverage=solution.leverage)

    @derived
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix. A fit that had the rows has set this."""
        refuse_without_rows("leverage")

    @property
    def rss(self) -> float:
        """Σ wᵢ (yᵢ − ŷᵢ)²."""
        return self._solution.residual_norm * self._solution.residual_norm

    @property
    def sigma2(self) -> float:
        """RSS/(n − rank), the unbiased estimate of σ²."""
        return self.rss / self.df_resid if self.df_resid else math.nan

    @property
    def sigma2_ml(self) -> float:
        """RSS/n, the maximum-likelihood estimate of σ²."""
        return self.rss / self.n_obs

    @derived
    def _explained_norm(self) -> float:
        effects = self._solution.effects()
        return math.hypot(*effects[int(self._data.intercept) :])

    @property
    def r2(self) -> float:
        """The share of the sum of squares explained: about the mean, or 0 with no intercept."""
        total = math.hypot(self._explained_norm, self._solution.residual_norm)
        return (self._explained_norm / total) ** 2 if total else math.nan

    @property
    def adj_r2(self) -> float:
        """1 − (1 − R²)(n − 1)/(n − rank), with n in place of n − 1 if there is no intercept."""
        if not self.df_resid:
            return math.nan
        return 1 - (1 - self.r2) * (self.n_obs - self._data.intercept) / self.df_resid

    @property
    def loglik(self) -> float:
        """The maximised normal log-likelihood."""
        if not self._sigma > 0:
            return math.inf
        n = self.n_obs
        log_rss = 2 * math.log(self._solution.residual_norm)
        return 0.5 * (self._data.log_weight - n * (math.log(2 * math.pi / n) + 1 + log_rss))

    @property
    def aic(self) -> float:
        """−2 loglik + 2 (rank + 1): σ² counts as a parameter, as in R."""
        return -2 * self.loglik + 2 * (self.rank + 1)

    @property
    def bic(self) -> float:
        """−2 loglik + (rank + 1) log n."""
        return -2 * self.loglik + math.log(self.n_obs) * (self.rank + 1)

    def sigma2_confint(self, *, level: float = 0.95) -> Floats:
        """(lower, upper) for σ²: RSS over the quantiles of χ²(n − rank)."""
        tail = (1 - fraction(level, "level")) / 2
        return np.asarray(self.rss / special.chdtri(self.df_resid or np.nan, [tail, 1 - tail]))

    def overall_test(self) -> FTest:
        """The F test that every coefficient but the intercept is 0."""
        count = self.rank - self._data.intercept
        df = self._covariance.df
        if not (0 < count <= self._covariance.max_rank and self._sigma > 0):
            return FTest(math.nan, count, df, math.nan)
        if self._covariance.root is not None:
            slopes = np.eye(self.rank)[-count:]
            return self._f_test(slopes, Wald(slopes), self._solution.effects()[-count:])
        f = (self._explained_norm / self._sigma) ** 2 / count
        return FTest(f, count, df, float(f_p_value(f, count, df)))

    @derived
    def _predictor(self) -> LinearPredictor:
        solution = self._solution
        first = int(solution.intercept)
        coefs = solution.finite_params()[None, first:]
        center = solution.x_shift[first:]
        return LinearPredictor(
            coefs, np.array([solution.level]), center, y_center=solution.shift[-1]
        )

    def _unit_variances(self, rows: NewRows) -> Floats:
        return unit_variances(self._solution, rows, self.param_names)

    def _predict(self, rows: NewRows) -> Floats:
        return rows.predict(self._predictor, self._data)[:, 0]

    def predict(self, new: Data) -> Floats:
        rows = read_new(self._data, new)
        prediction = self._predict(rows)
        if self.rank < len(self.params):
            self._unit_variances(rows)  # refuses what is not estimable
        return prediction

    def predict_interval(
        self, new: Data, *, kind: str = "prediction", level: float = 0.95, weights: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper. `se` is that of the fitted mean, as in R.

        A "confidence" interval covers the mean, and a "prediction" interval a new observation,
        whose variance is σ²/weight. A weighted fit needs the `weights` of the new rows for it.
        """
        prediction = self._unit_prediction(new)
        return prediction.table(self._data, self._sigma, self._test_df, kind, level, weights)

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        fit = self._predict(rows)
        variances = self._unit_variances(rows)
        if self._covariance.root is not None:
            design = self._solution.design(rows.X)
            roots = self._covariance.apply(design.times(self._solution.to_orthonormal()))
            variances = row_norms(roots) ** 2
        return Prediction(fit, rows.to_all_rows(variances), rows.rows)

    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under a flat prior: normal if `sigma2` is given, and otherwise t."""
        from lsq.results.posterior import Posterior, RootCovariance

        classical = OLSFit(self._data, self._solution)
        covariance = RootCovariance(self._solution.to_params(), classical._unit_prediction)
        return Posterior(self._data, self.params, covariance, self.rss, self.df_resid, sigma2)

    def _require_same_x(self) -> None:
        """X must still give the leverages and the residuals. This costs the fit itself nothing."""
        data = self._data.in_memory()
        solution = self._solution
        if data.formula is not None:  # X is our own
            return
        design = solution.design(data.X, data.weights)
        require_unchanged(_core.leverage_given(design, solution.r, solution.kept), self.leverage, 1)
        size = np.abs(solution.finite_params() / solution.x_scale)[solution.kept]
        size = size @ np.abs(solution.r).sum(axis=0) + np.abs(data.weighted(data.y)).max()
        residuals = self._predictor.residuals(data.target, data.X)[:, 0]
        require_unchanged(data.weighted(residuals), data.weighted(self.residuals), size)

    def influence(self) -> pd.DataFrame:
        """Per row: leverage, standardized and studentized residuals, Cook's distance and DFFITS."""
        measures = diagnostics.influence(
            self._data.in_memory("influence"), self._solution, self._sigma
        )
        return frame(measures, self._data.rows.index())

    def dfbetas(self) -> pd.DataFrame:
        """Per row and parameter: the change from deleting that row, in standard errors."""
        self._require_same_x()
        change = diagnostics.dfbetas(self._data.in_memory(), self._solution, self._sigma)
        return matrix_frame(change, self._data.rows.index().view(), self.param_names)

    def vif(self) -> Floats:
        """The variance inflation factor 1/(1 − R²ⱼ) of each column of X."""
        columns = [range(j, j + 1) for j in range(self._data.intercept, len(self.params))]
        return diagnostics.variance_inflation(self._solution, self._data.intercept, columns)

    def gvif(self) -> pd.DataFrame:
        """Per term: the generalised inflation factor, its df, and gvif^(1/(2 df))."""
        terms = self._data.schema.terms()
        first = int(self._data.intercept)
        groups = [range(t.columns.start + first, t.columns.stop + first) for t in terms]
        gvif = diagnostics.variance_inflation(self._solution, self._data.intercept, groups)
        df = np.array([np.isfinite(self.params[g.start : g.stop]).sum() for g in groups], int)
        adjusted = gvif ** (0.5 / np.maximum(df, 1))
        return frame({"gvif": gvif, "df": df, "adjusted": adjusted}, [t.name for t in terms])

    def robust(self, kind: str = "HC3", *, groups: Data = None) -> OLSFit:
        """The same fit with a sandwich covariance: "HC0" to "HC3", or "cluster" with `groups`.

        A variance that is 0 but for rounding, as that of a cluster's own mean is, gives NaN.
        """
        one_of(kind, "kind", ("HC0", "HC1", "HC2", "HC3", "cluster"))
        if (kind == "cluster") != (groups is not None):
            raise ValueError('groups= goes with kind="cluster", which needs it')
        self._require_same_x()
        data = self._data.in_memory()
        sandwich = Sandwich(self._solution, data.X, data.weights)
        if kind != "cluster":
            return OLSFit(data, self._solution, sandwich.by_row(kind))
        return OLSFit(
            data, self._solution, sandwich.by_cluster(*data.group_codes(groups, "groups"))
        )

    def summary(self) -> Summary:
        return summarize(self, self.overall_test(), self.r2, self.adj_r2)

    def plot(self) -> Figure:
        """The four diagnostic panels: residuals, normal Q-Q, scale-location and leverage."""
        from lsq.report.figures.linear import diagnostic_panels

        influence = self.influence()
        if influence["standardized"].isna().all():
            raise ValueError("the fit has no residual variation to diagnose")
        residuals = self._data.in_memory().weighted(self.residuals)
        return diagnostic_panels(self.fitted, residuals, influence, self.rank)

    def plot_line(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The data, the fitted curve and both bands, for a model of one numeric predictor."""
        self._require_same_x()
        data = self._data.in_memory()
        return plot_curve(self.predict_interval, data, *single_predictor(data), level, ax)
