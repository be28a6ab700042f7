"""Lasso solutions of one or several problems, from the core's path solver."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage
from lsq.runtime.settings import cache_bytes
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.spectrum import Spectrum

# Below this share of λmax, rounding spoils the dual point, and the problem is solved directly.
_SMALLEST_CERTIFIED = 1e-11
# A longer step between two λ is split: warm starts cost less than the working set of a cold one.
_LONGEST_STEP = 0.75


class Solutions(NamedTuple):
    """For falling λ. It has fewer rows than were asked for if the support grew too large."""

    coefs: Any
    gaps: Floats


class _Normalized:
    """A problem in the core's units; see cpp/lasso/problem.hpp."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.y_norm = float(row_norms(problem.y.T)[0]) or 1.0
        root_weight = np.sqrt(problem.total_weight)
        spread = np.where(problem.live, problem.spread, 1.0)
        self.scale = problem.live / (spread * root_weight)
        self.relative = np.where(problem.live, problem.scale / spread, 1.0)
        self.l1_per_lam = problem.per_lam[0] / (2 * self.y_norm * root_weight)
        self.l2_per_lam = problem.per_lam[1] / problem.total_weight

    def core(self, X: Storage) -> _core.LassoProblem:
        problem, l1_factor = self.problem, self.problem.factors * self.relative
        with np.errstate(over="ignore"):
            l2_factor = np.minimum(l1_factor * self.relative, 1e300)
        return _core.LassoProblem(
            root_weights=problem.root_weights,
            basis=problem.basis,
            y=problem.y[:, 0] / self.y_norm,
            center=_center(problem),
            scale=self.scale,
            l1_factor=l1_factor,
            l2_factor=l2_factor,
            imputed=problem.mean if X.imputes else None,
            imputation_error=X.imputation_slack(problem.mean) if X.imputes else None,
        )

    def violation(self, coefs: Floats, lam: float) -> float:
        """The largest error in the optimality conditions, for unit columns and a unit y."""
        problem = self.problem
        residual = problem.y - problem.project(problem.times(coefs[:, None]))
        pull = problem.cross(residual)[:, 0] - lam * problem.per_lam[1] * (
            problem.factors * problem.scale * (problem.scale * coefs)
        )
        bound = lam * problem.per_lam[0] / 2 * problem.factors * problem.scale
        error = np.where(coefs == 0, np.abs(pull) - bound, np.abs(pull - np.sign(coefs) * bound))
        return float(np.max(error * self.scale / self.y_norm, initial=0))


def _center(problem: Problem) -> Floats:
    return np.zeros(problem.shape[1]) if problem.center is None else problem.center


class SharedX:
    """What the problems on one X share: its screen, and the rest of the cache budget."""

    def __init__(self, problem: Problem) -> None:
        self.X: Storage = problem.sample.X
        budget = cache_bytes(problem.columns.data.X.nbytes)
        self.matrix = self.X.core()
        self.screen = _core.screen(self.matrix, _center(problem), 0.75 * budget)
        self.budget = budget - self.screen.bytes

    def batch_size(self, most_nonzero: int | None = None) -> int:
        """How many problems may advance together, each with room for its working set."""
        n, p = self.X.shape
        columns = 1.5 * min(n, p, 2000, most_nonzero or p)
        per_column = self.X.nbytes / max(p, 1) if self.X.is_sparse else 8 * n
        return max(1, int(self.budget / (columns * (per_column + 14 * columns) + 100 * (n + p))))


