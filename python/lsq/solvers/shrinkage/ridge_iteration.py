"""Ridge at one λ without the float64 Gram matrix: an approximation of it, and passes over X.

The approximation is the diagonal, under conjugate gradients, where products with X are very cheap.
For a dense X it is the Gram matrix of X rounded to 16 bits, whose solution gains about four digits
with each correction. Either answer is checked in float64, and a direct route follows if it fails.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import product, row_norms
from lsq.linalg.krylov import conjugate_gradients
from lsq.matrix.guard import Moments
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime import routes
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge import RidgeSolution
from lsq.solvers.shrinkage.ridge_design import RidgeDesign

# Past this order, conjugate gradients on a sparse or packed X may beat forming its Gram matrix.
_LARGEST_CHEAP_GRAM = 3000
# On packed calls, a step takes as long as this many rows of the Gram matrix and of its factor.
_GRAM_ROWS_PER_STEP = 15
_CG_TOLERANCE = 1e-14
_CG_MOST_STEPS = 2000
# Each normal equation must hold to this, for columns and a y of unit norm.
_CG_ACCEPTED_RESIDUAL = 1e-13

# Rounding to 16 bits adds about 2e-8 to the eigenvalues of unit columns, which is 2% at this limit.
_CONDITION_LIMIT = 1e6
# θ = A'α cancels, so the dual form keeps to the limit of its Cholesky solver.
_DUAL_CONDITION_LIMIT = 1e5
# Rounding repays the cheapest corrections from this order, as measured, and from this many
# multiplications in the Gram matrix, which take about 5 ms. On a squarer X, Cholesky dominates.
_LEAST_ROUNDED_ORDER = 180
_LEAST_ROUNDED_WORK = 5e8
_LEAST_ROUNDED_ASPECT = 1.5
# The corrections end when one would move the fitted values by less than this share of y. They also
# end when one is over `_SLOW` of the last, which is rounding if it is small, and else a failure.
_TOLERANCE = 1e-14
_SLOW = 0.1
_LARGEST_ROUNDING = 1e-12
# A mean is rounded, so past this many standard deviations only an R factor centres to 13 digits.
_LARGEST_OFFSET = 1e3
_ROWS_FOR_OFFSETS = 32
# A sample of the rows is tried first, if it is at most one row in so many.
_SAMPLE_ROWS_A_COLUMN = 4
_LEAST_STRIDE = 24


class Iterated(NamedTuple):
    problem: Problem  # on the rows, since an R factor costs the Gram matrix that this route saves
    solution: RidgeSolution


def iterate(rows: Observations, penalty: Penalty, lam: float) -> Iterated | None:
    """`lam` is in the user's convention. None if a direct route is faster or more accurate."""
    n, p = rows.X.shape
    if lam > 0 and (most_steps := _affordable_steps(rows.X, rows.Y.shape[1])):
        problem = Problem.of(rows, penalty)
        l2 = lam * problem.l2_per_lam
        if solution := _by_conjugate_gradients(RidgeDesign(problem), l2, most_steps):
            return Iterated(problem, solution)
    if lam > 0 and _rounding_pays(rows):
        return (_dual if p > n else _primal)(rows, penalty, lam)
    return None


