"""lme4's random-effects terms: from `(1 + x | a/b)` to codes and columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Floats, Ints
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import Layout, level_codes
from lsq.inputs.formula.model_frame import Table, Terms
from lsq.inputs.formula.variables import Factor, Value
from lsq.inputs.model_data import ModelData
from lsq.inputs.rows import dense_codes
from lsq.linalg.dense import product
from lsq.solvers.least_squares import solve


class Declared(NamedTuple):
    """A term as written: the name and variables of its grouping, and its effects."""

    group: str
    factors: tuple[str, ...]
    effects: Terms


def declare(table: Table, pieces: list[str]) -> list[Declared]:
    """`a/b` stands for a and b:a, and `||` for one term per effect."""
    left, *between, right = pieces
    if between not in ([], [""]) or not left or not right:
        raise ValueError(f"cannot read the random-effects term ({'|'.join(pieces)})")
    effects = table.declare_terms(left, [])
    if effects.offsets or not (effects.terms or effects.intercept):
        raise ValueError(f"({left} | {right}) needs at least one effect, and no offset")
    parts = [effects]
    if between:
        parts = [Terms([], True, [])] * effects.intercept + [
            Terms([t], False, []) for t in effects.terms
        ]
    declared = []
    for term in syntax.expand(right, []).terms[::-1]:
        term = term[::-1] if "/" in right else term
        name = ":".join(syntax.display(variable.text) for variable in term)
        codes = (f"C(`{v.text}`)" if v.is_column else f"C({v.text})" for v in term)
        factors = tuple(table.declare(code, False) for code in codes)
        declared += [Declared(name, factors, part) for part in parts]
    return declared


def _categories(values: Mapping[str, Value], name: str) -> Any:
    value = values[name]
    assert isinstance(value, Factor)
    return value.values


class Grouping:
    """The combinations of levels of some factors that occur in the data."""

    def __init__(self, name: str, factors: tuple[str, ...], values: Mapping[str, Value]) -> None:
        self.name, self.factors = name, factors
        self._levels = [_categories(values, factor).categories for factor in factors]
        self._seen: list[Ints] = []  # after each factor, the combined codes that occur
        codes = np.zeros(1, np.int64)
        for factor, levels in zip(factors, self._levels, strict=True):
            combined = codes * len(levels) + _categories(values, factor).codes
            if self._seen:
                codes, seen = pd.factorize(combined, sort=True)
            else:
                codes, seen = dense_codes(combined)
            self._seen.append(seen)
        self.codes, self.count = codes.astype(np.int64, copy=False), len(self._seen[-1])

    def labels(self) -> pd.Index[Any]:
        codes = np.arange(self.count)
        parts: list[pd.Index[Any]] = []
        for levels, seen in zip(self._levels[::-1], self._seen[::-1], strict=True):
            codes, own = np.divmod(seen[codes], len(levels))
            parts.append(levels[own])
        if len(parts) == 1:
            return parts[0].rename(self.name)
        return pd.Index(
            [":".join(map(str, row)) for row in zip(*parts[::-1], strict=True)], name=self.name
        )

    def read(self, values: Mapping[str, Value], allow_new: bool) -> Ints:
        """The codes of new rows, with −1 for a level that the fit has not seen."""
        codes = np.zeros(1, np.int64)
        for factor, levels, seen in zip(self.factors, self._levels, self._seen, strict=True):
            own = level_codes(_categories(values, factor), levels)
            if seen is self._seen[0]:
                lookup = np.full(len(levels) + 1, -1)
                lookup[seen] = np.arange(len(seen))
                codes = lookup[own]
                continue
            combined = np.where((codes < 0) | (own < 0), -1, codes * len(levels) + own)
            codes = np.asarray(pd.Index(seen).get_indexer(pd.Index(combined)), np.int64)
        if not allow_new and (codes < 0).any():
            row = int(np.argmin(codes))
            level = ":".join(str(_categories(values, factor)[row]) for factor in self.factors)
            raise ValueError(
                f"{self.name} has the level {level!r}, which the fit has not seen; pass "
                "allow_new_groups=True to give it the population value, or random=False"
            )
        return codes


@dataclass
class RandomTerm:
    """The fit works on columns made orthogonal with mean square 1, so their units do not matter."""

    grouping: Grouping
    layout: Layout
    shift: Floats
    whitener: Floats

    @classmethod
    def learn(cls, declared: Declared, grouping: Grouping, data: ModelData) -> RandomTerm:
        effects, n = declared.effects, data.rows.n_kept
        layout = Layout.learn(effects.terms, effects.intercept, data.variables)
        term = cls(grouping, layout, np.zeros(1), np.full((1, 1), np.sqrt(n / data.total_weight)))
        if effects.terms:
            X = layout.matrix(data.variables, n)
            solution = solve(
                ModelData(
                    X,
                    np.zeros(n),
                    data.schema,
                    data.rows,
                    layout.intercept,
                    [],
                    weights=data.weights,
                )
            )
            if solution.aliased.size:
                name = term.names()[solution.aliased[0]]
                raise ValueError(
                    f"the random effect {name} of {grouping.name} is constant or redundant"
                )
            term.shift = solution.shift[:-1]
            term.whitener = solution.scale[:-1, None] * solution.to_orthonormal() * np.sqrt(n)
        if grouping.count < 2:
            raise ValueError(f"the grouping {grouping.name} has one level; it needs at least two")
        if grouping.count * len(term.shift) >= n:
            raise ValueError(
                f"{grouping.name} has {grouping.count * len(term.shift)} random effects for {n} "
                "rows, "
                "so they cannot be told from the residuals"
            )
        return term

    def names(self) -> list[str]:
        return ["Intercept"] * self.layout.intercept + self.layout.names()

    def variables(self) -> list[str]:
        return [
            *self.grouping.factors,
            *(name for term in self.layout.terms() for name in term.variables),
        ]

    def columns(self, values: Mapping[str, Value], n: int) -> Floats:
        raw = np.ones((n, len(self.shift)), order="F")
        if self.layout.codings:
            raw[:, int(self.layout.intercept) :] = self.layout.matrix(values, n).to_array()
        return product(raw - self.shift, self.whitener)

    def to_reported(self) -> Floats:
        """Takes effects of the whitened columns to effects of the columns as given."""
        transform = self.whitener.copy()
        transform[0] -= self.shift @ self.whitener
        return transform
