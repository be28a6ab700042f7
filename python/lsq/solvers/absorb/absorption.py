"""Projecting the dummies of some factors out of columns, without forming the dummies.

The factor with the most levels goes exactly, by subtracting means. The others go by iterative
refinement: a pass over the rows finds what they still explain, and a solver of the reduced system
turns that into a correction. A solver is used only after it has recovered random effects from the
rows that they make, which also proves that the levels counted as free are independent.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report
from lsq.solvers.absorb.reduced import LARGEST_DENSE, Codes, ReducedSystem, Solver, free_levels

# How closely a solver must recover standard normal effects. Refinement then gains several digits a
# round, even along the weakest link, and rounding leaves the effects about this many.
_RECOVERY = 1e-6
# The share of a projected column that the factors may still explain: the aim, and the most that is
# accepted where rounding stops the refinement.
_AIM = 1e-14
_ACCEPTED = 1e-11
_MOST_ROUNDS = 8
# An iteration's first solve goes to near the limit of float64. A later one needs few digits, but
# must not overlook one weak link among a million levels, which holds 1e-3 of a random residual.
_FIRST_TOLERANCE = 1e-15
_LATER_TOLERANCE = 1e-5
# The inverse of the reduced system cannot tell a leverage this near 1 from 1.
_LEVERAGE_ERROR = 1e-9
_CHUNK_ENTRIES = 2**20


class Projected(NamedTuple):
    """Column j was `center`[j], plus its effects at each row's levels, plus what is left of it."""

    effects: list[Floats]  # levels × columns, for each factor in the order given
    center: Floats
    centered_norms: Floats  # of the weighted columns before the projection
    errors: Floats  # the norm of what the factors still explain of each


