"""The profiled REML and ML criteria, with their exact gradients.

The data are B = [Q e]: an orthonormal basis of the weighted X and the unit least-squares residual.
With V = I + ZΛΛ'Z' and S = B'V⁻¹B, whose last Cholesky pivot is r, −2 log L is, up to a constant,

    log |M| + ν log r² + (for REML) log |S_X|,

where ν is n − rank for REML and n for ML. Each Λ is symmetric, and θ holds its lower triangle: then
a variance of 0 or a correlation of ±1 is an ordinary minimum, and the criterion has no others
that come from the parametrisation alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, upper_inverse, upper_triangle
from lsq.solvers.mixed.effects import Conditional, Effects, by_term


@dataclass
class Solved:
    """Generalised least squares of the last column of B on the others."""

    modes: Floats  # U = M⁻¹Λ'Z'B
    root: Floats  # of S_X⁻¹
    contrast: Floats  # c = (−β, 1), so that Bc is the marginal residual
    r2: float
    log_determinant: float  # of S_X
    leftover: Floats | None = None  # Z'V⁻¹B, if it was taken from the rows

    @classmethod
    def from_triangle(cls, modes: Floats, r: Floats, leftover: Floats | None = None) -> Solved:
        root = upper_inverse(r[:-1, :-1])
        log_determinant = 2 * float(np.log(np.abs(r.diagonal()[:-1])).sum())
        return cls(
            modes, root, np.append(-root @ r[:-1, -1], 1), r[-1, -1] ** 2, log_determinant, leftover
        )

    @classmethod
    def from_cross_products(cls, projected: Floats, modes: Floats, least: Any) -> Solved | None:
        """S = I − B'ZΛU for an orthonormal B; None if that leaves a pivot under `least`."""
        try:
            r = np.linalg.cholesky(np.eye(modes.shape[1]) - product(projected.T, modes)).T
        except np.linalg.LinAlgError:
            return None
        return cls.from_triangle(modes, r) if (r.diagonal() ** 2 > least).all() else None

    @classmethod
    def from_rows(cls, effects: Conditional, B: Floats, modes: Floats) -> Solved:
        """S = E'E + U'U with E = B − ZΛU, which has no cancellation however large the effects."""
        rest = B - effects.times(effects.scaled(modes, False))
        return cls.from_triangle(
            modes, upper_triangle(np.vstack([rest, modes])), effects.cross(rest)
        )


@dataclass
class State:
    theta: Floats
    factors: list[Floats]
    value: float
    solved: Solved


