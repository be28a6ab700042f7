"""From the linear solution for a trait to its predictor and offsets, on the trait's own scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from lsq._types import Floats
from lsq.genomics.null_model import null_logistic
from lsq.solvers.glm.families import BINOMIAL
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.whole_genome import TraitSolution

# A linear prediction can pass 0 or 1, so each class keeps at least this share of its mean risk.
_LEAST_RELATIVE_RISK = 0.1
# The two scores differ at a large effect, so variants past three standard errors are not compared.
_LARGEST_NULL_CHI_SQUARE = 9.0


class Scaled(NamedTuple):
    """These fields of a `FittedTrait`."""

    family: str
    variance_ratio: float
    level: float
    coef: Floats
    covariate_coef: Floats
    covariate_center: Floats
    offsets: Floats


def on_linear_scale(genome: Genome, y: Floats, found: TraitSolution, unit: float) -> Scaled:
    """`found` is the solution for the residuals of y, divided by `unit`."""
    coef = found.effects * unit
    projection = genome.projection
    along = projection.along(y[:, None] - y[0])[:, 0] - genome.along_covariates(coef)
    fixed_effects = projection.to_coefs @ along
    return Scaled(
        "gaussian",
        found.variance_ratio,
        float(y[0] + fixed_effects[0]),
        coef,
        fixed_effects[1:],
        projection.shift,
        found.predictions * unit,
    )


def on_logit_scale(genome: Genome, y: Floats, found: TraitSolution, unit: float) -> Scaled:
    """The solution is linear in the 0/1 trait. One Newton step takes it to log odds."""
    weight = BINOMIAL.variance(null_logistic(y, genome.covariates, None).eta).mean()
    log_odds = found.predictions * (unit / weight)
    # The offsets move the risk linearly: exp would overstate what an affected relative tells.
    share = y.mean()
    lowest = _LEAST_RELATIVE_RISK * share
    highest = 1 - _LEAST_RELATIVE_RISK * (1 - share)
    risk = np.clip(share + share * (1 - share) * log_odds, lowest, highest)
    offsets = logit(risk) - logit(share)
    inflation = _logistic_inflation(genome, y, found.predictions * unit, offsets)

    coef = found.effects * (unit / weight)
    # The offsets lack the part of Zβ that the covariates explain, which a new sample's has.
    explained = genome.projection.basis @ genome.along_covariates(coef)
    baseline = null_logistic(y, genome.covariates, offsets[-1] + explained).predictor
    return Scaled(
        "binomial",
        found.variance_ratio * inflation,
        float(baseline.levels[0]),
        coef,
        baseline.coefs[0],
        baseline.center,
        offsets,
    )


def _logistic_inflation(genome: Genome, y: Floats, predictions: Floats, offsets: Floats) -> float:
    """Mean χ² of the logistic score over that of the linear one, whose calibration is known.

    Both see the same small effects. They differ where cases cluster in families, since a logistic
    model cannot follow a linear prediction below zero.
    """
    sums = np.zeros(2)
    for group in range(genome.groups):
        eta = null_logistic(y, genome.covariates, offsets[group]).eta
        residuals = np.column_stack([BINOMIAL.residuals(y, eta), y - predictions[group]])
        residuals = genome.projection.residuals(residuals)
        variances = [BINOMIAL.variance(eta).sum(), np.square(residuals[:, 1]).sum()]
        chi_squares = np.square(genome.scores(group, residuals)) / variances
        sums += chi_squares[chi_squares.mean(axis=1) < _LARGEST_NULL_CHI_SQUARE].sum(axis=0)
    return float(sums[0] / sums[1]) if sums.all() else 1.0
