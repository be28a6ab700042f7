"""What remains of rows that are not kept: the triangle of [1 X y], which merges."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import upper_triangle
from lsq.matrix.storage import Storage

if TYPE_CHECKING:
    from lsq.inputs.model_data import ModelData


def refuse_without_rows(what: str = "this") -> NoReturn:
    raise ValueError(
        f"{what} needs the rows of the data, and a fit from an Accumulator or from Dask keeps only "
        "their triangle; predict on each chunk, or fit in memory"
    )


class NoRows(Storage):
    """Stands in for an X that was not kept."""

    def __init__(self, shape: tuple[int, int], precision: Floats) -> None:
        self.shape, self.precision = shape, precision

    def core(self) -> NoReturn:
        refuse_without_rows()

    def take_rows(self, rows: Ints) -> NoReturn:
        refuse_without_rows()

    def take_columns(self, columns: Ints) -> NoReturn:
        refuse_without_rows()

    @property
    def nbytes(self) -> int:
        return 0


@dataclass(frozen=True)
class Digest:
    """`r` is the triangle of the weighted [1 X y] − `shift`; `precision` is that of its columns."""

    r: Floats
    shift: Floats
    precision: Floats
    names: list[str] | None
    response: str
    n_rows: int
    n_dropped: int
    n_weightless: int
    log_weight: float
    weighted: bool

    @classmethod
    def of(cls, data: ModelData, names: list[str] | None) -> Digest:
        design = _core.Design((data.X.core(), _core.dense(data.y)), True, weights=data.weights)
        design.shift_to_data()
        precision = _core.observed_precision(design, data.precision(with_ones=True))
        counts = data.rows.n_kept, data.rows.n_dropped, data.rows.n_weightless
        return cls(
            _core.triangle(design)[0],
            design.shift.copy(),
            precision,
            names,
            data.response_names[0],
            *counts,
            data.log_weight,
            data.weights is not None,
        )

    @property
    def total_weight(self) -> float:
        return float(self.r[0, 0] ** 2)

    def shifted_to(self, shift: Floats) -> Floats:
        """The triangle for another shift. Only the row of the ones changes."""
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def aligned(self, other: Digest) -> Digest:
        """Another digest with its columns in our order. Its `r` may then not be triangular."""
        size = len(self.r)
        if len(other.r) != size:
            raise ValueError(
                f"the chunk has {len(other.r) - 2} columns, but earlier ones had {size - 2}"
            )
        if self.names is None or other.names is None or self.names == other.names:
            return other
        position = {name: j for j, name in enumerate(other.names, start=1)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(f"the chunk has no column {absent[0]!r}")
        order = [0, *(position[name] for name in self.names), size - 1]
        return replace(
            other,
            r=other.r[:, order],
            shift=other.shift[order],
            precision=other.precision[order],
            names=self.names,
        )

    def merge(self, *others: Digest) -> Digest:
        """The heaviest part gives the shift, so a first chunk that is an outlier does no harm."""
        parts = [self, *map(self.aligned, others)]
        shift = max(parts, key=lambda part: part.total_weight).shift
        stacked = np.vstack([part.shifted_to(shift) for part in parts])
        return Digest(
            upper_triangle(stacked),
            shift,
            np.max([part.precision for part in parts], axis=0),
            next((part.names for part in parts if part.names), None),
            self.response,
            sum(part.n_rows for part in parts),
            sum(part.n_dropped for part in parts),
            sum(part.n_weightless for part in parts),
            sum(part.log_weight for part in parts),
            any(part.weighted for part in parts),
        )
