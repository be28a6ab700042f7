"""Maximum likelihood by Newton's method, each step of which is a weighted least-squares fit.

A step δ leaves the residuals w(y − μ) − wV·Xδ, which are orthogonal to X. If δ moves no η by 1,
they have the signs of y − μ, and then no direction can separate the rows. So convergence, which is
measured in η and not in the deviance, proves that the maximum exists. Only rounding could spoil
that proof, where some direction has lost nearly all its weight; there separation is searched for.
"""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, upper_inverse
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.problem import (
    LONGEST_STEP,
    GlmSolution,
    NotConverged,
    Problem,
    has_converged,
    step_size,
)
from lsq.solvers.glm.separation import Separation, refuse_separation
from lsq.solvers.least_squares import factorize

_MOST_ITERATIONS = 200
# Separation is searched for once a direction has less than this share of the weight that it has in
# the null model, which is half of float64's digits. Rows under the second share are the candidates.
_COLLAPSED = 1e-8
_EXTREME = 1e-4
# A step that moves η by less than this cannot overshoot, and the deviance may not resolve its gain.
_SAFE_CHANGE = 0.1


def make_problem(
    X: Storage,
    y: Floats,
    family: Family,
    intercept: bool,
    weights: Floats | None = None,
    offset: Floats | None = None,
) -> Problem:
    """Decides the rank, once, on the design with its prior weights."""
    base = factorize(X, intercept, weights)
    if base.rank == 0:
        raise InputError("the model has no intercept, and no column that is not zero")
    return Problem(X, y, family, base, weights, offset)


def irls(
    X: Storage,
    y: Floats,
    family: Family,
    intercept: bool = True,
    weights: Floats | None = None,
    offset: Floats | None = None,
) -> GlmSolution:
    """Minimise the deviance, for positive weights and a y that is not all on one bound.

    Raises `Separation` if there is no minimum, and `NonFinite` for a NaN or infinity in X.
    """
    problem = make_problem(X, y, family, intercept, weights, offset)
    null_variance = float(family.variance(family.link(np.array(np.average(y, weights=weights)))))
    sides = family.sides(y)
    coefs = problem.start()
    eta = problem.eta(coefs)
    last_size = np.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        if (sides * (eta if offset is None else eta - offset) > 1).all():
            raise Separation(problem.base.kept[int(intercept) :], np.arange(len(y)))
        variance = family.variance(eta)
        r = problem.triangle(problem.weighted(variance))
        inverse = upper_inverse(r) if r.diagonal().all() else None
        if inverse is None or (
            np.square(product(problem.base.r, inverse)).sum() * null_variance * _COLLAPSED > 1
        ):
            extreme = (variance < _EXTREME * null_variance) & (sides != 0)
            refuse_separation(X, intercept, sides, extreme)
        if inverse is None:
            break
        step = inverse @ (problem.cross(problem.weighted(family.residuals(y, eta))) @ inverse)
        change = problem.times(step)
        size = step_size(change, eta)
        if has_converged(size, last_size):
            return problem.solution(coefs + step, eta + change, r, iteration)
        last_size = size
        length = _step_length(problem, eta, change, min(1.0, LONGEST_STEP / size))
        coefs = coefs + length * step
        eta = problem.eta(coefs)
    raise NotConverged("the fit did not converge, as the data are within rounding of separation")


def _step_length(problem: Problem, eta: Floats, change: Floats, length: float) -> float:
    """Halves `length` until the deviance does not rise."""
    largest = np.abs(change).max()
    if largest * length > _SAFE_CHANGE:
        allowed = problem.deviance(eta) * (1 + 1e-13)
        while largest * length > _SAFE_CHANGE and problem.deviance(eta + length * change) > allowed:
            length /= 2
    return length
