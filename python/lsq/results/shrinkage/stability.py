"""The result of `stability_selection`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Floats, Ints
from lsq.inputs.model_data import FitData
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described
from lsq.results.docstrings import RESULT
from lsq.runtime.docstrings import documented

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT


class Stability(Described):
    """How often the lasso picked each column, from `stability_selection`.

    Attributes
    ----------
    frequency : ndarray
        The share of half-samples that picked each column of X.
    support : ndarray
        The indices of the columns at `threshold` or above, most frequent first.
    expected_false : float
        A bound on the expected number of those that have no effect.
    q : int
        How many columns each half-sample picked.
    threshold : float
        The least `frequency` of a selected column.

    Examples
    --------
    >>> import lsq
    >>> found = lsq.stability_selection("lpsa ~ .", lsq.datasets.prostate(), q=2)
    >>> found.selected, round(found.expected_false, 2)
    (['lcavol'], 1.0)
    """

    frequency: Floats
    support: Ints
    expected_false: float
    q: int
    threshold: float

    def __init__(self, data: FitData, frequency: Floats, q: int, threshold: float, p: int) -> None:
        order = np.argsort(-frequency, kind="stable")
        self._set(_data=data, frequency=frequency, q=q, threshold=threshold)
        self._set(support=order[frequency[order] >= threshold])
        self._set(expected_false=q * q / ((2 * threshold - 1) * p))

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        names = self.names
        return [names[j] for j in self.support]

    def table(self) -> pd.DataFrame:
        """One row per column of X: frequency and selected."""
        columns = {"frequency": self.frequency, "selected": self.frequency >= self.threshold}
        return frame(columns, self.names)

    def summary(self) -> Summary:
        """A report of the selected columns, and the bound on false ones."""
        cells = {"Frequency": [f"{value:.2f}" for value in self.frequency[self.support]]}
        caption = (
            f"Picked among the first {self.q} in at least {self.threshold:.0%} of half-samples:"
        )
        return Summary(
            [
                heading("Stability selection", self._data),
                Grid(caption, self.selected, cells) if len(self.support) else f"{caption} none",
                f"Expected false selections: at most {number(self.expected_false, 3)}  "
                f"({rows_note(self._data)})",
            ]
        )

    @documented(RESULT)
    def plot(self, *, ax: AxesT | None = None) -> AxesT:
        """The most frequent columns against the threshold.

        Parameters
        ----------
        {ax}
        """
        from lsq.report.figures.shrinkage import selection_frequencies

        title = f"Stability selection: at most {self.expected_false:.2g} false expected"
        return selection_frequencies(self.frequency, self.names, self.threshold, title, ax)

    def __repr__(self) -> str:
        return f"<Stability: {len(self.support)} selected, at most {self.expected_false:.3g} false>"
