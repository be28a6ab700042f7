"""From evaluated variables to the columns of X, by R's rule for coding factors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    SumContrasts,
    TreatmentContrasts,
)
from scipy import sparse

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.inputs.formula.functions import WIDEST_BASIS
from lsq.inputs.formula.variables import Factor, Numeric, Value
from lsq.inputs.schema import Term
from lsq.matrix.sparse import SparseStorage
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError

# A matrix with more entries than this is kept sparse if factors leave most of them zero.
_LARGEST_DENSE = 500_000
# A term may have this many columns, or one per row. Listing their names takes about a second.
_WIDEST_TERM = 2**20


def level_codes(values: Any, levels: pd.Index[Any]) -> Ints:
    """The position of each value among `levels`, matched by name; −1 where it is not one."""
    lookup = np.append(levels.get_indexer(values.categories), -1)
    return np.asarray(lookup[values.codes], np.int64)


class _Coding(NamedTuple):
    """How one variable enters one term. A factor has `levels`, and a row of `matrix` for each."""

    variable: str
    names: list[str]
    levels: pd.Index[Any] | None = None
    matrix: Any = None

    def block(self, value: Value, as_sparse: bool) -> Any:
        if self.levels is None:
            if not isinstance(value, Numeric) or value.values.shape[1] != len(self.names):
                raise InputError(f"{self.variable} must hold numbers, as it did in the fit")
            return sparse.csr_array(value.values) if as_sparse else value.values
        values = value.values if isinstance(value, Factor) else pd.Categorical(value.values[:, 0])
        codes = level_codes(values, self.levels)
        if (codes < 0).any():
            level = values[codes < 0].tolist()[0]
            raise InputError(f"{self.variable} has the level {level!r}, which the fit has not seen")
        if as_sparse or self.matrix.shape[0] > len(codes):
            coded = self.matrix[codes]
            return coded if as_sparse else coded.toarray()
        return self.matrix.toarray()[codes]


def _code(name: str, value: Value, reduced: bool, sum_to_zero: bool) -> _Coding:
    if isinstance(value, Numeric):
        return _Coding(name, [name + suffix for suffix in value.suffixes])
    levels = value.values.categories
    logical = levels.dtype == bool and len(levels) == 2
    if not (logical or value.every_level):
        levels = levels[np.bincount(value.values.codes, minlength=len(levels)) > 0]
    labels = levels.tolist()
    if not reduced:
        identity = sparse.eye_array(len(labels), format="csr")
        return _Coding(name, [f"{name}[{level}]" for level in labels], levels, identity)
    if len(labels) < 2:
        raise InputError(f"the factor {name} has only the level {labels[0]!r}; leave it out")
    contrasts = SumContrasts() if sum_to_zero else value.contrasts
    plain = contrasts is None
    try:
        contrasts = TreatmentContrasts() if plain else contrasts
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        if len(labels) > WIDEST_BASIS and not isinstance(
            contrasts, TreatmentContrasts | SumContrasts
        ):
            raise ValueError(f"these contrasts are dense, and take {WIDEST_BASIS:,} levels at most")
        matrix = sparse.csr_array(contrasts.get_coding_matrix(labels, sparse=True), dtype=float)
        fields = contrasts.get_coding_column_names(labels)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"cannot code the factor {name}: {error}") from error
    if matrix.shape[0] != len(labels):
        raise ValueError(f"the contrasts of {name} need one row for each of {len(labels)} levels")
    pattern = "{name}" if logical and plain else contrasts.get_factor_format(labels)
    return _Coding(name, [pattern.format(name=name, field=f) for f in fields], levels, matrix)


def _interact(left: Any, right: Any) -> Any:
    """All products of a left and a right column, the left one varying fastest."""
    a, b = left.shape[1], right.shape[1]
    if isinstance(left, np.ndarray):
        return (right.T[:, None] * left.T).reshape(a * b, -1).T
    # Each stored entry on the right scales a copy of the same row on the left.
    entries = right.tocoo()
    copies = left[entries.row].tocoo()
    columns = entries.col[copies.row].astype(np.int64) * a + copies.col
    products = entries.data[copies.row] * copies.data
    return sparse.csr_array((products, (entries.row[copies.row], columns)), (left.shape[0], a * b))


def _every_entry(block: Floats) -> Any:
    """As sparse columns that store their zeros too, which spares a search for them."""
    rows, count = block.shape
    indices = np.tile(np.arange(rows, dtype=np.int32), count)
    starts = rows * np.arange(count + 1, dtype=np.int32 if block.size < 2**31 else np.int64)
    return sparse.csc_array((block.ravel("F"), indices, starts), block.shape)


@dataclass
class Layout:
    """The coded terms of a model. It holds no data, and codes new rows as it did the fit's."""

    codings: list[list[_Coding]]
    intercept: bool

    @classmethod
    def learn(
        cls,
        terms: list[tuple[str, ...]],
        intercept: bool,
        values: Mapping[str, Value],
        sum_to_zero: bool = False,
    ) -> Layout:
        """A factor takes contrasts if the rest of its term lies within an earlier term.

        With no intercept, the first factor takes one column per level.
        """
        codings = []
        earlier = [frozenset[str]()]
        spans_intercept = intercept
        for term in terms:
            coded = []
            for name in term:
                value = values[name]
                is_factor = isinstance(value, Factor) and not value.every_level
                reduced = is_factor and any(set(term) - {name} <= other for other in earlier)
                if is_factor and not spans_intercept:
                    reduced = False
                    spans_intercept = True
                coded.append(_code(name, value, reduced, sum_to_zero))
            width = math.prod(len(coding.names) for coding in coded)
            if width > max(_WIDEST_TERM, len(value.values)):
                raise InputError(f"the term {':'.join(term)} has {width:,} columns; merge levels")
            codings.append(coded)
            earlier.append(frozenset(term))
        return cls(codings, intercept)

    def names(self) -> list[str]:
        return [
            ":".join(reversed(parts))
            for term in self.codings
            for parts in product(*(coding.names for coding in reversed(term)))
        ]

    def terms(self) -> list[Term]:
        terms = []
        start = 0
        for term in self.codings:
            variables = [coding.variable for coding in term]
            end = start + math.prod(len(coding.names) for coding in term)
            terms.append(Term(":".join(variables), range(start, end), frozenset(variables)))
            start = end
        return terms

    def widest_factor(self, values: Mapping[str, Value]) -> tuple[range, Any]:
        """The columns of the widest term that is one factor, and its row of them for each level.

        Every level has rows, and with any intercept the columns span the levels' dummies. If no
        term is like that, the range is empty.
        """
        found = [
            (term.columns, codings[0].matrix)
            for term, codings in zip(self.terms(), self.codings, strict=True)
            if len(codings) == 1
            and isinstance(value := values[codings[0].variable], Factor)
            and not value.every_level
            and codings[0].matrix.shape[0] == len(term.columns) + self.intercept
        ]
        return max(found, key=lambda pair: len(pair[0]), default=(range(0), None))

    def matrix(self, values: Mapping[str, Value], rows: int) -> Storage:
        terms = self.terms()
        count = terms[-1].columns.stop if terms else 0
        per_row = sum(
            np.prod([len(c.names) if c.levels is None else c.matrix.nnz / len(c.levels) for c in t])
            for t in self.codings
        )
        as_sparse = rows * count > _LARGEST_DENSE and per_row < count / 4
        _core.require_memory(24.0 * rows * per_row if as_sparse else 16.0 * rows * count)
        blocks: list[Any] = []
        precision = np.full(count, EPSILON)
        dense = np.empty((0 if as_sparse else rows, count), order="F")
        for term, codings in zip(terms, self.codings, strict=True):
            columns = slice(term.columns.start, term.columns.stop)
            has_factor = any(coding.levels is not None for coding in codings)
            block: Any = None
            for coding in codings:
                value = values[coding.variable]
                factor = coding.block(value, as_sparse and has_factor)
                block = factor if block is None else _interact(block, factor)
                if isinstance(value, Numeric):
                    precision[columns] = np.maximum(precision[columns], np.max(value.precision))
            if as_sparse:
                blocks.append(sparse.csc_array(block) if has_factor else _every_entry(block))
            else:
                dense[:, columns] = block
        if not as_sparse:
            return DenseStorage(dense, precision=precision)
        matrix = sparse.hstack(blocks, format="csc")
        matrix.sort_indices()
        return SparseStorage(matrix, precision)
