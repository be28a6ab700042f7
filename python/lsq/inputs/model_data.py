"""The checked data of one model, whatever form they came in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Bools, Data, Floats, Ints
from lsq.inputs.checks import require_squarable
from lsq.inputs.frames import Labelled
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema, Schema
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError
from lsq.runtime.progress import Progress


@dataclass(slots=True)
class Covariates:
    """Unpenalised columns beside X."""

    values: Floats
    schema: Schema
    precision: float | Floats
    in_data: bool = False  # they are columns of a formula's data, and so of new data too


def covariate_storage(covariates: Covariates | None, n_rows: int) -> DenseStorage:
    """With no covariates, it has no columns."""
    if covariates is None:
        return DenseStorage(np.zeros((n_rows, 0)))
    return DenseStorage(covariates.values, covariates.precision)


def refuse_without_rows(what: str) -> NoReturn:
    raise ValueError(
        f"{what} needs the rows of the data, and a fit from an Accumulator or from Dask keeps only "
        "their triangle; predict on each chunk, or fit in memory"
    )


class FitData(ABC):
    """What a fit knows of its data, whether or not it has their rows."""

    schema: Schema
    rows: Rows
    intercept: bool
    response_names: list[str]
    drops_missing: bool
    formula: str | None = None
    covariates: Covariates | None = None

    def in_memory(self, what: str = "this") -> ModelData:
        """The data with their rows, or an error that says that `what` needs them."""
        if not isinstance(self, ModelData):
            refuse_without_rows(what)
        return self

    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @property
    @abstractmethod
    def has_weights(self) -> bool: ...

    @property
    @abstractmethod
    def log_weight(self) -> float:
        """Σ log wᵢ, the weights' part of the likelihood."""


@dataclass
class ReducedData(FitData):
    """Rows that were read once, and of which only the R factor of [1 X y] is kept."""

    factor: RFactor
    folds: list[RFactor]  # of the parts that the rows came in, or were split into
    schema: Schema
    rows: Rows
    intercept: bool
    response_names: list[str]
    drops_missing: bool
    has_weights: bool = False
    log_weight: float = 0.0

    @property
    def n_columns(self) -> int:
        return len(self.factor.shift) - 2


@dataclass
class ModelData(FitData):
    """Every array holds the kept rows. X may be the user's own memory; the others are copies."""

    X: Storage
    y: Floats
    schema: Schema
    rows: Rows
    intercept: bool
    response_names: list[str]
    y_precision: float = EPSILON
    weights: Floats | None = None
    offset: Floats | None = None
    covariates: Covariates | None = None
    drops_missing: bool = False
    formula: str | None = None
    variables: dict[str, Any] = field(default_factory=dict)  # a formula's, evaluated
    table: Any = None  # a formula's data, for options that name a column

    @property
    def target(self) -> Floats:
        """What the columns are fitted to: y less the offset."""
        return self.y if self.offset is None else (self.y.T - self.offset).T

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @property
    def has_weights(self) -> bool:
        return self.weights is not None

    @property
    def log_weight(self) -> float:
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    def r_factor(self) -> RFactor:
        """Of [1 X y], with y less the offset."""
        target = DenseStorage(self.target[:, None], self.y_precision)
        return RFactor.of([self.X, target], self.weights)

    def require_squarable(self) -> None:
        require_squarable(_core.largest(self.y), "y")

    def weighted(self, values: Floats) -> Floats:
        """Each row times the square root of its weight."""
        return values if self.weights is None else (values.T * np.sqrt(self.weights)).T

    def take_rows(self, rows: Ints) -> ModelData:
        covariates = self.covariates
        return replace(
            self,
            X=self.X.take_rows(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            covariates=covariates and replace(covariates, values=covariates.values[rows]),
            rows=replace(self.rows, kept=self.rows.positions()[rows]),
            variables={},
        )

    def group_codes(self, values: Data, name: str) -> tuple[Ints, int]:
        """Labels for the rows, or with a formula the name of a column, as codes and their count."""
        if isinstance(values, str):
            if self.table is None or values not in self.table.columns:
                raise ValueError(
                    f"{name}={values!r} must name a column of a formula's data; a pickled fit "
                    "keeps only the columns that it used"
                )
            values = self.table[values]
        return self.rows.group_codes(values, name)


def missing_rows(
    storage: Storage,
    schema: Schema | None,
    rows: Rows,
    name: str,
    drop: bool,
    cure: str = '; pass missing="drop" to leave such rows out',
) -> Bools:
    """Which of the kept `rows` hold a NaN. Infinity raises, and so does NaN unless `drop`."""
    bad = storage.non_finite_rows()
    height = max(1, 2**20 // max(storage.shape[1], 1))
    for start in range(0, len(bad), height):
        band = storage.take_rows(bad[start : start + height]).to_array()
        refused = np.isinf(band) if drop else ~np.isfinite(band)
        if refused.any():
            i, j = np.argwhere(refused)[0]
            column = "" if schema is None else f", column {schema.names()[j]!r}"
            place = rows.describe(int(rows.positions()[bad[start + i]])) + column
            if np.isinf(band[i, j]):
                raise InputError(f"{name} is infinite at {place}; remove or replace that value")
            raise InputError(f"{name} is missing (NaN) at {place}{cure}")
    missing = np.zeros(storage.shape[0], bool)
    missing[bad] = True
    return missing


def refuse_non_finite(X: Labelled) -> None:
    """Names the value that the core found not finite, in a matrix that is part of no model."""
    n, p = X.storage.shape
    missing_rows(X.storage, MatrixSchema(p, X.names), Rows(n, X.labels), "X", drop=False, cure="")


class Fitting(Progress):
    """The scope of a fit: it shows progress, and names the value that the core found not finite.

    Letting the core check X while it reads it saves a pass over the data.
    """

    __slots__ = ("_data",)

    def __init__(self, data: FitData, progress: bool) -> None:
        super().__init__(progress)
        self._data = data

    def __exit__(self, *failure: object) -> None:
        super().__exit__()
        if failure[0] is _core.NonFinite:
            _explain(self._data)


def _explain(data: FitData) -> NoReturn:
    try:
        if isinstance(data, ModelData):
            missing_rows(data.X, data.schema, data.rows, "X", False)
    except ValueError as error:
        raise error from None
    raise InputError("the data span more than float64 can hold; rescale them") from None
