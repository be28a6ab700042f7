"""The threads and the cache budget that fits may use, and a report of the build."""

from __future__ import annotations

import math
import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lsq import _core
from lsq.runtime.lapack import lapack_threads

_MOST_THREADS = 1024
_cache_bytes: ContextVar[float | None] = ContextVar("cache_bytes", default=None)


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _usable_cores() -> int:
    return math.ceil(min(_visible_cores(), _core.cpu_quota()))


def _set_default_threads() -> None:
    cores = _usable_cores()
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    count = int(requested) if requested.isdecimal() and int(requested) > 0 else cores
    _core.exchange_thread_count(min(count, _MOST_THREADS), True)
    if count < _visible_cores() and not requested:
        # OpenBLAS does not see a CPU quota. SciPy's copy reads the variable when it loads.
        from threadpoolctl import ThreadpoolController

        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(count))
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(count, library.num_threads))


_set_default_threads()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use `count` threads inside a `with` block, in lsq and in the LAPACK of NumPy and SciPy.

    Set in the main thread it holds for the whole process, and in any other for that thread alone.
    LAPACK has one count a process, which the first thread to open a block sets. No result depends
    on the count, but for the last bits of an eigendecomposition or SVD of order over 1,024.

    Parameters
    ----------
    count : int
        From 1 to 1,024. Outside a block, the count is `OMP_NUM_THREADS`, or else the CPUs that the
        process may use.

    Returns
    -------
    context manager
        It restores the previous count on exit.

    Raises
    ------
    ValueError
        If `count` is out of range.

    Examples
    --------
    >>> import lsq
    >>> with lsq.threads(1):
    ...     fit = lsq.ols([1, 2, 4], [1, 3, 4])
    """
    if not 1 <= operator.index(count) <= _MOST_THREADS:
        raise ValueError(f"the thread count must be from 1 to {_MOST_THREADS}, not {count}")
    whole_process = threading.current_thread() is threading.main_thread()
    previous = _core.exchange_thread_count(count, whole_process)
    try:
        with lapack_threads(min(count, _usable_cores())):  # more than the cores is slow
            yield
    finally:
        _core.exchange_thread_count(previous, whole_process)


@contextmanager
def cache_budget(size: float) -> Iterator[None]:
    """Let the caches of the fits in a `with` block take `size` bytes in all.

    A smaller budget costs time, not accuracy.

    Parameters
    ----------
    size : float
        In bytes. Outside a block, the budget is half of X as stored, but from 1 GB to 4 GB.

    Returns
    -------
    context manager
        It restores the previous budget on exit.

    Raises
    ------
    ValueError
        If `size` is negative or NaN.

    Examples
    --------
    >>> import lsq
    >>> with lsq.cache_budget(200e6):
    ...     fit = lsq.lasso([1, 2, 4], [1, 3, 4], 0.1)
    """
    if not size >= 0:
        raise ValueError(f"the cache budget must be a number of bytes, not {size}")
    token = _cache_bytes.set(float(size))
    try:
        yield
    finally:
        _cache_bytes.reset(token)


def cache_bytes(stored_bytes: float) -> float:
    chosen = _cache_bytes.get()
    return min(max(stored_bytes / 2, 1e9), 4e9) if chosen is None else chosen


def show_config() -> None:
    """Print the instruction set in use, the thread count and the versions of what lsq rests on.

    Examples
    --------
    >>> show_config()  # doctest: +ELLIPSIS
    lsq ...
    """
    from importlib.metadata import version

    world, major, minor = _core.eigen_version
    lines = {
        "lsq": version("lsq-core"),
        "instruction set": f"{_core.level} ({_core.lanes} doubles a vector)",
        "builds that run here": ", ".join(_core.available),
        "threads": _core.thread_count(),
        "compiler": _core.compiler,
        # Eigen 5 keeps 3 as a leading number that is no longer part of its version.
        "Eigen": f"{major}.{minor}" if major >= 5 else f"{world}.{major}.{minor}",
        "Python": sys.version.split()[0],
        **{name: version(name) for name in ("numpy", "scipy", "pandas", "formulaic")},
    }
    for name, value in lines.items():
        print(f"{name:<21}{value}")
