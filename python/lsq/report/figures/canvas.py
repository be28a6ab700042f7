"""What the plots share: axes, labels that stay text, and scatters of any size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Bools, Floats, Ints

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap, LogNorm
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plots need Matplotlib: pip install matplotlib") from error

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    class NewAxes(Axes):
        """Axes that a plot made. Their figure is never a subfigure, so it has `savefig`."""

        figure: Figure

    # A plot returns the axes that it was given, or else new ones.
    AxesT = TypeVar("AxesT", bound=Axes, default=NewAxes)

__all__ = ["Axes", "Figure"]

INK, ACCENT, FAINT = "#27557f", "#c8452f", "#8a8a8a"
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a9c6e0", INK, "#0b1c2c"])
_MOST_POINTS = 4000
MOST_LABELS = 40  # along one axis


def new_figure(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    figure, grid = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    for ax in grid.flat:
        ax.ticklabel_format(scilimits=(-3, 5))
        ax.locator_params(nbins=5, min_n_ticks=3)
    return figure, grid


def axes(given: AxesT | None, size: tuple[float, float] = (6.4, 4.4)) -> AxesT:
    return given if given is not None else new_figure(1, 1, size)[1][0, 0]


def panels_on(count: int, ax: Axes | None, size: tuple[float, float]) -> list[Axes]:
    """The given axes, or a new figure with this many panels of this size."""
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


def plain(text: object, longest: int = 40) -> str:
    """A user's text, escaped so that Matplotlib does not read it as mathematics."""
    text = str(text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def footnote(ax: Axes, text: str) -> None:
    """Small text under the x label, where it covers nothing."""
    ax.annotate(
        text,
        (0.5, 0),
        xycoords=ax.xaxis.label,
        xytext=(0, -3),
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize=8,
    )


def note_undrawn(ax: Axes, drawn: Bools, things: str, reason: str) -> None:
    if not drawn.all():
        footnote(ax, f"Not drawn: {(~drawn).sum():,} of {len(drawn):,} {things}, {reason}")


def legend_above(ax: Axes) -> None:
    """A legend in one row, between the axes and their title."""
    handles = ax.get_legend_handles_labels()[0]
    if handles:
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        ax.legend(ncols=len(handles), fontsize=8, frameon=False, borderaxespad=0, **place)
        ax.set_title(ax.get_title(), pad=18)


def bin_numbers(values: Floats, bins: int) -> tuple[Ints, float, float]:
    """The bin of each value among `bins` equal ones, and the range that they cover."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        low, high = low - max(0.5, 1e-9 * abs(low)), high + max(0.5, 1e-9 * abs(high))
    return ((values - low) * (bins * (1 - 1e-9) / (high - low))).astype(np.int64), low, high


def scatter(ax: Axes, x: Floats, y: Floats, size: float = 14, bins: int = 160) -> None:
    """Points, or for many of them their density, in which a lone outlier stays visible."""
    finite = np.isfinite(x) & np.isfinite(y)
    if not finite.all():
        note_undrawn(ax, finite, "points", "which are undefined")
        x, y = x[finite], y[finite]
    if len(x) <= _MOST_POINTS:
        crowded = len(x) > 500
        ax.scatter(x, y, s=size / (1 + crowded), color=INK, alpha=0.4 if crowded else 0.7, lw=0)
        return
    draw_density(ax, bin_numbers(x, bins), bin_numbers(y, bins), bins)


def draw_density(
    ax: Axes, x: tuple[Ints, float, float], y: tuple[Ints, float, float], bins: int
) -> None:
    counts = np.bincount(y[0] * bins + x[0], minlength=bins * bins).reshape(bins, bins)
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        extent=(*x[1:], *y[1:]),
        origin="lower",
        aspect="auto",
        cmap=_DENSITY,
        norm=LogNorm(1, max(counts.max(), 2)),
        interpolation="nearest",
    )
    image.sticky_edges.x[:] = []
    image.sticky_edges.y[:] = []
    ax.autoscale_view()


def thinned(count: int, most: int = 1500) -> Ints:
    """Positions in a sorted sample that keep its shape: both tails in full, the middle evenly."""
    if count <= most:
        return np.arange(count)
    tail = np.geomspace(1, count / 2, most // 2).astype(np.int64) - 1
    return np.unique(np.concatenate([tail, count - 1 - tail]))


def trend(ax: Axes, x: Floats, y: Floats) -> None:
    """A local linear smooth, computed on 64 bins of equal count so that its cost is O(n)."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite][:: 1 + len(x) // 100_000], y[finite][:: 1 + len(x) // 100_000]
    if len(x) < 8 or np.ptp(x) == 0:
        return
    order = np.argsort(x)
    edges = np.linspace(0, len(x), min(len(x), 64) + 1).astype(int)
    x, y = (np.add.reduceat(values[order], edges[:-1]) / np.diff(edges) for values in (x, y))
    offsets = x - x[:, None]
    reach = np.maximum(np.quantile(np.abs(offsets), 0.67, axis=1, keepdims=True), 1e-9 * np.ptp(x))
    offsets = offsets / np.where(reach > 0, reach, 1)
    weights = np.clip(1 - np.abs(offsets) ** 3, 0, None) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * offsets).sum(axis=1)
    centred = offsets - mean[:, None]
    slope = (weights * centred) @ y / ((weights * centred**2).sum(axis=1) + 1e-6)
    ax.plot(x, weights @ y - slope * mean, color=ACCENT, lw=1.2)
