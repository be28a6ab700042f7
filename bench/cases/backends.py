from functools import partial

import numpy as np

from cases import library, regression, timed
from harness import Case, Python

SETTINGS = {
    "LinearRegression": {},
    "Ridge": {},
    "RidgeCV": {},
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1},
    "LassoCV": {},
    "ElasticNetCV": {},
}


def estimator_case(name, n, p):
    def fit(module, X, y):
        return getattr(module, name)(**SETTINGS[name]).fit(X, y).coef_

    contenders = {
        "lsq": timed("lsq.sklearn", fit),
        "scikit-learn": timed("sklearn.linear_model", fit),
    }
    return Case(f"{name}, {n:,} × {p:,}", partial(regression, n, p, 0.3), contenders, "faster")


def generated(lsq):
    """10⁸ rows in chunks of 10⁵. Generating them takes most of the time."""
    random, rows = np.random.default_rng(0), lsq.Accumulator()
    for _ in range(1000):
        X = random.random((100_000, 20))
        rows.add(X, X.sum(axis=1) + random.random(100_000))
    return lsq.ols(rows).coef


def on_cluster(call):
    def prepare():
        da, distributed = library("dask.array"), library("distributed")
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        client = distributed.Client(**options)
        X = da.random.default_rng(0).random((20_000_000, 20), chunks=(500_000, 20))
        X, y = client.persist([X, X.sum(axis=1) + da.sin(1e3 * X[:, 0])])
        distributed.wait([X, y])
        return lambda: (client, call(da, X, y))[1]

    return Python(prepare)


CASES = [
    *(
        estimator_case(name, *shape)
        for name in SETTINGS
        for shape in [(442, 10), (50_000, 300), (300, 5000)]
    ),
    Case(
        "streamed ols, 10⁸ × 20",
        dict,
        {"lsq": Python(lambda: partial(generated, library("lsq")))},
        "under 1 GB",
    ),
    Case(
        "ols on a Dask cluster of two workers, 2 × 10⁷ × 20 in their memory",
        dict,
        {
            "lsq": on_cluster(lambda _, X, y: library("lsq").ols(X, y, intercept=False).coef),
            "dask lstsq": on_cluster(lambda da, X, y: da.linalg.lstsq(X, y)[0].compute()),
        },
        "5×",
    ),
]
