"""A kinship matrix as the user gives it, its join to the samples, and its eigenvectors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats, Ints
from lsq.inputs.frames import row_labels
from lsq.inputs.rows import Rows
from lsq.inputs.samples import sample_positions
from lsq.inputs.symmetric import as_array, read_symmetric
from lsq.linalg.dense import product, row_norms
from lsq.runtime.errors import InputError
from lsq.runtime.lapack import same_bits

# A kinship that averages each pair over its own non-missing calls, as plink2's does, has some small
# negative eigenvalues. They are set to 0, as in GEMMA. These limits on the lowest one and on their
# mean over all eigenvalues, in units of the mean diagonal, refuse a matrix that this would change.
_LOWEST_EIGENVALUE = -0.3
_LOWEST_MEAN = -0.05


class Kinship(NamedTuple):
    """A symmetric matrix over some individuals, with their labels if it has any."""

    matrix: Floats
    labels: Any

    def among(self, positions: Ints) -> Floats:
        return _core.dense(self.matrix, positions, positions).to_array()


def centred_diagonal(K: Floats) -> float:
    """The mean diagonal of K with its rows and columns centred: the variance that it stands for."""
    return float(K.diagonal().mean() - K.mean())


class Eigenbasis(NamedTuple):
    """K = unit · V diag(values) V', where `unit` is the mean diagonal of the centred K."""

    values: Floats
    vectors: Floats
    unit: float

    @classmethod
    def of(cls, K: Floats, unit: float | None = None) -> Eigenbasis:
        _core.require_memory(32.0 * K.size)
        unit = centred_diagonal(K) if unit is None else unit
        with same_bits(K):
            values, vectors = np.linalg.eigh(K)
        if not unit > 1e-12 * abs(values).max():
            raise InputError("kinship does not vary between the samples")
        negative = np.minimum(values, 0) / unit
        if negative[0] < _LOWEST_EIGENVALUE or negative.mean() < _LOWEST_MEAN:
            raise InputError(
                f"kinship is far from positive semi-definite: it has the eigenvalue "
                f"{values[0]:.3g}; pass a matrix of similarities, such as lsq.kinship(G)"
            )
        return cls(np.where(values > 1e-13 * values[-1], values, 0) / unit, vectors, unit)

    @classmethod
    def orthogonal_to(cls, K: Floats, Q: Floats) -> Eigenbasis:
        """Of K on the complement of the orthonormal Q, which includes the constant.

        Giving Q an eigenvalue above all others sorts its directions last.
        """
        image = product(K, Q)
        beyond = 2 * row_norms(row_norms(K)[None])[0]
        half = product(Q, (product(Q.T, image) + beyond * np.eye(Q.shape[1])) / 2) - image
        unit = centred_diagonal(K)
        shifted = product(np.hstack([Q, half]), np.hstack([half, Q]).T)
        shifted += K
        values, vectors, _ = cls.of(shifted, unit)
        return cls(values[: -Q.shape[1]], _core.dense(vectors[:, : -Q.shape[1]]).to_array(), unit)


def read_kinship(values: Data) -> Kinship:
    labels = row_labels(values)
    if np.ndim(values) != 2:
        raise InputError("kinship must be a square matrix")
    if labels is not None and not labels.equals(values.columns):
        values = values.iloc[
            :, sample_positions(values.columns, labels, "its index", "the columns of kinship")
        ]
    matrix = read_symmetric(values, np.shape(values)[0], "kinship")
    return Kinship(as_array(matrix), labels)


def join_kinship(values: Data, rows: Rows) -> tuple[Kinship, Ints]:
    """The matrix, and the position in it of each of the `rows.count` samples, or −1.

    The join is by sample ID where both sides have labels, and otherwise by position.
    """
    kinship = read_kinship(values)
    if kinship.labels is not None and rows.labels is not None:
        return kinship, rows.locate(values, "kinship")
    if len(kinship.matrix) != rows.count:
        raise InputError(
            f"kinship has {len(kinship.matrix)} rows, but the data have {rows.count} samples; "
            "label both by sample ID to join them"
        )
    return kinship, np.arange(rows.count)
