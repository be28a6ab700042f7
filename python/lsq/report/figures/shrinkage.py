"""Plots of paths, cross-validation and stability selection."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Floats
from lsq.report.figures.canvas import ACCENT, FAINT, INK, Axes, Margins, axes, plain, room_for
from lsq.solvers.shrinkage.problem import used_columns

if TYPE_CHECKING:
    from lsq.models.stability import Stability
    from lsq.results.shrinkage.cross_validation import CrossValidation
    from lsq.results.shrinkage.paths import Path

_MOST_LINES, _MOST_NAMED = 300, 10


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
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("λ")


def coefficient_paths(path: Path, ax: Axes | None) -> Axes:
    if path._data.y.ndim == 2:
        raise ValueError("a path plot shows one response; fit that response alone")
    problem, order = path._problem, np.argsort(path.lams)
    spread = np.zeros(path._data.X.shape[1])
    spread[problem.columns.penalized] = problem.spread
    used, coefs = used_columns(path._coefficients.coefs)
    used = np.arange(len(spread)) if used is None else used
    sizes = np.maximum(coefs.max(axis=1), -coefs.min(axis=1)) * spread[used]
    shown = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_LINES)]
    lines = coefs[shown][:, order] * spread[used[shown], None]
    names = path.names
    labels = [plain(names[j], 24) for j in used[shown[:_MOST_NAMED]]]
    right = 0.6 + room_for(labels)
    ax, rest = axes(ax, (6.2 + right, 4.4), Margins(right=right)), lines[_MOST_NAMED:]
    # One line with gaps draws much faster than many.
    gapped = np.column_stack([rest, np.full(len(rest), np.nan)]).ravel()
    ax.plot(
        np.tile(np.append(path.lams[order], np.nan), len(rest)),
        gapped,
        color=FAINT,
        lw=0.5,
        alpha=0.5,
    )
    handles = ax.plot(path.lams[order], lines[:_MOST_NAMED].T, lw=1.5)
    if len(shown):
        ax.legend(
            handles, labels, fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
        )
    ax.axhline(0, color="black", lw=0.6)
    _lambda_axis(ax, path.lams)
    cut = f": the {len(shown)} largest" if np.count_nonzero(sizes) > len(shown) else ""
    ax.set(ylabel="Coefficient per standard deviation", title=f"{path._title()} path{cut}")
    return ax


def error_curve(cv: CrossValidation, ax: Axes | None) -> Axes:
    ax, order = axes(ax), np.argsort(cv.lams)
    lams, mse, se = cv.lams[order], cv.mse[order], cv.mse_se[order]
    ax.fill_between(lams, mse - se, mse + se, color=INK, alpha=0.18, lw=0)
    ax.plot(lams, mse, ".-", color=INK, ms=4, lw=1)
    ax.axvline(cv.lam_min, color=ACCENT, lw=1, label=f"lam_min = {cv.lam_min:.3g}")
    ax.axvline(cv.lam_1se, color=ACCENT, lw=1, ls="--", label=f"lam_1se = {cv.lam_1se:.3g}")
    _lambda_axis(ax, lams)
    ax.set(ylabel="Held-out mean squared error", title=cv._method)
    ax.legend(loc="upper center", frameon=False)
    return ax


def selection_frequencies(result: Stability, ax: Axes | None) -> Axes:
    count = min(max(len(result.support) + 10, 20), 60, int(np.count_nonzero(result.frequency)))
    shown = np.argsort(-result.frequency, kind="stable")[:count]
    names, frequency = result.names, result.frequency[shown]
    labels = [plain(names[j], 24) for j in shown]
    left = 0.25 + room_for(labels)
    ax = axes(ax, (5.6 + left, 1.5 + 0.2 * count), Margins(left=left))
    ax.barh(np.arange(count), frequency, color=np.where(frequency >= result.threshold, INK, FAINT))
    ax.tick_params(axis="y", labelsize=8, left=False)
    ax.set_yticks(np.arange(count), labels)
    ax.axvline(result.threshold, color=ACCENT, ls="--", lw=1)
    ax.set(xlim=(0, 1), ylim=(count - 0.4, -0.6), xlabel="Share of half-samples")
    ax.set_title(f"Stability selection: at most {result.expected_false:.2g} false expected")
    return ax
