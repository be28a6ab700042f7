"""The summary of a least-squares fit, laid out as R's."""

from __future__ import annotations

import math

import numpy as np

from lsq.inputs.model_data import ModelData
from lsq.report.summary import STAR_LEGEND, Grid, Summary, listing, number, p_value
from lsq.report.tables import coefficient_grid, heading, residual_quantiles, rows_note
from lsq.results.linear.base import LeastSquaresFit


def summarize(fit: LeastSquaresFit, absorbed: str = "", within_r2: float = math.nan) -> Summary:
    """`absorbed` describes the factors of a fit that has absorbed some."""
    data = fit._data
    df_resid = fit.df_resid
    test = fit.overall_test()
    caption = "Coefficients:"
    if fit._covariance.root is not None:
        caption = f"Coefficients (standard errors: {fit._covariance.kind}):"
    notes = []
    if fit.aliased:
        causes = "the factors and earlier columns" if absorbed else "earlier columns"
        notes.append(f"Aliased with {causes}, so not estimated: {listing(fit.aliased)}")
    if df_resid == 0:
        notes.append("No residual degrees of freedom are left, so there are no standard errors.")
    elif fit._perfect:
        notes.append("The fit is perfect to rounding, so there are no t statistics or p-values.")
    elif np.isnan(fit.se[~np.isnan(fit.params)]).any():
        notes.append("A standard error is missing where the residuals cannot estimate it.")
    sigma = fit._residual_norm / math.sqrt(df_resid or math.nan)
    lines = [
        f"Residual standard error: {number(sigma)} on {df_resid} degrees of freedom",
        f"  ({rows_note(data)})",
    ]
    if test.df_num or absorbed:
        lines.append(
            f"Multiple R-squared: {number(fit.r2)},  Adjusted R-squared: {number(fit.adj_r2)}"
        )
    if test.df_num and absorbed:
        lines.append(f"Within the factors, R-squared: {number(within_r2)}")
    if test.df_num:
        lines.append(
            f"F-statistic: {number(test.f)} on {test.df_num} and {test.df_den} DF,  "
            f"p-value: {p_value(test.p)}"
        )
    quantiles: Grid | str = ""
    if isinstance(data, ModelData):
        title = "Weighted residuals:" if data.has_weights else "Residuals:"
        quantiles = residual_quantiles(data.weighted(fit.residuals), title)
    coefficients: Grid | str = ""
    if len(fit.params):
        coefficients = coefficient_grid(caption, fit.param_names, fit.params, fit.se, fit.t, fit.p)
    return Summary(
        [
            heading("Least squares", data),
            absorbed,
            quantiles,
            coefficients,
            "\n".join([STAR_LEGEND, *notes] if coefficients else notes),
            "\n".join(lines),
        ]
    )
