"""The result of a cross-validation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described
from lsq.results.docstrings import RESULT
from lsq.results.shrinkage.fits import ShrunkFit
from lsq.results.shrinkage.paths import FitT, Path
from lsq.runtime.docstrings import documented
from lsq.solvers.shrinkage.folds import HeldOutErrors

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT

PathT = TypeVar("PathT", bound=Path[ShrunkFit], covariant=True)


@documented(RESULT)
class CrossValidation(Described, Generic[PathT, FitT]):
    """The held-out error at each λ, and the fit at the best, from `ridge_cv` or `lasso_cv`.

    Attributes
    ----------
    {lams}
    deviance, deviance_se : ndarray
        The mean held-out deviance at each λ, and its standard error. For least squares that is the
        squared error, and they are also named `mse` and `mse_se`.
    lam_min : float
        The λ with the least error.
    lam_1se : float
        The largest λ whose error is within one standard error of the least.
    path : RidgePath or LassoPath
        The full data's coefficients at each λ.
    fit : RidgeFit or LassoFit
        The full data's fit at `lam_min`.
    folds : ndarray or None
        Each row's fold, where there are folds.
    fold_deviance : ndarray or None
        One row of errors for each fold, where there are folds.

    Examples
    --------
    >>> import lsq
    >>> cv = lsq.lasso_cv("lpsa ~ .", lsq.datasets.prostate())
    >>> cv.path.at(cv.lam_1se).selected
    ['lcavol', 'lweight', 'svi']
    """

    lams: Floats
    deviance: Floats
    deviance_se: Floats
    lam_min: float
    lam_1se: float
    path: PathT
    fit: FitT
    folds: Ints | None
    fold_deviance: Floats | None
    _method: str
    _unpredictable: int

    def __init__(
        self, path: PathT, fit: FitT, errors: HeldOutErrors, method: str, folds: Ints | None
    ) -> None:
        self._set(_data=path._data, path=path, fit=fit, lams=path.lams, folds=folds)
        self._set(deviance=errors.mean, deviance_se=errors.se, fold_deviance=errors.by_fold)
        best = errors.best(path.lams)
        within_one_se = errors.mean <= errors.mean[best] + errors.se[best]
        self._set(lam_min=fit.lam, lam_1se=float(path.lams[within_one_se].max()))
        self._set(_method=method, _unpredictable=errors.n_unpredictable)

    def _require_squared_error(self, name: str) -> None:
        if self.fit.family != "gaussian":
            other = name.replace("mse", "deviance")
            raise AttributeError(f'family="{self.fit.family}" has no {name}; read {other}')

    @property
    def mse(self) -> Floats:
        """For least squares, the mean squared error at each λ."""
        self._require_squared_error("mse")
        return self.deviance

    @property
    def mse_se(self) -> Floats:
        """The standard error of `mse`."""
        self._require_squared_error("mse_se")
        return self.deviance_se

    @property
    def fold_mse(self) -> Floats | None:
        """One row of `mse` for each fold, if there are folds."""
        self._require_squared_error("fold_mse")
        return self.fold_deviance

    @property
    def at_edge(self) -> bool:
        """Whether `lam_min` is the smallest or the largest λ that was tried."""
        return self.lam_min in (self.lams.min(), self.lams.max())

    @documented(RESULT)
    def predict(self, new: Data, *, covariates: Data = None, scale: str = "response") -> Floats:
        """Predictions of `fit`.

        Parameters
        ----------
        {new, covariates, scale}
        """
        return self.fit.predict(new, covariates=covariates, scale=scale)

    def _columns(self) -> dict[str, Any]:
        name = "mse" if self.fit.family == "gaussian" else "deviance"
        return {**self.path._columns(), name: self.deviance, f"{name}_se": self.deviance_se}

    def table(self) -> pd.DataFrame:
        """One row per λ."""
        return frame(self._columns())

    def summary(self) -> Summary:
        """A report of the fits at `lam_min` and `lam_1se`."""
        rows = [int(np.argmax(self.lams == lam)) for lam in (self.lam_min, self.lam_1se)]
        columns = self._columns()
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
        title = heading(self.path._training.title(self.path._title()), self._data)
        return Summary([title, Grid(caption, ["lam_min", "lam_1se"], cells), *notes])

    @documented(RESULT)
    def plot(self, *, ax: AxesT | None = None) -> AxesT:
        """The error with one standard error either side, against λ.

        Parameters
        ----------
        {ax}
        """
        from lsq.report.figures.shrinkage import error_curve

        marks = {"lam_min": self.lam_min, "lam_1se": self.lam_1se}
        loss = "squared error" if self.fit.family == "gaussian" else "deviance"
        return error_curve(
            self.lams, self.deviance, self.deviance_se, marks, self._method, loss, ax
        )

    def __repr__(self) -> str:
        return f"<CrossValidation: lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}>"
