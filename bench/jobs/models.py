"""Fitting each model."""

from contextlib import suppress
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, sparse, special, stats
from scipy.sparse.linalg import spsolve
from sklearn import linear_model
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.sandbox.regression.penalized import TheilGLS

import lsq
import lsq.sklearn
from jobs import DENSE, EVERY_TALL, FORMULAS, MATRICES, TALL, WIDE, job, tall_and_wide

STACKS = [(3000, 6), (300_000, 6), (3_000_000, 6)]  # all the members' rows
LAMS = np.geomspace(1e4, 0.1, 100)


@job("`lstsq`, wide", "NumPy", WIDE, DENSE)
@job("`lstsq`, tall", "NumPy", TALL, DENSE)
def lstsq(d):
    return lambda: tuple(lsq.lstsq(d.X, d.y)), lambda: np.linalg.lstsq(d.X, d.y)


@job("`lstsq`, a stack of 30 × p", "NumPy's stacked QR", STACKS, ["C", "Fortran", "float32"])
def stack(d):
    members = d.n // 30
    a = d.X[: 30 * members].reshape(members, 30, d.p, order="A")
    b = d.y[: 30 * members].reshape(members, 30, 1)

    def peer():
        Q, R = np.linalg.qr(a)
        return np.linalg.solve(R, Q.mT @ b)

    return lambda: lsq.lstsq(a, b)[0], peer


@job("`nnls`, wide", "SciPy", WIDE, DENSE)
@job("`nnls`, tall", "SciPy", TALL, DENSE)
def nnls(d):
    return lambda: lsq.nnls(d.X, d.y), lambda: optimize.nnls(d.X, d.y)


@job("`leverage`", "NumPy", TALL, MATRICES)
def leverage(d):
    return lambda: lsq.leverage(d.X), lambda: np.square(np.linalg.qr(d.array())[0]).sum(1)


@job("`standardize`", "NumPy", TALL, DENSE)
def standardize(d):
    def peer():
        X = d.array()
        Z = X - X.mean(axis=0)
        Z /= Z.std(axis=0)
        if d.way == "pandas":
            return pd.DataFrame(Z, d.X.index, d.X.columns, copy=False)
        return type(d.X)(Z, schema=d.X.columns) if d.way == "Polars" else Z

    return lambda: lsq.standardize(d.X), peer


def statsmodels_ols(d):
    if "formula" in d.way:
        return smf.ols(d.inputs[0], d.frame()).fit()
    return sm.OLS(d.y, d.with_ones()).fit()


@job("`ols`", "statsmodels", TALL, EVERY_TALL)
def ols(d):
    return lambda: lsq.ols(*d.inputs).p, lambda: statsmodels_ols(d).pvalues


def within(d, *factors):
    """Least squares after the factors' means are subtracted in turn, until nothing moves."""
    A = np.column_stack([d.array(), d.y])
    dummies = [sparse.csr_array((np.ones(d.n), (g, np.arange(d.n)))) for g in factors]
    moved = np.inf
    while moved > 1e-8:
        for g, D in zip(factors, dummies, strict=True):
            means = D @ A / np.maximum(D.sum(axis=1), 1)[:, None]
            A -= means[g]
        moved = np.abs(means).max() if len(factors) > 1 else 0
    return np.linalg.lstsq(A[:, :-1], A[:, -1])


@job("`ols`, two absorbed factors", "NumPy, SciPy", TALL, EVERY_TALL)
def absorb(d):
    factors = [d.groups, d.random.integers(20, size=d.n)]
    return lambda: lsq.ols(*d.inputs, absorb=factors).p, lambda: within(d, *factors)


@job("`ols`, `C(g)` of n/100 levels", "NumPy, SciPy", TALL, FORMULAS)
def large_factor(d):
    return lambda: lsq.ols(f"{d.inputs[0]} + C(g)", d.new).p, lambda: within(d, d.groups)


def chunked(d):
    """Ten copies of the data, as Dask arrays."""
    return [da.concatenate([da.from_array(a, -1, name=False)] * 10) for a in (d.X, d.y)]


def dask_lstsq(X, y):
    ones = da.ones((len(y), 1), chunks=(X.chunks[0], 1))
    return da.linalg.lstsq(da.hstack([ones, X]).rechunk({1: -1}), y)[0].compute()