def _affordable_steps(X: Storage, responses: int) -> int:
    """The steps of conjugate gradients to try for each response, before a Gram matrix."""
    order = min(X.shape)
    if order <= _LARGEST_CHEAP_GRAM:
        return 0
    if X.is_packed:
        return min(order // (_GRAM_ROWS_PER_STEP * responses), _CG_MOST_STEPS)
    return _CG_MOST_STEPS if X.is_sparse else 0


def _rounding_pays(rows: Observations) -> bool:
    """Whether it saves more than the corrections cost. Other storages have faster Gram matrices."""
    X = rows.X
    if not (_core.rounding_pays and isinstance(X, DenseStorage)):
        return False
    n, p = X.shape
    order = min(n, p)
    pass_cost = (2 if p > n else 1) * (1 if X.has_contiguous_floats else 3)
    vectors = rows.Y.shape[1] + (rows.U.shape[1] > 0)
    return (
        order >= _LEAST_ROUNDED_ORDER * pass_cost * vectors
        and n * p * order >= _LEAST_ROUNDED_WORK
        and max(n, p) >= _LEAST_ROUNDED_ASPECT * order
    )


class _Checked(NamedTuple):
    """What a pass in float64 finds out about a solution."""

    corrected: Floats
    squared_errors: Floats  # the relative size of each response's correction
    theta: Floats
    residuals: Floats  # unweighted


def _refine(
    design: RidgeDesign, check: Callable[[Floats], _Checked], solution: Floats
) -> Iterated | None:
    last = np.inf
    while True:
        found = check(solution)
        error = np.sqrt(np.abs(found.squared_errors).max())
        if error <= _TOLERANCE or not error < _SLOW * last:
            break
        solution = found.corrected
        last = error
    if not error <= _LARGEST_ROUNDING:
        return None
    routes.note("ridge: rounded Gram matrix")
    coefs = found.theta.T * design.d
    return Iterated(design.problem, RidgeSolution(coefs, residuals=found.residuals))


def _is_in_range(design: RidgeDesign, l2: float) -> bool:
    """Whether the squares that the iteration forms are safe from overflow and underflow."""
    sizes = np.append(design.column_norms(), design.problem.rms)
    return 1e-60 < l2 < 1e60 and bool(((sizes == 0) | (sizes > 1e-30) & (sizes < 1e30)).all())


class _RoundedPrimal(NamedTuple):
    """(A'A + λI)θ = A'y, as the rounded rows have it."""

    design: RidgeDesign
    along: Floats  # Q'A before the projection
    factor: _core.Triangle
    rhs: Floats


def _round_primal(
    rows: Observations, penalty: Penalty, lam: float, share: float = 1.0
) -> _RoundedPrimal | None:
    """From one pass over [X Y 1], which also gives X's moments. None if digits would be lost."""
    n, p = rows.X.shape
    blocks = rows.X.core(), _core.dense(rows.Y), _core.dense(np.broadcast_to(1.0, n))
    shift = np.zeros(p + rows.Y.shape[1] + 1)
    if penalty.intercept:
        view = _core.Design(blocks[:2], weights=rows.weights)
        view.shift_to_data()
        shift[:-1] = view.shift
    roots = np.ones(n) if rows.weights is None else np.sqrt(rows.weights)
    rounded = _core.rounded_gram(_core.Design(blocks, False, shift), roots)
    problem = Problem.of(rows, penalty, share, _moments(rounded, rows, shift[:p]))
    design = RidgeDesign(problem)
    l2 = lam * problem.l2_per_lam
    if _has_large_offset(problem.columns.origin, problem.rms) or not _is_in_range(design, l2):
        return None
    products = rounded.products.to_array()
    if not np.isfinite(products).all():
        return None
    # The rounded ones do the centring, so that the matrix stays that of nearby data.
    level = products[-1:, :-1] * (penalty.intercept / np.sqrt(products[-1, -1]))
    along = problem.along_basis() * design.d
    taken = np.vstack([level[:, :p] * design.d, along])
    taken_from_y = np.vstack([level[:, p:], problem.y_along_basis])
    products[:p] *= design.d[:, None]
    products[:p, :p] *= design.d
    factor = _core.Gram.from_array(products[:p, :p]).factor(-taken, taken, l2, _CONDITION_LIMIT)
    rhs = products[:p, p:-1] - product(taken.T, taken_from_y)
    return None if factor is None else _RoundedPrimal(design, along, factor, rhs)


def _has_large_offset(center: Floats, sd: Floats) -> bool:
    return bool((np.abs(center) > _LARGEST_OFFSET * sd)[sd > 0].any())


def _moments(rounded: _core.RoundedGram, rows: Observations, shift: Floats) -> Moments | None:
    """Those of X, or None if they need a pass of their own."""
    offsets = rounded.sums[: len(shift)] / rows.total_weight
    squares = rounded.squares[: len(shift)] / rows.total_weight
    if not (squares < 1e200).all():
        return None
    variances = np.maximum(squares - np.square(offsets), 0)
    mean = shift + offsets
    sd = np.sqrt(variances)
    # As in cpp/matrix/moments.cpp, a variance may lose two digits.
    doubtful = np.flatnonzero(variances < np.maximum(squares / 100, 1e-200))
    if len(doubtful) > len(shift) / 8:
        return None
    if doubtful.size:
        mean[doubtful], sd[doubtful] = rows.X.take_columns(doubtful).moments(rows.weights)
    return Moments(mean, sd)


def _primal(rows: Observations, penalty: Penalty, lam: float) -> Iterated | None:
    n, p = rows.X.shape
    # What fails on all rows mostly fails on a few, at little cost.
    few = rows.X.take_rows(np.arange(0, n, 1 + n // _ROWS_FOR_OFFSETS))
    if penalty.intercept and _has_large_offset(*few.moments()):
        return None
    stride = n // (_SAMPLE_ROWS_A_COLUMN * p)
    if stride >= _LEAST_STRIDE:
        sample = rows.take_rows(np.arange(0, n, stride))
        if _round_primal(sample, penalty, lam, sample.total_weight / rows.total_weight) is None:
            return None
    rounded = _round_primal(rows, penalty, lam)
    if rounded is None:
        return None
    design, along, factor, rhs = rounded
    problem = design.problem
    roots = problem.root_weights[:, None]
    y = problem.y if problem.weights is None else problem.y / roots
    sizes = np.square(row_norms(problem.y.T))

    def check(theta: Floats) -> _Checked:
        if problem.centering_suffices:
            residuals, gradient = _residuals_and_gradient(design, y, theta)
        else:  # X's part along Q goes back in, and the gradient loses what rounding leaves of it
            target = y + product(problem.projection.basis, product(along, theta)) / roots
            residuals, gradient = _residuals_and_gradient(design, target, theta)
            gradient -= product(along.T, problem.projection.along(residuals * roots))
        gradient -= lam * problem.l2_per_lam * theta
        step = factor.solve_normal(gradient)
        errors = (gradient * step).sum(axis=0) / np.where(sizes > 0, sizes, 1)
        return _Checked(theta + step, errors, theta + step, residuals)

    return _refine(design, check, factor.solve_normal(rhs) * (sizes > 0))


def _residuals_and_gradient(design: RidgeDesign, y: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """r = y − (X − center)Dθ and D(X − center)'wr, from one reading of X for each response."""
    problem = design.problem
    view = _core.Design((problem.columns.X.core(),), False, problem.columns.center, design.d)
    weights = problem.root_weights if problem.weights is None else problem.weights
    residuals = np.empty(y.shape, order="F")
    gradients = [
        _core.residual_pass(view, theta[:, k], y[:, k], weights, residuals[:, k])
        for k in range(y.shape[1])
    ]
    return residuals, np.column_stack(gradients)


def _dual(rows: Observations, penalty: Penalty, lam: float) -> Iterated | None:
    """(AA' + λI)α = y, with θ = A'α."""
    problem = Problem.of(rows, penalty)
    design = RidgeDesign(problem)
    l2 = lam * problem.l2_per_lam
    if not _is_in_range(design, l2) or design.dominant_columns().size:
        return None
    gram = _core.rounded_gram(design.view().transposed(), np.ones(problem.shape[1])).products
    update = design.projection_update(gram, float(gram.diagonal().mean()))
    factor = gram.factor(*update, l2, _DUAL_CONDITION_LIMIT)
    if factor is None:
        return None

    def check(alpha: Floats) -> _Checked:
        theta = design.cross(alpha)
        gap = problem.y - design.times(theta) - l2 * alpha
        step = problem.projection.residuals(factor.solve_normal(gap))
        sizes = (problem.y * alpha).sum(axis=0)
        errors = (gap * step).sum(axis=0) / np.where(sizes > 0, sizes, 1)
        residuals = l2 * (alpha + step) / problem.root_weights[:, None]
        return _Checked(alpha + step, errors, theta, residuals)

    return _refine(design, check, problem.projection.residuals(factor.solve_normal(problem.y)))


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
        if found is None or found.condition_estimate > _CONDITION_LIMIT:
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
