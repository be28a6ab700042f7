"""Heterozygosity, the sex check, and close relatives."""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Bools, Floats, Ints
from lsq.genomics.inheritance import FEMALE, MALE, Inheritance, Kind
from lsq.genomics.packed import PackedStorage
from lsq.genomics.quality import frequencies, missing_by_sample
from lsq.genomics.storage import GenotypeStorage
from lsq.inputs.checks import real_number
from lsq.runtime.errors import InputError

# The defaults of PLINK 1.9's --check-sex for the inbreeding coefficient on X.
_FEMALE_BELOW, _MALE_ABOVE = 0.2, 0.8
# With less than this share of the heterozygotes that random mating gives, samples are inbred lines.
_INBRED_SHARE = 0.2


def statistics(
    calls: GenotypeStorage, inheritance: Inheritance, founders_only: bool
) -> dict[str, Any]:
    """The columns of `Genotypes.sample_stats`."""
    maf = frequencies(calls, inheritance, founders_only)["maf"]
    het, inbreeding = _heterozygosity(calls, maf, inheritance.kinds == Kind.AUTOSOMAL)
    on_x = _heterozygosity(calls, maf, inheritance.kinds == Kind.X)[1]
    sex = np.select([on_x > _MALE_ABOVE, on_x < _FEMALE_BELOW], [MALE, FEMALE], 0)
    return {
        "missing": missing_by_sample(calls, inheritance),
        "het": het,
        "inbreeding": inbreeding,
        "x_inbreeding": on_x,
        "inferred_sex": sex,
        "sex_mismatch": (sex != 0) & (inheritance.sex != 0) & (sex != inheritance.sex),
    }


def _hard_calls(dosages: GenotypeStorage) -> PackedStorage:
    calls = dosages.hard_calls()
    assert isinstance(calls, PackedStorage)
    return calls


def _heterozygosity(calls: GenotypeStorage, maf: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """Each sample's share of heterozygous calls, and 1 − observed/expected, where variants vary."""
    columns = np.flatnonzero(chosen & (maf > 0))
    expected = 2 * maf[columns] * (1 - maf[columns])
    blocks = calls.take_columns(columns).map_placed_blocks(
        lambda block, own: _core.tally_samples(_hard_calls(block).core(), expected[own])
    )
    observed, missing, lost = np.asarray(sum(tally for _, tally in blocks)).T
    observed = np.where(missing < len(columns), observed, np.nan)
    return observed / (len(columns) - missing), 1 - observed / (expected.sum() - lost)


def _relatives(
    calls: GenotypeStorage, inheritance: Inheritance, threshold: float, name: str
) -> _core.RelatedPairs:
    if not -np.inf <= real_number(threshold, name) <= 0.5:
        raise ValueError(f"{name} must be at most 0.5, the kinship of twins, not {threshold}")
    calls = _hard_calls(calls.take_columns(np.flatnonzero(inheritance.kinds == Kind.AUTOSOMAL)))
    observed, expected = calls.tally.heterozygotes()
    if expected == 0:
        raise InputError("no autosomal variant varies among these samples")
    if observed < _INBRED_SHARE * expected:
        raise InputError(
            f"the samples have {observed / expected:.0%} of the heterozygous calls that random "
            "mating gives, but the KING-robust kinship rests on those; for inbred lines or haploid "
            "samples, use lsq.kinship"
        )
    return _core.related_pairs(calls.core(), threshold)


def related_pairs(
    calls: GenotypeStorage, inheritance: Inheritance, samples: pd.DataFrame, min_kinship: float
) -> pd.DataFrame:
    """The table of `Genotypes.related_pairs`."""
    pairs = _relatives(calls, inheritance, min_kinship, "min_kinship")
    ids = {
        f"{name}{k}": samples[name].array.take(rows)
        for k, rows in ((1, pairs.first), (2, pairs.second))
        for name in ("fid", "iid")
    }
    values = {"n": pairs.shared, "ibs0": pairs.opposite / pairs.shared, "kinship": pairs.kinship}
    order = np.lexsort((pairs.second, pairs.first))
    return pd.DataFrame({**ids, **values}).take(order).reset_index(drop=True)


def surplus_relatives(
    calls: GenotypeStorage, inheritance: Inheritance, max_kinship: float
) -> Bools:
    """The samples to leave out, so that no pair of the others passes `max_kinship`."""
    pairs = _relatives(calls, inheritance, max_kinship, "max_kinship")
    return ~independent_set(pairs.first, pairs.second, missing_by_sample(calls, inheritance))


def independent_set(first: Ints, second: Ints, cost: Floats) -> Bools:
    """Vertices of which no two share an edge, and to which none can be added.

    The largest such set is NP-hard to find. This keeps the vertex with the fewest neighbours left,
    drops those, and repeats, which is optimal for trees and cliques. Ties go to the lower `cost`.
    """
    ends = np.append(first, second)
    others = np.append(second, first)
    degree = np.bincount(ends, minlength=len(cost))
    neighbours = np.split(others[np.argsort(ends, kind="stable")], np.cumsum(degree)[:-1])
    kept = degree == 0
    undecided = degree > 0
    queue = sorted(zip(degree[undecided], cost[undecided], np.flatnonzero(undecided), strict=True))
    while queue:
        vertex = heapq.heappop(queue)[2]
        if not undecided[vertex]:
            continue
        kept[vertex] = True
        settled = np.append(neighbours[vertex][undecided[neighbours[vertex]]], vertex)
        undecided[settled] = False
        touched = np.concatenate([neighbours[v] for v in settled])
        touched, losses = np.unique(touched[undecided[touched]], return_counts=True)
        degree[touched] -= losses
        for entry in zip(degree[touched], cost[touched], touched, strict=True):
            heapq.heappush(queue, entry)
    return np.asarray(kept)
