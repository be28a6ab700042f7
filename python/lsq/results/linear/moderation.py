"""The empirical-Bayes prior for many variances (Smyth 2004)."""

from __future__ import annotations

import numpy as np
from scipy import special

from lsq._types import Floats, Ints
from lsq.runtime.errors import InputError


def variance_prior(sigma2: Floats, df: Ints) -> tuple[float, float]:
    """d₀ and s₀², from the mean and variance of log s², which is log s₀² + log F(d, d₀)."""
    from scipy.optimize import brentq

    if len(sigma2) < 2:
        raise InputError("moderation needs at least two responses with residual variation")
    # As in limma, a floor keeps one tiny variance from dominating the logarithms.
    sigma2 = np.maximum(sigma2, 1e-5 * np.median(sigma2))
    distinct, which = np.unique(df / 2, return_inverse=True)
    unbiased = np.log(sigma2) - (special.digamma(distinct) - np.log(distinct))[which]
    excess = unbiased.var(ddof=1) - special.polygamma(1, distinct)[which].mean()
    if excess <= 0:
        return np.inf, float(sigma2.mean())
    # 1/x < ψ'(x) < 1/x + 1/x² brackets the root.
    bracket = 0.5 / excess, 2 / excess + 2 / np.sqrt(excess)
    half = brentq(lambda x: float(special.zeta(2, x)) - excess, *bracket, xtol=1e-300)
    return 2 * half, float(np.exp(unbiased.mean() + special.digamma(half) - np.log(half)))
