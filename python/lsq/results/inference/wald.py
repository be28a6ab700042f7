"""Wald inference for linear combinations of the parameters."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Data, Floats
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage
from lsq.report.tables import frame
from lsq.results.base import Described, derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.covariance import Covariance
from lsq.results.inference.distributions import f_p_value, f_quantile
from lsq.results.inference.hypotheses import (
    ConfidenceRegion,
    Contrast,
    Distance,
    FTest,
    Wald,
    hypothesis_matrix,
    read_contrast,
    read_hypothesis,
)
from lsq.results.inference.t_tests import TTests
from lsq.runtime.docstrings import documented
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    import pandas as pd


def not_estimable(what: str, aliased: list[str]) -> ValueError:
    names = ", ".join(aliased[:5])
    return ValueError(f"{what} is not estimable: it depends on aliased columns ({names})")


class WaldTests(TTests, Described):
    """For a fit whose estimates are those of a weighted least-squares `_solution`.

    In that solution's coordinates θ they have the covariance `_sigma`² times `_covariance`.
    """

    _solution: Solution
    _covariance: Covariance
    _sigma: float

    @property
    def _test_df(self) -> float:
        return self._covariance.df

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        names = self.param_names
        return [names[j] for j in self._solution.aliased]

    def _parameter_roots(self) -> Floats:
        roots = self._sigma * self._covariance.apply(self._solution.to_params())
        return roots if self._solution.rank else np.full((len(roots), 1), np.nan)

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`."""
        if self._covariance.root is None:
            return self._sigma * self._solution.unit_se
        return row_norms(self._parameter_roots())

    @derived
    def cov(self) -> Floats:
        """σ̂² (X'WX)⁻¹, or the sandwich of a `robust` fit."""
        roots = self._parameter_roots()
        return roots @ roots.T

    def table(self) -> pd.DataFrame:
        """Columns estimate, se, t and p."""
        columns = {"estimate": self.params, "se": self.se, "t": self.t, "p": self.p}
        return frame(columns, self.param_names)

    def _whitened(self, matrix: Floats, argument: str) -> Floats:
        """The rows t with `matrix` β = tθ, which must be estimable."""
        t, estimable = self._solution.whiten(matrix)
        if not estimable.all():
            raise not_estimable(f"row {np.argmin(estimable)} of {argument}", self.aliased)
        return t

    def _row_variances(self, X: Storage, classical: Floats) -> Floats:
        """The variance of x'β̂ for each row of X, over σ², given its `classical` value."""
        if self._covariance.root is None:
            return classical
        t = self._solution.design(X).times(self._solution.to_orthonormal())
        return row_norms(self._covariance.apply(t)) ** 2

    def _wald_form(self, t: Floats, span: Wald) -> Wald | None:
        """The form for the covariance of tθ̂, or None if a combination of the rows has no variance.

        `span` is the form of t itself.
        """
        covariance = self._covariance
        if covariance.root is None:
            return span
        if span.rank > covariance.max_rank:
            raise ValueError(
                f"the {covariance.kind} covariance cannot test {span.rank} restrictions: "
                "there are too few clusters"
            )
        return Wald(covariance.apply(t)) if covariance.is_regular_on(span.directions) else None

    def _f_test(self, t: Floats, span: Wald, difference: Floats) -> FTest:
        """The test that tθ, which is estimated as `difference`, is 0."""
        form = self._wald_form(t, span)
        f = math.nan
        if form is not None and self._sigma > 0:
            f = float(form(difference / self._sigma)) / span.rank
        df = self._covariance.df
        return FTest(f, span.rank, df, float(f_p_value(f, span.rank, df)))

    @documented(RESULT)
    def contrast(self, c: Data, *, level: float = 0.95) -> Contrast:
        """Estimate c'β, with its test against 0 and its confidence interval.

        Parameters
        ----------
        {c, level}
        """
        matrix = read_contrast(c, self.param_names)
        root = self._covariance.apply(self._whitened(matrix, "c"))
        estimate = float(self._solution.estimate(matrix)[0])
        se = self._sigma * float(row_norms(root)[0])
        return Contrast.of(estimate, se, self._covariance.df, level)

    @documented(RESULT)
    def test(self, C: Data, d: Data = 0) -> FTest:
        """The Wald test of Cβ = d.

        Parameters
        ----------
        {C, d}
        """
        matrix, target = read_hypothesis(C, d, self.param_names, self._solution.shift)
        t = self._whitened(matrix, "C")
        span = Wald(t)
        estimate = self._solution.estimate(matrix)
        span.require_consistent(estimate, target)
        return self._f_test(t, span, estimate - target)

    @documented(RESULT)
    def confidence_region(self, names: Data = None, *, level: float = 0.95) -> ConfidenceRegion:
        """The joint confidence ellipsoid for the named parameters, or for all of them.

        With aliased columns, the region for all is { b : ‖X(b − β̂)‖² ≤ r σ̂² F }, a cylinder.

        Parameters
        ----------
        {names, level}
        """
        solution = self._solution
        if not self._sigma > 0:
            raise ValueError("the fit has no residual variation, so it has no confidence region")
        everything = names is None
        names = self.param_names if everything else [names] if isinstance(names, str) else [*names]
        if len(set(names)) < len(names):
            raise ValueError("names repeats a parameter")
        matrix = hypothesis_matrix(names, self.param_names, "names")
        t = solution.whiten(matrix)[0] if everything else self._whitened(matrix, "names")
        tested = np.eye(solution.rank) if everything else t
        form = self._wald_form(tested, Wald(tested))
        if form is None:
            raise ValueError(
                f"the {self._covariance.kind} covariance has no variance for a combination of "
                "these parameters, so they have no confidence region"
            )
        quantile = f_quantile(level, form.rank, self._covariance.df)
        return ConfidenceRegion(
            names=names,
            center=matrix @ solution.finite_params(),
            level=level,
            radius=math.sqrt(form.rank * quantile),
            _root=self._sigma * self._covariance.apply(t),
            _distance=Distance(form, self._sigma, solution if everything else None),
        )
