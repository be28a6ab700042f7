"""Every model gives the same answer under changes that should not matter."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lsq
from support import STORAGES, close, regression, run_python, storable


def with_formula(model, terms):
    def fit(X, y, groups, **options):
        columns = pd.DataFrame(
            X.toarray() if hasattr(X, "toarray") else np.asarray(X, float), columns=list("abcd")
        )
        return model(f"y ~ {terms}", columns.assign(y=y, g=groups), **options)

    return fit


def same_group(groups):
    return (groups[:, None] == groups) * 1.0


# Each takes (X, y, groups). λ is fixed where repeating rows would change its estimate.
MODELS = {
    "ols": lambda X, y, g, **o: lsq.ols(X, y, **o),
    "ridge": lambda X, y, g, **o: lsq.ridge(X, y, 7.0, **o),
    "elastic net": lambda X, y, g, **o: lsq.lasso(X, y, 9.0, l1_ratio=0.7, **o),
    "lasso": lambda X, y, g, **o: lsq.lasso(X, y, 9.0, **o),
    "ridge_path": lambda X, y, g, **o: lsq.ridge_path(X, y, **o).at(7.0),
    "lasso_path": lambda X, y, g, **o: lsq.lasso_path(X, y, **o).at(9.0),
    "spline": with_formula(lambda *a, **o: lsq.spline(*a, knots=4, lam=2, **o), "a"),
    "ridge_cv": lambda X, y, g, **o: lsq.ridge_cv(X, y, [1, 10, 100], folds=g, **o).fit,
    "lasso_cv": lambda X, y, g, **o: lsq.lasso_cv(X, y, n_lams=10, folds=g, **o).fit,
    "penalized": lambda X, y, g, **o: lsq.penalized(X, y, penalty=[0, 1, 2, 3], lam=5, **o),
    "blup": lambda X, y, g, **o: lsq.blup(X, y, Z=np.eye(6)[g], G=0.5, **o),
    "gam": with_formula(lambda *a, **o: lsq.gam(*a, lam=2, **o), "s(a) + b + c + d"),
    "lmm": with_formula(lsq.lmm, "a + b + c + d + (a | g)"),
    "kinship": lambda X, y, g, **o: lsq.lmm(X, y, kinship=same_group(g), **o),
}
ESTIMATES_VARIANCES = ("lmm", "kinship")


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(list(STORAGES)))
def test_invariances(name, seed, storage):
    model, random, (X, y) = MODELS[name], np.random.default_rng(seed), regression(90, 4, seed)
    X, groups = storable(X[:, ::-1], seed)[:, ::-1], np.arange(90) % 6
    y, tolerance = y + np.sin(groups), 1e-5 if name in ESTIMATES_VARIANCES else 1e-9
    fit, order, counts = model(X, y, groups), random.permutation(90), random.integers(1, 4, 90)

    close(model(X * [2.0**-40, 1, 1, 1], y, groups).fitted, fit.fitted, tolerance)
    close(model(X + 2.0**20, y + 1e3, groups).residuals, fit.residuals, tolerance)
    close(model(X[order], y[order], groups[order]).fitted, fit.fitted[order], tolerance)
    close(model(STORAGES[storage](X), y, groups).params, fit.params, tolerance)
    with lsq.threads(5):
        assert model(X, y, groups).params.tobytes() == fit.params.tobytes()
    close(pickle.loads(pickle.dumps(fit)).table(), fit.table())
    if name not in ESTIMATES_VARIANCES:
        repeated = model(*(np.repeat(values, counts, axis=0) for values in (X, y, groups)))
        close(
            np.repeat(model(X, y, groups, weights=counts).fitted, counts),
            repeated.fitted,
            tolerance,
        )


# Results that are not fits. Each gives numbers that have no units.
OTHERS = {
    "ols_many": lambda X, y: lsq.ols_many(X, np.column_stack([y, -y])).t[:, 1:],
    "scan": lambda X, y: lsq.scan(X, y).t,
    "bayes": lambda X, y: ((posterior := lsq.bayes(X, y)).mean / posterior.sd)[1:],
    "Accumulator": lambda X, y: lsq.ols(lsq.Accumulator().add(X, y).add(X, y)).t[1:],
    "standardize": lambda X, y: np.sort(lsq.standardize(X)[0], axis=0),
}


@pytest.mark.parametrize("name", OTHERS)
@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(list(STORAGES)))
def test_invariances_of_other_results(name, seed, storage):
    result, (X, y) = OTHERS[name], regression(90, 4, seed)
    X, order = storable(X[:, ::-1], seed)[:, ::-1], np.random.default_rng(seed).permutation(90)
    expected = result(X, y)
    close(result(X * [2.0**-40, 1e9, 1, 1], 1e-7 * y), expected, 1e-7)
    close(result(X + 2.0**20, y + 1e3), expected, 1e-7)
    close(result(X[order], y[order]), expected, 1e-7)
    close(result(STORAGES[storage](X), y), expected, 1e-7)
    with lsq.threads(5):
        assert np.array_equal(result(X, y), expected)


@pytest.mark.parametrize("name", ["ols", "gam", "lmm"])
@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [*"ab g~+-*/:^()|,`'.=[]01", "s(", "C(", "I(", "offset(", "||", "k=4", "(1|g)", "s(a)"]
        ),
        max_size=9,
    )
)
def test_fuzzed_formulas_fit_or_raise_a_clear_error(name, pieces):
    X, y = regression(40, 2)
    data = {"a": X[:, 0], "b": X[:, 1], "g": np.arange(40) % 4, "y": y}
    start = {"ols": "a", "gam": "s(b)", "lmm": "(1 | g)"}[name]
    try:
        fit = getattr(lsq, name)(f"y ~ {start} + {''.join(pieces)}", data)
    except (ValueError, TypeError) as error:
        assert len(str(error)) > 15
    else:
        close(fit.predict(data), fit.fitted, 1e-7)


def test_under_a_memory_cap_large_requests_are_refused():
    output = run_python("""
        import resource, numpy as np, pandas as pd, lsq
        from scipy import sparse
        n = 40_000
        random = np.random.default_rng(0)
        X, y = sparse.random_array((n + 9, n), density=1e-4, rng=random), random.random(n + 9)
        G = lsq.datasets.simulate_genotypes(n, 100)
        table = pd.DataFrame({"y": y, "a": np.arange(n + 9) // 2})
        posterior = lsq.bayes(random.random((20, n)), y[:20])
        lsq.ridge_path(X.tocsr()[:50], y[:50]), lsq.ols("y ~ a", table), lsq.pca(G[:50], 1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2 * 10**9,) * 2)
        for call in (
            lambda: lsq.ols(X, y),
            lambda: lsq.ridge_path(X, y),
            lambda: lsq.penalized(X, y, penalty=1),
            lambda: lsq.ols("y ~ C(a)", table).cov,
            lambda: lsq.kinship(G),
            lambda: lsq.scan(G, y[:n], loco=True),
            lambda: lsq.datasets.simulate_genotypes(10**6, 10**6),
            lambda: lsq.Accumulator().add(X, y),
            lambda: lsq.standardize(X),
            lambda: lsq.leverage(X),
            lambda: lsq.ols_many(X, X),
            lambda: lsq.blup(None, y, Z=X, G=1),
            lambda: lsq.lmm(None, y, kinship=sparse.eye_array(n + 9)),
            lambda: lsq.lstsq(np.broadcast_to(1.0, (n, n)), y[:n]),
            lambda: posterior.cov,
            lambda: posterior.sample(10**6),
        ):
            try:
                call()
            except MemoryError as error:
                print("GB" in str(error) or "GiB" in str(error))
    """)
    assert output.split() == ["True"] * 16


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("unit", [1e-170, 1e-45, 1e45, 1e170])
def test_a_response_of_extreme_size_is_right_or_refused(name, unit):
    (X, y), groups = regression(90, 4), np.arange(90) % 6
    y = y + np.sin(groups)
    if name != "ols" and not 1e-50 < unit < 1e50:
        with pytest.raises(ValueError, match="rescale y"):
            MODELS[name](X, y * unit, groups)
    elif name not in ("elastic net", "lasso", "lasso_path"):  # whose λ has the units of y
        fit = MODELS[name](X, y * unit, groups)
        close(fit.fitted / unit, MODELS[name](X, y, groups).fitted, 1e-5)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lsq.ols, {}),
        (lsq.ols_many, {}),
        (lsq.ridge, {"lam": 1}),
        (lsq.ridge_path, {}),
        (lsq.ridge_cv, {}),
        (lsq.lasso, {"lam": 1}),
        (lsq.lasso_path, {}),
        (lsq.lasso_cv, {}),
        (lsq.bayes, {}),
        (lsq.spline, {}),
        (lsq.penalized, {"penalty": 1}),
        (lsq.lmm, {"kinship": same_group(np.arange(40) % 5)}),
        (lsq.blup, {"Z": np.eye(5)[np.arange(40) % 5], "G": 1}),
    ],
)
def test_a_formula_takes_its_frame_by_name(model, options):
    X, y = regression(40, 1)
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    by_name = model("y ~ x", data=frame, **options).table()
    pd.testing.assert_frame_equal(by_name, model("y ~ x", frame, **options).table())
    with pytest.raises(TypeError, match="data= goes with a formula"):
        model(X, y, data=frame, **options)
