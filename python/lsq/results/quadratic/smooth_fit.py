"""The results of `spline` and `gam`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from lsq._types import Bools, Data, Floats, Ints
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import ModelData
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Term
from lsq.linalg.bsplines import SplineBasis
from lsq.linalg.dense import product
from lsq.matrix.arrays import numeric_array
from lsq.report.summary import STAR_LEGEND, Grid, Summary, fixed, number, p_value, stars
from lsq.report.tables import coefficient_grid, frame, heading
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.intervals import Prediction
from lsq.results.inference.t_tests import TTests
from lsq.results.linear.prediction import plot_curve
from lsq.results.quadratic.fit import QuadraticFit
from lsq.results.quadratic.lam_uncertainty import added_df
from lsq.results.quadratic.smooth_tests import wald_test
from lsq.runtime.docstrings import documented
from lsq.solvers.quadratic import QuadraticProblem, QuadraticSolution

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from lsq.report.figures.canvas import AxesT


class Smooth(NamedTuple):
    """The columns of a smooth are its basis without the first function, less their `means`."""

    name: str
    variable: str
    basis: SplineBasis
    z: Floats
    rows: Bools | slice  # those that it applies to
    columns: slice  # among [1 X]; they start with the first function if it has only some rows
    means: Floats
    free: Ints  # its unpenalised directions, among those given to the problem


class SmoothFit(QuadraticFit):
    """A model with smooth terms. `smooths` has their edf, λ and tests."""

    _smooths: list[Smooth]
    _by_reml: bool

    def __init__(
        self,
        data: ModelData,
        problem: QuadraticProblem,
        solution: QuadraticSolution,
        report_as: Floats,
        smooths: list[Smooth],
        lam: Any,
    ) -> None:
        super().__init__(data, problem, solution, report_as)
        self._set(_smooths=smooths, _by_reml=isinstance(lam, str) and lam == "reml")

    def _coordinates(self, k: int) -> Ints:
        free = np.flatnonzero(np.isin(self._problem.kept_free, self._smooths[k].free))
        return np.concatenate([free, self._problem.blocks[k]])

    def _centred_columns(self, k: int) -> Floats:
        """Q' times the columns of smooth k, each with mean zero over the data.

        With an intercept the problem factors X − shift, so the shift is added back as a multiple of
        the ones, its first column. With no intercept the shift is 0.
        """
        problem = self._problem
        own = self._coordinates(k)
        shifts = problem.shift[:-1] @ problem.directions[:, own]
        return problem.r[:, own] + np.outer(problem.r[:, 0], shifts)

    @derived
    def _lost(self) -> Floats:
        """I − F, where F = (X'X + λK)⁻¹X'X."""
        root = self._solution.root
        return np.asarray(product(root, root.T) * self._solution.penalty)

    @derived
    def _tests(self) -> Floats:
        """The diagonal of F gives the edf, and that of 2F − F² the rank of the test."""
        estimate = self._solution
        rows = []
        lost = self._lost
        for k in range(len(self._smooths)):
            own = self._coordinates(k)
            edf = len(own) - lost[own, own].sum()
            rank = len(own) - (lost[own] * lost[:, own].T).sum()
            columns = self._centred_columns(k)
            root = product(columns, estimate.root[own]) * math.sqrt(self.sigma2)
            test = math.nan, math.nan
            if self.sigma2 > 0:
                test = wald_test(columns @ estimate.mean[own], root, rank, self.df_resid)
            rows.append([edf, rank, *test])
        return np.array(rows).reshape(-1, 4)

    @property
    def smooths(self) -> pd.DataFrame:
        """One row per smooth: edf, ref_df, f and p for the test that it is zero, and lam."""
        columns = dict(zip(("edf", "ref_df", "f", "p"), self._tests.T, strict=True))
        return frame(
            {**columns, "lam": np.ravel(self.lam)}, [smooth.name for smooth in self._smooths]
        )

    @property
    def r2(self) -> float:
        """1 − RSS/TSS, with TSS about the mean, or about 0 with no intercept."""
        data = self._data
        mean = np.average(data.target, weights=data.weights) if data.intercept else 0.0
        total = float(np.square(data.weighted(data.target - mean)).sum())
        return 1 - self.rss / (total or math.nan)

    @property
    def _linear_terms(self) -> list[Term]:
        return []

    @property
    def _reference_df(self) -> float:
        """tr(2F − F²)"""
        return float(len(self._lost) - (self._lost * self._lost.T).sum())

    @derived
    def corrected_edf(self) -> float:
        """`edf`, and more for the uncertainty of a λ from REML, up to tr(2F − F²)."""
        if not (self._by_reml and self.sigma2 > 0 and self._solution.penalized_rss > 0):
            return self.edf
        added = added_df(self._problem, self._solution, self.sigma2, self._to_mgcv_basis())
        return min(self.edf + added, self._reference_df)

    def _to_mgcv_basis(self) -> Floats:
        """From θ to the linear coefficients, and then orthonormal ones for each centred smooth."""
        size = len(self._solution.mean)
        smooth = np.concatenate([self._coordinates(k) for k in range(len(self._smooths))])
        rows = [np.delete(np.eye(size), smooth, axis=0)]
        for k, term in enumerate(self._smooths):
            means = np.append(1 - term.means.sum(), term.means)
            centred = np.linalg.qr(means[:, None], mode="complete")[0][:, 1:]
            own = centred.T @ self._spline_coefficients(k, np.eye(size))
            rows.append(own[: len(self._coordinates(k))])
        return np.vstack(rows)

    @property
    def _comparison_df(self) -> float:
        """The residual degrees of freedom by which `anova` compares fits."""
        return self.n_obs - self._reference_df - (self.corrected_edf - self.edf)

    @property
    def loglik(self) -> float:
        """The normal log-likelihood at the fitted values, with σ² = `rss`/n."""
        if self.rss == 0:
            return math.inf
        n = self.n_obs
        return (self._data.log_weight - n * (math.log(2 * math.pi * self.rss / n) + 1)) / 2

    @property
    def aic(self) -> float:
        """−2 `loglik` + 2 (`corrected_edf` + 1), as in mgcv."""
        return -2 * self.loglik + 2 * (self.corrected_edf + 1)

    @property
    def bic(self) -> float:
        """−2 `loglik` + (`corrected_edf` + 1) log n."""
        return -2 * self.loglik + math.log(self.n_obs) * (self.corrected_edf + 1)

    def _spline_coefficients(self, k: int, theta: Floats) -> Floats:
        """Of every function of smooth k's basis, which sum to 1, once it is centred."""
        smooth = self._smooths[k]
        coefficients = self._problem.directions[smooth.columns] @ theta
        if len(coefficients) == smooth.basis.size:
            return coefficients
        return np.asarray(np.insert(coefficients, 0, 0, axis=0) - smooth.means @ coefficients)

    def _term_times(self, k: int, z: Floats, theta: Floats) -> Floats:
        return np.asarray(self._smooths[k].basis.matrix(z) @ self._spline_coefficients(k, theta))

    @documented(RESULT)
    def smooth_interval(self, name: str, z: Data, *, level: float = 0.95) -> pd.DataFrame:
        """One smooth, which has mean zero over the data, at z: columns fit, se, lower and upper.

        Parameters
        ----------
        name : str
            The smooth, as in the index of `smooths`.
        z : vector
            The values of its variable.
        {level}
        """
        names = [smooth.name for smooth in self._smooths]
        one_of(name, "name", names)
        k = names.index(name)
        z = np.ravel(numeric_array(z, "z")).astype(np.float64)
        if not np.isfinite(z).all():
            raise ValueError("z must be finite")
        variance = np.square(self._term_times(k, z, self._solution.root)).sum(axis=1)
        term = Prediction(self._term_times(k, z, self._solution.mean), variance, Rows(len(z)))
        return term.table(
            self._data, math.sqrt(self.sigma2), self.df_resid, "confidence", level, None
        )

    def _smooth_grid(self) -> Grid:
        edf, rank, f, p = self._tests.T
        cells = {"edf": fixed(edf, 3), "Ref. df": fixed(rank, 3), "F": [number(v) for v in f]}
        cells |= {"λ": [number(v) for v in np.ravel(self.lam)], "p-value": [p_value(v) for v in p]}
        names = [smooth.name for smooth in self._smooths]
        return Grid(
            "Smooth terms (approximate tests):", names, {**cells, "": [stars(v) for v in p]}
        )


@documented(RESULT)
class SplineFit(SmoothFit):
    """A penalised spline in one variable, from `spline`.

    Attributes
    ----------
    {params, lam, edf, rss, sigma2}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.spline("Hwt ~ Bwt", lsq.datasets.cats())
    >>> fit.predict({"Bwt": [2.0, 3.0]}).round(1)
    array([ 7.9, 11.6])
    """

    @property
    def knots(self) -> Floats:
        """The interior knots."""
        return self._smooths[0].basis.breaks[1:-1].copy()

    def summary(self) -> Summary:
        basis = self._smooths[0].basis
        title = heading(f"Spline of degree {basis.degree} with {len(self.knots)} knots", self._data)
        return Summary(
            [title, self._smooth_grid(), f"R-squared: {number(self.r2)}\n{self._closing_lines()}"]
        )

    @documented(RESULT)
    def plot(self, *, level: float = 0.95, ax: AxesT | None = None) -> AxesT:
        """The data, the curve, and its confidence and prediction bands.

        Outliers that would flatten the curve are left out, and counted in a footnote.

        Parameters
        ----------
        {level, ax}
        """
        smooth = self._smooths[0]
        return plot_curve(self.predict_interval, self._data, smooth.variable, smooth.z, level, ax)


@documented(RESULT)
class GamFit(TTests, SmoothFit):
    """An additive model, from `gam`. `t` and `p` are NaN for the coefficients of smooths.

    Attributes
    ----------
    {params}
    lam : ndarray
        One λ per smooth.
    {edf, rss, sigma2}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.gam("Hwt ~ s(Bwt) + Sex", lsq.datasets.cats())
    >>> fit.smooth_interval("s(Bwt)", [2.0, 3.0]).fit.round(1).tolist()
    [-2.7, 1.0]
    """

    def _reported(self, lams: Floats) -> Any:
        return lams

    @property
    def _linear_count(self) -> int:
        return len(self.params) - sum(len(smooth.means) for smooth in self._smooths)

    @derived
    def t(self) -> Floats:
        """`params`/`se` for the linear terms."""
        linear = np.arange(len(self.params)) < self._linear_count
        return self.params / np.where(linear & (self.se > 0), self.se, np.nan)

    @property
    def _test_df(self) -> float:
        return self.df_resid

    def table(self) -> pd.DataFrame:
        """Columns estimate, se, t and p."""
        return super().table().assign(t=self.t, p=self.p)

    @property
    def _linear_terms(self) -> list[Term]:
        return self._data.schema.terms()

    def summary(self) -> Summary:
        count = self._linear_count
        linear = (values[:count] for values in (self.params, self.se, self.t, self.p))
        return Summary(
            [
                heading("Additive model", self._data),
                coefficient_grid("Linear terms:", self.param_names[:count], *linear)
                if count
                else "",
                self._smooth_grid(),
                f"{STAR_LEGEND}\nR-squared: {number(self.r2)}\n{self._closing_lines()}",
            ]
        )

    @overload  # type: ignore[override]  # several panels need a figure
    def plot(self, *, level: float = 0.95, ax: None = None) -> Figure: ...

    @overload
    def plot(self, *, level: float = 0.95, ax: Axes) -> Axes: ...

    @documented(RESULT)
    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """A panel per smooth, with its band and the partial residuals. `ax` serves a single one.

        Residuals that would flatten the curve are left out, and counted in a footnote.

        Parameters
        ----------
        {level, ax}
        """
        from lsq.report.figures.smooths import SmoothPanel, smooth_panels

        panels = []
        for k, (smooth, edf) in enumerate(zip(self._smooths, self.smooths.edf, strict=True)):
            z = smooth.z[smooth.rows]
            partial = self._term_times(k, z, self._solution.mean) + self.residuals[smooth.rows]
            grid = np.linspace(z.min(), z.max(), 300)
            band = self.smooth_interval(smooth.name, grid, level=level)
            level_note = smooth.name.removeprefix(f"s({smooth.variable})").replace(":", ", ", 1)
            panels.append(SmoothPanel(smooth.variable + level_note, edf, z, partial, grid, band))
        return smooth_panels(panels, ax)
