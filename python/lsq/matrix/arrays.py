"""Turning what users pass into numeric NumPy arrays, with errors that name the place."""

from __future__ import annotations

import numbers
from collections.abc import Iterator

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Data
from lsq.runtime.errors import InputError

CORE_TYPES = frozenset(
    np.dtype(name) for name in ("float64", "float32", "int64", "int32", "int8", "uint8")
)


def core_readable(array: AnyArray) -> AnyArray:
    """The array itself if the core reads its type, and a floating-point copy if not."""
    if array.dtype in CORE_TYPES and array.flags.aligned:
        return array
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    _core.require_memory(8.0 * array.size)
    return array.astype(np.float32 if array.dtype.char in "ef" else np.float64)


def numeric_array(values: Data, name: str) -> AnyArray:
    """A real array that the core can read. Masked entries, None and NaT become NaN."""
    if type(values) is np.ndarray and values.dtype in CORE_TYPES and values.flags.aligned:
        return values
    if values is None:
        raise TypeError(f"{name} is None; give an array of numbers")
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
        data = numeric_array(values.data, name)
        return np.where(values.mask, np.nan, data) if np.any(values.mask) else data
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in length") from error
    kind = array.dtype.kind
    if kind in "fiub":
        return core_readable(array)
    if kind == "c":
        raise TypeError(f"{name} is complex; lsq's models take real numbers")
    if kind in "Mm":
        raise TypeError(
            f"{name} holds dates or durations; convert them to numbers in the unit you mean"
        )
    for place, value in np.ndenumerate(np.asarray(values, dtype=object)):
        if not (value is None or _is_real_number(value)):
            raise TypeError(
                f"{name} holds {value!r:.60}{describe_place(place)}, which is not a number; "
                "convert it, or use a formula for categories"
            )
    return array.astype(np.float64)


def _is_real_number(value: object) -> bool:
    if isinstance(value, numbers.Complex):
        return isinstance(value, numbers.Real)
    return isinstance(value, numbers.Number | np.bool_)


def describe_place(place: tuple[int, ...]) -> str:
    if not place:
        return ""
    return f" at row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")


def row_bands(array: AnyArray) -> Iterator[tuple[int, AnyArray]]:
    """The first row and the view of each band, sized so that temporaries stay small."""
    height = max(1, 2**20 * len(array) // max(array.size, 1))
    for start in range(0, len(array), height):
        yield start, array[start : start + height]


def first_non_finite(array: AnyArray) -> tuple[int, ...] | None:
    """The index of the first NaN or infinity."""
    for start, band in row_bands(array):
        finite = np.isfinite(band)
        if not finite.all():
            row, *rest = np.unravel_index(np.argmin(finite), band.shape)
            return (start + int(row), *map(int, rest))
    return None
