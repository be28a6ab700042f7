"""The lasso on long columns of genotypes, which stay packed, against the same data as a matrix."""

import numpy as np
import pytest

import lsq
from lsq.runtime import routes
from support import close, search_seeds

PACKED = "lasso: packed working set"


def cohort(n, p, seed=0, missing=0.01):
    found = lsq.datasets.simulate_cohort(n, p, chromosomes=2, missing=missing, seed=seed)
    return found.genotypes.to_numpy(), np.array(found.traits.trait), np.array(found.covariates)


def imputed(calls, weights):
    observed = ~np.isnan(calls)
    means = weights @ np.nan_to_num(calls) / np.maximum(weights @ observed, 1e-300)
    return np.where(observed, calls, means)


def test_every_solution_is_optimal_at_any_thread_count():
    calls, y, _ = cohort(2100, 4500)
    G = lsq.Genotypes.from_numpy(calls)
    options = {"convention": "sklearn", "min_ratio": 0.1, "n_lams": 12}
    with routes.recorded() as taken, lsq.threads(1):
        path = lsq.lasso_path(G, y, **options)
    assert PACKED in taken
    assert path.n_nonzero[-1] > 200
    X = imputed(calls, np.ones(len(y)))
    scales = X.std(axis=0)
    Z = (X - X.mean(axis=0)) / np.where(scales > 0, scales, 1)
    centered = y - y.mean()
    for lam, b in zip(len(y) * path.lams, path.coefs.toarray() * scales, strict=True):
        r = centered - Z @ b
        dual = r / max(1, np.abs(Z.T @ r).max() / lam)
        gap = r @ r + 2 * lam * np.abs(b).sum() - (2 * dual @ centered - dual @ dual)
        assert gap <= 1e-7 * (centered @ centered)
    with lsq.threads(3):
        assert (lsq.lasso_path(G, y, **options).coefs != path.coefs).nnz == 0


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_folds_equal_separate_fits_with_their_own_means(family):
    calls, y, C = cohort(2100, 1100, missing=0.05)
    y = 1.0 * (y > 0.5) if family == "binomial" else y
    options = {"family": family, "convention": "glmnet", "tol": 1e-11}
    lams = [0.05, 0.03, 0.02]
    with routes.recorded() as taken:
        G = lsq.Genotypes.from_numpy(calls)
        cv = lsq.lasso_cv(G, y, lams, folds=3, covariates=C, **options)
    assert PACKED in taken
    test = cv.folds == 1
    X = imputed(calls, 1.0 * ~test)
    path = lsq.lasso_path(X[~test], y[~test], lams, covariates=C[~test], **options)
    mean = path.predict(X[test], covariates=C[test])
    errors = np.square(y[test, None] - mean)
    if family == "binomial":
        errors = -2 * np.log(np.where(y[test, None] > 0, mean, 1 - mean))
    close(cv.fold_deviance[1], errors.mean(axis=0), 1e-7)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(60, 4))
