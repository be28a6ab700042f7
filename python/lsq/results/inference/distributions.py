"""Tail probabilities that stay finite on the log scale, and false discovery rates."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.inputs.checks import fraction
from lsq.runtime.sharing import map_in_threads, share_count

# Tail probabilities that repay starting a thread: half a millisecond's worth.
_SMALLEST_SHARE = 2000


def t_p_value(t: Any, df: Any) -> Floats:
    """The two-sided p-value."""
    count = share_count(np.size(t), _SMALLEST_SHARE)
    if count == 1:
        p: Floats = 2 * special.stdtr(df, -np.abs(t))
        return p
    parts = np.array_split(np.stack(np.broadcast_arrays(df, -np.abs(t)), axis=-1), count)
    tails: list[Floats] = map_in_threads(
        lambda part: 2 * special.stdtr(part[..., 0], part[..., 1]), parts
    )
    return np.concatenate(tails)


def t_neg_log10_p(t: Floats, df: Any, p: Floats) -> Floats:
    """−log₁₀ of the p-values `p` of `t`, recomputed on the log scale where they underflow."""
    with np.errstate(divide="ignore"):
        result: Floats = 0.0 - np.log10(p)
    tiny = (p < 1e-280) & np.isfinite(t)
    if tiny.any():
        df = np.broadcast_to(df, t.shape)[tiny].astype(float)
        result[tiny] = -_log_far_tail(np.abs(t[tiny]), df) / np.log(10)
    return result


def _log_far_tail(t: Floats, df: Floats) -> Floats:
    """log I_x(a, ½), with a = df/2 and x = df/(df + t²), for t above about 30.

    I_x = xᵃ (1 − x)^(−½) / (a B(a, ½)) · ₂F₁(1, ½; a + 1; −df/t²). Term k of that series is about
    (2k − 1)/t² times the one before it, so a few terms give full precision.
    """
    normal = np.isinf(df)
    df = np.where(normal, 1.0, df)
    a, log_ratio = df / 2, 2 * np.log(t) - np.log(df)
    term, series = np.ones_like(t), np.ones_like(t)
    for k in range(12):
        term *= -(k + 0.5) / (a + 1 + k) * np.exp(-log_ratio)
        series += term
    log_tail = -a * np.logaddexp(0, log_ratio) + 0.5 * np.logaddexp(0, -log_ratio)
    log_tail += np.log(series) - np.log(a) - special.betaln(a, 0.5)
    return np.asarray(np.where(normal, np.log(2) + special.log_ndtr(-t), log_tail))


def t_quantile(level: float, df: Any) -> Any:
    """The half-width, in standard errors, of a two-sided interval."""
    return -special.stdtrit(df, (1 - fraction(level, "level")) / 2)


def f_p_value(f: Any, df_num: Any, df_den: Any) -> Any:
    return special.fdtrc(df_num, df_den, f)


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values. A NaN is not counted as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return q
