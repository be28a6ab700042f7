"""What the scans share: the model without the variant, and the form of their estimates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Floats, Ints
from lsq.inputs.model_data import ModelData
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.linalg.dense import product, reorthogonalized, row_norms
from lsq.matrix.storage import Storage
from lsq.solvers.least_squares import solve

# In the order of ScanStatus in cpp/scan/linear_scan.hpp.
STATUSES = ("ok", "all_missing", "constant", "collinear", "too_few_samples", "perfect_fit")


class Estimates(NamedTuple):
    """One row per variant. The last three have a column per trait."""

    mean: Floats
    n: Ints
    df: Ints
    beta: Floats
    se: Floats
    status: AnyArray

    @classmethod
    def untested(cls, variants: int, traits: int, status: str) -> Estimates:
        n, df = np.zeros((2, variants), np.int64)
        beta, se = np.full((2, variants, traits), np.nan)
        codes = np.full((variants, traits), STATUSES.index(status), np.int8)
        return cls(np.full(variants, np.nan), n, df, beta, se, codes)

    @classmethod
    def of(cls, results: _core.ScanResults) -> Estimates:
        return cls(*(np.array(getattr(results, name)) for name in cls._fields))

    def put(self, variants: Ints, part: Estimates) -> None:
        for whole, values in zip(self, part, strict=True):
            whole[variants] = values


class NullModel(NamedTuple):
    """Traits that share their samples: [Q E], where E holds their residuals divided by `norms`.

    A trait that the covariates explain exactly has a norm of 0, and no column in E.
    """

    basis: Floats
    rank: int
    norms: Floats
    redundant: Ints  # the covariates that earlier ones explain


def null_model(Y: Floats, covariates: Storage) -> NullModel:
    n, count = covariates.shape
    data = ModelData(covariates, np.zeros(n), MatrixSchema(count, None), Rows(n), True, [])
    Q, aliased = np.full((n, 1), n**-0.5), np.zeros(0, np.int64)
    if count:
        solution = solve(data)
        Q, aliased = reorthogonalized(solution.basis(data))[0], np.array(solution.aliased, np.int64)
    residuals = Y - Y[0]
    rounding = 64 * EPSILON * row_norms(residuals.T)
    for _ in range(2):
        residuals -= product(Q, product(Q.T, residuals))
    residuals[:, row_norms(residuals.T) <= rounding] = 0
    norms = row_norms(residuals.T)
    basis = np.hstack([Q, residuals[:, norms > 0] / norms[norms > 0]])
    return NullModel(basis, Q.shape[1], norms, aliased - 1)
