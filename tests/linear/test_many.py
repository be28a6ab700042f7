import numpy as np
import pandas as pd
import pytest

import lsq
from lsq.runtime import routes
from support import STORAGES, close, each_close, oracle, public_data, regression


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("storage", ["C order", "float32, Fortran order", "sparse columns"])
def test_each_response_equals_its_own_fit(intercept, weighted, storage):
    random = np.random.default_rng(0)
    X = regression(70, 5)[0]
    X = np.column_stack([X, np.arange(70) < 3, X[:, 0] - X[:, 1]])
    Y = random.standard_normal((70, 45)).astype(np.float32).astype(float)
    Y[:, 20:][random.random((70, 25)) < 0.1] = np.nan
    Y[:3, 0], Y[:60, 1], Y[:, 2], Y[:, 3] = np.nan, np.nan, 2.5, np.round(Y[:, 3] * 8) + 2**12
    weights = np.arange(70) % 5 + 0.0 if weighted else None
    many = lsq.ols_many(X, STORAGES[storage](Y), intercept=intercept, weights=weights)
    for k, y in enumerate(Y.T):
        fit = lsq.ols(X, y, intercept=intercept, weights=weights, missing="drop")
        close([many.params[k], many.se[k]], [fit.params, fit.se], 1e-9)
        close(many.neg_log10_p[k], fit.neg_log10_p, 1e-9)
        assert (many.df_resid[k], many.n_used[k]) == (fit.df_resid, fit.n_obs)
    close(
        many.predict(X)[:, 5], lsq.ols(X, Y[:, 5], intercept=intercept, weights=weights).predict(X)
    )


@pytest.mark.parametrize("case", ["complete", "gapped", "weighted"])
def test_against_limma(case):
    data = public_data("ISLR::NCI60")
    Y, row, column = data.iloc[:, :600].to_numpy(copy=True), *np.ogrid[1:65, 1:601]
    X = pd.DataFrame(
        {"renal": data.labs == "RENAL", "melanoma": data.labs == "MELANOMA", "t": row[:, 0] / 64}
    )
    if case != "complete":
        Y[((row * 7 + column * 3) % 23 == 0) & (column % 2 == 0)] = np.nan
        Y[X.melanoma, 4] = Y[X.renal, 6] = np.nan
    many = lsq.ols_many(X, Y, weights=1 + row % 3 if case == "weighted" else None).moderate()
    each_close([many.prior_df, many.prior_sigma2], oracle("limma")[case]["prior"], 1e-6)
    table = many.table("renal")[["estimate", "t", "p", "q", "lower", "upper"]]
    each_close(table[:40], oracle("limma")[case]["table"], 1e-6)


def test_equal_variances_give_an_infinite_prior():
    noise = regression(20, 50)[0]
    many = lsq.ols_many(np.empty((20, 0)), noise / noise.std(axis=0, ddof=1)).moderate()
    assert many.prior_df == np.inf
    close(many.se, np.full((50, 1), 20**-0.5))


def test_labels_formulas_and_errors():
    data = lsq.datasets.prostate()
    Y = data[["lpsa", "lcp"]].mask(data.index.to_numpy()[:, None] == [3, 5])
    expected = lsq.ols_many(data[["age"]], Y).table()
    pd.testing.assert_frame_equal(lsq.ols_many(data[["age"]], Y[::-1]).table(), expected)
    for left in ("Y", "lpsa + lcp", "cbind(lpsa, lcp)"):
        pd.testing.assert_frame_equal(
            lsq.ols_many(f"{left} ~ age", data.assign(**Y)).table(), expected
        )
    assert np.isnan(lsq.ols_many(data.age, Y * [1, np.nan]).params[1]).all()
    assert "2 responses" in lsq.ols_many(data.age, Y).moderate().summary()
    with pytest.raises(ValueError, match="transpose"):
        lsq.ols_many(data.age, Y.T)
    with pytest.raises(ValueError, match=r"Y is infinite at row 0, column 'lcp'"):
        lsq.ols_many(data.age, Y * [1, np.inf])


def test_fitted_values_and_residuals():
    X, y = regression(30, 3)
    Y, weights = np.column_stack([y, np.sin(y)]), np.linspace(1, 9, 30)
    Y[4, 1] = np.nan
    many = lsq.ols_many(X, Y, weights=weights)
    alone = lsq.ols(X, Y[:, 1], weights=weights, missing="drop")
    close(many.fitted[:, 1], alone.predict(X))
    close(many.residuals[alone.rows, 1], alone.residuals)
    assert np.isnan(many.residuals[4, 1])


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_one_response_of_extreme_size_is_refused(unit):
    X, y = regression(30, 3)
    with pytest.raises(ValueError, match="rescale Y"):
        lsq.ols_many(X, np.column_stack([y, y * unit]))


def test_residuals_refuse_a_response_that_was_changed():
    X, y = regression(30, 3)
    Y = np.column_stack([y, X[:, 0], np.full(30, np.nan)]).astype(np.float32)
    close(lsq.ols_many(X, Y).residuals[:, 0], lsq.ols(X, Y[:, 0]).residuals)
    many = lsq.ols_many(X, Y)
    Y *= 2
    with pytest.raises(ValueError, match="Y was changed"):
        _ = many.residuals


def test_intervals_are_those_of_ols_and_a_changed_x_is_refused():
    X, Y = np.arange(20.0) % 2, regression(20, 3)[0]
    many = lsq.ols_many(X, Y)
    close(many.confint()[2], lsq.ols(X, Y[:, 2]).confint())
    X[:2] = 1, 0
    with pytest.raises(ValueError, match="X was changed"):
        _ = many.fitted


@pytest.mark.parametrize("weights", [None, np.linspace(1, 9, 200)])
def test_a_raw_polynomial_of_degree_14_is_fitted_as_ols_fits_it(weights):
    random = np.random.default_rng(0)
    x = np.linspace(0, 1, 200)
    X = x[:, None] ** np.arange(1, 15)
    Y = np.sin(6 * x)[:, None] + random.standard_normal((200, 6)) * [1, 0.01, 1e-4, 1, 0.01, 1e-4]
    Y[:, 3:][random.random((200, 3)) < 0.1] = np.nan
    with routes.recorded() as taken:
        many = lsq.ols_many(X, Y, weights=weights)
    assert taken[1:] == ["refined basis", "responses by downdating"]
    for k, y in enumerate(Y.T):
        fit = lsq.ols(X, y, weights=weights, missing="drop")
        assert np.abs((many.params[k] - fit.params) / fit.se).max() < 1e-6
        each_close([*many.se[k], *many.p[k, 8:]], [*fit.se, *fit.p[8:]], 1e-4)


def test_exactly_fitted_responses_stay_out_of_the_prior():
    random = np.random.default_rng(0)
    x = np.arange(8) % 2
    Y = random.standard_normal((8, 900)) / np.sqrt(random.chisquare(3, 900))
    exact = random.random(100) + np.outer(x, np.arange(100) % 2 * 0.3)
    alone, mixed = (lsq.ols_many(x, Y).moderate() for Y in (Y, np.hstack([Y, exact])))
    each_close([mixed.prior_df, mixed.prior_sigma2], [alone.prior_df, alone.prior_sigma2])
    each_close(mixed.p[:900], alone.p)
    with pytest.raises(ValueError, match="residual variation"):
        lsq.ols_many(x, exact).moderate()
