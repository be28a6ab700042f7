"""The singular value decomposition A = U S V', from which ridge at every λ is a rescaling."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats
from lsq.linalg.dense import (
    LEAST_ORDER_TESTED,
    decompose,
    is_graded,
    is_ill_conditioned,
    product,
    row_norms,
)
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_system import RidgeSystem

# The eigenvalues of a Gram matrix serve up to these ratios of largest to smallest. The primal limit
# is lower because its U is implicit, and is only as orthogonal as the ratio allows.
_DUAL_LIMIT, _PRIMAL_LIMIT = 1e6, 1e4
_LARGEST_EXPLICIT = 2_000_000


class Spectrum:
    """Holds the singular values that are not rounding, and the singular vectors of the short side.

    `effects` is U'y. Dropping the others gives the least-squares limit as λ → 0.
    """

    values: Floats
    effects: Floats

    def __init__(self, problem: Problem) -> None:
        self.problem, self.system = problem, RidgeSystem(problem)
        self.left: Floats | None = None
        self.right: Floats | None = None
        n, p = problem.shape
        self._most = min(n - problem.basis.shape[1], int(problem.live.sum()))
        if self._most <= 0:
            self.values, self.right = np.zeros(0), np.zeros((p, 0))
        elif not self._from_gram():
            self._from_rows()
        if self.left is not None:
            self.effects = product(self.left.T, problem.y)
        else:
            self.effects = self.components(self.system.cross(problem.y)) / self.values[:, None]

    def _from_gram(self) -> bool:
        system = self.system
        gram = system.gram()
        if gram is None:
            return False
        _core.require_memory(32.0 * system.order**2)
        limit, products = _DUAL_LIMIT if system.dual else _PRIMAL_LIMIT, gram.to_array()
        u, v = system.projection(gram, 0.0)
        products += product(u.T, v)
        if system.order >= LEAST_ORDER_TESTED and is_ill_conditioned(self._filled(products), limit):
            return False
        squares, vectors = np.linalg.eigh(products)
        squares, vectors = squares[::-1][: self._most], vectors[:, ::-1][:, : self._most]
        if not squares[-1] * limit > max(squares[0], gram.diagonal().max()):
            return False
        self.values = np.sqrt(squares)
        if system.dual:
            self.left = self.problem.project(vectors)
        else:
            self.right = np.asfortranarray(vectors)
        return True

    def _filled(self, products: Floats) -> Floats:
        """With an average eigenvalue in the directions that are known to be null."""
        mean, Q = products.trace() / self._most, self.problem.basis
        if self.system.dual:
            return np.asarray(products + product(mean * Q, Q.T))
        return (
            products if self.problem.live.all() else products + np.diag(mean * ~self.problem.live)
        )

    def _from_rows(self) -> None:
        """Without squaring: on A itself if it is small or graded, and else on its triangle."""
        problem, system = self.problem, self.system
        n, p = problem.shape
        root_weight = np.sqrt(problem.total_weight)
        norms = root_weight * problem.spread * system.d
        stored = root_weight * np.hypot(problem.mean, problem.sd) * system.d
        noise = 64 * EPSILON * norms + problem.sample.X.precision * stored
        if n * p <= _LARGEST_EXPLICIT or n <= 2 * p <= 4 * n or (system.dual and is_graded(norms)):
            _core.require_memory(48.0 * n * p)
            A = problem.project(problem.project(system.design().to_array()))
            self.left, self.values, self.right = decompose(A, noise, self._most)
        elif system.dual:
            triangle, _ = _core.triangle(system.design().transposed(), 0)
            left, values, _ = np.linalg.svd(problem.project(problem.project(triangle.T)))
            rank = min(self._most, int(np.count_nonzero(values > row_norms(noise[None])[0])))
            self.left, self.values = left[:, :rank], values[:rank]
        else:
            self._from_triangle(noise)

    def _from_triangle(self, noise: Floats) -> None:
        problem = self.problem
        u, p = problem.basis.shape[1], problem.shape[1]
        basis = problem.basis / np.where(problem.root_weights > 0, problem.root_weights, 1)[:, None]
        shift = np.append(np.zeros(u), np.zeros(p) if problem.center is None else problem.center)
        blocks = (_core.dense(basis), problem.sample.X.core())
        design = _core.Design(blocks, False, shift, None, problem.sample.weights)
        A = _core.triangle(design, 0)[0][u:, u:] * self.system.d
        _, self.values, self.right = decompose(A, noise, self._most)

    def components(self, theta: Floats) -> Floats:
        """V'θ"""
        if self.right is not None:
            return product(self.right.T, theta)
        assert self.left is not None
        return product(self.left.T, self.system.times(theta)) / self.values[:, None]

    def combine(self, amounts: Floats) -> Floats:
        """V times the columns of `amounts`."""
        if self.right is not None:
            return product(self.right, amounts)
        assert self.left is not None
        return self.system.cross(product(self.left, amounts / self.values[:, None]))

    def directions(self, sizes: Floats) -> Floats:
        """Coefficients of [U X], that fit Q, then each left singular vector times s · size."""
        problem = self.problem
        slopes, basis = (
            self.combine(np.diag(sizes)) * self.system.d[:, None],
            problem.to_unpenalized,
        )
        pull = -product(basis, product(problem.along_basis(), slopes))
        zeros = np.zeros((len(slopes), basis.shape[1]))
        return np.vstack([np.hstack([basis, pull]), np.hstack([zeros, slopes])])

    def row_squares(self, sizes: Floats) -> Floats:
        """The diagonal of V diag(sizes²) V'."""
        if self.right is not None:
            return row_norms(self.right * sizes) ** 2
        assert self.left is not None
        return self.system.design().transposed().row_squares(self.left * (sizes / self.values))

    def removed(self, lams: Floats) -> Floats:
        """λ/(s² + λ): the share of each component that the penalty takes away, by λ."""
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (1 + self.values[:, None] * (self.values[:, None] / lams))

    def gains(self, lams: Floats) -> Floats:
        """s/(s² + λ), by λ."""
        with np.errstate(over="ignore"):
            return 1 / (self.values[:, None] + lams / self.values[:, None])

    def edf(self, lams: Floats) -> Floats:
        """The trace of the hat matrix, unpenalised columns included."""
        shrunk = (self.values[:, None] * self.gains(lams)).sum(axis=0)
        return np.asarray(self.problem.basis.shape[1] + shrunk)

    def coefficients(self, lams: Floats) -> Floats:
        """β by rows: for each λ, every response."""
        amounts = self.gains(lams)[:, :, None] * self.effects[:, None, :]
        beta = self.combine(amounts.reshape(len(self.values), len(lams) * self.effects.shape[1]))
        beta *= self.system.d[:, None]
        return beta.T

    def least_squares_rss(self) -> Floats:
        """By response."""
        if self.left is not None:
            fitted = product(self.left, self.effects)
        else:
            fitted = self.system.times(self.combine(self.effects / self.values[:, None]))
        return np.asarray(np.square(self.problem.y - fitted).sum(axis=0))
