"""Which rows each fold of a cross-validation holds out."""

from __future__ import annotations

import heapq
import numbers
from typing import NamedTuple

import numpy as np

from lsq._types import Bools, Data, Ints
from lsq.inputs.checks import whole_number
from lsq.inputs.model_data import ModelData
from lsq.runtime.errors import InputError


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


def assign_folds(data: ModelData, rule: FoldRule, family: str | None = None) -> Ints:
    """A fold number from 0 for each row. With a `family`, folds share out the rows where y is 0."""
    if isinstance(rule.folds, numbers.Number):
        labels = _counted_folds(data, rule, None if family is None else _rarer_rows(data.y > 0))
    else:
        labels = _given_folds(data, rule)
    if family == "binomial":
        _require_in_every_fold(labels, data.y > 0, "cases")
        _require_in_every_fold(labels, data.y < 1, "controls")
    elif family == "poisson" and np.ptp(labels[data.y > 0]) == 0:
        raise InputError("one fold holds every count above 0, so the others have none to fit")
    return labels


def _rarer_rows(marked: Bools) -> Bools:
    return marked if 2 * marked.sum() <= len(marked) else ~marked


def _require_in_every_fold(labels: Ints, marked: Bools, name: str) -> None:
    counts = np.bincount(labels, marked)
    if not counts.all():
        raise InputError(
            f"a fold has no {name}: {marked.sum()} lie in {np.count_nonzero(counts)} of the "
            f"{len(counts)} folds; use fewer folds, or other folds or groups"
        )


def _counted_folds(data: ModelData, rule: FoldRule, rare: Bools | None) -> Ints:
    count = whole_number(rule.folds, "folds", 2)
    seed = whole_number(rule.seed, "seed", 0)
    members, size = group_members(data, rule.groups)
    if count > size:
        units = "rows" if size == len(members) else "groups"
        raise ValueError(f"folds={count} is more than the {size} {units}")
    if rule.groups is not None:
        rare_counts = np.bincount(members[:0] if rare is None else members[rare], minlength=size)
        return _balanced_folds(np.bincount(members), rare_counts, count, seed)[members]
    if rare is None:
        return seeded_folds(0, size, count, seed)
    shuffled = np.random.default_rng(seed).permutation(size)
    labels = np.empty(size, np.int64)
    labels[shuffled[np.argsort(~rare[shuffled], kind="stable")]] = np.arange(size) % count
    return labels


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


def _balanced_folds(sizes: Ints, rare_counts: Ints, count: int, seed: int) -> Ints:
    """A fold for each group: the largest groups first, each to the fold that is smallest so far.

    The groups with rows of the rarer class go before the others, and are measured by those rows.
    """
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.lexsort((-sizes[order], -rare_counts[order]))]
    with_rare, others = np.split(order, [np.count_nonzero(rare_counts)])
    folds = np.empty(len(sizes), np.int64)
    rare_loads = [(0, 0, fold) for fold in range(count)]
    for group in with_rare.tolist():
        rare, load, fold = rare_loads[0]
        folds[group] = fold
        grown = rare + int(rare_counts[group]), load + int(sizes[group]), fold
        heapq.heapreplace(rare_loads, grown)
    loads = sorted((load, fold) for _, load, fold in rare_loads)
    for group in others.tolist():
        load, fold = loads[0]
        folds[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return folds
