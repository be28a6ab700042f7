import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg

import lsq
from support import close, each_close, oracle, public_data, with_ones

SLEEP = "Reaction ~ Days + (Days | Subject)"


def test_the_sleep_study():
    fit = lsq.lmm(SLEEP, lsq.datasets.sleepstudy())
    covariance = fit.variance_components["Subject"]
    sd = np.sqrt(covariance.diagonal())
    assert round(-2 * fit.loglik, 1) == 1743.6
    # lme4's default optimiser stops at 24.7407, which prints as 24.741. The optimum is 24.7405.
    np.testing.assert_allclose([*sd, fit.sigma2**0.5], [24.7405, 5.922, 25.592], atol=5e-4)
    assert round(covariance[0, 1] / sd.prod(), 2) == 0.07
    assert np.round([fit.params, fit.se, fit.df], 3).tolist() == [
        [251.405, 10.467],
        [6.825, 1.546],
        [17, 17],
    ]


@pytest.mark.parametrize("r", oracle("lme4"), ids=lambda r: r["formula"])
def test_against_lme4(r):
    data = public_data(r["data"])
    fit = lsq.lmm(r["formula"], data, reml=r["reml"], weights=r["weights"])
    assert r["criterion"] - 1e-4 < -2 * fit.loglik < r["criterion"] + 1e-6
    assert fit.singular == r["singular"]
    close(fit.aic, r["aic"], 1e-7)
    table = np.array(r["table"])
    each_close(fit.table()[["estimate", "se", "t"]], table[:, [0, 1, 3]], 1e-4)
    each_close(fit.df, table[:, 2], 1e-3)
    variances = [
        fit.sigma2,
        *np.concatenate([v.diagonal() for v in fit.variance_components.values()]),
    ]
    close(np.sort(variances), r["variances"], 1e-4)
    for group, effect, level, mode, sd in r["effects"]:
        found = [
            tables[group].rename(index=str)
            for tables in (fit.random_effects, fit.random_effects_sd)
        ]
        column = {"(Intercept)": 0, "amdunclipped": 1}.get(effect)
        names = [
            name.translate({ord(c): "" for c in "[] "}).replace("**", "^")
            for name in found[0].columns
        ]
        column = names.index(effect.replace(" ", "")) if column is None else column
        np.testing.assert_allclose(
            [t.loc[level].iloc[column] for t in found], [mode, sd], atol=1e-3 * sd + 1e-6
        )
    close(fit.fitted[:5], r["fitted"], 1e-5)
    close(fit.predict(data), fit.fitted)
    if r["smaller"]:
        each_close(
            lsq.anova(lsq.lmm(r["smaller"], data), fit).loc[1, ["aic", "chisq", "df", "p"]],
            r["ratio"],
            1e-5,
        )


def reml_by_definition(X, y, V):
    inverse = np.linalg.inv(V)
    information = X.T @ inverse @ X
    beta = np.linalg.solve(information, X.T @ inverse @ y)
    misfit = (y - X @ beta) @ inverse @ (y - X @ beta) + (len(y) - X.shape[1]) * np.log(2 * np.pi)
    return np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1] + misfit, beta


@pytest.mark.parametrize("seed", range(12))
def test_no_nearby_covariance_is_better(seed):
    random = np.random.default_rng(seed)
    n, sizes = 70, random.choice([0, 0.3, 2], 3)
    a, b, x = random.integers(9, size=n), random.integers(6, size=n), random.standard_normal(n)
    y = (random.standard_normal((3, 9)) * sizes[:, None])[[[0], [1], [2]], [a, a, b]]
    y = y[0] + x * y[1] + y[2] + random.standard_normal(n)
    fit, X = lsq.lmm("y ~ x + (x | a) + (1 | b)", {"a": a, "b": b, "x": x, "y": y}), with_ones(x)

    def criterion(G, g, sigma2):
        V = (a[:, None] == a) * (X @ G @ X.T) + (b[:, None] == b) * g + sigma2 * np.eye(n)
        return reml_by_definition(X, y, V)

    G, g = fit.variance_components["a"], fit.variance_components["b"][0, 0]
    value, beta = criterion(G, g, fit.sigma2)
    close([-2 * fit.loglik, *fit.params], [value, *beta])
    for _ in range(30):
        turn, extra = (
            np.eye(2) + 0.01 * random.standard_normal((2, 2)),
            0.02 * random.standard_normal(3),
        )
        moved = turn @ G @ turn.T + np.outer(extra[:2], extra[:2]), g * turn[0, 0] + extra[2] ** 2
        assert criterion(*moved, fit.sigma2 * turn[1, 1])[0] > value - 1e-8


