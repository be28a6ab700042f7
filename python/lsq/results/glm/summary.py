"""The summary of a generalised linear fit, laid out as R's."""

from __future__ import annotations

import math
from typing import NamedTuple

from scipy import special

from lsq.inputs.family_data import FamilyData
from lsq.report.summary import STAR_LEGEND, Summary, aligned, listing, number
from lsq.report.tables import coefficient_grid, heading, rows_note
from lsq.results.inference.wald import WaldTests
from lsq.solvers.glm.problem import GlmSolution

# Overdispersion is pointed out if it would widen the standard errors by a tenth, and is not chance.
_NOTABLE_DISPERSION = 1.1**2
_NOTABLE_P = 1e-3
_Z_HEADINGS = {"t value": "z value", "Pr(>|t|)": "Pr(>|z|)"}


class Goodness(NamedTuple):
    null_deviance: float
    df_null: int
    df_resid: int
    aic: float
    dispersion: float


def summarize(
    fit: WaldTests, read: FamilyData, found: GlmSolution, goodness: Goodness, firth: bool
) -> Summary:
    family = found.problem.family
    title = "Logistic regression" if family.name == "binomial" else "Poisson regression"
    lines = [heading(f"{title} by Firth's method" if firth else title, read.data)]
    if read.classes is not None:
        lines.append(
            f"Coefficients are log odds of {read.classes[1]!r} against {read.classes[0]!r}"
        )
    is_robust = fit._covariance.root is not None
    caption = "Coefficients:"
    if is_robust:
        caption = f"Coefficients (standard errors: {fit._covariance.kind}):"
    grid = coefficient_grid(caption, fit.param_names, fit.params, fit.se, fit.t, fit.p)
    columns = {_Z_HEADINGS.get(name, name): cells for name, cells in grid.columns.items()}

    notes = [STAR_LEGEND]
    if fit.aliased:
        notes.append(f"Aliased with earlier columns, so not estimated: {listing(fit.aliased)}")
    if any(map(math.isnan, fit.se[fit._solution.kept])):
        notes.append("A standard error is missing where the residuals cannot estimate it.")
    if firth:
        notes.append("These are Wald tests; lsq.anova gives penalised likelihood ratios.")
    if not is_robust:
        notes.append(f"(Dispersion parameter for {family.name} family taken to be 1)")
        if read.classes is None and _is_overdispersed(goodness):
            notes.append(
                f"Pearson's χ² is {number(goodness.dispersion, 3)} times its degrees of freedom, "
                "so these standard errors are too small; see robust()."
            )
    null, residual = aligned([goodness.null_deviance, round(found.deviance, 8)], 5)
    deviances = [
        f"    Null deviance: {null} on {goodness.df_null} degrees of freedom",
        f"Residual deviance: {residual:>{len(null)}} on {goodness.df_resid} degrees of freedom",
        f"  ({rows_note(read.data)})",
        f"AIC: {goodness.aic:.2f}",
        f"Newton steps: {found.iterations}",
    ]
    return Summary(
        ["\n".join(lines), grid._replace(columns=columns), "\n".join(notes), "\n".join(deviances)]
    )


def _is_overdispersed(goodness: Goodness) -> bool:
    chisq = goodness.dispersion * goodness.df_resid
    is_large = goodness.dispersion > _NOTABLE_DISPERSION
    return is_large and bool(special.chdtrc(goodness.df_resid, chisq) < _NOTABLE_P)
