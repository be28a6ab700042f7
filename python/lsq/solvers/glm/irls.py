"""Maximum likelihood by Newton's method, each step of which is a weighted least-squares fit.

A step δ leaves the residuals w(y − μ) − wV·Xδ, which are orthogonal to X. If δ moves no η by 1,
they have the signs of y − μ, and then no direction can separate the rows. So convergence, which is
measured in η and not in the deviance, proves that the maximum exists. Only rounding could spoil
that proof, where some direction has lost nearly all its weight; there separation is searched for.
"""

from __future__ import annotations

import numpy as np

from lsq._types import Floats, Ints
from lsq.linalg.dense import product, row_norms, upper_inverse
from lsq.matrix.storage import Storage
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.many_rows import refine, sample_rows
from lsq.solvers.glm.problem import (
    LONGEST_STEP,
    TOLERANCE,
    GlmSolution,
    NotConverged,
    Problem,
    descending_length,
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
# The last step of the smallest sample, which must prove a maximum: no η under 100 then moves by 1.
_PROVING_TOLERANCE = 0.01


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
    found = _from_a_sample(X, y, family, intercept, weights, offset, is_final=True)
    if found is not None:
        routes.note("glm from a sample")
        return found
    return _newton(X, make_problem(X, y, family, intercept, weights, offset), TOLERANCE)


def _from_a_sample(
    X: Storage,
    y: Floats,
    family: Family,
    intercept: bool,
    weights: Floats | None,
    offset: Floats | None,
    is_final: bool,
) -> GlmSolution | None:
    """None if the rows are few, or if a sample of them does not lead to the fit."""
    rows = sample_rows(len(y), X.shape[1] + intercept)
    if rows is None or abs(family.sides(y[rows]).sum()) == len(rows):
        return None
    taken = [None if values is None else values[rows] for values in (weights, offset)]
    sample = X.take_rows(rows), y[rows], family, intercept, taken[0], taken[1]
    try:
        start = _from_a_sample(*sample, is_final=False)
        if start is None:
            smallest = make_problem(*sample)
            if smallest.base.rank < smallest.base.n_params or smallest.is_nearly_collinear():
                return None
            start = _newton(sample[0], smallest, _PROVING_TOLERANCE)
    except InputError:
        return None
    return refine(Problem(X, y, family, start.problem.base, weights, offset), start, is_final)


def _newton(X: Storage, given: Problem, tolerance: float) -> GlmSolution:
    """`X` is the problem's, with any aliased columns."""
    problem = given.well_conditioned()
    y = problem.y
    family = problem.family
    offset = problem.offset
    intercept = given.base.intercept
    null_variance = float(
        family.variance(family.link(np.array(np.average(y, weights=problem.weights))))
    )
    sides = family.sides(y)
    coefs = problem.start()
    eta = problem.eta(coefs)
    last_size = np.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        if (sides * (eta if offset is None else eta - offset) > 1).all():
            chief = _chief_columns(given, given.coefs_from(problem, coefs))
            raise Separation(chief, np.arange(len(y)))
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
        if has_converged(size, last_size, tolerance):
            return given.solution_from(problem.solution(coefs + step, eta + change, r, iteration))
        last_size = size
        length = _step_length(problem, eta, change, min(1.0, LONGEST_STEP / size))
        coefs = coefs + length * step
        eta = problem.eta(coefs)
    raise NotConverged("the fit did not converge, as the data are within rounding of separation")


def _chief_columns(problem: Problem, coefs: Floats) -> Ints:
    """The parameters that move η at least a third as much as any other, the largest first."""
    first = int(problem.base.intercept)
    sizes = np.abs(coefs[first:]) * row_norms(problem.base.r[first:, first:].T)
    order = np.argsort(-sizes)
    chief = order[sizes[order] >= sizes.max(initial=0) / 3]
    return np.asarray(problem.base.kept[first + chief])


def _step_length(problem: Problem, eta: Floats, change: Floats, longest: float) -> float:
    return descending_length(lambda t: problem.deviance(eta + t * change), change, longest)
