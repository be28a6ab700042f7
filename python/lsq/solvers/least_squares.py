"""The factorisation behind a least-squares fit, and the linear algebra that inference needs.

The core factors the columns after a shift and an exact scaling, as QR. In the coordinates θ = Rβ
the estimates are uncorrelated with variance σ², so each quantity is a norm or a projection there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Bools, Floats, Ints
from lsq.inputs.digest import Digest
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage

# How many times the rounding in an alias a contrast may miss it by, and still be estimable.
_ESTIMABLE_MARGIN = 16


class Solution(NamedTuple):
    """See `Ols` in cpp/ols/ols.hpp. `shift`, `scale` and `noise` end with an entry for y."""

    kept: Ints
    shift: Floats
    scale: Floats
    noise: Floats
    triangle: Floats
    inverse: Floats
    aliases: Floats
    params: Floats
    unit_se: Floats
    level: float
    residual_norm: float
    perfect: bool
    residuals: Floats
    leverage: Floats

    @property
    def aliased(self) -> Ints:
        return np.isnan(self.params).nonzero()[0]

    def finite_params(self) -> Floats:
        """A copy with 0 for each aliased parameter."""
        return np.where(np.isnan(self.params), 0.0, self.params)

    @property
    def r(self) -> Floats:
        return self.triangle[:, :-1]

    def all_columns(self) -> Floats:
        """Q' times every column, the aliased ones included."""
        columns = np.empty((len(self.kept), len(self.params)))
        columns[:, self.kept], columns[:, self.aliased] = self.r, self.r @ self.aliases
        return columns

    def effects(self, intercept: bool) -> Floats:
        """θ̂ = Q'y for the shifted y, from the refined coefficients."""
        shifted = self.params[self.kept] / self.scale[self.kept]
        if intercept:
            shifted[0] = self.level
        return np.asarray(np.einsum("ij,j->i", self.r, shifted))

    def design(self, X: Storage, intercept: bool, weights: Floats | None = None) -> _core.Design:
        """Rows of X as the factorisation saw them."""
        return _core.Design((X.core(),), intercept, self.shift[:-1], self.scale[:-1], weights)

    def weighted_design(self, data: ModelData) -> _core.Design:
        return self.design(data.X, data.intercept, data.weights)

    def to_orthonormal(self) -> Floats:
        """The matrix T for which `design` times T is Q."""
        if len(self.kept) == len(self.params):
            return self.inverse.T
        transform = np.zeros((len(self.params), len(self.kept)))
        transform[self.kept] = self.inverse.T
        return transform

    def basis(self, data: ModelData) -> Floats:
        """Q, for some or all of the fit's rows."""
        return self.weighted_design(data).times(self.to_orthonormal())

    def to_params(self) -> Floats:
        """The matrix that takes θ to the parameters, with NaN in the rows of aliased ones."""
        transform = self.to_orthonormal() * self.scale[:-1, None]
        transform[:1] -= self.shift[:-1] @ transform
        if len(self.kept) < len(self.params):
            transform[self.aliased] = np.nan
        return transform

    def estimate(self, c: Floats, intercept: bool) -> Floats:
        """c β̂ for the rows of c, without the cancellation between intercept and slopes."""
        params = self.finite_params()
        if not intercept:
            return c @ params
        params[0] = self.level + self.shift[-1]
        shifted: Floats = (c - c[:, :1] * self.shift[:-1]) @ params
        return np.where(c[:, 1:].any(axis=1), shifted, c[:, 0] * self.params[0])

    def whiten(self, c: Floats) -> tuple[Floats, Bools]:
        """The rows t with cβ = tθ, and whether each row of c is estimable."""
        shifted = (c - c[:, :1] * self.shift[:-1]) * self.scale[:-1]
        t = shifted[:, self.kept] @ self.inverse.T
        if self.aliases.shape[1] == 0:
            return t, np.ones(len(c), bool)
        return t, self.estimable(shifted @ self.null_space(), row_norms(t))

    def null_space(self) -> Floats:
        """One column v per aliased column, with `design` times v = 0."""
        null = np.zeros((len(self.params), self.aliases.shape[1]))
        null[self.kept] = -self.aliases
        null[self.aliased, np.arange(null.shape[1])] = 1
        return null

    def estimable(self, along_null_space: Floats, norms: Floats) -> Bools:
        """A row c = X'u has c v = u'Xv, which is at most ‖u‖ times the rounding in Xv."""
        rounding = self.noise[:-1] @ np.abs(self.null_space())
        allowed = _ESTIMABLE_MARGIN * np.outer(norms, rounding)
        return np.asarray(~(np.abs(along_null_space) > allowed).any(axis=1))


def _solve_digest(digest: Digest, intercept: bool) -> Solution:
    """Least squares on the rows of the triangle, whose first column is what the ones became."""
    first = 1 - intercept
    shift = digest.shift * intercept
    r = digest.shifted_to(shift)
    norms = row_norms(r.T)
    precision = digest.precision * (
        1 + np.abs(shift * r[0, 0]) / np.where(norms > 0, norms, np.inf)
    )
    solution = Solution._make(
        _core.ols(_core.Design((_core.dense(r[:, first:]),)), precision[first:], False)
    )
    if not intercept:
        return solution
    solution = solution._replace(shift=shift, level=float(solution.params[0]))
    solution.params[0] += shift[-1] - shift[:-1] @ solution.finite_params()
    solution.unit_se[0] = row_norms(solution.to_params()[:1])[0]
    return solution


def solve(data: ModelData, with_leverage: bool = False) -> Solution:
    if data.digest is not None:
        return _solve_digest(data.digest, data.intercept)
    blocks = (data.X.core(), _core.dense(data.target))
    design = _core.Design(blocks, data.intercept, None, None, data.weights)
    return Solution._make(_core.ols(design, data.precision(data.intercept), with_leverage))
