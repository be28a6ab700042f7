"""Plots of a linear or generalised linear fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.report.figures.canvas import (
    ACCENT,
    FAINT,
    INK,
    Axes,
    Figure,
    axes,
    legend_above,
    new_figure,
    note_undrawn,
    plain,
    scatter,
    thinned,
    trend,
)
from lsq.report.figures.labels import PointLabels

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT

_LABELLED = 3  # extreme points in each panel, as in R
_MOST_AVOIDED = 500  # among more points than this, a label might find no free place


def diagnostic_panels(
    fitted: Floats,
    residuals: Floats,
    influence: pd.DataFrame,
    rank: int,
    quantile_residuals: Floats | None = None,
) -> Figure:
    """`influence` has the columns standardized, leverage and cooks_d, and labels the rows.

    A generalised model gives η as `fitted`, and `quantile_residuals` for the two panels that need
    residuals to be normal.
    """
    standardized, leverage, cooks_d = (
        influence[["standardized", "leverage", "cooks_d"]].to_numpy().T
    )
    figure, ((first, second), (third, fourth)) = new_figure(2, 2, (9, 7.2))

    def draw(ax: Axes, x: Floats, y: Floats, sizes: Floats) -> None:
        scatter(ax, x, y)
        trend(ax, x, y)
        _label_extremes(ax, x, y, sizes, influence.index)

    draw(first, fitted, residuals, np.abs(residuals))
    first.set(title="Residuals against fitted", xlabel="Fitted value", ylabel="Residual")
    normal = standardized if quantile_residuals is None else quantile_residuals
    _normal_quantiles(second, normal, influence.index)
    draw(third, fitted, np.sqrt(np.abs(normal)), np.abs(normal))
    third.set(title="Scale-location", xlabel="Fitted value", ylabel="√|Standardised residual|")
    draw(fourth, leverage, standardized, cooks_d)
    fourth.set(
        title="Residuals against leverage", xlabel="Leverage", ylabel="Standardised residual"
    )
    if quantile_residuals is not None:
        first.set(xlabel="Linear predictor", ylabel="Pearson residual")
        second.set(ylabel="Quantile residual")
        third.set(xlabel="Linear predictor", ylabel="√|Quantile residual|")
        fourth.set(ylabel="Standardised Pearson residual")
    for ax in (first, fourth):
        ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    _cook_contours(fourth, rank)
    return figure


def residual_panels(fitted: Floats, scaled: Floats, labels: Any) -> Figure:
    """For a model whose rows have no leverage of their own."""
    figure, ((first, second, third),) = new_figure(1, 3, (12, 3.8))
    for ax, y in ((first, scaled), (third, np.sqrt(np.abs(scaled)))):
        scatter(ax, fitted, y)
        trend(ax, fitted, y)
    first.axhline(0, color=FAINT, lw=0.8, ls=":")
    first.set(title="Residuals against fitted", xlabel="Fitted value", ylabel="Scaled residual")
    _normal_quantiles(second, scaled, labels)
    second.set(ylabel="Scaled residual")
    third.set(title="Scale-location", xlabel="Fitted value", ylabel="√|Scaled residual|")
    return figure


def _label_extremes(ax: Axes, x: Floats, y: Floats, sizes: Floats, labels: Any) -> None:
    """Marks and names the points with the largest `sizes`."""
    extreme = np.argpartition(np.nan_to_num(sizes), -min(_LABELLED, len(x)))[-_LABELLED:][::-1]
    extreme = extreme[np.isfinite(x[extreme] + y[extreme])]
    points = np.column_stack([x[extreme], y[extreme]])
    avoided = np.column_stack([x, y]) if len(x) <= _MOST_AVOIDED else points
    ax.plot(*points.T, "o", color=INK, ms=3)
    PointLabels(ax, points, [plain(label, 20) for label in labels[extreme]], avoided)


def _normal_quantiles(ax: Axes, residuals: Floats, labels: Any) -> None:
    order = np.argsort(residuals)[: np.count_nonzero(~np.isnan(residuals))]
    n = len(order)
    shown = thinned(n)
    offset = 0.375 if n <= 10 else 0.5  # R's plotting positions
    x = special.ndtri((shown + 1 - offset) / (n + 1 - 2 * offset))
    y = residuals[order[shown]]
    scatter(ax, x, y)
    quartiles = np.quantile(residuals[order], [0.25, 0.75])
    normal = special.ndtri([0.25, 0.75])
    ax.axline((normal[0], quartiles[0]), (normal[1], quartiles[1]), color=ACCENT, lw=1.2)
    note_undrawn(ax, ~np.isnan(residuals), "points", "which are undefined")
    _label_extremes(ax, x, y, np.abs(y), labels[order[shown]])
    ax.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel="Standardised residual")


def _cook_contours(ax: Axes, rank: int) -> None:
    """D = r²h/(rank (1 − h)), solved for the standardised residual r."""
    right = ax.get_xlim()[1]
    bottom, top = ax.get_ylim()
    h = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in ((0.5, "--"), (1, "-")):
        r = np.sqrt(distance * rank * (1 - h) / h)
        if r.min() < max(top, -bottom):
            ax.plot(h, r, color=FAINT, lw=0.9, ls=style, label=f"Cook's distance {distance}")
            ax.plot(h, -r, color=FAINT, lw=0.9, ls=style)
    ax.set(xlim=(0, right), ylim=(bottom, top))
    legend_above(ax)


def fitted_line(
    points: tuple[Floats, Floats],
    grid: Floats,
    bands: dict[str, pd.DataFrame],
    level: float,
    names: tuple[str, str],
    ax: AxesT | None,
) -> AxesT:
    """Each of `bands` has the columns fit, lower and upper, along the `grid`."""
    ax = axes(ax)
    x, y = points
    limits = _limits_without_outliers(x, y, grid, bands["confidence"])
    near = np.full(len(y), True) if limits is None else (y >= limits[0]) & (y <= limits[1])
    scatter(ax, x[near], y[near])
    note_undrawn(ax, near, "points", "off the scale")
    for kind, band in bands.items():
        alpha = 0.3 if kind == "confidence" else 0.12
        label = f"{100 * level:g}% {kind}"
        ax.fill_between(
            grid, band["lower"], band["upper"], color=ACCENT, alpha=alpha, lw=0, label=label
        )
    ax.plot(grid, bands["confidence"]["fit"].to_numpy(), color=ACCENT)
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    if limits is not None:
        ax.set_ylim(limits)
    legend_above(ax)
    return ax


def _limits_without_outliers(
    x: Floats, y: Floats, grid: Floats, band: pd.DataFrame
) -> tuple[float, float] | None:
    """The range of the band and the other points, if a few outliers would flatten them by half."""
    residuals = y - np.interp(x, grid, band["fit"])
    first, third = np.quantile(residuals, [0.25, 0.75])
    reach = 3 * (third - first)  # Tukey's outer fences
    usual = y[(residuals >= first - reach) & (residuals <= third + reach)]
    low = min(usual.min(), band["lower"].min())
    high = max(usual.max(), band["upper"].max())
    if len(usual) < 0.9 * len(y) or not 0 < 2 * (high - low) < np.ptp(y):
        return None
    margin = 0.05 * (high - low)
    return low - margin, high + margin


def ellipse(
    boundary: Floats, center: Floats, names: list[str], level: float, ax: AxesT | None
) -> AxesT:
    ax = axes(ax, (5.2, 4.6))
    ax.fill(*boundary.T, color=INK, alpha=0.15, lw=0)
    ax.plot(*boundary.T, color=INK)
    ax.plot(*center, "o", color=ACCENT)
    x_name, y_name = map(plain, names)
    ax.set(xlabel=x_name, ylabel=y_name, title=f"{100 * level:g}% joint confidence region")
    return ax
