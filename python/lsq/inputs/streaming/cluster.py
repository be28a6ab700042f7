"""Work on a Dask cluster: reducing rows to triangles, and mapping blocks of variants."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.checks import whole_number
from lsq.inputs.fold_rule import FoldRule, seeded_folds
from lsq.inputs.frames import pandas_column, row_labels
from lsq.inputs.model_data import ModelData
from lsq.inputs.streaming.accumulator import Tally, read_chunk, tally
from lsq.matrix.storage import Storage

# Triangles merge this many at a time, in block order, so the result does not depend on scheduling.
_FAN_IN = 8
_BLOCKS_PER_THREAD = 4

_delayed: Any = dask.delayed  # type: ignore[attr-defined]


def _blocks(values: Data, sizes: tuple[Any, ...], name: str) -> list[Any]:
    """One block of whole rows per block of X."""
    if values is None:
        return [None] * len(sizes)
    known = not np.isnan(sizes).any()
    if hasattr(values, "chunks"):
        if known and not np.isnan(values.shape[0]):
            if values.shape[0] != sum(sizes):
                raise ValueError(f"{name} has {values.shape[0]} rows, but X has {sum(sizes)}")
            values = values.rechunk({0: sizes})
        values = values.rechunk({1: -1}) if values.ndim > 1 and values.numblocks[1] > 1 else values
        blocks = list(values.to_delayed(optimize_graph=False).ravel())
    elif hasattr(values, "to_delayed"):
        blocks = values.to_delayed(optimize_graph=False)
    elif known and len(values) == sum(sizes):
        blocks = np.split(np.asarray(values), np.cumsum(sizes)[:-1])
    else:
        raise ValueError(
            f"{name} must have one row per row of X, and be a Dask collection if X's block sizes "
            "are unknown"
        )
    if len(blocks) != len(sizes):
        raise ValueError(
            f"{name} has {len(blocks)} partitions, but X has {len(sizes)}; repartition them alike"
        )
    return blocks


def _fold_labels(data: ModelData, labels: Data, start: int, rule: FoldRule) -> Any:
    import pandas as pd

    if labels is None:
        return seeded_folds(start, data.rows.count, rule.folds, rule.seed)[data.rows.positions()]
    order = data.rows.match(len(labels), row_labels(labels), "folds or groups")
    column = pandas_column(labels).take(
        data.rows.positions() if order is None else order[data.rows.positions()]
    )
    if column.isna().any():
        raise ValueError("a fold or group label is missing; give every row a label")
    if rule.groups is None:
        return column.to_numpy()
    return (
        pd.util.hash_array(column.astype(str).to_numpy(object), hash_key=f"{rule.seed:016}"[-16:])
        % rule.folds
    )


def _reduce_block(
    X: Data,
    y: Data,
    weights: Data,
    labels: Data,
    start: int,
    number: int,
    missing: Missing,
    rule: FoldRule | None,
) -> dict[Any, Tally]:
    try:
        data = read_chunk(X, y, weights, missing)
        if rule is None or isinstance(data, Tally):
            return {None: tally(data)}
        folds, tallies = (
            _fold_labels(data, labels, start, rule),
            {None: Tally(None, data.rows.n_dropped, data.rows.n_weightless)},
        )
        data.rows.n_dropped = data.rows.n_weightless = 0
        return tallies | {
            fold: tally(data.take_rows(np.flatnonzero(folds == fold))) for fold in np.unique(folds)
        }
    except (ValueError, TypeError) as error:
        raise type(error)(f"in block {number} of the rows: {error}") from None


def _merge(*parts: dict[Any, Tally]) -> dict[Any, Tally]:
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: Tally().merge(*(part[key] for part in parts if key in part)) for key in keys}


def reduce_rows(
    X: Data, y: Data, weights: Data, missing: Missing, rule: FoldRule | None
) -> list[Tally]:
    """One pass over Dask arrays or frames, giving one tally, or one for each fold."""
    if y is None:
        raise TypeError("y is None; give a Dask array or Series")
    labels = None
    if rule is not None:
        if isinstance(rule.folds, str):
            raise ValueError(
                f"folds={rule.folds!r} needs the rows twice; with Dask give a count or labels"
            )
        if isinstance(rule.folds, numbers.Number):
            labels, rule = (
                rule.groups,
                FoldRule(
                    whole_number(rule.folds, "folds", 2), rule.groups is not None or None, rule.seed
                ),
            )
        elif rule.groups is not None:
            raise ValueError("give either labels as folds, or groups")
        else:
            labels, rule = rule.folds, FoldRule(0, None, rule.seed)
    sizes = X.chunks[0] if hasattr(X, "chunks") else (np.nan,) * X.npartitions
    # Where the sizes are unknown, blocks take stretches of the random stream that lie far apart.
    starts = np.cumsum([0, *np.nan_to_num(sizes, nan=2**32)]).astype(np.int64).tolist()
    inputs = {"X": X, "y": y, "weights": weights, "folds or groups": labels}
    blocks = zip(*(_blocks(values, sizes, name) for name, values in inputs.items()), strict=True)
    level = [
        _delayed(_reduce_block)(*block, starts[k], k, missing, rule)
        for k, block in enumerate(blocks)
    ]
    while len(level) > 1:
        level = [_delayed(_merge)(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
    tallies = level[0].compute()
    return [tallies[key] for key in sorted(tallies, key=lambda key: (key is not None, key))]


def map_column_blocks(client: Any, function: Callable[[Storage], Any], X: Storage) -> list[Any]:
    """`function` on consecutive blocks of columns. Workers map a file themselves, by its path."""
    count = min(X.shape[1], _BLOCKS_PER_THREAD * max(sum(client.nthreads().values()), 1))
    blocks = [
        X.take_columns(part).detached() for part in np.array_split(np.arange(X.shape[1]), count)
    ]
    shared = _delayed(function, traverse=False)  # one node of the graph, so it is sent once
    tasks = [_delayed(_apply)(shared, _delayed(block, traverse=False)) for block in blocks]
    return list(client.gather(client.compute(tasks)))


def _apply(function: Callable[[Storage], Any], block: Storage) -> Any:
    return function(block)
