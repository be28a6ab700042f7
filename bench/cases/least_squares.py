from functools import partial

import numpy as np

from cases import in_three_layouts, regression, timed
from harness import Case, Python

TALL = "15× NumPy as a geometric mean of three, 2× dgeqrt"
SHAPES = [
    (100, 8, "2× NumPy"),
    (10_000, 50, TALL),
    (1_000_000, 10, TALL),
    (1_000_000, 50, TALL),
    (200_000, 200, "10× NumPy, 2× dgeqrt"),
    (50_000, 1000, "3× NumPy, 2× dgeqrt"),
    (4000, 2000, "3× NumPy"),
    (500, 20_000, "5× NumPy"),
    (3000, 17, ""),
    (77_777, 123, ""),
    (1500, 1500, ""),
    (37, 90_000, ""),
]


def first(result):
    return result[0]


def dgeqrt(lapack, X, y):
    """The factorisation alone, on Fortran order, with the block size that suits the width."""
    lapack.dgeqrt(min(X.shape[1], 16 if X.shape[1] <= 50 else 32 if X.shape[1] <= 200 else 96), X)


def normal_equations(np, X, y):
    """The least that a solver can do: no check of the rank, and half the digits."""
    return np.linalg.solve(X.T @ X, X.T @ y)


def lstsq_case(n, p, target, correlation=0.0):
    contenders = {
        **in_three_layouts(lambda lsq, X, y: lsq.lstsq(X, y)[0]),
        "lsq, all four": timed("lsq", lambda lsq, X, y: tuple(lsq.lstsq(X, y)), first),
        "NumPy": timed("numpy", lambda np, X, y: np.linalg.lstsq(X, y), first, "F"),
    }
    if n > p:
        contenders["normal equations"] = timed("numpy", normal_equations)
    if "dgeqrt" in target:
        contenders["dgeqrt"] = timed("scipy.linalg.lapack", dgeqrt, lambda _: [], "F")
    name = f"lstsq {n:,} × {p:,}" + (f", correlation {correlation}" if correlation else "")
    return Case(name, partial(regression, n, p, correlation), contenders, target)


def lsq_ols(lsq, X, y):
    fit = lsq.ols(X, y)
    return fit.p, fit.leverage


def statsmodels_ols(sm, X, y):
    fit = sm.OLS(y, X).fit()
    return fit.pvalues, fit.get_influence().hat_matrix_diag


def ols_case(n, p, target):
    def with_ones(X, y):
        return timed("statsmodels.api", statsmodels_ols).prepare(
            np.column_stack([np.ones(n), X]), y=y
        )

    contenders = in_three_layouts(lsq_ols, np.concatenate)
    contenders["statsmodels"] = Python(with_ones, np.concatenate)
    name = f"ols with p-values and leverage {n:,} × {p}"
    return Case(name, partial(regression, n, p), contenders, target)


CASES = [
    *(lstsq_case(*shape) for shape in SHAPES),
    lstsq_case(200_000, 200, "", correlation=0.99999),
    ols_case(1_000_000, 50, "30×"),
    ols_case(100, 8, "3×"),
    ols_case(30_000, 333, ""),
]
