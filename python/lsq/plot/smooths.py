"""Plots of quadratic penalties and mixed models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq.linear.distributions import t_quantile
from lsq.plot.canvas import ACCENT, FAINT, INK, Axes, axes, new_figure, plain, scatter

if TYPE_CHECKING:
    import pandas as pd

    from lsq.quadratic.fit import QuadraticFit
    from lsq.quadratic.smooth_fit import GamFit

_MOST_LABELS = 40


def coefficient_band(fit: QuadraticFit, level: float, ax: Axes | None) -> Axes:
    ax, positions = axes(ax), np.arange(len(fit.coef))
    half = t_quantile(level, fit.df_resid) * fit.se[int(fit._data.intercept) :]
    ax.fill_between(positions, fit.coef - half, fit.coef + half, color=INK, alpha=0.2, lw=0)
    ax.plot(positions, fit.coef, ".-", color=INK)
    ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    if len(positions) <= _MOST_LABELS:
        ax.set_xticks(positions, [plain(name, 16) for name in fit.names], rotation=90)
    ax.set(xlabel="Column", ylabel=f"Coefficient, with {100 * level:g}% band")
    return ax


def _panels(count: int, ax: Axes | None, size: tuple[float, float]) -> list[Axes]:
    if ax is not None:
        if count > 1:
            raise ValueError(f"this plot has {count} panels, so it cannot go on one ax")
        return [ax]
    columns = min(count, 2 if count == 4 else 3)
    rows = -(-count // columns)
    grid = new_figure(rows, columns, (size[0] * columns, size[1] * rows))[1].ravel()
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
    panels = _panels(
        len(shown), ax, (3.8, max(3.2, 1 + 0.16 * most) if most <= _MOST_LABELS else 4)
    )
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
            panel.set_yticks(ranks, [plain(label, 20) for label in table.index[order]], fontsize=8)
        panel.set(xlabel=plain(column), ylabel=plain(group) + ("" if labelled else ", by rank"))
    return ax or panels[0].figure
