"""Random effects whose covariance G, and the errors' R, are given: dense, sparse or diagonal."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu, spsolve_triangular

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import product, upper_triangle
from lsq.matrix.sparse import is_sparse, sparse_storage
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.runtime.lapack import same_bits
from lsq.solvers.mixed.gls import Gls, spherical_modes

# Cross-products serve while every squared pivot is above this, and so lose at most three digits.
_LEAST_PIVOT = 1e-3


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def _times(a: Any, b: Any) -> Any:
    return a @ b if is_sparse(a) or is_sparse(b) else product(a, b)


def _lower_factor(matrix: Any) -> tuple[Any, Any] | None:
    """L and the order with matrix = L[order] L[order]'; None unless it is positive definite."""
    try:
        if not is_sparse(matrix):
            with same_bits(matrix):
                return np.linalg.cholesky(matrix), np.arange(len(matrix))
        # Without pivoting and in a symmetric order, LU is LDL'.
        options = {"SymmetricMode": True}
        lu = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    pivots = lu.U.diagonal()
    if not ((pivots > 0).all() and np.array_equal(lu.perm_r, lu.perm_c)):
        return None
    return sparse.csr_array(lu.L @ sparse.diags_array(np.sqrt(pivots))), lu.perm_r


def square_root(G: Any) -> Any:
    """Λ with ΛΛ' = G, which may be singular, or the vector of its diagonal."""
    vectors: Any
    if G.ndim == 1:
        values = G
        vectors = sparse.eye_array(len(G), format="csr")
    elif found := _lower_factor(G):
        lower, order = found
        return lower[order]
    else:
        _core.require_memory(32.0 * G.shape[0] ** 2)
        with same_bits(G):
            values, vectors = np.linalg.eigh(_dense(G))
    if values.min() < -1e-8 * values.max():
        raise InputError(
            f"G must be positive semi-definite; it has the eigenvalue {values.min():.3g}"
        )
    return vectors @ sparse.diags_array(np.sqrt(np.maximum(values, 0)), format="csr")


def _gram(A: Any) -> Any:
    """A'A"""
    if not is_sparse(A):
        return _core.Gram.of(_core.Design((_core.dense(A),))).to_array()
    if A.format == "csr" and np.diff(A.indptr).max() <= 1:  # one grouping: no columns meet
        return sparse.diags_array(np.bincount(A.indices, A.data**2, A.shape[1]), format="csc")
    return A.T @ A


def _cholesky(gram: Any, addend: Any = None) -> Callable[[Floats], Floats]:
    """The solver for `gram` plus a matrix, which by default is the identity."""
    matrix = gram + (sparse.eye_array(gram.shape[0]) if addend is None else addend)
    factor = _core.SparseCholesky.of(
        sparse_storage(matrix, "Z").core() if is_sparse(matrix) else matrix
    )
    if factor is None:
        raise InputError("G is so much larger than R that the random effects are not determined")
    return factor.solve


class KnownEffects:
    """Z and Λ, with the rows whitened by L⁻¹, where R = LL'. An R of None is the identity."""

    def __init__(self, Z: Any, root: Any, R: Any = None) -> None:
        self.Z = Z
        self.root = root
        self.R = R
        self._error_factor = None if R is None else _lower_factor(R)
        if R is not None and self._error_factor is None:
            raise InputError("R must be positive definite")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def whiten(self, v: Any, transposed: bool = False) -> Any:
        if self._error_factor is None:
            return v
        lower, order = self._error_factor
        solve: Any = spsolve_triangular if is_sparse(lower) else linalg.solve_triangular
        if transposed:
            return solve(lower.T, _dense(v), lower=False)[order]
        return solve(lower, _dense(v)[np.argsort(order)], lower=True)

    def _prefers_dual(self, A: Any) -> bool:
        n, q = A.shape
        if not is_sparse(A):
            return bool(q > n)
        # Whitening makes A dense, while a column with c entries adds at most c² to R + AA'.
        return is_sparse(self.R) and bool(
            np.square((A != 0).sum(axis=0), dtype=float).sum() < n * q
        )

    @cached_property
    def _solver(self) -> Callable[[Floats], Floats]:
        """With A = ZΛ, it factors M = I + A'R⁻¹A, or else R + AA' for Woodbury's identity."""
        A = _times(self.Z, self.root)
        if not self._prefers_dual(A):
            routes.note("sparse Cholesky")
            return _cholesky(_gram(self.whiten(A)))
        routes.note("sparse Cholesky, dual")
        solve_dual = _cholesky(_gram(A.T), self.R)

        def inverse_times(v: Floats) -> Floats:
            return np.asarray(v - _times(A.T, solve_dual(_times(A, v))))

        def refined(v: Floats) -> Floats:
            """The subtraction loses digits where G dwarfs R, and one correction restores them."""
            u = inverse_times(v)
            image = self.scaled_transposed(self.cross(self.whiten(_times(A, u))))
            return u + inverse_times(v - u - image)

        return refined

    def solve(self, v: Floats) -> Floats:
        return self._solver(v)

    def scaled(self, v: Floats) -> Floats:
        return np.asarray(_times(self.root, v))

    def scaled_transposed(self, v: Floats) -> Floats:
        return np.asarray(_times(self.root.T, v))

    def times(self, b: Floats) -> Floats:
        """Zb, not whitened."""
        return np.asarray(_times(self.Z, b))

    def cross(self, v: Floats) -> Floats:
        return np.asarray(_times(self.Z.T, self.whiten(v, transposed=True)))

    def conditional_variances(self) -> Floats:
        """The diagonal of ΛM⁻¹Λ', from blocks of about 2²² entries."""
        q = self.Z.shape[1]
        variances = np.empty(q)
        width = max(2**22 // max(self.Z.shape), 1)
        for start in range(0, q, width):
            rows = self.scaled_transposed(np.eye(q, min(width, q - start), -start))
            variances[start : start + width] = np.einsum("ij,ij->j", rows, self.solve(rows))
        return variances


def gls_from_cross_products(effects: KnownEffects, cross: Floats) -> tuple[Gls, Floats] | None:
    """The fit and the û of each column of B, from Z'B. None if that would lose digits."""
    projected = effects.scaled_transposed(cross)
    modes = effects.solve(projected)
    found = _lower_factor(np.eye(modes.shape[1]) - product(projected.T, modes))
    if found is None or found[0].diagonal().min() ** 2 < _LEAST_PIVOT:
        return None
    return Gls.of(found[0].T), modes


def gls_from_rows(effects: KnownEffects, B: Floats) -> tuple[Gls, Floats]:
    """The same from B'V⁻¹B = E'E + U'U, where E = B − ZΛU, which has no cancellation."""
    modes = spherical_modes(effects, effects.whiten(B))
    rest = effects.whiten(B - effects.times(effects.scaled(modes)))
    return Gls.of(upper_triangle(np.vstack([rest, modes]))), modes
