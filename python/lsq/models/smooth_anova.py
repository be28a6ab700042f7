"""Approximate F tests for additive models: of their terms, and between fits."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq.models.nesting import require_same_rows
from lsq.report.tables import frame
from lsq.results.inference.distributions import f_p_value
from lsq.results.inference.hypotheses import Wald
from lsq.results.linear.fit import OLSFit
from lsq.results.quadratic.smooth_fit import SmoothFit
from lsq.solvers.least_squares import least_squares

if TYPE_CHECKING:
    import pandas as pd

# Fits whose degrees of freedom differ by less are the same model, as where a smooth became a line.
_LEAST_DF = 1e-3


def smooth_anova(fits: tuple[Any, ...], kind: int | None) -> pd.DataFrame:
    """For fits of which at least one is from `gam` or `spline`."""
    if len(fits) > 1:
        return _compare(fits)
    if kind not in (None, 3):
        raise ValueError("each term of an additive model is tested after all others, as type=3")
    return _by_term(fits[0])


def _by_term(fit: SmoothFit) -> pd.DataFrame:
    """Wald tests in the posterior covariance, with factors coded as they are in the fit."""
    rows = {}
    for term in fit._linear_terms:
        own = np.array(term.columns, np.int64) + fit._data.intercept
        own = own[~np.isnan(fit.params[own])]
        rows[term.name] = [0, 0, np.nan, np.nan]
        if len(own):
            form = Wald(fit._param_root[own])
            f = float(form(fit.params[own])) / form.rank / (fit.sigma2 or np.nan)
            rows[term.name] = [form.rank, form.rank, f, f_p_value(f, form.rank, fit.df_resid)]
    rows |= dict(zip(fit.smooths.index, fit._tests.tolist(), strict=True))
    columns = zip(("edf", "df", "f", "p"), np.array(list(rows.values()), float).T, strict=True)
    return frame(dict(columns), rows)


def _can_reproduce(large: Any, small: Any) -> bool:
    """Whether one model's columns come within the noise of the other's fitted values.

    Spline bases of different sizes are nested only in this sense.
    """
    data = large._data.in_memory()
    fit = least_squares(data.X, data.target - small.residuals, data.intercept, data.weights)
    return bool(fit.residual_norm**2 <= large.sigma2)


def _compare(fits: tuple[Any, ...]) -> pd.DataFrame:
    for fit in fits:
        if isinstance(fit, OLSFit) and fit._covariance.root is None:
            fit._require_same_x()
        elif not isinstance(fit, SmoothFit):
            raise TypeError("an additive model can be compared with another, or with plain ols")
    for i, (before, after) in enumerate(pairwise(fits), start=1):
        require_same_rows(before._data.in_memory(), after._data.in_memory())
        if not (_can_reproduce(after, before) or _can_reproduce(before, after)):
            raise ValueError(f"models {i} and {i + 1} are not nested; compare their aic instead")
    df_resid = np.array([f.df_resid if isinstance(f, OLSFit) else f._comparison_df for f in fits])
    rss = np.array([fit.rss for fit in fits])
    df = -np.diff(df_resid, prepend=np.nan)
    ss = -np.diff(rss, prepend=np.nan)
    largest = fits[np.argmin(df_resid)]
    testable = (np.abs(df) >= _LEAST_DF) & (ss * df >= 0)
    f = ss / np.where(testable, df, np.nan) / (largest.sigma2 or np.nan)
    p = f_p_value(f, np.abs(df), df_resid.min())
    return frame({"df_resid": df_resid, "rss": rss, "df": df, "ss": ss, "f": f, "p": p})
