"""Runs the manual's code, and writes its output, and the tutorials' figures, into docs/.

    python tools/tutorials.py

A page's `python` blocks, and a tutorial's `sh` blocks too, run in order in an empty folder that
holds examples/study.sh. What a block prints goes into the `text` block that follows it. A page with
no `text` block is left as it is.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(```(python|sh)\n(.*?)```\n)(?:\n```text\n.*?```\n)?", re.DOTALL)
FIGURE = re.compile(r"!\[[^]]*\]\(([^)]+)\)")
SMALL_FIGURES = {"savefig.dpi": 72}


def is_tutorial(path: Path) -> bool:
    return path.parent.name == "tutorials"


def shows_output(page: str) -> bool:
    return "```\n\n```text\n" in page


def run_python(code: str, namespace: dict) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def run_shell(code: str) -> str:
    """Runs the code with an `lsq` command that belongs to this interpreter."""
    command = Path("lsq").absolute()
    command.write_text('#!/bin/sh\nexec "$PYTHON" -m lsq "$@"\n')
    command.chmod(0o755)
    path = f"{command.parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PYTHON": sys.executable, "PATH": path}
    return subprocess.check_output(["sh", "-ec", code], env=environment, text=True)


def refreshed(page: str, folder: Path, with_shell: bool) -> str:
    """The page with the output that its code gives now. Its figures are saved in `folder`."""
    namespace: dict = {}

    def with_output(match: re.Match[str]) -> str:
        block, language, code = match.groups()
        if language == "sh" and not with_shell:
            return match[0]
        printed = run_python(code, namespace) if language == "python" else run_shell(code)
        lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
        return f"{block}\n```text\n{lines}```\n" if lines else block

    shutil.copy(ROOT / "examples" / "study.sh", folder)
    with contextlib.chdir(folder), matplotlib.rc_context(SMALL_FIGURES):
        return BLOCK.sub(with_output, page)


if __name__ == "__main__":
    matplotlib.use("Agg")
    for path in PAGES:
        page = path.read_text(encoding="utf-8")
        if not shows_output(page):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path.write_text(refreshed(page, Path(folder), is_tutorial(path)), encoding="utf-8")
            for name in FIGURE.findall(page) if is_tutorial(path) else []:
                shutil.copy(Path(folder, name), path.parent)
