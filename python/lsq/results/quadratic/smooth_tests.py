"""The test that a smooth term is zero."""

from __future__ import annotations

import math

import numpy as np

from lsq._types import Floats
from lsq.results.inference.distributions import f_p_value


def wald_test(values: Floats, root: Floats, rank: float, df_resid: float) -> tuple[float, float]:
    """F and p for fitted `values` whose posterior covariance is root root' (Wood 2013).

    The Wald form uses only the `rank` best-determined directions, since the penalty has emptied the
    others. A fractional rank mixes the last two, so that the statistic keeps mean r and variance
    2r.
    """
    left, sizes, _ = np.linalg.svd(root, full_matrices=False)
    usable = int(np.count_nonzero(sizes > 1e-12 * sizes.max(initial=0)))
    if usable == 0:
        return math.nan, math.nan
    rank = min(max(rank, 1.0), usable)
    scores, whole = values @ left[:, :usable] / sizes[:usable], int(rank)
    statistics = np.full(2, np.square(scores[:whole]).sum())
    if whole < rank:
        part, (last, next_one) = rank - whole, scores[whole - 1 : whole + 1]
        # The sign of the cross term is arbitrary, so both are used.
        cross = 2 * math.sqrt(part * (1 - part) / 2) * last * next_one
        statistics += part * next_one**2 + np.array([cross, -cross])
    p = f_p_value(np.maximum(statistics, 0) / rank, rank, df_resid)
    return float(statistics.mean() / rank), float(p.mean())
