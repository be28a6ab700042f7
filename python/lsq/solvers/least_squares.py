"""Weighted least squares: numbers in, plain values out.

The core factors the columns after a shift and an exact scaling, as QR. In the coordinates θ = Rβ
the estimates are uncorrelated with variance σ², so each quantity is a norm or a projection there.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Bools, Floats, Ints
from lsq.linalg.dense import product, reorthogonalized, row_norms
from lsq.matrix.storage import Storage
from lsq.runtime import routes

# How many times the rounding in an alias a contrast may miss it by, and still be estimable.
_ESTIMABLE_MARGIN = 16
# A basis with more rounding than this is formed in double-double. It is what a factor by Cholesky's
# method may have anyway; see cpp/dense/factor.hpp.
_HARMLESS_BASIS_ERROR = 1e-13


@dataclass(slots=True)
class Factorization:
    """See cpp/ols/ols.hpp. `shift`, `scale` and `noise` end with an entry for any y."""

    intercept: bool
    kept: Ints
    shift: Floats
    scale: Floats
    noise: Floats
    triangle: Floats
    inverse: Floats
    aliases: Floats
    by_cholesky: bool

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def n_params(self) -> int:
        return len(self.kept) + len(self.aliases.T)

    @property
    def aliased(self) -> Ints:
        return np.delete(np.arange(self.n_params), self.kept)

    @property
    def r(self) -> Floats:
        return self.triangle[:, : self.rank]

    @property
    def x_shift(self) -> Floats:
        return self.shift[: self.n_params]

    @property
    def x_scale(self) -> Floats:
        return self.scale[: self.n_params]

    def all_columns(self) -> Floats:
        """Q' times every column, the aliased ones included."""
        columns = np.empty((self.rank, self.n_params))
        columns[:, self.kept] = self.r
        columns[:, self.aliased] = self.r @ self.aliases
        return columns

    def design(self, X: Storage, weights: Floats | None = None) -> _core.Design:
        """Rows of X as the factorisation saw them."""
        return _core.Design((X.core(),), self.intercept, self.x_shift, self.x_scale, weights)

    def to_orthonormal(self) -> Floats:
        """The matrix T for which `design` times T is Q."""
        if self.rank == self.n_params:
            return self.inverse.T
        transform = np.zeros((self.n_params, self.rank))
        transform[self.kept] = self.inverse.T
        return transform

    def basis_error(self) -> float:
        """The rounding in a column of Q that is formed as `design` times `to_orthonormal`."""
        terms = self.inverse * row_norms(self.r.T)
        return EPSILON * float(row_norms(terms).max(initial=0))

    def orthonormal_basis(self, X: Storage, weights: Floats | None) -> tuple[Floats, Floats]:
        """Q for the fitted rows, to working precision, and the matrix that takes Q'y to β."""
        design = self.design(X, weights)
        if self.basis_error() <= _HARMLESS_BASIS_ERROR:
            routes.note("plain basis")
            return design.times(self.to_orthonormal()), self.to_params()
        routes.note("refined basis")
        Q, correction = reorthogonalized(_core.exact_product(design, self.to_orthonormal()))
        return Q, product(self.to_params(), correction)

    def to_params(self) -> Floats:
        """The matrix that takes θ to the parameters, with NaN in the rows of aliased ones."""
        transform = self.to_orthonormal() * self.x_scale[:, None]
        transform[:1] -= self.x_shift @ transform
        if self.rank < self.n_params:
            transform[self.aliased] = np.nan
        return transform

    def whiten(self, c: Floats) -> tuple[Floats, Bools]:
        """The rows t with cβ = tθ, and whether each row of c is estimable."""
        shifted = (c - c[:, :1] * self.x_shift) * self.x_scale
        t = shifted[:, self.kept] @ self.inverse.T
        if self.rank == self.n_params:
            return t, np.ones(len(c), bool)
        return t, self.estimable(shifted @ self.null_space(), row_norms(t))

    def null_space(self) -> Floats:
        """One column v per aliased column, with `design` times v = 0."""
        null = np.zeros((self.n_params, self.aliases.shape[1]))
        null[self.kept] = -self.aliases
        null[self.aliased, np.arange(null.shape[1])] = 1
        return null

    def estimable(self, along_null_space: Floats, norms: Floats) -> Bools:
        """A row c = X'u has c v = u'Xv, which is at most ‖u‖ times the rounding in Xv."""
        rounding = self.noise[: self.n_params] @ np.abs(self.null_space())
        allowed = _ESTIMABLE_MARGIN * np.outer(norms, rounding)
        return np.asarray(~(np.abs(along_null_space) > allowed).any(axis=1))


