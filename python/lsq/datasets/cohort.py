"""A simulated association study, at any size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.datasets.simulation import labelled_genotypes, random_subset, remove_calls
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import bytes_per_variant
from lsq.inputs.checks import flag, fraction, whole_number

# Within a block of variants, a haplotype is a point on a circle and an allele is an arc.
_BLOCK = 25
_CIRCLE = 2**16
_LEAST_FREQUENCY = 0.005
# Populations differ in how they weight the sectors of the circle, which gives an F_ST near 0.03.
_SECTORS = 8
_SECTOR_CONCENTRATION = 1.0
# Along one chromosome, as in humans: per meiosis, and per haplotype some generations after mixing.
_CROSSOVERS = 1.5
_ANCESTRY_DRAWS = 8.0
# This share of the causal variants carries that share of the heritability.
_MAJOR_VARIANTS = 0.01
_MAJOR_VARIANCE = 0.8
_COVARIATE_EFFECT = 0.15


class SimulatedCohort(NamedTuple):
    """What `simulate_cohort` returns. The frames are indexed by sample ID.

    Attributes
    ----------
    genotypes : Genotypes
        The calls. Siblings share their `fid`.
    traits : pandas.DataFrame
        Columns trait (a quantity) and disease (0 or 1).
    covariates : pandas.DataFrame
        Columns c1, c2, ….
    effects : numpy.ndarray
        The true effect of each variant on the trait, per copy.

    Examples
    --------
    >>> import lsq
    >>> lsq.datasets.simulate_cohort(100, 200).traits.columns.tolist()
    ['trait', 'disease']
    """

    genotypes: Genotypes
    traits: pd.DataFrame
    covariates: pd.DataFrame
    effects: Floats


def simulate_cohort(
    n: int,
    p: int,
    *,
    chromosomes: int = 20,
    populations: int = 2,
    admixed: bool = False,
    related: float = 0.4,
    family_size: int = 2,
    missing: float = 0.005,
    covariates: int = 10,
    heritability: float = 0.5,
    prevalence: float = 0.02,
    seed: int = 0,
) -> SimulatedCohort:
    """Genotypes with linkage, ancestry and siblings, and two traits that they influence.

    Only odd chromosomes have effects, so the even ones show whether a test holds its level. One in
    a hundred of their variants carries four fifths of the heritability. Allele frequencies start
    at 0.5%.

    Parameters
    ----------
    n, p : int
        The numbers of samples and variants.
    chromosomes : int
        How many there are, of equal length.
    populations : int
        How many there are.
    admixed : bool
        Each family comes from one population, or if `admixed` from its own mixture of them.
    related : float
        The share of the samples that are in families (`fid`).
    family_size : int
        The number of full siblings in each.
    missing : float
        The share of calls that are removed.
    covariates : int
        How many there are. The first ones measure ancestry, as principal components would.
    heritability : float
        Of the trait and of the liability to the disease, given the covariates.
    prevalence : float
        The share of the samples that have the disease.
    seed : int
        Of the random numbers.

    Returns
    -------
    SimulatedCohort
        With `genotypes`, `traits`, `covariates` and the true `effects`.

    Raises
    ------
    MemoryError
        If the calls would not fit.

    Examples
    --------
    >>> G, traits, covariates, effects = simulate_cohort(500, 1000)
    >>> G.shape, int(traits.disease.sum())
    ((500, 1000), 10)
    """
    n, p = whole_number(n, "n", 2), whole_number(p, "p")
    chromosome = np.arange(p) * min(whole_number(chromosomes, "chromosomes"), p) // p
    covariates = whole_number(covariates, "covariates", 0)
    missing = fraction(missing, "missing", closed=True)
    heritability = fraction(heritability, "heritability", closed=True)
    prevalence = fraction(prevalence, "prevalence")
    _core.require_memory(p * (bytes_per_variant(n) + 300.0))
    random = np.random.default_rng(seed)

    in_families = round(n * fraction(related, "related", closed=True))
    order = np.arange(n)
    starts_family = (order % whole_number(family_size, "family_size") == 0) | (order >= in_families)
    family = starts_family.cumsum() - 1
    ancestry = random.dirichlet(np.ones(whole_number(populations, "populations")), family[-1] + 1)
    if not flag(admixed, "admixed"):
        ancestry = np.eye(populations)[ancestry.argmax(axis=1)]

    packed = np.empty((p, bytes_per_variant(n)), np.uint8)
    filled = 0
    for length in np.bincount(chromosome):
        for calls in _chromosome_calls(length, family, ancestry, random):
            remove_calls(calls, missing, random)
            packed[filled : filled + len(calls)] = _core.pack_calls(_core.dense(calls.T))
            filled += len(calls)
    G = labelled_genotypes(packed, chromosome, family, random)

    C = random.standard_normal((n, covariates))
    measured = min(covariates, populations - 1)
    C[:, :measured] = 0.01 * C[:, :measured] + ancestry[family, :measured]
    effects, genetic = _genetic_values(G, chromosome % 2 == 0, heritability, random)
    expected = genetic + _COVARIATE_EFFECT * C.sum(axis=1)
    trait, liability = expected + np.sqrt(1 - heritability) * random.standard_normal((2, n))
    disease = (liability > np.quantile(liability, 1 - prevalence)).astype(float)
    return SimulatedCohort(
        G,
        G._labelled(pd.DataFrame({"trait": trait, "disease": disease})),
        G._labelled(pd.DataFrame(C, columns=[f"c{k + 1}" for k in range(covariates)])),
        effects,
    )


def _chromosome_calls(
    length: int, family: Ints, ancestry: Floats, random: np.random.Generator
) -> Iterator[AnyArray]:
    """Blocks of variants × samples. Each family has four parental haplotypes."""
    families, populations = ancestry.shape
    blocks = -(-length // _BLOCK)
    thresholds = ancestry.cumsum(axis=1)[:, :-1].repeat(4, axis=0)
    origin = np.zeros(4 * families, np.int64)
    inherited: Ints = np.array([[0], [2]]) + 4 * family
    inherited += random.integers(2, size=(2, len(family)))
    for block in range(blocks):
        drawn = random_subset(len(origin), _ANCESTRY_DRAWS / blocks if block else 1, random)
        origin[drawn] = (random.random((len(drawn), 1)) > thresholds[drawn]).sum(axis=1)
        inherited.ravel()[
            random_subset(inherited.size, min(_CROSSOVERS / blocks, 0.5), random)
        ] ^= 1
        first, second = _haplotypes(origin, populations, random)[inherited]

        count = min(_BLOCK, length - block * _BLOCK)
        frequency = _LEAST_FREQUENCY + (0.5 - _LEAST_FREQUENCY) * random.random((count, 1)) ** 2
        middle = np.cumsum(random.normal(0, 0.04, (count, 1)), axis=0)
        start = ((middle - frequency / 2) * _CIRCLE).astype(np.int64).astype(np.uint16)
        width = (frequency * _CIRCLE).astype(np.uint16)
        # Unsigned differences wrap around the circle.
        yield (first - start < width).view(np.int8) + (second - start < width).view(np.int8)


def _haplotypes(origin: Ints, populations: int, random: np.random.Generator) -> AnyArray:
    """A point on the circle for each haplotype, drawn from the population of its origin."""
    shares = random.dirichlet(np.full(_SECTORS, _SECTOR_CONCENTRATION), populations)
    # Scaling the shares keeps the frequencies of the whole cohort near the lengths of the arcs.
    shares /= shares.mean(axis=0)
    edges = np.hstack([np.zeros((populations, 1)), shares.cumsum(axis=1)])
    places = np.linspace(0, _CIRCLE - 1, _SECTORS + 1)
    levels = np.linspace(0, 1, 4096, endpoint=False)
    quantiles = np.array([np.interp(levels * edge[-1], edge, places) for edge in edges], np.uint16)
    return quantiles.take(origin * len(levels) + random.integers(len(levels), size=len(origin)))


def _genetic_values(
    G: Genotypes, causal: AnyArray, heritability: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The effects per copy, and each sample's sum of them, whose variance is `heritability`."""
    mean, sd = G._storage.moments()
    candidates = np.flatnonzero(causal & (sd > 0))
    effects = np.zeros(len(sd))
    if len(candidates) == 0:
        return effects, np.zeros(len(G))
    major = random.choice(candidates, max(round(_MAJOR_VARIANTS * len(candidates)), 1), False)
    for chosen, variance in ((candidates, 1 - _MAJOR_VARIANCE), (major, _MAJOR_VARIANCE)):
        draws = random.standard_normal(len(chosen))
        effects[chosen] += draws * np.sqrt(variance / np.square(draws).sum()) / sd[chosen]
    values = G._storage.imputed(mean).times(effects[:, None], mean)[:, 0]
    scale = np.sqrt(heritability) / values.std()
    return effects * scale, values * scale
