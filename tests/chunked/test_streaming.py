import os
import pickle
import signal
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import lsq
from support import close, regression, run_python


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",  # any free port
        "scheduler_kwargs": {"dashboard": False},
        "host": "127.0.0.1",
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def accumulate(X, y, cuts, weights=None):
    total = lsq.Accumulator()
    for start, end in pairwise([0, *cuts, len(y)]):
        total.add(
            X[start:end], y[start:end], weights=None if weights is None else weights[start:end]
        )
    return total


def same_inference(fit, expected):
    for name in ("params", "se", "cov", "p", "r2", "adj_r2", "loglik", "df_resid", "n_dropped"):
        close(getattr(fit, name), getattr(expected, name))
    assert fit.param_names == expected.param_names


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_an_accumulator_equals_the_fit_in_memory(intercept, weighted):
    X, y = regression(3000, 20)
    X, w = X + np.linspace(0, 3, 3000)[:, None], np.arange(3000) % 4 + 0.0 if weighted else None
    rows = pickle.loads(pickle.dumps(accumulate(X, y, [1, 1, 9, 2000], w)))
    options, factors = {"intercept": intercept}, np.arange(20) % 3
    fit, expected = lsq.ols(rows, **options), lsq.ols(X, y, weights=w, **options)
    same_inference(fit, expected)
    close(fit.predict_interval(X[:5], weights=1), expected.predict_interval(X[:5], weights=1))
    close(lsq.anova(fit, type=2), lsq.anova(expected, type=2))
    options["penalty_factor"] = factors
    close(
        lsq.ridge(rows, lam=50, **options).params, lsq.ridge(X, y, 50, weights=w, **options).params
    )
    close(
        lsq.ridge_path(rows, **options).coefs,
        lsq.ridge_path(X, y, weights=w, **options).coefs,
        1e-9,
    )
    path, expected = lsq.lasso_path(rows, **options), lsq.lasso_path(X, y, weights=w, **options)
    close(path.predict(X[:9]), expected.predict(X[:9]))
    close(path.at(7.0).params, expected.at(7.0).params)
    assert all("observations" in result.summary() for result in (fit, path, path.at(7.0)))


def test_offsets_and_aliases_survive_merging():
    X, y = regression(900, 3)
    start = 1.7e9 + 100 * np.arange(900) + X[:, 0]
    X = np.column_stack([start, start + X[:, 1], X[:, 1], X[:, 2] * 1e-9])
    fit = lsq.ols(accumulate(X[:400], y[:400], [7]).merge(accumulate(X[400:], y[400:], [100])))
    assert fit.aliased == ["x2"]
    close(fit.t, lsq.ols(X, y).t, 1e-8)


