"""The variables of a formula, evaluated on the rows that have all of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import Layout
from lsq.inputs.formula.variables import Factor, Numeric, Value, Variable, caller_namespace
from lsq.inputs.frames import (
    as_frame,
    column_at,
    column_names,
    is_frame,
    is_series,
    pandas_column,
    read_matrix,
    row_labels,
)
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Predictors, Schema, Term


class Terms(NamedTuple):
    """The right side of a formula, by the names of its variables."""

    terms: list[tuple[str, ...]]
    intercept: bool
    offsets: list[str]


class Table:
    """The columns of a frame by name, and the variables that a formula makes of them."""

    def __init__(self, data: Data, name: str) -> None:
        self.frame, self.name = as_frame(data, name), name
        self.positions = {column: j for j, column in enumerate(column_names(self.frame, name))}
        self.rows = Rows(len(self.frame), row_labels(self.frame))
        self.variables: dict[str, Variable] = {}
        self._borrowed: dict[str, Any] = {}
        self._scope: Mapping[str, Any] = {}

    def borrow_from_caller(self, formula: str) -> None:
        """As in R, a name that is not a column is looked up where the formula was written."""
        self._scope = caller_namespace()
        for name in syntax.columns_named(formula, self._scope) - set(self.positions):
            value = self._scope[name]
            is_data = isinstance(value, np.ndarray) or is_series(value) or is_frame(value)
            if not (is_data and value.shape and len(value) == self.rows.count):
                continue
            order = self.rows.match(len(value), row_labels(value), name)
            if len(value.shape) == 1:
                value = pandas_column(value)
            else:
                storage, names, _ = read_matrix(value, name)
                value = pd.DataFrame(storage.to_array(), columns=names, copy=False)
            self._borrowed[name] = value if order is None else _take(value, order)

    def columns(self) -> set[str]:
        return {*self.positions, *self._borrowed}

    def column(self, name: str) -> Any:
        if name in self._borrowed:
            return self._borrowed[name]
        if name not in self.positions:
            raise ValueError(f"{self.name} has no column {name!r}")
        return pandas_column(column_at(self.frame, self.positions[name]))

    def mask_categories(self, codes: list[Any]) -> None:
        """Makes `codes` missing in every column of text or categories."""
        for name in self.positions:
            column = self.column(name)
            if column.dtype.kind == "O":
                self._borrowed[name] = column.mask(column.isin(codes))

    def declare(self, text: str, is_column: bool | None = None) -> str:
        """Adds a column or normalised code to the variables, and returns its name."""
        if is_column is None:
            match = syntax.TOKEN.fullmatch(text)
            name = match and (match["quoted"] or match["name"])
            text, is_column = name or text, bool(name)
        if is_column:
            variable = Variable(text, [text])
        else:
            variable = Variable.from_code(text, self.columns(), self._scope)
        return self.variables.setdefault(variable.name, variable).name

    def declare_terms(self, text: str, dot: list[str]) -> Terms:
        side = syntax.expand(text, dot)
        terms = [tuple(self.declare(*variable) for variable in term) for term in side.terms]
        return Terms(terms, side.intercept, [self.declare(*offset) for offset in side.offsets])

    def evaluate(
        self, variables: Iterable[Variable], drop: bool, partial: Iterable[str] = ()
    ) -> dict[str, Value]:
        """Evaluates on the rows that `self.rows` keeps, and drops or refuses incomplete ones.

        The `partial` variables keep their missing values.
        """
        variables, partial = list(variables), set(partial)
        table = {
            name: self.column(name)
            for name in dict.fromkeys(c for v in variables for c in v.columns)
        }
        if self.rows.kept is not None:
            table = {name: _take(column, self.rows.kept) for name, column in table.items()}
        needed = dict.fromkeys(c for v in variables if v.name not in partial for c in v.columns)
        for name, column in table.items():
            if isinstance(column, pd.Series) and column.dtype.kind == "f":
                self._refuse(np.isinf(column.to_numpy(na_value=np.nan)), f"{name} is infinite")
        kept = self._drop({name: np.asarray(pd.isna(table[name].values)) for name in needed}, drop)
        if kept is not None:
            table = {name: _take(column, kept) for name, column in table.items()}
        if self.rows.n_kept == 0:
            return {}
        values = {v.name: v.evaluate(table, self.rows.n_kept) for v in variables}
        gaps = {}
        for name, value in values.items():
            if isinstance(value, Factor):
                gaps[name] = np.asarray(value.values.isna())
            elif not np.isfinite(value.values).all():
                self._refuse(np.isinf(value.values), f"{name} is infinite")
                gaps[name] = np.isnan(value.values)
        kept = self._drop({name: gap for name, gap in gaps.items() if name not in partial}, drop)
        return values if kept is None else take_values(values, kept)

    def _refuse(self, bad: Bools, complaint: str, cure: str = "") -> None:
        if bad.any():
            row = int(self.rows.positions()[np.argwhere(bad)[0, 0]])
            raise ValueError(f"{complaint} at {self.rows.describe(row)}{cure}")

    def _drop(self, gaps: dict[str, Bools], drop: bool) -> Ints | None:
        incomplete = np.zeros(self.rows.n_kept, bool)
        for name, gap in gaps.items():
            if not drop:
                self._refuse(gap, f"{name} is missing", '; pass missing="drop" to leave it out')
            incomplete |= gap if gap.ndim == 1 else gap.any(axis=1)
        if not incomplete.any():
            return None
        kept = np.flatnonzero(~incomplete)
        self.rows.kept = self.rows.positions()[kept]
        self.rows.n_dropped += int(incomplete.sum())
        return kept


def _take(column: Any, rows: Ints) -> Any:
    return column.take(rows).reset_index(drop=True)


def take_values(values: Mapping[str, Value], rows: Ints) -> dict[str, Value]:
    return {name: value._replace(values=value.values[rows]) for name, value in values.items()}


def numbers(values: Mapping[str, Value], name: str) -> Floats:
    """A variable that must be numeric, such as a response. True and False count as 1 and 0."""
    value = values[name]
    if isinstance(value, Numeric):
        return value.values
    if value.values.categories.dtype != bool:
        raise TypeError(f"{name} holds categories, but it must hold numbers")
    return np.asarray(value.values, np.float64)[:, None]


def vector(values: Mapping[str, Value], name: str) -> Floats:
    matrix = numbers(values, name)
    if matrix.shape[1] != 1:
        raise ValueError(f"{name} has {matrix.shape[1]} columns, but it must have one")
    return matrix[:, 0]


@dataclass
class FormulaSchema(Schema):
    formula: str
    variables: dict[str, Variable]
    layout: Layout
    offsets: list[str]

    def names(self) -> list[str]:
        return self.layout.names()

    def terms(self) -> list[Term]:
        return self.layout.terms()

    def _predictor_variables(self, also: Iterable[str] = ()) -> list[Variable]:
        wanted = {*self.offsets, *also}.union(*(term.variables for term in self.terms()))
        return [variable for variable in self.variables.values() if variable.name in wanted]

    def source_columns(self) -> list[str]:
        return list(dict.fromkeys(c for v in self._predictor_variables() for c in v.columns))

    def evaluate(
        self, new: Data, name: str, also: Iterable[str] = ()
    ) -> tuple[dict[str, Value], Rows]:
        """The variables of the terms and the offsets, and `also` others, on the complete rows."""
        table = Table(new, name)
        return table.evaluate(self._predictor_variables(also), drop=True), table.rows

    def predictors(self, values: Mapping[str, Value], rows: Rows) -> Predictors:
        if rows.n_kept == 0:
            return Predictors(read_matrix(np.empty((0, len(self.names()))), "").storage, rows)
        offset = np.sum([vector(values, o) for o in self.offsets], axis=0) if self.offsets else None
        return Predictors(self.layout.matrix(values, rows.n_kept), rows, offset)

    def summing_to_zero(self, values: Mapping[str, Value]) -> FormulaSchema:
        terms = [tuple(coding.variable for coding in term) for term in self.layout.codings]
        return replace(self, layout=Layout.learn(terms, self.layout.intercept, values, True))

    def read(self, new: Data, name: str) -> Predictors:
        return self.predictors(*self.evaluate(new, name))
