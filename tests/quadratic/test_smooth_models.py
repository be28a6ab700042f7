"""Likelihoods, tests between additive models, and smooths by the levels of a factor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import lsq
from support import close, each_close, oracle, public_data


@pytest.mark.parametrize("r", oracle("mgcv_models"), ids=lambda r: r["large"])
def test_against_mgcv(r):
    data = public_data(r["data"])
    if r["ordered"]:
        data[r["ordered"]] = pd.Categorical(data[r["ordered"]], ordered=True)
    large = lsq.gam(r["large"], data, weights=r["weights"])
    small = (lsq.gam if "s(" in r["small"] else lsq.ols)(r["small"], data, weights=r["weights"])
    band = large.predict_interval(data.iloc[r["rows"]], kind="confidence")
    each_close(band[["fit", "se"]], r["prediction"], 1e-3)
    terms = lsq.anova(large)
    count = len(r["smooths"])
    each_close(terms[["edf", "df"]][-count:], np.array(r["smooths"])[:, :2], 2e-3)
    np.testing.assert_allclose(terms.p[-count:], np.array(r["smooths"])[:, 3], 0.01, 2e-5)
    if r["terms"]:
        each_close(terms[["df", "f"]][:-count], np.array(r["terms"])[:, :2], 1e-3)
    np.testing.assert_allclose(
        [large.loglik, large.aic, large.bic], [r["loglik"], r["aic"], r["bic"]], rtol=0, atol=1e-4
    )
    each_close(lsq.anova(small, large), np.array(r["comparison"], float), 1e-4)


def groups(n=200):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"z": random.random(n), "x": random.random(n)})
    data["g"] = random.choice(["a", "b"], n)
    data["y"] = np.sin(6 * data.z) * (data.g == "a") + data.x + 0.2 * random.standard_normal(n)
    return data


def test_an_unpenalised_by_smooth_is_a_least_squares_fit_for_each_level():
    data = groups()
    fit = lsq.gam("y ~ g + s(z, k=4, by=g)", data, lam=[0, 0])
    cubic = lsq.ols("y ~ g * poly(z, 3)", data)
    close([fit.loglik, fit.aic, fit.bic], [cubic.loglik, cubic.aic, cubic.bic])
    close(pickle.loads(pickle.dumps(fit)).predict(data[::-1]), cubic.fitted[::-1])
    assert fit.smooths.index.tolist() == ["s(z):g[a]", "s(z):g[b]"]
    own = (data.g == "b").to_numpy()
    curve = fit.smooth_interval("s(z):g[b]", data.z).fit.to_numpy()
    close(curve[own] + fit.params[:2].sum(), fit.fitted[own])
    assert abs(curve.mean()) < 1e-12 and len(fit.table()) == 8 and "s(z):g[b]" in fit.summary()
    assert [len(ax.collections[0].get_offsets()) for ax in fit.plot().axes] == [sum(~own), sum(own)]


def test_by_with_odd_factors():
    data = groups()
    fit = lsq.gam("y ~ s(z, by=g)", data.assign(g=pd.Categorical(data.g, ["b", "unused", "a"])))
    assert np.isnan(fit.predict(data[:2].assign(g=[None, "a"]))).tolist() == [True, False]
    assert np.isnan(fit.predict(data[:2].assign(z=np.nan))).all()
    with pytest.raises(lsq.InputError, match="level 'unused'"):
        fit.predict(data.assign(g="unused"))
    with pytest.raises(TypeError, match=r"C\(x\)"):
        lsq.gam("y ~ s(z, by=x)", data)
    coded = lsq.gam("y ~ s(z, by=C(h))", data.assign(h=(data.g == "a") * 1))
    close(coded.predict(data.assign(h=(data.g == "a") * 1)), fit.fitted, 1e-5)
    data.loc[0, "g"] = "lone"
    lone = lsq.gam("y ~ g + s(z) + s(z, by=g)", data)
    close(lone.predict(data), lone.fitted)
    assert np.isfinite(lone.aic)


def test_comparisons_that_mean_nothing_are_refused():
    data = groups()
    fit = lsq.gam("y ~ s(z)", data)
    with pytest.raises(ValueError, match="not nested"):
        lsq.anova(fit, lsq.gam("y ~ s(x)", data))
    with pytest.raises(lsq.InputError, match="different rows"):
        lsq.anova(fit, lsq.gam("y ~ s(z) + x", data[1:]))
    with pytest.raises(TypeError, match="plain ols"):
        lsq.anova(fit, lsq.ols("y ~ z", data).robust())
    with pytest.raises(ValueError, match="type=3"):
        lsq.anova(fit, type=1)
    assert lsq.anova(fit, fit).p.isna().all()
    curve = lsq.spline(data.z, data.y, knots=6)
    close(curve.aic, fit.aic, 1e-6)
    close(lsq.anova(curve), lsq.anova(fit), 1e-4)


@pytest.mark.parametrize("gap", [1e-3, 1e-5])
def test_smooths_of_nearly_the_same_variable_reach_the_least_criterion(gap):
    random = np.random.default_rng(1)
    a, c, noise, *differences = random.standard_normal((5, 2000))
    data = {"a": a, "b": a + gap * differences[0], "c": c, "d": c + gap * differences[1]}
    data["y"] = np.sin(2 * a) + np.cos(c) + noise
    fit = lsq.gam("y ~ s(a) + s(b) + s(c) + s(d)", data)

    def criterion(log_lams):
        return fit._problem._reml(np.exp(log_lams), None)

    best = optimize.minimize(criterion, np.log(fit.lam), method="Nelder-Mead")
    assert criterion(np.log(fit.lam)) < best.fun + 1e-5
    assert np.std(fit.fitted - lsq.gam("y ~ s(a) + s(c)", data).fitted) < 0.06


@pytest.mark.parametrize("seed", range(8))
def test_more_functions_than_rows_settle_on_a_nearly_exact_fit(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((25, 4))
    data = dict(zip("abcd", X.T, strict=True))
    data["y"] = np.sin(X * [1, 2, 3, 0]).sum(axis=1) + 1e-3 * random.standard_normal(25)
    fit = lsq.gam("y ~ s(a, k=20) + s(b, k=20) + s(c) + s(d)", data)
    nearby = fit.lam * np.exp(0.1 * random.standard_normal((20, 4)))
    least = fit._problem._reml(fit.lam, None)
    assert least < min(fit._problem._reml(lams, None) for lams in nearby) + 1e-6
