import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import ElasticNet

import lsq
from support import STORAGES, close, reference_file, regression, storable


def duality_gaps(X, y, path, w=None, f=None, C=None, a=1.0, intercept=True, standardize=True):
    """(primal − dual)/null at each λ, from the definition, with the intercept that was returned."""
    n, p = X.shape
    w, f = np.ones(n) if w is None else w, np.ones(p) if f is None else f
    C = np.empty((n, 0)) if C is None else C
    root, coefs = np.sqrt(w)[:, None], path.coefs.toarray()
    centred = X - intercept * np.average(X, 0, w)
    spread = np.sqrt(np.average(centred**2, 0, w))
    penalized = (f > 0) & (f < np.inf) & (spread > 1e-12)
    assert not coefs[:, ~penalized & (f > 0)].any()
    U = np.hstack([np.ones((n, int(intercept))), C, X[:, f == 0]]) * root
    s, f = spread[penalized] ** standardize, f[penalized]
    Z = centred[:, penalized] * root / s

    def project(v):
        return v - U @ np.linalg.lstsq(U, v)[0]

    target, gaps = project(y * root[:, 0]), []
    for lam, coef, b0, gamma in zip(
        path.lams, coefs, path.intercepts, path.covariate_coefs, strict=True
    ):
        r, b = root[:, 0] * (y - b0 - X @ coef - C @ gamma), coef[penalized] * s
        l1, l2 = lam * a * f, lam * (1 - a) * f
        primal, theta = r @ r + l1 @ np.abs(b) + l2 @ b**2, project(r)
        rho = max(1, np.max(2 * np.abs(Z.T @ theta - l2 * b) / l1, initial=0))
        dual = 2 * theta @ target / rho - (theta @ theta + l2 @ b**2) / rho**2
        gaps.append((primal - dual) / (target @ target))
    return np.array(gaps)


@settings(max_examples=150)
@given(
    st.sampled_from([(400, 12), (60, 40), (30, 200), (45, 5000)]),
    st.sampled_from(list(STORAGES)),
    st.sampled_from([1.0, 0.6, 0.05]),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.integers(0, 50),
)
def test_every_solution_is_optimal(shape, storage, a, switches, seed):
    intercept, standardize, weighted, factored, adjusted = switches
    (X, y), (n, p) = regression(*shape, seed, correlation=seed % 3 * 0.45), shape
    X, w = storable(X, seed), np.linspace(0.1, 5, n) ** weighted
    f = np.append([np.inf, 0], 0.5 + np.arange(p - 2) % 3)[::-1] ** factored
    C = regression(n, 2, seed + 1)[0] if adjusted else None
    y = y + (1000 * C[:, 0] if adjusted else 0)
    options = {"intercept": intercept, "standardize": standardize}
    path = lsq.lasso_path(
        STORAGES[storage](X),
        y,
        l1_ratio=a,
        weights=w,
        penalty_factor=f,
        covariates=C,
        n_lams=15,
        **options,
    )
    assert duality_gaps(X, y, path, w, f, C, a, **options).max() <= 1e-7
    assert path.gaps.max() <= 1e-7
    assert not path.coefs.toarray()[0, f > 0].any()
    assert path.at(path.lams[0] * 0.9999).coef[f > 0].any()


def test_riboflavin():
    data = pd.read_csv(reference_file("riboflavin.csv.gz"))
    path = lsq.lasso_path("y ~ .", data)
    assert len(path.lams) == 100
    assert duality_gaps(data.to_numpy()[:, 1:], data.y.to_numpy(), path).max() < 1e-7


@pytest.mark.parametrize("budget", [0, 3e5, 1e9])
@pytest.mark.parametrize("storage", ["C order", "sparse columns"])
def test_a_small_cache_changes_only_the_time(budget, storage):
    X, y = regression(320, 4500)
    X = X * (np.abs(X) > (2 if "sparse" in storage else 0))
    with lsq.cache_budget(budget):
        path = lsq.lasso_path(STORAGES[storage](X), y, n_lams=12, min_ratio=0.03, l1_ratio=0.5)
    assert path.n_nonzero[-1] > 256
    assert duality_gaps(X, y, path, a=0.5).max() <= 1e-7


def test_a_large_sparse_support_with_covariates():
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 9000), density=0.004, format="csc", rng=random)
    C, y = regression(1500, 2)
    path = lsq.lasso_path(X, y, covariates=C, n_lams=30)
    assert duality_gaps(X.toarray(), y, path, C=C).max() <= 1e-7


@pytest.mark.parametrize("shape", [(3000, 30), (80, 6000), (1100, 700)])
def test_linked_and_duplicated_genotypes(shape):
    random = np.random.default_rng(0)
    flips = random.random((2, *shape)) < np.where(np.arange(shape[1]) % 3, 0.02, 0)
    X = ((np.cumsum(flips, axis=2) + random.integers(2, size=(2, shape[0], 1))) % 2).sum(axis=0)
    X[:, 5], X[:, 7] = 1, 2 - X[:, 8]
    y = X[:, ::10] @ random.standard_normal(X[:, ::10].shape[1]) + random.standard_normal(shape[0])
    path = lsq.lasso_path(X.astype(np.int8), y, min_ratio=1e-4, n_lams=40)
    assert duality_gaps(X, y, path).max() <= 1e-7
    assert path.n_nonzero.max() < shape[0]


