"""Lasso solutions of one or several problems, from the core's path solver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.linalg.predictor import LinearPredictor
from lsq.runtime import routes
from lsq.runtime.settings import cache_bytes
from lsq.runtime.tasks import map_tasks
from lsq.solvers.shrinkage.lasso_limit import (
    non_negative_likelihood,
    require_optimal,
    solve_near_zero,
)
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_ridge import ReweightedRidge
from lsq.solvers.shrinkage.ridge import ridge_edf, solve_ridge

# The solver works from the Gram matrix, which a Cholesky factor reproduces at any conditioning.
# This limit protects the projection of covariates, and the least-squares end of a path.
_FACTOR_CONDITION_LIMIT = 1e6
# Below this share of λmax, rounding spoils the dual point, and the problem is solved directly.
_SMALLEST_CERTIFIED = 1e-11
# The direct solver may need the support at this share of λmax to start from.
_START = 100 * _SMALLEST_CERTIFIED
# Its signs stand if the optimality conditions hold to this. Among nearly dependent columns, an
# error that is far under `tol` but more than rounding can hide a large one in the criterion.
_FIXED_SIGNS_ERROR = 1e-12
# A longer step between two λ is split: warm starts cost less than the working set of a cold one.
_LONGEST_STEP = 0.75
# The path solver needs thresholds above 0. This one is under the rounding of any gradient.
_NEGLIGIBLE_THRESHOLD = 1e-18


def reduction_limit(rows: Observations, whole_path: bool) -> float | None:
    """The condition limit of an R factor to solve on, or None to solve on the rows.

    A factor costs np², which pays if p is small or most columns will enter.
    """
    n, p = rows.X.shape
    widest = 6000 if whole_path else 1000
    if rows.X.is_sparse:
        widest = 200
    tall = n >= 2 * (p + rows.U.shape[1] + 1)
    return _FACTOR_CONDITION_LIMIT if tall and p <= widest else None


class LassoSolutions(NamedTuple):
    """For falling λ. It has fewer rows than were asked for if the support grew too large."""

    coefs: Any  # a SciPy array of compressed sparse rows
    gaps: Floats
    along_basis: Floats  # with a likelihood, Q'√w (η − offset) by rows; else it has no columns

    def take(self, rows: Ints) -> LassoSolutions:
        if np.array_equal(rows, np.arange(len(self.gaps))):
            return self
        return LassoSolutions(self.coefs[rows], self.gaps[rows], self.along_basis[rows])

    def followed_by(self, later: LassoSolutions) -> LassoSolutions:
        return LassoSolutions(
            sparse.vstack([self.coefs, later.coefs], format="csr"),
            np.append(self.gaps, later.gaps),
            np.vstack([self.along_basis, later.along_basis]),
        )

    def predictor(self, problem: Problem) -> LinearPredictor:
        if problem.likelihood is None:
            return problem.predictor(self.coefs)
        return problem.response_to(self.coefs, self.along_basis.T)

    def count_within(self, max_nonzero: int | None) -> int:
        """How many solutions come before the first with a larger support."""
        too_large = np.diff(self.coefs.indptr) > (max_nonzero or np.inf)
        return int(np.argmax(too_large)) if too_large.any() else len(self.gaps)


class _UnitProblem:
    """A problem with columns and a y of unit norm; see cpp/lasso/problem.hpp."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        likelihood = problem.likelihood
        self.y_norm = likelihood.unit if likelihood else float(row_norms(problem.y.T)[0]) or 1.0
        variance = likelihood.null_variance if likelihood else 1.0
        root_weight = np.sqrt(problem.total_weight)
        rms = np.where(problem.varies, problem.rms, 1.0)
        self._scale = np.where(problem.varies, 1 / (rms * root_weight), 0.0)
        if likelihood and likelihood.null_deviance == 0:  # no column may enter to fit rounding
            self._scale[:] = 0
        self._relative_scale = np.where(problem.varies, problem.scale / rms, 1.0)
        self._l1_factor = problem.columns.factors * self._relative_scale
        self.l1_per_lam = problem.l1_per_lam / (2 * self.y_norm * root_weight * variance)
        self.l2_per_lam = problem.l2_per_lam / (problem.total_weight * variance)

    @property
    def factor_ratio(self) -> float:
        """The lightest penalty on a column over the heaviest."""
        factors = self._l1_factor[self.problem.varies]
        return float(factors.min() / factors.max()) if factors.size else 1.0

    def l1(self, lams: Floats) -> Floats:
        """The core's l1. It is asked to do ridge only under β ≥ 0."""
        if self.l1_per_lam > 0:
            return lams * float(self.l1_per_lam)
        return np.full(len(lams), _NEGLIGIBLE_THRESHOLD / self._l1_factor.max(initial=1e-100))

    def core(self, shared: SharedScreen) -> _core.LassoProblem:
        problem = self.problem
        with np.errstate(over="ignore"):
            l2_factor = np.minimum(self._l1_factor * self._relative_scale, 1e300)
        means = problem.columns.mean
        return _core.LassoProblem(
            root_weights=problem.root_weights,
            basis=problem.projection.basis,
            y=problem.y[:, 0] / self.y_norm,
            center=_center(problem),
            scale=self._scale,
            l1_factor=self._l1_factor,
            l2_factor=l2_factor,
            imputed=means if shared.X.imputes else None,
            imputation_error=shared.X.imputation_slack(means) if shared.X.imputes else None,
            likelihood=self._core_likelihood(),
            positive=problem.penalty.positive,
        )

    def _core_likelihood(self) -> _core.LassoLikelihood | None:
        likelihood = self.problem.likelihood
        if likelihood is None:
            return None
        return _core.LassoLikelihood(
            family=likelihood.family.name,
            y=likelihood.y,
            weights=likelihood.weights / likelihood.null_variance,
            offset=likelihood.offset,
            null_fit=likelihood.null_fit / self.y_norm,
            unit=self.y_norm,
        )

    def solutions(self, path: _core.LassoSolutions) -> LassoSolutions:
        problem = self.problem
        gaps = path.gaps
        entries = path.values * self.y_norm, path.columns, path.starts
        width = problem.projection.rank if problem.likelihood else 0
        coefs = sparse.csr_array(entries, (len(gaps), problem.shape[1]))
        return LassoSolutions(coefs, gaps, path.along_basis.reshape(len(gaps), width))

    def solve_directly(self, lams: Floats, start: Floats | None, tol: float) -> LassoSolutions:
        """Where there is no duality gap. With a likelihood, that is only where λ₁ is 0."""
        problem = self.problem
        if problem.likelihood is None:
            coefs, errors = solve_near_zero(problem, lams, start)
            if (errors[lams * problem.l1_per_lam > 0] > _FIXED_SIGNS_ERROR).any():
                return LassoSolver([problem], may_fix_signs=False).solve(lams, tol)[0]
            require_optimal(errors, lams, tol)
            return LassoSolutions(sparse.csr_array(coefs), errors, np.zeros((len(lams), 0)))
        if problem.penalty.positive:
            fits = non_negative_likelihood(problem, _limiting_support(problem, tol))
        else:
            fits = ReweightedRidge(problem).solve(lams * problem.l2_per_lam)
        require_optimal(fits.errors, lams, tol)
        return LassoSolutions(sparse.csr_array(fits.coefs), fits.errors, fits.along_basis.T)


