"""Ridge at one λ: by conjugate gradients or Cholesky where they deliver, and else by the SVD."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product, row_norms
from lsq.linalg.krylov import conjugate_gradients
from lsq.runtime import routes
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_design import RidgeDesign
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# The normal equations keep about eleven digits up to this condition number.
_CONDITION_LIMIT = 1e5
# An R factor serves every λ, so it keeps one digit more.
_FACTOR_CONDITION_LIMIT = 1e4
# Past this order, conjugate gradients on a sparse or packed X may beat forming its Gram matrix.
_LARGEST_CHEAP_GRAM = 3000
# On packed calls, a step takes as long as this many rows of the Gram matrix and of its factor.
_GRAM_ROWS_PER_STEP = 15
_CG_TOLERANCE = 1e-14
_CG_MOST_STEPS = 2000
# Each normal equation must hold to this, for columns and a y of unit norm.
_CG_ACCEPTED_RESIDUAL = 1e-13
_CG_CONDITION_LIMIT = 1e6


class RidgeSolution(NamedTuple):
    """`coefs` has one row per response. The rest is what the route found on its way."""

    coefs: Floats
    svd: RidgeSvd | None = None
    cholesky: Floats | None = None  # of the smaller Gram matrix plus λI
    null_eigenvalue: float = 0.0  # see `RidgeDesign.projection_update`
    residuals: Floats | None = None


def reduction_limit(rows: Observations, for_folds: bool = False) -> float | None:
    """The condition limit of an R factor to solve on, or None to solve on the rows.

    A factor pays for a tall X. A sparse X keeps its rows unless it is narrow, and sooner if its
    Gram matrix is cheap and no folds would share the factor.
    """
    n, p = rows.X.shape
    others = rows.U.shape[1] + 2
    least_rows = (6 if rows.Y.shape[1] <= p else 2) * (p + others)
    has_fast_gram = rows.X.is_sparse and not for_folds and rows.X.core().has_fast_gram()
    too_wide = rows.X.is_sparse and p > (60 if has_fast_gram else 200)
    return None if n < least_rows or others > 2 * p + 32 or too_wide else _FACTOR_CONDITION_LIMIT


def solve_ridge(problem: Problem, lam: float, svd: RidgeSvd | None = None) -> RidgeSolution:
    """The one rule that picks among ridge's routes. `lam` is λ₂, and `svd` one that is at hand."""
    design = RidgeDesign(problem)
    solution = None
    if svd is None and lam > 0 and design.order > 0:
        if most_steps := _affordable_steps(design):
            solution = _by_conjugate_gradients(design, lam, most_steps)
        solution = solution or _by_cholesky(design, lam)
    if solution is None:
        svd = svd or RidgeSvd.of(problem)
        solution = RidgeSolution(svd.coefficients(np.array([lam])), svd)
    return solution


