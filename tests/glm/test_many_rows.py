"""The route that starts from a sample of the rows, and what it must leave to the plain one."""

import numpy as np
import pytest

import lsq
from lsq import InputError, glm
from lsq.runtime import routes
from lsq.solvers.glm.families import FAMILIES
from lsq.solvers.glm.many_rows import sample_rows
from support import STORAGES, close, each_close, search_seeds, storable, with_ones

ROUTE = "glm from a sample"
N = 12_345


def simulated(family, p, n=N):
    random = np.random.default_rng(p)
    X = storable(random.standard_normal((n, p)))
    offset = random.normal(size=n) / 2
    mean = FAMILIES[family].mean(X @ random.normal(size=p) / np.sqrt(2 * p) + offset)
    y = random.binomial(1, mean) if family == "binomial" else random.poisson(mean)
    return X, y, offset, random.uniform(0.5, 2, n)


def check(fit, A, y, offset=0, weights=1):
    """A Newton step by NumPy's QR must not move the estimates, and must give the errors."""
    eta = A @ fit.params + offset
    mean = np.exp(eta) if fit.family == "poisson" else 1 / (1 + np.exp(-eta))
    variance = mean if fit.family == "poisson" else mean * (1 - mean)
    inverse = np.linalg.inv(np.linalg.qr(A * np.sqrt(weights * variance)[:, None], "r"))
    assert np.linalg.norm((weights * (y - mean)) @ A @ inverse) < 1e-9
    each_close(fit.se, np.linalg.norm(inverse, axis=1), 1e-9)
    close(fit.linear_predictor, eta, 5e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [1, 7, 8, 9, 33, 40])
def test_fit_from_a_sample_is_the_maximum(family, intercept, p):
    X, y, offset, weights = simulated(family, p)
    with routes.recorded() as taken:
        fit = glm(X, y, family=family, intercept=intercept, offset=offset, weights=weights)
    assert ROUTE in taken
    check(fit, with_ones(X) if intercept else X, y, offset, weights)
    each_close(fit.leverage.sum(), fit.rank)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_takes_the_route(storage):
    X, y, _, _ = simulated("binomial", 10)
    with routes.recorded() as taken:
        fit = glm(STORAGES[storage](X), y)
    assert ROUTE in taken
    check(fit, with_ones(X), y)


def test_samples_of_samples_give_the_same_bits_on_any_threads():
    X, y, _, _ = simulated("binomial", 5, 140_000)
    fits = []
    for count in 1, 3:
        with lsq.threads(count):
            fits.append(glm(X, y))
    np.testing.assert_array_equal(fits[0].table(), fits[1].table())
    check(fits[0], with_ones(X), y)
    share = y.mean()
    each_close(fits[0].null_deviance, -2 * np.log(np.where(y, share, 1 - share)).sum())


def test_nearly_collinear_columns_keep_their_digits():
    X, y, _, _ = simulated("binomial", 20)
    X[:, -2] = X[:, -1] + 1e-4 * X[:, -2]
    with routes.recorded() as taken:
        fit = glm(X, y)
    assert ROUTE in taken
    check(fit, with_ones(X), y)


@pytest.mark.parametrize("family", FAMILIES)
def test_what_the_sample_misses_is_still_found(family):
    X, y, _, _ = simulated(family, 3)
    unseen = np.setdiff1d(np.arange(N), sample_rows(N, 5))
    rare = np.isin(np.arange(N), unseen[:30])
    check(glm(np.column_stack([X, rare]), y, family=family), with_ones(np.c_[X, rare]), y)
    with pytest.raises(InputError, match=r"separation.* by x3,"):
        glm(np.column_stack([X, rare & (y == 0)]), y, family=family)
    X[unseen[5], 0] = 3000
    check(glm(X, y, family=family), with_ones(X), y)
    X[unseen[5], 0] = np.nan
    with pytest.raises(InputError, match=f"row {unseen[5]}, column 'x0'"):
        glm(X, y, family=family)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(120, 6))
def test_awkward_tall_data_give_the_plain_fit(seed, monkeypatch):
    """Heavy tails, rare columns, rare events and uneven weights, where a sample misleads."""
    random = np.random.default_rng(seed)
    X = random.standard_t(random.choice([1, 3, 30]), (9000, 5))
    X[:, 0] = random.random(9000) < random.choice([0.001, 0.01, 0.3])
    family = random.choice(list(FAMILIES))
    eta = np.clip(X @ random.normal(size=5) * random.choice([0.1, 1, 5]), -30, 9)
    mean = FAMILIES[family].mean(eta - random.choice([0, 5]))
    y = random.binomial(1, mean) if family == "binomial" else random.poisson(mean)
    weights = random.lognormal(0, 3, 9000) if seed % 3 == 0 else None

    def outcome():
        try:
            return glm(X, y, family=str(family), weights=weights)
        except InputError as error:
            return str(error)

    fit = outcome()
    monkeypatch.setattr("lsq.solvers.glm.irls.sample_rows", lambda n, n_params: None)
    plain = outcome()
    if isinstance(plain, str):
        assert fit == plain
        assert "predicted perfectly" in plain
    else:
        close(fit.z, plain.z, 1e-8)
        each_close(fit.se, plain.se, 1e-8)
