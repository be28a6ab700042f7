"""The lasso where λ₁ is 0, or so small that the support and its signs no longer change."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_ridge import ReweightedRidge, RidgeFits
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# Ten times what Lawson and Hanson allow, as in `nnls`.
_STEPS_A_COLUMN = 30


def solve_near_zero(problem: Problem, lams: Floats, start: Floats | None) -> tuple[Floats, Floats]:
    """Coefficients by rows, from ridge's SVD, and their errors in the optimality conditions.

    The signs are those without λ₁ if the columns are independent, and otherwise those of `start`.
    """
    svd = RidgeSvd.of(problem)
    coefs = svd.coefficients(lams * problem.l2_per_lam)
    positive = problem.penalty.positive
    for k, lam in enumerate(lams):
        has_l1 = lam * problem.l1_per_lam > 0
        if has_l1 and svd.is_singular and start is not None:
            coefs[k] = start
        elif positive:
            coefs[k] = _non_negative_ridge(svd, lam * problem.l2_per_lam)
        if has_l1 or positive:
            coefs[k] = _with_fixed_signs(problem, np.sign(coefs[k]), lam)
    errors = np.array([_optimality_error(problem, *pair) for pair in zip(coefs, lams, strict=True)])
    return coefs, errors


def non_negative_likelihood(problem: Problem, support: Ints) -> RidgeFits:
    """The maximum of the likelihood under β ≥ 0, from the `support` at a tiny λ."""
    likelihood = problem.likelihood
    assert likelihood is not None
    while True:
        fit = ReweightedRidge(problem.restricted_to(support)).solve(np.zeros(1))
        if (fit.coefs >= 0).all():
            break
        support = support[fit.coefs[0] > 0]
    coefs = np.zeros(problem.shape[1])
    coefs[support] = fit.coefs[0]
    weighted = problem.projection.residuals(problem.times(coefs[:, None]))
    weighted += problem.projection.basis @ fit.along_basis
    roots = problem.root_weights
    eta = likelihood.offset + weighted[:, 0] / np.where(roots > 0, roots, np.inf)
    residuals = roots * likelihood.family.residuals(likelihood.y, eta)
    error = _largest_violation(problem, coefs, 0.0, residuals[:, None])
    error /= likelihood.null_variance * likelihood.unit
    return RidgeFits(coefs[None], fit.along_basis, np.maximum(fit.errors, error))


def require_optimal(errors: Floats, lams: Floats, tol: float) -> None:
    if errors.max() > tol:
        raise ValueError(
            f"at λ = {lams[np.argmax(errors)]:g} rounding leaves an optimality residual of "
            f"{errors.max():.1e}, above tol={tol:g}; raise tol or λ"
        )


def _non_negative_ridge(svd: RidgeSvd, l2: float) -> Floats:
    """By non-negative least squares on √(S² + λ₂) V'. Dependent columns do without λ₂."""
    p = svd.problem.shape[1]
    if len(svd.values) == 0:
        return np.zeros(p)
    values = svd.values if svd.is_singular else np.hypot(svd.values, np.sqrt(l2))
    rows = svd.combine(np.diag(values)).T * svd.problem.varies
    target = svd.spectrum.effects * (svd.values / values)[:, None]
    theta = _core.nnls(_core.dense(rows), _core.dense(target), _STEPS_A_COLUMN * p).x
    return np.asarray(theta[:, 0] * svd.design.d)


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
    return _largest_violation(problem, coefs, lam, residuals) / (row_norms(problem.y.T)[0] or 1)


def _largest_violation(problem: Problem, coefs: Floats, lam: float, residuals: Floats) -> float:
    """For columns of unit norm. `residuals` is √w (y − μ), as a column."""
    penalty_weight = lam * problem.columns.factors * problem.scale
    gradient = problem.cross(residuals)[:, 0]
    gradient -= problem.l2_per_lam * penalty_weight * (problem.scale * coefs)
    bound = problem.l1_per_lam / 2 * penalty_weight
    steepness = gradient if problem.penalty.positive else np.abs(gradient)
    error = np.where(coefs == 0, steepness - bound, np.abs(gradient - np.sign(coefs) * bound))
    norms = problem.rms[problem.varies] * np.sqrt(problem.total_weight)
    return float(np.max(error[problem.varies] / norms, initial=0))
