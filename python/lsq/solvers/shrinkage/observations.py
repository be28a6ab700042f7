"""The rows of a penalised fit: in memory, or as the R factor of [1 U X Y].

X holds the penalised columns, and U the unpenalised ones other than the intercept. A tall problem,
and each of its folds, is solved on its R factor after one pass over the data.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lsq._types import Floats, Ints
from lsq.linalg.dense import product
from lsq.linalg.predictor import LinearPredictor, used_columns
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage, Storage
from lsq.solvers.glm.families import Family

# Predictions are made in bands of rows of about this many entries, to bound the memory.
_BAND_ENTRIES = 2**22


@dataclass(frozen=True)
class Observations:
    X: Storage
    U: Storage
    Y: Floats  # one column per response
    weights: Floats | None  # a row of weight 0 is held out
    family: Family | None = None  # None for least squares
    offset: Floats | None = None  # with a family; least squares takes it from Y

    @property
    def n_rows(self) -> int:
        return len(self.Y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def total_weight(self) -> float:
        return float(len(self.Y) if self.weights is None else self.weights.sum())

    def take_rows(self, rows: Ints) -> Observations:
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[rows]
        X = self.X.take_rows(rows)
        U = self.U.take_rows(rows)
        return Observations(X, U, self.Y[rows], weights, self.family, offset)

    def eta(self, predictor: LinearPredictor) -> Floats:
        """With the offset, and one column per solution."""
        eta = predictor(self.X, self.U.to_array())
        return eta if self.offset is None else eta + self.offset[:, None]

    def reduced(self, condition_limit: float | None) -> Sample:
        """The R factor, or with no `condition_limit` these rows themselves."""
        return self if condition_limit is None else self.r_factor(condition_limit)

    def r_factor(self, condition_limit: float) -> RFactor:
        return RFactor.of([self.U, self.X, DenseStorage(self.Y)], self.weights, condition_limit)


Sample: TypeAlias = Observations | RFactor


def deviances(rows: Sample, predictor: LinearPredictor) -> Floats:
    """For each solution: with no family, Σ w (y − ŷ)². The solutions cycle through responses."""
    if isinstance(rows, RFactor):
        return _squared_errors_from_factor(rows, predictor)
    count = len(predictor.levels)
    total = np.zeros(count)
    height = max(_BAND_ENTRIES // count, 64)
    for start in range(0, len(rows.Y), height):
        chosen = np.arange(start, min(start + height, len(rows.Y)))
        band = rows if len(chosen) == len(rows.Y) else rows.take_rows(chosen)
        weights = np.ones(len(chosen)) if band.weights is None else band.weights
        if rows.family is None:
            Y = np.tile(band.Y, count // band.Y.shape[1])
            errors = predictor.residuals(Y, band.X, band.U.to_array())
            total += np.einsum("i,ij,ij->j", weights, errors, errors)
        else:
            total += np.einsum(
                "i,ij->j", weights, rows.family.unit_deviance(band.Y, band.eta(predictor))
            )
    return total


def _squared_errors_from_factor(factor: RFactor, predictor: LinearPredictor) -> Floats:
    centers = [np.zeros(1), predictor.covariate_center, predictor.center]
    y_shift = factor.shift[-factor.n_responses :]
    r = factor.shifted_to(np.concatenate([*centers, y_shift])).r
    ones, U, X, Y = np.split(r, np.cumsum([len(center) for center in centers]), axis=1)
    cycles = len(predictor.levels) // factor.n_responses
    used, coefs = used_columns(predictor.coefs)
    errors = product(X if used is None else X[:, used], coefs)
    errors += product(U, predictor.covariate_coefs.T)
    errors += ones * (predictor.y_center - np.tile(y_shift, cycles) + predictor.levels)
    errors -= np.tile(Y, cycles)
    return np.asarray(np.einsum("ij,ij->j", errors, errors))
