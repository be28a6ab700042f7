"""Agreement with the exact mixed model, the level of the scan, and its power."""

import os

import numpy as np
import pytest

import lsq
from lsq.datasets import simulate_cohort
from lsq.runtime.routes import recorded
from support import search_seeds

FAMILIES = {"related": 1, "family_size": 10, "heritability": 0.8}


def assert_agrees_with_exact(G, y, C, least_correlation):
    model = lsq.polygenic(G, y, covariates=C, prior="normal")
    exact = lsq.lmm(np.ones((len(G), 0)) if C is None else C, y, kinship=lsq.kinship(G))
    assert abs(model.heritability - exact.heritability) < 0.4 * model.heritability_se
    found = lsq.scan(G, y, covariates=C, polygenic=model)
    expected = lsq.scan(G, y, covariates=C, loco=True)
    assert found.t.corr(expected.t) > least_correlation
    # The exact test estimates the variances anew, which raises it near a large effect.
    even = found.chrom.astype(int) % 2 == 0
    assert (found.t[even] ** 2).mean() == pytest.approx((expected.t[even] ** 2).mean(), rel=0.04)
    assert (found.se / expected.se).median() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("options", [FAMILIES, {"admixed": True}])
def test_the_normal_prior_agrees_with_the_exact_model(options):
    G, traits, C, _ = simulate_cohort(600, 2000, chromosomes=8, covariates=2, **options)
    assert_agrees_with_exact(G, traits.trait, C, 0.99)


@pytest.mark.skipif("LSQ_MOUSE" not in os.environ, reason="LSQ_MOUSE does not name mouse_hs1940")
@pytest.mark.search
@pytest.mark.parametrize("_", search_seeds(1, quick=0))
def test_the_normal_prior_agrees_on_the_mice(_):
    G = lsq.read_plink(os.environ["LSQ_MOUSE"])
    G = G[G.samples.pheno1.notna()].filter(min_maf=0.01)
    assert_agrees_with_exact(G, G.samples.pheno1, None, 0.98)


def test_the_standard_error_is_fishers():
    G, traits, _, _ = simulate_cohort(500, 1000, covariates=0)
    model = lsq.polygenic(G, traits.trait, prior="normal")
    values = np.linalg.eigvalsh(lsq.kinship(G))[1:]
    slopes = (values - 1) / (1 + model.heritability * (values - 1))
    assert model.heritability_se == pytest.approx((0.5 * 499 * slopes.var()) ** -0.5, rel=0.05)


def null_chi_squares(model, size=10, relationship=0.5):
    """The expected χ² of a null variant on each chromosome, from the true families."""
    (trait,) = model._contents.traits
    y, none = trait.y, np.ones((len(trait.y), 0))
    if trait.family == "binomial":
        fits = [lsq.glm(none, y, family="binomial", offset=offset) for offset in trait.offsets]
        risks = np.array([fit.fitted for fit in fits])
        R, plain = y - risks, (risks * (1 - risks)).sum(axis=1)
    else:
        R = y - y.mean() - trait.offsets
        plain = np.square(R).sum(axis=1)
    by_family = np.square(R.reshape(len(R), -1, size).sum(axis=2)).sum(axis=1)
    true = (1 - relationship) * np.square(R).sum(axis=1) + relationship * by_family
    return (true / (plain * trait.variance_ratio * trait.inflations))[:-1]


def families(seed, **options):
    return simulate_cohort(2000, 2000, populations=1, covariates=0, seed=seed, **FAMILIES | options)


@pytest.mark.search
def test_chromosomes_with_and_without_major_genes_are_calibrated_in_families():
    chi_squares = []
    for seed in search_seeds(8, 3):
        G, traits, _, _ = families(seed)
        model = lsq.polygenic(G, traits.trait)
        assert model.table().prior_variants.item() > 0
        chi_squares.append(null_chi_squares(model))
    assert np.mean(chi_squares, axis=0).reshape(-1, 2).mean(axis=0) == pytest.approx(1, abs=0.03)
    assert np.max(chi_squares) < 1.15


