"""`numpy.linalg.lstsq`'s contract over the tiled factorisation, for one problem or a stack."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike, NDArray

from lsq import _core
from lsq._types import EPSILON, AnyArray, Floats
from lsq.linalg.dense import singular_values
from lsq.matrix.arrays import core_readable, describe_place, first_non_finite
from lsq.runtime import routes
from lsq.runtime.lapack import same_bits
from lsq.runtime.progress import Progress
from lsq.runtime.tasks import map_tasks

_FLOAT64 = np.dtype(np.float64)
_RANK_TYPE = np.int32
_SMALL_RANKS = [_RANK_TYPE(rank) for rank in range(64)]
_DRIVERS = (None, "gelsd", "gelsy", "gelss")
# Members of a stack share a vector while eight of them fit in 1 MB of cache, and up to the order
# at which LAPACK's SVD overtakes Jacobi's method. The least cutoff is that of cpp/ols/stack.hpp.
_MOST_ENTRIES_IN_LANES = 16_384
_LARGEST_ORDER_IN_LANES = 64
_LEAST_CUTOFF_IN_LANES = 1e-30

_Solved = tuple[AnyArray, AnyArray, AnyArray, Callable[[], AnyArray]]
_Reals = NDArray[np.floating[Any]]
_Rank = np.int32 | NDArray[np.int32]

# Only a tuple can tell a type checker the type of each item, but a real one could not delay `s`.
if TYPE_CHECKING:
    _Items = tuple[NDArray[np.inexact[Any]], _Reals, _Rank, _Reals]
else:
    _Items = Sequence


class LstsqResult(_Items):
    """`(x, residuals, rank, s)`, where `s` is `finish(saved)`, computed when first read."""

    __slots__ = ("_first", "_s")

    def __init__(
        self,
        x: AnyArray,
        residuals: AnyArray,
        rank: _Rank,
        saved: Any,
        finish: Callable[[Any], AnyArray] | None = None,
    ) -> None:
        self._first = (x, residuals, rank)
        self._s = (saved, finish)  # one attribute, so that threads see the two change together

    def _all(self) -> tuple[Any, ...]:
        s, finish = self._s
        if finish is not None:
            s = finish(s).astype(self._first[1].dtype, copy=False)
            self._s = (s, None)
        return (*self._first, s)

    def __reduce__(self) -> tuple[Any, ...]:
        return LstsqResult, self._all()

    def __getitem__(self, index: Any) -> Any:
        if index in (0, 1, 2):
            return self._first[index]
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


def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    rcond: float | None = None,
    *,
    cond: float | None = None,
    check_finite: bool = False,
    lapack_driver: str | None = None,
) -> LstsqResult:
    """Minimise ‖b − a x‖, and among the minimisers ‖x‖. A drop-in for `numpy.linalg.lstsq`.

    Parameters
    ----------
    a : array of shape (n, p), or a stack of shape (…, n, p)
        The predictors. No intercept is added.
    b : array of shape (…, n) or (…, n, k)
        It holds matrices if it has as many axes as `a`, and vectors if it has one fewer or only
        one. Leading axes of length 1 broadcast.
    rcond, cond : float, optional
        NumPy's and SciPy's names for one option: singular values up to `rcond` · s₁ count as 0.
        The default is float64's epsilon times max(n, p).
    check_finite : bool
        Refuse NaN and infinity in `b`, which otherwise make their own column of `x` NaN.
    lapack_driver : {"gelsd", "gelsy", "gelss"}, optional
        Accepted for calls written for SciPy. All give the same result.

    Returns
    -------
    x : array of shape (…, p) or (…, p, k)
        The solution of least norm.
    residuals : array
        The squared norms of b − a x. For one problem, empty unless n > p and the rank is p. For a
        stack, always filled, with shape (…) or (…, k).
    rank : int, or array of shape (…)
        The number of singular values above the cutoff.
    s : array of shape (…, min(n, p))
        The singular values in descending order, computed when first read.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the shapes do not match, or `a` holds a value that is not finite.

    Examples
    --------
    >>> lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])[0].round(12)
    array([1., 2.])
    >>> x, residuals, rank, s = lstsq([[[1], [1]], [[0], [0]]], [[1, 3], [1, 3]])
    >>> residuals.round(12).tolist(), rank.tolist()
    ([2.0, 10.0], [1, 0])
    """
    a, b = np.asarray(a), np.asarray(b)
    if cond is not None:
        if rcond is not None:
            raise TypeError("rcond and cond are two names for one option; give only one")
        rcond = cond
    if lapack_driver not in _DRIVERS:
        raise ValueError(f"lapack_driver is {lapack_driver!r}; choose from {_DRIVERS}")
    if check_finite and b.ndim:
        _require_finite(b, "b")
    if a.ndim != 2 or not 0 < b.ndim < 3:
        return _solve_stack(a, b, rcond)
    n, p = a.shape
    if len(b) != n:
        raise LinAlgError(f"Incompatible dimensions: a has {n} rows and b has {len(b)}")
    single = False
    if not (a.dtype is b.dtype is _FLOAT64 and a.flags.aligned and b.flags.aligned):
        if not (_is_real(a) and _is_real(b)):
            # NumPy solves complex input and refuses the rest.
            return LstsqResult(*np.linalg.lstsq(a, b, rcond))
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
        x = x.astype(np.float32)
        rss = rss.astype(np.float32)
    typed_rank = _SMALL_RANKS[rank] if rank < 64 else _RANK_TYPE(rank)
    return LstsqResult(x, rss, typed_rank, s, _singular_values)


def _singular_values(saved: Floats) -> Floats:
    """From a triangle, unless the solver has found them already."""
    if saved.ndim == 1:
        return saved
    with same_bits(saved):
        return singular_values(saved[:, : len(saved)])


def _require_finite(array: AnyArray, name: str) -> None:
    place = first_non_finite(array)
    if place is not None:
        where = describe_place(place) if array.ndim < 3 else f" at index {place}"
        raise LinAlgError(f"{name} holds {array[place]}{where}") from None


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
    return LstsqResult(x, rss.astype(dtype), _RANK_TYPE(0), np.empty(0, dtype))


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
    _require_finite(a, "a")
    finite = np.isfinite(b).all(axis=0)
    x, rss, rank, s = _solve(a, np.where(finite, b, 0), cutoff)
    return np.where(finite, x, np.nan), np.where(finite, rss, np.nan) if rss.size else rss, rank, s


def _solve_stack(a: AnyArray, b: AnyArray, rcond: float | None) -> LstsqResult:
    leading, columns = _stack_shape(a.shape, b.shape)
    if not all(_is_real(array) or array.dtype.char in "FD" for array in (a, b)):
        raise TypeError(f"a and b must hold numbers, but their types are {a.dtype} and {b.dtype}")
    n, p = a.shape[-2:]
    k = math.prod(columns)
    cutoff = EPSILON * max(n, p) if rcond is None else _cutoff(rcond)
    real_type = np.float32 if a.dtype.char in "fF" and b.dtype.char in "fF" else np.float64
    is_real = _is_real(a) and _is_real(b)
    in_lanes = (
        is_real
        and 0 < min(n, p) <= _LARGEST_ORDER_IN_LANES
        and n * (p + k) + p * k <= _MOST_ENTRIES_IN_LANES
        and cutoff >= _LEAST_CUTOFF_IN_LANES
    )
    members = _members(a, leading)
    targets = _members(b if columns else b[..., None], leading)
    with Progress(True):
        try:
            x, rss, rank, s = (_in_lanes if in_lanes else _one_by_one)(members, targets, cutoff)
        except (_core.NonFinite, LinAlgError):
            _require_finite(a, "a")
            raise
    x_type = real_type if is_real else np.result_type(real_type, np.complex64)
    return LstsqResult(
        x.astype(x_type, copy=False).reshape(*leading, p, *columns),
        rss.astype(real_type, copy=False).reshape(*leading, *columns),
        rank.reshape(leading),
        s,
        lambda compute: compute().reshape(*leading, min(n, p)),
    )


def _stack_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The leading axes of the results, and (k,) if b holds matrices or () if it holds vectors."""
    problem = f"Incompatible dimensions: a has shape {a} and b has {b}"
    if len(a) < 3 or len(b) not in (1, len(a) - 1, len(a)):
        raise LinAlgError(
            f"{problem}. a must be (…, n, p), and b (…, n) or (…, n, k) with as many leading "
            "axes; add axes of length 1 to share an array among the problems"
        )
    row_axis = 0 if len(b) == 1 else len(a) - 2
    problem += f", which reads as {'(…, n, k)' if len(b) == len(a) else '(…, n)'}"
    if b[row_axis] != a[-2]:
        raise LinAlgError(f"{problem}, but n is {a[-2]} in a and {b[row_axis]} in b")
    try:
        return np.broadcast_shapes(a[:-2], b[:row_axis]), b[row_axis + 1 :]
    except ValueError:
        raise LinAlgError(f"{problem}, but their leading axes do not broadcast") from None


