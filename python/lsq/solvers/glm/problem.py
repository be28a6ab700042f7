"""The data of a generalised linear model, on independent columns, and what a fit of them gives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import upper_inverse
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import Family
from lsq.solvers.least_squares import Factorization

# Up to this condition estimate a Cholesky factor keeps 13 digits; see cpp/dense/factor.hpp.
_CHOLESKY_LIMIT = 1024
# A fit has converged when a Newton step moves no η by more than this share of 1 + |η|.
_TOLERANCE = 1e-10
# A step below this that is no smaller than the last one is rounding.
_LARGEST_ROUNDING = 1e-5
# No step moves an η by more than this multiple of 1 + |η|.
LONGEST_STEP = 8.0


class NotConverged(InputError):
    """The iteration found neither a maximum nor a proof that there is none."""


@dataclass(frozen=True)
class GlmSolution:
    factorization: Factorization  # of √W X at the solution, with the rank of the design
    coefs: Floats  # of the factorisation's kept columns, after its shift and scale
    eta: Floats  # with the offset
    deviance: float
    iterations: int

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


class Problem:
    """Coefficients here are those of the kept columns of `base`, after its shift and scale."""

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

    def design(self, weights: Floats | None = None) -> _core.Design:
        base = self.base
        shift, scale = base.shift[base.kept], base.scale[base.kept]
        return _core.Design((self.X.core(),), base.intercept, shift, scale, weights)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else self.weights * values

    def times(self, coefs: Floats) -> Floats:
        return self.design().times(coefs[:, None])[:, 0]

    def cross(self, values: Floats) -> Floats:
        return self.design().cross(values[:, None])[:, 0]

    def eta(self, coefs: Floats) -> Floats:
        return self.times(coefs) if self.offset is None else self.times(coefs) + self.offset

    def deviance(self, eta: Floats) -> float:
        return self.family.deviance(self.y, eta, self.weights)

    def triangle(self, working_weights: Floats) -> Floats:
        """The R of √W X."""
        return _core.trapezoid(self.design(working_weights), self.base.rank, _CHOLESKY_LIMIT)[:-1]

    def start(self) -> Floats:
        """The least-squares fit of the working response, at an η near y."""
        eta = self.family.start(self.y)
        variance = self.family.variance(eta)
        target = variance * (eta if self.offset is None else eta - self.offset)
        target += self.family.residuals(self.y, eta)
        inverse = upper_inverse(self.triangle(self.weighted(variance)))
        return inverse @ (self.cross(self.weighted(target)) @ inverse)

    def solution(self, coefs: Floats, eta: Floats, r: Floats, iterations: int) -> GlmSolution:
        base = self.base
        weight_ratio = np.linalg.norm(r[:, :1]) / np.linalg.norm(base.r[:, :1])
        factorization = replace(
            base, triangle=r, inverse=upper_inverse(r).T, noise=base.noise * weight_ratio
        )
        return GlmSolution(factorization, coefs, eta, self.deviance(eta), iterations)


def step_size(change: Floats, eta: Floats) -> float:
    return float((np.abs(change) / (1 + np.abs(eta))).max())


def has_converged(size: float, last_size: float) -> bool:
    return size <= _TOLERANCE or last_size <= size <= _LARGEST_ROUNDING
