"""Plots of paths, cross-validation and stability selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Floats
from lsq.report.figures.canvas import ACCENT, FAINT, INK, Axes, axes, footnote, legend_above, plain

if TYPE_CHECKING:
    from lsq.report.figures.canvas import AxesT

_MOST_LINES = 300
_MOST_NAMED = 10


def _lambda_axis(ax: Axes, lams: Floats) -> None:
    """Logarithmic, with λ falling to the right so that the model grows."""
    positive = lams[lams > 0]
    if len(positive) == len(lams):
        ax.set_xscale("log")
        if positive.max() > 30 * positive.min():  # then the decades alone label the axis
            ax.minorticks_off()
            ax.xaxis.set_major_formatter("{x:g}")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
        ax.set_xlim(-0.1 * positive.min(), 1.2 * positive.max())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("λ")


def coefficient_paths(
    lams: Floats, coefs: Floats, names: list[str], title: str, ax: AxesT | None
) -> AxesT:
    """`coefs` is columns × λ."""
    order = np.argsort(lams)
    sizes = np.maximum(coefs.max(axis=1), -coefs.min(axis=1))
    shown = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_LINES)]
    named, others = np.split(coefs[shown][:, order], [_MOST_NAMED])
    ax = axes(ax, (7.4, 4.4))
    # One line with gaps draws much faster than many.
    gapped = np.column_stack([others, np.full(len(others), np.nan)]).ravel()
    gapped_lams = np.tile(np.append(lams[order], np.nan), len(others))
    ax.plot(gapped_lams, gapped, color=FAINT, lw=0.5, alpha=0.5)
    handles = ax.plot(lams[order], named.T, lw=1.5)
    if len(shown):
        labels = [plain(names[j], 24) for j in shown[:_MOST_NAMED]]
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        ax.legend(handles, labels, fontsize=8, frameon=False, **beside)
    ax.axhline(0, color="black", lw=0.6)
    _lambda_axis(ax, lams)
    cut = f": the {len(shown)} largest" if np.count_nonzero(sizes) > len(shown) else ""
    ax.set(ylabel="Coefficient per standard deviation", title=f"{title} path{cut}")
    return ax


def error_curve(
    lams: Floats,
    error: Floats,
    se: Floats,
    marks: dict[str, float],
    title: str,
    loss: str,
    ax: AxesT | None,
) -> AxesT:
    ax = axes(ax)
    lams, error, se = np.array([lams, error, se])[:, np.argsort(lams)]
    ax.fill_between(lams, error - se, error + se, color=INK, alpha=0.18, lw=0)
    ax.plot(lams, error, ".-", color=INK, ms=4, lw=1)
    for (name, lam), style in zip(marks.items(), ("-", "--"), strict=True):
        ax.axvline(lam, color=ACCENT, lw=1, ls=style, label=f"{name} = {lam:.3g}")
    _lambda_axis(ax, lams)
    ax.set(ylabel=f"Held-out mean {loss}", title=title)
    legend_above(ax)
    return ax


def selection_frequencies(
    frequency: Floats, names: list[str], threshold: float, title: str, ax: AxesT | None
) -> AxesT:
    """The selected columns and ten more, but from 20 to 60 in all."""
    count = np.clip(np.count_nonzero(frequency >= threshold) + 10, 20, 60)
    shown = np.argsort(-frequency, kind="stable")[: min(count, np.count_nonzero(frequency))]
    positions = np.arange(len(shown))
    ax = axes(ax, (6.6, 1.5 + 0.2 * len(shown)))
    ax.barh(positions, frequency[shown], color=np.where(frequency[shown] >= threshold, INK, FAINT))
    ax.tick_params(axis="y", labelsize=8, left=False)
    ax.set_yticks(positions, [plain(names[j], 24) for j in shown])
    ax.axvline(threshold, color=ACCENT, ls="--", lw=1)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel="Share of half-samples", title=title)
    if hidden := np.count_nonzero(frequency) - len(shown):
        footnote(ax, f"Not drawn: {hidden:,} more that were chosen no more often")
    return ax
