import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsq
from support import STORAGES, close, each_close, regression, storable, with_ones


def by_pseudoinverse(A, y, w):
    root = np.sqrt(w)
    inverse = np.linalg.pinv(A * root[:, None])
    params = inverse @ (y * root)
    sigma2 = w @ (y - A @ params) ** 2 / (len(y) - A.shape[1])
    return params, sigma2 * inverse @ inverse.T, np.einsum("ij,ji->i", A * root[:, None], inverse)


@given(
    st.sampled_from([(12, 1), (40, 7), (130, 16), (700, 33), (5000, 26), (900, 410)]),
    st.sampled_from(list(STORAGES)),
    st.booleans(),
    st.booleans(),
)
def test_against_the_definition(shape, storage, intercept, weighted):
    X, y = regression(*shape)
    X, w = storable(X + 1, seed=3), np.linspace(0.2, 3, len(y)) ** weighted
    X[: shape[1]] += np.eye(shape[1])
    fit = lsq.ols(STORAGES[storage](X), y, intercept=intercept, weights=w if weighted else None)
    params, cov, leverage = by_pseudoinverse(with_ones(X) if intercept else X, y, w)
    close(fit.params, params)
    close(fit.cov, cov)
    close(fit.se, np.sqrt(np.diag(cov)))
    close(fit.leverage, leverage)
    close(fit.fitted, fit.intercept + X @ fit.coef)
    close(fit.predict(STORAGES[storage](X)), fit.fitted)


@pytest.mark.parametrize("n", [60, 6000])
@pytest.mark.parametrize(
    ("factor", "offset", "y_factor", "y_offset"),
    [
        (1e-8, 0, 1, 0),
        (1e150, 0, 1, 0),
        (1e-200, 0, 1e-190, 0),
        (1, 0, 1e200, 0),
        (2**20, 1.7e18, 1, 0),
        (1, 1e12, 1, 1e12),
    ],
)
def test_units_and_offsets_change_nothing(n, factor, offset, y_factor, y_offset):
    X, y = (np.round(part * 64) / 64 for part in regression(n, 20))
    plain, moved = lsq.ols(X, y), X.copy()
    moved[:, 1] = X[:, 1] * factor + offset
    fit = lsq.ols(moved, y * y_factor + y_offset)
    assert fit.rank == plain.rank
    close(fit.t[1:], plain.t[1:])
    close(fit.residuals / y_factor, plain.residuals)
    close(fit.leverage, plain.leverage)
    close(fit.r2, plain.r2)
    close(fit.test(["x1", "x7"]).f, plain.test(["x1", "x7"]).f)
    close(fit.robust("HC3").t[1:], plain.robust("HC3").t[1:])
    close(fit.predict_interval(moved).se / y_factor, plain.predict_interval(X).se)
    close(fit.dfbetas().iloc[:, 1:], plain.dfbetas().iloc[:, 1:])


def aliased_designs():
    random = np.random.default_rng(0)
    x, z = random.standard_normal((2, 10_000))
    dummies = np.eye(3)[random.integers(3, size=10_000)]
    start, duration = 1.7e9 + 3600 * random.random(10_000), 60 * random.random(10_000)
    nanoseconds = (1e9 * np.column_stack([start, duration])).astype(np.int64) + 77
    single = np.column_stack([x, z]).astype(np.float32)
    return {
        "ones": (np.column_stack([x, np.ones(10_000), z]), 1),
        "zeros": (np.column_stack([0 * x, x]), 0),
        "shifted": (np.column_stack([x, z, z + 2]), 2),
        "duration": (np.column_stack([start, start + duration, duration, x]), 2),
        "nanoseconds": (np.cumsum(nanoseconds, axis=1) @ [[1, 0, -1], [0, 1, 1]], 2),
        "dummies": (np.column_stack([dummies, x]), 2),
        "float32": (np.column_stack([single, single @ np.float32([0.3, 0.7])]), 2),
    }


@pytest.mark.parametrize("name", aliased_designs())
def test_the_later_column_is_aliased(name):
    X, column = aliased_designs()[name]
    y = np.random.default_rng(1).standard_normal(len(X))
    fit, without = lsq.ols(X, y), lsq.ols(np.delete(X, column, axis=1), y)
    assert fit.aliased == [f"x{column}"]
    assert (fit.rank, fit.df_resid) == (without.rank, without.df_resid)
    close(fit.t, np.insert(without.t, column + 1, np.nan), 1e-8)
    close(fit.leverage, without.leverage, 1e-8)
    close(fit.predict(X), without.fitted, 1e-8)
    assert f"not estimated: x{column}" in str(fit.summary())


