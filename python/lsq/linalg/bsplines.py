"""A B-spline basis in one variable, with the two penalties that go with it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from lsq import _core
from lsq._types import Floats
from lsq.matrix.sparse import compressed_columns


@dataclass(frozen=True)
class SplineBasis:
    """Polynomials of `degree` between `breaks`, continued as straight lines outside them."""

    breaks: Floats
    degree: int

    @classmethod
    def even(cls, z: Floats, size: int, degree: int, name: str) -> SplineBasis:
        """`size` functions on equal intervals, or as many as z has distinct values."""
        distinct = len(np.unique(z[: 20 * size]))
        size = min(size, distinct if distinct >= size else len(np.unique(z)))
        degree = min(degree, size - 1)
        return cls(np.linspace(*padded_range(z, name), size - degree + 1), degree)

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + self.degree

    @cached_property
    def _knots(self) -> Floats:
        """The breaks, continued at the spacing of the end intervals."""
        steps = np.arange(1, self.degree + 1)
        (first, last) = np.diff(self.breaks)[[0, -1]]
        return np.concatenate(
            [self.breaks[0] - first * steps[::-1], self.breaks, self.breaks[-1] + last * steps]
        )

    def _functions(self) -> Any:
        return BSpline(self._knots, np.eye(self.size), self.degree)

    def matrix(self, z: Floats) -> Any:
        """A row of function values for each z, as compressed columns."""
        return compressed_columns(_core.bspline_matrix(z, self._knots, self.degree), len(z))

    def differences(self) -> Floats:
        """Second differences of the coefficients: the P-spline penalty of Eilers and Marx (1996).

        On uneven breaks they are divided differences, so that straight lines still cost nothing.
        """
        knots = self._knots
        degree = self.degree
        if degree == 0:
            sites = (knots[1:] + knots[:-1]) / 2
        else:
            sites = np.convolve(knots[1:-1] - knots[0], np.ones(degree) / degree, "valid")
        gaps = np.diff(sites) / np.diff(sites).mean()
        slopes = np.diff(np.eye(self.size), axis=0) / gaps[:, None]
        return np.asarray(np.diff(slopes, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None])

    def jumps(self) -> Floats:
        """The coefficient of each (z − κ)₊^degree: the jump of that derivative, over degree!."""
        middles = (self.breaks[1:] + self.breaks[:-1]) / 2
        highest = self._functions()(middles, nu=self.degree) / math.factorial(self.degree)
        return np.asarray(np.diff(highest, axis=0))

    def powers(self) -> Floats:
        """The coefficients of 1, z, …, z^degree in the first piece."""
        functions = self._functions()
        orders = range(self.degree + 1)
        middle = (self.breaks[0] + self.breaks[1]) / 2
        taylor = np.array([functions(middle, nu=k) / math.factorial(k) for k in orders])
        expansion = [[math.comb(k, j) * (-middle) ** max(k - j, 0) for k in orders] for j in orders]
        return np.asarray(expansion @ taylor)


def padded_range(z: Floats, name: str) -> tuple[float, float]:
    """The range of z and a thousandth more at each end, as in mgcv."""
    low, high = float(z.min()), float(z.max())
    if not high - low > 1e-13 * max(abs(low), abs(high)):
        raise ValueError(f"{name} is constant, so there is nothing to smooth over")
    return low - (high - low) / 1000, high + (high - low) / 1000
