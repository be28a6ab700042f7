import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lsq
from support import close, public_data, regression, with_ones


def test_intervals_and_the_ellipsoid_cover_at_their_level():
    random, trials = np.random.default_rng(0), 2000
    X, truth = regression(12, 3, correlation=0.7)[0], np.array([1.0, 2, 0, -1])
    new, c, covered = X[:1] + 1, np.array([0, 1, -1, 2.0]), []
    mean = truth[0] + new[0] @ truth[1:]
    for _ in range(trials):
        fit = lsq.ols(X, with_ones(X) @ truth + 2 * random.standard_normal(12))
        contrast = fit.contrast(c, level=0.9)
        bands = [
            fit.predict_interval(new, kind=k, level=0.9).to_numpy()[0, 2:]
            for k in ("confidence", "prediction")
        ]
        intervals = [
            *fit.confint(level=0.9),
            fit.sigma2_confint(level=0.9),
            (contrast.lower, contrast.upper),
            *bands,
        ]
        values = [*truth, 4, c @ truth, mean, mean + 2 * random.standard_normal()]
        covered.append(
            [low < value < high for (low, high), value in zip(intervals, values, strict=True)]
            + [fit.confidence_region(level=0.9).contains(truth)]
            + [fit.confidence_region(["x1", "x0"], level=0.9).contains(truth[[2, 1]])]
        )
    assert np.abs(np.mean(covered, axis=0) - 0.9).max() < 3.3 * np.sqrt(0.09 / trials)


def test_the_general_f_test():
    X, y = regression(40, 4)
    fit = lsq.ols(X, y)
    C, d = np.array([[1.0, 0, 2, 0, 0], [0, 0, 1, 0, 0], [0, 1, 0, -1, 0]]), np.array([4, 1.5, 0.5])
    miss = C @ fit.params - d
    f = miss @ np.linalg.solve(C @ fit.cov @ C.T, miss) / 3
    for result in (fit.test(C, d), fit.test([*C, C[0] + C[2]], [*d, d[0] + d[2]])):
        close([result.f, result.df_num, result.df_den, result.p], [f, 3, 35, stats.f.sf(f, 3, 35)])
    close(fit.test(["x2", "x3"]).f, lsq.anova(lsq.ols(X[:, :2], y), fit).f[1])
    close(fit.test(fit.names).f, fit.overall_test().f)
    close(fit.robust().test(fit.names).f, fit.robust().overall_test().f)
    close(fit.contrast(pd.Series({"x1": -1, "x0": 1})).t ** 2, fit.test([0, 1, -1, 0, 0]).f)
    with pytest.raises(ValueError, match="contradict"):
        fit.test([C[0], 2 * C[0]], [1, 1])
    with pytest.raises(ValueError, match="'age'"):
        fit.test(["age"])
    with pytest.raises(ValueError, match="5 parameters"):
        fit.contrast([1, -1, 0, 0])


def test_the_region_is_the_set_that_the_f_test_accepts():
    X, y = regression(30, 3, correlation=0.8)
    fit = lsq.ols(X, y)
    region = fit.confidence_region(["x0", "x2"])
    for point in region.boundary(7):
        close(fit.test(["x0", "x2"], point).p, 0.05)
        inside, outside = (region.center + k * (point - region.center) for k in (0.999, 1.001))
        assert region.contains({"x2": inside[1], "x0": inside[0]})
        assert not region.contains(outside)


def test_joint_statements_about_a_timestamp_and_the_intercept():
    x, y = regression(50, 1)
    x = np.round(x * 64) / 64
    plain, moved = lsq.ols(x, y), lsq.ols(x + 2.0**36, y)
    truth = np.array([1 - 2 * 2.0**36, 2])
    close(moved.test(np.eye(2), truth).f, plain.test(np.eye(2), [1, 2]).f, 1e-3)
    assert moved.confidence_region().contains(truth)
    assert not moved.confidence_region().contains(truth + np.array([2, 0]))


