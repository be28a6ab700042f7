"""`(X, y)` or `("formula", data)`, with their side arrays, become one `ModelData`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Bools, Data, Floats, Missing
from lsq.inputs.checks import flag, one_of
from lsq.inputs.fold_rule import FoldRule
from lsq.inputs.frames import covariate_table, is_frame, read_matrix
from lsq.inputs.model_data import Covariates, ModelData, missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Cohort, MatrixSchema, Schema, Streamed
from lsq.inputs.storage import DenseStorage, Storage


class Aligned(NamedTuple):
    """A side input as a float64 copy, in the order of the rows."""

    values: Floats
    names: list[str] | None
    precision: float


def read_aligned(values: Data, rows: Rows, name: str) -> Aligned:
    storage, names, labels = read_matrix(rows.conform(values, name), name)
    order = rows.match(storage.shape[0], labels, name)
    if isinstance(storage, DenseStorage):
        array: Floats = storage.array.astype(np.float64)
    else:
        array = storage.to_array()
    return Aligned(array if order is None else array[order], names, storage.coarsest_precision)


def read_vector(values: Data, rows: Rows, name: str) -> Aligned:
    return _one_column(read_aligned(values, rows, name), name)


def _one_column(aligned: Aligned, name: str) -> Aligned:
    array, names, precision = aligned
    if array.shape[1] != 1:
        cure = "; for many responses use ols_many" if name == "y" else ""
        raise ValueError(f"{name} has {array.shape[1]} columns, but it must have one{cure}")
    return Aligned(array[:, 0], names, precision)


class RowFilter:
    """Collects the rows to leave out: those with a missing value, and those of weight 0."""

    __slots__ = ("_missing", "_weightless", "drop", "rows")

    def __init__(self, rows: Rows, drop: bool) -> None:
        self.rows, self.drop = rows, drop
        self._missing: Bools | None = None
        self._weightless: Bools | None = None

    def note(self, missing: Bools) -> None:
        self._missing = missing if self._missing is None else self._missing | missing

    def check(self, values: Floats, name: str, schema: Schema | None = None) -> None:
        if _core.dense(values).largest() == np.inf:
            storage = DenseStorage(values.reshape(len(values), -1))
            self.note(missing_rows(storage, schema, self.rows, name, self.drop))

    def read_weights(self, weights: Data) -> Floats | None:
        if weights is None:
            return None
        values = read_vector(weights, self.rows, "weights").values
        self.check(values, "weights")
        if (values < 0).any():
            row = int(np.argmax(values < 0))
            raise ValueError(f"weights is negative at {self.rows.describe(row)}: {values[row]}")
        positive = values[values > 0]
        if positive.size and not 1e-100 <= positive.max() <= 1e100:
            raise ValueError("the largest weight must lie between 1e-100 and 1e100; rescale them")
        if positive.size < values.size:
            self._weightless = values == 0
        return values

    def read_covariates(self, covariates: Data) -> Covariates | None:
        if covariates is None:
            return None
        covariates = self.rows.conform(covariates, "covariates")
        covariates = covariate_table(covariates, self.rows.labels)
        if is_frame(covariates):
            from lsq.inputs.formula.read import frame_covariates

            return frame_covariates(covariates, self)
        values, _, precision = read_aligned(covariates, self.rows, "covariates")
        count = values.shape[1]
        schema = MatrixSchema(count, None, prefix="covariate")
        self.check(values, "covariates", schema)
        return Covariates(values, schema, precision)

    @property
    def leaves_rows_out(self) -> bool:
        return self._missing is not None or self._weightless is not None

    def apply(self) -> None:
        """Records the kept rows in `self.rows`."""
        left_out = np.zeros(self.rows.count, bool) if self._missing is None else self._missing
        self.rows.n_dropped = int(left_out.sum())
        if self._weightless is not None:
            self.rows.n_weightless = int((self._weightless & ~left_out).sum())
            left_out = left_out | self._weightless
        if left_out.any():
            self.rows.kept = np.flatnonzero(~left_out)


class NoRowsLeft(ValueError):
    rows: Rows


def require_rows(rows: Rows) -> None:
    if rows.n_kept == 0:
        reasons = f"{rows.n_dropped} have a missing value and {rows.n_weightless} have weight 0"
        error = NoRowsLeft(
            f"no rows are left: {reasons}" if rows.count else "the data have no rows"
        )
        error.rows = rows
        raise error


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
        from lsq.chunked.read import read_streamed

        return read_streamed(X, y, intercept, weights, missing, covariates, fold_rule)
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, y, drops_missing(missing, True))
        return reader.read(intercept, weights, covariates, several, any_size)

    storage, schema, rows = read_columns(X, "X")
    row_filter = RowFilter(rows, drops_missing(missing, rows.samples is not None))
    response = read_aligned(y, rows, "y")
    if not (several and response.values.shape[1] > 1):
        response = _one_column(response, "y")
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
    if labels is not None:
        import pandas as pd

        numbers = pd.Series(numbers, labels)
    data = read_model(
        X, numbers, intercept=intercept, weights=weights, missing=missing, any_size=True
    )
    order, data.y = data.y.astype(np.int64), np.zeros(len(data.y))
    if len(order) < n or (labels is not None and (order != np.arange(n)).any()):
        storage = storage.take_rows(order)
    return data, Responses(storage, MatrixSchema(count, names, prefix="y"))
