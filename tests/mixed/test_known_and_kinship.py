import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lsq
from lsq.runtime import routes
from support import close, each_close, regression, with_ones


def banded(size):
    return np.diag(np.linspace(2, 3, size)) + 0.7 * (np.eye(size, k=2) + np.eye(size, k=-2))


COVARIANCES = {
    "number": lambda size: (1.7, 1.7 * np.eye(size)),
    "diagonal": lambda size: (np.linspace(1, 2, size), np.diag(np.linspace(1, 2, size))),
    "dense": lambda size: (banded(size) + 0.2,) * 2,
    "sparse": lambda size: (sparse.csr_array(banded(size)), banded(size)),
}


@pytest.mark.parametrize("g", [*COVARIANCES, "singular"])
@pytest.mark.parametrize("r", COVARIANCES)
@pytest.mark.parametrize(
    ("q", "store"), [(7, np.asarray), (50, np.asarray), (12, sparse.csc_array)]
)
def test_blup_and_its_posterior_against_the_definition(g, r, q, store):
    (X, y), Z = regression(30, 2), regression(30, q, seed=1)[0].round()
    given_g, G = (np.ones((q, q)),) * 2 if g == "singular" else COVARIANCES[g](q)
    (given_r, R), A = COVARIANCES[r](30), with_ones(X)
    inverse = np.linalg.inv(Z @ G @ Z.T + R)
    cov = np.linalg.inv(A.T @ inverse @ A)
    P = inverse - inverse @ A @ cov @ A.T @ inverse
    mean = np.append(cov @ A.T @ inverse @ y, G @ Z.T @ P @ y)
    cross = -cov @ A.T @ inverse @ Z @ G
    joint = np.block([[cov, cross], [cross.T, G - G @ Z.T @ P @ Z @ G]])

    fit = pickle.loads(pickle.dumps(lsq.blup(X, y, Z=store(Z), G=given_g, R=given_r)))
    posterior, whole = fit.posterior(), np.hstack([A, Z])
    close(np.append(fit.params, fit.random_effects), mean)
    close([fit.fitted, fit.predict(X, Z=Z)], [whole @ mean] * 2)
    close(posterior.mean, mean)
    close(posterior.cov, joint)
    close(np.append(fit.se, fit.random_effects_sd) ** 2, joint.diagonal())
    close(
        posterior.predict_interval(X, Z=Z, kind="confidence").se ** 2,
        (whole @ joint @ whole.T).diagonal(),
    )
    close(np.cov(posterior.sample(20_000).T), joint, 0.05)


def test_ridge_is_the_mixed_model_and_the_posterior_mode():
    X, y = regression(25, 60)
    ridge, mixed = lsq.ridge(X, y, 8.0, standardize=False), lsq.blup(None, y, Z=X, G=2 / 8, R=2)
    posterior = lsq.bayes(X, y, lam=8.0, sigma2=2, standardize=False)
    close([mixed.posterior().mean, posterior.mean], [ridge.params] * 2)
    close(posterior.cov, mixed.posterior().cov)
    kinship, evidence = lsq.lmm(None, y, kinship=X @ X.T), lsq.bayes(X, y, standardize=False)
    each_close(
        [kinship.sigma2, kinship.sigma2 / kinship.genetic_variance],
        [evidence.sigma2, evidence.lam],
        1e-4,
    )


def test_blup_drops_rows_from_every_matrix_and_checks_them():
    (X, y), Z, R, keep = (
        regression(20, 1),
        np.eye(4)[np.arange(20) % 4],
        banded(20),
        np.arange(20) != 3,
    )
    fit = lsq.blup(X, np.where(keep, y, np.nan), Z=Z, G=1, R=R, missing="drop")
    close(fit.fitted, lsq.blup(X[keep], y[keep], Z=Z[keep], G=1, R=R[keep][:, keep]).fitted)
    for message, options in {
        "G must be positive": {"G": [1, 1, -1, 1]},
        "R must be positive": {"G": 1, "R": sparse.csc_array(R - 2 * np.eye(20))},
        "symmetric": {"G": np.tri(4)},
        "4 × 4": {"G": np.eye(3)},
    }.items():
        with pytest.raises(ValueError, match=message):
            lsq.blup(X, y, Z=Z, **options)


