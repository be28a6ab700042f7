"""Ridge and the lasso for binary and count responses."""

import pickle
from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, xlogy

import lsq
from lsq.runtime import routes
from support import STORAGES, close, oracle, public_data, search_seeds, storable, with_ones

FAMILIES = ["binomial", "poisson"]


def mean_of(family, eta):
    return expit(eta) if family == "binomial" else np.exp(eta)


def variance_of(family, eta):
    return expit(eta) * expit(-eta) if family == "binomial" else np.exp(eta)


def simulate(family, n, p, seed=0, correlation=0.0, strength=1.0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) * np.sqrt(1 - correlation)
    X += np.sqrt(correlation) * random.standard_normal((n, 1))
    return X, draw(family, strength * X[:, :4].sum(axis=1) / 2, random)


def draw(family, eta, random):
    if family == "binomial":
        return (random.random(len(eta)) < expit(eta)).astype(float)
    return random.poisson(np.exp(np.minimum(eta, 12))).astype(float)


def loss(family, y, eta, w):
    """The deviance, up to a constant."""
    return 2 * w @ ((np.logaddexp(0, eta) if family == "binomial" else np.exp(eta)) - y * eta)


def entropy(family, m):
    return xlogy(m, m) + (xlogy(1 - m, 1 - m) if family == "binomial" else -m)


def newton(family, Z, y, w, offset, ridge=0.0):
    beta = np.zeros(Z.shape[1])
    for _ in range(200 if len(beta) else 0):
        eta = offset + Z @ beta
        hessian = Z.T * (w * variance_of(family, eta)) @ Z + np.diag(ridge + 0 * beta)
        step = np.linalg.solve(hessian, Z.T @ (w * (y - mean_of(family, eta))) - ridge * beta)
        size = np.abs(Z @ step).max()
        beta += step / max(1, size / 2)
        if size < 1e-12:
            break
    return beta


def duality_gaps(family, X, y, path, ratio=1.0, w=None, C=None, intercept=True, factors=1.0):
    """Primal less dual, over the null deviance, from the definitions and the reported numbers."""
    n = len(y)
    w = np.ones(n) if w is None else w
    C = np.zeros((n, 0)) if C is None else C
    U = with_ones(C) if intercept else C
    center = np.average(X, 0, w) * intercept
    scale = np.sqrt(np.average(np.square(X - center), 0, w))
    null = loss(family, y, U @ newton(family, U, y, w, 0), w) + 2 * w @ entropy(family, y)
    etas = path.intercepts + X @ path.coefs.T + C @ path.covariate_coefs.T
    gaps = []
    for lam, b, eta in zip(path.lams, path.coefs.toarray() * scale, etas.T, strict=True):
        l1, l2 = lam * ratio * factors, lam * (1 - ratio) * factors
        r, v = y - mean_of(family, eta), variance_of(family, eta)
        r -= v * (U @ np.linalg.solve(U.T * (w * v) @ U, U.T @ (w * r)))
        rho = max(1, (np.abs(2 * (X - center).T @ (w * r) / scale - 2 * l2 * b) / l1).max())
        primal = loss(family, y, eta, w) + (l1 * np.abs(b) + l2 * b * b).sum()
        means = np.clip(y - r / rho, 0, 1 if family == "binomial" else None)
        dual = -2 * w @ entropy(family, means) - (l2 * b * b).sum() / rho**2
        gaps.append((primal - dual) / null)
    return np.array(gaps)


def oracle_data(name):
    genes = public_data("ISLR::NCI60").to_numpy()[:, :201].astype(float) if "gene" in name else None
    if name == "genes":
        return genes[:, 1:], genes[:, 0] > 0, "binomial"
    if name == "gene_counts":
        return genes[:, 1:], np.round(np.exp(1 + genes[:, 0])), "poisson"
    if name == "births":
        table = public_data("MASS::birthwt").to_numpy(float)
        return table[:, 1:9], table[:, 0], "binomial"
    table = public_data("MASS::epil")
    return table[["V4", "period", "lbase", "lage"]].to_numpy(), table.y, "poisson"


