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

_MOST_ITERATIONS = 200
# The criterion is not concave, so steps stay short: this multiple of 1 + |η| at most.
_LONGEST_STEP = 2.0
# The criterion cannot resolve the gain of a step below this size.
_SAFE_SIZE = 1e-4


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
    problem = make_problem(X, y, family, intercept, weights, offset)
    point, iterations = _minimize(problem, problem.start(), None)
    return problem.solution(point.coefs, point.eta, point.r, iterations)


def _evaluate(problem: Problem, coefs: Floats) -> _Point:
    eta = problem.eta(coefs)
    r = problem.triangle(problem.weighted(problem.family.variance(eta)))
    with np.errstate(divide="ignore"):
        log_det = 2 * float(np.log(np.abs(r.diagonal())).sum())
    return _Point(coefs, eta, r, problem.deviance(eta) - log_det)


def _minimize(problem: Problem, start: Floats, span: Floats | None) -> tuple[_Point, int]:
    """The minimum, over all coefficients or over the combinations of the columns of `span`."""
    point = _evaluate(problem, start)
    last_size = np.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        step = _newton_step(problem, point, span)
        size = step_size(problem.times(step), point.eta)
        if has_converged(size, last_size):
            return _evaluate(problem, point.coefs + step), iteration
        last_size = size
        length = min(1.0, _LONGEST_STEP / size)
        trial = _evaluate(problem, point.coefs + length * step)
        while trial.criterion > point.criterion and length * size > _SAFE_SIZE:
            length /= 2
            trial = _evaluate(problem, point.coefs + length * step)
        point = trial
    raise NotConverged("Firth's fit did not converge; rescale or remove extreme rows")


def _newton_step(problem: Problem, point: _Point, span: Floats | None) -> Floats:
    family, eta = problem.family, point.eta
    inverse = upper_inverse(point.r)
    whitening = inverse if span is None else inverse @ np.linalg.qr(point.r @ span)[0]
    Q = problem.design(problem.weighted(family.variance(eta))).times(inverse)
    leverage = np.einsum("ij,ij->i", Q, Q)
    slope, curvature = family.variance_slopes(eta)

    def hessian_times(v: Floats) -> Floats:
        change = problem.times(whitening @ v)
        mixed = product(Q.T, Q * (slope * change)[:, None])
        shared = np.einsum("ij,ij->i", product(Q, mixed), Q)
        return v - problem.cross(leverage * curvature * change - slope * shared) @ whitening / 2

    adjusted = problem.weighted(family.residuals(problem.y, eta)) + leverage * slope / 2
    gradient = problem.cross(adjusted) @ whitening
    step = np.zeros_like(gradient)
    residual = direction = gradient
    squares = gradient @ gradient
    enough = 1e-6 * squares
    for _ in range(2 * len(gradient)):
        if squares <= enough:
            break
        image = hessian_times(direction)
        along = direction @ image
        if along <= 0:  # the criterion is not convex this way, and the line search decides how far
            step = step + direction
            break
        step = step + squares / along * direction
        residual = residual - squares / along * image
        last_squares, squares = squares, residual @ residual
        direction = residual + squares / last_squares * direction
    return whitening @ step
