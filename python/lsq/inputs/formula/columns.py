"""The columns of a formula's data: while it is read, and as a fit keeps them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Data
from lsq.inputs.formula.variables import typed
from lsq.inputs.frames import (
    as_frame,
    column_at,
    column_names,
    is_frame,
    is_series,
    pandas_column,
    read_matrix,
    row_labels,
)
from lsq.inputs.rows import Rows
from lsq.runtime.errors import InputError

# From pandas 3 on, a shallow copy of a frame does not see later edits of it.
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def _series(column: Data, name: str, copy: bool = True) -> pd.Series[Any]:
    """Indexed by position, and without the frame's `attrs`. Only float64 goes without a copy."""
    series = column if isinstance(column, pd.Series) else pandas_column(column)
    return typed(pd.Series(series.array, name=name, copy=copy or series.dtype != np.float64), name)


class Columns:
    """A frame's columns by name. Each is copied into `used` when it is first read.

    Those named in `viewed` may stay views of the frame, which a fit must not keep.
    """

    def __init__(self, data: Data, name: str) -> None:
        self.frame = as_frame(data, name)
        self.name = name
        self.positions = {column: j for j, column in enumerate(column_names(self.frame, name))}
        self.rows = Rows(len(self.frame), row_labels(self.frame))
        self.used: dict[str, Any] = {}
        self.viewed: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.positions or name in self.used

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"{self.name} has no column {name!r}")
        if name not in self.used:
            column = column_at(self.frame, self.positions[name])
            self.used[name] = _series(column, name, copy=name not in self.viewed)
        return self.used[name]

    def borrow(self, name: str, value: Any) -> bool:
        """Takes an array of the caller's as one more column, if it has a value for each row."""
        is_data = isinstance(value, np.ndarray) or is_series(value) or is_frame(value)
        if not (is_data and value.shape[:1] == (self.rows.count,)):
            return False
        order = self.rows.match(len(value), row_labels(value), name)
        if len(value.shape) == 1:
            value = _series(value, name)
        else:
            storage, names, _ = read_matrix(value, name)
            value = pd.DataFrame(storage.to_array(), columns=names, copy=True)
        self.used[name] = value if order is None else value.take(order).reset_index(drop=True)
        return True


class FittedColumns:
    """The data as they were at the fit, for options that name a column.

    A pickle holds only the columns that the model used.
    """

    def __init__(self, data: Columns) -> None:
        self._used = {name: data.used[name] for name in data.used if name in data.positions}
        self._positions = data.positions
        is_pandas = isinstance(data.frame, pd.DataFrame)
        self._frame = data.frame.copy(not _COPIES_ON_WRITE) if is_pandas else data.frame.clone()

    def __getstate__(self) -> dict[str, Any]:
        return {"_used": self._used, "_positions": {}, "_frame": None}

    @property
    def columns(self) -> Collection[str]:
        return self._positions or self._used

    def __getitem__(self, name: str) -> Any:
        """One value per row of the input, by position."""
        if name in self._used:
            return self._used[name].array
        # A frame can share its memory with an array, and be sorted through that.
        if not all(self._read(used).equals(column) for used, column in self._used.items()):
            raise InputError(f"the data were changed after the fit; pass the values of {name!r}")
        return self._read(name).array

    def _read(self, name: str) -> pd.Series[Any]:
        return _series(column_at(self._frame, self._positions[name]), name)
