"""The variants of the whole-genome model, and the passes over them."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.linalg.projection import Projection
from lsq.matrix.storage import Storage
from lsq.runtime.progress import report
from lsq.runtime.tasks import map_tasks
from lsq.solvers.polygenic.households import Households

NONE_LEFT_OUT = -1
# A variant with less than this share of its variance left by the covariates is only rounding.
_LEAST_RESIDUAL_SHARE = 1e-4
_COMMON_FREQUENCY = 0.05
_FEWEST_COMMON = 48


class Genome:
    """Z: packed calls, standardised over their samples, with the covariates projected out.

    Each variant has a `group`, numbered from 0. A variant that does not vary has a `scale` of 0.
    """

    households: Households | None = None
    gram_scale = 1.0  # takes `grams` to these samples

    def __init__(self, calls: Storage, group: Ints, covariates: Storage) -> None:
        self.mean, sd = calls.moments()
        self.calls = calls.imputed(self.mean)
        self.group = group
        self.covariates = covariates
        self.projection = Projection.of(covariates, intercept=True)
        self.scale = 1 / np.where(sd > 0, sd, np.inf)
        self.core = _core.StandardizedCalls(self.calls.core(), self.scale, group)
        # Z'Q. The first column of Q is the intercept's, to which Z is orthogonal.
        self.loadings = np.zeros((len(sd), self.projection.rank), order="F")
        self.loadings[:, 1:] = self.core.cross(self.projection.basis[:, 1:])
        n = calls.shape[0]
        squares = n * (sd > 0) - np.square(self.loadings).sum(axis=1)
        self.squares = np.where(squares > _LEAST_RESIDUAL_SHARE * n, squares, 0)
        self.df = n - self.projection.rank

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    def among(self, samples: Ints) -> Genome:
        """The same variants in most of the samples, whose Gram matrices it takes in proportion."""
        part = Genome(self.calls.take_rows(samples), self.group, self.covariates.take_rows(samples))
        part.grams = self.grams
        part.gram_scale = part.df / self.df
        return part

    def with_households(self, households: Households) -> Genome:
        """It serves one trait at a time, with the normal prior."""
        other = copy.copy(self)
        other.households = households
        return other

    def of_variants(self, variants: Ints) -> _core.StandardizedCalls:
        calls = self.calls.take_columns(variants).core()
        return _core.StandardizedCalls(calls, self.scale[variants], self.group[variants])

    def common_variants(self, count: int) -> Ints:
        """At even steps. If there are too few, rare ones count too, and then some come twice."""
        usable = self.squares > 0
        common = usable & (np.abs(self.mean - 1) <= 1 - 2 * _COMMON_FREQUENCY)
        candidates = np.flatnonzero(common if common.sum() >= _FEWEST_COMMON else usable)
        return candidates[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)]

    def sum_without(self, values: Floats | AnyArray, left_out: Ints) -> Floats:
        """The sum of a value per variant, without each of the groups `left_out` in turn."""
        by_group = np.append(np.bincount(self.group, values), 0)
        return np.asarray(by_group.sum() - by_group[left_out])

    def count_without(self, left_out: Ints) -> Floats:
        return np.asarray(self._counts_without[left_out])

    @cached_property
    def _counts_without(self) -> Floats:
        each = np.append(np.arange(self.groups), NONE_LEFT_OUT)
        return np.maximum(self.sum_without(self.scale > 0, each), 1)

    def kinship_times(self, v: Floats, left_out: Ints) -> Floats:
        """Kv for K = ZZ'/M, where each column of v is a residual and may leave a group out."""
        product = self.core.kinship_times(v, left_out)
        product /= self.count_without(left_out)
        if households := self.households:
            product = households.blend(product, households.sums(v)[households.codes])
        return self.projection.residuals(product)

    def mean_eigenvalue(self, left_out: Ints) -> Floats:
        trace: AnyArray = self.sum_without(self.squares, left_out) / self.count_without(left_out)
        if households := self.households:
            explained = np.square(households.sums(self.projection.basis)).sum()
            trace = households.blend(trace, len(households.codes) - explained)
        return trace / self.df

    def columns(self, variants: Ints) -> Floats:
        calls = self.calls.take_columns(variants).to_array()
        calls -= self.mean[variants]
        calls *= self.scale[variants]
        return self.projection.residuals(calls)

    def along_covariates(self, per_copy: Floats) -> Floats:
        """Q'(G − mean)b, for effects b per copy."""
        effects = np.divide(per_copy, self.scale, out=np.zeros(len(per_copy)), where=self.scale > 0)
        return np.asarray(np.einsum("jk,j->k", self.loadings, effects))

    def scores(self, group: int, residuals: Floats) -> Floats:
        """Z'R for the variants of one group."""
        own = np.flatnonzero(self.group == group)
        scores = self.calls.take_columns(own).cross(residuals, self.mean[own])
        return np.asarray(scores * self.scale[own, None])

    def times_by_group(self, effects: Floats) -> Floats:
        """What each group adds to Zβ, as groups × samples × columns of β."""
        per_copy = effects * self.scale[:, None]

        def of_group(group: int) -> Floats:
            own = np.flatnonzero(self.group == group)
            values = self.calls.take_columns(own).times(per_copy[own], self.mean[own])
            return self.projection.residuals(values)

        return np.array(map_tasks(of_group, range(self.groups)))

    @cached_property
    def grams(self) -> AnyArray:
        """Row j holds the products of variant j with the variants of its block."""
        count = len(self.scale)
        width = _core.SWEEP_BLOCK
        _core.require_memory(4.0 * count * width)
        grams = np.zeros((count, width), np.float32)

        def fill(start: int) -> None:
            own = np.arange(start, min(start + width, count))
            gram = self.calls.take_columns(own).gram(self.mean[own], self.scale[own]).to_array()
            gram -= self.loadings[own] @ self.loadings[own].T
            kept = self.squares[own] > 0
            grams[own, : len(own)] = gram * np.outer(kept, kept)

        # In batches, between which this thread reports progress.
        batch = 128 * width
        for first in range(0, count, batch):
            report("measuring linkage", first / count)
            map_tasks(fill, range(first, min(first + batch, count), width))
        return grams
