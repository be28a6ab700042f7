"""The storages of a design matrix, as the Python side of the core's matrix interface."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Data, Floats, Ints
from lsq.matrix.arrays import numeric_array
from lsq.runtime.errors import InputError

SINGLE_EPSILON = 2.0**-23


class Storage(ABC):
    """A read-only matrix. `precision` is the relative rounding of each column as it was stored."""

    shape: tuple[int, int]
    precision: float | Floats = EPSILON
    is_sparse = False
    is_packed = False  # two bits an entry, which makes a product with a vector cheap
    imputes = False  # it has missing entries, which stand for a column mean

    @abstractmethod
    def core(self) -> _core.Matrix:
        """The view that the core reads."""

    @abstractmethod
    def take_rows(self, rows: Ints) -> Storage: ...

    @abstractmethod
    def take_columns(self, columns: Ints) -> Storage:
        """Some columns. This may copy them."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def coarsest_precision(self) -> float:
        precision = self.precision
        return precision if isinstance(precision, float) else float(precision.max(initial=0))

    @property
    def column_precisions(self) -> Floats:
        return np.broadcast_to(self.precision, self.shape[1])

    def precision_of(self, columns: Ints) -> float | Floats:
        return self.precision if isinstance(self.precision, float) else self.precision[columns]

    def to_array(self) -> Floats:
        return self.core().to_array()

    def times(self, b: Floats, center: Floats | None = None) -> Floats:
        """(X − center) b, for a matrix b."""
        return self.core().times(b, center)

    def cross(self, v: Floats, center: Floats | None = None) -> Floats:
        """(X − center)'v, for a matrix v."""
        return self.core().cross(v, center)

    def gram(
        self,
        center: Floats | None = None,
        scale: Floats | None = None,
        weights: Floats | None = None,
        by_rows: bool = False,
    ) -> _core.Gram:
        """A'A, or AA' if `by_rows`, for A = √w (X − center) scale.

        Raises `_core.NonFinite` if an entry is not finite or its square is out of range.
        """
        return self.core().gram(center, scale, weights, by_rows)

    def moments(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Column means and standard deviations, with divisor Σw; a column each for a 2-D w."""
        mean, sd = self.core().moments(weights)
        return (mean, sd) if weights is not None and weights.ndim == 2 else (mean[:, 0], sd[:, 0])

    def detached(self) -> Storage:
        """The same matrix, without the rest of what it is a view of, to send to another process."""
        return self

    def imputed(self, means: Floats) -> Storage:
        """With missing entries at these means."""
        return self

    def imputation_slack(self, means: Floats) -> Floats:
        """The norm of the change that `imputed` makes in each column."""
        return np.zeros(self.shape[1])

    def non_finite_rows(self) -> Ints:
        """The rows that hold a NaN or an infinity: only those give 0 · x ≠ 0."""
        return self.times(np.zeros((self.shape[1], 1))).nonzero()[0]


def compose(subset: Ints | None, chosen: Ints) -> Ints:
    """The positions in the whole of `chosen` positions in a subset."""
    return np.ascontiguousarray(chosen if subset is None else subset[chosen], np.int64)


class DenseStorage(Storage):
    """A 2-D array, or a view of some of its rows and columns."""

    def __init__(
        self,
        array: AnyArray,
        precision: float | Floats | None = None,
        rows: Ints | None = None,
        columns: Ints | None = None,
    ) -> None:
        self.array = array
        self.rows = rows
        self.columns = columns
        self.shape = (
            len(array if rows is None else rows),
            array.shape[1] if columns is None else len(columns),
        )
        if precision is not None:
            self.precision = precision
        elif array.dtype.char == "f":
            self.precision = SINGLE_EPSILON

    @property
    def has_contiguous_floats(self) -> bool:
        """Whether a product with a vector reads rows or columns in place, with no copy to tiles."""
        down, across = (stride == self.array.itemsize for stride in self.array.strides)
        is_contiguous = (down and self.rows is None) or (across and self.columns is None)
        return self.array.dtype.kind == "f" and is_contiguous

    def core(self) -> _core.Matrix:
        return _core.dense(self.array, self.rows, self.columns)

    def take_rows(self, rows: Ints) -> Storage:
        return DenseStorage(self.array, self.precision, compose(self.rows, rows), self.columns)

    def take_columns(self, columns: Ints) -> Storage:
        return DenseStorage(
            self.array, self.precision_of(columns), self.rows, compose(self.columns, columns)
        )

    def detached(self) -> Storage:
        return DenseStorage(self.to_array(), self.precision)

    @property
    def nbytes(self) -> int:
        return self.array.nbytes


def array_storage(values: Data, name: str) -> Storage:
    """Storage for an array or a sequence. A vector is one column."""
    array = numeric_array(values, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, not {array.ndim}")
    return DenseStorage(array if array.ndim == 2 else array[:, None])