@pytest.mark.search
def test_a_rare_disease_is_calibrated_in_families():
    chi_squares, inflations = [], []
    for seed in search_seeds(16, 4):
        G, traits, _, _ = families(seed, prevalence=0.02)
        model = lsq.polygenic(G, traits.disease)
        chi_squares.append(null_chi_squares(model).mean())
        inflations.append(model.table().inflation.item())
    assert np.mean(inflations) > 1.05
    assert np.mean(chi_squares) == pytest.approx(1, abs=0.1 / np.sqrt(len(chi_squares)))


def household_trait(G, effects, size):
    random = np.random.default_rng(1)
    genetic = np.nan_to_num(G.to_numpy() - 2 * G.variant_stats().freq.to_numpy()) @ effects
    noise = random.standard_normal(len(G))
    return genetic + 0.6 * noise + 0.6 * random.standard_normal(len(G) // size).repeat(size)


@pytest.mark.parametrize("twins", [False, True])
def test_unnamed_households_widen_the_errors_and_keep_the_effects(twins):
    G, _, _, effects = families(0, heritability=0.3, related=0 if twins else 1)
    size = 4 if twins else 10
    calls = G[:500].to_numpy().repeat(size, axis=0) if twins else G.to_numpy()
    G = lsq.Genotypes.from_numpy(calls, variants=G.variants)
    y = household_trait(G, effects, size)
    model = lsq.polygenic(G, y)
    chi_squares = null_chi_squares(model, size, 1 if twins else 0.5)
    assert chi_squares.mean() == pytest.approx(1, abs=0.08)
    if not twins:
        assert model.table().inflation.item() > 1.15
        additive = lsq.polygenic(G, y, prior="normal")
        assert additive.table().inflation.item() == 1
        found, plain = (lsq.scan(G, y, polygenic=each) for each in (model, additive))
        assert (found.beta / plain.beta).median() == pytest.approx(1, abs=0.1)
        assert (found.se / plain.se).median() > 1.04


def test_a_mixture_that_leaves_relatives_alike_gives_way_to_the_normal_prior():
    G, _, _, effects = families(1, heritability=0.3)
    G = lsq.Genotypes.from_numpy(G.to_numpy(), variants=G.variants)
    with recorded() as routes:
        model = lsq.polygenic(G, household_trait(G, effects, 10))
    assert "normal prior after a mixture" in routes
    assert model.table().prior_variants.item() == 0


def test_named_households_give_the_exact_test_with_both_random_effects():
    G, _, C, effects = simulate_cohort(
        1000, 2000, chromosomes=10, covariates=2, **FAMILIES | {"heritability": 0.3}
    )
    y = household_trait(G, effects, 10)
    with recorded() as routes:
        model = lsq.polygenic(G, y, covariates=C)
    assert "households" in routes
    assert model.heritability == lsq.polygenic(G, y, covariates=C, prior="normal").heritability

    # The exact test takes the two variances in their true proportion.
    first = G.variants.chrom == "1"
    K = 0.3 * lsq.kinship(G[:, ~first]) + 0.36 * np.kron(np.eye(100), np.ones((10, 10)))
    expected = lsq.scan(G[:, first], y, covariates=C, kinship=K)
    found = lsq.scan(G[:, first], y, covariates=C, polygenic=model)
    assert found.t.corr(expected.t) > 0.98
    assert (found.se / expected.se).median() == pytest.approx(1, abs=0.05)
    assert (found.beta / expected.beta).median() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("pedigree", ["sites", "parents"])
def test_households_are_the_samples_with_one_family_and_the_same_parents(pedigree):
    G, _, _, effects = families(0, heritability=0.3)
    family = np.arange(2000) // 10
    columns = {
        "sites": {"fid": (family % 3).astype(str)},
        "parents": {"fid": "0", "father": [f"f{k}" for k in family], "mother": "m"},
    }
    samples = G.samples.assign(**columns[pedigree])
    G = lsq.Genotypes.from_numpy(G.to_numpy(), variants=G.variants, samples=samples)
    model = lsq.polygenic(G, household_trait(G, effects, 10))
    assert (model.table().inflation.item() > 1.15) == (pedigree == "sites")
    assert null_chi_squares(model).mean() == pytest.approx(1, abs=0.08)


def test_the_default_is_the_normal_prior_among_relatives_with_even_effects():
    G = families(1).genotypes
    random = np.random.default_rng(0)
    X = np.nan_to_num(G.to_numpy() - 2 * G.variant_stats().freq.to_numpy())
    effects = random.standard_normal(2000) * (G.variants.chrom.astype(int) % 2).to_numpy()
    y = X @ (effects / np.maximum(X.std(axis=0), 0.01)) / 1000**0.5 + random.standard_normal(2000)
    default, normal = (lsq.polygenic(G, y, prior=prior) for prior in ("auto", "normal"))
    found, expected = (lsq.scan(G, y, polygenic=model) for model in (default, normal))
    assert found.t.corr(expected.t) > 0.999
    assert (found.se / expected.se).median() == pytest.approx(1, abs=0.005)


@pytest.mark.skipif("LSQ_MOUSE" not in os.environ, reason="LSQ_MOUSE does not name mouse_hs1940")
@pytest.mark.search
@pytest.mark.parametrize("trait", ["pheno1", "pheno6"])
@pytest.mark.parametrize("seed", search_seeds(1, quick=0))
def test_the_default_finds_as_much_as_the_normal_prior_on_the_mice(trait, seed):
    G = lsq.read_plink(os.environ["LSQ_MOUSE"])
    G = G[G.samples[trait].notna()].filter(min_maf=0.01)
    y = G.samples[trait]
    with recorded() as routes:
        models = [lsq.polygenic(G, y, prior=prior, seed=seed) for prior in ("auto", "normal")]
    assert "normal prior after a mixture" in routes
    default, normal = ((lsq.scan(G, y, polygenic=model).p < 5e-8).sum() for model in models)
    assert default >= 0.95 * normal


def test_the_default_prior_finds_and_predicts_more():
    G, traits, C, effects = simulate_cohort(2500, 2000, covariates=2, heritability=0.7, related=0)
    train, test = G[:2000], G[2000:]
    power, errors = {}, {}
    for prior in (None, "normal", "auto"):
        model = prior and lsq.polygenic(train, traits.trait, covariates=C, prior=prior)
        hits = lsq.scan(train, traits.trait, covariates=C, polygenic=model)
        large = np.argsort(-np.abs(effects / hits.se).fillna(0).to_numpy())[:8]
        power[prior] = (hits.t[large] ** 2).mean()
        if model:
            errors[prior] = np.mean((model.predict(test, covariates=C) - traits.trait[2000:]) ** 2)
    assert power["auto"] > power["normal"] * 1.1 > power[None] * 1.2
    assert errors["auto"] < errors["normal"] < 0.8 * traits.trait.var()


def test_the_default_prior_stays_normal_where_that_is_true():
    G = simulate_cohort(1500, 1000).genotypes
    random = np.random.default_rng(0)
    X = np.nan_to_num(G.to_numpy())
    Z = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 0.01)
    y = Z @ random.normal(0, 1000**-0.5, 1000) + random.standard_normal(1500)
    assert lsq.polygenic(G, y).table().prior_variants.item() == 0


