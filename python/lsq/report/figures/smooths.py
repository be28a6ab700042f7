"""Plots of quadratic penalties."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.report.figures import canvas
from lsq.report.figures.canvas import ACCENT, FAINT, INK, Axes, plain

# Residuals that span more than this many heights of a smooth's band would flatten it. Then only
# those within one height of the band are drawn.
_WIDEST_RESIDUALS = 5


def coefficient_band(
    names: list[str], coefs: Floats, half_width: Floats, level: float, ax: canvas.AxesT | None
) -> canvas.AxesT:
    positions = np.arange(len(coefs))
    ax = canvas.axes(ax, (6.4, 4.8))
    ax.fill_between(positions, coefs - half_width, coefs + half_width, color=INK, alpha=0.2, lw=0)
    ax.plot(positions, coefs, ".-", color=INK)
    ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    if len(names) <= canvas.MOST_LABELS:
        ax.tick_params(axis="x", labelsize=8, rotation=90, bottom=False)
        ax.set_xticks(positions, [plain(name, 16) for name in names])
    ax.set(xlabel="Column", ylabel=f"Coefficient, with {100 * level:g}% band")
    return ax


class SmoothPanel(NamedTuple):
    variable: str
    edf: float
    z: Floats
    partial_residuals: Floats
    grid: Floats
    band: Any  # the columns fit, lower and upper, along the grid


def smooth_panels(smooths: list[SmoothPanel], ax: Axes | None) -> Any:
    panels = canvas.panels_on(len(smooths), ax, (4.2, 3.4))
    for panel, (variable, edf, z, partial, grid, band) in zip(panels, smooths, strict=True):
        low, high = band["lower"].min(), band["upper"].max()
        flattened = 0 < _WIDEST_RESIDUALS * (high - low) < np.ptp(partial)
        margin = high - low if flattened else np.inf
        near = (partial >= low - margin) & (partial <= high + margin)
        canvas.scatter(panel, z[near], partial[near], size=9)
        canvas.note_undrawn(panel, near, "residuals", "off the scale")
        panel.fill_between(grid, band["lower"], band["upper"], color=ACCENT, alpha=0.3, lw=0)
        panel.plot(grid, band["fit"], color=ACCENT)
        panel.set(xlabel=plain(variable), ylabel=f"s({plain(variable)}), {edf:.1f} df")
    return ax or panels[0].figure
