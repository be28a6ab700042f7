"""Choosing one λ from the spectrum of its penalty, by REML or by generalised cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsq._types import Floats

# Beyond these multiples of the squared singular values, λ acts as 0 or as infinity.
_REACH = 1e10
_FINER = np.linspace(-1, 1, 25)


class Components(NamedTuple):
    """A penalised fit keeps s²/(s² + λ) of each effect, and none of `rest`.

    `df` is the number of rows less the unpenalised rank.
    """

    values: Floats
    effects: Floats
    rest: float
    df: int

    def _ratios(self, log_lams: Floats) -> Floats:
        """s²/λ, with one row per λ."""
        return np.asarray(np.exp(np.minimum(2 * np.log(self.values) - log_lams[:, None], 700)))

    def penalized_rss(self, lam: float) -> float:
        removed = lam / (self.values**2 + lam)
        return float(self.rest + removed @ self.effects**2)

    def reml(self, log_lams: Floats, sigma2: float | None) -> Floats:
        """−2 log of the evidence, up to a constant, with σ² known or integrated out."""
        ratios = self._ratios(log_lams)
        misfit = self.rest + (self.effects**2 / (1 + ratios)).sum(axis=1)
        misfit = self.df * np.log(misfit + 1e-300) if sigma2 is None else misfit / sigma2
        return np.asarray(misfit + np.log1p(ratios).sum(axis=1))

    def gcv(self, log_lams: Floats) -> Floats:
        removed = 1 / (1 + self._ratios(log_lams))
        rss = self.rest + np.square(removed * self.effects).sum(axis=1)
        return np.asarray(rss / (self.df - len(self.values) + removed.sum(axis=1)) ** 2)

    def choose(self, method: str, sigma2: float | None = None) -> float:
        if len(self.values) == 0:
            return 1.0
        low, high = 2 * np.log([self.values.min(), self.values.max()]) + np.log(
            [1 / _REACH, _REACH]
        )
        criterion = self.gcv if method == "gcv" else lambda log_lams: self.reml(log_lams, sigma2)
        return float(np.exp(_minimize(criterion, low, min(high, 700))))


def _minimize(criterion: Callable[[Floats], Floats], low: float, high: float) -> float:
    """The global minimum: a grid, two finer ones, and a parabola. Ties go to the smoother fit."""
    count = int(2 * (high - low)) + 2
    grid = high + (low - high) / (count - 1) * np.arange(count)
    for _ in range(3):
        values = criterion(grid)
        best, step = int(np.argmin(values)), grid[1] - grid[0]
        if best in (0, len(grid) - 1):
            return float(grid[best])
        center, (before, here, after) = grid[best], values[best - 1 : best + 2]
        grid = center + step * _FINER
    return float(center + step * (before - after) / (2 * (before - 2 * here + after)))
