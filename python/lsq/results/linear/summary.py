"""The summary of a least-squares fit, laid out as R's."""

from __future__ import annotations

import math

from lsq.inputs.model_data import ModelData
from lsq.report.summary import STAR_LEGEND, Grid, Summary, listing, number, p_value
from lsq.report.tables import coefficient_grid, heading, residual_quantiles, rows_note
from lsq.results.inference.hypotheses import FTest
from lsq.results.inference.wald import WaldTests


def summarize(fit: WaldTests, test: FTest, r2: float, adj_r2: float) -> Summary:
    data = fit._data
    solution = fit._solution
    df_resid = fit.n_obs - solution.rank
    caption = "Coefficients:"
    if fit._covariance.root is not None:
        caption = f"Coefficients (standard errors: {fit._covariance.kind}):"
    notes = []
    if fit.aliased:
        notes.append(f"Aliased with earlier columns, so not estimated: {listing(fit.aliased)}")
    if df_resid == 0:
        notes.append("No residual degrees of freedom are left, so there are no standard errors.")
    elif solution.perfect:
        notes.append("The fit is perfect to rounding, so there are no t statistics or p-values.")
    elif any(map(math.isnan, fit.se[solution.kept])):
        notes.append("A standard error is missing where the residuals cannot estimate it.")
    sigma = solution.residual_norm / math.sqrt(df_resid or math.nan)
    lines = [
        f"Residual standard error: {number(sigma)} on {df_resid} degrees of freedom",
        f"  ({rows_note(data)})",
    ]
    if test.df_num:
        lines += [
            f"Multiple R-squared: {number(r2)},  Adjusted R-squared: {number(adj_r2)}",
            f"F-statistic: {number(test.f)} on {test.df_num} and {test.df_den} DF,  "
            f"p-value: {p_value(test.p)}",
        ]
    quantiles: Grid | str = ""
    if isinstance(data, ModelData):
        title = "Weighted residuals:" if data.has_weights else "Residuals:"
        quantiles = residual_quantiles(data.weighted(solution.residuals), title)
    return Summary(
        [
            heading("Least squares", data),
            quantiles,
            coefficient_grid(caption, fit.param_names, fit.params, fit.se, fit.t, fit.p),
            "\n".join([STAR_LEGEND, *notes]),
            "\n".join(lines),
        ]
    )
