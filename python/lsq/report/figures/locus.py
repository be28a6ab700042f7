"""The plot of a fine-mapped locus."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq._types import Floats, Ints
from lsq.report.figures import canvas
from lsq.report.figures.canvas import Figure, plain

# Okabe and Ito's colours, less black and yellow. Markers tell sets apart once those repeat.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "oDs^"
_MOST_VECTOR_POINTS = 5000


def _abscissa(table: Any, numbers: Ints) -> tuple[Floats, str]:
    """Positions, if all the variants have one on the same chromosome; otherwise their order."""
    if {"chrom", "pos"} <= set(table) and table["chrom"].nunique() == 1:
        positions = table["pos"].to_numpy(float, na_value=np.nan)
        if (positions > 0).all():
            unit, size = ("Mb", 1e6) if positions.max() >= 1e6 else ("bp", 1)
            return positions / size, f"Chromosome {plain(table['chrom'].iloc[0])} ({unit})"
    return numbers.astype(float), "Variant, in order"


def locus_plot(table: Any, used: Ints, sets: list[Ints]) -> Figure:
    """Draws the rows `used` of the table. `sets` hold positions in `used`, the likeliest first."""
    drawn = np.isin(np.arange(len(table)), used)
    table = table.iloc[used]
    figure, grid = canvas.new_figure(2, 1, (8.4, 5.2))
    top, bottom = grid[:, 0]
    top.sharex(bottom)
    x, label = _abscissa(table, used)
    for ax, name in ((top, "neg_log10_p"), (bottom, "pip")):
        y = table[name].to_numpy()
        ax.plot(x, y, ".", color="#b4b4b4", ms=5, mew=0, rasterized=len(x) > _MOST_VECTOR_POINTS)
        for k, members in reversed(list(enumerate(sets))):
            others = f" + {len(members) - 1}" if len(members) > 1 else ""
            ax.plot(
                x[members],
                y[members],
                _MARKERS[k // len(_COLOURS) % len(_MARKERS)],
                color=_COLOURS[k % len(_COLOURS)],
                ms=6,
                mec="white",
                mew=0.4,
                label=f"{k + 1}: {plain(table['id'].iloc[members[0]], 24)}{others}",
            )
    top.set(ylabel="−log₁₀ p")
    top.tick_params(labelbottom=False)
    bottom.set(xlabel=label, ylabel="Inclusion probability", ylim=(-0.04, 1.04))
    bottom.ticklabel_format(axis="x", style="plain", useOffset=False)
    canvas.note_undrawn(bottom, drawn, "variants", "which the fit left out")
    if sets:
        handles = top.get_legend_handles_labels()[0][::-1]
        figure.legend(
            handles=handles, title="Credible sets", loc="outside right upper", frameon=False
        )
    return figure
