"""The SVD of a ridge design that is too large to decompose whole."""

import mpmath
import numpy as np
import pytest

import lsq
from lsq.runtime import routes
from lsq.solvers.shrinkage import ridge_svd
from support import close, each_close, regression, search_seeds


def exact_slopes(X, y, lam):
    """From the dual equations, with 120 digits."""
    with mpmath.workdps(120):
        centring = mpmath.eye(len(y)) - mpmath.ones(len(y)) / len(y)
        A = centring * mpmath.matrix(X.tolist())
        target = centring * mpmath.matrix(y.tolist())
        dual = mpmath.lu_solve(A * A.T + float(lam) * mpmath.eye(len(y)), target)
        return np.array((A.T * dual).tolist(), float).ravel()


def hard_design(random, kind):
    X = random.standard_normal((10, 50))
    if kind == "low rank":
        X = random.integers(-5, 6, (10, 4)) @ random.integers(-5, 6, (4, 50)) * 1.0
    if kind == "falling spectrum":
        X = random.standard_normal((10, 10)) * np.geomspace(1, 1e-6, 10) @ X
    if kind == "repeated row":
        X[1] = X[0]
    count = random.integers(1, 14)
    X[:, :count] *= 2.0 ** (random.choice([-1, 1], count) * random.integers(18, 36, count))
    return X


@pytest.mark.search
@pytest.mark.parametrize("kind", ["independent", "low rank", "falling spectrum", "repeated row"])
@pytest.mark.parametrize("seed", search_seeds(60, 4))
def test_columns_in_odd_units_beside_many_typical_ones(seed, kind, monkeypatch):
    random = np.random.default_rng(seed)
    X, y = hard_design(random, kind), random.standard_normal(10)
    lam = 10.0 ** random.integers(-6, 3)
    orders = []

    def graded_svd(A, *rest, original=ridge_svd.graded_svd):
        orders.append(A.shape[1])
        return original(A, *rest)

    monkeypatch.setattr(ridge_svd, "_LARGEST_EXPLICIT", 0)
    monkeypatch.setattr(ridge_svd, "graded_svd", graded_svd)
    with routes.recorded() as taken:
        fit = lsq.ridge_path(X, y, [lam], standardize=False).at(lam)
    assert len(orders) == (taken != ["ridge: eigenvalues"]) and max(orders, default=0) < 25
    exact = exact_slopes(X, y, lam)
    close(fit.coef * X.std(axis=0), exact * X.std(axis=0), 2e-8)
    close(fit.fitted, y.mean() + (X - X.mean(axis=0)) @ exact, 2e-8)


@pytest.mark.parametrize("digits", [6, 9, 12])
def test_fitted_values_lose_no_more_digits_than_the_condition_number(digits, monkeypatch):
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.standard_normal((10, 10)))[0]
    X = rotation * np.logspace(0, -digits, 10) @ random.standard_normal((10, 50))
    y = random.standard_normal(10)
    monkeypatch.setattr(ridge_svd, "_LARGEST_EXPLICIT", 0)
    path = lsq.ridge_path(X, y, [0.0], standardize=False)
    assert len(path.singular_values) == 9
    close(path.predict(X)[:, 0], y, 10.0 ** (digits - 15))


@pytest.mark.parametrize("spectrum", [np.logspace(0, -13, 10), np.repeat([1, 1e-13], 5)])
def test_a_penalty_keeps_the_digits_that_a_condition_number_of_1e13_would_cost(
    spectrum, monkeypatch
):
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.standard_normal((10, 10)))[0]
    X = rotation * spectrum @ random.standard_normal((10, 50))
    y = X @ random.standard_normal(50)
    monkeypatch.setattr(ridge_svd, "_LARGEST_EXPLICIT", 0)
    close(lsq.ridge(X, y, 1e-18, standardize=False).coef, exact_slopes(X, y, 1e-18), 1e-6)


def test_the_triangle_finds_the_rank_that_the_whole_svd_finds():
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.standard_normal((100, 100)))[0]
    X = rotation * np.repeat([1, 1e-13], [97, 3]) @ random.standard_normal((100, 600))
    assert len(lsq.ridge_path(X, X[:, 0], [1.0], standardize=False).singular_values) == 99


def test_the_variances_beside_a_large_column_equal_those_of_the_whole_svd(monkeypatch):
    X, y = regression(12, 60)
    X[:, :2] *= [1e7, 1e-7]

    def tables():
        fit = lsq.ridge_cv(X, y, [2.0], standardize=False).fit
        return np.hstack([fit.posterior().table(), fit.bias_variance(fit.params, 1)[["variance"]]])

    whole = tables()
    monkeypatch.setattr(ridge_svd, "_LARGEST_EXPLICIT", 0)
    each_close(tables(), whole, 1e-7)


def test_the_posterior_sd_of_a_dominant_column_falls_with_its_unit():
    X, y = regression(12, 60)
    sds = []
    for unit in 1e5, 1e9:
        fit = lsq.ridge(X * np.append(unit, np.ones(59)), y, 2.0, standardize=False)
        sds.append(fit.posterior(sigma2=1).table().sd.iloc[1] * unit)
    each_close(sds[1], sds[0], 1e-6)


def test_binomial_ridge_on_graded_duplicates_meets_its_optimality_conditions():
    random = np.random.default_rng(0)
    X = np.repeat(random.standard_normal((2000, 20)) * np.logspace(-4, 4, 20), 2, axis=1)
    y = 1.0 * (X[:, 20] + random.logistic(size=2000) > 0)
    with routes.recorded() as taken:
        fit = lsq.ridge(X, y, 1.0, family="binomial", convention="sklearn", standardize=False)
    assert "ridge: SVD" in taken
    gradient = X.T @ (y - fit.fitted) - fit.coef
    assert (abs(gradient) < 1e-10 * np.linalg.norm(X, axis=0)).all()
