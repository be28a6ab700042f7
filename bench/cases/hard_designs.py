"""Every model on designs that are hard for solvers. `bench/cliffs.py` prints them as one table.

No model standardises, except `finemap`, so the units of the columns reach the solvers. Most answers
are slopes, which are compared by their predictions: those are unique where the slopes are not.
"""

from functools import cache, lru_cache, partial

import numpy as np

from cases import library, response, timed
from cases._lasso import data_file
from cases.genomics import PLINK2, THREADS, commands, saved, with_lsq
from cases.lasso_path import GLMNET
from harness import Case, Python, R


@lru_cache(maxsize=4)
def normal(n, p, seed=0):
    return np.random.default_rng(seed).standard_normal((n, p))


def autoregressive(n, p):
    X = np.array(normal(n, p), order="F")
    for j in range(1, p):
        X[:, j] = 0.95 * X[:, j - 1] + np.sqrt(1 - 0.95**2) * X[:, j]
    return X


def low_rank(n, p):
    rank = max(2, min(n, p) // 10)
    return normal(n, rank, 1) @ normal(rank, p, 2) / np.sqrt(rank)


def smooth(n, p):
    """Rows are curves, as spectra are, so the singular values fall steadily to rounding."""
    places, peaks = np.linspace(0, 1, p), np.linspace(0, 1, 200)
    return normal(n, 200) ** 2 @ np.exp(-np.square(peaks[:, None] - places) / 0.002)


SIMULATED = {
    "independent": normal,
    "AR 0.95": autoregressive,
    "one factor": lambda n, p: np.sqrt(0.2) * normal(n, p) + np.sqrt(0.8) * normal(n, 1, 1),
    "low rank": low_rank,
    "nearly low rank": lambda n, p: low_rank(n, p) + 0.01 * normal(n, p),
    "smooth": smooth,
    "graded": lambda n, p: normal(n, p) * np.geomspace(1e-4, 1e4, p),
    "one large column": lambda n, p: normal(n, p) * np.r_[1e6, np.ones(p - 1)],
    "heavy-tailed": lambda n, p: np.random.default_rng(0).standard_t(1.5, (n, p)),
    "duplicated": lambda n, p: normal(n, p)[:, np.arange(p) // 2],
    "nearly duplicated": lambda n, p: SIMULATED["duplicated"](n, p) + 1e-5 * normal(n, p, 1),
}


@cache
def measured(name):
    if name == "mice":
        G = library("lsq").read_plink(data_file("mouse_hs1940.bed")).filter(min_maf=0.05)
        X = G.to_numpy()
        return np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    return library("pandas").read_csv(data_file(f"{name}.csv.gz")).drop(columns="y").to_numpy()


def real(name, n, p):
    """A corner of at most n × p. A tall one has ten rows a column; riboflavin's rows are genes."""
    X = measured(name)
    if n < p:
        return X[:n, :p]
    X = (X.T if name == "riboflavin" else X)[:n]
    return X[:, : min(p, len(X) // 10)]


def independent_as(name, n, p):
    return normal(*real(name, n, p).shape)


REAL = {name: partial(real, name) for name in ("mice", "riboflavin", "eyedata")}
# lsq alone runs on these, to show what each real design costs beyond its shape.
TWINS = {f"independent as {name}": partial(independent_as, name) for name in REAL}


def linear(X):
    """A response in which the units of the columns play no part."""
    y = response(X / X.std(axis=0), np.random.default_rng(3))
    return {"X": np.ascontiguousarray(X), "y": (y - y.mean()) / y.std()}


def binary(X):
    data = linear(X)
    return data | {"y": (data["y"] > 0).astype(np.float64)}


def on_grid(outcome, l1_ratio=1.0):
    """Centred columns, 100 λ as in glmnet's default, and ten folds."""

    def with_grid(X):
        data = outcome(X - X.mean(axis=0))
        n, p = X.shape
        top = np.abs(data["X"].T @ data["y"]).max() / n / l1_ratio
        lams = np.geomspace(top, top * (1e-4 if n > p else 1e-2), 100)
        return data | {"lams": lams, "folds": np.arange(n) % 10 + 1.0}

    return with_grid


def mixture(X):
    """Up to 50 columns have a positive share in the response."""
    random = np.random.default_rng(3)
    chosen = random.choice(X.shape[1], min(50, X.shape[1] // 2), replace=False)
    signal = X[:, chosen] @ (random.random(len(chosen)) / X[:, chosen].std(axis=0))
    return {
        "X": np.ascontiguousarray(X),
        "y": signal + 0.3 * signal.std() * normal(len(X), 1, 4)[:, 0],
    }


def many_responses(X):
    data = linear(X)
    return data | {"y": data["y"][:, None] + normal(len(X), 5000, 4)}


def with_groups(X):
    data = linear(X)
    g, h = np.random.default_rng(4).integers([[len(X) // 10], [10]], size=(2, len(X)))
    return data | {"y": data["y"] + np.sin(g) + np.cos(h), "g": g * 1.0, "h": h * 1.0}


def curved(X):
    data = linear(X)
    return data | {"y": data["y"] + np.sin(2 * data["X"] / X.std(axis=0)).sum(axis=1)}


def with_genotypes(outcome):
    """The design is the covariates of a scan."""

    def fileset(X):
        data = outcome(X)
        G = library("lsq").datasets.simulate_genotypes(len(X), 10_000, missing=0.01)
        return saved(G, data["y"] + 1, data["X"].T)  # PLINK codes a disease as 1 and 2

    return fileset


def difference(data, reference, answer):
    if reference.shape != answer.shape:
        return np.inf
    gap = np.nan_to_num(answer - reference)
    return np.linalg.norm(gap) / (np.linalg.norm(np.nan_to_num(reference)) or 1)


def prediction_difference(data, reference, answer):
    X = data["X"] - data["X"].mean(axis=0)
    slopes = (np.nan_to_num(values).reshape(-1, X.shape[1]) for values in (reference, answer))
    return difference(data, *(X @ rows.T for rows in slopes))


def ours(function, answer=lambda fit: fit.coef, **options):
    def call(lsq, X, y, lams=None, folds=None):
        grid = {} if lams is None else {"lams": lams, "convention": "glmnet"}
        if function == "lasso_cv":
            grid["folds"] = folds
        return answer(getattr(lsq, function)(X, y, **grid, **options))

    return timed("lsq", call)


def scikit_learn(estimator, **options):
    def call(models, X, y):
        return getattr(models, estimator)(**options).fit(X, y).coef_

    return timed("sklearn.linear_model", call)


def logistic(C, solvers=("lbfgs", "newton-cholesky")):
    return {
        f"scikit-learn {solver}": scikit_learn("LogisticRegression", C=C, solver=solver)
        for solver in solvers
    }


def lasso_paths(a=1.0, family="gaussian"):
    def adelie(ad, X, y, lams, folds):
        options = {"lmda_path": lams, "alpha": a, "early_exit": False, "progress_bar": False}
        return ad.grpnet(X, getattr(ad.glm, family)(y), **options).betas.toarray()

    def enet_path(models, X, y, lams, folds):
        return models.enet_path(X, y, l1_ratio=a, alphas=lams)[1].T

    glmnet = f'glmnet(X, y, "{family}", alpha = {a}, lambda = lams, standardize = FALSE)'
    options = {"l1_ratio": a, "family": family, **RAW}
    contenders = {
        "lsq": ours("lasso_path", lambda path: path.coefs.toarray(), **options),
        "glmnet": R(GLMNET, glmnet, "as.matrix(result$beta)"),
        "adelie": Python(timed("adelie", adelie, order="F").prepare, np.asarray, ADELIE),
    }
    if family == "gaussian":
        contenders["scikit-learn"] = timed("sklearn.linear_model", enet_path, order="F")
    return contenders


def scikit_learn_cv(models, X, y, lams, folds):
    splits = library("sklearn.model_selection").PredefinedSplit(folds)
    return models.LassoCV(alphas=lams, cv=splits, n_jobs=-1).fit(X, y).mse_path_.mean(axis=1)


def scans(mode, output, statistic):
    def scan(lsq, G, prefix):
        return lsq.scan(G, G.samples.pheno1, covariates=lsq.read_phenotypes(f"{prefix}.cov"))

    line = (
        f"{PLINK2} --bfile g --covar g.cov --covar-variance-standardize --vif 1e9 --max-corr 1 "
        f"--glm hide-covar {mode} --threads {THREADS}"
    )
    return {
        "lsq": with_lsq(scan, lambda hits: hits.t.abs()),
        "plink2": commands([line], f"plink2.PHENO1.glm.{output}", lambda table: table[statistic]),
    }


def statsmodels_ols(api, X, y):
    return api.OLS(y, np.column_stack([np.ones(len(y)), X])).fit().params[1:]


def lmm(lsq, X, y, g, h):
    fixed = {f"x{j}": column for j, column in enumerate(X.T)}
    formula = f"y ~ {' + '.join(fixed)} + (1 | g) + (1 | h)"
    return lsq.lmm(formula, fixed | {"y": y, "g": g, "h": h}).fitted


def gam(lsq, X, y):
    return lsq.gam(SMOOTHS, dict(zip("abxz", X.T, strict=True), y=y)).fitted


ADELIE = "LSQ_BENCH_ADELIE"
RAW = {"standardize": False}
BINOMIAL_RIDGE = {"lsq": ours("ridge", lam=1.0, family="binomial", convention="sklearn", **RAW)}
NNLS = {
    "lsq": ours("nnls", lambda result: result[0]),
    "SciPy": timed("scipy.optimize", lambda scipy, X, y: scipy.nnls(X, y)[0]),
}
RIDGE_LAMS = np.geomspace(1e6, 1e-1, 50)
SMOOTHS = "y ~ " + " + ".join(f"s({v}, k = 20, bs = 'ps')" for v in "abxz")
MGCV = "library(mgcv); frame <- data.frame(a = X[, 1], b = X[, 2], x = X[, 3], z = X[, 4])"
LARGE = [(10_000, 200), (300, 6000)]
MEDIUM = [(5000, 200), (150, 4000)]
SMALL = [(3000, 100), (100, 2000)]

# Each model's shapes, data from a design, contenders and measure of disagreement.
MODELS = {
    "lstsq": (
        LARGE,
        linear,
        {
            "lsq": ours("lstsq", lambda result: result[0]),
            "NumPy": timed("numpy.linalg", lambda la, X, y: la.lstsq(X, y)[0]),
            "SciPy gelsy": timed(
                "scipy.linalg", lambda la, X, y: la.lstsq(X, y, 1e-12, lapack_driver="gelsy")[0]
            ),
        },
        prediction_difference,
    ),
    "nnls": (MEDIUM, mixture, NNLS, prediction_difference),
    "nnls, effects of both signs": (MEDIUM, linear, NNLS, prediction_difference),
    "ols": (
        LARGE[:1],
        linear,
        {
            "lsq": ours("ols", lambda fit: (fit.p, fit.coef)[1]),
            "statsmodels": timed("statsmodels.api", statsmodels_ols),
        },
        prediction_difference,
    ),
    "ols_many": (
        [(500, 40)],
        many_responses,
        {
            "lsq": ours("ols_many"),
            "limma": R(
                "library(limma); E <- t(y)", "lmFit(E, cbind(1, X))", "t(result$coefficients[, -1])"
            ),
        },
        prediction_difference,
    ),
    "glm": (
        [(30_000, 60)],
        binary,
        {"lsq": ours("glm", family="binomial"), **logistic(np.inf)},
        prediction_difference,
    ),
    "ridge": (
        LARGE,
        linear,
        {"lsq": ours("ridge", lam=1.0, **RAW), "scikit-learn": scikit_learn("Ridge")},
        prediction_difference,
    ),
    "ridge_cv": (
        MEDIUM,
        linear,
        {
            "lsq": timed("lsq", lambda lsq, X, y: lsq.ridge_cv(X, y, RIDGE_LAMS, **RAW).fit.coef),
            "scikit-learn": scikit_learn("RidgeCV", alphas=RIDGE_LAMS),
        },
        prediction_difference,
    ),
    "binomial ridge": (MEDIUM[:1], binary, BINOMIAL_RIDGE | logistic(1.0), prediction_difference),
    "wide binomial ridge": (
        MEDIUM[1:],
        binary,
        BINOMIAL_RIDGE | logistic(1.0, ["lbfgs", "newton-cg"]),
        prediction_difference,
    ),
    "lasso_path": (MEDIUM, on_grid(linear), lasso_paths(), prediction_difference),
    "elastic net": (MEDIUM, on_grid(linear, 0.5), lasso_paths(0.5), prediction_difference),
    "binomial lasso": (
        SMALL,
        on_grid(binary),
        lasso_paths(family="binomial"),
        prediction_difference,
    ),
    "lasso_cv": (
        SMALL,
        on_grid(linear),
        {
            "lsq": ours("lasso_cv", lambda cv: cv.mse, **RAW),
            "glmnet": R(
                GLMNET,
                "cv.glmnet(X, y, lambda = lams, foldid = folds, standardize = FALSE)",
                "result$cvm",
            ),
            "scikit-learn": timed("sklearn.linear_model", scikit_learn_cv, order="F"),
        },
        difference,
    ),
    "finemap": (
        [(2000, 200), (200, 1000)],
        linear,
        {"lsq": ours("finemap"), "susieR": R("library(susieR)", "susie(X, y)", "coef(result)[-1]")},
        prediction_difference,
    ),
    "lmm": (
        [(10_000, 20)],
        with_groups,
        {
            "lsq": timed("lsq", lmm),
            "lme4": R("library(lme4)", "lmer(y ~ X + (1 | g) + (1 | h))", "fitted(result)"),
        },
        difference,
    ),
    "gam": (
        [(10_000, 4)],
        curved,
        {
            "lsq": timed("lsq", gam),
            "bam": R(MGCV, f"bam({SMOOTHS}, data = cbind(frame, y))", "fitted(result)"),
        },
        difference,
    ),
    "scan": ([(4000, 10)], with_genotypes(linear), scans("", "linear", "T_STAT"), difference),
    "binary scan": (
        [(4000, 10)],
        with_genotypes(binary),
        scans("cc-residualize", "logistic.hybrid", "Z_STAT"),
        difference,
    ),
}


def build(outcome, design, n, p):
    return outcome(design(n, p))


def cases():
    for model, (shapes, outcome, contenders, judge) in MODELS.items():
        for n, p in shapes:
            for name, design in (SIMULATED | REAL | TWINS).items():
                yield Case(
                    f"{model}, {n:,} × {p:,}: {name}",
                    partial(build, outcome, design, n, p),
                    {"lsq": contenders["lsq"]} if name in TWINS else contenders,
                    judge=judge,
                )


CASES = list(cases())
