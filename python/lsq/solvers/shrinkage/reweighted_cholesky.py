"""Ridge for a binomial or Poisson response at one λ after another, with no SVD.

A tall design A is used as it is. For a wide one R' takes its place, where R'R = AA': the two give
the same fits at the same penalties.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.matrix.storage import DenseStorage
from lsq.runtime import routes
from lsq.runtime.progress import report
from lsq.solvers.glm.penalized import PenalizedLikelihood, ScaledColumns
from lsq.solvers.shrinkage.ridge_design import RidgeDesign

# Up to this condition estimate, the factor of AA' keeps about eleven digits.
_DUAL_LIMIT = 1e5


class Solutions(NamedTuple):
    """One row of `coefs`, and one column of `along_basis` and `gradients`, for each λ."""

    coefs: Floats
    along_basis: Floats  # Q'√w (η − offset)
    gradients: Floats  # along Q, and then along the penalised columns that were used
    squares: Floats  # the squared norms of those columns


def solve_in_turn(design: RidgeDesign, l2: Floats) -> Solutions | None:
    """For positive `l2`. None for a tall X that is not dense, or an ill-conditioned problem."""
    problem = design.problem
    likelihood = problem.likelihood
    assert likelihood is not None
    X = problem.columns.X
    roots = problem.root_weights[:, None]
    if not design.order or not roots.all():
        return None
    factor = None
    if design.dual:
        gram = design.gram()
        if gram is None:
            return None
        update = design.projection_update(gram, float(gram.diagonal().mean()))
        factor = gram.factor(*update, 0.0, _DUAL_LIMIT)
        if factor is None:
            return None
        root = factor.to_array().T
        columns = ScaledColumns(DenseStorage(root / roots), None, np.ones(design.order))
        squares = np.square(root).sum(axis=0)
    elif X.is_sparse or X.is_packed:
        return None
    else:
        columns = ScaledColumns(X, problem.columns.center, design.d)
        squares = np.square(design.column_norms())

    intercept = problem.penalty.intercept
    projection = problem.projection
    U = projection.basis[:, int(intercept) :] / roots
    null_eta = likelihood.offset + likelihood.null_fit
    model = PenalizedLikelihood(
        likelihood.family, likelihood.y, problem.weights, null_eta, intercept, U, columns
    )
    start: Floats = np.zeros(projection.rank + design.order)
    points = np.empty((len(start), len(l2)))
    gradients = np.empty_like(points)
    along_basis = np.empty((projection.rank, len(l2)))
    for done, k in enumerate(np.argsort(-l2)):
        report("ridge", done / len(l2))
        found = model.minimize(l2[k], start)
        if found is None:
            return None
        points[:, k] = start = found.coefs
        gradients[:, k] = found.gradient
        along_basis[:, [k]] = projection.along(roots * (found.eta - likelihood.offset)[:, None])
    gradients[: int(intercept)] /= np.sqrt(problem.total_weight)
    theta: Floats = points[projection.rank :]
    if factor is not None:
        theta = design.cross(projection.residuals(factor.solve_normal(product(root, theta))))
    routes.note("ridge: reweighted, by Cholesky")
    return Solutions(theta.T * design.d, along_basis, gradients, squares)
