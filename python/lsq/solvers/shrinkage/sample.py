"""The rows of a penalised fit, or the triangle that stands for them.

Every sum of squares over [U X Y] is the same over its triangular factor. So a tall problem, and
each of its folds, is solved on a square matrix after one pass over the data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.inputs.digest import Digest
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import DenseStorage, Storage
from lsq.solvers.shrinkage.penalty import Penalty


@dataclass
class Columns:
    """The role of each column. U holds the intercept, the covariates and the `free` columns."""

    data: ModelData
    penalty: Penalty
    penalized: Ints
    free: Ints
    u_shift: Floats  # subtracted from the columns of U after the intercept
    u_precision: Floats
    y_shift: Floats


@dataclass
class Sample:
    X: Storage  # the penalised columns
    U: Floats
    Y: Floats
    weights: Floats | None
    n_rows: int
    origin: Floats | None = None  # in a triangle, what was subtracted from X
    ones: Floats | None = None  # in a triangle, what became of a column of ones

    def take_rows(self, rows: Ints) -> Sample:
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.X.take_rows(rows), self.U[rows], self.Y[rows], weights, len(rows))

    @property
    def total_weight(self) -> float:
        if self.ones is not None:
            return float(self.ones[0] ** 2)
        return float(self.n_rows if self.weights is None else self.weights.sum())


def _data_shift(matrix: _core.Matrix, weights: Floats | None) -> Floats:
    design = _core.Design((matrix,), False, None, None, weights)
    design.shift_to_data()
    return design.shift.copy()


def split_columns(data: ModelData, penalty: Penalty) -> tuple[Columns, Sample]:
    X, (n, p), first = data.X, data.X.shape, int(data.intercept)
    (free,) = (penalty.factors == 0).nonzero()
    (penalized,) = ((penalty.factors > 0) & (penalty.factors < np.inf)).nonzero()
    if data.digest is not None:
        shift, precision = data.digest.shift * first, data.digest.precision
        unpenalized = [0] * first + list(1 + free)
        columns = Columns(
            data, penalty, penalized, free, shift[1 + free], precision[unpenalized], shift[-1:]
        )
        return columns, digest_sample(columns, data.digest)
    parts: list[Floats] = [np.ones((n, first))]
    if data.covariates is not None:
        parts.append(data.covariates.values)
    if len(penalized) < p:
        if X.non_finite_rows().size:
            raise _core.NonFinite
        parts.append(X.take_columns(free).to_array())
        X = X.take_columns(penalized)
    U, Y = np.concatenate(parts, axis=1), data.target.reshape(n, -1)
    precision = np.full(U.shape[1], EPSILON)
    precision[U.shape[1] - len(free) :] = data.X.precision_of(free)
    if data.covariates is not None:
        precision[first : U.shape[1] - len(free)] = data.covariates.precision
    u_shift: Floats = np.zeros(U.shape[1] - first)
    y_shift: Floats = np.zeros(Y.shape[1])
    if data.intercept:
        y_shift = _data_shift(_core.dense(Y), data.weights)
        if u_shift.size:
            u_shift = _data_shift(_core.dense(U[:, 1:]), data.weights)
            U[:, 1:] -= u_shift
    columns = Columns(data, penalty, penalized, free, u_shift, precision, y_shift)
    return columns, Sample(X, U, Y - y_shift, data.weights, n)


def digest_sample(columns: Columns, digest: Digest) -> Sample:
    """Some or all of the rows of a model that has only triangles, about the origin of them all."""
    data, first = columns.data, int(columns.data.intercept)
    assert data.digest is not None
    shift, chosen = data.digest.shift * first, 1 + columns.penalized
    r = digest.shifted_to(shift)
    X, U = (
        DenseStorage(r[:, chosen], digest.precision[chosen]),
        r[:, [0] * first + list(1 + columns.free)],
    )
    return Sample(X, U, r[:, -1:], None, digest.n_rows, shift[chosen], r[:, 0])


class Reducer:
    """Turns rows into triangles that share one origin, so that they merge.

    The triangle is of [1 U X Y], with the ones also where the model has no intercept: they give
    the means. Each response is fitted alone, so they share the last row.
    """

    def __init__(self, columns: Columns, sample: Sample, condition_limit: float) -> None:
        self._first, self._limit = int(columns.data.intercept), condition_limit
        self._origin: Floats = np.zeros(sample.X.shape[1])
        if columns.data.intercept:
            self._origin = _data_shift(sample.X.core(), sample.weights)

    def reduce(self, rows: Sample) -> Sample:
        U = rows.U[:, self._first :]
        shift = np.concatenate([np.zeros(1 + U.shape[1]), self._origin, np.zeros(rows.Y.shape[1])])
        blocks = (_core.dense(U), rows.X.core(), _core.dense(rows.Y))
        return self._factor(
            _core.Design(blocks, True, shift, None, rows.weights), rows, rows.n_rows
        )

    def merge(self, parts: list[Sample]) -> Sample:
        stacked = np.vstack([self._triangle(part) for part in parts])
        rows = sum(part.n_rows for part in parts)
        return self._factor(_core.Design((_core.dense(stacked),)), parts[0], rows)

    def _triangle(self, part: Sample) -> Floats:
        assert part.ones is not None
        return np.column_stack([part.ones, part.U[:, self._first :], part.X.to_array(), part.Y])

    def _factor(self, design: _core.Design, like: Sample, rows: int) -> Sample:
        start, end = 1 + like.U.shape[1] - self._first, design.shape[1] - like.Y.shape[1]
        triangle = _core.trapezoid(design, end, self._limit)
        return replace(
            like,
            X=DenseStorage(triangle[:, start:end], like.X.precision),
            U=triangle[:, 1 - self._first : start],
            Y=triangle[:, end:],
            weights=None,
            n_rows=rows,
            origin=self._origin,
            ones=triangle[:, 0],
        )


def triangle_moments(columns: Floats, ones: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations of columns of a triangle. Rounding alone gives a 0."""
    mean, sd = columns[0] / ones[0], row_norms(columns[1:].T) / abs(ones[0])
    return mean, np.where(sd > 1e-13 * np.abs(mean), sd, 0.0)
