import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import lars_path

import lsq
from support import close, oracle, public_data, regression

FAMILIES = {"lasso": (lsq.lasso, lsq.lasso_cv), "ridge": (lsq.ridge, lsq.ridge_cv)}
SHAPES = [(900, 8), (100, 10), (40, 30), (30, 5000)]


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_folds_equal_separate_fits(family, shape, store):
    fit, cross_validate = family
    (X, y), n = regression(*shape), shape[0]
    C, w, labels, lams = (
        regression(n, 2, 1)[0],
        np.linspace(1, 3, n),
        np.arange(n) % 4,
        [3.0, 60.0, 20.0],
    )
    X[:, 6], X[:, 7] = 0.3 * (labels == 1) + 0.1, X[:, 0]  # constant in one fold, and a duplicate
    X[0, 1] = 1e5  # an outlier that must not reach the folds that hold it out
    cv = cross_validate(
        store(X), y, lams, folds=np.array(list("abcd"))[labels], weights=w, covariates=C
    )
    by_fold = np.empty((4, 3))
    for k, j in np.ndindex(4, 3):
        train, test = labels != k, labels == k
        model = fit(
            X[train],
            y[train],
            lams[j] * w[train].sum() / w.sum(),
            weights=w[train],
            covariates=C[train],
        )
        by_fold[k, j] = np.average(
            (y[test] - model.predict(X[test], covariates=C[test])) ** 2, 0, w[test]
        )
    weights = np.bincount(labels, w)
    mse = np.average(by_fold, 0, weights)
    close(cv.mse, mse, 1e-7)
    close(cv.mse_se, np.sqrt(np.average((by_fold - mse) ** 2, 0, weights) / 3), 1e-7)
    assert cv.lam_min == lams[np.argmin(mse)]
    close(cv.predict(X, covariates=C), fit(X, y, cv.lam_min, weights=w, covariates=C).fitted, 1e-8)
    with pytest.raises(ValueError, match="had covariates"):
        cv.predict(X)


@pytest.mark.parametrize("r", oracle("glmnet"), ids=lambda r: f"{r['set']} {r['options']}")
def test_against_glmnet(r):
    if r["set"] == "tall":
        table = public_data("MASS::Boston").to_numpy()
        X, y = table[:, :-1], table[:, -1]
    else:
        table = public_data("ISLR::NCI60").iloc[:, :201].to_numpy()
        X, y = table[:, 1:], table[:, 0]
    given, numbers = dict(r["options"]), np.arange(1, len(y) + 1)
    options = {"convention": "glmnet", "l1_ratio": given.pop("alpha", 1)}
    if given.pop("weighted", False):
        options["weights"] = 1 + numbers % 4
    if given.pop("factors", False):
        options["penalty_factor"] = np.append([0, np.inf], 1 + np.arange(1, X.shape[1] - 1) % 3)
    cv = lsq.lasso_cv(X, y, r["lams"], folds=numbers % 5, **options, **given)
    close(np.column_stack([cv.path.intercepts, cv.path.coefs.toarray()]), r["params"], 1e-6)
    close([cv.mse, cv.mse_se], [r["mse"], r["mse_se"]], 1e-6)
    close([cv.lam_min, cv.lam_1se], r["chosen"])
    if options["l1_ratio"] > 0:
        close(lsq.lasso_path(X, y, n_lams=1, **options, **given).lams, [r["lam_max"]], 1e-6)
    else:
        close(
            lsq.ridge_cv(X, y, r["lams"], folds=numbers % 5, convention="glmnet").mse,
            r["mse"],
            1e-6,
        )


def test_batches_of_folds_change_nothing():
    X, y = regression(40, 300)
    with lsq.cache_budget(3e5):
        batched = lsq.lasso_cv(X, y, n_lams=20, folds=7)
    close(batched.mse, lsq.lasso_cv(X, y, n_lams=20, folds=7).mse)


def test_groups_stay_together_and_remove_the_optimism(family):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 5)
    X = random.standard_normal((30, 200))[groups] + 0.2 * random.standard_normal((150, 200))
    y = random.standard_normal(30)[groups] + 0.2 * random.standard_normal(150)
    grouped = family[1](X, y, folds=5, groups=groups)
    assert pd.Series(grouped.folds).groupby(groups).nunique().eq(1).all()
    assert np.bincount(grouped.folds).tolist() == [30] * 5
    assert grouped.mse.min() > 5 * family[1](X, y, folds=5).mse.min()
    with pytest.raises(ValueError, match="splits one of the groups"):
        family[1](X, y, folds=np.arange(150) % 3, groups=groups)


