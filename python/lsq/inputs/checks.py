"""Checks of arguments and options."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np


def real_number(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    return float(value)


def non_negative(value: Any, name: str) -> float:
    number = real_number(value, name)
    if not 0 <= number < np.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {number}")
    return number


def fraction(value: Any, name: str, *, closed: bool = False) -> float:
    number = real_number(value, name)
    if not (0 <= number <= 1 if closed else 0 < number < 1):
        interval = "from 0 to 1" if closed else "strictly between 0 and 1"
        raise ValueError(f"{name} must be {interval}, not {number}")
    return number


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r:.60}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def require_squarable(size: float, name: str) -> None:
    """The variance of a variance holds fourth powers, which must stay within float64."""
    if size and not 1e-50 <= size <= 1e50:
        raise ValueError(
            f"{name} has values of size {size:.3g}, but this needs 1e-50 to 1e50; rescale {name}"
        )


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[Any]) -> None:
    if not (isinstance(value, str | numbers.Integral) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def second_argument(X: Any, y: Any, data: Any) -> Any:
    """What goes with a model's first argument: y, or a formula's frame, which may be `data=`."""
    if data is None:
        return y
    if not isinstance(X, str) or y is not None:
        raise TypeError('data= goes with a formula alone, as in ("y ~ x", data=frame)')
    return data
