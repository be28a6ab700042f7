"""Simulated genotypes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Ints
from lsq.genomics.formats.files import variant_table
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import PackedStorage, bytes_per_variant
from lsq.inputs.checks import fraction, whole_number

_POPULATIONS = 3
_FOUNDERS = 10
_SIBLINGS = 4
_BLOCK = 25
_CHROMOSOMES = 22


def simulate_genotypes(n: int, p: int, *, seed: int = 0, missing: float = 0.0) -> Genotypes:
    """Genotypes with linkage, population structure and families, on up to 22 chromosomes.

    Each block of 25 variants has ten founder haplotypes, whose frequencies differ between three
    populations. Families (`fid`) are four full siblings.

    Parameters
    ----------
    n, p : int
        The numbers of samples and variants.
    seed : int
        Of the random numbers.
    missing : float
        The share of calls that are removed.

    Returns
    -------
    Genotypes

    Raises
    ------
    MemoryError
        If the calls would not fit.

    Examples
    --------
    >>> simulate_genotypes(8, 100).samples.fid.nunique()
    2
    """
    n, p = whole_number(n, "n"), whole_number(p, "p")
    missing = fraction(missing, "missing", closed=True)
    _core.require_memory(p * (bytes_per_variant(n) + 300.0))
    random = np.random.default_rng(seed)
    family = np.arange(n) // _SIBLINGS
    population = random.integers(_POPULATIONS, size=family[-1] + 1)
    packed = np.empty((p, bytes_per_variant(n)), np.uint8)
    inherited = random.integers(2, size=(2, n))  # which haplotype of each parent
    for start in range(0, p, _BLOCK):
        count = min(_BLOCK, p - start)
        # An allele is carried by an arc of founders, which drifts from one variant to the next.
        first = np.cumsum(random.integers(-1, 2, count))[:, None]
        alleles = (np.arange(_FOUNDERS) - first) % _FOUNDERS < random.integers(
            1, _FOUNDERS // 2 + 1, (count, 1)
        )
        shares = random.dirichlet(np.full(_FOUNDERS, 3.0), _POPULATIONS).cumsum(axis=1)
        parents = (random.random((4, len(population), 1)) > shares[population, :-1]).sum(axis=2)
        inherited ^= random.random((2, n)) < 0.2  # recombination
        pairs = parents[inherited[0], family] * _FOUNDERS + parents[2 + inherited[1], family]
        by_pair = (alleles[:, :, None] + alleles[:, None, :].astype(np.int8)).reshape(count, -1)
        calls = by_pair.take(pairs, axis=1)
        remove_calls(calls, missing, random)
        packed[start : start + count] = _core.pack_calls(_core.dense(calls.T))

    blocks = -(-p // _BLOCK)
    chromosome = np.arange(p) // _BLOCK * min(_CHROMOSOMES, blocks) // blocks
    return labelled_genotypes(packed, chromosome, family, random)


def remove_calls(calls: AnyArray, share: float, random: np.random.Generator) -> None:
    calls.ravel()[random_subset(calls.size, share, random)] = -1


def random_subset(count: int, share: float, random: np.random.Generator) -> Ints:
    """Each position below `count`, with the probability `share`."""
    return random.choice(count, random.binomial(count, min(share, 1)), replace=False, shuffle=False)


def labelled_genotypes(
    packed: AnyArray, chromosome: Ints, family: Ints, random: np.random.Generator
) -> Genotypes:
    """Packed calls with made-up names, given each variant's chromosome and sample's family."""
    n, p = len(family), len(chromosome)
    along = np.arange(p) - np.searchsorted(chromosome, chromosome)
    bases = np.array([["A", "G"], ["C", "T"], ["G", "A"], ["T", "C"]])[random.integers(4, size=p)]
    ids = [f"rs{j + 1}" for j in range(p)]
    variants = variant_table((chromosome + 1).astype(str), ids, 5000 * (along + 1), *bases.T)
    samples = {"fid": [f"f{f + 1}" for f in family], "iid": [f"s{i + 1}" for i in range(n)]}
    others = {"father": "0", "mother": "0", "sex": random.integers(1, 3, n), "pheno1": np.nan}
    storage = PackedStorage.in_memory(packed, n)
    return Genotypes(storage, variants, pd.DataFrame({**samples, **others}))
