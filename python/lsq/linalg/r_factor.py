"""The R of a QR factorisation of [1 X Y], which stands for the rows in any sum of squares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage

# The error of a factorisation, relative to the norms of the columns, with a wide margin. The core's
# rank rule has the same figure; see cpp/ols/rank.hpp.
_FACTORIZATION_ERROR = 1e-12


@dataclass(frozen=True)
class RFactor:
    """A few rows `r` with the cross-products of √w ([1 X Y] − `shift`).

    The shift is a typical value of each column, so that a large mean costs no digits. Only the
    first row is nonzero in the column of ones. Several responses share the last row, so their
    products with each other are lost. Factors of different rows merge, which is how folds, streams
    and clusters all fit from one pass over the data.
    """

    r: Floats
    shift: Floats
    precision: Floats  # the relative rounding of each column as it was stored
    n_rows: int
    n_responses: int

    @classmethod
    def of(
        cls, blocks: Sequence[Storage], weights: Floats | None, condition_limit: float = 1024
    ) -> RFactor:
        """Of matrices side by side, the last of which holds the responses.

        Cholesky's method, at half the arithmetic of Householder's, serves up to `condition_limit`;
        see cpp/dense/factor.hpp.
        """
        design = _core.Design(tuple(block.core() for block in blocks), True, weights=weights)
        design.shift_to_data()
        n_rows, n_responses = blocks[-1].shape
        precisions = [np.broadcast_to(block.precision, block.shape[1]) for block in blocks]
        r = _core.trapezoid(design, design.shape[1] - n_responses, condition_limit)
        precision = _core.observed_precision(design, np.concatenate([[0], *precisions]))
        return cls(r, design.shift.copy(), precision, n_rows, n_responses)

    @property
    def total_weight(self) -> float:
        return float(self.r[0, 0] ** 2)

    def shifted_to(self, shift: Floats) -> RFactor:
        """The factor for another shift. Only the first row changes."""
        r = self.r.copy("K")
        r[0] += r[0, 0] * (self.shift - shift)
        return replace(self, r=r, shift=shift)

    def unshifted(self) -> RFactor:
        """The factor of the columns as given, which a model with no intercept needs."""
        return self.shifted_to(np.zeros(len(self.shift)))

    def take_columns(self, columns: Ints) -> RFactor:
        """Some columns, which start with the ones and end with Y. `r` may not stay triangular."""
        return replace(
            self, r=self.r[:, columns], shift=self.shift[columns], precision=self.precision[columns]
        )

    @staticmethod
    def merge(parts: Sequence[RFactor], condition_limit: float = 0) -> RFactor:
        """The heaviest part gives the shift, so a first chunk that is an outlier does no harm."""
        if len(parts) == 1:
            return parts[0]
        heaviest = max(parts, key=lambda part: part.total_weight)
        ends = np.cumsum([len(part.r) for part in parts])
        stacked = np.empty((ends[-1], len(heaviest.shift)), order="F")

        def place(k: int) -> None:
            rows = stacked[ends[k] - len(parts[k].r) : ends[k]]
            rows[:] = parts[k].r
            rows[0] += rows[0, 0] * (parts[k].shift - heaviest.shift)

        _core.run_tasks(len(parts), place)
        pivots = stacked.shape[1] - heaviest.n_responses
        return replace(
            heaviest,
            r=_core.trapezoid(_core.Design((_core.dense(stacked),)), pivots, condition_limit),
            precision=np.max([part.precision for part in parts], axis=0),
            n_rows=sum(part.n_rows for part in parts),
        )

    def moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation. The latter is 0 where it is only rounding."""
        from_shift = self.r[0] / self.r[0, 0]
        sd = row_norms(self.r[1:].T) / abs(self.r[0, 0])
        return self.shift + from_shift, np.where(sd > 1e-13 * np.abs(from_shift), sd, 0.0)

    def noise(self) -> Floats:
        """A bound on the norm of each column's error, from its storage and the factorisation."""
        stored = self.precision * row_norms(self.unshifted().r.T)
        return stored + _FACTORIZATION_ERROR * row_norms(self.r.T)
