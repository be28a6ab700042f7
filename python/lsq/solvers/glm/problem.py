"""The data of a generalised linear model, on independent columns, and what a fit of them gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats
from lsq.linalg.dense import upper_inverse
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import Family
from lsq.solvers.least_squares import Factorization, factorize

# Up to this condition estimate a Cholesky factor keeps 13 digits; see cpp/dense/factor.hpp.
CHOLESKY_LIMIT = 1024
# Up to this one, a step by an X'WX of rounded entries gains two digits or more.
ROUNDED_LIMIT = 1e5
# With fewer parameters, rounding a tile costs more than it saves in X'WX.
_LEAST_ROUNDED = 32
# A step's rounding may grow with the square of the condition number, which is about 1e7 here.
_LARGEST_BASIS_ERROR = 2e-9
# A fit has converged when a Newton step moves no η by more than this share of 1 + |η|.
TOLERANCE = 1e-12
# A step below this that is no smaller than the last one is rounding.
_LARGEST_ROUNDING = 1e-5
# No step moves an η by more than this multiple of 1 + |η|.
LONGEST_STEP = 8.0
# A step that moves η by less than this cannot overshoot, and the deviance may not resolve its gain.
_SAFE_CHANGE = 0.1


class NotConverged(InputError):
    """The iteration found neither a maximum nor a proof that there is none."""


@dataclass(frozen=True)
class GlmSolution:
    problem: Problem
    factorization: Factorization  # of √W X at the solution, with the rank of the design
    coefs: Floats  # of the factorisation's kept columns, after its shift and scale
    eta: Floats  # with the offset
    iterations: int

    @cached_property
    def deviance(self) -> float:
        return self.problem.deviance(self.eta)

    @property
    def predictor(self) -> LinearPredictor:
        """η less the offset. An aliased column has the coefficient 0."""
        factorization = self.factorization
        first = int(factorization.intercept)
        coefs = np.zeros(factorization.n_params)
        coefs[factorization.kept] = self.coefs * factorization.x_scale[factorization.kept]
        level = coefs[:1] if first else np.zeros(1)
        return LinearPredictor(coefs[None, first:], level, factorization.x_shift[first:])

    @property
    def params(self) -> Floats:
        """With the intercept first if there is one, and NaN where a column is aliased."""
        params: Floats = self.predictor.params(self.factorization.intercept)[0]
        params[self.factorization.aliased] = np.nan
        return params

    def working_weights(self) -> Floats:
        """W, the prior weights times V."""
        return self.problem.weighted(self.problem.family.variance(self.eta))

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix of √W X."""
        r = self.factorization.r
        design = self.problem.design(self.working_weights())
        return np.minimum(_core.leverage_given(design, r, np.arange(len(r))), 1)


