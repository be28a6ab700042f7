"""The sum of single effects (Wang et al. 2020), fitted to correlations.

Columns and response have unit norm, so X'X is a correlation matrix R and X'y a vector r.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lsq._types import Floats, Ints
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report
from lsq.solvers.finemap_correlations import Correlations

_MOST_SWEEPS = 5000
# The share of y'y that is taken as unexplained where the fit is exact, well above its rounding.
_LEAST_UNEXPLAINED = 1e-8
# The prior variance's likelihood may have several maxima, which a grid of this size brackets.
_GRID_POINTS = 10
# One start of that search: an effect that explains a tenth of y.
_BROAD_PRIOR = 0.1
# A few members of a set are tried first, since a diffuse set holds most of the columns.
_TRIAL_MEMBERS = 12


class Overexplained(InputError):
    """The effects explain more than the whole variance, so R and r are not of the same data."""

    def __init__(self, columns: Ints) -> None:
        super().__init__("the effects explain more than the whole variance of the response")
        self.columns = columns


class SingleEffects(NamedTuple):
    """The effects whose prior variance is not 0, with a row each."""

    alpha: Floats  # the probability that the effect is in each column
    means: Floats  # its posterior mean, if it is in that column
    variances: Floats  # its posterior variance, which is the same for all columns
    log_bayes_factors: Floats
    sigma2: float
    n_sweeps: int

    def pip(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(0.0 - np.expm1(np.log1p(-self.alpha).sum(axis=0)))

    def coef(self) -> Floats:
        return np.asarray((self.alpha * self.means).sum(axis=0))

    def coef_sd(self) -> Floats:
        each = self.alpha * ((1 - self.alpha) * self.means**2 + self.variances[:, None])
        return np.asarray(np.sqrt(each.sum(axis=0)))


class CredibleSet(NamedTuple):
    effect: int
    members: Ints  # the most probable first
    probability: float
    purity: float  # the least |r| between two members


class _Posterior(NamedTuple):
    alpha: Floats
    shrinkage: float  # v / (v + s²)
    log_bayes_factor: float


def _posterior(z2: Floats, ratio: float) -> _Posterior:
    """Of one effect, from the columns' squared z statistics, at `ratio` = 1 + v / s²."""
    shrinkage = 1 - 1 / ratio
    top = z2.max()
    odds = np.exp((z2 - top) * (shrinkage / 2))
    total = odds.sum()
    log_factor = (shrinkage * top - np.log(ratio)) / 2 + np.log(total / len(z2))
    return _Posterior(odds / total, shrinkage, log_factor)


def _best_posterior(z2: Floats, starts: tuple[float, ...]) -> _Posterior:
    """At the ratio that maximises the likelihood, climbing from 1 and from the `starts`.

    The likelihood rises wherever the mean of z² under α exceeds the ratio, so never past max z².
    The peak nearest 1 stands unless a start beats it. A later peak that is only a little higher is
    tuned to the largest z, which may well be noise.
    """
    gaps = (z2 - z2.max()) / 2

    def rise(ratio: float) -> float:
        odds = np.exp(gaps * (1 - 1 / ratio))
        return float(np.einsum("j,j", odds, z2) / odds.sum() - ratio)

    grid = np.geomspace(1, 1 + 1.01 * z2.max(), _GRID_POINTS)
    rising = np.array([rise(ratio) > 0 for ratio in grid])
    peaks = np.flatnonzero(rising[:-1] & ~rising[1:])
    ratios = [brentq(rise, grid[k], grid[k + 1], rtol=1e-10) for k in peaks]
    first, *others = (_posterior(z2, ratio) for ratio in (ratios if rising[0] else [1.0, *ratios]))
    if others and any(_posterior(z2, s).log_bayes_factor > first.log_bayes_factor for s in starts):
        return max(first, *others, key=lambda posterior: posterior.log_bayes_factor)
    return first


def single_effects(R: Correlations, r: Floats, n: float, count: int, tol: float) -> SingleEffects:
    """Update `count` effects in turn, and then σ², until a sweep gains under `tol` in the bound."""
    alpha, means, products = np.zeros((3, min(count, len(r)), len(r)))
    priors, variances, log_factors = np.zeros((3, len(alpha)))
    sigma2 = 1 / (n - 1)
    bound = -np.inf
    for sweep in range(1, _MOST_SWEEPS + 1):
        residual = r - products.sum(axis=0)
        divergence = uncertainty = 0.0
        for k in range(len(alpha)):
            residual += products[k]
            starts = 1 + _BROAD_PRIOR / sigma2, 1 + priors[k] / sigma2
            alpha[k], shrinkage, log_factors[k] = _best_posterior(residual**2 / sigma2, starts)
            priors[k] = sigma2 * shrinkage / (1 - shrinkage)
            means[k] = shrinkage * residual
            variances[k] = shrinkage * sigma2
            b = alpha[k] * means[k]
            products[k] = R.times(b) if shrinkage else 0
            square = (b * means[k]).sum() + variances[k]
            divergence += ((b * residual).sum() - square / 2) / sigma2 - log_factors[k]
            uncertainty += square - (b * products[k]).sum()
            residual -= products[k]
        unexplained = 1 - ((alpha * means).sum(axis=0) * (r + residual)).sum() + uncertainty
        if unexplained < -_LEAST_UNEXPLAINED:
            raise Overexplained(alpha[variances > 0].argmax(axis=1))
        previous = bound
        bound = -(n * np.log(sigma2) + unexplained / sigma2) / 2 - divergence
        if bound - previous < tol:
            kept = np.argsort(-log_factors, kind="stable")[: np.count_nonzero(variances)]
            return SingleEffects(
                alpha[kept], means[kept], variances[kept], log_factors[kept], sigma2, sweep
            )
        sigma2 = max(unexplained, _LEAST_UNEXPLAINED) / n
        report("fine-mapping", min(1.0, tol / (bound - previous)) ** 0.25)
    raise RuntimeError(f"fine-mapping did not converge in {_MOST_SWEEPS} sweeps; raise tol")


def credible_sets(
    effects: SingleEffects, R: Correlations, level: float, least_purity: float
) -> list[CredibleSet]:
    """For each effect the fewest columns that hold `level`, if they are pure enough and new."""
    found: dict[frozenset[int], CredibleSet] = {}
    for effect, alpha in enumerate(effects.alpha):
        order = np.argsort(-alpha, kind="stable")
        members = order[: np.searchsorted(np.cumsum(alpha[order]), level) + 1]
        trial = members[:: 1 + len(members) // _TRIAL_MEMBERS]
        purity = np.abs(R.block(trial)).min()
        if purity >= least_purity and len(trial) < len(members):
            purity = np.abs(R.block(members)).min()
        if purity >= least_purity:
            credible = CredibleSet(effect, members, float(alpha[members].sum()), float(purity))
            found.setdefault(frozenset(members.tolist()), credible)
    return list(found.values())
