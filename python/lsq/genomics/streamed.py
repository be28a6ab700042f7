"""Compressed genotype files as a storage: decoded block by block, or once for many passes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.genomics.dosages import DosageStorage, joined
from lsq.genomics.packed import PackedStorage, bytes_per_variant
from lsq.genomics.storage import BLOCK_ENTRIES, CALL_THRESHOLD, GenotypeStorage, Result, Tally
from lsq.runtime.progress import report
from lsq.runtime.tasks import map_tasks

# A narrower block would read the covariates from memory too often.
_FEWEST_VARIANTS = 32
# Results wait until their batch ends. A longer batch leaves threads idle less often.
_BLOCKS_PER_THREAD = 16


@dataclass(frozen=True, eq=False)
class StreamedStorage(GenotypeStorage):
    """Each file has a `count` of variants, and `decode` gives a storage of some of them.

    One pass decodes blocks and drops them. `core` decodes the whole view and keeps it, for this
    view and for those that are taken from it later. A pickle holds only the files' paths.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("_plain", "_loaded")}

    @property
    def nbytes(self) -> int:
        return 2 * self.shape[0] * self.shape[1]

    def decoded(self) -> GenotypeStorage:
        """This view in memory, decoded on this thread and not kept."""
        self._require_present()
        if len(self.columns) == 0:
            return PackedStorage.in_memory(
                np.zeros((0, bytes_per_variant(self.shape[0])), np.uint8), self.shape[0]
            )
        wanted, places = np.unique(self.columns, return_inverse=True)
        starts = np.cumsum([0, *(file.count for file in self.files)])
        by_file = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
        parts = [
            part
            for file, start, variants in zip(self.files, starts, by_file, strict=False)
            if len(variants)
            for part in file.decode(variants - start)
        ]
        view = joined(parts).take_columns(places)
        view = view if self.rows is None else view.select_rows(self.rows)
        return replace(view, fill=self.fill, flipped=self.flipped)

    def map_placed_blocks(
        self, function: Callable[[GenotypeStorage, slice], Result], entries: int = BLOCK_ENTRIES
    ) -> Iterator[tuple[slice, Result]]:
        p = self.shape[1]
        width = max(entries // max(self.file_samples, 1), _FEWEST_VARIANTS)
        blocks = [slice(j, min(j + width, p)) for j in range(0, max(p, 1), width)]
        unloaded = replace(self)

        def run(block: slice) -> Result:
            view = unloaded.take_columns(np.arange(block.start, block.stop))
            return function(view.decoded(), block)

        length = _BLOCKS_PER_THREAD * _core.thread_count()
        for first in range(0, len(blocks), length):
            batch = blocks[first : first + length]
            yield from zip(batch, map_tasks(run, batch), strict=True)
            report("reading genotypes", (first + len(batch)) / len(blocks))

    def _collected(self, convert: Callable[[GenotypeStorage], GenotypeStorage]) -> GenotypeStorage:
        """The converted blocks side by side. The first one tells whether they can fit."""
        parts = []
        for block, part in self.map_blocks(convert):
            if block.start == 0 < block.stop:
                _core.require_memory(part.nbytes * (self.shape[1] / block.stop - 1))
            parts.append(part)
        return joined(parts)

    def loaded(self) -> GenotypeStorage:
        kept: dict[str, GenotypeStorage] = vars(self)
        if "_plain" not in kept:
            kept["_plain"] = replace(self, fill=None, flipped=None)._collected(_compact)
        if "_loaded" not in kept:
            view = replace(kept["_plain"], flipped=self.flipped)
            kept["_loaded"] = view if self.fill is None else view.imputed(self.fill)
        return kept["_loaded"]

    def _sharing(self, view: Self, take: Callable[[GenotypeStorage], GenotypeStorage]) -> Self:
        if "_plain" in vars(self):
            vars(view)["_plain"] = take(vars(self)["_plain"])
        return view

    def take_rows(self, rows: Ints) -> Self:
        return self._sharing(super().take_rows(rows), lambda plain: plain.select_rows(rows))

    def take_columns(self, columns: Ints) -> Self:
        return self._sharing(
            super().take_columns(columns), lambda plain: plain.take_columns(columns)
        )

    def imputed(self, means: Floats) -> Self:
        return self._sharing(super().imputed(means), lambda plain: plain)

    def core(self) -> _core.Packed | _core.Dosages:
        return self.loaded().core()

    def hard_calls(self, threshold: float = CALL_THRESHOLD) -> GenotypeStorage:
        return self._collected(lambda block: _compact(block.hard_calls(threshold)))

    def _count(self) -> Tally:
        if "_plain" in vars(self):
            return self.loaded().tally
        tallies = [tally for _, tally in self.map_blocks(lambda block: block.tally)]
        return Tally(*map(np.concatenate, zip(*tallies, strict=True)))

    def missing_by_sample(self) -> Ints:
        blocks = self.map_blocks(lambda block: block.missing_by_sample())
        return np.asarray(sum(counts for _, counts in blocks))

    def times(self, b: Floats, center: Floats | None = None) -> Floats:
        """A prediction needs one pass. A fit has loaded its view by now."""
        if "_plain" in vars(self):
            return super().times(b, center)

        def of_block(block: GenotypeStorage, own: slice) -> Floats:
            return block.times(np.asfortranarray(b[own]), None if center is None else center[own])

        return np.asarray(sum(part for _, part in self.map_placed_blocks(of_block)))

    def to_array(self) -> Floats:
        _core.require_memory(8.0 * self.shape[0] * self.shape[1])
        array = np.empty(self.shape, order="F")
        list(self.map_placed_blocks(lambda block, own: np.copyto(array[:, own], block.to_array())))
        return array


def _compact(block: GenotypeStorage) -> GenotypeStorage:
    if isinstance(block, DosageStorage):
        return block.compact()
    assert isinstance(block, PackedStorage)
    return block.detached()
