"""Forks, interruption, instruction sets and limits."""

import os
import sys

import numpy as np
import pytest

import lsq
from lsq import _core
from support import ROOT, regression, run_python


def test_fit_fork_fit():
    run_python("""
        import os, numpy as np, lsq
        X = np.random.default_rng(0).standard_normal((20_000, 30))
        with lsq.threads(4):
            before = lsq.lstsq(X[:, 1:], X[:, 0])[0].tobytes()
            for _ in range(3):
                child = os.fork()
                same = lsq.lstsq(X[:, 1:], X[:, 0])[0].tobytes() == before
                if child == 0:
                    os._exit(0 if same else 1)
                assert same and os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize("call", ["lsq.lstsq(X, y)", "lsq.leverage(X)", "lsq.lstsq(X.T, y[:3000])"])
def test_ctrl_c_ends_a_call_that_would_take_hours(call):
    output = run_python(f"""
        import os, signal, threading, numpy as np, lsq
        row = np.random.default_rng(0).standard_normal(20_003_000)
        X, y = np.lib.stride_tricks.sliding_window_view(row, 3000)[:20_000_000], row[:20_000_000]
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted", lsq.lstsq(X[:9000, :50], y[:9000])[0][0].round(9))
    """)
    assert output.split() == ["interrupted", "1.0"]


def test_more_than_two_billion_elements():
    pattern = np.random.default_rng(0).integers(0, 3, (1, 5), np.int8)
    X = np.zeros((2**31 // 2**20 + 2, 2**20), np.int8)  # untouched pages take no memory
    X[-1, -5:], X[0, -1] = pattern + 1, 1
    x = lsq.lstsq(X[:, -2:], X[:, -2:] @ [2.0, 3.0])[0]
    np.testing.assert_allclose(x, [2, 3])
    product = _core.Design((_core.dense(X),)).times(np.ones((2**20, 1)))
    assert product[[0, -2, -1], 0].tolist() == [1, 0, (pattern + 1).sum()]


def test_a_request_that_cannot_fit_states_its_size():
    X, y = np.broadcast_to(1.0, (3_000_000, 1_000_000)), np.ones(3_000_000)
    for call in (lsq.lstsq, lsq.ols, lambda X, _: lsq.leverage(X), lambda X, _: lsq.standardize(X)):
        with pytest.raises(MemoryError, match=r"needs \d+\.\d+ GB"):
            call(X, y)


@pytest.mark.skipif("LSQ_ISA" in os.environ, reason="this run is already at a chosen level")
@pytest.mark.parametrize("level", [level for level in _core.available if level != _core.level])
def test_the_kernels_at_each_other_level(level):
    files = ["core/test_storage", "linear/test_lstsq", "linear/test_ols", "linear/test_many"]
    files += [
        "linear/test_nist",
        "shrinkage/test_ridge",
        "shrinkage/test_lasso",
        "mixed/test_lmm",
        "genomics/test_scan",
        "genomics/test_quality_and_prediction",
    ]
    arguments = ["-qx", *(str(ROOT / "tests" / f"{file}.py") for file in files)]
    code = f"import lsq, pytest; assert lsq._core.level == {level!r}\n"
    code += f"exit(pytest.main({arguments}))"
    assert "passed" in run_python(code, timeout=900, LSQ_ISA=level)


def test_an_unknown_level_is_named():
    with pytest.raises(AssertionError, match="LSQ_ISA is 'v9'"):
        run_python("import lsq", LSQ_ISA="v9")


def test_import_loads_only_numpy_and_the_core():
    code = (
        "import sys, lsq; print(*{m.split('.')[0] for m in sys.modules}, lsq._core.thread_count())"
    )
    *modules, threads = run_python(code, OMP_NUM_THREADS="3").split()
    assert not {"scipy", "pandas", "matplotlib", "formulaic", "tqdm"} & set(modules)
    assert threads == "3"


@pytest.mark.parametrize(("progress", "terminal", "shown"), [(1, 1, 1), (0, 1, 0), (1, 0, 0)])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, progress, terminal, shown):
    monkeypatch.setattr("lsq.runtime.progress._DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: bool(terminal))
    lsq.ridge_cv(*regression(50, 3), folds=3, progress=bool(progress))
    assert ("cross-validation" in capsys.readouterr().err) == bool(shown)


def test_bad_thread_counts():
    with pytest.raises(ValueError, match="thread count"), lsq.threads(0):
        pass
    with pytest.raises(TypeError), lsq.threads(1.5):
        pass


def test_ctrl_c_ends_a_lasso():
    output = run_python("""
        import os, signal, threading, numpy as np, lsq
        X = np.random.default_rng(0).standard_normal((1500, 3000))
        lsq.lasso(X[:9, 1:9], X[:9, 0], 1)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            lsq.lasso_cv(X[:, 1:], X[:, 0], folds=500)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert output.split() == ["interrupted"]
