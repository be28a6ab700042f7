"""Ridge from the float64 Cholesky factor of an ill-conditioned Gram matrix, beside the SVD."""

import numpy as np
import pytest
from scipy import sparse

import lsq
from lsq.runtime import routes
from lsq.solvers.shrinkage import ridge_iteration
from shrinkage.hard_ridge import fit_errors, hard_design
from support import close, each_close, regression, search_seeds

ROUTE = "ridge: refined Cholesky"
# In place of an R factor, on the rows, and by the dual equations.
SHAPES = [(1500, 30), (90, 40), (30, 200)]


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(ridge_iteration, "_LEAST_EXACT_ORDER", 0)
    monkeypatch.setattr(ridge_iteration, "_LEAST_EXACT_WORK", 0)


def curves(random, n, p):
    """Smooth rows, whose singular values fall steadily to rounding."""
    bumps = np.exp(-np.square(np.linspace(0, 1, 30)[:, None] - np.linspace(0, 1, p)) / 0.05)
    X = random.standard_normal((n, 30)) ** 2 @ bumps
    return X / X.std(axis=0), X[:, 3] + random.standard_normal(n)


def both(X, y, lam, **options):
    """The fit, the routes that it took, and the fit from the decomposition."""
    with routes.recorded() as taken:
        fit = lsq.ridge(X, y, lam, **options)
    return fit, taken, lsq.ridge_path(X, y, [lam], **options).at(lam)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(12))
def test_every_option(shape, seed):
    random = np.random.default_rng(seed)
    n, p = shape
    X, y = curves(random, n, p)
    X[:, 5] = 7
    if random.random() < 0.5:
        y = np.column_stack([y, np.full(n, 2.0), 10 * y[::-1]])
    choices = {
        "weights": random.uniform(0.5, 2, n) * (random.random(n) < 0.9),
        "covariates": random.standard_normal((n, 2)) + X[:, :2],
        "penalty_factor": np.append([0, np.inf], random.uniform(0.5, 2, p - 2)),
        "intercept": False,
        "standardize": False,
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.5}
    store = [np.ascontiguousarray, np.asfortranarray, sparse.csc_array][seed % 3]
    fit, taken, direct = both(store(X), y, 5e-6 * max(shape), **options)
    assert taken == [ROUTE]
    close(fit.params, direct.params, 1e-9)
    close(fit.covariate_coef, direct.covariate_coef, 1e-9)
    close(fit.residuals, direct.residuals, 1e-11)
    each_close(fit.edf, direct.edf, 1e-10)


def test_a_well_conditioned_fit_has_its_edf_without_reading_x_again():
    X, y = regression(*SHAPES[0], correlation=0.9)
    fit, taken, direct = both(X, y, 3.0, covariates=X[:, :2] ** 2)
    assert taken == [ROUTE]
    X[:] = 0
    close(fit.params, direct.params, 1e-12)
    each_close(fit.edf, direct.edf, 1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_exact_dependencies_keep_their_digits_where_y_is_noise(shape):
    random = np.random.default_rng(0)
    n, p = shape
    scores = random.integers(5, size=(n, 4)) * 1.0
    loadings = random.integers(-3, 4, (4, p))
    y = random.standard_normal(n)
    fit = lsq.ridge(scores @ loadings, y, 1e-6 * max(shape), standardize=False)
    null_part = fit.coef - np.linalg.pinv(loadings) @ (loadings @ fit.coef)
    assert np.linalg.norm(null_part) < 1e-12 * np.linalg.norm(fit.coef)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_rounding_of_single_precision_is_not_fitted(shape):
    X, y = curves(np.random.default_rng(0), *shape)
    fit, taken, direct = both(X.astype(np.float32), y, 1e-6 * max(shape))
    assert taken == ["ridge: SVD"]
    close(fit.params, direct.params, 1e-12)


@pytest.mark.search
@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="long double is float64")
@pytest.mark.parametrize("seed", search_seeds(600, 24))
def test_hard_designs_are_as_accurate_as_by_the_decomposition(seed):
    random = np.random.default_rng(seed)
    X, y = (curves if seed % 4 == 0 else hard_design)(random, *SHAPES[seed % 3])
    lam = 10 ** random.uniform(-10, -4) * np.median(X.var(axis=0)) * max(X.shape)
    fit, _, direct = both(X, y, lam, standardize=False)
    errors, direct_errors = fit_errors(X, y, lam, [fit, direct])
    # The second term is what Cholesky's method alone loses at its own limit.
    assert (errors <= 10 * direct_errors + [1e-10, 1e-11]).all()
