"""Polygenic scores: a table of weights, applied to a cohort."""

from __future__ import annotations

from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.inheritance import HAPLOID, Inheritance, Kind
from lsq.genomics.matching import Match, Matches, describe, match_variants
from lsq.genomics.score_files import Weights, read_weights
from lsq.genomics.storage import GenotypeStorage
from lsq.inputs.checks import fraction, one_of
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

__all__ = ["Match", "Strand", "score"]

Strand = Literal["same", "flip", "flip_keep_palindromic"]
_CALLS_PER_BLOCK = 2**22  # 32 MB as floats


def score(
    storage: GenotypeStorage,
    variants: pd.DataFrame,
    inheritance: Inheritance,
    source: Data,
    *,
    min_overlap: float,
    strand: Strand | None,
    match: Match | None,
) -> pd.Series[Any]:
    """Each sample's score, by position, with the counts of what matched in `attrs`."""
    min_overlap = fraction(min_overlap, "min_overlap", closed=True)
    if strand is not None:
        one_of(strand, "strand", get_args(Strand))
    if match is not None:
        one_of(match, "match", get_args(Match))
    weights = read_weights(source)
    complement = strand not in (None, "same")
    matches = match_variants(weights.variants, variants, match or weights.match, complement)
    if strand is None and matches.complemented.any():
        raise InputError(
            f"{matches.complemented.sum()} weights, such as "
            f"{describe(weights.variants, np.argmax(matches.complemented))}, match only on the "
            'other strand. Pass strand="flip" to use them and leave out the A/T and C/G variants, '
            'whose strand cannot be told, or strand="same" to leave them out'
        )
    is_used = matches.positions >= 0
    if strand == "flip":
        is_used &= ~matches.palindromic
    counts = _counts(matches, is_used)
    report = ", ".join(f"{name} = {count}" for name, count in counts.items())
    used = np.flatnonzero(is_used)
    if len(used) < max(min_overlap * len(is_used), 1):
        raise InputError(
            f"only {len(used)} of the {len(is_used)} weights match a variant ({report}). Check the "
            "IDs and the genome build, choose another rule with match=, or lower min_overlap"
        )
    _refuse_repeats(weights, matches, used)
    logger.info("score: %s", report)

    used = used[np.argsort(matches.positions[used], kind="stable")]  # as the files are read
    kinds = inheritance.kinds[matches.positions[used]]
    by_dosage = weights.by_dosage.copy()
    # A haploid copy is stored as two, and gets the weight of one.
    haploid = used[np.isin(kinds, HAPLOID) & weights.per_haploid_copy]
    by_dosage[haploid, 2] = by_dosage[haploid, 1]
    by_dosage[haploid, 1] = by_dosage[haploid, ::2].mean(axis=1)
    calls = matches.storage(storage, np.full(len(is_used), np.nan), weights.variants["id"])
    sums = np.zeros(storage.shape[0])
    of_males = (kinds == Kind.Y) & weights.males_only[used]
    for samples, own in (
        (np.ones(len(sums), bool), used[~of_males]),
        (inheritance.y_carriers, used[of_males]),
    ):
        if samples.any() and len(own):
            means = None if weights.freq is None else 2 * weights.freq[own]
            sums[samples] += _streamed(
                calls.take_columns(own).among(samples), means, by_dosage[own]
            )
    result = pd.Series(sums, name="score")
    result.attrs.update(counts)
    return result


def _streamed(calls: GenotypeStorage, means: Floats | None, by_dosage: Floats) -> Floats:
    """Without `means`, a block gives its own."""

    def of_block(block: GenotypeStorage, columns: slice) -> Floats:
        if means is not None:
            return _sums(block, means[columns], by_dosage[columns])
        observed = np.maximum(block.shape[0] - block.counts[:, 3], 1)
        return _sums(block, block.tally.sums / observed, by_dosage[columns])

    return np.asarray(sum(sums for _, sums in calls.map_placed_blocks(of_block)))


def _sums(calls: GenotypeStorage, means: Floats, by_dosage: Floats) -> Floats:
    """As in plink2, a missing call has each of its two copies at the allele's frequency."""
    first_copy, second_copy = np.diff(by_dosage, axis=1).T
    sums: Floats = (
        by_dosage[:, 0].sum() + calls.imputed(means).times(first_copy[:, None].copy())[:, 0]
    )
    not_additive = np.flatnonzero(~np.isclose(first_copy, second_copy, rtol=1e-15, atol=0))
    width = max(_CALLS_PER_BLOCK // max(len(sums), 1), 1)
    for start in range(0, len(not_additive), width):
        block = not_additive[start : start + width]
        second_copies = np.maximum(calls.take_columns(block).to_array() - 1, 0)
        second_copies = np.where(np.isnan(second_copies), means[block] / 2, second_copies)
        sums += (second_copies * (second_copy[block] - first_copy[block])).sum(axis=1)
    return sums


def _counts(matches: Matches, is_used: Bools) -> dict[str, int]:
    """Those that were used, and then those that were left out, each under one reason."""
    found = matches.positions >= 0
    other_strand = matches.complemented & ~found
    masks = {
        "n_matched": is_used,
        "n_swapped": is_used & matches.swapped,
        "n_flipped": is_used & matches.complemented,
        "n_absent": ~matches.present,
        "n_other_alleles": matches.present & ~(found | other_strand | matches.ambiguous),
        "n_other_strand": other_strand,
        "n_palindromic": found & ~is_used,
        "n_ambiguous": matches.ambiguous,
    }
    return {name: int(mask.sum()) for name, mask in masks.items()}


def _refuse_repeats(weights: Weights, matches: Matches, used: Ints) -> None:
    repeated = pd.MultiIndex.from_arrays(
        [matches.positions[used], weights.models[used]]
    ).duplicated()
    if repeated.any():
        variant = describe(weights.variants, used[np.argmax(repeated)])
        raise InputError(f"the weights list the variant {variant} more than once; keep one")
