"""The lasso and elastic net under β ≥ 0."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import ElasticNet, lasso_path

import lsq
from support import STORAGES, close, oracle, public_data, regression, search_seeds, storable

MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


def signed(family, n, p, seed=0, correlation=0.0):
    """The strongest effect is negative, so the bound matters from λmax on."""
    random = np.random.default_rng([seed, 1])
    X = regression(n, p, seed, correlation)[0]
    mean = MEANS[family](X[:, :4] @ [-0.9, 0.6, 0.5, 0.4])
    if family == "gaussian":
        return X, mean + random.standard_normal(n)
    return X, (random.binomial(1, mean) if family == "binomial" else random.poisson(mean)) * 1.0


def violations(family, X, y, path, ratio=1.0, w=None, C=None, factors=1.0):
    """The largest error in the optimality conditions at each λ, for columns and y of unit norm."""
    w = np.ones(len(y)) if w is None else w
    C = np.zeros((len(y), 0)) if C is None else C
    coefs = path.coefs.toarray()
    assert coefs.min() >= 0
    centred = X - np.average(X, 0, w)
    scale = np.sqrt(np.average(centred**2, 0, w))
    eta = path.intercepts + X @ coefs.T + C @ path.covariate_coefs.T
    score = (y - MEANS[family](eta.T)) * w
    penalty = path.lams[:, None] / 2 * factors * (ratio + 2 * (1 - ratio) * coefs * scale)
    gradient = score @ centred / scale - penalty
    errors = np.hstack([np.where(coefs > 0, abs(gradient), gradient), abs(score @ C)])
    errors = np.maximum(errors.max(axis=1), abs(score.sum(axis=1)))
    return errors / (w.sum() * y.std())


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(600, 45))
def test_every_solution_is_optimal(seed):
    random = np.random.default_rng(seed)
    family = list(MEANS)[seed % 3]
    n, p = [(300, 8), (60, 150), (120, 100), (50, 5000), (2000, 30)][seed % 5]
    X, y = signed(family, n, p, seed, random.choice([0, 0.5, 0.95]))
    X = storable(X, seed) + np.eye(n, p)[np.arange(n) % p] + (np.arange(n) == 0)[:, None]
    ratio = random.choice([1, 1, 0.5, 0.05, 0])
    w = random.uniform(0.1, 10, n) if random.random() < 0.5 else None
    C = random.standard_normal((n, 2)) if random.random() < 0.5 else None
    factors = random.uniform(0.3, 3, p)
    path = lsq.lasso_path(
        list(STORAGES.values())[random.integers(len(STORAGES))](X),
        y,
        positive=True,
        family=family,
        l1_ratio=ratio,
        weights=w,
        covariates=C,
        penalty_factor=factors,
        n_lams=random.choice([3, 20]),
        tol=1e-10,
    )
    assert path.gaps.max() <= 1e-10
    assert violations(family, X, y, path, ratio, w, C, factors).max() < 1e-6
    if ratio > 0 and path.n_nonzero.any():
        assert path.n_nonzero[0] == 0
        assert path.at(0.999 * path.lams[0]).coef.any()


@pytest.mark.parametrize("ratio", [1.0, 0.3])
def test_the_gap_is_that_of_the_definition(ratio):
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 9000), density=0.004, format="csc", rng=random)
    y = random.standard_normal(1500)
    options = {"intercept": False, "standardize": False, "n_lams": 12, "tol": 1e-5}
    path = lsq.lasso_path(X, y, positive=True, l1_ratio=ratio, **options)
    assert path.gaps.max() > 1e-9  # descent stopped early, so there is a gap to compare
    for lam, b, gap in zip(path.lams, path.coefs.toarray(), path.gaps, strict=True):
        r = y - X @ b
        squares = r @ r + lam * (1 - ratio) * b @ b
        rho = max(1, 2 * (X.T @ r - lam * (1 - ratio) * b).max() / (lam * ratio))
        dual = 2 * r @ y / rho - squares / rho**2
        assert (squares + lam * ratio * b.sum() - dual) / (y @ y) == pytest.approx(gap, abs=1e-12)


@pytest.mark.parametrize("shape", [(200, 8), (30, 70)])
def test_fits_and_the_grid_are_scikit_learns(shape):
    X, y = signed("gaussian", *shape)
    options = {"positive": True, "standardize": False, "convention": "sklearn"}
    for ratio in (1.0, 0.3):
        model = ElasticNet(0.05, l1_ratio=ratio, positive=True, tol=1e-14, max_iter=10**6).fit(X, y)
        fit = lsq.lasso(X, y, 0.05, l1_ratio=ratio, **options)
        close(fit.params, np.append(model.intercept_, model.coef_), 1e-8)
    path = lsq.lasso_path(X, y, intercept=False, n_lams=10, min_ratio=0.05, **options)
    close(path.lams[0], (X.T @ y).max() / len(y))
    expected = lasso_path(X, y, alphas=path.lams, positive=True, tol=1e-14, max_iter=10**6)[1]
    close(path.coefs.toarray(), expected.T, 1e-8)


def test_paths_and_cross_validation_are_glmnets():
    genes = public_data("ISLR::NCI60").to_numpy()[:, :201].astype(float)
    first = genes[:, 0]
    responses = {"gaussian": first, "binomial": first > 0, "poisson": np.round(np.exp(1 + first))}
    for case in oracle("glmnet_positive"):
        cv = lsq.lasso_cv(
            genes[:, 1 : 1 + case["columns"]],
            responses[case["family"]],
            case["lams"],
            folds=np.arange(1, len(genes) + 1) % 5,
            positive=True,
            family=case["family"],
            l1_ratio=case["alpha"],
            convention="glmnet",
            tol=1e-11,
        )
        close(np.column_stack([cv.path.intercepts, cv.path.coefs.toarray()]), case["params"], 1e-5)
        close(cv.deviance, case["held_out"], 1e-5)


@pytest.mark.parametrize("lam", [0, 1e-14, 1e-8])
@pytest.mark.parametrize("ratio", [1.0, 0.5, 0.0])
def test_the_limit_is_non_negative_least_squares(lam, ratio):
    options = {"positive": True, "l1_ratio": ratio, "intercept": False}
    X, y = signed("gaussian", 80, 12, correlation=0.5)
    close(lsq.lasso(X, y, lam, **options).coef, optimize.nnls(X, y)[0], 1e-7)
    dependent = np.column_stack([X, X[:, 1], X[:, 2] + X[:, 3], np.zeros(80)])
    for columns in (dependent, regression(80, 110)[0], regression(80, 400)[0]):
        fit = lsq.lasso(columns, y, lam, **options)
        assert fit.coef.min() >= 0
        close(fit.fitted, columns @ optimize.nnls(columns, y)[0], 1e-7)


def test_no_penalty_keeps_the_digits_of_a_badly_conditioned_design():
    x = np.linspace(1, 3, 100)
    X = x[:, None] ** np.arange(8)
    coef = np.array([1, 0, 2, 1e-3, 0, 1, 0, 1e-2])
    close(lsq.lasso(X, X @ coef, 0, positive=True, intercept=False).coef, coef, 1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("ratio", [1.0, 0.0])
def test_no_penalty_gives_the_bounded_maximum_of_the_likelihood(family, ratio):
    X, y = signed(family, 150, 9)
    options = {"positive": True, "family": family, "l1_ratio": ratio}
    cv = lsq.lasso_cv(X[:, 1:], y, [3, 0], covariates=X[:, 0], folds=3, **options)
    assert 0 < cv.path.n_nonzero[1] < 8
    assert cv.path.covariate_coefs.max() < 0
    assert violations(family, X[:, 1:], y, cv.path, ratio, C=X[:, :1])[1] < 1e-9


def test_separation_counts_only_in_an_allowed_direction():
    X = regression(60, 3)[0]
    options = {"positive": True, "family": "binomial"}
    assert lsq.lasso(X, X[:, 0] < 0, 0, **options).coef[0] == 0
    with pytest.raises(lsq.InputError, match=r"λ = 0.*separation"):
        lsq.lasso(X, X[:, 0] > 0, 0, **options)


@pytest.mark.parametrize("family", list(MEANS))
@pytest.mark.parametrize("ratio", [1.0, 0.0])
def test_only_negative_effects_give_the_null_model(family, ratio):
    X, y = signed(family, 200, 4)
    X *= [1, -1, -1, -1]
    options = {"positive": True, "family": family, "l1_ratio": ratio}
    assert not lsq.lasso_cv(X, y, n_lams=5, folds=3, **options).path.coefs.nnz
    close(lsq.lasso(X, y, 0, **options).fitted, np.full(200, y.mean()))


@pytest.mark.parametrize("shape", [(400, 20), (90, 6000)])
def test_genotypes_give_the_fit_of_their_matrix(shape):
    random = np.random.default_rng(0)
    calls = random.binomial(2, 0.3, shape).astype(float)
    y = calls[:, :4] @ [-2, 1, 1, 1] + random.standard_normal(shape[0])
    G = lsq.Genotypes.from_numpy(calls)
    found, expected = (lsq.lasso_cv(X, y, positive=True, n_lams=12, folds=3) for X in (G, calls))
    close(found.mse, expected.mse, 1e-7)
    assert violations("gaussian", calls, y, found.path).max() < 1e-7
    assert (found.fit.score_weights()["beta"] > 0).all()


def test_streamed_rows_and_results_keep_the_bound():
    X, y = signed("gaussian", 25, 10)
    fit = lsq.lasso(X, y, 2.0, positive=True, l1_ratio=0.5)
    rows = lsq.Accumulator()
    rows.add(X, y)
    close(lsq.lasso(rows, lam=2.0, positive=True, l1_ratio=0.5).params, fit.params)
    close(lsq.lasso_path(X, y, positive=True, l1_ratio=0.5).at(2.0).params, fit.params)
    moved = [lsq.lasso(X, y + 1e-6 * e, 2.0, positive=True, l1_ratio=0.5) for e in np.eye(25)]
    close(fit.edf, (np.diag([other.fitted for other in moved]) - fit.fitted).sum() / 1e-6, 1e-6)
    assert "Non-negative elastic net" in str(fit.summary())


def test_bad_options_are_refused():
    X, y = signed("gaussian", 30, 4)
    with pytest.raises(ValueError, match=r"penalty_factor is 0 for 'x\d'.*covariates"):
        lsq.lasso(X, y, 1, positive=True, penalty_factor=[1, 0, 1, 1])
    with pytest.raises(TypeError, match="positive"):
        lsq.lasso(X, y, 1, positive="yes")
