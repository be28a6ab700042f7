"""Evaluating the variables of a formula. Column names and data values never become code."""

from __future__ import annotations

import builtins
import importlib
import inspect
import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from lsq._types import Floats
from lsq.inputs.formula.syntax import TOKEN, display
from lsq.inputs.frames import is_frame, numeric_column, read_matrix
from lsq.inputs.rows import are_small_counts, dense_codes
from lsq.matrix.storage import SINGLE_EPSILON


class Numeric(NamedTuple):
    values: Floats  # one row per row of the data
    suffixes: list[str]  # what each column adds to the variable's name
    precision: float | Floats


class Factor(NamedTuple):
    values: Any  # a pandas Categorical
    contrasts: Any = None


Value = Numeric | Factor


def _factor(values: Any, contrasts: Any = None, *, levels: Any = None) -> Factor:
    """The formula's C(): treat values as categories, with a coding and an order of levels."""
    if are_small_counts(numbers := getattr(values, "values", values)):
        codes, seen = dense_codes(numbers)
        categories = pd.Categorical.from_codes(codes, pd.Index(seen), validate=False)
    else:
        categories = pd.Categorical(values)
    if levels is not None:
        levels = list(levels)
        unlisted = categories.remove_unused_categories().categories.difference(levels)
        if len(unlisted):
            raise ValueError(f"the level {unlisted.tolist()[0]!r} is not among levels={levels}")
        categories = categories.set_categories(levels)
    return Factor(categories, contrasts)


def _cbind(*columns: Any) -> pd.DataFrame:
    return pd.concat([pd.Series(column) for column in columns], axis=1)


_FUNCTIONS = {
    **{name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tan", "log1p", "expm1")},
    **TRANSFORMS,
    "exp10": lambda x: np.power(10.0, x),
    "offset": TRANSFORMS["I"],
    "ifelse": np.where,
    "cbind": _cbind,
    "C": _factor,
    "factor": _factor,
    "TRUE": True,
    "FALSE": False,
}


def caller_namespace() -> Mapping[str, Any]:
    """The names visible where the user called lsq."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "lsq":
        frame = frame.f_back
    return {} if frame is None else ChainMap(dict(frame.f_locals), frame.f_globals)


class _Module(NamedTuple):
    """A module held by name, so that a fit can be pickled."""

    name: str


@dataclass
class Variable:
    """A column, or code on columns. `state` holds what transforms such as poly() have learnt."""

    name: str
    columns: list[str]
    code: str | None = None
    constants: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_code(cls, code: str, columns: Collection[str], scope: Mapping[str, Any]) -> Variable:
        used: list[str] = []

        def replace(match: re.Match[str]) -> str:
            name = match["quoted"] or match["name"] or ""
            name, dot, attribute = (name, "", "") if name in columns else name.partition(".")
            if name not in columns:
                if match["quoted"]:
                    raise ValueError(f"the data have no column {match['quoted']!r}")
                return match[0]
            used.append(name)
            # Whole numbers label categories as they are, and elsewhere become floats, which do
            # not wrap around.
            raw = re.search(r"\b(C|factor)\(\s*$", code[: match.start()]) is not None
            raw = raw and code[match.end() :].lstrip()[:1] in ",)"
            return f"{'_raw' if raw else '_column'}{len(used) - 1}{dot}{attribute}"

        # x.mean() is a call, which TOKEN passes over: set the column apart from its method.
        spaced = re.sub(
            r"""("[^"]*"|'[^']*'|`[^`]*`)|(?<![\w.])([^\W\d]\w*)(?=\.[\w.]*\()""",
            lambda m: f"({m[2]})" if m[2] in columns and m[2] not in _FUNCTIONS else m[0],
            code,
        )
        label, code = display(code), spaced
        python = TOKEN.sub(replace, code)
        constants = {
            name: _Module(value.__name__) if isinstance(value := scope[name], ModuleType) else value
            for name in set(
                re.findall(r"(?<![\w.])[^\W\d]\w*", re.sub(r"'.*?'|\".*?\"", "", python))
            )
            if name in scope and name not in _FUNCTIONS and not hasattr(builtins, name)
        }
        return cls(label, used, python, constants)

    def evaluate(self, table: Mapping[str, Any], rows: int) -> Value:
        if self.code is None:
            return _classify(table[self.name], self.name, rows)
        names = dict(_FUNCTIONS)
        for name, held in self.constants.items():
            names[name] = importlib.import_module(held.name) if type(held) is _Module else held
        for i, name in enumerate(self.columns):
            column = names[f"_raw{i}"] = table[name]
            number = isinstance(column, pd.Series) and column.dtype.kind in "iuf"
            names[f"_column{i}"] = column.astype(np.float64) if number else column
        try:
            with np.errstate(all="ignore"):
                result = stateful_eval(self.code, names, {}, self.state, None)
        except NameError as error:
            raise ValueError(f"the data have no column {error.name!r}, in {self.name}") from error
        except Exception as error:
            reason = re.sub(r"_(?:raw|column)(\d+)", lambda m: self.columns[int(m[1])], str(error))
            raise ValueError(f"cannot evaluate {self.name}: {reason}") from error
        value: Value = _classify(getattr(result, "__wrapped__", result), self.name, rows, result)
        if isinstance(value, Numeric) and any(_is_single(table[name]) for name in self.columns):
            return Numeric(value.values, value.suffixes, SINGLE_EPSILON)
        return value


def _is_single(column: Any) -> bool:
    return str(getattr(column, "dtype", "")).lower() == "float32"


def _classify(result: Any, name: str, rows: int, wrapper: Any = None) -> Value:
    if isinstance(result, dict):
        result = pd.DataFrame({k: v for k, v in result.items() if not str(k).startswith("__")})
    values = result.values if isinstance(result, Factor) else result
    if np.ndim(values) == 0 or len(values) != rows:
        raise ValueError(f"{name} must give one value for each of the {rows} rows")
    if isinstance(result, Factor):
        return Factor(*result)
    if np.ndim(result) == 1:
        column = result if isinstance(result, pd.Series) else pd.Series(result, copy=False)
        kind = column.dtype.kind
        inferred = pd.api.types.infer_dtype(column) if column.dtype == object else ""
        if kind == "b" or inferred == "boolean":
            codes = column.astype("Int8").fillna(-1).to_numpy(np.int8)
            return Factor(
                pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype([False, True]))
            )
        if inferred.startswith("mixed") and inferred != "mixed-integer-float":
            raise TypeError(f"{name} mixes text with other values; give it one type")
        if kind in "OU" and inferred in ("", "string", "bytes"):
            return Factor(pd.Categorical(column))
        result = numeric_column(column, name)
    storage, names, _ = read_matrix(result, name)
    if np.ndim(result) == 1:
        names = [""]
    elif not is_frame(result):
        metadata = getattr(wrapper, "__formulaic_metadata__", None)
        names = list(getattr(metadata, "column_names", None) or map(str, range(storage.shape[1])))
    suffixes = [f"[{n}]" if n else "" for n in names or ()]
    return Numeric(storage.to_array(), suffixes, storage.precision)
