"""Every route of ridge against exact arithmetic, on columns in very different units."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import sparse

import lsq
import lsq.sklearn
from lsq.runtime import routes
from lsq.solvers.shrinkage import ridge_iteration, ridge_svd
from support import close, each_close, regression, search_seeds, with_ones


def exact_params(X, y, penalties):
    """The intercept and coefficients, from normal equations with 200 digits."""
    A = np.vectorize(Fraction, otypes=[object])(np.column_stack([with_ones(X), y]))
    products = A[:, :-1].T @ A
    with mpmath.workdps(200):
        M = mpmath.matrix([[mpmath.mpf(v.numerator) / v.denominator for v in r] for r in products])
        system = M[:, : M.rows] + mpmath.diag([0, *penalties])
        return np.array(mpmath.lu_solve(system, M[:, M.rows]).tolist(), float).ravel()


def exact_held_out_errors(X, y, penalties, groups):
    errors = np.empty(len(y))
    for group in np.unique(groups):
        out = groups == group
        errors[out] = y[out] - with_ones(X[out]) @ exact_params(X[~out], y[~out], penalties)
    return errors**2


def badly_scaled(random, n, p):
    X = random.standard_normal((n, p)) + random.choice([0, 3]) * random.standard_normal((n, 1))
    X *= random.random((n, p)) < random.choice([0.5, 1])
    X[:3] += np.eye(3, p) + 1
    y = X[:, :3] @ [1, -2, 0.5] + random.standard_normal(n)
    kind = random.integers(5)
    if kind == 0:
        X *= 10.0 ** random.integers(-8, 9, p)
    elif kind == 1:
        X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    elif kind == 2:
        X[random.integers(n), 1] = 9999999
    elif kind == 3:
        X[:, : p // 2] *= 1e-5
    return X, y


def ridge_by(way, X, y, lam, standardize, monkeypatch):
    options = {"standardize": standardize}
    if way == "iterative":
        monkeypatch.setattr(ridge_iteration, "_LARGEST_CHEAP_GRAM", 0)
    if way == "rounded":
        monkeypatch.setattr(ridge_iteration, "_rounding_pays", lambda rows: True)
    if way == "triangle first":
        monkeypatch.setattr(ridge_svd, "_LARGEST_EXPLICIT", 0)
    if way in ("path", "triangle first"):
        return lsq.ridge_path(X, y, [lam], **options).at(lam)
    if way == "stream":
        return lsq.ridge(lsq.Accumulator().add(X[:5], y[:5]).add(X[5:], y[5:]), lam=lam, **options)
    return lsq.ridge(X if way in ("dense", "rounded") else sparse.csc_array(X), y, lam, **options)


WAYS = ["dense", "sparse", "iterative", "rounded", "path", "triangle first", "stream"]


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(300, 24))
def test_every_way_in_against_exact_arithmetic(seed, monkeypatch):
    random = np.random.default_rng(seed)
    X, y = badly_scaled(random, *[(90, 5), (30, 8), (12, 11), (8, 18)][seed % 4])
    lam = 10.0 ** random.integers(-8, 4)
    standardize = random.random() < 0.3
    exact = exact_params(X, y, lam * X.var(axis=0) ** standardize)
    for way in WAYS:
        with monkeypatch.context() as patch:
            fit = ridge_by(way, X, y, lam, standardize, patch)
        close(fit.coef * X.std(axis=0), exact[1:] * X.std(axis=0), 2e-8)
        close(fit.predict(X), with_ones(X) @ exact, 2e-8)


@pytest.mark.parametrize("shape", [(30, 8), (8, 18)])
@pytest.mark.parametrize(
    ("way", "unit", "route"),
    [
        ("dense", 1, "ridge: Cholesky"),
        ("dense", 1e7, "ridge: Cholesky"),
        ("sparse", 1, "ridge: Cholesky"),
        ("iterative", 1, "ridge: conjugate gradients"),
        ("iterative", 1e7, "ridge: conjugate gradients"),
        ("rounded", 1, "ridge: rounded Gram matrix"),
        ("path", 1, "ridge: eigenvalues"),
        ("path", 1e7, "ridge: SVD"),
        ("triangle first", 1e4, "ridge: SVD"),
    ],
)
def test_each_route_runs_and_is_exact(shape, way, unit, route, monkeypatch):
    X, y = regression(*shape)
    X[:, 0] *= unit
    with routes.recorded() as taken:
        fit = ridge_by(way, X, y, 0.5, False, monkeypatch)
    assert taken == [route]
    each_close(fit.params, exact_params(X, y, [0.5] * shape[1]), 1e-9)


def test_an_iteration_that_fails_its_check_gives_way(monkeypatch):
    X, y = regression(30, 8)
    monkeypatch.setattr(ridge_iteration, "_CG_TOLERANCE", 1e-3)
    with routes.recorded() as taken:
        fit = ridge_by("iterative", X, y, 0.5, False, monkeypatch)
    assert taken == ["ridge: Cholesky"]
    each_close(fit.params, exact_params(X, y, [0.5] * 8), 1e-9)


@pytest.mark.parametrize("responses", [3, 31])
def test_responses_share_the_products_of_conjugate_gradients(responses, monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.random_array((40, 12), density=0.4, rng=random, format="csc")
    Y = random.standard_normal((40, responses)) * 10.0 ** random.integers(-6, 7, responses)
    Y[:, 1] = 5  # its system has ended before the first step
    monkeypatch.setattr(ridge_iteration, "_LARGEST_CHEAP_GRAM", 0)
    with routes.recorded() as taken:
        fit = lsq.ridge(X, Y, 0.5, standardize=False)
    assert taken == ["ridge: conjugate gradients"]
    for params, y in zip(fit.params, Y.T, strict=True):
        close(params, exact_params(X.toarray(), y, [0.5] * 12), 1e-11)


def test_sparse_indicators_beside_unix_times():
    random = np.random.default_rng(0)
    flags = sparse.random_array((3001, 3400), density=0.003, rng=random).astype(bool) * 1.0
    times = 1.7e9 + random.uniform(0, 365 * 86400, 3001)
    X = sparse.hstack([flags, sparse.csc_array(times[:, None])], format="csr")
    y = flags @ random.standard_normal(3400) + (times - 1.7e9) / 1e7 + random.standard_normal(3001)
    with routes.recorded() as taken:
        model = lsq.sklearn.Ridge().fit(X, y)
    assert taken == ["ridge: conjugate gradients"]
    residuals = y - model.predict(X)
    np.testing.assert_allclose(flags.T @ residuals, model.coef_[:-1], atol=1e-8)
    assert abs(np.corrcoef(times, residuals)[0, 1]) < 1e-10
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("shape", [(40, 4), (14, 9), (8, 12)])
@pytest.mark.parametrize("cell", [1e4, 9999999, 1e9])
@pytest.mark.parametrize("in_pairs", [False, True])
def test_leaving_out_a_row_with_a_huge_cell_equals_refits(shape, cell, in_pairs):
    X, y = regression(*shape)
    X[3, 1] = cell
    groups = np.arange(len(y)) // (1 + in_pairs)
    cv = lsq.ridge_cv(X, y, [2.0], standardize=False, groups=groups if in_pairs else None)
    each_close(cv.mse, [exact_held_out_errors(X, y, [2.0] * shape[1], groups).mean()], 1e-5)


def test_a_huge_cell_in_a_covariate_is_left_out_like_any_other():
    X, y = regression(30, 4)
    X[3, 0] = 9999999
    cv = lsq.ridge_cv(X[:, 1:], y, [2.0], covariates=X[:, :1], standardize=False)
    each_close(cv.mse, [exact_held_out_errors(X, y, [0, 2, 2, 2], np.arange(30)).mean()], 1e-6)


def test_a_cell_too_large_to_leave_out_is_refused():
    X, y = regression(40, 4)
    X[3, 1] = 9.96921e36
    with pytest.raises(lsq.InputError, match="row 3 lies so far"):
        lsq.ridge_cv(X, y, [2.0], standardize=False)


def test_linear_regression_keeps_a_flag_beside_a_large_column():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(5e7, 2e7, 300), random.random(300) < 0.5])
    y = 4 * X[:, 1] + random.standard_normal(300)
    model = lsq.sklearn.LinearRegression().fit(X, y)
    each_close(model.coef_, exact_params(X, y, [0, 0])[1:], 1e-9)
    assert model.rank_ == 2


def test_float32_years_and_their_squares_are_not_rounding():
    year = 2015.0 + np.arange(200) % 10
    X = np.column_stack([year, year**2])
    y = (year - 2020) ** 2 / 2 + np.random.default_rng(0).normal(0, 0.4, 200)
    for rows in (10, 200):
        fit = lsq.ridge(X[:rows].astype(np.float32), y[:rows], 0)
        each_close(fit.params, exact_params(X[:rows], y[:rows], [0, 0]), 1e-7)


def test_a_wide_design_with_one_dominant_factor_keeps_its_fitted_values(monkeypatch):
    X, y = regression(8, 18, correlation=1 - 1e-12)
    fit = ridge_by("triangle first", X, y, 1e-13, False, monkeypatch)
    close(fit.fitted, with_ones(X) @ exact_params(X, y, [1e-13] * 18), 1e-8)


@pytest.mark.parametrize("shape", [(150, 400), (300, 120)])
@pytest.mark.parametrize(
    ("rows_per_step", "route"), [(1, "ridge: conjugate gradients"), (50, "ridge: Cholesky")]
)
def test_genotypes_iterate_for_as_long_as_that_is_cheaper(shape, rows_per_step, route, monkeypatch):
    G = lsq.datasets.simulate_genotypes(*shape, missing=0.02)
    random = np.random.default_rng(0)
    y = random.standard_normal(shape[0])
    options = {"covariates": random.random((shape[0], 2)), "weights": 1 + random.random(shape[0])}
    direct = lsq.ridge(G, y, 1000, **options)
    monkeypatch.setattr(ridge_iteration, "_LARGEST_CHEAP_GRAM", 0)
    monkeypatch.setattr(ridge_iteration, "_GRAM_ROWS_PER_STEP", rows_per_step)
    with routes.recorded() as taken:
        fit = lsq.ridge(G, y, 1000, **options)
    assert taken == [route]
    close(fit.params, direct.params, 1e-10)
    close(fit.edf, direct.edf, 1e-10)
