"""`lmm` finds the global optimum, and refuses variances that have none."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import lsq
from lsq import InputError
from lsq.runtime import routes
from support import close, public_data, search_seeds, with_ones

# Each random part, and its terms as (grouping, columns).
RANDOM_PARTS = {
    "(x || a)": [("a", ["one"]), ("a", ["x"])],
    "(x | a)": [("a", ["one", "x"])],
    "(1 | a)": [("a", ["one"])],
    "(x || a) + (1 | b)": [("a", ["one"]), ("a", ["x"]), ("b", ["one"])],
    "(1 | a) + (1 | b)": [("a", ["one"]), ("b", ["one"])],
    "(x | a) + (1 | b)": [("a", ["one", "x"]), ("b", ["one"])],
    "(1 | a) + (0 + x | b)": [("a", ["one"]), ("b", ["x"])],
    "(x + w || a)": [("a", ["one"]), ("a", ["x"]), ("a", ["w"])],
    "(1 | a/b)": [("a", ["one"]), ("ab", ["one"])],
    "(x + w | a)": [("a", ["one", "x", "w"])],
}


class DenseCriterion:
    """−2 log L from the n × n covariance matrix, in the entries of each term's square root."""

    def __init__(self, data, terms, reml):
        self.X, self.y, self.reml = with_ones(data.x - data.x.mean()), data.y.to_numpy(), reml
        self.same = [data[g].to_numpy()[:, None] == data[g].to_numpy() for g, _ in terms]
        self.columns = [np.linalg.qr(data[c].to_numpy())[0] * len(data) ** 0.5 for _, c in terms]
        self.sizes = [len(columns) ** 2 for _, columns in terms]

    def __call__(self, entries):
        (n, p), X, y = self.X.shape, self.X, self.y
        parts = zip(self.columns, np.split(entries, np.cumsum(self.sizes)[:-1]), strict=True)
        roots = [C @ part.reshape(C.shape[1], -1) for C, part in parts]
        V = np.eye(n) + sum(s * (A @ A.T) for s, A in zip(self.same, roots, strict=True))
        inverse = np.linalg.inv(V)
        information = X.T @ inverse @ X
        P = inverse - inverse @ X @ np.linalg.solve(information, X.T @ inverse)
        df, rss = n - p * self.reml, y @ P @ y
        value = np.linalg.slogdet(V)[1] + df * (1 + np.log(2 * np.pi * rss / df))
        value += np.linalg.slogdet(information)[1] * self.reml
        by_v = (P if self.reml else inverse) - df / rss * np.outer(P @ y, P @ y)
        terms = zip(self.columns, self.same, roots, strict=True)
        return value, np.concatenate([2 * (C.T @ (s * by_v) @ A).ravel() for C, s, A in terms])

    def lowest(self, random, starts=16):
        def in_asinh(point):  # linear near 0 and logarithmic far from it
            value, gradient = self(np.sinh(point))
            return value, gradient * np.cosh(point)

        def descend():
            sizes = np.repeat(10 ** random.uniform(-1.5, 2.3, len(self.sizes)), self.sizes)
            start = np.arcsinh(sizes * random.standard_normal(len(sizes)))
            bounds = [(-8, 8)] * len(start)
            return optimize.minimize(in_asinh, start, jac=True, bounds=bounds, tol=1e-11).fun

        return min(descend() for _ in range(starts))


