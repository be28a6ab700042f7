"""Ridge at one λ with no R factor: from an approximation of the Gram matrix, and passes over X.

The approximation is the diagonal, under conjugate gradients, where products with X are very cheap.
For a dense X it is the Gram matrix of X rounded to 16 bits, whose solution gains about four digits
with each correction, or else the float64 one, which spares an ill-conditioned X its QR.
Every answer is checked in float64, and a direct route follows if it fails.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import product, row_norms
from lsq.linalg.krylov import conjugate_gradients
from lsq.matrix.guard import Moments
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime import routes
from lsq.runtime.progress import step
from lsq.runtime.tasks import map_tasks
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge import RidgeSolution, has_fast_gram, reduction_limit
from lsq.solvers.shrinkage.ridge_design import RidgeDesign
from lsq.solvers.shrinkage.ridge_refinement import (
    CONDITION_LIMIT,
    can_refine,
    refinable_limit,
    refine,
)

# Past this order, conjugate gradients on a sparse or packed X may beat forming its Gram matrix.
_LARGEST_CHEAP_GRAM = 3000
# On packed calls, a step takes as long as this many rows of the Gram matrix and of its factor.
_GRAM_ROWS_PER_STEP = 15
# So many further responses add as much to a step as the first one costs.
_RESPONSES_PER_PRODUCT = 6
# So many responses share each product with X.
_CG_RESPONSES = 16
_CG_TOLERANCE = 1e-14
_CG_MOST_STEPS = 2000
_CG_CONDITION_LIMIT = 1e6
# Each normal equation must hold to this, for columns and a y of unit norm.
_CG_ACCEPTED_RESIDUAL = 1e-13

# Rounding to 16 bits adds about 2e-8 to the eigenvalues of unit columns, which is 2% at this limit.
_ROUNDED_LIMIT = 1e6
# Rounding repays the cheapest corrections from this order, as measured, and from this many
# multiplications in the Gram matrix, which take about 5 ms. On a squarer X, Cholesky dominates.
_LEAST_ROUNDED_ORDER = 180
_LEAST_ROUNDED_WORK = 5e8
_LEAST_ROUNDED_ASPECT = 1.5
# From this order a correction costs little beside the float64 Gram matrix, and from this many
# multiplications Householder's method takes a millisecond more than that matrix.
_LEAST_EXACT_ORDER = 100
_LEAST_EXACT_WORK = 2e7
# From this many rows, preparing Y takes longer than starting a task for it.
_LEAST_OVERLAPPED = 30_000
# So many rows show the size and the offset of each column.
_FEW_ROWS = 32
# A sample of the rows is tried first, if it is at most one row in so many.
_SAMPLE_ROWS_A_COLUMN = 4
_LEAST_STRIDE = 24


class Iterated(NamedTuple):
    problem: Problem  # on the rows, since an R factor costs the Gram matrix that this route saves
    solution: RidgeSolution


def iterate(rows: Observations, penalty: Penalty, lam: float) -> Iterated | None:
    """`lam` is in the user's convention. None if a direct route is faster or more accurate."""
    if lam == 0:
        return None
    if most_steps := _affordable_steps(rows.X, rows.Y.shape[1]):
        problem = Problem.of(rows, penalty)
        l2 = lam * problem.l2_per_lam
        if solution := _by_conjugate_gradients(RidgeDesign(problem), l2, most_steps):
            return Iterated(problem, solution)
    n, p = rows.X.shape
    if _rounding_pays(rows):
        found = _dual(rows, penalty, lam) if p > n else _primal(rows, penalty, lam, rounded=True)
        if found is not None:
            routes.note("ridge: rounded Gram matrix")
            return found
    if _exact_gram_pays(rows) and (found := _primal(rows, penalty, lam, rounded=False)):
        routes.note("ridge: refined Cholesky")
        return found
    return None


