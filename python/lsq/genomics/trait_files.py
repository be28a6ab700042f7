"""Splitting a file of traits into columns, whatever separates them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, filterfalse, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lsq._types import AnyArray
from lsq.genomics.text_tables import read_utf8, split_fields, to_number
from lsq.runtime.sharing import map_in_threads, share_count

_ABOVE_HEADER = re.compile(
    rb'(?:.*\n){0,20}?(?=["#]*(?:fid"?[ \t,;]+"?)?iid"?[ \t,;])', re.IGNORECASE
)
_NO_FIELDS = re.compile(rb"\n(?=[# \t,;\n])(?:##.*|[ \t,;]*)(?=\n)")
_MAY_START_NO_FIELDS = np.isin(np.arange(256), list(b"# \t,;\n"))
_OTHER_GAPS = frozenset({"nan", "NaN", ".", "N/A", "#N/A", "NULL", "null"})
# Setting up pandas' parser takes as long as reading this many bytes without it.
_SHORT = 16_000
# The layout of a longer file is decided on this many rows.
_HEAD = 200
# Bytes that repay starting a thread and a parser.
_SMALLEST_SHARE = 700_000
# Splitting all rows before converting any is faster, while their fields fit in the cache.
_LARGEST_AT_ONCE = 1_400_000


def _rows_of_table(data: bytes) -> bytes:
    """Without empty rows, `##` lines, and the titles and notes above a header."""
    codes = np.frombuffer(data, np.uint8)  # NumPy finds the lines ten times as fast as `re`
    starts = codes[1:][(codes[:-1] == ord("\n")).nonzero()]
    is_clean = data.endswith(b"\n") and not _NO_FIELDS.match(b"\n" + data[: data.index(b"\n") + 1])
    if not is_clean or _MAY_START_NO_FIELDS[starts].any():
        data = _NO_FIELDS.sub(b"", b"\n%b\n" % data)[1:]
    above = _ABOVE_HEADER.match(data)
    return data[above.end() if above else 0 :]


def _is_even(unquoted: bytes, separator: str) -> bool:
    """Whether rows are on average as long as the first. The parser refuses a longer one."""
    codes = np.frombuffer(unquoted, np.uint8)
    separators, rows = (np.count_nonzero(codes == ord(c)) for c in (separator, "\n"))
    return bool(separators == rows * unquoted.count(ord(separator), 0, unquoted.find(b"\n")))


def _separator(path: Path, unquoted: bytes) -> str | None:
    """Where every row agrees on its tabs, a field may be empty or hold spaces."""
    lines = list(islice(io.BytesIO(unquoted), _HEAD))
    tabs = {line.count(b"\t") for line in lines}
    if len(tabs) == 1 and 0 not in tabs:
        spaces_separate = b" " in lines[0] and len({len(line.split()) for line in lines}) == 1
        return None if spaces_separate or not _is_even(unquoted, "\t") else "\t"
    separator = next((c for c in ";," if all(ord(c) in line for line in lines)), None)
    if separator and not _is_even(unquoted, separator):
        raise ValueError(f"{path} has rows of different lengths")
    return separator


class TraitFile:
    """`head` holds the first rows as text, with the header if there is one."""

    def __init__(self, path: Path) -> None:
        data = _rows_of_table(read_utf8(path))
        if not data:
            raise ValueError(f"{path} is empty")
        self._path, self._data, self._quoted = path, data, b'"' in data
        self._separator = _separator(
            path, re.sub(rb'"[^"]*"', b"x", data) if self._quoted else data
        )
        self._padded = self._quoted or (self._separator is not None and b" " in data)
        rows, self._second_row, self._is_whole = self._read_head()
        width = len(rows[0])
        if len({*map(len, rows)}) > 1:
            k = next(k for k, row in enumerate(rows) if len(row) != width)
            raise ValueError(
                f"{path} has rows of different lengths: row {k + 1} has "
                f"{'fewer' if len(rows[k]) < width else 'more'} than {width} fields"
            )
        self.head = self._stripped(list(np.array(rows, object).T))

    def _read_head(self) -> tuple[list[list[str]], int, bool]:
        """Some rows, where the second one starts, and whether they are all that there are."""
        stream = io.BytesIO(self._data)
        lines: Iterable[str] = map(bytes.decode, stream)
        if self._separator is None:
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        # The added line comes back as an empty row, unless a quote is left open.
        reader = csv.reader(
            chain(lines, ["\n"]), delimiter=self._separator or " ", skipinitialspace=True
        )
        try:
            rows, second_row = [next(reader)], stream.tell()
            rows += islice(reader, None if len(self._data) <= _SHORT else _HEAD)
            if rows[-1] and next(reader, None) is None:
                raise csv.Error("a quotation mark is never closed")
        except csv.Error as error:
            raise ValueError(f"{self._path} cannot be split into fields: {error}") from error
        return rows if rows[-1] else rows[:-1], second_row, not rows[-1]

    def _stripped(self, columns: list[AnyArray]) -> list[AnyArray]:
        if not self._padded:
            return columns
        return [
            np.fromiter(map(str.strip, c), object, len(c)) if c.dtype == object else c
            for c in columns
        ]

    def _split(self, data: bytes, **options: Any) -> list[AnyArray]:
        options |= {"quoting": csv.QUOTE_MINIMAL, "skipinitialspace": self._padded}
        return self._stripped(split_fields(self._path, data, self._separator, **options))

    def _typed(self, head: list[AnyArray], as_text: set[int]) -> dict[str, Any]:
        """The parser's options, for numbers in each column that starts with some."""
        gaps = {"NA"}.union(*(_OTHER_GAPS.intersection(column.tolist()) for column in head))
        if self._separator:  # between white space, an empty field shows a short row
            gaps.add("")
        starts = (islice(filterfalse(gaps.__contains__, column), 5) for column in head)
        numeric = {
            k: gaps
            for k, start in enumerate(starts)
            if k not in as_text and not math.isnan(sum(map(to_number, start)))
        }
        types = {k: np.dtype(float if k in numeric else object) for k in range(len(head))}
        return {"dtype": types, "na_filter": True, "keep_default_na": False, "na_values": numeric}

    def body(self, has_header: bool, as_text: set[int]) -> list[AnyArray]:
        """The rows below the header. Numbers parsed directly take a tenth of the memory of text."""
        head = [column[has_header:] for column in self.head]
        if self._is_whole:
            return head
        data, start, options = self._data, self._second_row * has_header, self._typed(head, as_text)
        # Only outside quotes is every line break the end of a row.
        count = 1 if self._quoted else share_count(len(data), _SMALLEST_SHARE)
        cuts = (data.index(b"\n", len(data) * k // count) + 1 for k in range(1, count))

        def parse(span: tuple[int, int]) -> list[AnyArray]:
            share = data[slice(*span)]
            return self._split(share, low_memory=len(share) > _LARGEST_AT_ONCE, **options)

        with suppress(ValueError):  # a later row has text, or is at fault
            parts = map_in_threads(parse, list(pairwise([start, *cuts, len(data)])))
            columns = zip(head, *parts, strict=True)
            return [np.concatenate(own) if count > 1 else own[0] for _, *own in columns]
        return [column[has_header:] for column in self._split(data)]
