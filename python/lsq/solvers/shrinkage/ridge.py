"""Ridge at one λ: by Cholesky, refined if need be, and by the SVD where that would lose digits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product
from lsq.runtime import routes
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_design import RidgeDesign
from lsq.solvers.shrinkage.ridge_refinement import (
    CONDITION_LIMIT,
    can_refine,
    refinable_limit,
    refine,
)
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# An R factor serves every λ, so it keeps one digit more than the normal equations of one.
_FACTOR_CONDITION_LIMIT = 1e4


class RidgeSolution(NamedTuple):
    """`coefs` has one row per response. The rest is what the route found on its way."""

    coefs: Floats
    svd: RidgeSvd | None = None
    cholesky: Floats | None = None  # of the smaller Gram matrix plus λI
    null_eigenvalue: float = 0.0  # see `RidgeDesign.projection_update`
    residuals: Floats | None = None


def has_fast_gram(rows: Observations) -> bool:
    """Whether the smaller Gram matrix of X takes much less time than that of a dense array."""
    n, p = rows.X.shape
    if rows.X.is_packed:  # weights on the axis of the sum rule out the integer kernel
        return p > n or rows.weights is None
    return rows.X.is_sparse and rows.X.core().has_fast_gram()


def reduction_limit(rows: Observations, for_folds: bool = False) -> float | None:
    """The condition limit of an R factor to solve on, or None to solve on the rows.

    A factor pays for a tall X, but takes it as dense. So a sparse X keeps its rows unless it is
    narrow, and any X does sooner if its Gram matrix is cheap and no folds would share the factor.
    """
    n, p = rows.X.shape
    others = rows.U.shape[1] + 2
    least_rows = (6 if rows.Y.shape[1] <= p else 2) * (p + others)
    too_wide = (rows.X.is_sparse and p > 200) or (p > 60 and not for_folds and has_fast_gram(rows))
    return None if n < least_rows or others > 2 * p + 32 or too_wide else _FACTOR_CONDITION_LIMIT


def solve_ridge(problem: Problem, lam: float, svd: RidgeSvd | None = None) -> RidgeSolution:
    """The rule that picks among the direct routes. `lam` is λ₂, and `svd` one that is at hand."""
    design = RidgeDesign(problem)
    solution = None
    if svd is None and lam > 0 and design.order > 0:
        solution = _by_cholesky(design, lam)
    if solution is None:
        svd = svd or RidgeSvd.of(problem)
        solution = RidgeSolution(svd.coefficients(np.array([lam])), svd)
    return solution


def ridge_edf(problem: Problem, lam: float, solution: RidgeSolution) -> float:
    """The trace of the hat matrix, unpenalised columns included."""
    cholesky = solution.cholesky
    null_eigenvalue = solution.null_eigenvalue
    is_unfactored = cholesky is None and solution.svd is None
    if is_unfactored and (found := _factor(RidgeDesign(problem), lam, CONDITION_LIMIT)):
        cholesky = found.triangle.to_array()
        null_eigenvalue = found.null_eigenvalue
    if cholesky is None:
        return float((solution.svd or RidgeSvd.of(problem)).edf(np.array([lam]))[0])
    # tr G(G + λI)⁻¹ = order − λ tr (G + λI)⁻¹. Each direction of Q must count as 1 in all.
    trace = len(cholesky) - lam * _core.inverse_diagonal(cholesky).sum()
    return float(trace + problem.projection.rank * lam / (null_eigenvalue + lam))


class _Factor(NamedTuple):
    triangle: _core.Triangle  # of the smaller Gram matrix plus λI
    null_eigenvalue: float


def _factor(design: RidgeDesign, lam: float, condition_limit: float) -> _Factor | None:
    gram = design.gram()
    if gram is None:
        return None
    null_eigenvalue = float(gram.diagonal().mean()) if design.dual else 0.0
    triangle = gram.factor(*design.projection_update(gram, null_eigenvalue), lam, condition_limit)
    return None if triangle is None else _Factor(triangle, null_eigenvalue)


def _by_cholesky(design: RidgeDesign, lam: float) -> RidgeSolution | None:
    """(A'A + λI)θ = A'y, or (AA' + λI)α = y with θ = A'α. None if too few digits survive."""
    problem = design.problem
    if design.dual and (dominant := design.dominant_columns()).size:
        return _beside_dominant_columns(design, dominant, lam)
    found = _factor(design, lam, refinable_limit(design))
    if found is None:
        return None
    triangle, null_eigenvalue = found
    rhs = problem.y if design.dual else design.cross(problem.y)
    if triangle.condition > CONDITION_LIMIT:
        refined = can_refine(design, lam) and refine(design, lam, triangle, rhs, is_rounded=False)
        if not refined:
            return None
        routes.note("ridge: refined Cholesky")
        return RidgeSolution(refined.theta.T * design.d, residuals=refined.residuals)
    routes.note("ridge: Cholesky")
    solution = triangle.solve_normal(rhs)
    if not design.dual:
        return RidgeSolution(solution.T * design.d, cholesky=triangle.to_array())
    alpha = problem.projection.residuals(solution)
    residuals = lam * alpha / problem.root_weights[:, None]  # with no pass over X
    coefs = design.cross(alpha).T * design.d
    return RidgeSolution(coefs, None, triangle.to_array(), null_eigenvalue, residuals)


def _beside_dominant_columns(
    design: RidgeDesign, dominant: Ints, lam: float
) -> RidgeSolution | None:
    """The dual form for the other columns S, and the primal form for the dominant ones B.

    With C = SS' + λI, their θ minimises (y − Bθ)'C⁻¹(y − Bθ) + ‖θ‖², and α = C⁻¹(y − Bθ).
    """
    problem = design.problem
    others = np.setdiff1d(np.arange(problem.shape[1]), dominant)
    norms = design.column_norms()[dominant]
    B = RidgeDesign(problem.restricted_to(dominant)).times(np.diag(1 / norms))  # of unit norm
    B = problem.projection.residuals(B)
    S = RidgeDesign(problem.restricted_to(others))
    found = _factor(S, lam, CONDITION_LIMIT) if S.dual else None
    if found is None:
        return None
    solved = found.triangle.solve_normal(np.hstack([B, problem.y]))
    solved_b, solved_y = np.split(solved, [len(dominant)], axis=1)
    none = B.T[:0, : len(dominant)]
    gram = _core.Gram.from_array(product(B.T, solved_b) + np.diag(norms**-2))
    small = gram.factor(none, none, 0.0, CONDITION_LIMIT)
    if small is None:
        return None
    routes.note("ridge: Cholesky")
    of_dominant = small.solve_normal(product(B.T, solved_y))
    alpha = problem.projection.residuals(solved_y - product(solved_b, of_dominant))
    theta = np.empty((problem.shape[1], alpha.shape[1]))
    theta[dominant] = of_dominant / norms[:, None]
    theta[others] = S.cross(alpha)
    return RidgeSolution(theta.T * design.d)