@pytest.mark.parametrize("design", ["nested", "partly crossed"])
def test_large_sparse_structures_against_known_covariances(design):
    random, n = np.random.default_rng(0), 40_000
    a = random.integers(9000, size=n)
    b = a // 3 if design == "nested" else (a // 4 + random.integers(3, size=n)) % 2250
    codes = [pd.factorize(g, sort=True)[0] for g in (a, b, b // 50)]
    y = sum(random.standard_normal(g.max() + 1)[g] for g in codes) + random.standard_normal(n)
    fit = lsq.lmm("y ~ (1 | a) + (1 | b) + (1 | c)", dict(zip("abcy", [*codes, y], strict=True)))
    variances = [fit.variance_components[name][0, 0] for name in "abc"]
    np.testing.assert_allclose([fit.sigma2, *variances[:2]], 1, atol=0.12)
    Z = sparse.hstack([sparse.eye_array(g.max() + 1, format="csr")[g] for g in codes])
    known = lsq.blup(
        None, y, Z=Z, G=np.repeat(variances, [g.max() + 1 for g in codes]), R=fit.sigma2
    )
    close(
        known.random_effects,
        np.concatenate([fit.random_effects[name].Intercept for name in "abc"]),
        1e-8,
    )
    # At the optimum each variance is the mean posterior square of its effects.
    posterior, ends = fit.posterior(), np.cumsum([1, *(g.max() + 1 for g in codes)])
    each_close(
        [part.mean() for part in np.split(posterior.mean**2 + posterior.sd**2, ends)[1:-1]],
        variances,
        1e-4,
    )


def test_a_reordered_crossing_against_a_sparse_solve():
    random, n, sizes = np.random.default_rng(0), 12_000, (4000, 1600)
    codes = [random.permutation(n) % size for size in sizes]
    y = sum(random.standard_normal(g.max() + 1)[g] for g in codes) + random.standard_normal(n)
    fit = lsq.lmm("y ~ (1 | a) + (1 | b)", dict(zip("aby", [*codes, y], strict=True)))
    Z = sparse.hstack([sparse.eye_array(g.max() + 1, format="csr")[g] for g in codes])
    ratios = np.repeat([fit.sigma2 / fit.variance_components[name][0, 0] for name in "ab"], sizes)
    modes = cg(Z.T @ Z + sparse.diags_array(ratios), Z.T @ (y - fit.intercept), rtol=1e-13)[0]
    close(np.concatenate([fit.random_effects[name].Intercept for name in "ab"]), modes, 1e-9)


def test_units_and_offsets_change_nothing():
    data = lsq.datasets.sleepstudy()
    plain = lsq.lmm(SLEEP, data)
    moved = lsq.lmm(
        SLEEP, data.assign(Days=data.Days * 4000 + 2e9, Reaction=data.Reaction * 1e-6 + 3)
    )
    each_close(
        [moved.t[1], moved.df[1], moved.sigma2 * 1e12],
        [plain.t[1], plain.df[1], plain.sigma2],
        1e-6,
    )
    close(moved.residuals * 1e6, plain.residuals, 1e-6)
    assert not moved.singular
    each_close(lsq.lmm(SLEEP, data, weights=np.full(180, 1e9)).se, plain.se, 1e-7)


@pytest.mark.parametrize("spread", [1e2, 1e4, 1e6])
def test_effects_far_above_the_noise_equal_the_anova_estimates(spread):
    random, g = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    y = spread * random.standard_normal(20)[g] + random.standard_normal(100)
    fit, table = lsq.lmm("y ~ (1 | g)", {"y": y, "g": g}), y.reshape(20, 5)
    within = table.var(axis=1, ddof=1).mean()
    expected = [within, table.mean(axis=1).var(ddof=1) - within / 5, 19]
    each_close([fit.sigma2, fit.variance_components["g"][0, 0], fit.df[0]], expected, 1e-4)


def test_prediction_for_new_groups():
    data = lsq.datasets.sleepstudy()
    fit = pickle.loads(pickle.dumps(lsq.lmm(SLEEP, data)))
    new = pd.DataFrame({"Days": [2, 2, np.nan], "Subject": [308, 999, 308]})
    with pytest.raises(ValueError, match="Subject has the level '999'"):
        fit.predict(new)
    population = fit.params @ [1, 2]
    close(fit.predict(new, allow_new_groups=True), [fit.fitted[2], population, np.nan])
    close(fit.predict(new[["Days"]], random=False), [population, population, np.nan])
    band = fit.posterior().predict_interval(new, kind="confidence", allow_new_groups=True)
    close(
        band.se[1] ** 2, np.array([1, 2]) @ (fit.cov + fit.variance_components["Subject"]) @ [1, 2]
    )


def test_aliased_and_absent_fixed_effects():
    data = lsq.datasets.sleepstudy().assign(Twice=lambda d: 2 * d.Days)
    fit = lsq.lmm("Reaction ~ Days + Twice + (Days | Subject)", data)
    assert fit.aliased == ["Twice"]
    close(fit.t, [*lsq.lmm(SLEEP, data).t, np.nan], 1e-7)
    assert "Twice" in fit.summary()
    assert "Subject, 18" in lsq.lmm("Reaction ~ (1 | Subject) - 1", data).summary()


def test_likelihood_ratios_need_nested_models():
    data = lsq.datasets.sleepstudy()
    full, plain = lsq.lmm(SLEEP, data), lsq.ols("Reaction ~ Days", data)
    close(
        lsq.anova(plain, full).chisq[1],
        2 * (lsq.lmm(SLEEP, data, reml=False).loglik - plain.loglik),
    )
    assert lsq.anova(lsq.lmm(SLEEP.replace("|", "||"), data), full).df[1] == 1
    for other in ("Reaction ~ Days + (1 | Days)", "Reaction ~ sqrt(Days) + (1 | Subject)"):
        with pytest.raises(ValueError, match="not nested"):
            lsq.anova(lsq.lmm(other, data), full)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Reaction ~ Days", "no random-effects term"),
        ("Reaction ~ (1 | Subject:Days)", "cannot be told from the residuals"),
        ("Reaction ~ (1 | I(Days * 0))", "one level"),
        ("Reaction ~ (Days | Subject) + (1 | Subject)", "Intercept twice"),
        ("Reaction ~ (Days + I(2 * Days) | Subject)", "redundant"),
        ("Reaction ~ (1 | Patient)", "no column 'Patient'"),
        ("Reaction ~ ( | Subject)", "cannot read"),
        ("I(Days * 2) ~ Days + (1 | Subject)", "fixed effects fit y exactly"),
        ("I(Days * 2) ~ (1 | Days)", "residual variance is 0"),
    ],
)
def test_bad_models(formula, message):
    with pytest.raises(ValueError, match=message):
        lsq.lmm(formula, lsq.datasets.sleepstudy())


