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
from lsq.matrix.storage import Storage
from lsq.report.summary import Grid, Summary, aligned, listing, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Fit, derived
from lsq.results.inference.intervals import Prediction
from lsq.results.posterior import DenseSpread, Posterior
from lsq.solvers.quadratic import Estimate, PenalizedSystem

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def read_lams(lam: Any, system: PenalizedSystem, methods: tuple[str, ...]) -> Floats:
    """One λ per penalty: given, or chosen by one of `methods`."""
    if isinstance(lam, str):
        if lam not in methods:
            raise ValueError(
                f"lam must be a number or {' or '.join(map(repr, methods))}, not {lam!r}"
            )
        return system.choose(lam)
    lams = [non_negative(value, "lam") for value in (lam if np.iterable(lam) else [lam])]
    if len(lams) not in (1, len(system.blocks)):
        raise ValueError(
            f"lam has {len(lams)} values, but the model has {len(system.blocks)} penalties"
        )
    return np.full(len(system.blocks), lams)


class QuadraticFit(Fit):
    """`se` and `cov` are those of the posterior, σ̂² (X'X + λK)⁻¹, so they allow for the bias.

    `sigma2` is RSS/(n − `edf`). An unpenalised column that earlier ones explain is NaN.
    """

    lam: Any
    edf: float
    sigma2: float
    _system: PenalizedSystem
    _estimate: Estimate
    _to_params: Floats  # from θ

    def __init__(
        self,
        data: ModelData,
        system: PenalizedSystem,
        lams: Floats,
        report_as: Floats | None = None,
    ) -> None:
        """`report_as` takes the coefficients of [1 X] to the parameters, if they differ."""
        estimate, shift = system.solve(lams), system.shift
        self._set(_data=data, _system=system, _estimate=estimate)
        to_raw = system.directions.copy()
        to_raw[0] -= shift[1:-1] @ to_raw[1:]
        first = 1 - int(data.intercept)
        to_params = to_raw[first:] if report_as is None else product(report_as, to_raw)
        params = to_params @ estimate.mean
        params[0] += shift[-1]
        params[~to_params.any(axis=1)] = np.nan
        residuals = (data.target - shift[-1]) - self._times(data.X, estimate.mean[:, None])[:, 0]
        room = data.rows.n_kept - estimate.edf
        rss = float(np.square(data.weighted(residuals)).sum())
        self._set(params=params, residuals=residuals, edf=estimate.edf, _to_params=to_params)
        self._set(sigma2=rss / room if room > 1e-9 else math.nan, lam=self._reported(lams))

    def _reported(self, lams: Floats) -> Any:
        return float(lams[0])

    def _times(self, X: Storage, theta: Floats) -> Floats:
        return self._raw_times(X, product(self._system.directions, theta))

    def _raw_times(self, X: Storage, coefficients: Floats) -> Floats:
        return X.times(coefficients[1:], self._system.shift[1:-1]) + coefficients[:1]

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
        root = product(self._to_params, self._estimate.root)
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

    def _predict(self, rows: NewRows) -> Floats:
        null_space = self._system.null_space
        if null_space.shape[1]:
            size = self._system.column_norms @ np.abs(null_space) / self._system.column_norms[0]
            off = (np.abs(self._raw_times(rows.X, null_space)) > 1e-6 * size).any(axis=1)
            if off.any():
                place = rows.rows.describe(int(rows.rows.positions()[np.argmax(off)]))
                raise ValueError(f"the prediction at {place} is not estimable: columns are aliased")
        linear = self._times(rows.X, self._estimate.mean[:, None])[:, 0] + self._system.shift[-1]
        return rows.finish(linear, self._data)

    def predict(self, new: Data) -> Floats:
        return self._predict(read_new(self._data, new))

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        mean, root = self._predict(rows), product(self._system.directions, self._estimate.root)
        shift = self._system.shift[:-1]
        variance = _core.Design((rows.X.core(),), True, shift).row_squares(root)
        return Prediction(mean, rows.spread(variance), rows.rows)

    def predict_interval(
        self, new: Data, *, kind: str = "prediction", level: float = 0.95, weights: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper, as for `ols`, from the posterior covariance."""
        sigma = math.sqrt(self.sigma2)
        return self._unit_prediction(new).table(
            self._data, sigma, self.df_resid, kind, level, weights
        )

    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under the prior ∝ exp(−λ β'Kβ/2σ²), with λ held at its value."""
        spread, rss = (
            DenseSpread(self._param_root, self._unit_prediction),
            self._estimate.penalized_rss,
        )
        df = self.n_obs - np.count_nonzero(self._estimate.penalty == 0)
        return Posterior(self._data, self.params, spread, rss, int(df), sigma2, self.lam)

    def bias_variance(self, params: Data, sigma2: float) -> pd.DataFrame:
        """The exact bias, variance and MSE of each parameter, if `params` and `sigma2` are true."""
        if self._to_params.shape[0] != self._to_params.shape[1]:
            raise ValueError("with aliased columns the parameters have no bias to speak of")
        theta = np.linalg.solve(self._to_params, read_params(params, self.param_names, "params"))
        gain = product(self._param_root, self._estimate.root.T)  # (X'X + λK)⁻¹, from θ
        bias = -gain @ (self._estimate.penalty * theta)
        variance = np.square(product(gain, self._system.r[:, :-1].T)).sum(axis=1)
        variance *= non_negative(sigma2, "sigma2")
        return frame(
            {"bias": bias, "variance": variance, "mse": bias**2 + variance}, self.param_names
        )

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

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """The coefficients in column order, with their credible band."""
        from lsq.report.figures.smooths import coefficient_band

        return coefficient_band(self, level, ax)