def test_deletion_measures_equal_refits():
    X, y = regression(15, 2)
    w = np.linspace(1, 3, 15)
    fit = lsq.ols(X, y, weights=w)
    for i in range(15):
        keep = np.arange(15) != i
        without = lsq.ols(X[keep], y[keep], weights=w[keep])
        scale = fit.se * np.sqrt(without.sigma2 / fit.sigma2)
        close(fit.dfbetas().iloc[i], (fit.params - without.params) / scale)
        close(fit.influence().cooks_d[i], fit.test(np.eye(3), without.params).f)
    close(fit.vif(), [1 / (1 - lsq.ols(X[:, 0], X[:, 1], weights=w).r2)] * 2)


def test_type_three_ignores_the_coding():
    data = public_data("carData::Moore").rename(columns={"partner.status": "s", "fcategory": "f"})
    codings = ["f * s", "C(f, contr.helmert) * C(s, contr.sum)", "C(f, contr.treatment('low')) * s"]
    tables = [lsq.anova(lsq.ols(f"conformity ~ {terms}", data), type=3) for terms in codings]
    close(tables[1:], [tables[0]] * 2)


def test_terms_stay_in_the_written_order():
    data = lsq.datasets.prostate()
    table = lsq.anova(lsq.ols("lpsa ~ lcp + age + C(gleason) + lbph", data))
    assert table.index.tolist() == ["lcp", "age", "C(gleason)", "lbph", "Residuals"]
    close(table.ss["age"], lsq.ols("lpsa ~ lcp", data).rss - lsq.ols("lpsa ~ lcp + age", data).rss)


def test_nesting_is_judged_by_span():
    data = lsq.datasets.prostate()
    large = lsq.ols("lpsa ~ C(gleason) + lcp + age", data)
    for small in ("gleason + I(lcp - age)", "1", "0 + offset(2 * lcp) + age"):
        small = lsq.ols(f"lpsa ~ {small}", data)
        close(lsq.anova(small, large).ss[1], small.rss - large.rss)
        close(lsq.anova(large, small).p[1], lsq.anova(small, large).p[1])
    gapped = [data.assign(lcp=data.lcp.mask(data.index == row)) for row in (3, 4)]
    for message, fits in {
        "not nested": (lsq.ols("lpsa ~ lbph", data), large),
        "not nested,": (lsq.ols("lpsa ~ lcp + offset(lbph)", data), large),
        "different responses": (lsq.ols("lcavol ~ lcp", data), large),
        "different weights": (lsq.ols("lpsa ~ lcp", data, weights="age"), large),
        "different rows .96": (lsq.ols("lpsa ~ lcp", gapped[0]), large),
        "different rows;": [lsq.ols("lpsa ~ lcp", frame) for frame in gapped],
    }.items():
        with pytest.raises(ValueError, match=message):
            lsq.anova(*fits)


def test_a_dropped_row_leaves_weights_and_clusters():
    X, y = regression(60, 2)
    w, g, keep = np.linspace(1, 2, 60), np.arange(60) // 5, np.arange(60) != 7
    fit = lsq.ols(X, np.where(keep, y, np.nan), weights=w, missing="drop").robust(
        "cluster", groups=g
    )
    expected = lsq.ols(X[keep], y[keep], weights=w[keep]).robust("cluster", groups=g[keep])
    close(fit.cov, expected.cov)
    close(fit.p, 2 * stats.t.sf(np.abs(fit.t), 11))
    assert fit.n_dropped == 1
    with pytest.raises(ValueError, match="too few clusters"):
        fit.robust("cluster", groups=g % 2).test(["x0", "x1"])


def test_a_column_named_intercept_is_not_chosen_silently():
    X, y = regression(30, 2)
    fit = lsq.ols(pd.DataFrame(X, columns=["Intercept", "x"]), y)
    close(fit.contrast({"x": 1}).t, fit.t[2])
    with pytest.raises(ValueError, match="two parameters"):
        fit.contrast({"Intercept": 1})
