"""What the scans share: the model without the variant, and the form of their estimates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq._types import EPSILON, AnyArray, Floats, Ints
from lsq.algebra import product, row_norms
from lsq.inputs.model_data import ModelData
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.storage import DenseStorage
from lsq.linear.solution import solve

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


class NullModel(NamedTuple):
    """Traits that share their samples: [Q E], with the norms that E was divided by."""

    rows: Ints
    basis: Floats
    rank: int
    norms: Floats
    redundant: list[str]


def null_model(Y: Floats, traits: list[str], covariates: Any, rows: Ints) -> NullModel:
    values = np.empty((len(rows), 0)) if covariates is None else covariates.values[rows]
    schema = MatrixSchema(0, None) if covariates is None else covariates.schema
    if len(rows) < 3:
        raise ValueError(f"only {len(rows)} samples have {traits[0]} and every covariate")
    storage = DenseStorage(values, None if covariates is None else covariates.precision)
    data = ModelData(storage, np.zeros(len(rows)), schema, Rows(len(rows)), True, traits)
    solution = solve(data)
    Q = solution.design(storage, True).times(solution.to_orthonormal())
    Q = product(Q, np.linalg.inv(np.linalg.cholesky(product(Q.T, Q))).T)
    if len(rows) < Q.shape[1] + 2:
        raise ValueError(f"{len(rows)} samples are too few for {Q.shape[1] - 1} covariates")
    E = Y[rows] - Y[rows[0]]
    noise = 64 * EPSILON * row_norms(E.T)
    for _ in range(2):
        E -= product(Q, product(Q.T, E))
    norms = row_norms(E.T)
    if (norms <= noise).any():
        raise ValueError(
            f"{traits[np.argmax(norms <= noise)]} is constant, or the covariates explain it exactly"
        )
    redundant = [schema.names()[j - 1] for j in solution.aliased]
    return NullModel(rows, np.hstack([Q, E / norms]), Q.shape[1], norms, redundant)
