"""Agreement with the exact mixed model, the level of the scan, and its power."""

import os

import numpy as np
import pytest

import lsq
from lsq.datasets import simulate_cohort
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


@pytest.mark.search
@pytest.mark.parametrize("prior", ["normal", "auto"])
def test_the_variance_ratio_is_that_of_the_true_pedigree(prior):
    """A null variant has the correlation ½ between siblings, which gives its expected χ²."""
    chi_squares = []
    for seed in search_seeds(6, 2):
        G, traits, _, _ = simulate_cohort(2000, 2000, populations=1, seed=seed, **FAMILIES)
        (trait,) = lsq.polygenic(G, traits.trait, prior=prior)._contents.traits
        assert (trait.prior_variants > 0) == (prior == "auto")
        R = trait.y - trait.y.mean() - trait.offsets[1:-1:2]
        by_family = R.reshape(len(R), -1, 10).sum(axis=2)
        variance = 0.5 + 0.5 * np.square(by_family).sum() / np.square(R).sum()
        chi_squares.append(variance / trait.variance_ratio)
    assert np.mean(chi_squares) == pytest.approx(1, abs=0.03)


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
    # One cohort's mean χ² has an error near 8%, so the pedigree gives its expected value.
    (trait,) = model._contents.traits
    risk = lsq.glm(C[:2000], y[:2000], family="binomial", offset=trait.offsets[1]).fitted
    r = trait.y - risk
    variance = 0.5 * (r @ r + np.square(r.reshape(-1, 10).sum(axis=1)).sum())
    assert variance / np.sum(risk * (1 - risk)) == pytest.approx(trait.variance_ratio, rel=0.1)
    risk = model.predict(G[2000:], covariates=C)
    assert risk.mean() == pytest.approx(y[2000:].mean(), abs=0.05)
    assert np.corrcoef(risk, y[2000:])[0, 1] > 0.4


def test_a_rare_disease_with_a_major_gene_keeps_its_level():
    """Among strangers, the variance of a null variant's score follows from the residuals alone."""
    G = simulate_cohort(2000, 1000, chromosomes=5, populations=1, related=0).genotypes
    on_first = (G[:, :200].variant_stats().maf - 0.015).abs().idxmin()
    gene = np.nan_to_num(G[:, int(on_first)].to_numpy()[:, 0])
    y = 1.0 * (np.random.default_rng(0).random(2000) < 0.005 + 0.5 * gene)
    (trait,) = lsq.polygenic(G, y, prior="normal")._contents.traits
    fits = [
        lsq.glm(np.ones((2000, 0)), y, family="binomial", offset=o) for o in trait.offsets[1:-1]
    ]
    ratios = [np.sum((y - f.fitted) ** 2) / np.sum(f.fitted * (1 - f.fitted)) for f in fits]
    assert trait.variance_ratio == pytest.approx(np.mean(ratios), rel=0.03)
