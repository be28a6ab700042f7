"""What is kept of chunks of rows: their R factor and a few counts, which merge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.in_memory import read_arrays
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import NoRowsLeft
from lsq.linalg.r_factor import RFactor
from lsq.runtime.errors import InputError


class ReducedRows(NamedTuple):
    factor: RFactor | None = None  # of [1 X y]; None until a row is kept
    names: list[str] | None = None  # of the columns of X, if they came with any
    response: str = "y"
    n_dropped: int = 0
    n_weightless: int = 0
    log_weight: float = 0.0
    has_weights: bool = False

    def ordered_like(self, other: ReducedRows) -> ReducedRows:
        """With the columns in the order of `other`, where both have names."""
        if self.factor is None or other.factor is None:
            return self
        count, wanted = (len(part.shift) - 2 for part in (self.factor, other.factor))
        if count != wanted:
            raise InputError(f"the chunk has {count} columns, but earlier ones had {wanted}")
        if self.names is None or other.names is None or self.names == other.names:
            return self
        position = {name: j for j, name in enumerate(self.names, start=1)}
        if absent := [name for name in other.names if name not in position]:
            raise InputError(f"the chunk has no column {absent[0]!r}")
        order = np.array([0, *(position[name] for name in other.names), count + 1])
        return self._replace(factor=self.factor.take_columns(order), names=other.names)


def merge(parts: Sequence[ReducedRows]) -> ReducedRows:
    """All parts as one, with the columns in the order of the first that has names."""
    with_rows = [part for part in parts if part.factor is not None] or [ReducedRows()]
    model = next((part for part in with_rows if part.names), with_rows[0])
    factors = [factor for part in parts if (factor := part.ordered_like(model).factor)]
    return ReducedRows(
        RFactor.merge(factors) if factors else None,
        model.names,
        with_rows[0].response,
        sum(part.n_dropped for part in parts),
        sum(part.n_weightless for part in parts),
        sum(part.log_weight for part in parts),
        any(part.has_weights for part in parts),
    )


def read_chunk(X: Data, y: Data, weights: Data, missing: Missing) -> ModelData | ReducedRows:
    """The checked rows of a chunk, or only their counts if none is left."""
    if isinstance(X, str):
        raise TypeError("a formula needs all rows at once to code its terms; pass X and y")
    try:
        data = read_arrays(X, y, weights=weights, missing=missing)
    except NoRowsLeft as empty:
        return ReducedRows(n_dropped=empty.rows.n_dropped, n_weightless=empty.rows.n_weightless)
    if data.X.imputes:
        raise TypeError("a chunk must be an array or a frame, not Genotypes")
    data.require_squarable()
    return data


def reduce_chunk(data: ModelData | ReducedRows) -> ReducedRows:
    if isinstance(data, ReducedRows):
        return data
    assert isinstance(data.schema, MatrixSchema)
    with Fitting(data, progress=False):
        factor = data.r_factor()
    return ReducedRows(
        factor,
        data.schema.given_names,
        data.response_names[0],
        data.rows.n_dropped,
        data.rows.n_weightless,
        data.log_weight,
        data.has_weights,
    )
