"""Randomised quantile residuals (Dunn and Smyth 1996), which are normal if the model is right."""

from __future__ import annotations

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.solvers.glm.families import Family

_SMALLEST_TAIL = 1e-300


def quantile_residuals(
    family: Family, y: Floats, eta: Floats, trials: Floats | float, seed: int
) -> Floats:
    """Φ⁻¹ of a uniform draw between P(Y < y) and P(Y ≤ y), for the counts y · `trials`."""
    counts = np.round(y * trials)
    share = np.random.default_rng(seed).random(len(y))
    below, above = _tails(family, counts - 1, eta, trials)
    at_most, more = _tails(family, counts, eta, trials)
    lower = np.maximum(below + share * (at_most - below), _SMALLEST_TAIL)
    upper = np.maximum(above + share * (more - above), _SMALLEST_TAIL)
    return np.where(lower < upper, special.ndtri(lower), -special.ndtri(upper))


def _tails(
    family: Family, counts: Floats, eta: Floats, trials: Floats | float
) -> tuple[Floats, Floats]:
    """P(Y ≤ counts) and P(Y > counts), each to its own precision."""
    mean = family.mean(eta)
    if family.name == "poisson":
        tails = special.pdtr(counts, trials * mean), special.pdtrc(counts, trials * mean)
    else:
        failures = trials - counts
        tails = (
            np.where(failures > 0, special.betainc(failures, counts + 1, family.mean(-eta)), 1.0),
            np.where(failures > 0, special.betainc(counts + 1, failures, mean), 0.0),
        )
    return np.where(counts < 0, 0.0, tails[0]), np.where(counts < 0, 1.0, tails[1])
