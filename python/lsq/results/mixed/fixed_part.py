"""The least-squares fit of the fixed effects, from which a mixed model starts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows
from lsq.linalg.dense import product
from lsq.matrix.sparse import is_sparse
from lsq.results.linear.fit import OLSFit


class FixedPart(NamedTuple):
    """It gives the solvers B = [Q e], and decides what is aliased or estimable as `ols` does."""

    data: ModelData
    fit: OLSFit

    @property
    def scale(self) -> float:
        """The length of the weighted residual, of which e is the direction."""
        return self.fit._solution.residual_norm or 1.0

    @property
    def log_determinant(self) -> float:
        """log |X'WX|, over the columns that are not aliased."""
        solution = self.fit._solution
        return 2 * float(np.log(abs(solution.r.diagonal()) / solution.scale[solution.kept]).sum())

    def to_params(self) -> Floats:
        """The matrix that takes coefficients of Q to those of X."""
        return self.fit._solution.to_params()

    def _design(self) -> _core.Design:
        return self.fit._solution.design(self.data.X, self.data.weights)

    def _unit_residuals(self) -> Floats:
        return self.data.weighted(self.fit.residuals) / self.scale

    def matrix(self) -> Floats:
        """B. A column of zeros in the product holds the place of e, and saves a copy of Q."""
        to_q = self.fit._solution.to_orthonormal()
        B = np.asfortranarray(self._design().times(np.hstack([to_q, np.zeros((len(to_q), 1))])))
        B[:, -1] = self._unit_residuals()
        return B

    def times(self, c: Floats) -> Floats:
        """Bc for one column c, without forming B."""
        solution = self.fit._solution
        first = int(self.data.intercept)
        coefs = solution.to_orthonormal() @ c[:-1] * solution.x_scale[:, None]
        along_x = self.data.X.times(coefs[first:], solution.x_shift[first:])[:, 0]
        along_x += coefs[:first].sum() + c[-1] / self.scale * self.fit.residuals
        return self.data.weighted(along_x)

    def crossed_with(self, Z: Any) -> Floats:
        """Z'B, without forming B. A sparse Z is compressed by rows."""
        if is_sparse(Z):
            sums = _core.group_sums(self._design(), Z.data, Z.indices, Z.shape[1], Z.indptr)
        else:
            sums = self._design().cross(Z).T
        along_q = product(sums, self.fit._solution.to_orthonormal())
        return np.column_stack([along_q, Z.T @ self._unit_residuals()])

    def basis_times(self, rows: NewRows, b: Floats) -> Floats:
        """The rows that Q would have for new data, times b."""
        solution = self.fit._solution
        design = solution.design(rows.X)
        return design.times(solution.to_orthonormal() @ b)

    def predict(self, rows: NewRows) -> Floats:
        """The least-squares prediction. Rows that are not estimable raise."""
        mean = self.fit._predict(rows)
        if self.fit.aliased:
            self.fit._unit_variances(rows)
        return mean
