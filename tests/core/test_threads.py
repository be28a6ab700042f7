"""Results that do not depend on threads, and callers that share the pool."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import lsq
from lsq import _core
from lsq.runtime.settings import cache_bytes
from lsq.runtime.tasks import map_tasks
from support import regression


def fingerprint():
    results = []
    for shape in [(30_000, 7), (9000, 70), (1200, 450)]:
        X, y = regression(*shape)
        collinear = np.column_stack([X, X[:, 0] + 1e-7 * y[::-1]])
        fit = lsq.ols(collinear, y)
        results += [lsq.lstsq(X, y)[0], lsq.lstsq(X.T, X[0])[0], fit.params, fit.se, fit.leverage]
        results += [lsq.ridge(X, y, 3.0).params, lsq.ridge(X[:40], y[:40], 3.0).params]
    X, y = regression(150, 6000, correlation=0.3)
    path = lsq.lasso_path(X, y, l1_ratio=0.9)
    results += [path.coefs.data, path.gaps, lsq.lasso_cv(X, y, folds=3, n_lams=20).mse]
    results += [lsq.ols_many(X[:, :5], np.where(X > 2.5, np.nan, X)).se]
    results += [lsq.ridge_cv(*regression(3000, 30)).mse, lsq.scan(X, y).p, lsq.standardize(X)[0]]
    for shape in [(60_000, 9), (90, 9000)]:
        X, y = regression(*shape)
        for stored in (X, np.asfortranarray(X), sparse.csc_array(X * (X > 1.3))):
            posterior = lsq.bayes(stored, y, lam=3.0)
            results += [posterior.sd, posterior.predict_interval(stored)]
    groups = sparse.csc_array(np.eye(50)[np.arange(30_000) % 50])
    results += [lsq.blup(*regression(30_000, 4), Z=groups, G=0.1).residuals]
    G, random = lsq.datasets.simulate_genotypes(300, 5000, missing=0.02), np.random.default_rng(0)
    y = G[:, 7].to_numpy()[:, 0] + random.standard_normal(300)
    results += [
        lsq.scan(G, y).t,
        lsq.scan(G, y, kinship=lsq.kinship(G)).t,
        G.filter().prune().variants.pos,
    ]
    results += [lsq.lasso_cv(G, y, folds=3, n_lams=10, min_ratio=0.2).mse]
    crossed = {"a": random.integers(900, size=9000), "b": random.integers(300, size=9000)}
    y = np.sin(crossed["a"]) + np.cos(crossed["b"]) + random.standard_normal(9000)
    results += [lsq.lmm("y ~ (1 | a) + (1 | b)", {**crossed, "y": y}).residuals]
    return np.concatenate([np.ravel(result) for result in results]).tobytes()


def study_fingerprint():
    """Binary responses, packed genotypes and the solvers that round."""
    X, y = regression(14_000, 200)
    cases = y + np.random.default_rng(0).logistic(0, y.std(), len(y)) > np.median(y)
    results = [lsq.ridge(X, y, 3.0).params, lsq.glm(X[:, :40], cases).se, lsq.nnls(X, y)[0]]
    results += [lsq.lasso_path(X[:3000, :60], cases[:3000], family="binomial", n_lams=5).gaps]
    results += [lsq.ols(X[:, :3], y, absorb=[np.arange(len(y)) % 900, cases]).params]
    G, traits, C, _ = lsq.datasets.simulate_cohort(2400, 1200, chromosomes=4, covariates=2)
    model = lsq.polygenic(G, traits.trait, covariates=C)
    results += [lsq.scan(G, traits.trait, covariates=C, polygenic=model).t]
    results += [lsq.scan(G, traits.disease, covariates=C).t, lsq.finemap(G, traits.trait).pip]
    results += [lsq.scan(G, np.where(X[:2400, :4] > 1.6, np.nan, X[:2400, 4:8])).t]
    results += [lsq.lasso_cv(G, traits.trait, folds=3, n_lams=6, min_ratio=0.3).mse]
    return np.concatenate([np.ravel(result) for result in results]).tobytes()


@pytest.mark.parametrize("fingerprint", [fingerprint, study_fingerprint])
def test_the_thread_count_changes_no_bit(fingerprint):
    with lsq.threads(1):
        expected = fingerprint()
    for count in (2, 5, 16):
        with lsq.threads(count):
            assert _core.thread_count() == count
            assert fingerprint() == expected


def test_fits_from_eight_python_threads():
    X, y = regression(20_000, 40)

    def work(count):
        with lsq.threads(count):
            return np.append(lsq.ols(X, y).se, lsq.lasso(X[:30], y[:30], 1.0).params).tobytes()

    before = _core.thread_count()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, [1, 2, 3, 4] * 8)) == {work(1)}
    assert _core.thread_count() == before


def test_python_runs_during_a_fit():
    X, y = regression(3000, 900)
    worker, ticks = threading.Thread(target=lsq.lstsq, args=(np.tile(X, (4, 1)), np.tile(y, 4))), 0
    worker.start()
    while worker.is_alive():
        ticks += 1
        time.sleep(0.001)
    assert ticks > 3


def test_python_tasks_run_together_and_keep_their_order_and_context():
    X, y = regression(20_000, 40)
    together = threading.Barrier(3, timeout=60)

    def task(columns):
        together.wait()
        return lsq.lstsq(X[:, :columns], y)[0].tobytes(), cache_bytes(0)

    with lsq.threads(3), lsq.cache_budget(5.0):
        results = map_tasks(task, [40, 20, 30])
    assert results == [(lsq.lstsq(X[:, :k], y)[0].tobytes(), 5.0) for k in (40, 20, 30)]


def test_an_error_in_one_python_task_ends_the_others():
    row = np.random.default_rng(0).standard_normal(20_001_000)
    hours_of_work = np.lib.stride_tricks.sliding_window_view(row, 1000)[:20_000_000]

    def task(fails):
        if fails:
            time.sleep(0.1)
            raise KeyError("the first error")
        lsq.lstsq(hours_of_work, row[:20_000_000])

    with lsq.threads(3), pytest.raises(KeyError, match="the first error"):
        map_tasks(task, [False, True])
