"""A kinship matrix as the user gives it, and its eigenvectors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.frames import row_labels
from lsq.inputs.samples import sample_positions
from lsq.inputs.symmetric import as_array, read_symmetric
from lsq.linalg.dense import product


class Kinship(NamedTuple):
    """A symmetric matrix over some individuals, with their labels if it has any."""

    matrix: Floats
    labels: Any


class Eigenbasis(NamedTuple):
    """K = unit · V diag(values) V', where `unit` is the mean diagonal of the centred K."""

    values: Floats
    vectors: Floats
    unit: float

    @classmethod
    def of(cls, K: Floats, unit: float | None = None) -> Eigenbasis:
        _core.require_memory(32.0 * K.size)
        unit = float(K.diagonal().mean() - K.mean()) if unit is None else unit
        values, vectors = np.linalg.eigh(K)
        if not unit > 1e-12 * abs(values).max():
            raise ValueError("kinship does not vary between the samples")
        if values[0] < -1e-3 * unit:
            raise ValueError(
                f"kinship must be positive semi-definite; it has the eigenvalue {values[0]:.3g}"
            )
        return cls(np.where(values > 1e-13 * values[-1], values, 0) / unit, vectors, unit)

    @classmethod
    def orthogonal_to(cls, K: Floats, Q: Floats) -> Eigenbasis:
        """Of K on the complement of the orthonormal Q, which includes the constant.

        Giving Q an eigenvalue above all others sorts its directions last.
        """
        image, beyond = product(K, Q), 2 * np.linalg.norm(K)
        half = product(Q, (product(Q.T, image) + beyond * np.eye(Q.shape[1])) / 2) - image
        unit = float(K.diagonal().mean() - K.mean())
        values, vectors, _ = cls.of(K + product(np.hstack([Q, half]), np.hstack([half, Q]).T), unit)
        return cls(values[: -Q.shape[1]], np.asfortranarray(vectors[:, : -Q.shape[1]]), unit)


def read_kinship(values: Data) -> Kinship:
    labels = row_labels(values)
    if np.ndim(values) != 2:
        raise ValueError("kinship must be a square matrix")
    if labels is not None and not labels.equals(values.columns):
        values = values.iloc[
            :, sample_positions(values.columns, labels, "its index", "the columns of kinship")
        ]
    matrix = read_symmetric(values, np.shape(values)[0], "kinship")
    return Kinship(as_array(matrix), labels)
