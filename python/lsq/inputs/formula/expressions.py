"""Evaluating a variable's syntax tree on the fit's rows, and again on new rows.

The first evaluation turns the tree into steps. Whatever is not one value per row, such as
`x.mean()` or a number of the caller's, becomes a constant. So new rows meet the fit's values, and
the steps hold nothing else of the data or of the caller's namespace.
"""

from __future__ import annotations

import builtins
import copy
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq.inputs.formula.columns import Columns
from lsq.inputs.formula.foreign import Method, as_list, call_foreign, lag
from lsq.inputs.formula.functions import BASIC_FUNCTIONS, RESERVED, as_columns
from lsq.inputs.formula.parser import Node, name_node
from lsq.inputs.formula.r_functions import R_CONSTANTS, R_FUNCTIONS
from lsq.inputs.formula.variables import Factor, Numeric, Value, classify, typed
from lsq.inputs.frames import is_frame
from lsq.runtime.errors import InputError

FUNCTIONS = BASIC_FUNCTIONS | R_FUNCTIONS
_ARRAYS = np.ndarray | pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray
# These are called and checked as the caller's own functions are.
_FOREIGN: dict[str, Any] = {"[]": as_list, "lag": lag}
# Python's other built-in names, such as id and type, are more likely columns that the data lack.
_BUILTIN_VALUES = {
    n: vars(builtins)[n] for n in ("True", "False", "None", "int", "float", "bool", "str")
}


class Constant(NamedTuple):
    value: Any


class Column(NamedTuple):
    name: str


