"""Expressions mean what they do in R, at the fit and on new rows."""

import pickle
from types import SimpleNamespace

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsq
from support import close, each_close, public_data

N = 200
FRAMES = [pd.DataFrame, lambda data: pl.DataFrame(data.to_dict("list"))]


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    columns = {name: random.normal(3, 1, N) for name in "yxz"}
    columns |= {name: random.random(N) < 0.5 for name in "abc"}
    columns |= {"f": random.choice(list("pqr"), N), "g": random.integers(0, 20, N)}
    holes = np.where(random.random(N) < 0.3, np.nan, random.standard_normal(N))
    return pd.DataFrame({**columns, "holes": holes})


def column(term, data):
    """The values of a term of one column, with NaN for the rows that are dropped."""
    fit = lsq.ols(f"y ~ {term}", data)
    values = np.full(len(data), np.nan)
    values[fit.rows] = (fit.fitted - fit.intercept) / fit.coef[0]
    return values


def test_logicals_are_counted():
    fit = lsq.ols("mpg ~ I((cyl == 4) + (am == 1))", public_data("datasets::mtcars"))
    assert round(fit.residuals @ fit.residuals, 1) == 378.7


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(a + b + c)", lambda d: d[["a", "b", "c"]].sum(axis=1)),
        ("np.add(a, b)", lambda d: d[["a", "b"]].sum(axis=1)),
        ("I(z > 3 & a)", lambda d: (d.z > 3) & d.a),
        ("I(~a | b)", lambda d: ~d.a | d.b),
        ("I(factor(g) == '3')", lambda d: d.g == 3),
        ("log(x + 1, 2)", lambda d: np.log2(d.x + 1)),
        ("I(holes.fillna(0))", lambda d: d.holes.fillna(0)),
        ("np.isnan(holes)", lambda d: d.holes.isna()),
        ("I(holes > 0 | a)", lambda d: (d.a | (d.holes > 0)).where(d.a | d.holes.notna())),
        ("I(holes.gt(0))", lambda d: (d.holes > 0).where(d.holes.notna())),
        ("np.where(holes > 0, x, 0)", lambda d: d.x * (d.holes > 0).where(d.holes.notna())),
        ("I((holes > 0).astype(int))", lambda d: (d.holes > 0).where(d.holes.notna())),
        ("x.where(holes > 0, 0)", lambda d: d.x * (d.holes > 0).where(d.holes.notna())),
        ("center(holes)", lambda d: d.holes - d.holes.mean()),
        ("I(f.map({'p': 1, 'q': -2}))", lambda d: d.f.map({"p": 1, "q": -2})),
        ("I(f.str.startswith('q'))", lambda d: d.f == "q"),
        ("{x - x[a].mean()}", lambda d: d.x - d.x[d.a].mean()),
    ],
)
def test_values(data, term, expected):
    close(column(term, data), expected(data).astype(float))


def test_dates(data):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.g, "D")
    close(column("I(day > '2020-01-05')", data), data.g > 4)
    fit = lsq.ols("y ~ I((day - day.min()).dt.days)", data)
    close(fit.predict(data[:3]), lsq.ols("y ~ g", data).fitted[:3])


def test_an_offset_after_a_minus_is_added_as_in_r(data):
    close(lsq.ols("y ~ x - offset(z)", data).params, lsq.ols("y - z ~ x", data).params)


def test_hashed_is_formulaics(data):
    for terms in ("hashed(g, 8)", "x + hashed(f, 4)", "0 + hashed(z, 5):x"):
        fit, expected = lsq.ols(f"y ~ {terms}", data), formulaic.model_matrix(terms, data)
        assert fit.param_names == list(expected.columns)
        close(fit.fitted, expected @ np.linalg.lstsq(expected, data.y)[0])
        close(fit.predict(data[:3].astype({"g": float})), fit.fitted[:3])


@pytest.mark.parametrize("term", ["lag(y)", "y.shift(1)"])
def test_a_lag_is_taken_before_rows_are_dropped(data, term):
    expected = lsq.ols("y ~ before + holes", data.assign(before=data.y.shift(1)))
    fit = lsq.ols(f"y ~ {term} + holes", data)
    close(fit.params, expected.params)
    close(fit.predict(data)[fit.rows], fit.fitted)


