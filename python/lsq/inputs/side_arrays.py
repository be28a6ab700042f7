"""y, weights and covariates, matched to the rows of X, and the rows that they rule out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Bools, Data, Floats
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Schema
from lsq.matrix.storage import DenseStorage
from lsq.runtime.errors import InputError


class Aligned(NamedTuple):
    """A side input as a float64 copy, in the order of the rows."""

    values: Floats
    names: list[str] | None
    precision: float


def read_aligned(values: Data, rows: Rows, name: str) -> Aligned:
    storage, names, labels = read_matrix(rows.conform(values, name), name)
    order = rows.match(storage.shape[0], labels, name)
    if isinstance(storage, DenseStorage) and storage.shape[1] == 1:
        array: Floats = storage.array.astype(np.float64)
    else:
        array = storage.to_array()
    return Aligned(array if order is None else array[order], names, storage.coarsest_precision)


def read_vector(values: Data, rows: Rows, name: str) -> Aligned:
    return one_column(read_aligned(values, rows, name), name)


def one_column(aligned: Aligned, name: str) -> Aligned:
    array, names, precision = aligned
    if array.shape[1] != 1:
        cure = "; for many responses use ols_many" if name == "y" else ""
        raise InputError(f"{name} has {array.shape[1]} columns, but it must have one{cure}")
    return Aligned(array[:, 0], names, precision)


class RowFilter:
    """Collects the rows to leave out: those with a missing value, and those of weight 0."""

    __slots__ = ("_missing", "_weightless", "drop", "rows")

    def __init__(self, rows: Rows, drop: bool) -> None:
        self.rows = rows
        self.drop = drop
        self._missing: Bools | None = None
        self._weightless: Bools | None = None

    def note(self, missing: Bools) -> None:
        self._missing = missing if self._missing is None else self._missing | missing

    def check(self, values: Floats, name: str, schema: Schema | None = None) -> None:
        if _core.largest(values) == np.inf:
            storage = DenseStorage(values.reshape(len(values), -1))
            self.note(missing_rows(storage, schema, self.rows, name, self.drop))

    def read_weights(self, weights: Data) -> Floats | None:
        if weights is None:
            return None
        values = read_vector(weights, self.rows, "weights").values
        self.check(values, "weights")
        if (values < 0).any():
            row = int(np.argmax(values < 0))
            raise InputError(f"weights is negative at {self.rows.describe(row)}: {values[row]}")
        positive = values[values > 0]
        if positive.size and not 1e-100 <= positive.max() <= 1e100:
            raise InputError("the largest weight must lie between 1e-100 and 1e100; rescale them")
        if positive.size < values.size:
            self._weightless = values == 0
        return values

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


class NoRowsLeft(InputError):
    rows: Rows


def require_rows(rows: Rows) -> None:
    if rows.n_kept == 0:
        reasons = f"{rows.n_dropped} have a missing value and {rows.n_weightless} have weight 0"
        error = NoRowsLeft(
            f"no rows are left: {reasons}" if rows.count else "the data have no rows"
        )
        error.rows = rows
        raise error
