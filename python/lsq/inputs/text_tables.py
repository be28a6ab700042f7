"""The one reader of text tables: it finds their layout, and `pandas.read_csv` parses them."""

from __future__ import annotations

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray
from lsq.inputs.text_values import MISSING, is_number
from lsq.runtime.errors import InputError
from lsq.runtime.extras import library

WHITE_SPACE = " "  # as a separator, any run of spaces and tabs
_HEAD = 200  # lines on which the layout is decided
_COMMENT = re.compile(r'"?(##|#\s|#\w+=|sep=.$)')
_COMMENTED_HEADER = re.compile(r"^#\s+(?=[FI]ID\b)", re.IGNORECASE)  # as numpy.savetxt writes it
_QUOTED_FIELD = re.compile(rb'(^|\s)"[^"\s]+"\s')
_EMPTY_ROW = re.compile(rb'\n[ \t,;"]+(?=\n|\Z)')
_QUOTED_OR_DECIMAL_COMMA = re.compile(r'"[^"]*"|(?<=\s)[-+]?\d+,\d+(?=[\seE])')


def title_of(name: object) -> str:
    """A column's name as it is looked up: in lower case, with `_` for a space and no `#`."""
    return "_".join(str(name).strip().lstrip("#").lower().split())


class TextTable:
    """A UTF-8 file of rows, compressed if its name ends in .gz, .bgz or .zst.

    The table starts at the first row that has one of `titles`, or else below any comments. `head`
    holds its first rows as text. A `plain` file has white space between its fields, and no
    header or comments; its quotation marks are text, unless they enclose one of its first fields.
    What `notes` matches at the start of a file is skipped.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sep: str | None = None,
        titles: Collection[str] = (),
        plain: bool = False,
        notes: re.Pattern[bytes] | None = None,
    ) -> None:
        self.path = Path(path).expanduser()
        self._titles = titles
        self._data = _read_utf8(self.path)
        if notes is not None and (found := notes.match(self._data)):
            self._data = self._data[found.end() :]
        is_literal = plain and not _QUOTED_FIELD.search(self._data, 0, 200)
        self._quoting: Any = csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL
        lines = list(islice(self._lines(), _HEAD))
        if not plain:
            lines = [_COMMENTED_HEADER.sub("#", line) for line in lines]
            lines = ["\n" if _COMMENT.match(line) else line for line in lines]
        self._sep = WHITE_SPACE if plain else sep or _separator(lines)
        rows = list(self._split(lines))
        if not rows:
            raise InputError(f"{self.path} is empty")
        first = _first_row([row for _, row in rows], titles)
        self._starts = [start for start, _ in rows[first:]]
        self.head = [row for _, row in rows[first:]]

    def _lines(self) -> Iterator[str]:
        return map(bytes.decode, io.BytesIO(self._data))

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, each with the number of lines above it."""
        if self._sep == WHITE_SPACE:
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        rows = csv.reader(lines, delimiter=self._sep, quoting=self._quoting, skipinitialspace=True)
        start = 0
        try:
            for row in rows:
                if "".join(row).strip():
                    yield start, [field.strip() for field in row]
                start = rows.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {start + 1}: {error}") from error

    def header(self) -> list[str]:
        """The first row as names, which are empty where it has none, as for R's row names."""
        names, *rows = self.head
        if not rows:
            raise InputError(f"{self.path} has a header and no rows")
        if len(rows[0]) == len(names) + 1:
            if not any(row[-1] for row in rows):
                return [*names, ""]
            # Row names are numbers, quoted, a copy of a column, or the only IDs that there are.
            name, *fields = rows[0]
            has_titles = any(title_of(title) in self._titles for title in names)
            if name.isdecimal() or b'"' in self._data or name in fields or not has_titles:
                return ["", *names]
        if len(rows[0]) > len(names) or any(names[len(rows[0]) :]):
            self._require_width(len(names), 1)
        return names[: len(rows[0])]

    def columns(self, skip: int, text: Collection[int]) -> list[AnyArray]:
        """The columns below the first `skip` rows.

        Those in `text`, and any that hold more than numbers, are stripped text. In the others NaN
        is a missing value.
        """
        rows = self.head[skip:]
        if not rows:
            raise InputError(f"{self.path} has a header and no rows")
        width = len(rows[0])
        starts = [next(filter(None, column), None) for column in zip_longest(*rows)][:width]
        numeric = [
            k for k, start in enumerate(starts) if start and is_number(start) and k not in text
        ]
        gaps: Any = dict.fromkeys(numeric, MISSING)
        above = sum(map(len, islice(io.BytesIO(self._data), self._starts[skip])))
        body = _EMPTY_ROW.sub(b"", self._data[above:])
        try:
            frame = pd.read_csv(
                io.BytesIO(body),
                sep=r"\s+" if self._sep == WHITE_SPACE else self._sep,
                header=None,
                dtype={k: object for k in range(width) if k not in numeric},
                keep_default_na=False,
                na_values=gaps,
                quoting=self._quoting,
                skipinitialspace=b" " in body,
                low_memory=False,  # or a column's type could change from one block to the next
            )
        except (ValueError, OverflowError) as error:
            self._require_width(width, skip)
            reason = "a quotation mark is never closed" if "inside string" in str(error) else error
            raise InputError(f"{self.path} cannot be split into fields: {reason}") from error
        # Between runs of white space, only quotes can hold a space.
        is_padded = b'"' in self._data or (self._sep != WHITE_SPACE and b" " in self._data)
        columns = [_array(column, is_padded or k in numeric) for k, column in frame.items()]
        # pandas refuses a long row, but pads a short one.
        may_be_short = _is_blank(columns[-1]).any() and not self._has_fields(body, *frame.shape)
        if len(columns) != width or may_be_short:
            self._require_width(width, skip)
        return columns

    def _has_fields(self, body: bytes, rows: int, width: int) -> bool:
        """Whether a count shows that the rows have so many fields in all, without parsing them."""
        if any(character in body for character in b'"\v\f'):
            return False
        if self._sep == WHITE_SPACE:
            return len(body.split()) == rows * width
        return body.count(self._sep.encode()) == rows * (width - 1)

    def _require_width(self, width: int, skip: int) -> None:
        first = self._starts[skip]
        for start, row in self._split(islice(self._lines(), first, None)):
            if len(row) != width:
                raise InputError(
                    f"{self.path} has rows of different lengths: row {first + start + 1} has "
                    f"{'fewer' if len(row) < width else 'more'} than {width} fields. Write NA for "
                    "a missing value, and no separator inside a value"
                )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".bgz")