def squared(values):
    return values**2


def centred(values):
    return values - values.mean()


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / x.max())",
        "I((x - np.mean(x)) / sd(x))",
        "I(x > x.quantile(0.3))",
        "I(x - min(z))",
        "I(x / len(x))",
        "I(g.map(g.value_counts()))",
        "bs(x, knots=np.quantile(x, [0.3, 0.6]))",
        "I(x.clip(2, x.median()))",
        "squared(x)",
        "cr(holes, df=3, constraints='center') + scale(holes):z",
    ],
)
def test_new_rows_get_the_values_of_the_fit(data, term):
    fit = pickle.loads(pickle.dumps(lsq.ols(f"y ~ {term}", data)))
    for picked in ([5], [9, 3, 4]):
        close(fit.predict(data.iloc[fit.rows[picked]]), fit.fitted[picked])


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "np.cumsum(x)",
        "lag(x)",
        "centred(x)",
        "x.rolling(2).mean()",
        "x.groupby(f).transform('mean')",
        "pd.qcut(x, 3, labels=False)",
        "I(x.rank() > 100)",
    ],
)
def test_a_term_that_looks_across_rows_refuses_new_ones(data, term):
    fit = lsq.ols(f"y ~ {term}", data)
    for new in (data[10:20], data[::-1]):
        try:
            predicted = fit.predict(new)
        except ValueError as error:
            assert "depends on other rows" in str(error)
        else:
            assert len(new) == N
            close(predicted[::-1], fit.predict(data))


def test_an_ordered_factor_keeps_the_order_of_the_fit(data):
    ordered = data.astype({"f": pd.CategoricalDtype(["r", "p", "q"], ordered=True)})
    close(column("I(f >= 'p')", ordered), data.f != "r")
    fit = lsq.ols("y ~ I(f >= 'p')", ordered)
    close(fit.predict(data), fit.fitted)


def test_factors_within_factors_and_bars(data):
    close(lsq.ols("y ~ C(factor(g), contr.sum)", data).t, lsq.ols("y ~ C(g, contr.sum)", data).t)
    assert lsq.ols("y ~ factor(f, ['r', 'q', 'p'])", data).names[0].endswith("[T.q]")
    data["y"] += data.g
    expected = lsq.lmm("y ~ (1 | g)", data)
    for formula in ("y ~ (1 | factor(g))", "y ~ 1 | g"):
        close(lsq.lmm(formula, data).fitted, expected.fitted)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lgo(x)", "no function 'lgo'"),
        ("as.nothing(x)", "no function 'as.nothing'"),
        ("C(id)", "no column 'id', in C"),
        ("sqrt(x, z)", "takes 1 argument"),
        ("np.log(x, z)", "takes 1 argument"),
        ("np.log(x, where=a)", "no argument 'where'"),
        ("log(x, 2, 3)", "arguments"),
        ("I(x, z)", "argument"),
        ("offset(x, z)", "argument"),
        ("scale(x, z)", "only the first argument"),
        ("bs(x, df=0)", "df must be"),
        ("bs(x, knots=[100])", "between the bounds"),
        ("poly(x, 2.5)", "whole number"),
        ("poly(g, 20)", "distinct values"),
        ("x.sort_values()", "reorders"),
    ],
)
def test_no_argument_is_ignored(data, term, message):
    with pytest.raises(ValueError, match=message):
        lsq.ols(f"y ~ {term}", data)


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=30000)",
        "bs(x, degree=30000)",
        "cr(x, knots=np.linspace(0, 1, 30000))",
        "poly(x, 30000, raw=TRUE)",
        "C(x, contr.poly)",
        "C(g):C(h):C(g + h)",
        "(" + "+".join(f"v{j}" for j in range(2000)) + ")^3",
    ],
    ids=lambda term: term[:20],
)
def test_a_huge_term_is_refused_before_it_is_built(term):
    x = np.linspace(0, 1, 60_000)
    data = {"y": x, "x": x, "g": np.arange(60_000) % 3001, "h": np.arange(60_000) % 2999}
    with pytest.raises(ValueError, match=r"5,000|columns; merge|too many terms"):
        lsq.ols(f"y ~ {term}", data)


