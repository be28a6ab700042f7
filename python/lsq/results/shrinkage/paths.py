"""The results of `ridge_path` and `lasso_path`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import non_negative
from lsq.inputs.model_data import Fitting
from lsq.inputs.new_rows import read_new
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described, derived
from lsq.results.shrinkage.fits import LassoFit, RidgeFit, ShrunkFit, lasso_edf, lasso_title
from lsq.solvers.shrinkage.coefficients import Coefficients
from lsq.solvers.shrinkage.fingerprint import Fingerprint
from lsq.solvers.shrinkage.lasso_solver import LassoSolver, Solutions
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.spectrum import Spectrum

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Path(Described, ABC):
    """Solutions at each of `lams`, in the order given. `coefs` has one row for each."""

    lams: Floats
    stop_reason: str | None = None  # why the path has fewer λ than were asked for
    _problem: Problem
    _fingerprint: Fingerprint
    _coefficients: Coefficients

    def __init__(self, problem: Problem, lams: Floats) -> None:
        self._set(_data=problem.columns.data, _problem=problem, lams=lams)
        self._set(_fingerprint=Fingerprint(problem))

    def _by_lam(self, rows: Floats) -> Floats:
        """Splits rows that cycle through several responses."""
        return rows.reshape(len(self.lams), *self._data.y.shape[1:], *rows.shape[1:])

    @derived
    def intercepts(self) -> Floats:
        """One per λ."""
        return self._by_lam(self._coefficients.intercepts())

    @derived
    def covariate_coefs(self) -> Floats:
        """One row per λ."""
        return self._by_lam(self._coefficients.covariate_coefs)

    def predict(self, new: Data, *, covariates: Data = None) -> Floats:
        """One row per row of `new`, and one column per λ."""
        return np.moveaxis(
            self._by_lam(
                self._coefficients.predict(self._data, read_new(self._data, new, covariates)).T
            ),
            -1,
            0,
        )

    def at(self, lam: float, *, progress: bool = True) -> ShrunkFit:
        """The fit at `lam`, solved exactly whether or not it is on the grid."""
        lam = non_negative(lam, "lam")
        with Fitting(self._data, progress):
            self._fingerprint.check()
            return self._fit_at(lam)

    @abstractmethod
    def _fit_at(self, lam: float) -> ShrunkFit: ...

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    def table(self) -> pd.DataFrame:
        """One row per λ."""
        return frame(self._columns())

    def summary(self) -> Summary:
        """A report of a dozen λ along the path."""
        shown = np.unique(np.linspace(0, len(self.lams) - 1, min(len(self.lams), 12)).round())
        cells = {
            name: [number(value) for value in values[shown.astype(int)]]
            for name, values in self._columns().items()
        }
        caption = f"{len(shown)} of {len(self.lams)} values of λ ({rows_note(self._data)}):"
        title = heading(f"{self._title()} path", self._data)
        return Summary([title, Grid(caption, [], cells), self.stop_reason or ""])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Each coefficient, per standard deviation of its column, against λ."""
        from lsq.report.figures.shrinkage import coefficient_paths

        return coefficient_paths(self, ax)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.lams)} values of λ, {self.n_obs} rows>"


class RidgePath(Path):
    """With several responses, `coefs` is (lams × responses × p)."""

    edf: Floats
    _spectrum: Spectrum

    def __init__(self, spectrum: Spectrum, lams: Floats, *, defer: bool = False) -> None:
        super().__init__(spectrum.problem, lams)
        self._set(_spectrum=spectrum, edf=spectrum.edf(lams * spectrum.problem.per_lam[1]))
        if not defer or spectrum.right is not None:
            self._set(_coefficients=self._solve())

    def _solve(self) -> Coefficients:
        coefs = self._spectrum.coefficients(self.lams * self._problem.per_lam[1])
        return Coefficients.of(self._problem, coefs)

    @derived
    def _coefficients(self) -> Coefficients:
        """Cross-validation in the dual form leaves this pass over X until it is wanted."""
        self._fingerprint.check()
        return self._solve()

    @derived
    def coefs(self) -> Floats:
        """One row per λ, on the scale of X."""
        return self._by_lam(self._coefficients.coefs)

    def _fit_at(self, lam: float) -> RidgeFit:
        return RidgeFit(self._problem, lam, self._spectrum)

    def _title(self) -> str:
        return "Ridge"

    def _columns(self) -> dict[str, Any]:
        return {"lam": self.lams, "edf": self.edf}


class LassoPath(Path):
    """`coefs` is a SciPy sparse array, and `gaps` holds each solution's certificate."""

    gaps: Floats
    _tol: float

    def __init__(
        self, problem: Problem, lams: Floats, found: Solutions, tol: float, max_nonzero: int | None
    ) -> None:
        falling, rank = np.unique(-lams, return_inverse=True)
        solved = len(found.gaps)
        too_large = np.diff(found.coefs.indptr) > (np.inf if max_nonzero is None else max_nonzero)
        solved = int(np.argmax(too_large)) if too_large.any() else solved
        if solved < len(falling):
            reason = (
                f"Stopped before λ = {number(-falling[solved])}: more than "
                f"max_nonzero={max_nonzero} coefficients became nonzero."
            )
            if solved == 0:
                raise ValueError(f"no λ was solved. {reason} Raise max_nonzero or λ.")
            self._set(stop_reason=reason)
        super().__init__(problem, lams[rank < solved])
        rank = rank[rank < solved]
        in_order = np.array_equal(rank, np.arange(len(found.gaps)))
        coefficients = Coefficients.of(problem, found.coefs if in_order else found.coefs[rank])
        self._set(_coefficients=coefficients, gaps=found.gaps[rank], _tol=tol)

    @property
    def coefs(self) -> Any:
        """One row per λ, on the scale of X."""
        return self._coefficients.coefs.copy()

    @derived
    def n_nonzero(self) -> Any:
        """The size of the support at each λ."""
        return np.diff(self._coefficients.coefs.indptr)

    @derived
    def edf(self) -> Floats:
        """At each λ, the trace of the hat matrix on the support, intercept included."""
        if self._problem.per_lam[1] > 0:
            self._fingerprint.check()
        coefs = self._coefficients.coefs
        rows = (coefs[[k]].toarray()[0] for k in range(len(self.lams)))
        return np.array(
            [lasso_edf(self._problem, *pair) for pair in zip(rows, self.lams, strict=True)]
        )

    def _fit_at(self, lam: float) -> LassoFit:
        on_grid = np.flatnonzero(self.lams == lam)[:1]
        if on_grid.size:
            gap = float(self.gaps[on_grid[0]])
            return LassoFit(self._problem, self._coefficients.take(on_grid), lam, gap)
        return fit_lasso(self._problem, lam, self._tol)

    def _title(self) -> str:
        return lasso_title(self._problem.columns.penalty.l1_ratio or 0.0)

    def _columns(self) -> dict[str, Any]:
        return {"lam": self.lams, "nonzero": self.n_nonzero, "gap": self.gaps}


def fit_lasso(problem: Problem, lam: float, tol: float) -> LassoFit:
    (found,) = LassoSolver([problem]).solve(np.array([lam]), tol)
    return LassoFit(problem, Coefficients.of(problem, found.coefs), lam, float(found.gaps[0]))
