"""An R factor of [1 U X Y] for packed genotypes, from their exact Gram matrix.

That matrix is summed in integers, at a fraction of the cost of decoding the calls. The few other
columns go first, by Householder's method, so they keep all their digits. What they leave of X is
factored by Cholesky's method with pivoting, which also allows for variants that are duplicates.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lsq.linalg.dense import product
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage
from lsq.runtime import routes
from lsq.solvers.shrinkage.observations import Observations

# With fewer variants than this for each other column, the integer sums save too little.
_VARIANTS_PER_OTHER = 8
# For unit columns, a pivot below this is the rounding of 0.
_ROUNDED_PIVOT = 1e-13


def packed_factor(rows: Observations, condition_limit: float, for_fold: bool) -> RFactor | None:
    """With missing calls at the means of these rows. None if that would not pay, or lose digits.

    A fold only predicts, so it may take a variant that the others explain to six digits for a
    duplicate. The full data's factor may not.
    """
    from scipy.linalg.lapack import dpstrf

    n, p = rows.X.shape
    width = 1 + rows.U.shape[1] + rows.Y.shape[1]
    if not rows.X.is_packed or rows.weights is not None or width * _VARIANTS_PER_OTHER > p:
        return None
    others = RFactor.of([rows.U, DenseStorage(rows.Y)], None)
    columns = np.column_stack([np.ones(n), rows.U.to_array(), rows.Y]) - others.shift
    basis, triangle = np.linalg.qr(columns)
    means = rows.X.moments()[0]
    X = rows.X.imputed(means)
    gram = X.gram(means).to_array()
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    along = np.where(norms > 0, X.cross(basis, means).T, 0)
    units = np.where(norms > 0, norms, 1)
    rest = (gram - product(along.T, along)) / np.outer(units, units)
    upper, order, rank, _ = dpstrf(rest, tol=_ROUNDED_PIVOT)
    if upper.diagonal()[:rank].min(initial=1) ** 2 * condition_limit < 1:
        return None
    if rank < np.count_nonzero(norms) and not for_fold:
        return None
    r = np.zeros((width + p, width + p))
    r[:width] = np.hstack([triangle, along])
    r[width : width + rank, width + order - 1] = np.triu(upper[:rank]) * units[order - 1]
    routes.note("factor: integer Gram matrix")
    shift = np.append(others.shift, means)
    precision = np.append(others.precision, np.broadcast_to(X.precision, p))
    first_response = width - others.n_responses
    in_order = np.r_[:first_response, width : width + p, first_response:width]
    return replace(others, r=r, shift=shift, precision=precision).take_columns(in_order)