def _open_zstd(path: Path, mode: str, encoding: str) -> io.TextIOWrapper:
    zstandard = library("zstandard", "reading a .zst file")
    data = path.read_bytes()
    parts = []
    while data:
        frame = zstandard.ZstdDecompressor().decompressobj()
        with suppress(zstandard.ZstdError):
            parts.append(frame.decompress(data))
        if not frame.eof:
            raise InputError(f"{path} is cut short or is not a zstd file")
        data = frame.unused_data
    return io.TextIOWrapper(io.BytesIO(b"".join(parts)), encoding)


def _read_utf8(path: Path) -> bytes:
    """With no byte-order mark, and each line ended by a line feed."""
    opener: Any = gzip.open if is_gzipped(path) else open
    if path.suffix.lower() == ".zst":
        opener = _open_zstd
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            data: bytes = file.read().encode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8, or name it .gz") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut short or is not a gzip file: {error}") from error
    if b"\0" in data:  # pandas would end a field there
        raise InputError(f"{path} is not UTF-8 text: it holds a zero byte")
    return data


def _separator(lines: list[str]) -> str:
    """The first of tab, semicolon and comma that most lines have, or else white space."""
    lines = [_QUOTED_OR_DECIMAL_COMMA.sub("x", line + "\n") for line in lines if line.strip()]
    sep = next((c for c in "\t;," if 2 * sum(c in line for line in lines) > len(lines)), None)
    if sep == "\t":
        # Tabs may only align the columns, or stand beside spaces that separate too.
        by_tab = {line.count("\t") + 1 for line in lines if "\t" in line}
        by_space = {len(line.split()) for line in lines if "\t" in line}
        if len(by_space) == 1 and (len(by_tab) > 1 or min(by_space) > min(by_tab)):
            return WHITE_SPACE
    return sep or WHITE_SPACE


def _first_row(rows: list[list[str]], titles: Collection[str]) -> int:
    """Where the header is, if only notes are above it. No row that could be data is passed."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    for k, row in enumerate(rows):
        if len(row) >= width - 1 and any(title_of(field) in titles for field in row):
            return k
        if len(row) == width and all(row[:2]) and any(map(is_number, filter(None, row))):
            break
    return 0


def _array(column: pd.Series[Any], strip: bool) -> AnyArray:
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64, copy=True)
    if not strip:  # it was read as text, which has no NaN
        return column.to_numpy(object, copy=True)
    values = column.to_numpy(object, na_value="")
    return np.fromiter(map(str.strip, map(str, values)), object, len(values))


def _is_blank(column: AnyArray) -> Any:
    return column == "" if column.dtype == object else np.isnan(column)
