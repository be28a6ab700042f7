"""Stability selection: how often the lasso picks each column from half of the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq._types import Floats, Ints
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.folds import masked_problems
from lsq.solvers.shrinkage.lasso import LassoSolver, SharedScreen, reduction_limit
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.problem import Problem

# As shares of λmax: fine enough that few columns enter between the same two λ.
_GRID = np.logspace(0, -4, 200)
_TOLERANCE = 1e-7
_LARGEST_BATCH = 32


def selection_frequencies(
    rows: Observations, penalty: Penalty, members: Ints, q: int, n_pairs: int, seed: int
) -> Floats:
    """For each column, the share of half-samples in which it is among the first `q` to enter.

    `members` gives each row's group. The groups are split in two `n_pairs` times.
    """
    n, p = rows.X.shape
    n_groups = int(members.max()) + 1
    random = np.random.default_rng(seed)
    sides = np.array(
        [random.permutation(n_groups) // (n_groups // 2) for _ in range(n_pairs)], "i1"
    )
    # Each half of a tall X gets its own R factor. Halves of any other X share their passes over it.
    limit = None if rows.X.imputes or n < 8 * p else reduction_limit(rows, whole_path=False)
    shared = None if limit else SharedScreen(Problem.of(rows, penalty))
    size = min(shared.batch_size(q), _LARGEST_BATCH) if shared else 1
    counts = np.zeros(p)
    for start in range(0, 2 * n_pairs, size):
        report("half-samples", start / (2 * n_pairs))
        halves = np.arange(start, min(start + size, 2 * n_pairs))
        kept = sides[halves // 2].T[members] == halves % 2
        if shared:
            problems = masked_problems(rows, penalty, kept)
        else:
            half = rows.take_rows(np.flatnonzero(kept)).reduced(limit)
            problems = [Problem.of(half, penalty, half.total_weight / rows.total_weight)]
        solver = LassoSolver(problems, shared)
        paths = solver.solve((solver.lam_max.max() or 1.0) * _GRID, _TOLERANCE, q)
        for problem, path in zip(problems, paths, strict=True):
            counts[_first_to_enter(path.coefs, problem.rms, q)] += 1
    return counts / (2 * n_pairs)


def _first_to_enter(coefs: Any, scales: Floats, count: int) -> Ints:
    """Of the columns that enter between the same two λ, the larger ones entered first."""
    step = np.repeat(np.arange(coefs.shape[0]), np.diff(coefs.indptr))
    entries = coefs.indices[np.lexsort((-np.abs(coefs.data) * scales[coefs.indices], step))]
    return np.asarray(entries[np.sort(np.unique(entries, return_index=True)[1])][:count])
