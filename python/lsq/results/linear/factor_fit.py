"""The result of `ols` for a formula with a large factor, which uses the factor's sparsity."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lsq._types import Data, Floats, Ints
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows, read_new
from lsq.linalg.dense import row_norms
from lsq.results.base import derived
from lsq.results.inference.covariance import (
    DEPENDENCE,
    Covariance,
    Sandwich,
    require_robust_options,
)
from lsq.results.inference.hypotheses import ConfidenceRegion, Contrast, FTest
from lsq.results.inference.intervals import Prediction
from lsq.results.linear.fit import OLSFit
from lsq.results.linear.prediction import require_estimable
from lsq.runtime.progress import Progress
from lsq.solvers.absorb.coded import CodedSolution, SparsePlusLowRank
from lsq.solvers.least_squares import Solution

# A sandwich that is formed as M'M cannot tell a variance this far under σ² from 0.
_LEAST_VARIANCE = 1e-13


class _SparseSandwich(Sandwich):
    """Its roots are sparse matrices, with a row for each row or cluster of the data."""

    def __init__(self, coded: CodedSolution, data: ModelData) -> None:
        super().__init__(cast(Solution, coded), data.X, data.weights)
        self._coded = coded
        self._root_weights = data.weighted(np.ones(self._n))

    def _rows_of_q(self, rows: Ints) -> Any:
        return self._coded.basis(self._root_weights)[rows]

    def _root_by_row(self, scores: Floats) -> Any:
        return self._coded.basis(scores)

    def _root_by_cluster(self, codes: Ints, count: int) -> Any:
        members = sparse.csr_array((np.ones(self._n), (codes, np.arange(self._n))))
        return members @ self._coded.basis(self._scores)


class FactorFit(OLSFit):
    """An `OLSFit` whose members take time linear in the levels of the formula's largest factor.

    Those that are not redefined here, such as `vif` and `posterior`, read `_solution`. That is the
    dense factorisation, which is made when it is first needed.
    """

    _data: ModelData
    _coded: CodedSolution
    _solve_dense: Callable[[], Solution]
    _robust_options: dict[str, Any]

    def __init__(
        self,
        data: ModelData,
        coded: CodedSolution,
        solve_dense: Callable[[], Solution],
        covariance: Covariance | None = None,
        **robust_options: Any,
    ) -> None:
        self._set_estimates(data, coded, coded.rank, covariance)
        self._set(_coded=coded, _solve_dense=solve_dense, _robust_options=robust_options)
        self._set(residuals=coded.residuals, leverage=coded.leverage)

    @derived
    def _solution(self) -> Solution:
        with Progress(True):
            return self._solve_dense()

    @derived
    def _tests(self) -> OLSFit:
        """Wald tests in the coordinates of `_coded`, which are those of `_covariance`."""
        return OLSFit(self._data, cast(Solution, self._coded), self._covariance)

    @derived
    def _explained_norm(self) -> float:
        return float(row_norms(self._coded.effects()[0][None])[0])

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return self._tests.aliased if self._coded.aliased.size else []

    def _unit_errors(self, t: SparsePlusLowRank) -> Floats:
        """The standard errors of tθ̂ over σ, by the rules of `Covariance.apply`."""
        covariance = self._covariance
        sizes = t.row_norms()
        if covariance.root is None:
            return sizes
        errors = t.times(covariance.root.T).row_norms()
        errors[errors < covariance.rounding * sizes] = np.nan
        if covariance.unknown is not None:
            errors[t.times(covariance.unknown.T).row_norms() > DEPENDENCE * sizes] = np.nan
        return errors

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`, which is not formed."""
        errors = self._unit_errors(self._coded.transform)
        return np.where(np.isnan(self.params), np.nan, self._sigma * errors)

    @derived
    def cov(self) -> Floats:
        """σ̂² (X'WX)⁻¹, or the sandwich of a `robust` fit."""
        root: Any = self._covariance.root
        t = self._coded.transform
        middle = sparse.eye_array(self.rank, format="csr") if root is None else root.T @ root
        cov = t.times(middle).times_transposed(t)
        cov *= self._sigma**2
        cov[np.isnan(self.se)] = cov[:, np.isnan(self.se)] = np.nan
        return cov

    def contrast(self, c: Data, *, level: float = 0.95) -> Contrast:
        return self._tests.contrast(c, level=level)

    def test(self, C: Data, d: Data = 0) -> FTest:
        return self._tests.test(C, d)

    def confidence_region(self, names: Data = None, *, level: float = 0.95) -> ConfidenceRegion:
        if names is not None:
            return self._tests.confidence_region(names, level=level)
        dense = OLSFit(self._data, self._solution)
        dense = dense.robust(**self._robust_options) if self._robust_options else dense
        return dense.confidence_region(level=level)

    def _robust_f(self, count: int) -> float:
        """θ̂'V⁻¹θ̂ across the constant, from V bordered by the constant's θ if there is one."""
        root: Any = self._covariance.root
        effects, constant = self._coded.effects()
        variance = root.T @ root
        unknown: Any = self._covariance.unknown
        if (
            unknown is not None
            or (variance.diagonal() < _LEAST_VARIANCE).sum() > self._has_constant
        ):
            return math.nan
        sides = np.column_stack([effects, np.random.default_rng(0).standard_normal(self.rank)])
        sides[:, 0] /= self._sigma
        if self._has_constant:
            border: Any = sparse.csr_array(constant[None])
            variance = sparse.block_array([[variance, border.T], [border, None]])
            sides = np.pad(sides, [(0, 1), (0, 0)])
        try:
            factor = splu(variance.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=1e-6)
        except RuntimeError:  # it is exactly singular
            return math.nan
        solved = factor.solve(sides)[: self.rank]
        if not row_norms(solved.T)[1] < 1 / _LEAST_VARIANCE:
            return math.nan
        return float(sides[: self.rank, 0] @ solved[:, 0]) / count

    def _in_span(self, theta: Floats) -> tuple[Floats, float]:
        slopes = self._coded.within.solution
        coefficients = slopes.to_orthonormal() @ theta[self.rank - slopes.rank :]
        vector = self._coded.basis(np.ones(self.n_obs)) @ theta
        return vector, float(slopes.noise[:-1] @ np.abs(coefficients))

    def _projected(self, weighted: Floats) -> Floats:
        basis = self._coded.basis(self._data.weighted(np.ones(self.n_obs)))
        return np.asarray(basis @ (basis.T @ weighted))

    def _new_rows(self, rows: NewRows) -> tuple[Floats, SparsePlusLowRank]:
        fit, t, estimable = self._coded.new_rows(rows.X)
        prediction = rows.finish(fit, self._data)
        require_estimable(estimable, rows, self.aliased)
        return prediction, t

    def predict(self, new: Data) -> Floats:
        return self._new_rows(read_new(self._data, new))[0]

    def _unit_prediction(self, new: Data) -> Prediction:
        rows = read_new(self._data, new)
        fit, t = self._new_rows(rows)
        return Prediction(fit, rows.to_all_rows(self._unit_errors(t) ** 2), rows.rows)

    def robust(self, kind: str = "HC3", *, groups: Data = None) -> OLSFit:
        require_robust_options(kind, groups)
        sandwich = _SparseSandwich(self._coded, self._data)
        if kind == "cluster":
            groups, count = self._data.group_codes(groups, "groups")
            covariance = sandwich.by_cluster(groups, count)
        else:
            covariance = sandwich.by_row(kind)
        return FactorFit(
            self._data, self._coded, self._solve_dense, covariance, kind=kind, groups=groups
        )
