"""The solvers of generalised linear models, against their definitions."""

import numpy as np
import pytest
from scipy.optimize import linprog

import lsq
from lsq.matrix.storage import DenseStorage
from lsq.runtime import routes
from lsq.solvers.glm.families import BINOMIAL, POISSON
from lsq.solvers.glm.firth import firth
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.separation import Separation
from support import close, search_seeds


def small_problem(seed):
    """Few rows of small whole numbers, so that ties and separation are both common."""
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 6)
    n = rng.integers(p + 3, 12 * p)
    X = rng.integers(-3, 4, (n, p)).astype(float)
    X[:, rng.random(p) < 0.4] = rng.random((n, 1)) < 0.2
    offset = rng.normal(size=n) if seed % 3 == 0 else None
    weights = rng.integers(1, 9, n).astype(float) if seed % 5 == 0 else None
    eta = X @ rng.normal(size=p) * rng.choice([0.3, 1, 2])
    if seed % 2:
        family, y = POISSON, rng.poisson(np.exp(np.minimum(eta - 1, 12))).astype(float)
    else:
        family, y = BINOMIAL, (rng.logistic(size=n) < eta).astype(float)
    y[:2] = 0, 1
    return X, y, family, weights, offset


def is_separated(X, sides):
    """By one linear program on all rows, which is exact for small whole numbers."""
    A = np.column_stack([np.ones(len(X)), X])
    signed = A * sides[:, None]
    inner = A * (sides == 0)[:, None]
    zeros = np.zeros(len(A))
    return linprog(-signed.sum(axis=0), -signed, zeros, inner, zeros, (-1, 1)).fun < -1e-6


def score(X, y, family, weights, offset, params, penalized):
    A = np.column_stack([np.ones(len(X)), X])[:, ~np.isnan(params)]
    eta = A @ params[~np.isnan(params)] + (0 if offset is None else offset)
    weights = np.ones(len(y)) if weights is None else weights
    mean = np.exp(eta) if family is POISSON else np.exp(-np.logaddexp(0, -eta))
    residuals = weights * (y - mean)
    if penalized:
        variance = mean if family is POISSON else mean * (1 - mean)
        leverage = np.square(np.linalg.qr(A * np.sqrt(weights * variance)[:, None])[0]).sum(axis=1)
        residuals += leverage * (0.5 if family is POISSON else 0.5 - mean)
    return np.abs(A.T @ residuals).max() / (weights @ y)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(1500, 60))
def test_fit_is_stationary_or_refused_exactly_when_separated(seed):
    X, y, family, weights, offset = problem = small_problem(seed)
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-8, 9, X.shape[1])
    rescaled = DenseStorage((X + rng.choice([0, 1000])) * units)
    if is_separated(X, family.sides(y)):
        with pytest.raises(Separation):
            irls(rescaled, y, family, True, weights, offset)
    else:
        fit = irls(DenseStorage(X), y, family, True, weights, offset)
        assert score(*problem, fit.params, False) < 1e-11
        other = irls(rescaled, y, family, True, weights, offset)
        np.testing.assert_allclose(other.eta, fit.eta, rtol=1e-7, atol=1e-7)
    penalized = firth(DenseStorage(X), y, family, True, weights, offset)
    assert score(*problem, penalized.params, True) < 1e-10


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_data_close_to_separation_are_fitted(overlap):
    x = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3])
    y = np.repeat([0.0, 1.0], 4)
    slope = irls(DenseStorage(x[:, None]), y, BINOMIAL).params[1]
    outer = (x[5:] / (1 + np.exp(slope * x[5:]))).sum()
    assert outer == pytest.approx(overlap / (1 + np.exp(-slope * overlap)), rel=1e-6)


@pytest.mark.parametrize("far", [1e4, 1e10, 1e15])
def test_a_far_row_on_its_own_side_changes_nothing(far):
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    y = (rng.logistic(size=50) < 2 * x).astype(float)
    plain = irls(DenseStorage(x[:, None]), y, BINOMIAL)
    with_far = irls(DenseStorage(np.append(x, far)[:, None]), np.append(y, 1), BINOMIAL)
    np.testing.assert_allclose(with_far.params, plain.params, rtol=1e-9)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    x = np.repeat([0.0, 1.0], [10, 4])[:, None]
    y = np.repeat([0.0, 1.0], [7, 7])
    slope = firth(DenseStorage(x), y, BINOMIAL).params[1]
    assert slope == pytest.approx(np.log(4.5 / 0.5 * 7.5 / 3.5), rel=1e-12)


def test_firth_leaves_a_saddle_that_symmetry_leads_it_to():
    X, y, family, _, _ = small_problem(752)
    A = np.column_stack([np.ones(len(X)), X])

    def criterion(params):
        eta = A @ params
        information = A.T @ (A * family.variance(eta)[:, None])
        return family.deviance(y, eta) - np.linalg.slogdet(information)[1]

    params = firth(DenseStorage(X), y, family).params
    nearby = params + 0.01 * np.random.default_rng(0).normal(size=(500, 3))
    assert criterion(params) < min(map(criterion, nearby))


@pytest.mark.parametrize("by_firth", [False, True])
@pytest.mark.parametrize("n", [1500, 12_000])
def test_columns_within_rounding_of_collinear_fit_as_their_orthogonal_basis(n, by_firth):
    """Rows are smooth curves, as spectra are. Their columns' triangle has no accurate inverse."""
    random = np.random.default_rng(0)
    peaks = np.exp(-np.square(np.linspace(0, 1, 60)[:, None] - np.linspace(0, 1, 70)) / 0.008)
    X = random.standard_normal((n, 60)) ** 2 @ peaks
    y = random.logistic(size=n) < (X[:, 5] - X[:, 50]) / 4
    with routes.recorded() as taken:
        fit = lsq.glm(X, y, firth=by_firth)
    assert "glm on orthonormal columns" in taken
    assert "separation searched" not in taken
    kept = ~np.isnan(fit.coef)
    # Gram and Schmidt's method in long double keeps the span.
    Q = (X[:, kept] - X[0, kept].astype(np.longdouble)).T
    for j in range(len(Q)):
        for _ in range(2):
            Q[j] -= Q[j].mean() + (Q[:j] @ Q[j]) @ Q[:j]
        Q[j] /= np.linalg.norm(Q[j])
    plain = lsq.glm(Q.T.astype(float), y, firth=by_firth)
    digits = np.finfo(np.longdouble).eps * 1e14
    close(fit.linear_predictor, plain.linear_predictor, digits)
    close(fit.predict(X), plain.fitted, 1e-2)
