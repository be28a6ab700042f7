"""How ridge's estimates vary: over repeated samples, or in the posterior."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, row_norms
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd
from lsq.solvers.shrinkage.roles import ColumnRoles


def parameter_changes(svd: RidgeSvd, roles: ColumnRoles, coefs: Floats, along: Floats) -> Floats:
    """The change in all parameters, for rows of changes in `coefs` and columns of those in Q'y."""
    change = roles.expand(svd.problem.response_to(coefs, along))
    return change.params(svd.problem.penalty.intercept)


class RidgeVariation:
    """θ has the sd `seen[k]` along component k and `unseen` in every other direction.

    Q'y varies independently of it, with sd 1.
    """

    def __init__(self, svd: RidgeSvd, roles: ColumnRoles, seen: Floats, unseen: float = 0) -> None:
        self.svd = svd
        self.roles = roles
        self.seen = seen
        self.unseen = unseen
        # The root of the variance that the data take from each component.
        self._explained = np.sqrt(np.maximum(unseen**2 - seen**2, 0))

    def _root_times(self, noise: Floats) -> Floats:
        """The symmetric root of Cov(θ), times columns of `noise`."""
        along = (self.seen - self.unseen)[:, None] * self.svd.components(noise)
        return self.svd.combine(along) + self.unseen * noise

    def deviations(self, noise: Floats) -> Floats:
        """Of all parameters, by rows, from columns of standard noise: for θ and then for Q'y."""
        for_theta, for_basis = np.split(noise, [self.svd.problem.shape[1]])
        coefs = self._root_times(for_theta).T * self.svd.design.d
        return parameter_changes(self.svd, self.roles, coefs, for_basis)

    def of_rows(self, penalized: Floats, unpenalized: Floats) -> Floats:
        """The variance for rows of weights on the coefficients of X and on those of [1 U]."""
        problem = self.svd.problem
        along_basis = unpenalized @ problem.projection.to_coefs
        on_theta = (penalized - product(along_basis, problem.along_basis())) * self.svd.design.d
        return self._of_theta(on_theta) + row_norms(along_basis) ** 2

    def _of_theta(self, weights: Floats) -> Floats:
        """Of each row of weights times θ: its prior variance, less what the data take from it."""
        along = self.svd.components(weights.T).T
        if not self.unseen:
            return row_norms(along * self.seen) ** 2
        prior = (self.unseen * row_norms(weights)) ** 2
        variance = prior - row_norms(along * self._explained) ** 2
        if (cancelled := variance < 0.01 * prior).any():
            variance[cancelled] = row_norms(self._root_times(weights[cancelled].T).T) ** 2
        return variance

    def of_parameters(self) -> Floats:
        problem = self.svd.problem
        if self.unseen:
            of_theta = self.unseen**2 - self.svd.row_squares(self._explained)
            # Where the data all but fix a coefficient, that difference has lost its digits.
            if (lost := np.flatnonzero(of_theta < 1e-4 * self.unseen**2)).size:
                of_theta[lost] = self._of_theta(1.0 * (lost[:, None] == np.arange(len(of_theta))))
        else:
            of_theta = self.svd.row_squares(self.seen)
        # The intercept and the free columns' coefficients, as linear functions of the solver's.
        first = int(problem.penalty.intercept)
        count = first + len(problem.projection.shift)
        unpenalized = np.eye(count)[[*range(first), *range(count - len(self.roles.free), count)]]
        unpenalized[:first, first:] = -problem.projection.shift
        penalized = np.zeros((len(unpenalized), problem.shape[1]))
        penalized[:first] = -problem.columns.origin
        others = self.of_rows(penalized, unpenalized)
        columns = self.roles.place((of_theta * self.svd.design.d**2)[None], others[None, first:])
        return np.asarray(np.append(others[:first], columns))


def ridge_bias(svd: RidgeSvd, roles: ColumnRoles, lam: float, coef: Floats) -> Floats:
    """Of all parameters, if `coef` is true. The estimate's mean is the fit to y = Xβ."""
    problem = svd.problem
    beta = coef[roles.penalized]
    # A column that does not vary has no θ, and its whole coefficient is bias.
    theta = np.divide(beta, svd.design.d, np.zeros_like(beta), where=problem.varies)[:, None]
    along = svd.components(theta)
    lost = svd.combine(svd.spectrum.shrinkage(np.array([lam])) * along)
    if svd.is_singular:
        lost += theta - svd.combine(along)
    shortfall = np.where(problem.varies, lost[:, 0] * svd.design.d, beta)
    unchanged = np.zeros((problem.projection.rank, 1))
    return np.asarray(parameter_changes(svd, roles, -shortfall[None], unchanged)[0])
