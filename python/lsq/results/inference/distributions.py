"""Tail probabilities that stay finite on the log scale, and false discovery rates."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lsq import _core
from lsq._types import Floats
from lsq.inputs.checks import fraction

# A p-value under this is near enough to underflow to have lost digits.
_SMALLEST_EXACT_P = 1e-280


def _log_t_tails(t: Any, df: Any) -> Floats:
    t = np.asarray(t, np.float64)
    df = np.asarray(df, np.float64)
    if df.ndim:
        t, df = np.broadcast_arrays(t, df)
    return _core.log_t_tails(t.ravel(), df.ravel()).reshape(t.shape)


def t_p_value(t: Any, df: Any) -> Floats:
    """The two-sided p-value."""
    return np.exp(_log_t_tails(t, df))


def t_neg_log10_p(t: Floats, df: Any, p: Floats) -> Floats:
    """−log₁₀ of the p-values `p` of `t`, recomputed on the log scale where they underflow."""
    with np.errstate(divide="ignore"):
        result: Floats = 0.0 - np.log10(p)
    tiny = p < _SMALLEST_EXACT_P
    if tiny.any():
        result[tiny] = -_log_t_tails(t[tiny], np.broadcast_to(df, t.shape)[tiny]) / np.log(10)
    return result


def t_quantile(level: float, df: Any) -> Any:
    """The half-width, in standard errors, of a two-sided interval."""
    return -special.stdtrit(df, (1 - fraction(level, "level")) / 2)


def f_p_value(f: Any, df_num: Any, df_den: Any) -> Any:
    """With infinite `df_den`, f times `df_num` is χ²."""
    if np.ndim(df_den) == 0 and df_den == np.inf:
        return special.chdtrc(df_num, f * df_num)
    return special.fdtrc(df_num, df_den, f)


def f_quantile(level: float, df_num: int, df_den: float) -> float:
    if df_den == np.inf:
        return float(special.chdtri(df_num, 1 - fraction(level, "level"))) / df_num
    return float(special.fdtri(df_num, df_den, fraction(level, "level")))


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values. A NaN is not counted as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return q