@pytest.mark.parametrize("reml", [True, False])
def test_a_block_kinship_is_a_random_intercept(reml):
    data = lsq.datasets.sleepstudy()
    same = data.Subject.to_numpy()[:, None] == data.Subject.to_numpy()
    options = {"reml": reml, "weights": 1 + data.Days.to_numpy() % 3}
    fit = lsq.lmm("Reaction ~ Days", data, kinship=3.0 * same, **options)
    expected = lsq.lmm("Reaction ~ Days + (1 | Subject)", data, **options)
    each_close(fit.table(), expected.table(), 1e-4)
    close([fit.loglik, fit.sigma2], [expected.loglik, expected.sigma2], 1e-6)
    close(fit.fitted, expected.fitted, 1e-6)
    genetic = expected.variance_components["Subject"][0, 0] * 17 / 18
    close(fit.heritability, genetic / (genetic + expected.sigma2), 1e-6)
    close(fit.random_effects_sd["kinship"][::10], expected.random_effects_sd["Subject"], 1e-6)


def related(n, heritability, seed=0):
    random = np.random.default_rng(seed)
    markers = random.standard_normal((n // 4, 300))[np.arange(n) // 4] + random.standard_normal(
        (n, 300)
    )
    markers = lsq.standardize(markers)[0] / 300**0.5
    y = heritability**0.5 * markers @ random.standard_normal(300)
    return markers, y + (1 - heritability) ** 0.5 * random.standard_normal(n)


def test_genomic_blup_for_new_individuals():
    markers, y = related(120, 0.6)
    ids, x = pd.Index([f"id{i}" for i in range(120)]), np.sin(np.arange(120))
    K, X = pd.DataFrame(markers @ markers.T, ids, ids), pd.DataFrame({"x": x}, ids)
    fit = lsq.lmm(X[:90], pd.Series(y, ids)[:90], kinship=K.iloc[::-1])
    by_markers = lsq.blup(x[:90], y[:90], Z=markers[:90], G=fit.genetic_variance, R=fit.sigma2)
    expected = by_markers.predict(x[90:], Z=markers[90:])
    close(
        [fit.predict(X[90:]), fit.predict(x[90:], kinship=K.iloc[90:, :90])], [expected] * 2, 1e-8
    )
    close(fit.predict(X[:90]), fit.fitted, 1e-8)
    close(fit.random_effects["kinship"].Intercept[ids], markers @ by_markers.random_effects, 1e-8)
    band = by_markers.posterior().predict_interval(x[90:], Z=markers[90:], kind="confidence")
    close(fit.posterior().predict_interval(X[90:], kind="confidence"), band, 1e-7)
    plain = lsq.lmm(x, np.where(np.arange(120) < 90, y, np.nan), kinship=K.to_numpy())
    close(plain.predict(x[90:], kinship=K.to_numpy()[90:]), expected, 1e-6)
    with pytest.raises(ValueError, match="integer index"):
        lsq.lmm(None, pd.Series(y), kinship=K)


def test_the_standard_error_of_heritability_matches_its_spread():
    fits = [
        lsq.lmm(None, y, kinship=m @ m.T)
        for m, y in (related(200, 0.5, seed) for seed in range(60))
    ]
    estimates = [fit.heritability for fit in fits]
    assert abs(np.mean(estimates) - 0.5) < 0.05
    assert 0.75 < np.std(estimates) / np.nanmean([fit.heritability_se for fit in fits]) < 1.3


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(("eigenvector", "heritability"), [(5, 0), (-1, 1)])
def test_heritability_at_the_boundary(reml, eigenvector, heritability):
    markers, noise = related(60, 0)
    K = markers @ markers.T
    fit = lsq.lmm(None, np.linalg.eigh(K)[1][:, eigenvector] + 0.01 * noise, kinship=K, reml=reml)
    assert fit.singular
    assert abs(fit.heritability - heritability) < 1e-7
    assert np.isfinite([*fit.se, *fit.df, fit.loglik]).all()
    assert "singular" in fit.summary()


def test_a_new_observation_of_blup_has_the_variance_r():
    (X, y), Z = regression(30, 2), np.eye(5)[np.arange(30) % 5]
    band = lsq.blup(X, y, Z=Z, G=2, R=9).posterior().predict_interval(X, Z=Z)
    close(band.upper - band.fit, 1.959963984540054 * np.sqrt(band.se**2 + 9))
    for R in (np.linspace(1, 9, 30), banded(30)):
        with pytest.raises(ValueError, match="pass its weights"):
            lsq.blup(X, y, Z=Z, G=2, R=R).posterior().predict_interval(X, Z=Z)


@pytest.mark.parametrize("g", [0.01, 1e7])
@pytest.mark.parametrize("r", [2.0, "diagonal", "banded"])
def test_blup_with_a_large_sparse_z_and_weights_solves_hendersons_equations(g, r):
    (X, y), Z, w = regression(600, 3), np.eye(40)[np.arange(600) % 40], 1 + np.arange(600) % 7
    R = {"diagonal": np.diag(np.linspace(1, 3, 600)), "banded": banded(600)}.get(r, 2 * np.eye(600))
    rows = np.linalg.solve(
        np.linalg.cholesky(R), np.column_stack([with_ones(X), Z, y]) * np.sqrt(w)[:, None]
    )
    stacked = np.vstack([rows, np.eye(40, 45, 4) / np.sqrt(g)])
    expected = np.linalg.lstsq(stacked[:, :-1], stacked[:, -1])[0]
    fit = lsq.blup(X, y, Z=sparse.csr_array(Z), G=g, R=sparse.csc_array(R), weights=w)
    close(fit.coef, expected[1:4])
    close([fit.fitted, fit.predict(X, Z=Z)], [np.hstack([with_ones(X), Z]) @ expected] * 2)


def test_blup_with_crossed_groups_is_the_same_sparse_and_dense():
    (X, y), random = regression(2000, 2), np.random.default_rng(0)
    Z = np.hstack([np.eye(size)[random.integers(size, size=2000)] for size in (300, 40)])
    close(lsq.blup(X, y, Z=Z, G=0.7).fitted, lsq.blup(X, y, Z=Z + 1e-30, G=0.7).fitted)


@pytest.mark.parametrize(
    ("q", "store", "R", "route"),
    [
        (5, np.asarray, 1, "sparse Cholesky"),
        (50, np.asarray, banded(30), "sparse Cholesky, dual"),
        (2, sparse.csr_array, sparse.csr_array(banded(30)), "sparse Cholesky"),
        (15, sparse.csr_array, sparse.csr_array(banded(30)), "sparse Cholesky, dual"),
    ],
)
def test_blup_factors_the_cheaper_matrix(q, store, R, route):
    (X, y), random = regression(30, 2), np.random.default_rng(0)
    Z = random.random((30, q)) if store is np.asarray else np.eye(q)[np.arange(30) % q]
    with routes.recorded() as taken:
        fit = lsq.blup(X, y, Z=store(Z), G=1e4, R=R)
    assert taken[-1] == route
    V = 1e4 * Z @ Z.T + (np.eye(30) if np.ndim(R) == 0 else banded(30))
    close(fit.random_effects, 1e4 * Z.T @ np.linalg.solve(V, y - with_ones(X) @ fit.params), 1e-8)


def pairwise_complete_kinship(calls):
    """As `plink2 --make-rel`: each pair is averaged over the variants that both have."""
    frequency = np.nanmean(calls, axis=0) / 2
    scores = np.nan_to_num((calls - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency)))
    called = np.isfinite(calls) * 1.0
    return scores @ scores.T / (called @ called.T)


