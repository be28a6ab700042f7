"""Splitting a file of traits into columns, whatever separates them."""

from __future__ import annotations

import csv
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lsq._types import AnyArray
from lsq.genomics.text_tables import read_text, split_fields
from lsq.runtime.sharing import map_in_threads, share_count

_ABOVE_HEADER = re.compile(
    r'(?:.*\n){0,20}?(?=["#]*(?:fid"?[ \t,;]+"?)?iid"?[ \t,;])', re.IGNORECASE
)
_NO_FIELDS = re.compile(r"\n(?=[# \t,;\n])(?:##.*|[ \t,;]*)(?=\n)")
# The layout is decided on this many rows, and columns that are numbers there are parsed as such.
_HEAD = 200
_FIRST_ROWS = re.compile(rf"(?:.*\n){{0,{_HEAD}}}")
# Characters that repay starting a thread and a parser.
_SMALLEST_SHARE = 200_000


def _separator(unquoted: list[str]) -> str | None:
    """Where every row agrees on its tabs, a field may be empty or hold spaces."""
    for candidate in "\t;,":
        counts = {line.count(candidate) for line in unquoted}
        if 0 not in counts and (candidate != "\t" or len(counts) == 1):
            alike = candidate == "\t" and len(set(map(len, map(str.split, unquoted)))) == 1
            return None if alike else candidate
    return None


def _are_plain_numbers(column: AnyArray) -> bool:
    with suppress(ValueError):
        column[(column != "") & (column != "NA")].astype(np.float64)
        return True
    return False


class TraitFile:
    """`head` holds the first rows as text, with the header if there is one."""

    def __init__(self, path: Path) -> None:
        text = read_text(path)
        if not text.endswith("\n") or text[0] in "# \t,;\n" or _NO_FIELDS.search(text):
            text = _NO_FIELDS.sub("", f"\n{text}\n")[1:]
        above = _ABOVE_HEADER.match(text)  # titles and notes
        text = text[above.end() if above else 0 :]
        self._path, self._text, self._quoted = path, text, '"' in text
        unquoted = re.sub(r'"[^"]*"', "x", text) if self._quoted else text
        first = next(_FIRST_ROWS.finditer(unquoted))[0]
        self._separator, self._is_long = (
            _separator(first.split("\n")[:-1]),
            len(first) < len(unquoted),
        )
        self.head = self._split(text if self._quoted else first, nrows=_HEAD)
        # The parser refuses a long row, so this count shows any short one.
        if self._separator and unquoted.count(self._separator) != unquoted.count("\n") * (
            len(self.head) - 1
        ):
            raise ValueError(f"{path} has rows of different lengths")

    def _split(self, text: str, **options: Any) -> list[AnyArray]:
        columns = split_fields(
            self._path,
            text,
            self._separator,
            quoting=csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            **options,
        )
        if not (self._separator or self._quoted):
            return columns
        return [
            np.array([v.strip() for v in c], object) if c.dtype == object else c for c in columns
        ]

    def body(self, has_header: bool, as_text: set[int]) -> list[AnyArray]:
        """The rows below the header. Numbers parsed directly take a tenth of the memory of text."""
        head = [column[has_header:] for column in self.head]
        if not self._is_long:
            return head
        numeric = [
            k for k, column in enumerate(head) if k not in as_text and _are_plain_numbers(column)
        ]
        missing = dict.fromkeys(numeric, ["NA", "nan", "NaN"] + [""] * bool(self._separator))
        types = {k: np.float64 if k in numeric else object for k in range(len(head))}
        options = {
            "dtype": types,
            "na_filter": True,
            "keep_default_na": False,
            "na_values": missing,
        }
        # Only outside quotes is every line break the end of a row.
        text, count = (
            self._text,
            1 if self._quoted else share_count(len(self._text), _SMALLEST_SHARE),
        )
        cuts = [
            0,
            *(text.index("\n", len(text) * k // count) + 1 for k in range(1, count)),
            len(text),
        ]

        def parse(span: tuple[int, int]) -> list[AnyArray]:
            return self._split(
                text[slice(*span)], skiprows=int(has_header and span[0] == 0), **options
            )

        with suppress(ValueError):  # a later row has text, or is at fault
            parts = map_in_threads(parse, list(pairwise(cuts)))
            return [np.concatenate(own) for _, *own in zip(head, *parts, strict=True)]
        return [column[has_header:] for column in self._split(text)]
