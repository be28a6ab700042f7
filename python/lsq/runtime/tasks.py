"""Python functions as tasks of the core's thread pool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TypeVar

from lsq import _core
from lsq.runtime.lapack import lapack_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_tasks(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in parallel wherever the core or NumPy releases the GIL.

    Loops of the core inside a task share the same threads, and LAPACK gets one thread a task. If
    several tasks raise, which exception arrives depends on timing.
    """
    context = copy_context()
    results: dict[int, Result] = {}

    def run(index: int) -> None:
        results[index] = context.copy().run(function, items[index])

    with lapack_threads(1):
        _core.run_tasks(len(items), run)
    return [results[index] for index in range(len(items))]