def test_a_refused_chunk_changes_nothing():
    X, y = regression(50, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    rows = lsq.Accumulator().add(frame[:30], y[:30])
    for bad in (X[30:, :2], frame[30:].rename(columns={"b": "z"}), frame[30:] * np.inf, X[31:]):
        with pytest.raises(ValueError, match=r"column|rows"):
            rows.add(bad, y[30:])
    rows.add(frame[30:][["c", "a", "b"]], y[30:]).add(X[:2] * np.nan, y[:2], missing="drop")
    close(lsq.ols(rows).params, lsq.ols(X, y).params)
    assert (rows.n_obs, lsq.ols(rows).n_dropped) == (50, 2)


def test_what_needs_the_rows_says_so():
    rows = accumulate(*regression(50, 3), [20])
    fit = lsq.ols(rows)
    attributes = [
        lambda: fit.fitted,
        lambda: fit.leverage,
        lambda: lsq.ridge(rows, lam=1).residuals,
    ]
    for call in (
        *attributes,
        fit.influence,
        fit.dfbetas,
        fit.robust,
        fit.plot,
        lambda: lsq.lasso_cv(rows),
    ):
        with pytest.raises(ValueError, match="needs the rows"):
            call()
    with pytest.raises(ValueError, match="no rows"):
        lsq.ols(lsq.Accumulator())


@pytest.mark.parametrize("cross_validate", [lsq.ridge_cv, lsq.lasso_cv])
def test_one_triangle_per_fold(client, cross_validate):
    (X, y), labels = regression(700, 6), np.arange(700) % 4
    expected = cross_validate(X, y, folds=labels)
    close(
        cross_validate([accumulate(X[labels == k], y[labels == k], []) for k in range(4)]).mse,
        expected.mse,
    )
    blocks = da.from_array(X, (93, 4)), da.from_array(y, 250)
    close(cross_validate(*blocks, folds=labels).mse_se, expected.mse_se, 1e-8)
    close(cross_validate(*blocks, folds=5, seed=3).mse, cross_validate(X, y, folds=5, seed=3).mse)
    assert len(cross_validate(*blocks, folds=3, groups=np.arange(700) // 10).fold_mse) == 3


def test_dask_arrays_and_frames(client):
    (X, y), w = regression(5000, 8), np.linspace(1, 2, 5000)
    blocks = da.from_array(X, (170, 5)), da.from_array(y, 999)
    same_inference(lsq.ols(*blocks, weights=w), lsq.ols(X, y, weights=w))
    assert lsq.ols(*blocks).params.tobytes() == lsq.ols(*blocks).params.tobytes()
    close(lsq.ridge(*blocks, 9.0).params, lsq.ridge(X, y, 9.0).params)
    close(lsq.lasso(*blocks, 90.0).params, lsq.lasso(X, y, 90.0).params)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(y=np.where(X[:, 0] > 2, np.nan, y))
    parts, names = dd.from_pandas(frame, 7), list("abcdefgh")
    same_inference(
        lsq.ols(parts[names], parts.y, missing="drop"),
        lsq.ols(frame[names], frame.y, missing="drop"),
    )
    with pytest.raises(ValueError, match=r"in block \d of the rows: y is missing"):
        lsq.ols(parts[names], parts.y)


def test_each_block_is_read_once_and_a_killed_worker_changes_nothing(client, tmp_path):
    table = np.column_stack(regression(4000, 5))

    def read(block, block_id=None, kill=False):
        with open(tmp_path / "reads", "a") as log:
            log.write("x")
        if kill and block_id[0] == 11 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def fit(kill):
        blocks = da.from_array(table, (200, 6)).map_blocks(read, kill=kill, meta=table[:0])
        return lsq.ols(blocks[:, :5], blocks[:, 5])

    calm = fit(False)
    assert (tmp_path / "reads").read_text() == "x" * 20
    assert fit(True).params.tobytes() == calm.params.tobytes()
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize("mixed", [False, True])
def test_a_scan_on_workers(client, tmp_path, mixed):
    simulated, (C, y) = lsq.datasets.simulate_genotypes(100, 700, missing=0.02), regression(100, 2)
    simulated.to_plink(tmp_path / "g")
    mapped = lsq.read_plink(tmp_path / "g")
    assert len(pickle.dumps(mapped._storage.take_columns(np.arange(9)).detached())) < 1000
    for G in (mapped[5:], simulated[5:]):
        options = {"covariates": C[5:], "loco": mixed}
        pd.testing.assert_frame_equal(
            lsq.scan(G, y[5:], client=client, **options), lsq.scan(G, y[5:], **options), rtol=1e-10
        )


@pytest.mark.parametrize("name", ["y", "weights"])
def test_a_mask_beside_a_dask_array_counts_as_missing(name):
    X, y = regression(200, 3)
    inputs = {"y": y, "weights": np.linspace(1, 2, 200)}
    inputs[name] = np.ma.masked_array(inputs[name], np.arange(200) % 7 == 0)
    blocks = da.from_array(X, (64, 3))
    with dask.config.set(scheduler="synchronous"):
        fit = lsq.ols(blocks, **inputs, missing="drop")
        with pytest.raises(lsq.InputError, match=f"{name} is missing"):
            lsq.ols(blocks, **inputs)
    close(fit.params, lsq.ols(X, **inputs, missing="drop").params)
    assert fit.n_dropped == 29


def test_a_child_forked_during_a_merge_can_accumulate():
    code = """
        import os, signal, lsq
        from lsq.inputs.streaming import accumulator

        with accumulator._merging:  # as another thread holds it inside add
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                os._exit(lsq.Accumulator().add([1, 2, 3], [1, 2, 4]).n_obs)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code).strip() == "3"