@job("`Accumulator`, ten such chunks", "Dask", TALL, ["C", "Fortran", "float32"])
def accumulator(d):
    def ours():
        rows = lsq.Accumulator()
        for _ in range(10):
            rows.add(d.X, d.y)
        return lsq.ols(rows).params

    return ours, partial(dask_lstsq, *chunked(d))


@job("`ols` on ten such Dask blocks", "Dask", TALL, ["C", "Fortran", "float32"])
def dask_ols(d):
    return partial(lsq.ols, *chunked(d)), partial(dask_lstsq, *chunked(d))


@job("`ols_many`", "NumPy", WIDE, DENSE)
def ols_many(d):
    def peer():
        A = np.column_stack([np.ones(d.n), d.y])
        params, rss, *_ = np.linalg.lstsq(A, d.array())
        return params / np.sqrt(np.outer(np.linalg.inv(A.T @ A).diagonal(), rss / (d.n - 2)))

    return lambda: lsq.ols_many(d.y, d.X).t, peer


@job("`scan`, a matrix", "NumPy, SciPy", WIDE, MATRICES)
def scan(d):
    return lambda: lsq.scan(d.X, d.y), lambda: numpy_scan(d.array(), d.y)


def numpy_scan(X, y):
    """The table of `lsq.scan`, with no covariates, missing values or checks."""
    mean = X.mean(axis=0)
    X, y, df = X - mean, y - y.mean(), len(y) - 2
    xx, xy = np.einsum("ij,ij->j", X, X), y @ X
    beta = xy / xx
    se = np.sqrt((y @ y - beta * xy) / df / xx)
    t = beta / se
    p, names = 2 * stats.t.sf(np.abs(t), df), [f"x{j}" for j in range(len(t))]
    table = {"chrom": "0", "pos": 0, "id": names, "effect_allele": "", "other_allele": ""}
    table |= {"freq": mean / 2, "n": len(y), "beta": beta, "se": se, "t": t, "p": p}
    return pd.DataFrame(table | {"neg_log10_p": -np.log10(p), "status": "ok"}, copy=False)


@tall_and_wide("`ridge`", "scikit-learn")
def ridge(d):
    return (
        lambda: lsq.ridge(*d.inputs, 10),
        lambda: linear_model.Ridge(10).fit(d.standardized(), d.y),
    )


@tall_and_wide("`ridge_path`", "scikit-learn")
def ridge_path(d):
    def peer():
        Y = np.broadcast_to(d.y[:, None], (d.n, len(LAMS)))
        return linear_model.ridge_regression(d.standardized(dense=True), Y, LAMS, solver="svd")

    return lambda: lsq.ridge_path(*d.inputs, LAMS), peer


@tall_and_wide("`ridge_cv`", "scikit-learn")
def ridge_cv(d):
    return (
        lambda: lsq.ridge_cv(*d.inputs, LAMS),
        lambda: linear_model.RidgeCV(LAMS).fit(d.standardized(), d.y),
    )


@tall_and_wide("`lasso`", "scikit-learn")
def lasso(d):
    return (
        lambda: lsq.lasso(*d.inputs, 0.2, convention="sklearn"),
        lambda: linear_model.Lasso(0.2).fit(d.standardized(), d.y),
    )


def sklearn_path(d):
    return linear_model.lasso_path(
        d.standardized(), d.y - d.y.mean(), eps=1e-2 if d.n < d.p else 1e-4
    )


@tall_and_wide("`lasso_path`", "scikit-learn")
def lasso_path(d):
    return lambda: lsq.lasso_path(*d.inputs), lambda: sklearn_path(d)


@tall_and_wide("`lasso_cv`", "scikit-learn")
def lasso_cv(d):
    peer = linear_model.LassoCV(cv=10, eps=1e-2 if d.n < d.p else 1e-4)
    return lambda: lsq.lasso_cv(*d.inputs), lambda: peer.fit(d.standardized(), d.y)


