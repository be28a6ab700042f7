"""R's functions for splines and factors. test_formula_search.py checks their model matrices."""

import pickle

import numpy as np
import pytest

import lsq
from support import close, each_close, oracle, public_data


@pytest.fixture(scope="module")
def wage():
    return public_data("ISLR::Wage")


@pytest.mark.parametrize("r", oracle("splines"), ids=lambda r: r["formula"])
def test_islrs_spline_lab(r, wage):
    fit = pickle.loads(pickle.dumps(lsq.ols(r["formula"], wage)))
    each_close(np.column_stack([fit.params, fit.se]), r["table"], 1e-8)
    new = {"age": r["ages"], "year": 2006, "education": "2. HS Grad"}
    close(fit.predict(new), r["predicted"])
    if "cut" in r["formula"]:
        assert [name.replace("[T.", "")[:-1] for name in fit.names] == r["names"][1:]


def test_the_callers_names_hide_rs_constants(wage):
    pi = 3  # noqa: F841
    close(lsq.ols("wage ~ I(age / pi)", wage).coef, 3 * lsq.ols("wage ~ age", wage).coef)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ns(age, df=30000)", "5,000"),
        ("ns(age, df=3, knots=30)", "not both"),
        ("ns(age, knots=100)", "inside the range"),
        ("cut(age, 1)", "number of intervals"),
        ("cut(age, c(0, 50, 50))", "distinct"),
        ("cut(age, 3, labels=c('a', 'b'))", "3 entries"),
        ("relevel(factor(year), 2006)", "in quotes"),
        ("poly(age, year, 2)", "degree="),
        ("poly(age, year, degree=3000)", "5,000"),
        ("I(age:year)", "interaction"),
        ("I(age * c(1, 2))", "paired with the rows"),
        ("c(factor(year))", "write C"),
    ],
)
def test_bad_calls(wage, term, message):
    with pytest.raises(ValueError, match=message):
        lsq.ols(f"wage ~ {term}", wage)
