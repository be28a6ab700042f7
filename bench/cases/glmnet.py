"""The binomial lasso. The peers run at their default tolerances, and lsq at a gap of 1e-7."""

from functools import partial

import numpy as np

from cases import library, timed
from cases._lasso import mouse, simulated
from cases.lasso_path import GLMNET, dense
from harness import Case, Python, R


def dichotomized(design):
    """The rows with a positive response are the cases."""
    data = design()
    X, y = data["X"], (data["y"] > 0).astype(np.float64)
    top = np.abs(X.T @ y).max() / len(y)
    return {"X": X, "y": y, "lams": data["lams"] * top / data["lams"][0], "folds": data["folds"]}


DESIGNS = {
    "independent 1,000 × 50,000": partial(simulated, 1000, 50_000),
    "independent 50,000 × 300": partial(simulated, 50_000, 300),
    "mouse_hs1940": mouse,
    "correlation 0.5, 500 × 20,000": partial(simulated, 500, 20_000, 0.5),
    "correlation 0.5, 200,000 × 40": partial(simulated, 200_000, 40, 0.5),
}
BINOMIAL = {"family": "binomial", "convention": "glmnet"}


def lsq_path(lsq, X, y, lams, **_):
    return lsq.lasso_path(X, y, lams, **BINOMIAL)


def lsq_cv(lsq, X, y, lams, folds):
    return lsq.lasso_cv(X, y, lams, folds=folds, **BINOMIAL).deviance


def adelie_path(ad, X, y, lams, folds, **options):
    return ad.grpnet(X, ad.glm.binomial(y), lmda_path=lams, early_exit=False, **options)


def adelie_cv(ad, X, y, lams, folds, **options):
    """adelie draws its own folds and grid, and does not fit the full data."""
    grid = {"min_ratio": lams[-1] / lams[0], "lmda_path_size": len(lams)}
    return 2 * ad.cv_grpnet(X, ad.glm.binomial(y), n_folds=10, seed=0, **grid, **options).avg_losses


def adelie(call, answer=np.asarray):
    """With one thread and with two, since either may be the faster."""

    def contender(count):
        threaded = partial(call, progress_bar=False, n_threads=count)
        return Python(timed("adelie", threaded, order="F").prepare, answer, "LSQ_BENCH_ADELIE")

    return {"adelie": contender(1), "adelie 2 threads": contender(2)}


def worst_gap(data, _, answer):
    """The largest duality gap over the null deviance, for centred unit-variance columns."""
    special = library("scipy.special")
    X, y = data["X"], data["y"]
    params = answer.reshape(-1, X.shape[1] + 1)
    if len(params) < len(data["lams"]):
        return f"stopped after {len(params)} λ"

    def entropy(mean):
        return 2 * (special.entr(mean) + special.entr(1 - mean)).sum(axis=0)

    l1 = len(y) * data["lams"]
    eta = params[:, 0] + X @ params[:, 1:].T
    variance = special.expit(eta) * special.expit(-eta)
    residuals = y[:, None] - special.expit(eta)
    residuals -= variance * residuals.sum(axis=0) / variance.sum(axis=0)
    rho = np.maximum(1, np.abs(X.T @ residuals).max(axis=0) / l1)
    deviance = 2 * (np.logaddexp(0, eta) - y[:, None] * eta).sum(axis=0)
    primal = deviance + 2 * l1 * np.abs(params[:, 1:]).sum(axis=1)
    gaps = (primal - entropy(y[:, None] - residuals / rho)) / entropy(np.full(len(y), y.mean()))
    return f"gap {gaps.max():.0e}, {np.count_nonzero(params[-1, 1:])} selected"


def path_case(name, design):
    call = 'glmnet(X, y, "binomial", lambda = lams, standardize = FALSE)'
    contenders = {
        "lsq": timed("lsq", lsq_path, lambda r: np.column_stack([r.intercepts, dense(r.coefs)])),
        "glmnet": R(GLMNET, call, "as.matrix(coef(result))"),
        **adelie(adelie_path, lambda r: np.column_stack([r.intercepts, dense(r.betas)])),
    }
    data = partial(dichotomized, design)
    return Case(f"binomial path, {name}", data, contenders, "3× as a geometric mean", worst_gap)


def cv_case(name, design):
    call = 'cv.glmnet(X, y, family = "binomial", lambda = lams, foldid = folds)'
    contenders = {
        "lsq": timed("lsq", lsq_cv),
        "glmnet": R(GLMNET, call, "result$cvm"),
        **adelie(adelie_cv),
    }
    data = partial(dichotomized, design)
    return Case(f"binomial CV, 10 folds, {name}", data, contenders, "4× as a geometric mean")


CASES = [case(name, design) for case in (path_case, cv_case) for name, design in DESIGNS.items()]
