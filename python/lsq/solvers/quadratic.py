"""RSS + Σ λₖ β'Kₖβ, solved on the R factor of [1 X y].

Each penalty comes in mixed-model form, so the solver knows only ridge with a few blocks of columns,
each with its own λ. Its coordinates θ are the free directions that are not aliased, then the
blocks.
"""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import Svd, graded_svd, product, row_norms, upper_inverse, upper_triangle
from lsq.linalg.predictor import LinearPredictor
from lsq.linalg.r_factor import RFactor
from lsq.linalg.spectrum import Spectrum
from lsq.linalg.variance_ratio import choose_lam, reml
from lsq.runtime import routes
from lsq.runtime.progress import report
from lsq.solvers.block_variances import BlockVariances

_MOST_SWEEPS = 500
# Newton's method follows so many sweeps. It does not allow for the rounding of a nearly exact fit,
# so the later ones go on alone.
_NEWTON_ROUNDS = 20
# As a share of the data's sum of squares, this λ stands for 0 where a positive one is needed.
_NEGLIGIBLE = 1e-30


class QuadraticSolution(NamedTuple):
    lams: Floats
    mean: Floats  # θ
    root: Floats  # Cov(θ) = σ² root root'
    penalty: Floats  # the λ on each coordinate
    penalized_rss: float
    edf: float


