"""Frequencies, missing calls and the Hardy–Weinberg test, and the limits that `filter` sets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.genomics.inheritance import FEMALE, HAPLOID, MALE, Inheritance, Kind
from lsq.genomics.storage import GenotypeStorage
from lsq.runtime.errors import InputError

# plink2 refuses to estimate linkage, or frequencies for a PCA, from fewer founders than this.
FEWEST_FOUNDERS = 50
# Up to this many failures are not "most" of a cohort, unless nothing else is left.
_HANDFUL = 10


class Limit(NamedTuple):
    """An option of `filter`, and the likely cause if most of a cohort fails its default."""

    default: float
    removes: str
    likely_cause: str


LIMITS = {
    "max_sample_missing": Limit(0.1, "sample", "merged panels leave many calls missing"),
    "max_missing": Limit(0.05, "variant", "merged panels leave many calls missing"),
    "min_maf": Limit(0.01, "variant", "most variants of sequenced samples are rare"),
    "min_hwe_p": Limit(
        1e-10,
        "variant",
        "Hardy–Weinberg proportions do not hold in inbred lines, mixed populations or families "
        "whose parents are not named",
    ),
}


def refuse_removing_most(name: str, failed: Bools) -> None:
    count = int(failed.sum())
    limit = LIMITS[name]
    if count > max(len(failed) / 2, min(_HANDFUL, len(failed) - 1), 0):
        raise InputError(
            f"the default {name}={limit.default} would remove {count} of {len(failed)} "
            f"{limit.removes}s; {limit.likely_cause}. Give filter the limits that suit these data: "
            "it then applies only those"
        )


def _share(part: AnyArray, whole: AnyArray) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def _part(
    calls: GenotypeStorage, inheritance: Inheritance, kind: Kind, samples: Bools
) -> GenotypeStorage:
    return calls.take_columns(np.flatnonzero(inheritance.kinds == kind)).among(samples)


def _observed(calls: GenotypeStorage) -> Ints:
    return np.asarray(calls.shape[0] - calls.counts[:, 3])


def call_rates(calls: GenotypeStorage, inheritance: Inheritance) -> dict[str, Any]:
    """n, missing and het. Only males can miss a call on Y."""
    on_y = inheritance.kinds == Kind.Y
    males = _part(calls, inheritance, Kind.Y, inheritance.y_carriers)
    counts = calls.counts.copy()
    n = _observed(calls)
    counts[on_y] = males.counts
    n[on_y] = _observed(males)
    missing = _share(counts[:, 3], n + counts[:, 3])
    if MALE not in inheritance.sex:
        missing[on_y] = np.nan
    return {"n": n, "missing": missing, "het": _share(counts[:, 1], counts[:, :3].sum(axis=1))}


def frequencies(
    calls: GenotypeStorage, inheritance: Inheritance, founders_only: bool
) -> dict[str, Floats]:
    """freq, maf, mac and info. A haploid sample has one allele, which is stored as two."""

    def sums(part: GenotypeStorage) -> Floats:
        return np.column_stack([_observed(part), part.tally.sums, part.tally.squares])

    samples = inheritance.reference(founders_only, min(FEWEST_FOUNDERS, calls.shape[0] / 10))
    kinds = inheritance.kinds
    everyone = sums(calls.among(samples))
    on_y = _part(calls, inheritance, Kind.Y, samples & inheritance.y_carriers)
    everyone[kinds == Kind.Y] = sums(on_y)
    haploid = np.where(np.isin(kinds, HAPLOID)[:, None], everyone, 0)
    males = samples & (inheritance.sex == MALE)
    haploid[kinds == Kind.X] = sums(_part(calls, inheritance, Kind.X, males))

    alleles = 2 * everyone[:, 0] - haploid[:, 0]
    copies = everyone[:, 1] - haploid[:, 1] / 2
    mac = np.maximum(np.minimum(copies, alleles - copies), 0)
    maf = _share(mac, alleles)
    # Known genotypes would have a variance of 2f(1 − f), or twice that if they are haploid.
    expected_squares = 2 * maf * (1 - maf) * (everyone[:, 0] + haploid[:, 0])
    info = _share(everyone[:, 2], expected_squares)
    return {"freq": _share(copies, alleles), "maf": maf, "mac": mac, "info": info}


def hardy_weinberg(calls: GenotypeStorage, inheritance: Inheritance, founders_only: bool) -> Floats:
    """The exact test, on known females for X. It does not apply to Y and MT."""
    samples = inheritance.reference(founders_only, 0)
    kinds = inheritance.kinds
    counts = np.where((kinds == Kind.AUTOSOMAL)[:, None], calls.among(samples).counts, 0)
    females = samples & (inheritance.sex == FEMALE)
    counts[kinds == Kind.X] = _part(calls, inheritance, Kind.X, females).counts
    return np.where(counts[:, :3].any(axis=1), _core.hardy_weinberg(counts), np.nan)


def missing_by_sample(calls: GenotypeStorage, inheritance: Inheritance) -> Floats:
    """The share of its variants at which a sample has no call. Y counts for males alone."""
    on_y = inheritance.kinds == Kind.Y
    males = inheritance.sex == MALE
    incomplete = calls.counts[:, 3] > 0
    elsewhere, y_only = (
        calls.take_columns(np.flatnonzero(incomplete & chosen)).missing_by_sample()
        for chosen in (~on_y, on_y)
    )
    return _share(elsewhere + males * y_only, (~on_y).sum() + males * on_y.sum())


def failing(
    name: str, limit: float, calls: GenotypeStorage, inheritance: Inheritance, founders_only: bool
) -> Bools:
    """The samples or variants that fail one of the limits of `filter`."""
    if name == "max_sample_missing":
        return missing_by_sample(calls, inheritance) > limit
    if name == "max_missing":
        return np.asarray(call_rates(calls, inheritance)["missing"] > limit)
    if name == "min_hwe_p":
        return hardy_weinberg(calls, inheritance, founders_only) < limit
    values = frequencies(calls, inheritance, founders_only)[name.removeprefix("min_")]
    return np.nan_to_num(values) < limit
