import io
from math import comb

import numpy as np
import pandas as pd
import pytest

import lsq
from support import close, each_close, regression


def filled(calls, reference=None):
    return np.where(
        np.isnan(calls), np.nanmean(calls if reference is None else reference, axis=0), calls
    )


@pytest.fixture(scope="module")
def study():
    G = lsq.datasets.simulate_genotypes(160, 900, missing=0.04)
    return G, filled(G.to_numpy())[:, [10, 300, 700]] @ [1.5, -1.2, 1] + regression(160, 1)[0][:, 0]


@pytest.mark.parametrize(
    "counts", [(5, 0, 5), (0, 12, 0), (30, 20, 7), (57, 1, 0), (9, 0, 0), (300, 700, 200)]
)
def test_hardy_weinberg_by_enumeration(counts):
    n, copies = sum(counts), counts[1] + 2 * counts[2]
    ways = {
        h: comb(n, h) * comb(n - h, (copies - h) // 2) * 2**h
        for h in range(copies % 2, min(copies, n) + 1, 2)
    }
    expected = sum(w for w in ways.values() if w <= ways[counts[1]]) / sum(ways.values())
    each_close(
        lsq.Genotypes.from_numpy(np.repeat([0, 1, 2], counts)).variant_stats().hwe_p, [expected]
    )


def test_males_do_not_count_against_chromosome_x():
    calls = np.repeat([0, 1, 2, 0, 2], [25, 50, 25, 50, 50])[:, None] * np.ones(3)
    tables = {"variants": {"chrom": ["1", "X", "Y"]}, "samples": {"sex": np.repeat([2, 1], 100)}}
    assert lsq.Genotypes.from_numpy(calls, **tables).filter().variants.chrom.tolist() == ["X", "Y"]


def test_filters(study):
    calls = study[0].to_numpy()
    calls = calls[np.isnan(calls).mean(axis=1) <= 0.045]
    frequency = np.nanmean(calls, axis=0) / 2
    keep = (np.minimum(frequency, 1 - frequency) >= 0.151) & (np.isnan(calls).mean(axis=0) <= 0.05)
    found = study[0].filter(min_maf=0.151, max_missing=0.05, max_sample_missing=0.045)
    close(found.to_numpy(), calls[:, keep])


def test_pruning_and_clumping_against_brute_force(study):
    G, y = study
    linked = (pd.DataFrame(G.to_numpy()).corr() ** 2 > 0.2).to_numpy()
    linked = linked & (G.variants.chrom.to_numpy()[:, None] == G.variants.chrom.to_numpy())

    def greedy(order, window):
        kept = []
        for j in order:
            if not any(linked[j, k] and abs(j - k) <= window for k in kept):
                kept.append(j)
        return G.variants.id[kept].tolist()

    assert G.prune(r2=0.2, window=6).variants.id.tolist() == greedy(range(900), 6)
    hits = lsq.scan(G, y)
    order, leads = (
        hits[hits.p <= 0.01].p.sort_values().index,
        lsq.clump(hits, G, r2=0.2, max_p=0.01),
    )
    assert leads.id.tolist() == greedy(order, np.inf)
    assert (leads.n_clumped + 1).sum() == len(order)
    assert lsq.clump(hits[::-2], G, r2=0.2, max_p=0.01, window_kb=10).id.tolist() == greedy(
        order[order % 2 == 1], 2
    )
    assert len(lsq.clump(hits, G, max_p=0)) == 0


@pytest.mark.parametrize("n", [150, 3100])
def test_principal_components_and_projection(n):
    G = lsq.datasets.simulate_genotypes(n + 20, 500, missing=0.02)
    calls = G.to_numpy()
    Z, mean, scale = lsq.standardize(filled(calls[:n]))
    _, values, right = np.linalg.svd(Z / 500**0.5, full_matrices=False)
    result = lsq.pca(G[:n], 4)
    loadings = right[:4].T * np.sign(np.sum(right[:4].T * result.loadings, axis=0)) / 500**0.5
    close(result.eigenvalues, values[:4] ** 2)
    close(result.scores, Z @ loadings, 1e-6)
    close(
        result.project(G[n:, ::-1]), (filled(calls[n:], calls[:n]) - mean) / scale @ loadings, 1e-6
    )
    assert result.scores.index.tolist() == G.samples.iid[:n].tolist()


@pytest.mark.parametrize("columns", [12, 900, 5000])
@pytest.mark.parametrize("weighted", [False, True])
def test_penalised_fits_equal_those_on_imputed_calls(columns, weighted):
    G, (C, y) = lsq.datasets.simulate_genotypes(120, columns, missing=0.1), regression(120, 2)
    calls, folds, lams = G.to_numpy(), np.arange(120) % 3, [40.0, 4.0]
    y, w = y + np.nan_to_num(calls[:, 3]), np.linspace(1, 2, 120) ** weighted

    def imputed(rows):
        means = np.nansum(calls[rows] * w[rows, None], axis=0) / (
            w[rows] @ np.isfinite(calls[rows])
        )
        return np.where(np.isnan(calls), means, calls)

    for fit, cross_validate in ((lsq.ridge, lsq.ridge_cv), (lsq.lasso, lsq.lasso_cv)):
        cv, errors = cross_validate(G, y, lams, covariates=C, weights=w, folds=folds), np.zeros(2)
        close(
            cv.fit.fitted,
            fit(imputed(folds >= 0), y, cv.lam_min, covariates=C, weights=w).fitted,
            1e-8,
        )
        for k, j in np.ndindex(3, 2):
            train, X = folds != k, imputed(folds != k)
            model = fit(
                X[train],
                y[train],
                lams[j] * w[train].sum() / w.sum(),
                covariates=C[train],
                weights=w[train],
            )
            errors[j] += w[~train] @ (y - model.predict(X, covariates=C))[~train] ** 2
        close(cv.mse, errors / w.sum(), 1e-8)
    close(
        lsq.ridge_cv(G, y, lams, weights=w).mse,
        lsq.ridge_cv(imputed(folds >= 0), y, lams, weights=w).mse,
    )


def test_scores_in_another_cohort(study, tmp_path):
    G, y = study
    fit = lsq.lasso(G[:120], y[:120], 25.0)
    weights, calls = fit.score_weights(), G.to_numpy()
    expected = filled(calls[120:], calls[:120]) @ fit.coef
    variants, swap = G.variants, np.arange(900) % 2 == 0
    variants.loc[swap, ["effect_allele", "other_allele"]] = variants.loc[
        swap, ["other_allele", "effect_allele"]
    ].to_numpy()
    other = lsq.Genotypes.from_numpy(np.where(swap, 2 - calls, calls)[120:], variants=variants)[
        :, ::-1
    ]
    weights.to_csv(tmp_path / "w.tsv", sep="\t", index=False)
    for table in (weights, tmp_path / "w.tsv", pd.read_csv(tmp_path / "w.tsv", sep="\t")):
        close(other.score(table), expected)
    close(other.score(weights) + fit.intercept, fit.predict(other))
    assert other.score(weights).attrs["n_swapped"] == swap[fit.support].sum()

    lacking = other[:, other.variants.id != weights.id[0]]
    scores = lacking.score(
        weights.assign(other_allele=weights.other_allele.mask(weights.index == 1, "N"))
    )
    close(scores, other.score(weights[2:]))
    assert (scores.attrs["n_absent"], scores.attrs["n_other_alleles"]) == (1, 1)
    with pytest.raises(ValueError, match=f"lacks the variant {weights.id[0]!r}"):
        fit.predict(lacking)
    with pytest.raises(ValueError, match="only 0 of"):
        other.score(weights.assign(id="chr" + weights.id))


def test_plots_of_a_million_variants():
    random = np.random.default_rng(0)
    hits = pd.DataFrame(
        {"chrom": np.repeat(["2", "10", "X", "1", "$a_$"], 200_000), "pos": np.arange(10**6) - 9}
    )
    hits["neg_log10_p"] = -np.log10(random.random(10**6))
    hits.loc[0, "neg_log10_p"], hits.loc[1, "neg_log10_p"] = 400, np.nan
    ax = lsq.plot.manhattan(hits)
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert [t.get_text() for t in ax.get_xticklabels()] == [
        "1",
        "2",
        "10",
        "X",
        r"\$a_\$",
        "unplaced",
    ]
    assert ax.collections[2].get_offsets()[:, 1].max() == 400
    assert sum(len(c.get_offsets()) for c in ax.collections) < 100_000
    assert abs(float(lsq.plot.qq(hits).get_title().split()[-1]) - 1) < 0.01


def test_plinks_numbers_are_sex_chromosomes_only_where_the_calls_are_haploid():
    diploid, haploid = np.repeat([0, 1, 2], [25, 50, 25]), np.repeat([0, 2], 50)
    both, samples = np.tile(diploid, 2), {"sex": np.repeat([2, 1], 100)}
    excess = np.ones(200)  # an artefact, which the test must still catch on an autosome
    columns = {
        "human": [both, np.append(diploid, haploid), np.tile(haploid, 2)],
        "cattle": [both, excess, excess],
    }
    for species, expected in (("human", ["1", "23", "26"]), ("cattle", ["1"])):
        G = lsq.Genotypes.from_numpy(
            np.transpose(columns[species]), variants={"chrom": [1, 23, 26]}, samples=samples
        )
        assert G.filter().variants.chrom.tolist() == expected


def test_a_fit_on_genotypes_imputes_an_array_as_it_does_genotypes():
    G = lsq.datasets.simulate_genotypes(60, 90, missing=0.05)
    fit = lsq.ridge(G, np.sin(np.arange(60)), 5.0)
    close([fit.predict(G.to_numpy()), fit.predict(G)], [fit.fitted] * 2)


def test_a_value_that_is_no_call_is_named():
    calls = np.zeros((9, 200))
    calls[6, 130], calls[2, 170] = 0.5, 3
    with pytest.raises(ValueError, match=r"0\.5 at row 6, column 130"):
        lsq.Genotypes.from_numpy(calls)