def _affordable_steps(X: Storage, responses: int) -> int:
    """The steps of conjugate gradients to try, before a Gram matrix."""
    order = min(X.shape)
    if order <= _LARGEST_CHEAP_GRAM:
        return 0
    if X.is_packed:
        rows_per_step = _GRAM_ROWS_PER_STEP * (1 + responses // _RESPONSES_PER_PRODUCT)
        return min(order // rows_per_step, _CG_MOST_STEPS)
    return _CG_MOST_STEPS if X.is_sparse else 0


def _corrections_pay(rows: Observations, least_order: int, least_work: float) -> bool:
    """Each vector takes a pass of its own."""
    X = rows.X
    n, p = X.shape
    order = min(n, p)
    reads_in_place = X.is_packed or (isinstance(X, DenseStorage) and X.has_contiguous_floats)
    pass_cost = (2 if p > n else 1) * (1 if reads_in_place else 3)
    vectors = rows.Y.shape[1] + (rows.U.shape[1] > 0)
    is_large = order >= least_order * pass_cost * vectors and n * p * order >= least_work
    return is_large and not has_fast_gram(rows)


def _rounding_pays(rows: Observations) -> bool:
    return (
        _core.rounding_pays
        and max(rows.X.shape) >= _LEAST_ROUNDED_ASPECT * min(rows.X.shape)
        and _corrections_pay(rows, _LEAST_ROUNDED_ORDER, _LEAST_ROUNDED_WORK)
    )


def _exact_gram_pays(rows: Observations) -> bool:
    """In place of an R factor. On other rows, `solve_ridge` takes the Gram matrix anyway."""
    is_reducible = reduction_limit(rows) is not None
    return is_reducible and _corrections_pay(rows, _LEAST_EXACT_ORDER, _LEAST_EXACT_WORK)


def _primal(rows: Observations, penalty: Penalty, lam: float, rounded: bool) -> Iterated | None:
    """What fails on all rows mostly fails on a few, at little cost."""
    n, p = rows.X.shape
    few = rows.take_rows(np.arange(0, n, 1 + n // _FEW_ROWS))
    design = RidgeDesign(Problem.of(few, penalty, few.total_weight / rows.total_weight))
    l2 = lam * design.problem.l2_per_lam
    if not can_refine(design, l2):
        return None
    stride = n // (_SAMPLE_ROWS_A_COLUMN * p)
    # The penalty alone bounds the condition number.
    if stride >= _LEAST_STRIDE and np.square(design.column_norms()).max() > l2 * _ROUNDED_LIMIT:
        sample = rows.take_rows(np.arange(0, n, stride))
        share = sample.total_weight / rows.total_weight
        if _by_normal_equations(sample, penalty, lam, rounded, share) is None:
            return None
    return _by_normal_equations(rows, penalty, lam, rounded)


def _refined(
    design: RidgeDesign, l2: float, factor: _core.Triangle, rhs: Floats, rounded: bool
) -> Iterated | None:
    found = refine(design, l2, factor, rhs, rounded)
    if found is None:
        return None
    gives_edf = not rounded and factor.condition <= CONDITION_LIMIT
    cholesky = factor.to_array() if gives_edf else None
    solution = RidgeSolution(found.theta.T * design.d, cholesky=cholesky, residuals=found.residuals)
    return Iterated(design.problem, solution)


def _by_normal_equations(
    rows: Observations, penalty: Penalty, lam: float, rounded: bool, share: float = 1.0
) -> Iterated | None:
    """From one pass over [X Y 1], which also gives X's moments. None if digits would be lost."""
    p = rows.X.shape[1]
    # Y is centred and projected during the pass, which needs nothing of X but its shape.
    unknown = Moments(np.zeros(p), np.zeros(p))
    jobs: list[Callable[[], Any]] = [
        lambda: Problem.of(rows, penalty, share, unknown),
        lambda: _cross_products(rows, penalty.intercept, rounded),
    ]
    problem, found = map_tasks(call, jobs) if rows.n_rows >= _LEAST_OVERLAPPED else map(call, jobs)
    if found is None:
        return None
    products, (mean, sd, _) = found
    columns = replace(problem.columns, X=rows.X.imputed(mean), mean=mean, sd=sd)
    if penalty.intercept:
        columns = replace(columns, center=mean, origin=mean)
    problem = replace(problem, columns=columns)
    design = RidgeDesign(problem)
    l2 = lam * problem.l2_per_lam
    if not can_refine(design, l2):
        return None
    # The rounded ones do the centring, so that the matrix stays that of nearby data.
    level = products[-1:, :-1] * (penalty.intercept / np.sqrt(products[-1, -1]))
    taken = np.vstack([level[:, :p] * design.d, design.along_basis])
    taken_from_y = np.vstack([level[:, p:], problem.y_along_basis])
    products[:p] *= design.d[:, None]
    products[:p, :p] *= design.d
    gram = _core.Gram.from_array(products[:p, :p])
    factor = gram.factor(-taken, taken, l2, _ROUNDED_LIMIT if rounded else refinable_limit(design))
    rhs = products[:p, p:-1] - product(taken.T, taken_from_y)
    return None if factor is None else _refined(design, l2, factor, rhs, rounded)


def _cross_products(
    rows: Observations, intercept: bool, rounded: bool
) -> tuple[Floats, Moments] | None:
    """Of [X Y 1], shifted if there is an intercept, and X's moments. None if one is not finite."""
    n, p = rows.X.shape
    blocks = rows.X.core(), _core.dense(rows.Y), _core.dense(np.broadcast_to(1.0, n))
    shift = np.zeros(p + rows.Y.shape[1] + 1)
    if intercept:
        view = _core.Design(blocks[:2], weights=rows.weights)
        view.shift_to_data()
        shift[:-1] = view.shift
    design = _core.Design(blocks, False, shift, None, rows.weights)
    if rounded:
        found = _core.rounded_gram(design)
        products = found.products.to_array()
        sums = found.sums
        squares = found.squares
    else:
        try:
            products = _core.Gram.of(design).to_array()
        except _core.NonFinite:
            return None
        sums = products[-1]
        squares = products.diagonal()
    if not np.isfinite(products).all():
        return None
    return products, _moments(rows, shift[:p], sums[:p], squares[:p])


def _moments(rows: Observations, shift: Floats, sums: Floats, squares: Floats) -> Moments:
    """From the weighted sums and squares of X − `shift`, or a pass where those lose digits."""
    offsets = sums / rows.total_weight
    squares = squares / rows.total_weight
    if not (squares < 1e200).all():
        return Moments(*rows.X.moments(rows.weights))
    variances = np.maximum(squares - np.square(offsets), 0)
    mean = shift + offsets
    sd = np.sqrt(variances)
    # As in cpp/matrix/moments.cpp, a variance may lose two digits.
    doubtful = np.flatnonzero(variances < np.maximum(squares / 100, 1e-200))
    if len(doubtful) > len(shift) / 8:
        return Moments(*rows.X.moments(rows.weights))
    if doubtful.size:
        mean[doubtful], sd[doubtful] = rows.X.take_columns(doubtful).moments(rows.weights)
    return Moments(mean, sd)


def _dual(rows: Observations, penalty: Penalty, lam: float) -> Iterated | None:
    """(AA' + λI)α = y, with θ = A'α, from the rounded Gram matrix."""
    problem = Problem.of(rows, penalty)
    design = RidgeDesign(problem)
    l2 = lam * problem.l2_per_lam
    if not can_refine(design, l2) or design.dominant_columns().size:
        return None
    gram = _core.rounded_gram(design.view().transposed()).products
    update = design.projection_update(gram, float(gram.diagonal().mean()))
    factor = gram.factor(*update, l2, CONDITION_LIMIT)
    return None if factor is None else _refined(design, l2, factor, problem.y, rounded=True)


def _by_conjugate_gradients(
    design: RidgeDesign, lam: float, most_steps: int
) -> RidgeSolution | None:
    """On (A'A + λI)θ = A'y whatever the shape, because θ = A'α cancels in a large column."""

    def apply(theta: Floats) -> Floats:
        return design.cross(design.times(theta)) + lam * theta

    y = design.problem.y
    squares = np.square(design.column_norms())
    diagonal = _preconditioner(squares, lam, design.dual)
    rhs = design.cross(y)
    thetas = np.empty_like(rhs)
    batches = range(0, y.shape[1], _CG_RESPONSES)
    for done, first in enumerate(batches):
        own = slice(first, first + _CG_RESPONSES)
        with step("ridge", done, len(batches)):
            found = conjugate_gradients(
                apply, rhs[:, own], diagonal[:, None], _CG_TOLERANCE, most_steps, "ridge"
            )
        if not found.converged or found.condition_estimate() > _CG_CONDITION_LIMIT:
            return None
        thetas[:, own] = found.x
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
