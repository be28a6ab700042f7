"""Every public function, through each way in, at three sizes, beside the best Python peer.

`python bench/breadth.py [text]` prints a Markdown table of the peer's time over lsq's. Contenders
share this process, with a pause between them. R, plink2 and GEMMA are timed in run.py instead.
"""

import io
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from bed_reader import open_bed, to_bed
from scipy import sparse, stats
from sklearn import decomposition, linear_model, preprocessing
from statsmodels.gam.api import BSplines, GLMGam

import lsq
from measure import megabytes, reset_peak

TALL, WIDE = [(230, 7), (23_000, 37), (230_000, 37)], [(47, 310), (190, 4700), (190, 47_000)]
COHORTS = [(150, 700), (1300, 5000), (1300, 50_000)]


def named(X):
    return pd.DataFrame(X, columns=[f"v{j}" for j in range(X.shape[1])])


WAYS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "pandas": named,
    "Polars": lambda X: pl.DataFrame(X, schema=list(named(X[:0]))),
    "sparse": sparse.csc_array,
}
DENSE = [way for way in WAYS if way != "sparse"]


def array(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, float)


def sm_ols(X, y):
    return sm.OLS(y, np.column_stack([np.ones(len(y)), array(X)])).fit()


def scaled(estimator, X, y):
    return estimator.fit(
        preprocessing.scale(X if sparse.issparse(X) else array(X), with_mean=False), y
    )


def sk_path(X, y):
    Z = preprocessing.scale(X if sparse.issparse(X) else array(X), with_mean=not sparse.issparse(X))
    return linear_model.lasso_path(Z, y - y.mean(), eps=1e-2 if len(y) < X.shape[1] else 1e-4)


def numpy_scan(X, y):
    X, y = array(X), y - y.mean()
    X = X - X.mean(axis=0)
    r = y @ X / np.sqrt(np.einsum("ij,ij->j", X, X) * (y @ y))
    t = r * np.sqrt((len(y) - 2) / (1 - r * r))
    return pd.DataFrame({"t": t, "p": 2 * stats.t.sf(np.abs(t), len(y) - 2)})


def numpy_many(X, y):
    A, Y = np.column_stack([np.ones(len(y)), y]), array(X)
    params, rss, *_ = np.linalg.lstsq(A, Y)
    return params / np.sqrt(np.outer(np.linalg.inv(A.T @ A).diagonal(), rss / (len(y) - 2)))


def drawn(plot):
    plot.figure.savefig(io.BytesIO(), dpi=72)
    plt.close("all")


def plain_panels(fit):
    figure, panels = plt.subplots(2, 2, figsize=(9, 7.2), layout="constrained")
    influence = fit.get_influence()
    standardized = influence.resid_studentized_internal
    panels[0, 0].plot(fit.fittedvalues, fit.resid, "o")
    sm.qqplot(standardized, line="q", ax=panels[0, 1])
    panels[1, 0].plot(fit.fittedvalues, np.sqrt(np.abs(standardized)), "o")
    panels[1, 1].plot(influence.hat_matrix_diag, standardized, "o")
    return figure


def penalised_bspline(z, y):
    return GLMGam(
        y,
        np.ones(len(y)),
        BSplines(z, df=[24] * z.shape[1], degree=[3] * z.shape[1]),
        [1.0] * z.shape[1],
    ).fit()