def growth_data(random):
    """Unbalanced groups that diverge from a common start, often far from x = 0."""
    sizes = random.choice([1, 2, 4, 7, 12], random.integers(6, 13))
    sizes[:4] = 6
    a = np.repeat(np.arange(len(sizes)), sizes)
    n = len(a)
    b, t, w = random.integers(5, size=n), random.uniform(0, 4, n), random.standard_normal(n) + 1
    sd = random.choice([0, 0.3, 1, 5], 5)
    effects = sd[:, None] * random.standard_t(4, (5, 12))
    y = t + effects[0, a] + t * effects[1, a] + effects[2, b] + t * effects[3, b] / 3
    y += w * effects[4, a] / 3 + random.standard_normal(n)
    x = t + random.choice([0, 3, 10, 40])
    return pd.DataFrame({"y": y, "x": x, "w": w, "a": a, "b": b, "ab": 5 * a + b, "one": 1.0})


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(200, 10))
def test_no_start_of_a_dense_criterion_finds_a_lower_optimum(seed):
    random = np.random.default_rng(seed)
    part, terms = list(RANDOM_PARTS.items())[seed % len(RANDOM_PARTS)]
    data, reml = growth_data(random), bool(random.random() < 0.7)
    fit = lsq.lmm(f"y ~ x + {part}", data, reml=reml)
    lowest = DenseCriterion(data, terms, reml).lowest(random)
    assert lowest - 1e-2 < -2 * fit.loglik < lowest + 1e-5


def test_chick_weights_with_an_uncentred_slope():
    data = public_data("datasets::ChickWeight").assign(a=lambda d: d.Time + 40)
    fit = lsq.lmm("weight ~ a + (a || Chick)", data)
    assert (round(-2 * fit.loglik, 1), round(fit.se[1], 3)) == (5136.5, 0.520)  # as lme4


def test_a_large_model_restarts_only_if_its_terms_compete():
    chicks = public_data("datasets::ChickWeight").assign(a=lambda d: d.Time + 40)
    data = pd.concat([chicks.assign(Chick=chicks.Chick + 50 * k) for k in range(200)])
    with routes.recorded() as taken:
        fit = lsq.lmm("weight ~ a + (a || Chick)", data, reml=False)
        lsq.lmm("weight ~ a + (a | Chick)", data)
    mixed = [route for route in taken if not route.startswith("ols")]
    assert mixed == ["sparse Cholesky, restarted", "sparse Cholesky"]
    close(fit.loglik, 200 * lsq.lmm("weight ~ a + (a || Chick)", chicks, reml=False).loglik, 1e-9)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ C(tank) + (1 | tank)", r"\(1 \| tank\) cannot be estimated: the fixed effects"),
        ("y ~ C(tank) + (x | tank)", "cannot be estimated"),
        ("y ~ x + x:C(tank) + (0 + x | tank) + (1 | pair)", r"\(0 \+ x \| tank\) cannot be"),
        ("y ~ (1 | tank) + (1 | renamed)", r"cannot be told from \(1 \| renamed\)"),
        ("y ~ (side | pair)", "cannot be told from the residuals"),
        ("y ~ (treated | tank)", "vary too little"),
    ],
)
def test_variances_that_cannot_be_estimated(formula, message, reml):
    random, row = np.random.default_rng(0), np.arange(60)
    data = {"tank": row // 10, "renamed": 7 - row // 10, "pair": row // 2, "side": row % 2}
    data |= {"treated": row // 30, "x": 1e6 + random.random(60), "y": random.standard_normal(60)}
    with pytest.raises(InputError, match=message):
        lsq.lmm(formula, data, reml=reml, weights=np.full(60, 3.0))


def test_more_effects_than_rows_can_be_estimated():
    random = np.random.default_rng(0)
    a = np.append(np.arange(60), np.repeat(np.arange(60, 75), 5))
    x, effects = random.standard_normal(135), random.standard_normal((2, 75))
    y = effects[0, a] + x * effects[1, a] + random.standard_normal(135)
    data = pd.DataFrame({"y": y, "x": x, "a": a, "one": 1.0})
    lowest = DenseCriterion(data, RANDOM_PARTS["(x | a)"], True).lowest(random, 3)
    close(-2 * lsq.lmm("y ~ x + (x | a)", data).loglik, lowest, 1e-8)


def test_a_group_with_nearly_all_the_weight_leaves_the_variance_estimable():
    data = lsq.datasets.sleepstudy()
    weights = np.where(np.arange(180) == 0, 1e8, 1)
    fit = lsq.lmm("Reaction ~ Days + (1 | Subject)", data, weights=weights)
    assert 1000 < fit.variance_components["Subject"].item() < 2000
