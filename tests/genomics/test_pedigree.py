"""Sex chromosomes, unknown sex and families, against plink2."""

import logging

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq import InputError
from lsq.genomics.chromosomes import standard_names
from oracles.pedigree import pedigree_study
from support import close, each_close, oracle

PLINK2 = oracle("pedigree")
SPELLINGS = {
    "named": str,
    "prefixed": lambda name: "chr" + name.replace("MT", "M"),
    "numbered": lambda name: {"X": "23", "Y": "24", "XY": "25", "MT": "26"}.get(name, name),
}


def changed(G, variants=(), samples=()):
    return lsq.Genotypes.from_numpy(
        G.to_numpy(),
        variants=G.variants.assign(**dict(variants)),
        samples=G.samples.assign(**dict(samples)),
    )


def respelled(G, spelling):
    return changed(G, variants={"chrom": G.variants.chrom.map(SPELLINGS[spelling])})


@pytest.fixture(scope="module")
def study():
    return pedigree_study()


@pytest.fixture(scope="module", params=SPELLINGS)
def G(request, study):
    return respelled(study[0], request.param)


def test_statistics(G):
    stats = G.variant_stats()
    for name in ("freq", "missing", "hwe_p"):
        each_close(stats[name], PLINK2[name], 6e-6)
    each_close(G.sample_stats().missing, PLINK2["sample_missing"], 6e-6)
    each_close(G[:, [250]].variant_stats().freq, stats.freq[[250]])
    close(G.variant_stats(founders_only=False).freq[:240], np.nanmean(G, axis=0)[:240] / 2)


def test_filter(G, caplog):
    with caplog.at_level(logging.INFO, "lsq"):
        view = G.filter(min_maf=0.05, max_missing=0.05, max_sample_missing=0.1, min_hwe_p=1e-10)
    assert view.variants.id.tolist() == PLINK2["filtered_variants"]
    assert view.samples.iid.tolist() == PLINK2["filtered_samples"]
    gone = view.removed.groupby("reason").id.agg(list)
    assert gone["max_sample_missing"] == ["s3", "s8", "s210"]
    assert gone["min_hwe_p"] == ["v21", "v246"]
    assert len(view.removed) == sum(G.shape) - sum(view.shape)
    assert "left out 3 of 320 samples: max_sample_missing" in caplog.messages
    pruned = view.prune()
    assert len(pruned.removed) == sum(G.shape) - sum(pruned.shape)
    assert G.removed.empty


@pytest.mark.parametrize("options", PLINK2["pruned"])
def test_prune(G, options):
    window, r2 = options.split()
    found = G.prune(window=int(window), r2=float(r2)).variants.id
    # On X, plink2 gives males half the weight.
    assert set(found) ^ set(PLINK2["pruned"][options]) <= set(G.variants.id[240:300])


def test_pca_and_kinship_use_the_autosomes(G):
    autosomes = G[:, np.r_[:240, 312:320]]
    close(lsq.kinship(G), lsq.kinship(autosomes))
    scores = lsq.pca(G, 2).scores
    close(scores, lsq.pca(autosomes, 2).scores, 1e-9)
    # plink2 scales by the standard deviation that Hardy–Weinberg proportions would give.
    assert (scores.reset_index(drop=True).corrwith(pd.DataFrame(PLINK2["pca"])).abs() > 0.98).all()
    as_autosomes = changed(G, variants={"chrom": "1"})
    close(lsq.kinship(G, autosomes_only=False), lsq.kinship(as_autosomes))
    close(lsq.pca(G, 2, autosomes_only=False).scores, lsq.pca(as_autosomes, 2).scores, 1e-9)
    with pytest.raises(InputError, match="autosomes_only=False"):
        lsq.pca(G[:, 240:300], 2)


def test_scan(G, study):
    hits = lsq.scan(G, study[1], covariates=study[2])
    each_close(hits[["n", "freq", "beta", "se", "p"]], pd.DataFrame(PLINK2["scan"]), 6e-6)


