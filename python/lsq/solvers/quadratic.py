"""RSS + Σ λₖ β'Kₖβ, solved on the triangle of [1 X y].

Each penalty is written in mixed-model form: directions that it leaves alone, and directions that
it makes a plain sum of squares. The solver then knows only ridge with a few groups of columns.
"""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import decompose, product, row_norms, upper_inverse, upper_triangle
from lsq.linalg.variance_ratio import Components
from lsq.runtime.progress import report

_MOST_SWEEPS = 500


class MixedForm(NamedTuple):
    """β = free · a + shrunk · b, with the penalty ‖b‖²."""

    free: Floats
    shrunk: Floats

    @classmethod
    def of_root(cls, root: Floats) -> MixedForm:
        """For the penalty ‖root · β‖², where `root` has independent rows."""
        rank, sizes = len(root), row_norms(root)
        basis, triangle = np.linalg.qr(root.T / sizes, mode="complete")
        return cls(basis[:, rank:], np.linalg.solve(triangle[:rank], basis[:, :rank].T).T / sizes)

    @classmethod
    def of_matrix(cls, penalty: Floats) -> MixedForm:
        """For a symmetric K. Its rank is judged with a unit diagonal, so units do not matter."""
        touched = penalty.diagonal() > 0
        if not touched.all():
            if penalty[~touched].any():
                raise ValueError("penalty must be positive semi-definite")
            embed = np.eye(len(penalty))
            if not touched.any():
                return cls(embed, embed[:, :0])
            free, shrunk = (
                product(embed[:, touched], part)
                for part in cls.of_matrix(penalty[np.ix_(touched, touched)])
            )
            return cls(np.hstack([embed[:, ~touched], free]), shrunk)
        sizes = np.sqrt(penalty.diagonal())[:, None]
        unit = penalty / sizes / sizes.T
        if np.count_nonzero(unit) == len(unit):
            values, vectors = np.ones(len(unit)), np.eye(len(unit))
        else:
            values, vectors = np.linalg.eigh(unit)
        least, greatest = values[[0, -1]].tolist() if len(values) else (0, 0)
        if least < -1e-8 * greatest:
            raise ValueError(
                f"penalty must be positive semi-definite; it has the eigenvalue {least:.3g}"
            )
        # A negative eigenvalue shows how large the rounding in K is.
        null = values.searchsorted(max(16 * EPSILON * greatest, -4 * least), "right")
        directions = vectors / sizes
        return cls(directions[:, :null], directions[:, null:] / np.sqrt(values[null:]))


class Estimate(NamedTuple):
    """In the system's coordinates θ: the kept free directions, then each shrunk block."""

    mean: Floats
    root: Floats  # Cov(θ) = σ² root root'
    penalty: Floats  # the λ on each coordinate
    penalized_rss: float
    edf: float


