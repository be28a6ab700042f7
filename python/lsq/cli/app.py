"""The entry point."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import lsq
from lsq.cli.commands import COMMANDS
from lsq.cli.running import as_command

_INTERRUPTED = 130  # 128 + SIGINT, as in a shell

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for function in COMMANDS:
    app.command(function.__name__)(as_command(function))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lsq {lsq.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _lsq(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Association studies and polygenic scores. `lsq COMMAND --help` lists the options."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command. The status is 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        status: int = app(arguments, "lsq", standalone_mode=False, obj=arguments) or 0
    except typer.TyperException as error:
        print("lsq: error:", *error.format_message().split(), file=sys.stderr)
        return error.exit_code
    if status == _INTERRUPTED:
        print("lsq: interrupted", file=sys.stderr)
    return status
