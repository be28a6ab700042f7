"""What the results of `lmm` and `blup` share: the fixed effects, and the joint posterior."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows
from lsq.linalg.dense import product, row_norms
from lsq.report.summary import STAR_LEGEND, Grid, listing
from lsq.report.tables import coefficient_grid, frame
from lsq.results.base import Fit, derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import f_p_value
from lsq.results.inference.hypotheses import (
    Contrast,
    FTest,
    Wald,
    hypothesis_matrix,
    read_contrast,
    read_hypothesis,
)
from lsq.results.inference.intervals import Prediction
from lsq.results.inference.t_tests import TTests
from lsq.results.mixed.fixed_part import FixedPart
from lsq.results.posterior import Posterior
from lsq.runtime.docstrings import documented
from lsq.solvers.mixed.gls import Effects, Gls, spherical_modes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Draws and intervals work on blocks of about this many entries (32 MB).
_BLOCK_ENTRIES = 2**22


class NewEffects(NamedTuple):
    """New rows with their Z, and the mean and variance (over σ²) of effects that the fit lacks."""

    rows: NewRows
    Z: Any = None
    unseen_variance: Any = 0.0
    unseen_mean: Any = 0.0


class MixedFit(TTests, Fit):
    """`fitted` and `residuals` include the random effects."""

    sigma2: float
    df: Floats
    _data: ModelData
    _fixed: FixedPart
    _gls: Gls
    _b: Floats  # the conditional modes, in the columns of the solver's Z

    def __init__(
        self, fixed: FixedPart, gls: Gls, b: Floats, residuals: Floats, sigma2: float
    ) -> None:
        """`b` and the weighted `residuals` are those of the response e; see `FixedPart`."""
        data = fixed.data
        if data.weights is not None:
            residuals = residuals / np.sqrt(data.weights)
        self._set(_data=data, _fixed=fixed, _gls=gls, sigma2=sigma2)
        self._set(_b=b * fixed.scale, residuals=residuals * fixed.scale)
        self._set(params=fixed.fit.params + fixed.to_params() @ gls.coefs * fixed.scale)

    @abstractmethod
    def _conditional(self) -> tuple[Effects, Floats]:
        """The effects at the fit's covariance, and the û of each column of Q."""

    @abstractmethod
    def _effect_names(self) -> list[str]: ...

    @abstractmethod
    def _conditional_variances(self) -> Floats:
        """Of the reported effects, given the fixed ones, over σ²."""

    @abstractmethod
    def _read(self, new: Data) -> NewEffects:
        """Takes the options of `predict` too."""

    def _as_reported(self, b: Floats) -> Floats:
        """Columns of the solver's effects, as users see them."""
        return b

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return self._fixed.fit.aliased

    @property
    def _cov_root(self) -> Floats:
        return self._fixed.to_params() @ self._gls.root

    @derived
    def cov(self) -> Floats:
        """(X'V⁻¹X)⁻¹, with V = ZGZ' + R."""
        root = self._cov_root
        return self.sigma2 * root @ root.T

    @derived
    def se(self) -> Floats:
        """The square roots of the diagonal of `cov`."""
        return math.sqrt(self.sigma2) * row_norms(self._cov_root)

    @property
    def _test_df(self) -> Floats:
        return self.df

    def _df_of(self, roots: Floats) -> Floats:
        """The degrees of freedom of the variances σ² ‖row‖², for rows in the whitened β."""
        return np.full(len(roots), np.inf)

    @property
    def _theta(self) -> Floats:
        """The coefficients of Q."""
        return self._fixed.fit._solution.effects() + self._fixed.scale * self._gls.coefs

    def _estimate(self, matrix: Floats, argument: str) -> tuple[Floats, Floats]:
        """The rows t with `matrix` β = tθ, which must be estimable, and `matrix` β̂."""
        t = self._fixed.fit._whitened(matrix, argument)
        least_squares = self._fixed.fit._solution.estimate(matrix)
        return t, least_squares + t @ self._gls.coefs * self._fixed.scale

    @documented(RESULT)
    def contrast(self, c: Data, *, level: float = 0.95) -> Contrast:
        """Estimate c'β, with its test against 0 and its confidence interval.

        Parameters
        ----------
        {c, level}
        """
        t, estimate = self._estimate(read_contrast(c, self.param_names), "c")
        root = t @ self._gls.root
        se = math.sqrt(self.sigma2) * float(row_norms(root)[0])
        return Contrast.of(float(estimate[0]), se, float(self._df_of(root)[0]), level)

    @documented(RESULT)
    def test(self, C: Data, d: Data = 0) -> FTest:
        """The F test of Cβ = d.

        Its denominator df are Satterthwaite's, combined over rows as in Fai and Cornelius (1996).

        Parameters
        ----------
        {C, d}
        """
        matrix, target = read_hypothesis(C, d, self.param_names, self._fixed.fit._solution.shift)
        t, estimate = self._estimate(matrix, "C")
        Wald(t).require_consistent(estimate, target)
        as_given = self._estimate(hypothesis_matrix(C, self.param_names, "C"), "C")[0]
        return self._f_test(t, estimate - target, as_given)

    def _f_test(self, t: Floats, difference: Floats, as_given: Floats) -> FTest:
        """The test that tθ, which is estimated as `difference`, is 0.

        The df depend on how the hypothesis is written, so they come from the rows `as_given`.
        """
        form = Wald(t @ self._gls.root)
        f = float(form(difference)) / self.sigma2 / form.rank
        # The F statistic is a mean of independent squared t statistics, and gets their expectation.
        directions = np.linalg.svd(as_given @ self._gls.root, full_matrices=False)[2]
        each = self._df_of(directions[: form.rank])
        if np.allclose(each, each[0], rtol=1e-8):
            df = float(each[0])
        elif each.min() <= 2:
            df = 2.0
        else:
            mean = float(np.mean(each / (each - 2)))
            df = 2 * mean / (mean - 1)
        return FTest(f, form.rank, df, float(f_p_value(f, form.rank, df)))

    @documented(RESULT)
    def predict_interval(
        self,
        new: Data,
        *,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Data = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper: for a new observation, or for its mean ("confidence").

        The intervals allow for the errors in β̂ and in the random effects, and for the effects of
        unseen groups, but take the variances as known.

        Parameters
        ----------
        {new, kind, level, weights}
        **options
            Those of `predict`.
        """
        posterior = self.posterior()
        return posterior.predict_interval(new, kind=kind, level=level, weights=weights, **options)

    def plot_residuals(self) -> Figure:
        """The scaled residuals against `fitted`, their normal Q-Q plot, and scale-location."""
        from lsq.report.figures.linear import residual_panels

        scaled = self._data.weighted(self.residuals) / math.sqrt(self.sigma2)
        return residual_panels(self.fitted, scaled, self._data.rows.index())

    def _mean(self, new: NewEffects) -> Floats:
        fixed = self._fixed
        rows = new.rows
        mean = fixed.predict(rows)
        change = fixed.basis_times(rows, fixed.scale * self._gls.coefs[:, None])[:, 0]
        if new.Z is not None:
            change += new.Z @ self._b
        return mean + rows.to_all_rows(change + new.unseen_mean)

    def posterior(self) -> Posterior:
        """The normal posterior of the fixed and then the random effects, given the variances."""
        mean = np.concatenate([self.params, self._as_reported(self._b[:, None])[:, 0]])
        return Posterior(
            self._data, mean, _JointCovariance(self), 0, 0, self.sigma2, None, self._effect_names
        )

    def table(self) -> pd.DataFrame:
        """The fixed effects: columns estimate, se, df, t and p."""
        columns = {"estimate": self.params, "se": self.se, "df": self.df, "t": self.t, "p": self.p}
        return frame(columns, self.param_names)

    def _fixed_effects_parts(self, caption: str, df: Floats | None) -> list[str | Grid]:
        if len(self.params) == 0:
            return []
        legend = STAR_LEGEND
        if self.aliased:
            legend += f"\nAliased with earlier columns, so not estimated: {listing(self.aliased)}"
        grid = coefficient_grid(caption, self.param_names, self.params, self.se, self.t, self.p, df)
        return [grid, legend]


class _JointCovariance:
    """Given β, u has covariance M⁻¹ and a mean that is linear in β."""

    def __init__(self, fit: MixedFit) -> None:
        self._fit = fit
        self._effects, modes = fit._conditional()
        self._mean_slopes = -product(modes, fit._gls.root)  # by the whitened β

    def __reduce__(self) -> tuple[Any, ...]:
        return _JointCovariance, (self._fit,)

    def _reported(self, u: Floats) -> Floats:
        return self._fit._as_reported(self._effects.scaled(u))

    def _fixed_root(self) -> Floats:
        """A square root of the covariance that comes from β."""
        return np.vstack([self._fit._cov_root, self._reported(self._mean_slopes)])

    def sd(self) -> Floats:
        given = np.append(np.zeros(len(self._fit.params)), self._fit._conditional_variances())
        return np.asarray(np.hypot(row_norms(self._fixed_root()), np.sqrt(given)))

    def covariance(self) -> Floats:
        root = self._fixed_root()
        covariance = product(root, root.T)
        inverse = self._effects.solve(np.eye(len(self._mean_slopes)))
        first = len(self._fit.params)
        covariance[first:, first:] += self._reported(self._reported(inverse).T)
        return covariance

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """M⁻¹(Λ'Z'ε + ξ) has covariance M⁻¹, for standard normal ε and ξ."""
        root = self._fixed_root()
        draws = product(random.standard_normal((count, root.shape[1])), root.T)
        n = self._fit.n_obs
        q = len(self._mean_slopes)
        height = max(_BLOCK_ENTRIES // max(n, q), 1)
        for start in range(0, count, height):
            block = draws[start : start + height, len(self._fit.params) :]
            u = spherical_modes(self._effects, random.standard_normal((len(block), n)).T)
            u += self._effects.solve(random.standard_normal(u.shape))
            block += self._reported(u).T
        return draws

    def predict(self, new: Data, **options: Any) -> Prediction:
        fit = self._fit
        found = fit._read(new, **options)
        along = fit._fixed.basis_times(found.rows, fit._gls.root)
        variance = np.zeros(len(along)) + found.unseen_variance
        if np.isnan(variance).any():
            raise ValueError(
                "an interval needs the new individuals' own kinship; fit with a labelled matrix "
                "that has them"
            )
        height = max(_BLOCK_ENTRIES // len(self._mean_slopes), 1)
        for start in range(0, 0 if found.Z is None else len(along), height):
            band = slice(start, start + height)
            Z = found.Z[band]
            a = self._effects.scaled_transposed((Z if isinstance(Z, np.ndarray) else Z.toarray()).T)
            variance[band] += np.einsum("ij,ij->j", a, self._effects.solve(a))
            along[band] += product(a.T, self._mean_slopes)
        variance += np.square(along).sum(axis=1)
        return Prediction(fit._mean(found), found.rows.to_all_rows(variance), found.rows.rows)
