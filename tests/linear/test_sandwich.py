"""A robust variance that is 0 but for rounding is NaN, and a small real one is kept."""

import numpy as np
import pandas as pd
import pytest

import lsq
from support import each_close


def panel(n_states, offset=0.0):
    random = np.random.default_rng(0)
    n = 60 * n_states
    columns = {"state": np.arange(n) % n_states, "post": random.integers(2, size=n)}
    y = offset + random.standard_normal(n)
    return pd.DataFrame({**columns, "w": random.uniform(1, 9, n), "y": y})


@pytest.mark.parametrize(("terms", "n_states"), [("state * post", 2), ("C(state)", 8)])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_model_that_fits_each_clusters_means_has_no_variances(terms, n_states, weights, offset):
    data = panel(n_states, offset)
    fit = lsq.ols(f"y ~ {terms}", data, weights=weights).robust("cluster", groups="state")
    last = fit.names[-1]
    contrast = fit.contrast({last: 1})
    band = fit.predict_interval(data[:4], kind="confidence")
    for values in (fit.se, fit.p, fit.cov, fit.confint(), band[["se", "lower", "upper"]]):
        assert np.isnan(np.asarray(values)).all()
    assert np.isnan([contrast.se, contrast.p, fit.test([last]).p, fit.overall_test().p]).all()
    assert "cannot estimate" in fit.summary()
    with pytest.raises(ValueError, match="no variance"):
        fit.confidence_region([last])


def test_a_joint_test_is_nan_where_only_a_combination_has_no_variance():
    fit = lsq.ols("y ~ C(state) + w", panel(8)).robust("cluster", groups="state")
    assert fit.test(["w"]).p > 0
    assert np.isnan(fit.test(["w", fit.names[0]]).p)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_a_group_with_no_residuals_has_no_variance_of_its_own(kind):
    data = panel(2)
    data.loc[data.state == 0, "y"] = 0.1 + 0.7 * data.w
    fit = lsq.ols("y ~ state * w", data).robust(kind)
    assert np.isnan(fit.se).tolist() == [True, False, True, False]


def test_a_small_real_variance_is_kept():
    data = panel(2)
    data.loc[data.state == 0, "y"] *= 1e-7
    fit = lsq.ols("y ~ state", data).robust("HC2")
    each_close(fit.se[0], data.y[data.state == 0].sem(), 1e-6)
