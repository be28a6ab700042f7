"""The result of a cross-validation, and the choice of λ from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described
from lsq.results.shrinkage.fits import ShrunkFit
from lsq.results.shrinkage.paths import Path

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Each extension takes the automatic grid this much lower.
_EXTENSION, _MOST_EXTENSIONS = 1e-2, 3


class Errors(NamedTuple):
    mse: Floats
    se: Floats
    unpredictable: int = 0  # rows left out of the mean; see `leave_one_out`
    by_fold: Any = None

    @classmethod
    def over_folds(cls, sums: Floats, weights: Floats) -> Errors:
        """From each fold's weighted sum of squared errors at each λ, and its total weight."""
        by_fold = sums / weights[:, None]
        mse = np.average(by_fold, axis=0, weights=weights)
        variance = np.average(np.square(by_fold - mse), axis=0, weights=weights)
        return cls(mse, np.sqrt(variance / (len(weights) - 1)), 0, by_fold)


def best_position(lams: Floats, mse: Floats) -> int:
    """Where the error is least. Of equal errors, the larger λ wins."""
    return int(np.lexsort((-lams, mse))[0])


def _still_falling(lams: Floats, mse: Floats) -> bool:
    """Whether the error is least at the smallest λ, and fell by 0.1% while λ halved."""
    earlier = mse[max(int(np.count_nonzero(lams >= 2 * lams[-1])) - 1, 0)]
    return bool(np.argmin(mse) == len(mse) - 1 and mse[-1] < 0.999 * earlier)


def search(
    evaluate: Callable[[Floats], tuple[Path, Errors]], lams: Floats, may_extend: bool
) -> tuple[Path, Errors]:
    """Evaluates a grid, and extends an automatic one while the error falls at its end."""
    path, errors = evaluate(lams)
    for attempt in range(_MOST_EXTENSIONS + 1):
        exact = errors.mse[-1] < 1e-12 * errors.mse[0]
        if not may_extend or path.stop_reason or exact or not _still_falling(lams, errors.mse):
            break
        if attempt == _MOST_EXTENSIONS:
            message = (
                f"the error is still falling at the smallest λ, {lams[-1]:.3g}; lower min_ratio"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            break
        step = lams[1] / lams[0]
        count = int(np.ceil(np.log(_EXTENSION) / np.log(step)))
        lams = np.append(lams, lams[-1] * step ** np.arange(1, count + 1))
        path, errors = evaluate(lams)
    return path, errors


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
    fold_mse: Any
    _method: str
    _unpredictable: int

    def __init__(self, path: Path, errors: Errors, method: str, folds: Ints | None) -> None:
        lams, (mse, se, unpredictable, by_fold) = path.lams, errors
        best = best_position(lams, mse)
        lam_min = float(lams[best])
        lam_1se = float(lams[mse <= mse[best] + se[best]].max())
        self._set(_data=path._data, path=path, lams=lams, mse=mse, mse_se=se, folds=folds)
        self._set(lam_min=lam_min, lam_1se=lam_1se, fit=path._fit_at(lam_min))
        self._set(_method=method, _unpredictable=unpredictable, fold_mse=by_fold)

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

        return error_curve(self, ax)

    def __repr__(self) -> str:
        return f"<CrossValidation: lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}>"
