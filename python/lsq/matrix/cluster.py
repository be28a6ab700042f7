"""Mapping a function over the columns of a matrix, on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from lsq.matrix.storage import Storage

# Several blocks for each thread let the fast workers take over from the slow ones.
_BLOCKS_PER_THREAD = 4
_delayed: Any = dask.delayed  # type: ignore[attr-defined]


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
