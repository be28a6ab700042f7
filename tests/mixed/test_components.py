"""Several kinships, kinships beside groups, and marker effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import lsq
from lsq.runtime import routes
from support import close, each_close, search_seeds, with_ones


def dense_criterion(variances, matrices, X, y, reml):
    V = sum(v * K for v, K in zip(variances, matrices, strict=True))
    information = X.T @ np.linalg.solve(V, X)
    r = y - X @ np.linalg.solve(information, X.T @ np.linalg.solve(V, y))
    value = np.linalg.slogdet(V)[1] + r @ np.linalg.solve(V, r) + len(y) * np.log(2 * np.pi)
    return value + reml * (np.linalg.slogdet(information)[1] - X.shape[1] * np.log(2 * np.pi))


def study(seed, n=40, repeats=2):
    random = np.random.default_rng(seed)
    ids = pd.Index([f"s{i}" for i in range(n)])
    roots = [random.standard_normal((n, k)) / k**0.5 for k in (12, 60)]
    kinships = [pd.DataFrame(root @ root.T, ids, ids) for root in roots]
    who = np.tile(np.arange(4, n), repeats)
    data = pd.DataFrame({"id": ids[who], "pen": random.integers(6, size=len(who))})
    data["x"] = random.standard_normal(len(who))
    data["w"] = random.uniform(0.5, 2, len(who))
    sizes = random.choice([0, 0.5, 3], 3)
    effects = [root @ random.standard_normal(root.shape[1]) for root in roots]
    data["y"] = data.x + sizes[0] * effects[0][who] + sizes[1] * effects[1][who]
    data["y"] += sizes[2] * np.cos(data.pen) + random.standard_normal(len(who)) / data.w**0.5
    return data.set_axis(data.id.to_numpy()), kinships, who


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(60, 4))
def test_against_a_brute_force_optimum(seed):
    (data, (first, second), who), reml = study(seed), seed % 2 == 0
    given = {"id": first, "other": second}
    with routes.recorded() as taken:
        fit = lsq.lmm("y ~ x + (1 | id) + (1 | pen)", data, kinship=given, weights="w", reml=reml)
    assert "dense Cholesky" in taken
    pen, X, y = data.pen.to_numpy(), with_ones(data[["x"]]), data.y.to_numpy()
    matrices = [K.to_numpy()[np.ix_(who, who)] for K in (first, second)]
    matrices += [1.0 * (pen[:, None] == pen), np.diag(1 / data.w)]
    variances = [fit.variance_components[name].item() for name in ("id", "other", "pen")]
    variances.append(fit.sigma2)
    each_close(-2 * fit.loglik, dense_criterion(variances, matrices, X, y, reml), 1e-9)
    for start in (0.3, 2.0):
        best = optimize.minimize(
            lambda sd: dense_criterion(sd**2, matrices, X, y, reml), np.full(4, start)
        )
        assert -2 * fit.loglik < best.fun + 1e-6
    V = sum(v * K for v, K in zip(variances, matrices, strict=True))
    close(fit.cov, np.linalg.inv(X.T @ np.linalg.solve(V, X)), 1e-8)
    crossed = variances[0] * first.to_numpy()[:, who]
    blups = crossed @ np.linalg.solve(V, y - X @ fit.params)
    np.testing.assert_allclose(fit.random_effects["id"].Intercept, blups, atol=1e-8)
    left = variances[0] * np.diag(first) - np.diag(crossed @ np.linalg.solve(V, crossed.T))
    np.testing.assert_allclose(fit.random_effects_sd["id"].Intercept ** 2, left, atol=1e-8)
    close(pickle.loads(pickle.dumps(fit)).predict(data), fit.fitted, 1e-8)
    close(fit.predict_interval(data, weights=1).fit, fit.fitted, 1e-8)


def test_an_identity_kinship_is_a_plain_grouping():
    data = lsq.datasets.sleepstudy().astype({"Subject": str})
    subjects = data.Subject.unique()
    identity = pd.DataFrame(np.eye(18), subjects, subjects)
    formula = "Reaction ~ Days + (Days || Subject)"
    plain, dense = lsq.lmm(formula, data), lsq.lmm(formula, data, kinship={"Subject": identity})
    close(dense.table(), plain.table(), 1e-5)
    close(dense.variance_components["Subject"], plain.variance_components["Subject"], 1e-5)
    close(dense.variance_confint(), plain.variance_confint(), 1e-5)
    smaller = lsq.lmm("Reaction ~ Days + (1 | Subject)", data)
    close(lsq.anova(smaller, dense), lsq.anova(smaller, plain), 1e-7)
    assert "Share" in dense.summary()


def genomic_study():
    G = lsq.datasets.simulate_genotypes(120, 400, missing=0.01)
    genetic = np.nan_to_num(G.to_numpy()) @ np.cos(np.arange(400)) / 10
    y = genetic + np.random.default_rng(0).standard_normal(120)
    y[:10] = np.nan
    return G, pd.Series(y, G.samples.index)


def test_one_named_kinship_is_the_spectral_fit():
    G, y = genomic_study()
    alone, named = (lsq.lmm(None, y, kinship=K) for K in (lsq.kinship(G), {"g": lsq.kinship(G)}))
    each_close(named.variance_shares.loc["g"], [alone.heritability, alone.heritability_se], 1e-4)
    for name in ("heritability", "heritability_se", "genetic_variance"):
        close(getattr(named, name), getattr(alone, name), 1e-4)
    close(named.random_effects["g"], alone.random_effects["kinship"], 1e-5)
    close(named.variance_confint(), alone.variance_confint(), 1e-5)


def test_heritability_counts_the_kinships_and_not_the_groups():
    G, y = genomic_study()
    data = y.to_frame("y").assign(pen=np.arange(120) % 8)
    fit = lsq.lmm("I(y + sin(pen)) ~ (1 | pen)", data, kinship=lsq.kinship(G))
    assert fit.variance_shares.share["pen"] > 0.05
    each_close(fit.variance_shares.loc["kinship"], [fit.heritability, fit.heritability_se], 1e-12)
    close(fit.genetic_variance, fit.variance_components["kinship"].item())


@pytest.mark.parametrize("method", ["standardized", "centered"])
@pytest.mark.parametrize("named", [False, True])
def test_marker_effects_score_to_the_blups(method, named):
    G, y = genomic_study()
    K = lsq.kinship(G, method=method)
    fit = lsq.lmm(None, y, kinship={"kinship": K} if named else K)
    scores = G.score(lsq.marker_effects(fit, G[::-1]))
    close(scores - scores.mean(), fit.random_effects["kinship"].Intercept, 1e-7)
    with pytest.raises(lsq.InputError, match=r"not lsq\.kinship"):
        lsq.marker_effects(fit, G[:, :300])


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ x", lambda K: {"a": K, "b": 2 * K}, "'a' cannot be estimated.*'b'"),
        ("y ~ (1 | id)", lambda K: {"id": K.iloc[:-1, :-1]}, "lacks 's39'"),
        ("y ~ x", lambda K: {"id": K}, r"add the term \(1 \| id\)"),
        ("y ~ (x | pen)", lambda K: {"a": K}, "one effect"),
        ("y ~ (1 | id)", lambda K: {"id": K.to_numpy()}, "labelled"),
        ("y ~ x", lambda K: {"a": K.to_numpy()}, "has 40 rows"),
        ("y ~ x", lambda K: {}, "empty"),
    ],
)
def test_what_cannot_be_fitted_is_named(formula, change, message):
    data, (K, _), _ = study(0)
    with pytest.raises(ValueError, match=message):
        lsq.lmm(formula, data, kinship=change(K))
