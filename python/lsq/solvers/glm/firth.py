"""Firth's fit, which maximises the log-likelihood plus ½ log det(X'WX), and is always finite.

With Q the orthonormal basis of √W X and h its leverages, the penalty adds ½ hV′/V to each residual.
Fisher scoring ignores the penalty's curvature and crawls where leverages are large, so each step
solves Newton's equations, by conjugate gradients in the coordinates where X'WX = I.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, upper_inverse
from lsq.matrix.storage import Storage
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.irls import make_problem
from lsq.solvers.glm.problem import GlmSolution, NotConverged, Problem, has_converged, step_size
from lsq.solvers.least_squares import Factorization

_MOST_ITERATIONS = 200
# The criterion is not concave, so steps stay short: this multiple of 1 + |η| at most.
_LONGEST_STEP = 2.0
# The criterion cannot resolve the gain of a step below this size.
_SAFE_SIZE = 1e-4
# Conjugate gradients stop at this share of the right side, so a step gains three digits or more.
_RESIDUAL_SHARE = 1e-3


class _Point(NamedTuple):
    coefs: Floats
    eta: Floats
    r: Floats
    criterion: float  # the deviance less log det(X'WX)


def firth(
    X: Storage,
    y: Floats,
    family: Family,
    intercept: bool = True,
    weights: Floats | None = None,
    offset: Floats | None = None,
) -> GlmSolution:
    """The solution's deviance has no penalty, and its factorisation is that of √W X."""
    given = make_problem(X, y, family, intercept, weights, offset)
    problem = given.well_conditioned()
    point, iterations = _minimize(problem, problem.start())
    return given.solution_from(problem.solution(point.coefs, point.eta, point.r, iterations))


def augmented_information(found: GlmSolution) -> Factorization:
    """The factorisation behind the standard errors of Firth's fit, as in R's logistf.

    The fit is the plain one of data with h/2 more events in each row, and for the binomial family
    h/2 more failures, which add h to the row's trials.
    """
    problem = found.problem
    if problem.family.name != "binomial":
        return found.factorization
    added = found.leverage() * problem.family.variance(found.eta)
    return problem.factorization(problem.triangle(found.working_weights() + added))


def penalized_ratio(problem: Problem, smaller: Floats) -> float:
    """The rise in the criterion when η is confined to the span of the columns `smaller`.

    Both sides have the penalty of the whole problem, as in Heinze and Schemper's test. The columns
    must be independent, and lie in the problem's span.
    """
    problem = problem.well_conditioned()
    whole = _minimize(problem, problem.start())[0]
    if smaller.shape[1] == 0:
        return _evaluate(problem, 0 * whole.coefs).criterion - whole.criterion
    inverse = problem.base.inverse
    columns = problem.weighted(smaller.T).T
    span = inverse.T @ (inverse @ problem.design().cross(columns))
    basis = np.linalg.qr(problem.base.r @ span)[0]
    start = inverse.T @ (basis @ (problem.base.r @ problem.start() @ basis))
    return _minimize(problem, start, span)[0].criterion - whole.criterion


def _evaluate(problem: Problem, coefs: Floats) -> _Point:
    eta = problem.eta(coefs)
    r = problem.triangle(problem.weighted(problem.family.variance(eta)))
    with np.errstate(divide="ignore"):
        log_det = 2 * float(np.log(np.abs(r.diagonal())).sum())
    return _Point(coefs, eta, r, problem.deviance(eta) - log_det)


def _minimize(problem: Problem, start: Floats, span: Floats | None = None) -> tuple[_Point, int]:
    """A local minimum, over all coefficients or over the combinations of the columns of `span`."""
    point = _evaluate(problem, start)
    last_size = np.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        model = _QuadraticModel(problem, point, span)
        step = model.solve(model.gradient)[0]
        size = step_size(problem.times(step), point.eta)
        if has_converged(size, last_size):
            # A symmetry of the data can lead to a saddle, which a vector without it shows.
            step_out, convex = model.solve(np.cos(np.arange(len(model.gradient))))
            if convex:
                return _evaluate(problem, point.coefs + step), iteration
            step = step_out
            size = step_size(problem.times(step), point.eta)
        last_size = size
        length = min(1.0, _LONGEST_STEP / size)
        trial = _evaluate(problem, point.coefs + length * step)
        while trial.criterion > point.criterion and length * size > _SAFE_SIZE:
            length /= 2
            trial = _evaluate(problem, point.coefs + length * step)
        point = trial
    raise NotConverged("Firth's fit did not converge; rescale or remove extreme rows")


class _QuadraticModel:
    """The criterion near a point, in coordinates where X'WX = I."""

    def __init__(self, problem: Problem, point: _Point, span: Floats | None) -> None:
        family = problem.family
        eta = point.eta
        inverse = upper_inverse(point.r)
        self._problem = problem
        self._to_coefs = inverse if span is None else inverse @ np.linalg.qr(point.r @ span)[0]
        self._Q = problem.design(problem.weighted(family.variance(eta))).times(inverse)
        self._leverage = np.einsum("ij,ij->i", self._Q, self._Q)
        self._slope, self._curvature = family.variance_slopes(eta)
        adjusted = problem.weighted(family.residuals(problem.y, eta))
        self.gradient = problem.cross(adjusted + self._leverage * self._slope / 2) @ self._to_coefs

    def _hessian_times(self, v: Floats) -> Floats:
        Q = self._Q
        change = self._problem.times(self._to_coefs @ v)
        information_change = product(Q.T, Q * (self._slope * change)[:, None])
        shared = np.einsum("ij,ij->i", product(Q, information_change), Q)
        by_row = self._leverage * self._curvature * change - self._slope * shared
        return v - self._problem.cross(by_row) @ self._to_coefs / 2

    def solve(self, right_side: Floats) -> tuple[Floats, bool]:
        """Newton's step and True, or else a direction in which the criterion is not convex."""
        step = np.zeros_like(right_side)
        residual = direction = right_side
        squares = residual @ residual
        enough = _RESIDUAL_SHARE**2 * squares
        for _ in range(2 * len(step)):
            if squares <= enough:
                break
            image = self._hessian_times(direction)
            along = direction @ image
            if along <= 0:
                return self._to_coefs @ direction / np.linalg.norm(direction), False
            step = step + squares / along * direction
            residual = residual - squares / along * image
            last_squares = squares
            squares = residual @ residual
            direction = residual + squares / last_squares * direction
        return self._to_coefs @ step, True
