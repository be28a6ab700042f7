"""Newton's method for the restricted likelihood of ridge with several blocks of columns.

Each block has its own λ, and the steps are relative changes in the variances 1/λ. Two blocks that
explain the same trend fix only the sum of their variances, so their valley is straight in those.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats, Ints
from lsq.linalg.dense import product, upper_inverse, upper_triangle

_MOST_STEPS = 30
_MOST_HALVINGS = 8
# A step leaves each variance at least this share of what it was.
_LEAST_SHARE = 1e-2
# For a Hessian with a unit diagonal, a curvature under this is rounding.
_LEAST_CURVATURE = 1e-10


class _Point(NamedTuple):
    lams: Floats
    triangle: Floats  # the R factor of [A y; √λ 0]
    criterion: float


class BlockVariances(NamedTuple):
    """Of ‖y − Aθ‖² + Σ λₖ‖θₖ‖², where σ² is known, or else has `df` degrees of freedom."""

    rows: Floats  # [A y]
    sizes: Ints  # the columns of each block
    df: int
    sigma2: float | None

    def descend(self, lams: Floats, least_gain: float) -> Floats:
        """Towards the nearest minimum, until a step promises less than `least_gain` or fails."""
        point = self._at(lams)
        for _ in range(_MOST_STEPS if np.isfinite(point.criterion) else 0):
            slopes, hessian = self._derivatives(point)
            step = _bounded_step(slopes, hessian)
            if not -slopes @ step > least_gain:
                break
            trials = (self._at(point.lams / (1 + step / 2**k)) for k in range(_MOST_HALVINGS))
            lower = next((t for t in trials if -np.inf < t.criterion < point.criterion), None)
            if lower is None:
                break
            point = lower
        return point.lams

    def _at(self, lams: Floats) -> _Point:
        """The criterion is −2 log of the restricted likelihood, up to a constant."""
        roots = np.sqrt(lams).repeat(self.sizes)
        penalty_rows = roots[:, None] * np.eye(len(roots), len(roots) + 1)
        triangle = upper_triangle(np.vstack([self.rows, penalty_rows]))
        with np.errstate(divide="ignore", over="ignore"):
            log_determinant = 2 * np.log(np.abs(triangle.diagonal()[:-1]) / roots).sum()
            rss = triangle[-1, -1] ** 2
            misfit = self.df * np.log(rss) if self.sigma2 is None else rss / self.sigma2
        return _Point(lams, triangle, float(log_determinant + misfit))

    def _derivatives(self, point: _Point) -> tuple[Floats, Floats]:
        """From H = √λ (A'A + λ)⁻¹ √λ, and u = √λ θ̂/σ, whose prior variance is 1."""
        triangle = point.triangle
        root = np.sqrt(point.lams).repeat(self.sizes)[:, None] * upper_inverse(triangle[:-1, :-1])
        sigma = abs(triangle[-1, -1]) / np.sqrt(self.df)
        sigma = sigma if self.sigma2 is None else np.sqrt(self.sigma2)
        u = product(root, triangle[:-1, -1:]) / sigma
        # I − H is what the data determine. Its trace is the effective degrees of freedom.
        seen = np.eye(len(u)) - product(root, root.T)
        starts = np.cumsum(self.sizes) - self.sizes
        squares = np.add.reduceat(np.square(u[:, 0]), starts)
        slopes = np.add.reduceat(seen.diagonal(), starts) - squares
        by_column = seen * (2 * u * u.T - seen)
        hessian = np.add.reduceat(np.add.reduceat(by_column, starts), starts, axis=1)
        if self.sigma2 is None:
            hessian -= np.outer(squares, squares) / self.df
        return slopes, hessian


def _bounded_step(slopes: Floats, hessian: Floats) -> Floats:
    """Newton's step, with negative curvature made positive, and no variance brought to 0.

    A block that the data hardly see has only rounding for its derivatives, and stays as it is.
    """
    units = np.sqrt(np.abs(hessian.diagonal()))
    step = np.zeros(len(slopes))
    moved = np.flatnonzero(units > np.sqrt(_LEAST_CURVATURE))
    scale = np.outer(units[moved], units[moved])
    values, vectors = np.linalg.eigh(hessian[np.ix_(moved, moved)] / scale)
    convex = (vectors * np.maximum(np.abs(values), _LEAST_CURVATURE)) @ vectors.T * scale
    free = np.ones(len(moved), bool)
    while free.any():
        known = convex[np.ix_(free, ~free)] @ step[moved[~free]]
        step[moved[free]] = -np.linalg.solve(
            convex[np.ix_(free, free)], slopes[moved[free]] + known
        )
        lowest = int(np.argmin(np.where(free, step[moved], np.inf)))
        if step[moved[lowest]] >= _LEAST_SHARE - 1:
            break
        step[moved[lowest]] = _LEAST_SHARE - 1
        free[lowest] = False
    return step
