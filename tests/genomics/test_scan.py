import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lsq
from lsq import InputError, read_genotypes
from lsq.genomics.untyped_batches import untyped_batches
from lsq.runtime.routes import recorded
from oracles.genomics import gapped_study, mouse_study
from support import close, each_close, oracle, regression, search_seeds


@pytest.fixture(scope="module", params=["gapped", "mouse"])
def study(request):
    if request.param == "gapped":
        return *gapped_study(), oracle("genomics")["gapped"]
    if "LSQ_MOUSE" not in os.environ:
        pytest.skip("set LSQ_MOUSE to the prefix of GEMMA's example fileset mouse_hs1940")
    return *mouse_study(os.environ["LSQ_MOUSE"]), oracle("genomics")["mouse"]


def by_id_and_allele(hits, rows):
    found = hits.set_index("id").loc[[row[0] for row in rows]]
    signs = np.where(found.effect_allele == [row[1] for row in rows], 1, -1)
    return found.assign(beta=found.beta * signs), np.array([row[2:] for row in rows], float)


def test_against_plink2(study):
    G, y, covariates, answers = study
    hits = lsq.scan(G, y, covariates=covariates).assign(
        hwe=G.variant_stats(founders_only=False).hwe_p
    )
    found, expected = by_id_and_allele(hits, answers["plink2"])
    each_close(found[["n", "beta", "se", "p", "hwe"]], expected, 6e-6)


def test_against_gemma(study):
    G, y, covariates, answers = study
    for method in ("standardized", "centered"):
        kinship = lsq.kinship(G, method=method)
        close(kinship.iloc[:5, :5], answers[method], 1e-8)
    found, expected = by_id_and_allele(
        lsq.scan(G, y, covariates=covariates, kinship=kinship), answers["gemma"]
    )
    close(found.beta / found.se, expected[:, 0] / expected[:, 1], 1e-5)
    each_close(found.se, expected[:, 1], 1e-5)
    each_close(found.p, expected[:, 2], 1e-3)
    if len(y) == 1410:
        fit = lsq.lmm(None, G.samples.pheno1, kinship=kinship)
        assert (G.shape[1], round(fit.genetic_variance, 3)) == (10768, 1.479)
        assert np.round([fit.sigma2, fit.heritability, fit.heritability_se], 4).tolist() == [
            0.3406,
            0.6097,
            0.0328,
        ]


@pytest.mark.parametrize("kind", ["packed", "subset", "dense", "sparse"])
@pytest.mark.parametrize("count", [0, 3, 14])
def test_each_row_is_the_complete_case_fit(kind, count):
    random, n = np.random.default_rng(count), 90
    calls = random.binomial(2, random.uniform(0.02, 0.98, 40), (n, 40)).astype(float)
    calls[:, 10:][random.random((n, 30)) < np.linspace(0, 0.7, 30)] = np.nan
    C, Y = regression(n, count, 1)[0], random.standard_normal((n, 3))
    C[:, :1] = (np.arange(n) < 2)[:, None]
    calls[:2, 5], Y[:, 1], Y[4:9, 2] = (
        np.nan,
        1e9 + calls[:, 0] + np.round(1e-3 * Y[:, 1], 5),
        np.nan,
    )
    G = {
        "dense": calls,
        "sparse": sparse.csc_array(calls),
        "packed": lsq.Genotypes.from_numpy(calls),
    }.get(kind)
    if G is None:
        G = lsq.Genotypes.from_numpy(np.vstack([calls[:50], calls[::-1]]))[:49:-1]
    hits = lsq.scan(G, Y, covariates=C)
    assert hits.trait.tolist() == [name for name in ("y0", "y1", "y2") for _ in range(40)]
    for row, (k, j) in zip(hits.itertuples(), np.ndindex(3, 40), strict=True):
        fit = lsq.ols(np.column_stack([C, calls[:, j]]), Y[:, k], missing="drop")
        close([row.t, row.neg_log10_p], [fit.t[-1], fit.neg_log10_p[-1]], 1e-8)
        close([row.beta, row.se], [fit.params[-1], fit.se[-1]], 1e-8)
        close([row.n, 2 * row.freq], [fit.n_obs, calls[fit.rows, j].mean()])


def each_trait_alone(G, Y, **options):
    return pd.concat([lsq.scan(G, y, **options) for y in Y.T], ignore_index=True)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(400, 12))
