"""Non-negative least squares, on a working set of columns where few of them can be positive.

The core's solver factors all of a tall A, and reflects every column of a wide one at each step.
That is wasted on columns that stay at 0, as most do if A is wide or its columns are alike.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, AnyArray, Floats, Ints
from lsq.runtime import routes

# Below these sizes the whole solve takes under a millisecond, or costs only a few passes over A.
_LEAST_ENTRIES = 100_000
_LEAST_COLUMNS = 64
_FIRST_COLUMNS = 16
# The rounds together may solve for this share of the columns, which bounds what a failure wastes.
_LARGEST_SHARE = 1 / 4
_SAMPLED_ROWS = 256


class NnlsSolution(NamedTuple):
    x: Floats  # one column per response
    residual_norms: Floats


def solve_nnls(a: AnyArray, b: AnyArray, most_steps: int) -> NnlsSolution:
    is_large = a.size >= _LEAST_ENTRIES and a.shape[1] >= _LEAST_COLUMNS
    if is_large and b.size == len(b):
        with np.errstate(all="ignore"):  # values out of range send the problem to the core
            found = _by_working_set(a, b.ravel().astype(np.float64), most_steps)
        if found is not None:
            routes.note("nnls on a working set")
            return found
    return _on_all_columns(a, b, most_steps)


def _on_all_columns(a: AnyArray, b: AnyArray, most_steps: int) -> NnlsSolution:
    solved = _core.nnls(_core.dense(a), _core.dense(b), most_steps)
    return NnlsSolution(solved.x.copy(), solved.residual_norms.copy())


def _steepest(slopes: Floats, count: int) -> Ints:
    return np.argsort(-slopes, kind="stable")[:count]


def _columns_compete(a: AnyArray, b: Floats, most_steps: int) -> bool:
    """Whether, on a sample of the rows, most of the steepest columns keep one another at 0."""
    rows = slice(None, None, max(len(a) // _SAMPLED_ROWS, 1))
    sample = _core.dense(a[rows])
    slopes = sample.cross(b[rows, None], None)[:, 0] / sample.norms()
    x = _on_all_columns(a[rows][:, _steepest(slopes, _FIRST_COLUMNS)], b[rows], most_steps).x
    return bool(np.count_nonzero(x) <= _FIRST_COLUMNS / 4)


def _by_working_set(a: AnyArray, b: Floats, most_steps: int) -> NnlsSolution | None:
    """Adds columns until every other one clearly ascends. None if that takes too many."""
    n, p = a.shape
    if n > _LARGEST_SHARE * p and not _columns_compete(a, b, most_steps):
        return None
    matrix = _core.dense(a)
    norms = matrix.norms()
    b_norm = _core.dense(b).norms()[0]
    if not 1e-100 < b_norm < 1e100 or not ((norms == 0) | (abs(np.log10(norms)) < 100)).all():
        return None
    x = np.zeros(p)
    is_chosen = np.zeros(p, bool)
    residual = b[:, None]
    residual_norm = b_norm
    allowance = _LARGEST_SHARE * p
    while True:
        rounding = EPSILON * (b_norm + np.sum(x * norms))
        slopes = matrix.cross(residual, None)[:, 0] / norms
        doubtful = np.flatnonzero((slopes > -n * rounding) & ~is_chosen)
        if len(doubtful) == 0 or residual_norm <= 4 * rounding:
            return NnlsSolution(x[:, None], np.array([residual_norm]))
        count = max(_FIRST_COLUMNS, 2 * int(np.count_nonzero(x)))
        is_chosen[doubtful[_steepest(slopes[doubtful], count)]] = True
        allowance -= is_chosen.sum()
        undecided = np.count_nonzero(slopes[doubtful] < n * rounding)  # these must all be added
        if undecided > allowance:
            return None
        columns = a[:, is_chosen]
        solved = _on_all_columns(columns, b, most_steps)
        x[is_chosen] = solved.x[:, 0]
        residual = b[:, None] - _core.dense(columns).times(solved.x, None)
        residual_norm = solved.residual_norms[0]