class QuadraticProblem:
    """`free` and each of `blocks` hold directions for the coefficients of [1, X − shift]."""

    def __init__(self, factor: RFactor, free: Floats, blocks: list[Floats]) -> None:
        self.shift = factor.shift
        self.column_norms = row_norms(factor.r.T[:-1])
        columns, y = np.split(factor.r, [-1], axis=1)
        column_noise, y_noise = np.split(factor.noise(), [-1])
        self.kept_free, self.null_space = _independent(
            product(columns, free), column_noise @ np.abs(free), free
        )
        self.rank = len(self.kept_free)
        self.df = factor.n_rows - self.rank
        self.directions = np.hstack([free[:, self.kept_free], *blocks])
        self.noise = column_noise @ np.abs(self.directions)
        self.r = upper_triangle(np.hstack([product(columns, self.directions), y]))
        # If the free directions fit y exactly, what is left is rounding and must not choose λ.
        if row_norms(self.r[None, self.rank :, -1]) <= y_noise:
            self.r[self.rank :, -1] = 0
        ends = accumulate((block.shape[1] for block in blocks), initial=self.rank)
        self.blocks = [np.arange(start, end) for start, end in pairwise(ends)]

    def predictor(self, theta: Floats) -> LinearPredictor:
        coefs = self.directions @ theta
        return LinearPredictor(
            coefs[None, 1:], coefs[:1], self.shift[1:-1], y_center=self.shift[-1]
        )

    def _penalty(self, lams: Floats) -> Floats:
        return np.array([0.0, *lams]).repeat([self.rank, *map(len, self.blocks)])

    def _spectrum(self, A: Floats, y: Floats, noise: Floats) -> tuple[Spectrum, Floats]:
        """Of ridge on A, with the right singular vectors."""
        most = min(*A.shape, self.df)
        empty = Svd(A[:, :0], np.zeros(0), A.T[:, :0])
        left, values, right = graded_svd(A, noise, most) if most > 0 else empty
        effects = left.T @ y
        rss = np.square(y - left @ effects).sum(axis=0) if len(values) < self.df else np.zeros(1)
        return Spectrum(values, effects, rss, self.df), right

    def _block_spectrum(self, k: int, lams: Floats) -> Spectrum:
        """Of block k, with every other block at its λ: a penalty is more rows of data."""
        rows = self.r[self.rank :, self.rank :]
        own = self.blocks[k] - self.rank
        others = np.delete(np.arange(rows.shape[1] - 1), own)
        if others.size:
            stacked = np.zeros((len(others) + len(rows), rows.shape[1]), order="F")
            stacked[: len(rows)] = rows[:, [*others, *own, -1]]
            np.fill_diagonal(stacked[len(rows) :], np.sqrt(self._penalty(lams)[self.rank + others]))
            rows = upper_triangle(stacked)[len(others) :, len(others) :]
        return self._spectrum(rows[:, :-1], rows[:, -1:], self.noise[self.blocks[k]])[0]

    def choose(self, method: str, sigma2: float | None = None) -> Floats:
        """The λ with the least criterion, "reml" or for one block "gcv".

        With several blocks the criterion may have several minima, as where two smooths can explain
        the same trend. So the search starts with all blocks wiggly, and with all of them smooth.
        """
        sizes = np.array([np.square(self.r[self.rank :, own]).sum() or 1.0 for own in self.blocks])
        if len(sizes) == 1:
            return np.array([choose_lam(self._block_spectrum(0, sizes), method, sigma2)])
        optima = [self._descend(sizes * share, sigma2) for share in (1e-6, 1e2)]
        return min(optima, key=lambda lams: self._reml(lams, sigma2))

    def _descend(self, lams: Floats, sigma2: float | None) -> Floats:
        """Each λ in turn goes to its global optimum given the others, until none moves the fit.

        Between such sweeps, which would zigzag, Newton's method moves them all together.
        """
        rows = self.r[self.rank :, self.rank :]
        variances = BlockVariances(rows, np.array([*map(len, self.blocks)]), self.df, sigma2)
        least_gain = 1e-8 + 1e-14 * self.df
        for sweep in range(_MOST_SWEEPS):
            report("choosing λ", 1 - 0.7**sweep)
            gain = 0.0
            for k, before in enumerate(lams.tolist()):
                spectrum = self._block_spectrum(k, lams)
                lams[k] = choose_lam(spectrum, "reml", sigma2)
                old, new = reml(spectrum, np.log([before, lams[k]]), sigma2)
                gain += old - new
            if gain < least_gain:
                return lams
            if sweep < _NEWTON_ROUNDS:
                lams = variances.descend(lams, least_gain / 10)
        raise ValueError(
            "the smoothing parameters did not settle; do two smooths share a predictor?"
        )

    def _joint_spectrum(self, scale: Floats) -> tuple[Spectrum, Floats]:
        """Of all blocks, whose columns `scale` brings to one λ."""
        rows = self.r[self.rank :, self.rank :]
        return self._spectrum(rows[:, :-1] * scale, rows[:, -1:], self.noise[self.rank :] * scale)

    def _reml(self, lams: Floats, sigma2: float | None) -> float:
        spectrum, _ = self._joint_spectrum(self._penalty(lams)[self.rank :] ** -0.5)
        return float(reml(spectrum, np.zeros(1), sigma2)[0])

    def solve(self, lams: Floats) -> QuadraticSolution:
        routes.note("quadratic: SVD")
        free = slice(0, self.rank)
        shrunk = slice(self.rank, len(self.noise))
        penalty = self._penalty(lams)
        lam = float(lams.min())
        if lam == 0 and lams.any():
            lam = _NEGLIGIBLE * float(np.square(self.r[shrunk, shrunk]).sum())
        scale = np.sqrt(lam / np.maximum(penalty[shrunk], lam)) if lam else np.ones(1)
        scale = np.broadcast_to(scale, penalty[shrunk].shape)
        spectrum, right = self._joint_spectrum(scale)
        values = spectrum.values
        shared = np.array([lam])
        mean = scale * (right @ (spectrum.gains(shared) * spectrum.effects))[:, 0]
        root = right / np.hypot(values, np.sqrt(lam))
        if len(values) < len(scale):  # directions that the data do not see keep their prior
            unseen = np.linalg.qr(right, mode="complete")[0][:, len(values) :]
            prior_precision = lam or _NEGLIGIBLE * values.max(initial=1) ** 2
            root = np.hstack([root, unseen / np.sqrt(prior_precision)])
        root *= scale[:, None]

        # Back-substitution gives the free coordinates.
        inverse = upper_inverse(self.r[free, free])
        coupling = self.r[free, shrunk]
        joint_root = np.zeros((len(penalty), len(penalty)))
        joint_root[free, free] = inverse
        joint_root[free, shrunk] = -inverse @ product(coupling, root)
        joint_root[shrunk, shrunk] = root
        return QuadraticSolution(
            lams,
            np.concatenate([inverse @ (self.r[free, -1] - coupling @ mean), mean]),
            joint_root,
            penalty,
            float(spectrum.penalized_rss(shared)[0]),
            self.rank + float(spectrum.edf(shared)[0]),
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
