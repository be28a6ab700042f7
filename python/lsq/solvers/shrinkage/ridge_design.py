"""Ridge in standard form: minimise ‖y − Aθ‖² + λ‖θ‖², with A = (I − QQ') √w (X − center) D.

D is diagonal, and the coefficients of X are β = Dθ.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product, row_norms
from lsq.solvers.shrinkage.problem import Problem


class RidgeDesign:
    """The matrix A, which is never formed. Its smaller Gram matrix has the size `order`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        penalty_scale = problem.scale * np.sqrt(problem.columns.factors)
        self.d = 1 / np.where(problem.varies, penalty_scale, np.inf)
        n, p = problem.shape
        self.dual = p > n  # AA' is the smaller
        self.order = min(n, p)

    def times(self, theta: Floats) -> Floats:
        """Aθ"""
        return self.problem.projection.residuals(self.problem.times(theta * self.d[:, None]))

    def cross(self, v: Floats) -> Floats:
        """A'v, for v orthogonal to Q."""
        result = self.problem.cross(v)
        result *= self.d[:, None]
        return result

    @cached_property
    def along_basis(self) -> Floats:
        """Q'A before the projection."""
        return self.problem.along_basis() * self.d

    def column_norms(self) -> Floats:
        """Before the projection."""
        return self._norms

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray(np.sqrt(self.problem.total_weight) * self.problem.rms * self.d)

    def dominant_columns(self) -> Ints:
        """The few columns, if any, that swamp AA': by ten times all the lesser ones together."""
        norms = self.column_norms()
        # As a rule the total shows that there are none, with no sorting.
        if row_norms(norms[None])[0] >= np.sqrt(self.order // 4 + 0.1) * norms.max():
            return np.zeros(0, np.int64)
        order = np.argsort(norms)
        squares = np.square(np.minimum(norms[order], 1e150))
        lesser = np.append(0, squares.cumsum()[:-1])
        candidates = np.arange(len(norms) - self.order // 4, len(norms))
        swamping = candidates[(squares > 10 * lesser)[candidates]]
        return order[swamping[0] :] if swamping.size else order[:0]

    def view(self) -> _core.Design:
        """A before the projection."""
        columns = self.problem.columns
        return _core.Design(
            (columns.X.core(),), False, columns.center, self.d, self.problem.weights
        )

    def gram(self) -> _core.Gram | None:
        """The smaller Gram matrix before the projection; None if it overflows."""
        columns = self.problem.columns
        try:
            return columns.X.gram(columns.center, self.d, self.problem.weights, by_rows=self.dual)
        except _core.NonFinite:
            return None

    def projection_update(self, gram: _core.Gram, null_eigenvalue: float) -> tuple[Floats, Floats]:
        """U and V for which `gram` + U'V is the Gram matrix of A itself.

        The projection makes AA' singular along Q. It gets `null_eigenvalue` there instead, which
        changes no solution, because y is orthogonal to Q.
        """
        problem = self.problem
        Q = problem.projection.basis
        if not self.dual:
            return -self.along_basis, self.along_basis
        if problem.centering_suffices:
            return Q.T, null_eigenvalue * Q.T
        image = product(gram.to_array(), Q)
        inner = product(Q.T, image) + null_eigenvalue * np.eye(Q.shape[1])
        half = product(Q, inner / 2) - image
        return np.vstack([Q.T, half.T]), np.vstack([half.T, Q.T])