class LassoSolver:
    def __init__(self, problems: list[Problem], shared: SharedX | None = None) -> None:
        shared = shared or SharedX(problems[0])
        self._problems = [_Normalized(problem) for problem in problems]
        cores = [problem.core(shared.X) for problem in self._problems]
        self._solver = _core.LassoSolver(shared.matrix, shared.screen, cores, shared.budget)
        self._l1 = np.array([problem.l1_per_lam for problem in self._problems])
        self._l2 = np.array([problem.l2_per_lam for problem in self._problems])
        # The smallest λ with an empty support, for each problem; infinite with no L1 part.
        pairs = zip(self._solver.l1_max().tolist(), self._l1.tolist(), strict=True)
        self.lam_max = np.array([pull / l1 if l1 > 0 else np.inf for pull, l1 in pairs])

    def solve(self, lams: Floats, tol: float, most_nonzero: int | None = None) -> list[Solutions]:
        """For distinct, falling `lams`. A path ends with the first support that is too large."""
        top = float(self.lam_max.max())
        certified = lams
        if not lams[-1] > _SMALLEST_CERTIFIED * top:
            certified = lams[(lams > 0) & (lams >= _SMALLEST_CERTIFIED * self._smallest_lam_max())]
        direct = lams[len(certified) :]
        seed = [100 * _SMALLEST_CERTIFIED * top] if 0 < top < np.inf and direct.any() else []
        seed = [] if len(certified) and seed and certified[-1] <= seed[0] else seed
        steps, positions = _with_intermediate_steps([*certified.tolist(), *seed], top)
        p = self._problems[0].problem.shape[1]
        try:
            paths = self._solver.solve(
                steps[:, None] * self._l1, steps[:, None] * self._l2, tol, most_nonzero or p
            )
        except _core.NotConverged as error:
            raise ValueError(
                f"the lasso could not be certified to tol={tol:g}: {error}; raise tol, the "
                "smallest λ, or lsq.cache_budget"
            ) from None

        results = []
        for problem, path in zip(self._problems, paths, strict=True):
            entries = path.values * problem.y_norm, path.columns, path.starts
            gaps = path.gaps
            asked = positions[: len(certified)][positions[: len(certified)] < len(gaps)]
            found = Solutions(_chosen_rows(*entries, asked, p), gaps[asked])
            if len(direct) and len(gaps) == len(steps):
                last = _chosen_rows(*entries, positions[-1:], p) if len(steps) else None
                rest = _solve_directly(problem, direct, last, tol)
                stacked = sparse.vstack([found.coefs, rest.coefs], format="csr")
                found = Solutions(stacked, np.append(found.gaps, rest.gaps))
            results.append(found)
        return results

    def _smallest_lam_max(self) -> float:
        """λmax as if every column were penalised as heavily as the most heavily penalised one."""
        values = []
        for lam_max, problem in zip(self.lam_max, self._problems, strict=True):
            weights = (problem.problem.factors * problem.relative)[problem.problem.live]
            values.append(lam_max * weights.min() / weights.max() if weights.size else lam_max)
        return float(max(values))


def _with_intermediate_steps(lams: list[float], top: float) -> tuple[Floats, Ints]:
    """Falling λ with no long step below `top`, and where `lams` are among them."""
    steps, positions, before = [], [], top
    for lam in lams:
        while lam < before * _LONGEST_STEP**1.5:
            before *= _LONGEST_STEP
            steps.append(before)
        positions.append(len(steps))
        steps.append(lam)
        before = min(lam, top)
    return np.array(steps), np.array(positions, np.int64)


def _chosen_rows(values: Floats, columns: Ints, starts: Ints, rows: Ints, p: int) -> Any:
    """Some rows of a compressed matrix. SciPy's own indexing takes longer than a small fit."""
    if len(rows) == 1:
        own = slice(starts[rows[0]], starts[rows[0] + 1])
        values, columns, starts = values[own], columns[own], np.array([0, own.stop - own.start])
    elif len(rows) < len(starts) - 1:
        lengths = np.zeros(len(starts) - 1, np.int64)
        lengths[rows] = starts[rows + 1] - starts[rows]
        kept = np.repeat(lengths > 0, starts[1:] - starts[:-1])
        values, columns, starts = values[kept], columns[kept], np.append(0, lengths[rows].cumsum())
    return sparse.csr_array((values, columns, starts), (len(rows), p))


def _solve_directly(normalized: _Normalized, lams: Floats, seed: Any, tol: float) -> Solutions:
    """From the spectrum, for λ₁ so small that the support and its signs no longer change.

    The support is every column if they are independent or λ₁ = 0, and otherwise that of `seed`.
    """
    problem = normalized.problem
    whole = Spectrum(problem)
    coefs = whole.coefficients(lams * problem.per_lam[1])
    for k in np.flatnonzero(lams * problem.per_lam[0]):
        if len(whole.values) < problem.live.sum() and seed is not None:
            coefs[k] = seed.toarray()[0]
        coefs[k] = _with_fixed_signs(problem, np.sign(coefs[k]), lams[k])
    gaps = np.array([normalized.violation(row, lam) for row, lam in zip(coefs, lams, strict=True)])
    if gaps.max() > tol:
        raise ValueError(
            f"at λ = {lams[np.argmax(gaps)]:g} rounding leaves an optimality residual of "
            f"{gaps.max():.1e}, above tol={tol:g}; raise tol or λ"
        )
    return Solutions(sparse.csr_array(coefs), gaps)


def _with_fixed_signs(problem: Problem, signs: Floats, lam: float) -> Floats:
    """Solves (A'A + λ₂)θ = A'y − λ₁ √f sign/2 on the support, dropping columns that change sign."""
    l1, l2 = lam * problem.per_lam[0], lam * problem.per_lam[1]
    while True:
        support = np.flatnonzero(signs)
        spectrum = Spectrum(problem.restricted_to(support))
        push = (l1 / 2 * np.sqrt(problem.factors) * signs)[support, None]
        along, values = spectrum.components(push), spectrum.values[:, None]
        theta = spectrum.combine(
            spectrum.gains(np.array([l2])) * (spectrum.effects - along / values)
        )
        if l2 > 0 and len(values) < len(support):
            theta -= (push - spectrum.combine(along)) / l2
        coefs = np.zeros(len(signs))
        coefs[support] = theta[:, 0] * spectrum.system.d
        if not (coefs * signs < 0).any():
            return coefs
        signs = np.where(coefs * signs < 0, 0, signs)