class Criterion:
    def __init__(self, effects: Effects, B: Floats, reml: bool) -> None:
        self.effects, self.B, self.reml = effects, B, reml
        self.df = len(B) - (B.shape[1] - 1) * reml
        self._zb = effects.cross(B)
        self._least_pivots = np.full(B.shape[1], 1e-6)  # for errors under 1e-7 in the criterion
        self._least_pivots[-1] = min(max(1e-8 * self.df, 1e-6), 1e-2)
        # For each term, the symmetric matrices that its entries of θ multiply.
        self.units = [_symmetric_units(width) for _, width in effects.shapes]
        self._ends = np.cumsum([len(units) for units in self.units])

    def factors(self, theta: Floats) -> list[Floats]:
        parts = zip(self.units, self._ends, strict=True)
        return [units.T @ theta[end - len(units) : end] for units, end in parts]

    def coordinates(self, matrices: list[Floats]) -> Floats:
        """The θ of symmetric factors, or the gradient by θ from gradients by the factors."""
        return np.concatenate(
            [(units * m).sum(axis=(1, 2)) for units, m in zip(self.units, matrices, strict=True)]
        )

    def at(self, theta: Floats) -> State:
        effects, factors = self.effects, self.factors(theta)
        log_determinant = effects.factor(factors)
        if np.isnan(log_determinant):
            raise np.linalg.LinAlgError("the variances of the random effects are too far apart")
        projected = effects.scaled(self._zb, True)
        modes = effects.solve(projected)
        solved = Solved.from_cross_products(
            projected, modes, self._least_pivots
        ) or self._from_rows(factors, modes)
        value = (
            log_determinant
            + self.df * np.log(solved.r2 + 1e-300)
            + self.reml * solved.log_determinant
        )
        return State(theta, factors, float(value), solved)

    def _from_rows(self, factors: list[Floats], modes: Floats) -> Solved:
        """Where Λ is large, F is a small difference, and ΛF = U gives it more accurately."""
        solved, shapes = Solved.from_rows(self.effects, self.B, modes), self.effects.shapes
        assert solved.leftover is not None
        for factor, f, u in zip(
            factors, by_term(solved.leftover, shapes), by_term(modes, shapes), strict=True
        ):
            values, vectors = np.linalg.eigh(factor)
            large = vectors[:, values > 1]
            f -= np.einsum("ab,lbc->lac", large @ large.T, f)
            f += np.einsum("ab,lbc->lac", large / values[values > 1] @ large.T, u)
        return solved

    def _leftover(self, solved: Solved) -> Floats:
        if solved.leftover is None:
            solved.leftover = self._zb - self.effects.gram_times(
                self.effects.scaled(solved.modes, False)
            )
        return solved.leftover

    def gradient_parts(self, state: State) -> tuple[list[Floats], list[Floats]]:
        """By each Λ, the gradient is the first part, from the determinants, less the second.

        They follow from dS = −U'dΛ'F − F'dΛ U, with F = Z'V⁻¹B. `state` must be the latest.
        """
        solved, shapes = state.solved, self.effects.shapes
        weights = np.zeros((len(solved.contrast), 1 + len(solved.root) * self.reml))
        weights[:, 0] = solved.contrast * np.sqrt(self.df / solved.r2)
        if self.reml:
            weights[:-1, 1:] = solved.root
        left, right = (
            by_term(product(m, weights), shapes) for m in (self._leftover(solved), solved.modes)
        )
        cost, gain = self.effects.log_determinant_gradient(), []
        for k, (f, u) in enumerate(zip(left, right, strict=True)):
            sums = 2 * np.einsum("lac,lbc->cab", f, u)
            cost[k] = cost[k] - sums[1:].sum(axis=0)
            gain.append(sums[0])
        return cost, gain

    def gradient(self, state: State) -> list[Floats]:
        return [cost - gain for cost, gain in zip(*self.gradient_parts(state), strict=True)]

    def approximate_hessian(self, state: State, gradient: list[Floats]) -> Floats:
        """The average information in Σ = Λ² (Gilmour et al. 1995), plus the curvature of Σ in θ."""
        effects, solved, count = self.effects, state.solved, len(state.theta)
        leftover = self._leftover(solved)
        f, u = (product(m, solved.contrast[:, None])[:, 0] for m in (leftover, solved.modes))
        moves, hessian = np.zeros((len(f), count)), np.zeros((count, count))
        split = (by_term(values, effects.shapes) for values in (moves, f, u))
        for k, (move, own_f, own_u) in enumerate(zip(*split, strict=True)):
            units, factor = self.units[k], state.factors[k]
            own = slice(self._ends[k] - len(units), self._ends[k])
            both = np.concatenate([units, factor @ units], axis=2)  # dΣ f = E u + Λ E f
            flat = product(
                np.hstack([own_u, own_f]), both.transpose(2, 1, 0).reshape(both.shape[2], -1)
            )
            move[:, :, own] = flat.reshape(len(flat), -1, len(units))
            by_sigma = np.linalg.solve(factor, gradient[k].T)
            hessian[own, own] = np.einsum(
                "ij,ajk,bki->ab", (by_sigma + by_sigma.T) / 2, units, units
            )
        spread = effects.gram_times(moves)
        projected, along = effects.scaled(spread, True), product(leftover.T, moves)
        explained = np.vstack(
            [solved.root.T @ along[:-1], solved.contrast @ along / np.sqrt(solved.r2)]
        )
        information = product(moves.T, spread) - product(projected.T, effects.solve(projected))
        return np.asarray(hessian + self.df / solved.r2 * (information - explained.T @ explained))

    def differences(self, theta: Floats) -> tuple[Floats, list[tuple[Solved, Solved, float]]]:
        """The Hessian by central differences of the exact gradient, and the fits either side."""
        sizes = [np.abs(factor).max() for factor in self.factors(theta)]
        steps = 1e-4 * np.repeat(np.maximum(sizes, 1e-2), [len(units) for units in self.units])
        rows, sides = [], []
        for move, step in zip(np.diag(steps), steps, strict=True):
            gradients, fits = [], []
            for point in (theta + move, theta - move):
                state = self.at(point)
                gradients.append(self.coordinates(self.gradient(state)))
                state.solved.modes = state.solved.leftover = np.zeros((0, 0))
                fits.append(state.solved)
            rows.append((gradients[0] - gradients[1]) / (2 * step))
            sides.append((fits[0], fits[1], 2 * step))
        return (np.array(rows) + np.array(rows).T) / 2, sides


def _symmetric_units(width: int) -> Floats:
    """An orthonormal basis of the symmetric matrices."""
    rows, columns = np.tril_indices(width)
    units = np.zeros((len(rows), width, width))
    sizes, each = np.where(rows == columns, 1, 0.5**0.5), np.arange(len(rows))
    units[each, rows, columns] = units[each, columns, rows] = sizes
    return units
