"""pandas and Polars objects, recognised without importing either library."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Data
from lsq.matrix.arrays import numeric_array
from lsq.matrix.sparse import is_sparse, sparse_storage
from lsq.matrix.storage import SINGLE_EPSILON, DenseStorage, Storage, array_storage
from lsq.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


# Frames of these types convert to one array that holds what float64 would.
_EXACT_TYPES = {"float64", "int64", "int32", "int16", "int8", "uint8"}


class Labelled(NamedTuple):
    """A matrix with the column names and row labels that it came with, if any."""

    storage: Storage
    names: list[str] | None = None
    labels: Any = None


def _is(values: object, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(values, getattr(sys.modules[library], kind))


def is_frame(values: object) -> bool:
    return _is(values, "pandas", "DataFrame") or _is(values, "polars", "DataFrame")


def is_series(values: object) -> bool:
    return _is(values, "pandas", "Series") or _is(values, "polars", "Series")


def row_labels(values: Data) -> Any:
    is_pandas = _is(values, "pandas", "DataFrame") or _is(values, "pandas", "Series")
    return values.index if is_pandas else None


def given_column_names(frame: Data) -> list[Any]:
    columns = frame.columns
    return columns if isinstance(columns, list) else np.asarray(columns.values, object).tolist()


def column_names(frame: Data, name: str) -> list[str]:
    names = given_column_names(frame)
    if row_labels(frame) is None or (
        frame.columns.inferred_type == "string" and frame.columns.is_unique
    ):
        return names  # Polars has only distinct text
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"{name} has more than one column named {repeated!r}; rename one")
    return names


def column_at(frame: Data, position: int) -> Any:
    return frame.to_series(position) if row_labels(frame) is None else frame.iloc[:, position]


def select_columns(frame: Data, positions: list[int]) -> Any:
    return frame.iloc[:, positions] if row_labels(frame) is not None else frame[:, positions]


def as_frame(data: Data, name: str) -> Any:
    """A pandas or Polars frame, from one of those or from a dict of columns."""
    if is_frame(data):
        return data
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        import pandas as pd

        one_row = isinstance(data, Mapping) and all(map(np.isscalar, data.values()))
        return pd.DataFrame([data] if one_row else data)
    if hasattr(type(data), "__dask_graph__"):
        raise TypeError(
            "a formula needs all rows at once to code its terms; with Dask, pass X and y"
        )
    raise TypeError(
        f"{name} must be a pandas or Polars DataFrame or a dict of columns, "
        f"not {type(data).__name__}"
    )


def covariate_table(values: Data, labels: Any) -> Data:
    """A named or categorical vector as a frame of one column. Anything else stays as it is.

    A vector that has no labels goes by position, and so takes `labels`.
    """
    if is_series(values) and values.name not in (None, ""):
        return values.to_frame()
    if is_frame(values) or np.ndim(values) != 1:
        return values
    kind = str(getattr(values, "dtype", "")).lower()
    if kind.startswith(("categor", "enum")) or any(isinstance(v, str) for v in islice(values, 999)):
        labels = labels if row_labels(values) is None else values.index
        table = pandas_column(values).to_frame("covariate0")
        return table if labels is None or len(labels) != len(table) else table.set_axis(labels)
    return values


def pandas_column(column: Data) -> pd.Series[Any]:
    """Any single column as a pandas Series indexed by position. Polars text becomes categories."""
    import pandas as pd

    if _is(column, "polars", "Series"):
        polars = sys.modules["polars"]
        if column.dtype in (polars.String, polars.Categorical):
            text = column.cast(polars.String)
            column = text.cast(polars.Enum(text.drop_nulls().unique().sort()))
        if column.dtype == polars.Enum:
            codes = column.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
            return pd.Series(pd.Categorical.from_codes(codes, column.dtype.categories.to_list()))
        if column.dtype.is_integer() and column.null_count():
            values = column.fill_null(0).to_numpy()
            absent = column.is_null().to_numpy()
            return pd.Series(pd.arrays.IntegerArray(values, absent))
        column = column.to_numpy()
    series: pd.Series[Any] = pd.Series(column, copy=False)
    return series.reset_index(drop=True)


def numeric_column(column: Data, name: str) -> AnyArray:
    """A pandas or Polars Series as real numbers, with NaN where a value is missing."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return numeric_array(column.to_numpy(), name)
    column = pandas_column(column)
    if column.dtype.kind in "fiub":
        single = str(column.dtype).lower().startswith("float32")
        return np.asarray(column.to_numpy(np.float32 if single else np.float64, na_value=np.nan))
    if column.dtype.name == "category":
        raise TypeError(f"{name} holds categories, not numbers; convert it, or use a formula")
    if column.dtype.kind in "Mm":
        return numeric_array(np.empty(0, "M8[s]"), name)
    return numeric_array(column.to_numpy(object, na_value=None), name)


def plain_array(frame: Data) -> AnyArray | None:
    """All of a frame in one call, as a view if possible; None if its columns need converting."""
    if row_labels(frame) is None:
        types = list(map(type, frame.dtypes))  # hashing Polars' types would run Python code
        alike = types and types.count(types[0]) == len(types)
        kinds = {kind.__name__.lower() for kind in (types[:1] if alike else types)}
    else:
        kinds = {str(dtype).lower() for dtype in set(frame.dtypes.values)}
    if kinds == {"float32"} or kinds <= _EXACT_TYPES:
        array: AnyArray = frame.to_numpy()
        if array.dtype.kind != "O" and array.size:
            return array
    return None


def frame_storage(frame: Data, name: str) -> Storage:
    if (array := plain_array(frame)) is not None:
        return array_storage(array, name)
    _core.require_memory(8.0 * frame.shape[0] * frame.shape[1])
    names = column_names(frame, name)
    array = np.empty(frame.shape, order="F")
    precision = np.full(len(names), EPSILON)
    columns = frame.get_columns() if row_labels(frame) is None else (c for _, c in frame.items())
    for j, column in enumerate(columns):
        values = array[:, j] = numeric_column(column, f"column {names[j]!r} of {name}")
        if values.dtype.char == "f":
            precision[j] = SINGLE_EPSILON
    return DenseStorage(array, precision=precision)


def read_matrix(values: Data, name: str) -> Labelled:
    """Any numeric matrix or vector that a user may pass."""
    if is_sparse(values):
        return Labelled(sparse_storage(values, name))
    if is_frame(values):
        names = column_names(values, name)
        return Labelled(frame_storage(values, name), names, row_labels(values))
    if is_series(values):
        storage = DenseStorage(numeric_column(values, name)[:, None])
        unnamed = values.name is None or values.name == ""
        return Labelled(storage, None if unnamed else [str(values.name)], row_labels(values))
    if _is(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame; call .collect() on it")
    return Labelled(array_storage(values, name))
