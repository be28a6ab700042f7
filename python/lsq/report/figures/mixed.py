"""The caterpillar plot of random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq.report.figures.canvas import ACCENT, INK, MOST_LABELS, Axes, footnote, panels_on, plain

if TYPE_CHECKING:
    import pandas as pd

# More intervals than this would share rows of pixels.
_MOST_DRAWN = 400


def caterpillar(
    effects: dict[str, pd.DataFrame], half_widths: dict[str, pd.DataFrame], ax: Axes | None
) -> Any:
    """Each grouping's levels, sorted by their first effect."""
    shown = [(group, column) for group, table in effects.items() for column in table.columns]
    most = max(len(table) for table in effects.values())
    height = max(3.2, 1 + 0.16 * most) if most <= MOST_LABELS else 4
    panels = panels_on(len(shown), ax, (4, height))
    for panel, (group, column) in zip(panels, shown, strict=True):
        table = effects[group]
        labelled = len(table) <= MOST_LABELS
        ranks = np.linspace(0, len(table) - 1, min(len(table), _MOST_DRAWN)).round().astype(int)
        order = np.argsort(table.iloc[:, 0].to_numpy(), kind="stable")[ranks]
        modes = table[column].to_numpy()[order]
        half = half_widths[group][column].to_numpy()[order]
        panel.hlines(
            ranks, modes - half, modes + half, color=INK, lw=1, alpha=1 if labelled else 0.25
        )
        panel.plot(modes, ranks, "o", color=INK, ms=4 if labelled else 1.5)
        panel.axvline(0, color=ACCENT, lw=0.8)
        if labelled:
            panel.tick_params(axis="y", labelsize=8)
            panel.set_yticks(ranks, [plain(label, 20) for label in table.index[order]])
        panel.set(xlabel=plain(column), ylabel=plain(group) + ("" if labelled else ", by rank"))
        if len(ranks) < len(table):
            footnote(panel, f"{len(ranks)} of {len(table):,} levels, at even ranks")
    return ax or panels[0].figure
