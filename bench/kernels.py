"""The rate of each kernel of the core, as a share of what NumPy reaches on this machine."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

import lsq
from lsq import _core
from lsq.matrix.sparse import sparse_storage


def rate(call, work):
    time.sleep(0.2)
    return work / min(timeit.repeat(call, number=1, repeat=5)) / 1e9


def arithmetic(X, random):
    """Each kernel with its count of floating-point operations."""
    (n, p), design = X.shape, _core.Design((_core.dense(X),))
    r, b = _core.triangle(design), random.random((p, 96))
    yield "Gram matrix", lambda: _core.Gram.of(design), n * p * p
    yield "Householder QR", lambda: _core.triangle(design, 0), 2 * n * p * p
    yield (
        "Triangular solves (leverage)",
        lambda: _core.leverage_given(design, r, range(p)),
        n * p * p,
    )
    yield "Product with 96 columns", lambda: design.row_squares(b), 2 * n * b.size
    square, none = X[:3000] @ X[:3000].T, np.zeros((0, 3000))
    grams = [_core.Gram.from_array(square) for _ in range(5)]
    yield (
        "Cholesky, order 3,000, with its checks",
        lambda: grams.pop().factor(none, none, 1e3, 1e9),
        9e9,
    )


def genotypes(random):
    """Operations are counted as if the calls were decoded."""
    n, p = 20_000, 10_000
    calls = lsq.datasets.simulate_genotypes(n, p)._storage
    mean, sd = calls.moments()
    calls = calls.imputed(mean)
    for width in (1, 16):
        v, b = (random.random((width, size)).T for size in (n, p))
        yield f"Genotypes, G'V at width {width}", partial(calls.cross, v, mean), 2 * n * p * width
        yield f"Genotypes, GB at width {width}", partial(calls.times, b, mean), 2 * n * p * width
    few = calls.take_rows(np.arange(3000))
    for name, scale in (("centred", None), ("standardised", 1 / sd.clip(0.1))):
        yield f"Genotypes, {name} GG'", partial(few.gram, mean, scale, by_rows=True), 3000**2 * p


def mixed_models(random):
    n, (many, few) = 100_000, (20_000, 2000)
    groups = [np.arange(n) % many, random.integers(0, few, n)]
    terms = [(g, k, np.ones((n, 1))) for g, k in zip(groups, (many, few), strict=True)]
    effects, roots = _core.RandomEffects(terms), [np.eye(1)] * 2
    yield (
        "Sparse Cholesky, 20,000 levels crossed with 2,000",
        lambda: effects.factor(roots),
        few**3 / 3 + many * (n / many) ** 2,
    )


def screening(X):
    """A new solver makes one pass over the 16-bit copy, to find λmax."""
    n, p = X.shape
    matrix, zeros, ones = _core.dense(X), np.zeros(p), np.ones(p)
    screen, y = _core.screen(matrix, zeros, 1e9), X[:, 0] / np.linalg.norm(X[:, 0])
    parts = {"root_weights": np.ones(n), "basis": np.zeros((n, 0)), "y": y, "center": zeros}
    parts |= {"scale": ones / n**0.5, "l1_factor": ones, "l2_factor": ones}
    yield "The lasso's 16-bit copy", lambda: _core.screen(matrix, zeros, 1e9), X.nbytes
    yield (
        "The lasso's screening pass",
        lambda: _core.LassoSolver(matrix, screen, [_core.LassoProblem(**parts)], 1e9),
        X.nbytes / 4,
    )


def sweeps(X):
    """Each kernel with the bytes that it reads."""
    (n, p), matrix = X.shape, _core.dense(X)
    v, b = np.ones((n, 1)), np.ones((p, 1))
    yield "Xb", lambda: matrix.times(b, None), X.nbytes
    yield "X'v", lambda: matrix.cross(v, None), X.nbytes
    yield "Column moments", lambda: matrix.moments(None), X.nbytes
    yield from screening(X.reshape(-1, 4000).T - 0.5)
    thin = sparse_storage(sparse.csc_array(X * (X < 0.3)), "X")
    yield "Sparse X'v", lambda: thin.cross(v), thin.nbytes
    calls = lsq.datasets.simulate_genotypes(20_000, 10_000)._storage.core()
    yield "Counting calls", calls.count_calls, 5e7


def main():
    random = np.random.default_rng(0)
    X = random.random((200_000, 200))
    square, parts = X.reshape(-1, 2000)[:2000], np.array_split(X, _core.thread_count())
    flops = rate(lambda: square @ square, 2 * 2000**3)
    with ThreadPoolExecutor(len(parts)) as pool:
        bandwidth = rate(lambda: list(pool.map(np.max, parts)), X.nbytes)
    print(f"NumPy: {flops:.0f} GFLOP/s, {bandwidth:.0f} GB/s")
    for kernels, peak, unit in (
        (arithmetic(X - 0.5, random), flops, "GFLOP/s"),
        (genotypes(random), flops, "GFLOP/s"),
        (mixed_models(random), flops, "GFLOP/s"),
        (sweeps(X), bandwidth, "GB/s"),
    ):
        for name, call, work in kernels:
            found = rate(call, work)
            print(f"| {name} | {found:.0f} {unit} | {found / peak:.0%} |")


if __name__ == "__main__":
    main()
