"""The lasso's data sets, standardised, each with its grid of λ on glmnet's scale."""

import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np

from cases import library, regression, response
from harness import Unavailable


def with_grid(X, y, l1_ratio=1.0):
    X = X[:, X.std(axis=0) > 0]
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    y = (y - y.mean()) / y.std()
    n, p = X.shape
    top = np.abs(X.T @ y).max() / n / l1_ratio
    lams = np.geomspace(top, top * (1e-4 if n > p else 1e-2), 100)
    return {
        "X": X,
        "y": y,
        "lams": lams,
        "a": np.float64(l1_ratio),
        "folds": np.arange(n) % 10 + 1.0,
    }


def simulated(n, p, correlation=0.0, l1_ratio=1.0):
    return with_grid(**regression(n, p, correlation), l1_ratio=l1_ratio)


def data_file(name):
    path = Path(os.environ.get("LSQ_BENCH_DATA", ".")) / name
    if not path.exists():
        raise Unavailable(f"put {name} in the folder that LSQ_BENCH_DATA names")
    return path


def mouse():
    n = len(data_file("mouse_hs1940.fam").read_text().splitlines())
    packed = np.fromfile(data_file("mouse_hs1940.bed"), np.uint8, offset=3).reshape(-1, -(-n // 4))
    codes = (packed[:, :, None] >> np.array([0, 2, 4, 6], np.uint8)) & 3
    X = np.array([2.0, np.nan, 1.0, 0.0])[codes.reshape(len(packed), -1)[:, :n]].T
    X = np.ascontiguousarray(np.where(np.isnan(X), np.nanmean(X, axis=0), X))
    return with_grid(X, response(X, np.random.default_rng(0)))


def riboflavin():
    with gzip.open(data_file("riboflavin.csv.gz"), "rt") as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return with_grid(table[:, 1:], table[:, 0])


def diabetes():
    return with_grid(*library("sklearn.datasets").load_diabetes(return_X_y=True))


DESIGNS = {
    "independent 1,000 × 100,000": partial(simulated, 1000, 100_000),
    "correlation 0.5, 500 × 20,000": partial(simulated, 500, 20_000, 0.5),
    "independent 100,000 × 500": partial(simulated, 100_000, 500),
    "mouse_hs1940": mouse,
}
SHARED_FACTOR = {
    "shared factor, 150 × 20,000": partial(simulated, 150, 20_000, 0.8),
    "shared factor, elastic net 0.5, 150 × 20,000": partial(simulated, 150, 20_000, 0.8, 0.5),
}
OTHER_DESIGNS = {
    "riboflavin": riboflavin,
    "diabetes": diabetes,
    "elastic net 0.5, 500 × 20,000": partial(simulated, 500, 20_000, 0.0, 0.5),
    "elastic net 0.1, correlation 0.3, 300 × 8,000": partial(simulated, 300, 8000, 0.3, 0.1),
    "correlation 0.8, 3,000 × 2,500": partial(simulated, 3000, 2500, 0.8),
}


def worst_gap(cross, times, y, lams, a, coefs):
    """The largest relative duality gap, for centred unit-variance columns and y."""
    n, worst = len(y), 0.0
    residuals = y[:, None] - times(coefs.T)
    for lam, b, r, products in zip(lams, coefs, residuals.T, cross(residuals).T, strict=True):
        l1, l2 = n * lam * a, n * lam * (1 - a)
        rho = max(1, np.abs(products - l2 * b).max() / l1)
        squares = r @ r + l2 * b @ b
        worst = max(
            worst, squares + 2 * l1 * np.abs(b).sum() - (2 * r @ y / rho - squares / rho**2)
        )
    return f"gap {worst / (y @ y):.0e}, {np.count_nonzero(coefs[-1])} selected"
