"""`ols` and `leverage`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, overload

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Data, Floats, Missing
from lsq.inputs.checks import flag, second_argument
from lsq.inputs.families import read_family
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import FitData, Fitting, ReducedData, refuse_non_finite
from lsq.inputs.read import read_model_or_stream
from lsq.matrix.storage import Storage
from lsq.models.identified import identified
from lsq.results.linear.fit import OLSFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.least_squares import (
    Solution,
    least_squares,
    least_squares_on_triangle,
)

if TYPE_CHECKING:
    from lsq.results.linear.absorbed import AbsorbedFit


@overload
def ols(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    absorb: None = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> OLSFit: ...


@overload
def ols(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    absorb: Data,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> AbsorbedFit: ...


@documented(MODEL)
def ols(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    absorb: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> OLSFit | AbsorbedFit:
    """Least squares: minimise Σ wᵢ (yᵢ − xᵢ'β)², with exact inference under normal errors.

    A column that is a combination of earlier ones is aliased, and its parameter is NaN. An
    `Accumulator` may take the place of X and y.

    Parameters
    ----------
    {X, y, data, intercept, weights}
    absorb : str or list, optional
        Factors that get a dummy for each level, without a place in `params`. Each is a column of
        the formula's data, or an array of labels. They always include a constant.
    {missing, family, progress}

    Returns
    -------
    OLSFit or AbsorbedFit
        The second with `absorb`.

    Raises
    ------
    InputError
        If the data are not finite, or there are more parameters than rows.

    Examples
    --------
    >>> import lsq
    >>> cats = lsq.datasets.cats()
    >>> lsq.ols("Hwt ~ Bwt", cats[cats.Sex == "M"]).params.round(4)
    array([-1.1841,  4.3127])
    """
    y = second_argument(X, y, data)
    if absorb is not None:
        from lsq.models.factors import fit_absorbed  # loads pandas

        flag(intercept, "intercept")
        return fit_absorbed(X, y, absorb, weights, missing, read_family(family), progress)
    checked = read_model_or_stream(
        X, y, intercept=intercept, weights=weights, missing=missing, family=family, any_size=True
    )
    with Fitting(checked, progress):
        solve_dense = partial(solve, checked, with_leverage=True)
        if checked.formula is not None:
            from lsq.models.factors import fit_by_levels

            if fit := fit_by_levels(checked.in_memory(), solve_dense):
                return fit
        return OLSFit(checked, identified(checked, solve_dense))


def solve(data: FitData, with_leverage: bool = False) -> Solution:
    """Least squares on checked data, from their rows or from their triangle."""
    if isinstance(data, ReducedData):
        factor = data.factor if data.intercept else data.factor.unshifted()
        return least_squares_on_triangle(factor.r, factor.shift, factor.precision, data.intercept)
    data = data.in_memory()
    return least_squares(
        data.X, data.target, data.intercept, data.weights, with_leverage=with_leverage
    )


def leverage(X: Data) -> Floats:
    """The diagonal of the hat matrix X(X'X)⁺X', for X as given. It sums to the numerical rank.

    Parameters
    ----------
    X : matrix or frame
        One row per observation. No intercept is added.

    Returns
    -------
    ndarray
        One value from 0 to 1 for each row.

    Raises
    ------
    InputError
        If X is not finite.

    Examples
    --------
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
    triangle = _core.triangle(design.transposed())
    precision = _core.observed_precision(design, np.full(p, storage.precision))
    stored = precision.max() * np.sqrt(n * p)
    # √(np) bounds the largest singular value, and 1/‖R⁻¹‖ the smallest: all rows are independent.
    if 4 * _core.inverse_diagonal(triangle).sum() * max(EPSILON**2 * n * p**3, stored**2) < 1:
        return np.ones(n)
    _, singular, vt = np.linalg.svd(triangle)
    rounding = max(EPSILON * p * singular[0], stored)
    return np.asarray(np.minimum(np.square(vt[singular > rounding]).sum(axis=0), 1.0))