@pytest.mark.parametrize("start", [2015, 2015.1])
@pytest.mark.parametrize("terms", ["year + I(year^2)", "year + I(year^2) + I(year^3)"])
def test_float32_gives_what_float64_gives(start, terms):
    random = np.random.default_rng(0)
    year = (start + random.integers(0, 10, 500)).astype(np.float32)
    y = (year - 2020.0) ** 2 / 2 + random.normal(0, 0.4, 500)
    single, double = (
        lsq.ols(f"y ~ {terms}", {"y": y, "year": year.astype(kind)}) for kind in ("f4", "f8")
    )
    each_close(single.se, double.se)
    assert single.aliased == []


@pytest.mark.parametrize("terms", ["x + z + total", "total + I(x + z)", "I(x^2) + x + z + total"])
def test_a_float32_sum_stays_aliased(data, terms):
    data = data.astype({"x": "f4", "z": "f4"}).assign(total=lambda d: d.x + d.z)
    assert len(lsq.ols(f"y ~ {terms}", data).aliased) == 1


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("model", "terms", "options"),
    [
        (lsq.ols, "I(x * settings.unit) + other['z'] + I(z - z.mean())", {}),
        (lsq.ridge, "x + z", {"lam": 1.0, "covariates": ["f"]}),
        (lsq.lasso, "x + squared(z)", {"lam": 0.01}),
        (lsq.lasso_cv, "x + z", {"groups": "g"}),
        (lsq.gam, "s(x) + f", {}),
        (lsq.lmm, "x + (1 | g)", {}),
        (lsq.ols_many, "x", {}),
    ],
)
def test_a_pickle_holds_only_what_the_model_used(data, frame, model, terms, options):
    other = data.assign(secret_name="secret text")
    other.attrs["owner"] = "secret owner"
    settings = SimpleNamespace(unit=2.0, password="secret word")  # noqa: F841
    given = other if frame is pd.DataFrame else frame(other)
    fit = model(f"y ~ {terms}", given, **options)
    stored = pickle.dumps(fit)
    assert b"secret" not in stored
    assert str(pickle.loads(stored).summary()) == str(fit.summary())


def test_the_callers_values_are_those_at_the_fit(data):
    knots = [2.5, 3.5]
    limits = np.array([2.0, 4.0])
    fit = lsq.ols("y ~ bs(x, knots=knots) + np.interp(z, limits, [0, 1])", data)
    knots[0], limits[0] = 3, 3
    close(fit.predict(data[:5]), fit.fitted[:5])


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_groups_by_name_are_those_at_the_fit(data):
    fit = lsq.ols("y ~ x + f + holes", data)
    expected = {name: fit.robust("cluster", groups=data[name].to_numpy()).se for name in "gf"}
    data.sort_values("y", inplace=True, ignore_index=True)
    data.loc[:100, "g"] = 0
    for name in "gf":
        close(fit.robust("cluster", groups=name).se, expected[name])
    stored = pickle.loads(pickle.dumps(fit))
    close(stored.robust("cluster", groups="f").se, expected["f"])
    with pytest.raises(ValueError, match="'g'"):
        stored.robust("cluster", groups="g")


def test_a_frame_that_was_sorted_through_its_array(data):
    array = data[["y", "x", "g"]].to_numpy(copy=True)
    fit = lsq.ols("y ~ x", pd.DataFrame(array, columns=["y", "x", "g"], copy=False))
    array[:] = array[np.argsort(array[:, 0])]
    with pytest.raises(ValueError, match="changed after the fit"):
        fit.robust("cluster", groups="g")


@pytest.mark.parametrize("terms", ["a * b", "a + b + np.cumsum(a)", "a * b + C(g)", "a + I(b)"])
@pytest.mark.parametrize("n_missing", [0, 1])
def test_a_fit_shares_no_memory_with_its_frame(terms, n_missing):
    array = np.random.default_rng(0).standard_normal((1500, 4))
    array[:, 3] = np.arange(1500) % 400  # levels enough for a sparse X
    array[:n_missing, 0] = np.nan
    fit = lsq.ols(f"y ~ {terms}", pd.DataFrame(array, columns=list("yabg"), copy=False))
    stored = pickle.dumps(fit)
    array[:] = 0
    assert pickle.dumps(fit) == stored
