import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, sparse, stats
from scipy.special import expit, log_ndtr

import lsq
from lsq import InputError
from lsq.solvers.logistic_mixed import fit_logistic_mixed
from oracles.binary_scan import study
from support import close, each_close, oracle, search_seeds, with_ones

NUMBERS = ["freq", "n", "n_cases", "beta", "se", "t", "neg_log10_p"]


def null_logits(y, U, offset=0):
    eta = np.zeros(len(y)) + offset
    for _ in range(25):
        w = expit(eta) * expit(-eta)
        eta = eta + U @ np.linalg.solve(U.T @ (U * w[:, None]), U.T @ (y - expit(eta)))
    return eta


def residual(g, eta, U):
    w = expit(eta) * expit(-eta)
    return g - U @ np.linalg.solve(U.T @ (U * w[:, None]), U.T @ (w * g)), w


def saddlepoint(g, eta, score, discrete=False):
    """−log₁₀ of the two tails, over every sample, by a general root finder."""
    mean, tails = g @ expit(eta), []
    step = np.average(abs(g), weights=g**2 * expit(eta) * expit(-eta))
    for T in (score, -score):
        s = optimize.brentq(lambda s, T=T: g @ expit(eta + s * g) - mean - T, -1e4, 1e4, xtol=1e-13)
        K = (np.logaddexp(0, eta + s * g) - np.logaddexp(0, eta)).sum() - s * mean
        a = np.sqrt(2 * (s * T - K))
        tilt = -np.expm1(-abs(s) * step) / step if discrete else min(abs(s), 2 / step)
        b = tilt * np.sqrt(g**2 @ (expit(eta + s * g) * expit(-eta - s * g)))
        tails.append(log_ndtr(-a - np.log(b / a) / a))
    return -np.logaddexp(*tails) / np.log(10)


@pytest.fixture(scope="module")
def scanned():
    calls, y, C = study()
    return calls, y, C, lsq.scan(lsq.Genotypes.from_numpy(calls), y, covariates=C)


def test_against_r(scanned):
    calls, y, _, hits = scanned
    rao, firth = (np.array(oracle("binary_scan")[name]) for name in ("rao", "firth"))
    exact = ~np.isnan(calls).any(axis=0) | np.isin(np.arange(60), [55, 56, 57, 58])
    normal, small = rao < 3.8, (hits.p <= 1e-3).to_numpy()
    assert min((exact & normal).sum(), (small & exact).sum(), (small & ~exact).sum()) >= 3
    close((hits.beta / hits.se)[exact & normal] ** 2, rao[exact & normal], 1e-6)
    close(abs(hits.beta / hits.se)[normal], np.sqrt(rao[normal]), 0.01)
    each_close(hits.beta[small], firth[small], 1e-6)
    each_close(hits.beta[rao > 4.2], firth[rao > 4.2], 0.05)
    close(hits.n_cases, y @ ~np.isnan(calls))
    close(hits.n, (~np.isnan(calls)).sum(axis=0))
    close(hits.t, np.sign(hits.beta) * stats.norm.isf(hits.p / 2), 1e-9)
    close(hits.beta[small] / hits.se[small], hits.t[small])
    assert hits.attrs["test"] == "logistic"


def test_the_tail_is_the_saddlepoint(scanned):
    calls, y, C, hits = scanned
    U = with_ones(C)
    eta = null_logits(y, U)
    G = np.column_stack([residual(g, eta, U)[0] for g in calls.T[:40]])
    z = (y - expit(eta)) @ G / np.sqrt(expit(eta) * expit(-eta) @ G**2)
    chosen = np.flatnonzero(((calls[:, :40] > 0).sum(axis=0) > 20) & (abs(z) > 2))
    assert len(chosen) >= 8
    for j in chosen:
        g = G[:, j]
        tolerance = 1e-5 if (calls[:, j] > 0).mean() > 0.05 else 5e-3  # non-carriers as a normal
        expected = saddlepoint(g, eta, g @ (y - expit(eta)), (calls[:, j] > 0).sum() <= 100)
        each_close(hits.neg_log10_p[j], expected, tolerance)


