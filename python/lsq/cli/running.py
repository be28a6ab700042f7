"""What surrounds every command: its options, threads and log, and the wording of its errors."""

from __future__ import annotations

import inspect
import logging
import re
import shlex
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import typer

import lsq
from lsq.cli.options import Job
from lsq.runtime.log import logger
from lsq.runtime.progress import progress_logger, someone_is_watching

# What the library raises for bad input. Anything else is a fault of lsq, and keeps its traceback.
_REFUSALS = ValueError, TypeError, OSError, MemoryError, ImportError
_OUTPUTS = "out", "plot", "log", "write_weights"
# An argument as the library's messages write it: name="value", name=, or a name with underscores.
_ARGUMENT = re.compile(
    r"""(?<!\S)([a-z_]+)(?:=("\w*"|\[.*?\]|[-\w]+(?:\.\d+)?)?|\(\)|(?=[\s,;]|$))"""
)


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """`function` with an option for each field of `Job` and of its dataclass arguments."""
    own = inspect.signature(function, eval_str=True).parameters
    groups: dict[str, Any] = {k: p.annotation for k, p in own.items() if is_dataclass(p.annotation)}
    options = [p for name, p in own.items() if name not in groups]
    for group in (*groups.values(), Job):
        options += inspect.signature(group).parameters.values()
    options.sort(key=lambda option: option.default is not option.empty)

    def command(context: typer.Context, **given: Any) -> None:
        def gathered(group: Any) -> Any:
            return group(**{field.name: given[field.name] for field in fields(group)})

        arguments = {k: gathered(groups[k]) if k in groups else given[k] for k in own}
        job = gathered(Job)
        with ExitStack() as stack:
            try:
                _refuse_overwriting(given)
                stack.enter_context(_logging(job, context.obj, given))
                if job.threads is not None:
                    stack.enter_context(lsq.threads(job.threads))
                function(**arguments)
            except _REFUSALS as error:
                message = _in_option_names(_reason(error), given)
                logger.debug("error: %s", message)
                raise typer.TyperException(message) from error

    first = inspect.signature(command, eval_str=True).parameters["context"]
    by_name = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    command.__signature__ = inspect.Signature([first, *by_name])  # type: ignore[attr-defined]
    command.__annotations__ = {option.name: option.annotation for option in (first, *options)}
    command.__doc__ = function.__doc__
    return command


def _refuse_overwriting(given: dict[str, Any]) -> None:
    files = [
        (name, path.resolve())
        for name, value in given.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    ]
    for name, path in files:
        others = [other for other, same in files if same == path and other != name]
        if others and name in _OUTPUTS and (path.exists() or others[0] in _OUTPUTS):
            raise ValueError(f"{name}= and {others[0]}= both name {path}")


class _Console(logging.Handler):
    """The log on standard output. Where a bar shows the progress, it takes the place of lines."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        is_progress = record.name == progress_logger.name
        if record.levelno >= logging.INFO or (is_progress and not someone_is_watching()):
            with suppress(BrokenPipeError), tqdm.external_write_mode():
                print(self.format(record), flush=True)


class _Formatter(logging.Formatter):
    def __init__(self, layout: str, options: Collection[str]) -> None:
        super().__init__(layout, "%F %T")
        self._options = options

    def format(self, record: logging.LogRecord) -> str:
        return _in_option_names(super().format(record), self._options)


@contextmanager
def _logging(job: Job, arguments: list[str], options: Collection[str]) -> Iterator[None]:
    handlers: dict[logging.Handler, str] = {} if job.quiet else {_Console(): "%(message)s"}
    if job.log is not None:
        handlers[logging.FileHandler(job.log, "w", "utf-8")] = "%(asctime)s %(message)s"
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.DEBUG)
        for handler, layout in handlers.items():
            handler.setFormatter(_Formatter(layout, options))
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        start = time.monotonic()
        logger.info("lsq %s: %s", lsq.__version__, shlex.join(arguments))
        yield
        logger.info("finished in %.1f s", time.monotonic() - start)


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _in_option_names(message: str, options: Collection[str]) -> str:
    """Rewrites the library's arguments as the options that set them.

    >>> _in_option_names('pass strand="flip", or lower min_overlap', ["strand", "min_overlap"])
    'pass --strand flip, or lower --min-overlap'
    """

    def as_option(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name not in options or not {"_", "="} & {*found[0]}:
            return found[0]
        option = name.replace("_", "-")
        if value in (None, "True", "False"):
            return f"--no-{option}" if value == "False" else f"--{option}"
        return f"--{option} " + shlex.quote(value.strip('"[]'))

    return _ARGUMENT.sub(as_option, message)