def test_sex_that_is_already_a_covariate_or_is_the_trait(study):
    G, y, _ = study
    sex = G.samples.sex.where(G.samples.sex > 0)
    hits = lsq.scan(G, np.column_stack([y, sex]), family="gaussian")
    adjusted = lsq.scan(G, y, covariates=sex)
    close(adjusted.t[240:312], hits.t[240:312], 1e-9)
    assert adjusted.attrs["dropped_covariates"] == []
    assert set(hits.status[330:][240:312]) == {"perfect_fit"}
    assert set(lsq.scan(G[sex == 2], y[sex == 2]).status[300:312]) == {"too_few_samples"}


@pytest.mark.parametrize("loco", [False, True])
def test_the_mixed_scan_treats_sex_chromosomes_alike(study, loco):
    G, y, _ = study
    K, sex, calls = lsq.kinship(G).to_numpy(), G.samples.sex.to_numpy(), G.to_numpy()
    hits, known, male = lsq.scan(G, y, kinship=K, loco=loco), sex > 0, sex == 1
    on_x = lsq.scan(
        calls[known, 240:300], y[known], covariates=sex[known], kinship=K[known][:, known]
    )
    on_y = lsq.scan(calls[male, 300:312], y[male], kinship=K[male][:, male])
    close(hits.beta[240:312], [*on_x.beta, *2 * on_y.beta], 1e-6)


def test_unknown_sex_removes_nothing(G, study):
    unknown = changed(G, samples={"sex": 0})
    assert unknown.filter(min_hwe_p=1e-10).removed.id.tolist() == ["v21"]
    assert unknown.filter(max_missing=0.3, max_sample_missing=0.3).shape == G.shape
    close(lsq.scan(unknown, study[1]).t, lsq.scan(G.to_numpy(), study[1]).t)


def test_sex_may_be_written_as_text(study):
    G = study[0]
    for codes in (["?", "M", "f"], [np.nan, 1.0, 2.0], ["0", "1", "2"]):
        written = changed(G, samples={"sex": np.array(codes)[G.samples.sex]})
        assert written.samples.sex.equals(G.samples.sex)


@pytest.mark.parametrize("spelling", ["prefixed", "numbered"])
def test_loco_matches_chromosomes_however_they_are_written(study, spelling):
    G, y, _ = study
    expected = lsq.scan(G, y, loco=True).t
    close(lsq.scan(G, y, kinship=respelled(G, spelling), loco=True).t, expected)
    with pytest.raises(InputError, match="share no chromosome"):
        lsq.scan(G, y, kinship=changed(G, {"chrom": "NC_" + G.variants.chrom}), loco=True)


def test_species_with_more_autosomes_keep_their_numbers():
    cattle, table = standard_names(["23", "29", "X"], ["chr23", "chrX"])
    assert (cattle.tolist(), table.tolist()) == (["23", "29", "X"], ["23", "X"])
    inbred = 2 * np.random.default_rng(0).integers(2, size=(30, 26))
    G = lsq.Genotypes.from_numpy(inbred, variants={"chrom": np.arange(1, 27)})
    close(lsq.kinship(G), lsq.kinship(G, autosomes_only=False))


def test_a_default_limit_does_not_remove_most_of_the_data():
    random = np.random.default_rng(0)
    inbred = lsq.Genotypes.from_numpy(2 * random.integers(2, size=(200, 50)))
    with pytest.raises(InputError, match=r"min_hwe_p.* 50 of 50 variants.*inbred"):
        inbred.filter()
    assert inbred.filter(min_maf=0.01).shape == (200, 50)
    assert inbred.filter(min_hwe_p=1e-10).shape == (200, 0)
    gapped = np.where(random.random((200, 50)) < 0.3, np.nan, inbred)
    with pytest.raises(InputError, match=r"max_sample_missing.* samples"):
        lsq.Genotypes.from_numpy(gapped).filter()


def test_offspring_do_not_count_in_the_hardy_weinberg_test():
    calls = np.vstack([np.zeros(40), np.full(40, 2), np.ones((300, 40))])
    parents = {"father": ["0", "0", *["s1"] * 300], "mother": ["0", "0", *["s2"] * 300]}
    G = lsq.Genotypes.from_numpy(calls, samples=parents)
    assert G.filter().shape == G.shape
    assert G[2:].filter().shape == (300, 40)
    assert G.filter(min_hwe_p=1e-10, founders_only=False).shape == (302, 0)
