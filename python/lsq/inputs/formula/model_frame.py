"""The variables of a formula, evaluated on all rows and kept on the complete ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import EPSILON, Bools, Data, Floats, Ints
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import Layout
from lsq.inputs.formula.columns import Columns
from lsq.inputs.formula.expressions import Variable
from lsq.inputs.formula.parser import name_node, parse
from lsq.inputs.formula.variables import Numeric, Value
from lsq.inputs.frames import read_matrix
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Predictors, Schema, Term
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError


class Terms(NamedTuple):
    """The right side of a formula, by the names of its variables."""

    terms: list[tuple[str, ...]]
    intercept: bool
    offsets: list[str]


class Table:
    """The variables that a formula makes of a frame. Names not in it are looked up in `scope`."""

    def __init__(self, data: Data, name: str, scope: Mapping[str, Any] | None = None) -> None:
        self.data = Columns(data, name)
        self.rows = self.data.rows
        self.scope = scope or {}
        self.variables: dict[str, Variable] = {}
        self._values: dict[str, Value] = {}

    def declare(self, text: str, is_column: bool = False) -> str:
        """Evaluates a column or code on all rows, and returns the name of that variable."""
        node = name_node(text) if is_column else parse(text)
        name: str = node.value if node.kind == "name" else node.text
        if name not in self.variables:
            self.variables[name], self._values[name] = Variable.learn(
                name, node, self.data, self.scope
            )
        elif name in self.data.positions and (node.kind == "name") != (
            self.variables[name].columns == [name]
        ):
            raise InputError(f"{name} is both a column and an expression; rename the column")
        return name

    def declare_terms(self, text: str, dot: list[str], with_views: bool = False) -> Terms:
        """`with_views` spares the copy of a column that is a term and is in no expression.

        The caller must then call `replace_views`.
        """
        side = syntax.expand(text, dot)
        for name, is_column in side.removed:
            if is_column and name not in self.data and name not in self.scope:
                raise InputError(f"{self.data.name} has no column {name!r} to leave out")
        if with_views:
            code = " ".join(v.text for v in chain(*side.terms, side.offsets) if not v.is_column)
            alone = {term[0].text for term in side.terms if len(term) == 1 and term[0].is_column}
            self.data.viewed = {name for name in alone - set(self.data.used) if name not in code}
        terms = [tuple(self.declare(*variable) for variable in term) for term in side.terms]
        return Terms(terms, side.intercept, [self.declare(*offset) for offset in side.offsets])

    def evaluate(
        self, variables: Iterable[Variable], drop: bool, partial: Iterable[str] = ()
    ) -> dict[str, Value]:
        """The values on the rows that `self.rows` keeps. Incomplete rows are dropped or refused.

        The `partial` variables keep their missing values.
        """
        variables = list(variables)
        partial = set(partial)
        computed = {c for v in variables if v.columns != [v.name] for c in v.columns}
        kept = np.zeros(self.rows.count, bool)
        kept[slice(None) if self.rows.kept is None else self.rows.kept] = True
        for name in dict.fromkeys(c for v in variables for c in v.columns):
            column = self.data[name]
            if column.ndim == 1 and column.dtype.kind == "f":
                self._refuse(
                    kept & np.isinf(column.to_numpy(na_value=np.nan)), f"{name} is infinite"
                )
        if self.rows.n_kept == 0:
            return {}
        values = {v.name: self._values.get(v.name) or v.evaluate(self.data) for v in variables}
        infinite = {}
        for name, value in values.items():
            if isinstance(value, Numeric):
                # Rounding in a float32 column cannot alias the terms that are computed from it.
                if name in computed:
                    values[name] = value._replace(precision=EPSILON)
                if np.isfinite(value.values).all():
                    continue
                infinite[name] = np.isinf(value.values).any(axis=1)
            if name not in partial:
                missing = pd.isna(value.values).reshape(len(kept), -1).any(axis=1)
                if not drop:
                    cure = '; pass missing="drop" to leave it out'
                    self._refuse(kept & missing, f"{name} is missing", cure)
                kept &= ~missing
        for name, bad in infinite.items():
            self._refuse(kept & bad, f"{name} is infinite")
        if kept.all():
            return values
        self.rows.n_dropped += self.rows.n_kept - int(kept.sum())
        self.rows.kept = np.flatnonzero(kept)
        return take_values(values, self.rows.kept)

    def replace_views(self, values: dict[str, Value], layout: Layout, X: Storage) -> None:
        """Replaces each view of the frame by its column of X, or failing that by a copy."""
        whole = self.rows.kept is None
        places = {term.name: term.columns.start for term in layout.terms()}
        for name in self.data.viewed & self.data.positions.keys():
            if self.data[name].dtype != np.float64:
                continue
            if whole and isinstance(X, DenseStorage):
                column = X.array[:, places[name]]
            else:
                column = self.data[name].to_numpy(copy=True)
            self.data.used[name] = pd.Series(column, name=name, copy=False)
            if whole:
                values[name] = values[name]._replace(values=column[:, None])

    def _refuse(self, bad: Bools, complaint: str, cure: str = "") -> None:
        if bad.any():
            raise InputError(f"{complaint} at {self.rows.describe(int(np.argmax(bad)))}{cure}")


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
        raise InputError(f"{name} has {matrix.shape[1]} columns, but it must have one")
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

    def predictor_values(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Those of `values` that the terms and the offsets use."""
        return {variable.name: values[variable.name] for variable in self._predictor_variables()}

    def source_columns(self) -> list[str]:
        return list(dict.fromkeys(c for v in self._predictor_variables() for c in v.columns))

    def evaluate(
        self, new: Data, name: str, also: Iterable[str] = ()
    ) -> tuple[dict[str, Value], Rows]:
        """The variables of the terms and the offsets, and `also` others, on the complete rows."""
        table = Table(new, name)
        table.data.viewed.update(table.data.positions)  # a prediction keeps none of them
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
