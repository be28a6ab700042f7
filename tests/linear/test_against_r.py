"""Agreement with R; tests/oracles/lm.R made the answers."""

import numpy as np
import pytest

import lsq
from support import close, each_close, oracle, public_data


def same(actual, expected):
    """To 1e-8 in each entry, or to rounding where the true value is 0."""
    expected = np.asarray(expected, float)
    tiny = 1e-12 * np.nanmax(np.abs(expected))
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=1e-8, atol=tiny)


@pytest.fixture(scope="module", params=oracle("lm"), ids=lambda model: model["data"])
def case(request):
    r, data = request.param, public_data(request.param["data"])
    weights = None if r["weights"] is None else data[r["weights"]]
    return lsq.ols(r["formula"], data, weights=weights), r, data


def test_coefficients_and_fit(case):
    fit, r, _ = case
    same(fit.params, r["params"])
    same(fit.confint(), r["confint"])
    same(fit.table().dropna(), r["table"])
    each_close(fit.p[~np.isnan(fit.params)], np.array(r["table"])[:, 3], 1e-8)
    same([fit.n_obs, fit.df_resid, fit.sigma2, fit.loglik, fit.aic, fit.bic], r["scalars"])
    same([fit.r2, fit.adj_r2, fit.overall_test().f], r["fit"])


def test_influence(case):
    fit, r, _ = case
    usable = fit.leverage[r["rows"]] < 1 - 1e-9
    rows = np.array(r["rows"])[usable]
    same(fit.influence().iloc[rows], np.array(r["influence"], float)[usable])
    same(fit.dfbetas().iloc[rows, ~np.isnan(fit.params)], np.array(r["dfbetas"], float)[usable])


def test_prediction(case):
    fit, r, data = case
    new = data.iloc[fit.rows[r["rows"]]]
    table = fit.predict_interval(new, weights=None if r["weights"] is None else new[r["weights"]])
    same(table[["fit", "lower", "upper", "se"]], r["prediction"])


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_analysis_of_variance(case, kind):
    fit, r, _ = case
    expected = r["anova"][kind - 1]
    if expected is None:
        with pytest.raises(ValueError, match="aliased"):
            lsq.anova(fit, type=kind)
        return
    table, expected = lsq.anova(fit, type=kind), np.array(expected, float)
    same(table[table.df > 0], expected[expected[:, 0] > 0])


def test_sandwich_and_inflation(case):
    fit, r, data = case
    estimable = ~np.isnan(fit.params)
    for kind, expected in r["robust"].items():
        se = fit.robust(kind, groups=data[r["cluster"]] if kind == "cluster" else None).se
        if fit.leverage.max() > 1 - 1e-9 and kind in ("HC2", "HC3"):
            assert np.isnan(se[estimable]).any()
        else:
            same(se[estimable], expected)
    if r["gvif"] is not None:
        close(fit.gvif().gvif, r["gvif"], 1e-8)
