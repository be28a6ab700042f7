import numpy as np
import pandas as pd
import pytest

import lsq
from lsq.runtime import routes
from support import close, each_close, oracle, public_data, regression


@pytest.mark.parametrize("case", ["plain", "trend", "few", "cells"])
def test_against_limma(case):
    data = public_data("ISLR::NCI60")
    Y = data.iloc[:, : 20 if case == "few" else 600].to_numpy(copy=True)
    row, column = np.ogrid[1:65, 1:601]
    X = pd.DataFrame({"a": data.labs == "RENAL", "b": data.labs == "MELANOMA", "t": row[:, 0] / 64})
    weights = None
    if case == "cells":
        Y[((row * 7 + column * 3) % 23 == 0) & (column % 2 == 0)] = np.nan
        Y[X.b, 4] = Y[X.a, 6] = np.nan
        weights = 1 / (1 + (row * 5 + column) % 7)
    many = lsq.ols_many(X, Y, weights=weights).moderate(trend=case != "plain")
    expected = oracle("limma")["hypotheses"][case]
    each_close(many.prior_df, expected["prior_df"], 1e-6)
    each_close(np.ravel(many.prior_sigma2)[:40], expected["prior"], 1e-6)
    contrast = many.contrast({"a": 1, "b": -1})[["estimate", "t", "p", "lower", "upper"]][:40]
    rows = np.array(expected["contrast"], float)
    if case == "cells":  # limma gives another coefficient's value where a group has no data
        rows[[4, 6]] = np.nan
    else:
        each_close(many.test(["a", "b"])[["f", "p", "q"]][:40], expected["f"], 1e-6)
    each_close(contrast, rows, 1e-6)
    assert (" to " in many.summary()) == (case != "plain")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighting", ["none", "rows", "cells"])
def test_each_response_equals_its_own_fit(intercept, weighting):
    random = np.random.default_rng(0)
    X = regression(60, 3)[0] * [1, 1e-6, 1] + [0, 0, 1e4]
    X = np.column_stack([X, np.arange(60) < 3, 2 * X[:, 0]])
    Y = random.standard_normal((60, 16))
    Y[:, 8:][random.random((60, 8)) < 0.1] = np.nan
    Y[:3, 0] = Y[:, 1] = np.nan
    Y[:, 2] = 2.5
    Y[:, 3] = 1e9 + Y[:, 3]
    Y[:, 4] = X[:, 0] + 1e-7 * Y[:, 4]
    W = np.exp(random.standard_normal(Y.shape)) * 10.0 ** np.arange(-8, 8)
    W[:3, 5] *= 1e-9
    W[10:20, 6] = 0
    weights = {"none": None, "rows": W[:, 6], "cells": W}[weighting]
    with routes.recorded() as taken:
        many = lsq.ols_many(X, Y, intercept=intercept, weights=weights)
    assert ("responses with their own weights" in taken) == (weighting == "cells")
    assert "responses alone" in taken and many.residuals.shape[1] == 16
    c = {"x0": 1, "x4": 2, "x3": -1}
    C = ["x1", "x2", {"x1": 1, "x2": 3}]
    contrasts, tests = many.contrast(c), many.test(C)
    assert contrasts.iloc[:2, :5].isna().all(axis=None) and np.isnan(tests.f.iloc[1])
    for k in (0, *range(2, 16)):
        own = W[:, k] if weighting == "cells" else weights
        fit = lsq.ols(X, Y[:, k], intercept=intercept, weights=own, missing="drop")
        each_close(many.se[k], fit.se, 1e-7)
        close(many.t[k], fit.t, 1e-7)
        expected = fit.test(C)
        each_close(tests.iloc[k, :3], [expected.f, expected.df_num, expected.df_den], 1e-6)
        if k:
            each_close(contrasts.iloc[k, 1:3], [fit.contrast(c).se, fit.contrast(c).t], 1e-6)
    with pytest.raises(ValueError, match="not estimable"):
        many.contrast({"x0": 1})


def test_weights_follow_y_by_label_or_position():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.standard_normal(30)}, 100 + np.arange(30))
    X.iloc[4] = np.nan
    Y, W = (pd.DataFrame(random.random((30, 3)), X.index, list("abc")) for _ in range(2))
    Y.iloc[7, 1] = W.iloc[7, 1] = np.nan
    expected = [lsq.ols(X, Y[k], weights=W[k], missing="drop").t for k in Y]
    for weights in (W.iloc[np.roll(range(30), 3), ::-1], W[::-1].to_numpy()):
        close(lsq.ols_many(X, Y[::-1], weights=weights, missing="drop").t, expected)
    close(lsq.ols_many("a + b + c ~ x", X.join(Y), weights=W[::-1]).t, expected)
    for weights, message in [
        (W.T.to_numpy(), "shape"),
        (-W, "row .*column 'a'"),
        (W.mask(W > 0.9), "weights is nan"),
        (W.add_prefix("w"), "columns of weights"),
    ]:
        with pytest.raises(lsq.InputError, match=message):
            lsq.ols_many(X, Y, weights=weights, missing="drop")
    with pytest.raises(ValueError, match="rescale Y"):
        lsq.ols_many(X, Y * 1e200, weights=W, missing="drop")


def test_a_trend_in_a_covariate_and_a_changed_y():
    X, Y = regression(20, 2)[0], regression(20, 50, seed=1)[0] * np.linspace(1, 9, 50)
    Y[3, 5] = np.nan
    many = lsq.ols_many(X, Y)
    close(many.moderate(trend=np.nanmean(Y, axis=0)).t, many.moderate(trend=True).t)
    assert (np.diff(many.moderate(trend=np.arange(50)).prior_sigma2) > 0).all()
    with pytest.raises(ValueError, match="trend"):
        many.moderate(trend=[1, 2])
    many = lsq.ols_many(X, Y)
    Y[:] = Y[::-1].copy()
    for late in (lambda: many.test("x0"), lambda: many.moderate(trend=True)):
        with pytest.raises(lsq.InputError, match="Y was changed"):
            late()