@dataclass
class Call:
    text: str
    function: str | Callable[..., Any]  # a key of FUNCTIONS, or a foreign function
    arguments: list[Step]
    keywords: dict[str, Step]
    state: dict[str, Any] = field(default_factory=dict)

    def apply(self, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if not isinstance(self.function, str):
            return call_foreign(self.function, arguments, keywords, self.state)
        state = {"_state": self.state} if _has_state(self.function) else {}
        return FUNCTIONS[self.function](*arguments, **keywords, **state)


Step = Constant | Column | Call


@cache
def _has_state(name: str) -> bool:
    return "_state" in inspect.signature(FUNCTIONS[name]).parameters


def _walk(step: Step) -> Iterator[Step]:
    yield step
    if isinstance(step, Call):
        for child in (*step.arguments, *step.keywords.values()):
            yield from _walk(child)


def _in_float64(column: Any) -> Any:
    is_narrow = isinstance(column, pd.Series) and column.dtype.kind == "f"
    return column.astype(np.float64) if is_narrow else column


def _as_rows(value: Any, name: str) -> Any:
    """One value per row as a Series or a frame. Any other object stays as it is."""
    if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(
        pd.RangeIndex(len(value))
    ):
        raise ValueError(f"{name} reorders or relabels the rows")
    if not _is_data(value) or np.ndim(value) == 0:
        return value
    if np.ndim(value) > 1:
        return as_columns(value) if not is_frame(value) else value
    return typed(pd.Series(value, name=name, copy=False), name)


def _is_data(value: Any) -> bool:
    """Numbers or labels, and not an object on the way to them such as `x.groupby(g)`."""
    if isinstance(value, list):
        return all(map(pd.api.types.is_scalar, value))
    return isinstance(value, _ARRAYS) or pd.api.types.is_scalar(value)


def _replay(step: Step, columns: Mapping[str, Any]) -> Any:
    if isinstance(step, Constant):
        return step.value
    if isinstance(step, Column):
        return _in_float64(columns[step.name])
    arguments = [_replay(child, columns) for child in step.arguments]
    keywords = {name: _replay(child, columns) for name, child in step.keywords.items()}
    return _as_rows(step.apply(arguments, keywords), step.text)


@contextmanager
def _evaluating(name: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except NameError as error:
        raise InputError(
            f"{error}" if repr(name) in str(error) else f"{error}, in {name}"
        ) from None
    except Exception as error:
        raise InputError(f"cannot evaluate {name}: {error}") from error


def caller_namespace() -> Mapping[str, Any]:
    """The names visible where the user called lsq."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "lsq":
        frame = frame.f_back
    return {} if frame is None else ChainMap(dict(frame.f_locals), frame.f_globals)


class _Learner:
    """Each method returns a step and its value on the fit's rows."""

    def __init__(self, data: Columns, scope: Mapping[str, Any]) -> None:
        self.data = data
        self.names = ChainMap(RESERVED, dict(scope), R_CONSTANTS, _BUILTIN_VALUES)

    def learn(self, node: Node) -> tuple[Step, Any]:
        step, value = self.visit(node)
        if isinstance(step, Constant) and self.data.borrow(node.text, value):
            return self.column(node.text)
        if isinstance(step, Constant) and isinstance(value, _ARRAYS | list | dict):
            return Constant(copy.deepcopy(value)), value
        return step, value

    def column(self, name: str) -> tuple[Step, Any]:
        return Column(name), _in_float64(self.data[name])

    def visit(self, node: Node) -> tuple[Step, Any]:
        if node.kind == "literal":
            return Constant(node.value), node.value
        if node.kind == "brackets":
            return self.visit(node.arguments[0])
        if node.kind == "sum":
            return self.apply(node, "+-", [Node("literal", "", node.value), *node.arguments])
        if node.kind == "operator":
            return self.apply(node, _FOREIGN.get(node.value, node.value), list(node.arguments))
        if node.kind == "call":
            return self.call(node)
        if node.kind == "name" and node.value in self.data:
            return self.column(node.value)
        node = self.split_dots(node)
        if node.kind == "attribute":
            return self.method(node, node, None)
        if node.value not in self.names:
            raise NameError(f"{self.data.name} has no column {node.value!r}")
        return Constant(self.names[node.value]), self.names[node.value]

    def split_dots(self, node: Node) -> Node:
        """`Sepal.Length.max` is an attribute of the longest name before a dot that is known."""
        head = node.value if node.kind == "name" else ""
        while head := head.rpartition(".")[0]:
            if head in self.data or head in self.names:
                return Node("attribute", node.text, node.value[len(head) + 1 :], (name_node(head),))
        return node

    def call(self, node: Node) -> tuple[Step, Any]:
        callee, *arguments = node.arguments
        if callee.text in FUNCTIONS or callee.text in _FOREIGN:
            return self.apply(node, _FOREIGN.get(callee.text, callee.text), arguments)
        callee = self.split_dots(callee)
        if callee.kind == "attribute":
            return self.method(node, callee, arguments)
        function = self.names.get(callee.text, vars(builtins).get(callee.text))
        if not callable(function):
            raise NameError(f"there is no function {callee.text!r}")
        return self.apply(node, function, arguments)

    def method(self, node: Node, callee: Node, arguments: list[Node] | None) -> tuple[Step, Any]:
        """An attribute, which is called unless `arguments` is None."""
        owner = callee.arguments[0]
        reserved = owner.kind == "name" and owner.value in RESERVED
        step, value = (None, RESERVED[owner.value]) if reserved else self.visit(owner)
        if isinstance(step, Constant) and not is_frame(value):
            step, value = (
                self.column(owner.text) if self.data.borrow(owner.text, value) else (step, value)
            )
        if isinstance(step, Column | Call):
            method = Method(callee.value, called=arguments is not None)
            return self.apply(node, method, arguments or [], [(step, value)])
        # Only the attribute is kept of a module, an object or a frame of the caller's.
        found = attrgetter(callee.value)(value)
        if arguments is None:
            return Constant(found), found
        is_ifelse = found is np.where and len(arguments) == 3
        return self.apply(node, "ifelse" if is_ifelse else found, arguments)

    def apply(
        self, node: Node, function: Any, nodes: list[Node], first: Any = ()
    ) -> tuple[Step, Any]:
        arguments = [*first, *map(self.learn, nodes)]
        keywords = {name: self.learn(child) for name, child in node.keywords.items()}
        steps = {name: step for name, (step, _) in keywords.items()}
        call = Call(node.text, function, [step for step, _ in arguments], steps)
        value = call.apply([v for _, v in arguments], {k: v for k, (_, v) in keywords.items()})
        from_data = any(isinstance(step, Column) for step in _walk(call))
        is_summary = _is_data(value) and np.shape(value)[:1] != (self.data.rows.count,)
        if is_summary or not from_data:
            return Constant(value), value
        return call, _as_rows(value, node.text)


@dataclass
class Variable:
    """A column, or an expression of columns."""

    name: str
    step: Step
    columns: list[str]  # those that new data must have
    # The fit's columns and their result, if a foreign function may look across rows.
    training: tuple[dict[str, Any], Value] | None = None

    @classmethod
    def learn(
        cls, name: str, node: Node, data: Columns, scope: Mapping[str, Any]
    ) -> tuple[Variable, Value]:
        if node.kind == "name" and node.value in data:
            step: Step = Column(node.value)
            result = data[node.value]
        else:
            with _evaluating(name):
                step, result = _Learner(data, scope).learn(node)
        if isinstance(step, Constant):
            raise InputError(
                f"{data.name} has no column {name!r}, and it lacks one value for each row"
            )
        value = classify(result, name, data.rows.count)
        steps = list(_walk(step))
        columns = {s.name: data[s.name] for s in steps if isinstance(s, Column)}
        functions = [s.function for s in steps if isinstance(s, Call)]
        by_row = all(isinstance(f, str | np.ufunc) for f in functions)
        return cls(name, step, list(columns), None if by_row else (columns, value)), value

    def evaluate(self, data: Columns) -> Value:
        """The value on new rows."""
        new = {name: data[name] for name in self.columns}
        rows = data.rows.count
        if self.training is None:
            return self._value(new, rows)
        old, fitted = self.training
        if all(_in_float64(new[name]).equals(_in_float64(old[name])) for name in new):
            return fitted
        # A function that treats each row alone is unmoved by other rows and by their order.
        both = {name: pd.concat([old[name], new[name][::-1]], ignore_index=True) for name in new}
        count = len(fitted.values)
        alone = self._value(new, rows)
        together = self._value(both, count + rows)
        if not (
            _agree(fitted, together, slice(count))
            and _agree(alone, together, slice(None, count - 1, -1))
        ):
            raise InputError(
                f"{self.name} depends on other rows, so it has no value for new ones; "
                "compute it as a column of the data, and fit that"
            )
        return alone

    def _value(self, columns: Mapping[str, Any], rows: int) -> Value:
        if isinstance(self.step, Column):
            return classify(columns[self.step.name], self.name, rows)
        with _evaluating(self.name):
            result = _replay(self.step, columns)
        return classify(result, self.name, rows)


def _agree(part: Value, whole: Value, rows: slice) -> bool:
    a, b = part.values, whole.values[rows]
    if isinstance(part, Numeric) and isinstance(whole, Numeric):
        # Vectorised code may round differently at another length.
        rounding = 1e-14 * np.max(np.abs(b), axis=0, where=np.isfinite(b), initial=0)
        return a.shape == b.shape and np.allclose(a, b, 1e-12, rounding, equal_nan=True)
    missing = pd.isna(a).reshape(len(a), -1).any(axis=1)
    if not np.array_equal(missing, pd.isna(b).reshape(len(b), -1).any(axis=1)):
        return False
    are_factors = isinstance(part, Factor) and isinstance(whole, Factor)
    return bool(missing.all()) or (are_factors and list(a[~missing]) == list(b[~missing]))
