"""Binary and count responses. Each contender stops at its own default tolerance."""

import copy
from functools import partial

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn import linear_model

import lsq
import lsq.sklearn
from jobs import EVERY_TALL, MATRICES, TALL, WIDE, job, tall_and_wide
from jobs.models import numpy_scan
from jobs.results import uncached

LAMS = np.geomspace(1e4, 1, 10)


@job("`glm`, binomial", "statsmodels", TALL, EVERY_TALL)
def logistic(d):
    inputs = d.inputs_for("cases")
    return lambda: lsq.glm(*inputs).p, lambda: sm.Logit(d.cases, d.with_ones()).fit(disp=0).pvalues


@job("`glm`, Poisson", "statsmodels", TALL, EVERY_TALL)
def poisson(d):
    inputs = d.inputs_for("counts")
    return (
        lambda: lsq.glm(*inputs, family="poisson").p,
        lambda: sm.Poisson(d.counts, d.with_ones()).fit(disp=0).pvalues,
    )


def statsmodels_glm(d):
    return sm.GLM(d.cases, d.with_ones(), sm.families.Binomial())


def on_glm(name, ours, theirs, ways=("C",)):
    def calls(d):
        fit, peer = lsq.glm(*d.inputs_for("cases")), statsmodels_glm(d).fit()
        return lambda: ours(copy.copy(fit), d), lambda: theirs(uncached(peer), d)

    job(f"`glm`: {name}", "statsmodels", TALL, list(ways))(calls)


on_glm(
    "`predict`", lambda f, d: f.predict(d.new), lambda f, d: f.predict(d.with_ones()), EVERY_TALL
)
on_glm(
    "`predict_interval`",
    lambda f, d: f.predict_interval(d.new),
    lambda f, d: f.get_prediction(d.with_ones()).summary_frame(),
)
on_glm("`summary`", lambda f, d: str(f.summary()), lambda f, d: str(f.summary()))
on_glm("`influence`", lambda f, d: f.influence(), lambda f, d: f.get_influence().cooks_distance)
on_glm(
    "`robust`",
    lambda f, d: f.robust("HC0").se,
    lambda f, d: sm.stats.sandwich_covariance.cov_white_simple(f._results),
)


@tall_and_wide("`ridge`, binomial", "scikit-learn")
def ridge(d):
    return (
        partial(lsq.ridge, *d.inputs_for("cases"), 10, family="binomial"),
        lambda: linear_model.LogisticRegression(C=1 / 10).fit(d.standardized(), d.cases),
    )


@tall_and_wide("`ridge`, Poisson", "scikit-learn")
def poisson_ridge(d):
    return (
        partial(lsq.ridge, *d.inputs_for("counts"), 10, family="poisson"),
        lambda: linear_model.PoissonRegressor(alpha=10 / d.n).fit(d.standardized(), d.counts),
    )


@tall_and_wide("`ridge_cv`, binomial", "scikit-learn")
def ridge_cv(d):
    peer = linear_model.LogisticRegressionCV(Cs=1 / LAMS, cv=5, scoring="neg_log_loss")
    return (
        partial(lsq.ridge_cv, *d.inputs_for("cases"), LAMS, folds=5, family="binomial"),
        lambda: peer.fit(d.standardized(), d.cases),
    )


@tall_and_wide("`lasso`, binomial", "scikit-learn's liblinear")
def lasso(d):
    peer = linear_model.LogisticRegression(C=1 / (0.05 * d.n), l1_ratio=1, solver="liblinear")
    return (
        partial(lsq.lasso, *d.inputs_for("cases"), 0.05, family="binomial", convention="glmnet"),
        lambda: peer.fit(d.standardized(), d.cases),
    )


@tall_and_wide("`lasso_path`, binomial", "glum")
def lasso_path(d):
    peer = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha_search=True, n_alphas=20, min_alpha_ratio=0.05
    )
    return (
        partial(
            lsq.lasso_path, *d.inputs_for("cases"), n_lams=20, min_ratio=0.05, family="binomial"
        ),
        lambda: peer.fit(d.standardized(), d.cases),
    )


@job("`sklearn.LogisticRegression`, wide", "scikit-learn", WIDE, MATRICES)
@job("`sklearn.LogisticRegression`, tall", "scikit-learn", TALL, MATRICES)
def estimator(d):
    sides = lsq.sklearn, linear_model
    return [partial(side.LogisticRegression().fit, d.X, d.cases) for side in sides]


@job("`scan`, binomial, a matrix", "NumPy, SciPy", WIDE, MATRICES)
def scan(d):
    """The peer is a linear scan. lsq also takes saddlepoint tails and Firth's estimates."""
    return lambda: lsq.scan(d.X, d.cases), lambda: numpy_scan(d.array(), d.cases)
