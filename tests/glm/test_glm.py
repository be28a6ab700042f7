"""`glm`, against R and against its definition."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lsq
from lsq import InputError, glm
from lsq.results.glm.residuals import quantile_residuals
from lsq.solvers.glm.families import FAMILIES
from support import STORAGES, close, each_close, oracle, public_data, storable

R = oracle("glm")
MODELS = pytest.mark.parametrize("model", R["models"], ids=lambda model: model["data"])


def fit_of(model, **options):
    data = public_data(model["data"])
    if "only" in model:
        data = data.query(model["only"])
    family = model.get("family", "binomial")
    fit = glm(model["formula"], data=data, family=family, weights=model.get("weights"), **options)
    return fit, data


def simulated(family, n=300, p=4, seed=0):
    random = np.random.default_rng(seed)
    X = storable(random.standard_normal((n, p)))
    mean = FAMILIES[family].mean(X @ np.linspace(-1, 1, p) / np.sqrt(p))
    return X, random.binomial(1, mean) if family == "binomial" else random.poisson(mean)


@MODELS
def test_agrees_with_r(model):
    fit, data = fit_of(model)
    for name in ("params", "se", "z", "deviance", "null_deviance", "loglik", "aic", "bic"):
        each_close(getattr(fit, name), model[name], 1e-9)
    each_close(fit.p, model["p"], 1e-8)
    assert (fit.df_resid, fit.df_null) == (model["df_resid"], model["df_null"])
    close(fit.cov[1], model["cov"], 1e-9)
    each_close(fit.confint()[:, 0], model["lower"], 1e-9)
    rows = model["rows"]
    for name, values in model["by_row"].items():
        each_close(getattr(fit, name)[rows], values, 1e-9)
    for name in ("standardized", "cooks_d"):
        each_close(fit.influence()[name].iloc[rows], model[name], 1e-9)
    new = data.iloc[fit.rows[rows]]
    each_close(fit.predict(new), model["by_row"]["fitted"], 1e-9)
    each_close(fit.predict(new, scale="link"), model["by_row"]["linear_predictor"], 1e-9)
    each_close(fit.predict_interval(new, scale="link").se, model["link_se"], 1e-9)


@MODELS
def test_sandwiches_agree_with_r(model):
    fit, _ = fit_of(model)
    for kind, se in model["robust"].items():
        robust = fit.robust(kind, groups=model["cluster"] if kind == "cluster" else None)
        each_close(robust.se, se, 1e-9)
        log_p = stats.norm.logsf(np.abs(fit.params / se)) + np.log(2)
        each_close(robust.neg_log10_p, -log_p / np.log(10), 1e-8)


@MODELS
def test_terms_agree_with_r(model):
    fit, _ = fit_of(model)
    each_close(lsq.anova(fit).chisq, model["type1"], 1e-9)
    each_close(lsq.anova(fit).p, model["type1_p"], 1e-8)
    if fit.param_names[0] == "Intercept":  # without one, car codes the factors again
        each_close(lsq.anova(fit, type=2).chisq, model["type2"], 1e-9)


def test_type_3_agrees_with_car():
    fit = glm("low ~ lwt + factor(race) * factor(smoke)", public_data("MASS::birthwt"))
    each_close(lsq.anova(fit, type=3).chisq, R["type3"], 1e-9)


@pytest.mark.parametrize("model", R["firth"], ids=lambda model: model["data"])
def test_firth_agrees_with_logistf(model):
    fit, data = fit_of(model, firth=True)
    each_close(fit.params, model["params"], 1e-8)
    each_close(fit.se, model["se"], 1e-8)
    weights = data[model["weights"]] if "weights" in model else None
    by_column = glm(fit._data.X.to_array(), fit._data.y, weights=weights, firth=True)
    # logistf subtracts a probability from 1, which leaves the rounding of 1.
    p = lsq.anova(by_column, type=2).p
    np.testing.assert_allclose(p, model["profile_p"][1:], rtol=1e-6, atol=2e-16)


@pytest.mark.parametrize("firth", [False, True])
def test_nested_fits_give_the_test_of_their_term(firth):
    data = public_data("MASS::birthwt")
    small, large = (glm(f, data, firth=firth) for f in ("low ~ lwt", "low ~ factor(race) + lwt"))
    term = lsq.anova(large, type=2).loc["factor(race)"]
    for table in lsq.anova(small, large), lsq.anova(large, small):
        each_close(table.iloc[1][["df", "chisq", "p"]], term)
    with pytest.raises(ValueError, match="not nested"):
        lsq.anova(glm("low ~ age", data, firth=firth), large)
    with pytest.raises(ValueError, match="same firth"):
        lsq.anova(glm("low ~ lwt", data, firth=not firth), large)
    with pytest.raises(TypeError, match="only with others"):
        lsq.anova(lsq.ols("low ~ lwt", data), large)


def test_wald_tests_follow_from_the_covariance():
    fit = glm(*simulated("poisson"), family="poisson")
    chisq = fit.params[1:3] @ np.linalg.solve(fit.cov[1:3, 1:3], fit.params[1:3])
    test = fit.test(["x0", "x1"])
    each_close([test.chisq, test.p], [chisq, stats.chi2.sf(chisq, 2)])
    c = np.array([1, 0, 2, -1, 0])
    contrast = fit.contrast(c)
    z = c @ fit.params / np.sqrt(c @ fit.cov @ c)
    each_close([contrast.z, contrast.p], [z, 2 * stats.norm.sf(abs(z))])
    each_close(fit.confidence_region(["x0", "x1"]).radius ** 2, stats.chi2.ppf(0.95, 2))
    heavy = glm(*simulated("poisson"), family="poisson", weights=np.full(300, 1e4))
    each_close(heavy.neg_log10_p, -(stats.norm.logsf(np.abs(heavy.z)) + np.log(2)) / np.log(10))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_fit(storage, family):
    X, y = simulated(family)
    X = np.column_stack([X[:, :2], X[:, 0] - X[:, 1], X[:, 2:]])
    fit = glm(STORAGES[storage](X), y, family=family)
    plain = glm(np.delete(X, 2, axis=1), y, family=family)
    assert fit.aliased == ["x2"]
    for ours, expected in (fit, plain), (fit.robust(), plain.robust()):
        close(ours.table().to_numpy(), np.insert(expected.table().to_numpy(), 3, np.nan, axis=0))
    close(fit.predict(STORAGES[storage](X)), plain.fitted)
    with pytest.raises(ValueError, match="not estimable"):
        fit.predict(np.ones((1, 5)))


def test_genotypes_are_joined_to_labels_by_sample():
    random = np.random.default_rng(0)
    calls = random.binomial(2, 0.4, (200, 3)).astype(float)
    G = lsq.Genotypes.from_numpy(calls)
    y = pd.Series(random.choice(["healthy", "ill"], 200), G.samples.index)
    close(glm(G, y[:9:-1]).params, glm(calls[10:], y.to_numpy()[10:] == "ill").params)


def test_columns_far_from_zero_and_in_any_units_lose_no_digits():
    X, y = simulated("binomial")
    units = np.array([2.0**-500, 2.0**500, 1, 1])
    fit, plain = glm((X + np.array([0, 0, 2**40, 0])) * units, y), glm(X, y)
    each_close(fit.coef * units, plain.coef)
    each_close(fit.z[1:], plain.z[1:])


@pytest.mark.parametrize("firth", [False, True])
def test_weights_count_rows_and_shares_count_trials(firth):
    X, y = simulated("binomial", 200)
    counts = np.arange(200) % 4
    repeated = glm(X.repeat(counts, axis=0), y.repeat(counts), firth=firth)
    for fit in (
        glm(X, y, weights=counts, firth=firth),
        glm(X, np.column_stack([y * counts, (1 - y) * counts]), firth=firth),
    ):
        close(fit.table().to_numpy(), repeated.table().to_numpy())
        each_close(fit.loglik, repeated.loglik)


def test_an_offset_is_a_term_a_name_or_an_array():
    data = public_data("MASS::Insurance").assign(exposure=lambda d: np.log(d.Holders))
    in_formula = glm("Claims ~ Age + offset(exposure)", data, family="poisson")
    for offset in "exposure", "log(Holders)":
        fit = glm("Claims ~ Age", data, family="poisson", offset=offset)
        close(fit.predict(data), in_formula.fitted)
    fit = glm("Claims ~ Age", data, family="poisson", offset=data.exposure[::-1])
    close(fit.predict(data, offset=data.exposure), in_formula.fitted)
    close(fit.predict(data, offset=0), in_formula.fitted / data.Holders)
    with pytest.raises(ValueError, match="offset="):
        fit.predict(data)
    rates = glm("I(Claims / Holders) ~ Age", data, family="poisson", weights="Holders")
    close(rates.table().to_numpy(), fit.table().to_numpy())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(x > 4) ~ x", "binomial", "^complete separation: .* by x,"),
        ("tied ~ x", "binomial", "^quasi-complete separation: .* 8 rows.* by x,"),
        ("some ~ x + g", "binomial", r"quasi.* 3 rows, from row 2, .* by g\[T.c\],"),
        ("I(some * x) ~ g", "poisson", r"a count of 0 in 3 rows.* by g\[T.c\],"),
    ],
)
def test_separation_is_refused_and_firth_is_finite(formula, family, message):
    data = pd.DataFrame({"x": [1, 2, 3, 4, 5, 5, 6, 7, 8, 9], "g": list("abcabcabca")})
    data["tied"] = np.arange(10) > 4
    data["some"] = [1, 0, 0, 0, 1, 0, 1, 0, 0, 0]
    with pytest.raises(InputError, match=message + ".*firth=True"):
        glm(formula, data, family=family)
    assert np.abs(glm(formula, data, family=family, firth=True).params).max() < 10


def test_a_cell_that_fits_itself_has_no_robust_variance():
    data = pd.DataFrame({"y": [3, 5, 9, 4, 7], "g": list("aabbc")})
    fit = glm("y ~ 0 + g", data, family="poisson")
    for kind in "HC0", "HC3":
        assert np.isnan(fit.robust(kind).se).tolist() == [False, False, True]


def test_a_fit_pickles_and_notices_a_changed_x():
    X, y = simulated("binomial")
    fit = glm(X, y)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())
    X[7, 1] += 1e-3
    for late in fit.robust, lambda: fit.leverage, lambda: lsq.anova(fit):
        with pytest.raises(InputError, match="changed after the fit"):
            late()


def test_bad_designs_are_refused():
    X, y = simulated("binomial", 20)
    X[3, 2] = np.nan
    with pytest.raises(InputError, match="row 3, column 'x2'"):
        glm(X, y)
    with pytest.raises(InputError, match="31 parameters and only 20 rows"):
        glm(np.random.default_rng(0).random((20, 30)), y)
    with pytest.raises(ValueError, match=r"lsq\.ols"):
        glm(X, y, family="gaussian")


def test_summary_reads_as_rs():
    text = str(
        glm("breaks ~ wool", public_data("datasets::warpbreaks"), family="poisson").summary()
    )
    assert "Pr(>|z|)" in text
    assert "Residual deviance: 281.33 on 52 degrees of freedom" in text
    assert "too small; see robust()" in text
    assert "log odds of 'M' against 'F'" in glm("Sex ~ Bwt", lsq.datasets.cats()).summary()


@pytest.mark.parametrize(("family", "trials"), [("binomial", 1), ("binomial", 7), ("poisson", 1)])
def test_quantile_residuals_are_normal(family, trials):
    random = np.random.default_rng(1)
    eta = random.normal(size=5000)
    mean = FAMILIES[family].mean(eta)
    y = random.poisson(mean) if family == "poisson" else random.binomial(trials, mean) / trials
    assert (
        stats.kstest(quantile_residuals(FAMILIES[family], y, eta, trials, 0), "norm").pvalue > 0.01
    )


def test_plot_has_four_panels():
    figure = glm(*simulated("poisson"), family="poisson").plot()
    assert [ax.get_ylabel() for ax in figure.axes][:2] == ["Pearson residual", "Quantile residual"]
    plt.close(figure)
