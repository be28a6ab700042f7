"""What the results of `lmm` and `blup` share: the fixed effects, and the joint posterior."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows
from lsq.linalg.dense import product, row_norms
from lsq.matrix.sparse import SparseStorage
from lsq.matrix.storage import Storage
from lsq.report.summary import STAR_LEGEND, Grid, listing
from lsq.report.tables import coefficient_grid, frame
from lsq.results.base import Fit, derived
from lsq.results.inference.intervals import Prediction
from lsq.results.inference.t_tests import TTests
from lsq.results.linear.fit import OLSFit
from lsq.results.posterior import Posterior
from lsq.solvers.least_squares import solve
from lsq.solvers.mixed.criterion import Solved
from lsq.solvers.mixed.effects import Conditional

if TYPE_CHECKING:
    import pandas as pd


class FixedPart:
    """The least-squares fit, and B = [Q e] with e its weighted residual over `scale`."""

    def __init__(self, data: ModelData, with_leverage: bool = False) -> None:
        self.data = data
        self.fit = OLSFit(data, solve(data, with_leverage))
        self.scale = self.fit._solution.residual_norm or 1.0

    def _design(self) -> _core.Design:
        return self.fit._solution.weighted_design(self.data)

    def _unit_residuals(self) -> Floats:
        return self.data.weighted(self.fit.residuals) / self.scale

    def matrix(self) -> Floats:
        """B. A column of zeros in the product makes room for e, and saves a copy of Q."""
        to_q = self.fit._solution.to_orthonormal()
        B = self._design().times(np.concatenate([to_q, np.zeros((len(to_q), 1))], axis=1))
        B[:, -1] = self._unit_residuals()
        return B

    def times(self, c: Floats) -> Floats:
        """Bc"""
        data, solution = self.data, self.fit._solution
        first, coefs = int(data.intercept), solution.to_orthonormal() @ c[:-1] * solution.scale[:-1]
        fitted = data.X.times(coefs[first:, None], solution.shift[first:-1])[:, 0]
        fitted += coefs[:first].sum() + c[-1] / self.scale * self.fit.residuals
        return data.weighted(fitted)

    def crossed_with(self, Z: Storage) -> Floats:
        """Z'B, without forming B."""
        if isinstance(Z, SparseStorage):
            rows = Z.by_rows()
            sums = _core.group_sums(
                self._design(), rows.data, rows.indices, Z.shape[1], rows.indptr
            )
        else:
            sums = self._design().cross(Z.to_array()).T
        along_q = product(sums, self.fit._solution.to_orthonormal())
        return np.concatenate([along_q, Z.cross(self._unit_residuals()[:, None])], axis=1)

    def basis_times(self, rows: NewRows, b: Floats) -> Floats:
        """The rows that Q would have for new data, times b."""
        solution = self.fit._solution
        return solution.design(rows.X, self.data.intercept).times(solution.to_orthonormal() @ b)


class NewEffects(NamedTuple):
    """New rows with their Z, and the variance, over σ², of effects that the fit has not seen."""

    rows: NewRows
    Z: Any
    unseen_variance: Any = 0.0