def test_traits_with_different_gaps_share_a_pass_and_keep_their_rows(seed):
    random = np.random.default_rng(seed)
    n, count, traits = (
        random.integers(150, 400),
        random.choice([0, 2, 9, 17]),
        random.integers(6, 40),
    )
    calls = random.binomial(2, random.uniform(0, 1, 60) ** 3, (n, 60)).astype(float)
    calls[:, 30:][random.random((n, 30)) < np.linspace(0, 1, 30) ** 3] = np.nan
    C, Y = random.standard_normal((n, count)), random.standard_normal((n, traits))
    gaps = random.random(Y.shape) < random.uniform(0.02, 0.25, traits)
    gaps[:, 0], gaps[:, 2] = seed % 2 and gaps[:, 1], gaps[:, 1]
    C[:, :1] = gaps[:, [3]] & (np.arange(n) < n / 2)[:, None]  # constant for that trait
    calls[:, 0] = np.where(gaps[:, 1], calls[:, 0], 1)  # varies only in a gap
    calls[:, 1] = np.where(gaps[:, 1], np.arange(n) % 3, np.nan)  # is called only there
    calls[:, 2] = np.arange(n) % 3
    Y[:, 4] = 1e6 + calls[:, 2] + 1e-4 * Y[:, 4]
    Y[gaps] = np.nan
    G = [
        lsq.Genotypes.from_numpy(np.vstack([calls[:9], calls[::-1]]))[:8:-1],
        lsq.Genotypes.from_numpy(calls * 0.75),
        calls * np.resize([1, 1e-170, 1e170, 0.3], 60) + np.resize([0] * 7 + [1e9], 60),
        sparse.csc_array(calls),
    ][seed // 2 % 4]
    with recorded() as routes:
        hits = lsq.scan(G, Y, covariates=C)
    assert "shared pass" in routes
    expected = each_trait_alone(G, Y, covariates=C)
    assert hits.status.tolist() == expected.status.tolist()
    each_close(hits[["n", "freq", "se"]], expected[["n", "freq", "se"]], 1e-8)
    np.testing.assert_allclose(hits.t, expected.t, rtol=1e-8, atol=1e-8)


def test_a_shared_pass_over_sex_chromosomes_and_a_batch(monkeypatch):
    monkeypatch.setattr("lsq.genomics.untyped_batches._FEWEST_CALLS", 0)
    random, sex = np.random.default_rng(0), np.arange(600) % 7 % 3
    calls = random.binomial(2, 0.3, (600, 120)).astype(float)
    calls[:150, 60:] = np.nan
    chromosomes = np.resize(["1", "X", "Y", "2"], 120)
    G = lsq.Genotypes.from_numpy(calls, variants={"chrom": chromosomes}, samples={"sex": sex})
    Y = np.where(random.random((600, 6)) < 0.1, np.nan, random.standard_normal((600, 6)))
    Y[sex == 2, :2] = np.nan
    Y[:, 5] = Y[:, 5] > 1
    with recorded() as routes:
        hits = lsq.scan(G, Y)
    assert routes.count("shared pass") >= 6
    columns = ["freq", "n", "beta", "se", "p"]
    each_close(hits[columns], each_trait_alone(G, Y)[columns], 1e-8)


@pytest.mark.parametrize("mixed", [False, True])
def test_untestable_variants_get_a_status(mixed):
    calls = lsq.datasets.simulate_genotypes(60, 200).to_numpy()
    calls[:, 0], calls[:, 1], calls[5:, 3] = 2, np.nan, np.nan
    calls[:5, 3] = 1
    G, y = lsq.Genotypes.from_numpy(calls), np.arange(60) % 2
    covariates = np.column_stack([calls[:, 2], 3 - 2 * calls[:, 2]])
    for source in (G, calls):
        hits = lsq.scan(source, y, covariates=covariates, kinship=lsq.kinship(G) if mixed else None)
        assert hits.status[:4].tolist() == ["constant", "all_missing", "collinear", "constant"]
        assert hits.p.isna().tolist() == (hits.status != "ok").tolist()
        assert hits.attrs["dropped_covariates"] == ["covariate1"]
        assert hits.attrs["two_valued"]


def test_a_trait_of_zeros_ones_and_twos_needs_a_family(caplog):
    G, y = lsq.datasets.simulate_genotypes(60, 20), np.arange(60) % 3
    with pytest.raises(InputError, match=r"y1 has the values 0, 1 and 2.*family="):
        lsq.scan(G, np.column_stack([np.arange(60), y]))
    with caplog.at_level("INFO", "lsq"):
        close(lsq.scan(G, y, family="binomial").t, lsq.scan(G[y > 0], y[y > 0]).t)
    assert caplog.messages[:2] == [
        "y is binary, and its cases are 2",
        "the scan of y leaves out 20 samples: no trait",
    ]
    close(lsq.scan(G, y, family="gaussian").t, lsq.scan(G, y + 5).t)
    with pytest.raises(InputError, match="more than two"):
        lsq.scan(G, y + 5, family="binomial")


@pytest.mark.parametrize("code", [-127, -9, -1, 9])
@pytest.mark.parametrize("store", [np.int8, np.float32, pd.DataFrame, sparse.csr_array])
def test_a_code_for_a_missing_call_is_not_a_dosage(code, store):
    calls, y = lsq.datasets.simulate_genotypes(90, 80).to_numpy(), np.sin(np.arange(90))
    close(lsq.scan(store(calls - 1), y).t, lsq.scan(calls, y).t)
    calls[85, 70] = code
    with pytest.raises(InputError, match=f"G == {code}, np.nan"):
        lsq.scan(store(calls), y)


def test_samples_are_joined_on_their_ids(tmp_path):
    G = lsq.datasets.simulate_genotypes(50, 30)
    y, site = regression(50, 1)[1], np.array(["a", "b", "c"])[np.arange(50) % 3]
    table = G.samples[["fid", "iid"]].assign(y=y, site=np.where(np.arange(50) == 9, "-9", site))
    table.iloc[7, 0] = "another family"
    table.loc["extra"] = ["f0", "stranger", 0, "a"]
    table[3:][::-1].to_csv(tmp_path / "p.csv", index=False)
    read, keep = lsq.read_phenotypes(tmp_path / "p.csv"), ~np.isin(np.arange(50), [0, 1, 2, 7, 9])
    indicators = site[keep, None] == ["b", "c"]
    hits = lsq.scan(G, read.y, covariates=read.site)
    close(hits.t, lsq.scan(G[keep], y[keep], covariates=indicators).t)
    assert [hits.attrs[key] for key in ("n_samples", "n_dropped", "n_not_genotyped")] == [45, 5, 2]
    fit = lsq.ridge(G, read.y, 5.0, covariates=read.site)
    close(fit.coef, lsq.ridge(G[keep], y[keep], 5.0, covariates=indicators).coef)
    close(fit.predict(G, covariates=read.site)[keep], fit.fitted)
    assert (fit.n_dropped, lsq.lmm(None, read.y, kinship=lsq.kinship(G)).n_obs) == (5, 46)
    for message, bad in {
        "integer index": pd.Series(y),
        "no sample in common": pd.Series(y, [f"S{i}" for i in range(50)]),
        "more than once": pd.Series(y, ["s1"] * 50),
        "49 rows": y[1:],
    }.items():
        with pytest.raises(ValueError, match=message):
            lsq.scan(G, bad)


def test_the_mixed_scan_is_lmm_for_each_variant():
    G = lsq.datasets.simulate_genotypes(120, 400, missing=0.03)
    calls = G.to_numpy()
    calls = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
    C, noise = regression(120, 2)
    for y in (noise, noise + calls @ np.cos(np.arange(400)) / 3, calls @ np.cos(np.arange(400))):
        kinship = lsq.kinship(G)
        hits = lsq.scan(G, y, covariates=C, kinship=kinship.iloc[::-1, ::-1])
        close(lsq.scan(G.to_numpy(), y, covariates=C, kinship=kinship.to_numpy()).t, hits.t, 1e-8)
        for j in range(0, 400, 57):
            fit = lsq.lmm(np.column_stack([C, calls[:, j]]), y, kinship=kinship.to_numpy())
            close([hits.beta[j], hits.se[j]], [fit.params[-1], fit.se[-1]], 2e-4)


@pytest.mark.parametrize("method", ["standardized", "centered"])
def test_leaving_one_chromosome_out(method):
    G, y = lsq.datasets.simulate_genotypes(80, 100), regression(80, 1)[1]
    y, own = y + G.to_numpy() @ np.cos(np.arange(100)), (G.variants.chrom == "2").to_numpy()
    hits = lsq.scan(G, y, kinship=lsq.kinship(G, method=method), loco=True)
    close(
        hits.t[own], lsq.scan(G[:, own], y, kinship=lsq.kinship(G[:, ~own], method=method)).t, 1e-7
    )
    with pytest.raises(ValueError, match="pass those Genotypes"):
        lsq.scan(G, y, kinship=lsq.kinship(G[:, ::2]), loco=True)
    expected = lsq.scan(G[:, own], y, kinship=lsq.kinship(G[:, ::2][:, ~own[::2]]))
    close(lsq.scan(G, y, kinship=G[:, ::2], loco=True).t[own], expected.t, 1e-7)


def test_plink_missing_codes_in_a_text_covariate_are_not_levels():
    G, y = lsq.datasets.simulate_genotypes(60, 20), np.sin(np.arange(60))
    site = np.array(["NA", "-9", *["a", "b"] * 29])
    indicator = np.array([np.nan, np.nan, *[0, 1] * 29])
    close(lsq.scan(G, y, covariates=site).beta, lsq.scan(G, y, covariates=indicator).beta)
    fit = lsq.ridge(G, y, 5, covariates=site)
    close(fit.predict(G[2:], covariates=site[2:]), fit.fitted)


@pytest.mark.parametrize("order", "CF")
def test_a_dense_scan_keeps_its_digits_on_every_kind_of_column(order):
    X, y = regression(700, 130)
    X[0, 1], X[0, 2], X[300, 3] = 1e7, np.nan, np.nan
    X[:, 4:7] = X[:, 4:7] * [1e-170, 1e170, 1] + [0, 0, 1e9]
    hits = lsq.scan(np.asarray(X, order=order), y, covariates=X[:, -2:])[:-2]
    fits = [lsq.ols(X[:, [j, -2, -1]], y, missing="drop") for j in range(128)]
    each_close(hits[["beta", "se"]], [[fit.coef[0], fit.se[1]] for fit in fits], 1e-9)
    each_close(2 * hits.freq, np.nanmean(X, axis=0)[:-2], 1e-9)


@pytest.fixture(scope="module")
def three_traits():
    G = lsq.datasets.simulate_genotypes(200, 700, missing=0.02)
    C, noise = regression(200, 2)
    Y = pd.DataFrame({"a": noise, "ill": noise**2 > 9, "b": np.where(noise > 3, np.nan, noise**2)})
    Y.index = G.samples.index
    return G, Y, C, lsq.scan(G, Y, covariates=C)


def test_chunks_files_and_max_p_keep_the_rows(three_traits, tmp_path, monkeypatch):
    G, Y, C, whole = three_traits
    monkeypatch.setattr("lsq.genomics.scanning._CHUNK_VARIANTS", 300)
    monkeypatch.setattr("lsq.genomics.scan_table._ROWS_WRITTEN", 200)
    monkeypatch.setattr("lsq.genomics.scan_passes._RELEASED_ENTRIES", 20_000)
    pd.testing.assert_frame_equal(lsq.scan(G, Y, covariates=C), whole)
    G.to_plink(tmp_path / "g")
    G, out = lsq.read_plink(tmp_path / "g"), tmp_path / "{trait}.tsv.gz"
    pd.testing.assert_frame_equal(
        lsq.scan(G, Y, covariates=C, max_p=0.05, out=out), whole[whole.p <= 0.05]
    )
    for name, expected in whole.groupby("trait"):
        read = lsq.read_summary(tmp_path / f"{name}.tsv.gz")
        close(read[["n", "beta", "se", "p"]], expected[["n", "beta", "se", "p"]])
        assert ("n_cases" in read) == (name == "ill")
    assert lsq.scan(G, Y.a, max_p=0).columns.equals(lsq.scan(G, Y.a).columns)
    with pytest.raises(ValueError, match="in out"):
        lsq.scan(G, Y, out=tmp_path / "all.tsv")


def test_a_file_that_is_decoded_in_blocks(three_traits, tmp_path, monkeypatch):
    G, Y, C, _ = three_traits
    monkeypatch.setattr("lsq.genomics.scan_passes._BLOCK_ENTRIES", 20_000)
    dosages = abs(G.to_numpy() - (np.arange(200) % 7 == 0)[:, None] / 4)
    lsq.Genotypes.from_numpy(dosages, samples=G.samples).to_pgen(tmp_path / "g")
    hits = lsq.scan(read_genotypes(tmp_path / "g.pgen"), Y, covariates=C)
    columns = ["freq", "n", "n_cases", "beta", "se", "t"]
    close(hits[columns], lsq.scan(dosages, Y.reset_index(drop=True), covariates=C)[columns])


def test_a_cluster_gives_the_same_rows(three_traits):
    from distributed import Client

    G, Y, C, whole = three_traits
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        pd.testing.assert_frame_equal(lsq.scan(G, Y, covariates=C, client=client), whole)
        pd.testing.assert_frame_equal(
            lsq.scan(G, Y.ill, kinship=G, client=client), lsq.scan(G, Y.ill, kinship=G)
        )


def test_variants_that_a_batch_lacks_are_scanned_on_the_others(monkeypatch):
    monkeypatch.setattr("lsq.genomics.untyped_batches._FEWEST_CALLS", 0)
    calls = lsq.datasets.simulate_genotypes(900, 300, missing=0.003).to_numpy()
    batch, (C, y) = np.arange(900) % 3, regression(900, 2)
    calls[batch == 0, 0::4] = calls[batch > 0, 1::4] = calls[:, 2] = np.nan
    C, y[:20] = np.column_stack([C, batch == 0]), np.nan
    G = lsq.Genotypes.from_numpy(calls)
    found = untyped_batches(G._storage, np.arange(300))
    assert sorted((len(each.variants), each.typed.sum()) for each in found) == [
        (75, 300),
        (75, 600),
    ]
    hits, expected = lsq.scan(G, y, covariates=C), lsq.scan(calls, y, covariates=C)
    columns = ["freq", "n", "beta", "se", "p"]
    each_close(hits[columns], expected[columns], 1e-8)
    assert hits.status.equals(expected.status)