def test_a_binary_trait_is_calibrated_among_relatives_and_predicts_its_risk():
    G, traits, C, _ = simulate_cohort(2500, 3000, covariates=2, prevalence=0.2, **FAMILIES)
    y, train = traits.disease, G[:2000]
    model = lsq.polygenic(train, y, covariates=C)
    null = train[:, G.variants.chrom.astype(int) % 2 == 0]
    plain, adjusted = (lsq.scan(null, y, covariates=C, polygenic=m) for m in (None, model))
    assert (plain.t**2).mean() > 1.4 * (adjusted.t**2).mean()
    assert (adjusted.t**2).mean() == pytest.approx(1, abs=0.15)
    risk = model.predict(G[2000:], covariates=C)
    assert risk.mean() == pytest.approx(y[2000:].mean(), abs=0.05)
    assert np.corrcoef(risk, y[2000:])[0, 1] > 0.4


def test_a_rare_disease_with_a_major_gene_keeps_its_level():
    """Among strangers, the variance of a null variant's score follows from the residuals alone."""
    G = simulate_cohort(2000, 1000, chromosomes=5, populations=1, related=0).genotypes
    on_first = (G[:, :200].variant_stats().maf - 0.015).abs().idxmin()
    gene = np.nan_to_num(G[:, int(on_first)].to_numpy()[:, 0])
    y = 1.0 * (np.random.default_rng(0).random(2000) < 0.005 + 0.5 * gene)
    model = lsq.polygenic(G, y, prior="normal")
    assert null_chi_squares(model, size=1) == pytest.approx(1, abs=0.03)
