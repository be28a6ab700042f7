"""The result of a cross-validation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described
from lsq.results.shrinkage.fits import ShrunkFit
from lsq.results.shrinkage.paths import Path
from lsq.solvers.shrinkage.folds import HeldOutErrors

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class CrossValidation(Described):
    """The held-out error `mse` and its standard error `mse_se` at each of `lams`.

    `lam_min` has the least error, and `fit` is the full data's fit there. `lam_1se` is the largest
    λ within one standard error of it. Where there are folds, `folds` gives each row's, and
    `fold_mse` has one row of errors for each.
    """

    lams: Floats
    mse: Floats
    mse_se: Floats
    lam_min: float
    lam_1se: float
    path: Path
    fit: ShrunkFit
    folds: Ints | None
    fold_mse: Floats | None
    _method: str
    _unpredictable: int

    def __init__(
        self, path: Path, fit: ShrunkFit, errors: HeldOutErrors, method: str, folds: Ints | None
    ) -> None:
        self._set(_data=path._data, path=path, fit=fit, lams=path.lams, folds=folds)
        self._set(mse=errors.mean, mse_se=errors.se, fold_mse=errors.by_fold)
        best = errors.best(path.lams)
        within_one_se = errors.mean <= errors.mean[best] + errors.se[best]
        self._set(lam_min=fit.lam, lam_1se=float(path.lams[within_one_se].max()))
        self._set(_method=method, _unpredictable=errors.n_unpredictable)

    @property
    def at_edge(self) -> bool:
        """Whether `lam_min` is the smallest or the largest λ that was tried."""
        return self.lam_min in (self.lams.min(), self.lams.max())

    def predict(self, new: Data, *, covariates: Data = None) -> Floats:
        """Predictions of `fit`."""
        return self.fit.predict(new, covariates=covariates)

    def table(self) -> pd.DataFrame:
        """One row per λ."""
        return frame({**self.path._columns(), "mse": self.mse, "mse_se": self.mse_se})

    def summary(self) -> Summary:
        """A report of the fits at `lam_min` and `lam_1se`."""
        rows = [int(np.argmax(self.lams == lam)) for lam in (self.lam_min, self.lam_1se)]
        columns = {**self.path._columns(), "mse": self.mse, "mse_se": self.mse_se}
        cells = {
            name: [number(value) for value in values[rows]] for name, values in columns.items()
        }
        notes = [self.path.stop_reason or ""]
        if self.at_edge:
            side = "largest" if self.lam_min == self.lams.max() else "smallest"
            notes.append(f"The best λ is the {side} that was tried, at the edge of the grid.")
        if self._unpredictable:
            notes.append(
                f"{self._unpredictable} rows that the others cannot predict are not counted."
            )
        caption = f"{self._method} over {len(self.lams)} values of λ ({rows_note(self._data)}):"
        title = heading(self.path._title(), self._data)
        return Summary([title, Grid(caption, ["lam_min", "lam_1se"], cells), *notes])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The error with one standard error either side, against λ."""
        from lsq.report.figures.shrinkage import error_curve

        marks = {"lam_min": self.lam_min, "lam_1se": self.lam_1se}
        return error_curve(self.lams, self.mse, self.mse_se, marks, self._method, ax)

    def __repr__(self) -> str:
        return f"<CrossValidation: lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}>"
