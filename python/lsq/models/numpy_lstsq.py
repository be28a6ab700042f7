"""`numpy.linalg.lstsq`'s contract over the tiled factorisation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from lsq import _core
from lsq._types import EPSILON, AnyArray, Floats
from lsq.linalg.dense import singular_values
from lsq.matrix.arrays import core_readable, first_non_finite
from lsq.runtime import routes
from lsq.runtime.lapack import same_bits

_FLOAT64 = np.dtype(np.float64)
_RANK_TYPE = np.int32
_SMALL_RANKS = [_RANK_TYPE(rank) for rank in range(64)]


class LstsqResult(Sequence[Any]):
    """`(x, residuals, rank, s)`, where `s` is computed from the saved triangle when first read."""

    __slots__ = ("_first", "_s")

    def __init__(self, x: AnyArray, residuals: AnyArray, rank: int, s: AnyArray) -> None:
        self._first = (x, residuals, _SMALL_RANKS[rank] if rank < 64 else _RANK_TYPE(rank))
        self._s = s  # a matrix until then

    def _all(self) -> tuple[Any, ...]:
        s = self._s
        if s.ndim == 2:
            with same_bits(s):
                s = singular_values(s[:, : len(s)])
            s = self._s = s.astype(self._first[0].dtype, copy=False)
        return (*self._first, s)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self[i] for i in range(4)[index])
        position = range(4)[index]
        return self._first[position] if position < 3 else self._all()[3]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._all())

    def __len__(self) -> int:
        return 4

    def __repr__(self) -> str:
        return repr(self._all())


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> Sequence[Any]:
    """Minimise ‖b − a x‖, and among the minimisers ‖x‖. A drop-in for `numpy.linalg.lstsq`.

    Returns `(x, residuals, rank, s)`. `residuals` holds the squared norms of b − a x, and is empty
    unless `a` is tall and of full rank. The rank counts the singular values `s` above
    `rcond` · s₁; the default `rcond` is float64's epsilon times the larger dimension of `a`.

    >>> lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])[0].round(12)
    array([1., 2.])
    """
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or not 0 < b.ndim < 3:
        raise LinAlgError(f"a must be 2-D and b 1-D or 2-D, but they are {a.ndim}-D and {b.ndim}-D")
    n, p = a.shape
    if len(b) != n:
        raise LinAlgError(f"Incompatible dimensions: a has {n} rows and b has {len(b)}")
    single = False
    if not (a.dtype is b.dtype is _FLOAT64 and a.flags.aligned and b.flags.aligned):
        if not (_is_real(a) and _is_real(b)):
            return np.linalg.lstsq(a, b, rcond)  # solves complex input and refuses the rest
        single = a.dtype.char == b.dtype.char == "f"
        a, b = core_readable(a), core_readable(b)
    if n == 0 or p == 0:
        return _empty(a, b, np.float32 if single else np.float64)

    cutoff = EPSILON * max(n, p) if rcond is None else _cutoff(rcond)
    try:
        x, rss, rank, s = _solve(a, b, cutoff)
    except _core.NonFinite:
        x, rss, rank, s = _solve_finite_columns(a, b, cutoff)
    if rank < p or n <= p:
        rss = rss[:0]
    if single:
        x, rss = x.astype(np.float32), rss.astype(np.float32)
        s = s.astype(np.float32) if s.ndim == 1 else s
    return LstsqResult(x, rss, rank, s)


def _is_real(array: AnyArray) -> bool:
    return array.dtype.kind in "biu" or array.dtype.char in "fd"


def _cutoff(rcond: float) -> float:
    """LAPACK reads a value outside (0, 1) as machine precision."""
    if np.isnan(rcond):
        raise ValueError("rcond is NaN; give a number, or None for the default")
    return float(rcond) if 0 < rcond < 1 else EPSILON / 2


def _empty(a: AnyArray, b: AnyArray, dtype: type[np.floating[Any]]) -> LstsqResult:
    rss = np.square(b.reshape(len(b), -1), dtype=np.float64).sum(axis=0) if len(b) else np.empty(0)
    x = np.zeros((a.shape[1], *b.shape[1:]), dtype)
    return LstsqResult(x, rss.astype(dtype), 0, np.empty(0, dtype))


def _solve(a: AnyArray, b: AnyArray, cutoff: float) -> tuple[Floats, Floats, int, Floats]:
    x, rss, triangle = _core.lstsq(a, b, cutoff)
    n, p = a.shape
    if x is not None:
        routes.note("tall lstsq" if n >= p else "wide lstsq")
        return x, rss, len(triangle), triangle
    routes.note("lstsq by SVD")
    if n >= p:
        # a = QR has the singular values of R, and the same solutions as R x = Q'b.
        z = triangle[:, p:].reshape(p, *b.shape[1:])
        with same_bits(triangle):
            solution, _, found, s = np.linalg.lstsq(triangle[:, :p], z, cutoff)
        return solution, rss, int(found), s
    # The right singular vectors V of R are the left ones of a. The rows of S⁻¹V'a are orthonormal,
    # so the kept ones make a problem of full rank with the same solution of least norm.
    with same_bits(triangle):
        _, s, vt = np.linalg.svd(triangle)
    rank = int(np.count_nonzero(s > cutoff * s[0]))
    if rank == 0:
        return np.zeros((p, *b.shape[1:])), rss, 0, s
    whitener = vt[:rank].T / s[:rank]
    rows, target = (_core.dense(m).cross(whitener, None).T for m in (a, b))
    return _solve(rows, target.reshape(rank, *b.shape[1:]), EPSILON)[0], rss, rank, s


def _solve_finite_columns(
    a: AnyArray, b: AnyArray, cutoff: float
) -> tuple[Floats, Floats, int, Floats]:
    """A value that is not finite is an error in `a`, and spoils only its own column of `b`."""
    place = first_non_finite(a)
    if place is not None:
        raise LinAlgError(f"a holds {a[place]} at row {place[0]}, column {place[1]}") from None
    finite = np.isfinite(b).all(axis=0)
    x, rss, rank, s = _solve(a, np.where(finite, b, 0), cutoff)
    return np.where(finite, x, np.nan), np.where(finite, rss, np.nan) if rss.size else rss, rank, s
