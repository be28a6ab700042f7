"""One design with many responses, each of which keeps its own missing values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.checks import flag
from lsq.inputs.families import read_family, read_plink_coding
from lsq.inputs.frames import read_matrix
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError


class Responses(NamedTuple):
    """Several responses, on the kept rows and less any offset."""

    Y: Storage
    schema: MatrixSchema

    def refuse_infinity(self, rows: Rows) -> None:
        missing_rows(self.Y, self.schema, rows, "Y", drop=True)


def read_many(
    X: Data, Y: Data, *, intercept: bool, weights: Data, missing: Missing, family: str | None
) -> tuple[ModelData, Responses]:
    """A design, whose `y` has no columns, and responses that keep their own missing values."""
    family = read_family(family)
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, Y, drops_missing(missing, True))
        data, values, titles = reader.read_many(flag(intercept, "intercept"), weights)
        values = values if data.offset is None else values - data.offset[:, None]
        return data, Responses(DenseStorage(values), MatrixSchema(len(titles), titles))
    storage, names, labels = read_matrix(Y, "Y")
    n, count = storage.shape
    if count == 0:
        raise InputError("Y has no columns")
    rows_of_x = X.shape[0] if hasattr(X, "shape") else len(X)
    if rows_of_x != n:
        cure = "; Y needs one row per sample, so transpose it" if rows_of_x == count else ""
        raise InputError(f"Y has {n} rows, but X has {rows_of_x}{cure}")
    # The row numbers of Y stand in for y, and so come back aligned and filtered.
    numbers: Data = np.arange(n, dtype=np.float64)
    by_label = labels is not None and (type(X) is not np.ndarray or weights is not None)
    if by_label:
        import pandas as pd

        numbers = pd.Series(numbers, labels)
    data = read_model(
        X, numbers, intercept=intercept, weights=weights, missing=missing, family="gaussian"
    )
    order = data.y
    data.y = np.empty((len(order), 0))
    if len(order) < n or (by_label and (order != np.arange(n)).any()):
        storage = storage.take_rows(order.astype(np.int64))
    schema = MatrixSchema(count, names, prefix="y")
    if data.rows.samples is not None:
        for trait, name in zip(storage.to_array().T, schema.names(), strict=True):
            read_plink_coding(trait, family, name)
    return data, Responses(storage, schema)
