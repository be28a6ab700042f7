"""lme4's random-effects terms: from `(1 + x | a/b)` to codes and columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Floats, Ints
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import Layout, level_codes
from lsq.inputs.formula.model_frame import Table, Terms
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.formula.variables import Factor, Value
from lsq.inputs.levels import compress
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import product
from lsq.linalg.projection import Projection
from lsq.runtime.errors import InputError


class Declared(NamedTuple):
    """A term as written: the name and variables of its grouping, and its effects."""

    group: str
    factors: tuple[str, ...]
    effects: Terms


def has_random_terms(formula: str) -> bool:
    summands = syntax.summands(syntax.split_sides(formula)[1])
    return any(syntax.grouping_term(part) for _, part in summands)


def take_random_terms(reader: FormulaReader) -> list[Declared]:
    """Takes the terms with a bar out of the formula."""
    written = reader.take_terms(syntax.grouping_term)
    if not written:
        raise ValueError("the formula has no random-effects term such as (1 | g); use lsq.ols")
    return [term for pieces in written for term in _declare(reader.table, pieces)]


def _declare(table: Table, pieces: list[str]) -> list[Declared]:
    """`a/b` stands for a and b:a, and `||` for one term per effect."""
    left, *between, right = pieces
    if between not in ([], [""]) or not left or not right:
        raise ValueError(f"cannot read the random-effects term ({'|'.join(pieces)})")
    effects = table.declare_terms(left, [])
    if effects.offsets or not (effects.terms or effects.intercept):
        raise ValueError(f"({left} | {right}) needs at least one effect, and no offset")
    parts = [effects]
    if between:
        parts = [Terms([], True, [])] if effects.intercept else []
        parts += [Terms([term], False, []) for term in effects.terms]
    declared = []
    for term in syntax.expand(right, []).terms[::-1]:
        term = term[::-1] if "/" in right else term
        name = ":".join(variable.text for variable in term)
        codes = (f"C(`{v.text}`)" if v.is_column else f"C({v.text})" for v in term)
        factors = tuple(table.declare(code, False) for code in codes)
        declared += [Declared(name, factors, part) for part in parts]
    return declared


def _categories(values: Mapping[str, Value], name: str) -> Any:
    value = values[name]
    assert isinstance(value, Factor)
    return value.values


def _comparable(labels: pd.Index[Any]) -> pd.Index[Any]:
    """Labels as text, with one spelling for each number."""
    text = labels.astype(str)
    numbers = pd.Index(pd.to_numeric(text.to_numpy(), errors="coerce"), dtype=float)
    return text.where(numbers.isna(), numbers.astype(str))


def _require_same_type(name: str, given: pd.Index[Any], levels: pd.Index[Any]) -> None:
    """Refuses a label such as "308" where the fit saw 308, which would pass for a new group."""
    unseen = given[levels.get_indexer(given) < 0]
    if len(unseen) and unseen.inferred_type != levels.inferred_type:
        alike = unseen[_comparable(unseen).isin(_comparable(levels))].tolist()
        if alike:
            raise InputError(
                f"{name} has the label {alike[0]!r}, which the fit saw with another type; convert "
                f"the new labels to {levels.dtype}"
            )


class Grouping(NamedTuple):
    """The combinations of levels of some factors that occur in the data."""

    name: str
    factors: tuple[str, ...]
    levels: list[pd.Index[Any]]  # of each factor
    cells: list[Ints]  # for each factor after the first: earlier code × its levels + its own code

    @classmethod
    def learn(
        cls, name: str, factors: tuple[str, ...], values: Mapping[str, Value]
    ) -> tuple[Grouping, Ints]:
        """The grouping, and the code of each row."""
        grouping = cls(name, factors, [], [])
        for k, factor in enumerate(factors):
            categories = _categories(values, factor)
            own, occurs = compress(categories.codes, len(categories.categories))
            grouping.levels.append(categories.categories[occurs])
            if k == 0:
                codes = own.astype(np.int64)
            else:
                codes, cells = pd.factorize(codes * len(occurs) + own, sort=True)
                grouping.cells.append(cells)
        if grouping.n_levels < 2:
            raise InputError(f"the grouping {name} has one level; it needs at least two")
        return grouping, codes

    @property
    def n_levels(self) -> int:
        return len(self.cells[-1] if self.cells else self.levels[0])

    def labels(self) -> pd.Index[Any]:
        labels = self.levels[0]
        for levels, cells in zip(self.levels[1:], self.cells, strict=True):
            earlier, own = np.divmod(cells, len(levels))
            labels = labels[earlier].astype(str) + ":" + levels[own].astype(str)
        return labels.rename(self.name)

    def read(self, values: Mapping[str, Value], allow_new: bool) -> Ints:
        """The codes of new rows, with −1 for a level that the fit has not seen."""
        given = [_categories(values, factor) for factor in self.factors]
        for categories, levels in zip(given, self.levels, strict=True):
            _require_same_type(self.name, categories.categories, levels)
        codes = level_codes(given[0], self.levels[0])
        for categories, levels, cells in zip(given[1:], self.levels[1:], self.cells, strict=True):
            own = level_codes(categories, levels)
            combined = np.where((codes < 0) | (own < 0), -1, codes * len(levels) + own)
            codes = np.asarray(pd.Index(cells).get_indexer(pd.Index(combined)), np.int64)
        if not allow_new and (codes < 0).any():
            level = ":".join(str(categories[np.argmin(codes)]) for categories in given)
            raise InputError(
                f"{self.name} has the level {level!r}, which the fit has not seen; pass "
                "allow_new_groups=True to give it the population value, or random=False"
            )
        return codes


class RandomTerm(NamedTuple):
    """The fit works on columns made orthogonal with mean square 1, so their units do not matter."""

    grouping: Grouping
    layout: Layout
    shift: Floats
    whitener: Floats

    def names(self) -> list[str]:
        return (["Intercept"] if self.layout.intercept else []) + self.layout.names()

    def describe(self) -> str:
        effects = [term.name for term in self.layout.terms()]
        return f"({' + '.join([str(int(self.layout.intercept)), *effects])} | {self.grouping.name})"

    def variables(self) -> list[str]:
        used = (name for term in self.layout.terms() for name in term.variables)
        return [*self.grouping.factors, *used]

    def columns(self, values: Mapping[str, Value], n: int) -> Floats:
        """The whitened columns of new rows."""
        raw = np.ones((n, len(self.whitener)), order="F")
        raw[:, int(self.layout.intercept) :] = self.layout.matrix(values, n).to_array() - self.shift
        return product(raw, self.whitener)

    def to_reported(self) -> Floats:
        """Takes effects of the whitened columns to effects of the columns as given."""
        transform = self.whitener.copy()
        if self.layout.intercept:
            transform[0] -= self.shift @ self.whitener[1:]
        return transform


def learn_terms(declared: list[Declared], data: ModelData) -> list[tuple[RandomTerm, Ints, Floats]]:
    """Each term with the codes and the weighted columns of the rows; the most levels come first."""
    values = data.variables
    n = data.rows.n_kept
    names = {term.factors: term.group for term in declared}
    groupings = {factors: Grouping.learn(name, factors, values) for factors, name in names.items()}
    learned = []
    for _, factors, effects in declared:
        grouping, codes = groupings[factors]
        layout = Layout.learn(effects.terms, effects.intercept, values)
        projection = Projection.of(layout.matrix(values, n), layout.intercept, data.weights)
        term = RandomTerm(grouping, layout, projection.shift, projection.to_coefs * np.sqrt(n))
        if len(projection.redundant):
            name = term.names()[projection.redundant[0]]
            raise InputError(
                f"the random effect {name} of {grouping.name} is constant or redundant"
            )
        columns = projection.basis
        columns *= np.sqrt(n)
        learned.append((term, codes, columns))
    counts = Counter((name, term.grouping.name) for term, _, _ in learned for name in term.names())
    (effect, group), count = counts.most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{group} has the random effect {effect} twice; write (0 + x | g) for a slope alone"
        )
    return sorted(learned, key=lambda found: -found[0].grouping.n_levels)
