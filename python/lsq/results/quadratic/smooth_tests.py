"""The test that a smooth term is zero: Wood (2013), Biometrika 100, 221–228."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.results.inference.distributions import f_p_value

# A direction whose standard error is under this share of the largest has no variance but rounding.
_SMALLEST_DIRECTION = 1e-12
# Gauss nodes in each dimension of the tail integral, which then has about five digits.
_NODES = 32


def wald_test(values: Floats, root: Floats, rank: float, df_resid: float) -> tuple[float, float]:
    """F and p for the centred `values` of a smooth, whose posterior covariance is root root'.

    The Wald form uses only the `rank` directions of largest variance, since the penalty has emptied
    the others. A fractional rank r mixes the last two, so that the statistic has mean r and
    variance 2r.
    """
    left, sizes, _ = np.linalg.svd(root, full_matrices=False)
    usable = int(np.count_nonzero(sizes > _SMALLEST_DIRECTION * sizes.max(initial=0)))
    if usable == 0:
        return math.nan, math.nan
    rank = min(max(rank, 1.0), usable)
    whole = int(rank)
    fraction = rank - whole
    scores = values @ left[:, :usable] / sizes[:usable]
    statistic = float(np.square(scores[:whole]).sum())
    if fraction == 0:
        return statistic / rank, float(f_p_value(statistic / rank, rank, df_resid))
    statistic += fraction * scores[whole] ** 2
    # The signs of the directions are arbitrary, so p is the mean over both signs of the cross term.
    cross = math.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
    tails = [fractional_rank_tail(statistic + term, rank, df_resid) for term in (cross, -cross)]
    return float(statistic / rank), float(np.mean(tails))


def fractional_rank_tail(statistic: float, rank: float, df_resid: float) -> float:
    """P(Q > statistic · χ²(df_resid)/df_resid), for Q = χ²(k − 2) + a z₁² + b z₂².

    Here k is `rank` rounded up, and a and b are the eigenvalues of the form that mixes the last two
    directions. Given the direction of the k normal variables, Q is a multiple of χ²(k). So the tail
    is a mean of F tails, over the angle of (z₁, z₂) and their Beta(1, k/2 − 1) share of the squared
    length. All terms are positive, which keeps the digits of a small p.
    """
    count = math.ceil(rank)
    fraction = rank % 1
    a = (1 + fraction + math.sqrt(1 - fraction**2)) / 2
    b = 1 + fraction - a
    angles, angle_weights = _beta_nodes(1)
    pair = b + (a - b) * np.cos(angles * np.pi / 2) ** 2
    shares, share_weights = _beta_nodes(count / 2 - 1)
    multiples = 1 + np.outer(shares, pair - 1)
    tails = f_p_value(max(statistic, 0) / (count * multiples), count, df_resid)
    return min(float(share_weights @ tails @ angle_weights), 1.0)


@cache
def _beta_nodes(b: float) -> tuple[Floats, Floats]:
    """Gauss's nodes and weights for a mean over Beta(1, b), which is uniform for b = 1."""
    if b == 0:  # all the mass is at 1
        return np.ones(1), np.ones(1)
    nodes, weights = special.roots_sh_jacobi(_NODES, b, 1)
    return nodes, weights / weights.sum()
