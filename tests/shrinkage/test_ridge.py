import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

import lsq
from support import STORAGES, close, reference_file, regression, storable, with_ones

SHAPES = [(300, 6), (2500, 40), (50, 30), (25, 25), (20, 90)]


def scales(X, w, intercept=True):
    return np.sqrt(np.average((X - intercept * np.average(X, 0, w)) ** 2, 0, w))


def hat_rows(A, w, penalties):
    """The matrix that takes y to the parameters."""
    augmented = np.vstack([A * np.sqrt(w)[:, None], np.diag(np.sqrt(penalties))])
    return np.linalg.pinv(augmented, rcond=1e-13)[:, : len(w)] * np.sqrt(w)


@given(
    st.sampled_from(SHAPES),
    st.sampled_from(list(STORAGES)),
    st.lists(st.booleans(), min_size=5, max_size=5),
)
def test_against_the_closed_form(shape, storage, switches):
    intercept, standardize, weighted, factored, adjusted = switches
    (X, y), (n, p) = regression(*shape), shape
    X, w = storable(X + 1), np.linspace(0.3, 3, n) ** weighted
    X[0] += 1
    C, f = regression(n, 2, seed=1)[0][:, : 2 * adjusted], (np.arange(p, 0, -1) % 7 / 2) ** factored
    A = np.hstack([np.ones((n, int(intercept))), C, X])
    options = {
        "intercept": intercept,
        "standardize": standardize,
        "weights": w,
        "penalty_factor": f,
    }
    options["covariates"] = C if adjusted else None
    given_x = STORAGES[storage](X)
    path = lsq.ridge_path(given_x, y, [0.3, 40], **options)
    for k, lam in enumerate(path.lams):
        penalties = np.append(
            np.zeros(A.shape[1] - p), lam * f * scales(X, w, intercept) ** (2 * standardize)
        )
        rows = hat_rows(A, w, penalties)
        close(path.coefs[k], (rows @ y)[-p:], 1e-9)
        close(path.predict(given_x, covariates=options["covariates"])[:, k], A @ rows @ y, 1e-9)
        for fit in (lsq.ridge(given_x, y, lam, **options), path.at(lam)):
            close(np.r_[[fit.intercept] * intercept, fit.covariate_coef, fit.coef], rows @ y, 1e-9)
            close(fit.fitted, A @ rows @ y, 1e-9)
            close([fit.edf, path.edf[k]], [np.trace(rows @ A)] * 2, 1e-9)
        truth, shown = np.cos(np.arange(A.shape[1])), np.r_[[0] * intercept, -p:0].astype(int)
        table = fit.bias_variance(truth[shown], 2.0)
        close(table.bias, (rows @ A @ truth - truth)[shown], 1e-8)
        close(table.variance, 2 * (rows**2 / w).sum(axis=1)[shown], 1e-8)


def test_riboflavin_equals_the_closed_form():
    data = pd.read_csv(reference_file("riboflavin.csv.gz"))
    X, y = data.drop(columns="y"), data.y - data.y.mean()
    Z = ((X - X.mean()) / X.std(ddof=0)).to_numpy()
    for lam in (1e-3, 1, 1e4):
        expected = Z.T @ np.linalg.solve(Z @ Z.T + lam * np.eye(71), y) / X.std(ddof=0)
        close(lsq.ridge(X, data.y, lam).coef, expected)


@pytest.mark.parametrize("shape", [*SHAPES, (30, 80_000), (6000, 400)])
@pytest.mark.parametrize("lam", [0, 1e-14])
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_the_least_squares_limit_of_a_singular_design(shape, lam, store):
    X, y = regression(*shape)
    X[:, 1], X[:, 2], X[-1] = X[:, 0], X[:, 3] - 2 * X[:, 4] + 5, X[0]
    X[-1, 2] = X[0, 2]
    w = np.geomspace(1e5, 1e11, len(y))
    A = (X - np.average(X, 0, w)) / scales(X, w) * np.sqrt(w)[:, None]
    expected = np.linalg.lstsq(A, (y - np.average(y, 0, w)) * np.sqrt(w), 1e-11)[0] / scales(X, w)
    close(lsq.ridge(store(X), y, lam, weights=w).coef, expected, 1e-8)


