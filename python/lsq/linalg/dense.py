"""Dense algebra on small factors that several families use."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.runtime.lapack import same_bits

# Below this order, testing the condition costs more than the SVD that it may save.
_LEAST_ORDER_TESTED = 80


def product(a: Floats, b: Floats) -> Floats:
    """a @ b on lsq's threads. BLAS threads spin after a call, and would slow the next pass."""
    # OpenBLAS shares out a longer sum over threads, which changes its last bits.
    if a.size * b.shape[1] < 50_000 and a.shape[1] <= 10_000:
        return a @ b
    if a.shape[1] == b.shape[1] == 1:
        return a * b
    if len(a) == b.shape[1] == 1:  # the core would spend longer on copying the vector
        return np.asarray(np.einsum("ij,jk->ik", a, b))
    if len(a) < b.shape[1]:  # the core streams its first operand and copies the second
        return _core.dense(b).cross(a.T, None).T
    return _core.dense(a).times(b, None)


def row_norms(matrix: Floats) -> Floats:
    """Euclidean norms that neither overflow nor underflow."""
    return _core.dense(matrix.T).norms()


def upper_triangle(matrix: Floats) -> Floats:
    """The square R of a QR factorisation, also where `matrix` is wide."""
    return _core.triangle(_core.Design((_core.dense(matrix),)), 0)


def upper_inverse(r: Floats) -> Floats:
    return _core.inverse_transposed(r).T


def cholesky(symmetric: Floats, shift: float = 0.0) -> Floats | None:
    """The R with R'R = `symmetric` + `shift` · I, or None if that is not positive definite."""
    none = symmetric[:0]  # no update of the matrix
    found = _core.Gram.from_array(symmetric).factor(none, none, shift, np.inf)
    return None if found is None else found.to_array()


def is_ill_conditioned(gram: Floats, limit: float) -> bool:
    """Whether the ratio of the extreme eigenvalues is seen to pass `limit`, without finding them.

    Power steps bound the largest from below, and a shifted Cholesky factor tests the smallest.
    """
    v = gram[:, [gram.diagonal().argmax()]]
    for _ in range(4):
        v = product(gram, v / (row_norms(v.T)[0] or 1.0))
    shift = -row_norms(v.T)[0] / limit
    return cholesky(gram, shift) is None


def singular_values(triangle: Floats) -> Floats:
    """Up to a condition number of 16, the eigenvalues of R'R are as accurate as an SVD."""
    pivots = np.abs(triangle.diagonal()) if len(triangle) >= _LEAST_ORDER_TESTED else None
    if pivots is not None and pivots.max() / 16 <= pivots.min():  # they lie within the spectrum
        with suppress(_core.NonFinite):
            gram = _core.Gram.of(_core.Design((_core.dense(triangle),))).to_array()
            if not is_ill_conditioned(gram, 256):
                squares = np.linalg.eigvalsh(gram)[::-1]
                if squares[0] <= 256 * squares[-1]:
                    return np.asarray(np.sqrt(squares))
    return np.asarray(np.linalg.svd(triangle, compute_uv=False))


def reorthogonalized(Q: Floats) -> tuple[Floats, Floats]:
    """QT and T. A Q made from a triangle loses orthogonality in step with the condition number."""
    correction = upper_inverse(np.linalg.cholesky(product(Q.T, Q)).T)
    return product(Q, correction), correction


def is_graded(sizes: Floats) -> bool:
    """Whether columns differ so much in size that an ordinary SVD would lose the small ones."""
    return bool(((sizes > 0) & (sizes < 1e-5 * sizes.max(initial=0))).any())


class Svd(NamedTuple):
    """A = U diag(s) V'"""

    left: Floats
    values: Floats
    right: Floats


def graded_svd(A: Floats, noise: Floats, most: int) -> Svd:
    """Up to `most` components, accurate whatever the units of the columns.

    The rank is decided with each column in units of its `noise`, the norm of its rounding errors.
    """
    with same_bits(A):
        return _graded_svd(A, noise, most)


def _graded_svd(A: Floats, noise: Floats, most: int) -> Svd:
    n, p = A.shape
    threshold = 1 + np.sqrt(p / n)
    if not is_graded(noise):
        left, values, right = np.linalg.svd(A, full_matrices=False)
        if values[most - 1] > threshold * noise.max():
            return Svd(left[:, :most], values[:most], right[:most].T)
    units = np.where(noise > 0, noise, 1)
    left, values, right = np.linalg.svd(A / units, full_matrices=False)
    rank = min(most, int(np.count_nonzero(values > threshold)))
    left = left[:, :rank]
    rows = values[:rank, None] * right[:rank] * noise
    if rank == 0:
        return Svd(left, values[:0], rows.T)
    from scipy.linalg import qr
    from scipy.linalg.lapack import dgejsv

    # QR with sorted rows and pivoted columns, then Jacobi's method, keep the relative accuracy of
    # every singular value and of the entries of V that the large columns multiply.
    order = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
    basis, triangle, pivots = qr(rows.T[order], mode="economic", pivoting=True)
    values, rotation, right, work, _, info = dgejsv(triangle.T, joba=0, jobr=0, jobt=0, jobp=0)
    if info != 0:
        raise np.linalg.LinAlgError("the singular value decomposition did not converge")
    return Svd(
        left[:, pivots] @ rotation,
        values * (work[0] / work[1]),
        (basis @ right)[np.argsort(order)],
    )
