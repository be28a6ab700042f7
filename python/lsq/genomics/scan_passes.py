"""Which samples and null model each variant is tested with, and the passes over the variants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Bools, Floats, Ints
from lsq.genomics.inheritance import FEMALE, HAPLOID, MALE, Inheritance, Kind
from lsq.genomics.missing_codes import CodeSearch
from lsq.genomics.mixed_scan import Relatives
from lsq.genomics.null_model import (
    STATUSES,
    Estimates,
    LeastSquares,
    LinearNull,
    LogisticNull,
    Test,
)
from lsq.genomics.packed import PackedStorage
from lsq.genomics.scan_traits import Adjustment
from lsq.genomics.shared_pass import Member, SharedPass, shared_passes
from lsq.genomics.storage import GenotypeStorage
from lsq.genomics.untyped_batches import Batch, untyped_batches
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.progress import step

# A file is decoded in blocks of this many values, which repay setting a test up for each.
_BLOCK_ENTRIES = 2**23
# The pages of a mapped file are given back after this many calls, which take 256 MB.
_RELEASED_ENTRIES = 2**30
# This many null models are held at once, to share the decoding and the products.
GROUPS_PER_PASS = 32


class Group(NamedTuple):
    """Traits that share their samples: some quantities, or one binary trait."""

    traits: Ints
    rows: Ints
    Y: Floats
    binary: bool
    covariates: Storage
    null: LinearNull
    adjustments: Sequence[Adjustment]


class _Job(NamedTuple):
    """One null model's share of a pass. Without a test, its variants get a status."""

    variants: Ints
    rows: Ints
    traits: Ints
    covariates: Storage
    exact_fits: Ints  # the traits that the covariates explain
    test: Test | None = None


class _Background(NamedTuple):
    """What stands for the rest of the genome: a kinship, or each trait's polygenic prediction."""

    K: Floats | None = None
    offsets: Floats | None = None
    inflations: Floats | None = None  # of the variance of each trait's scores


class Passes(NamedTuple):
    """What all the traits of a scan share."""

    X: Storage
    chromosomes: Any
    inheritance: Inheritance | None
    relatives: Relatives | None
    code_search: CodeSearch
    client: Any
    releases: bool  # gives back the pages of a mapped file as it goes

    def run(self, chunk: Ints, groups: Sequence[Group], trait_count: int) -> Estimates:
        """The estimates for some consecutive variants."""
        found = Estimates.untested(len(chunk), trait_count, "too_few_samples")
        X = self.X
        width = GROUPS_PER_PASS if self.relatives is None else 1
        # Least squares on the complete cases is the same either way. The other tests are not.
        plain = self.relatives is None and not all(group.binary for group in groups)
        batches = untyped_batches(X, chunk) if plain and isinstance(X, PackedStorage) else []
        for first in range(0, len(groups), width):
            queues = [self._jobs(group, chunk, batches) for group in groups[first : first + width]]
            for jobs in zip(*queues, strict=True):
                at = jobs[0].variants - chunk[0]
                for job in jobs:
                    found.status[np.ix_(at, job.exact_fits)] = STATUSES.index("perfect_fit")
                tested = [job for job in jobs if job.test is not None]
                for job, part in zip(tested, self._pass(tested) if tested else [], strict=True):
                    found.put(at, job.traits, part)
        if self.inheritance is not None:  # one copy of a haploid allele is stored as two
            haploid = np.isin(self.inheritance.kinds[chunk], HAPLOID)
            found.beta[haploid] *= 2
            found.se[haploid] *= 2
        return found

    def tested_samples(self, kind: Kind, rows: Ints) -> Bools:
        """As in plink2, Y is tested in males, and X in those of known sex if both sexes occur."""
        if self.inheritance is not None and kind == Kind.Y:
            return self.inheritance.y_carriers[rows]
        sex = self._sex_covariate(kind, rows)
        return np.ones(len(rows), bool) if sex is None else sex != 0

    def _sex_covariate(self, kind: Kind, rows: Ints) -> AnyArray | None:
        if self.inheritance is None or kind != Kind.X:
            return None
        sex = self.inheritance.sex[rows]
        return sex if MALE in sex and FEMALE in sex else None

    def _jobs(self, group: Group, chunk: Ints, batches: list[Batch]) -> Iterator[_Job]:
        """Every group cuts a chunk into the same sets of variants."""
        kinds = np.zeros(len(chunk)) if self.inheritance is None else self.inheritance.kinds[chunk]
        kinds = np.where(kinds == Kind.MT, Kind.AUTOSOMAL, kinds)
        for kind in (Kind.AUTOSOMAL, Kind.X, Kind.Y):
            variants = chunk[kinds == kind]
            if variants.size == 0:
                continue
            samples = self.tested_samples(kind, group.rows)
            covariates = group.covariates
            if (sex := self._sex_covariate(kind, group.rows)) is not None:
                precision = np.append(covariates.column_precisions, 0)
                covariates = DenseStorage(np.column_stack([covariates.to_array(), sex]), precision)
            parts = []
            for batch in batches:
                typed = samples & batch.typed[group.rows]
                inside = np.isin(variants, batch.variants)
                narrows = not group.binary and typed.sum() > covariates.shape[1] + 2
                parts.append((variants[inside], typed if narrows else samples))
                variants = variants[~inside]
            for part, among in [(variants, samples), *parts]:
                C = _among(covariates, np.flatnonzero(among))
                for chosen, background in (
                    self._backgrounds(group, among, part) if part.size else ()
                ):
                    yield _job(group, part[chosen], among, C, background)

    def _backgrounds(
        self, group: Group, samples: Bools, variants: Ints
    ) -> Iterator[tuple[Ints, _Background]]:
        """Positions in `variants`, with the background that they share."""
        if self.relatives is not None and samples.any():
            for chosen, K in self.relatives.parts(group.rows[samples], variants):
                yield chosen, _Background(K)
        elif group.adjustments:
            labels = self.chromosomes.iloc[variants]
            by_trait = [adjustment.by_chromosome(labels) for adjustment in group.adjustments]
            for parts in zip(*by_trait, strict=True):
                positions, offsets, inflations = zip(*parts, strict=True)
                predictions = np.column_stack(offsets)[samples]
                yield positions[0], _Background(None, predictions, np.array(inflations))
        else:
            yield np.arange(len(variants)), _Background()

    def _pass(self, jobs: list[_Job]) -> list[Estimates]:
        variants = jobs[0].variants
        rows = np.flatnonzero(np.bincount(np.hstack([job.rows for job in jobs])))
        X = self.X if len(variants) == self.X.shape[1] else self.X.take_columns(variants)
        scan_block = partial(_scan_block, _tests(jobs, rows), self.code_search.pending)
        scan = partial(_scan_blocks, scan_block, self.releases)
        if self.client is None:
            blocks = scan(_among(X, rows))
        else:
            from lsq.matrix.cluster import map_column_blocks

            parts = map_column_blocks(self.client, scan, _among(X, rows))
            blocks = [block for part in parts for block in part]
        if any(block.saw_other_values for block in blocks):
            self.code_search.run()
        return [Estimates.stacked(block.estimates[k] for block in blocks) for k in range(len(jobs))]