@pytest.mark.parametrize("kind", ["heterozygous", "homozygous", "dosages"])
@pytest.mark.parametrize(("n", "cases"), [(600, 300), (5000, 50), (5000, 500), (20_000, 400)])
def test_p_is_not_too_small_near_the_end_of_the_range(n, cases, kind):
    """Against Fisher's exact test, from carriers that are all controls to all cases."""
    random, y = np.random.default_rng(0), np.arange(n) < cases
    for carriers in (13, 21, 25, 40, 130):
        counts = np.arange(min(carriers, cases) + 1)
        distance = abs(counts - carriers * cases / n)
        chances = stats.hypergeom.logpmf(counts, n, cases, carriers)
        exact = np.array([np.logaddexp.reduce(chances[distance >= d]) for d in distance])
        calls = np.zeros((n, len(counts)))
        for k in counts:
            calls[:k, k] = calls[cases : cases + carriers - k, k] = 1 + (kind == "homozygous")
        if kind == "dosages":
            calls = abs(calls - random.uniform(0, 1e-4, calls.shape))
        hits = lsq.scan(calls if kind == "dosages" else lsq.Genotypes.from_numpy(calls), y)
        ratios = np.exp(-hits.neg_log10_p * np.log(10) - exact)
        # Fisher's test fixes the number of cases, which raises its tail if most are carriers.
        least = (0.85 if carriers <= 100 else 0.35) * np.sqrt(1 - counts / cases)
        assert (ratios > least)[exact < np.log(0.01)].all()
        assert ratios[(exact < np.log(0.01)) & (exact > np.log(1e-8))].max() < 2.2
        # In a 2 × 2 table, Firth's estimate adds a half to each cell.
        odds = (counts + 0.5) / (carriers - counts + 0.5)
        odds /= (cases - counts + 0.5) / (n - cases - carriers + counts + 0.5)
        if kind == "heterozygous":
            each_close(hits.beta[hits.p < 1e-3], np.log(odds)[hits.p < 1e-3], 1e-5)


def test_carriers_that_are_all_cases_get_firths_estimate_under_a_kinship():
    y, g = np.arange(600) < 60, np.arange(600) < 40
    hits = lsq.scan(1.0 * g, y, kinship=np.eye(600))
    each_close(hits.beta, np.log(40.5 / 0.5 * 540.5 / 20.5), 0.02)


@pytest.mark.parametrize("dosages", [False, True])
def test_a_few_carriers_are_enumerated(scanned, dosages):
    _, y, C, _ = scanned
    random, mu = np.random.default_rng(1), expit(null_logits(y, with_ones(C)))
    calls, expected = np.zeros((len(y), 30)), []
    for j in range(30):
        chance = np.where(y == 1, j % 5 * 10, 1.0)
        rows = random.choice(len(y), 1 + j % 11, replace=False, p=chance / chance.sum())
        g = random.uniform(0.3, 2, len(rows)) if dosages else random.choice([1, 1, 2], len(rows))
        calls[rows, j] = g
        outcomes = np.array(list(itertools.product([0, 1], repeat=len(rows))))
        chances = np.where(outcomes, mu[rows], 1 - mu[rows]).prod(axis=1)
        extreme = abs((outcomes - mu[rows]) @ g) >= abs((y - mu)[rows] @ g) - 1e-10
        expected.append(chances[extreme].sum())
    calls[:, ::2] = 2 - calls[:, ::2]
    hits = lsq.scan(calls if dosages else lsq.Genotypes.from_numpy(calls), y, covariates=C)
    each_close(hits.p, expected, 1e-7)
    assert np.isfinite(hits[NUMBERS]).all(axis=None)


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, np.float32, sparse.csc_array, None])
def test_every_storage_gives_the_same_rows(scanned, store):
    calls, y, C, hits = scanned
    if store is None:
        G = lsq.Genotypes.from_numpy(np.vstack([calls[:50], calls[::-1]]))[:49:-1]
    else:
        G = store(calls)
    close(lsq.scan(G, y, covariates=C)[NUMBERS], hits[NUMBERS], 1e-10)


