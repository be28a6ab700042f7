"""The mixed-model scan: which kinship each variant is tested under."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Data, Floats, Ints
from lsq.genomics.chromosomes import standard_names
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.inheritance import Kind
from lsq.genomics.relatedness import Markers
from lsq.inputs.kinship_matrix import Kinship, join_kinship
from lsq.inputs.rows import Rows
from lsq.linalg.dense import product
from lsq.runtime.errors import InputError


class Relatives(NamedTuple):
    """A kinship matrix or the markers that make one, and each sample's row there, or −1.

    If chromosomes are left out, `chromosomes` names those of the scanned variants and the markers.
    """

    source: Kinship | Markers
    where: Ints
    chromosomes: list[AnyArray] | None = None

    @classmethod
    def of(cls, G: Data, rows: Rows, kinship: Data, loco: bool) -> Relatives:
        is_matrix = not (kinship is None or isinstance(kinship, Genotypes))
        if is_matrix and not loco:
            return cls(*join_kinship(kinship, rows))
        if not isinstance(G, Genotypes):
            raise TypeError("loco=True, or Genotypes as kinship, needs G to be Genotypes too")
        cohort = kinship if isinstance(kinship, Genotypes) else G
        markers = (
            _markers_behind(G, rows, kinship) if is_matrix else Markers(cohort, "standardized")
        )
        where = rows.locate(cohort._samples, "kinship")
        return cls(markers, where, _shared_chromosomes(G, cohort) if loco else None)

    def among(self, samples: Ints) -> Floats:
        """The whole kinship of some samples, times a constant."""
        if isinstance(self.source, Kinship):
            return self.source.among(self.where[samples])
        return self.source.gram(rows=self.where[samples])[0]

    def parts(self, samples: Ints, variants: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Positions in `variants`, with the kinship of `samples` to test them under."""
        whole = self.among(samples)
        if self.chromosomes is None:
            yield np.arange(len(variants)), whole
            return
        assert isinstance(self.source, Markers)
        scanned = self.chromosomes[0][variants]
        of_markers = self.chromosomes[1]
        for chromosome in pd.unique(scanned):
            own = of_markers == chromosome
            if not self.source.scale[~own].any():
                raise InputError("loco=True needs variants on at least two chromosomes")
            part = self.source.gram(np.flatnonzero(own), self.where[samples])[0]
            yield np.flatnonzero(scanned == chromosome), whole - part


def _shared_chromosomes(G: Genotypes, cohort: Genotypes) -> list[AnyArray]:
    scanned, others = standard_names(G._variants["chrom"], cohort._variants["chrom"])
    # A kinship is expected to lack X, Y and MT.
    if (G._inheritance.kinds == Kind.AUTOSOMAL).any() and set(scanned).isdisjoint(others):
        raise InputError(
            f"with loco=True, G and kinship share no chromosome: their names look like "
            f"{scanned[0]!r} and {others[0]!r}. Name them alike, or if kinship already lacks the "
            "chromosomes of G, leave out loco"
        )
    return [scanned, others]


def _markers_behind(G: Genotypes, rows: Rows, values: Data) -> Markers:
    """A chromosome can leave a matrix only if G made it. One product shows whether it did."""
    kinship, where = join_kinship(values, rows)
    if (where >= 0).all():
        probe = np.random.default_rng(0).standard_normal((rows.count, 1))
        image = product(kinship.among(where), probe)
        for markers in Markers.each_kind(G):
            if np.abs(markers.kinship_times(probe) - image).max() <= 1e-5 * np.abs(image).max():
                return markers
    raise InputError(
        "with loco=True, kinship must be lsq.kinship(G) itself; to build it from other variants or "
        "samples, pass those Genotypes as kinship="
    )
