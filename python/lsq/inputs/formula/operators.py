"""R's rules for vectors: logicals count as 0 and 1, and a missing value stays missing.

An operand is a scalar, a Series, a frame of numbers, or a `Factor`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Floats
from lsq.inputs.formula.variables import Factor
from lsq.inputs.frames import numeric_column


def plain(value: Any) -> Any:
    return pd.Series(value.values) if isinstance(value, Factor) else value


def _kind(value: Any) -> str:
    """NumPy's letter for the type, with "O" for text and categories."""
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return "M"
    dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    return str(dtype.kind).replace("U", "O")


def floats(value: Any) -> Floats:
    value = plain(value)
    if isinstance(value, pd.Series):
        value = numeric_column(value, str(value.name or "an operand"))
    elif isinstance(value, str) or value is None:
        raise TypeError(f"{value!r} is not a number")
    return np.asarray(value, np.float64)


def labels(value: Any) -> Any:
    """A factor as the values that its categories name."""
    value = plain(value)
    is_factor = isinstance(value, pd.Series) and value.dtype == "category"
    return pd.Series(np.asarray(value)) if is_factor else value


def text(value: Any) -> Any:
    """As R writes it, so that 4.0 matches "4"."""
    if isinstance(value, pd.Series):
        return value.astype(object).map(text)
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if pd.isna(value):
        return None
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def logical(truth: Floats) -> Any:
    """From 1, 0 and NaN. A matrix stays numbers."""
    if np.ndim(truth) == 1:
        return pd.arrays.BooleanArray(np.asarray(truth == 1), np.isnan(truth))
    return truth if np.ndim(truth) or np.isnan(truth) else bool(truth)


def _refuse_recycling(*operands: Any) -> None:
    lists = any(isinstance(value, list) and len(value) > 1 for value in operands)
    if lists and any(isinstance(value, pd.Series | pd.DataFrame | Factor) for value in operands):
        raise ValueError("a list cannot be paired with the rows; make it a column of the data")


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of numbers, in float64. A vector goes with each column of a matrix."""
    if isinstance(function, np.ufunc) and len(operands) != function.nin:
        raise TypeError(f"it takes {function.nin} argument(s), not {len(operands)}")
    _refuse_recycling(*operands)
    arrays = [floats(value) for value in operands]
    if frames := [value for value in operands if isinstance(value, pd.DataFrame)]:
        result = function(*(array[:, None] if array.ndim == 1 else array for array in arrays))
        return pd.DataFrame(result, columns=frames[0].columns)
    result = function(*arrays)
    # A whole number may go on to be a count, as in poly(x, k + 1).
    is_whole = isinstance(result, float) and result.is_integer() and abs(result) < 2**53
    return int(result) if is_whole else result


def _arithmetic(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if {_kind(plain(left)), _kind(plain(right))} & {"M", "m"}:
        return function(left, right)  # dates and durations, by pandas' rules
    return elementwise(function, left, right)


def _signed_sum(signs: str, total: Any, *others: Any) -> Any:
    if not others:
        return elementwise(np.negative if signs == "-" else np.positive, total)
    for sign, value in zip(signs[1:], others, strict=True):
        total = _arithmetic(operator.sub if sign == "-" else operator.add, total, value)
    return total


def _connect(decisive: bool, left: Any, right: Any) -> Any:
    """`|` or `&`. One operand that is `decisive` settles it, even if the other is missing."""

    def truth(a: Floats, b: Floats) -> Floats:
        settled = (abs(a) > 0) | (abs(b) > 0) if decisive else (a == 0) | (b == 0)
        return np.where(settled, decisive, np.where(np.isnan(a + b), np.nan, not decisive))

    return logical(elementwise(truth, left, right))


def _not(value: Any) -> Any:
    return logical(elementwise(lambda a: np.where(np.isnan(a), np.nan, a == 0), value))


def _ranks(value: Any, levels: pd.Index[Any]) -> Any:
    names = text(labels(value) if np.ndim(value) else pd.Series([value]))
    ranks = pd.Index([text(level) for level in levels]).get_indexer(names)
    if (unknown := names[(ranks < 0) & names.notna()]).size:
        raise ValueError(f"{unknown.iloc[0]!r} is not a level of the ordered factor")
    return pd.Series(ranks).where(ranks >= 0) if np.ndim(value) else ranks[0]


def _compare(function: Callable[..., Any], left: Any, right: Any, *, _state: dict[str, Any]) -> Any:
    _refuse_recycling(left, right)
    sides = [plain(left), plain(right)]
    by_order = function not in (operator.eq, operator.ne)
    factors = [side for side in sides if isinstance(side, pd.Series) and side.dtype == "category"]
    # New data may list the levels in another order, so the fit's order is kept.
    ordered = next((side.cat.categories for side in factors if side.cat.ordered), None)
    levels = _state.setdefault("levels", ordered if by_order else None)
    if levels is not None:
        sides = [_ranks(side, levels) for side in sides]
    elif by_order and factors:
        raise TypeError("the levels of a factor have no order; make it an ordered category")
    a, b = map(labels, sides)
    missing = pd.isna(a) | pd.isna(b)
    if np.all(missing):
        return logical(np.full(np.shape(missing), np.nan))
    if (_kind(a) == "O") != (_kind(b) == "O") and not {_kind(a), _kind(b)} & {"M", "m"}:
        if by_order:
            raise TypeError("text cannot be ordered against numbers")
        a, b = text(a), text(b)
    truth = function(a, b)
    return logical(np.where(missing, np.nan, floats(truth)))


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    _refuse_recycling(test, yes, no)
    test = floats(test)
    choices = [labels(yes), labels(no)]
    kinds = {_kind(choice) for choice in choices if np.ndim(choice) or not pd.isna(choice)}
    arrays: list[Any]
    if "O" in kinds:
        arrays = [np.asarray(text(choice), object) for choice in choices]
    else:
        arrays = [choice if type(choice) is int else floats(choice) for choice in choices]
    chosen = np.where(test != 0, *arrays)
    if np.isnan(test).any():
        chosen = np.where(np.isnan(test), np.nan, chosen)
    return logical(chosen) if kinds == {"b"} else chosen[()]


OPERATORS: dict[str, Callable[..., Any]] = {
    "+-": _signed_sum,
    "*": partial(_arithmetic, operator.mul),
    "/": partial(_arithmetic, operator.truediv),
    "**": partial(_arithmetic, operator.pow),
    "//": partial(_arithmetic, operator.floordiv),
    "%": partial(_arithmetic, operator.mod),
    "==": partial(_compare, operator.eq),
    "!=": partial(_compare, operator.ne),
    "<": partial(_compare, operator.lt),
    "<=": partial(_compare, operator.le),
    ">": partial(_compare, operator.gt),
    ">=": partial(_compare, operator.ge),
    "|": partial(_connect, True),
    "&": partial(_connect, False),
    "!": _not,
}
