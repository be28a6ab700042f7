"""SciPy's sparse matrices as storages, recognised without importing SciPy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Data, Floats, Ints
from lsq.matrix.storage import SINGLE_EPSILON, Storage
from lsq.runtime.errors import InputError


def _core_view(matrix: Any) -> _core.Sparse:
    """The compressed rows or columns of a matrix, as the core's columns. It checks the indices."""
    length = matrix.shape[1 if matrix.format == "csr" else 0]
    indices = np.ascontiguousarray(matrix.indices, np.int32)
    values = np.ascontiguousarray(matrix.data, np.float64)
    return _core.sparse(length, matrix.indptr, indices, values)


def compressed_columns(parts: tuple[Floats, AnyArray, AnyArray], rows: int) -> Any:
    """SciPy's array of these values, row indices and starts of columns, which it does not copy."""
    from scipy.sparse import csc_array

    values, indices, starts = parts
    if len(values) < 2**31:  # or SciPy would widen the indices to match
        starts = starts.astype(np.int32)
    return csc_array((values, indices, starts), (rows, len(starts) - 1))


class SparseStorage(Storage):
    """A CSC or CSR `matrix` of float64 with sorted and distinct indices.

    Only CSC suits a fit. CSR spares the conversion of a matrix that is multiplied once.
    """

    is_sparse = True

    def __init__(self, matrix: Any, precision: float | Floats = EPSILON) -> None:
        self.matrix = matrix
        self.precision = precision
        self.shape = matrix.shape
        self._view = _core_view(matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStorage, (self.matrix, self.precision)

    def by_columns(self) -> SparseStorage:
        """The same matrix as CSC. The core converts over threads, which SciPy does not."""
        if self.matrix.format == "csc":
            return self
        matrix = compressed_columns(self._view.transposed(), self.shape[0])
        return SparseStorage(matrix, self.precision)

    def core(self) -> Any:
        """A `_core.Sparse` for CSC, and a plain `_core.Matrix` for CSR."""
        return self._view if self.matrix.format == "csc" else self._view.as_rows()

    def take_rows(self, rows: Ints) -> Storage:
        return SparseStorage(self.matrix[rows].sorted_indices(), self.precision)

    def take_columns(self, columns: Ints) -> Storage:
        return SparseStorage(self.by_columns().matrix[:, columns], self.precision_of(columns))

    @property
    def nbytes(self) -> int:
        return 12 * int(self.matrix.nnz)


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def sparse_as_given(values: Data, name: str) -> SparseStorage:
    """The numbers of `values.toarray()`. CSR stays as it is, for a single use such as predict."""
    from scipy import sparse

    dtype = values.dtype
    shape = values.shape
    if dtype.kind not in "fiub":
        raise TypeError(f"{name} has type {dtype}; lsq's models take real numbers")
    if len(shape) > 2:
        raise InputError(f"{name} must have one or two dimensions, not {len(shape)}")
    if max(shape) >= 2**31:
        raise InputError(f"{name} has shape {shape}; a side of a sparse matrix may be 2³¹ − 1")
    values = values.reshape(-1, 1) if len(shape) == 1 else values
    # Repeated entries are summed in their own type, in which True + True is True.
    values = values if values.format == "csr" else values.tocsc()
    kind = sparse.csr_array if values.format == "csr" else sparse.csc_array
    precision = SINGLE_EPSILON if dtype.char == "f" else EPSILON

    def storage_of(matrix: Any) -> SparseStorage:
        data = matrix.data.astype(np.float64, copy=False)
        return SparseStorage(kind((data, matrix.indices, matrix.indptr), matrix.shape), precision)

    storage = storage_of(values)  # this checks the indices before SciPy follows them
    if values.has_canonical_format:
        return storage
    values = values.copy()
    values.sum_duplicates()
    return storage_of(values)


def sparse_storage(values: Data, name: str) -> SparseStorage:
    return sparse_as_given(values, name).by_columns()
