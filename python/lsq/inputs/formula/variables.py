"""The two kinds of evaluated variable: columns of numbers, and factors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import EPSILON, Floats
from lsq.inputs.frames import numeric_column, read_matrix
from lsq.matrix.storage import SINGLE_EPSILON
from lsq.runtime.errors import InputError


class Numeric(NamedTuple):
    values: Floats  # one row per row of the data
    suffixes: list[str]  # what each column adds to the variable's name
    precision: float | Floats


class Factor(NamedTuple):
    values: Any  # a pandas Categorical
    contrasts: Any = None
    every_level: bool = False  # one column for each category, seen or not, and no contrasts


Value = Numeric | Factor

# The types that Python objects in a column stand for, by pandas' name for what it finds there.
_TYPE_OF_OBJECTS = {
    "boolean": "boolean",
    "integer": "Int64",
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal", "empty"], "Float64"),
}


def typed(column: pd.Series[Any], name: str) -> pd.Series[Any]:
    """A column of Python objects as the logicals or numbers that they are."""
    if column.dtype != object:
        return column
    found = pd.api.types.infer_dtype(column)
    if found in _TYPE_OF_OBJECTS:
        return column.astype(pd.api.types.pandas_dtype(_TYPE_OF_OBJECTS[found]))
    if found.startswith("mixed"):
        if column.isna().all():
            return pd.Series(np.full(len(column), np.nan))
        raise TypeError(f"{name} mixes text with other values; give it one type")
    return column


def classify(result: Any, name: str, rows: int) -> Value:
    """Logicals, text and categories are factors."""
    values = result.values if isinstance(result, Factor) else result
    if not isinstance(values, pd.Series | pd.DataFrame | pd.Categorical) or len(values) != rows:
        raise InputError(f"{name} must give one value for each of the {rows} rows")
    if isinstance(result, Factor):
        return result
    if isinstance(result, pd.DataFrame):
        storage, names, _ = read_matrix(result, name)
        return Numeric(storage.to_array(), [f"[{n}]" for n in names or ()], storage.precision)
    if result.dtype.kind == "b":
        codes = result.to_numpy(np.int8, na_value=-1)
        return Factor(pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype([False, True])))
    if result.dtype.kind in "OU" and (
        result.dtype != object or pd.api.types.infer_dtype(result) in ("string", "bytes")
    ):
        return Factor(pd.Categorical(result))
    column = numeric_column(result, name)[:, None]
    precision = SINGLE_EPSILON if column.dtype == np.float32 else EPSILON
    return Numeric(column.astype(np.float64, copy=False), [""], precision)
