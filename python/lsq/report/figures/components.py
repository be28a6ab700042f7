"""Samples on two principal components."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from lsq._types import Data, Floats
from lsq.inputs.checks import whole_number
from lsq.inputs.samples import locate_samples
from lsq.report.figures import canvas
from lsq.runtime.errors import InputError

# Matplotlib's ten colours without their grey, which is for the other samples.
_PALETTE = [colormaps["tab10"](k) for k in range(10) if k != 7]


def draw_scores(
    scores: pd.DataFrame, shares: Floats, x: int, y: int, color: Data, ax: canvas.AxesT | None
) -> canvas.AxesT:
    """Components x and y, numbered from 1, with the `shares` of the variance in their labels."""
    for name, number in (("x", x), ("y", y)):
        if whole_number(number, name) > len(shares):
            raise ValueError(f"{name} is {number}, but the last component is {len(shares)}")
    points = scores.iloc[:, [x - 1, y - 1]].to_numpy()
    values = None if color is None else _in_order(color, scores.index)
    ax = canvas.axes(ax, (6.4, 5))
    if values is None:
        canvas.scatter(ax, points[:, 0], points[:, 1])
    else:
        _draw_colored(ax, points, values)
    ax.set_xlabel(f"PC{x} ({shares[x - 1]:.2%} of the variance)")
    ax.set_ylabel(f"PC{y} ({shares[y - 1]:.2%} of the variance)")
    return ax


def _in_order(color: Data, samples: pd.Index[Any]) -> pd.Series[Any]:
    if isinstance(color, pd.Series):
        rows = locate_samples(color.index, samples, "the components", "color")
        return color.iloc[rows].reset_index(drop=True).where(rows >= 0)
    if np.shape(color) != (len(samples),):
        raise InputError(f"color needs {len(samples)} values, but has the shape {np.shape(color)}")
    return pd.Series(list(color))


def _draw_colored(ax: canvas.Axes, points: Floats, values: pd.Series[Any]) -> None:
    """Many different numbers get a scale. Of groups the largest get colours, and lie lowest."""
    many = len(points) > 500
    style: dict[str, Any] = {"s": 6 if many else 16, "alpha": 0.8, "lw": 0, "rasterized": many}
    title = "" if values.name is None else canvas.plain(values.name)
    counts = values.value_counts().loc[lambda count: count > 0]
    on_scale = values.dtype.kind in "iuf" and len(counts) > len(_PALETTE)
    groups = counts.index[: len(_PALETTE)]
    shown = (values.notna() if on_scale else values.isin(groups)).to_numpy()
    rest = [] if shown.all() else [ax.scatter(*points[~shown].T, color="#c8c8c8", **style)]
    if on_scale:
        x, y = points[shown].T
        drawn = ax.scatter(x, y, c=values[shown].to_numpy(float), **style)
        ax.figure.colorbar(drawn, ax=ax, label=title)
        if rest:
            canvas.footnote(ax, f"Grey: {(~shown).sum():,} with no value")
        return
    marks = [
        ax.scatter(*points[values.isin([group]).to_numpy()].T, color=shade, **style)
        for group, shade in zip(groups, _PALETTE, strict=False)
    ]
    names = [canvas.plain(f"{g:.15g}" if isinstance(g, float) else g, 20) for g in groups]
    names += ["other" if len(counts) > len(groups) else "unknown" for _ in rest]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    ax.legend([*marks, *rest], names, title=title, markerscale=2 if many else 1.3, **place)
