"""The empirical-Bayes prior for variances (Smyth 2004), and its trend (Phipson et al. 2016)."""

from __future__ import annotations

import numpy as np
from scipy import special

from lsq._types import Bools, Floats, Ints
from lsq.runtime.errors import InputError

# As in limma, the trend gains a degree of freedom at each of these numbers of responses.
_TREND_STEPS = (3, 6, 30)


def _trend_basis(covariate: Floats, fitted: Bools) -> Floats:
    """A natural cubic spline, with its knots at quantiles of the `fitted` responses."""
    from scipy.interpolate import CubicSpline

    known = covariate[fitted]
    size = min(1 + sum(len(known) >= step for step in _TREND_STEPS), len(np.unique(known)))
    knots = np.unique(np.quantile(known, np.linspace(0, 1, size)))
    if len(knots) < 2:
        return np.ones((len(covariate), 1))
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(covariate, knots[0], knots[-1])
    return np.asarray(spline(inside) + (covariate - inside)[:, None] * spline(inside, 1))


def variance_prior(
    sigma2: Floats, df: Ints, covariate: Floats | None
) -> tuple[float, float | Floats]:
    """d₀ and s₀², from the mean and variance of log s², which is log s₀² + log F(d, d₀).

    With a `covariate` that mean is a smooth function of it, and s₀² has an entry per response.
    """
    from scipy.optimize import brentq

    varies = sigma2 > 0
    if np.count_nonzero(varies) < 2:
        raise InputError("moderation needs at least two responses with residual variation")
    # As in limma, a floor keeps one tiny variance from dominating the logarithms.
    sigma2 = np.maximum(sigma2[varies], 1e-5 * np.median(sigma2[varies]))
    counts = np.bincount(df[varies])
    distinct = np.flatnonzero(counts)
    bias = np.zeros(len(counts))
    bias[distinct] = special.digamma(distinct / 2) - np.log(distinct / 2)
    unbiased = np.log(sigma2) - bias[df[varies]]
    if covariate is None:
        mean = unbiased.mean()
        variance = unbiased.var(ddof=1)
    else:
        basis = _trend_basis(covariate, varies)
        coefs, _, rank, _ = np.linalg.lstsq(basis[varies], unbiased)
        mean = basis @ coefs
        variance = np.square(unbiased - mean[varies]).sum() / (len(unbiased) - rank)
    excess = variance - np.average(special.polygamma(1, distinct / 2), weights=counts[distinct])
    if excess <= 0:
        return np.inf, float(sigma2.mean()) if covariate is None else np.exp(mean)
    # 1/x < ψ'(x) < 1/x + 1/x² brackets the root.
    bracket = 0.5 / excess, 2 / excess + 2 / np.sqrt(excess)
    half = brentq(lambda x: float(special.zeta(2, x)) - excess, *bracket, xtol=1e-300)
    prior = np.exp(mean + special.digamma(half) - np.log(half))
    return 2 * half, float(prior) if covariate is None else prior
