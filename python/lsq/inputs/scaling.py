"""Standardising columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import whole_number
from lsq.inputs.frames import is_frame, is_series, read_matrix
from lsq.inputs.model_data import refuse_non_finite


def standardize(X: Data, *, ddof: int = 0) -> tuple[Any, Floats, Floats]:
    """Centre and scale each column: Z = (X − mean) / scale.

    Parameters
    ----------
    X : matrix, frame or vector
        One row per observation. It is not changed.
    ddof : int
        The standard deviation has the divisor n − `ddof`. R's `scale` has `ddof=1`.

    Returns
    -------
    Z : ndarray, frame or Series
        A frame gives a frame, and a Series a Series. A constant column becomes 0.
    mean : ndarray
        One per column.
    scale : ndarray
        Each column's standard deviation, or 1 if it is constant.

    Raises
    ------
    ValueError
        If X has no more than `ddof` rows.
    InputError
        If X is not finite.

    Examples
    --------
    >>> standardize([[1.0], [3.0]])[0].ravel()
    array([-1.,  1.])
    """
    storage, _, labels = given = read_matrix(X, "X")
    n = storage.shape[0]
    if n <= whole_number(ddof, "ddof", 0):
        raise ValueError(f"X has {n} rows, too few for ddof={ddof}")
    try:
        Z, mean, scale = storage.core().standardized(ddof)
    except _core.NonFinite:
        refuse_non_finite(given)
        raise
    if type(X) is np.ndarray:
        return (Z if X.ndim == 2 else Z[:, 0]), mean, scale
    if is_frame(X):
        if labels is None:
            return type(X)(Z, schema=X.columns, orient="row"), mean, scale
        return type(X)(Z, index=labels, columns=X.columns, copy=False), mean, scale
    if is_series(X):
        series = (
            type(X)(X.name, Z[:, 0]) if labels is None else type(X)(Z[:, 0], labels, name=X.name)
        )
        return series, mean, scale
    return (Z[:, 0] if np.ndim(X) == 1 else Z), mean, scale
