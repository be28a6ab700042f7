"""The leading eigenpairs of a kinship matrix, with the distribution of all its eigenvalues."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.runtime.lapack import same_bits
from lsq.runtime.progress import report

# A product with packed calls handles this many vectors in one pass.
_BLOCK = 12
# To bound memory, a basis of this many blocks restarts from its best few.
_MOST_BLOCKS = 25
_RESTART_BLOCKS = 5


class Eigenpairs(NamedTuple):
    """Largest first. All the eigenvalues are distributed as `nodes`, with these `weights`."""

    values: Floats
    vectors: Floats
    nodes: Floats
    weights: Floats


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


def leading_by_lanczos(times: Callable[[Floats], Floats], n: int, count: int) -> Eigenpairs:
    """By block Lanczos, to relative residuals of 1e-8, with one call of `times` per block.

    The first block is random, so its share in each Ritz vector estimates the share of all the
    eigenvalues near that Ritz value (Gauss quadrature).
    """
    width = _BLOCK * (count // _BLOCK + 1)
    block: Floats = np.random.default_rng(0).standard_normal((n, width))
    basis: Floats = np.zeros((n, 0))
    images: Floats = np.zeros((n, 0))
    projected: Floats = np.zeros((0, 0))
    restarted = False
    while True:
        for _ in range(2):
            with same_bits(block):
                block = np.linalg.qr(block - product(basis, product(basis.T, block)))[0]
        image = times(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        projected = np.pad(projected, (0, width))
        projected[-width:] = product(basis.T, image).T
        with same_bits(projected):
            ritz_values, rotation = np.linalg.eigh(projected)
        if not restarted:
            nodes, weights = ritz_values, np.square(rotation[:width]).mean(axis=0)
        values, leading = ritz_values[-count:], rotation[:, -count:]
        vectors = product(basis, leading)
        residuals = np.linalg.norm(product(images, leading) - vectors * values, axis=0)
        worst = float(np.max(residuals / np.maximum(values, 1e-6 * values[-1])))
        if worst < 1e-8:
            return Eigenpairs(values[::-1].copy(), vectors[:, ::-1], nodes, weights)
        report("principal components", -np.log10(min(worst, 1)) / 8)
        block = image
        if basis.shape[1] >= min(_MOST_BLOCKS * width, n // 2):
            block = block - product(basis, product(basis.T, block))
            best = slice(-_RESTART_BLOCKS * width, None)
            basis, images = product(basis, rotation[:, best]), product(images, rotation[:, best])
            projected = np.diag(ritz_values[best])
            restarted = True