class MixedFit(TTests, Fit):
    """`fitted` and `residuals` include the random effects."""

    sigma2: float
    df: Floats
    _data: ModelData
    _fixed: FixedPart
    _solved: Solved
    _b: Floats  # the conditional modes, in the columns of the effects' own Z
    _to_params: Floats  # from coefficients of Q

    def __init__(
        self, data: ModelData, fixed: FixedPart, effects: Conditional, solved: Solved
    ) -> None:
        solution = fixed.fit._solution
        to_params = solution.to_params()
        b = effects.scaled(product(solved.modes, solved.contrast[:, None]), False) * fixed.scale
        self._set(_data=data, _fixed=fixed, _solved=solved, _to_params=to_params, _b=b[:, 0])
        self._set(params=solution.params - to_params @ solved.contrast[:-1] * fixed.scale)

    @abstractmethod
    def _conditional(self) -> Conditional:
        """The effects at the estimated covariance, for this caller alone."""

    @abstractmethod
    def _as_reported(self, b: Floats) -> Floats:
        """Columns of effects, as users see them."""

    @abstractmethod
    def _effect_names(self) -> list[str]: ...

    @abstractmethod
    def _conditional_variances(self) -> Floats:
        """Of the reported effects, given the fixed ones, over σ²."""

    @abstractmethod
    def _read(self, new: Data) -> NewEffects:
        """Takes the options of `predict` too."""

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return self._fixed.fit.aliased

    @derived
    def cov(self) -> Floats:
        """(X'V⁻¹X)⁻¹, with V = ZGZ' + R."""
        root = self._to_params @ self._solved.root
        return self.sigma2 * root @ root.T

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`."""
        return math.sqrt(self.sigma2) * row_norms(self._to_params @ self._solved.root)

    @property
    def _test_df(self) -> Floats:
        return self.df

    def _mean(self, new: NewEffects) -> Floats:
        fixed, rows = self._fixed, new.rows
        mean = fixed.fit._predict(rows)
        if self.aliased:
            fixed.fit._unit_variances(rows)  # refuses rows that are not estimable
        change = fixed.basis_times(rows, -fixed.scale * self._solved.contrast[:-1, None])[:, 0]
        return mean + rows.spread(change if new.Z is None else change + new.Z @ self._b)

    def posterior(self) -> Posterior:
        """The normal posterior of the fixed and then the random effects, given the variances."""
        mean = np.concatenate([self.params, self._as_reported(self._b[:, None])[:, 0]])
        return Posterior(
            self._data, mean, _JointSpread(self), 0, 0, self.sigma2, None, self._effect_names
        )

    def table(self) -> pd.DataFrame:
        """The fixed effects: columns estimate, se, df, t and p."""
        columns = {"estimate": self.params, "se": self.se, "df": self.df, "t": self.t, "p": self.p}
        return frame(columns, self.param_names)

    def _fixed_effects_parts(self, caption: str, df: Floats | None) -> list[str | Grid]:
        if len(self.params) == 0:
            return []
        aliased = f"\nAliased with earlier columns, so not estimated: {listing(self.aliased)}"
        grid = coefficient_grid(caption, self.param_names, self.params, self.se, self.t, self.p, df)
        return [grid, STAR_LEGEND + aliased * bool(self.aliased)]


class _JointSpread:
    """The coefficients of Q have covariance S_X⁻¹. Given them, u has covariance M⁻¹, and its mean
    moves by −U_X times their change."""

    def __init__(self, fit: MixedFit) -> None:
        self._fit, self._effects = fit, fit._conditional()
        self._pull = product(fit._solved.modes[:, :-1], fit._solved.root)

    def _reported(self, u: Floats) -> Floats:
        return self._fit._as_reported(self._effects.scaled(u, False))

    def _fixed_root(self) -> Floats:
        return np.vstack(
            [self._fit._to_params @ self._fit._solved.root, -self._reported(self._pull)]
        )

    def sd(self) -> Floats:
        given = np.append(np.zeros(len(self._fit.params)), self._fit._conditional_variances())
        return np.asarray(np.hypot(row_norms(self._fixed_root()), np.sqrt(given)))

    def covariance(self) -> Floats:
        root, first = self._fixed_root(), len(self._fit.params)
        covariance = product(root, root.T)
        inverse = self._effects.solve(np.eye(len(self._pull)))
        covariance[first:, first:] += self._reported(self._reported(inverse).T)
        return covariance

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """M⁻¹(Λ'Z'ε + ξ) has covariance M⁻¹."""
        root, effects, n = self._fixed_root(), self._effects, self._fit.n_obs
        draws = product(random.standard_normal((count, root.shape[1])), root.T)
        width = max(2**23 // max(n, len(self._pull)), 1)
        for start in range(0, count, width):
            size = min(width, count - start)
            noise = effects.scaled(effects.cross(random.standard_normal((n, size))), True)
            noise += random.standard_normal(noise.shape)
            draws[start : start + size, len(self._fit.params) :] += self._reported(
                effects.solve(noise)
            ).T
        return draws

    def predict(self, new: Data, **options: Any) -> Prediction:
        fit, found = self._fit, self._fit._read(new, **options)
        along = fit._fixed.basis_times(found.rows, fit._solved.root)
        variance = np.zeros(len(along)) + found.unseen_variance
        if np.isnan(variance).any():
            raise ValueError(
                "an interval needs the new individuals' own kinship; fit with a labelled matrix "
                "that has them"
            )
        height = max(2**22 // len(self._pull), 1)
        for start in range(0, 0 if found.Z is None else len(along), height):
            band = slice(start, start + height)
            Z = found.Z[band]
            a = self._effects.scaled((Z if isinstance(Z, np.ndarray) else Z.toarray()).T, True)
            variance[band] += np.einsum("ij,ij->j", a, self._effects.solve(a))
            along[band] -= product(a.T, self._pull)
        variance += np.square(along).sum(axis=1)
        return Prediction(fit._mean(found), found.rows.spread(variance), found.rows.rows)
