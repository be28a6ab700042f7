"""The leading eigenpairs of a kinship matrix, with the distribution of all its eigenvalues."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, row_norms
from lsq.runtime.lapack import same_bits
from lsq.runtime.progress import report

# A product with packed calls handles this many vectors in one pass. Wider blocks need more in all.
_BLOCK = 8
# To bound memory, a basis with this many vectors beyond those wanted restarts from its best few.
_MOST_EXTRA = 180
_EXTRA_KEPT = 48
_TOLERANCE = 1e-8


class Eigenpairs(NamedTuple):
    """Largest first. All the eigenvalues are distributed as `nodes`, with these `weights`."""

    values: Floats
    vectors: Floats
    nodes: Floats
    weights: Floats

    def with_zeros(self, vectors: Floats) -> Eigenpairs:
        """From the pairs of A'A to those of AA', which has these `vectors` and more zeros."""
        share = len(self.vectors) / len(vectors)
        weights = np.append(share * self.weights, 1 - share)
        return Eigenpairs(self.values, vectors, np.append(self.nodes, 0), weights)


def leading_of_matrix(matrix: Floats, count: int) -> Eigenpairs:
    """One reduction to tridiagonal form gives every eigenvalue, and the few vectors."""
    from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

    n = len(matrix)
    workspace = 64 * n  # enough for LAPACK's blocked code
    # d and e are the diagonal and the subdiagonal.
    reflectors, d, e, tau, _ = lapack.dsytrd(matrix.T, lower=1, lwork=workspace)
    values, vectors = eigh_tridiagonal(d, e, select="i", select_range=(n - count, n - 1))
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, vectors[1:], workspace)[0]
    spectrum = eigvalsh_tridiagonal(d, e, lapack_driver="sterf")
    return Eigenpairs(values[::-1].copy(), vectors[:, ::-1], spectrum, np.full(n, 1 / n))


def leading_by_lanczos(
    times: Callable[[Floats], Floats], n: int, count: int, width: int = _BLOCK
) -> Eigenpairs:
    """By block Lanczos, to relative residuals of 1e-8, with one call of `times` per block.

    The first block is random, so its share in each Ritz vector estimates the share of all the
    eigenvalues near that Ritz value (Gauss quadrature).
    """
    longest = min(2 * count + _MOST_EXTRA, n // 2)
    basis = np.empty((n, longest + width), order="F")
    remainder: Floats = np.random.default_rng(0).standard_normal((n, width))
    projected: Floats = np.zeros((0, 0))
    restarted = False
    while True:
        known = basis[:, : len(projected)]
        with same_bits(remainder):
            block = np.linalg.qr(remainder)[0]
            block = np.linalg.qr(block - product(known, product(known.T, block)))[0]
        known = basis[:, : len(projected) + width]
        known[:, -width:] = block
        image = times(block)
        projected = np.pad(projected, (0, width))
        projected[-width:] = product(known.T, image).T
        remainder = image - product(known, projected[-width:].T)
        with same_bits(projected):
            ritz_values, rotation = np.linalg.eigh(projected)
        if not restarted:
            nodes, weights = ritz_values, np.square(rotation[:width]).mean(axis=0)
        values = ritz_values[: -count - 1 : -1]
        leading = rotation[:, : -count - 1 : -1]
        # Only the image of the last block leaves the basis.
        residuals = row_norms(product(remainder, leading[-width:]).T)
        worst = float(np.max(residuals / np.maximum(values, 1e-6 * values[0])))
        if worst < _TOLERANCE and len(values) == count:
            break
        report("principal components", np.log(np.clip(worst, _TOLERANCE, 1)) / np.log(_TOLERANCE))
        if len(projected) >= longest:
            kept = min(count + _EXTRA_KEPT, longest // 2)
            basis[:, :kept] = product(known, rotation[:, -kept:])
            projected = np.diag(ritz_values[-kept:])
            restarted = True
    # A block finds no more copies of an eigenvalue than it has vectors.
    if width < count and (values[width - 1 :] >= (1 - 1e-6) * values[: 1 - width]).any():
        return leading_by_lanczos(times, n, count, count)
    # An eigenvalue that was found on its own has a share that is known.
    found = np.isclose(nodes[:, None], values, rtol=1e-6, atol=0).any(axis=1)
    weights = np.where(found, 1 / n, weights * (1 - found.sum() / n) / weights[~found].sum())
    return Eigenpairs(values.copy(), product(known, leading), nodes, weights)
