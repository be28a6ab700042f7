"""Labels that never collide: they are placed at each drawing, when the axes' size is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Formatter
from matplotlib.transforms import Affine2D, Transform

from lsq._types import Floats
from lsq.report.figures import canvas

_GAP = 1.5  # points that stay clear around a label
_LINE_DOTS = 30  # a line is checked at this many points, which are closer than a label is high
# Where a label may go, in its own widths and heights from its point. The nearest come first.
_PLACES = np.array([(x, y) for y in range(-3, 7) for x in (0, 0.6, -0.6, 1.2, -1.2, 2.2, -2.2)])
_PLACES = _PLACES[np.argsort(np.hypot(*((_PLACES - (0, 0.6)) * (2.5, 1)).T), kind="stable")]


def _size(text: str, style: Text) -> Floats:
    """The width and height in points of `text`, in the font and at the angle of `style`."""
    font = style.get_fontproperties()
    width = text_to_path.get_text_width_height_descent(text.replace(r"\$", "$"), font, False)[0]
    # Hinting widens small letters, by up to a tenth.
    upright = np.array([1.1 * width, 1.1 * font.get_size_in_points()])
    angle = np.radians(style.get_rotation())
    return np.asarray(abs(np.cos(angle)) * upright + abs(np.sin(angle)) * upright[::-1] + _GAP)


def _data_to_points(ax: Any) -> Transform:
    transform: Transform = ax.transData + Affine2D().scale(72 / ax.figure.dpi)
    return transform


class SpacedLabels(Formatter):
    """Labels for `ticks` on the x axis. Of two that would overlap, the earlier one is shown."""

    def __init__(self, ticks: Floats, labels: Sequence[str]) -> None:
        self._labels = dict(zip(ticks.tolist(), labels, strict=True))

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._labels.get(x, "")

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        axis: Any = self.axis
        style = axis.majorTicks[0].label1
        to_points = _data_to_points(axis.axes)
        shown: dict[float, tuple[float, float]] = {}
        for tick, label in self._labels.items():
            middle = to_points.transform((tick, 0))[0]
            half = _size(label, style)[0] / 2
            if all(abs(middle - other) >= half + reach for other, reach in shown.values()):
                shown[tick] = middle, half
        return [self(value) if value in shown else "" for value in values]


class PointLabels(LineCollection):
    """Labels for `points`, and a line to each. They stay inside the axes and off the `obstacles`.

    Earlier labels choose first, and one that finds no place is hidden.
    """

    def __init__(
        self, ax: canvas.Axes, points: Floats, labels: Sequence[str], obstacles: Floats
    ) -> None:
        super().__init__([], colors=canvas.FAINT, linewidths=0.5, zorder=0.5)
        self._points = points
        self._obstacles = obstacles
        self._texts = [
            ax.text(x, y, label, ha="center", va="center", fontsize=8, in_layout=False)
            for (x, y), label in zip(points, labels, strict=True)
        ]
        self.set_in_layout(False)
        ax.add_collection(self, autolim=False)
        self._arrange()

    def draw(self, renderer: Any) -> None:
        self._arrange()  # the texts are drawn later, as their zorder is higher
        super().draw(renderer)

    def _arrange(self) -> None:
        ax: Any = self.axes
        to_points = _data_to_points(ax)
        low, high = ax.bbox.get_points() * 72 / ax.figure.dpi
        dots = to_points.transform(self._obstacles)
        boxes = np.zeros((0, 4))  # the middle and half the size of each label so far
        lines = []
        for text, point in zip(self._texts, to_points.transform(self._points), strict=True):
            half = _size(text.get_text(), text) / 2
            places = point + 2 * half * _PLACES
            inside = ((places - half >= low) & (places + half <= high)).all(axis=1)
            text.set_visible(False)
            for place in places[inside & ((point >= low) & (point <= high)).all()]:
                box = np.array([[*place, *half]])
                line = np.linspace(point, np.clip(point, place - half, place + half), _LINE_DOTS)
                if _covers(boxes, place, half) or _covers(boxes, line) or _covers(box, dots, _GAP):
                    continue
                boxes = np.vstack([boxes, box])
                dots = np.vstack([dots, line])
                text.set(visible=True, position=to_points.inverted().transform(place))
                lines.append(to_points.inverted().transform(line[[0, -1]]))
                break
        self.set_segments(lines)


def _covers(boxes: Floats, points: Floats, margin: Floats | float = 0.0) -> bool:
    """Whether any of the points lies within `margin` of any box."""
    distances = np.abs(points.reshape(-1, 1, 2) - boxes[:, :2])
    return bool((distances < boxes[:, 2:] + margin).all(axis=2).any())
