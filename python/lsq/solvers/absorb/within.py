"""Least squares on what some factors leave of X and y, by Frisch, Waugh and Lovell's theorem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Bools, Floats, Ints
from lsq.linalg.dense import product, row_norms
from lsq.matrix.storage import DenseStorage, Storage
from lsq.solvers.absorb.absorption import Absorption, Projected
from lsq.solvers.least_squares import Solution

# The core's rank rule allows this error in a centred column; see cpp/ols/rank.cpp.
_FACTORIZATION_ERROR = 1e-12


class Within(NamedTuple):
    """`solution` has the slopes and the residuals of the regression with the dummies."""

    solution: Solution
    X: Storage  # with the factors projected out
    projected: Projected  # of [X y]

    def effects(self, factor: int) -> Floats:
        """The effects of a factor's levels, at the centres of X and y."""
        slopes = np.append(-self.solution.finite_params(), 1)
        return np.asarray(np.einsum("ij,j->i", self.projected.effects[factor], slopes))

    def constant(self) -> float:
        """What the centres add to the effects."""
        center = self.projected.center
        return float(center[-1] - center[:-1] @ self.solution.finite_params())

    def predict(self, X: Storage, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
        """The fitted means of new rows with these levels, and what the factors leave of X."""
        center = self.projected.center
        by_factor = zip(self.projected.effects, codes, strict=True)
        explained = np.sum([effects[own] for effects, own in by_factor], axis=0)
        within = X.to_array() - center[:-1] - explained[:, :-1]
        slopes = np.einsum("ij,j->i", within, self.solution.finite_params())
        return center[-1] + (explained[:, -1] + slopes), within

    def whiten(self, c: Floats, between: Floats) -> tuple[Floats, Bools]:
        """`Solution.whiten`, for rows that also have these unit standard errors between levels."""
        solution = self.solution
        scaled = c * solution.x_scale
        t = product(scaled, solution.to_orthonormal())
        norms = np.hypot(between, row_norms(t))
        return t, solution.estimable(product(scaled, solution.null_space()), norms)

    def leverage(self, weights: Floats | None) -> Floats:
        """What the columns add to the leverage of the factors."""
        solution = self.solution
        return _core.leverage_given(solution.design(self.X, weights), solution.r, solution.kept)


def least_squares_within(
    X: Storage, y: Floats, weights: Floats | None, absorption: Absorption
) -> Within:
    """A column is aliased if the factors and the earlier columns explain it to its rounding."""
    given = _core.Design((X.core(), _core.dense(y)))
    values = given.to_array()
    projected = absorption.project(values)
    centered = projected.centered_norms
    stored = np.hypot(centered, projected.center * np.sqrt(absorption.totals.sum()))
    precision = np.append(X.column_precisions, EPSILON)
    precision = _core.observed_precision(given, precision)
    # The rank rule multiplies these by `precision`, and so judges by the columns as they were.
    removed = stored + (_FACTORIZATION_ERROR * centered + projected.errors) / precision
    design = _core.Design((_core.dense(values),), False, None, None, weights)
    solution = Solution(False, **_core.ols(design, precision, False, removed))
    errors = EPSILON * (stored + 4 * centered) + 2 * projected.errors
    solution.residual_noise = float(errors @ np.append(np.abs(solution.finite_params()), 1))
    solution.perfect = solution.residual_norm <= solution.residual_noise
    return Within(solution, DenseStorage(values[:, :-1]), projected)