def test_units_alleles_and_threads_do_not_matter(scanned):
    calls, y, C, hits = scanned
    close(lsq.scan(2 - calls, y, covariates=C * 1e9 + 1e10).beta, -hits.beta, 1e-6)
    close(lsq.scan(calls * 1e170, 1 - y, covariates=C).beta * 1e170, -hits.beta, 1e-6)
    with lsq.threads(1):
        alone = lsq.scan(lsq.Genotypes.from_numpy(calls), y, covariates=C)
    pd.testing.assert_frame_equal(alone, hits, check_exact=True)


def test_any_two_values_are_a_binary_trait(scanned):
    calls, y, C, hits = scanned
    text = np.where(y == 1, "sick", "healthy")
    ordered = pd.Categorical(np.where(y == 1, "case", "control"), ["control", "case"])
    for trait in (y + 1, y == 1, 7.5 * y - 3, text, list(text), pd.Series(ordered)):
        close(lsq.scan(calls, trait, covariates=C).t, hits.t)
    for frame in (pd.DataFrame, pl.DataFrame):
        both = lsq.scan(calls, frame({"age": C[:, 0] ** 2, "ill": text}), covariates=C)
        close(both[NUMBERS][60:], hits[NUMBERS])
        assert both.attrs["case"] == {"age": None, "ill": "sick"}
        assert both.n_cases[:60].isna().all()
        assert both.attrs["test"] == {"age": "linear", "ill": "logistic"}
    linear = lsq.scan(calls, y, covariates=C, family="gaussian")
    close(linear.t[0], lsq.ols(np.column_stack([C, calls[:, 0]]), y).t[-1])
    assert "n_cases" not in linear


def test_one_class_or_three_are_refused(scanned):
    calls, y, _, _ = scanned
    three = np.arange(len(y)) % 3
    for message, trait, options in [
        ("both cases and controls", 0 * y, {"family": "binomial"}),
        ("more than two", three + 1, {"family": "binomial"}),
        ("more than two", np.array(["a", "b", "c"])[three], {}),
        ("two classes and −9", np.where(three == 0, -9, y + 1), {}),
        ("no cases among", y, {"covariates": np.where(y == 1, np.nan, three)}),
    ]:
        with pytest.raises(InputError, match=message):
            lsq.scan(calls, trait, **options)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("separated", ["all", "one batch"])
def test_covariates_that_separate_leave_a_valid_test(separated, mixed):
    G, random = lsq.datasets.simulate_genotypes(300, 2000), np.random.default_rng(0)
    x = random.standard_normal(300)
    y = x > 1 if separated == "all" else (random.random(300) < 0.3) & (x > 0)
    covariate = x if separated == "all" else x > 0
    hits = lsq.scan(G, y, covariates=covariate, kinship=lsq.kinship(G) if mixed else None)
    assert np.isfinite(hits[NUMBERS]).all(axis=None)
    assert (hits.p < 0.01).mean() < 0.025


def test_hard_variants_do_not_stop_a_scan():
    y = (np.arange(4000) % 4 == 0).astype(float)
    calls = np.column_stack([2 * y, y, 0 * y, 0 * y, 0 * y, 0 * y, np.nan * y])
    calls[np.flatnonzero(y == 0)[:300], 2] = 1  # no case among the carriers
    calls[np.flatnonzero(y)[:25], 3] = 1  # no control
    calls[:, 4] = np.where(y == 1, np.nan, np.arange(4000) % 3)
    hits = lsq.scan(calls, y)
    assert hits.status.tolist() == ["ok"] * 4 + ["too_few_samples", "constant", "all_missing"]
    assert np.isfinite(hits[NUMBERS][:4]).all(axis=None)
    # In a 2 × 2 table, Firth's estimate adds a half to each cell.
    odds = [1000.5 * 3000.5 / 0.25, 0.5 / 300.5 * 2700.5 / 1000.5, 25.5 / 0.5 * 3000.5 / 975.5]
    each_close(hits.beta[1:4], np.log(odds), 1e-6)
    each_close(hits.neg_log10_p[:2], -1000 * np.log10(0.25) - 3000 * np.log10(0.75), 1e-3)


