"""Which rows each fold of a cross-validation holds out."""

from __future__ import annotations

import heapq
import numbers
from typing import NamedTuple

import numpy as np

from lsq._types import Data, Ints
from lsq.inputs.checks import whole_number
from lsq.inputs.model_data import ModelData


class FoldRule(NamedTuple):
    folds: Data
    groups: Data
    seed: int


def seeded_folds(start: int, size: int, count: int, seed: int) -> Ints:
    """The folds of `size` rows from row `start`. Each run of `count` rows is dealt out at random.

    Any block of rows can thus work out its own folds.
    """
    first = start // count
    runs = -(-(start % count + size) // count)
    generator = np.random.PCG64(seed)
    generator.advance(first * count)
    dealt = generator.random_raw((runs, count)).argsort(axis=1)
    return dealt.ravel()[start % count :][:size].astype(np.int64)


def assign_folds(data: ModelData, rule: FoldRule) -> Ints:
    """A fold number from 0 for each row."""
    if not isinstance(rule.folds, numbers.Number):
        return _given_folds(data, rule)
    count = whole_number(rule.folds, "folds", 2)
    seed = whole_number(rule.seed, "seed", 0)
    members, size = group_members(data, rule.groups)
    if count > size:
        units = "rows" if size == len(members) else "groups"
        raise ValueError(f"folds={count} is more than the {size} {units}")
    if rule.groups is None:
        return seeded_folds(0, size, count, seed)
    return _balanced_folds(np.bincount(members), count, seed)[members]


def group_members(data: ModelData, groups: Data) -> tuple[Ints, int]:
    """Each row's group, and their count. With no `groups`, each row is its own."""
    n = data.rows.n_kept
    return (np.arange(n), n) if groups is None else data.group_codes(groups, "groups")


def _given_folds(data: ModelData, rule: FoldRule) -> Ints:
    if isinstance(rule.folds, str) and data.table is None:
        raise ValueError(f"folds must be a count or one label per row, not {rule.folds!r}")
    labels, count = data.group_codes(rule.folds, "folds")
    if count < 2:
        raise ValueError("folds has one label; cross-validation needs at least two")
    if rule.groups is not None:
        members, size = group_members(data, rule.groups)
        if len(np.unique(members * count + labels)) > size:
            raise ValueError("folds splits one of the groups; give either folds or groups")
    return labels


def _balanced_folds(sizes: Ints, count: int, seed: int) -> Ints:
    """A fold for each group: the largest groups first, each to the fold that is smallest so far."""
    order = np.random.default_rng(seed).permutation(len(sizes))
    loads = [(0, fold) for fold in range(count)]
    folds = np.empty(len(sizes), np.int64)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, fold = loads[0]
        folds[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return folds
