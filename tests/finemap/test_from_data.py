import pickle

import numpy as np
import pandas as pd
import pytest

import lsq
from finemap.loci import needs_mice, study
from lsq import finemap
from lsq.runtime import routes
from oracles.susie_data import MICE, SIMULATED, locus
from support import STORAGES, close, oracle, regression, with_ones


@pytest.mark.parametrize("name", SIMULATED + [pytest.param(m, marks=needs_mice) for m in MICE])
def test_agrees_with_susier(name):
    expected = oracle("susie")[name]
    found = finemap(*locus(name))
    np.testing.assert_allclose(found.pip, expected["pip"], atol=2e-4)
    assert sorted(map(len, found.credible_sets)) == sorted(map(len, expected["sets"]))
    # Which of several identical columns completes a set is a matter of rounding.
    assert sorted(found.pip[members].sum() for members in found.credible_sets) == pytest.approx(
        sorted(found.pip[members].sum() for members in expected["sets"])
    )
    close(found.coef[expected["top"]], expected["coef"], 1e-3)
    close(found.coef_sd[expected["top"]], expected["sd"], 1e-3)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same(storage):
    G, y, _ = study()
    close(finemap(STORAGES[storage](G.to_numpy()), y).pip, finemap(G, y).pip, 1e-7)


@pytest.mark.parametrize(
    ("shape", "route"),
    [
        ((900, 40), "on a few columns"),
        ((80, 300), "through the data"),
        ((90, 70), "on all correlations"),
    ],
)
def test_every_route_equals_the_fit_to_sufficient_statistics(shape, route):
    X, y = regression(*shape, correlation=0.6)
    C = np.random.default_rng(1).standard_normal((len(y), 2)) + X[:, -2:]
    with routes.recorded() as taken:
        found = finemap(X, y, covariates=C)
    assert f"fine-mapping {route}" in taken
    XY = np.column_stack([X, y])
    R = np.corrcoef((XY - with_ones(C) @ np.linalg.lstsq(with_ones(C), XY)[0]).T)
    n, r = len(y) - 2, R[-1, :-1]
    hits = {"id": found.names, "beta": r, "se": np.sqrt((1 - r**2) / (n - 2)), "p": 0 * r + 1}
    close(found.pip, finemap(hits, ld=R[:-1, :-1], n=n, check_ld=False).pip, 1e-7)


def test_weights_are_a_change_of_rows_and_covariates_are_refitted():
    X, y = regression(120, 30, correlation=0.5)
    random = np.random.default_rng(0)
    C, w = random.standard_normal((120, 2)) + 5, random.uniform(0.5, 2, 120)
    y = y + C[:, 0]
    found = finemap(X, y, covariates=C, weights=w)
    close(found.residuals, lsq.ols(C, y - X @ found.coef, weights=w).residuals)
    close(found.predict(X, covariates=C), found.fitted)
    close(found.intercept, lsq.ols(C, y - X @ found.coef, weights=w).intercept)
    own = [lsq.ols(np.column_stack([C, x]), y, weights=w).neg_log10_p[-1] for x in X.T]
    close(found.table().neg_log10_p, own)
    # A rotation of the weighted rows that takes √w to a constant leaves an unweighted problem.
    u = np.sqrt(w / w.sum()) - 120**-0.5
    H = (np.eye(120) - 2 * np.outer(u, u) / (u @ u)) * np.sqrt(w)
    close(finemap(H @ X, H @ y, covariates=H @ C).coef, found.coef, 1e-7)


def test_units_and_offsets_do_not_matter():
    X, y = regression(200, 20, correlation=0.8)
    scale = 10.0 ** np.linspace(-100, 100, 20)
    found, moved = finemap(X, y), finemap((X + 1e6) * scale, 1e-9 * y + 1e-3)
    close(moved.pip, found.pip, 1e-6)
    close(moved.coef * scale * 1e9, found.coef, 1e-6)


def test_constant_collinear_and_repeated_columns():
    X, y = regression(300, 6)
    C = np.random.default_rng(1).standard_normal(300)
    found = finemap(np.column_stack([X, X[:, 0], np.full(300, 0.1), 3 * C + 1]), y, covariates=C)
    close(found.pip[[0, 6, 7, 8]], [0.5, 0.5, 0, 0], 1e-6)
    assert {0, 6} in map(set, found.credible_sets)
    assert "2 constant or collinear" in found.summary()


def test_an_exact_fit_and_pure_noise():
    X, _ = regression(100, 200)
    exact = finemap(X, 3 * X[:, 7] - X[:, 9])
    assert [list(members) for members in exact.credible_sets] == [[7], [9]]
    close(exact.coef[[7, 9]], [3, -1], 1e-6)
    noise = finemap(X, np.random.default_rng(5).standard_normal(100))
    assert noise.credible_sets == [] and noise.set_table().empty
    assert "No 95% credible set" in noise.summary()
    assert len(noise.plot().axes) == 2


def test_missing_calls_stand_at_the_mean_of_the_samples_with_a_trait():
    G, y, _ = study(missing=0.05)
    y[:50] = np.nan
    calls = G.to_numpy()[50:]
    found = finemap(G, y)
    close(
        found.pip, finemap(np.where(np.isnan(calls), np.nanmean(calls, 0), calls), y[50:]).pip, 1e-7
    )
    close(found.predict(G)[50:], found.fitted)
    assert "50 dropped" in found.summary()


def test_a_formula_and_the_result():
    X, y = regression(200, 8)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(y=y)
    found = pickle.loads(pickle.dumps(finemap("y ~ .", data=frame, max_effects=2)))
    close(found.pip, finemap(X, y, max_effects=2).pip)
    assert found.param_names[:2] == ["Intercept", "a"]
    assert "raise max_effects" in found.summary()
    assert found.table().credible_set.tolist() == [2, 1, 0, 0, 0, 0, 0, 0]
    assert [text.get_text() for text in found.plot().legends[0].texts] == ["1: b", "2: a"]
    with pytest.raises(ValueError, match="read-only"):
        found.pip[0] = 0


def test_the_thread_count_changes_no_bit():
    X, y = regression(300, 3000, correlation=0.3)
    with lsq.threads(1):
        alone = finemap(X, y).pip
    with lsq.threads(5):
        assert np.array_equal(finemap(X, y).pip, alone)


def test_bad_input():
    X, y = regression(30, 4)
    gap = np.where(X[3, 2] == X, np.nan, X)
    for arguments, options, error, message in [
        ((X, 0 * y), {}, lsq.InputError, "y is constant"),
        ((0 * X, y), {}, lsq.InputError, "no variant that varies"),
        ((X[:2], y[:2]), {}, lsq.InputError, "too few"),
        ((gap, y), {}, lsq.InputError, "row 3"),
        ((X, y), {"level": 95}, ValueError, "level"),
        ((X, y), {"max_effects": 0}, ValueError, "max_effects"),
        ((X, y), {"tol": 0}, ValueError, "tol"),
        ((X,), {}, TypeError, "ld="),
        ((X, y), {"ld": np.eye(4)}, TypeError, "scan"),
    ]:
        with pytest.raises(error, match=message):
            finemap(*arguments, **options)
