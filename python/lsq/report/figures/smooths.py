"""Plots of quadratic penalties."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq.report.figures.canvas import (
    ACCENT,
    FAINT,
    INK,
    MOST_LABELS,
    Axes,
    Margins,
    axes,
    panels_on,
    plain,
    room_for,
    scatter,
)
from lsq.results.inference.distributions import t_quantile

if TYPE_CHECKING:
    from lsq.results.quadratic.fit import QuadraticFit
    from lsq.results.quadratic.smooth_fit import GamFit


def coefficient_band(fit: QuadraticFit, level: float, ax: Axes | None) -> Axes:
    positions = np.arange(len(fit.coef))
    labels = [plain(name, 16) for name in fit.names] if len(positions) <= MOST_LABELS else []
    bottom = 0.4 + max(room_for(labels), 0.15)
    ax = axes(ax, (6.4, 3.8 + bottom), Margins(bottom=bottom))
    half = t_quantile(level, fit.df_resid) * fit.se[int(fit._data.intercept) :]
    ax.fill_between(positions, fit.coef - half, fit.coef + half, color=INK, alpha=0.2, lw=0)
    ax.plot(positions, fit.coef, ".-", color=INK)
    ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    if labels:
        ax.tick_params(axis="x", labelsize=8, rotation=90, bottom=False)
        ax.set_xticks(positions, labels)
    ax.set(xlabel="Column", ylabel=f"Coefficient, with {100 * level:g}% band")
    return ax


def smooth_panels(fit: GamFit, level: float, ax: Axes | None) -> Any:
    panels = panels_on(len(fit._smooths), ax, (4.2, 3.4))
    for k, (panel, smooth, edf) in enumerate(
        zip(panels, fit._smooths, fit.smooths.edf, strict=True)
    ):
        partial = fit._term_times(k, smooth.z, fit._estimate.mean) + fit.residuals
        scatter(panel, smooth.z, partial, size=9)
        grid = np.linspace(smooth.z.min(), smooth.z.max(), 300)
        band = fit.smooth_interval(smooth.name, grid, level=level)
        panel.fill_between(grid, band["lower"], band["upper"], color=ACCENT, alpha=0.3, lw=0)
        panel.plot(grid, band["fit"], color=ACCENT)
        panel.set(xlabel=plain(smooth.variable), ylabel=f"{plain(smooth.name)}, {edf:.1f} df")
    return ax or panels[0].figure
