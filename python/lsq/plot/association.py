"""Manhattan and Q-Q plots of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lsq._types import Data, Floats
from lsq.genomics.chromosomes import UNPLACED, sort_key, standard_names
from lsq.genomics.hits import read_hits
from lsq.runtime.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Points closer than one cell of this grid would overlap entirely, so one of them is drawn.
_CELLS = 1500, 400


def _tested(hits: Data, needed: tuple[str, ...] = ()) -> tuple[pd.DataFrame, Floats]:
    """The needed columns and −log₁₀ p, in the rows that have a p-value."""
    hits, strength = read_hits(hits, needed)
    tested = np.isfinite(strength)
    if not tested.any():
        raise InputError("hits has no p-values to draw")
    return hits[list(needed)][tested], strength[tested]


def manhattan(hits: Data, *, threshold: float | None = 5e-8, ax: Axes | None = None) -> Axes:
    """−log₁₀ p along the genome, with a line at `threshold`. Variants with no position come last.

    `hits` is a scan, or any table with the columns chrom, pos and p.

    >>> import lsq
    >>> G = lsq.datasets.simulate_genotypes(50, 600)
    >>> manhattan(lsq.scan(G, range(50))).get_xlabel()
    'Chromosome'
    """
    from lsq.report.figures import canvas

    hits, height = _tested(hits, ("chrom", "pos"))
    written, labels = hits["chrom"].factorize(use_na_sentinel=False)
    standard, first, codes = np.unique(
        standard_names(labels)[0], return_index=True, return_inverse=True
    )
    codes = codes[written]
    names = [str(label) for label in labels[first]]
    position = hits["pos"].to_numpy(float, copy=True, na_value=np.nan)
    unplaced = ~(position > 0) | (standard == UNPLACED)[codes]
    order = sorted(np.unique(codes[~unplaced]), key=lambda code: sort_key(standard[code]))
    rank = np.zeros(len(names), int)
    rank[order] = np.arange(len(order))
    group = np.where(unplaced, len(order), rank[codes])
    names = [names[code] for code in order]
    start, end = np.full(len(order) + 1, np.inf), np.zeros(len(order) + 1)
    np.minimum.at(start, group, position)
    np.maximum.at(end, group, position)
    lengths = np.maximum(end - start, 1)[:-1]
    if unplaced.any():
        width = max(lengths.sum(), 1) * float(np.clip(unplaced.mean(), 0.06, 0.2))
        position[unplaced] = np.linspace(0, width, unplaced.sum())
        start[-1] = 0
        lengths = np.append(lengths, width)
        names.append("unplaced")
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
    ax = canvas.axes(ax, (11, 3.8))
    shade = np.where(unplaced, 2, group % 2)[shown]
    for k, color in enumerate((canvas.INK, "#7fa8cc", canvas.FAINT)):
        chosen = shown[shade == k]
        ax.scatter(x[chosen], height[chosen], s=6, color=color, lw=0, rasterized=True)
    if threshold is not None:
        ax.axhline(-np.log10(threshold), color=canvas.ACCENT, lw=0.8, ls="--")
    ax.tick_params(axis="x", labelsize=8, rotation=90 if upright else 0)
    ax.set_xticks((offsets + lengths / 2)[ticks], tick_labels)
    ax.margins(x=0.01)
    ax.set(xlabel="Chromosome", ylabel="−log₁₀ p", ylim=(0, None))
    return ax


def qq(hits: Data, *, ax: Axes | None = None) -> Axes:
    """Observed against uniform −log₁₀ p, with a 95% band and the genomic inflation factor.

    That factor is the median χ² statistic over its median under the null. `hits` is a scan, or
    any table with a column p.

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
