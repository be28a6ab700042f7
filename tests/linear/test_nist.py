"""NIST's certified problems. The limit is what exact arithmetic gets from the float64 inputs."""

import re
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import lsq
from support import reference_file, with_ones

LIMITS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Filip": 7.6,
    "Longley": 14.6,
}
LIMITS |= {"Wampler1": 15, "Wampler2": 13.2, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15}


def digits(actual, expected):
    return min(15, -np.log10(np.max(np.abs(actual - expected) / np.abs(expected)) + 1e-300))


@pytest.mark.parametrize("name", LIMITS)
def test_regressions(name):
    lines = reference_file(f"nist/{name}.dat").read_text().splitlines()
    certified = np.array([row.split()[1:] for row in lines if re.match(r"\s+B\d+\s", row)], float)
    table = np.loadtxt(lines[60:])
    intercept, X = "NoInt" not in name, table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) + 1 - intercept)
    fit = lsq.ols(X, table[:, 0], intercept=intercept)
    assert fit.rank == len(certified)
    assert digits(fit.params, certified[:, 0]) >= LIMITS[name] - 1
    np.testing.assert_allclose(fit.se, certified[:, 1], rtol=1e-6 if name == "Filip" else 1e-11)


@pytest.mark.parametrize("name", ["AtmWtAg", "SiRstv", *(f"SmLs0{k}" for k in range(1, 10))])
def test_analyses_of_variance(name):
    lines = reference_file(f"nist_anova/{name}.dat").read_text().splitlines()
    certified = float(next(row for row in lines if row.startswith("Between")).split()[-1])
    g, y = np.loadtxt(lines[60:]).T
    groups = [[Fraction(value) for value in y[g == level]] for level in np.unique(g)]
    fitted = sum(sum(group) ** 2 / len(group) for group in groups)
    between = fitted - sum(map(sum, groups)) ** 2 / len(y)
    within = sum(value**2 for group in groups for value in group) - fitted
    exact = float(between / (len(groups) - 1) / (within / (len(y) - len(groups))))
    f = lsq.anova(lsq.ols("y ~ C(g)", {"y": y, "g": g})).f.iloc[0]
    assert digits(f, certified) >= digits(exact, certified) - 1


@pytest.mark.parametrize("weighted", [False, True])
def test_a_polynomial_of_degree_ten_against_exact_arithmetic(weighted):
    random = np.random.default_rng(0)
    x, w = random.uniform(-9, -3, 80), random.uniform(1, 3, 80) ** weighted
    X, y = x[:, None] ** np.arange(1, 11), np.tanh(x + 6) + 0.01 * random.standard_normal(80)
    with mpmath.workdps(80):
        A = mpmath.matrix(with_ones(X))
        left = A.T * mpmath.diag(w)
        exact = np.array(mpmath.lu_solve(left * A, left * mpmath.matrix(y)).tolist(), float).ravel()
    assert digits(lsq.ols(X, y, weights=w).params, exact) >= 14
