"""A formula with a large factor gives what the dense factorisation gives."""

import pickle
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

import lsq
from lsq.models import factors
from lsq.runtime import routes
from support import close, each_close, search_seeds

ROUTE = "ols with a factor absorbed"


def grouped(n=400, levels=30, seed=0, singletons=0):
    random = np.random.default_rng(seed)
    g = random.integers(levels, size=n)
    g[:singletons] = random.permutation([-2, -1, levels, levels + 1])[:singletons]
    data = pd.DataFrame({"g": g, "h": random.integers(3, size=n), "k": random.integers(90, size=n)})
    data["x"] = random.standard_normal(n) + np.sin(g)
    data["w"] = random.uniform(0.2, 5, n)
    data["y"] = data.x + np.cos(g) + random.standard_normal(n) * data.w
    return data.assign(size=np.sin(3.0 * g), region=g % 4, time=1.7e9 + 10 * data.w, two=2.0)


@pytest.fixture
def both_routes(monkeypatch):
    def fit(formula, data, **options):
        fits = []
        for fewest in (2, np.inf):
            monkeypatch.setattr(factors, "_FEWEST_LEVELS", fewest)
            with routes.recorded() as taken:
                fits.append(lsq.ols(formula, data, **options))
            assert (ROUTE in taken) == (fewest == 2)
        return fits

    return fit


def assert_same(fit, dense, data):
    assert (fit.aliased, fit.rank) == (dense.aliased, dense.rank)
    for member in ("params", "residuals", "leverage", "r2", "adj_r2", "aic", "sigma2"):
        close(getattr(fit, member), getattr(dense, member), 1e-9)
    close(fit.influence(), dense.influence(), 1e-8)
    row = np.append([1] * fit._data.intercept, fit._data.X.take_rows(np.array([9])).to_array())
    sandwiches = [{"kind": f"HC{k}"} for k in range(4)]
    sandwiches += [{"kind": "cluster", "groups": name} for name in "gk"]
    for options in [None, *sandwiches]:
        ours, theirs = (f.robust(**options) if options else f for f in (fit, dense))
        each_close(ours.se, theirs.se, 1e-7)
        close(ours.cov, theirs.cov, 1e-8)
        each_close(astuple(ours.overall_test()), astuple(theirs.overall_test()), 1e-6)
        each_close(astuple(ours.contrast(row)), astuple(theirs.contrast(row)), 1e-7)
        intervals = (f.predict_interval(data, weights=2) for f in (ours, theirs))
        close(*intervals, 1e-8)


FORMULAS = [
    "y ~ C(g)",
    "y ~ x + C(g) + C(h) + offset(w)",
    "y ~ 0 + x + C(g)",
    "y ~ time + C(g, contr.sum)",
    "y ~ C(g, contr.treatment(base=5)) + x * C(h)",
    "y ~ size + x + C(g)",
    "y ~ C(g) + size + x",
    "y ~ two + C(region) + size + x + C(g) + I(x + size)",
    "y ~ 0 + two + size + C(g)",
    "y ~ x + I(x + size) + C(g, contr.sum)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_equals_the_dense_fit(formula, both_routes):
    data = grouped()
    fit, dense = both_routes(formula, data, weights="w" if "offset" not in formula else None)
    assert_same(fit, dense, data)
    assert "_solution" not in vars(fit)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(300, 8))
def test_random_models_equal_the_dense_fit(seed, both_routes):
    random = np.random.default_rng(seed)
    data = grouped(300, 40, seed, singletons=seed % 3)
    data["late"] = (data.g % 40 < 7) * 1.0
    terms = ["x", "size", "C(region)", "C(h)", "late", "two", "I(x - size)", "I(size^2)"]
    terms = [*random.permutation(terms)[: random.integers(6)]]
    terms.insert(random.integers(len(terms) + 1), random.choice(["C(g)", "C(g, contr.sum)"]))
    fits = both_routes("y ~ " + " + ".join(terms), data, weights=random.choice([None, "w"]))
    assert_same(*fits, data)


def test_the_other_members(both_routes):
    data = grouped()
    fit, dense = both_routes("y ~ x + C(g) + w", data)
    names = ["x", "C(g)[T.3]"]
    assert str(fit.summary()) == str(dense.summary())
    for member in [
        lambda f: astuple(f.robust().test(names, [1, 0])),
        lambda f: f.robust().confidence_region(names).cov,
        lambda f: f.robust().confidence_region().cov,
        lambda f: f.robust().dfbetas(),
        lambda f: f.vif(),
        lambda f: f.gvif(),
        lambda f: f.posterior().sd,
        lambda f: pickle.loads(pickle.dumps(f.robust())).predict_interval(data),
        lambda f: lsq.anova(lsq.ols("y ~ x", data), f),
    ]:
        close(member(fit), member(dense), 1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_anova(formula, both_routes, monkeypatch):
    fit, dense = both_routes(formula, grouped(), weights="w")
    expected = {
        kind: lsq.anova(dense, type=kind) for kind in (1, 2, 3)[: 2 if dense.aliased else 3]
    }
    monkeypatch.setattr(factors, "_FEWEST_LEVELS", 2)
    for kind, table in expected.items():
        each_close(lsq.anova(fit, type=kind), table, 1e-8)


def test_perfect_fits(both_routes):
    data = grouped()
    for y in (0.1, 0.3 * data.x + data["size"]):
        fit, dense = both_routes("y ~ x + C(g)", data.assign(y=y))
        assert not fit.se.any()
        close(fit.r2, dense.r2)


def test_what_is_not_estimable_is_refused(both_routes):
    data = grouped()
    fit, _ = both_routes("y ~ size + x + C(g)", data)
    with pytest.raises(ValueError, match="not estimable"):
        fit.predict(data.assign(size=0))
    with pytest.raises(ValueError, match="not estimable"):
        fit.contrast("size")


@pytest.mark.parametrize("formula", ["y ~ C(g, contr.helmert)", "y ~ 0 + C(h) + C(g)"])
def test_other_codings_stay_dense(formula):
    with routes.recorded() as taken:
        lsq.ols(formula, grouped(1000, 220))
    assert taken
    assert ROUTE not in taken


def test_100_000_levels():
    g = np.repeat(np.arange(100_000), 2)
    x, noise = np.random.default_rng(0).standard_normal((2, len(g)))
    y = x + np.sin(g) + noise
    with routes.recorded() as taken:
        fit = lsq.ols("y ~ x + C(g)", {"x": x, "y": y, "g": g})
    assert ROUTE in taken
    dx, dy = x[::2] - x[1::2], y[::2] - y[1::2]
    slope = dx @ dy / (dx @ dx)
    means, x_means = ((v[::2] + v[1::2]) / 2 for v in (y - slope * x, x))
    close(fit.params, [means[0], slope, *(means[1:] - means[0])], 1e-13)
    variances = 1 + 2 * (x_means[1:] - x_means[0]) ** 2 / (dx @ dx)
    each_close(fit.se[2:], np.sqrt(fit.sigma2 * variances), 1e-12)
    assert np.isfinite(fit.robust("HC1").se).all()
    assert np.isfinite(fit.contrast({"C(g)[T.7]": 1, "C(g)[T.9]": -1}).p)
    by_term = lsq.anova(fit)
    compared = lsq.anova(lsq.ols("y ~ x", {"x": x, "y": y}), fit)
    assert by_term.df.tolist() == [1, 99_999, 99_999]
    close(by_term.f.iloc[1], compared.f.iloc[1])
