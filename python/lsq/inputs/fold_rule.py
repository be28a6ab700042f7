"""Seeded folds that any block of rows can work out for itself."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Data, Ints


class FoldRule(NamedTuple):
    folds: Data
    groups: Data
    seed: int


def seeded_folds(start: int, size: int, count: int, seed: int) -> Ints:
    """The folds of rows start…start + size − 1. Each run of `count` rows is dealt out at random."""
    first, runs = start // count, -(-(start % count + size) // count)
    generator = np.random.PCG64(seed)
    generator.advance(first * count)
    dealt = generator.random_raw((runs, count)).argsort(axis=1)
    return dealt.ravel()[start % count :][:size].astype(np.int64)
