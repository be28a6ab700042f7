"""`ols`, `ols_many` and `leverage`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Data, Floats, Missing
from lsq.inputs.checks import require_squarable, second_argument
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import FitData, Fitting, ReducedData, refuse_non_finite
from lsq.inputs.read import read_model_or_stream
from lsq.inputs.responses import read_many
from lsq.linalg.dense import row_norms
from lsq.matrix.guard import Guard, Product
from lsq.matrix.storage import Storage
from lsq.results.linear.fit import OLSFit
from lsq.results.linear.many import ManyFit
from lsq.runtime.errors import InputError
from lsq.solvers.least_squares import (
    Factorization,
    Solution,
    factorize,
    least_squares,
    least_squares_many,
    least_squares_on_triangle,
)

Factored = TypeVar("Factored", bound=Factorization)

# With more parameters than rows a design may still have low rank, as one with empty cells does.
# Up to this size the factorisation decides; past it the answer would take long and seldom differ.
_MOST_EXCESS_PARAMETERS = 2000


def ols(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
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
    y = second_argument(X, y, data)
    checked = read_model_or_stream(
        X, y, intercept=intercept, weights=weights, missing=missing, family=family, any_size=True
    )
    with Fitting(checked, progress):
        return OLSFit(checked, _identified(checked, lambda: solve(checked, with_leverage=True)))


def ols_many(
    X: Data,
    Y: Data = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> ManyFit:
    """Regress each column y of Y on X, β̂ = (X'WX)⁻¹X'Wy, from one factorisation of X.

    Y has one row per sample. A NaN in Y leaves that row out of that response's fit alone. A
    formula names its responses as `"a + b ~ terms"`, or as `"Y ~ terms"` for a matrix variable.

    >>> import lsq
    >>> many = lsq.ols_many("lpsa + lcavol ~ age + svi", lsq.datasets.prostate())
    >>> many.params.shape, list(many.moderate().table("svi").index)
    ((2, 3), ['lpsa', 'lcavol'])
    """
    Y = second_argument(X, Y, data)
    checked, responses = read_many(
        X, Y, intercept=intercept, weights=weights, missing=missing, family=family
    )
    with Fitting(checked, progress):
        factorization = _identified(
            checked, lambda: factorize(checked.X, checked.intercept, checked.weights)
        )
        try:
            solutions = least_squares_many(checked.X, responses.Y, factorization, checked.weights)
        except _core.NonFinite:
            responses.refuse_infinity(checked.rows)
            raise
        for size in solutions.extreme_sizes:
            require_squarable(size, "Y")
        return ManyFit(
            checked, responses, factorization, solutions, _guard(checked.X, factorization)
        )


def _guard(X: Storage, factorization: Factorization) -> Guard:
    """Keeps an irregular combination of the unit columns, which changes if any of X does."""
    first = int(factorization.intercept)
    norms = row_norms(factorization.all_columns().T) / factorization.x_scale
    coefs = (np.sqrt(2 + np.arange(len(norms))) / np.where(norms > 0, norms, 1))[first:, None]
    center = factorization.x_shift[first:]
    values = X.times(coefs, center)
    return Guard(X, product=Product(coefs, center, values, np.abs(values).max()))


def solve(data: FitData, with_leverage: bool = False) -> Solution:
    """Least squares on checked data, from their rows or from their triangle."""
    if isinstance(data, ReducedData):
        factor = data.factor if data.intercept else data.factor.unshifted()
        return least_squares_on_triangle(factor.r, factor.shift, factor.precision, data.intercept)
    data = data.in_memory()
    return least_squares(
        data.X, data.target, data.intercept, data.weights, with_leverage=with_leverage
    )


def _identified(data: FitData, factor: Callable[[], Factored]) -> Factored:
    """What `factor` returns, unless the model has too many parameters for its rows."""
    n = data.rows.n_kept
    count = data.n_columns + data.intercept
    if count == 0:
        raise ValueError("the model has no columns and no intercept")
    found = factor() if count <= max(n, _MOST_EXCESS_PARAMETERS) else None
    if found is None or found.rank >= n < count:
        raise InputError(
            f"the model has {count} parameters and only {n} rows, so least squares has no unique "
            "solution; use lsq.ridge or lsq.lasso"
        )
    return found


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
