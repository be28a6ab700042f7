"""Covariances of the estimates: the classical one and the sandwich estimators."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import product, upper_triangle
from lsq.solvers.least_squares import Solution

# A row this close to leverage 1 fits itself, and its residual is rounding.
LEVERAGE_ONE = 1 - 1e-12


class Covariance(NamedTuple):
    """Cov(θ̂) = σ² M'M, where M is `root`, or the identity if that is None."""

    kind: str
    df: int
    root: Floats | None = None
    # Rows of Q with leverage 1. Nothing estimates the variance of what depends on them.
    unknown: Floats | None = None

    def apply(self, t: Floats) -> Floats:
        """Rows whose products with each other are the covariances of tθ̂, over σ²."""
        if self.root is None:
            return t
        result: Floats = t @ self.root.T
        if self.unknown is not None:
            size = np.abs(t).max(axis=1, keepdims=True)
            result[(np.abs(t @ self.unknown.T) > 1e-7 * size).any(axis=1)] = np.nan
        return result


def sandwich(data: ModelData, solution: Solution, kind: str, groups: Data) -> Covariance:
    one_of(kind, "kind", ("HC0", "HC1", "HC2", "HC3", "cluster"))
    if (kind == "cluster") != (groups is not None):
        raise ValueError('groups= goes with kind="cluster", which needs it')
    n, rank = len(data.y), len(solution.kept)
    if n == rank or solution.perfect:
        raise ValueError("the fit has no residual variation to estimate a covariance from")
    # Row i adds scoreᵢ xᵢ to the gradient, in units of σ.
    sigma = solution.residual_norm / (n - rank) ** 0.5
    scores = data.weighted(data.weighted(solution.residuals / sigma))
    if kind == "cluster":
        return _clustered(data, solution, scores, groups)

    unknown = None
    if kind == "HC1":
        scores = scores * np.sqrt(n / (n - rank))
    elif kind != "HC0":
        room, (alone,) = 1 - solution.leverage, (solution.leverage > LEVERAGE_ONE).nonzero()
        if alone.size:
            room[alone], rows = np.inf, data.take_rows(alone)
            unknown = solution.basis(rows)
        scores = scores / (room if kind == "HC3" else np.sqrt(room))
    meat = solution.design(data.X, data.intercept, np.square(scores))
    triangle, _ = _core.triangle(meat)
    return Covariance(kind, n - rank, triangle @ solution.to_orthonormal(), unknown)


def _clustered(data: ModelData, solution: Solution, scores: Floats, groups: Data) -> Covariance:
    """Scaled by G/(G − 1) · (n − 1)/(n − r), with G − 1 degrees of freedom for tests."""
    codes, count = data.group_codes(groups, "groups")
    if count < 2:
        raise ValueError("groups has one cluster; a cluster-robust covariance needs at least two")
    n, rank = len(data.y), len(solution.kept)
    sums = _core.group_sums(solution.design(data.X, data.intercept), scores, codes, count)
    root = product(sums, solution.to_orthonormal())
    if count > 2 * rank > 0:
        root = upper_triangle(root)
    correction = count / (count - 1) * (n - 1) / (n - rank)
    return Covariance(f"cluster-robust, {count} clusters", count - 1, root * correction**0.5)
