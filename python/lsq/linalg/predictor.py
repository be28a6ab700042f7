"""The linear predictor that every fit evaluates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lsq._types import Floats, Ints
from lsq.linalg.dense import product
from lsq.matrix.storage import Storage


@dataclass(frozen=True)
class LinearPredictor:
    """η − y_center = level + (x − center)'coef + (c − covariate_center)'covariate_coef.

    The centres are a point among the data. Working about it avoids the cancellation between an
    intercept and a column, or a response, with a large mean.
    """

    coefs: Any  # one row per solution: an array, or a SciPy array of compressed sparse rows
    levels: Floats
    center: Floats
    covariate_coefs: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    covariate_center: Floats = field(default_factory=lambda: np.zeros(0))
    y_center: Floats | float = 0.0  # one number, or one per solution

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.coefs, np.ndarray)

    def take(self, solutions: Ints) -> LinearPredictor:
        return replace(
            self,
            coefs=self.coefs[solutions],
            levels=self.levels[solutions],
            covariate_coefs=self.covariate_coefs[solutions],
            y_center=np.broadcast_to(self.y_center, self.levels.shape)[solutions],
        )

    def dense(self) -> LinearPredictor:
        return replace(self, coefs=self.coefs.toarray()) if self.is_sparse else self

    def intercepts(self) -> Floats:
        """η at x = 0 and c = 0."""
        if self.is_sparse:
            at_center = self.coefs @ self.center
        else:
            at_center = np.einsum("ij,j->i", self.coefs, self.center)
        at_center = at_center + self.covariate_coefs @ self.covariate_center
        return np.asarray(self.y_center + (self.levels - at_center))

    def params(self, intercept: bool) -> Floats:
        """Dense coefficients, with the intercept first if the model has one."""
        coefs: Floats = self.coefs
        return np.concatenate([self.intercepts()[:, None], coefs], axis=1) if intercept else coefs

    def deviations(self, X: Storage, covariates: Floats | None = None) -> Floats:
        """What x and c add to η, with one column per solution."""
        # Genotypes of another cohort need hold only the variants that have an effect.
        used, coefs = used_columns(self.coefs, skip_zeros=X.imputes)
        if used is None:
            deviations = X.times(coefs, self.center)
        else:
            deviations = X.take_columns(used).times(coefs, self.center[used])
        if covariates is not None and covariates.shape[1]:
            deviations += product(covariates - self.covariate_center, self.covariate_coefs.T)
        return deviations

    def __call__(self, X: Storage, covariates: Floats | None = None) -> Floats:
        """η, with one column per solution."""
        linear = self.deviations(X, covariates)
        linear += self.levels + self.y_center
        return linear

    def residuals(self, Y: Floats, X: Storage, covariates: Floats | None = None) -> Floats:
        """Y − η, with one column per solution."""
        residuals = Y.reshape(len(Y), -1) - self.y_center - self.levels
        residuals -= self.deviations(X, covariates)
        return residuals


def used_columns(coefs: Any, skip_zeros: bool = False) -> tuple[Ints | None, Floats]:
    """The columns with a nonzero coefficient, or None for all; and theirs, as columns × solutions.

    Dense coefficients count as nonzero unless `skip_zeros`.
    """
    if isinstance(coefs, np.ndarray):
        if not skip_zeros or coefs.all():
            return None, coefs.T
        used = np.flatnonzero(coefs.any(axis=0))
        return used, coefs[:, used].T
    used, positions = np.unique(coefs.indices, return_inverse=True)
    dense = np.zeros((len(used), coefs.shape[0]), order="F")
    dense[positions, np.repeat(np.arange(coefs.shape[0]), np.diff(coefs.indptr))] = coefs.data
    return used.astype(np.int64), dense
