"""The tutorials show what their code prints. `python tools/tutorials.py` brings them up to date."""

import runpy
from types import SimpleNamespace

import pytest

from support import ROOT

tutorials = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "tutorials.py")))


@pytest.mark.parametrize("path", tutorials.PAGES, ids=lambda path: path.stem)
def test_a_tutorial_shows_its_own_output_and_figures(path, tmp_path):
    page = path.read_text(encoding="utf-8")
    assert tutorials.refreshed(page, tmp_path) == page
    figures = tutorials.FIGURE.findall(page)
    assert figures
    for name in figures:
        assert (tmp_path / name).is_file()
        assert (path.parent / name).is_file()


def test_stale_and_absent_output_is_replaced(tmp_path):
    python, shell = "```python\nprint(1 + 1)\n```\n", "```sh\necho 3\n```\n"
    page = f"{python}\n```text\n5\n```\n\n{shell}"
    expected = f"{python}\n```text\n2\n```\n\n{shell}\n```text\n3\n```\n"
    assert tutorials.refreshed(page, tmp_path) == expected
