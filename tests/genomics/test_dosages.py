"""Dosages are genotypes like any other, whether in memory or in a file."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lsq
from genotype_files import record_of, write_bgen
from lsq import InputError, read_genotypes
from lsq.genomics.packed import PackedStorage
from lsq.genomics.streamed import StreamedStorage
from oracles.dosages import IMPORTS, imputed_study, sex_chromosomes, weights_of
from oracles.pedigree import pedigree_study
from support import close, oracle, run_python

PLINK2 = oracle("dosages")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imputed")
    return folder, *imputed_study(folder)


@pytest.fixture(params=[*IMPORTS, "memory"])
def G(request, study):
    if request.param != "memory":
        return read_genotypes(study[0] / request.param)
    G = read_genotypes(study[0] / "g.bgen")
    return lsq.Genotypes.from_numpy(study[1], variants=G.variants, samples=G.samples)


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    """Several blocks, of which the first holds only calls."""
    random = np.random.default_rng(0)
    numerators = np.tile(random.integers(-1, 511, (70, 1001), np.int16), (1, 130))
    numerators[:32] = 255 * (numerators[:32] % 3)
    path = tmp_path_factory.mktemp("long") / "g.bgen"
    return path, write_bgen(path, list(map(record_of, numerators)), compression=0)


def at_the_mean(values):
    return np.where(np.isnan(values), np.nanmean(values, axis=0), values)


@pytest.mark.parametrize("name", IMPORTS)
def test_scans_scores_and_statistics_equal_plink2s(study, name):
    """plink2 rounds dosages to 1/16384."""
    folder, _, traits, weights = study
    G, expected = read_genotypes(folder / name), PLINK2[name]
    tolerance = 1e-5 if name == "g.pgen" else 1e-4
    hits = lsq.scan(G, traits.y, covariates=traits[["age"]])
    assert hits.n.tolist() == expected["OBS_CT"]
    close(hits.beta, expected["BETA"], tolerance)
    close(hits.se, expected["SE"], tolerance)
    close(G.score(weights), expected["score"], tolerance)
    for column in ("freq", "mac", "info"):
        close(G.variant_stats()[column], expected[column], tolerance)


def test_scores_and_counts_on_sex_chromosomes_equal_plink2s():
    G = sex_chromosomes()
    close(G.score(weights_of(G.variants)), PLINK2["x"]["score"], 1e-5)
    for column in ("freq", "mac"):
        close(G.variant_stats()[column], PLINK2["x"][column], 1e-5)


def test_a_scan_and_a_fit_score_haploid_variants_in_their_own_units():
    G, y, _ = pedigree_study()
    G = G[:, G.variants.chrom.isin(["X", "Y", "MT"])]
    fit = lsq.ridge(G, y, 10.0)
    close(G.score(fit.score_weights()), fit.predict(G) - fit.intercept)
    one = G[:, -1]
    one = one[keep := ~np.isnan(one.to_numpy()[:, 0])]
    scores = one.score(lsq.scan(one, y[keep]))
    close(lsq.ols(scores.to_numpy(), y[keep]).coef, [1])


def test_info_is_about_one_for_haploid_calls_too():
    G = pedigree_study()[0]
    info = G.variant_stats()["info"].groupby(G.variants.chrom).median()
    assert info.between(0.9, 1.1).all()


def test_filters(G):
    values, stats = G.to_numpy(), G.variant_stats()
    assert stats.n.tolist() == (~np.isnan(values)).sum(axis=0).tolist()
    close(G.sample_stats().missing, np.isnan(values).mean(axis=1))
    kept = G.filter(min_mac=20, min_info=0.9)
    expected = stats.id[(stats.mac >= 20) & (stats["info"] >= 0.9)]
    assert kept.variants.id.tolist() == expected.tolist()
    assert {*kept.removed.reason} == {"min_mac", "min_info"}
    for threshold in (0, 0.1, 0.5):
        calls = np.where(np.abs(values - np.rint(values)) <= threshold, np.rint(values), np.nan)
        close(G.hard_calls(threshold).to_numpy(), calls, 0)
    close(stats[["het", "hwe_p"]], G.hard_calls().variant_stats()[["het", "hwe_p"]], 0)


def test_kinship_and_components(G):
    Z = at_the_mean(G.to_numpy())
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    close(lsq.kinship(G), Z @ Z.T / Z.shape[1])
    components = lsq.pca(G, 3)
    close(components.eigenvalues, np.linalg.eigvalsh(Z @ Z.T / Z.shape[1])[:-4:-1])
    close(components.project(G), components.scores)


def test_pruning_and_clumping_use_the_dosages(G, study):
    linked = pd.DataFrame(G.to_numpy()).corr().to_numpy() ** 2 > 0.25
    kept = np.flatnonzero(G.variants.id.isin(G.prune(r2=0.25).variants.id))
    assert 5 < len(kept) < 35 and linked[np.ix_(kept, kept)].sum() == len(kept)
    hits, leads = lsq.scan(G, study[2].y), []
    for j in np.argsort(hits.p.to_numpy()):
        if not linked[j, leads].any():
            leads.append(j)
    assert lsq.clump(hits, G, r2=0.25, max_p=1).index.tolist() == leads


def test_whole_dosages_prune_as_calls_do():
    G = pedigree_study()[0]
    halved = lsq.Genotypes.from_numpy(G.to_numpy() / 2, variants=G.variants)._storage
    arguments = np.zeros(G.shape[1], int), np.random.default_rng(0).random(G.shape[1]), 50, 0.2
    assert halved.prune(*arguments).tolist() == G._storage.prune(*arguments).tolist()


def test_models(G, study):
    y = study[2].y
    known = y.notna().to_numpy()
    values = G.to_numpy()
    X = at_the_mean(values[known])
    new = np.where(np.isnan(values), X.mean(axis=0), values)
    for model in (lsq.ols, lambda *data: lsq.ridge(*data, 5.0), lambda *d: lsq.lasso(*d, 2.0)):
        fit, expected = model(G, y), model(X, y[known].to_numpy())
        close(fit.params, expected.params, 1e-6)
        close(pickle.loads(pickle.dumps(fit)).predict(G), expected.predict(new), 1e-6)
    K = lsq.kinship(G)
    mixed = lsq.scan(X, y[known].to_numpy(), kinship=K.to_numpy()[known][:, known])
    close(lsq.scan(G, y, kinship=K).beta, mixed.beta, 1e-6)
    complete = lsq.lasso_cv(values[known, ::3], y[known].to_numpy())
    close(lsq.lasso_cv(G[known, ::3], y).fit.params, complete.fit.params, 1e-6)


@pytest.mark.parametrize("name", IMPORTS)
def test_a_pickle_holds_only_the_path(study, name, tmp_path):
    G = read_genotypes(study[0] / name)
    lsq.kinship(G)
    assert len(pickle.dumps(G._storage)) < 5000
    (tmp_path / "view").write_bytes(pickle.dumps(G[::2, 3:]))
    view = f"pickle.load(open({str(tmp_path / 'view')!r}, 'rb'))"
    code = f"import pickle; print({view}.to_numpy()[5, 5])"
    assert float(run_python(code)) == G.to_numpy()[10, 8]


def test_a_dask_cluster_scans_files(study):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        for name in IMPORTS:
            G, y = read_genotypes(study[0] / name), study[2].y
            close(lsq.scan(G, y, client=client).t, lsq.scan(G, y).t, 1e-13)


def test_a_view_may_be_empty(G):
    assert G.region("1:1-2").variant_stats().empty
    assert G[:0].to_numpy().shape == (0, 40) and G[:0].variant_stats().freq.isna().all()


def test_one_pass_streams_and_many_passes_decode_once(long_file, monkeypatch):
    path, values = long_file
    G, widths, decode = read_genotypes(path), [], StreamedStorage.decoded
    monkeypatch.setattr(
        StreamedStorage, "decoded", lambda view: widths.append(view.shape[1]) or decode(view)
    )
    weights = G.variants.assign(beta=np.arange(70.0))
    with lsq.threads(1):
        alone = G.score(weights)
    assert np.array_equal(alone, G.score(weights))
    close(alone, at_the_mean(values) @ weights.beta)
    close(G.variant_stats().freq, np.nanmean(values, axis=0) / 2)
    assert max(widths) == 32 and "_plain" not in vars(G._storage)

    widths.clear()
    fit = lsq.lasso(G, np.nan_to_num(values[:, 50]) + values[:, 3], 100.0)
    assert sum(widths) == 70 and {*np.argsort(fit.coef)[-2:]} == {3, 50}
    assert G._storage.loaded().nbytes == 2 * values.size
    assert isinstance(read_genotypes(path)[:, :32]._storage.loaded(), PackedStorage)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_dosages_keep_their_values(dtype):
    values = 2 * np.random.default_rng(0).random((50, 6)).astype(dtype)
    values[:, 1] = dtype(0.1)
    values[[3, 4], [1, 2]] = np.nan, -9
    G = lsq.Genotypes.from_numpy(values)
    close(G.to_numpy(), np.where(values < 0, np.nan, values), 0)
    assert lsq.scan(G, np.arange(50.0)).status[1] == "constant"
    assert G.prune().removed.iloc[0].tolist() == ["variant", "v2", "constant"]
    values[7, 5] = 2.5
    with pytest.raises(InputError, match=r"2\.5 at row 7, column 5"):
        lsq.Genotypes.from_numpy(values)


def test_regions():
    variants = {"chrom": ["22", "22", "22", "23", "22"], "pos": [999, 1000, 2000, 1500, 0]}
    G = lsq.Genotypes.from_numpy(np.ones((2, 5)), variants=variants)
    for region, expected in {
        "22:1,000-2,000": [1000, 2000],
        "chr22:1000": [1000],
        "22:1001-": [2000],
        "22:0-999": [999],
        "22:1-2": [],
        "22": [999, 1000, 2000, 0],
        "chrX": [1500],
    }.items():
        assert G.region(region).variants.pos.tolist() == expected
    for region, message in {"21": "only 22, X", "22:5-4": "ends before", "22:1Mb": "look"}.items():
        with pytest.raises(ValueError, match=message):
            G.region(region)