@dataclass(slots=True)
class Solution(Factorization):
    """The fit of one response; see cpp/ols/ols.hpp."""

    params: Floats
    unit_se: Floats
    level: float
    residual_norm: float
    residual_noise: float
    perfect: bool
    residuals: Floats
    leverage: Floats

    def finite_params(self) -> Floats:
        """A copy with 0 for each aliased parameter."""
        return np.where(np.isnan(self.params), 0.0, self.params)

    def effects(self) -> Floats:
        """θ̂ = Q'y for the shifted y, from the refined coefficients."""
        shifted = self.params[self.kept] / self.scale[self.kept]
        if self.intercept:
            shifted[0] = self.level
        return np.asarray(np.einsum("ij,j->i", self.r, shifted))

    def estimate(self, c: Floats) -> Floats:
        """c β̂ for the rows of c, without the cancellation between intercept and slopes."""
        params = self.finite_params()
        if not self.intercept:
            return c @ params
        params[0] = self.level + self.shift[-1]
        shifted: Floats = (c - c[:, :1] * self.x_shift) @ params
        return np.where(c[:, 1:].any(axis=1), shifted, c[:, 0] * self.params[0])


class ManySolutions(NamedTuple):
    """One row per response; see cpp/ols/many.hpp."""

    params: Floats
    unit_se: Floats
    sigma2: Floats
    n_used: Ints
    df_resid: Ints
    extreme_sizes: tuple[float, float]


def _precision(X: Storage, intercept: bool) -> Floats:
    """The relative rounding of each column of [1 X y], or of [X y]. Any y counts as exact."""
    precision = np.zeros(intercept + X.shape[1] + 1)
    precision[int(intercept) : -1] = X.precision
    precision[-1] = EPSILON
    return precision


def _note_route(factorization: Factorization) -> None:
    routes.note("ols by Cholesky" if factorization.by_cholesky else "ols by Householder")


def least_squares(
    X: Storage,
    y: Floats,
    intercept: bool,
    weights: Floats | None = None,
    *,
    with_leverage: bool = False,
) -> Solution:
    """Minimise Σ wᵢ (yᵢ − xᵢ'β)², for positive weights. A NaN or infinity raises `NonFinite`."""
    design = _core.Design((X.core(), _core.dense(y)), intercept, None, None, weights)
    precision = _precision(X, intercept)
    solution = Solution(intercept, **_core.ols(design, precision, with_leverage, None))
    _note_route(solution)
    return solution


def factorize(X: Storage, intercept: bool, weights: Floats | None = None) -> Factorization:
    """The QR factorisation and the rank decision alone, for a design with no response."""
    design = _core.Design((X.core(),), intercept, None, None, weights)
    precision = _precision(X, intercept)[:-1]
    factorization = Factorization(intercept, **_core.factorize(design, precision))
    _note_route(factorization)
    return factorization


def least_squares_many(
    X: Storage, Y: Storage, factorization: Factorization, weights: Floats | None = None
) -> ManySolutions:
    """Fit each column of Y on the rows where it is not NaN."""
    design = _core.Design((X.core(),), factorization.intercept, None, None, weights)
    precision = _precision(X, factorization.intercept)[:-1]
    Q, to_params = factorization.orthonormal_basis(X, weights)
    fits = _core.ols_many(design, precision, Q, to_params, Y.core())
    shared = fits.alone == 0
    if (shared & (fits.rows < len(Q))).any():
        routes.note("responses by downdating")
    if not shared.all():
        routes.note("responses alone")
    sizes = fits.extreme_sizes()
    return ManySolutions(fits.params, fits.unit_se, fits.sigma2, fits.rows, fits.df, sizes)


def least_squares_on_triangle(
    r: Floats, shift: Floats, precision: Floats, intercept: bool
) -> Solution:
    """Fit the rows of the triangle of [1 X y] − `shift`, which is 0 with no intercept."""
    used = slice(0 if intercept else 1, None)
    design = _core.Design((_core.dense(r[:, used]),))
    shift_norms = np.abs(shift * r[0, 0])
    solution = Solution(intercept, **_core.ols(design, precision[used], False, shift_norms[used]))
    routes.note("ols on a triangle")
    if intercept:
        solution.shift = shift
        solution.level = float(solution.params[0])
        solution.params[0] += shift[-1] - shift[:-1] @ solution.finite_params()
        solution.unit_se[0] = row_norms(solution.to_params()[:1])[0]
    return solution
