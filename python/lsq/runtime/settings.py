"""The threads and the cache budget that fits may use, and a report of the build."""

from __future__ import annotations

import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lsq import _core

_MOST_THREADS = 1024
_cache_bytes: ContextVar[float | None] = ContextVar("cache_bytes", default=None)


def _default_threads() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), _MOST_THREADS)
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_core.exchange_thread_count(_default_threads(), True)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use `count` threads inside a `with` block. No result depends on the count.

    Set in the main thread it holds for the whole process, and in any other for that thread alone.

    >>> import lsq
    >>> with lsq.threads(1):
    ...     fit = lsq.ols([1, 2, 4], [1, 3, 4])
    """
    if not 1 <= operator.index(count) <= _MOST_THREADS:
        raise ValueError(f"the thread count must be from 1 to {_MOST_THREADS}, not {count}")
    whole_process = threading.current_thread() is threading.main_thread()
    previous = _core.exchange_thread_count(count, whole_process)
    try:
        yield
    finally:
        _core.exchange_thread_count(previous, whole_process)


@contextmanager
def cache_budget(size: float) -> Iterator[None]:
    """Let the caches of the fits in a `with` block take `size` bytes in all.

    The default is half of X as stored, but at least 1 GB and at most 4 GB. A smaller budget costs
    time, not accuracy.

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
