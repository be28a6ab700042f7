"""Heterozygosity, the sex check and relatives, against PLINK and the definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq.genomics.sample_qc import independent_set
from oracles.sample_qc import KINSHIPS, cohort
from support import close, oracle, search_seeds

PLINK = oracle("sample_qc")


@pytest.fixture(scope="module")
def G():
    return cohort()


def king(calls):
    """Every pair's kinship, by equation 11 of Manichaikul and others (2010)."""
    called, het, none, two = (1.0 * x for x in (calls >= 0, calls == 1, calls == 0, calls == 2))
    own, opposite = het @ called.T, none @ two.T + two @ none.T
    fewer = np.minimum(own, own.T)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (het @ het.T - 2 * opposite) / (2 * fewer) + 0.5 - (own + own.T) / (4 * fewer)


def test_heterozygosity_equals_plink2(G):
    stats = G.sample_stats()
    close(stats.het, PLINK["het"], 1e-8)
    close(stats.inbreeding, PLINK["inbreeding"], 1e-5)


def test_sex_check_equals_plink(G):
    stats, expected = G.sample_stats(), pd.DataFrame(PLINK["sex"])
    close(stats.x_inbreeding, expected.F, 5e-4)
    assert stats.inferred_sex.tolist() == expected.SNPSEX.tolist()
    assert stats.sex_mismatch.tolist() == (expected.PEDSEX * expected.SNPSEX == 2).tolist()
    assert stats.sex_mismatch[["s0", "s250"]].all()


def test_no_calls_and_no_x_give_no_verdict():
    calls = [[0, 1, 2], [np.nan, np.nan, 2], [1, 1, 2]]
    stats = lsq.Genotypes.from_numpy(calls, samples={"sex": [1, 2, 1]}).sample_stats()
    close(stats.het, [0.5, np.nan, 1])
    close(stats.inbreeding, [1 - 1 / 0.875, np.nan, 1 - 2 / 0.875])
    assert stats.x_inbreeding.isna().all()
    assert not stats.inferred_sex.any()
    assert not stats.sex_mismatch.any()


def test_pairs_equal_plink2(G):
    expected = pd.DataFrame(PLINK["pairs"]).set_index(["IID2", "IID1"])
    pairs = G.related_pairs(min_kinship=0.3001).set_index(["iid1", "iid2"])
    assert sorted(pairs.index) == sorted(expected.index)
    pairs = pairs.loc[expected.index]
    assert pairs.n.tolist() == expected.NSNP.tolist()
    close(pairs.ibs0, expected.IBS0, 1e-5)
    close(pairs.kinship, expected.KINSHIP, 1e-5)


@pytest.mark.parametrize(("limit", "plink2"), [*zip(KINSHIPS, PLINK["n_unrelated"], strict=True)])
def test_unrelated_keeps_as_many_as_plink2(G, limit, plink2):
    kept = G.unrelated(max_kinship=limit)
    related = king(G[:, ~G.variants.chrom.isin(["X", "Y", "MT"])].to_numpy()) > limit + 1e-12
    np.fill_diagonal(related, False)
    stays = G.samples.iid.isin(kept.samples.iid).to_numpy()
    assert not related[stays][:, stays].any()
    assert related[~stays][:, stays].any(axis=1).all()
    assert len(kept) >= plink2
    assert kept.removed.id.tolist() == G.samples.iid[~stays].tolist()
    assert set(kept.removed.reason) == {"related"}


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(60, 6))
def test_views_of_any_shape_equal_the_definitions(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(8, 400), random.integers(20, 300)
    if seed % 3 == 0:  # more than one chunk of variants
        n, p = random.integers(8, 20), random.integers(33_000, 70_000)
    calls = random.binomial(2, random.uniform(0, 0.6, p), (n, p)).astype(float)
    calls[random.random((n, p)) < random.uniform(0, 0.4, (n, 1))] = np.nan
    calls[0] = np.nan
    rows, columns = random.permutation(n)[2:], random.permutation(p)[3:]
    view, calls = lsq.Genotypes.from_numpy(calls)[rows, columns], calls[rows][:, columns]

    limit, kinship = random.uniform(-0.3, 0.05), king(calls)
    first, second = np.nonzero(np.triu(kinship > limit, 1))
    pairs, ids = view.related_pairs(min_kinship=limit), view.samples.iid.to_numpy()
    assert [*pairs.iid1, *pairs.iid2] == [*ids[first], *ids[second]]
    close(pairs.kinship, kinship[first, second], 1e-12)
    with lsq.threads(1):
        assert view.related_pairs(min_kinship=limit).equals(pairs)

    freq = np.nansum(calls, axis=0) / np.maximum(2 * (calls >= 0).sum(axis=0), 1)
    expected = (calls >= 0) @ (2 * freq * (1 - freq))
    inbreeding = 1 - (calls == 1).sum(axis=1) / np.where(expected > 0, expected, np.nan)
    close(view.sample_stats().inbreeding, inbreeding)


def test_dosages_count_as_their_hard_calls(G, tmp_path):
    noise = np.random.default_rng(0).choice([0, 1 / 32, 1 / 4], G.shape, p=[0.6, 0.39, 0.01])
    values = np.abs(G.to_numpy() - noise)
    dosages = lsq.Genotypes.from_numpy(values, variants=G.variants, samples=G.samples)
    dosages.to_pgen(tmp_path / "d")
    calls = dosages.hard_calls()
    varying = calls[:, (dosages.variant_stats().maf > 0) & ~G.variants.chrom.isin(["X", "Y", "MT"])]
    het = (varying.to_numpy() == 1).sum(axis=1) / (varying.to_numpy() >= 0).sum(axis=1)
    for view in (dosages, lsq.read_genotypes(tmp_path / "d.pgen")):
        close(view.sample_stats().het, het)
        assert view.related_pairs().equals(calls.related_pairs())


def test_of_two_duplicates_the_better_called_stays():
    calls = np.random.default_rng(0).binomial(2, 0.4, (4, 2000)).astype(float)[[0, 1, 2, 3, 0, 1]]
    calls[[0, 5], :50] = np.nan
    assert lsq.Genotypes.from_numpy(calls).unrelated().removed.id.tolist() == ["s1", "s6"]


def test_the_independent_set_of_a_tree_is_the_largest():
    random = np.random.default_rng(0)
    subsets = np.array(list(itertools.product([False, True], repeat=10)))
    for _ in range(20):
        children = np.arange(1, 10)
        parents = random.integers(children)
        valid = ~(subsets[:, children] & subsets[:, parents]).any(axis=1)
        kept = independent_set(parents, children, random.random(10))
        assert not (kept[parents] & kept[children]).any()
        assert kept.sum() == subsets[valid].sum(axis=1).max()


def test_what_king_cannot_judge_is_refused(G):
    lines = 2 * np.random.default_rng(0).integers(2, size=(20, 100))
    with pytest.raises(lsq.InputError, match="inbred lines"):
        lsq.Genotypes.from_numpy(lines).unrelated()
    with pytest.raises(lsq.InputError, match="no autosomal variant"):
        G[:, G.variants.chrom == "X"].unrelated()
    for limit in (0.9, np.nan):
        with pytest.raises(ValueError, match="max_kinship must be at most"):
            G.unrelated(max_kinship=limit)
