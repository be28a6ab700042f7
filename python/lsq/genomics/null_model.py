"""What the scans share: the model without the variant, and the form of their estimates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import EPSILON, AnyArray, Floats, Ints
from lsq.inputs.model_data import Covariates, ModelData
from lsq.inputs.rows import Rows
from lsq.linalg.dense import product, reorthogonalized, row_norms
from lsq.matrix.storage import DenseStorage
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


class NullModel(NamedTuple):
    """Traits that share their samples: [Q E], with the norms that E was divided by."""

    rows: Ints
    basis: Floats
    rank: int
    norms: Floats
    redundant: list[str]


def _covariate_basis(covariates: Covariates | None, rows: Ints) -> tuple[Floats, list[str]]:
    """An orthonormal Q for the intercept and the covariates, and the names of redundant ones."""
    if covariates is None:
        return np.full((len(rows), 1), len(rows) ** -0.5), []
    storage, schema = DenseStorage(covariates.values[rows], covariates.precision), covariates.schema
    data = ModelData(storage, np.zeros(len(rows)), schema, Rows(len(rows)), True, [])
    solution = solve(data)
    Q = reorthogonalized(solution.basis(data))[0]
    return Q, [schema.names()[j - 1] for j in solution.aliased]


def null_model(
    Y: Floats, traits: list[str], covariates: Covariates | None, rows: Ints
) -> NullModel:
    if len(rows) < 3:
        raise ValueError(f"only {len(rows)} samples have {traits[0]} and every covariate")
    Q, redundant = _covariate_basis(covariates, rows)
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
    return NullModel(rows, np.hstack([Q, E / norms]), Q.shape[1], norms, redundant)
