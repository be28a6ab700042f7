"""The `absorb=` option: factors given as columns of a formula's data, or as arrays of labels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Data, Ints, Missing
from lsq.inputs.formula.columns import Columns
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.frames import column_at, column_names, is_frame, pandas_column, row_labels
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.levels import compress, factorize
from lsq.inputs.model_data import ModelData
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.side_arrays import require_rows
from lsq.inputs.streaming.read import is_streamed
from lsq.runtime.errors import InputError

_DROP_CURE = '; pass missing="drop" to leave such rows out'


class Labels(NamedTuple):
    """One factor. `codes` has the position in `levels` of each row, or −1 where it is missing."""

    name: str
    codes: AnyArray
    levels: pd.Index[Any]
    in_data: bool  # it is a column of a formula's data, and so of new data too

    def take_rows(self, rows: Ints | None) -> Labels:
        """With only the levels that those rows have."""
        if rows is None:
            return self
        codes, occurs = compress(self.codes[rows], len(self.levels))
        return self._replace(codes=codes, levels=self.levels[occurs])


def _named(absorb: Data) -> list[tuple[str, Data]]:
    """Each factor's name, with its labels or the name of its column."""
    if isinstance(absorb, Mapping):
        named = [(str(name), values) for name, values in absorb.items()]
    elif is_frame(absorb):
        names = column_names(absorb, "absorb")
        named = [(name, column_at(absorb, j)) for j, name in enumerate(names)]
    else:
        if isinstance(absorb, np.ndarray) and absorb.ndim == 2:
            absorb = list(absorb.T)
        elif not isinstance(absorb, list | tuple):
            absorb = [absorb]
        own_names = [v if isinstance(v, str) else getattr(v, "name", None) for v in absorb]
        named = [
            (f"factor{k}" if name in (None, "") else str(name), values)
            for k, (name, values) in enumerate(zip(own_names, absorb, strict=True))
        ]
    if not named:
        raise ValueError("absorb names no factor; leave it out, or pass None")
    if not all(isinstance(values, str) or np.ndim(values) == 1 for _, values in named):
        raise TypeError(
            "absorb takes a list of factors, each the name of a column or one label per row, as "
            'in absorb=["firm", "year"] or absorb=[labels]'
        )
    if len(dict(named)) < len(named):
        raise ValueError("absorb has two factors of one name; pass a dict of names and labels")
    return named


def _read_labels(name: str, values: Data, rows: Rows, table: Columns | None) -> Labels:
    """For all rows of the input."""
    if isinstance(values, str):
        if table is None:
            raise ValueError(
                f"absorb names the column {values!r}, which needs a formula and its data; with X "
                "and y, pass the labels themselves, as in absorb=[labels]"
            )
        return Labels(name, *factorize(table[values]), in_data=name == values)
    values = rows.conform(values, f"absorb's {name}")
    order = rows.match(len(values), row_labels(values), f"absorb's {name}")
    codes, levels = factorize(pandas_column(values))
    return Labels(name, codes if order is None else codes[order], levels, in_data=False)


def _unlabelled(factors: list[Labels], rows: Rows, drop: bool, cure: str) -> Any:
    """Which rows of the input lack a label, or False if none does."""
    missing: Any = False
    for factor in factors:
        if factor.codes.min(initial=0) < 0:
            if not drop:
                place = rows.describe(int(np.argmin(factor.codes)))
                raise InputError(f"absorb's {factor.name} is missing at {place}{cure}")
            missing = missing | (factor.codes < 0)
    return missing


def read_absorbed(
    X: Data, y: Data, absorb: Data, weights: Data, missing: Missing, family: str | None
) -> tuple[ModelData, list[Labels]]:
    """The data and the factors on the kept rows. The factors stand for the intercept."""
    if is_streamed(X):
        raise ValueError("absorb= needs the rows in memory, not in an Accumulator or in Dask")
    named = _named(absorb)
    if isinstance(X, str):
        reader = FormulaReader(X, y, drops_missing(missing, True))
        table = reader.table
        factors = [_read_labels(name, values, table.rows, table.data) for name, values in named]
        unlabelled = _unlabelled(factors, table.rows, reader.drop, _DROP_CURE)
        if np.any(unlabelled):  # these rows must go before the formula learns its factors' levels
            table.data.borrow("(absorb)", np.where(unlabelled, np.nan, 0))
            table.declare("(absorb)", is_column=True)
        data = reader.read(True, weights, any_size=True)
    else:
        data = read_model(X, y, weights=weights, missing=missing, family=family, any_size=True)
        factors = [_read_labels(name, values, data.rows, None) for name, values in named]
        unlabelled = _unlabelled(factors, data.rows, data.drops_missing, _DROP_CURE)
        if np.any(unlabelled):
            before = data.rows.n_kept
            data = data.take_rows(np.flatnonzero(~unlabelled[data.rows.positions()]))
            data.rows.n_dropped += before - data.rows.n_kept
            require_rows(data.rows)
    return replace(data, intercept=False), [factor.take_rows(data.rows.kept) for factor in factors]


def read_new_codes(
    fitted: list[Labels], new: Data, absorb: Data, rows: Rows, drop: bool
) -> list[Ints]:
    """Each factor's codes for the kept `rows` of new data, with −1 where a label is missing."""
    names = [factor.name for factor in fitted]
    if absorb is None and not all(factor.in_data for factor in fitted):
        raise ValueError(
            "the fit absorbed arrays of labels; pass those of the new rows as absorb=, in the "
            f"order {', '.join(names)}"
        )
    named = _named(names if absorb is None else absorb)
    if len(named) != len(names):
        raise ValueError(f"absorb has {len(named)} factors, but the fit has {len(names)}")
    given = dict(named)
    if given.keys() != set(names):
        if any(name != own and name in names for name, own in zip(given, names, strict=True)):
            raise ValueError(f"absorb must give its factors in the order {', '.join(names)}")
        given = dict(zip(names, given.values(), strict=True))
    table = Columns(new, "new") if any(isinstance(v, str) for v in given.values()) else None
    factors = [_read_labels(name, given[name], replace(rows), table) for name in names]
    _unlabelled(factors, rows, drop, cure="")
    all_codes = []
    for factor, known in zip(factors, fitted, strict=True):
        own = factor.codes[rows.positions()]
        codes = np.append(known.levels.get_indexer(factor.levels), -1)[own]
        if (unseen := own[(codes < 0) & (own >= 0)]).size:
            level = factor.levels[unseen[:1]].tolist()[0]
            raise InputError(f"{factor.name} has the level {level!r}, which the fit has not seen")
        all_codes.append(codes)
    return all_codes