def test_seeds_and_dropped_rows(family):
    cross_validate, (X, y) = family[1], regression(50, 4)
    first, again, other = (cross_validate(X, y, folds=5, seed=seed).mse for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    labels, keep = np.arange(50) % 3, np.arange(50) != 8
    dropped = cross_validate(X, np.where(keep, y, np.nan), folds=labels, missing="drop")
    close(dropped.mse, cross_validate(X[keep], y[keep], folds=labels[keep]).mse)


def test_the_grid_extends_when_the_best_value_is_at_its_end():
    X, y = regression(300, 5)
    y = X @ [1e4, 1, 1, 1, 1] + 0.1 * np.sin(1000 * y)
    cv = lsq.lasso_cv(X, y)
    assert len(cv.lams) > 100
    assert cv.mse.min() < 0.01
    fixed = lsq.lasso_cv(X, y, min_ratio=0.01)
    assert fixed.at_edge
    assert "edge of the grid" in fixed.summary()
    assert lsq.ridge_cv(X, y).mse.min() < 0.01


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_degenerate_problems(family, shape):
    (fit, cross_validate), (X, y), (n, p) = family, regression(*shape), shape
    for result in (fit(X, np.full(n, 0.1), 1.0), cross_validate(X, np.full(n, 0.1), folds=3).fit):
        assert result.params.tolist() == [0.1] + [0] * p
    for result in (
        fit(0 * X + 0.7, y, 1.0),
        cross_validate(X, y, penalty_factor=np.full(p, np.inf), folds=3).fit,
    ):
        close(result.params, [y.mean()] + [0] * p)
    few = X[:, :5]
    close(
        cross_validate(few, y, penalty_factor=np.zeros(5), folds=3).fit.params,
        lsq.ols(few, y).params,
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_units_and_offsets_change_nothing(family, shape, store):
    X, y = (np.round(part * 64) / 64 for part in regression(*shape))
    factors, offsets = np.ones(shape[1]), np.zeros(shape[1])
    factors[1:4], offsets[0] = [1e-8, 1e150, 1e-200], 1e8
    plain = family[1](X, y, folds=3, n_lams=12)
    moved = family[1](store(X * factors + offsets), y + 1e12, folds=3, n_lams=12)
    close(moved.mse, plain.mse, 1e-7)
    close(moved.fit.coef * factors, plain.fit.coef, 1e-7)
    close(moved.fit.residuals, plain.fit.residuals, 1e-3)


def test_covariates_by_name_with_categories(family):
    data = lsq.datasets.prostate().assign(site=np.array(["a", "b", "c"])[np.arange(97) % 3])
    fit = family[0]("lpsa ~ .", data, 5.0, covariates=["site", "age"])
    X = data.drop(columns=["lpsa", "site", "age"])
    expected = family[0](X, data.lpsa, 5.0, covariates=data[["site", "age"]][::-1])
    assert fit.covariate_names == ["site[T.b]", "site[T.c]", "age"]
    close(fit.covariate_coef, expected.covariate_coef)
    close(fit.predict(data), expected.predict(X, covariates=data[::-1]))


def test_stability_selection_finds_the_effects_and_keeps_its_bound():
    false = []
    for seed in range(6):
        result = lsq.stability_selection(*regression(150, 400, seed), q=10, n_pairs=15, seed=seed)
        assert {"x0", "x1", "x2"} <= set(result.selected)
        close([result.frequency.sum(), result.expected_false], [10, 0.5])
        false.append(np.count_nonzero(result.support >= 5))
    assert np.mean(false) <= result.expected_false


def test_stability_selection_on_triangles_agrees_with_lars_on_the_same_halves():
    X, y = regression(1500, 15)
    y = 0.03 * y + np.random.default_rng(1).standard_normal(1500)
    random, counts = np.random.default_rng(0), np.zeros(15)
    for side in (random.permutation(1500) // 750 for _ in range(10)):
        for half in (side == 0, side == 1):
            Z = lsq.standardize(X[half])[0]
            counts[lars_path(Z, y[half] - y[half].mean(), method="lasso", max_iter=4)[1]] += 1
    close(lsq.stability_selection(X, y, q=4, n_pairs=10).frequency, counts / 20, 0.06)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_default_grid_of_a_wide_x_stops_once_the_error_has_risen(family):
    X, y = regression(120, 600)
    y = y + 4 * np.random.default_rng(1).standard_normal(120)
    options = {"family": family, "folds": 4}
    y = y > 1 if family == "binomial" else y
    cv = lsq.lasso_cv(X, y, **options)
    whole = lsq.lasso_cv(X, y, min_ratio=0.01, **options)
    count = len(cv.lams)
    assert count < len(whole.lams) == 100
    assert "clearly risen" in str(cv.summary())
    assert (cv.lam_min, cv.lam_1se) == (whole.lam_min, whole.lam_1se)
    close(cv.fold_deviance, whole.fold_deviance[:, :count], 1e-5)
    close(cv.path.coefs.toarray(), whole.path.coefs[:count].toarray(), 1e-5)
    with lsq.cache_budget(1_000_000):  # one fold at a time
        close(lsq.lasso_cv(X, y, **options).deviance, cv.deviance, 1e-5)
    assert len(lsq.lasso_cv(X, y, max_nonzero=110, **options).lams) == count


@pytest.mark.parametrize("search", [lsq.lasso_cv, lsq.ridge_cv])
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_tall_genotypes_are_reduced_with_each_folds_own_means(search, missing_share):
    random = np.random.default_rng(0)
    calls = random.binomial(2, 0.3, (400, 6)).astype(float)
    y = calls.sum(axis=1) + random.standard_normal(400)
    calls[random.random(calls.shape) < missing_share] = np.nan
    cv = search(lsq.Genotypes.from_numpy(calls), y, [0.1, 0.01], folds=3, convention="sklearn")
    assert cv.fit._training.problem.is_reduced
    whole = lsq.lasso_path if search is lsq.lasso_cv else lsq.ridge_path
    for fold in range(3):
        test = cv.folds == fold
        X = np.where(np.isnan(calls), np.nanmean(calls[~test], axis=0), calls)
        path = whole(X[~test], y[~test], cv.lams, convention="sklearn")
        close(cv.fold_mse[fold], np.square(y[test, None] - path.predict(X[test])).mean(axis=0))
