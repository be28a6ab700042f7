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
from lsq.inputs.symmetric import as_array
from lsq.linalg.dense import product
from lsq.matrix.sparse import SparseStorage, is_sparse, sparse_storage
from lsq.matrix.storage import DenseStorage, Storage


def simplest_form(matrix: Any) -> Any:
    """The diagonal, as a vector, of a matrix that has nothing else."""
    if matrix.ndim == 1:
        return matrix
    count = matrix.count_nonzero() if is_sparse(matrix) else np.count_nonzero(matrix)
    return matrix.diagonal() if count == np.count_nonzero(matrix.diagonal()) else matrix


def scaled(Z: Storage, rows: Floats | None, columns: Floats | None) -> Storage:
    """With each row and each column multiplied by its factor."""
    if isinstance(Z, SparseStorage):
        return Z.scaled(rows, columns)
    values = Z.to_array() * (1 if columns is None else columns)
    return DenseStorage(values if rows is None else values * rows[:, None])


def as_matrix(Z: Storage) -> Any:
    return Z.matrix if isinstance(Z, SparseStorage) else Z.to_array()


def _sparse_lu(matrix: Any) -> Any:
    """Without pivoting, in a symmetric order: LDL' for a definite or quasi-definite matrix."""
    options = {"SymmetricMode": True}
    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def _cholesky(matrix: Any) -> tuple[Any, Any] | None:
    """L and the order with matrix = L[order] L[order]'; None unless it is positive definite."""
    try:
        if not is_sparse(matrix):
            return np.linalg.cholesky(matrix), np.arange(len(matrix))
        factors = _sparse_lu(matrix)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    pivots = factors.U.diagonal()
    if not ((pivots > 0).all() and np.array_equal(factors.perm_r, factors.perm_c)):
        return None
    return sparse.csr_array(factors.L @ sparse.diags_array(np.sqrt(pivots))), factors.perm_r


def _root(G: Any) -> Any:
    """Λ with ΛΛ' = G, which may be singular. A diagonal stays a vector."""
    if G.ndim == 2 and (found := _cholesky(G)) is not None:
        return found[0][found[1]]
    values, vectors = G, None
    if G.ndim == 2:
        _core.require_memory(32.0 * G.shape[0] ** 2)
        values, vectors = np.linalg.eigh(as_array(G))
    if values.min() < -1e-8 * values.max():
        raise ValueError(
            f"G must be positive semi-definite; it has the eigenvalue {values.min():.3g}"
        )
    roots = np.sqrt(np.maximum(values, 0))
    return roots if vectors is None else vectors * roots


class KnownEffects:
    """Z and Λ, with the rows whitened by L⁻¹, where R = LL'. An R of None is the identity."""

    def __init__(self, Z: Storage, G: Any, R: Any) -> None:
        self.Z, self.root, self.R = Z, _root(simplest_form(G)), R
        self._factor = None if R is None else _cholesky(R)
        if R is not None and self._factor is None:
            raise ValueError("R must be positive definite")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def whiten(self, v: Any, transposed: bool = False) -> Any:
        if self._factor is None:
            return v
        lower, order = self._factor
        solve: Any = spsolve_triangular if is_sparse(lower) else linalg.solve_triangular
        if transposed:
            return solve(lower.T, as_array(v), lower=False)[order]
        return solve(lower, as_array(v)[np.argsort(order)], lower=True)

    @cached_property
    def _solver(self) -> Callable[[Floats], Floats]:
        (n, q), root = self.Z.shape, self.root
        A = as_matrix(scaled(self.Z, None, root)) if root.ndim == 1 else as_matrix(self.Z) @ root
        if is_sparse(A) and self.R is None:
            Z = sparse_storage(A, "Z")
            if np.bincount(Z.matrix.indices).max(initial=0) <= 1:  # one grouping: M is diagonal
                diagonal = 1 + Z.core().norms()[:, None] ** 2
                return lambda v: v / diagonal
            return _core.SparseCholesky.of_identity_plus(sparse_storage(A.T @ A, "Z").core()).solve
        if is_sparse(A) and is_sparse(self.R):
            # Eliminating the rows of this matrix leaves M, which R⁻¹ would fill in.
            joint = _sparse_lu(sparse.block_array([[-self.R, A], [A.T, sparse.eye_array(q)]]))
            return self._refined(
                lambda v: joint.solve(np.vstack([np.zeros((n, v.shape[1])), v]))[n:]
            )
        A = self.whiten(A)
        design = _core.Design((_core.dense(A),))
        gram = _core.Gram.of(design if q <= n else design.transposed()).to_array()
        factor = linalg.cho_factor(gram + np.eye(len(gram)))
        if q <= n:
            return lambda v: linalg.cho_solve(factor, v)
        return self._refined(lambda v: v - product(A.T, linalg.cho_solve(factor, product(A, v))))

    def _refined(self, solve: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        """A solver that does not factor M itself loses digits where G dwarfs R."""

        def twice(v: Floats) -> Floats:
            u = solve(v)
            return u + solve(
                v - u - self.scaled(self.cross(self.times(self.scaled(u, False))), True)
            )

        return twice

    def solve(self, v: Floats) -> Floats:
        return self._solver(v)

    def scaled(self, v: Floats, transposed: bool) -> Floats:
        if self.root.ndim == 1:
            return np.asarray(self.root[:, None] * v)
        return np.asarray((self.root.T if transposed else self.root) @ v)

    def times(self, b: Floats) -> Floats:
        return np.asarray(self.whiten(self.Z.times(b)))

    def cross(self, v: Floats) -> Floats:
        return self.Z.cross(self.whiten(v, transposed=True))