def _members(array: AnyArray, leading: tuple[int, ...]) -> AnyArray:
    """Floating-point matrices along one axis."""
    if array.dtype.kind != "c":
        array = core_readable(array)
    if array.dtype.kind in "iu":
        _core.require_memory(8.0 * array.size)
        array = array.astype(np.float64)
    whole = np.broadcast_to(array, leading + array.shape[-2:])
    if len(leading) > 1 and not whole.flags.c_contiguous:
        _core.require_memory(whole.nbytes)  # joining the axes may copy
    return whole.reshape(math.prod(leading), *array.shape[-2:])


def _in_lanes(a: AnyArray, b: AnyArray, cutoff: float) -> _Solved:
    solved = _core.lstsq_stack(a, b, cutoff)
    routes.note("stack in lanes")
    return solved.x, solved.rss, solved.rank, solved.singular_values


def _one_by_one(a: AnyArray, b: AnyArray, cutoff: float) -> _Solved:
    count, n, p = a.shape
    working_type = np.result_type(a, b, np.float64)
    _core.require_memory(8.0 * count * (p + min(n, p)) * (b.shape[2] + min(n, p)))
    x = np.empty((count, p, b.shape[2]), working_type)
    rss = np.empty((count, b.shape[2]))
    rank = np.empty(count, _RANK_TYPE)

    def solve(i: int) -> LstsqResult:
        target = b[i].astype(working_type, copy=False)
        if working_type.kind == "c":
            _require_finite(a[i], "a")  # LAPACK may not return from infinity
        result = lstsq(a[i], target, cutoff)
        x[i], residuals, rank[i] = result[:3]
        if residuals.size:
            rss[i] = residuals
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                rss[i] = np.square(np.abs(target - a[i] @ x[i])).sum(axis=0)
        return result

    results = map_tasks(solve, range(count))
    routes.note("stack one by one")
    return x, rss, rank, lambda: np.array(map_tasks(itemgetter(3), results))
