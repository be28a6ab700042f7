"""Polygenic scores: a table of weights, applied to a cohort."""

from __future__ import annotations

from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Ints
from lsq.genomics.matching import Match, Matches, describe, match_variants
from lsq.genomics.packed import PackedStorage
from lsq.genomics.score_files import Weights, read_weights
from lsq.inputs.checks import fraction, one_of
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

__all__ = ["Match", "Strand", "score"]

Strand = Literal["same", "flip", "flip_keep_palindromic"]


def score(
    storage: PackedStorage,
    variants: pd.DataFrame,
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

    unfilled = np.full(len(is_used), np.nan)
    calls = matches.storage(storage, unfilled, weights.variants["id"]).take_columns(used)
    calls = calls.imputed(calls.moments()[0] if weights.freq is None else 2 * weights.freq[used])
    result = pd.Series(calls.times(weights.beta[used, None])[:, 0], name="score")
    result.attrs.update(counts)
    return result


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
    repeated = pd.Index(matches.positions[used]).duplicated()
    if repeated.any():
        variant = describe(weights.variants, used[np.argmax(repeated)])
        raise InputError(f"the weights list the variant {variant} more than once; keep one")
