"""Manhattan and Q-Q plots of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.chromosomes import UNPLACED, sort_key, standard_names
from lsq.genomics.hits import SMALLEST_P, read_hits
from lsq.inputs.checks import fraction
from lsq.runtime.errors import InputError

if TYPE_CHECKING:
    from lsq.report.figures.canvas import AxesT

# Points closer than one cell of this grid would overlap entirely, so one of them is drawn.
_CELLS = 1500, 400
# A peak reaches this far each way: the usual half of a locus, or what looks like one column.
_PEAK_BASES, _PEAK_SHARE = 500_000, 0.01
# The height that `read_hits` gives a p-value which has underflowed.
_CEILING = -np.log10(SMALLEST_P)


def _tested(hits: Data, needed: tuple[str, ...] = ()) -> tuple[pd.DataFrame, Floats, str]:
    """The needed columns, any IDs and −log₁₀ p of the rows with a p-value; a note on the rest."""
    hits, strength = read_hits(hits, needed)
    tested = np.isfinite(strength)
    if not tested.any():
        raise InputError("hits has no p-values to draw")
    notes = [
        f"{fault}: {count:,} of {len(strength):,} variants"
        for fault, count in (
            ("Not drawn, with no p-value", np.isnan(strength).sum()),
            ("Not drawn, with an infinite −log₁₀ p", np.isinf(strength).sum()),
            (f"Too small, and drawn at p = {SMALLEST_P:.0e}", (strength == _CEILING).sum()),
        )
        if count
    ]
    return hits.filter([*needed, "id"])[tested], strength[tested], "\n".join(notes)


class _Genome(NamedTuple):
    """Chromosomes end to end, and then the variants with no position."""

    x: Floats
    group: Ints  # of each variant, an index into the next three
    names: list[str]
    middles: Floats
    lengths: Floats
    unplaced: Bools


def _lay_out(hits: pd.DataFrame) -> _Genome:
    written, labels = hits["chrom"].factorize(use_na_sentinel=False)
    standard, first, codes = np.unique(
        standard_names(labels)[0], return_index=True, return_inverse=True
    )
    codes = codes[written]
    position = hits["pos"].to_numpy(float, copy=True, na_value=np.nan)
    unplaced = ~(position > 0) | (standard == UNPLACED)[codes]
    order = sorted(np.unique(codes[~unplaced]), key=lambda code: sort_key(standard[code]))
    rank = np.zeros(len(standard), int)
    rank[order] = np.arange(len(order))
    group = np.where(unplaced, len(order), rank[codes])
    names = [str(labels[first[code]]) for code in order]
    position[unplaced] = 0
    start, end = np.full(len(order) + 1, np.inf), np.zeros(len(order) + 1)
    np.minimum.at(start, group, position)
    np.maximum.at(end, group, position)
    lengths = np.maximum(end - start, 1)[:-1]
    if unplaced.any():
        width = max(lengths.sum(), 1) * float(np.clip(unplaced.mean(), 0.06, 0.2))
        position[unplaced] = np.linspace(0, width, unplaced.sum())
        lengths = np.append(lengths, width)
        names.append("unplaced")
    spans = lengths + 0.1 * lengths.mean()
    offsets = np.cumsum(spans) - spans
    x = position - start[group] + offsets[group]
    return _Genome(x, group, names, offsets + lengths / 2, lengths, unplaced)


def _peaks(genome: _Genome, height: Floats, least: float, most: int) -> Ints:
    """The strongest variant of each peak that reaches `least`, in order of strength."""
    reach = max(_PEAK_BASES, _PEAK_SHARE * genome.lengths.sum())
    left = np.flatnonzero(height >= least)
    peaks: list[int] = []
    while len(left) and len(peaks) < most:
        peaks.append(top := left[np.argmax(height[left])])
        far = np.abs(genome.x[left] - genome.x[top]) > reach
        left = left[(genome.group[left] != genome.group[top]) | (far & ~genome.unplaced[left])]
    return np.array(peaks, np.int64)


def _listed(hits: pd.DataFrame, height: Floats, leads: Data) -> pd.DataFrame:
    """The `row` in hits of each lead, and any `label`, in order of strength."""
    table = pd.DataFrame(leads if np.ndim(leads) != 1 else {"id": list(leads)})
    if "id" not in table or "id" not in hits:
        raise InputError("leads are found by their IDs, so leads and hits need a column 'id'")
    keys = [name for name in ("id", "chrom", "pos") if name in table]
    rows = np.flatnonzero(hits["id"].isin(table["id"]))
    candidates = hits[keys].take(rows).assign(row=rows, height=height[rows])
    table = table.filter([*keys, "label"])
    if "chrom" in table:
        table["chrom"], candidates["chrom"] = standard_names(table["chrom"], candidates["chrom"])
    table = table.astype(candidates.dtypes[keys].to_dict())
    found = table.merge(candidates, on=keys, how="left")
    if (absent := found["row"].isna()).any():
        raise InputError(f"hits has no p-value for the lead {found['id'][absent].iloc[0]!r}")
    return found.sort_values("height", ascending=False, kind="stable").drop_duplicates(keys)


def _names(variants: pd.DataFrame) -> pd.Series[str]:
    """Each variant's ID, or if it has none, its place."""
    places = variants["chrom"].astype(str) + ":" + variants["pos"].map("{:.0f}".format)
    ids = variants.get("id", places)
    return ids.mask(ids.isna() | ids.isin([".", ""]), places).reset_index(drop=True)


