"""Every route of least squares against 80-digit arithmetic, on badly scaled columns."""

import mpmath
import numpy as np
import pytest
from scipy import sparse

import lsq
from lsq.runtime import routes
from support import each_close, search_seeds, with_ones

pytestmark = pytest.mark.search
seeds = pytest.mark.parametrize("seed", search_seeds(30, 3))


def exact_products(a, b):
    """a'b with no rounding, as an mpmath matrix: float64 numbers are integers times 2⁻⁴⁰⁰ here."""
    a, b = (np.frompyfunc(int, 1, 1)(np.ldexp(m, 400)) for m in (a, b))
    return mpmath.matrix((a.T @ b).tolist()) * mpmath.ldexp(1, -800)


def as_floats(values):
    return np.array(list(values), float)


@mpmath.workdps(80)
def exact_fit(X, y):
    """The parameters and their standard errors, from the normal equations of unit columns."""
    n, p = X.shape
    units = 2.0 ** np.round(np.log2(np.linalg.norm(X, axis=0)))
    both = np.column_stack([X / units, y])
    products = exact_products(both, both)
    inverse = products[:p, :p] ** -1
    params = inverse * products[:p, p]
    sigma2 = (products[p, p] - (products[p, :p] * params)[0]) / (n - p)
    se = [mpmath.sqrt(sigma2 * inverse[j, j]) for j in range(p)]
    return as_floats(params) / units, as_floats(se) / units


@mpmath.workdps(80)
def exact_least_norm(a, b):
    multipliers = mpmath.lu_solve(exact_products(a.T, a.T), mpmath.matrix(b.tolist()))
    return as_floats(mpmath.matrix(a.T.tolist()) * multipliers)


def problem(seed, n, p, *, collinear=True, offsets=True, decades=12):
    """Columns in units that span 2 · `decades` powers of ten. Some lie far from 0."""
    random = np.random.default_rng(seed)
    Z = random.standard_normal((n, p))
    if collinear:
        Z[:, 1] = Z[:, 0] + 10 ** -random.uniform(3, 5) * Z[:, 1]
    y = Z @ random.standard_normal(p) + 10 ** random.uniform(-2, 1) * random.standard_normal(n)
    if offsets:
        Z += 10 ** random.uniform(0, 5, p) * (random.random(p) < 0.4)
        y += 10 ** random.uniform(0, 6)
    return Z * 10 ** random.uniform(-decades, decades, p), y * 10 ** random.uniform(-6, 6)


def assert_exact(params, se, X, y, tolerance):
    """The parameters agree to `tolerance` of their size or of their standard error."""
    expected, expected_se = exact_fit(X, y)
    assert (np.abs(params - expected) <= tolerance * np.hypot(expected, expected_se)).all()
    if se is not None:
        each_close(se, expected_se, 1e-9)


@seeds
@pytest.mark.parametrize("method", ["Householder", "Cholesky"])
def test_ols(seed, method):
    X, y = (
        problem(seed, 150, 7)
        if method == "Householder"
        else problem(seed, 1200, 30, collinear=False)
    )
    store = [np.asarray, sparse.csc_array, sparse.csr_array][seed % 3]
    if store is not np.asarray:
        X[:, 2:] *= np.random.default_rng(seed).random(X[:, 2:].shape) < 0.2
    with routes.recorded() as taken:
        fit = lsq.ols(store(X), y)
    assert taken == [f"ols by {method}"]
    assert_exact(fit.params, fit.se, with_ones(X), y, 1e-14)


@seeds
def test_ols_with_aliases_in_several_panels(seed):
    X, y = problem(seed, 120, 40, offsets=False)
    random = np.random.default_rng(seed)
    aliased = np.sort(random.choice(np.arange(4, 40), 12, replace=False))
    for j in aliased:
        sources = X[:, random.choice(j, 3, replace=False)]
        X[:, j] = sources / np.abs(sources).max(axis=0) @ random.uniform(1, 2, 3)
    fit = lsq.ols(X, y)
    assert fit.aliased == [f"x{j}" for j in aliased]
    kept = ~np.isnan(fit.params)
    assert_exact(fit.params[kept], fit.se[kept], with_ones(X)[:, kept], y, 1e-14)


@seeds
def test_accumulator(seed):
    X, y = problem(seed, 200, 7)
    accumulator = lsq.Accumulator()
    for rows in np.split(np.arange(200), [1, 6, 90]):
        accumulator.add(X[rows], y[rows])
    with routes.recorded() as taken:
        fit = lsq.ols(accumulator)
    assert taken == ["ols on a triangle"]
    assert_exact(fit.params, fit.se, with_ones(X), y, 1e-8)  # with no rows, nothing is refined


@seeds
@pytest.mark.parametrize("basis", ["plain basis", "refined basis"])
@pytest.mark.parametrize("route", [None, "responses by downdating", "responses alone"])
def test_ols_many(seed, basis, route):
    X, y = problem(seed, 150, 7, collinear=basis == "refined basis")
    if route == "responses by downdating":
        y[seed % 7 :: 7] = np.nan
    if route == "responses alone":  # the remaining rows hardly see the last column
        X[:3, -1] *= 1e4
        y[:3] = np.nan
    with routes.recorded() as taken:
        many = lsq.ols_many(X, y[:, None])
    assert taken[1:] == ([basis, route] if route else [basis])
    rows = ~np.isnan(y)
    assert_exact(many.params[0], many.se[0], with_ones(X)[rows], y[rows], 1e-10)


@seeds
@pytest.mark.parametrize(("n", "p", "collinear"), [(150, 7, True), (1200, 30, False)])
def test_tall_lstsq(seed, n, p, collinear):
    """NumPy's rank rule depends on units, so these span fewer powers of ten."""
    a, b = problem(seed, n, p, collinear=collinear, offsets=False, decades=3)
    with routes.recorded() as taken:
        x = lsq.lstsq(a, b)[0]
    assert taken == ["tall lstsq"]
    assert_exact(x, None, a, b, 1e-10)


@seeds
def test_wide_lstsq(seed):
    a, b = problem(seed, 12, 60, offsets=False, decades=3)
    with routes.recorded() as taken:
        x = lsq.lstsq(a, b)[0]
    assert taken == ["wide lstsq"]
    expected = exact_least_norm(a, b)
    assert np.linalg.norm(x - expected) <= 1e-14 * np.linalg.cond(a) * np.linalg.norm(expected)


@seeds
@pytest.mark.parametrize("shape", [(60, 12), (12, 60)])
def test_rank_deficient_lstsq(seed, shape):
    """a = LR exactly, with factors of full rank, so its pseudo-inverse is R⁺L⁺."""
    random = np.random.default_rng(seed)
    left = random.integers(-9, 10, (shape[0], 6)).astype(float)
    right = random.integers(-9, 10, (6, shape[1])) * 2.0 ** random.integers(-10, 11, shape[1])
    a, b = left @ right, random.standard_normal(shape[0])
    with routes.recorded() as taken:
        x, _, rank, s = lsq.lstsq(a, b)
    assert (taken[0], rank) == ("lstsq by SVD", 6)
    expected = exact_least_norm(right, exact_fit(left, b)[0])
    assert np.linalg.norm(x - expected) <= 1e-14 * s[0] / s[5] * np.linalg.norm(expected)
