"""The scatterplot matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.frames import column_at, is_frame, pandas_column, read_matrix, select_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 20


def pairs(frame: Data) -> Figure:
    """Scatterplots below the diagonal, histograms on it and correlations above it.

    Parameters
    ----------
    frame : frame or matrix
        Columns that are not numeric are left out. Each panel uses the rows that have both values.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    ValueError
        Unless there are 2 to 20 numeric columns.

    Examples
    --------
    >>> import lsq
    >>> len(pairs(lsq.datasets.cats()).axes)
    4
    """
    from lsq.report.figures import canvas

    if is_frame(frame):
        kinds = [
            pandas_column(column_at(frame.head(1), j)).dtype.kind for j in range(frame.shape[1])
        ]
        frame = select_columns(frame, [j for j, kind in enumerate(kinds) if kind in "fiub"])
    storage, names, _ = read_matrix(frame, "frame")
    count = storage.shape[1]
    if not 2 <= count <= _MOST_COLUMNS:
        raise ValueError(f"pairs draws 2 to {_MOST_COLUMNS} numeric columns, but frame has {count}")
    values = storage.to_array()
    present = np.isfinite(values)
    names = names or [f"x{j}" for j in range(count)]
    side = min(1.3 * count + 1.5, 14)
    figure, grid = canvas.new_figure(count, count, (side, side))
    for i, j in np.ndindex(count, count):
        ax = grid[i, j]
        both = present[:, i] & present[:, j]
        x, y = (values[:, k] if both.all() else values[both, k] for k in (j, i))
        if i > j:
            canvas.scatter(ax, x, y, size=8, bins=60)
        elif i == j and len(x):
            bins, low, high = canvas.bin_numbers(x, 20)
            heights = np.bincount(bins, minlength=20)
            ax.stairs(heights, np.linspace(low, high, 21), fill=True, color=canvas.INK, alpha=0.6)
        elif i < j:
            r = _correlation(x, y)
            size = 8 + 10 * abs(np.nan_to_num(r))
            text = "NA" if np.isnan(r) else f"{r:.3f}"
            ax.text(0.5, 0.5, text, ha="center", va="center", size=size, transform=ax.transAxes)
        ax.tick_params(labelsize=7)
        ax.locator_params(nbins=3, min_n_ticks=2)
        if i == count - 1:
            ax.set_xlabel(canvas.plain(names[j], 18))
        else:
            ax.set_xticks([])
        if j == 0:
            ax.set_ylabel(canvas.plain(names[i], 18))
        if j > 0 or i == 0:
            ax.set_yticks([])
    if incomplete := np.count_nonzero(~present.all(axis=1)):
        note = f"Not in every panel: {incomplete:,} of {len(values):,} rows, which lack a value"
        figure.supxlabel(note, fontsize=8)
    return figure


def _correlation(x: Floats, y: Floats) -> float:
    if len(x) < 2:
        return np.nan
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / (np.sqrt(x @ x) * np.sqrt(y @ y) or np.nan))