@pytest.mark.parametrize("shape", [(200, 8), (30, 70)])
@pytest.mark.parametrize("a", [1.0, 0.3])
def test_scikit_learns_convention(shape, a):
    (X, y), w = regression(*shape), np.linspace(1, 3, shape[0])
    expected = ElasticNet(0.1, l1_ratio=a, tol=1e-14, max_iter=10**6).fit(X, y, w)
    fit = lsq.lasso(X, y, 0.1, l1_ratio=a, weights=w, standardize=False, convention="sklearn")
    close(fit.params, np.append(expected.intercept_, expected.coef_), 1e-8)
    assert fit.support.tolist() == np.flatnonzero(expected.coef_).tolist()


@pytest.mark.parametrize("shape", [(200, 8), (30, 70)])
def test_no_l1_part_is_ridge(shape):
    X, y = regression(*shape)
    fit, expected = lsq.lasso(X, y, 4.0, l1_ratio=0), lsq.ridge(X, y, 4.0)
    close([*fit.params, fit.edf], [*expected.params, expected.edf])
    close(lsq.lasso_path(X, y, l1_ratio=0).coefs.toarray(), lsq.ridge_path(X, y).coefs)


@pytest.mark.parametrize("lam", [0, 1e-14, 1e-9, 1e-7])
@pytest.mark.parametrize("a", [1.0, 0.5])
def test_the_least_squares_limit(lam, a):
    X, y = regression(80, 6)
    close(lsq.lasso(X, y, lam, l1_ratio=a).params, lsq.ols(X, y).params, 1e-7)
    singular, w = np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2]]), np.geomspace(1e5, 1e11, 80)
    close(
        lsq.lasso(singular, y, lam, l1_ratio=a, weights=w).fitted,
        lsq.ols(X, y, weights=w).fitted,
        1e-8,
    )
    X, y = regression(20, 60)
    fit = lsq.lasso(X, y, lam, l1_ratio=a)
    close(fit.fitted, y, 1e-7)
    assert fit.gap <= 1e-7
    if lam > 0:
        close(fit.coef, lsq.lasso(X, y, 1e-5, l1_ratio=a).coef, 1e-5)


@pytest.mark.parametrize("degree", [6, 10])
def test_a_badly_conditioned_polynomial(degree):
    x = np.linspace(1, 3, 100)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.sin(4 * x) + 0.01 * np.cos(97 * x)
    assert duality_gaps(X, y, lsq.lasso_path(X, y, min_ratio=1e-6)).max() <= 1e-7
    close(lsq.lasso(X, y, 0).fitted, lsq.ols(X, y).fitted, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_smooth_curves_whose_columns_are_dependent_to_rounding(seed):
    random = np.random.default_rng(seed)
    peaks = np.exp(-np.square(np.linspace(0, 1, 200)[:, None] - np.linspace(0, 1, 3000)) / 0.002)
    X = random.standard_normal((150, 200)) ** 2 @ peaks
    y = X[:, ::300].sum(axis=1) + 30 * random.standard_normal(150)
    assert duality_gaps(X, y, lsq.lasso_path(X, y, min_ratio=1e-4)).max() <= 1e-7


def test_given_values_in_any_order_are_solved_exactly():
    X, y = regression(40, 300)
    path = lsq.lasso_path(X, y, [1.0, 900, 0.02, 30, 1.0])
    assert path.lams.tolist() == [1.0, 900, 0.02, 30, 1.0]
    assert duality_gaps(X, y, path).max() <= 1e-7
    close(path.at(30).params, lsq.lasso(X, y, 30).params)
    close(path.at(7.7).params, lsq.lasso(X, y, 7.7).params)
    close(path.predict(X)[:, 3], path.at(30).fitted)


def test_a_path_that_stops_says_why():
    X, y = regression(60, 300)
    whole, cut = lsq.lasso_path(X, y), lsq.lasso_path(X, y, max_nonzero=10)
    count = int(np.argmax(whole.n_nonzero > 10))
    assert whole.stop_reason is None
    assert "max_nonzero=10" in cut.stop_reason
    close(cut.coefs.toarray(), whole.coefs[:count].toarray())
    assert len(lsq.lasso_cv(X, y, max_nonzero=10).mse) == count
    with pytest.raises(ValueError, match="no λ was solved"):
        lsq.lasso_path(X, y, [0.1], max_nonzero=2)
    with pytest.raises(ValueError, match="tol"):
        lsq.lasso(X, y, 1, tol=1e-30)


def test_degrees_of_freedom_are_the_divergence():
    X, y = regression(25, 40)
    for a in (1.0, 0.5):
        fit = lsq.lasso(X, y, 8.0, l1_ratio=a)
        moved = [lsq.lasso(X, y + 1e-6 * e, 8.0, l1_ratio=a).fitted @ e for e in np.eye(25)]
        close(fit.edf, (moved - fit.fitted).sum() / 1e-6, 1e-6)
        close(lsq.lasso_path(X, y, [8.0], l1_ratio=a).edf, [fit.edf])
    assert not hasattr(fit, "p")
    assert "Pr(" not in fit.summary()
