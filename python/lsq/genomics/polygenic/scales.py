"""From the linear solution for a trait to its predictor and offsets, on the trait's own scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from lsq._types import Floats
from lsq.genomics.null_model import null_logistic
from lsq.solvers.glm.families import BINOMIAL
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.likeness import LEAST_DEPARTURE, Likeness, mean_and_error
from lsq.solvers.polygenic.variances import Expectation
from lsq.solvers.polygenic.whole_genome import TraitSolution

# A linear prediction can pass 0 or 1, so each class keeps at least this share of its mean risk.
_LEAST_RELATIVE_RISK = 0.1
# The two scores differ at a large effect, so variants past three standard errors are not compared.
_LARGEST_NULL_CHI_SQUARE = 9.0


class Scaled(NamedTuple):
    """These fields of a `FittedTrait`."""

    family: str
    inflations: Floats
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
        found.inflations,
        float(y[0] + fixed_effects[0]),
        coef,
        fixed_effects[1:],
        projection.shift,
        found.predictions * unit,
    )


def on_logit_scale(
    genome: Genome, likeness: Likeness, y: Floats, found: TraitSolution, unit: float
) -> Scaled:
    """The solution is linear in the 0/1 trait. One Newton step takes it to log odds."""
    weight = BINOMIAL.variance(null_logistic(y, genome.covariates, None).eta).mean()
    log_odds = found.predictions * (unit / weight)
    # The offsets move the risk linearly: exp would overstate what an affected relative tells.
    share = y.mean()
    lowest = _LEAST_RELATIVE_RISK * share
    highest = 1 - _LEAST_RELATIVE_RISK * (1 - share)
    risk = np.clip(share + share * (1 - share) * log_odds, lowest, highest)
    offsets = logit(risk) - logit(share)
    linear = _linear_residuals(genome, y, found, unit)

    coef = found.effects * (unit / weight)
    # The offsets lack the part of Zβ that the covariates explain, which a new sample's has.
    explained = genome.projection.basis @ genome.along_covariates(coef)
    baseline = null_logistic(y, genome.covariates, offsets[-1] + explained).predictor
    return Scaled(
        "binomial",
        _logistic_inflations(genome, likeness, found.expectation, y, linear, offsets),
        float(baseline.levels[0]),
        coef,
        baseline.coefs[0],
        baseline.center,
        offsets,
    )


def _linear_residuals(genome: Genome, y: Floats, found: TraitSolution, unit: float) -> Floats:
    return genome.projection.residuals((y - y[0] - found.predictions * unit).T).T


def _logistic_inflations(
    genome: Genome,
    likeness: Likeness,
    expected: Expectation,
    y: Floats,
    linear: Floats,
    offsets: Floats,
) -> Floats:
    """The variance of the logistic score of a null variant, over the expected one."""
    logits = np.array([null_logistic(y, genome.covariates, offset).eta for offset in offsets])
    logistic = np.array([BINOMIAL.residuals(y, eta) for eta in logits])
    variances = np.column_stack(
        [np.square(r).sum(axis=1) * likeness.inflations(expected, r) for r in (logistic, linear)]
    )
    # A logistic model cannot follow a linear prediction below zero, so it may leave some ancestry
    # that the linear one has absorbed. That shows in their scores, which see the same effects.
    sums = np.zeros((genome.groups, 2))
    for group in range(genome.groups):
        scores = genome.scores(group, np.column_stack([logistic[group], linear[group]]))
        chi_squares = np.square(scores) / variances[group]
        sums[group] = chi_squares[chi_squares.mean(axis=1) < _LARGEST_NULL_CHI_SQUARE].sum(axis=0)
    surplus, error = mean_and_error(sums[:, 0] - sums[:, 1])
    unabsorbed = surplus / sums[:, 1].mean() if surplus > LEAST_DEPARTURE * error > 0 else 0
    return np.asarray((1 + unabsorbed) * variances[:, 0] / BINOMIAL.variance(logits).sum(axis=1))
