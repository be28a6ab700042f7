import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, stats

import lsq
from lsq.linalg.bsplines import SplineBasis
from lsq.results.quadratic.smooth_tests import fractional_rank_tail
from oracles import mgcv_data
from support import close, each_close, oracle, public_data, search_seeds


def curve(n=120, seed=0):
    random = np.random.default_rng(seed)
    z = random.uniform(1, 5, n)
    return z, np.sin(2 * z) + 0.3 * random.standard_normal(n)


def assert_same_p(ours, mgcv):
    """mgcv rounds the residual df, and its tail probabilities have an absolute error of 2e-5."""
    np.testing.assert_allclose(ours, mgcv, rtol=0.01, atol=2e-5)


@pytest.mark.parametrize("r", oracle("mgcv"), ids=lambda r: f"{r['formula']} {r['method']}")
def test_against_mgcv(r):
    data = public_data(r["data"])
    if r["method"] == "REML":
        fit = lsq.gam(r["formula"], data, weights=r["weights"])
    else:
        fit = lsq.spline("accel ~ times", data, lam="gcv")
    band = fit.predict_interval(data.iloc[fit.rows[r["rows"]]], kind="confidence")
    close(band["fit"], np.array(r["prediction"])[:, 0], 1e-4)
    each_close([*band.se, fit.sigma2], [*np.array(r["prediction"])[:, 1], r["sigma2"]], 1e-3)
    smooths = np.array(r["smooths"])
    each_close(fit.smooths[["edf", "ref_df"]], smooths[:, :2], 1e-3)
    each_close(fit.smooths.f, smooths[:, 2], 0.15)  # mgcv reports one of the two signs' F
    assert_same_p(fit.smooths.p, smooths[:, 3])
    if r["method"] == "REML" and r["linear"]:
        each_close(fit.table().iloc[: len(r["linear"]), :3], np.array(r["linear"])[:, :3], 1e-3)


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(mgcv_data.COUNT, 12))
def test_smooth_tests_of_generated_models_agree_with_mgcv(seed):
    formula, data = mgcv_data.generated(seed)
    smooths = lsq.gam(formula, data, weights="w").smooths
    expected = np.array(oracle("mgcv_search")[seed])
    each_close(smooths[["edf", "ref_df"]], expected[:, :2], 2e-3)
    assert_same_p(smooths.p, expected[:, 3])


@pytest.mark.parametrize("change", [np.negative, lambda year: year - 2006, lambda year: 1e6 - year])
def test_a_smooths_test_ignores_the_sign_and_origin_of_its_variable(change):
    wage = public_data("ISLR::Wage")
    formula = "wage ~ s(year, k=5) + s(age) + education"
    smooths = lsq.gam(formula, wage).smooths
    changed = lsq.gam(formula, wage.assign(year=change(wage.year))).smooths
    assert round(smooths.p.iloc[0], 5) == 0.00053
    each_close(changed[["edf", "f", "p"]], smooths[["edf", "f", "p"]], 1e-4)


@pytest.mark.parametrize("rank", [1.001, 1.5, 2.3, 7.9, 40.5])
@pytest.mark.parametrize("f", [0.05, 1, 2.5])
def test_the_tail_at_a_fractional_rank_is_imhofs_integral(rank, f):
    part, df = rank % 1, 30
    mixing = np.sqrt(part * (1 - part) / 2)
    weights = np.array([1, *np.linalg.eigvalsh([[1, mixing], [mixing, part]]), -f * rank / df])
    counts = np.array([int(rank) - 1, 1, 1, df])

    def integrand(u):
        size = np.exp(-counts @ np.log1p((weights * u) ** 2) / 4)
        return np.sin(counts @ np.arctan(weights * u) / 2) * size / u

    expected = 0.5 + integrate.quad(integrand, 0, np.inf, limit=500)[0] / np.pi
    each_close(fractional_rank_tail(f * rank, rank, df), expected, 1e-4)


def test_the_tail_near_a_whole_rank_keeps_the_digits_of_a_small_p():
    for rank in (1, 2, 5):
        expected = stats.f.sf(200 / rank, rank, 1000)
        each_close(fractional_rank_tail(200, rank + 1e-9, 1000), expected, 1e-4)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_the_truncated_basis_is_its_closed_form_and_its_mixed_model(degree):
    (z, y), knots = curve(), np.array([1.5, 2, 3.1, 3.3, 4.5])
    powers = z[:, None] ** np.arange(1, degree + 1)
    truncated = (z[:, None] > knots) * (z[:, None] - knots) ** degree
    options = {"basis": "truncated", "degree": degree, "knots": knots}
    fit, mixed = lsq.spline(z, y, lam=0.2, **options), lsq.blup(powers, y, Z=truncated, G=5, R=1)
    close(fit.params, np.append(mixed.params, mixed.random_effects), 1e-8)
    close(fit.posterior(sigma2=1).cov, mixed.posterior().cov, 1e-8)
    close(fit.predict(z), mixed.fitted)
    by_reml, estimated = (
        lsq.spline(z, y, **options),
        lsq.lmm(powers, y, kinship=truncated @ truncated.T),
    )
    each_close(by_reml.lam, estimated.sigma2 / estimated.genetic_variance, 1e-4)
    polynomial = lsq.spline(z, y, lam=1e20, **options)
    close(polynomial.params, [*lsq.ols(powers, y).params, *[0] * 5], 1e-9)
    close(polynomial.edf, degree + 1)
    close(
        lsq.spline(z, y, degree=degree, knots=knots, lam=0).fitted,
        lsq.spline(z, y, lam=0, **options).fitted,
    )


