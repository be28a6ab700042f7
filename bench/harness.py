"""A case is one data set and several contenders. Each contender runs in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


class Unavailable(Exception):
    """A peer or a data set that this machine lacks."""


@dataclass
class Python:
    """`prepare(**data)` returns the call to time. `answer` makes its result an array."""

    prepare: Callable
    answer: Callable = np.asarray
    interpreter_variable: str | None = None  # names the interpreter of a peer's own environment


@dataclass
class R:
    """R code on the data: `setup` is not timed, `call` is, and `answer` reads `result`."""

    setup: str
    call: str
    answer: str


@dataclass
class Case:
    """The first contender is lsq. `judge(data, lsq's answer, an answer)` describes its accuracy."""

    name: str
    data: Callable
    contenders: dict
    target: str = ""
    judge: Callable | None = None


def relative_difference(data, reference, answer):
    if answer.size == 0:
        return ""
    return f"differs {np.nanmax(np.abs(answer - reference)) / np.nanmax(np.abs(reference)):.0e}"


def save(data, folder):
    """Arrays as .npy files, which R reads too by skipping the header."""
    for name, value in data.items():
        np.save(folder / f"{name}.npy", value)


def _r_script(contender, data, folder):
    lines = [f'source("{HERE / "measure.R"}")']
    for name, value in data.items():
        value, path = np.asarray(value), folder / f"{name}.npy"
        header = path.stat().st_size - value.nbytes
        shape = ", ".join(map(str, value.shape or (1,)))
        by_rows = "FALSE" if value.flags.f_contiguous else "TRUE"
        kind = "double" if value.dtype.kind == "f" else "integer"
        lines.append(
            f'{name} <- read_array("{path}", {header}, "{kind}", {value.itemsize}, '
            f"c({shape}), {by_rows})"
        )
    lines += [
        contender.setup,
        f"call <- function() {contender.call}",
        f'measure(call, function(result) {contender.answer}, "{folder}")',
    ]
    return "\n".join(lines)


def measure(group, index, name, contender, data, folder):
    """Returns the seconds, the peak megabytes beyond the inputs, and the answer."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    if isinstance(contender, R):
        if shutil.which("Rscript") is None:
            raise Unavailable("Rscript is not on the PATH")
        (folder / "script.R").write_text(_r_script(contender, data, folder))
        command = [environment.get(f"LSQ_BENCH_{name.upper()}", "Rscript"), folder / "script.R"]
    else:
        variable = contender.interpreter_variable
        if variable and variable not in environment:
            raise Unavailable(f"set {variable} to its Python")
        python = environment[variable] if variable else sys.executable
        command = [python, HERE / "measure.py", group, str(index), name, folder]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode != 0:
        raise Unavailable(" ".join(finished.stderr.strip().splitlines()[-2:])[-200:])
    result = json.loads((folder / "result.json").read_text())
    return result["seconds"], result["megabytes"], np.fromfile(folder / "answer.bin")
