"""Profile-likelihood intervals for the standard deviations and correlations of a mixed model.

An interval's ends are the least and the greatest value over all variance parameters whose criterion
lies within a χ²(1) quantile of the minimum. The search runs over the entries of each term's
Cholesky factor and log σ, where every point is a valid model.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from lsq._types import Floats
from lsq.linalg.dense import upper_triangle
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report

# The end of an interval must meet its level of the criterion to this.
_LEVEL_TOLERANCE = 1e-5
# A variance below this share of its scale is on the boundary.
_ZERO = 1e-8
_TRIAL_STEP = 1e-2


class Profile(NamedTuple):
    """`at` takes each term's Λ to log |V| and the Cholesky factor of B'V⁻¹B."""

    at: Callable[[list[Floats]], tuple[float, Floats]]
    factors: list[Floats]  # at the estimate
    to_reported: list[Floats]  # each takes a term's effects to those that the user wrote
    df: int
    reml: bool


class _Region:
    """The parameters: each Λσ/σ̂ by its lower triangle, then log(σ/σ̂), about the estimate."""

    def __init__(self, profile: Profile, cutoff: float) -> None:
        self._profile = profile
        self._cutoff = cutoff
        self._rss = profile.at(profile.factors)[1][-1, -1] ** 2
        lower = [upper_triangle(factor.T).T for factor in profile.factors]
        self._center = np.concatenate([*(L[np.tril_indices(len(L))] for L in lower), [0]])
        self._units = np.ones(len(self._center))
        self._minimum = self._criterion(np.zeros(len(self._center)))
        # One unit of each parameter raises the criterion by about 1.
        trials = _TRIAL_STEP * np.diag(np.maximum(np.abs(self._center), 1))
        rises = [(self._criterion(t) + self._criterion(-t)) / 2 - self._minimum for t in trials]
        self._units = trials.diagonal() / np.sqrt(np.maximum(rises, _TRIAL_STEP**2))

    def unpack(self, x: Floats) -> tuple[list[Floats], float]:
        values = self._center + self._units * x
        factors: list[Floats] = []
        for width in map(len, self._profile.factors):
            factor = np.zeros((width, width))
            factor[np.tril_indices(width)], values = np.split(values, [width * (width + 1) // 2])
            factors.append(factor)
        return factors, float(np.exp(np.clip(values[0], -30, 30)))

    def _criterion(self, x: Floats) -> float:
        factors, sigma = self.unpack(x)
        log_determinant, triangle = self._profile.at([factor / sigma for factor in factors])
        pivots = triangle.diagonal() ** 2
        value = log_determinant + self._profile.df * (
            2 * np.log(sigma) + pivots[-1] / self._rss / sigma**2
        )
        return float(value + (np.log(pivots[:-1]).sum() if self._profile.reml else 0))

    def _slack(self, x: Floats) -> float:
        return self._minimum + self._cutoff - self._criterion(x)

    def extreme(self, quantity: Callable[[Floats], float], sign: int, limit: float) -> float:
        """The greatest (`sign` 1) or least (−1) value in the region. It cannot pass `limit`."""
        size = len(self._center)
        estimate = quantity(np.zeros(size))
        unit = max(
            abs(quantity(step) - estimate) for step in np.vstack([np.eye(size), -np.eye(size)])
        )
        settings: dict[str, Any] = {
            "method": "SLSQP",
            "jac": "3-point",
            "constraints": {"type": "ineq", "fun": self._slack},
            "options": {"ftol": 1e-11, "maxiter": 300},
        }

        def objective(x: Floats) -> float:
            return -sign * (quantity(x) - estimate) / unit

        # Off the estimate, since a variance of 0 has no slope there.
        for start in (np.full(size, 0.3), np.full(size, -0.5), np.cos(np.arange(size))):
            found = optimize.minimize(objective, start / np.sqrt(size), **settings)
            value = quantity(found.x)
            slack = self._slack(found.x)
            if abs(value - limit) < _ZERO * unit and slack > -_LEVEL_TOLERANCE:
                return limit
            if found.success and abs(slack) < _LEVEL_TOLERANCE and sign * (value - estimate) > 0:
                return value
        raise InputError("the likelihood is too flat to give an interval for every variance")


def variance_intervals(profile: Profile, cutoff: float) -> Floats:
    """(lower, upper) for each term's standard deviations and then correlations, and last for σ.

    Standard deviations are in units of σ̂. The correlations follow `np.tril_indices(width, -1)`.
    """
    region = _Region(profile, cutoff)

    def covariance(x: Floats, k: int) -> Floats:
        root = profile.to_reported[k] @ region.unpack(x)[0][k]
        return root @ root.T

    def variance(k: int, i: int, x: Floats) -> float:
        return float(covariance(x, k)[i, i])

    def correlation(k: int, i: int, j: int, x: Floats) -> float:
        block = covariance(x, k)
        return float(block[i, j] / np.sqrt(block[i, i] * block[j, j] + 1e-300))

    def deviation(square: Callable[[Floats], float]) -> Floats:
        return np.sqrt([region.extreme(square, -1, 0), region.extreme(square, 1, np.inf)])

    rows: list[Any] = []
    for k, width in enumerate(map(len, profile.factors)):
        report("profiling variances", k / len(profile.factors))
        own = [deviation(partial(variance, k, i)) for i in range(width)]
        rows += own
        for i, j in np.transpose(np.tril_indices(width, -1)).tolist():
            if own[i][0] == 0 or own[j][0] == 0:  # beside a variance of 0, any correlation fits
                rows.append([-1, 1])
            else:
                rows.append(
                    [region.extreme(partial(correlation, k, i, j), end, end) for end in (-1, 1)]
                )
    return np.array([*rows, deviation(lambda x: region.unpack(x)[1] ** 2)])