def test_the_truncated_basis_is_stable_far_from_zero():
    z, y = curve(2000)
    near, far = (
        lsq.spline(z + offset, y, basis="truncated", degree=5, knots=40) for offset in (0, 1e6)
    )
    close(far.fitted, near.fitted, 1e-6)
    assert np.abs(near.fitted - np.sin(2 * z)).max() < 0.15


@pytest.mark.parametrize("knots", [12, [1.2, 1.3, 3, 4.9]])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_p_spline_tends_to_a_line_and_extrapolates_as_one(knots, degree):
    z, y = curve()
    close(lsq.spline(z, y, knots=knots, degree=degree, lam=1e18).fitted, lsq.ols(z, y).fitted, 1e-9)
    fit = pickle.loads(pickle.dumps(lsq.spline(z, y, knots=knots, degree=degree)))
    for end, side in ((z.min(), -1), (z.max(), 1)):
        points = end + side * (np.ptp(z) / 1000 + np.array([-1e-7, 0, 1, 30]))
        close(
            *np.broadcast_arrays(
                slopes := np.diff(fit.predict(points)) / np.diff(points), slopes[0]
            ),
            1e-4,
        )


@pytest.mark.parametrize("distinct", [2, 3, 4, 7])
def test_few_distinct_values_give_a_smaller_basis(distinct):
    z, y = np.arange(120) % distinct, curve()[1]
    for fit in (lsq.spline(z, y, lam=0), lsq.gam("y ~ s(z)", {"y": y, "z": z}, lam=0)):
        assert len(fit.params) == distinct
        close(fit.fitted, pd.Series(y).groupby(z).transform("mean"))
    assert lsq.spline(z, y, basis="truncated").edf <= distinct + 1e-9


def test_a_smooth_of_noise_holds_its_level():
    random, p = np.random.default_rng(0), []
    for _ in range(1000):
        a, b, e = random.random(100), random.random(100), random.standard_normal(100)
        p.append(
            lsq.gam("y ~ s(a) + s(b)", {"a": a, "b": b, "y": np.sin(6 * a) + 0.5 * e}).smooths.p
        )
    rejected = np.mean(np.array(p) < 0.05, axis=0)
    assert rejected[0] == 1
    assert abs(rejected[1] - 0.05) < 2.5 * np.sqrt(0.05 * 0.95 / 1000)


def test_terms_add_up_and_ignore_units():
    (a, y), b = curve(300), curve(300, 1)[0]
    data = pd.DataFrame({"a": a, "b": b + a, "y": y + b**2, "g": np.arange(300) % 3})
    fit = lsq.gam("y ~ s(a) + s(b, k=14) + g", data)
    terms = [fit.smooth_interval(f"s({name})", data[name])["fit"] for name in "ab"]
    close(fit.intercept + fit.coef[0] * data.g + sum(terms), fit.fitted)
    assert np.abs(np.mean(terms, axis=1)).max() < 1e-10
    close(fit.edf, 2 + fit.smooths.edf.sum())
    close(lsq.gam("y ~ s(a) + s(b, k=14) + g", data, lam=fit.lam).params, fit.params)
    moved = lsq.gam(
        "y ~ s(a) + s(b, k=14) + g + b", data.assign(a=a * 1e9 + 1e12, y=data.y * 1e-7 + 1)
    )
    close(moved.residuals * 1e7, fit.residuals, 1e-4)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("a", "at least one s"),
        ("s(a, b)", "one variable"),
        ("s(a):b", "term of its own"),
        ("s(a, k=2)", "at least 3"),
        ("s(I(0 * a))", "constant"),
    ],
)
def test_bad_smooths(terms, message):
    with pytest.raises(ValueError, match=message):
        lsq.gam(f"y ~ {terms}", dict(zip("aby", [*curve(), curve()[1]], strict=True)))


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_exactly_linear_data_get_a_line(method, offset):
    for seed in range(5):
        z = curve(seed=seed)[0]
        close(lsq.spline(z, offset + 0.7 * z, lam=method).edf, 2, 1e-6)


def test_a_gam_has_the_tests_and_intervals_of_ols_when_its_smooth_is_a_line():
    z, y = curve()
    data = {"z": z, "y": y, "x": np.cos(np.arange(120))}
    gam, ols = lsq.gam("y ~ x + s(z)", data, lam=1e14), lsq.ols("y ~ x + z", data)
    close(gam.confint()[1], ols.confint()[1], 1e-6)
    close(gam.neg_log10_p[1], ols.neg_log10_p[1], 1e-6)


@pytest.mark.parametrize("degree", range(6))
def test_basis_is_scipys_inside_the_range_and_its_tangent_outside(degree):
    random = np.random.default_rng(degree)
    basis = SplineBasis(np.cumsum(random.uniform(0.1, 2, 7)), degree)
    low, high = basis.breaks[[0, -1]]
    z = np.append(basis.breaks, random.uniform(low - 3, high + 3, 5000))
    inside = np.clip(z, low, np.nextafter(high, 0))
    functions = interpolate.BSpline(basis._knots, np.eye(basis.size), degree)
    expected = functions(inside) + (z - inside)[:, None] * functions(inside, nu=1)
    np.testing.assert_allclose(basis.matrix(z).toarray(), expected, atol=1e-12)
    assert basis.matrix(z[:0]).shape == (0, basis.size)
