"""The examples all run."""

import runpy

import pytest

from support import ROOT

EXPECTED = {
    "bayesian_ridge": "ridge estimate: True",
    "sleep_study": "REML criterion: 1743.6",
    "smooths": "is a BLUP: True",
    "cats": "4.3127     0.3399  12.688",
    "demo": "lcavol     0.66515    0.10352   6.425",
    "gene_expression": "Expected false selections",
    "genome_study": "in held-out families",
    "prostate": "F = 1.2963, p = 0.2777",
    "ridge_bias_variance": "( 0.0077)",
}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(path, run_name="__main__")
    assert EXPECTED[path.stem] in capsys.readouterr().out
