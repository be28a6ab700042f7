"""The degrees of freedom that choosing λ adds: Wood, Pya and Säfken (2016), JASA 111, section 4."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats, Ints
from lsq.solvers.quadratic import QuadraticProblem, QuadraticSolution

# As in mgcv, the prior precision of log λ in the second-order term.
_PRIOR_PRECISION = 0.1


def _reml_hessian(problem: QuadraticProblem, solution: QuadraticSolution) -> Floats:
    """Of minus the restricted log-likelihood, in each log λ and then log σ²."""
    lost = (solution.root @ solution.root.T) * solution.penalty
    gradient = solution.penalty * solution.mean
    member = np.array([np.isin(np.arange(len(lost)), own) for own in problem.blocks], float)
    precision = problem.df / solution.penalized_rss
    costs = precision * member @ (gradient * solution.mean)
    pairs = 2 * precision * gradient[:, None] * lost * solution.mean + lost * lost.T
    inner = np.diag(costs + member @ lost.diagonal()) - member @ pairs @ member.T
    return np.asarray(np.block([[inner, -costs[:, None]], [-costs, problem.df]]) / 2)


def _inverse(hessian: Floats, prior_precision: float) -> Floats:
    """The covariance of the log λ, in the directions in which the criterion curves upward."""
    values, vectors = np.linalg.eigh(hessian)
    curved = values > 1e-13 * values[-1]
    vectors = vectors[:-1, curved]
    return np.asarray(vectors / (values[curved] + prior_precision) @ vectors.T)


def added_df(
    problem: QuadraticProblem, solution: QuadraticSolution, sigma2: float, to_basis: Floats
) -> float:
    """tr((V′ + V″) X'X)/σ², where V′ and V″ are what λ's uncertainty adds to the covariance.

    V′ comes from the change in the estimates with λ, and V″ from that in the Cholesky factor of
    their covariance, in the coefficients `to_basis` times θ.
    """
    # With this rotation of the root, `to_basis` times it is upper triangular.
    rotation = np.linalg.qr((to_basis @ solution.root)[::-1].T)[0][:, ::-1]
    root = solution.root @ rotation
    design = problem.r[:, :-1] @ root

    def slopes(own: Ints) -> tuple[Floats, Floats]:
        penalized = root[own].T * solution.penalty[own]
        change = penalized @ root[own]
        of_factor = design @ (np.triu(change) - np.diag(change.diagonal() / 2))
        return design @ (penalized @ solution.mean[own]), of_factor.ravel()

    of_fit, of_factor = map(np.array, zip(*map(slopes, problem.blocks), strict=True))
    hessian = _reml_hessian(problem, solution)
    first = (_inverse(hessian, 0) * (of_fit @ of_fit.T)).sum() / sigma2
    second = (_inverse(hessian, _PRIOR_PRECISION) * (of_factor @ of_factor.T)).sum()
    return float(first + second)
