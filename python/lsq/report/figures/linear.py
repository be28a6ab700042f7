"""Plots of a least-squares fit."""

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
    label_points,
    new_figure,
    plain,
    scatter,
    thinned,
    trend,
)

if TYPE_CHECKING:
    from lsq.inputs.model_data import ModelData
    from lsq.results.inference.hypotheses import ConfidenceRegion
    from lsq.results.linear.fit import OLSFit

_LABELLED = 3


def diagnostic_panels(fit: OLSFit) -> Figure:
    influence = fit.influence()
    standardized = influence["standardized"].to_numpy()
    if np.isnan(standardized).all():
        raise ValueError("the fit has no residual variation to diagnose")
    figure, grid = new_figure(2, 2, (9, 7.2))
    residuals, root = fit._data.in_memory().weighted(fit.residuals), np.sqrt(np.abs(standardized))
    panels = [
        (grid[0, 0], "Residuals against fitted", "Fitted value", "Residual", fit.fitted, residuals),
        (
            grid[1, 0],
            "Scale-location",
            "Fitted value",
            "√|Standardised residual|",
            fit.fitted,
            root,
        ),
        (
            grid[1, 1],
            "Residuals against leverage",
            "Leverage",
            "Standardised residual",
            fit.leverage,
            standardized,
        ),
    ]
    for ax, title, x_label, y_label, x, y in panels:
        scatter(ax, x, y)
        trend(ax, x, y)
        ax.set(title=title, xlabel=x_label, ylabel=y_label)
        size = np.nan_to_num(influence["cooks_d"].to_numpy() if x is fit.leverage else np.abs(y))
        extreme = np.argpartition(size, -min(_LABELLED, len(size)))[-_LABELLED:]
        label_points(ax, x[extreme], y[extreme], influence.index[extreme].tolist())
        if y is not root:
            ax.axhline(0, color=FAINT, lw=0.8, ls=":")
    _normal_quantiles(grid[0, 1], standardized, influence.index)
    _cook_contours(grid[1, 1], fit.rank)
    return figure


def _normal_quantiles(ax: Axes, residuals: Floats, labels: Any) -> None:
    order = np.argsort(residuals)[: np.count_nonzero(~np.isnan(residuals))]
    n = len(order)
    shown, offset = thinned(n), 0.375 if n <= 10 else 0.5
    x, y = special.ndtri((shown + 1 - offset) / (n + 1 - 2 * offset)), residuals[order[shown]]
    scatter(ax, x, y)
    quartiles, normal = np.quantile(residuals[order], [0.25, 0.75]), special.ndtri([0.25, 0.75])
    ax.axline((normal[0], quartiles[0]), (normal[1], quartiles[1]), color=ACCENT, lw=1.2)
    extreme = np.argsort(np.abs(y))[-_LABELLED:]
    label_points(ax, x[extreme], y[extreme], labels[order[shown[extreme]]].tolist())
    ax.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel="Standardised residual")


def _cook_contours(ax: Axes, rank: int) -> None:
    """D = r²h/(rank (1 − h)), solved for the standardised residual r."""
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    h = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in ((0.5, "--"), (1, "-")):
        r = np.sqrt(distance * rank * (1 - h) / h)
        if r.min() < max(top, -bottom):
            ax.plot(h, r, color=FAINT, lw=0.9, ls=style, label=f"Cook's distance {distance}")
            ax.plot(h, -r, color=FAINT, lw=0.9, ls=style)
    ax.set(xlim=(0, right), ylim=(bottom, top))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=8, frameon=False, loc="lower left")


def single_predictor(data: ModelData) -> tuple[str, Floats]:
    """The name and the values of the one numeric variable that a model depends on."""
    if data.formula is None:
        if data.X.shape[1] == 1:
            return data.schema.names()[0], data.X.to_array()[:, 0]
    elif len(columns := data.schema.source_columns()) == 1 and columns[0] in data.table.columns:
        from lsq.inputs.frames import numeric_column

        values = numeric_column(data.table[columns[0]], columns[0])
        return columns[0], values[data.rows.positions()].astype(np.float64)
    raise ValueError("a fitted line needs a model of one numeric predictor")


def fitted_line(fit: Any, name: str, x: Floats, level: float, ax: Axes | None) -> Axes:
    data = fit._data
    grid = np.linspace(x.min(), x.max(), 300)
    new = grid if data.formula is None else {name: grid}
    ax = axes(ax)
    scatter(ax, x, data.y)
    for kind, alpha in (("prediction", 0.12), ("confidence", 0.3)):
        if kind == "confidence" or data.weights is None:
            band = fit.predict_interval(new, kind=kind, level=level)
            label = f"{100 * level:g}% {kind}"
            ax.fill_between(
                grid, band["lower"], band["upper"], color=ACCENT, alpha=alpha, lw=0, label=label
            )
    ax.plot(grid, band["fit"], color=ACCENT)
    ax.set(xlabel=plain(name), ylabel=plain(data.response_names[0]))
    rising = band["fit"].iloc[-1] > band["fit"].iloc[0]
    ax.legend(frameon=False, loc="upper left" if rising else "upper right")
    return ax


def ellipse(region: ConfidenceRegion, ax: Axes | None) -> Axes:
    boundary = region.boundary()
    ax = axes(ax, (5.2, 4.6))
    ax.fill(*boundary.T, color=INK, alpha=0.15, lw=0)
    ax.plot(*boundary.T, color=INK)
    ax.plot(*region.center, "o", color=ACCENT)
    x_name, y_name = map(plain, region.names)
    ax.set(xlabel=x_name, ylabel=y_name, title=f"{100 * region.level:g}% joint confidence region")
    return ax
