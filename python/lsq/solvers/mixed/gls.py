"""Generalised least squares, the step that every mixed model ends with.

The data are B = [Q e]: an orthonormal basis of the weighted X, and the least-squares residual
scaled to length 1. With b = Λu, the variance of e is proportional to V = I + ZΛΛ'Z', and
M = I + Λ'Z'ZΛ. See cpp/mixed/criterion.hpp.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import upper_inverse

# Along a direction with less curvature than this, for a unit diagonal, θ counts as known.
_LEAST_CURVATURE = 1e-6


class Effects(Protocol):
    """Random effects at one value of their covariance."""

    def solve(self, v: Floats, /) -> Floats:
        """M⁻¹v"""

    def scaled(self, v: Floats, /) -> Floats:
        """Λv"""

    def scaled_transposed(self, v: Floats, /) -> Floats:
        """Λ'v"""

    def cross(self, v: Floats, /) -> Floats:
        """Z'v"""


def spherical_modes(effects: Effects, v: Floats) -> Floats:
    """M⁻¹Λ'Z'v: the û of each column of v."""
    return effects.solve(effects.scaled_transposed(effects.cross(v)))


def profiled_criterion(log_determinant: float, triangle: Floats, n_rows: int, reml: bool) -> float:
    """−2 log-likelihood up to a constant, from log |V| and the Cholesky factor of B'V⁻¹B."""
    logs = np.log(triangle.diagonal() ** 2 + 1e-300)
    value = log_determinant + n_rows * logs[-1]
    return float(value + (logs[:-1] - logs[-1]).sum() if reml else value)


class Gls(NamedTuple):
    """The regression of e on Q."""

    coefs: Floats
    root: Floats  # upper triangular; times its transpose it is (Q'V⁻¹Q)⁻¹
    rss: float  # the squared norm of the residual, in V⁻¹

    @classmethod
    def of(cls, triangle: Floats) -> Gls:
        """From the Cholesky factor of B'V⁻¹B."""
        root = upper_inverse(triangle[:-1, :-1])
        return cls(root @ triangle[:-1, -1], root, float(triangle[-1, -1] ** 2))

    @property
    def to_residual(self) -> Floats:
        """The column c for which Bc = e − Qβ̂."""
        return np.append(-self.coefs, 1)[:, None]


class Estimate(NamedTuple):
    """A mixed model at the minimum of its REML or ML criterion."""

    gls: Gls
    criterion: float
    factors: list[Floats]  # each term's Λ
    effects: Floats  # b̂
    residuals: Floats  # e − Qβ̂ − Zb̂
    singular: bool


class Curvature(NamedTuple):
    """What Satterthwaite's approximation needs to know about the variance parameters θ."""

    covariance: Floats  # of θ̂
    slopes: Floats  # by each θ, of the covariance of root⁻¹β̂/σ̂, which is I at the estimate

    @classmethod
    def from_differences(
        cls,
        gls: Gls,
        hessian: Floats,
        steps: Floats,
        above: Sequence[Floats],
        below: Sequence[Floats],
    ) -> Curvature:
        """From the Cholesky factors of B'V⁻¹B on both sides of each θ, `steps` apart."""
        whitener = upper_inverse(gls.root)

        def covariance(triangle: Floats) -> Floats:
            side = Gls.of(triangle)
            root = whitener @ side.root
            return root @ root.T * (side.rss / gls.rss)

        sides = zip(above, below, steps, strict=True)
        slopes = np.array([(covariance(up) - covariance(down)) / step for up, down, step in sides])
        sizes = np.sqrt(np.abs(hessian.diagonal()) + 1e-300)
        values, vectors = np.linalg.eigh(hessian / np.outer(sizes, sizes))
        curved = values > _LEAST_CURVATURE
        vectors = vectors[:, curved] / sizes[:, None]
        return cls(2 * (vectors / values[curved]) @ vectors.T, slopes)

    def df(self, rows: Floats, df_resid: int) -> Floats:
        """2/Var(log v) for the variance v of each row times root⁻¹β̂. σ̂² alone gives `df_resid`.

        The rows have length 1.
        """
        slopes = ((rows @ self.slopes) * rows).sum(axis=2)
        variance = ((self.covariance @ slopes) * slopes).sum(axis=0)
        return np.asarray(2 / (2 / df_resid + variance))