@pytest.mark.parametrize("shape", [(60, 5), (9, 7), (6, 12)])
@pytest.mark.parametrize("lam", [1e-12, 1.0])
def test_columns_in_very_different_units_against_mpmath(shape, lam):
    X, y = regression(*shape)
    X[:, :3] *= [1e12, 1e-6, 1e120]
    with mpmath.workdps(400):
        A, K = mpmath.matrix(with_ones(X)), mpmath.diag([0] + [lam] * shape[1])
        exact = np.array(
            mpmath.lu_solve(A.T * A + K, A.T * mpmath.matrix(y)).tolist(), float
        ).ravel()
    for fit in (
        lsq.ridge(X, y, lam, standardize=False),
        lsq.ridge_path(X, y, standardize=False).at(lam),
    ):
        close(fit.coef * X.std(axis=0), exact[1:] * X.std(axis=0), 1e-9)


def refit_errors(X, y, w, lam, groups):
    A, errors = with_ones(X), np.empty(len(y))
    for g in np.unique(groups):
        rows = hat_rows(A, w * (groups != g), np.append(0, lam * scales(X, w) ** 2))
        errors[groups == g] = (y - A @ rows @ y)[groups == g]
    return errors**2


@pytest.mark.parametrize("shape", [(90, 4), (30, 20), (21, 20), (15, 60)])
@pytest.mark.parametrize("dtype", [np.int8, float])
def test_closed_form_deletion_equals_refits(shape, dtype):
    X, y = regression(*shape)
    X, n = np.round(3 * X), len(y)
    w, lams = np.linspace(1, 4, n), [5.0, 1e-6, 300.0]
    for groups in (np.arange(n), np.arange(n) % 7):
        cv = lsq.ridge_cv(
            X.astype(dtype), y, lams, weights=w, groups=groups if groups[-1] < 7 else None
        )
        weights = np.bincount(groups, w)
        by_fold = np.array(
            [np.bincount(groups, w * refit_errors(X, y, w, lam, groups)) / weights for lam in lams]
        )
        mse = np.average(by_fold, 1, weights)
        close(cv.mse, mse, 1e-7)
        close(
            cv.mse_se**2, np.average((by_fold.T - mse) ** 2, 0, weights) / (len(weights) - 1), 1e-7
        )
    fits = [lsq.ridge(X, y, lam, weights=w) for lam in lams[::2]]
    expected = [np.average(fit.residuals**2, 0, w) / (1 - fit.edf / n) ** 2 for fit in fits]
    close(lsq.ridge_cv(X, y, lams[::2], weights=w, folds="gcv").mse, expected)


def test_leave_one_out_of_an_interpolating_fit():
    X, y = regression(12, 40)
    close(
        lsq.ridge_cv(X, y, [0.0]).mse,
        [refit_errors(X, y, np.ones(12), 1e-9, np.arange(12)).mean()],
        1e-7,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_many_responses(shape):
    X, y = regression(*shape)
    Y, lams = np.column_stack([y, y[::-1], 3 * X[:, 0] + np.sin(y)]), [10.0, 1.0]
    close(lsq.ridge(X, Y, 1.0).params, [lsq.ridge(X, y, 1.0).params for y in Y.T])
    close(lsq.ridge(X, Y, 1.0).predict(X), lsq.ridge(X, Y, 1.0).fitted)
    close(lsq.ridge_path(X, Y, lams).coefs[:, 1], lsq.ridge_path(X, Y[:, 1], lams).coefs)
    close(
        lsq.ridge_path(X, Y, lams).predict(X)[:, :, 2], lsq.ridge_path(X, Y[:, 2], lams).predict(X)
    )
    for folds in ("loo", 4):
        each = [lsq.ridge_cv(X, y, lams, folds=folds).mse for y in Y.T]
        close(lsq.ridge_cv(X, Y, lams, folds=folds).mse, np.mean(each, axis=0))
    assert "y2" in lsq.ridge(X, Y, 1.0).summary()


@pytest.mark.parametrize("shape", [(900, 300), (300, 900), (3300, 3100), (3100, 3300)])
def test_very_sparse_input(shape):
    random = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.005, format="lil", rng=random)
    X[:, 0] = 1e8 + random.standard_normal(shape[0])
    y, w = random.standard_normal(shape[0]), random.uniform(1, 2, shape[0])
    close(
        lsq.ridge(X.tocsr(), y, 200.0, weights=w).coef,
        lsq.ridge(X.toarray(), y, 200.0, weights=w).coef,
        1e-9,
    )


