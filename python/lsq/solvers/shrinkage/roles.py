"""Which columns of the user's X are penalised, and the way back to their order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsq._types import Floats, Ints
from lsq.linalg.predictor import LinearPredictor


class ColumnRoles(NamedTuple):
    """The solvers' X is the `penalized` columns. Their U is the covariates, then the `free` ones.

    Any other column has an infinite penalty, and is left out.
    """

    n_columns: int
    penalized: Ints
    free: Ints

    @classmethod
    def of(cls, factors: Floats) -> ColumnRoles:
        penalized = np.flatnonzero((factors > 0) & (factors < np.inf))
        return cls(len(factors), penalized, np.flatnonzero(factors == 0))

    @property
    def all_penalized(self) -> bool:
        return len(self.penalized) == self.n_columns

    def expand(self, solved: LinearPredictor) -> LinearPredictor:
        """A solver's predictor, as one on the user's X and covariates."""
        if self.all_penalized:
            return solved
        n_covariates = len(solved.covariate_center) - len(self.free)
        covariate_coefs, free_coefs = np.split(solved.covariate_coefs, [n_covariates], axis=1)
        covariate_center, free_center = np.split(solved.covariate_center, [n_covariates])
        return replace(
            solved,
            coefs=self.place(solved.coefs, free_coefs),
            center=self.place(solved.center[None], free_center[None])[0],
            covariate_coefs=covariate_coefs,
            covariate_center=covariate_center,
        )

    def place(self, penalized: Any, free: Floats) -> Any:
        """Rows of values for the two kinds of column, in the order of X. They may be sparse."""
        positions = np.concatenate([self.penalized, self.free])
        shape = len(free), self.n_columns
        if isinstance(penalized, np.ndarray):
            values = np.zeros(shape)
            values[:, positions] = np.hstack([penalized, free])
            return values
        joined = sparse.hstack([penalized, sparse.csr_array(free)], format="csr")
        placed = joined.data, positions[joined.indices], joined.indptr
        return sparse.csr_array(placed, shape=shape).sorted_indices()
