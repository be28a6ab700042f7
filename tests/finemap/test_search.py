"""Seeded simulations: the sets' coverage, and what the check of correlations refuses."""

import numpy as np
import pytest

import lsq
from finemap.loci import SOURCES, random_locus
from lsq import finemap, ld
from oracles.susie_data import simulated_trait
from support import search_seeds

pytestmark = [pytest.mark.search, pytest.mark.parametrize("source", SOURCES)]


def simulations(source, total, quick):
    """Ten traits a locus, with one to three effects that explain 2% to 20%."""
    for seed in search_seeds(total, quick):
        random = np.random.default_rng(seed)
        if seed % 10 == 0:
            G = random_locus(source, random)
            calls = G.to_numpy()
        y, causal = simulated_trait(calls, 1 + seed % 3, random.uniform(0.02, 0.2), random)
        yield G, y, causal, random


def test_sets_cover_at_their_level(source):
    covered = [
        np.isin(members, causal).any()
        for G, y, causal, _ in simulations(source, 1000, 60)
        for members in finemap(G, y).credible_sets
    ]
    print(f"{source}: {sum(covered)} of {len(covered)} sets hold a causal variant")
    assert np.mean(covered) >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / len(covered))


def refusal(hits, correlations):
    try:
        finemap(hits, ld=correlations)
    except lsq.InputError as error:
        return str(error)
    return ""


def test_the_check_passes_true_correlations_and_names_a_flipped_allele(source):
    counts = dict.fromkeys(["runs", "own", "panel", "flips", "named"], 0)
    for G, y, _, random in simulations(source, 100, 6):
        hits, own = lsq.scan(G, y), ld(G)
        order = random.permutation(len(y))
        panel, rest = np.sort(order[:500]), np.sort(order[500:])
        counts["runs"] += 1
        counts["own"] += bool(refusal(hits, own))
        counts["panel"] += "do not fit" in refusal(lsq.scan(G[rest], y[rest]), ld(G[panel]))
        tagged = np.sort(own.matrix**2, axis=1)[:, -2] > 0.8
        if len(candidates := np.flatnonzero(tagged & (hits.t.abs() > 4))):
            row = random.choice(candidates)
            hits.loc[row, ["beta", "t"]] *= -1
            counts["flips"] += 1
            counts["named"] += repr(hits.id[row]) in refusal(hits, own)
    print(source, counts)
    assert counts["own"] == 0
    assert counts["panel"] <= 0.05 * counts["runs"]
    assert counts["named"] >= 0.95 * counts["flips"] > 0
