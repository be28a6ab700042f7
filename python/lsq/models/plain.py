"""Coefficients alone, on unstandardised columns: all that a scikit-learn estimator keeps."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.model_data import Fitting
from lsq.inputs.read import read_model
from lsq.models.lasso import lasso_problem
from lsq.models.numpy_lstsq import lstsq
from lsq.models.ridge import ridge_problem
from lsq.results.shrinkage.cross_validation import best_position
from lsq.solvers.shrinkage.coefficients import Coefficients
from lsq.solvers.shrinkage.deletion import leave_one_out, leave_one_out_by_cholesky
from lsq.solvers.shrinkage.lasso_solver import LassoSolver
from lsq.solvers.shrinkage.penalty import read_grid, read_penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_system import RidgeSystem
from lsq.solvers.shrinkage.sample import Reducer, split_columns
from lsq.solvers.shrinkage.spectrum import Spectrum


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


def choose_ridge(
    X: Data, y: Data, alphas: Floats, *, intercept: bool, weights: Data
) -> tuple[float, float, Floats, Floats]:
    """By leave-one-out: the best alpha, minus its mean weighted error, coefficients, intercepts."""
    read_grid(alphas, 1, None)  # refuses negative ones
    data = read_model(X, y, intercept=intercept, weights=weights, several=True)
    with Fitting(data, progress=False):
        columns, rows = split_columns(data, read_penalty(data, None, "sklearn", False, None))
        problem = ridge_problem(columns, rows)
        found = leave_one_out_by_cholesky(problem, alphas)
        if found is None:
            spectrum = Spectrum(problem)
            mse = leave_one_out(spectrum, rows, alphas, generalized=False).mse
            coefs = spectrum.coefficients(alphas[[best_position(alphas, mse)]])
        else:
            mse, coefs = found
        score = -mse.min() * data.total_weight / data.rows.count
        return (
            alphas[best_position(alphas, mse)],
            score,
            coefs,
            Coefficients.of(problem, coefs).intercepts(),
        )


def centred_least_squares(
    X: Data, y: Data, rcond: float, *, intercept: bool, weights: Data
) -> tuple[Floats, Floats, int, Floats]:
    """`lstsq` on the centred, weighted columns: coefficients, intercepts, rank, singular values."""
    data = read_model(X, y, intercept=intercept, weights=weights, several=True)
    with Fitting(data, progress=False):
        columns, rows = split_columns(data, read_penalty(data, None, "sklearn", False, None))
        (n, p), first = rows.X.shape, int(intercept)
        if n <= p + 1:
            return _least_norm(Spectrum(Problem(columns, rows)), rcond)
        triangle = Reducer(columns, rows, 1024).reduce(rows)
        A, B = triangle.X.to_array(), triangle.Y
        assert triangle.ones is not None and triangle.origin is not None
        x_mean, y_mean = triangle.origin + A[0] / triangle.ones[0], B[0] / triangle.ones[0]
        coefs, _, rank, singular = lstsq(A[first:], B[first:], rcond or None)
        return coefs.T, y_mean + columns.y_shift - x_mean @ coefs, int(rank), singular


def _least_norm(spectrum: Spectrum, rcond: float) -> tuple[Floats, Floats, int, Floats]:
    values, problem = spectrum.values, spectrum.problem
    kept = values > rcond * values.max(initial=0)
    coefs = spectrum.combine(spectrum.effects * (kept / values)[:, None]).T * spectrum.system.d
    singular = np.append(values, np.zeros(min(problem.shape) - len(values)))
    return coefs, Coefficients.of(problem, coefs).intercepts(), int(kept.sum()), singular