LAMS = np.geomspace(1e4, 0.1, 100)
# name, sizes, ways, lsq, the peer, its name
ON_MATRICES = [
    ("lstsq", TALL + WIDE, DENSE, lambda X, y: lsq.lstsq(X, y)[0], np.linalg.lstsq, "NumPy"),
    (
        "leverage",
        TALL,
        WAYS,
        lambda X, y: lsq.leverage(X),
        lambda X, y: np.square(np.linalg.qr(array(X))[0]).sum(1),
        "NumPy",
    ),
    (
        "standardize",
        TALL,
        DENSE,
        lambda X, y: lsq.standardize(X),
        lambda X, y: (Z := array(X) - array(X).mean(0)) / Z.std(0),
        "NumPy",
    ),
    (
        "ols",
        TALL,
        WAYS,
        lambda X, y: lsq.ols(X, y).p,
        lambda X, y: sm_ols(X, y).pvalues,
        "statsmodels",
    ),
    ("ols_many", WIDE, DENSE, lambda X, y: lsq.ols_many(y, X).t, numpy_many, "NumPy"),
    (
        "ridge",
        TALL + WIDE,
        WAYS,
        lambda X, y: lsq.ridge(X, y, 10),
        partial(scaled, linear_model.Ridge(10)),
        "scikit-learn",
    ),
    (
        "ridge_cv",
        TALL[:2] + WIDE,
        WAYS,
        lambda X, y: lsq.ridge_cv(X, y, LAMS),
        partial(scaled, linear_model.RidgeCV(LAMS)),
        "scikit-learn",
    ),
    (
        "lasso",
        TALL + WIDE,
        WAYS,
        lambda X, y: lsq.lasso(X, y, 0.2, convention="sklearn"),
        partial(scaled, linear_model.Lasso(0.2)),
        "scikit-learn",
    ),
    ("lasso_path", TALL + WIDE[:2], WAYS, lsq.lasso_path, sk_path, "scikit-learn"),
    (
        "lasso_cv",
        TALL + WIDE[:1],
        WAYS,
        lsq.lasso_cv,
        partial(scaled, linear_model.LassoCV(cv=10)),
        "scikit-learn",
    ),
    (
        "bayes",
        TALL + WIDE[:2],
        DENSE,
        lambda X, y: lsq.bayes(X, y).sd,
        partial(scaled, linear_model.BayesianRidge()),
        "scikit-learn",
    ),
    ("scan", WIDE, WAYS, lsq.scan, numpy_scan, "NumPy"),
]


def on_a_fit(n, p):
    """Pairs of calls on finished fits, and the formula models."""
    X, y = matrix(n, p)
    data = named(X).assign(
        y=y, g=np.arange(n) % max(n // 100, 9), z=np.sin(np.arange(n)), w=np.cos(np.arange(n) / 7)
    )
    formula = "y ~ " + " + ".join(data.columns[:p])
    ours, theirs, ridge, sk = (
        lsq.ols(formula, data),
        smf.ols(formula, data).fit(),
        lsq.ridge(X, y, 1),
        linear_model.Ridge().fit(X, y),
    )
    z = data[["z", "w"]].to_numpy()
    yield "ols, formula", partial(lsq.ols, formula, data), lambda: smf.ols(formula, data).fit()
    yield "predict, formula", partial(ours.predict, data), partial(theirs.predict, data)
    yield "predict, array", partial(ridge.predict, X), partial(sk.predict, X)
    yield (
        "predict_interval",
        partial(ours.predict_interval, data),
        lambda: theirs.get_prediction(data).summary_frame(),
    )
    yield "summary", lambda: str(ours.summary()), lambda: str(theirs.summary())
    yield "anova", partial(lsq.anova, ours, type=2), partial(sm.stats.anova_lm, theirs, typ=2)
    yield "influence", ours.influence, lambda: theirs.get_influence().cooks_distance
    yield (
        "robust",
        lambda: ours.robust().se,
        lambda: (
            sm.regression.linear_model.OLSResults(
                theirs.model, theirs.params.to_numpy(), theirs._results.normalized_cov_params
            ).HC3_se
        ),
    )
    yield "plot", lambda: drawn(ours.plot()), lambda: drawn(plain_panels(theirs))
    yield (
        "pairs",
        lambda: drawn(lsq.plot.pairs(data.iloc[:, :4])),
        lambda: drawn(pd.plotting.scatter_matrix(data.iloc[:, :4])[0, 0]),
    )
    if n < 100_000:
        yield (
            "lmm",
            partial(lsq.lmm, "y ~ v0 + (1 | g)", data),
            lambda: smf.mixedlm("y ~ v0", data, groups="g").fit(),
        )
        yield "spline", partial(lsq.spline, z[:, 0], y), partial(penalised_bspline, z[:, :1], y)
        yield (
            "gam",
            partial(lsq.gam, "y ~ s(z, k=24) + s(w, k=24)", data),
            partial(penalised_bspline, z, y),
        )


def on_genotypes(n, p):
    with tempfile.TemporaryDirectory() as folder:
        bed = Path(folder, "g.bed")
        lsq.datasets.simulate_genotypes(n, p).to_plink(bed)
        G, y = lsq.read_plink(bed), np.sin(np.arange(n))

        def calls():
            return open_bed(bed).read(dtype="float64")

        def standardized():
            return preprocessing.scale(calls(), copy=False)

        table = G.variants.assign(beta=0.1, freq=0.3)
        yield (
            "read_plink, to_numpy",
            lambda: lsq.read_plink(bed).to_numpy(),
            lambda: (calls(), open_bed(bed).sid, open_bed(bed).iid),
        )
        yield (
            "to_plink",
            partial(G.to_plink, Path(folder, "a")),
            partial(to_bed, Path(folder, "b.bed"), calls().astype(np.int8)),
        )
        yield "scan", partial(lsq.scan, G, y), lambda: numpy_scan(calls(), y)
        yield "kinship", partial(lsq.kinship, G), lambda: (Z := standardized()) @ Z.T
        yield (
            "pca",
            partial(lsq.pca, G, 10),
            lambda: decomposition.PCA(10, svd_solver="arpack").fit(standardized()),
        )
        yield (
            "ridge",
            partial(lsq.ridge, G, y, 100),
            lambda: linear_model.Ridge(100).fit(standardized(), y),
        )
        yield (
            "lasso",
            partial(lsq.lasso, G, y, 0.05, convention="sklearn"),
            lambda: linear_model.Lasso(0.05).fit(standardized(), y),
        )
        yield (
            "score",
            partial(G.score, table),
            lambda: (
                calls()[:, pd.Index(open_bed(bed).sid).get_indexer(table.id)]
                @ table.beta.to_numpy()
            ),
        )


def matrix(n, p, density=1.0):
    random = np.random.default_rng(0)
    X = random.integers(-9, 10, (n, p)) * (random.random((n, p)) < density) * 1.0
    return X, X[:, :5].sum(axis=1) / X.std() + random.standard_normal(n)


def measure(call):
    """The best time of the runs that fit in 0.1 s, but at least two, and the peak memory."""
    before, times = reset_peak(), []
    while len(times) < 2 - (sum(times) > 0.5) or sum(times) < 0.1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), megabytes("VmHWM") - before