def _affordable_steps(design: RidgeDesign) -> int:
    """The steps of conjugate gradients to try for each response, before the Gram matrix."""
    X = design.problem.columns.X
    if design.order <= _LARGEST_CHEAP_GRAM:
        return 0
    if X.is_packed:
        responses = design.problem.y.shape[1]
        return min(design.order // (_GRAM_ROWS_PER_STEP * responses), _CG_MOST_STEPS)
    return _CG_MOST_STEPS if X.is_sparse else 0


def ridge_edf(problem: Problem, lam: float, solution: RidgeSolution) -> float:
    """The trace of the hat matrix, unpenalised columns included."""
    if solution.cholesky is None and solution.svd is None:
        solution = _by_cholesky(RidgeDesign(problem), lam) or solution
    if solution.cholesky is None:
        return float((solution.svd or RidgeSvd.of(problem)).edf(np.array([lam]))[0])
    # tr G(G + λI)⁻¹ = order − λ tr (G + λI)⁻¹. Each direction of Q must count as 1 in all.
    trace = len(solution.cholesky) - lam * _core.inverse_diagonal(solution.cholesky).sum()
    return float(trace + problem.projection.rank * lam / (solution.null_eigenvalue + lam))


def _by_cholesky(design: RidgeDesign, lam: float) -> RidgeSolution | None:
    """(A'A + λI)θ = A'y, or (AA' + λI)α = y with θ = A'α. None if too few digits survive."""
    problem = design.problem
    if design.dual and (dominant := _dominant_columns(design)).size:
        return _beside_dominant_columns(design, dominant, lam)
    found = _solve_gram(design, lam, problem.y if design.dual else design.cross(problem.y))
    if found is None:
        return None
    solution, cholesky, null_eigenvalue = found
    if not design.dual:
        return RidgeSolution(solution.T * design.d, cholesky=cholesky)
    alpha = problem.projection.residuals(solution)
    residuals = lam * alpha / problem.root_weights[:, None]  # with no pass over X
    coefs = design.cross(alpha).T * design.d
    return RidgeSolution(coefs, None, cholesky, null_eigenvalue, residuals)


def _solve_gram(
    design: RidgeDesign, lam: float, rhs: Floats
) -> tuple[Floats, Floats, float] | None:
    """The solution, the Cholesky factor, and the eigenvalue that was put along Q."""
    gram = design.gram()
    if gram is None:
        return None
    null_eigenvalue = float(gram.diagonal().mean()) if design.dual else 0.0
    update = design.projection_update(gram, null_eigenvalue)
    found = gram.solve(*update, lam, rhs, _CONDITION_LIMIT)
    if found is None:
        return None
    routes.note("ridge: Cholesky")
    return *found, null_eigenvalue


def _dominant_columns(design: RidgeDesign) -> Ints:
    """The few columns, if any, that swamp AA': by ten times all the lesser ones together."""
    norms = design.column_norms()
    order = np.argsort(norms)
    squares = np.square(np.minimum(norms[order], 1e150))
    lesser = np.append(0, squares.cumsum()[:-1])
    candidates = np.arange(len(norms) - design.order // 4, len(norms))
    swamping = candidates[(squares > 10 * lesser)[candidates]]
    return order[swamping[0] :] if swamping.size else order[:0]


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
    found = _solve_gram(S, lam, np.hstack([B, problem.y])) if S.dual else None
    if found is None:
        return None
    solved_b, solved_y = np.split(found[0], [len(dominant)], axis=1)
    none = B.T[:0, : len(dominant)]
    gram = _core.Gram.from_array(product(B.T, solved_b) + np.diag(norms**-2))
    small = gram.solve(none, none, 0.0, product(B.T, solved_y), _CONDITION_LIMIT)
    if small is None:
        return None
    alpha = problem.projection.residuals(solved_y - product(solved_b, small[0]))
    theta = np.empty((problem.shape[1], alpha.shape[1]))
    theta[dominant] = small[0] / norms[:, None]
    theta[others] = S.cross(alpha)
    return RidgeSolution(theta.T * design.d)


def _by_conjugate_gradients(
    design: RidgeDesign, lam: float, most_steps: int
) -> RidgeSolution | None:
    """On (A'A + λI)θ = A'y whatever the shape, because θ = A'α cancels in a large column."""

    def apply(theta: Floats) -> Floats:
        return design.cross(design.times(theta[:, None]))[:, 0] + lam * theta

    y = design.problem.y
    squares = np.square(design.column_norms())
    diagonal = _preconditioner(squares, lam, design.dual)
    thetas = np.empty((len(squares), y.shape[1]))
    for response, rhs in enumerate(design.cross(y).T):
        found = conjugate_gradients(apply, rhs, diagonal, _CG_TOLERANCE, most_steps)
        if found is None or found.condition_estimate > _CG_CONDITION_LIMIT:
            return None
        thetas[:, response] = found.x
    residuals = design.problem.projection.residuals(y - design.times(thetas))
    gradient = design.cross(residuals) - lam * thetas
    allowed = _CG_ACCEPTED_RESIDUAL * np.outer(np.sqrt(squares + lam), row_norms(y.T))
    if not (np.abs(gradient) <= allowed).all():
        return None
    routes.note("ridge: conjugate gradients")
    return RidgeSolution(thetas.T * design.d)


def _preconditioner(squares: Floats, lam: float, wide: bool) -> Floats:
    """The diagonal of A'A + λI, as far as it helps.

    Without a preconditioner, θ stays in the row space of A. With one it leaves that space, and only
    the penalty brings it back. So a wide A has only its outlying columns scaled, and none is
    scaled where λ is too small to show in the residual.
    """
    typical = float(np.median(squares[squares > 0])) if squares.any() else 0.0
    if lam < 1e-8 * typical:
        return np.ones(len(squares))
    return np.maximum(squares, 1000 * typical if wide else 0) + lam