@pytest.mark.parametrize(
    ("fitted", "new"), [(int, "308"), (float, "308"), (str, 308), (str, 308.0)]
)
@pytest.mark.parametrize("grouping", ["Subject", "Subject:late"])
def test_a_label_of_another_type_is_not_a_new_group(fitted, new, grouping):
    data = lsq.datasets.sleepstudy()
    data = data.assign(Subject=data.Subject.astype(int).astype(fitted), late=data.Days > 4)
    fit = lsq.lmm(f"Reaction ~ Days + (1 | {grouping})", data)
    with pytest.raises(ValueError, match="saw with another type"):
        fit.predict({"Days": [0], "Subject": [new], "late": [False]}, allow_new_groups=True)
    unseen = {"Days": [0], "Subject": ["new"], "late": [False]}
    close(fit.predict(unseen, allow_new_groups=True), [fit.intercept])


@pytest.mark.parametrize("formula", ["Reaction ~ (1 | factor(Subject))", "Reaction ~ 1 | Subject"])
def test_other_spellings_of_a_random_intercept(formula):
    data = lsq.datasets.sleepstudy()
    close(lsq.lmm(formula, data).table(), lsq.lmm("Reaction ~ (1 | Subject)", data).table())


def test_a_pickle_holds_no_unused_column_or_label():
    data = lsq.datasets.sleepstudy().assign(note="private", name=lambda d: d.Subject.astype(str))
    data.loc[:9, ["name", "Reaction"]] = "withdrawn", np.nan
    fit = lsq.lmm("Reaction ~ Days + (Days | name)", data)
    stored = pickle.dumps((fit, fit.posterior()))
    assert b"private" not in stored
    assert b"withdrawn" not in stored
    close(pickle.loads(stored)[1].sd, fit.posterior().sd)


@pytest.mark.parametrize("part", ["(x | a) + (1 | nest)", "(1 | a) + (x | near) + (1 | b)"])
def test_the_thread_count_changes_no_bit(part):
    random, n = np.random.default_rng(0), 50_000
    a, b, x = random.integers(9000, size=n), random.integers(40, size=n), random.random(n)
    data = {"a": a, "b": b, "x": x, "nest": a // 9, "near": (a + random.integers(9, size=n)) // 9}
    data["y"] = np.sin(a) + x * np.cos(a) + np.sin(a // 9) + b / 9 + random.standard_normal(n)
    results = []
    for count in (1, 5):
        with lsq.threads(count):
            fit = lsq.lmm(f"y ~ x + {part}", data)
            results.append(np.concatenate([fit.residuals, fit.random_effects_sd["a"].Intercept]))
    assert np.array_equal(*results)
