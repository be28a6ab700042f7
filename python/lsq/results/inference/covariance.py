"""Covariances of the estimates: the classical one and the sandwich estimators."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import one_of
from lsq.linalg.dense import product, row_norms, upper_triangle
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError
from lsq.solvers.least_squares import Solution

# A row this close to leverage 1 fits itself, and its residual is rounding.
LEVERAGE_ONE = 1 - 1e-12
# A combination depends on such a row if this share of it lies along that row.
DEPENDENCE = 1e-7
# The error in a sum of scores, in classical standard errors: a wide margin over the 2e-13 to which
# cpp/ols/refine.cpp takes the residuals.
_SCORE_ERROR = 1e-10


class Covariance(NamedTuple):
    """Cov(θ̂) = σ² M'M, where M is `root`, or the identity if that is None."""

    kind: str
    df: float
    root: Floats | None = None
    rounding: float = 0.0  # the error in M; a smaller variance is 0 but for rounding
    max_rank: float = math.inf  # the most restrictions that it can test at once
    # Rows of Q with leverage 1. Nothing estimates the variance of what depends on them.
    unknown: Floats | None = None

    def apply(self, t: Floats) -> Floats:
        """Rows whose products with each other are the covariances of tθ̂, over σ².

        A row is NaN where the data hold no estimate of its variance.
        """
        if self.root is None:
            return t
        result: Floats = t @ self.root.T
        sizes = row_norms(t)
        result[row_norms(result) < self.rounding * sizes] = np.nan
        if self.unknown is not None:
            result[(np.abs(t @ self.unknown.T) > DEPENDENCE * sizes[:, None]).any(axis=1)] = np.nan
        return result

    def is_regular_on(self, directions: Floats) -> bool:
        """Whether every combination of these orthonormal rows has a variance."""
        roots = self.apply(directions)
        return not np.isnan(roots).any() and float(np.linalg.norm(roots, -2)) >= self.rounding


def require_robust_options(kind: str, groups: Data) -> None:
    one_of(kind, "kind", ("HC0", "HC1", "HC2", "HC3", "cluster"))
    if (kind == "cluster") != (groups is not None):
        raise ValueError('groups= goes with kind="cluster", which needs it')


class Sandwich:
    """The robust covariances of a weighted least-squares solution, in units of its σ̂².

    `known_scale` is for the last step of a generalised linear model, whose σ is 1. Its solution has
    the prior weights times y − μ as residuals, and its tests refer to the normal distribution.
    """

    def __init__(
        self, solution: Solution, X: Storage, weights: Floats | None, known_scale: bool = False
    ) -> None:
        self._solution = solution
        self._X = X
        self._weights = weights
        self._known_scale = known_scale
        self._n = X.shape[0]
        self._df = self._n - solution.rank
        if self._df == 0 or solution.perfect:
            raise InputError("the fit has no residual variation to estimate a covariance from")
        # Row i adds scoreᵢ xᵢ to the gradient.
        if known_scale:
            self._scores = solution.residuals
            residual_error = solution.residual_noise
        else:
            self._scores = solution.residuals / (solution.residual_norm / math.sqrt(self._df))
            if weights is not None:
                self._scores *= weights
            residual_error = solution.residual_noise / solution.residual_norm
        self._rounding = _SCORE_ERROR + residual_error + 16 * solution.basis_error()

    def by_row(self, kind: str) -> Covariance:
        """HC0 to HC3, of MacKinnon and White (1985)."""
        scores = self._scores
        unknown = None
        if kind == "HC1":
            scores = scores * math.sqrt(self._n / self._df)
        elif kind != "HC0":
            leverage = self._solution.leverage
            complement = 1 - leverage
            alone = np.flatnonzero(leverage > LEVERAGE_ONE)
            if alone.size:
                complement[alone] = np.inf
                unknown = self._rows_of_q(alone)
            scores = scores / (complement if kind == "HC3" else np.sqrt(complement))
        df = math.inf if self._known_scale else self._df
        return Covariance(kind, df, self._root_by_row(scores), self._rounding, unknown=unknown)

    def by_cluster(self, codes: Ints, count: int) -> Covariance:
        """Scaled by G/(G − 1). An estimated σ adds (n − 1)/(n − r), and tests on G − 1 df."""
        if count < 2:
            raise InputError(
                "groups has one cluster; a cluster-robust covariance needs at least two"
            )
        root = self._root_by_cluster(codes, count)
        for_sigma = 1.0 if self._known_scale else (self._n - 1) / self._df
        root *= math.sqrt(count / (count - 1) * for_sigma)
        df = math.inf if self._known_scale else count - 1
        kind = f"cluster-robust, {count} clusters"
        return Covariance(kind, df, root, self._rounding, max_rank=count - 1)

    def _rows_of_q(self, rows: Ints) -> Any:
        weights = None if self._weights is None else self._weights[rows]
        design = self._solution.design(self._X.take_rows(rows), weights)
        return design.times(self._solution.to_orthonormal())

    def _root_by_row(self, scores: Floats) -> Any:
        meat = self._solution.design(self._X, np.square(scores))
        return _core.triangle(meat) @ self._solution.to_orthonormal()

    def _root_by_cluster(self, codes: Ints, count: int) -> Any:
        solution = self._solution
        sums = _core.group_sums(solution.design(self._X), self._scores, codes, count)
        root = product(sums, solution.to_orthonormal())
        return upper_triangle(root) if count > 2 * solution.rank > 0 else root
