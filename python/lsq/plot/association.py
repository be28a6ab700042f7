"""Manhattan and Q-Q plots of a scan."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Floats

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Points closer than one cell of this grid would overlap entirely, so one of them is drawn.
_CELLS = 1500, 400


def _natural(label: str) -> tuple[bool, list[Any]]:
    """Numbers first and in order, then X, Y, MT and the rest."""
    label = re.sub(r"^chr", "", label, flags=re.IGNORECASE)
    label = {"X": "\x01", "Y": "\x02", "XY": "\x03", "MT": "\x04", "M": "\x04"}.get(label, label)
    return not label.isdecimal(), [
        int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", label)
    ]


def _tested(hits: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
    from lsq.genomics.clumping import one_trait

    tested = np.isfinite(one_trait(hits)["neg_log10_p"].to_numpy())
    hits = hits if tested.all() else hits[tested]
    if len(hits) == 0:
        raise ValueError("hits has no p-values to draw")
    return hits, hits["neg_log10_p"].to_numpy()


def manhattan(
    hits: pd.DataFrame, *, threshold: float | None = 5e-8, ax: Axes | None = None
) -> Axes:
    """−log₁₀ p along the genome, with a line at `threshold`. Variants with no position come last.

    >>> import lsq
    >>> G = lsq.datasets.simulate_genotypes(50, 600)
    >>> manhattan(lsq.scan(G, range(50))).get_xlabel()
    'Chromosome'
    """
    from lsq.report.figures import canvas

    hits, height = _tested(hits)
    codes, labels = hits["chrom"].factorize()
    names = [str(label) for label in labels]
    position = hits["pos"].to_numpy(float, copy=True)
    unplaced = ~(position > 0) | np.isin(names, ["0", "-9", "NA"])[codes]
    order = sorted(np.unique(codes[~unplaced]), key=lambda code: _natural(names[code]))
    rank = np.zeros(len(names), int)
    rank[order] = np.arange(len(order))
    group, names = np.where(unplaced, len(order), rank[codes]), [names[code] for code in order]
    start, end = np.full(len(order) + 1, np.inf), np.zeros(len(order) + 1)
    np.minimum.at(start, group, position)
    np.maximum.at(end, group, position)
    lengths = np.maximum(end - start, 1)[:-1]
    if unplaced.any():
        width = max(lengths.sum(), 1) * float(np.clip(unplaced.mean(), 0.06, 0.2))
        position[unplaced], start[-1] = np.linspace(0, width, unplaced.sum()), 0
        lengths, names = np.append(lengths, width), [*names, "unplaced"]
    spans = lengths + 0.1 * lengths.mean()
    offsets = np.cumsum(spans) - spans
    x = position - start[group] + offsets[group]

    cell = (
        canvas.bin_numbers(x, _CELLS[0])[0] * _CELLS[1] + canvas.bin_numbers(height, _CELLS[1])[0]
    )
    owner = np.full(_CELLS[0] * _CELLS[1], -1)
    owner[cell] = np.arange(len(cell))
    shown = np.union1d(owner[owner >= 0], [np.argmax(height)])
    ticks = np.sort(np.argsort(-lengths, kind="stable")[: canvas.MOST_LABELS])
    tick_labels = [canvas.plain(names[k], 12) for k in ticks]
    upright = max(map(len, names[: len(order)]), default=0) > 2
    bottom = 0.4 + (canvas.room_for(tick_labels) if upright else 0.15)
    ax = canvas.axes(ax, (11, 3.25 + bottom), canvas.Margins(bottom=bottom, top=0.2))
    shade = np.where(unplaced, 2, group % 2)[shown]
    for k, color in enumerate((canvas.INK, "#7fa8cc", canvas.FAINT)):
        chosen = shown[shade == k]
        ax.scatter(x[chosen], height[chosen], s=6, color=color, lw=0, rasterized=True)
    if threshold is not None:
        ax.axhline(-np.log10(threshold), color=canvas.ACCENT, lw=0.8, ls="--")
    ax.tick_params(axis="x", labelsize=8, rotation=90 * upright)
    ax.set_xticks((offsets + lengths / 2)[ticks], tick_labels)
    ax.margins(x=0.01)
    ax.set(xlabel="Chromosome", ylabel="−log₁₀ p", ylim=(0, None))
    return ax


def qq(hits: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Observed against uniform −log₁₀ p, with a 95% band and the genomic inflation factor.

    That factor is the median χ² statistic over its median under the null.

    >>> import lsq
    >>> G = lsq.datasets.simulate_genotypes(50, 600)
    >>> qq(lsq.scan(G, range(50))).get_title()[:9]
    'Inflation'
    """
    from scipy import special

    from lsq.report.figures import canvas

    observed = np.sort(_tested(hits)[1])[::-1]
    n = len(observed)
    shown = canvas.thinned(n, 3000)
    expected = -np.log10((shown + 0.5) / n)
    knots = canvas.thinned(n, 200)
    band = -np.log10(special.betaincinv(knots + 1, n - knots, [[0.025], [0.975]]))
    inflation = (
        special.ndtri_exp(-np.median(observed) * np.log(10) - np.log(2)) / special.ndtri(0.25)
    ) ** 2
    ax = canvas.axes(ax, (4.6, 4.6))
    ax.fill_between(-np.log10((knots + 0.5) / n), *band, color=canvas.FAINT, alpha=0.25, lw=0)
    ax.plot([0, expected[0]], [0, expected[0]], color=canvas.ACCENT, lw=0.8)
    ax.scatter(expected, observed[shown], s=8, color=canvas.INK, lw=0)
    ax.set(
        xlabel="Expected −log₁₀ p",
        ylabel="Observed −log₁₀ p",
        title=f"Inflation factor λ = {inflation:.3f}",
    )
    return ax
