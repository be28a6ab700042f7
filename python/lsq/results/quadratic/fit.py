"""The result of a fit with a general quadratic penalty."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import non_negative
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows, read_new
from lsq.inputs.schema import read_params
from lsq.linalg.dense import product, row_norms
from lsq.linalg.predictor import LinearPredictor
from lsq.report.summary import Grid, Summary, aligned, listing, number
from lsq.report.tables import bias_variance_frame, frame, heading, rows_note
from lsq.results.base import Fit, derived
from lsq.results.docstrings import POSTERIOR, RESULT, TRUTH
from lsq.results.inference.distributions import t_quantile
from lsq.results.inference.intervals import Prediction
from lsq.results.posterior import Posterior, RootCovariance
from lsq.runtime.docstrings import documented
from lsq.solvers.quadratic import QuadraticProblem, QuadraticSolution

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT


@documented(RESULT)
class QuadraticFit(Fit):
    """A fit with a quadratic penalty, from `penalized`.

    `se` and `cov` are those of the posterior, σ̂² (X'X + λK)⁻¹, so they allow for the bias. An
    unpenalised column that earlier ones explain is NaN.

    Attributes
    ----------
    {params, lam, edf, rss}
    sigma2 : float
        `rss`/(n − `edf`).

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.penalized("lpsa ~ lcavol + lcp", lsq.datasets.prostate(), penalty=[1, 1], lam=50)
    >>> fit.coef.round(2), round(fit.edf, 2)
    (array([0.43, 0.17]), 2.35)
    """

    lam: Any
    edf: float
    rss: float
    sigma2: float
    _data: ModelData
    _problem: QuadraticProblem
    _solution: QuadraticSolution
    _predictor: LinearPredictor
    _to_params: Floats  # from θ

    def __init__(
        self,
        data: ModelData,
        problem: QuadraticProblem,
        solution: QuadraticSolution,
        report_as: Floats | None = None,
    ) -> None:
        """`report_as` takes the coefficients of [1 X] to the parameters, if they differ."""
        to_raw = problem.directions.copy()
        to_raw[0] -= problem.shift[1:-1] @ to_raw[1:]
        first = 1 - int(data.intercept)
        to_params = to_raw[first:] if report_as is None else product(report_as, to_raw)
        params = to_params @ solution.mean
        params[0] += problem.shift[-1]
        params[~to_params.any(axis=1)] = np.nan
        predictor = problem.predictor(solution.mean)
        residuals = predictor.residuals(data.target, data.X)[:, 0]
        self._set(_data=data, _problem=problem, _solution=solution, _predictor=predictor)
        self._set(params=params, residuals=residuals, edf=solution.edf, _to_params=to_params)
        rss = float(np.square(data.weighted(residuals)).sum())
        self._set(rss=rss, sigma2=rss / self.df_resid if self.df_resid > 1e-9 else math.nan)
        self._set(lam=self._reported(solution.lams))

    def _reported(self, lams: Floats) -> Any:
        return float(lams[0])

    @property
    def df_resid(self) -> float:
        """n − `edf`."""
        return self.n_obs - self.edf

    @property
    def aliased(self) -> list[str]:
        """The unpenalised columns that are combinations of earlier ones."""
        names = self.param_names
        return [names[j] for j in np.flatnonzero(np.isnan(self.params))]

    @derived
    def _param_root(self) -> Floats:
        root = product(self._to_params, self._solution.root)
        root[np.isnan(self.params)] = np.nan
        return root

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`."""
        return math.sqrt(self.sigma2) * row_norms(self._param_root)

    @derived
    def cov(self) -> Floats:
        """σ̂² (X'WX + λK)⁻¹."""
        return self.sigma2 * product(self._param_root, self._param_root.T)

    def _design(self, rows: NewRows) -> _core.Design:
        return _core.Design((rows.X.core(),), True, self._problem.shift[:-1])

    def _predict(self, rows: NewRows) -> Floats:
        mean = rows.predict(self._predictor, self._data)[:, 0]
        null_space = self._problem.null_space
        if null_space.shape[1]:
            norms = self._problem.column_norms
            typical = norms @ np.abs(null_space) / norms[0]  # of a row's terms along each alias
            off = (np.abs(self._design(rows).times(null_space)) > 1e-6 * typical).any(axis=1)
            if off.any():
                place = rows.rows.describe(int(rows.rows.positions()[np.argmax(off)]))
                raise ValueError(f"the prediction at {place} is not estimable: columns are aliased")
        return mean

    def predict(self, new: Data) -> Floats:
        return self._predict(read_new(self._data, new))

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        mean = self._predict(rows)
        root = product(self._problem.directions, self._solution.root)
        return Prediction(mean, rows.to_all_rows(self._design(rows).row_squares(root)), rows.rows)

    @documented(RESULT)
    def predict_interval(
        self, new: Data, *, kind: str = "prediction", level: float = 0.95, weights: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper, as for `ols`, from the posterior covariance.

        Parameters
        ----------
        {new, kind, level, weights}
        """
        sigma = math.sqrt(self.sigma2)
        return self._unit_prediction(new).table(
            self._data, sigma, self.df_resid, kind, level, weights
        )

    @documented(POSTERIOR)
    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under the prior ∝ exp(−λ β'Kβ/2σ²), with λ held at its value.

        Parameters
        ----------
        {sigma2}
        """
        covariance = RootCovariance(self._param_root, self._unit_prediction)
        rss = self._solution.penalized_rss
        df = self.n_obs - np.count_nonzero(self._solution.penalty == 0)
        return Posterior(self._data, self.params, covariance, rss, int(df), sigma2, self.lam)

    @documented(TRUTH)
    def bias_variance(self, params: Data, sigma2: float) -> pd.DataFrame:
        """The exact bias, variance and MSE of each parameter, if `params` and `sigma2` are true.

        Parameters
        ----------
        {params, sigma2}
        """
        if self._to_params.shape[0] != self._to_params.shape[1]:
            raise ValueError("with aliased columns the parameters have no bias to speak of")
        theta = np.linalg.solve(self._to_params, read_params(params, self.param_names, "params"))
        gain = product(self._param_root, self._solution.root.T)  # (X'X + λK)⁻¹, from θ
        bias = -gain @ (self._solution.penalty * theta)
        variance = np.square(product(gain, self._problem.r[:, :-1].T)).sum(axis=1)
        variance *= non_negative(sigma2, "sigma2")
        return bias_variance_frame(bias, variance, self.param_names)

    def table(self) -> pd.DataFrame:
        """Columns estimate and se."""
        return frame({"estimate": self.params, "se": self.se}, self.param_names)

    def _closing_lines(self) -> str:
        lines = [f"Aliased, so not estimated: {listing(self.aliased)}"] if self.aliased else []
        lines.append(
            f"Effective degrees of freedom: {number(self.edf)};  residual standard error: "
            f"{number(math.sqrt(self.sigma2))}  ({rows_note(self._data)})"
        )
        return "\n".join(lines)

    def summary(self) -> Summary:
        cells = {"Estimate": aligned(self.params), "Std. Error": aligned(self.se)}
        return Summary(
            [
                heading("Penalised least squares", self._data),
                Grid("Coefficients:", self.param_names, cells),
                f"λ = {number(self.lam)}\n{self._closing_lines()}",
            ]
        )

    @documented(RESULT)
    def plot(self, *, level: float = 0.95, ax: AxesT | None = None) -> AxesT:
        """The coefficients in column order, with their credible band.

        Parameters
        ----------
        {level, ax}
        """
        from lsq.report.figures.smooths import coefficient_band

        half = t_quantile(level, self.df_resid) * self.se[int(self._data.intercept) :]
        return coefficient_band(self.names, self.coef, half, level, ax)
