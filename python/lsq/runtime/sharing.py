"""Sharing out calls to libraries that release the GIL but have no threads of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from lsq import _core

Part = TypeVar("Part")
Result = TypeVar("Result")


def share_count(size: int, smallest_share: int) -> int:
    return max(1, min(_core.thread_count(), size // smallest_share))


def map_in_threads(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Plain threads, because an executor takes no work once the main thread has ended."""
    futures: list[Future[Result]] = [Future() for _ in parts[1:]]

    def run(future: Future[Result], part: Part) -> None:
        try:
            future.set_result(function(part))
        except Exception as error:
            future.set_exception(error)

    for task in zip(futures, parts[1:], strict=True):
        Thread(target=run, args=task).start()
    return [function(parts[0]), *(future.result() for future in futures)]
