"""The checked data of one model, whatever form they came in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Bools, Data, Floats, Ints
from lsq.inputs.checks import require_squarable
from lsq.inputs.digest import Digest
from lsq.inputs.frames import Labelled
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema, Schema
from lsq.matrix.storage import Storage
from lsq.runtime.progress import Progress


@dataclass(slots=True)
class Covariates:
    """Unpenalised columns beside X."""

    values: Floats
    schema: Schema
    precision: float | Floats
    in_data: bool = False  # they are columns of a formula's data, and so of new data too


@dataclass(slots=True)
class ModelData:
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
    digest: Digest | None = None  # in place of the rows, which are then empty
    fold_digests: list[Digest] = field(default_factory=list)

    @property
    def target(self) -> Floats:
        """What the columns are fitted to: y less the offset."""
        return self.y if self.offset is None else (self.y.T - self.offset).T

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def log_weight(self) -> float:
        """Σ log wᵢ, the weights' part of the likelihood."""
        if self.digest is not None:
            return self.digest.log_weight
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    def precision(self, with_ones: bool) -> Floats:
        """The relative rounding of each column of [1 X y], or of [X y]."""
        precision = np.zeros(with_ones + self.X.shape[1] + 1)
        precision[int(with_ones) : -1], precision[-1] = self.X.precision, self.y_precision
        return precision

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
                raise ValueError(f"{name}={values!r} must name a column of a formula's data")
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
                raise ValueError(f"{name} is infinite at {place}; remove or replace that value")
            raise ValueError(f"{name} is missing (NaN) at {place}{cure}")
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

    def __init__(self, data: ModelData, progress: bool) -> None:
        super().__init__(progress)
        self._data = data

    def __exit__(self, *failure: object) -> None:
        super().__exit__()
        if failure[0] is _core.NonFinite:
            _explain(self._data)


def _explain(data: ModelData) -> NoReturn:
    try:
        missing_rows(data.X, data.schema, data.rows, "X", False)
    except ValueError as error:
        raise error from None
    raise ValueError("the data span more than float64 can hold; rescale them") from None


def require_unchanged(
    recomputed: Floats, stored: Floats, size: float | Floats, name: str = "X"
) -> None:
    """Guards a late use of the user's array with something computed from it during the fit."""
    if not (np.abs(recomputed - stored) <= 1e-9 * size).all():
        raise ValueError(f"{name} was changed after the fit; fit again, or fit a copy of {name}")
