"""Penalty, covariance and kinship matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.frames import read_matrix
from lsq.matrix.sparse import SparseStorage, is_sparse
from lsq.runtime.errors import InputError


def read_symmetric(
    values: Data, size: int, name: str, labels: Callable[[], Any] | None = None
) -> Any:
    """A dense or sparse matrix; or, for a number or a vector, the diagonal as a vector.

    A labelled frame or Series is put in the order of `labels()`, where that gives any.
    """
    if np.ndim(values) == 0 and not is_sparse(values):
        values = np.full(size, values)
    storage, columns, index = read_matrix(values, name)
    diagonal = np.ndim(values) == 1
    if storage.shape != (size, 1 if diagonal else size):
        raise InputError(f"{name} has shape {np.shape(values)}, but it must be {size} × {size}")
    if storage.core().largest() == np.inf:
        raise InputError(f"{name} is not finite in row {storage.non_finite_rows()[0]}")
    matrix = storage.matrix if isinstance(storage, SparseStorage) else storage.to_array()
    wanted = None if labels is None or index is None else labels()
    if wanted is not None:
        rows = [str(label) for label in index]
        if rows != [str(i) for i in range(size)] or set(rows) == set(map(str, wanted)):
            matrix = matrix[_order(rows, wanted, name)]
            matrix = matrix if diagonal else matrix[:, _order(columns or [], wanted, name)]
    if diagonal:
        return matrix[:, 0]
    # The core copies in parallel.
    transposed = matrix.T if is_sparse(matrix) else _core.dense(matrix.T).to_array()
    if not is_sparse(matrix) and np.array_equal(matrix, transposed):
        return transposed
    if abs(matrix - transposed).max() > 1e-6 * abs(matrix).max():
        raise InputError(f"{name} must be symmetric")
    return (matrix + transposed) / 2


def as_array(matrix: Any) -> Floats:
    """What `read_symmetric` gave, as a dense matrix."""
    return np.asarray(
        matrix.toarray() if is_sparse(matrix) else np.diag(matrix) if matrix.ndim == 1 else matrix
    )


def simplest_form(matrix: Any) -> Any:
    """The diagonal, as a vector, of a matrix that has nothing else."""
    if matrix.ndim == 1:
        return matrix
    count = matrix.count_nonzero() if is_sparse(matrix) else np.count_nonzero(matrix)
    return matrix.diagonal() if count == np.count_nonzero(matrix.diagonal()) else matrix


def _order(present: list[str], wanted: Any, name: str) -> list[int]:
    position = {label: i for i, label in enumerate(present)}
    absent = [label for label in map(str, wanted) if label not in position]
    if absent:
        raise InputError(f"{name} has no label {absent[0]!r}; pass an array to match by position")
    if len(position) < len(present):
        raise InputError(f"the labels of {name} repeat")
    return [position[str(label)] for label in wanted]
