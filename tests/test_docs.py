"""The manual's code runs, has the right types, and prints what the manual shows.

`python tools/tutorials.py` brings that output up to date.
"""

import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from support import ROOT

tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "tutorials.py")))
PAGES = {
    path: page for path in tool.PAGES if "```python" in (page := path.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_page_runs_and_shows_its_own_output(path, tmp_path):
    page = PAGES[path]
    refreshed = tool.refreshed(page, tmp_path, tool.is_tutorial(path))
    assert refreshed == page or not tool.shows_output(page)
    if tool.is_tutorial(path):
        figures = tool.FIGURE.findall(page)
        assert figures
        for name in figures:
            assert (tmp_path / name).is_file()
            assert (path.parent / name).is_file()


def test_stale_and_absent_output_is_replaced(tmp_path):
    python, shell = "```python\nprint(1 + 1)\n```\n", "```sh\necho 3\n```\n"
    page = f"{python}\n```text\n5\n```\n\n{shell}"
    expected = f"{python}\n```text\n2\n```\n\n{shell}"
    assert tool.refreshed(page, tmp_path, False) == expected
    assert tool.refreshed(page, tmp_path, True) == f"{expected}\n```text\n3\n```\n"


def python_of(page):
    """A page's Python, on the lines where the page has it."""
    code = ""
    for block in tool.BLOCK.finditer(page):
        if block[2] == "python":
            code += "\n" * (page.count("\n", 0, block.start(3)) - code.count("\n")) + block[3]
    return code


def test_mypy_accepts_the_manual_and_the_examples(tmp_path):
    """The project's settings share the cache of `make lint`. Each file drops the strict ones."""
    lenient = "# mypy: allow-untyped-defs, allow-untyped-calls, no-warn-return-any\n"
    sources = {f"page_{path.stem}": python_of(page) for path, page in PAGES.items()}
    for path in (ROOT / "examples").glob("*.py"):
        sources[f"example_{path.stem}"] = path.read_text(encoding="utf-8")
    for name, code in sources.items():
        (tmp_path / f"{name.replace('-', '_')}.py").write_text(code + lenient, encoding="utf-8")
    # mypy takes the modules on PYTHONPATH for installed ones, and would then miss its cache.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-m", "mypy", tmp_path]
    checked = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
