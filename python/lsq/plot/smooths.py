"""Plots of quadratic penalties and mixed models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq.linear.distributions import t_quantile
from lsq.plot.canvas import (
    ACCENT,
    FAINT,
    INK,
    USUAL,
    Axes,
    Margins,
    axes,
    new_figure,
    plain,
    room_for,
    scatter,
)

if TYPE_CHECKING:
    import pandas as pd

    from lsq.quadratic.fit import QuadraticFit
    from lsq.quadratic.smooth_fit import GamFit

_MOST_LABELS = 40


def coefficient_band(fit: QuadraticFit, level: float, ax: Axes | None) -> Axes:
    positions = np.arange(len(fit.coef))
    labels = [plain(name, 16) for name in fit.names] if len(positions) <= _MOST_LABELS else []
    bottom = 0.4 + max(room_for(labels), 0.15)
    ax = axes(ax, (6.4, 3.8 + bottom), Margins(bottom=bottom))
    half = t_quantile(level, fit.df_resid) * fit.se[int(fit._data.intercept) :]
    ax.fill_between(positions, fit.coef - half, fit.coef + half, color=INK, alpha=0.2, lw=0)
    ax.plot(positions, fit.coef, ".-", color=INK)
    ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    if labels:
        ax.tick_params(axis="x", labelsize=8, rotation=90)
        ax.set_xticks(positions, labels)
    ax.set(xlabel="Column", ylabel=f"Coefficient, with {100 * level:g}% band")
    return ax


def _panels(
    count: int, ax: Axes | None, size: tuple[float, float], margins: Margins = USUAL
) -> list[Axes]:
    if ax is not None:
        if count > 1:
            raise ValueError(f"this plot has {count} panels, so it cannot go on one ax")
        return [ax]
    columns = min(count, 2 if count == 4 else 3)
    rows = -(-count // columns)
    grid = new_figure(rows, columns, (size[0] * columns, size[1] * rows), margins)[1].ravel()
    for unused in grid[count:]:
        unused.remove()
    return list(grid[:count])


def smooth_panels(fit: GamFit, level: float, ax: Axes | None) -> Any:
    panels = _panels(len(fit._smooths), ax, (4.2, 3.4))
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


def caterpillar(
    effects: dict[str, pd.DataFrame], sds: dict[str, pd.DataFrame], level: float, ax: Axes | None
) -> Any:
    """Each grouping's levels, sorted by their first effect."""
    shown = [(group, column) for group, table in effects.items() for column in table.columns]
    most = max(len(table) for table in effects.values())
    levels = (
        plain(v, 20)
        for table in effects.values()
        if len(table) <= _MOST_LABELS
        for v in table.index
    )
    left = max(0.45 + room_for(levels), USUAL.left)
    height = max(3.2, 1 + 0.16 * most) if most <= _MOST_LABELS else 4
    panels = _panels(len(shown), ax, (3 + left, height), Margins(left=left, top=0.2))
    for panel, (group, column) in zip(panels, shown, strict=True):
        table = effects[group]
        labelled = len(table) <= _MOST_LABELS
        ranks = np.linspace(0, len(table) - 1, min(len(table), 400)).round().astype(int)
        order = np.argsort(table.iloc[:, 0].to_numpy(), kind="stable")[ranks]
        modes = table[column].to_numpy()[order]
        half = t_quantile(level, np.inf) * sds[group][column].to_numpy()[order]
        panel.hlines(
            ranks, modes - half, modes + half, color=INK, lw=1, alpha=1 if labelled else 0.25
        )
        panel.plot(modes, ranks, "o", color=INK, ms=4 if labelled else 1.5)
        panel.axvline(0, color=ACCENT, lw=0.8)
        if labelled:
            panel.tick_params(axis="y", labelsize=8)
            panel.set_yticks(ranks, [plain(label, 20) for label in table.index[order]])
        panel.set(xlabel=plain(column), ylabel=plain(group) + ("" if labelled else ", by rank"))
    return ax or panels[0].figure
