"""One design with many responses, each of which keeps its own missing values."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsq._types import Data, Floats, Ints, Missing
from lsq.inputs.checks import flag
from lsq.inputs.families import read_family, read_plink_coding
from lsq.inputs.frames import read_matrix, row_labels
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import read_aligned
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError


class Responses(NamedTuple):
    """Several responses, on the kept rows and less any offset."""

    Y: Storage
    schema: MatrixSchema
    weights: Floats | None = None  # like Y, where each response has its own

    def refuse_infinity(self, rows: Rows) -> None:
        missing_rows(self.Y, self.schema, rows, "Y", drop=True)


def read_many(
    X: Data, Y: Data, *, intercept: bool, weights: Data, missing: Missing, family: str | None
) -> tuple[ModelData, Responses]:
    """A design, whose `y` has no columns, and responses that keep their own missing values."""
    family = read_family(family)
    has_weights = weights is not None
    cell_weights = None
    if has_weights and np.ndim(weights) == 2 and np.shape(weights)[1] > 1:
        cell_weights = weights
        weights = None
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, Y, drops_missing(missing, True))
        data, values, titles = reader.read_many(flag(intercept, "intercept"), weights)
        values = values if data.offset is None else values - data.offset[:, None]
        responses = Responses(DenseStorage(values), MatrixSchema(len(titles), titles))
        return data, _with_weights(
            responses, cell_weights, data.rows, data.rows.positions(), titles
        )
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
    by_label = labels is not None and (type(X) is not np.ndarray or has_weights)
    if by_label:
        import pandas as pd

        numbers = pd.Series(numbers, labels)
    data = read_model(
        X, numbers, intercept=intercept, weights=weights, missing=missing, family="gaussian"
    )
    order = data.y.astype(np.int64)
    data.y = np.empty((len(order), 0))
    if len(order) < n or (by_label and (order != np.arange(n)).any()):
        storage = storage.take_rows(order)
    schema = MatrixSchema(count, names, prefix="y")
    if data.rows.samples is not None:
        for trait, name in zip(storage.to_array().T, schema.names(), strict=True):
            read_plink_coding(trait, family, name)
    return data, _with_weights(Responses(storage, schema), cell_weights, data.rows, order, names)


def _with_weights(
    responses: Responses, given: Data, rows: Rows, order: Ints, names: list[str] | None
) -> Responses:
    """Weights go with Y: by label where they have labels, and otherwise in its `order`."""
    if given is None:
        return responses
    by_position = row_labels(given) is None
    if np.shape(given)[1] != responses.Y.shape[1] or (
        by_position and np.shape(given)[0] != rows.count
    ):
        raise InputError(
            f"weights has shape {np.shape(given)}; it needs one entry a row, or the shape of Y"
        )
    if by_position:
        storage, titles, _ = read_matrix(given, "weights")
        weights = storage.take_rows(order).to_array()
    else:
        aligned, titles, _ = read_aligned(given, replace(rows), "weights")
        weights = aligned[rows.positions()]
    if names and titles and names != titles:
        if sorted(names) != sorted(set(titles)):
            raise InputError(
                "the columns of weights are not those of Y; rename them, or pass an array"
            )
        position = {title: k for k, title in enumerate(titles)}
        weights = weights[:, [position[name] for name in names]]
    invalid = ~((weights == 0) | ((weights >= 1e-100) & (weights <= 1e100)))
    if invalid.any():
        weights[invalid & np.isnan(weights) & np.isnan(responses.Y.to_array())] = 0
        for i, k in np.argwhere(invalid & (weights != 0))[:1]:
            raise InputError(
                f"weights is {weights[i, k]} at {rows.describe(int(rows.positions()[i]))}, column "
                f"{responses.schema.names()[k]!r}; it must be 0, or from 1e-100 to 1e100"
            )
    return responses._replace(weights=weights)
