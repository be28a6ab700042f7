"""A quadratic penalty in mixed-model form: free directions, and a plain sum of squares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import EPSILON, Floats
from lsq.linalg.dense import row_norms
from lsq.runtime.lapack import same_bits


class MixedForm(NamedTuple):
    """β = free · a + shrunk · b, with the penalty ‖b‖²."""

    free: Floats
    shrunk: Floats

    @classmethod
    def of_root(cls, root: Floats) -> MixedForm:
        """For the penalty ‖root · β‖², where `root` has independent rows."""
        rank = len(root)
        sizes = row_norms(root)
        basis, triangle = np.linalg.qr(root.T / sizes, mode="complete")
        return cls(basis[:, rank:], np.linalg.solve(triangle[:rank], basis[:, :rank].T).T / sizes)

    @classmethod
    def of_matrix(cls, penalty: Floats) -> MixedForm:
        """For a symmetric K. Its rank is judged with a unit diagonal, so units do not matter."""
        touched = penalty.diagonal() > 0
        if penalty[~touched].any():
            raise ValueError("penalty must be positive semi-definite")
        identity = np.eye(len(penalty))
        if not touched.any():
            return cls(identity, identity[:, :0])
        sizes = np.sqrt(penalty.diagonal()[touched])[:, None]
        with same_bits(penalty):
            values, vectors = np.linalg.eigh(penalty[np.ix_(touched, touched)] / sizes / sizes.T)
        if values[0] < -1e-8 * values[-1]:
            raise ValueError(
                f"penalty must be positive semi-definite; it has the eigenvalue {values[0]:.3g}"
            )
        # A negative eigenvalue shows how large the rounding in K is.
        null = values.searchsorted(max(16 * EPSILON * values[-1], -4 * values[0]), "right")
        directions = np.zeros((len(penalty), len(values)))
        directions[touched] = vectors / sizes
        free = np.hstack([identity[:, ~touched], directions[:, :null]])
        return cls(free, directions[:, null:] / np.sqrt(values[null:]))