def test_small_negative_eigenvalues_count_as_zero():
    random = np.random.default_rng(0)
    calls = random.binomial(2, 0.4, (100, 400))[np.arange(120) % 100] * 1.0  # 20 pairs of twins
    y = calls @ random.standard_normal(400) / 14 + random.standard_normal(120)
    K = pairwise_complete_kinship(np.where(random.random(calls.shape) < 0.02, np.nan, calls))
    values, vectors = np.linalg.eigh(K)
    assert values[0] < -0.01
    repaired = vectors * np.maximum(values, 0) @ vectors.T
    fit, expected = (lsq.lmm(None, y, kinship=matrix) for matrix in (K, repaired))
    close([fit.loglik, fit.genetic_variance], [expected.loglik, expected.genetic_variance], 1e-7)
    close(fit.predict(), fit.fitted)
    close(fit.random_effects_sd["kinship"], expected.random_effects_sd["kinship"], 1e-5)
    scans = [lsq.scan(calls[:, :20], y, kinship=matrix).p for matrix in (K, repaired)]
    each_close(*scans, 1e-3)
    distances = 1 - K / K.max() + np.eye(120)
    for far in (K - 0.4 * np.eye(120), K - np.outer(vectors[:, 0], vectors[:, 0]), distances):
        with pytest.raises(ValueError, match=r"far from positive semi-definite|does not vary"):
            lsq.lmm(None, y, kinship=far)
    with pytest.raises(ValueError, match="far from positive semi-definite"):
        lsq.scan(calls, y, kinship=K - 0.4 * np.eye(120))