class Absorption:
    """The span of the dummies of some factors, whose dimension is `rank`.

    The effects of the factor with the most levels carry the constant. A redundant level of another
    has the effect 0.
    """

    def __init__(self, factors: Sequence[Codes], weights: Floats | None) -> None:
        if len(factors[0].of_row) >= 2**31:
            raise InputError("factors can be absorbed from at most 2³¹ − 1 rows")
        self.order = sorted(range(len(factors)), key=lambda k: -factors[k].levels)
        self._factors = [factors[k] for k in self.order]
        self._weights = weights
        self.totals = self._factors[0].totals(weights)
        self._starts = np.cumsum([0, *(factor.levels for factor in self._factors[1:])])
        self._free = free_levels(self._factors)
        self._solver: Solver | None = None
        self._untried: Iterator[Solver] | None = None
        if self._free.size and not self._next_solver():
            self._find_hidden_redundancy()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_solver": None, "_untried": None}

    @property
    def rank(self) -> int:
        return len(self.totals) + len(self._free)

    @property
    def n_redundant(self) -> int:
        return int(self._starts[-1]) - len(self._free)

    def _system(self) -> ReducedSystem:
        return ReducedSystem(self._factors, self._weights, self.totals, self._free)

    def _sweep(self, values: Floats, effects: Floats, sizes: Floats) -> _core.Sweep:
        return _core.sweep(values, self._factors, self._weights, self.totals, effects, sizes)

    def _next_solver(self) -> bool:
        """Moves on to the next solver that recovers random effects, if there is one."""
        effects = np.zeros((self._starts[-1], 1))
        effects[self._free, 0] = np.random.default_rng(0).standard_normal(len(self._free))
        rows = np.zeros((len(self._factors[0].of_row), 1))
        sums = self._sweep(rows, -effects, np.ones(1)).sums[self._free]
        self._untried = self._untried or self._system().solvers()
        for solver in self._untried:
            found = solver.solve(sums, _FIRST_TOLERANCE)
            if found is not None and np.abs(found - effects[self._free]).max() <= _RECOVERY:
                self._solver = solver
                return True
        self._solver = self._untried = None
        return False

    def _find_hidden_redundancy(self) -> None:
        """Three factors can be dependent where no two are, as age, period and cohort are."""
        if len(self._factors) < 3:
            _refuse_weak_links()
        independent = None
        if len(self._free) <= LARGEST_DENSE:
            counts = self._factors[0].totals(None)
            unweighted = ReducedSystem(self._factors, None, counts, self._free)
            independent = unweighted.independent_levels()
        if independent is None:
            raise InputError(
                "the absorbed factors have redundant or barely connected levels that no two of "
                "them show, and their exact degrees of freedom can be found only for up to "
                f"{LARGEST_DENSE:,} levels beside those of the largest; absorb two factors, and "
                "make the others terms of the model"
            )
        routes.note("rank of factors by pivoting")
        self._free = self._free[independent]
        if self._free.size and not self._next_solver():
            _refuse_weak_links()

    def _solve(self, sums: Floats, tolerance: float) -> Floats:
        """The effects of the factors after the first that have these sums."""
        effects = np.zeros(sums.shape, order="F")
        if self._free.size:
            free = sums[self._free]
            while (found := self._solver and self._solver.solve(free, tolerance)) is None:
                if not self._next_solver():
                    _refuse_weak_links()
            effects[self._free] = found
        return effects

    def project(self, values: Floats) -> Projected:
        """Replaces each column of a Fortran-ordered array by its residuals on the factors."""
        sizes = row_norms(values.T)
        sizes[sizes == 0] = 1
        root_total = np.sqrt(self.totals.sum())
        others = np.zeros((self._starts[-1], values.shape[1]), order="F")
        swept = self._sweep(values, others, sizes)
        center = np.einsum("i,ij->j", self.totals / root_total**2, swept.means)
        first = swept.means - center
        centered = np.hypot(swept.norms, row_norms(first.T * np.sqrt(self.totals)))
        units = np.where(centered > 0, centered, 1)
        step = self._solve(swept.sums / units, _FIRST_TOLERANCE)
        # Even one factor takes a second round, which removes the rounding of large means.
        shares = [np.inf, np.inf]
        for _ in range(_MOST_ROUNDS):
            others += step * units
            swept = self._sweep(values, step * units, sizes)
            first += swept.means
            sums = swept.sums / units
            step = self._solve(sums, _LATER_TOLERANCE)
            errors = np.sqrt(np.abs(np.einsum("ij,ij->j", step, sums)))
            # Of a column that the factors explain, only rounding is left.
            share = np.max(errors / (swept.norms / units + EPSILON / _AIM))
            # The rounding of large means misleads one round, so progress is judged over two.
            if share <= _AIM or share > shares[-2] / 4:
                break
            shares.append(share)
        if not share <= _ACCEPTED:
            _refuse_weak_links()
        routes.note(self._solver.route if self._solver else "factors by means")
        effects = [first, *np.split(others, self._starts[1:-1])]
        return Projected(
            [effects[k] for k in np.argsort(self.order)], center, centered, errors * units
        )

    def null_effects(self, count: int) -> list[Floats]:
        """Random effects for each factor, in `count` columns, that cancel in every fitted row."""
        random = np.random.default_rng(0)
        chosen = [random.standard_normal((factor.levels, count)) for factor in self._factors]
        rows = sum(own[factor.of_row] for own, factor in zip(chosen, self._factors, strict=True))
        found = self.project(np.asfortranarray(rows))
        chosen[0] -= found.center
        return [
            chosen[k] - own for k, own in zip(np.argsort(self.order), found.effects, strict=True)
        ]

    def leverage(self) -> Floats:
        """The diagonal of the projection."""
        groups = self._factors[0].of_row
        weights = 1.0 if self._weights is None else self._weights
        if not self._free.size:
            return np.asarray(weights / self.totals[groups])
        if len(self._free) > LARGEST_DENSE:
            raise ValueError(
                "leverage, and HC2, HC3 and influence, which need it, take at most "
                f"{LARGEST_DENSE:,} absorbed levels beside those of the largest factor; use "
                'robust("HC1") or robust("cluster", groups=…)'
            )
        leverage = weights * (1 / self.totals[groups] + self._distances())
        return np.where(leverage > 1 - _LEVERAGE_ERROR, 1.0, leverage)

    def _distances(self) -> Floats:
        """(d − m)'S⁻¹(d − m) for the dummies d of each row and their mean m in its first level."""
        system = self._system()
        count = len(self._free)
        factor = _core.SparseCholesky.of(system.dense()) or _refuse_weak_links()
        inverse = np.pad(factor.solve(np.eye(count)), (0, 1))  # a redundant level looks at zeros
        position = np.full(self._starts[-1], count)
        position[self._free] = np.arange(count)
        first, *others = self._factors
        levels = [position[self._starts[k] + f.of_row] for k, f in enumerate(others)]
        distances: Floats = np.sum([inverse[a, b] for a in levels for b in levels], axis=0)
        means = system.links.T.multiply(1 / self.totals[:, None]).tocsr()
        by_group = np.argsort(first.of_row, kind="stable")
        sorted_groups = first.of_row[by_group]
        height = _CHUNK_ENTRIES // count
        for start in range(0, first.levels, height):
            block = means[start : start + height]
            images = block @ inverse[:count]
            squares = block.multiply(images[:, :count]).sum(axis=1)
            rows: Ints = by_group[slice(*np.searchsorted(sorted_groups, [start, start + height]))]
            own = first.of_row[rows] - start
            distances[rows] += squares[own] - 2 * sum(images[own, at[rows]] for at in levels)
            report("leverage", start / first.levels)
        return np.maximum(distances, 0)


def _refuse_weak_links() -> NoReturn:
    raise InputError(
        "some levels of the absorbed factors are so weakly connected to the others that float64 "
        "cannot resolve their effects; leave out the rows of tiny weight that connect them"
    )
