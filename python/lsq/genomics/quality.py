"""Allele frequencies and the Hardy–Weinberg test, from the counts of calls."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Floats
from lsq.genomics.packed import PackedStorage

_NAMED = {"X": "X", "Y": "haploid", "MT": "haploid", "M": "haploid"}
# PLINK's numbers for X, Y and MT in humans. In other species they are autosomes.
_NUMBERED = {"23": "X", "24": "haploid", "26": "haploid"}
# Calls are haploid if they are heterozygous less than this share as often as the rest.
_HAPLOID_SHARE = 0.2


def frequencies(calls: PackedStorage) -> dict[str, Any]:
    none, one, two, absent = calls.counts.T
    n = none + one + two
    alleles = np.where(n > 0, 2.0 * n, np.nan)
    return {
        "n": n,
        "freq": (one + 2 * two) / alleles,
        "maf": (one + 2 * np.minimum(none, two)) / alleles,
        "missing": absent / max(calls.shape[0], 1),
        "het": 2 * one / alleles,
    }


def _heterozygosity(counts: AnyArray) -> float:
    return float(counts[:, 1].sum() / (counts[:, :3].sum() or np.nan))


def hardy_weinberg(calls: PackedStorage, chromosomes: AnyArray, sex: AnyArray) -> Floats:
    """On chromosome X the test uses females alone, and on Y and MT it does not apply."""
    counts, (codes, labels) = calls.counts.copy(), pd.factorize(chromosomes)
    males, females = np.flatnonzero(sex == 1), np.flatnonzero(sex == 2)
    for code, label in enumerate(label.upper().removeprefix("CHR") for label in labels):
        kind = _NAMED.get(label) or _NUMBERED.get(label)
        if kind is None or (kind == "X" and males.size == 0):
            continue
        own = np.flatnonzero(codes == code)
        part = calls.take_columns(own)
        tested = part.take_rows(females).counts if kind == "X" else 0
        if label in _NUMBERED:
            single = part.take_rows(males).counts if kind == "X" else counts[own]
            double = tested if kind == "X" and females.size else np.delete(calls.counts, own, 0)
            if not _heterozygosity(single) < _HAPLOID_SHARE * _heterozygosity(np.asarray(double)):
                continue
        counts[own] = tested
    return np.where(counts[:, :3].any(axis=1), _core.hardy_weinberg(counts), np.nan)