def _limiting_support(problem: Problem, tol: float) -> Ints:
    """The support of the plain lasso on standardised columns, as λ nears 0."""
    columns = replace(problem.columns, factors=np.ones(problem.shape[1]))
    penalty = problem.penalty._replace(standardize=True)
    plain = replace(problem, columns=columns, penalty=penalty, l1_per_lam=1.0, l2_per_lam=0.0)
    solver = LassoSolver([plain])
    (found,) = solver.solve(np.array([_START * (solver.lam_max[0] or 1.0)]), tol)
    return np.asarray(found.coefs.indices, np.int64)


def _center(problem: Problem) -> Floats:
    center = problem.columns.center
    return np.zeros(problem.shape[1]) if center is None else center


class SharedScreen:
    """What the problems on one X share: its screen, and the rest of the cache budget."""

    def __init__(self, problem: Problem) -> None:
        self.X = problem.columns.X
        budget = cache_bytes(self.X.nbytes)
        self.matrix = self.X.core()
        make_screen = _core.packed_screen if self.X.is_packed else _core.screen
        self.screen = make_screen(self.matrix, _center(problem), 0.75 * budget)
        self.budget = budget - self.screen.bytes
        if self.screen.keeps_packed:
            routes.note("lasso: packed working set")

    def batch_size(self, max_nonzero: int | None = None) -> int:
        """How many problems may advance together, each with memory for its working set."""
        n, p = self.X.shape
        if self.screen.keeps_packed:  # a problem then holds only a few dozen vectors
            return max(1, int(self.budget / (500 * n + 100 * p)))
        columns = 1.5 * min(n, p, 2000, max_nonzero or p)
        column_bytes = self.X.nbytes / max(p, 1) if self.X.is_sparse else 8 * n
        # The columns; their Gram matrix and its factor; and a dozen vectors of each length.
        problem_bytes = columns * column_bytes + 14 * columns**2 + 100 * (n + p)
        return max(1, int(self.budget / problem_bytes))


