"""The result of `ols`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import fraction
from lsq.inputs.model_data import FitData, ModelData, refuse_without_rows, require_unchanged
from lsq.inputs.new_rows import NewRows, read_new
from lsq.linalg.dense import row_norms
from lsq.matrix.arrays import numeric_array
from lsq.matrix.storage import Storage
from lsq.report.tables import frame, matrix_frame
from lsq.results.base import Fit, derived
from lsq.results.inference.covariance import Covariance, sandwich
from lsq.results.inference.distributions import f_p_value, t_p_value, t_quantile
from lsq.results.inference.hypotheses import (
    ConfidenceRegion,
    Contrast,
    Distance,
    FTest,
    Wald,
    hypothesis_matrix,
    near_the_data,
)
from lsq.results.inference.intervals import Prediction
from lsq.results.inference.t_tests import TTests
from lsq.results.linear import diagnostics
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from lsq.report.summary import Summary
    from lsq.results.posterior import Posterior


class OLSFit(TTests, Fit):
    """A least-squares fit. `se`, `t`, `p` and `cov` line up with `params`.

    An aliased parameter is NaN. With no residual degrees of freedom the standard errors are NaN;
    in a perfect fit they are 0, and t and p are NaN.
    """

    rank: int
    df_resid: int
    _solution: Solution
    _covariance: Covariance
    _sigma: float  # the σ̂ that inference uses

    def __init__(
        self, data: FitData, solution: Solution, covariance: Covariance | None = None
    ) -> None:
        df = data.rows.n_kept - len(solution.kept)
        sigma = 0.0 if solution.perfect else solution.residual_norm
        self._set(
            _data=data,
            _solution=solution,
            _covariance=covariance or Covariance("classical", df),
            _sigma=sigma / math.sqrt(df) if df else math.nan,
            _test_df=covariance.df if covariance else df,
            params=solution.params,
            rank=len(solution.kept),
            df_resid=df,
        )
        if isinstance(data, ModelData):
            self._set(residuals=solution.residuals, leverage=solution.leverage)

    @derived
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix. A fit that had the rows has set this."""
        refuse_without_rows("leverage")

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        names = self.param_names
        return [names[j] for j in self._solution.aliased]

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
        n, log_rss = self.n_obs, 2 * math.log(self._solution.residual_norm)
        return 0.5 * (self._data.log_weight - n * (math.log(2 * math.pi / n) + 1 + log_rss))

    @property
    def aic(self) -> float:
        """−2 loglik + 2 (rank + 1): σ² counts as a parameter, as in R."""
        return -2 * self.loglik + 2 * (self.rank + 1)

    @property
    def bic(self) -> float:
        """−2 loglik + (rank + 1) log n."""
        return -2 * self.loglik + math.log(self.n_obs) * (self.rank + 1)

    def _parameter_roots(self) -> Floats:
        roots = self._sigma * self._covariance.apply(self._solution.to_params())
        return roots if self.rank else np.full((len(roots), 1), np.nan)

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`."""
        if self._covariance.root is None:
            return self._sigma * self._solution.unit_se
        return row_norms(self._parameter_roots())

    @derived
    def cov(self) -> Floats:
        """σ̂² (X'WX)⁻¹, or the sandwich of a `robust` fit."""
        roots = self._parameter_roots()
        return roots @ roots.T

    def sigma2_confint(self, *, level: float = 0.95) -> Floats:
        """(lower, upper) for σ²: RSS over the quantiles of χ²(n − rank)."""
        tail = (1 - fraction(level, "level")) / 2
        return np.asarray(self.rss / special.chdtri(self.df_resid or np.nan, [tail, 1 - tail]))

    def _estimable(self, matrix: Floats, argument: str) -> Floats:
        t, estimable = self._solution.whiten(matrix)
        if not estimable.all():
            raise self._not_estimable(f"row {np.argmin(estimable)} of {argument}")
        return t

    def _not_estimable(self, what: str) -> ValueError:
        aliased = ", ".join(self.aliased[:5])
        return ValueError(f"{what} is not estimable: it depends on aliased columns ({aliased})")

    def contrast(self, c: Data, *, level: float = 0.95) -> Contrast:
        """Estimate c'β. `c` is a vector over `params`, or `{name: weight}`."""
        matrix = hypothesis_matrix(c, self.param_names, "c")
        if len(matrix) != 1:
            raise ValueError(f"c has {len(matrix)} rows; use test() for several hypotheses")
        root = self._covariance.apply(self._estimable(matrix, "c"))
        estimate = float(self._solution.estimate(matrix)[0])
        se, df = self._sigma * float(row_norms(root)[0]), self._covariance.df
        t, half = estimate / se if se > 0 else math.nan, float(t_quantile(level, df)) * se
        return Contrast(
            estimate, se, t, float(t_p_value(t, df)), estimate - half, estimate + half, df
        )

    def _wald(self, t: Floats) -> tuple[Wald, Wald]:
        """The quadratic forms of the hypotheses' own geometry, and of their covariance."""
        geometry = Wald(t, row_norms(t))
        if self._covariance.root is None:
            return geometry, geometry
        root = self._covariance.apply(t)
        if np.isnan(root).any() or (wald := Wald(root, row_norms(root))).rank < geometry.rank:
            raise ValueError(
                f"the {self._covariance.kind} covariance cannot test {geometry.rank} restrictions: "
                "there are too few clusters, or a row has leverage 1"
            )
        return geometry, wald

    def test(self, C: Data, d: Data = 0) -> FTest:
        """The F test of Cβ = d. `C` is a matrix over `params`, or a list of names."""
        matrix = hypothesis_matrix(C, self.param_names, "C")
        target = numeric_array(d, "d").ravel()
        if target.size not in (1, len(matrix)) or not np.isfinite(target).all():
            raise ValueError(f"d must be one finite number, or one for each of {len(matrix)} rows")
        matrix, target = near_the_data(
            matrix, np.broadcast_to(target, len(matrix)), self._solution.shift
        )
        geometry, wald = self._wald(self._estimable(matrix, "C"))
        estimate = self._solution.estimate(matrix)
        if not geometry.spans(estimate - target, np.abs(estimate) + np.abs(target)):
            raise ValueError("the rows of Cβ = d contradict each other")
        f = float(wald((estimate - target) / (self._sigma or math.nan))) / wald.rank
        df = self._covariance.df
        return FTest(f, wald.rank, df, float(f_p_value(f, wald.rank, df)))

    def overall_test(self) -> FTest:
        """The F test that every coefficient but the intercept is 0."""
        count, df = self.rank - self._data.intercept, self._covariance.df
        effects = self._solution.effects()[self.rank - count :]
        if count == 0 or not self._sigma > 0:
            return FTest(math.nan, count, df, math.nan)
        f = (self._explained_norm / self._sigma) ** 2 / count
        if self._covariance.root is not None:
            try:
                wald = self._wald(np.eye(self.rank)[self.rank - count :])[1]
                f = float(wald(effects / self._sigma)) / count
            except ValueError:
                f = math.nan
        return FTest(f, count, df, float(f_p_value(f, count, df)))

    def confidence_region(self, names: Data = None, *, level: float = 0.95) -> ConfidenceRegion:
        """The joint confidence ellipsoid for the named parameters, or for all of them.

        With aliased columns, the region for all is { b : ‖X(b − β̂)‖² ≤ r σ̂² F }, a cylinder.
        """
        if not self._sigma > 0:
            raise ValueError("the fit has no residual variation, so it has no confidence region")
        everything = names is None
        names = self.param_names if everything else [names] if isinstance(names, str) else [*names]
        if len(set(names)) < len(names):
            raise ValueError("names repeats a parameter")
        matrix = hypothesis_matrix(names, self.param_names, "names")
        t = self._solution.whiten(matrix)[0] if everything else self._estimable(matrix, "names")
        wald = self._wald(np.eye(self.rank) if everything else t)[1]
        quantile = special.fdtri(wald.rank, self._covariance.df, fraction(level, "level"))
        return ConfidenceRegion(
            names=names,
            center=matrix @ self._solution.finite_params(),
            level=level,
            radius=math.sqrt(wald.rank * quantile),
            _root=self._sigma * self._covariance.apply(t),
            _distance=Distance(wald, self._sigma, self._solution if everything else None),
        )

    def _unit_variances(self, rows: NewRows) -> Floats:
        """x'(X'X)⁻¹x for new rows, which must be estimable."""
        solution = self._solution
        design = solution.design(rows.X, self._data.intercept)
        variances = _core.leverage_given(design, solution.r, solution.kept)
        if solution.aliases.shape[1]:
            estimable = solution.estimable(design.times(solution.null_space()), np.sqrt(variances))
            if not estimable.all():
                place = rows.rows.describe(int(rows.rows.positions()[np.argmin(estimable)]))
                raise self._not_estimable(f"the prediction at {place}")
        return variances

    def _predict(self, rows: NewRows) -> Floats:
        return rows.finish(self._linear_part(rows.X), self._data)

    @derived
    def _slopes(self) -> Floats:
        return self._solution.finite_params()[int(self._data.intercept) :, None]

    def _linear_part(self, X: Storage) -> Floats:
        """About the shift, which avoids the cancellation between intercept and slopes."""
        solution = self._solution
        if not self._data.intercept:
            return X.times(self._slopes)[:, 0]
        linear = X.times(self._slopes, solution.shift[1:-1])[:, 0]
        linear += solution.level + solution.shift[-1]
        return linear

    def predict(self, new: Data) -> Floats:
        rows = read_new(self._data, new)
        prediction = self._predict(rows)
        if self._solution.aliases.shape[1]:
            self._unit_variances(rows)
        return prediction

    def predict_interval(
        self, new: Data, *, kind: str = "prediction", level: float = 0.95, weights: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper. `se` is that of the fitted mean, as in R.

        A "confidence" interval covers the mean, and a "prediction" interval a new observation,
        whose variance is σ²/weight. A weighted fit needs the `weights` of the new rows for it.
        """
        prediction, df = self._unit_prediction(new), self._covariance.df
        return prediction.table(self._data, self._sigma, df, kind, level, weights)

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        fit, variances = self._predict(rows), self._unit_variances(rows)
        if self._covariance.root is not None:
            design = self._solution.design(rows.X, self._data.intercept)
            roots = self._covariance.apply(design.times(self._solution.to_orthonormal()))
            variances = row_norms(roots) ** 2
        return Prediction(fit, rows.spread(variances), rows.rows)

    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under a flat prior: normal if `sigma2` is given, and otherwise t."""
        from lsq.results.posterior import DenseSpread, Posterior

        classical = OLSFit(self._data, self._solution)
        spread = DenseSpread(self._solution.to_params(), classical._unit_prediction)
        return Posterior(self._data, self.params, spread, self.rss, self.df_resid, sigma2)

    def _require_same_x(self) -> None:
        data, solution = self._data.in_memory(), self._solution
        if data.formula is not None:  # X is our own
            return
        design = solution.weighted_design(data)
        require_unchanged(_core.leverage_given(design, solution.r, solution.kept), self.leverage, 1)
        size = np.abs(self._solution.finite_params() / solution.scale[:-1])[solution.kept]
        size = size @ np.abs(solution.r).sum(axis=0) + np.abs(data.weighted(data.y)).max()
        linear = self._linear_part(data.X)
        require_unchanged(data.weighted(linear + self.residuals), data.weighted(data.target), size)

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
        terms, first = self._data.schema.terms(), int(self._data.intercept)
        groups = [range(t.columns.start + first, t.columns.stop + first) for t in terms]
        gvif = diagnostics.variance_inflation(self._solution, self._data.intercept, groups)
        df = np.array([np.isfinite(self.params[g.start : g.stop]).sum() for g in groups], int)
        adjusted = gvif ** (0.5 / np.maximum(df, 1))
        return frame({"gvif": gvif, "df": df, "adjusted": adjusted}, [t.name for t in terms])

    def robust(self, kind: str = "HC3", *, groups: Data = None) -> OLSFit:
        """The same fit with a sandwich covariance: "HC0" to "HC3", or "cluster" with `groups`."""
        self._require_same_x()
        return OLSFit(
            self._data,
            self._solution,
            sandwich(self._data.in_memory(), self._solution, kind, groups),
        )

    def table(self) -> pd.DataFrame:
        """Columns estimate, se, t and p."""
        columns = {"estimate": self.params, "se": self.se, "t": self.t, "p": self.p}
        return frame(columns, self.param_names)

    def summary(self) -> Summary:
        from lsq.results.linear.summary import summarize

        return summarize(self)

    def plot(self) -> Figure:
        """The four diagnostic panels: residuals, normal Q-Q, scale-location and leverage."""
        from lsq.report.figures.linear import diagnostic_panels

        return diagnostic_panels(self)

    def plot_line(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The data, the fitted curve and both bands, for a model of one numeric predictor."""
        from lsq.report.figures.linear import fitted_line, single_predictor

        self._require_same_x()
        return fitted_line(self, *single_predictor(self._data.in_memory()), level, ax)