def test_scikit_learns_convention():
    (X, y), w = regression(40, 9), np.linspace(1, 2, 40)
    fit = lsq.ridge(X, y, 2.5, weights=w, standardize=False, convention="sklearn")
    close(fit.coef, Ridge(2.5).fit(X, y, w).coef_)


def test_the_exact_mse_on_the_prostate_design():
    data = lsq.datasets.prostate()
    truth = lsq.ols("lpsa ~ .", data)
    path = lsq.ridge_path("lpsa ~ .", data, np.linspace(0, 5, 26))
    mse = [
        path.at(lam).bias_variance(truth.params, truth.sigma2).mse["lcavol"] for lam in path.lams
    ]
    assert np.round([truth.params[1], mse[0], min(mse)], 4).tolist() == [0.5643, 0.0077, 0.0074]


def test_later_work_refuses_a_changed_x():
    X, y = regression(20, 50)
    cv = lsq.ridge_cv(X, y)
    close(pickle.loads(pickle.dumps(cv)).path.coefs, lsq.ridge_path(X, y, cv.lams).coefs)
    X[3, 33] += 0.01
    for call in (lambda: cv.path.at(1.0), lambda: cv.path.coefs):
        with pytest.raises(ValueError, match="X was changed"):
            call()


@pytest.mark.parametrize("shape", [(101, 100), (100, 101), (400, 90), (90, 400), (2000, 90)])
@pytest.mark.parametrize("correlation", [0, 0.99999])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_path_by_each_decomposition(shape, correlation, store):
    X, y = regression(*shape, correlation=correlation)
    X *= regression(shape[0], 1, seed=1)[0] > 1.2 if store is sparse.csr_array else 1
    X[:, 3] = 0
    lams = [1e-3, 10]
    expected = [hat_rows(with_ones(X), y * 0 + 1, [0] + [lam] * shape[1]) @ y for lam in lams]
    path = lsq.ridge_path(store(X), y, lams, standardize=False)
    close(path.coefs, np.array(expected)[:, 1:], 1e-8)
    close(lsq.ridge(store(X), y, lams[0], standardize=False).params, expected[0], 1e-8)


@pytest.mark.parametrize("shape", [(4000, 20), (90, 30), (30, 50)])
def test_more_responses_than_columns(shape):
    X, Y = regression(*shape)[0], regression(shape[0], 600, seed=1)[0]
    w, lams = np.linspace(0.5, 2, len(X)), [0.1, 30]
    for exact in (False, True):
        Y[:, 0], Y[:, 1] = 5, X[:, 0] * 1e9 + (not exact) * 1e9 * Y[:, 2]
        expected = hat_rows(with_ones(X), w, [0] + [lams[0]] * shape[1]) @ Y
        fit = lsq.ridge(X, Y, lams[0], weights=w, standardize=False)
        close(fit.params / np.abs(Y).max(0)[:, None], (expected / np.abs(Y).max(0)).T)
    Y = Y[:, 2:62]
    for options in ({}, {"folds": 3}, {"groups": np.arange(len(X)) % 10}):
        alone = [lsq.ridge_cv(X, y, lams, weights=w, **options).mse for y in Y.T]
        close(lsq.ridge_cv(X, Y, lams, weights=w, **options).mse, np.mean(alone, axis=0))
