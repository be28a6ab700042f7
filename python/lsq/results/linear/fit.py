"""The result of `ols`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.model_data import FitData, ModelData, refuse_without_rows
from lsq.inputs.new_rows import NewRows, read_new
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import require_unchanged
from lsq.report.tables import frame, matrix_frame
from lsq.results.base import derived
from lsq.results.docstrings import POSTERIOR, RESULT, SANDWICH
from lsq.results.inference.covariance import Covariance, Sandwich, require_robust_options
from lsq.results.inference.hypotheses import FTest
from lsq.results.inference.intervals import Prediction
from lsq.results.linear import diagnostics
from lsq.results.linear.base import LeastSquaresFit
from lsq.results.linear.prediction import plot_curve, single_predictor, unit_variances
from lsq.results.linear.summary import summarize
from lsq.runtime.docstrings import documented
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT
    from lsq.report.summary import Summary
    from lsq.results.posterior import Posterior


@documented(RESULT)
class OLSFit(LeastSquaresFit):
    """A least-squares fit. `se`, `t`, `p` and `cov` line up with `params`.

    An aliased parameter is NaN. With no residual degrees of freedom the standard errors are NaN;
    in a perfect fit they are 0, and t and p are NaN.

    Attributes
    ----------
    {params, rank, df_resid}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.ols("Hwt ~ Bwt", lsq.datasets.cats())
    >>> fit.confint().round(2).tolist(), round(fit.r2, 3)
    ([[-1.73, 1.01], [3.54, 4.53]], 0.647)
    """

    def __init__(
        self, data: FitData, solution: Solution, covariance: Covariance | None = None
    ) -> None:
        self._set_estimates(data, solution, solution.rank, covariance)
        self._set(_solution=solution)
        if isinstance(data, ModelData):
            self._set(residuals=solution.residuals, leverage=solution.leverage)

    @derived
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix. A fit that had the rows has set this."""
        refuse_without_rows("leverage")

    @derived
    def _explained_norm(self) -> float:
        effects = self._solution.effects()
        return math.hypot(*effects[int(self._data.intercept) :])

    def overall_test(self) -> FTest:
        """The F test that every coefficient but the intercept is 0."""
        return self._test_of_slopes(self.rank - self._data.intercept, self._explained_norm)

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

    @documented(RESULT)
    def predict(self, new: Data) -> Floats:
        """The fitted mean for each row of `new`.

        Parameters
        ----------
        {new}
        """
        rows = read_new(self._data, new)
        prediction = self._predict(rows)
        if self.rank < len(self.params):
            self._unit_variances(rows)  # refuses what is not estimable
        return prediction

    @documented(RESULT)
    def predict_interval(
        self, new: Data, *, kind: str = "prediction", level: float = 0.95, weights: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper. `se` is that of the fitted mean, as in R.

        Parameters
        ----------
        {new, kind, level, weights}
        """
        prediction = self._unit_prediction(new)
        return prediction.table(self._data, self._sigma, self._test_df, kind, level, weights)

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        fit = self._predict(rows)
        variances = self._row_variances(rows.X, self._unit_variances(rows))
        return Prediction(fit, rows.to_all_rows(variances), rows.rows)

    @documented(POSTERIOR)
    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under a flat prior.

        Parameters
        ----------
        {sigma2}
        """
        from lsq.results.posterior import Posterior, RootCovariance

        classical = OLSFit(self._data, self._solution)
        covariance = RootCovariance(self._solution.to_params(), classical._unit_prediction)
        return Posterior(self._data, self.params, covariance, self.rss, self.df_resid, sigma2)

    def _require_same_x(self) -> None:
        """X must still give the leverages and the residuals. This costs the fit itself nothing."""
        data = self._data.in_memory()
        if data.formula is not None:  # X is our own
            return
        solution = self._solution
        design = solution.design(data.X, data.weights)
        require_unchanged(_core.leverage_given(design, solution.r, solution.kept), self.leverage, 1)
        size = np.abs(solution.finite_params() / solution.x_scale)[solution.kept]
        size = size @ np.abs(solution.r).sum(axis=0) + np.abs(data.weighted(data.y)).max()
        residuals = self._predictor.residuals(data.target, data.X)[:, 0]
        require_unchanged(data.weighted(residuals), data.weighted(self.residuals), size)

    def _in_span(self, theta: Floats) -> tuple[Floats, float]:
        """The unweighted vector with these coordinates θ, and the norm of its rounding."""
        solution = self._solution
        coefficients = solution.to_orthonormal() @ theta
        vector = solution.design(self._data.in_memory().X).times(coefficients[:, None])[:, 0]
        return vector, float(solution.noise[:-1] @ np.abs(coefficients))

    def _projected(self, weighted: Floats) -> Floats:
        """The hat matrix times some weighted columns."""
        data = self._data.in_memory()
        design = self._solution.design(data.X, data.weights)
        to_q = self._solution.to_orthonormal()
        return design.times(to_q @ (to_q.T @ design.cross(weighted)))

    def dfbetas(self) -> pd.DataFrame:
        """Per row and parameter: the change from deleting that row, in standard errors."""
        self._require_same_x()
        change = diagnostics.dfbetas(self._data.in_memory(), self._solution, self._deletion())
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

    @documented(RESULT, SANDWICH)
    def robust(self, kind: str = "HC3", *, groups: Data = None) -> OLSFit:
        """The same fit with a sandwich covariance: "HC0" to "HC3", or "cluster" with `groups`.

        A variance that is 0 but for rounding, as that of a cluster's own mean is, gives NaN.

        Parameters
        ----------
        {kind, groups}
        """
        require_robust_options(kind, groups)
        self._require_same_x()
        data = self._data.in_memory()
        sandwich = Sandwich(self._solution, data.X, data.weights)
        if kind != "cluster":
            return OLSFit(data, self._solution, sandwich.by_row(kind))
        return OLSFit(
            data, self._solution, sandwich.by_cluster(*data.group_codes(groups, "groups"))
        )

    def summary(self) -> Summary:
        """The residuals, the coefficients and the overall test, as R lays them out."""
        return summarize(self)

    @documented(RESULT)
    def plot_line(self, *, level: float = 0.95, ax: AxesT | None = None) -> AxesT:
        """The data, the fitted curve and both bands, for a model of one numeric predictor.

        Outliers that would flatten the curve are left out, and counted in a footnote.

        Parameters
        ----------
        {level, ax}
        """
        self._require_same_x()
        data = self._data.in_memory()
        return plot_curve(self.predict_interval, data, *single_predictor(data), level, ax)
