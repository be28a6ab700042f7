import io
import os
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsq
from lsq import InputError
from lsq.genomics.components import _shrinkage
from lsq.genomics.eigenpairs import leading_by_lanczos, leading_of_matrix
from support import close, each_close, regression, search_seeds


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


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(60, 4))
def test_pruning_in_segments_equals_one_sliding_window(seed):
    """With few samples, chance linkage makes a segment's guess of its first window fail."""
    n, window, r2 = [(12, 20, 0.3), (90, 6, 0.2), (25, 70, 0.25), (40, 1, 0.1)][seed % 4]
    calls = lsq.datasets.simulate_genotypes(n, 3500, seed=seed, missing=0.02).to_numpy()
    calls[:, : window + 1] = 0  # the first window has an order of its own, tested against plink2
    G = lsq.Genotypes.from_numpy(calls)
    called, values, maf = (
        np.isfinite(calls) * 1.0,
        np.nan_to_num(calls),
        G.variant_stats().maf.array,
    )
    kept = []
    for j in np.flatnonzero(np.nanstd(calls, axis=0) > 0):
        near = [k for k in kept[-window:] if j - k <= window]
        x, y, both = values[:, near], values[:, [j]], called[:, near] * called[:, [j]]
        count, sx, sy, xx, yy, xy = ((both * v).sum(axis=0) for v in (1, x, y, x * x, y * y, x * y))
        linked = (count * xy - sx * sy) ** 2 > r2 * (count * xx - sx**2) * (count * yy - sy**2)
        for k in np.array(near, int)[linked]:
            if maf[k] >= maf[j]:
                break
            kept.remove(k)
        else:
            kept.append(j)
    assert G.prune(r2=r2, window=window).variants.id.tolist() == G.variants.id[kept].tolist()


def test_clumping_against_brute_force(study):
    G, y = study
    linked = (pd.DataFrame(G.to_numpy()).corr() ** 2 > 0.2).to_numpy()
    linked = linked & (G.variants.chrom.to_numpy()[:, None] == G.variants.chrom.to_numpy())

    def greedy(order, window):
        kept = []
        for j in order:
            if not any(linked[j, k] and abs(j - k) <= window for k in kept):
                kept.append(j)
        return G.variants.id[kept].tolist()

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
    edited = hits.assign(p=hits.p.mask(hits.index == 500, 1e-200))
    assert lsq.clump(edited, G).index[0] == 500


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("n", [150, 3100])
def test_principal_components_and_projection(n, direct, monkeypatch):
    if not direct:
        monkeypatch.setattr("lsq.genomics.components._LARGEST_DIRECT", 0)
    G = lsq.datasets.simulate_genotypes(n + 20, 500, missing=0.02)
    calls = G.to_numpy()
    Z, mean, scale = lsq.standardize(filled(calls[:n]))
    _, values, right = np.linalg.svd(Z / 500**0.5, full_matrices=False)
    result = lsq.pca(G[:n], 4)
    loadings = right[:4].T * np.sign(np.sum(right[:4].T * result.loadings, axis=0)) / 500**0.5
    close(result.eigenvalues, values[:4] ** 2)
    close(result.scores, Z @ loadings, 1e-6)
    close(
        result.project(G[n:, ::-1], rescale=False),
        (filled(calls[n:], calls[:n]) - mean) / scale @ loadings,
        1e-6,
    )
    assert result.scores.index.tolist() == G.samples.iid[:n].tolist()


def test_lanczos_finds_an_eigenvalue_with_more_copies_than_a_block_has_vectors():
    values = np.concatenate([np.full(11, 9.0), [8.0], np.linspace(2, 0, 600)])
    close(leading_by_lanczos(lambda v: values[:, None] * v, 612, 13).values, values[:13])


@pytest.mark.parametrize("direct", [True, False])
def test_the_shrinkage_of_a_tall_cohort_is_that_of_its_kinship(direct, monkeypatch):
    if not direct:
        monkeypatch.setattr("lsq.genomics.components._LARGEST_DIRECT", 0)
    G = lsq.datasets.simulate_genotypes(600, 400, missing=0.01)
    expected = _shrinkage(leading_of_matrix(lsq.kinship(G).to_numpy(), 3), 600)
    close(lsq.pca(G, 3).shrinkage, expected, 1e-8 if direct else 0.05)


