"""Ridge from the Gram matrix of 16-bit entries, beside the direct routes and a precise answer."""

import pickle

import numpy as np
import pytest

import lsq
from lsq.runtime import routes
from lsq.solvers.shrinkage import ridge_iteration, ridge_refinement
from shrinkage.hard_ridge import fit_errors, hard_design
from support import STORAGES, close, each_close, regression, search_seeds, storable

ROUTE = "ridge: rounded Gram matrix"
TALL = (2501, 21)
WIDE = (37, 601)


@pytest.fixture
def both(monkeypatch):
    """The fit with rounding, the routes that it took, and the fit without."""

    def fit(*arguments, **options):
        monkeypatch.setattr(ridge_iteration, "_rounding_pays", lambda rows: False)
        direct = lsq.ridge(*arguments, **options)
        monkeypatch.setattr(ridge_iteration, "_rounding_pays", lambda rows: True)
        with routes.recorded() as taken:
            return lsq.ridge(*arguments, **options), taken, direct

    return fit


def agree(fit, taken, direct):
    assert taken == [ROUTE]
    close(fit.params, direct.params, 1e-12)
    close(fit.covariate_coef, direct.covariate_coef, 1e-12)
    close(fit.residuals, direct.residuals, 1e-12)
    each_close(fit.edf, direct.edf, 1e-12)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("storage", STORAGES)
def test_every_layout(shape, storage, both):
    X, y = regression(*shape)
    agree(*both(STORAGES[storage](storable(X)), y, 3.0))


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("seed", range(24))
def test_every_option(shape, seed, both):
    random = np.random.default_rng(seed)
    n, p = shape
    X, y = regression(n, p, correlation=0.5)
    X += random.normal(0, 2, p)
    X[:, 3] = 7
    convention = ["rss", "sklearn", "glmnet"][seed % 3]
    if convention != "glmnet" and random.random() < 0.5:
        y = np.column_stack([y, np.full(n, 2.0), 10 * y[::-1]])
    choices = {
        "weights": random.lognormal(size=n) * (random.random(n) < 0.9),
        "covariates": random.standard_normal((n, 2)) + X[:, :2],
        "penalty_factor": np.append([0, np.inf], random.uniform(0.1, 10, p - 2)),
        "intercept": False,
        "standardize": False,
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.5}
    agree(*both(np.asarray(X, order="CF"[seed % 2]), y, 5.0, convention=convention, **options))


def test_weighted_genotypes_take_the_route_and_others_their_integer_gram_matrix(monkeypatch):
    monkeypatch.setattr(ridge_iteration, "_LEAST_ROUNDED_ORDER", 0)
    monkeypatch.setattr(ridge_iteration, "_LEAST_ROUNDED_WORK", 0)
    G = lsq.datasets.simulate_genotypes(1500, 70, missing=0.02)
    C, y = regression(1500, 2)
    for weights in None, np.linspace(1, 3, 1500):
        with routes.recorded() as taken:
            fit = lsq.ridge(G, y, 3.0, covariates=C, weights=weights)
        is_rounded = lsq._core.rounding_pays and weights is not None
        assert taken == [ROUTE if is_rounded else "ridge: Cholesky"]
        calls = np.ma.masked_invalid(G.to_numpy())
        X = np.where(calls.mask, np.ma.average(calls, 0, weights), calls)
        direct = lsq.ridge_path(X, y, [3.0], covariates=C, weights=weights).at(3.0)
        close(fit.params, direct.params, 1e-12)
        close(fit.residuals, direct.residuals, 1e-12)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_what_is_computed_later_is_not_rounded(shape, both):
    X, y = regression(*shape, correlation=0.9)
    fit, taken, direct = both(X, y, 3.0)
    fit = pickle.loads(pickle.dumps(fit))
    agree(fit, taken, direct)
    close(fit.posterior().table(), direct.posterior().table(), 1e-11)
    close(fit.bias_variance(fit.params, 1), direct.bias_variance(fit.params, 1), 1e-11)


@pytest.mark.parametrize("shape", [(20_000, 190), (450, 3000)])
def test_large_fits_take_the_route_with_the_same_bits_on_any_threads(shape):
    X, y = regression(*shape)
    fits = []
    for count in 1, 3:
        with lsq.threads(count), routes.recorded() as taken:
            fits.append(lsq.ridge(X, y, 10.0, standardize=False))
        assert taken == [ROUTE if lsq._core.rounding_pays else "ridge: Cholesky"]
    np.testing.assert_array_equal(fits[0].params, fits[1].params)
    close(X.T @ fits[0].residuals / 10, fits[0].coef, 1e-10)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e200, 1), (1e-200, 1), (1e25, 1e-45), (1, 1e45)])
def test_extreme_units_keep_their_digits(shape, x_unit, y_unit, both):
    X, y = regression(*shape)
    fit, _, _ = both(X * x_unit, y * y_unit, 3.0)
    close(fit.coef * x_unit / y_unit, both(X, y, 3.0)[2].coef, 1e-12)


def test_a_missing_value_is_named(both):
    X, y = regression(*TALL)
    both(X, y, 1.0)
    X[1001, 4] = np.nan
    with pytest.raises(lsq.InputError, match="row 1001, column 'x4'"):
        lsq.ridge(X, y, 1.0)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_corrections_that_shrink_too_slowly_give_way(shape, both, monkeypatch):
    monkeypatch.setattr(ridge_refinement, "_SLOW", 1e-9)
    fit, taken, direct = both(*regression(*shape), 3.0)
    assert taken == ["ridge: Cholesky"]
    np.testing.assert_array_equal(fit.params, direct.params)


@pytest.mark.search
@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="long double is float64")
@pytest.mark.parametrize("seed", search_seeds(600, 40))
def test_hard_designs_are_as_accurate_as_by_the_direct_routes(seed, both):
    random = np.random.default_rng(seed)
    X, y = hard_design(random, *[(3000, 30), (400, 60), (70, 60), (40, 160)][seed % 4])
    lam = 10 ** random.uniform(-4, 4)
    fit, _, direct = both(X, y, lam, standardize=False)
    errors, direct_errors = fit_errors(X, y, lam, [fit, direct])
    assert (errors <= 10 * direct_errors + 1e-13).all()