def compare(pairs):
    """lsq's calls come first, because the peer's BLAS threads spin for a while afterwards."""
    time.sleep(0.15)
    ours = [measure(call) for call, _ in pairs]
    return [(mine, measure(peer)) for mine, (_, peer) in zip(ours, pairs, strict=True)]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(text=""):
    warnings.simplefilter("ignore")
    row("Function", "Peer", "Size", *WAYS, "lsq, ms", "MB, lsq / peer")
    row(*["---"] * (len(WAYS) + 5))
    for name, sizes, ways, ours, peer, peer_name in ON_MATRICES:
        for n, p in sizes if text in name else []:
            dense, thin = matrix(n, p), matrix(n, p, 0.1)
            inputs = [
                (
                    WAYS[way]((thin if way == "sparse" else dense)[0]),
                    (thin if way == "sparse" else dense)[1],
                )
                for way in ways
            ]
            results = compare([(partial(ours, *given), partial(peer, *given)) for given in inputs])
            ratios = [f"{theirs[0] / mine[0]:.1f}" for mine, theirs in results] + [""] * (
                len(WAYS) - len(ways)
            )
            mine, theirs = results[0]
            row(
                name,
                peer_name,
                f"{n:,} × {p:,}",
                *ratios,
                f"{1e3 * mine[0]:.3g}",
                f"{mine[1]:.0f} / {theirs[1]:.0f}",
            )
    for title, calls, sizes in (
        ("Fits and formulas", on_a_fit, TALL),
        ("Genotypes", on_genotypes, COHORTS),
    ):
        if text.lower() not in title.lower():
            continue
        cells = {}
        for size in sizes:
            for name, *pair in calls(*size):
                ((mine, theirs),) = compare([pair])
                cells.setdefault(name, []).append(
                    f"{theirs[0] / mine[0]:.1f} ({1e3 * mine[0]:.3g} ms, {mine[1]:.0f} / "
                    f"{theirs[1]:.0f} MB)"
                )
        print()
        row(title, *(f"{n:,} × {p:,}" for n, p in sizes))
        row(*["---"] * 4)
        for name, values in cells.items():
            row(name, *values, *[""] * (len(sizes) - len(values)))


if __name__ == "__main__":
    plt.switch_backend("Agg")
    main(*sys.argv[1:])