def test_what_is_not_estimable_says_so():
    X, y = regression(50, 3)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    fit, reduced = lsq.ols(X, y), lsq.ols(X[:, :3], y)
    close(fit.contrast({"x0": 1, "x3": 1}).se, reduced.se[1])
    close(fit.test(["x2"]).p, reduced.p[3])
    off = X[:3] + 1e-3 * np.eye(3, 4, 3)
    for call in (
        lambda: fit.contrast({"x0": 1}),
        lambda: fit.test(["x3"]),
        lambda: fit.predict(off),
    ):
        with pytest.raises(ValueError, match="not estimable"):
            call()


def test_float32_at_half_a_million_rows():
    X, y = regression(500_000, 4)
    X = (X * [1, 10, 1e-3, 1] + [0, 2000, 0, 0]).astype(np.float32)
    X[:, 3] = X[:, 0] + np.float32(1e-4) * X[:, 3]
    fit = lsq.ols(X, y)
    assert fit.rank == 5
    each_close(fit.t, lsq.ols(X.astype(float), y).t)


def test_no_standard_errors_are_invented():
    X, y = regression(5, 4)
    saturated, perfect = lsq.ols(X, y), lsq.ols(X[:, :2], X[:, :2] @ [0.1, 0.7] + 3)
    assert np.isnan([saturated.se, saturated.p, *saturated.confint().T]).all()
    assert not perfect.se.any()
    assert np.isnan([perfect.t, perfect.p]).all()
    assert np.isnan(lsq.ols(X[:, 0], np.full(5, 0.1)).p).all()
    assert "No residual degrees" in saturated.summary()
    assert "perfect" in perfect.summary()
    for p in (5, 100_000):
        with pytest.raises(ValueError, match=r"lsq\.ridge or lsq\.lasso"):
            lsq.ols(*regression(5, p))


def test_weights():
    X, y = regression(40, 3)
    w = np.arange(40) % 4
    fit, removed = lsq.ols(X, y, weights=w), lsq.ols(X[w > 0], y[w > 0], weights=w[w > 0] * 1e9)
    assert (fit.n_obs, fit.df_resid, fit.n_dropped) == (30, 26, 0)
    close([fit.se, fit.p], [removed.se, removed.p])
    close(fit.loglik, removed.loglik)
    close(fit.params, lsq.ols(np.repeat(X, w, axis=0), np.repeat(y, w)).params)


@pytest.mark.parametrize(
    ("n", "noise"), [(5, 1e-9), (60, 1e-8), (2000, 1), (100_000, 6), (100_000, 1e-3)]
)
def test_tiny_p_values_against_mpmath(n, noise):
    x, e = np.random.default_rng(0).standard_normal((2, n))
    fit = lsq.ols(x, x + noise * e)
    with mpmath.workdps(40):
        t, a = mpmath.mpf(fit.t[1]), mpmath.mpf(n - 2) / 2
        z = 2 * a / (2 * a + t * t)
        tail = z**a * mpmath.hyp2f1(a, 0.5, a + 1, z, maxterms=10**6) / (a * mpmath.beta(a, 0.5))
        close(fit.neg_log10_p[1], float(-mpmath.log10(tail)), 1e-11)


def test_a_fit_never_reads_a_changed_x():
    X, y = regression(60, 3)
    fit, expected = lsq.ols(X, y), lsq.ols(X.copy(), y.copy())
    X[7, 1] += 1
    y[:] = 0
    close(fit.leverage, expected.leverage)
    close(fit.fitted, expected.fitted)
    close(fit.influence(), expected.influence())
    for call in (fit.dfbetas, fit.robust, lambda: lsq.anova(fit, fit)):
        with pytest.raises(ValueError, match="X was changed"):
            call()


def test_a_fit_is_immutable_and_picklable():
    fit = lsq.ols(*regression(30, 2))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        close(each.robust().se, fit.robust().se)
        with pytest.raises(AttributeError):
            each.params = 0
        for array in (each.params, each.se, each.coef, each.leverage):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


@pytest.mark.parametrize(
    ("n", "p", "rank"), [(50, 6, 6), (3000, 40, 40), (50, 9, 4), (8, 90, 8), (8, 90, 3), (5, 2, 0)]
)
def test_leverage_by_numerical_rank(n, p, rank):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.standard_normal((n, rank)))[0]
    X = basis @ random.standard_normal((rank, p)) * np.logspace(-9, 9, p)
    close(lsq.leverage(X), np.square(basis).sum(axis=1), 1e-9)


def test_leverage_of_independent_wide_rows_and_of_a_repeated_one():
    X = regression(40, 90)[0]
    close(lsq.leverage(X), np.ones(40))
    X[1] = X[0]
    close(lsq.leverage(X), np.append([0.5, 0.5], np.ones(38)))
