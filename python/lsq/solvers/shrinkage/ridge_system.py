"""Ridge on one problem: A = (I − QQ') √w (X − center) D, with the penalty ‖θ‖² and β = Dθ."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

import numpy as np
from scipy import sparse

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.matrix.sparse import SparseStorage, sparse_storage
from lsq.matrix.storage import Storage
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.problem import Problem

# Cholesky keeps about eleven digits up to here. Past it the spectrum takes over.
_CONDITION_LIMIT = 1e5
# Past this order, conjugate gradients on a sparse X beat forming its Gram matrix.
_LARGEST_SPARSE_GRAM = 3000


def has_sparse_gram(X: Storage) -> TypeGuard[SparseStorage]:
    """Whether scattering products of stored entries is faster. Out of the cache it seldom is."""
    n, p = X.shape
    if not isinstance(X, SparseStorage):
        return False
    return bool(X.stored < n * p * np.interp(min(n, p), [1000, 2500], [0.15, 0.04]))


class Solved(NamedTuple):
    coefs: Floats  # β, one row per response
    triangle: Floats | None  # the Cholesky factor, if one was used
    filler: float = 0.0  # see `RidgeSystem.projection`
    residuals: Floats | None = None  # weighted; the dual form has them as λα, with no pass over X


class RidgeSystem:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.d = 1 / np.where(problem.live, problem.scale * np.sqrt(problem.factors), np.inf)
        n, p = problem.shape
        self.dual = p > n
        self.order = min(n, p)

    def times(self, theta: Floats) -> Floats:
        return self.problem.project(self.problem.times(theta * self.d[:, None]))

    def cross(self, v: Floats) -> Floats:
        """A'v, for v orthogonal to Q."""
        result = self.problem.cross(v)
        result *= self.d[:, None]
        return result

    def design(self) -> _core.Design:
        """A before the projection."""
        sample = self.problem.sample
        return _core.Design((sample.X.core(),), False, self.problem.center, self.d, sample.weights)

    def gram(self) -> _core.Gram | None:
        """AA' or A'A before the projection, whichever is smaller; None if it overflows."""
        X = self.problem.sample.X
        if has_sparse_gram(X):
            return _core.Gram.from_array(self._sparse_gram(X))
        try:
            return _core.Gram.of(self.design().transposed() if self.dual else self.design())
        except _core.NonFinite:
            return None

    def _sparse_gram(self, X: SparseStorage) -> Floats:
        """From A = S − √w m', where S is sparse. Mostly filled columns are centred in S itself."""
        _core.require_memory(24.0 * self.order**2)
        root = self.problem.root_weights
        center = np.zeros(X.shape[1]) if self.problem.center is None else self.problem.center
        filled = X.core().filled()
        implicit = np.where(filled, 0, center)
        if filled.any():
            ones = sparse.csc_array(np.ones((len(root), 1)))
            X = sparse_storage(X.matrix - ones @ sparse.csc_array([center - implicit]), "X")
        weighted = self.problem.sample.weights is not None
        S, m = X.scaled(root if weighted else None, self.d), implicit * self.d
        if not self.dual:
            S, root, m = SparseStorage(S.by_rows()), m, root
        gram = S.core().outer_products()
        mixed = S.times(m[:, None])[:, 0] - 0.5 * np.square(m).sum() * root
        gram -= np.outer(mixed, root)
        gram -= np.outer(root, mixed)
        return gram

    def projection(self, gram: _core.Gram, filler: float) -> tuple[Floats, Floats]:
        """U and V for which G + U'V is the Gram matrix of the projected A.

        The projection makes AA' singular along Q. Adding `filler` · QQ' changes no solution.
        """
        problem, Q = self.problem, self.problem.basis
        if not self.dual:
            along = problem.along_basis() * self.d
            return -along, along
        if problem.centering_suffices:
            return Q.T, filler * Q.T
        image = product(gram.to_array(), Q)
        inner = product(Q.T, image) + filler * np.eye(Q.shape[1])
        half = product(Q, inner / 2) - image
        return np.vstack([Q.T, half.T]), np.vstack([half.T, Q.T])

    def solve(self, lam: float) -> Solved | None:
        """None where Cholesky cannot deliver the digits."""
        problem = self.problem
        if self.order == 0:
            return None
        if lam > 0 and problem.sample.X.is_sparse and self.order > _LARGEST_SPARSE_GRAM:
            theta = self._conjugate_gradients(lam)
            if theta is not None:
                return Solved(theta.T * self.d, None)
        gram = self.gram()
        found = None if gram is None else self.solve_gram(gram, lam)
        if found is None:
            return None
        solution, triangle, filler = found
        if not self.dual:
            return Solved(solution.T * self.d, triangle)
        return Solved(self.cross(solution).T * self.d, triangle, filler, lam * solution)

    def solve_gram(self, gram: _core.Gram, lam: float) -> tuple[Floats, Floats, float] | None:
        """θ, or in the dual form α; the Cholesky factor; and the filler. Uses up `gram`."""
        problem = self.problem
        filler = float(gram.diagonal().sum()) / self.order if self.dual else 0.0
        rhs = problem.y if self.dual else self.cross(problem.y)
        found = gram.solve(*self.projection(gram, filler), lam, rhs, _CONDITION_LIMIT)
        return found and (problem.project(found[0]) if self.dual else found[0], found[1], filler)

    def _conjugate_gradients(self, lam: float) -> Floats | None:
        """On the smaller system, to a residual of 1e-14; None if that is out of reach."""
        from scipy.sparse.linalg import LinearOperator, cg

        def apply(v: Floats) -> Floats:
            v = v.reshape(-1, 1)
            if self.dual:
                return self.times(self.cross(self.problem.project(v))) + lam * v
            return self.cross(self.times(v)) + lam * v

        operator = LinearOperator((self.order, self.order), apply, dtype=np.float64)
        rhs = self.problem.y if self.dual else self.cross(self.problem.y)
        solutions = np.empty_like(rhs)
        for c, b in enumerate(rhs.T):
            report("conjugate gradients", c / rhs.shape[1])
            solutions[:, c], unfinished = cg(operator, b, rtol=1e-14, maxiter=2000)
            if unfinished:
                return None
        return self.cross(self.problem.project(solutions)) if self.dual else solutions
