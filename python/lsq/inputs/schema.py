"""What a fit remembers of its columns, so that new data are read the same way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.frames import (
    as_frame,
    column_names,
    frame_storage,
    given_column_names,
    is_frame,
    is_series,
    read_matrix,
    row_labels,
    select_columns,
)
from lsq.inputs.rows import Rows
from lsq.matrix.arrays import numeric_array
from lsq.matrix.sparse import is_sparse, sparse_as_given
from lsq.matrix.storage import DenseStorage, Storage, array_storage

if TYPE_CHECKING:
    import pandas as pd


class Term(NamedTuple):
    """The columns of X that one term of the model makes, and the variables that it is made of."""

    name: str
    columns: range
    variables: frozenset[str]


class Predictors(NamedTuple):
    """X for the kept rows of the input."""

    X: Storage
    rows: Rows
    offset: Floats | None = None


class Schema(ABC):
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def read(self, new: Data, name: str) -> Predictors: ...

    def source_columns(self) -> list[str]:
        """The columns of the data that X is made from."""
        return self.names()

    def with_means(self, means: Floats) -> Schema:
        """The schema that imputes these means, if it imputes at all."""
        return self

    def score_weights(self, coef: Floats) -> pd.DataFrame:
        """The table of a polygenic score with these effects, if the columns are variants."""
        raise ValueError("score_weights needs a fit of one trait on Genotypes")

    def terms(self) -> list[Term]:
        return [Term(n, range(j, j + 1), frozenset([n])) for j, n in enumerate(self.names())]


class Cohort(ABC):
    """A matrix whose rows are samples with IDs, and which brings its own schema."""

    @abstractmethod
    def as_columns(self) -> tuple[Storage, Schema, Any]:
        """Its storage and schema, and a frame indexed by sample ID."""


class MatrixSchema(Schema):
    def __init__(self, count: int, given_names: list[str] | None, prefix: str = "x") -> None:
        self.count = count
        self.given_names = given_names
        self.prefix = prefix

    def names(self) -> list[str]:
        prefix = self.prefix
        return list(self.given_names or [f"{prefix}{j}" for j in range(self.count)])

    def read(self, new: Data, name: str) -> Predictors:
        if type(new) is np.ndarray:
            storage = array_storage(new, name)
            names = None
            labels = None
        elif is_sparse(new):
            storage = sparse_as_given(new, name)
            names = None
            labels = None
        elif is_frame(new):
            storage = frame_storage(self._select(new, name), name)
            return Predictors(storage, Rows(storage.shape[0], row_labels(new)))
        elif isinstance(new, Mapping):
            return self.read(as_frame(new, name), name)
        elif is_series(new) and self.count > 1 and row_labels(new) is not None:
            return self.read(new.to_frame().T.infer_objects(), name)  # one labelled row
        else:
            storage, names, labels = read_matrix(new, name)
        if names and self.given_names and self.count == 1 and names != self.given_names:
            raise ValueError(f"{name} is named {names[0]!r}, not {self.given_names[0]!r}")
        if storage.shape == (self.count, 1) and np.ndim(new) == 1:
            storage = DenseStorage(storage.to_array().T)  # one row
        if storage.shape[1] != self.count:
            raise ValueError(f"{name} has {storage.shape[1]} columns, but the fit has {self.count}")
        return Predictors(storage, Rows(storage.shape[0], labels))

    def _select(self, frame: Data, name: str) -> Data:
        if given_column_names(frame) == self.given_names:
            return frame
        present = column_names(frame, name)
        wanted = self.names()
        if self.given_names is None and present == [str(j) for j in range(self.count)]:
            return frame
        position = {column: j for j, column in enumerate(present)}
        absent = next((column for column in wanted if column not in position), None)
        if absent is not None:
            cure = "" if self.given_names else "; the fit's X had no names, so pass an array"
            raise ValueError(f"{name} has no column {absent!r}{cure}")
        return frame if present == wanted else select_columns(frame, [position[c] for c in wanted])


def require_distinct(name: str, names: list[str], argument: str) -> None:
    """A column of X may itself be named "Intercept"."""
    if name == "Intercept" and names.count(name) > 1:
        raise ValueError(f"{argument} names {name!r}, as two parameters are; rename the column")


def by_name(values: Data, names: list[str], argument: str, default: float) -> Floats:
    """One number per name: from a dict or a labelled Series, or from a sequence in order."""
    labels = row_labels(values) if is_series(values) else None
    if labels is not None and not np.array_equal(labels, np.arange(len(labels))):
        values = values.to_dict()
    if isinstance(values, Mapping):
        given = {str(key): value for key, value in values.items()}
        unknown = given.keys() - set(names)
        if unknown:
            raise ValueError(f"{argument} names {min(unknown)!r}, which is not in the model")
        for name in given:
            require_distinct(name, names, argument)
        values = [given.get(name, default) for name in names]
    vector = np.atleast_1d(numeric_array(values, argument)).astype(np.float64)
    if vector.shape != (len(names),):
        raise ValueError(f"{argument} has shape {vector.shape}, but it needs {len(names)} entries")
    return vector


def read_params(values: Data, names: list[str], argument: str) -> Floats:
    """A finite value for every name."""
    vector = by_name(values, names, argument, np.nan)
    if not np.isfinite(vector).all():
        raise ValueError(
            f"{argument} needs a finite value for {names[np.argmin(np.isfinite(vector))]!r}"
        )
    return vector
