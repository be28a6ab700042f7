"""Named kinship matrices and `(1 | g)` terms, as components with one variance each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Data, Floats, Ints
from lsq.inputs.formula.variables import Value
from lsq.inputs.grouping import Declared, RandomTerm, learn_terms
from lsq.inputs.kinship_matrix import Eigenbasis, Kinship, read_kinship
from lsq.inputs.model_data import ModelData
from lsq.inputs.rows import Rows
from lsq.inputs.samples import locate_samples
from lsq.runtime.errors import InputError


class Component(NamedTuple):
    """Effects with the covariance v · root root', or v I if there is no `root`.

    Row i has the effect of level `codes[i]`, times `loadings[i]`.
    """

    name: str
    labels: pd.Index[Any]  # of the levels
    codes: Ints
    loadings: Floats
    root: Floats | None
    term: RandomTerm | None  # if the formula has a term for it

    @property
    def effect(self) -> str:
        return "Intercept" if self.term is None else self.term.names()[0]

    def among_rows(self) -> Floats:
        """The covariance of the rows, over v."""
        if self.root is None:
            shared = self.codes[:, None] == self.codes
        else:
            shared = _core.dense(self.root[self.codes]).gram(None, None, None, True).to_array()
        return np.asarray(shared * np.outer(self.loadings, self.loadings))

    def read(self, values: Mapping[str, Value], rows: Rows, allow_new: bool) -> tuple[Ints, Floats]:
        """The codes and loadings of new rows, with −1 for a group that the fit has not seen."""
        if self.term is None:
            if rows.labels is None:
                raise ValueError("label the new rows by sample ID, or pass random=False")
            return _require_all(self.name, self.labels, rows.index()), np.ones(rows.n_kept)
        loadings = self.term.columns(values, rows.n_kept)[:, 0] / self.term.whitener.item()
        if self.root is None:
            return self.term.grouping.read(values, allow_new), loadings
        individuals = pd.Index(np.asarray(values[self.term.grouping.factors[0]].values))
        return _require_all(self.name, self.labels, individuals), loadings


def _require_all(name: str, known: pd.Index[Any], wanted: pd.Index[Any]) -> Ints:
    """The position of each label, which may repeat."""
    codes, distinct = wanted.factorize()
    positions = locate_samples(known, distinct, "the data", f"kinship {name!r}")
    if (positions < 0).any():
        absent = distinct[int(np.argmin(positions))]
        raise InputError(f"kinship {name!r} lacks {absent!r}; add that sample, or drop its rows")
    return np.asarray(positions[codes])


def _root(kinship: Kinship) -> Floats:
    values, vectors, unit = Eigenbasis.of(kinship.matrix)
    return np.asarray(vectors[:, values > 0] * np.sqrt(unit * values[values > 0]))


def _by_rows(name: str, kinship: Kinship, rows: Rows) -> Component:
    """Joined by the rows' labels where both sides have labels, and otherwise by position."""
    size = len(kinship.matrix)
    if kinship.labels is not None and rows.labels is not None:
        codes = _require_all(name, kinship.labels, rows.index())
    elif size == rows.count:
        codes = rows.positions()
    else:
        raise InputError(
            f"kinship {name!r} has {size} rows, but the data have {rows.count}; label both by "
            f"sample ID, or name the column of IDs in a term such as (1 | {name})"
        )
    labels = pd.RangeIndex(size) if kinship.labels is None else kinship.labels
    return Component(name, labels, codes, np.ones(len(codes)), _root(kinship), None)


def read_components(
    given: Mapping[str, Data], declared: list[Declared], data: ModelData
) -> list[Component]:
    """A kinship named for a grouping is that term's covariance. Any other is joined to the rows."""
    kinships = {str(name): read_kinship(matrix) for name, matrix in given.items()}
    components = []
    for term, codes, _ in learn_terms(declared, data) if declared else []:
        name = term.grouping.name
        if len(term.whitener) > 1:
            raise ValueError(
                f"beside a kinship, a term has one effect, unlike {term.describe()}; write || for |"
            )
        loadings = term.columns(data.variables, len(codes))[:, 0] / term.whitener.item()
        component = Component(name, term.grouping.labels(), codes, loadings, None, term)
        if name in kinships:
            labels = kinships[name].labels
            if labels is None or len(term.grouping.factors) > 1:
                raise ValueError(f"kinship {name!r} must be labelled by one column's values")
            codes = _require_all(name, labels, component.labels)[codes]
            component = component._replace(labels=labels, codes=codes, root=_root(kinships[name]))
        components.append(component)
    in_terms = {component.name for component in components}
    for name in kinships.keys() - in_terms:
        if data.table is not None and name in data.table.columns:
            raise ValueError(f"kinship {name!r} is named for a column; add the term (1 | {name})")
    others = [
        _by_rows(name, kinships[name], data.rows) for name in kinships if name not in in_terms
    ]
    return others + components
