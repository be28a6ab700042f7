"""Coefficients alone, on unstandardised columns: all that a scikit-learn estimator keeps."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.model_data import Fitting
from lsq.inputs.read import read_model
from lsq.linear.numpy_lstsq import lstsq
from lsq.shrinkage.coefficients import Coefficients
from lsq.shrinkage.lasso_models import lasso_problem
from lsq.shrinkage.lasso_solver import LassoSolver
from lsq.shrinkage.penalty import read_penalty
from lsq.shrinkage.ridge_models import ridge_problem
from lsq.shrinkage.ridge_system import RidgeSystem
from lsq.shrinkage.sample import Reducer, split_columns
from lsq.shrinkage.spectrum import Spectrum


def solve_plainly(
    X: Data,
    y: Data,
    alpha: float,
    l1_ratio: float | None,
    *,
    intercept: bool,
    weights: Data,
    tol: float = 1e-7,
) -> tuple[Floats, Floats, Floats]:
    """Ridge if `l1_ratio` is None. Per response: coefficients, intercept and duality gap."""
    data = read_model(X, y, intercept=intercept, weights=weights, several=True)
    with Fitting(data, progress=False):
        split = split_columns(data, read_penalty(data, l1_ratio, "sklearn", False, None))
        if l1_ratio is None:
            problem = ridge_problem(*split)
            solved = RidgeSystem(problem).solve(alpha)
            coefs = (
                Spectrum(problem).coefficients(np.array([alpha]))
                if solved is None
                else solved.coefs
            )
            gaps: Floats = np.zeros(len(coefs))
        else:
            problem = lasso_problem(*split, whole_path=False)
            (found,) = LassoSolver([problem]).solve(np.array([alpha]), tol)
            coefs, gaps = found.coefs.toarray(), found.gaps * problem.null_loss
        return coefs, Coefficients.of(problem, coefs).intercepts(), gaps


def centred_least_squares(
    X: Data, y: Data, rcond: float, *, intercept: bool, weights: Data
) -> tuple[Floats, Floats, int, Floats]:
    """`lstsq` on the centred, weighted columns: coefficients, intercepts, rank, singular values."""
    data = read_model(X, y, intercept=intercept, weights=weights, several=True)
    with Fitting(data, progress=False):
        columns, rows = split_columns(data, read_penalty(data, None, "sklearn", False, None))
        (n, p), first = rows.X.shape, int(intercept)
        if n > p + rows.Y.shape[1]:
            triangle = Reducer(columns, rows, 1024).reduce(rows)
            A, B = triangle.X.to_array(), triangle.Y
            assert triangle.ones is not None and triangle.origin is not None
            x_mean, y_mean = triangle.origin + A[0] / triangle.ones[0], B[0] / triangle.ones[0]
            A, B = A[first:], B[first:]
        else:
            x_mean, y_mean = rows.X.moments(rows.weights)[0], np.average(rows.Y, 0, rows.weights)
            A, B = (
                data.weighted(rows.X.to_array() - first * x_mean),
                data.weighted(rows.Y - first * y_mean),
            )
        coefs, _, rank, singular = lstsq(A, B, rcond or None)
        return coefs.T, y_mean + columns.y_shift - x_mean @ coefs, int(rank), singular
