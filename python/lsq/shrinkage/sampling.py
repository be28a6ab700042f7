"""The sampling distribution of ridge estimates."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.shrinkage.coefficients import Coefficients
from lsq.shrinkage.problem import Problem
from lsq.shrinkage.spectrum import Spectrum


def parameter_changes(problem: Problem, penalized: Floats) -> Floats:
    """For each row of changes in the penalised coefficients, the change in all parameters."""
    change = Coefficients.of(problem, penalized, np.zeros((problem.basis.shape[1], len(penalized))))
    return change.params(problem.columns.data.intercept)


def unpenalized_roots(problem: Problem) -> Floats:
    """The change in all parameters for a unit change of y along each column of Q."""
    rank = problem.basis.shape[1]
    change = Coefficients.of(problem, np.zeros((rank, problem.shape[1])), np.eye(rank))
    return change.params(problem.columns.data.intercept)


def variance_along(spectrum: Spectrum, sizes: Floats) -> Floats:
    """The variance of each parameter when component k of θ varies with sd `sizes[k]`."""
    problem, rank = spectrum.problem, len(sizes)
    variance = np.zeros(problem.columns.data.X.shape[1] + problem.columns.data.intercept)
    width = max(2**23 // len(variance), 16)
    for start in range(0, rank, width):
        amounts = np.eye(rank, min(width, rank - start), -start) * sizes[:, None]
        changes = parameter_changes(problem, spectrum.combine(amounts).T * spectrum.system.d)
        variance += np.einsum("ij,ij->j", changes, changes)
    return variance


def bias_and_variance(spectrum: Spectrum, lam: float, truth: Floats) -> tuple[Floats, Floats]:
    """The bias, and the variance for σ² = 1. The estimate is linear in y, so its mean is the fit
    to the noiseless y = Xβ."""
    problem, columns = spectrum.problem, spectrum.problem.columns
    first = int(columns.data.intercept)
    if np.isinf(columns.penalty.factors).any():
        raise ValueError("bias_variance needs finite penalty factors; leave excluded columns out")
    beta = truth[first:][columns.penalized]
    gains = spectrum.gains(np.array([lam]))
    # A column that is not live has no θ, and its whole coefficient is bias.
    theta = np.divide(beta, spectrum.system.d, np.zeros_like(beta), where=problem.live)[:, None]
    along = spectrum.components(theta)
    lost = spectrum.combine(spectrum.removed(np.array([lam])) * along)
    if len(along) < problem.live.sum():
        lost += theta - spectrum.combine(along)
    shortfall = np.where(problem.live, lost[:, 0] * spectrum.system.d, beta)
    bias = parameter_changes(problem, -shortfall[None])[0]
    variance = variance_along(spectrum, gains[:, 0]) + np.square(unpenalized_roots(problem)).sum(0)
    return bias, variance
