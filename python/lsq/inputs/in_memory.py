"""A matrix, a response and their side arrays become one `ModelData`."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import one_of
from lsq.inputs.families import read_plink_coding
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Cohort, MatrixSchema, Schema
from lsq.inputs.side_arrays import RowFilter, one_column, read_aligned, require_rows
from lsq.matrix.storage import Storage


def drops_missing(missing: Missing, default: bool) -> bool:
    if missing is None:
        return default
    one_of(missing, "missing", ("raise", "drop"))
    return missing == "drop"


def read_arrays(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    covariates: Data = None,
    family: str | None = None,
    several: bool = False,
) -> ModelData:
    storage, schema, rows = read_columns(X, "X")
    row_filter = RowFilter(rows, drops_missing(missing, rows.samples is not None))
    response = read_aligned(y, rows, "y")
    names = response.names or _response_names(response.values)
    if rows.samples is not None:
        for trait, name in zip(response.values.T, names, strict=True):
            trait[:] = read_plink_coding(trait, family, name)
    if not (several and len(names) > 1):
        response = one_column(response, "y")
    row_filter.check(response.values, "y")
    data = ModelData(
        storage,
        response.values,
        schema,
        rows,
        intercept,
        names,
        response.precision,
        row_filter.read_weights(weights),
        drops_missing=row_filter.drop,
    )
    if covariates is not None:
        from lsq.inputs.formula.covariates import read_covariates  # loads pandas

        data.covariates = read_covariates(covariates, row_filter)
    data = filter_rows(data, row_filter)
    if storage.imputes:
        means = data.X.moments(data.weights)[0]
        data.X = data.X.imputed(means)
        data.schema = schema.with_means(means)
    return data


def read_columns(X: Data, name: str) -> tuple[Storage, Schema, Rows]:
    if type(X) is not np.ndarray and isinstance(X, Cohort):
        storage, schema, samples = X.as_columns()
        return storage, schema, Rows.of_samples(samples)
    storage, names, labels = read_matrix(X, name)
    return storage, MatrixSchema(storage.shape[1], names), Rows(storage.shape[0], labels)


def _response_names(y: Floats) -> list[str]:
    return ["y"] if y.shape[1] == 1 else [f"y{k}" for k in range(y.shape[1])]


def filter_rows(data: ModelData, row_filter: RowFilter) -> ModelData:
    """`data`, which holds every row of the input, without those that must be left out."""
    rows = row_filter.rows
    if row_filter.drop or row_filter.leaves_rows_out:
        row_filter.note(missing_rows(data.X, data.schema, rows, "X", row_filter.drop))
        row_filter.apply()
    require_rows(rows)
    if rows.kept is None:
        return data
    kept = rows.kept
    rows.kept = None  # `data` still holds every row
    return data.take_rows(kept)
