import runpy

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import config_context, linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lsq.sklearn
from support import close, each_close, regression

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
SHORT_GRIDS = {"LogisticRegressionCV": {"Cs": [0.1, 10]}}
SETTINGS = [
    ("LinearRegression", {}),
    ("LinearRegression", {"positive": True}),
    ("Ridge", {"alpha": 3.0}),
    ("RidgeCV", {"alphas": [0.5, 8, 100]}),
    ("RidgeCV", {"alphas": [0.5, 8, 100], "cv": 3, "scoring": "neg_mean_absolute_error"}),
    ("RidgeCV", {"alphas": [0.5, 8, 100], "alpha_per_target": True}),
    ("RidgeCV", {"alphas": [0.5, 8, 100], "store_cv_results": True}),
    ("RidgeCV", {"alphas": [0.5, 8, 100], "store_cv_results": True, "scoring": "r2"}),
    ("Lasso", {"alpha": 0.1, **TIGHT}),
    ("ElasticNet", {"alpha": 0.1, "positive": True, **TIGHT}),
    ("LassoCV", {"alphas": 8, "eps": 0.03, "positive": True, **TIGHT}),
    ("ElasticNet", {"alpha": 0.1, **TIGHT}),
    ("LassoCV", {"alphas": 8, "eps": 0.03, **TIGHT}),
    ("LassoCV", {"alphas": [0.1, 1], "cv": ShuffleSplit(3, random_state=0), **TIGHT}),
    ("ElasticNetCV", {"alphas": 6, "eps": 0.03, "l1_ratio": [0.3, 0.9], **TIGHT}),
]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [getattr(lsq.sklearn, name)(**SHORT_GRIDS.get(name, {})) for name in lsq.sklearn.__all__]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "options"), SETTINGS)
@pytest.mark.parametrize("shape", [(90, 6), (30, 45)])
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (True, True), (False, False)])
def test_the_fitted_attributes_are_scikit_learns(name, options, shape, intercept, weighted):
    X, y = regression(*shape)
    weights = np.linspace(1, 3, len(y)) if weighted else None
    targets = (
        [y]
        if name in ("LassoCV", "ElasticNetCV")
        else [y, y[:, None], np.column_stack([y, y[::-1]])]
    )
    for target in targets:
        ours, theirs = (
            getattr(module, name)(fit_intercept=intercept, **options).fit(X, target, weights)
            for module in (lsq.sklearn, linear_model)
        )
        for attribute in (a for a in vars(theirs) if a.endswith("_")):
            actual, expected = getattr(ours, attribute), getattr(theirs, attribute)
            if attribute not in ("n_iter_", "solver_", "dual_gap_"):
                # One column of y with alpha_per_target gives scikit-learn a score of shape (1,).
                close(
                    actual, np.squeeze(expected) if attribute == "best_score_" else expected, 1e-8
                )
        close(ours.predict(sparse.csr_array(X)), theirs.predict(X), 1e-8)


