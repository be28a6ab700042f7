"""Least squares with one large factor among the columns, in time that is linear in its levels.

The factor is absorbed, and the results are mapped to the parameters of its coding. The coordinates
θ, which are uncorrelated with variance σ², are √W times the mean of y in each level of weight W,
and then the θ of the other columns within the levels.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsq import _core
from lsq._types import Bools, Floats, Ints
from lsq.linalg.dense import product, row_norms, upper_triangle
from lsq.matrix.storage import Storage
from lsq.runtime import routes
from lsq.solvers.absorb.absorption import Absorption
from lsq.solvers.absorb.reduced import Codes
from lsq.solvers.absorb.within import least_squares_within

# A squared norm that is under this share of its terms has lost digits, and is formed directly.
_CANCELLATION = 1e-4
_CHUNK_ENTRIES = 2**22
# The fewest parameters that one call of the rank rule decides.
_LEAST_BLOCK = 64
# The size, in units of its error, given to an entry that has none.
_EXACT = 1e12


class FactorColumns(NamedTuple):
    """A factor's columns in X. The parameter of each is its level's mean less the baseline.

    An intercept is the baseline, and then one level has no column. Without one, the baseline is 0.
    """

    columns: range
    levels: Ints  # of each column
    baseline: Floats  # the share of each level's mean in it

    @classmethod
    def of(cls, columns: range, coding: Any) -> FactorColumns | None:
        """From a sparse row per level, if that is treatment, sum-to-zero or full coding."""
        entries = sparse.coo_array(coding.T.tocsr())
        count = coding.shape[0]
        levels = entries.col[entries.data == 1].astype(np.int64)
        omitted = np.delete(np.arange(count), levels)
        own_columns = np.array_equal(entries.row[entries.data == 1], np.arange(len(columns)))
        if not (own_columns and len(omitted) == count - len(columns)):
            return None
        rest = (entries.data != 1) & (entries.data != 0)
        if not rest.any():
            return cls(columns, levels, np.isin(np.arange(count), omitted).astype(np.float64))
        negated = (entries.data[rest] == -1) & np.isin(entries.col[rest], omitted)
        if negated.all() and len(negated) == len(columns):
            return cls(columns, levels, np.full(count, 1 / count))
        return None

    def codes(self, X: Storage) -> Codes:
        """The level of each row."""
        numbers = np.zeros((X.shape[1], 1))
        numbers[self.columns, 0] = np.arange(1, len(self.columns) + 1)
        # A row of the level with no column holds zeros, or −1 throughout.
        column = np.maximum(X.times(numbers)[:, 0], 0).astype(np.int64)
        omitted = np.delete(np.arange(len(self.baseline)), self.levels).sum()
        return Codes(np.append(omitted, self.levels).astype(np.int32)[column], len(self.baseline))

    def others(self, X: Storage) -> Storage:
        return X.take_columns(np.delete(np.arange(X.shape[1]), self.columns))


class SparsePlusLowRank(NamedTuple):
    """The matrix `scattered` + `left` `right`."""

    scattered: Any
    left: Floats
    right: Floats

    def rows(self, chosen: Ints) -> Floats:
        return np.asarray(self.scattered[chosen].toarray() + product(self.left[chosen], self.right))

    def times(self, matrix: Any) -> SparsePlusLowRank:
        """The product with a sparse matrix."""
        return SparsePlusLowRank(self.scattered @ matrix, self.left, self.right @ matrix)

    def times_transposed(self, other: SparsePlusLowRank) -> Floats:
        """The dense product with the transpose of another."""
        _core.require_memory(16.0 * len(self.left) * len(other.left))
        inner = self.scattered @ other.right.T + product(self.left, self.right @ other.right.T)
        outer = np.vstack([other.left.T, self.right @ other.scattered.T])
        result = product(np.hstack([inner, self.left]), outer)
        entries = (self.scattered @ other.scattered.T).tocoo()
        result[entries.row, entries.col] += entries.data
        return result

    def row_norms(self) -> Floats:
        first = np.sqrt(self.scattered.power(2).sum(axis=1))
        second = row_norms(product(self.left, upper_triangle(self.right.T).T))
        size = np.hypot(first, second)
        unit = np.where(size > 0, size, 1)
        cross = np.einsum("ij,ij->i", self.scattered @ self.right.T, self.left) / unit / unit
        share = 1 + 2 * cross
        norms: Floats = size * np.sqrt(np.abs(share))
        doubtful = np.flatnonzero(share < _CANCELLATION)
        height = max(1, _CHUNK_ENTRIES // self.right.shape[1])
        for start in range(0, len(doubtful), height):
            chunk = doubtful[start : start + height]
            norms[chunk] = row_norms(self.rows(chunk))
        return norms


class CodedSolution:
    """Has the members of `Solution` that Wald tests and sandwiches use, with the same meanings."""

    def __init__(
        self, X: Storage, y: Floats, intercept: bool, weights: Floats | None, factor: FactorColumns
    ) -> None:
        self.intercept = intercept
        self.factor = factor
        self.n_params = intercept + X.shape[1]
        self._dummies = np.array(factor.columns) + intercept
        self._others = np.delete(np.arange(X.shape[1]), factor.columns) + intercept
        codes = factor.codes(X)
        self.codes = codes.of_row
        absorption = Absorption([codes], weights)
        self.within = within = least_squares_within(factor.others(X), y, weights, absorption)
        slopes = within.solution
        self.rank = absorption.rank + slopes.rank
        self.residuals = slopes.residuals
        self.residual_norm = slopes.residual_norm
        self.residual_noise = slopes.residual_noise
        self.perfect = slopes.perfect
        self.leverage = np.minimum(absorption.leverage() + within.leverage(weights), 1)
        self._root_totals = np.sqrt(absorption.totals)
        self._means = within.projected.effects[0][:, :-1]
        self._center = within.projected.center[:-1]
        self.shift = np.zeros(self.n_params + 1)
        self.shift[self._others] = intercept * self._center

        slope_params = slopes.finite_params()[:, None]
        self.params = self._coded(within.effects(0)[:, None], within.constant(), slope_params)[:, 0]
        self.transform = self._transform()
        self.unit_se = self.transform.row_norms()
        self.aliased = np.zeros(0, np.int64)
        if slopes.rank < slopes.n_params:
            self._alias_in_column_order()
        routes.note("ols with a factor absorbed")

    def _coded(self, means: Floats, constant: Any, slopes: Floats) -> Floats:
        """The parameters for which a level has `means` + `constant` at 0, one set per column."""
        params = np.empty((self.n_params, means.shape[1]))
        baseline = np.einsum("i,ij->j", self.factor.baseline, means)
        params[self._dummies] = means[self.factor.levels] - baseline
        if self.intercept:
            params[0] = baseline + constant
        else:
            params[self._dummies] += constant
        params[self._others] = slopes
        return params

    def _along(self, slopes: Floats) -> Floats:
        """The change in the parameters as the slopes change, with each level's mean fit fixed."""
        return self._coded(-product(self._means, slopes), -self._center @ slopes, slopes)

    def _transform(self) -> SparsePlusLowRank:
        """Takes θ to the parameters, with those of the columns that the factor explains at 0."""
        levels = self.factor.levels
        count = len(self._root_totals)
        entries = (1 / self._root_totals[levels], (self._dummies, levels))
        sign = np.zeros((self.n_params, 1))
        sign[self._dummies] = -1
        sign[0] += self.intercept
        slopes = self.within.solution
        left = np.hstack([sign, self._along(slopes.to_orthonormal() * slopes.x_scale[:, None])])
        right = np.eye(1 + slopes.rank, self.rank, count - 1)
        right[0, :count] = self.factor.baseline / self._root_totals
        return SparsePlusLowRank(sparse.csr_array(entries, (self.n_params, self.rank)), left, right)

    def _alias_in_column_order(self) -> None:
        """Moves along the null space until the latest parameters that it can cancel are 0.

        If a column before the factor is constant within its levels, one of those is a dummy's.
        """
        slopes = self.within.solution
        null = slopes.null_space()
        noise = slopes.noise[:-1] @ np.abs(null)
        null = self._along(null * slopes.x_scale[:, None]) / np.where(noise > 0, noise, 1)
        # An error of norm 1 in a column moves a parameter by at most its unit standard error.
        errors = self.unit_se.copy()
        exact = self._others[slopes.aliased]
        errors[exact] = np.abs(null[exact]).max(axis=1) / _EXACT
        self.aliased = _last_independent_rows(null / errors[:, None])
        pivots = null[self.aliased] / errors[self.aliased, None]
        null = product(null, np.linalg.inv(pivots) / errors[self.aliased])
        self.params = self.params - null @ self.params[self.aliased]
        scattered, left, right = self.transform
        moved = scattered[self.aliased].toarray()
        left = np.hstack([left - product(null, left[self.aliased]), -null])
        self.transform = SparsePlusLowRank(scattered, left, np.vstack([right, moved]))
        self.unit_se = self.transform.row_norms()
        self.params[self.aliased] = self.unit_se[self.aliased] = np.nan

    def finite_params(self) -> Floats:
        return np.where(np.isnan(self.params), 0.0, self.params)

    def basis_error(self) -> float:
        return self.within.solution.basis_error()

    def _by_level(self, c: Floats) -> tuple[Floats, Floats, Floats]:
        """The weights of cβ on the levels' mean fits, their sum, and its weights on the slopes."""
        on_levels = np.zeros((len(c), len(self._root_totals)))
        on_levels[:, self.factor.levels] = c[:, self._dummies]
        in_dummies = on_levels.sum(axis=1)
        total = c[:, 0] if self.intercept else in_dummies
        on_levels += np.outer(total - in_dummies, self.factor.baseline)
        on_slopes = c[:, self._others] - np.outer(total, self._center) - on_levels @ self._means
        return on_levels, total, on_slopes

    def whiten(self, c: Floats) -> tuple[Floats, Bools]:
        on_levels, _, on_slopes = self._by_level(c)
        between = on_levels / self._root_totals
        t, estimable = self.within.whiten(on_slopes, row_norms(between))
        return np.hstack([between, t]), estimable

    def estimate(self, c: Floats) -> Floats:
        on_levels, total, on_slopes = self._by_level(c)
        projected = self.within.projected
        between = on_levels @ projected.effects[0][:, -1]
        slopes = self.within.solution.finite_params()
        return np.asarray(total * projected.center[-1] + (between + on_slopes @ slopes))

    def new_rows(self, X: Storage) -> tuple[Floats, SparsePlusLowRank, Bools]:
        """The fitted mean of each row, the rows t for which it is tθ, and which are estimable."""
        codes = self.factor.codes(X).of_row
        fit, within = self.within.predict(self.factor.others(X), [codes])
        between = 1 / self._root_totals[codes]
        t, estimable = self.within.whiten(within, between)
        right = np.eye(t.shape[1], self.rank, len(self._root_totals))
        return fit, SparsePlusLowRank(self._at_levels(between, codes), t, right), estimable

    def _at_levels(self, values: Floats, codes: Ints) -> Any:
        return sparse.csr_array((values, codes, np.arange(len(codes) + 1)), (len(codes), self.rank))

    def basis(self, scales: Floats) -> Any:
        """The sparse matrix of the rows t of the fitted means, each times its scale."""
        between = self._at_levels(scales / self._root_totals[self.codes], self.codes)
        slopes = self.within.solution
        within = slopes.design(self.within.X).times(slopes.to_orthonormal()) * scales[:, None]
        blocks = [between[:, : len(self._root_totals)], sparse.csr_array(within)]
        return sparse.hstack(blocks, format="csr")

    def effects(self) -> tuple[Floats, Floats]:
        """θ̂, for y less its mean if there is an intercept; and the θ of a constant, of norm 1."""
        projected = self.within.projected
        means = projected.effects[0][:, -1]
        level = projected.center[-1]
        if self.intercept:  # only the rounding of the centre is left
            level = -np.average(means, weights=np.square(self._root_totals))
        between = self._root_totals * (means + level)
        constant = np.zeros(self.rank)
        constant[: len(between)] = self._root_totals / np.linalg.norm(self._root_totals)
        return np.append(between, self.within.solution.effects()), constant


def _last_independent_rows(matrix: Floats) -> Ints:
    """The rows that the later ones do not span, where each entry has an error of at most 1."""
    count = matrix.shape[1]
    noise = np.sqrt(count)
    waiting = np.flatnonzero(row_norms(matrix) > noise)[::-1]
    kept = waiting[:0]
    height = max(count, _LEAST_BLOCK)
    for start in range(0, len(waiting), height):
        rows = np.append(kept, waiting[start : start + height])
        triangle = upper_triangle(matrix[rows].T)
        kept = rows[_core.echelon(triangle, np.full(len(rows), noise))[0]]
        if len(kept) == count:
            return np.sort(kept)
    raise np.linalg.LinAlgError("the aliased columns cannot be told from rounding")
