"""What the scans share: the model without the variant, and the form of their estimates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.linalg.projection import Projection
from lsq.matrix.storage import Storage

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
    projection = Projection.of(covariates, intercept=True)
    residuals = projection.exact_residuals(Y - Y[0])
    norms = row_norms(residuals.T)
    basis = np.hstack([projection.basis, residuals[:, norms > 0] / norms[norms > 0]])
    return NullModel(basis, projection.rank, norms, projection.redundant - 1)
