"""A logistic model with one random effect per sample, by penalised quasi-likelihood.

The logits are η₀ + Uγ + b, with b ~ N(0, τK). Given τ, Newton's method finds the joint mode of γ
and b. With Σ = W⁻¹ + τK and P = Σ⁻¹ − Σ⁻¹U(U'Σ⁻¹U)⁻¹U'Σ⁻¹, τ solves REML's equation for the working
response, (y − μ)'K(y − μ) = tr(PK), as in Breslow and Clayton (1993) and GMMAT (Chen et al. 2016).
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.optimize import brentq

from lsq import _core
from lsq._types import Floats
from lsq.runtime.progress import report
from lsq.solvers.glm.families import BINOMIAL

# The search for τ tries these in turn. The last is a heritability of 0.95 on the logit scale.
_VARIANCES = (1.0, 4.0, 16.0, 64.0)
# Newton's method stops after a step that moves no logit by more than this.
_SMALLEST_STEP = 1e-6
_MOST_STEPS = 50
_USUAL_EVALUATIONS = 10  # of REML's equation; only the progress bar uses it


class LogisticMixed(NamedTuple):
    logits: Floats  # with the predicted random effects
    variance: float  # τ
    factor: Floats  # F, with FF' = P. The score g'(y − μ) has variance ‖F'g‖².


def fit_logistic_mixed(y: Floats, null_logits: Floats, basis: Floats, K: Floats) -> LogisticMixed:
    """From the fit without b, whose √w U has the orthonormal `basis`.

    K is positive semi-definite, with a diagonal near 1.
    """
    _core.require_memory(24.0 * K.size)
    mode = _Mode(y, null_logits, basis, K)

    @cache
    def excess(variance: float) -> float:
        report("fitting the mixed model", excess.cache_info().currsize / _USUAL_EVALUATIONS)
        return mode.excess(variance)

    low = 0.0
    variance = 0.0
    for high in _VARIANCES if excess(0.0) > 0 else ():
        if excess(high) < 0:
            variance = brentq(excess, low, high, xtol=1e-7, rtol=1e-6)
            break
        low = variance = high
    factor = mode.unweighted_factor(variance)
    factor *= np.sqrt(BINOMIAL.variance(mode.logits))[:, None]
    return LogisticMixed(mode.logits, variance, factor)


class _Mode:
    """The mode of γ and b = τKα, found each time from the one before."""

    def __init__(self, y: Floats, null_logits: Floats, basis: Floats, K: Floats) -> None:
        roots = np.sqrt(BINOMIAL.variance(null_logits))
        # Firth's fit leaves a score for γ. Taking it out of y keeps γ finite here too.
        self._y = y - roots * (basis @ (basis.T @ ((y - BINOMIAL.mean(null_logits)) / roots)))
        self._null_logits = null_logits
        self._covariates = basis / roots[:, None]
        self._K = K
        self._gamma = np.zeros(basis.shape[1])
        self._effects = np.zeros(len(y))  # τα
        self.logits = null_logits

    def excess(self, variance: float) -> float:
        """(y − μ)'K(y − μ) over tr(PK), less 1."""
        if variance == 0:
            weights = BINOMIAL.variance(self._null_logits)
            weighted = self._covariates * weights[:, None]
            trace = weights @ self._K.diagonal() - np.vdot(weighted, self._K @ weighted)
            residuals = self._y - BINOMIAL.mean(self._null_logits)
        else:
            # tr(PΣ) is the rank of P, and the factor gives tr(PW⁻¹).
            squares = np.linalg.norm(self.unweighted_factor(variance)) ** 2
            trace = (len(self._y) - len(self._gamma) - squares) / variance
            residuals = self._y - BINOMIAL.mean(self.logits)
        # A kinship that the covariates explain leaves no trace, and nothing to estimate.
        return float(residuals @ self._K @ residuals / trace - 1) if trace > 1e-9 else -1.0

    def unweighted_factor(self, variance: float) -> Floats:
        """F/√w, at the mode."""
        upper, basis = self._maximise(variance)
        inverse = dtrtri(upper, overwrite_c=True)[0]
        inverse -= (inverse @ basis) @ basis.T
        return np.asarray(inverse)

    def _maximise(self, variance: float) -> tuple[Floats, Floats]:
        """Returns R, with R'R = I + τ√w K √w, and an orthonormal basis of R⁻ᵀ√w U."""
        if variance == 0:
            self._gamma *= 0
            self._effects *= 0
        self.logits, best = self._evaluate(self._gamma, self._effects, variance)
        for _ in range(_MOST_STEPS):
            roots = np.sqrt(BINOMIAL.variance(self.logits))
            system = self._K * roots
            system *= variance * roots[:, None]
            system[np.diag_indices(len(roots))] += 1
            upper = cholesky(system.T, overwrite_a=True, check_finite=False)
            working = roots * (self.logits - self._null_logits)
            working += (self._y - BINOMIAL.mean(self.logits)) / roots
            columns = np.column_stack([self._covariates * roots[:, None], working])
            whitened = solve_triangular(upper, columns, trans="T", check_finite=False)
            basis, triangle = np.linalg.qr(whitened[:, :-1])
            along = basis.T @ whitened[:, -1]
            gamma = solve_triangular(triangle, along)
            rest = solve_triangular(upper, whitened[:, -1] - basis @ along, check_finite=False)
            effects = variance * roots * rest
            logits, value = self._evaluate(gamma, effects, variance)
            while value < best - 1e-10 * (1 + abs(best)):
                gamma = (gamma + self._gamma) / 2
                effects = (effects + self._effects) / 2
                logits, value = self._evaluate(gamma, effects, variance)
            moved = np.abs(logits - self.logits).max()
            self._gamma = gamma
            self._effects = effects
            self.logits = logits
            best = value
            if moved < _SMALLEST_STEP:
                break
        return upper, basis

    def _evaluate(self, gamma: Floats, effects: Floats, variance: float) -> tuple[Floats, float]:
        """The logits, and the log-likelihood less b'(τK)⁻¹b/2."""
        b = self._K @ effects
        logits = self._null_logits + self._covariates @ gamma + b
        penalty = effects @ b / (2 * variance) if variance else 0.0
        return logits, float(self._y @ logits - np.logaddexp(0, logits).sum() - penalty)