@pytest.mark.parametrize("name", ["births", "genes", "seizures", "gene_counts"])
def test_paths_and_cross_validation_are_glmnets(name):
    X, y, family = oracle_data(name)
    row = np.arange(1, len(y) + 1)
    for case in (case for case in oracle("glmnet_families") if case["set"] == name):
        given = case["options"] or {}
        options = {key: given[key] for key in ("standardize", "intercept") if key in given}
        options |= {"family": family, "convention": "glmnet"}
        if given.get("weighted"):
            options["weights"] = 1 + row % 4
            options["penalty_factor"] = [0, np.inf, *(1 + np.arange(1, X.shape[1] - 1) % 3)]
        data = X, y
        if given.get("shifted"):
            frame = pd.DataFrame(X).add_prefix("x")
            formula = f"y ~ {' + '.join(frame.columns)} + offset(shift)"
            data = formula, frame.assign(y=np.asarray(y, float), shift=np.sin(row))
        search = lsq.ridge_cv
        if ratio := given.get("alpha", 1):
            search = lsq.lasso_cv
            options |= {"l1_ratio": ratio, "tol": 1e-11}
            close(lsq.lasso_path(*data, n_lams=1, **options).lams[0], case["lam_max"], 1e-7)
        cv = search(*data, case["lams"], folds=row % 5, **options)
        coefs = cv.path.coefs.toarray() if ratio else cv.path.coefs
        # glmnet stalls at a lower threshold, and at this one keeps under six digits on a wide X.
        close(np.column_stack([cv.path.intercepts, coefs]), case["params"], 1e-5)
        close([cv.path.at(lam).deviance for lam in cv.lams], case["deviance"], 1e-6)
        close(cv.deviance, case["held_out"], 1e-5)
        close(cv.deviance_se, case["held_out_se"], 1e-5)
        close([cv.lam_min, cv.lam_1se], case["chosen"])


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(400, 24))
def test_the_gaps_are_those_of_the_definition(seed):
    random = np.random.default_rng(seed)
    family = FAMILIES[seed % 2]
    n, p = [(300, 8), (60, 150), (120, 100), (50, 5000), (2000, 30)][seed % 5]
    X, y = simulate(family, n, p, seed, random.choice([0, 0.5, 0.95]), random.choice([0.3, 1, 3]))
    is_sparse = random.random() < 0.3
    if is_sparse:
        X *= (random.random(X.shape) < 0.15) | (np.arange(n) % n == np.arange(p)[:, None] % n).T
    X *= 10 ** random.uniform(-3, 3, p)
    ratio = random.choice([1, 1, 0.5, 0.05])
    w = random.uniform(0.1, 10, n) if random.random() < 0.5 else None
    C = random.standard_normal((n, 2)) if random.random() < 0.5 else None
    factors = random.uniform(0.3, 3, p)
    intercept = random.random() < 0.8
    tol = random.choice([1e-4, 1e-7, 1e-7, 1e-10])
    path = lsq.lasso_path(
        sparse.csc_array(X) if is_sparse else X,
        y,
        family=family,
        l1_ratio=ratio,
        weights=w,
        covariates=C,
        intercept=bool(intercept),
        penalty_factor=factors,
        n_lams=random.choice([3, 40]),
        tol=tol,
    )
    assert path.gaps.max() <= tol
    found = duality_gaps(family, X, y, path, ratio, w, C, intercept, factors)
    # The gap is linear in the gradient, whose rounding grows with the counts.
    np.testing.assert_allclose(found, path.gaps, rtol=0.02, atol=2e-11)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(240, 12))
