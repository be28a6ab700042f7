"""The Z of `blup`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lsq.inputs.model_data import missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.matrix.sparse import SparseStorage
from lsq.matrix.storage import Storage

# Sparse products cost about twenty times as much per entry as dense ones.
_SPARSE_SHARE = 0.05


def read_z(storage: Storage, labels: Any, schema: MatrixSchema, rows: Rows) -> Any:
    """A copy of Z for the kept rows: an array, or compressed sparse rows if it is mostly zero."""
    order = replace(rows).match(storage.shape[0], labels, "Z")
    if order is not None or rows.kept is not None:
        storage = storage.take_rows(rows.positions() if order is None else order[rows.positions()])
    missing_rows(storage, schema, rows, "Z", drop=False, cure="")
    if isinstance(storage, SparseStorage):
        return storage.matrix.tocsr()
    Z = storage.to_array()
    return sparse.csr_array(Z) if np.count_nonzero(Z) < _SPARSE_SHARE * Z.size else Z