def test_hard_cohorts_give_the_fit_of_the_matrix(seed):
    random = np.random.default_rng(seed)

    def sometimes(share=0.3):
        return bool(random.random() < share)

    n, p = random.integers(2048, 2400), 1250
    file_rows = n * random.choice([1, 1.1, 2.2])
    calls, y, C = cohort(int(file_rows), p, seed, missing=random.choice([0, 0.005, 0.2]))
    calls[:, 10:14] = calls[:, [9]]  # duplicates
    calls[:3, 12] = 1
    calls[:, 20:24] = 0  # constant columns, and singletons
    calls[5:7, 22:24] = np.eye(2)
    calls[: n // 2, 30] = np.nan
    calls[:, 31] = np.nan_to_num(calls[:, 31])
    C[:, 2] = calls[:, 31]  # a covariate that explains a column
    y = (
        y
        + 2 * np.nan_to_num(calls[:, 9]) * sometimes()
        + 30 * (np.arange(len(y)) == 5) * sometimes()
    )
    if sometimes():  # neighbours are then not correlated
        calls = calls[:, random.permutation(p)]
    rows = random.permutation(len(y))[:n]
    family = random.choice(["gaussian", "gaussian", "binomial", "poisson"])
    counts = random.poisson(np.exp(np.clip(y, -3, 3)))
    y = {"gaussian": y, "binomial": 1.0 * (y > np.quantile(y, 0.8)), "poisson": counts}[family][
        rows
    ]
    weights = np.exp(random.choice([0, 0, 1, 3]) * random.standard_normal(n))
    options = {
        "family": str(family),
        "weights": weights,
        "covariates": C[rows] if sometimes(0.5) else None,
        "intercept": not sometimes(),
        "standardize": not sometimes(),
        "positive": sometimes(),
        "l1_ratio": random.choice([1, 1, 0.5]),
        "penalty_factor": random.uniform(0.5, 2, p) if sometimes() else None,
        "tol": random.choice([1e-7, 1e-12]),
        "convention": "glmnet",
    }
    X = imputed(calls[rows], weights)
    expected = lsq.lasso_path(X, y, n_lams=8, min_ratio=0.03, **options)
    with routes.recorded() as taken:
        found = lsq.lasso_path(lsq.Genotypes.from_numpy(calls)[rows], y, expected.lams, **options)
    assert PACKED in taken
    new = {"covariates": options["covariates"], "scale": "link"}
    differences = found.predict(X, **new) - expected.predict(X, **new)
    scale = np.std(expected.predict(X, **new)[:, -1]) + np.std(y)
    rms = np.sqrt(np.average(differences**2, axis=0, weights=weights))
    assert rms.max() < 10 * np.sqrt(options["tol"]) * scale


@pytest.mark.parametrize("search", [lsq.lasso_cv, lsq.ridge_cv])
@pytest.mark.parametrize("intercept", [True, False])
def test_tall_folds_from_the_integer_gram_matrix_equal_separate_fits(search, intercept):
    calls, y, C = cohort(600, 48, missing=0.02)
    calls[:, 3] = calls[:, 2]
    calls[:, 4] = 1
    calls[:, 5] = np.arange(600) == 7  # constant in one fold
    calls[:, 6] = C[:, 1] = np.nan_to_num(calls[:, 6])
    y = y + 1e6 * intercept
    C = C[:, :3]
    options = {"convention": "sklearn", "intercept": intercept}
    if search is lsq.lasso_cv:
        options["tol"] = 1e-12
    with routes.recorded() as taken:
        G = lsq.Genotypes.from_numpy(calls)
        cv = search(G, y, [0.1, 0.01], folds=3, covariates=C, **options)
    assert taken.count("factor: integer Gram matrix") == 3
    whole = lsq.lasso_path if search is lsq.lasso_cv else lsq.ridge_path
    for fold in range(3):
        test = cv.folds == fold
        X = imputed(calls, 1.0 * ~test)
        path = whole(X[~test], y[~test], cv.lams, covariates=C[~test], **options)
        errors = y[test, None] - path.predict(X[test], covariates=C[test])
        close(cv.fold_mse[fold], np.square(errors).mean(axis=0), 1e-8)


@pytest.mark.parametrize("search", [lsq.lasso_cv, lsq.ridge_cv])
def test_the_full_fit_from_the_integer_gram_matrix_equals_that_of_the_matrix(search):
    calls, y, C = cohort(900, 104, missing=0.02)
    calls[:, 4] = 1
    with routes.recorded() as taken:
        cv = search(lsq.Genotypes.from_numpy(calls), y, [30, 3, 0], folds=3, covariates=C)
    assert taken.count("factor: integer Gram matrix") == 4
    X = imputed(calls, np.ones(len(y)))
    whole = lsq.lasso_path if search is lsq.lasso_cv else lsq.ridge_path
    path = whole(X, y, cv.lams, covariates=C)
    close(cv.path.predict(X, covariates=C), path.predict(X, covariates=C), 1e-9)
    close(cv.fit.edf, path.at(cv.lam_min).edf, 1e-9)
