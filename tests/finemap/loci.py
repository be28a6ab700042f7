"""The loci that the fine-mapping tests share."""

import os

import numpy as np
import pytest

import lsq
from oracles.susie_data import mice, simulated_trait, varying

needs_mice = pytest.mark.skipif(
    "LSQ_MOUSE" not in os.environ, reason="set LSQ_MOUSE to the prefix of GEMMA's mouse_hs1940"
)
SOURCES = ["simulated", pytest.param("mice", marks=needs_mice)]


def random_locus(source, random, size=200):
    if source == "mice":
        start = random.integers(mice().shape[1] - size)
        return varying(mice()[:, start : start + size])
    return varying(lsq.datasets.simulate_genotypes(1500, size, seed=random.integers(2**31)))


def study(seed=0, n=600, p=100, **options):
    """Genotypes, a trait with two effects, and their columns."""
    G = varying(lsq.datasets.simulate_genotypes(n, p, seed=seed, **options))
    calls = np.nan_to_num(G.to_numpy(), nan=1)
    return G, *simulated_trait(calls, 2, 0.2, np.random.default_rng(seed))
