import math
import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsq
from support import close


def make_data(n=120, levels="pqr"):
    random = np.random.default_rng(0)
    columns = {name: random.standard_normal(n) for name in "xzy"}
    factors = {"f": random.choice(list(levels), n), "g": random.choice(["u", "v"], n)}
    return pd.DataFrame({**columns, **factors, "k": random.integers(1, 5, n)})


@pytest.mark.parametrize(
    "terms",
    [
        "f * g * x",
        "0 + f + g",
        "x + f:x",
        "C(k) + np.exp(z)",
        "poly(x, 3) * g",
        "bs(x, df=5) + center(z)",
        "C(f, contr.sum) * scale(x)",
        "C(f, contr.poly)",
        "C(f, levels=['r', 'p', 'q'])",
        "(x + z + g) ** 2 - x:z",
        "1",
    ],
)
def test_the_columns_are_formulaics(terms):
    data = make_data()
    fit, expected = lsq.ols(f"y ~ {terms}", data), formulaic.model_matrix(terms, data)
    assert fit.param_names == list(expected.columns)
    close(fit.params, np.linalg.lstsq(expected, data.y)[0])
    for new in (data.iloc[:4, ::-1], pl.DataFrame(data.iloc[:4].to_dict("list"))):
        close(pickle.loads(pickle.dumps(fit)).predict(new), fit.fitted[:4])


def test_a_large_model_with_many_levels():
    data = make_data(9000, [f"level{k}" for k in range(40)])
    fit = lsq.ols("y ~ f * x + g", data)
    assert fit._data.X.is_sparse
    close(fit.params, np.linalg.lstsq(formulaic.model_matrix("f * x + g", data), data.y)[0])
    close(fit.predict(data[:3]), fit.fitted[:3])


def test_arithmetic_means_what_it_does_in_r():
    data = make_data().assign(
        big=lambda d: d.k * 10**6, small=lambda d: (40 * d.k - 40).astype(np.int8)
    )
    fit = lsq.ols("y - z ~ I(k^2) + I(big^4) + small:I(small * 2) + I(x - x.mean())", data)
    k = data.k.to_numpy(float)
    X = np.column_stack([k**2, (k * 1e6) ** 4, data.x - data.x.mean(), 2 * (40 * k - 40) ** 2])
    close(fit.t, lsq.ols(X, data.y - data.z).t)


def test_names_and_values_are_never_evaluated():
    trap = "__import__('sys').exit(3)"
    data = make_data().rename(columns={"x": trap, "z": "C", "k": "class"})
    data["f"] = data.f.replace({"q": trap, "r": "{name.__class__}"})
    fit = lsq.ols("y ~ . + C(class) - class + I(C * 2):g", data)
    assert fit.names[:4] == [trap, "C", "f[T.p]", "f[T.{name.__class__}]"]
    close(fit.predict(data), fit.fitted)


def test_names_of_the_caller():
    data, degree = make_data(), 2
    extra = pd.Series(np.arange(120.0))[::-1]
    fit = lsq.ols("y ~ poly(x, degree) + extra + I(z * math.pi)", data)
    expected = lsq.ols(
        np.column_stack([data.x, data.x**degree, extra.sort_index(), data.z * math.pi]), data.y
    )
    close(fit.t[3:], expected.t[3:])
    close(pickle.loads(pickle.dumps(fit)).predict(data.assign(extra=extra)), fit.fitted)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda data: pl.DataFrame(data.to_dict("list"))])
def test_missing_values_and_unused_levels(frame):
    data = make_data().astype({"f": object, "k": object})
    data.loc[0, "f"], data.loc[1, "k"], data.loc[2, ["f", "y"]] = None, None, ["only here", np.nan]
    data["unused"] = np.nan
    formula = "y ~ f + C(k) + center(x) + log(z + 2)"
    fit, complete = lsq.ols(formula, frame(data)), data[3:].query("z > -2")
    assert (fit.n_obs, fit.n_dropped) == (len(complete), 120 - len(complete))
    assert fit.names[:3] == ["f[T.q]", "f[T.r]", "C(k)[T.2]"]
    close(fit.t[1:], lsq.ols(formula, complete).t[1:])
    assert np.isnan(fit.predict(frame(data.iloc[[0, 1, 3]]))).tolist() == [True, True, False]
    with pytest.raises(ValueError, match="is missing at row"):
        lsq.ols(formula, frame(data), missing="raise")


def test_categories_are_matched_by_name():
    data = make_data().astype({"f": pd.CategoricalDtype(["r", "never", "q", "p"])})
    fit = lsq.ols("y ~ f + C(k)", data)
    assert fit.names[:2] == ["f[T.q]", "f[T.p]"]
    new = data.assign(f=data.f.cat.set_categories(["p", "q", "r"]), k=data.k.astype(float))
    close(fit.predict(new), fit.fitted)
    with pytest.raises(ValueError, match="f has the level 'never'"):
        fit.predict({"f": ["p", "never"], "k": [1, 1]})


def test_an_empty_cell_is_aliased_and_cannot_be_predicted():
    data = make_data().query("f != 'r' or g != 'v'")
    fit = lsq.ols("y ~ f * g", data)
    assert fit.aliased == ["f[T.r]:g[T.v]"]
    with pytest.raises(ValueError, match="prediction at row 1 is not estimable"):
        fit.predict({"f": ["r", "r"], "g": ["u", "v"]})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "response ~ terms"),
        ("~ x", "response ~ terms"),
        ("y ~ (x", "do not balance"),
        ("y ~ x +* z", "cannot read"),
        ("y ~ x | z", "lsq.lmm"),
        ("y ~ x > 1", r"write I\("),
        ("y ~ . - w", "no column 'w' to leave out"),
        ("y ~ I(0 < x < 1)", "out of place"),
        ("y ~ I(f + 1)", "cannot evaluate"),
        ("y ~ I(f > 1)", "cannot be ordered"),
        ("y ~ w", "no column 'w'"),
        ("y ~ log(w)", "no column 'w'"),
        ("y ~ nothing(x)", "'nothing'"),
        ("y ~ log(k - 1)", r"log\(k - 1\) is infinite at row"),
        ("y ~ log(f)", "cannot evaluate"),
        ("y ~ x + (1 | g)", "lsq.lmm"),
        ("y ~ 2:x", "multiplies"),
        ("y ~ y + x", "also a term"),
        ("y ~ C(k * 0)", "only the level"),
        ("y ~ C(f, levels=['p'])", "'q' is not among"),
        ("y ~ I(3)", "one value for each"),
        ("y ~ 0", "no columns"),
        ("f ~ x", "categories"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.ols(formula, make_data())


def test_patsy_quotes_and_a_single_row_of_scalars():
    fit = lsq.ols("y ~ Q('my x')", {"y": [1, 3, 5.0], "my x": [0, 1, 2.0]})
    close(fit.predict({"my x": 10}), [21])
