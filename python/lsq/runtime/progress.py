"""Progress bars for work that passes two seconds, on a terminal or in a notebook."""

from __future__ import annotations

import sys
import time
from contextvars import ContextVar
from typing import Any

_DELAY_SECONDS = 2.0
_active: ContextVar[Progress | None] = ContextVar("progress", default=None)


class Progress:
    """The scope of one user's call. Inside another one, it leaves the bar to that one."""

    __slots__ = ("_bar", "_enabled", "_start", "_token")

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._bar: Any = None

    def __enter__(self) -> None:
        self._start = time.monotonic()
        self._token = _active.set(_active.get() or self)

    def __exit__(self, *_: object) -> None:
        _active.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def show(self, stage: str, fraction: float) -> None:
        if not self._enabled or time.monotonic() - self._start < _DELAY_SECONDS:
            return
        if self._bar is None:
            self._enabled = _someone_is_watching()
            if not self._enabled:
                return
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = tqdm(total=1.0, desc=stage, leave=False, bar_format=layout)
        self._bar.n = min(fraction, 1.0)
        self._bar.set_description_str(stage)


def report(stage: str, fraction: float) -> None:
    """Say how far the current stage has come. The core calls this too."""
    progress = _active.get()
    if progress is not None:
        progress.show(stage, fraction)


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