def test_tall_paths_keep_their_gaps_where_the_weights_change_fast(seed):
    """Long columns take several λ at once, by steps that extreme rows can defeat."""
    random = np.random.default_rng(seed)
    family = FAMILIES[seed % 2]
    n, p = 2051, random.choice([5, 60])
    X = [
        random.standard_t(2, (n, p)),
        random.standard_normal((n, p)).cumsum(axis=1),
        random.random((n, p)) < np.geomspace(0.01, 0.5, p),
    ][seed % 3].astype(float)
    C = random.standard_normal((n, 2))
    signal = (X[:, :4] - X[:, :4].mean(axis=0)) @ (1 / X[:, :4].std(axis=0)) + C[:, 0]
    strength = random.choice([0.5, 5]) if family == "binomial" else 0.3
    y = draw(family, np.clip(strength * signal, -30, 8) - random.choice([0, 3]), random)
    C = C if random.random() < 0.5 else None
    w = random.uniform(0.1, 10, n) * (random.random(n) < 0.9)
    ratio = random.choice([1, 0.5])
    options = {"l1_ratio": ratio, "weights": w, "covariates": C, "n_lams": random.choice([15, 60])}
    path = lsq.lasso_path(X, y, family=family, **options)
    assert path.gaps.max() <= 1e-7
    found = duality_gaps(family, X, y, path, ratio, w, C)
    np.testing.assert_allclose(found, path.gaps, rtol=0.02, atol=2e-11)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(200, 6), (40, 90)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_is_newtons_solution(family, shape, intercept):
    X, y = simulate(family, *shape, correlation=0.6)
    w, C = np.linspace(1, 3, len(y)), np.sin(np.arange(len(y)))[:, None]
    options = {"family": family, "weights": w, "covariates": C, "intercept": intercept}
    path = lsq.ridge_path(X, y, [1e-3, 100, 1], **options)
    Z = np.hstack([with_ones(C) if intercept else C, X])
    squares = np.average(np.square(X - intercept * np.average(X, 0, w)), 0, w)
    for k, lam in enumerate(path.lams):
        ridge = np.append(np.zeros(1 + intercept), lam * squares)
        beta = newton(family, Z, y, w, 0, ridge)
        gram = Z.T * (w * variance_of(family, Z @ beta)) @ Z
        edf = np.trace(np.linalg.solve(gram + np.diag(ridge), gram))
        close(path.edf[k], edf, 1e-7)
        for fit in (
            path.at(lam),
            lsq.ridge(X, y, lam, **options),
            lsq.lasso(X, y, lam, l1_ratio=0, **options),
        ):
            close(fit.coef, beta[1 + intercept :], 1e-8)
            close(fit.predict(X, covariates=C, scale="link"), Z @ beta, 1e-8)
            close(fit.fitted, mean_of(family, Z @ beta), 1e-8)
            close(fit.residuals, y - fit.fitted)
            close(fit.edf, edf, 1e-7)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(400, 24))
