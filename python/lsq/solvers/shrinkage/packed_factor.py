"""R factors of [1 U X Y] for packed genotypes and their folds, from their exact Gram matrix.

That matrix is summed in integers, at a fraction of the cost of decoding the calls. The few other
columns go first, by Householder's method, so they keep all their digits. What they leave of X is
factored by Cholesky's method with pivoting, which also allows for variants that are duplicates.

Each training set imputes its own means. Let X be centred and 0 at the missing calls, and O indicate
the others. Moving the means by the diagonal D gives X − OD, whose Gram matrix on all rows follows
from X'X, O'X and O'O. That of the held-out rows is then subtracted.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lsq import _core
from lsq._types import Bools, Floats
from lsq.linalg.dense import product
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage
from lsq.runtime import routes
from lsq.solvers.shrinkage.observations import Observations

# With fewer variants than this for each other column, the integer sums save too little.
_VARIANTS_PER_OTHER = 8
# For unit columns, a pivot below this is the rounding of 0.
_ROUNDED_PIVOT = 1e-13
# Subtracting the held-out rows may cost a variant's sum of squares one digit.
_LARGEST_CANCELLATION = 16


class PackedFactors:
    """A factor is None if it would lose digits."""

    def __init__(self, rows: Observations, condition_limit: float) -> None:
        self._rows = rows
        self._condition_limit = condition_limit
        self._means = rows.X.moments()[0]
        X = rows.X.imputed(self._means)
        self._gram = X.gram(self._means).to_array()
        missing = _core.missing_products(X.core(), self._means)
        counts = missing.with_missing.diagonal()
        self._observed_values = -missing.with_values  # O'X, since the columns of X sum to 0
        self._both_observed = missing.with_missing + (rows.n_rows - counts - counts[:, None])

    @staticmethod
    def pays(rows: Observations) -> bool:
        others = 1 + rows.U.shape[1] + rows.Y.shape[1]
        is_wide_enough = others * _VARIANTS_PER_OTHER <= rows.X.shape[1]
        return rows.X.is_packed and rows.weights is None and is_wide_enough

    def of_all(self) -> RFactor | None:
        return self._factor(self._rows, self._means, self._gram, for_fold=False)

    def without(self, held_out: Bools) -> RFactor | None:
        """With missing calls at the means of the other rows."""
        rows = self._rows.take_rows(np.flatnonzero(~held_out))
        means, sds = rows.X.moments()
        moved = means - self._means
        half = moved[:, None] * (self._both_observed * (moved / 2) - self._observed_values)
        gram: Floats = self._gram + half + half.T
        before = gram.diagonal().copy()
        gram -= (
            self._rows.X.take_rows(np.flatnonzero(held_out)).imputed(means).gram(means).to_array()
        )
        if (before > _LARGEST_CANCELLATION * gram.diagonal())[sds > 0].any():
            gram = rows.X.imputed(means).gram(means).to_array()
        gram[sds == 0] = 0
        gram[:, sds == 0] = 0
        return self._factor(rows, means, gram, for_fold=True)

    def _factor(
        self, rows: Observations, means: Floats, gram: Floats, for_fold: bool
    ) -> RFactor | None:
        """A fold only predicts, so it may take a variant that the others explain to six digits for
        a duplicate. The full data's factor may not."""
        from scipy.linalg.lapack import dpstrf

        n, p = rows.X.shape
        others = RFactor.of([rows.U, DenseStorage(rows.Y)], None)
        width = len(others.shift)
        columns = np.column_stack([np.ones(n), rows.U.to_array(), rows.Y]) - others.shift
        basis, triangle = np.linalg.qr(columns)
        X = rows.X.imputed(means)
        norms = np.sqrt(np.maximum(gram.diagonal(), 0))
        along = np.where(norms > 0, X.cross(basis, means).T, 0)
        units = np.where(norms > 0, norms, 1)
        rest = gram - product(along.T, along)
        rest /= units
        rest /= units[:, None]
        upper, order, rank, _ = dpstrf(rest, tol=_ROUNDED_PIVOT, overwrite_a=True)
        if upper.diagonal()[:rank].min(initial=1) ** 2 * self._condition_limit < 1:
            return None
        if rank < np.count_nonzero(norms) and not for_fold:
            return None
        r = np.zeros((width + p, width + p), order="F")
        r[:width] = np.hstack([triangle, along])
        r[width : width + rank, width + order - 1] = np.tril(upper[:rank].T).T * units[order - 1]
        routes.note("factor: integer Gram matrix")
        shift = np.append(others.shift, means)
        precision = np.append(others.precision, X.column_precisions)
        first_response = width - others.n_responses
        in_order = np.r_[:first_response, width : width + p, first_response:width]
        return replace(others, r=r, shift=shift, precision=precision).take_columns(in_order)