def manhattan(
    hits: Data, *, threshold: float | None = 5e-8, leads: Data = False, ax: AxesT | None = None
) -> AxesT:
    """−log₁₀ p along the genome. Variants with no position come last.

    Labels are placed whenever the figure is drawn, and one that would cover another is hidden.

    Parameters
    ----------
    hits : table
        A scan, or any table with the columns chrom, pos and p.
    threshold : float or None
        The p-value at which a line is drawn.
    leads : bool, table or list of IDs
        The variants to label, of which the 40 strongest are tried. True takes the top of each peak
        that passes `threshold`. A table, as from `clump`, may give other names in a column `label`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If `hits` has several traits or no p-value, or lacks one of `leads`.

    Examples
    --------
    >>> import lsq
    >>> hits = lsq.scan(lsq.datasets.simulate_genotypes(50, 600), range(50))
    >>> manhattan(hits, leads=["rs7"]).texts[0].get_text()
    'rs7'
    """
    from lsq.report.figures import canvas, labels

    line = None if threshold is None else -np.log10(fraction(threshold, "threshold"))
    hits, height, note = _tested(hits, ("chrom", "pos"))
    genome = _lay_out(hits)
    if leads is True:
        chosen = pd.DataFrame({"row": _peaks(genome, height, line or 0, canvas.MOST_LABELS)})
    elif leads is False or leads is None:
        chosen = pd.DataFrame({"row": []})
    else:
        chosen = _listed(hits, height, leads).head(canvas.MOST_LABELS).reset_index(drop=True)
    rows = chosen["row"].to_numpy(np.int64)

    across = canvas.bin_numbers(genome.x, _CELLS[0])[0]
    owner = np.full(_CELLS, -1)
    owner[across, canvas.bin_numbers(height, _CELLS[1])[0]] = np.arange(len(height))
    shown = np.union1d(owner[owner >= 0], [np.argmax(height), *rows])
    points = np.column_stack([genome.x, height])
    ax = canvas.axes(ax, (11, 3.8))
    shade = np.where(genome.unplaced, 2, genome.group % 2)[shown]
    for k, color in enumerate((canvas.INK, "#7fa8cc", canvas.FAINT)):
        x, y = points[shown[shade == k]].T
        ax.scatter(x, y, s=6, color=color, lw=0, rasterized=True)
    if line is not None:
        ax.axhline(line, color=canvas.ACCENT, lw=0.8, ls="--")

    longest = np.argsort(-genome.lengths, kind="stable")[: canvas.MOST_LABELS]
    upright = any(len(name) > 2 and name != "unplaced" for name in genome.names)
    ax.tick_params(axis="x", labelsize=8, rotation=90 if upright else 0)
    ax.set_xticks(np.sort(genome.middles[longest]))
    names = [canvas.plain(genome.names[k], 12) for k in longest]
    ax.xaxis.set_major_formatter(labels.SpacedLabels(genome.middles[longest], names))
    ax.margins(x=0.01, y=0.12 if len(rows) else None)
    ax.set(xlabel="Chromosome", ylabel="−log₁₀ p", ylim=(0, None))
    if len(rows):
        ax.scatter(genome.x[rows], height[rows], s=12, color=canvas.ACCENT, lw=0)
        ids = _names(hits.take(rows))
        texts = [canvas.plain(text, 24) for text in chosen.get("label", ids).fillna(ids)]
        labels.PointLabels(ax, points[rows], texts, points[shown])
    if note:
        canvas.footnote(ax, note)
    return ax


def qq(hits: Data, *, ax: AxesT | None = None) -> AxesT:
    """Observed against uniform −log₁₀ p, with a 95% band and the genomic inflation factor.

    That factor is the median χ² statistic over its median under the null.

    Parameters
    ----------
    hits : table
        A scan, or any table with a column p.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If `hits` has several traits or no p-value, or comes from a scan with `max_p`.

    Examples
    --------
    >>> import lsq
    >>> G = lsq.datasets.simulate_genotypes(50, 600)
    >>> qq(lsq.scan(G, range(50))).get_title()[:9]
    'Inflation'
    """
    from scipy import special

    from lsq.report.figures import canvas

    if (max_p := getattr(hits, "attrs", {}).get("max_p", 1)) < 1:
        raise InputError(
            f"hits has only the rows with p <= {max_p:g}, but a Q-Q plot needs them all; scan "
            "without max_p"
        )
    _, strength, note = _tested(hits)
    observed = np.sort(strength)[::-1]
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
    if note:
        canvas.footnote(ax, note)
    return ax
