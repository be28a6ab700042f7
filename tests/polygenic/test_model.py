"""`polygenic` as a user meets it: inputs, guards, predictions and files."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import lsq
from support import ROOT, close, oracle

G, TRAITS, C, _ = lsq.datasets.simulate_cohort(
    400, 600, chromosomes=4, covariates=2, heritability=0.7, prevalence=0.3
)
C = C.assign(site=np.resize(["north", "east", "west"], len(G)), flag=np.arange(len(G)) % 2 == 0)
Y = TRAITS.trait


@pytest.fixture(scope="module")
def model():
    return lsq.polygenic(G, Y, covariates=C)


def relabelled(chrom):
    variants = G.variants.assign(chrom=chrom)
    return lsq.Genotypes.from_numpy(G.to_numpy(), variants=variants, samples=G.samples)


def test_the_cohort_has_what_it_promises():
    cohort = lsq.datasets.simulate_cohort(2000, 1000, populations=1, covariates=0, missing=0.01)
    X = cohort.genotypes.to_numpy()
    assert np.isnan(X).mean() == pytest.approx(0.01, rel=0.1)
    X = np.nan_to_num(X - np.nanmean(X, axis=0))
    assert (X @ cohort.effects).var() == pytest.approx(0.5)
    assert not cohort.effects[cohort.genotypes.variants.chrom.astype(int) % 2 == 0].any()
    similarity = (X[::2] * X[1::2]).sum(axis=1) / X.var(axis=0).sum()
    assert [similarity[:400].mean(), similarity[400:].mean()] == pytest.approx([0.5, 0], abs=0.03)
    assert cohort.traits.disease.sum() == 40


def test_predictions_are_the_score_plus_least_squares_on_the_covariates(model):
    score = G.score(model.score_weights()).to_numpy()
    close(
        model.predict(G, covariates=C), score + lsq.ols("r ~ .", C.assign(r=Y - score)).fitted, 1e-5
    )
    with pytest.raises(ValueError, match="had covariates"):
        model.predict(G)


def test_units_threads_and_pickles_change_nothing(model):
    with lsq.threads(1):
        alone = lsq.polygenic(G, Y, covariates=C)
    with lsq.threads(5):
        assert np.array_equal(lsq.polygenic(G, Y, covariates=C).coef, alone.coef)
    scaled = lsq.polygenic(G, 1e9 + 1e6 * Y, covariates=C.assign(c1=C.c1 * 1e-8))
    close(scaled.coef / 1e6, model.coef, 1e-3)
    assert repr(pickle.loads(pickle.dumps(model))) == str(model.summary())
    with pytest.raises(AttributeError):
        model.heritability = 1


def test_several_traits_give_what_each_gives_alone():
    traits = TRAITS.assign(gapped=Y.mask(np.arange(len(G)) % 7 == 0))
    together = lsq.polygenic(G, traits, covariates=C, prior="normal")
    assert together.n_obs.tolist() == [400, 400, 342]
    assert "gapped: 58 samples left out" in together.summary()
    assert together.predict(G, covariates=C).shape == (400, 3)
    hits = lsq.scan(G, traits, covariates=C, polygenic=together)
    for k, name in enumerate(traits):
        alone = lsq.polygenic(G, traits[name], covariates=C, prior="normal")
        assert together.heritability[k] == pytest.approx(alone.heritability, abs=0.02)
        close(together.score_weights(name).beta, alone.score_weights().beta, 0.1)
        expected = lsq.scan(G, traits[name], covariates=C, polygenic=alone)
        common = (expected.freq > 0.05).to_numpy()  # the exact tail of a rare variant has jumps
        close(hits.t[hits.trait == name][common], expected.t[common], 0.02)
    with pytest.raises(ValueError, match="trait must be one of"):
        together.score_weights()


def test_a_scan_takes_any_order_coding_and_part_of_the_genome(model):
    whole = lsq.scan(G, Y, covariates=C, polygenic=model)
    third = (G.variants.chrom == "3").to_numpy()
    other = relabelled("chr" + G.variants.chrom)[::-1, third]
    recoded = C.assign(c1=C.c1 * 10 + C.c2).iloc[:, ::-1]
    part = lsq.scan(other, Y.rename("height"), covariates=recoded, polygenic=model)
    close(part.t, whole.t[third], 1e-8)


@pytest.mark.parametrize(
    ("genotypes", "y", "covariates", "message"),
    [
        (G, Y + (np.arange(400) == 9), C, "the sample 's10' has"),
        (G, Y.to_numpy()[::-1], C, "not a trait that"),
        (G[1:], Y, C, "has only 399"),
        (G, Y, None, "covariates, with 0 columns"),
        (G, Y, C.assign(c2=C.c2**2), "covariates, with 5 columns"),
        (relabelled("NC_" + G.variants.chrom), Y, C, "cannot place"),
        (relabelled("0"), Y, C, "cannot place"),
    ],
)
def test_a_scan_refuses_other_data(model, genotypes, y, covariates, message):
    with pytest.raises(lsq.InputError, match=message):
        lsq.scan(genotypes, y, covariates=covariates, polygenic=model)


def test_a_scan_refuses_new_samples_and_a_single_chromosome():
    with pytest.raises(lsq.InputError, match="not fitted to 1 of these samples, such as 's1'"):
        lsq.scan(G, Y, polygenic=lsq.polygenic(G[1:], Y))
    with pytest.raises(lsq.InputError, match="one chromosome only"):
        lsq.scan(G, Y, polygenic=lsq.polygenic(G[:, :150], Y))


def test_it_chooses_its_variants():
    other = relabelled(G.variants.chrom.replace("4", "X"))
    model = lsq.polygenic(other, Y, max_variants=90)
    assert model.variants.chrom.value_counts().between(25, 35).all()
    assert other[:, model.variants.id].variant_stats().maf.min() >= 0.01
    assert "150 on X, Y or MT" in model.summary()
    assert lsq.scan(other, Y, polygenic=model).p[450:].notna().mean() > 0.9


def test_many_scaffolds_share_their_fits():
    other = relabelled([f"scaffold_{j // 5}" for j in range(600)])
    model = lsq.polygenic(other, Y, prior="normal")
    assert len(model._contents.traits[0].offsets) == 41
    assert lsq.scan(other, Y, polygenic=model).t.corr(lsq.scan(other, Y).t) > 0.5


def test_dosages_are_rounded_for_the_fit_and_scanned_as_they_are():
    X = G.to_numpy()
    blurred = np.abs(X - np.random.default_rng(0).uniform(0, 0.2, X.shape))
    dosages = lsq.Genotypes.from_numpy(blurred, variants=G.variants, samples=G.samples)
    varies = np.nanstd(X, axis=0) > 0
    model = lsq.polygenic(dosages[:, varies], Y)
    assert np.array_equal(model.coef, lsq.polygenic(G, Y).coef)
    found, expected = (lsq.scan(each, Y, polygenic=model).t for each in (dosages, G))
    assert 0.8 < found.corr(expected) < 0.999


@pytest.mark.parametrize("name", ["trait", "disease"])
def test_a_file_of_dosages_is_scanned_here_or_on_a_cluster(tmp_path, name):
    from distributed import Client

    y = TRAITS[name]
    model = lsq.polygenic(G, y, covariates=C)
    calls = G[:, :300:5]
    # Halving the calls doubles each effect, and leaves each test as it is.
    halved = lsq.Genotypes.from_numpy(
        calls.to_numpy() / 2, variants=calls.variants, samples=G.samples
    )
    halved.to_pgen(tmp_path / "g")
    dosages = lsq.read_genotypes(tmp_path / "g.pgen")
    here = lsq.scan(dosages, y, covariates=C, polygenic=model)
    expected = lsq.scan(calls, y, covariates=C, polygenic=model)
    close(here.beta, 2 * expected.beta, 1e-4)
    close(here.t, expected.t, 1e-4)
    with Client(processes=False, n_workers=2, dashboard_address=None) as client:
        for genotypes, local in ((dosages, here), (calls, expected)):
            spread = lsq.scan(genotypes, y, covariates=C, polygenic=model, client=client)
            close(spread[["beta", "se", "t"]], local[["beta", "se", "t"]], 1e-12)


def test_the_summary_names_the_cases():
    labels = TRAITS.disease.map({0: "fit", 1: "ill"})
    assert "120 cases (coded 'ill')" in lsq.polygenic(G, labels, prior="normal").summary()


def test_heritabilities_of_zero_and_one():
    values, vectors = np.linalg.eigh(lsq.kinship(G))
    y = vectors[:, 1:100].sum(axis=1)
    none = lsq.polygenic(G, y)
    assert none.heritability == 0
    assert not none.coef.any()
    close(lsq.scan(G, y, polygenic=none).beta, lsq.scan(G, y).beta, 1e-4)
    assert np.ptp(none.predict(G)) == 0
    y = vectors @ (values * np.random.default_rng(0).standard_normal(400))
    full = lsq.polygenic(G, y)
    assert full.heritability > 0.95
    assert lsq.scan(G, y, polygenic=full).p.notna().mean() > 0.95


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((G.to_numpy(), Y), {}, TypeError, "must be Genotypes"),
        ((G, Y), {"prior": "flat"}, ValueError, "prior must be one of"),
        ((G, Y), {"max_variants": 0}, ValueError, "at least 1"),
        ((G, Y * 0), {}, lsq.InputError, "is constant"),
        ((G, Y), {"covariates": TRAITS}, lsq.InputError, "explain it exactly"),
        ((G[:20], Y), {}, lsq.InputError, "only 20 samples"),
        ((G, Y.mask(Y > 2, np.inf)), {}, lsq.InputError, "infinite"),
        ((G, np.arange(400) % 3), {}, lsq.InputError, "PLINK's coding"),
        ((relabelled("X"), Y), {}, lsq.InputError, "no autosomal variant"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        lsq.polygenic(*arguments, **options)


@pytest.mark.parametrize("covariates", [None, C, C[["c1", "c2"]].to_numpy()])
def test_a_saved_model_is_the_same(tmp_path, covariates):
    G.to_plink(tmp_path / "g")
    mapped = lsq.read_plink(tmp_path / "g")
    model = lsq.polygenic(mapped, TRAITS, covariates=covariates, prior="normal")
    model.save(tmp_path / "model")
    read = lsq.read_polygenic(tmp_path / "model")
    assert repr(read) == repr(model)
    assert np.array_equal(*(m.predict(G, covariates=covariates) for m in (read, model)))
    pd.testing.assert_frame_equal(*(m.score_weights("trait") for m in (read, model)))
    scans = (lsq.scan(G, TRAITS, covariates=covariates, polygenic=m) for m in (read, model))
    pd.testing.assert_frame_equal(*scans)


def test_a_failed_save_keeps_the_old_file(model, tmp_path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("no space left")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="no space"):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_other_files_are_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    whole = path.read_bytes()
    middle = len(whole) // 4 * 3
    for content in (
        b"",
        whole[:-50],
        whole[:middle] + b"12345678" + whole[middle + 8 :],
        pickle.dumps(model),
    ):
        path.write_bytes(content)
        with pytest.raises(lsq.InputError, match="is not a model that"):
            lsq.read_polygenic(path)
    header = json.dumps({"format": "lsq polygenic model", "version": 2}).encode()
    np.savez(path, header=np.frombuffer(header, np.uint8))
    with pytest.raises(lsq.InputError, match=r"version 2 .* upgrade lsq"):
        lsq.read_polygenic(path)


def test_a_stored_file_of_version_1_still_works():
    stored = oracle("polygenic_v1")
    calls = np.array([list(row) for row in stored["calls"]], int)
    cohort = lsq.Genotypes.from_numpy(
        np.where(calls == 3, np.nan, calls), variants=stored["variants"], samples=stored["samples"]
    )
    traits, covariates = (
        pd.DataFrame(stored[name], cohort.samples.index) for name in ("traits", "covariates")
    )
    model = lsq.read_polygenic(ROOT / "tests" / "oracles" / "polygenic_v1.lsq")
    close(model.heritability, stored["heritability"])
    close(model.predict(cohort, covariates=covariates), stored["predictions"], 1e-8)
    close(lsq.scan(cohort, traits, covariates=covariates, polygenic=model).t, stored["t"], 1e-4)