class PenalizedSystem:
    """`free` and each of `blocks` hold directions for the coefficients of [1, X − shift]."""

    def __init__(self, data: ModelData, free: Floats, blocks: list[Floats]) -> None:
        p = data.X.shape[1]
        _core.require_memory(100.0 * p * p)
        design = _core.Design((data.X.core(), _core.dense(data.target)), True, weights=data.weights)
        if data.intercept:
            design.shift_to_data()
        self.shift = design.shift.copy() if data.intercept else np.zeros(p + 2)
        triangle, noise = _core.triangle(design, precision=data.precision(with_ones=True))
        self.column_norms = row_norms(triangle.T[:-1])

        directions = np.concatenate([free, *blocks], axis=1)
        rows = np.concatenate([product(triangle[:, :-1], directions), triangle[:, -1:]], axis=1)
        y_noise, noise, count = noise[-1], noise[:-1] @ np.abs(directions), free.shape[1]
        kept, self.null_space = _independent(rows[:, :count], noise[:count], free)
        self.kept_free = kept
        if len(kept) < count:
            order = np.concatenate([kept, np.arange(count, len(noise))])
            directions, noise, rows = directions[:, order], noise[order], rows[:, [*order, -1]]
        self.directions, self.noise, self.r = directions, noise, upper_triangle(rows)
        self.rank, self.df = len(kept), data.rows.n_kept - len(kept)
        # If the free directions fit y exactly, what is left is rounding and must not choose λ.
        if row_norms(self.r[None, self.rank :, -1])[0] <= y_noise:
            self.r[self.rank :, -1] = 0
        ends = accumulate((block.shape[1] for block in blocks), initial=self.rank)
        self.blocks = [np.arange(start, end) for start, end in pairwise(ends)]

    def components(self, k: int, lams: Floats) -> Components:
        """The spectrum of block k, with every other block at its λ."""
        rows, own = self.r[self.rank :, self.rank :], self.blocks[k] - self.rank
        others = np.delete(np.arange(rows.shape[1] - 1), own)
        if others.size:
            stacked = np.zeros((len(others) + len(rows), rows.shape[1]), order="F")
            stacked[: len(rows)] = rows[:, [*others, *own, -1]]
            np.fill_diagonal(stacked[len(rows) :], np.sqrt(self._penalty(lams)[self.rank + others]))
            rows = upper_triangle(stacked)[len(others) :, len(others) :]
        return self._decompose(rows[:, :-1], rows[:, -1], self.noise[self.blocks[k]])[0]

    def _decompose(self, A: Floats, y: Floats, noise: Floats) -> tuple[Components, Floats]:
        most = min(*A.shape, self.df)
        if most <= 0:
            return Components(np.zeros(0), np.zeros(0), float(y @ y), self.df), A.T[:, :0]
        left, values, right = decompose(A, noise, most)
        effects = y @ left
        rest = float(np.square(y - left @ effects).sum()) if len(values) < self.df else 0.0
        return Components(values, effects, rest, self.df), right

    def _penalty(self, lams: Floats) -> Floats:
        return np.array([0.0, *lams]).repeat([self.rank, *map(len, self.blocks)])

    def choose(self, method: str, sigma2: float | None = None) -> Floats:
        """Each λ in turn goes to its global optimum given the others, until none moves the fit."""
        lams = np.array(
            [np.square(self.r[self.rank :, block]).sum() / 100 or 1.0 for block in self.blocks]
        )
        for sweep in range(_MOST_SWEEPS):
            report("choosing λ", 1 - 0.7**sweep)
            gain = 0.0
            for k in range(len(lams)):
                components, before = self.components(k, lams), lams[k]
                lams[k] = components.choose(method, sigma2)
                gain += float(-np.diff(components.reml(np.log([before, lams[k]]), sigma2))[0])
            if len(lams) <= 1 or gain < 1e-8 + 1e-14 * self.df:
                return lams
        raise ValueError(
            "the smoothing parameters did not settle; do two smooths share a predictor?"
        )

    def solve(self, lams: Floats) -> Estimate:
        u, penalty = self.rank, self._penalty(lams)
        # Scaled columns share one λ, the smallest.
        lam = float(lams.min()) if len(lams) else 0.0
        scale = np.sqrt(np.maximum(lam, 1e-300) / np.maximum(penalty[u:], 1e-300))
        if lam == 0 and lams.any():
            lam = 1e-30 * float(np.square(self.r[u:, u:-1]).sum())
            scale = np.sqrt(lam / np.maximum(penalty[u:], lam))
        found, right = self._decompose(
            self.r[u:, u:-1] * scale, self.r[u:, -1], self.noise[u:] * scale
        )
        values = found.values
        mean = right @ (found.effects / (values + lam / values))
        root = right / np.hypot(values, np.sqrt(lam))
        if len(values) < len(scale):  # directions that the data do not see keep their prior
            unseen = np.linalg.qr(right, mode="complete")[0][:, len(values) :]
            root = np.hstack([root, unseen / np.sqrt(lam or 1e-30 * values.max(initial=1) ** 2)])
        mean, root = mean * scale, root * scale[:, None]
        inverse, coupling = upper_inverse(self.r[:u, :u]), self.r[:u, u:-1]
        joint = np.zeros((len(penalty), len(penalty)))
        joint[:u, :u], joint[:u, u:], joint[u:, u:] = (
            inverse,
            -inverse @ product(coupling, root),
            root,
        )
        return Estimate(
            np.concatenate([inverse @ (self.r[:u, -1] - coupling @ mean), mean]),
            joint,
            penalty,
            found.penalized_rss(lam),
            u + float((values / (values + lam / values)).sum()),
        )


def _independent(columns: Floats, noise: Floats, directions: Floats) -> tuple[Ints, Floats]:
    """The free directions that are not aliased, and combinations of them that X sends to 0."""
    count = columns.shape[1]
    if count == 0:
        return np.zeros(0, np.int64), directions
    sizes = np.where(noise > 0, noise, 1)
    kept, rows = _core.echelon(upper_triangle(columns / sizes), np.ones(count))
    if len(kept) == count:
        return np.arange(count), directions[:, :0]
    aliased = np.delete(np.arange(count), kept)
    aliases = np.linalg.solve(rows[:, kept], rows[:, aliased]) / sizes[kept, None] * sizes[aliased]
    return np.array(kept, np.int64), directions[:, aliased] - directions[:, kept] @ aliases
