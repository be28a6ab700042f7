"""Which numerical route a fit took, so that a test can assert it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_taken: ContextVar[list[str] | None] = ContextVar("routes", default=None)


def note(route: str) -> None:
    """Say that `route` gave an answer."""
    taken = _taken.get()
    if taken is not None:
        taken.append(route)


@contextmanager
def recorded() -> Iterator[list[str]]:
    """The routes that give answers inside a `with` block, in order."""
    taken: list[str] = []
    token = _taken.set(taken)
    try:
        yield taken
    finally:
        _taken.reset(token)
