"""`(X, y)` or `("formula", data)`, with their side arrays, become one `ModelData`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import flag, one_of
from lsq.inputs.fold_rule import FoldRule
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Cohort, MatrixSchema, Schema, Streamed
from lsq.inputs.side_arrays import RowFilter, one_column, read_aligned, require_rows
from lsq.matrix.storage import DenseStorage, Storage


def _is_streamed(X: Data) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and all(isinstance(part, Streamed) for part in X)
    return isinstance(X, Streamed) or hasattr(type(X), "__dask_graph__")


def drops_missing(missing: Missing, default: bool) -> bool:
    if missing is None:
        return default
    one_of(missing, "missing", ("raise", "drop"))
    return missing == "drop"


def read_model(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    covariates: Data = None,
    several: bool = False,
    fold_rule: FoldRule | None = None,
    any_size: bool = False,
) -> ModelData:
    """With `several`, y may have more than one column, and then stays a matrix.

    Rows that are read only once are split by `fold_rule` on the way. `any_size` is for a model
    that never squares y.
    """
    intercept = flag(intercept, "intercept")
    if type(X) is not np.ndarray and _is_streamed(X):
        from lsq.inputs.streaming.read import read_streamed

        return read_streamed(X, y, intercept, weights, missing, covariates, fold_rule)
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, y, drops_missing(missing, True))
        return reader.read(intercept, weights, covariates, several, any_size)

    storage, schema, rows = read_columns(X, "X")
    row_filter = RowFilter(rows, drops_missing(missing, rows.samples is not None))
    response = read_aligned(y, rows, "y")
    if not (several and response.values.shape[1] > 1):
        response = one_column(response, "y")
    row_filter.check(response.values, "y")
    data = ModelData(
        storage,
        response.values,
        schema,
        rows,
        intercept,
        response.names or _response_names(response.values),
        response.precision,
        row_filter.read_weights(weights),
        covariates=row_filter.read_covariates(covariates),
        drops_missing=row_filter.drop,
    )
    data = filter_rows(data, row_filter)
    if not any_size:
        data.require_squarable()
    if storage.imputes:
        means = data.X.moments(data.weights)[0]
        data.X, data.schema = data.X.imputed(means), schema.with_means(means)
    return data


def read_columns(X: Data, name: str) -> tuple[Storage, Schema, Rows]:
    if type(X) is not np.ndarray and isinstance(X, Cohort):
        storage, schema, samples = X.as_columns()
        return storage, schema, Rows.of_samples(samples)
    storage, names, labels = read_matrix(X, name)
    return storage, MatrixSchema(storage.shape[1], names), Rows(storage.shape[0], labels)


def _response_names(y: Floats) -> list[str]:
    return ["y"] if y.ndim == 1 else [f"y{k}" for k in range(y.shape[1])]


def filter_rows(data: ModelData, row_filter: RowFilter) -> ModelData:
    """`data`, which holds every row of the input, without those that must be left out."""
    rows = row_filter.rows
    if row_filter.drop or row_filter.leaves_rows_out:
        row_filter.note(missing_rows(data.X, data.schema, rows, "X", row_filter.drop))
        row_filter.apply()
    require_rows(rows)
    if rows.kept is None:
        return data
    kept, rows.kept = rows.kept, None
    return data.take_rows(kept)


class Responses(NamedTuple):
    """Several responses, on the kept rows and less any offset."""

    Y: Storage
    schema: MatrixSchema

    def refuse_infinity(self, rows: Rows) -> None:
        missing_rows(self.Y, self.schema, rows, "Y", drop=True)


def read_many(
    X: Data, Y: Data, *, intercept: bool, weights: Data, missing: Missing
) -> tuple[ModelData, Responses]:
    """A design, whose `y` is zero, and responses that keep their own missing values."""
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, Y, drops_missing(missing, True))
        data, values, titles = reader.read_many(flag(intercept, "intercept"), weights)
        values = values if data.offset is None else values - data.offset[:, None]
        return data, Responses(DenseStorage(values), MatrixSchema(len(titles), titles))
    storage, names, labels = read_matrix(Y, "Y")
    n, count = storage.shape
    if count == 0:
        raise ValueError("Y has no columns")
    rows_of_x = X.shape[0] if hasattr(X, "shape") else len(X)
    if rows_of_x != n:
        cure = "; Y needs one row per sample, so transpose it" if rows_of_x == count else ""
        raise ValueError(f"Y has {n} rows, but X has {rows_of_x}{cure}")
    # The row numbers of Y stand in for y, and so come back aligned and filtered.
    numbers: Data = np.arange(n, dtype=np.float64)
    by_label = labels is not None and (type(X) is not np.ndarray or weights is not None)
    if by_label:
        import pandas as pd

        numbers = pd.Series(numbers, labels)
    data = read_model(
        X, numbers, intercept=intercept, weights=weights, missing=missing, any_size=True
    )
    order, data.y = data.y, np.zeros(len(data.y))
    if len(order) < n or (by_label and (order != np.arange(n)).any()):
        storage = storage.take_rows(order.astype(np.int64))
    return data, Responses(storage, MatrixSchema(count, names, prefix="y"))
