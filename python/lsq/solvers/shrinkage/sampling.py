"""The sampling distribution of ridge estimates."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, row_norms
from lsq.solvers.shrinkage.coefficients import Coefficients
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.spectrum import Spectrum


def parameter_changes(problem: Problem, penalized: Floats) -> Floats:
    """For each row of changes in the penalised coefficients, the change in all parameters."""
    change = Coefficients.of(problem, penalized, np.zeros((problem.basis.shape[1], len(penalized))))
    return change.params(problem.columns.data.intercept)


def unpenalized_roots(problem: Problem) -> Floats:
    """The change in all parameters for a unit change of y along each column of Q."""
    rank = problem.basis.shape[1]
    change = Coefficients.of(problem, np.zeros((rank, problem.shape[1])), np.eye(rank))
    return change.params(problem.columns.data.intercept)


class Variation:
    """θ varies with sd `seen[k]` along component k and `unseen` elsewhere, and Q'y with sd 1."""

    def __init__(self, spectrum: Spectrum, seen: Floats, unseen: float = 0.0) -> None:
        self.spectrum, self.seen, self.unseen = spectrum, seen, unseen
        self._learnt = np.sqrt(np.maximum(unseen**2 - seen**2, 0))

    def root_times(self, noise: Floats) -> Floats:
        """The symmetric root of Cov(θ), times columns of `noise`."""
        along = (self.seen - self.unseen)[:, None] * self.spectrum.components(noise)
        return self.spectrum.combine(along) + self.unseen * noise

    def of_rows(self, penalized: Floats, unpenalized: Floats) -> Floats:
        """The variance for rows of weights on the penalised coefficients and on those of U."""
        problem = self.spectrum.problem
        along_basis = unpenalized @ problem.to_unpenalized
        on_theta = (
            penalized - product(along_basis, problem.along_basis())
        ) * self.spectrum.system.d
        return self._variances(on_theta) + row_norms(along_basis) ** 2

    def _variances(self, weights: Floats) -> Floats:
        """Of each row of weights times θ: its prior variance, less what the data take from it."""
        along = self.spectrum.components(weights.T).T
        if not self.unseen:
            return row_norms(along * self.seen) ** 2
        prior = (self.unseen * row_norms(weights)) ** 2
        variance = prior - row_norms(along * self._learnt) ** 2
        if (cancelled := variance < 0.01 * prior).any():
            variance[cancelled] = row_norms(self.root_times(weights[cancelled].T).T) ** 2
        return variance

    def of_parameters(self) -> Floats:
        spectrum, problem = self.spectrum, self.spectrum.problem
        columns = problem.columns
        first, free = int(columns.data.intercept), len(columns.free)
        if self.unseen:
            own = self.unseen**2 - spectrum.row_squares(self._learnt)
        else:
            own = spectrum.row_squares(self.seen)
        variance = np.zeros(first + columns.data.X.shape[1])
        variance[first + columns.penalized] = np.maximum(own, 0) * spectrum.system.d**2
        # The intercept and the free columns, as linear functions of all coefficients.
        count = first + len(columns.u_shift)
        unpenalized = np.eye(count)[[*range(first), *range(count - free, count)]]
        penalized = np.zeros((len(unpenalized), problem.shape[1]))
        unpenalized[:first, first:], penalized[:first] = -columns.u_shift, -problem.origin
        variance[[*range(first), *(first + columns.free)]] = self.of_rows(penalized, unpenalized)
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
    return bias, Variation(spectrum, gains[:, 0]).of_parameters()
