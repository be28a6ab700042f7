"""Finding z statistics that their correlations contradict.

Each is predicted from all the others, as in Zou et al. (2022). A true effect also departs from its
prediction, so a departure counts only if no believable effect would give it.
"""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import cholesky, product
from lsq.solvers.finemap import CredibleSet, SingleEffects

# The variance that a statistic may have beside what R gives it: some for rounding and missing
# calls, and some for the sampling of R. Set on real linkage; see tests/finemap/test_search.py.
_ROUNDING_VARIANCE = 0.005
_SAMPLING_VARIANCE = 50.0
# In standard deviations. A million statistics that fit pass this once in 500 times.
_LEAST_DEPARTURE = 6.0
# Two opposite effects in variants with r = 0.9 are this many times their own statistics.
_MOST_MASKING = 10.0
# With this much extra variance, a statistic of 5 is as common as one of 4 should be.
_MOST_EXCESS = 0.5


def misfits(R: Floats, z: Floats, n_samples: float) -> Ints | None:
    """The statistics that do not fit, the worst first; None if R is no correlation matrix."""
    ridge = _ROUNDING_VARIANCE + min(_SAMPLING_VARIANCE / n_samples, 0.1)
    factor = cholesky(R, ridge)
    if factor is None:
        return None
    inverse = _core.inverse_transposed(factor)
    precision = np.einsum("ij,ij->j", inverse, inverse)
    # The effect, as a z statistic, that would explain each departure.
    effect = product(inverse.T, product(inverse, z[:, None]))[:, 0]
    predicted = z - effect / precision
    departure = np.abs(effect) / np.sqrt(precision)
    too_large = np.abs(effect) > _MOST_MASKING / 2 * np.abs(z).max()
    mirrored = _MOST_MASKING * np.abs(z + predicted) < np.abs(z - predicted)
    found = np.flatnonzero((departure > _LEAST_DEPARTURE) & (too_large | mirrored))
    return found[np.argsort(-departure[found], kind="stable")]


def fits_better_as_squares(R: Floats, z: Floats) -> bool:
    """Whether R has no negative entry, and its roots predict z from the strongest much better."""
    if R.min() < 0:
        return False
    top = np.abs(z).argmax()
    as_given = np.square(z - R[top] * z[top]).sum()
    as_squares = np.square(np.abs(z) - np.sqrt(R[top]) * abs(z[top])).sum()
    return bool(as_given > 2 * as_squares + _LEAST_DEPARTURE**2)


def panel_artefacts(effects: SingleEffects, sets: list[CredibleSet], n: int, n_panel: int) -> Ints:
    """The leads of the sets that the sampling error of a small panel could have made.

    Effects with statistics z leave about Σz² (1/n_panel − 1/n) of extra variance in the others.
    """
    squares = (effects.alpha * effects.means**2).sum(axis=1) / effects.sigma2
    excess = (np.cumsum(squares) - squares) * (1 / n_panel - 1 / n)
    doubtful = (excess > _MOST_EXCESS) & (squares < _LEAST_DEPARTURE**2 * (1 + excess))
    return np.array([each.members[0] for each in sets if doubtful[each.effect]], np.int64)
