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
        name: str = "X",
        *,
        moments: Moments | None = None,
        product: Product | None = None,
    ) -> None:
        self._X = X
        self._name = name
        self._entries = X.core().lattice(_LATTICE_SIDE)
        self._moments = moments
        self._product = product

    def check(self) -> None:
        try:
            unchanged = self._is_unchanged()
        except _core.NonFinite:
            unchanged = False
        if not unchanged:
            name = self._name
            raise InputError(
                f"{name} was changed after the fit; fit again, or fit a copy of {name}"
            )

    def _is_unchanged(self) -> bool:
        entries = self._X.core().lattice(_LATTICE_SIDE)
        if not np.array_equal(entries, self._entries, equal_nan=True):
            return False
        if self._moments is not None:
            mean, sd, weights = self._moments
            size = sd + 1e-4 * np.abs(mean)  # a large mean has rounding of its own
            if not _agree(np.array(self._X.moments(weights)), np.array([mean, sd]), size):
                return False
        if self._product is not None:
            coefs, center, values, term_size = self._product
            return _agree(self._X.times(coefs, center), values, term_size)
        return True


def _agree(now: Floats, before: Floats, size: float | Floats) -> bool:
    return bool((np.abs(now - before) <= _TOLERANCE * size).all())