def test_ridge_by_cholesky_is_newtons_solution(seed):
    random = np.random.default_rng(seed)
    family = FAMILIES[seed % 2]
    n, p = [(200, 5), (600, 130), (50, 300)][seed % 3]
    X, y = simulate(family, n, p, seed, random.choice([0, 0.9]), random.choice([0.3, 1, 2]))
    if n > p:
        X[:, 4] = [X[:, 4], X[:, 3], 1, random.standard_t(1, n)][random.integers(4)]
        X *= 10 ** random.uniform(-1, 1, p)
    X += random.choice([0, 3])
    w = random.uniform(0.1, 10, n)
    C = random.standard_normal((n, random.choice([0, 2])))
    intercept = bool(random.random() < 0.7)
    options = {"weights": w, "covariates": C if C.size else None, "intercept": intercept}
    lams = 10 ** random.uniform(-1, 5, 2)
    with routes.recorded() as taken:
        path = lsq.ridge_path(X, y, lams, family=family, standardize=False, **options)
    assert "ridge: reweighted, by Cholesky" in taken
    U = with_ones(C) if intercept else C
    Z = np.hstack([U, X])
    for lam in lams:
        beta = newton(family, Z, y, w, 0, lam * (np.arange(Z.shape[1]) >= U.shape[1]))
        fit = path.at(lam)
        close(fit.coef, beta[U.shape[1] :], 1e-8)
        close(fit.fitted, mean_of(family, Z @ beta), 1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_ridge_takes_the_svd_for_many_lams_and_for_dependent_columns(family):
    X, y = simulate(family, 300, 70)
    with routes.recorded() as taken:
        path = lsq.ridge_path(X, y, np.geomspace(1e3, 1e-2, 20), family=family)
        twice = lsq.ridge(np.hstack([X, X]), y, 2e-12, family=family)
    assert "ridge: reweighted, by Cholesky" not in taken
    for k in (0, 19):
        close(path.coefs[k], lsq.ridge(X, y, path.lams[k], family=family).coef, 1e-9)
    close(2 * twice.coef, np.tile(lsq.ridge(X, y, 1e-12, family=family).coef, 2), 1e-9)


def test_ridge_on_a_large_sparse_matrix_needs_no_svd():
    random = np.random.default_rng(0)
    X = sparse.random_array((1100, 3000), density=0.004, format="csr", rng=random)
    y = draw("binomial", X @ random.normal(0, 2, 3000), random)
    with routes.recorded() as taken:
        fit = lsq.ridge(X, y, 0.1, family="binomial", standardize=False)
    assert "ridge: reweighted, with no SVD" in taken
    close(X.T @ fit.residuals, 0.1 * fit.coef, 1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_storage_gives_the_same_fit(family):
    X, y = simulate(family, 80, 30)
    X = storable(X)
    lasso = lsq.lasso_cv(X, y, [10, 3], family=family, folds=3, tol=1e-11)
    ridge = lsq.ridge(X, y, 2, family=family)
    for store in STORAGES.values():
        found = lsq.lasso_cv(store(X), y, [10, 3], family=family, folds=3, tol=1e-11)
        close(found.deviance, lasso.deviance, 1e-8)
        close(found.fit.params, lasso.fit.params, 1e-8)
        close(lsq.ridge(store(X), y, 2, family=family).params, ridge.params, 1e-8)


@pytest.mark.parametrize("search", [lsq.lasso_cv, lsq.ridge_cv])
def test_genotypes_take_plinks_coding_and_impute_within_each_fold(search):
    random = np.random.default_rng(0)
    calls = random.binomial(2, 0.3, (150, 40)).astype(float)
    y = draw("binomial", calls[:, :3].sum(axis=1) - 2, random) + 1
    y[:6] = 0
    calls[random.random(calls.shape) < 0.05] = np.nan
    G = lsq.Genotypes.from_numpy(calls)
    cv = search(G, y, [0.1, 0.02], family="binomial", folds=3, convention="glmnet")
    assert (cv.fit.n_obs, cv.fit.n_dropped, cv.fit.classes) == (144, 6, (1, 2))
    calls, y = calls[6:], y[6:] - 1
    whole = lsq.lasso_path if search is lsq.lasso_cv else lsq.ridge_path
    for fold in range(3):
        test = cv.folds == fold
        X = np.where(np.isnan(calls), np.nanmean(calls[~test], axis=0), calls)
        path = whole(X[~test], y[~test], cv.lams, family="binomial", convention="glmnet")
        eta = path.predict(X[test], scale="link")
        close(cv.fold_deviance[fold], loss("binomial", y[test, None], eta, np.ones(48)) / 48, 1e-6)
    weights = cv.fit.score_weights()
    close(weights["beta"], cv.fit.coef[cv.fit.coef != 0])
    close(cv.predict(G)[6:], cv.fit.fitted)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_budget_or_one_thread_changes_no_solution(family):
    X, y = simulate(family, 4200, 12, correlation=0.3)
    path = lsq.lasso_path(X, y, family=family, n_lams=8)
    with lsq.threads(1):
        assert (lsq.lasso_path(X, y, family=family, n_lams=8).coefs != path.coefs).nnz == 0
    with lsq.cache_budget(100_000):
        assert (
            duality_gaps(family, X, y, lsq.lasso_path(X, y, family=family, n_lams=8)).max() < 1e-7
        )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("model", [lsq.lasso, lsq.ridge])
def test_no_penalty_gives_maximum_likelihood(family, model):
    X, y = simulate(family, 100, 5)
    beta = newton(family, with_ones(X), y, np.ones(100), 0)
    for lam in (0, 1e-13):
        close(model(X, y, lam, family=family).params, beta, 1e-7)
    close(model(X[:, 1:], y, 0, family=family, covariates=X[:, 0]).coef, beta[2:], 1e-8)


def test_the_lassos_folds_reach_ridge_and_no_penalty():
    X, y = simulate("binomial", 150, 4)
    options = {"family": "binomial", "folds": 3}
    ridge = lsq.ridge_cv(X, y, [5, 0], **options)
    close(lsq.lasso_cv(X, y, [5, 0], l1_ratio=0, **options).deviance, ridge.deviance, 1e-8)
    close(lsq.lasso_cv(X, y, [5, 0], **options).deviance[1], ridge.deviance[1], 1e-8)


def test_the_edf_of_an_elastic_net_has_the_weights_of_its_fit():
    X, y = simulate("binomial", 80, 20)
    path = lsq.lasso_path(X, y, [6.0], family="binomial", l1_ratio=0.5, standardize=False)
    fit = path.at(6.0)
    Z = with_ones(X[:, fit.support])
    gram = Z.T * (fit.fitted * (1 - fit.fitted)) @ Z
    edf = np.trace(np.linalg.solve(gram + np.diag([0] + [3] * len(fit.support)), gram))
    close([fit.edf, path.edf[0]], [edf, edf], 1e-8)


def test_successes_and_failures_equal_their_rows():
    X, y = simulate("binomial", 120, 3)
    X = np.repeat(X[:30], 4, axis=0)
    successes = y.reshape(30, 4).sum(axis=1)
    for model in (partial(lsq.lasso, tol=1e-11), lsq.ridge):
        grouped = model(X[::4], np.column_stack([successes, 4 - successes]), 2, family="binomial")
        close(grouped.params, model(X, y, 2, family="binomial").params, 1e-6)


def test_separable_classes_end_the_path_and_refuse_no_penalty():
    X, _ = simulate("binomial", 100, 6)
    y = X[:, 0] + X[:, 1] > 0
    path = lsq.lasso_path(X, y, family="binomial", min_ratio=1e-10)
    assert "separated" in path.stop_reason
    assert path.deviance_explained[-2] < 0.999 <= path.deviance_explained[-1]
    assert "separated" in lsq.lasso_cv(X, y, family="binomial", min_ratio=1e-8).path.stop_reason
    for lam in (1e-3, 1e-5):
        fit = lsq.lasso(X, y, lam, family="binomial", standardize=False)
        close(np.abs(2 * X.T @ fit.residuals)[fit.support], np.full(len(fit.support), lam), 1e-4)
        fit = lsq.ridge(X, y, lam, family="binomial", standardize=False)
        close(X.T @ fit.residuals, lam * fit.coef, 1e-6)
    for model in (lsq.lasso, lsq.ridge):
        for columns in (X, simulate("binomial", 100, 150)[0]):
            with pytest.raises(lsq.InputError, match=r"λ = 0.*separation"):
                model(columns, y, 0, family="binomial")
        with pytest.raises(lsq.InputError, match=r"unpenalised columns.*separation"):
            model(X, y, 1, family="binomial", penalty_factor=[0, 0, 1, 1, 1, 1])


def test_nothing_to_explain_gives_zeros():
    X, y = simulate("binomial", 30, 4)
    for whole in (lsq.lasso_path, lsq.ridge_path):
        assert abs(whole(X, np.full(30, 3), family="poisson", n_lams=5).coefs).max() < 1e-14
        path = whole(np.ones((30, 2)), y, family="binomial", n_lams=5)
        close(path.predict(np.ones((1, 2)))[0], np.full(5, y.mean()))


def test_folds_share_out_the_cases():
    X, _ = simulate("binomial", 200, 3)
    y = np.arange(200) % 10 == 0
    for search in (lsq.lasso_cv, lsq.ridge_cv):
        folds = search(X, y, [1.0], family="binomial").folds
        assert np.bincount(folds, y).tolist() == [2] * 10
        assert np.bincount(folds).tolist() == [20] * 10
    groups = np.arange(200) // 5
    folds = lsq.lasso_cv(X, ~y, [1.0], family="binomial", groups=groups).folds
    assert np.bincount(folds, y).tolist() == [2] * 10
    assert np.bincount(folds).tolist() == [20] * 10
    assert np.ptp(folds.reshape(40, 5), axis=1).max() == 0


def test_bad_responses_and_meaningless_requests_are_refused():
    X, y = simulate("binomial", 60, 3)
    few = np.arange(60) < 4
    for model in (lsq.lasso_cv, lsq.ridge_cv):
        for response, options, message in [
            (np.ones(60), {}, "only the value 1"),
            (np.arange(60) % 3, {}, "more than two values"),
            (y - 1, {"family": "poisson"}, "negative"),
            (few, {}, "a fold has no cases: 4 lie in 4 of the 10"),
            (~few, {"folds": np.arange(60) // 30}, "a fold has no controls"),
            (few, {"folds": 2, "groups": np.arange(60) // 5}, "a fold has no cases"),
            (few, {"family": "poisson", "folds": np.arange(60) // 30}, "every count above 0"),
        ]:
            with pytest.raises(lsq.InputError, match=message):
                model(X, response, **{"family": "binomial", **options})
    fit = lsq.ridge(X, y, 1, family="binomial")
    for call, message in [
        (fit.posterior, "least squares"),
        (lambda: fit.bias_variance(np.zeros(4), 1), "least squares"),
        (lambda: fit.predict(X, scale="odds"), "scale"),
        (lambda: lsq.ridge_cv(X, y, family="binomial", folds="loo"), "no closed form"),
        (lambda: lsq.lasso(lsq.Accumulator(), lam=1, family="binomial"), "in memory"),
        (lambda: lsq.lasso(X, y, 1, family="gamma"), "family"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("search", [lsq.lasso_cv, lsq.ridge_cv])
def test_results_report_their_family(search):
    X, y = simulate("binomial", 90, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(status=np.where(y, "sick", "healthy"))
    cv = search("status ~ .", frame, family="binomial", n_lams=10, folds=3)
    cv = pickle.loads(pickle.dumps(cv))
    assert list(cv.table())[-2:] == ["deviance", "deviance_se"]
    assert all("(binomial)" in str(result.summary()) for result in (cv, cv.path, cv.fit))
    assert "cases 'sick'" in str(cv.fit.summary())
    assert cv.plot().get_ylabel() == "Held-out mean deviance"
    assert cv.path.plot().lines
    close(cv.predict(frame), expit(cv.predict(frame, scale="link")))
    close(
        cv.path.at(0.77).params,
        lsq.ridge(X, y, 0.77, family="binomial").params
        if search is lsq.ridge_cv
        else lsq.lasso(X, y, 0.77, family="binomial").params,
    )
    with pytest.raises(AttributeError, match="read deviance"):
        _ = cv.mse


def exact_excess(family, X, y, fit):
    """The fit's criterion less the minimum, in 60 digits. Asserts that its signs are optimal."""
    with mpmath.workdps(60):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        exp = np.vectorize(mpmath.exp)
        cumulant, mean, variance = {
            "gaussian": (lambda eta: eta**2 / 2, lambda eta: eta, np.ones_like),
            "binomial": (
                lambda eta: np.vectorize(mpmath.log)(1 + exp(eta)),
                lambda eta: 1 / (1 + exp(-eta)),
                lambda mu: mu * (1 - mu),
            ),
            "poisson": (exp, exp, lambda mu: mu),
        }[family]
        Z, beta = exact(with_ones(X)), exact(fit.params)
        thresholds = fit.lam / 2 * np.square(Z - Z.mean(axis=0)).mean(axis=0) ** 0.5
        signs = np.sign(fit.params)
        active = signs != 0

        def criterion():
            eta = Z @ beta
            return 2 * ((cumulant(eta) - eta * y).sum() + thresholds @ np.abs(beta))

        before = criterion()
        for _ in range(4):
            mu = mean(Z @ beta)
            gradient = Z.T @ (y - mu) - thresholds * signs
            hessian = mpmath.matrix(Z[:, active].T * variance(mu) @ Z[:, active])
            beta[active] += list(mpmath.lu_solve(hessian, gradient[active].tolist()))
        assert (np.abs(gradient) <= np.where(active, 1e-20, thresholds)).all()
        assert (beta * signs >= 0).all()
        return float(before - criterion())


@pytest.mark.parametrize("family", ["gaussian", *FAMILIES])
@pytest.mark.parametrize("degree, ratio", [(10, 1e-8), (10, 1e-10), (14, 1e-9), (10, 1e-12)])
def test_the_gap_bounds_the_excess_among_nearly_dependent_columns(family, degree, ratio):
    x = np.linspace(1, 3, 100)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = draw(family, 2 * np.sin(4 * x), np.random.default_rng(0))
    top = lsq.lasso_path(X, y, n_lams=1, family=family).lams[0]
    fit = lsq.lasso(X, y, ratio * top, family=family)
    assert fit.gap <= 1e-7
    assert exact_excess(family, X, y, fit) / fit.null_deviance <= fit.gap + 1e-11


def test_a_solution_that_rounding_hides_is_refused():
    x = np.linspace(1, 3, 100)
    y = draw("binomial", 2 * np.sin(4 * x), np.random.default_rng(0))
    with pytest.raises(ValueError, match="could not be certified"):
        lsq.lasso(x[:, None] ** np.arange(1, 17), y, 1e-13, family="binomial")
