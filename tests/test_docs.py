"""The manual's code runs, and prints what the manual shows.

`python tools/tutorials.py` brings that output up to date.
"""

import runpy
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
