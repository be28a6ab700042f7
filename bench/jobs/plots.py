"""Each plot, drawn to a PNG, beside the same picture in plain Matplotlib or a library's own."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

import lsq
from jobs import COHORTS, TALL, WIDE, job
from jobs.models import GAM, LMM, statsmodels_gam, statsmodels_ols

SCANS = [(50, 700), (50, 50_000), (50, 500_000)]


def plot(name, peer, sizes, way):
    def register(prepare):
        job(name, peer, sizes, [way])(lambda d: [drawn(draw) for draw in prepare(d)])

    return register


def drawn(draw):
    def save():
        draw().figure.savefig(io.BytesIO(), dpi=72)
        plt.close("all")

    return save


def labelled(x, y, size=(6.4, 4.4), **settings):
    ax = plt.subplots(figsize=size)[1]
    ax.set(xlabel=x, ylabel=y, **settings)
    return ax


@plot("`ols`: `plot`", "Matplotlib", TALL, "formula")
def diagnostics(d):
    peer = statsmodels_ols(d)

    def panels():
        figure, grid = plt.subplots(2, 2, figsize=(9, 7.2), layout="tight")
        influence = peer.get_influence()
        standardized = influence.resid_studentized_internal
        grid[0, 0].plot(peer.fittedvalues, peer.resid, "o")
        sm.qqplot(standardized, line="q", ax=grid[0, 1])
        grid[1, 0].plot(peer.fittedvalues, np.sqrt(np.abs(standardized)), "o")
        grid[1, 1].plot(influence.hat_matrix_diag, standardized, "o")
        for ax in grid.ravel():
            ax.set(title="Residuals against fitted", xlabel="Fitted value", ylabel="Residual")
        return figure

    return lsq.ols(*d.inputs).plot, panels


@plot("`ols`: `plot_line`", "Matplotlib", TALL, "formula")
def fitted_line(d):
    peer = sm.OLS(d.y, sm.add_constant(d.table.z.to_numpy())).fit()

    def line():
        ax, grid = labelled("z", "y"), np.linspace(0, 1, 300)
        band = peer.get_prediction(sm.add_constant(grid)).summary_frame()
        ax.plot(d.table.z, d.y, "o", grid, band["mean"])
        for kind in ("obs", "mean"):
            ax.fill_between(grid, band[f"{kind}_ci_lower"], band[f"{kind}_ci_upper"], label=kind)
        return ax.legend(loc="upper left")

    return lsq.ols("y ~ z", d.table).plot_line, line


@plot("`confidence_region`: `plot`", "Matplotlib", TALL, "formula")
def ellipse(d):
    fit, peer = lsq.ols(*d.inputs), statsmodels_ols(d)

    def outline():
        ax, angles = labelled("v0", "v1", (5.2, 4.6), title="95%"), np.linspace(0, 2 * np.pi, 200)
        root = np.linalg.cholesky(peer.cov_params().iloc[1:3, 1:3])
        radius, center = np.sqrt(2 * stats.f.ppf(0.95, 2, peer.df_resid)), peer.params.values[1:3]
        ax.fill(*(radius * root @ [np.cos(angles), np.sin(angles)] + center[:, None]))
        return ax.plot(*center, "o")[0]

    return lambda: fit.confidence_region(["v0", "v1"]).plot(), outline


@plot("`plot.pairs`", "pandas", TALL, "pandas")
def pairs(d):
    frame = d.X.iloc[:, :4]
    return lambda: lsq.plot.pairs(frame), lambda: pd.plotting.scatter_matrix(frame)[0, 0]


@plot("`lasso_path`: `plot`", "Matplotlib", WIDE, "C")
def path(d):
    fit = lsq.lasso_path(*d.inputs)

    def lines():
        ax, coefs = (
            labelled("λ", "Coefficient", (7.2, 4.4), title="Lasso path"),
            fit.coefs.toarray(),
        )
        handles = ax.semilogx(fit.lams, coefs[:, coefs.any(axis=0)])
        return ax.legend(handles[:10], fit.names[:10], loc="center right")

    return fit.plot, lines


@plot("`lasso_cv`: `plot`", "Matplotlib", WIDE, "C")
def error_curve(d):
    cv = lsq.lasso_cv(*d.inputs)

    def curve():
        ax = labelled("λ", "Held-out mean squared error", title="Cross-validation", xscale="log")
        ax.errorbar(cv.lams, cv.mse, cv.mse_se)
        ax.axvline(cv.lam_min, label="lam_min"), ax.axvline(cv.lam_1se, label="lam_1se")
        return ax.legend()

    return cv.plot, curve


@plot("`stability_selection`: `plot`", "pandas", WIDE, "C")
def frequencies(d):
    result = lsq.stability_selection(*d.inputs, q=10)

    def bars():
        ax = labelled("Share of half-samples", "", (6, 5.5), title="Stability selection")
        pd.Series(result.frequency, result.names).nlargest(20).plot.barh(ax=ax)
        return ax.axvline(0.75)

    return result.plot, bars


@plot("`penalized`: `plot`", "Matplotlib", TALL, "C")
def coefficient_band(d):
    fit = lsq.penalized(*d.inputs, penalty=1, lam=3)

    def band():
        ax = labelled("Column", "Coefficient")
        ax.errorbar(fit.names, fit.coef, 1.96 * fit.se[1:])
        ax.tick_params("x", rotation=90)
        return ax.axhline(0)

    return fit.plot, band


@plot("`gam`: `plot`", "statsmodels", TALL, "formula")
def smooths(d):
    peer = statsmodels_gam(d.table[["z", "w"]].to_numpy(), d.y)

    def panels():
        figure, grid = plt.subplots(1, 2, figsize=(8.4, 3.4), layout="tight")
        for k, ax in enumerate(grid):
            peer.plot_partial(k, cpr=True, ax=ax)
        return figure

    return lsq.gam(GAM, d.table).plot, panels


@plot("`lmm`: `plot`", "Matplotlib", TALL, "formula")
def caterpillar(d):
    fit = lsq.lmm(LMM, d.table)
    modes, sd = (
        fit.random_effects["g"].Intercept.sort_values(),
        fit.random_effects_sd["g"].Intercept,
    )

    def intervals():
        ax = labelled("Intercept", "g", (3.8, 4))
        levels = modes.index.astype(str) if len(modes) <= 40 else np.arange(len(modes))
        ax.errorbar(modes, levels, xerr=1.96 * sd[modes.index], fmt="o")
        return ax.axvline(0)

    return fit.plot, intervals


@plot("`pca`: `plot`", "Matplotlib", COHORTS, "Genotypes")
def components(d):
    pcs = lsq.pca(d.X, 2)
    return pcs.plot, lambda: labelled("PC1", "PC2", (6.4, 5)).scatter(*pcs.scores.to_numpy().T)


@plot("`finemap`: `plot`", "Matplotlib", WIDE, "C")
def locus(d):
    found = lsq.finemap(d.X, d.y)

    def panels():
        figure, grid = plt.subplots(2, 1, figsize=(8.4, 5.2), sharex=True, layout="tight")
        table = found.table()
        for ax, name in zip(grid, ("neg_log10_p", "pip"), strict=True):
            ax.plot(table[name].to_numpy(), ".")
            for k, members in enumerate(found.credible_sets):
                ax.plot(members, table[name].iloc[members], "o", label=k)
            ax.set(ylabel=name)
        return figure.legend()

    return found.plot, panels


@plot("`plot.manhattan`", "Matplotlib", SCANS, "Genotypes")
def manhattan(d):
    hits = lsq.scan(d.X, d.y)

    def points():
        ax, ticks = labelled("Chromosome", "−log₁₀ p", (11, 3.8)), {}
        for name, part in hits.groupby("chrom", sort=False):
            ax.plot(part.index, part.neg_log10_p, ".")
            ticks[name] = np.mean(part.index)
        ax.set_xticks(list(ticks.values()), list(ticks))
        return ax.axhline(7.3)

    return lambda: lsq.plot.manhattan(hits), points


@plot("`plot.qq`", "Matplotlib", SCANS, "Genotypes")
def qq(d):
    hits = lsq.scan(d.X, d.y)

    def points():
        observed = np.sort(hits.neg_log10_p.dropna())[::-1]
        n, inflation = len(observed), stats.chi2.isf(hits.p.median(), 1) / 0.455
        ranks = np.arange(1, n + 1)
        expected = -np.log10((ranks - 0.5) / n)
        ax = labelled(
            "Expected −log₁₀ p", "Observed −log₁₀ p", (4.6, 4.6), title=f"λ = {inflation:.3f}"
        )
        ax.fill_between(
            expected, *-np.log10(stats.beta.ppf([[0.025], [0.975]], ranks, ranks[::-1]))
        )
        return ax.plot(expected, observed, ".", expected[[0, -1]], expected[[0, -1]])[0]

    return lambda: lsq.plot.qq(hits), points
