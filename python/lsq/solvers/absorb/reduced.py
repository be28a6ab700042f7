"""The normal equations of several factors, once the first has been eliminated.

With the dummies D₁ of the first factor and D of the others, their matrix is S = D'W(I − P₁)D. For
two factors it is the Laplacian of the graph in which levels of the first join those of the second.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf
from scipy.sparse.csgraph import minimum_spanning_tree

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.linalg.krylov import conjugate_gradients
from lsq.matrix.sparse import SparseStorage
from lsq.runtime.tasks import map_tasks

# Up to this order, forming S and its dense factor takes under a tenth of a second.
_LARGEST_FACTORED_AT_ONCE = 2000
# The largest S that is held dense for its rank or its inverse: 290 MB, and some seconds.
LARGEST_DENSE = 6000
# Well-connected factors need some tens of steps. After this many, a sparse factor is considered.
_QUICK_STEPS = 100
_MOST_STEPS = 50_000
# A step, for ten columns, costs as much as this many dense multiply-adds for each pair of levels.
_STEP_FLOPS = 500
# A pivot of the unweighted S, over its level's count, is rounding under the first figure. A real
# one is at least about 1/(count × length of the longest chain), which is over the second.
_ZERO_PIVOT = 1e-12
_REAL_PIVOT = 1e-9


class Codes(NamedTuple):
    """The level of each row, as int32. Every level from 0 to `levels` − 1 occurs."""

    of_row: AnyArray
    levels: int

    def totals(self, weights: Floats | None) -> Floats:
        """The weight of each level."""
        return np.bincount(self.of_row, weights, self.levels).astype(np.float64)


class Solver(NamedTuple):
    """`solve` gives S⁻¹ times some columns, or None if it does not converge.

    An iteration reduces their residuals by the factor that is its second argument.
    """

    route: str
    solve: Callable[[Floats, float], Floats | None]


def _direct(route: str, factor: _core.SparseCholesky) -> Solver:
    return Solver(route, lambda columns, _: factor.solve(columns))


def free_levels(factors: Sequence[Codes]) -> Ints:
    """The levels of the factors after the first that no pair of factors shows to be redundant.

    Within a connected group of two factors, the dummies of each have the same sum, which makes one
    level redundant. That is all the redundancy of two factors, and nearly always that of more.
    """
    free = []
    for k, factor in enumerate(factors[1:], start=1):
        groupings = [_core.connected_levels(factor, earlier) for earlier in factors[:k]]
        groupings.sort(key=lambda groups: -len(np.unique(groups)))
        is_free = np.ones(factor.levels, bool)
        is_free[_spanning_levels(*groupings[:2]) if k > 1 else groupings[0]] = False
        free.append(is_free)
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *free]))


def _spanning_levels(groups: AnyArray, other_groups: AnyArray) -> Ints:
    """Levels that the sums over two groupings fix: a spanning forest, with the levels as edges."""
    count = len(groups)
    _, first = np.unique(groups.astype(np.int64) * count + other_groups, return_index=True)
    ends = (groups[first], count + other_groups[first])
    graph = sparse.csr_array((first + 1.0, ends), (2 * count, 2 * count))
    return np.asarray(minimum_spanning_tree(graph).data.astype(np.int64) - 1)


def _cross_table(rows: Codes, columns: Codes, weights: Floats | None) -> Any:
    table = _core.cross_table(rows, columns, weights)
    parts = (table.values, table.columns, table.starts.astype(np.int32))
    return sparse.csr_array(parts, (rows.levels, columns.levels))


class ReducedSystem:
    """S = `gram` − `links` diag(1/`totals`) `links`', at the `free` levels."""

    def __init__(
        self, factors: Sequence[Codes], weights: Floats | None, totals: Floats, free: Ints
    ) -> None:
        first, *others = factors
        tables = [_cross_table(factor, first, weights) for factor in others]
        blocks: Any = np.empty((len(others), len(others)), object)
        for k, table in enumerate(tables):
            blocks[k, k] = sparse.diags_array(table.sum(axis=1))
        for j, k in combinations(range(len(others)), 2):
            blocks[j, k] = _cross_table(others[j], others[k], weights)
            blocks[k, j] = blocks[j, k].T
        self.links = (sparse.vstack(tables, format="csr") if others[1:] else tables[0])[free]
        self.gram = sparse.block_array(blocks, format="csr")[free][:, free]
        self.totals = totals

    def dense(self) -> Floats:
        explained = SparseStorage(self.links.T).gram(weights=1 / self.totals).to_array()
        return np.asarray(self.gram.toarray() - explained)

    def solvers(self) -> Iterator[Solver]:
        """Ways to solve, the cheapest first. Nothing here says that one is accurate."""
        if self.links.shape[0] <= _LARGEST_FACTORED_AT_ONCE:
            if factor := _core.SparseCholesky.of(self.dense()):
                yield _direct("factors by dense Cholesky", factor)
            return
        yield self._iterative(_QUICK_STEPS)
        try:
            matrix = self._sparse()
            flops = _core.SparseCholesky.flops_for(matrix.core())
        except MemoryError:
            flops = math.inf
        steps = int(min(flops / (_STEP_FLOPS * self.links.nnz), _MOST_STEPS))
        if steps > _QUICK_STEPS:
            yield self._iterative(steps)
        if flops < math.inf and (factor := _core.SparseCholesky.of(matrix.core())):
            yield _direct("factors by sparse Cholesky", factor)

    def _sparse(self) -> SparseStorage:
        pairs = np.square(np.bincount(self.links.indices), dtype=float).sum()
        _core.require_memory(48.0 * min(pairs, self.links.shape[0] ** 2))
        explained = self.links @ sparse.diags_array(1 / self.totals) @ self.links.T
        return SparseStorage(sparse.csc_array(self.gram - explained).sorted_indices())

    def _iterative(self, steps: int) -> Solver:
        diagonal = self.gram.diagonal() - self.links.power(2) @ (1 / self.totals)
        transposed = self.links.T
        totals = self.totals[:, None]

        def times(v: Floats) -> Floats:
            _core.checkpoint()  # or Ctrl-C would not end the tasks on other threads
            return np.asarray(self.gram @ v - self.links @ (transposed @ v / totals))

        def solve(columns: Floats, tolerance: float) -> Floats | None:
            if not (diagonal > 0).all():
                return None
            one = partial(
                conjugate_gradients,
                times,
                diagonal=diagonal[:, None],
                tolerance=tolerance,
                most_steps=steps,
                stage="absorbing factors",
            )
            # SciPy's sparse products use one thread, so each column is a task.
            found = map_tasks(one, np.hsplit(columns, columns.shape[1]))
            return np.hstack([f.x for f in found]) if all(f.converged for f in found) else None

        return Solver("factors by conjugate gradients", solve)

    def independent_levels(self) -> Ints | None:
        """By Cholesky's method with pivoting, for an unweighted system. None if in doubt."""
        scale = 1 / np.sqrt(self.gram.diagonal())
        scaled = self.dense() * scale * scale[:, None]
        if scaled.diagonal().max() <= _ZERO_PIVOT:
            return np.zeros(0, np.int64)
        triangle, order, rank, _ = dpstrf(scaled, tol=_ZERO_PIVOT, overwrite_a=True)
        if triangle[rank - 1, rank - 1] ** 2 < _REAL_PIVOT:
            return None
        return np.sort(order[:rank].astype(np.int64) - 1)
