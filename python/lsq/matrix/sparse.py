"""SciPy's sparse matrices as storages, recognised without importing SciPy."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Data, Floats, Ints
from lsq.matrix.storage import SINGLE_EPSILON, Storage


class Compressed(NamedTuple):
    """The parts of a `csc_array`, which takes longer to construct than a small fit."""

    data: Floats
    indices: AnyArray
    indptr: AnyArray
    shape: tuple[int, int]


def _core_view(compressed: Any, length: int) -> _core.Sparse:
    """The compressed lines of a matrix, each of this length, as the core's columns."""
    indices = np.ascontiguousarray(compressed.indices, np.int32)
    values = np.ascontiguousarray(compressed.data, np.float64)
    return _core.sparse(length, compressed.indptr, indices, values)


class SparseStorage(Storage):
    """Compressed sparse columns of float64, with sorted and distinct row indices."""

    is_sparse = True

    def __init__(self, compressed: Any, precision: float | Floats = EPSILON) -> None:
        self._compressed, self.precision = compressed, precision
        self.shape = compressed.shape
        self._view = _core_view(compressed, self.shape[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStorage, (self._compressed, self.precision)

    @cached_property
    def matrix(self) -> Any:
        from scipy.sparse import csc_array

        given = self._compressed
        return (
            given
            if type(given) is csc_array
            else csc_array((given.data, given.indices, given.indptr), self.shape)
        )

    @property
    def stored(self) -> int:
        return int(self._compressed.indptr[-1])

    def scaled(self, rows: Floats | None, columns: Floats | None) -> SparseStorage:
        """With each row and each column multiplied by its factor."""
        given = self._compressed
        values, indices = given.data[: self.stored], given.indices[: self.stored]
        values = values if rows is None else values * rows[indices]
        values = values if columns is None else values * columns.repeat(np.diff(given.indptr))
        return SparseStorage(Compressed(values, indices, given.indptr, self.shape))

    def copy(self) -> SparseStorage:
        given = self._compressed
        arrays = given.data.copy(), given.indices.copy(), given.indptr.copy()
        return SparseStorage(Compressed(*arrays, self.shape))

    def by_rows(self) -> Compressed:
        """The compressed columns of the transpose."""
        return Compressed(*self._view.transposed(), (self.shape[1], self.shape[0]))

    def core(self) -> _core.Sparse:
        return self._view

    def take_rows(self, rows: Ints) -> Storage:
        return SparseStorage(self.matrix[rows].sorted_indices(), self.precision)

    def take_columns(self, columns: Ints) -> Storage:
        return SparseStorage(self.matrix[:, columns], self.precision_of(columns))

    @property
    def nbytes(self) -> int:
        return 12 * self.stored


class SparseRows(SparseStorage):
    """Compressed sparse rows, which become columns only if more than one product is needed."""

    def __init__(self, matrix: Any, precision: float) -> None:
        self.shape, self._rows, self.precision = matrix.shape, matrix, precision
        self._transpose = _core_view(matrix, self.shape[1])

    @cached_property
    def _compressed(self) -> Any:
        transpose = self._transpose
        if not self._rows.has_canonical_format:
            transpose = _core_view(_canonical(self._rows), self.shape[1])
        return Compressed(*transpose.transposed(), self.shape)

    @cached_property
    def _view(self) -> _core.Sparse:  # type: ignore[override]
        return self.by_columns().core()

    def by_columns(self) -> SparseStorage:
        return SparseStorage(self._compressed, self.precision)

    def times(self, b: Floats, center: Floats | None = None) -> Floats:
        direct = self._transpose.transpose_times(b, center) if b.shape[1] == 1 else None
        return super().times(b, center) if direct is None else direct[:, None]


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def _canonical(matrix: Any) -> Any:
    """A copy with sorted and distinct indices."""
    matrix = matrix.astype(np.float64)
    matrix.sum_duplicates()
    return matrix


def sparse_as_given(values: Data, name: str) -> SparseStorage:
    """For a matrix that may be read only once, as in a prediction."""
    dtype, shape = values.dtype, values.shape
    if dtype.kind not in "fiub":
        raise TypeError(f"{name} has type {dtype}; lsq's models take real numbers")
    if max(shape) >= 2**31:
        raise ValueError(f"{name} has shape {shape}; a side of a sparse matrix may be 2³¹ − 1")
    values = values.reshape(-1, 1) if len(shape) == 1 else values
    precision = SINGLE_EPSILON if dtype.char == "f" else EPSILON
    if values.format == "csr":
        return SparseRows(values, precision)
    values = (values if dtype.char == "d" else values.astype(np.float64)).tocsc()
    storage = SparseStorage(values, precision)  # checks the indices before SciPy follows them
    return storage if values.has_canonical_format else SparseStorage(_canonical(values), precision)


def sparse_storage(values: Data, name: str) -> SparseStorage:
    storage = sparse_as_given(values, name)
    return storage.by_columns() if isinstance(storage, SparseRows) else storage