def test_sex_chromosomes():
    random, sex = np.random.default_rng(0), np.arange(400) % 2 + 1
    calls = random.binomial(2, 0.3, (400, 4)).astype(float)
    calls[sex == 1, 1:3] = 2 * random.binomial(1, 0.3, (200, 2))
    calls[sex == 2, 2] = np.nan
    y = random.random(400) < 0.2 * sex
    variants = {"chrom": ["1", "X", "Y", "2"]}
    G = lsq.Genotypes.from_numpy(calls, variants=variants, samples={"sex": sex})
    expected = [
        lsq.scan(calls[:, 0], y),
        lsq.scan(calls[:, 1], y, covariates=sex),
        lsq.scan(calls[sex == 1, 2] / 2, y[sex == 1]),
        lsq.scan(calls[:, 3], y),
    ]
    close(lsq.scan(G, y)[NUMBERS[1:]], pd.concat(expected)[NUMBERS[1:]])
    assert lsq.scan(G, y & (sex == 2)).status[2] == "too_few_samples"


def siblings(random, families, frequencies):
    """Calls of families of four."""
    parents = random.random((4, families, len(frequencies)), np.float32) < frequencies
    calls = np.zeros((families, 4, len(frequencies)), np.int8)
    for child, first in itertools.product(range(4), (0, 2)):
        side = random.integers(2, size=parents.shape[1:], dtype=bool)
        calls[:, child] += np.where(side, parents[first], parents[first + 1])
    return calls.reshape(4 * families, -1)


def heritable_disease(random, causal, C, share):
    genetic = causal @ random.standard_normal(causal.shape[1])
    liability = 0.8 * stats.zscore(genetic) + 0.4 * C[:, 0] + 0.45 * random.standard_normal(len(C))
    return (liability > np.quantile(liability, 1 - share)).astype(float)


def test_the_mixed_scan_is_the_score_test_of_pql():
    random = np.random.default_rng(0)
    calls = siblings(random, 80, np.full(600, 0.3))
    C = random.standard_normal((320, 2))
    y, U = heritable_disease(random, calls, C, 0.3), with_ones(C)
    G = lsq.Genotypes.from_numpy(calls, variants={"chrom": np.arange(600) % 2 + 1})
    K = lsq.kinship(G).to_numpy()
    # The plain iteration: Henderson's equations, then a step of Fisher scoring for τ.
    eta, tau = null_logits(y, U), 0.5
    for _ in range(40):
        w = expit(eta) * expit(-eta)
        inverse = np.linalg.inv(np.diag(1 / w) + tau * K)
        P = inverse - inverse @ U @ np.linalg.solve(U.T @ inverse @ U, U.T @ inverse)
        working = eta + (y - expit(eta)) / w
        alpha, PK = P @ working, P @ K
        eta = working - alpha / w
        tau += (alpha @ K @ alpha - np.trace(PK)) / np.vdot(PK, PK.T)
    start = null_logits(y, U)
    basis = np.linalg.qr(U * np.sqrt(expit(start) * expit(-start))[:, None])[0]
    each_close(fit_logistic_mixed(y, start, basis, K).variance, tau, 1e-5)
    assert tau > 0.3

    hits = lsq.scan(G, y, covariates=C, kinship=K)
    score, variance = alpha @ calls, (calls * (P @ calls)).sum(axis=0)
    z = score / np.sqrt(variance)
    close(hits.t[abs(z) < 2], z[abs(z) < 2], 1e-5)
    close(hits.beta[abs(z) < 2], (score / variance)[abs(z) < 2], 1e-5)
    close(hits.beta, score / variance, 0.05)
    j = np.argmax(abs(z))
    g, w = residual(calls[:, j], eta, U)
    each_close(hits.neg_log10_p[j], saddlepoint(g, eta, z[j] * np.sqrt(w @ g**2)), 1e-4)
    assert hits.attrs["test"] == "logistic mixed model"
    expected = lsq.scan(G[:, ::2], y, covariates=C, kinship=lsq.kinship(G[:, 1::2]))
    close(lsq.scan(G, y, covariates=C, loco=True).t[::2], expected.t, 1e-5)


