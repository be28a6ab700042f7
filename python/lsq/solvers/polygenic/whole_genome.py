"""The whole-genome model: its variances, its prior, and its fits without each chromosome."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import AnyArray, Bools, Floats
from lsq.solvers.polygenic.genome import NONE_LEFT_OUT, Genome
from lsq.solvers.polygenic.variances import Expectation, Survival, Variances, estimate_variances
from lsq.solvers.polygenic.variational import MIXTURES, NORMAL, Prior, fit_effects

# Changes in the residuals at which passes end, as shares of their norm.
_CHOICE_TOLERANCE = 0.1
_NORMAL_TOLERANCE = 0.01
# Below this, passes only move a mixture's large effects among linked variants, and gain no power.
_MIXTURE_TOLERANCE = 0.05
# A mixture must predict better than the normal prior by this many standard errors.
_REQUIRED_GAIN = 2.0
# A mixture is fitted again to y plus noise of this relative size, to see how much it absorbs.
_PROBE_SIZE = 0.25
_PROBES = 8
# Traits share their passes in batches, whose working arrays stay near this many entries.
_BATCH_ENTRIES = 2**24


class TraitSolution(NamedTuple):
    variances: Variances
    prior: Prior
    effects: Floats  # per copy
    # What the other samples predict for each one: a row without each group, then one with all.
    predictions: Floats
    expectation: Expectation
    # Of a score's variance beyond the expectation, for each of those rows; 1 until it is measured.
    inflations: Floats
    unexplained: float  # the variance of the trait less its prediction from all groups
    normal_error: float  # the `error` that the normal prior would have with no inflation

    @property
    def error(self) -> float:
        """The variance of a scan's estimate of an effect, times the variant's sum of squares."""
        return self.unexplained * float(self.inflations.mean()) / self.expectation.variance_ratio


class _Start(NamedTuple):
    """A trait, as residuals on the covariates, and where its last fit begins."""

    y: Floats
    variances: Variances
    prior: Prior
    effects: AnyArray  # per standard deviation


def solve_whole_genome(
    genome: Genome, Y: Floats, held_out: Bools | None, seed: int
) -> list[TraitSolution]:
    """Each column of Y holds residuals on the covariates, of a size near 1.

    The samples `held_out` choose each trait's prior. Without them it is the normal one.
    """
    random = np.random.default_rng([seed, 1])
    variances, survival = estimate_variances(genome, Y, random)
    zeros = np.zeros(len(genome.scale), np.float32)
    starts = [_Start(y, v, NORMAL, zeros) for y, v in zip(Y.T, variances, strict=True)]
    probes = genome.projection.residuals(random.choice([-1.0, 1.0], (len(Y), _PROBES)))
    size = max(_BATCH_ENTRIES // (max(genome.calls.shape) * (genome.groups + _PROBES)), 1)
    batches = [starts[first : first + size] for first in range(0, len(starts), size)]
    if held_out is not None and any(v.ratio > 0 for v in variances):
        training = genome.among(np.flatnonzero(~held_out))
        batches = [_choose_priors(genome, training, held_out, survival, b) for b in batches]
        del training
    return [found for b in batches for found in _leave_groups_out(genome, survival, probes, b)]


def _choose_priors(
    genome: Genome, training: Genome, held_out: Bools, survival: Survival, starts: list[_Start]
) -> list[_Start]:
    grid = [NORMAL, *MIXTURES]
    priors = [p.for_core(training, start.variances, survival) for start in starts for p in grid]
    Y = np.column_stack([start.y for start in starts]).repeat(len(grid), axis=1)
    effects = np.zeros((len(genome.scale), len(priors)), np.float32, order="F")
    residuals = training.projection.residuals(Y[~held_out])
    fit_effects(training, priors, residuals, effects, _CHOICE_TOLERANCE, "choosing a prior")

    tested = genome.calls.take_rows(np.flatnonzero(held_out))
    predictions = tested.times(effects * training.scale[:, None], training.mean)
    basis = genome.projection.basis[held_out]
    along_covariates = genome.loadings.T @ effects
    errors = np.square(Y[held_out] - predictions + basis @ along_covariates)
    chosen = []
    for k, start in enumerate(starts):
        own = errors[:, k * len(grid) : (k + 1) * len(grid)]
        best = int(own.mean(axis=0).argmin())
        gains = own[:, 0] - own[:, best]
        if gains.mean() <= _REQUIRED_GAIN * gains.std() / np.sqrt(len(gains)):
            best = 0
        chosen.append(start._replace(prior=grid[best], effects=effects[:, k * len(grid) + best]))
    return chosen


def _leave_groups_out(
    genome: Genome, survival: Survival, probes: Floats, starts: list[_Start]
) -> list[TraitSolution]:
    """Each trait has a column without each group, one with all, and for a mixture the probes."""
    parts = genome.times_by_group(np.column_stack([start.effects for start in starts]))
    priors = []
    tolerances = []
    residuals = []
    effects = []
    for k, start in enumerate(starts):
        whole = start.y - parts[:, :, k].sum(axis=0)
        columns = [*(whole + parts[:, :, k]), whole]
        if start.prior != NORMAL:
            columns += list(whole + _PROBE_SIZE * probes.T)
        for place in range(len(columns)):
            group = place if place < genome.groups else NONE_LEFT_OUT
            priors.append(start.prior.for_core(genome, start.variances, survival, group))
            tolerances.append(_NORMAL_TOLERANCE if start.prior == NORMAL else _MIXTURE_TOLERANCE)
            effects.append(start.effects * (genome.group != group))
        residuals.append(np.array(columns))
    ends = np.cumsum([len(own) for own in residuals])[:-1]
    fitted = np.array(effects).T
    stage = "leaving out chromosomes"
    ratio = starts[0].variances.ratio  # only households need it, and they come with one trait
    final = fit_effects(
        genome, priors, np.vstack(residuals).T, fitted, np.array(tolerances), stage, ratio
    )
    return [
        _solution(genome, survival, probes, *own)
        for own in zip(starts, np.split(final.T, ends), np.split(fitted.T, ends), strict=True)
    ]


def _solution(
    genome: Genome,
    survival: Survival,
    probes: Floats,
    start: _Start,
    residuals: Floats,
    effects: AnyArray,
) -> TraitSolution:
    whole = residuals[genome.groups]
    surviving, efficiency = survival.at(start.variances.ratio)
    if start.prior != NORMAL:
        responses = (residuals[genome.groups + 1 :] - whole) / _PROBE_SIZE
        surviving = float((responses * probes.T).sum() / np.square(probes).sum())
    # As in ridge's leave-one-out formula, dividing by t takes a sample out of its own prediction.
    predictions = start.y - residuals[: genome.groups + 1] / surviving
    per_copy = effects[genome.groups] * genome.scale
    return TraitSolution(
        start.variances,
        start.prior,
        per_copy,
        predictions,
        survival.expectation(surviving),
        inflations=np.ones(len(predictions)),
        unexplained=float(np.square(whole / surviving).sum()) / genome.df,
        normal_error=start.variances.noise / efficiency,
    )