class Problem:
    """Coefficients here are those of the kept columns of `base`, after its shift and scale.

    `base` factorises the rows, or a sample of them that has full rank, with the prior weights.
    """

    def __init__(
        self,
        X: Storage,
        y: Floats,
        family: Family,
        base: Factorization,
        weights: Floats | None,
        offset: Floats | None,
    ) -> None:
        first = int(base.intercept)
        self.X = X if base.rank == base.n_params else X.take_columns(base.kept[first:] - first)
        self.y = y
        self.family = family
        self.base = base
        self.weights = weights
        self.offset = offset
        self._first = first
        self._shift = base.shift[base.kept]
        self._scale = base.scale[base.kept]

    def design(self, weights: Floats | None = None) -> _core.Design:
        blocks = (self.X.core(),)
        return _core.Design(blocks, self.base.intercept, self._shift, self._scale, weights)

    def design_without_ones(self) -> _core.Design:
        first = self._first
        return _core.Design((self.X.core(),), False, self._shift[first:], self._scale[first:])

    def is_nearly_collinear(self) -> bool:
        return self.base.basis_error() > _LARGEST_BASIS_ERROR

    def well_conditioned(self) -> Problem:
        """The same model, on an orthonormal copy of the columns if they are nearly collinear."""
        if not self.is_nearly_collinear():
            return self
        routes.note("glm on orthonormal columns")
        Q = DenseStorage(_core.exact_product(self.design(), self.base.inverse.T))
        base = factorize(Q, False, self.weights)
        return Problem(Q, self.y, self.family, base, self.weights, self.offset)

    def coefs_from(self, conditioned: Problem, coefs: Floats) -> Floats:
        """These coefficients, from those of `well_conditioned`."""
        if conditioned is self:
            return coefs
        return np.asarray((coefs * conditioned._scale) @ self.base.inverse[conditioned.base.kept])

    def solution_from(self, found: GlmSolution) -> GlmSolution:
        """This problem's solution, from that of `well_conditioned`."""
        if found.problem is self:
            return found
        coefs = self.coefs_from(found.problem, found.coefs)
        r = self.triangle(found.working_weights())
        return self.solution(coefs, found.eta, r, found.iterations)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else self.weights * values

    def times(self, coefs: Floats) -> Floats:
        first = self._first
        product = self.X.times((coefs * self._scale)[first:, None], self._shift[first:])[:, 0]
        return product + coefs[0] if first else product

    def cross(self, values: Floats) -> Floats:
        sums = self.X.cross(values[:, None], self._shift[self._first :])[:, 0]
        return np.asarray((np.append(values.sum(), sums) if self._first else sums) * self._scale)

    def eta(self, coefs: Floats) -> Floats:
        return self.times(coefs) if self.offset is None else self.times(coefs) + self.offset

    def deviance(self, eta: Floats) -> float:
        return self.family.deviance(self.y, eta, self.weights)

    def triangle(self, working_weights: Floats) -> Floats:
        """The R of √W X."""
        return _core.triangle(self.design(working_weights), CHOLESKY_LIMIT)

    def start(self) -> Floats:
        """The least-squares fit of the working response, at an η near y."""
        eta = self.family.start(self.y)
        variance = self.family.variance(eta)
        target = variance * (eta if self.offset is None else eta - self.offset)
        target += self.family.residuals(self.y, eta)
        if np.ptp(variance) <= EPSILON * variance[0]:  # as for every binary y
            inverse = self.base.inverse.T / np.sqrt(variance[0])
        else:
            inverse = upper_inverse(self.triangle(self.weighted(variance)))
        return np.asarray(inverse @ (self.cross(self.weighted(target)) @ inverse))

    def factorization(self, r: Floats) -> Factorization:
        """`base`, with the triangle `r` of other weights."""
        base = self.base
        weight_ratio = abs(r[0, 0] / base.r[0, 0])
        return replace(
            base, triangle=r, inverse=upper_inverse(r).T, noise=base.noise * weight_ratio
        )

    def solution(self, coefs: Floats, eta: Floats, r: Floats, iterations: int) -> GlmSolution:
        return GlmSolution(self, self.factorization(r), coefs, eta, iterations)


def information_for_steps(n_params: int) -> _core.Information:
    """The cheaper way to form an X'WX that only directs a step."""
    can_round = _core.rounding_pays and n_params >= _LEAST_ROUNDED
    return _core.Information.rounded if can_round else _core.Information.exact


def step_size(change: Floats, eta: Floats) -> float:
    return float((np.abs(change) / (1 + np.abs(eta))).max())


def descending_length(criterion: Callable[[float], float], change: Floats, length: float) -> float:
    """Halves the `length` of a step that adds `change` to η, until the criterion does not rise."""
    largest = np.abs(change).max()
    if largest * length > _SAFE_CHANGE:
        allowed = criterion(0) * (1 + 1e-13)
        while largest * length > _SAFE_CHANGE and criterion(length) > allowed:
            length /= 2
    return length


def has_converged(size: float, last_size: float, tolerance: float = TOLERANCE) -> bool:
    return size <= tolerance or last_size <= size <= _LARGEST_ROUNDING
