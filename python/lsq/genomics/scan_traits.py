"""The traits of a scan: which are binary, and which share their samples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.inputs.families import code_labels, is_binary, read_binary, read_plink_coding
from lsq.inputs.frames import is_frame, row_labels
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import RowFilter, read_aligned
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger


class Adjustment(Protocol):
    """What a whole-genome model gives the scan of one trait."""

    @property
    def family(self) -> str: ...

    @property
    def variance_ratio(self) -> float: ...

    def by_chromosome(self, labels: Any) -> Iterable[tuple[Ints, Floats, float]]: ...


class Traits(NamedTuple):
    """A column for each trait, in the order of the rows. A binary one has 1 for a case, else 0."""

    values: Floats
    names: list[str]
    binary: Bools
    cases: Sequence[Any] = ()  # the value or label of a case, or None for a quantity

    @classmethod
    def read(cls, y: Data, family: str | None, rows: Rows) -> Traits:
        y, labels = _with_labels_as_numbers(y)
        values, given_names, _ = read_aligned(y, rows, "y")
        count = values.shape[1]
        if count == 0:
            raise InputError("y has no columns")
        schema = MatrixSchema(count, given_names or (["y"] if count == 1 else None), "y")
        RowFilter(rows, drop=True).check(values, "y", schema)
        names = schema.names()
        binary = np.zeros(count, bool)
        cases: list[Any] = [None] * count
        for k, name in enumerate(names):
            trait = read_plink_coding(values[:, k], family, name)
            if family is None:
                _refuse_missing_code(trait, name)
            binary[k] = is_binary(trait) if family is None else family == "binomial"
            if binary[k]:
                trait, (_, cases[k]) = read_binary(trait, name, labels.get(k))
                logger.info("%s is binary, and its cases are %r", name, cases[k])
            values[:, k] = trait
        return cls(values, names, binary, cases)

    def groups(self, usable: Bools) -> Iterator[tuple[Ints, Ints]]:
        """The rows and traits of each null model. Quantities with the same samples share one."""
        present = ~np.isnan(self.values) & usable[:, None]
        patterns: dict[bytes | int, list[int]] = {}
        for k, column in enumerate(present.T):
            patterns.setdefault(k if self.binary[k] else np.packbits(column).tobytes(), []).append(
                k
            )
        for traits in patterns.values():
            yield np.flatnonzero(present[:, traits[0]]), np.array(traits)


def _refuse_missing_code(trait: Floats, name: str) -> None:
    if set(pd.unique(trait[~np.isnan(trait)])[:4]) in ({-9, 0, 1}, {-9, 1, 2}):
        raise InputError(
            f"{name} has two classes and −9. If that marks a missing value, replace it by NaN; if "
            'it is a quantity, pass family="gaussian"'
        )


def _with_labels_as_numbers(y: Data) -> tuple[Data, dict[int, Any]]:
    """y, and the two labels of each column that had any."""
    if not is_frame(y):
        coded, labels = code_labels(y, "y")
        return coded, {0: labels}
    coded = y
    found = {}
    for k, name in enumerate(y.columns if len({*y.columns}) == y.shape[1] else ()):
        column, found[k] = code_labels(y[name], str(name))
        if found[k] is not None and row_labels(y) is None:
            coded = coded.with_columns(column)
        elif found[k] is not None:
            coded = coded.copy()
            coded[name] = column.to_numpy()
    return coded, found
