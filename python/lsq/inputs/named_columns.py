"""The columns of a file or a frame, found by their titles."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Data, Floats, Ints
from lsq.inputs import text_values
from lsq.inputs.frames import as_frame
from lsq.inputs.text_tables import TextTable, title_of
from lsq.runtime.errors import InputError

Titles = Mapping[str, Sequence[str]]


class NamedColumns:
    """`text` and `numbers` give each wanted column's titles, of which the first present counts.

    A column that is absent reads as missing values.
    """

    def __init__(self, source: Data, name: str, text: Titles, numbers: Titles) -> None:
        self._titles = {**text, **numbers}
        self.name = name
        if isinstance(source, str | os.PathLike):
            table = TextTable(source, titles={*chain(*self._titles.values())})
            self.name = str(table.path)
            self._found = self._find(table.header())
            columns = table.columns(1, [k for key, k in self._found.items() if key in text])
            self._columns = {key: columns[k] for key, k in self._found.items()}
            self.count = len(columns[0])
        else:
            frame = as_frame(source, name)
            self._found = self._find(list(frame.columns))
            self._columns = {
                key: frame[frame.columns[k]].to_numpy() for key, k in self._found.items()
            }
            self.count = len(frame)
        if self.count == 0:
            raise InputError(f"{self.name} is empty: it has no rows")

    def _find(self, header: Sequence[object]) -> dict[str, int]:
        self.header = [title_of(name) for name in header]
        found = {}
        for key, titles in self._titles.items():
            if title := next((title for title in titles if title in self.header), None):
                if self.header.count(title) > 1:
                    raise InputError(f"{self.name} has two columns named {title!r}")
                found[key] = self.header.index(title)
        return found

    def __contains__(self, key: str) -> bool:
        return key in self._found

    def title(self, key: str) -> str:
        """The title under which a column was found."""
        return self.header[self._found[key]]

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self:
                raise InputError(
                    f"{self.name} has no column {' or '.join(map(repr, self._titles[key]))}; its "
                    f"header has {', '.join(self.header):.200}"
                )

    def text(self, key: str, missing: str = ".") -> AnyArray:
        if key not in self:
            return np.full(self.count, missing, object)
        column = pd.Series(self._columns[key], dtype=object)
        return np.where(column.isna() | column.isin(text_values.MISSING), missing, column)

    def numbers(self, key: str) -> Floats:
        if key not in self:
            return np.full(self.count, np.nan)
        return text_values.numbers(self._columns[key], f"{self.name}: {self.title(key)}", 2)

    def positions(self, key: str) -> Ints:
        return text_values.positions(self.numbers(key), f"{self.name}: the position", 2)