class LassoSolver:
    """Problems on the same X. `lam_max` has each one's smallest λ with an empty support."""

    def __init__(
        self,
        problems: list[Problem],
        shared: SharedScreen | None = None,
        may_fix_signs: bool = True,
    ) -> None:
        # Near separation, the solution keeps changing however small λ is.
        self._may_fix_signs = may_fix_signs and problems[0].likelihood is None
        shared = shared or SharedScreen(problems[0])

        def normalize(problem: Problem) -> tuple[_UnitProblem, _core.LassoProblem]:
            unit = _UnitProblem(problem)
            return unit, unit.core(shared)

        normalized = map_tasks(normalize, problems)
        self._problems = [unit for unit, _ in normalized]
        cores = [core for _, core in normalized]
        self._solver = _core.LassoSolver(shared.matrix, shared.screen, cores, shared.budget)
        l1 = np.array([problem.l1_per_lam for problem in self._problems])
        self._l2 = np.array([problem.l2_per_lam for problem in self._problems])
        self._reached = np.inf  # the last λ that was solved
        self.lam_max = np.full(len(problems), np.inf)  # with no L1 part, no λ empties the support
        np.divide(self._solver.l1_max(), l1, self.lam_max, where=l1 > 0)

    def solve(
        self, lams: Floats, tol: float, max_nonzero: int | None = None
    ) -> list[LassoSolutions]:
        """For distinct, falling `lams`. A path ends with the first support that is too large.

        A later call, for lower λ, continues from where this one ends.
        """
        top = float(self.lam_max.max())
        ratios = [problem.factor_ratio for problem in self._problems]
        floor = _SMALLEST_CERTIFIED * float((self.lam_max * ratios).max())
        problem = self._problems[0].problem
        if problem.penalty.positive and problem.l1_per_lam == 0:
            top = 1 / self._l2.min()  # where ridge halves the coefficient of a lone column
            floor = 0.0
        elif not self._may_fix_signs and np.isfinite(top):
            floor = 0.0
        certified = lams[(lams > 0) & (lams >= floor)]
        near_zero = lams[len(certified) :]
        start = _START * top
        wanted = certified.tolist()
        if near_zero.any() and 0 < start < certified.min(initial=np.inf):
            wanted.append(start)
        steps, positions = _with_intermediate_steps(wanted, min(top, self._reached))
        self._reached = steps.min(initial=self._reached)
        positions = positions[: len(certified)]
        results = []
        for unit, path in zip(self._problems, self._follow(steps, tol, max_nonzero), strict=True):
            found = path.take(positions[positions < len(path.gaps)])
            if len(near_zero) and len(path.gaps) == len(steps):
                last = path.coefs[[-1]].toarray()[0] if len(steps) else None
                found = found.followed_by(unit.solve_directly(near_zero, last, tol))
            results.append(found)
        return results

    def _follow(self, lams: Floats, tol: float, max_nonzero: int | None) -> list[LassoSolutions]:
        p = self._problems[0].problem.shape[1]
        l1 = np.column_stack([problem.l1(lams) for problem in self._problems])
        l2 = np.outer(lams, self._l2)
        try:
            paths = self._solver.solve(l1, l2, tol, max_nonzero or p)
        except _core.NotConverged as error:
            raise ValueError(
                f"the lasso could not be certified to tol={tol:g}: {error}; raise tol, the "
                "smallest λ, or lsq.cache_budget"
            ) from None
        if len(lams):
            routes.note("lasso: path")
        return [unit.solutions(path) for unit, path in zip(self._problems, paths, strict=True)]


def lasso_edf(problem: Problem, support: Ints, lam: float, eta: Callable[[], Floats]) -> float:
    """The trace of the hat matrix of ridge on the support (Zou, Hastie and Tibshirani 2007).

    `eta` is called only if a likelihood's weights are needed.
    """
    l2 = lam * problem.l2_per_lam
    if l2 == 0 or support.size == 0:
        return float(problem.projection.rank + min(len(support), problem.df))
    restricted = problem.restricted_to(support)
    if problem.likelihood is not None:
        restricted = restricted.reweighted(eta())
    return ridge_edf(restricted, l2, solve_ridge(restricted, l2))


def _with_intermediate_steps(lams: list[float], top: float) -> tuple[Floats, Ints]:
    """Falling λ with no long step below `top`, and where `lams` are among them."""
    steps = []
    positions = []
    before = top
    for lam in lams:
        while lam < before * _LONGEST_STEP**1.5:
            before *= _LONGEST_STEP
            steps.append(before)
        positions.append(len(steps))
        steps.append(lam)
        before = min(lam, top)
    return np.array(steps), np.array(positions, np.int64)
