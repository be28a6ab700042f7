"""Calling what is not part of the formula language: NumPy, pandas and the caller's functions."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq.inputs.formula.functions import as_columns
from lsq.inputs.formula.operators import elementwise, floats, plain

# Functions whose logicals or counts mean something for a row that has a missing value.
_HANDLE_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "ffill", "bfill", "shift", "lag", "__getitem__"),
}


class Method(NamedTuple):
    """An attribute of the first argument, such as `dt.year`, or a call of one."""

    path: str
    called: bool

    def __call__(self, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        found = attrgetter(self.path)(owner)
        return found(*arguments, **keywords) if self.called else found


def as_list(*items: Any) -> list[Any]:
    return list(items)


def lag(x: Any, k: int = 1) -> Any:
    return (x.astype("boolean") if x.ndim == 1 and x.dtype == bool else x).shift(k)


def _prepared(value: Any) -> Any:
    """A copy, with whole numbers as floats, which do not wrap around."""
    value = plain(value)
    if not isinstance(value, pd.Series):
        return value.copy() if isinstance(value, pd.DataFrame) else value
    if value.dtype.kind in "iu":
        return pd.Series(floats(value), value.index, name=value.name)
    return (value.astype(bool) if value.dtype.kind == "b" and not value.hasnans else value).copy()


def call_foreign(
    function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any], state: Any
) -> Any:
    """As in R, a row with a missing input gets no logical or whole number in its place."""
    name = function.path if isinstance(function, Method) else getattr(function, "__name__", "")
    given = [plain(value) for value in (*arguments, *keywords.values())]
    columns = [v for v in given if isinstance(v, pd.Series) and isinstance(v.index, pd.RangeIndex)]
    rows = len(columns[0]) if columns else None
    columns = [column for column in columns if len(column) == rows]
    missing = np.any([column.isna() for column in columns], axis=0)
    stateful = getattr(function, "__is_stateful_transform__", False)  # formulaic's decorator

    def call(select: Callable[[Any], Any]) -> Any:
        named = {key: select(value) for key, value in keywords.items()}
        if stateful:
            return as_columns(function(*map(select, arguments), **named, _state=state))
        return function(*map(select, arguments), **named)

    def complete(value: Any) -> Any:
        value = plain(value)
        is_column = isinstance(value, pd.Series | pd.DataFrame) and len(value) == rows
        return _prepared(value[~missing].reset_index(drop=True) if is_column else value)

    if isinstance(function, np.ufunc) and function.signature is None:
        if keywords:
            raise TypeError(f"{name} takes no argument {min(keywords)!r}")
        result = elementwise(function, *arguments)
    else:
        try:
            result = call(_prepared)
        except (TypeError, ValueError):
            if not missing.any():
                raise
            # Some functions, such as astype(int), refuse missing values.
            result = call(complete)
            if np.shape(result)[:1] != (np.sum(~missing),):
                return result
            table = pd.Series(result) if np.ndim(result) == 1 else pd.DataFrame(result)
            return table.set_axis(np.flatnonzero(~missing)).reindex(range(len(missing)))
    is_vector = isinstance(result, np.ndarray | pd.Series) and result.shape == (rows,)
    if not (is_vector and missing.any()) or name.rpartition(".")[2] in _HANDLE_MISSING:
        return result
    if result.dtype.kind in "biu":
        return pd.Series(result).convert_dtypes().mask(missing)
    # Other results can be missing by themselves, but pandas takes a missing condition for false.
    conditions = [column.isna() for column in columns if column.dtype.kind == "b"]
    return pd.Series(result).mask(np.any(conditions, axis=0)) if conditions else result
