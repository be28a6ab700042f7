"""Solutions on the scale of the data, and predictions from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from lsq._types import Floats
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.new_rows import NewRows
from lsq.linalg.dense import product
from lsq.matrix.storage import Storage
from lsq.solvers.shrinkage.problem import Problem, used_columns


@dataclass(frozen=True)
class Coefficients:
    """One row per solution: ŷ = level + (x − center)'coef + (c − covariate_center)'covariate_coef.

    Predicting about the centre avoids the cancellation between the intercept and a large mean.
    """

    coefs: Any  # an array, or a sparse array by rows
    covariate_coefs: Floats
    levels: Floats
    center: Floats
    covariate_center: Floats

    @classmethod
    def of(cls, problem: Problem, penalized: Any, along: Floats | None = None) -> Coefficients:
        """From coefficients of the penalised columns; for another y, `along` is its Q'y."""
        columns = problem.columns
        first, (count, _), p = int(columns.data.intercept), penalized.shape, columns.data.X.shape[1]
        others = problem.unpenalized(penalized, along)
        levels = others[:, 0] if first else np.zeros(count)
        if along is None:
            levels = levels + columns.y_shift[np.arange(count) % len(columns.y_shift)]
        split = len(columns.u_shift) - len(columns.free)
        coefs, center = penalized, problem.origin
        if len(columns.penalized) < p:
            center = np.zeros(p)
            center[columns.penalized], center[columns.free] = (
                problem.origin,
                columns.u_shift[split:],
            )
            coefs = _scatter(penalized, others[:, first + split :], problem, p)
        return cls(coefs, others[:, first : first + split], levels, center, columns.u_shift[:split])

    def take(self, rows: Any) -> Coefficients:
        return replace(
            self,
            coefs=self.coefs[rows],
            covariate_coefs=self.covariate_coefs[rows],
            levels=self.levels[rows],
        )

    def dense(self) -> Coefficients:
        return (
            self
            if isinstance(self.coefs, np.ndarray)
            else replace(self, coefs=self.coefs.toarray())
        )

    def intercepts(self) -> Floats:
        if isinstance(self.coefs, np.ndarray):
            shifted = np.einsum("ij,j->i", self.coefs, self.center)
        else:
            shifted = self.coefs @ self.center
        return np.asarray(self.levels - shifted - self.covariate_coefs @ self.covariate_center)

    def params(self, intercept: bool) -> Floats:
        """Rows of parameters from dense coefficients, with the intercept first."""
        coefs: Floats = self.coefs
        return np.concatenate([self.intercepts()[:, None], coefs], axis=1) if intercept else coefs

    def deviations(self, X: Storage, covariates: Floats | None) -> Floats:
        """ŷ − level, one column per solution."""
        used, b = used_columns(self.coefs)
        if used is None and X.imputes and not b.all():  # another cohort may lack the other variants
            b = b[used := np.flatnonzero(b.any(axis=1))]
        if used is None:
            linear = X.times(b, self.center)
        else:
            linear = X.take_columns(used).times(b, self.center[used])
        if covariates is not None:
            linear += product(covariates - self.covariate_center, self.covariate_coefs.T)
        return linear

    def residuals(self, data: ModelData) -> Floats:
        covariates = None if data.covariates is None else data.covariates.values
        residuals = data.target.reshape(len(data.y), -1) - self.levels
        residuals -= self.deviations(data.X, covariates)
        return residuals

    def predict(self, data: ModelData, rows: NewRows) -> Floats:
        linear = self.deviations(rows.X, rows.covariates)
        linear += self.levels
        if not isinstance(self.coefs, np.ndarray):  # the product has skipped most columns
            linear[missing_rows(rows.X, data.schema, rows.rows, "new", data.drops_missing, "")] = (
                np.nan
            )
        return rows.finish(linear, data)


def _scatter(penalized: Any, free: Floats, problem: Problem, p: int) -> Any:
    positions = np.concatenate([problem.columns.penalized, problem.columns.free])
    if isinstance(penalized, np.ndarray):
        coefs = np.zeros((len(free), p))
        coefs[:, positions] = np.hstack([penalized, free])
        return coefs
    joined = sparse.hstack([penalized, sparse.csr_array(free)], format="csr")
    placed = (joined.data, positions[joined.indices], joined.indptr)
    return sparse.csr_array(placed, shape=(len(free), p)).sorted_indices()
