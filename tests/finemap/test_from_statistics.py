import pickle

import numpy as np
import pytest

import lsq
from finemap.loci import study
from lsq import LD, finemap, ld
from oracles.susie_data import simulated_trait
from support import close, with_ones


@pytest.fixture(scope="module")
def scanned():
    G, y, _ = study()
    return G, lsq.scan(G, y), finemap(G, y)


def test_ld_is_the_correlation_of_what_covariates_leave():
    calls = study(missing=0.05)[0].to_numpy()
    calls[:, 3] = 1
    C = np.random.default_rng(0).standard_normal((600, 2))
    C[:9, 0] = np.nan
    found = pickle.loads(pickle.dumps(ld(lsq.Genotypes.from_numpy(calls), covariates=C)))
    calls, C = calls[9:], with_ones(C[9:])
    calls = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
    expected = np.corrcoef((calls - C @ np.linalg.lstsq(C, calls)[0]).T)
    expected[3] = expected[:, 3] = np.nan
    close(np.asarray(found), expected, 1e-12)
    assert (found.n_obs, found.n_covariates, found.table().index[0]) == (591, 2, "v1")


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_scan_with_covariates_gives_what_the_data_give(as_matrix):
    G, y, _ = study(1)
    C = np.random.default_rng(0).standard_normal((600, 3)) + G.to_numpy()[:, 5:8]
    G = G.to_numpy() if as_matrix else G
    found = finemap(lsq.scan(G, y, covariates=C), ld=ld(G, covariates=C))
    expected = finemap(G, y, covariates=C)
    for name in ("pip", "coef", "coef_sd"):
        close(getattr(found, name), getattr(expected, name), 1e-7)


def test_missing_calls_give_the_same_sets():
    G, y, _ = study(missing=0.02)
    found, expected = finemap(lsq.scan(G, y), ld=ld(G)), finemap(G, y)
    assert found.set_table().lead.tolist() == expected.set_table().lead.tolist() != []


def test_variants_are_matched_by_id_or_position_and_allele(scanned):
    G, hits, expected = scanned
    random = np.random.default_rng(0)
    swap = random.random(len(hits)) < 0.5
    variants = G.variants
    alleles = ["effect_allele", "other_allele"]
    variants.loc[swap, alleles] = variants.loc[swap, alleles[::-1]].to_numpy()
    variants.loc[::3, "id"] += "_renamed"
    panel = lsq.Genotypes.from_numpy(np.abs(2 * swap - G.to_numpy()), variants=variants)
    order = random.permutation(len(hits))
    found = finemap(hits.iloc[order], ld=ld(panel[:, ::-1]))
    close(found.pip, expected.pip[order], 1e-7)
    close(found.table().coef.sort_index(), expected.coef, 1e-7)


def test_other_forms_of_ld(scanned):
    G, hits, expected = scanned
    R = ld(G)
    for given in (R.matrix, R.table().iloc[::-1, ::-1], LD(R.matrix, G.variants, 600)):
        close(finemap(hits.drop(columns="n"), ld=given, n=600).pip, expected.pip, 1e-7)


def test_a_whole_scan_is_cut_to_the_locus(scanned, caplog):
    G, hits, _ = scanned
    inside = (hits.chrom != hits.chrom[hits.p.idxmin()]).to_numpy()
    inside = inside & (hits.chrom == hits.chrom[inside].iloc[0]).to_numpy()
    with caplog.at_level("INFO", "lsq"):
        found = finemap(hits, ld=ld(G[:, inside]))
    close(found.pip[inside], finemap(hits[inside], ld=ld(G)).pip)
    assert not found.pip[~inside].any()
    assert f"{(~inside).sum()} not in ld" in found.summary() and "not in ld" in caplog.text
    assert found.plot().axes[1].get_xlabel().startswith("Chromosome")


def test_correlations_that_do_not_fit_are_refused(scanned):
    G, hits, _ = scanned
    R, top = ld(G), hits.p.idxmin()
    flipped = hits.copy()
    flipped.loc[top, "beta"] *= -1
    with pytest.raises(lsq.InputError, match=f"worst first: '{hits.id[top]}'"):
        finemap(flipped, ld=R)
    order = np.random.default_rng(0).permutation(len(hits))
    with pytest.raises(lsq.InputError, match="do not fit"):
        finemap(hits, ld=R.matrix[np.ix_(order, order)])
    with pytest.raises(lsq.InputError, match="signed r"):
        finemap(hits, ld=R.matrix**2)
    with pytest.raises(lsq.InputError, match="semi-definite"):
        finemap(hits, ld=np.where(np.abs(R) > 0.5, R, 0))
    with pytest.raises(lsq.InputError, match="more than all of the trait"):
        finemap(hits, ld=np.eye(len(hits)), n=50)


def test_signals_that_a_small_panel_makes_are_refused():
    G = lsq.datasets.simulate_genotypes(20_000, 100)
    y, _ = simulated_trait(G[:, :25].to_numpy(), 1, 0.02, np.random.default_rng(0))
    hits, panel = lsq.scan(G, y), ld(G[:800:4])
    assert len(finemap(hits, ld=ld(G)).credible_sets) == 1
    assert len(finemap(hits, ld=panel, check_ld=False).credible_sets) > 1
    with pytest.raises(lsq.InputError, match="from 200 samples"):
        finemap(hits, ld=panel)


def test_bad_tables(scanned):
    G, hits, _ = scanned
    R, top = ld(G), hits.p.idxmin()
    other = {"A": "T", "C": "G", "G": "C", "T": "A"}
    strand = hits.replace({"effect_allele": other, "other_allele": other})
    for table, given, message in [
        (
            hits,
            ld(G[:, (hits.p > 2 * hits.p[top]).to_numpy()]),
            f"lacks the strongest.*{hits.id[top]}",
        ),
        (hits.iloc[[0, 1, 1]], R, f"more than once: '{hits.id[1]}'"),
        (strand, R, "opposite strands"),
        (hits.drop(columns="n"), R, "n="),
        (hits.assign(n=2), R, "too small"),
        (hits.drop(columns="effect_allele"), R, "no effect_allele"),
        (hits.assign(se=np.nan), R, "no row"),
        (hits[:10], ld(G[:, 50:]), "none of"),
        (hits[:10], R.matrix, "shape"),
        (hits, np.cov(G.to_numpy().T), "must hold correlations"),
        (hits, np.triu(R.matrix), "not symmetric"),
    ]:
        with pytest.raises(lsq.InputError, match=message):
            finemap(table, ld=given)
    with pytest.raises(TypeError, match=r"lsq\.ld"):
        finemap(hits, ld=G)


def test_dosages_and_a_summary_file(tmp_path):
    G, y, _ = study()
    dosages = np.clip(G.to_numpy() + np.random.default_rng(0).normal(0, 0.1, G.shape), 0, 2)
    G = lsq.Genotypes.from_numpy(dosages, variants=G.variants)
    expected = finemap(G.to_numpy(), y).pip
    lsq.write_summary(lsq.scan(G, y), tmp_path / "hits.tsv")
    close(finemap(G, y).pip, expected, 1e-7)
    close(finemap(lsq.read_summary(tmp_path / "hits.tsv"), ld=ld(G)).pip, expected, 1e-3)


def test_the_scan_of_a_disease():
    G, y, causal = study(n=3000)
    found = finemap(lsq.scan(G, y > np.quantile(y, 0.9)), ld=ld(G))
    assert {np.isin(members, causal).any() for members in found.credible_sets} == {True}
