"""`ols(absorb=)`, against fixest and the regression with the dummies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import lsq
from lsq.runtime import routes
from lsq.solvers.absorb import absorption
from support import close, each_close, oracle, public_data, search_seeds

KINDS = ["HC0", "HC1", "HC2", "HC3"]


def firms():
    data = public_data("plm::EmplUK")
    return data.assign(cell=data.sector.astype(str) + " " + data.year.astype(str))


def panel(n=300, levels=(40, 7, 4), seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({k: random.integers(m, size=n) for k, m in zip("ghk", levels, strict=True)})
    data["x"] = random.standard_normal(n) + np.sin(data.g)
    data["z"] = random.standard_normal(n) + np.cos(data.h)
    data["w"] = random.uniform(0.2, 5, n)
    data["y"] = data.x - data.z + np.cos(data.g) + data.h + random.standard_normal(n) * data.w
    return data


FIXEST = {
    "years": ("log(wage) + log(capital) + log(output)", ["firm", "year"], None),
    "cells": ("log(wage) + log(capital)", ["firm", "cell"], None),
    "weighted": ("log(wage) + log(capital)", ["firm", "cell"], "capital"),
    "ratings": ("service", ["s", "d", "lectage"], None),
}


@pytest.mark.parametrize("name", FIXEST)
def test_fixest(name):
    terms, absorb, weights = FIXEST[name]
    data, left, cluster = firms(), "log(emp)", "firm"
    if name == "ratings":
        data, left, cluster = public_data("lme4::InstEval"), "y", "d"
    fit = lsq.ols(f"{left} ~ {terms}", data, absorb=absorb, weights=weights)
    expected = oracle("fixest")[name]
    each_close(fit.params, expected["params"], 1e-9)
    each_close(fit.params, expected["params_without_singletons"], 1e-9)
    assert fit.n_singletons == expected["n_removed"]
    each_close(fit.se, expected["classical"], 1e-9)
    each_close(fit.robust("HC1").se, expected["HC1"], 1e-9)
    each_close(fit.robust("cluster", groups=cluster).se, expected["cluster"], 1e-9)
    uncounted = fit.robust("cluster", groups=cluster, count_nested=False)
    each_close(uncounted.se, expected["cluster_by_default"], 1e-9)
    for member in ("rss", "r2", "within_r2"):
        each_close(getattr(fit, member), expected[member], 1e-9)


def test_the_real_panel_has_singletons_and_disconnected_groups():
    fit = lsq.ols("log(emp) ~ log(wage)", firms(), absorb=["firm", "cell"])
    assert fit.n_singletons > 0
    assert fit.df_absorbed == 140 + 80 - 9
    assert "firm (140 levels), cell (80 levels)" in fit.summary()
    assert "211 degrees of freedom; redundant levels: 9" in fit.summary()


def assert_equals_dummies(data, terms, absorb, weights=None):
    fit = lsq.ols(f"y ~ {terms}", data, absorb=absorb, weights=weights)
    factors = " + ".join(f"C({name})" for name in absorb)
    dummies = lsq.ols(f"y ~ {factors} + {terms}", data, weights=weights)
    own = slice(-len(fit.params), None)
    assert (fit.rank, fit.df_resid) == (dummies.rank, dummies.df_resid)
    assert fit.param_names == dummies.param_names[own]
    for member in ("params", "se", "p"):
        close(getattr(fit, member), getattr(dummies, member)[own], 1e-9)
    for member in ("residuals", "fitted", "leverage", "r2", "adj_r2", "sigma2", "aic", "bic"):
        close(getattr(fit, member), getattr(dummies, member), 1e-9)
    close(fit.influence(), dummies.influence(), 1e-7)
    for options in [*({"kind": kind} for kind in KINDS), {"kind": "cluster", "groups": "k"}]:
        ours, theirs = fit.robust(**options), dummies.robust(**options)
        close(ours.cov, theirs.cov[own, own], 1e-8)
        close(ours.confint(), theirs.confint()[own], 1e-8)
    kept = data.iloc[fit.rows]
    close(fit.predict(kept), dummies.fitted)
    effects = sum(fit.absorbed_effects[name][kept[name]].to_numpy() for name in absorb)
    slopes = fit._data.X.to_array() @ np.nan_to_num(fit.params)
    close(effects + slopes, dummies.fitted, 1e-9)
    return fit, dummies


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorb", ["g", "hg", "ghk"])
def test_equals_the_dummy_regression(absorb, weights):
    data = panel()
    data.loc[:2, "g"] = [100, 101, 102]
    data.loc[5, "x"] = data.loc[6, "w"] = np.nan
    data.loc[7, "w"] = 0
    fit, dummies = assert_equals_dummies(data, "x + z", list(absorb), weights)
    close(fit.overall_test().f, dummies.test(["x", "z"]).f)
    close(fit.robust().overall_test().f, dummies.robust().test(["x", "z"]).f)
    close(fit.contrast({"x": 1, "z": 1}).p, dummies.contrast({"x": 1, "z": 1}).p)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(300, 12))
def test_sparse_panels_equal_the_dummy_regression(seed):
    random = np.random.default_rng(seed)
    data = panel(200, (random.integers(2, 60), random.integers(2, 40), 5), seed)
    data["h"] = (data.g + random.integers(2, size=200) * data.h) // random.integers(1, 4)
    data["m"] = data.g % 7 + data.h % 5 * random.integers(2)
    data["between"] = np.sin(data.g) * 1e3 + np.cos(data.h)
    absorb = random.permutation(list("ghkm"))[: random.integers(1, 5)].tolist()
    assert_equals_dummies(data, "x + between + z", absorb, random.choice([None, "w"]))


def test_effects_are_the_dummies_coefficients():
    data = panel()
    effects = lsq.ols("y ~ x", data, absorb=["h", "g"]).absorbed_effects
    params = lsq.ols("y ~ x + C(g) + C(h)", data).params
    assert list(effects) == ["h", "g"]
    close(effects["g"], params[0] + np.append(0, params[2:41]))
    close(effects["h"], np.append(0, params[41:]))


def test_age_period_and_cohort_have_a_redundancy_that_no_pair_shows():
    data = panel(levels=(12, 9, 3)).assign(cohort=lambda d: d.g - d.h)
    with routes.recorded() as taken:
        fit, _ = assert_equals_dummies(data, "x", ["g", "h", "cohort"])
    assert "rank of factors by pivoting" in taken
    assert fit.df_absorbed == 12 + 9 + data.cohort.nunique() - 3


def test_three_way_gravity_needs_no_pivoting():
    i, j, t = np.indices((30, 30, 40)).reshape(3, -1)
    X = np.random.default_rng(0).standard_normal((len(i), 2))
    with routes.recorded() as taken:
        fit = lsq.ols(X[:, 0], X[:, 1], absorb=[i * 40 + t, j * 40 + t, i * 30 + j])
    assert taken == ["factors by conjugate gradients"]
    assert fit.df_resid == 29 * 29 * 39 - 1


def test_columns_that_the_factors_explain_are_aliased():
    data = panel().assign(
        born=lambda d: 1.7e9 + 1e4 * np.sin(d.g),
        age=lambda d: 3600.1 * d.h - d.born,
        single=lambda d: (np.sin(d.g) + np.cos(d.h)).astype(np.float32),
        nearly=lambda d: np.sin(d.g) + 1e-8 * d.w,
    )
    fit = lsq.ols("y ~ born + x + age + single + nearly", data, absorb=["g", "h"])
    assert fit.aliased == ["born", "age", "single"]
    each_close(
        fit.params[[1, 4]] * [1, 1e-8], lsq.ols("y ~ x + w", data, absorb=["g", "h"]).params, 1e-6
    )
    close(fit.predict(data), fit.fitted, 1e-6)
    with pytest.raises(ValueError, match="row 0 is not estimable"):
        fit.predict(data.assign(born=data.born + 1))


def chain(levels, random):
    """Each worker has two firms in a row, with two rows in each. The answer is in the pairs."""
    worker = np.repeat(np.arange(levels), 4)
    return worker, worker + np.tile([0, 0, 1, 1], levels), random.standard_normal((4 * levels, 2))


@pytest.mark.parametrize(
    ("levels", "route"), [(1500, "dense Cholesky"), (30_000, "sparse Cholesky")]
)
def test_a_long_chain_keeps_its_digits(levels, route):
    random = np.random.default_rng(0)
    worker, firm, noise = chain(levels, random)
    x, y = noise[:, 0] + firm / 100, noise.sum(axis=1) + np.sqrt(worker)
    with routes.recorded() as taken:
        fit = lsq.ols(x, y, absorb=[worker, firm])
    assert taken == [f"factors by {route}"]
    dx, dy = x[::2] - x[1::2], y[::2] - y[1::2]
    slope = dx @ dy / (dx @ dx)
    each_close(fit.params, [slope], 1e-13)
    close(fit.residuals[::2], (dy - slope * dx) / 2, 1e-12)
    means = (y - slope * x).reshape(-1, 2, 2).mean(axis=2)
    close(fit.absorbed_effects["factor0"].diff()[1:], means[1:, 0] - means[:-1, 1], 1e-9)
    assert fit.df_resid == 2 * levels - 1


def barbell():
    """Two well-connected halves, and one row that joins them."""
    random = np.random.default_rng(0)
    half = np.repeat([0, 1], 30_000)
    g, h = (random.integers(m, size=len(half)) + m * half for m in (3000, 1500))
    g[0] = g[-1]
    return g, h, random.standard_normal((len(half), 2)), half


def test_iteration_resolves_a_single_link():
    g, h, noise, half = barbell()
    x = noise[:, 0]
    firm_effects = np.sin(np.arange(3000)) + 50 * (np.arange(3000) >= 1500)
    with routes.recorded() as taken:
        fit = lsq.ols(x, 2 * x + np.cos(g) + firm_effects[h], absorb=[g, h])
    assert taken == ["factors by conjugate gradients"]
    close(fit.absorbed_effects["factor1"], firm_effects, 1e-11)
    assert fit.se == 0
    assert abs(lsq.ols(x, noise[:, 1] + half, absorb=[g, h]).residuals[0]) < 1e-10


def test_a_link_too_weak_to_resolve_is_refused():
    data = pd.concat([panel(), panel(seed=1).eval("g = g + 50\nh = h + 50")], ignore_index=True)
    data.loc[0, ["g", "w"]] = [50, 1e-14]
    with pytest.raises(lsq.InputError, match="weakly connected"):
        lsq.ols("y ~ x", data, absorb=["g", "h"], weights="w")


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    data = panel()
    fit = lsq.ols("y ~ x + z", data, absorb=["g", "h"])
    scaled = lsq.ols(
        "y ~ x + z", data.assign(x=data.x * scale, y=data.y * scale), absorb=["g", "h"]
    )
    close(scaled.t, fit.t)
    close(scaled.r2, fit.r2)


def test_a_constant_response():
    fit = lsq.ols("y ~ x", panel().assign(y=0.1), absorb=["g", "h"], weights="w")
    assert np.isnan([fit.r2, fit.within_r2, *fit.t]).all()


def test_the_thread_count_does_not_matter():
    g, h, noise, _ = barbell()
    fits = []
    for count in (1, 5):
        with lsq.threads(count):
            fits.append(lsq.ols(noise[:, 0], noise[:, 1], absorb=[g, h]))
    np.testing.assert_array_equal(fits[0].residuals, fits[1].residuals)


def test_limits_on_dense_work(monkeypatch):
    monkeypatch.setattr(absorption, "LARGEST_DENSE", 5)
    data = panel()
    with pytest.raises(ValueError, match="at most 5 absorbed levels"):
        lsq.ols("y ~ x", data, absorb=["g", "h"]).robust()
    with pytest.raises(lsq.InputError, match="exact degrees of freedom"):
        lsq.ols("y ~ x", data, absorb=["g", "h", data.g.to_numpy() - data.h.to_numpy()])


def test_every_way_to_give_the_factors():
    data = panel()
    X, y, g, h = data[["x", "z"]], data.y, data.g, data.h
    expected = lsq.ols("y ~ x + z", data, absorb=["g", "h"])
    fits = [
        lsq.ols("y ~ . - k - w", data, absorb=("g", "h")),
        lsq.ols(
            "y ~ 0 + x + z", data=pl.DataFrame(data.to_dict("list")), absorb=["g", h.to_numpy()]
        ),
        lsq.ols(X, y, absorb=[g[::-1], h.astype(str)]),
        lsq.ols(X, y, absorb=data[["g", "h"]].astype("category")),
        lsq.ols(X.to_numpy(), y.to_numpy(), absorb=data[["g", "h"]].to_numpy()),
        lsq.ols(sparse.csr_array(X), y, absorb={"a": (2**62 + g * 2**20).tolist(), "b": h / 3}),
        lsq.ols(X, y, absorb=[g - 20, pd.to_datetime(h, unit="D")]),
    ]
    for fit in fits:
        close(fit.se, expected.se)
    restored = pickle.loads(pickle.dumps(expected))
    close(restored.predict(data), expected.fitted)
    close(restored.robust("cluster", groups="g").se, expected.robust("cluster", groups=g).se)
    close(fits[2].predict(X[:5], absorb=[g[:5], h[:5].astype(str)]), expected.fitted[:5])
    close(fits[3].predict(X, absorb=data[["h", "g"]]), expected.fitted)


def test_missing_labels():
    data = panel().assign(kind=lambda d: np.where(d.index == 0, "only", d.k.astype(str)))
    gaps = data.assign(g=data.g.mask(data.index < 3))
    fit = lsq.ols("y ~ x + kind", gaps, absorb="g")
    close(fit.params, lsq.ols("y ~ x + kind", data[3:], absorb="g").params)
    assert fit.n_dropped == 3
    close(fit.predict(gaps[1:]), [np.nan, np.nan, *fit.fitted])
    arrays = lsq.ols(data.x, data.y.mask(data.index == 5), absorb=gaps.g, missing="drop")
    assert (arrays.n_dropped, arrays.rows[:3].tolist()) == (4, [3, 4, 6])
    with pytest.raises(lsq.InputError, match="g is missing at row 0"):
        lsq.ols(data.x, data.y, absorb=gaps.g)


def test_factors_alone():
    data = panel()
    fit = lsq.ols("y ~ 1", data, absorb=["g", "h"])
    dummies = lsq.ols("y ~ C(g) + C(h)", data)
    close(fit.predict(data), dummies.fitted)
    close(fit.leverage, dummies.leverage)
    assert f"on {dummies.df_resid} degrees" in fit.summary()
    assert fit.table().empty


def test_refusals():
    data = panel()
    fit = lsq.ols("y ~ x", data, absorb="g")
    by_arrays = lsq.ols(data.x, data.y, absorb=data.g)
    split = lsq.ols("log(emp) ~ wage", firms(), absorb=["firm", "cell"])
    saturated = lsq.ols("y ~ x", data, absorb=data.index)
    assert (saturated.aliased, saturated.df_resid) == (["x"], 0)
    for error, message, call in [
        (ValueError, "no column 'firm'", lambda: lsq.ols("y ~ x", data, absorb="firm")),
        (ValueError, "needs a formula", lambda: lsq.ols(data.x, data.y, absorb="g")),
        (ValueError, "names no factor", lambda: lsq.ols("y ~ x", data, absorb=[])),
        (TypeError, "list of factors", lambda: lsq.ols("y ~ x", data, absorb=[1, 2])),
        (ValueError, "has 5 rows", lambda: lsq.ols("y ~ x", data, absorb=np.arange(5))),
        (ValueError, "row 0", lambda: lsq.ols(data.x.shift(), data.y, absorb=data.g)),
        (ValueError, "level 99, which", lambda: fit.predict(data.assign(g=99))),
        (ValueError, "as absorb=", lambda: by_arrays.predict(data.x)),
        (ValueError, "do not connect", lambda: split.predict(firms().assign(firm=1))),
        (ValueError, "no residual variation", saturated.robust),
        (ValueError, "count_nested", lambda: fit.robust(count_nested=False)),
        (AttributeError, "terms of the formula", lambda: fit.predict_interval(data)),
        (TypeError, "anova takes", lambda: lsq.anova(fit)),
    ]:
        with pytest.raises(error, match=message):
            call()
