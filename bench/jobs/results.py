"""What users do with a fit. statsmodels caches its results, so each call gets a fresh copy."""

import copy

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn import linear_model
from statsmodels.stats.outliers_influence import variance_inflation_factor

import lsq
from jobs import EVERY_TALL, FORMULAS, MATRICES, TALL, WIDE, job
from jobs.models import GAM, LMM, statsmodels_gam, statsmodels_lmm, statsmodels_ols


def on_ols(name, ours, theirs, ways=("formula",)):
    def calls(d):
        fit, peer = lsq.ols(*d.inputs), statsmodels_ols(d)
        return lambda: ours(copy.copy(fit), d), lambda: theirs(uncached(peer), d)

    job(name, "statsmodels", TALL, list(ways))(calls)


def uncached(fit):
    fit = copy.copy(fit)
    fit._results = copy.copy(fit._results)
    fit._results._cache = {}
    return fit


def peer_rows(d):
    return d.frame() if "formula" in d.way else d.with_ones()


def dfbetas(fit, _):
    """statsmodels refits once per row, so the peer is the closed form in NumPy."""
    X, inverse, e = fit.model.exog, fit._results.normalized_cov_params, fit._results.resid
    change = X @ inverse
    room = 1 - np.einsum("ij,ij->i", change, X)
    sigma = np.sqrt((e @ e - e * e / room) / (fit.df_resid - 1))
    change *= (e / room / sigma)[:, None] / np.sqrt(inverse.diagonal())
    return pd.DataFrame(change, fit.model.data.row_labels, fit.model.exog_names, copy=False)


@job("`ols`: `predict`", "statsmodels", TALL, EVERY_TALL)
def ols_predict(d):
    fit, peer = lsq.ols(*d.inputs), statsmodels_ols(d)
    return lambda: fit.predict(d.new), lambda: peer.predict(peer_rows(d))


on_ols(
    "`ols`: `predict_interval`",
    lambda f, d: f.predict_interval(d.new),
    lambda f, d: f.get_prediction(peer_rows(d)).summary_frame(),
    EVERY_TALL,
)
on_ols("`ols`: `summary`", lambda f, d: str(f.summary()), lambda f, d: str(f.summary()))
on_ols(
    "`ols`: `table`", lambda f, d: f.table(), lambda f, d: f.t_test(np.eye(d.p + 1)).summary_frame()
)
on_ols("`ols`: `confint`", lambda f, d: f.confint(), lambda f, d: f.conf_int())
on_ols(
    "`ols`: `contrast`",
    lambda f, d: f.contrast({"v0": 1, "v1": -1}),
    lambda f, d: f.t_test("v0 - v1"),
)
on_ols("`ols`: `test`", lambda f, d: f.test(["v0", "v1"]), lambda f, d: f.f_test("v0, v1"))
on_ols("`anova`", lambda f, d: lsq.anova(f, type=2), lambda f, d: sm.stats.anova_lm(f, typ=2))
on_ols(
    "`ols`: `influence`", lambda f, d: f.influence(), lambda f, d: f.get_influence().cooks_distance
)
on_ols("`ols`: `dfbetas`", lambda f, d: f.dfbetas(), dfbetas)
on_ols(
    "`ols`: `vif`",
    lambda f, d: f.vif(),
    lambda f, d: [variance_inflation_factor(f.model.exog, j + 1) for j in range(d.p)],
)
on_ols(
    "`ols`: `robust`, HC3",
    lambda f, d: f.robust().se,
    lambda f, d: f.get_robustcov_results("HC3").bse,
)
on_ols(
    "`ols`: `robust`, clusters",
    lambda f, d: f.robust("cluster", groups=d.groups).se,
    lambda f, d: f.get_robustcov_results("cluster", groups=d.groups).bse,
)


@job("`ridge`: `predict`, wide", "scikit-learn", WIDE, [*MATRICES, "Genotypes"])
@job("`ridge`: `predict`, tall", "scikit-learn", TALL, MATRICES)
def ridge_predict(d):
    fit, peer = lsq.ridge(*d.inputs, 10), linear_model.Ridge(10).fit(d.matrix(), d.y)
    return lambda: fit.predict(d.new), lambda: peer.predict(d.matrix())


@job("`lasso`: `predict`", "scikit-learn", WIDE, [*MATRICES, "Genotypes"])
def lasso_predict(d):
    fit = lsq.lasso(*d.inputs, 0.2, convention="sklearn")
    peer = linear_model.Lasso(1).fit(d.matrix(), d.y)
    return lambda: fit.predict(d.new), lambda: peer.predict(d.matrix())


@job("`lasso_path`: `at`", "scikit-learn", WIDE, ["C", "Fortran", "sparse"])
def path_at(d):
    path = lsq.lasso_path(*d.inputs, convention="sklearn")
    return lambda: path.at(0.2), lambda: linear_model.Lasso(0.2).fit(d.standardized(), d.y)


@job("`bayes`: `predict_interval`", "scikit-learn", TALL, MATRICES)
def posterior_predict(d):
    posterior, peer = lsq.bayes(*d.inputs), linear_model.BayesianRidge().fit(d.array(), d.y)

    def interval():
        mean, sd = peer.predict(d.array(), return_std=True)
        return pd.DataFrame({"fit": mean, "lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd})

    return lambda: posterior.predict_interval(d.new), interval


@job("`bayes`: `sample`", "SciPy", TALL, ["C"])
def posterior_sample(d):
    posterior = lsq.bayes(*d.inputs)
    mean, cov, count = posterior.mean, posterior.cov, d.n
    return (
        lambda: posterior.sample(count),
        lambda: stats.multivariate_t(mean, cov, posterior.df, seed=0).rvs(count),
    )


@job("`lmm`: `predict`", "statsmodels", TALL, FORMULAS)
def lmm_predict(d):
    fit, peer = lsq.lmm(LMM, d.new), statsmodels_lmm(d)
    effects = pd.Series({group: b.iloc[0] for group, b in peer.random_effects.items()})
    return lambda: fit.predict(d.new), lambda: peer.predict(d.frame()) + d.table.g.map(effects)


@job("`lmm`: `summary`", "statsmodels", TALL, ["formula"])
def lmm_summary(d):
    fit, peer = lsq.lmm(LMM, d.new), statsmodels_lmm(d)
    return lambda: str(copy.copy(fit).summary()), lambda: str(uncached(peer).summary())


@job("`gam`: `predict`", "statsmodels", TALL, FORMULAS)
def gam_predict(d):
    fit, peer = lsq.gam(GAM, d.new), statsmodels_gam(d.table[["z", "w"]].to_numpy(), d.y)
    return (
        lambda: fit.predict(d.new),
        lambda: peer.predict(np.ones((d.n, 1)), d.frame()[["z", "w"]].to_numpy()),
    )


@job("`gam`: `summary`", "statsmodels", TALL, ["formula"])
def gam_summary(d):
    fit, peer = lsq.gam(GAM, d.new), statsmodels_gam(d.table[["z", "w"]].to_numpy(), d.y)
    return lambda: str(copy.copy(fit).summary()), lambda: str(uncached(peer).summary())
