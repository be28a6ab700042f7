"""`ols` and `leverage`."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Data, Floats, Missing
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import FitData, Fitting, refuse_non_finite
from lsq.inputs.read import read_model_or_stream
from lsq.matrix.storage import Storage
from lsq.results.linear.fit import OLSFit
from lsq.solvers.least_squares import Solution, solve

# With more parameters than rows a design may still have low rank, as one with empty cells does.
# Up to this size the factorisation decides; past it the answer would take long and seldom differ.
_MOST_EXCESS_PARAMETERS = 2000


def ols(
    X: Data,
    y: Data = None,
    *,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> OLSFit:
    """Least squares: minimise Σ wᵢ (yᵢ − xᵢ'β)², with exact inference under normal errors.

    Takes `(X, y)`, `("formula", data)` or an `Accumulator`. A column that is a combination of
    earlier ones is aliased, and its parameter is NaN.

    >>> import lsq
    >>> cats = lsq.datasets.cats()
    >>> lsq.ols("Hwt ~ Bwt", cats[cats.Sex == "M"]).params.round(4)
    array([-1.1841,  4.3127])
    """
    data = read_model_or_stream(
        X, y, intercept=intercept, weights=weights, missing=missing, family=family, any_size=True
    )
    with Fitting(data, progress):
        return OLSFit(data, identified_solution(data, with_leverage=True))


def identified_solution(data: FitData, with_leverage: bool = False) -> Solution:
    n = data.rows.n_kept
    count = data.n_columns + data.intercept
    if count == 0:
        raise ValueError("the model has no columns and no intercept")
    solution = solve(data, with_leverage) if count <= max(n, _MOST_EXCESS_PARAMETERS) else None
    if solution is None or len(solution.kept) >= n < count:
        raise ValueError(
            f"the model has {count} parameters and only {n} rows, so least squares has no unique "
            "solution; use lsq.ridge or lsq.lasso"
        )
    return solution


def leverage(X: Data) -> Floats:
    """The diagonal of the hat matrix X(X'X)⁺X', for X as given. It sums to the numerical rank.

    >>> leverage([[1, 0], [1, 1], [1, 2]]).round(4)
    array([0.8333, 0.3333, 0.8333])
    """
    storage, _, _ = given = read_matrix(X, "X")
    n, p = storage.shape
    if n == 0 or p == 0:
        return np.zeros(n)
    try:
        if n < p:
            return _wide_leverage(storage)
        return _core.leverage(_core.Design((storage.core(),)), np.full(p, storage.precision))
    except _core.NonFinite:
        refuse_non_finite(given)
        raise


def _wide_leverage(storage: Storage) -> Floats:
    """With unit columns, X = R'Q' has the column space of R'."""
    n, p = storage.shape
    norms = np.hypot(*storage.moments())
    design = _core.Design((storage.core(),), scale=1 / np.where(norms > 0, norms, 1))
    triangle, _ = _core.triangle(design.transposed())
    precision = _core.observed_precision(design, np.full(p, storage.precision))
    stored = precision.max() * np.sqrt(n * p)
    # √(np) bounds the largest singular value, and 1/‖R⁻¹‖ the smallest: all rows are independent.
    if 4 * _core.inverse_diagonal(triangle).sum() * max(EPSILON**2 * n * p**3, stored**2) < 1:
        return np.ones(n)
    _, singular, vt = np.linalg.svd(triangle)
    rounding = max(EPSILON * p * singular[0], stored)
    return np.asarray(np.minimum(np.square(vt[singular > rounding]).sum(axis=0), 1.0))
