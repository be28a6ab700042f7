"""A summary: the same content as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
STAR_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


class Grid(NamedTuple):
    """A table of formatted cells under a caption. A column with no heading is set flush left."""

    caption: str
    labels: Sequence[str]
    columns: dict[str, list[str]]


class Summary:
    """Paragraphs and tables. Prints as text, and renders as HTML in a notebook."""

    def __init__(self, parts: Iterable[str | Grid]) -> None:
        self._parts = [part for part in parts if part]

    def __str__(self) -> str:
        return "\n\n".join(p if isinstance(p, str) else _text_table(p) for p in self._parts)

    __repr__ = __str__

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        body = "".join(
            f'<p style="white-space:pre-wrap">{escape(p)}</p>'
            if isinstance(p, str)
            else _html_table(p)
            for p in self._parts
        )
        # These classes keep MathJax away from names such as $a_$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.combining(character) > 0 for character in text)


def _text_table(grid: Grid) -> str:
    columns = [["", *map(_printable, grid.labels)]] if grid.labels else []
    columns += [[heading, *map(_printable, cells)] for heading, cells in grid.columns.items()]
    padded = []
    for cells in columns:
        width = max(map(_width, cells))
        gaps = [" " * (width - _width(cell)) for cell in cells]
        padded.append([g + c if cells[0] else c + g for c, g in zip(cells, gaps, strict=True)])
    lines = [" ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join([grid.caption, *lines])


def _html_table(grid: Grid) -> str:
    def row(tag: str, label: str, cells: Iterable[str]) -> str:
        first = f'<th style="text-align:left">{escape(label)}</th>' if grid.labels else ""
        rest = "".join(f'<{tag} style="text-align:right">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{first}{rest}</tr>"

    rows = list(zip(*grid.columns.values(), strict=True))
    labels = grid.labels or [""] * len(rows)
    body = "".join(row("td", label, cells) for label, cells in zip(labels, rows, strict=True))
    return (
        f"<p><strong>{escape(grid.caption)}</strong></p>"
        '<div style="max-height:32em;overflow:auto;width:fit-content"><table>'
        '<thead style="position:sticky;top:0;background:var(--jp-layout-color0,Canvas)">'
        f"{row('th', '', grid.columns)}</thead><tbody>{body}</tbody></table></div>"
    )


def number(value: float, digits: int = 4) -> str:
    return "NA" if math.isnan(value) else f"{value:.{digits}g}"


def decimals_for(values: Iterable[float], digits: int = 4) -> int | None:
    """Decimals that give the smallest value `digits` digits, or None if exponents are shorter."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value != 0]
    if not sizes:
        return 0
    decimals = max(digits - 1 - math.floor(math.log10(min(sizes))), 0)
    return decimals if decimals + max(math.log10(max(sizes)), 0) < 10 else None


def fixed(values: Iterable[float], decimals: int | None) -> list[str]:
    pattern = ".3e" if decimals is None else f".{decimals}f"
    return [
        "NA" if math.isnan(value) else format(value, pattern if abs(value) < 1e12 else ".3e")
        for value in values
    ]


def aligned(values: Iterable[float], digits: int = 4) -> list[str]:
    values = list(values)
    return fixed(values, decimals_for(values, digits))


def p_value(value: float) -> str:
    if math.isnan(value):
        return "NA"
    return "< 2e-16" if value < 2e-16 else f"{value:.2e}" if value < 1e-4 else f"{value:.5f}"


def stars(value: float) -> str:
    return next((mark for level, mark in _STARS if value < level), "")


def listing(names: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(map(_printable, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
