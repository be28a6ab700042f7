"""Reducing the rows of Dask arrays and frames to R factors, where they lie."""

from __future__ import annotations

import numbers
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from lsq._types import Data, Missing
from lsq.inputs.checks import whole_number
from lsq.inputs.folds import FoldRule, seeded_folds
from lsq.inputs.frames import pandas_column, row_labels
from lsq.inputs.model_data import ModelData
from lsq.inputs.streaming.reduced_rows import ReducedRows, merge, read_chunk, reduce_chunk
from lsq.runtime.errors import InputError

# Factors merge this many at a time, in block order, so the result does not depend on scheduling.
_FAN_IN = 8
_delayed: Any = dask.delayed  # type: ignore[attr-defined]


class _Split(NamedTuple):
    n_folds: int  # that rows or groups are dealt to; 0 if the labels are the folds
    seed: int


def _blocks(values: Data, sizes: tuple[Any, ...], name: str) -> list[Any]:
    """One block of whole rows per block of X."""
    if values is None:
        return [None] * len(sizes)
    known = not np.isnan(sizes).any()
    if hasattr(values, "chunks"):
        if known and not np.isnan(values.shape[0]):
            if values.shape[0] != sum(sizes):
                raise InputError(f"{name} has {values.shape[0]} rows, but X has {sum(sizes)}")
            values = values.rechunk({0: sizes})
        values = values.rechunk({1: -1}) if values.ndim > 1 and values.numblocks[1] > 1 else values
        blocks = list(values.to_delayed(optimize_graph=False).ravel())
    elif hasattr(values, "to_delayed"):
        blocks = values.to_delayed(optimize_graph=False)
    elif known and len(values) == sum(sizes):
        rows: Any = getattr(values, "iloc", values)  # slices keep a mask, labels and the precision
        blocks = [rows[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    else:
        raise InputError(
            f"{name} must have one row per row of X, and be a Dask collection if X's block sizes "
            "are unknown"
        )
    if len(blocks) != len(sizes):
        raise InputError(
            f"{name} has {len(blocks)} partitions, but X has {len(sizes)}; repartition them alike"
        )
    return blocks


def _fold_labels(data: ModelData, labels: Data, start: int, split: _Split) -> Any:
    """The fold of each kept row of a block, which starts at row `start`."""
    kept = data.rows.positions()
    if labels is None:
        return seeded_folds(start, data.rows.count, split.n_folds, split.seed)[kept]
    order = data.rows.match(len(labels), row_labels(labels), "folds or groups")
    column = pandas_column(labels).take(kept if order is None else order[kept])
    if column.isna().any():
        raise InputError("a fold or group label is missing; give every row a label")
    if split.n_folds == 0:
        return column.to_numpy()
    key = f"{split.seed:016}"[-16:]  # pandas takes a key of 16 characters
    return pd.util.hash_array(column.astype(str).to_numpy(object), hash_key=key) % split.n_folds


def _reduce_block(
    X: Data,
    y: Data,
    weights: Data,
    labels: Data,
    start: int,
    number: int,
    missing: Missing,
    split: _Split | None,
) -> dict[Any, ReducedRows]:
    """By fold. The rows that are in no fold go under None."""
    try:
        data = read_chunk(X, y, weights, missing)
        if split is None or isinstance(data, ReducedRows):
            return {None: reduce_chunk(data)}
        folds = _fold_labels(data, labels, start, split)
        rows = data.rows
        parts = {None: ReducedRows(n_dropped=rows.n_dropped, n_weightless=rows.n_weightless)}
        rows.n_dropped = rows.n_weightless = 0
        for fold in np.unique(folds):
            parts[fold] = reduce_chunk(data.take_rows(np.flatnonzero(folds == fold)))
        return parts
    except (ValueError, TypeError) as error:
        raise type(error)(f"in block {number} of the rows: {error}") from None


def _merge(*parts: dict[Any, ReducedRows]) -> dict[Any, ReducedRows]:
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: merge([part[key] for part in parts if key in part]) for key in keys}


def _read_rule(rule: FoldRule) -> tuple[_Split, Data]:
    """How to split the rows, and the labels of their folds or groups, if there are any."""
    if isinstance(rule.folds, str):
        raise ValueError(
            f"folds={rule.folds!r} needs the rows twice; with Dask give a count or labels"
        )
    if isinstance(rule.folds, numbers.Number):
        return _Split(whole_number(rule.folds, "folds", 2), rule.seed), rule.groups
    if rule.groups is not None:
        raise ValueError("give either labels as folds, or groups")
    return _Split(0, rule.seed), rule.folds


def reduce_rows(
    X: Data, y: Data, weights: Data, missing: Missing, rule: FoldRule | None
) -> list[ReducedRows]:
    """One pass over Dask arrays or frames, giving one part, or one for each fold."""
    if y is None:
        raise TypeError("y is None; give a Dask array or Series")
    split, labels = (None, None) if rule is None else _read_rule(rule)
    sizes = X.chunks[0] if hasattr(X, "chunks") else (np.nan,) * X.npartitions
    # Where the sizes are unknown, blocks take stretches of the random stream that lie far apart.
    starts = np.cumsum([0, *np.nan_to_num(sizes, nan=2**32)]).astype(np.int64).tolist()
    inputs = {"X": X, "y": y, "weights": weights, "folds or groups": labels}
    blocks = zip(*(_blocks(values, sizes, name) for name, values in inputs.items()), strict=True)
    level = [
        _delayed(_reduce_block)(*block, starts[k], k, missing, split)
        for k, block in enumerate(blocks)
    ]
    while len(level) > 1:
        level = [_delayed(_merge)(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
    parts = level[0].compute()
    return [parts[key] for key in sorted(parts, key=lambda key: (key is not None, key))]
