"""Frequencies, missing calls and the Hardy–Weinberg test, and the limits that `filter` sets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.genomics.inheritance import FEMALE, MALE, Inheritance, Kind
from lsq.genomics.packed import PackedStorage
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
    count, limit = int(failed.sum()), LIMITS[name]
    if count > max(len(failed) / 2, min(_HANDFUL, len(failed) - 1), 0):
        raise InputError(
            f"the default {name}={limit.default} would remove {count} of {len(failed)} "
            f"{limit.removes}s; {limit.likely_cause}. Give filter the limits that suit these data: "
            "it then applies only those"
        )


def _share(part: AnyArray, whole: AnyArray) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def _counts(calls: PackedStorage, inheritance: Inheritance, kind: Kind, samples: Bools) -> Ints:
    return calls.take_columns(np.flatnonzero(inheritance.kinds == kind)).among(samples).counts


def call_rates(calls: PackedStorage, inheritance: Inheritance) -> dict[str, Any]:
    """n, missing and het. Only males can miss a call on Y."""
    counts, on_y = calls.counts.copy(), inheritance.kinds == Kind.Y
    counts[on_y] = _counts(calls, inheritance, Kind.Y, inheritance.y_carriers)
    n = counts[:, :3].sum(axis=1)
    missing = _share(counts[:, 3], counts.sum(axis=1))
    if MALE not in inheritance.sex:
        missing[on_y] = np.nan
    return {"n": n, "missing": missing, "het": _share(counts[:, 1], n)}


def frequencies(
    calls: PackedStorage, inheritance: Inheritance, founders_only: bool
) -> dict[str, Floats]:
    """freq and maf. A male has one copy of X where the others have two."""
    samples = inheritance.reference(founders_only, min(FEWEST_FOUNDERS, calls.shape[0] / 10))
    counts, kinds = calls.among(samples).counts * 1.0, inheritance.kinds
    males = samples & (inheritance.sex == MALE)
    counts[kinds == Kind.X] -= _counts(calls, inheritance, Kind.X, males) / 2
    counts[kinds == Kind.Y] = _counts(calls, inheritance, Kind.Y, samples & inheritance.y_carriers)
    none, one, two, _ = counts.T
    alleles = 2 * (none + one + two)
    return {
        "freq": _share(one + 2 * two, alleles),
        "maf": _share(one + 2 * np.minimum(none, two), alleles),
    }


def hardy_weinberg(calls: PackedStorage, inheritance: Inheritance, founders_only: bool) -> Floats:
    """The exact test, on known females for X. It does not apply to Y and MT."""
    samples, kinds = inheritance.reference(founders_only, 0), inheritance.kinds
    counts = np.where((kinds == Kind.AUTOSOMAL)[:, None], calls.among(samples).counts, 0)
    females = samples & (inheritance.sex == FEMALE)
    counts[kinds == Kind.X] = _counts(calls, inheritance, Kind.X, females)
    return np.where(counts[:, :3].any(axis=1), _core.hardy_weinberg(counts), np.nan)


def missing_by_sample(calls: PackedStorage, inheritance: Inheritance) -> Floats:
    """The share of its variants at which a sample has no call. Y counts for males alone."""
    on_y, males = inheritance.kinds == Kind.Y, inheritance.sex == MALE
    incomplete = calls.counts[:, 3] > 0
    elsewhere, y_only = (
        calls.take_columns(np.flatnonzero(incomplete & chosen)).missing_by_sample()
        for chosen in (~on_y, on_y)
    )
    return _share(elsewhere + males * y_only, (~on_y).sum() + males * on_y.sum())


def failing(
    name: str, limit: float, calls: PackedStorage, inheritance: Inheritance, founders_only: bool
) -> Bools:
    """The samples or variants that fail one of `LIMITS`."""
    if name == "max_sample_missing":
        return missing_by_sample(calls, inheritance) > limit
    if name == "max_missing":
        return np.asarray(call_rates(calls, inheritance)["missing"] > limit)
    if name == "min_maf":
        return np.nan_to_num(frequencies(calls, inheritance, founders_only)["maf"]) < limit
    return hardy_weinberg(calls, inheritance, founders_only) < limit
