import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, sparse, stats

import lsq
from support import close, each_close, regression, with_ones

SHAPES = [(80, 6), (20, 15), (15, 40)]


def roughness(p):
    differences = np.diff(np.eye(p), 2, axis=0)
    return differences.T @ differences


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_given_penalty_against_the_closed_form(shape, intercept):
    (X, y), K, w = regression(*shape), roughness(shape[1]), np.linspace(1, 2, shape[0])
    A, full = (with_ones(X), linalg.block_diag(0, K)) if intercept else (X, K)
    information = A.T * w @ A
    inverse = np.linalg.inv(information + 3 * full)
    for penalty in (K, sparse.csr_array(K)):
        fit = lsq.penalized(X, y, penalty=penalty, lam=3, weights=w, intercept=intercept)
        close(fit.params, inverse @ A.T @ (w * y))
    close([fit.fitted, fit.predict(X)], [A @ fit.params] * 2)
    close(fit.edf, np.trace(inverse @ information))
    close(fit.cov, inverse * (w @ fit.residuals**2) / (len(y) - fit.edf))
    close(fit.predict_interval(X, kind="confidence").se ** 2, (A @ fit.cov @ A.T).diagonal())
    close(fit.posterior(sigma2=2).cov, 2 * inverse)
    truth = np.cos(np.arange(A.shape[1]))
    table = fit.bias_variance(truth, 2)
    close(
        [table.bias, table.variance],
        [-3 * inverse @ full @ truth, 2 * (inverse @ information @ inverse).diagonal()],
    )


def test_a_labelled_penalty_is_matched_by_name():
    X, y = regression(30, 4)
    frame, K = pd.DataFrame(X, columns=list("abcd")), np.diag([0, 1, 1e-13, 9.0])
    labelled = pd.DataFrame(K, frame.columns, frame.columns).iloc[::-1, [1, 0, 3, 2]]
    expected = lsq.ridge(X, y, 1e12, standardize=False, penalty_factor=K.diagonal())
    close(lsq.penalized(frame, y, penalty=labelled, lam=1e12).params, expected.params)
    with pytest.raises(ValueError, match="semi-definite"):
        lsq.penalized(X, y, penalty=np.ones((4, 4)) - 0.5 * np.eye(4))


@pytest.mark.parametrize("shape", [(80, 12), (30, 40)])
def test_the_chosen_lambda_minimises_its_criterion(shape):
    (X, noise), (n, p) = regression(*shape), shape
    y, K = X @ np.sin(np.linspace(0, 6, p)) + 2 * np.sin(1e3 * noise), roughness(p)
    A, full = with_ones(X), linalg.block_diag(0, K)

    def criteria(log_lam):
        matrix = A.T @ A + np.exp(log_lam) * full
        hat = A @ np.linalg.solve(matrix, A.T)
        misfit, determinant = y @ (y - hat @ y), np.linalg.slogdet(matrix)[1] - (p - 2) * log_lam
        gcv = np.square(y - hat @ y).sum() / (n - np.trace(hat)) ** 2
        return (n - 3) * np.log(misfit) + determinant, gcv, misfit / 2 + determinant

    chosen = [lsq.penalized(X, y, penalty=K, lam=method).lam for method in ("reml", "gcv")]
    for k, lam in enumerate([*chosen, lsq.bayes(X, y, penalty=K, sigma2=2).lam]):
        best = optimize.minimize_scalar(
            lambda v, k=k: criteria(v)[k], bounds=(-3, 12), options={"xatol": 1e-8}
        )
        each_close(lam, np.exp(best.x), 1e-4)


@pytest.mark.parametrize("shape", [(300, 6), *SHAPES])
@pytest.mark.parametrize("sigma2", [None, 2.0])
def test_the_ridge_posterior_against_the_definition(shape, sigma2):
    (X, y), (n, p) = regression(*shape), shape
    X, C, f = X + 5, regression(n, 1, seed=1)[0], np.append(0, np.linspace(1, 2, p - 1))
    A, shown = np.column_stack([np.ones(n), C, X]), np.r_[0, 2 : p + 2]
    inverse = np.linalg.inv(A.T @ A + np.diag([0, 0, *(4 * f * X.var(axis=0))]))
    mean, df = inverse @ A.T @ y, np.inf if sigma2 else n - 3
    scale = sigma2 or y @ (y - A @ mean) / df
    cov = inverse[np.ix_(shown, shown)] * scale / (1 - 2 / df)

    posterior = lsq.ridge(X, y, 4, covariates=C, penalty_factor=f).posterior(sigma2=sigma2)
    close(posterior.mean, mean[shown], 1e-8)
    close(posterior.cov, cov, 1e-8)
    each_close(posterior.sd, np.sqrt(cov.diagonal()), 1e-8)
    close(
        posterior.interval(level=0.9).T,
        stats.t.interval(0.9, df, mean, np.sqrt(scale * inverse.diagonal()))
        @ np.eye(p + 2)[:, shown],
        1e-8,
    )
    new = A[:4] + np.append(0, np.linspace(-1, 1, p + 1))
    band = posterior.predict_interval(new[:, 2:], covariates=new[:, 1])
    spread = np.sqrt(scale * (1 + (new @ inverse @ new.T).diagonal()))
    close([band.lower, band.upper], stats.t.interval(0.95, df, new @ mean, spread), 1e-8)
    draws = posterior.sample(30_000, seed=1)
    close(np.cov((draws / posterior.sd).T), cov / np.outer(posterior.sd, posterior.sd), 0.05)
    assert np.array_equal(posterior.sample(3, seed=5), posterior.sample(3, seed=5))


def test_a_flat_prior_gives_the_classical_intervals():
    X, y = regression(20, 3)
    fit = lsq.ols(X, y)
    for posterior in (fit.posterior(), lsq.bayes(X, y, lam=0)):
        close(posterior.interval(), fit.confint())
        close(posterior.predict_interval(X), fit.predict_interval(X))


def test_a_wide_posterior_forms_no_square_matrix():
    X, y = regression(40, 60_000)
    tracemalloc.start()
    posterior = lsq.bayes(X, y)
    results = posterior.sd, posterior.sample(20), posterior.predict_interval(X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes
    assert all(np.isfinite(np.asarray(result)).all() for result in results)


@pytest.mark.parametrize(
    "model", [lsq.bayes, lsq.spline, lambda x, y: lsq.penalized(x, y, penalty=1)]
)
def test_intervals_are_narrowest_near_the_data(model):
    x = np.linspace(80, 100, 40)
    result = model(x, 3 + 0.5 * x + np.sin(50 * x))
    band = result.predict_interval([0, 70, 90, 110], kind="confidence")
    assert band.se[0] > band.se[1] > band.se[2] < band.se[3]
    assert band.se[2] >= 0.999 * np.sqrt(result.sigma2 / 40)


def test_a_weak_prior_keeps_the_digits_of_intervals_at_the_data():
    X, y = regression(20, 60)
    posterior = lsq.bayes(X, y, lam=1e-10, sigma2=1, standardize=False, intercept=False)
    close(posterior.predict_interval(X).se, np.ones(20), 1e-8)
