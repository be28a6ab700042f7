"""Ridge for a binomial or Poisson response, by Newton's method.

A few λ are solved one by one, in reweighted_cholesky.py. Many are solved at once: each step is then
a weighted ridge problem, for conjugate gradients. In the singular vectors of the design the
unweighted problem is diagonal, so one SVD preconditions every step at every λ.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.linalg.krylov import conjugate_gradients
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.storage import DenseStorage
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.problem import NotConverged, descending_length
from lsq.solvers.glm.separation import Separation
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_cholesky import solve_in_turn
from lsq.solvers.shrinkage.ridge_design import RidgeDesign
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# Past this order, a sparse X is cheaper to multiply by than to decompose.
_LARGEST_SPARSE_SVD = 1000
# With more λ and a larger order than these, conjugate gradients that share their passes cost less.
_MOST_IN_TURN = 16
_LARGEST_ALWAYS_IN_TURN = 64
# So many λ share each pass over X, unless their vectors would have more entries than this.
_LARGEST_BATCH = 16
_BATCH_ENTRIES = 2**21
_MOST_STEPS = 200
# The last step moves no η by more than this share of 1 + |η|, and leaves a far smaller error.
_TOLERANCE = 1e-8
# A step that moves no η by more than this lowers the criterion, as V changes by at most exp|Δη|.
_SAFE_CHANGE = 1.0


class RidgeFits(NamedTuple):
    """One row of `coefs` and one column of the others for each λ."""

    coefs: Floats
    along_basis: Floats  # Q'√w (η − offset)
    errors: Floats  # in the optimality conditions, for unit columns and a null deviance of 1


class ReweightedRidge:
    """√w (η − that of the null model) = Qa + AVt, where V is the identity if there is no SVD."""

    def __init__(self, problem: Problem, decompose: bool = False) -> None:
        assert problem.likelihood is not None
        self.problem = problem
        self._likelihood = problem.likelihood
        self._design = RidgeDesign(problem)
        self._rank = problem.projection.rank
        self._roots = problem.root_weights[:, None]
        self._inverse_roots = 1 / np.where(self._roots > 0, self._roots, np.inf)
        self._null_eta = (self._likelihood.offset + self._likelihood.null_fit)[:, None]
        large_sparse = problem.columns.X.is_sparse and self._design.order > _LARGEST_SPARSE_SVD
        self._decomposes = decompose or not large_sparse

    @cached_property
    def svd(self) -> RidgeSvd | None:
        return RidgeSvd.of(self.problem) if self._decomposes else None

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self.svd.values if self.svd else self._design.column_norms())

    def lam_range(self) -> tuple[float, float]:
        """The λ₂ with 0.01 degrees of freedom, and one where the null model's weights shrink no
        component by over 1%. Without an SVD, a hundredth of the mean stands for the least."""
        squares = self._likelihood.null_variance * np.clip(self._squares, 1e-200, 1e200)
        least = squares[-1] if self.svd else squares.sum() / self._design.order / 100
        return 100 * float(squares.sum()), float(least) / 100

    def predictor(self, lams: Floats) -> LinearPredictor:
        """The solutions at `lams`, in the user's convention."""
        fits = self.solve(lams * self.problem.l2_per_lam)
        return self.problem.response_to(fits.coefs, fits.along_basis)

    def solve(self, l2: Floats) -> RidgeFits:
        are_few = len(l2) <= _MOST_IN_TURN or self._design.order <= _LARGEST_ALWAYS_IN_TURN
        if are_few and self._decomposes and l2.all() and (found := solve_in_turn(self._design, l2)):
            errors = self._errors(found.gradients, found.squares)
            return RidgeFits(found.coefs, found.along_basis, errors)
        if self.svd is None and not l2.all():
            return ReweightedRidge(self.problem, decompose=True).solve(l2)
        points = np.zeros((self._rank + len(self._squares), len(l2)))
        order = np.argsort(-l2)[: np.count_nonzero(l2)]
        size = int(np.clip(_BATCH_ENTRIES // len(self._roots), 1, _LARGEST_BATCH))
        start = np.zeros(len(points))
        errors = np.empty(len(l2))
        for first in range(0, len(order), size):
            batch = order[first : first + size]
            points[:, batch], errors[batch] = self._minimize(l2[batch], start, first / len(order))
            start = points[:, batch[-1]]
        if not l2.all():
            points[:, l2 == 0] = point = self._unpenalized()
            gradient = self._gradient(self._eta(point), point, np.zeros(1))
            errors[l2 == 0] = self._errors(gradient, self._squares)
        routes.note("ridge: reweighted" if self.svd else "ridge: reweighted, with no SVD")
        levels, amounts = np.split(points, [self._rank])
        theta = self.svd.combine(amounts) if self.svd else amounts
        null = self.problem.projection.along(self._roots * self._likelihood.null_fit[:, None])
        return RidgeFits(theta.T * self._design.d, null + levels, errors)

    def _times(self, points: Floats) -> Floats:
        """What `points` add to η."""
        levels, amounts = np.split(points, [self._rank])
        if self.svd and self.svd.left is not None:
            weighted = product(self.svd.left, amounts * self.svd.values[:, None])
        else:
            weighted = self._design.times(self.svd.combine(amounts) if self.svd else amounts)
        weighted += product(self.problem.projection.basis, levels)
        weighted *= self._inverse_roots
        return weighted

    def _cross(self, rows: Floats) -> Floats:
        """The transpose of `_times`, with the weights w."""
        weighted = rows * self._roots
        projection = self.problem.projection
        levels = projection.along(weighted)
        if self.svd and self.svd.left is not None:
            amounts: Floats = product(self.svd.left.T, weighted) * self.svd.values[:, None]
        else:
            amounts = self._design.cross(weighted - product(projection.basis, levels))
            amounts = self.svd.components(amounts) if self.svd else amounts
        return np.vstack([levels, amounts])

    def _eta(self, points: Floats) -> Floats:
        return self._null_eta + self._times(points)

    def _ridges(self, l2: Floats) -> Floats:
        return np.outer(np.arange(self._rank + len(self._squares)) >= self._rank, l2)

    def _gradient(self, eta: Floats, points: Floats, l2: Floats) -> Floats:
        residuals = self._likelihood.family.residuals(self._likelihood.y[:, None], eta)
        return self._cross(residuals) - self._ridges(l2) * points

    def _errors(self, gradient: Floats, squares: Floats) -> Floats:
        norms = np.sqrt(np.append(np.ones(self._rank), np.where(squares, squares, 1)))
        size = self._likelihood.null_variance * self._likelihood.unit
        return np.asarray(np.abs(gradient / norms[:, None]).max(axis=0, initial=0) / size)

    def _minimize(self, l2: Floats, start: Floats, done: float) -> tuple[Floats, Floats]:
        """The solutions, and their errors."""
        points = np.tile(start[:, None], len(l2))
        eta = np.tile(self._eta(start[:, None]), len(l2))
        sizes = np.ones(len(l2))
        for _ in range(_MOST_STEPS):
            report("ridge", done)
            gradient = self._gradient(eta, points, l2)
            live = np.flatnonzero(sizes > _TOLERANCE)
            if live.size == 0:
                return points, self._errors(gradient, self._squares)
            here = eta[:, live]
            # Far from the solution, an accurate step would be wasted.
            accuracy = np.clip(sizes[live], 1e-4, 0.03)
            steps = self._newton_steps(here, gradient[:, live], l2[live], accuracy)
            change = self._times(steps)
            sizes[live] = (np.abs(change) / (1 + np.abs(here))).max(axis=0)
            lengths = self._lengths(here, change, points[:, live], steps, l2[live])
            points[:, live] += lengths * steps
            eta[:, live] += lengths * change
        raise NotConverged(
            "ridge did not converge, as the data are within rounding of separation; raise λ"
        )

    def _newton_steps(self, eta: Floats, gradient: Floats, l2: Floats, accuracy: Floats) -> Floats:
        variance = self._likelihood.family.variance(eta)
        ridges = self._ridges(l2)
        squares = self._squares
        if self.svd is None and self._design.dual and squares.any():
            # Scaling leads θ out of the row space of A, so only outlying columns get it.
            squares = np.maximum(squares, 100 * np.median(squares[squares > 0]))
        mean = np.average(variance, axis=0, weights=self._likelihood.weights)
        diagonal = np.outer(np.append(np.ones(self._rank), squares), mean) + ridges

        def hessian_times(directions: Floats) -> Floats:
            return self._cross(variance * self._times(directions)) + ridges * directions

        # Rounding delays convergence past the order of the system. The next Newton step carries on.
        most_steps = min(10 + 3 * len(gradient), 1000)
        return conjugate_gradients(hessian_times, gradient, diagonal, accuracy, most_steps).x

    def _lengths(
        self, eta: Floats, change: Floats, points: Floats, steps: Floats, l2: Floats
    ) -> Floats:
        """Halves each step until it lowers the criterion."""
        likelihood = self._likelihood

        def criterion(k: int, length: float) -> float:
            amounts = (points[:, k] + length * steps[:, k])[self._rank :]
            moved = eta[:, k] + length * change[:, k]
            deviance = likelihood.family.deviance(likelihood.y, moved, likelihood.weights)
            return float(deviance + l2[k] * np.square(amounts).sum())

        lengths = np.ones(len(l2))
        for k in np.flatnonzero(np.abs(change).max(axis=0) > _SAFE_CHANGE).tolist():
            lengths[k] = descending_length(partial(criterion, k), change[:, k], 1.0)
        return lengths

    def _unpenalized(self) -> Floats:
        """The maximum of the likelihood; of several, the one that ridge tends to."""
        likelihood = self._likelihood
        X = self.problem.columns.X
        if self._design.dual:
            X = DenseStorage(self._times(np.eye(self._rank + len(self._squares))[:, self._rank :]))
        elif not self.problem.varies.all():
            X = X.take_columns(np.flatnonzero(self.problem.varies))
        if likelihood.U.shape[1]:
            X = DenseStorage(np.hstack([likelihood.U.to_array(), X.to_array()]))
        kept = np.flatnonzero(likelihood.weights)
        y, weights, offset = (
            v[kept] for v in (likelihood.y, likelihood.weights, likelihood.offset)
        )
        intercept = self.problem.penalty.intercept
        change = np.zeros_like(self._null_eta)
        try:
            found = irls(X.take_rows(kept), y, likelihood.family, intercept, weights, offset)
        except Separation as error:
            raise InputError(
                f"at λ = 0 the columns predict {len(error.rows)} rows perfectly (separation), so "
                "no estimate is finite; use only λ above 0"
            ) from None
        change[kept] = found.eta[:, None] - self._null_eta[kept]
        squares = np.append(np.ones(self._rank), self._squares)
        return np.asarray(self._cross(change) / squares[:, None])


def ridge_solver(problem: Problem) -> RidgeSvd | ReweightedRidge:
    """What solves `problem` at any number of λ."""
    return RidgeSvd.of(problem) if problem.likelihood is None else ReweightedRidge(problem)