def test_in_a_pipeline_and_a_parallel_grid_search():
    X, y = regression(80, 5)
    scores = [
        GridSearchCV(
            make_pipeline(StandardScaler(), module.Lasso(**TIGHT)),
            {"lasso__alpha": [0.01, 1]},
            n_jobs=jobs,
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for module, jobs in ((lsq.sklearn, 2), (linear_model, 1))
    ]
    close(*scores)


@pytest.mark.parametrize("alpha", [0.01, 30.0, [0.01, 30.0]])
@pytest.mark.parametrize("shape", [(90, 6), (30, 45)])
def test_positive_ridge_is_non_negative_least_squares_with_extra_rows(alpha, shape):
    X, y = regression(*shape)
    Y, weights = np.column_stack([y, -y]), np.linspace(1, 3, len(y))
    model = lsq.sklearn.Ridge(np.array(alpha), positive=True).fit(X, Y, weights)
    centred = [np.sqrt(weights)[:, None] * (v - np.average(v, 0, weights)) for v in (X, Y)]
    for k, penalty in enumerate(np.broadcast_to(alpha, 2)):
        rows = np.vstack([centred[0], np.sqrt(penalty) * np.eye(shape[1])])
        expected = optimize.nnls(rows, np.append(centred[1][:, k], np.zeros(shape[1])))[0]
        close(model.coef_[k], expected, 1e-7)
    close(np.average(model.predict(X), 0, weights), np.average(Y, 0, weights))


def test_a_constant_column_gets_no_positive_coefficient():
    X, y = regression(50, 4)
    X[:, 1] = 0.1
    for target in (y + 1e6 / 3, -y - 1e6 / 3):
        model = lsq.sklearn.LinearRegression(positive=True).fit(X, target, np.linspace(1, 3, 50))
        assert model.coef_[1] == 0


@pytest.mark.parametrize("shape", [(40, 4), (14, 9), (8, 12)])
def test_stored_predictions_are_those_of_refits(shape):
    X, y = regression(*shape)
    X[3, 1] = -1e5  # a row whose leverage is all but 1
    weights = np.arange(1.0, len(y) + 1) % 5
    model = lsq.sklearn.RidgeCV([0.1, 5], scoring="r2", store_cv_results=True).fit(X, y, weights)
    for row in range(len(y)):
        others = weights * (np.arange(len(y)) != row)
        refits = [lsq.sklearn.Ridge(alpha).fit(X, y, others) for alpha in (0.1, 5)]
        each_close(model.cv_results_[row], [fit.predict(X)[row] for fit in refits], 1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "LogisticRegressionCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y = regression(60, 4)
    y, groups = 1.0 * (y > np.median(y)), np.arange(60) % 7
    estimator = getattr(lsq.sklearn, name)
    with pytest.raises(ValueError, match="groups"):
        estimator(cv=GroupKFold(3)).fit(X, y)
    with config_context(enable_metadata_routing=True):
        routed = estimator(cv=GroupKFold(3)).fit(X, y, groups=groups)
        given = estimator(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    close(routed.coef_, given.coef_)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("responses", [(), (3,)])
def test_wide_problems_agree(intercept, weighted, responses):
    X, y = regression(40, 300)[0] * 0.1 + 0.05, np.random.default_rng(1).random((40, *responses))
    weights = 1.0 + np.arange(40) % 3 if weighted else None
    for name, attributes in (
        ("RidgeCV", ["alpha_", "best_score_"]),
        ("LinearRegression", ["rank_", "singular_"]),
    ):
        ours, theirs = (
            getattr(side, name)(fit_intercept=intercept).fit(X, y, weights)
            for side in (lsq.sklearn, linear_model)
        )
        for attribute in ("coef_", "intercept_", *attributes):
            close(getattr(ours, attribute), getattr(theirs, attribute), 1e-9)
    close(
        lsq.sklearn.LinearRegression(fit_intercept=intercept)
        .fit(sparse.csr_array(X), y, weights)
        .coef_,
        theirs.coef_,
        1e-9,
    )


def test_an_older_scikit_learn_is_refused_at_import(monkeypatch):
    monkeypatch.setattr("sklearn.__version__", "1.8.2")
    with pytest.raises(ImportError, match=r"1\.9 or later.*1\.8\.2"):
        runpy.run_path(lsq.sklearn.__file__)


EXACT = {"tol": 1e-12, "max_iter": 10**5, "solver": "newton-cholesky"}
SAGA = {**EXACT, "solver": "saga", "tol": 1e-10, "random_state": 0}
SEARCH = {"Cs": [0.05, 0.2, 2], "cv": 3, "scoring": "neg_log_loss"}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", EXACT),
        ("LogisticRegression", {**EXACT, "C": np.inf, "class_weight": {"a": 3}}),
        ("LogisticRegression", {**SAGA, "C": 0.1, "l1_ratio": 0.6, "class_weight": "balanced"}),
        (
            "LogisticRegression",
            {**SAGA, "solver": "liblinear", "l1_ratio": 1, "intercept_scaling": 2},
        ),
        ("LogisticRegressionCV", {**EXACT, "class_weight": "balanced", "Cs": 5}),
        ("LogisticRegressionCV", {**EXACT, **SEARCH, "refit": False}),
        ("LogisticRegressionCV", {**SAGA, **SEARCH, "l1_ratios": [0.1, 0.4]}),
        (
            "LogisticRegressionCV",
            {**SAGA, **SEARCH, "l1_ratios": [0.1, 0.4], "use_legacy_attributes": False},
        ),
    ],
)
@pytest.mark.parametrize(("intercept", "weighted"), [(True, True), (False, False)])
def test_the_classifiers_attributes_are_scikit_learns(name, options, intercept, weighted):
    X, y = regression(90, 6)
    labels = np.where(y + 2 * np.sin(np.arange(90)) > 2, "b", "a")
    weights = np.linspace(1, 3, len(y)) if weighted else None
    ours, theirs = (
        getattr(module, name)(fit_intercept=intercept, **options).fit(X, labels, weights)
        for module in (lsq.sklearn, linear_model)
    )
    for attribute in (a for a in vars(theirs) if a.endswith("_")):
        actual, expected = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(expected, dict):
            assert actual.keys() == expected.keys()
            actual, expected = actual["b"], expected["b"]
        if attribute == "intercept_":  # liblinear alone leaves a bare 0 if there is none
            expected = np.atleast_1d(expected)
        assert np.shape(actual) == np.shape(expected)
        if np.asarray(expected).dtype.kind == "f":
            close(actual, expected, 1e-6)
        elif attribute != "n_iter_":
            assert np.array_equal(actual, expected)
    close(ours.predict_proba(sparse.csr_array(X)), theirs.predict_proba(X), 1e-6)
    close(ours.score(X, labels), theirs.score(X, labels), 1e-6)
