"""The model with Var(y) ∝ I + ρK, in the eigenvectors of K, where that matrix is diagonal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.linalg.dense import product, upper_triangle
from lsq.linalg.variance_ratio import minimize
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.solvers.mixed.gls import Curvature, Estimate, Gls, profiled_criterion

# At this ρ the heritability is 1 to eight digits, and at its inverse 0.
_LARGEST_RATIO = 1e8
_LOG_RATIOS = np.linspace(-1, 1, 38) * math.log(_LARGEST_RATIO)
# A second difference in log ρ has errors of step² and of its rounding over step².
_STEP = 3e-3


def _is_singular(ratio: float) -> bool:
    return not 10 / _LARGEST_RATIO < ratio < _LARGEST_RATIO / 10


class KinshipModel(NamedTuple):
    """The eigenvalues of K, and B in its eigenvectors."""

    values: Floats
    B: Floats

    def _triangle(self, ratio: float) -> Floats:
        return upper_triangle(self.B / np.sqrt(1 + ratio * self.values)[:, None])

    def _criterion(self, ratio: float, reml: bool) -> float:
        return profiled_criterion(*self.criterion_parts(ratio), len(self.B), reml)

    def criterion_parts(self, ratio: float) -> tuple[float, Floats]:
        """log |V| and the Cholesky factor of B'V⁻¹B."""
        return float(np.log1p(ratio * self.values).sum()), self._triangle(ratio)

    def _criteria(self, log_ratios: Floats, reml: bool) -> Floats:
        return np.array([self._criterion(ratio, reml) for ratio in np.exp(log_ratios)])

    def _best_log_ratio(self, reml: bool) -> float:
        high = _LOG_RATIOS[-1]
        if not reml:
            # With a centred K, the ML criterion falls without end as ρ grows. That last descent
            # counts only if REML lies in it too.
            rises = _LOG_RATIOS[1:][np.diff(self._criteria(_LOG_RATIOS, reml)) > 0]
            if len(rises) and rises[-1] > self._best_log_ratio(reml=True):
                high = rises[-1]

        def of_lam(log_lams: Floats) -> Floats:  # λ = 1/ρ, and the eigenvalues average 1
            return self._criteria(np.clip(-log_lams, _LOG_RATIOS[0], high), reml)

        best = -math.log(minimize(of_lam, np.ones(1)))
        # One Newton step takes the search's six digits to nine.
        below, here, above = self._criteria(best + _STEP / 10 * np.arange(-1, 2), reml)
        if abs(above - below) < above - 2 * here + below:
            best -= _STEP / 20 * (above - below) / (above - 2 * here + below)
        return best

    def estimate(self, reml: bool) -> Estimate:
        """`factors` holds √ρ. `effects` is the a for which the genetic values are Ka."""
        if np.ptp(self._criteria(np.array([-4.0, 0.0, 4.0]), reml=True)) < 1e-7:
            raise InputError(
                "kinship is a multiple of the identity here, and cannot be told from the residuals"
            )
        ratio = math.exp(self._best_log_ratio(reml))
        singular = _is_singular(ratio)
        if singular:
            ratio = 0.0 if ratio < 1 else _LARGEST_RATIO
        gls = Gls.of(self._triangle(ratio))
        residuals = product(self.B, gls.to_residual)[:, 0] / (1 + ratio * self.values)
        effects = np.where(self.values > 0, ratio * residuals, 0)
        routes.note("kinship spectrum")
        factors = [np.sqrt([[ratio]])]
        return Estimate(gls, self._criterion(ratio, reml), factors, effects, residuals, singular)

    def curvature(self, reml: bool, ratio: float, gls: Gls) -> Curvature:
        """In log ρ, which counts as known at the boundary."""
        ratios = ratio * np.exp([_STEP, 0, -_STEP])
        above, here, below = (self._criterion(each, reml) for each in ratios)
        hessian = np.array([[0 if _is_singular(ratio) else (above - 2 * here + below) / _STEP**2]])
        sides = [self._triangle(ratios[0])], [self._triangle(ratios[2])]
        return Curvature.from_differences(gls, hessian, np.array([2 * _STEP]), *sides)