def test_a_trait_of_0_1_and_2_needs_its_family():
    markers, y = related(60, 0.5)
    K, grade = markers @ markers.T, np.digitize(y, [-0.5, 0.5])
    with pytest.raises(ValueError, match="has the values 0, 1 and 2"):
        lsq.lmm(None, grade, kinship=K)
    fit = lsq.lmm(None, grade, kinship=K, family="gaussian")
    close(fit.se, lsq.lmm(None, grade + 1, kinship=K).se, 1e-7)
    with pytest.raises(ValueError, match="family"):
        lsq.lmm(None, grade, kinship=K, family="poisson")


def test_the_posterior_of_individuals_with_no_phenotype():
    markers, y = related(60, 0.6)
    y[45:] = np.nan
    weights = 1 + np.arange(60) % 3
    fit = lsq.lmm(None, y, kinship=markers @ markers.T, weights=weights)
    known = {"G": fit.genetic_variance, "R": fit.sigma2, "weights": weights[:45]}
    by_markers = lsq.blup(None, y[:45], Z=markers[:45], **known).posterior()
    expected = markers @ by_markers.cov[1:, 1:] @ markers.T
    close(fit.posterior().cov[1:, 1:], expected, 1e-8)
    close(fit.posterior().sd[1:] ** 2, expected.diagonal(), 1e-8)


def test_samples_that_the_kinship_lacks_are_left_out():
    markers, y = related(60, 0.6)
    ids = pd.Index([f"id{i}" for i in range(60)])
    K, data = pd.DataFrame(markers @ markers.T, ids, ids), pd.DataFrame({"y": y}, ids)
    expected = lsq.lmm(None, y[5:], kinship=K.to_numpy()[5:, 5:])
    for inputs in ((None, data.y), ("y ~ 1", data)):
        fit = lsq.lmm(*inputs, kinship=K.iloc[:4:-1, 5:])
        assert (fit.n_obs, fit.n_dropped) == (55, 5)
        close(fit.fitted, expected.fitted, 1e-7)
        with pytest.raises(ValueError, match="kinship lacks row 0"):
            lsq.lmm(*inputs, kinship=K.iloc[5:, 5:], missing="raise")


def test_genotypes_as_fixed_effects_take_the_family():
    (markers, y), G = related(60, 0.5), lsq.datasets.simulate_genotypes(60, 2)
    grade = np.digitize(y, [-0.5, 0.5])
    for model, options in (
        (lsq.lmm, {"kinship": markers @ markers.T}),
        (lsq.blup, {"Z": markers, "G": 1}),
    ):
        with pytest.raises(ValueError, match="has the values 0, 1 and 2"):
            model(G, grade, **options)
        close(
            model(G, grade, family="gaussian", **options).coef,
            model(G, grade + 1, **options).coef,
            1e-7,
        )