def assert_level(p, carriers, least):
    """No count is above its level. With many carriers, each is at least `least` times it."""
    for low, high in [(1, 20), (21, 200), (201, np.inf)]:
        chosen = p[:, (carriers >= low) & (carriers <= high)]
        for level in (1e-2, 1e-4, 1e-6):
            count, due = (chosen <= level).sum(), chosen.size * level
            print(f"carriers {low}-{high}, level {level:g}: {count} where {due:.1f} are due")
            # The 5% is for the spread between traits, which share their variants.
            assert count <= stats.poisson.ppf(0.9999, 1.05 * due)
            assert low < 200 or count >= stats.poisson.ppf(0.0001, least * due)


@pytest.fixture(scope="module")
def spectrum():
    """5,000 samples, with 1 to 3,000 carriers of each variant."""
    random, n = np.random.default_rng(0), 5000
    carriers = np.geomspace(1, 0.6 * n, 20_000).round().astype(int)
    calls = np.zeros((len(carriers), n), np.int8)
    for row, size in zip(calls, carriers, strict=True):
        row[random.choice(n, size, replace=False)] = 1 + (random.random(size) < size / n / 3)
    return lsq.Genotypes.from_numpy(calls.T), carriers


@pytest.mark.search
@pytest.mark.parametrize("share", [0.002, 0.005, 0.02, 0.1, 0.5])
def test_null_p_values_hold_their_level(spectrum, share):
    G, carriers = spectrum
    random, n, p = np.random.default_rng(int(1000 * share)), len(G), []
    for _ in search_seeds(105, 2):
        C = np.column_stack([random.standard_normal(n), random.integers(2, size=n)])
        liability = C @ [1, 0.7] + random.logistic(size=n)
        p.append(lsq.scan(G, liability > np.quantile(liability, 1 - share), covariates=C).p)
    assert_level(np.array(p), carriers, 0.7)


@pytest.mark.search
@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_null_p_values_hold_their_level_among_siblings(share):
    seeds = search_seeds(34, 1)
    random, families = np.random.default_rng(int(1000 * share)), 150
    markers = siblings(random, families, random.uniform(0.1, 0.5, 5000))
    K = lsq.kinship(lsq.Genotypes.from_numpy(markers))
    calls = siblings(random, families, np.geomspace(0.001, 0.5, 3000 * len(seeds)))
    G, p = lsq.Genotypes.from_numpy(calls), []
    for _ in seeds:
        C = random.standard_normal((4 * families, 2))
        y = heritable_disease(random, markers, C, share)
        p.append(lsq.scan(G, y, covariates=C, kinship=K).p)
    # With only 12 cases the test is conservative for every variant.
    assert_level(np.array(p), (calls > 0).sum(axis=0), 0.6 if share > 0.02 else 0.1)


def test_a_prediction_from_other_chromosomes_is_an_offset():
    calls, y, C = study()
    calls, offsets = calls[:, 20:40], np.sin(np.arange(3000)).reshape(2, -1)
    G = lsq.Genotypes.from_numpy(calls, variants={"chrom": np.arange(20) % 2 + 1})

    def by_chromosome(labels):
        return [(np.flatnonzero(labels == str(k + 1)), offsets[k], 1 + k / 4) for k in range(2)]

    def model(family):
        found = SimpleNamespace(family=family, variance_ratio=0.9, by_chromosome=by_chromosome)
        return SimpleNamespace(adjustment=lambda *_: found)

    hits = lsq.scan(G, y, covariates=C, polygenic=model("binomial"))
    for j in (16, 17):
        eta = null_logits(y, with_ones(C), offsets[j % 2])
        g, w = residual(calls[:, j], eta, with_ones(C))
        score, variance = g @ (y - expit(eta)), 0.9 * w @ g**2
        inflated = variance * (1 + j % 2 / 4)
        close([hits.beta[j], hits.t[j]], [score / variance, score / np.sqrt(inflated)], 1e-7)
    hits = lsq.scan(G, y, covariates=C, polygenic=model("gaussian"), family="gaussian")
    plain = lsq.scan(calls[:, 1::2], y - offsets[1], covariates=C)
    close(hits.t[1::2], plain.t / np.sqrt(0.9 * 1.25))
    close(hits.beta[1::2], plain.beta / 0.9)
    with pytest.raises(ValueError, match='family="gaussian"'):
        lsq.scan(G, y, polygenic=model("gaussian"))