@pytest.mark.parametrize("direct", [True, False])
def test_projected_scores_are_on_the_training_scale(direct, monkeypatch):
    if not direct:
        monkeypatch.setattr("lsq.genomics.components._LARGEST_DIRECT", 0)
    random, population = np.random.default_rng(0), np.arange(400) % 3
    frequencies = random.uniform(0.2, 0.8, 6000) + 0.035 * random.standard_normal((3, 6000))
    calls = random.binomial(2, frequencies[population]).astype(float)
    # Both cohorts have the IDs s1, s2, …
    fitted, new = lsq.Genotypes.from_numpy(calls[:201]), lsq.Genotypes.from_numpy(calls[201:])
    result = lsq.pca(fitted, 4)
    close(result.project(fitted[::-1]), result.scores[::-1], 1e-6)

    def size(cohort, **options):
        return (result.project(cohort, **options).std() / result.scores.std()).to_numpy()

    assert (size(new, rescale=False) < [0.75, 0.75, 0.25, 0.25]).all()
    close(size(new), np.ones(4), 0.25)
    close(size(new)[:2], np.ones(2), 0.07)
    gapped = lsq.Genotypes.from_numpy(np.where(random.random((199, 6000)) < 0.5, np.nan, new))
    for partial in (new[:, ::2], fitted[:, ::2], gapped):
        close(size(partial)[:2], np.ones(2), 0.12)
    with pytest.raises(InputError, match="only 300 of the 6000"):
        result.project(new[:, :300])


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


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lsq.ols, {}),
        (lsq.ols_many, {}),
        (lsq.ridge, {"lam": 1}),
        (lsq.ridge_path, {}),
        (lsq.ridge_cv, {}),
        (lsq.lasso, {"lam": 1}),
        (lsq.lasso_path, {}),
        (lsq.lasso_cv, {}),
        (lsq.bayes, {}),
        (lsq.penalized, {"penalty": np.eye(6)}),
        (lsq.stability_selection, {"q": 2, "n_pairs": 2}),
    ],
)
def test_a_model_on_genotypes_refuses_a_trait_of_0_1_and_2(model, options):
    G, y = lsq.datasets.simulate_genotypes(60, 6), np.arange(60) % 3
    with pytest.raises(InputError, match="family="):
        model(G, y, **options)
    assert model(G, y, family="gaussian", **options).n_obs == 60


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


def test_plots_follow_the_column_p():
    p = np.append(np.linspace(0.01, 1, 99), 0)
    plain = {"chrom": ["chr1", "1", "23", "chr23"] * 25, "pos": np.arange(1, 101), "p": p}
    edited = pd.DataFrame(plain).assign(neg_log10_p=[*np.ones(99), 400])
    for hits, top in ((plain, 307.65), (pl.DataFrame(plain), 307.65), (edited, 400)):
        expected = [top, *-np.log10(p[:99])]
        close(lsq.plot.qq(hits).collections[1].get_offsets()[:, 1], expected, 1e-5)
        ax = lsq.plot.manhattan(hits)
        heights = np.concatenate([points.get_offsets()[:, 1] for points in ax.collections])
        close(np.sort(heights)[::-1], expected, 1e-5)
        assert [label.get_text() for label in ax.get_xticklabels()] == ["chr1", "23"]
    with pytest.raises(InputError, match="p = 2"):
        lsq.plot.qq({"p": [0.5, 2]})
    with pytest.raises(InputError, match="no column 'chrom'"):
        lsq.plot.manhattan({"p": p})


def test_centred_coding_is_not_read_as_missing_calls():
    calls = np.random.default_rng(0).integers(-1, 2, (30, 8))
    for centred in (calls, pd.DataFrame(calls), np.sign(calls + 0.5)):
        with pytest.raises(InputError, match=r"calls \+ 1"):
            lsq.Genotypes.from_numpy(centred)
    calls[0, 0] = 2
    close(lsq.Genotypes.from_numpy(calls).to_numpy(), np.where(calls < 0, np.nan, calls))


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_bed_file_overwritten_in_place_is_noticed(tmp_path, keep_time):
    # Only the time tells of a change in the middle of a large file.
    G = lsq.datasets.simulate_genotypes(40, 100 if keep_time else 5000)
    G.to_plink(tmp_path / "g")
    bed = tmp_path / "g.bed"
    os.utime(bed, (1000, 1000))
    mapped = lsq.read_plink(bed)
    mapped.variant_stats()
    with bed.open("r+b") as file:
        file.seek(bed.stat().st_size // 2)
        file.write(b"\x55" * 8)
    if keep_time:
        os.utime(bed, (1000, 1000))
    for use in (mapped.variant_stats, mapped.to_numpy, lambda: lsq.scan(mapped, np.arange(40))):
        with pytest.raises(InputError, match="has changed"):
            use()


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


def test_a_value_that_is_no_dosage_is_named():
    calls = np.zeros((9, 200))
    calls[6, 130], calls[2, 170] = 2.5, 3
    with pytest.raises(ValueError, match=r"2\.5 at row 6, column 130"):
        lsq.Genotypes.from_numpy(calls)
