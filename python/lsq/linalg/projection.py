"""Taking the intercept and other unpenalised columns out of a regression."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.linalg.dense import product, reorthogonalized, row_norms, upper_inverse, upper_triangle
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage, Storage


class Projection(NamedTuple):
    """An orthonormal basis Q = √w U T for the unpenalised columns U.

    U is the intercept, if there is one, and then the other columns less their `shift`. A column
    that earlier ones explain has a row of zeros in T.
    """

    basis: Floats  # Q
    to_coefs: Floats  # T, which takes Q'y to the least-squares coefficients of U
    shift: Floats

    @classmethod
    def of(cls, columns: Storage, intercept: bool, weights: Floats | None = None) -> Projection:
        n, count = columns.shape
        if count == 0:
            ones = np.ones((n, int(intercept)))
            if weights is not None:
                ones *= np.sqrt(weights)[:, None]
            norm = row_norms(ones.T)
            ones /= norm
            return cls(ones, np.diag(1 / norm), np.zeros(0))
        factor = RFactor.of([columns, DenseStorage(np.zeros((n, 0)))], weights, condition_limit=0)
        factor = factor if intercept else factor.unshifted()
        chosen = slice(0 if intercept else 1, None)
        design = _core.Design((columns.core(),), intercept, factor.shift[chosen], weights=weights)
        to_coefs = _orthonormalizer(factor.r[:, chosen], factor.noise()[chosen])
        return cls._from_first_guess(design.times(to_coefs), to_coefs, factor.shift[1:])

    @classmethod
    def of_rows(cls, rows: Floats, noise: Floats, shift: Floats) -> Projection:
        """From √w U itself, and a bound on the error in each of its columns."""
        to_coefs = _orthonormalizer(rows, noise)
        return cls._from_first_guess(product(rows, to_coefs), to_coefs, shift)

    @classmethod
    def _from_first_guess(cls, basis: Floats, to_coefs: Floats, shift: Floats) -> Projection:
        if basis.shape[1] == 0:
            return cls(basis, to_coefs, shift)
        basis, correction = reorthogonalized(basis)
        return cls(basis, to_coefs @ correction, shift)

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    @property
    def redundant(self) -> Ints:
        """The columns of U, counting the intercept, that earlier ones explain."""
        return np.flatnonzero(~self.to_coefs.any(axis=1))

    def along(self, v: Floats) -> Floats:
        """Q'v"""
        return product(self.basis.T, v)

    def residuals(self, v: Floats) -> Floats:
        """(I − QQ')v"""
        fitted = product(self.basis, self.along(v))
        return np.subtract(v, fitted, out=fitted)

    def exact_residuals(self, v: Floats) -> Floats:
        """(I − QQ')v, orthogonal to Q however small it is, and 0 where it is only rounding."""
        residuals = self.residuals(self.residuals(v))
        residuals[:, row_norms(residuals.T) <= 16 * EPSILON * row_norms(v.T)] = 0
        return residuals


def _orthonormalizer(rows: Floats, noise: Floats) -> Floats:
    """T for which `rows` times T is nearly orthonormal, by the rank rule of least squares."""
    if rows.shape[1] == 0:
        return np.zeros((0, 0))
    # Columns of unit norm keep the decision clear of overflow.
    norms = row_norms(rows.T)
    norms = np.where(norms > 0, norms, 1)
    kept, triangle = _core.echelon(upper_triangle(rows / norms), noise / norms)
    to_coefs = np.zeros((rows.shape[1], len(kept)))
    to_coefs[kept] = upper_inverse(triangle[:, kept]) / norms[kept, None]
    return to_coefs
