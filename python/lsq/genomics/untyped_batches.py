"""Finding variants that the same samples lack, as when one batch was typed on another array.

A scan pays for each missing call. Such variants are quicker to scan on the other samples alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Bools, Ints
from lsq.genomics.packed import PackedStorage

# With this share of its calls missing, a variant takes about twice as long.
_LEAST_MISSING = 0.02
# So many variants repay a null model of their own. One in this many is looked at first.
_FEWEST_VARIANTS = 32
# Under this many calls in all, the scan takes milliseconds anyway.
_FEWEST_CALLS = 2**22
# A batch accounts for at least this share of the missing calls of each of its variants.
_OVERLAP = 0.5
# The search ends once this many variants have led to no batch.
_MOST_FAILURES = 3


class Batch(NamedTuple):
    variants: Ints
    typed: Bools  # the samples that have a call for at least one of them


def untyped_batches(X: PackedStorage, variants: Ints) -> list[Batch]:
    """Sets of `variants` with no member in common."""
    least = _LEAST_MISSING * X.shape[0]
    if X.shape[0] * len(variants) < _FEWEST_CALLS:
        return []
    if _missing(X, variants[::_FEWEST_VARIANTS]).max() < least:
        return []
    missing = _missing(X, variants)
    left = (missing >= least) & (missing < X.shape[0])
    batches = []
    failures = 0
    while failures < _MOST_FAILURES and left.sum() >= _FEWEST_VARIANTS:
        candidates = np.flatnonzero(left)
        seed = candidates[np.argsort(missing[candidates], kind="stable")[len(candidates) // 2]]
        lacking = X.take_columns(variants[[seed]]).missing_by_sample() > 0
        shared = _missing(X.among(lacking), variants[candidates])
        # Members differ from the seed only by sporadic missing calls.
        alike = missing[seed] - shared < min(least, _OVERLAP * missing[seed])
        members = candidates[alike & (shared >= _OVERLAP * missing[candidates])]
        left[members] = False
        typed = X.take_columns(variants[members]).missing_by_sample() < len(members)
        if len(members) >= _FEWEST_VARIANTS and (~typed).sum() >= _OVERLAP * missing[seed]:
            batches.append(Batch(variants[members], typed))
        else:
            failures += 1
    return batches


def _missing(X: PackedStorage, variants: Ints) -> Ints:
    return X.take_columns(variants).counts[:, 3]