def _job(
    group: Group,
    variants: Ints,
    samples: Bools,
    covariates: Storage,
    background: _Background,
) -> _Job:
    K, offsets, inflations = background
    job = _Job(variants, group.rows[samples], group.traits, covariates, group.traits[:0])
    if not samples.any():
        return job
    Y = group.Y[samples]
    residuals = Y if offsets is None or group.binary else Y - offsets
    as_given = covariates is group.covariates and residuals is Y
    null = group.null if as_given else LinearNull.of(residuals, covariates)
    if len(Y) < null.rank + 2:
        return job
    ratios = np.array([each.variance_ratio for each in group.adjustments] or [1.0] * Y.shape[1])
    if inflations is None:
        inflations = np.ones(len(ratios))
    varies = np.ptp(Y, axis=0) > 0 if group.binary else null.norms > 0
    if not group.binary:
        job = job._replace(traits=group.traits[varies], exact_fits=group.traits[~varies])
    if not varies.any():
        return job
    test: Test
    if group.binary:
        offset = None if offsets is None else offsets[:, 0]
        test = LogisticNull.of(Y[:, 0], covariates, offset, K, ratios[0], inflations[0]).test
    else:
        test = null.test(K, ratios, inflations)
    return job._replace(test=test)


class _OwnPass(NamedTuple):
    """A test that shares no products, in the form of a `SharedPass`."""

    members: list[int]
    rows: Ints
    test: Test

    def run(self, X: Storage, matrix: _core.Matrix) -> list[Estimates]:
        return [self.test(matrix, X.coarsest_precision)]


def _tests(jobs: list[_Job], rows: Ints) -> list[SharedPass | _OwnPass]:
    """Their members are positions in `jobs`, and their rows positions in `rows`."""
    members = {}
    alone = {}
    for k, job in enumerate(jobs):
        assert job.test is not None
        alone[k] = _OwnPass([k], np.searchsorted(rows, job.rows), job.test)
        if isinstance(job.test, LeastSquares):
            members[k] = Member(alone[k].rows, job.covariates, job.test)
    shared = list(shared_passes(members, len(rows)))
    served = {k for each in shared for k in each.members}
    return [*shared, *(own for k, own in alone.items() if k not in served)]


class _Block(NamedTuple):
    estimates: dict[int, Estimates]  # by job
    saw_other_values: bool  # than dosages


def _among(X: Storage, rows: Ints) -> Storage:
    return X if len(rows) == X.shape[0] else X.take_rows(rows)


def _scan_blocks(scan: Callable[[Storage], _Block], releases: bool, X: Storage) -> list[_Block]:
    if not isinstance(X, GenotypeStorage):
        return [scan(X)]
    count = min(1 + X.file_samples * X.shape[1] // _RELEASED_ENTRIES, X.shape[1]) if releases else 1
    blocks: list[_Block] = []
    for done, columns in enumerate(np.array_split(np.arange(X.shape[1]), count)):
        part = X if count == 1 else X.take_columns(columns)
        with step("scanning", done, count):
            blocks += (block for _, block in part.map_blocks(scan, _BLOCK_ENTRIES))
        if releases:
            X.release()
    return blocks


def _scan_block(tests: list[SharedPass | _OwnPass], watch: bool, X: Storage) -> _Block:
    estimates: dict[int, Estimates] = {}
    saw_other_values = False
    for test in tests:
        own = _among(X, test.rows)
        matrix = own.core()
        watched = _core.RangeWatch(matrix)
        estimates.update(
            zip(test.members, test.run(own, watched if watch else matrix), strict=True)
        )
        saw_other_values |= watched.saw_other_values
    return _Block(estimates, saw_other_values)
