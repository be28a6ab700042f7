"""Iterative refinement of ridge: steps from a Cholesky factor, and residuals from passes over X.

The factor is that of an approximate Gram matrix, or of one so ill-conditioned that its own solution
has lost digits. The corrected answer is as accurate as the passes, which are in float64.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats
from lsq.linalg.dense import product, row_norms
from lsq.solvers.shrinkage.ridge_design import RidgeDesign

# The normal equations keep about eleven digits up to this condition number.
CONDITION_LIMIT = 1e5
# Past that, the rounding in the passes may cost the coefficients digits that the SVD would keep,
# since it drops exact dependencies. An estimate of their error must stay under this, which past the
# second limit it seldom does. The errors measure half of their estimates, or less.
_COEFFICIENT_ERROR = 1e-10
REFINABLE_LIMIT = 1e9
# The corrections end when one would move the fitted values by less than this share of y. They also
# end when one is over `_SLOW` of the last, which is rounding if it is small, and else a failure.
_TOLERANCE = 1e-14
_SLOW = 0.1
_LARGEST_ROUNDING = 1e-12
# A mean is rounded, so past this many standard deviations only an R factor centres to 13 digits.
_LARGEST_OFFSET = 1e3


class Refined(NamedTuple):
    theta: Floats
    residuals: Floats  # unweighted


class _Correction(NamedTuple):
    """What one round finds. The errors have an entry for each response."""

    solution: Refined
    squared_errors: Floats  # the size of the correction, relative to y
    coefficient_errors: Floats  # what no correction sees, as a norm of θ times the column norms


def can_refine(design: RidgeDesign, l2: float) -> bool:
    """Whether the passes centre X well enough, and no square overflows or underflows."""
    problem = design.problem
    rms = problem.rms
    if not design.dual and (np.abs(problem.columns.origin) > _LARGEST_OFFSET * rms)[rms > 0].any():
        return False
    return 1e-60 < l2 < 1e60 and all(
        ((sizes == 0) | (sizes > 1e-30) & (sizes < 1e30)).all()
        for sizes in (design.column_norms(), rms)
    )


def refinable_limit(design: RidgeDesign) -> float:
    """In single precision, the small singular values may be rounding, which only the SVD drops."""
    is_double = design.problem.columns.X.coarsest_precision <= EPSILON
    return REFINABLE_LIMIT if is_double else CONDITION_LIMIT


def refine(
    design: RidgeDesign, l2: float, factor: _core.Triangle, rhs: Floats, is_rounded: bool
) -> Refined | None:
    """From the factor of A'A + λI and about A'y, or that of AA' + λI and y. None if it fails.

    The Gram matrix of a factor that `is_rounded` has 16-bit entries, and a small condition number.
    """
    corrections = (_dual if design.dual else _primal)(design, l2, factor, rhs)
    if not is_rounded and factor.condition <= CONDITION_LIMIT:
        return next(corrections).solution
    norms = design.column_norms()[:, None]
    last = np.inf
    while True:
        found = next(corrections)
        if not is_rounded:
            sizes = row_norms((norms * found.solution.theta).T)
            if not (found.coefficient_errors <= _COEFFICIENT_ERROR * sizes).all():
                return None
        error = np.sqrt(np.abs(found.squared_errors).max())
        if error <= _TOLERANCE or not error < _SLOW * last:
            return found.solution if error <= _LARGEST_ROUNDING else None
        last = error


def _primal(
    design: RidgeDesign, l2: float, factor: _core.Triangle, rhs: Floats
) -> Iterator[_Correction]:
    problem = design.problem
    projection = problem.projection
    roots = problem.root_weights[:, None]
    y = problem.y if problem.weights is None else problem.y / roots
    sizes = np.square(row_norms(problem.y.T))
    # Each entry of A'r errs by under ε‖a‖‖r‖/10, as its terms have both signs.
    rounding = EPSILON / 10 * factor.condition * np.sqrt(design.order)
    theta = factor.solve_normal(rhs) * (sizes > 0)
    while True:
        if problem.centering_suffices:
            residuals, gradient = _residuals_and_gradient(design, y, theta)
        else:  # X's part along Q goes back in, and the gradient loses what rounding leaves of it
            target = y + product(projection.basis, product(design.along_basis, theta)) / roots
            residuals, gradient = _residuals_and_gradient(design, target, theta)
            gradient -= product(design.along_basis.T, projection.along(residuals * roots))
        squared_residuals = np.maximum(sizes - (theta * (rhs + l2 * theta)).sum(axis=0), 0)
        gradient -= l2 * theta
        step = factor.solve_normal(gradient)
        theta = theta + step
        errors = (gradient * step).sum(axis=0) / np.where(sizes > 0, sizes, 1)
        yield _Correction(Refined(theta, residuals), errors, rounding * np.sqrt(squared_residuals))


def _residuals_and_gradient(design: RidgeDesign, y: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """r = y − (X − center)Dθ and D(X − center)'wr. A dense X is read once for each response."""
    problem = design.problem
    X = problem.columns.X
    center = problem.columns.center
    weights = problem.root_weights if problem.weights is None else problem.weights
    if X.is_sparse or X.is_packed:  # two of their own products take less than one decoding
        residuals = y - X.times(theta * design.d[:, None], center)
        return residuals, X.cross(residuals * weights[:, None], center) * design.d[:, None]
    view = _core.Design((X.core(),), False, center, design.d)
    residuals = np.empty(y.shape, order="F")
    gradients = [
        _core.residual_pass(view, theta[:, k], y[:, k], weights, residuals[:, k])
        for k in range(y.shape[1])
    ]
    return residuals, np.column_stack(gradients)


def _dual(
    design: RidgeDesign, l2: float, factor: _core.Triangle, y: Floats
) -> Iterator[_Correction]:
    """θ = A'α cancels, so θ takes each step beside α, and is never formed from α again.

    That corrects the rounding in the first A'α, except for its part in the null space of A.
    """
    problem = design.problem
    rounding = EPSILON / 3 * row_norms(np.square(design.column_norms())[None])
    # The last step is too small to be worth a pass, unless A magnifies it.
    needs_last_step = factor.condition > CONDITION_LIMIT
    alpha = problem.projection.residuals(factor.solve_normal(y))
    theta = design.cross(alpha)
    while True:
        gap = y - design.times(theta) - l2 * alpha
        step = problem.projection.residuals(factor.solve_normal(gap))
        alpha += step
        if needs_last_step:
            theta += design.cross(step)
        sizes = (y * alpha).sum(axis=0)
        errors = (gap * step).sum(axis=0) / np.where(sizes > 0, sizes, 1)
        residuals = l2 * alpha / problem.root_weights[:, None]
        yield _Correction(Refined(theta, residuals), errors, rounding * row_norms(alpha.T))
        if not needs_last_step:
            theta += design.cross(step)
