"""A column of labels as the codes of its sorted levels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Ints

# A table with an entry for each whole number in the range beats hashing up to this many per row.
_WIDEST_RANGE = 4


def compress(codes: AnyArray, count: int) -> tuple[AnyArray, Ints]:
    """The rank of each of some codes from 0 to `count` − 1, as int32; and those that occur."""
    return _core.number_levels(codes, 0, count)


def factorize(column: pd.Series[Any]) -> tuple[AnyArray, pd.Index[Any]]:
    """Each row's level as int32, or −1 where it is missing; and the levels that occur."""
    if is_whole(column) and len(column):
        numbers = column.to_numpy(np.int64)
        least = int(numbers.min())
        count = int(numbers.max()) - least + 1
        if count <= _WIDEST_RANGE * len(numbers):
            codes, occurs = _core.number_levels(numbers, least, count)
            return codes, pd.Index(occurs).astype(column.dtype)
    codes, found = pd.factorize(column, sort=True)
    levels = found.to_numpy() if column.dtype == "category" else found
    return codes.astype(np.int32), pd.Index(levels)


def is_whole(column: object) -> bool:
    """Whether this is a Series of NumPy's signed integers."""
    dtype = column.dtype if isinstance(column, pd.Series) else None
    return isinstance(dtype, np.dtype) and dtype.kind == "i"


def categorical(values: Any) -> Any:
    """`pandas.Categorical`, which is several times slower for whole numbers."""
    if not is_whole(values):
        return pd.Categorical(values)
    return pd.Categorical.from_codes(*factorize(values), validate=False)
