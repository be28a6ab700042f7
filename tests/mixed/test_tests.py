"""Tests and intervals in mixed models, against lmerTest and brute force."""

import numpy as np
import pytest
from scipy import optimize, stats

import lsq
from support import each_close, oracle, public_data, with_ones

CASES = oracle("lmertest")
NAMES = [f"{case['data']} without {case['without']}" for case in CASES]


def fitted(case, **options):
    data = public_data(case["data"])
    if case["without"]:
        data = data[(1 + np.arange(len(data))) % case["without"] != 0]
    return lsq.lmm(case["formula"], data, **options)


@pytest.mark.parametrize("case", CASES, ids=NAMES)
def test_f_tests_and_contrasts_are_lmertests(case):
    fit = fitted(case)
    for kind, expected in enumerate(case["tests"], start=1):
        table = lsq.anova(fit, type=kind)
        assert list(table.columns) == ["df", "df_den", "f", "p"]
        each_close(table.iloc[:, :3], np.array(expected)[:, :3], 1e-4)
        each_close(np.log(table.p), np.log(np.array(expected)[:, 3]), 1e-3)
    contrast = fit.contrast(np.cos(1 + np.arange(len(fit.params))))
    each_close([contrast.estimate, contrast.se, contrast.df], case["contrast"][:3], 1e-4)
    joint = fit.test(fit.param_names, 1)
    each_close([joint.df_num, joint.df_den, joint.f], case["joint"][:3], 1e-4)


def sleep_criterion(values, data, reml):
    """From the sd of the intercepts and of the slopes, their correlation, and σ."""
    first, second, correlation, sigma = values
    X, Y = with_ones(np.arange(10.0)[:, None]), data.Reaction.to_numpy().reshape(18, 10).T
    covariance = first * second * correlation
    V = X @ [[first**2, covariance], [covariance, second**2]] @ X.T + sigma**2 * np.eye(10)
    information = X.T @ np.linalg.solve(V, X)
    R = Y - X @ np.linalg.solve(information, X.T @ np.linalg.solve(V, Y.mean(axis=1)))[:, None]
    value = 18 * np.linalg.slogdet(V)[1] + (R * np.linalg.solve(V, R)).sum()
    return value + reml * np.linalg.slogdet(information)[1]


@pytest.mark.parametrize("reml", [True, False])
def test_each_end_of_a_profile_interval_is_at_its_level(reml):
    data = lsq.datasets.sleepstudy()
    table = lsq.lmm("Reaction ~ Days + (Days | Subject)", data, reml=reml).variance_confint()
    estimates = table.estimate.to_numpy()
    least = sleep_criterion(estimates, data, reml)
    assert table.estimate.between(table.lower, table.upper, inclusive="neither").all()
    for k, ends in enumerate(table[["lower", "upper"]].to_numpy()):
        for end in ends:
            bounds = [(0, None), (0, None), (-1, 1), (1, None)]
            bounds[k] = end, end
            best = optimize.minimize(
                sleep_criterion, estimates, (data, reml), bounds=bounds, tol=1e-13
            )
            each_close(best.fun - least, stats.chi2.ppf(0.95, 1), 1e-4)


def test_profile_intervals_do_not_depend_on_a_slopes_units():
    data = lsq.datasets.sleepstudy()
    plain = lsq.lmm("Reaction ~ Days + (Days | Subject)", data).variance_confint()
    data["Days"] = 1000 * data.Days + 2e5
    moved = lsq.lmm("Reaction ~ Days + (Days | Subject)", data).variance_confint()
    each_close(1000 * moved.loc["sd(Days | Subject)"], plain.loc["sd(Days | Subject)"], 1e-5)
    each_close(moved.loc["sd(Residual)"], plain.loc["sd(Residual)"], 1e-5)


def test_a_flat_likelihood_has_intervals_that_start_at_zero():
    table = fitted(CASES[4]).variance_confint(level=0.9999)
    assert table.lower.min() == 0
    assert table.estimate.between(table.lower, table.upper).all()


def test_an_aliased_column_has_no_test_of_its_own():
    data = lsq.datasets.sleepstudy().assign(twice=lambda frame: 2 * frame.Days)
    fit = lsq.lmm("Reaction ~ Days + twice + (1 | Subject)", data)
    table = lsq.anova(fit)
    assert table.df.tolist() == [1, 0]
    each_close(table.f.iloc[0], fit.t[1] ** 2)
    with pytest.raises(ValueError, match="not estimable"):
        fit.contrast({"Days": 1})
    with pytest.raises(ValueError, match="type 3"):
        lsq.anova(fit, type=3)


def test_a_prediction_interval_widens_for_an_unseen_group():
    data = lsq.datasets.sleepstudy()
    fit = lsq.lmm("Reaction ~ Days + (1 | Subject)", data)
    new = {"Days": [4.5], "Subject": ["someone else"]}
    table = fit.predict_interval(new, allow_new_groups=True)
    x = np.array([1, 4.5])
    variance = x @ fit.cov @ x + fit.variance_components["Subject"].item() + fit.sigma2
    each_close(table.upper - table.fit, [1.959963984540054 * variance**0.5])
    assert len(fit.plot_residuals().axes) == 3
