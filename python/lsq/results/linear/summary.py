"""The summary of a least-squares fit, laid out as R's."""

from __future__ import annotations

import math

from lsq.inputs.model_data import ModelData
from lsq.report.summary import STAR_LEGEND, Summary, listing, number, p_value
from lsq.report.tables import coefficient_grid, heading, residual_quantiles, rows_note
from lsq.results.linear.fit import OLSFit


def summarize(fit: OLSFit) -> Summary:
    data, covariance, test = fit._data, fit._covariance, fit.overall_test()
    caption = "Coefficients:"
    if covariance.root is not None:
        caption = f"Coefficients (standard errors: {covariance.kind}):"
    notes = []
    if fit.aliased:
        notes.append(f"Aliased with earlier columns, so not estimated: {listing(fit.aliased)}")
    if fit.df_resid == 0:
        notes.append("No residual degrees of freedom are left, so there are no standard errors.")
    elif fit._solution.perfect:
        notes.append("The fit is perfect to rounding, so there are no t statistics or p-values.")
    sigma = fit._solution.residual_norm / math.sqrt(fit.df_resid or math.nan)
    lines = [
        f"Residual standard error: {number(sigma)} on {fit.df_resid} degrees of freedom",
        f"  ({rows_note(data)})",
    ]
    if test.df_num:
        lines += [
            f"Multiple R-squared: {number(fit.r2)},  Adjusted R-squared: {number(fit.adj_r2)}",
            f"F-statistic: {number(test.f)} on {test.df_num} and {test.df_den} DF,  "
            f"p-value: {p_value(test.p)}",
        ]
    weighted = "Weighted residuals:" if data.has_weights else "Residuals:"
    return Summary(
        [
            heading("Least squares", data),
            residual_quantiles(data.weighted(fit.residuals), weighted)
            if isinstance(data, ModelData)
            else "",
            coefficient_grid(caption, fit.param_names, fit.params, fit.se, fit.t, fit.p),
            "\n".join([STAR_LEGEND, *notes]),
            "\n".join(lines),
        ]
    )
