"""Non-negative least squares, with `scipy.optimize.nnls`'s contract and many responses."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsq import _core
from lsq._types import AnyArray, Floats
from lsq.matrix.arrays import describe_place, first_non_finite, numeric_array
from lsq.runtime.errors import InputError
from lsq.runtime.progress import Progress
from lsq.solvers.nnls import solve_nnls

# Lawson and Hanson allow 3 steps a column, which ill-conditioned problems can pass.
_STEPS_A_COLUMN = 30


def nnls(a: ArrayLike, b: ArrayLike, *, maxiter: int | None = None) -> tuple[Floats, Any]:
    """Minimise ‖b − a x‖ subject to x ≥ 0, for each column of `b`.

    Every solution is checked against the optimality conditions. Where several x reach the minimum,
    the one returned is positive only on linearly independent columns.

    Parameters
    ----------
    a : array of shape (n, p)
        The predictors. No intercept is added.
    b : array of shape (n,) or (n, k)
        One response, or k of them.
    maxiter : int, optional
        The most columns that may enter the solution of one response. The default is 30 p.

    Returns
    -------
    x : array of shape (p,) or (p, k)
        The solution, with a column for each response.
    residual_norm : float, or array of shape (k,)
        ‖b − a x‖, not squared.

    Raises
    ------
    InputError
        If the shapes do not match, or a value is not finite.
    RuntimeError
        If `maxiter` is reached, or a solution fails the check.

    Examples
    --------
    >>> x, residual_norm = nnls([[1, 0], [1, 0], [0, 1]], [2, 1, -1])
    >>> x.round(12).tolist(), round(residual_norm**2, 12)
    ([1.5, 0.0], 1.5)
    """
    a, b = numeric_array(a, "a"), numeric_array(b, "b")
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise InputError(
            f"a must have shape (n, p) and b (n,) or (n, k), but they are {a.shape} and {b.shape}"
        )
    if maxiter is not None and operator.index(maxiter) < 0:
        raise ValueError(f"maxiter is {maxiter}; give a positive number, or None for the default")
    if a.size == 0 or b.size == 0:
        _require_finite(a, b)
        norms = np.hypot.reduce(b, axis=0, dtype=np.float64, initial=0)
        return np.zeros((a.shape[1], *b.shape[1:])), norms
    most_steps = maxiter or _STEPS_A_COLUMN * a.shape[1]
    try:
        with Progress(True):
            solved = solve_nnls(a, b, most_steps)
    except _core.NonFinite:
        _require_finite(a, b)
        raise
    if b.ndim == 1:
        return solved.x[:, 0], float(solved.residual_norms[0])
    return solved.x, solved.residual_norms


def _require_finite(a: AnyArray, b: AnyArray) -> None:
    for name, array in (("a", a), ("b", b)):
        place = first_non_finite(array)
        if place is not None:
            raise InputError(
                f"{name} holds {array[place]}{describe_place(place)}; drop that row or fill it in"
            ) from None
