"""Accumulators and Dask collections become `ReducedData`."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.folds import FoldRule
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.model_data import ReducedData
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import require_rows
from lsq.inputs.streaming.accumulator import Accumulator
from lsq.inputs.streaming.reduced_rows import ReducedRows, merge


def is_streamed(X: Data) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and all(isinstance(part, Accumulator) for part in X)
    return isinstance(X, Accumulator) or hasattr(type(X), "__dask_graph__")


def read_streamed(
    X: Data, y: Data, intercept: bool, weights: Data, missing: Missing, rule: FoldRule | None
) -> ReducedData:
    """With a `rule`, the rows are split into folds as they are read."""
    if isinstance(X, Accumulator | list | tuple):
        parts = _accumulated(X, y, weights, rule)
    else:
        from lsq.inputs.streaming.dask_rows import reduce_rows

        parts = reduce_rows(X, y, weights, missing, rule)
    whole = merge(parts)
    left_out = whole.n_dropped, whole.n_weightless
    if whole.factor is None:
        require_rows(Rows(sum(left_out), None, np.zeros(0, np.int64), *left_out))
    assert whole.factor is not None
    return ReducedData(
        factor=whole.factor,
        folds=[factor for part in parts if (factor := part.ordered_like(whole).factor)],
        schema=MatrixSchema(len(whole.factor.shift) - 2, whole.names),
        rows=Rows(whole.factor.n_rows, None, None, *left_out),
        intercept=intercept,
        response_names=[whole.response],
        drops_missing=drops_missing(missing, False),
        has_weights=whole.has_weights,
        log_weight=whole.log_weight,
    )


def _accumulated(X: Data, y: Data, weights: Data, rule: FoldRule | None) -> list[ReducedRows]:
    if y is not None or weights is not None:
        raise TypeError(
            "an Accumulator holds y and the weights; pass other options by name, as in lam=1"
        )
    if rule is not None and (isinstance(X, Accumulator) or rule.groups is not None):
        raise ValueError("cross-validation needs the rows, or a list with one Accumulator per fold")
    return [part._rows for part in ([X] if isinstance(X, Accumulator) else X)]
