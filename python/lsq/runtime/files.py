"""Writing files whole or not at all."""

from __future__ import annotations

import glob
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafts_of(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Paths to write to, which replace `targets`, all in one folder, if the block succeeds.

    The first target leaves first and arrives last, so it is never beside files of another set.
    What a killed process left behind goes when the same target is written again.
    """
    if folder := next((target for target in targets if target.is_dir()), None):
        raise IsADirectoryError(f"{folder} is a folder")
    parent = targets[0].parent
    if not parent.is_dir():
        raise FileNotFoundError(f"there is no folder {parent} to write {targets[0].name} in")
    prefix = f".{targets[0].name}.lsq-"
    for leftover in parent.glob(glob.escape(prefix) + "*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with _unwinding_on_sigterm(), tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as scratch:
        drafts = [Path(scratch, target.name) for target in targets]
        yield drafts
        old = [(path, Path(scratch, f"{path.name}.old")) for path in targets if path.exists()]
        _move_all([*old, *zip(drafts[::-1], targets[::-1], strict=True)])


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.replace(source)
        raise


class _Terminated(BaseException):
    pass


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Lets the block clean up before SIGTERM ends the process, unless the program handles it."""

    def unwind(*_: object) -> None:
        raise _Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