@tall_and_wide("`stability_selection`", "scikit-learn's LARS")
def stability_selection(d):
    q = min(10, d.p // 2)

    def peer():
        Z, counts = d.standardized(dense=True), np.zeros(d.p)
        for _ in range(50):
            for half in np.array_split(d.random.permutation(d.n), 2):
                X, y = Z[half] - Z[half].mean(axis=0), d.y[half] - d.y[half].mean()
                with suppress(ValueError):  # LARS can fail where integer columns tie
                    counts[linear_model.lars_path(X, y, method="lasso", max_iter=q)[1]] += 1
        return counts

    return lambda: lsq.stability_selection(*d.inputs, q=q), peer


@tall_and_wide("`finemap`", "NumPy")
def finemap(d):
    def peer():
        """Ten single effects with fixed variances, until their probabilities settle."""
        Z, residuals = d.standardized(dense=True), d.y - d.y.mean()
        noise = residuals.var() / 2 / d.n
        shrinkage = 1 / (1 + noise / (0.2 * residuals.var()))
        chances, fitted = np.zeros((10, d.p)), np.zeros((10, d.n))
        for _ in range(100):
            before = chances.copy()
            for k in range(10):
                residuals += fitted[k]
                slopes = residuals @ Z / d.n
                chances[k] = special.softmax(shrinkage * slopes**2 / (2 * noise))
                fitted[k] = Z @ (chances[k] * shrinkage * slopes)
                residuals -= fitted[k]
            if np.abs(chances - before).max() < 1e-3:
                break
        return 1 - np.prod(1 - chances, axis=0)

    return lambda: lsq.finemap(*d.inputs).pip, peer


@tall_and_wide("`bayes`", "scikit-learn")
def bayes(d):
    def peer():
        return linear_model.BayesianRidge().fit(d.standardized(dense=True), d.y)

    def dual():
        """BayesianRidge forms the p × p covariance, which at this size does not fit in memory."""
        Z = d.standardized(dense=True)
        gain = np.linalg.solve(Z @ Z.T + np.eye(d.n), Z)
        return d.y @ gain, np.sqrt(1 - np.einsum("ij,ij->j", gain, Z))

    return lambda: lsq.bayes(*d.inputs).sd, peer if d.p < 10_000 else dual


@job("`penalized`", "statsmodels", TALL, EVERY_TALL)
def penalized(d):
    differences = np.diff(np.eye(d.p), axis=0)
    K, restrictions = differences.T @ differences, np.pad(differences, ((0, 0), (1, 0)))
    return (
        lambda: lsq.penalized(*d.inputs, penalty=K, lam=3).se,
        lambda: TheilGLS(d.y, d.with_ones(), restrictions).fit(3).bse,
    )


def statsmodels_gam(z, y):
    count = z.shape[1]
    splines = BSplines(z, df=[24] * count, degree=[3] * count)
    return GLMGam(y, np.ones(len(y)), splines, [1.0] * count).fit()


@job("`spline`", "statsmodels", TALL, ["formula"])
def spline(d):
    z = d.table[["z"]].to_numpy()
    return lambda: lsq.spline(z, d.y), lambda: statsmodels_gam(z, d.y)


GAM, LMM = "y ~ s(z, k=24) + s(w, k=24)", "y ~ v0 + (1 | g)"


@job("`gam`", "statsmodels", TALL, FORMULAS)
def gam(d):
    return lambda: lsq.gam(GAM, d.new), lambda: statsmodels_gam(d.frame()[["z", "w"]].values, d.y)


def statsmodels_lmm(d):
    return smf.mixedlm("y ~ v0", d.frame(), groups="g").fit()


@job("`lmm`, groups", "statsmodels", TALL, FORMULAS)
def lmm(d):
    return lambda: lsq.lmm(LMM, d.new), lambda: statsmodels_lmm(d)


@job("`blup`", "SciPy's `spsolve`", TALL, EVERY_TALL)
def blup(d):
    Z = sparse.csr_array((np.ones(d.n), (np.arange(d.n), d.groups)))

    def henderson():
        X = d.with_ones()
        mixed, inner = Z.T @ X, Z.T @ Z + 2 * sparse.eye_array(Z.shape[1])
        left = sparse.block_array([[X.T @ X, mixed.T], [mixed, inner]], format="csc")
        return spsolve(left, np.append(d.y @ X, Z.T @ d.y))

    return lambda: lsq.blup(*d.inputs, Z=Z, G=0.5), henderson


def estimator(name, **options):
    def calls(d):
        ours, theirs = (getattr(side, name)(**options) for side in (lsq.sklearn, linear_model))
        return lambda: ours.fit(d.X, d.y), lambda: theirs.fit(d.X, d.y)

    for shape, sizes in (("tall", TALL), ("wide", WIDE)):
        job(f"`sklearn.{name}`, {shape}", "scikit-learn", sizes, MATRICES)(calls)


for name in ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"):
    estimator(name)
for name in ("LassoCV", "ElasticNetCV"):
    estimator(name, eps=1e-2)
