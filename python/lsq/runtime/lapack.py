"""The threads of the LAPACK in NumPy and SciPy, which has one count for the whole process."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

from lsq._types import AnyArray

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

# LAPACK's last bits depend on its thread count, so it gets one thread up to this order, where a
# decomposition takes about 0.2 s. Past that, users need its threads more than the same bits.
_LARGEST_ON_ONE_THREAD = 1024
# It starts no threads for a matrix with fewer entries than this.
_FEWEST_THREADED = 32 * 32

_owner = threading.RLock()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be set)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def lapack_threads(count: int) -> Iterator[None]:
    """Of Python threads whose blocks overlap, the first sets the count, as threadpoolctl needs."""
    with ExitStack() as stack:
        if _owner.acquire(blocking=False):
            stack.callback(_owner.release)
            stack.enter_context(_libraries().limit(limits=count))
        yield


def same_bits(matrix: AnyArray) -> AbstractContextManager[None]:
    """The scope for decomposing `matrix` with the same result at any thread count."""
    if matrix.size < _FEWEST_THREADED or min(matrix.shape[-2:]) > _LARGEST_ON_ONE_THREAD:
        return nullcontext()
    return lapack_threads(1)
