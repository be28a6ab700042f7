"""Telling whether a matrix in the user's memory has changed since it was fitted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError

# A recomputed value may differ by this share of its size: far more than rounding in another order.
_TOLERANCE = 1e-9
_LATTICE_SIDE = 32


class Moments(NamedTuple):
    """The weighted mean and standard deviation of each column. They show a changed value."""

    mean: Floats
    sd: Floats
    weights: Floats | None = None


class Product(NamedTuple):
    """(X − center) `coefs` = `values`, whose terms have this `size`. It shows rows that moved."""

    coefs: Floats
    center: Floats | None
    values: Floats
    size: float | Floats


class Guard:
    """A lattice of the entries of X, and whatever else about X the fit has computed anyway.

    A fit keeps no copy of X, and a checksum would cost it one more pass. A method that reads X
    again calls `check` first.
    """

    def __init__(
        self,
        X: Storage,
        *,
        moments: Moments | None = None,
        product: Product | None = None,
    ) -> None:
        self._X = X
        self._entries = X.core().lattice(_LATTICE_SIDE)
        self._moments = moments
        self._product = product

    def check(self) -> None:
        X = self._X
        entries = X.core().lattice(_LATTICE_SIDE)
        require_unchanged(np.nan_to_num(entries), np.nan_to_num(self._entries), 0)
        if self._moments is not None:
            mean, sd, weights = self._moments
            try:
                now = np.array(X.moments(weights))
            except _core.NonFinite:
                now = np.array(np.nan)
            size = sd + 1e-4 * np.abs(mean)  # a large mean has rounding of its own
            require_unchanged(now, np.array([mean, sd]), size)
        if self._product is not None:
            coefs, center, values, term_size = self._product
            require_unchanged(X.times(coefs, center), values, term_size)


def require_unchanged(now: Floats, before: Floats, size: float | Floats, name: str = "X") -> None:
    """Compares a quantity of this `size` that the fit computed from `name` with its value now."""
    if not (np.abs(now - before) <= _TOLERANCE * size).all():
        raise InputError(f"{name} was changed after the fit; fit again, or fit a copy of {name}")
