"""How alike the residuals of relatives are, measured without finding the relatives.

Given the residuals r, the score x'r of a null variant has the variance r'Φr, where Φ holds the
samples' relationships. The additive model predicts this, and is wrong where relatives share a
household, a rare disease, or a major gene on the chromosome that is left out. The variants cannot
measure it either, since they have effects, and have been fitted. The product of two variants on
different chromosomes has neither fault. Between samples it has the correlation Φᵢⱼ², so the scores
of many products give Σ rᵢrⱼΦᵢⱼ², in time linear in the samples.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lsq._types import Floats, Ints
from lsq.runtime.tasks import map_tasks
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.variances import Expectation

# Each first factor is paired with each second one. Their 330,000 products leave an error of 0.25%.
_FIRST_FACTORS = 320
_SECOND_FACTORS = 1024
# A task takes as many first factors as one product does.
_SET_SIZE = 16
# Two sets compare the chromosomes, and four below this many samples, where each tells less.
_AMPLE_SAMPLES = 10_000
# The variants that one task holds as float64.
_TASK_VARIANTS = 8
# A departure from the model counts once it passes this many standard errors of its measurement.
LEAST_DEPARTURE = 2.0
# Pairs of siblings with opposite residuals halve the variance. Less is not believed.
_LEAST_INFLATION = 0.5


class _Factors(NamedTuple):
    """Some first factors, a column each."""

    values: Floats
    group: Ints
    weights: Floats  # of each second factor: equal, but 0 on the same chromosome
    squares: Floats  # each sample's mean square over the factor's products


class Likeness:
    """Of one set of samples, for any trait."""

    def __init__(self, genome: Genome) -> None:
        self._genome = genome
        self._sets = genome.common_variants(_FIRST_FACTORS).reshape(_SET_SIZE, -1).T
        count = 2 if genome.df >= _AMPLE_SAMPLES else 4
        self._few = slice(None, None, len(self._sets) // count)
        second = np.unique(genome.common_variants(_SECOND_FACTORS))
        self._second = genome.of_variants(second)
        self._second_group = genome.group[second]

        def squares(group: int) -> Floats:
            own = second[self._second_group == group]
            sums = np.zeros(genome.calls.shape[0])
            for first in range(0, len(own), _TASK_VARIANTS):
                sums += np.square(genome.columns(own[first : first + _TASK_VARIANTS])).sum(axis=1)
            return sums

        by_group = np.array(map_tasks(squares, range(genome.groups)))
        self._squares_without = by_group.sum(axis=0) - by_group
        # Linked variants give fewer independent products, and an error of twice their mean r².
        few = list(self._sets[self._few])
        scores = map_tasks(lambda each: self._second.cross(genome.columns(each)), few)
        correlations = np.hstack(scores) / genome.df
        self._linkage_error = 2 * max(np.square(correlations).mean() - 1 / genome.df, 0)

    def inflations(self, expected: Expectation, residuals: Floats) -> Floats:
        """The variance of a null variant's score over the expected one, for each row of residuals.

        The last row is of the whole genome, and any before it lack each group in turn. They are
        much alike, so the last is measured with every set of factors, and how the others differ
        from it with a few.
        """
        if np.ptp(self._second_group) == 0:
            return np.ones(len(residuals))
        sets = list(self._sets)
        whole = map_tasks(lambda each: self._sums(self._factors(each), residuals[-1]), sets)
        departure, error = mean_and_error(np.concatenate(whole))
        departure -= expected.likeness
        errors = error, expected.likeness_error, self._linkage_error
        clear = abs(departure) > LEAST_DEPARTURE * math.hypot(*errors)
        excess = np.full(len(residuals), departure if clear else 0.0)

        few = map_tasks(self._factors, sets[self._few])
        groups = np.concatenate([factors.group for factors in few])
        pairs = [(factors, own) for own in residuals[:-1] for factors in few]
        sums = np.reshape(map_tasks(lambda pair: self._sums(*pair), pairs), (-1, len(groups)))
        for group, differences in enumerate(sums - np.concatenate(whole[self._few])):
            # A factor on the same chromosome would count linkage to its genes, which is no fault.
            difference, error = mean_and_error(differences[groups != group])
            if difference != 0:  # it is shrunk by the share that chance explains
                excess[group] += difference / (1 + (error / difference) ** 2)
        inflations = 1 + excess / expected.relationship / expected.variance_ratio
        return np.asarray(np.maximum(inflations, _LEAST_INFLATION))

    def _factors(self, variants: Ints) -> _Factors:
        values = self._genome.columns(variants)
        group = self._genome.group[variants]
        paired = self._second_group[:, None] != group
        counts = paired.sum(axis=0)
        squares = np.square(values) * self._squares_without[group].T / counts
        return _Factors(values, group, paired / counts, squares)

    def _sums(self, factors: _Factors, residuals: Floats) -> Floats:
        """Σ rᵢrⱼΦᵢⱼ²/r'r over i ≠ j, as each first factor estimates it."""
        weighted = self._genome.projection.residuals(factors.values * residuals[:, None])
        sums = (np.square(self._second.cross(weighted)) * factors.weights).sum(axis=0)
        diagonal = np.einsum("i,ij->j", np.square(residuals), factors.squares)
        # The covariates take part of each factor's variance, so a product's is below 1.
        variances = factors.squares.mean(axis=0)
        return np.asarray((sums - diagonal) / variances / np.square(residuals).sum())


def mean_and_error(values: Floats) -> tuple[float, float]:
    if len(values) < 2:
        return 0.0, 0.0
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
