"""The rate of each kernel of the core, as a share of what NumPy reaches on this machine."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

import lsq
from lsq import _core
from lsq.inputs.sparse import sparse_storage


def rate(call, work):
    time.sleep(0.2)
    return work / min(timeit.repeat(call, number=1, repeat=5)) / 1e9


def arithmetic(X, random):
    """Each kernel with its count of floating-point operations."""
    (n, p), design = X.shape, _core.Design((_core.dense(X),))
    r, b = _core.triangle(design)[0], random.random((p, 96))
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
        lambda: grams.pop().solve(none, none, 1e3, X[:3000, :1], 1e9),
        9e9,
    )
    calls, v = lsq.datasets.simulate_genotypes(20_000, 10_000)._storage.core(), X[:20_000, :12]
    yield (
        "Genotypes times 12 columns, counted as if decoded",
        lambda: calls.cross_by_lookup(v),
        4e8 * 12,
    )


def sweeps(X):
    """Each kernel with the bytes that it reads."""
    (n, p), matrix = X.shape, _core.dense(X)
    v, b, wide = np.ones((n, 1)), np.ones((p, 1)), _core.dense(X.reshape(-1, 1000).T)
    yield "Xb", lambda: matrix.times(b, None), X.nbytes
    yield "X'v", lambda: matrix.cross(v, None), X.nbytes
    yield "Column moments", lambda: matrix.moments(None), X.nbytes
    yield (
        "The lasso's 16-bit copy",
        lambda: _core.screen(wide, np.zeros(X.size // 1000), 1e9),
        X.nbytes,
    )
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
        (sweeps(X), bandwidth, "GB/s"),
    ):
        for name, call, work in kernels:
            found = rate(call, work)
            print(f"| {name} | {found:.0f} {unit} | {found / peak:.0%} |")


if __name__ == "__main__":
    main()
