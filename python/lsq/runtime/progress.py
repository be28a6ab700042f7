"""Progress of work that passes two seconds.

A terminal or a notebook gets a bar, and the logger `lsq.progress` gets lines at level DEBUG.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lsq.runtime.log import logger

progress_logger = logger.getChild("progress")

_DELAY_SECONDS = 2.0
# Lines grow sparser with the time spent, so that a job of ten hours logs under a hundred.
_LINE_SECONDS, _LINE_SHARE = 5.0, 0.1
_active: ContextVar[Progress | None] = ContextVar("progress", default=None)
# The start and the length of the current `step`, as shares of the whole work.
_span: ContextVar[tuple[float, float]] = ContextVar("span", default=(0.0, 1.0))


class Progress:
    """The scope of one user's call. Inside another one, it leaves the bar to that one."""

    __slots__ = ("_bar", "_enabled", "_next_line", "_start", "_token")

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._bar: Any = None
        self._next_line = 0.0

    def __enter__(self) -> None:
        self._start = time.monotonic()
        self._token = _active.set(_active.get() or self)

    def __exit__(self, *_: object) -> None:
        _active.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def show(self, stage: str, fraction: float) -> None:
        elapsed = time.monotonic() - self._start
        if not self._enabled or elapsed < _DELAY_SECONDS:
            return
        if elapsed >= self._next_line:
            self._next_line = elapsed + max(_LINE_SECONDS, _LINE_SHARE * elapsed)
            progress_logger.debug("%s: %.0f%% after %.0f s", stage, 100 * fraction, elapsed)
        if not someone_is_watching():
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = tqdm(total=1.0, desc=stage, leave=False, bar_format=layout)
        self._bar.n = fraction
        self._bar.set_description_str(stage)


def report(stage: str, fraction: float) -> None:
    """Say how far the current stage has come. The core calls this too."""
    progress = _active.get()
    if progress is not None:
        start, length = _span.get()
        progress.show(stage, start + length * min(fraction, 1.0))


@contextmanager
def step(stage: str, index: int, count: int) -> Iterator[None]:
    """Makes the block's reports count within one of `count` equal steps. Steps may nest."""
    start, length = _span.get()
    token = _span.set((start + length * index / count, length / count))
    try:
        report(stage, 0)
        yield
    finally:
        _span.reset(token)


def someone_is_watching() -> bool:
    """Whether a bar can be shown."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
