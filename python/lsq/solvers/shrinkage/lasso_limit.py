"""The lasso where λ₁ is 0, or so small that the support and its signs no longer change."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import row_norms
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd


def solve_near_zero(
    problem: Problem, lams: Floats, start: Floats | None, tol: float
) -> tuple[Floats, Floats]:
    """Coefficients by rows, from ridge's SVD, and their errors in the optimality conditions.

    The support is every column if they are independent or λ₁ = 0, and otherwise that of `start`.
    """
    svd = RidgeSvd.of(problem)
    coefs = svd.coefficients(lams * problem.l2_per_lam)
    for k in np.flatnonzero(lams * problem.l1_per_lam):
        signs = np.sign(start if svd.is_singular and start is not None else coefs[k])
        coefs[k] = _with_fixed_signs(problem, signs, lams[k])
    errors = np.array([_optimality_error(problem, *pair) for pair in zip(coefs, lams, strict=True)])
    require_optimal(errors, lams, tol)
    return coefs, errors


def require_optimal(errors: Floats, lams: Floats, tol: float) -> None:
    if errors.max() > tol:
        raise ValueError(
            f"at λ = {lams[np.argmax(errors)]:g} rounding leaves an optimality residual of "
            f"{errors.max():.1e}, above tol={tol:g}; raise tol or λ"
        )


def _with_fixed_signs(problem: Problem, signs: Floats, lam: float) -> Floats:
    """Solves (A'A + λ₂)θ = A'y − λ₁ √f sign/2 on the support, dropping columns that change sign."""
    l1 = lam * problem.l1_per_lam
    l2 = lam * problem.l2_per_lam
    while True:
        support = np.flatnonzero(signs)
        svd = RidgeSvd.of(problem.restricted_to(support))
        subgradient = (l1 / 2 * np.sqrt(problem.columns.factors) * signs)[support, None]
        along = svd.components(subgradient)
        effects = svd.spectrum.effects - along / svd.values[:, None]
        theta = svd.combine(svd.spectrum.gains(np.array([l2])) * effects)
        if l2 > 0 and svd.is_singular:
            theta -= (subgradient - svd.combine(along)) / l2
        coefs = np.zeros(len(signs))
        coefs[support] = theta[:, 0] * svd.design.d
        if not (coefs * signs < 0).any():
            return coefs
        signs = np.where(coefs * signs < 0, 0, signs)


def _optimality_error(problem: Problem, coefs: Floats, lam: float) -> float:
    """The largest error in the optimality conditions, for columns and a y of unit norm."""
    residuals = problem.y - problem.projection.residuals(problem.times(coefs[:, None]))
    penalty_weight = lam * problem.columns.factors * problem.scale
    gradient = problem.cross(residuals)[:, 0]
    gradient -= problem.l2_per_lam * penalty_weight * (problem.scale * coefs)
    bound = problem.l1_per_lam / 2 * penalty_weight
    error = np.where(
        coefs == 0, np.abs(gradient) - bound, np.abs(gradient - np.sign(coefs) * bound)
    )
    norms = problem.rms[problem.varies] * np.sqrt(problem.total_weight)
    return float(
        np.max(error[problem.varies] / norms, initial=0) / (row_norms(problem.y.T)[0] or 1)
    )
