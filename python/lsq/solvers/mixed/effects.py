"""What the mixed-model criterion needs of Z, for each kind of random effect.

With b = Λu and weighted rows, M = I + Λ'Z'ZΛ. See cpp/mixed/random_effects.hpp.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints


class Conditional(Protocol):
    """Random effects at one value of their covariance."""

    def solve(self, v: Floats) -> Floats:
        """M⁻¹v"""

    def scaled(self, v: Floats, transposed: bool) -> Floats:
        """Λv or Λ'v"""

    def times(self, b: Floats) -> Floats:
        """Zb"""

    def cross(self, v: Floats) -> Floats:
        """Z'v"""


class Effects(Conditional, Protocol):
    """Random effects whose covariance is to be estimated. `shapes` is (levels, width) per term."""

    shapes: list[tuple[int, int]]

    def factor(self, factors: list[Floats]) -> float:
        """Moves to these Λ, and returns log |M|."""

    def gram_times(self, v: Floats) -> Floats: ...

    def log_determinant_gradient(self) -> list[Floats]: ...


def by_term(values: Floats, shapes: list[tuple[int, int]]) -> list[Floats]:
    """Views of rows that run over effects, as (levels, width, …) for each term."""
    parts, start = [], 0
    for levels, width in shapes:
        parts.append(
            values[start : start + levels * width].reshape(levels, width, *values.shape[1:])
        )
        start += levels * width
    return parts


class GroupedEffects:
    """Terms such as (1 + x | g), each given as its level codes, their count and its columns."""

    def __init__(self, terms: list[tuple[Ints, int, Floats]]) -> None:
        self.terms = terms
        self.shapes = [(levels, columns.shape[1]) for _, levels, columns in terms]
        self._core = _core.RandomEffects(terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupedEffects, (self.terms,)

    def factor(self, factors: list[Floats]) -> float:
        return self._core.factor(factors)

    def solve(self, v: Floats) -> Floats:
        return self._core.solve(v)

    def scaled(self, v: Floats, transposed: bool) -> Floats:
        return self._core.scaled(v, transposed)

    def gram_times(self, v: Floats) -> Floats:
        return self._core.gram_times(v)

    def log_determinant_gradient(self) -> list[Floats]:
        return self._core.log_determinant_gradient()

    def inverse_blocks(self, term: int) -> Floats:
        levels, width = self.shapes[term]
        return self._core.inverse_blocks(term).reshape(levels, width, width)

    def times(self, b: Floats) -> Floats:
        total = np.zeros((len(self.terms[0][0]), b.shape[1]))
        for (codes, _, columns), part in zip(self.terms, by_term(b, self.shapes), strict=True):
            for c in range(columns.shape[1]):
                total += columns[:, c, None] * part[:, c].take(codes, axis=0)
        return total

    def cross(self, v: Floats) -> Floats:
        design, result = (
            _core.Design((_core.dense(v),)),
            np.empty((sum(a * b for a, b in self.shapes), v.shape[1])),
        )
        for (codes, levels, columns), part in zip(
            self.terms, by_term(result, self.shapes), strict=True
        ):
            for c in range(columns.shape[1]):
                part[:, c] = _core.group_sums(design, columns[:, c], codes, levels)
        return result


class DiagonalEffects:
    """One effect per row, with Z = diag(√d): a kinship model in the eigenvectors of its matrix."""

    def __init__(self, eigenvalues: Floats) -> None:
        self.d, self.theta = eigenvalues[:, None], 0.0
        self.shapes = [(len(eigenvalues), 1)]

    def factor(self, factors: list[Floats]) -> float:
        self.theta = float(factors[0][0, 0])
        return float(np.log1p(self.theta**2 * self.d).sum())

    def solve(self, v: Floats) -> Floats:
        return v / (1 + self.theta**2 * self.d)

    def scaled(self, v: Floats, transposed: bool) -> Floats:
        return self.theta * v

    def gram_times(self, v: Floats) -> Floats:
        return self.d * v

    def log_determinant_gradient(self) -> list[Floats]:
        return [2 * self.theta * self.solve(self.d).sum(axis=0, keepdims=True)]

    def times(self, b: Floats) -> Floats:
        return np.asarray(np.sqrt(self.d) * b)

    cross = times
