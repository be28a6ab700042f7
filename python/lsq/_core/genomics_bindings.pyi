"""Types of cpp/bindings/genomics.cpp."""

from lsq._core.matrix_bindings import Matrix
from lsq._types import AnyArray, Floats, Ints

class Packed(Matrix):
    def __init__(
        self,
        files: tuple[AnyArray, ...],
        file_rows: int,
        samples: Ints | None,
        columns: Ints,
        fill: Floats,
        flipped: AnyArray,
        incomplete: AnyArray,
        /,
    ) -> None: ...
    def repack(self) -> AnyArray: ...
    def count_calls(self) -> Ints: ...
    def count_missing_by_sample(self) -> Ints: ...
    def prune(self, chromosomes: Ints, maf: Floats, window: int, r2: float, /) -> Ints: ...
    def clump(self, chromosomes: Ints, positions: Floats, window: float, r2: float, /) -> Ints: ...

class DosageTally:
    counts: Ints
    sums: Floats
    squares: Floats

class Dosages(Matrix):
    def __init__(
        self,
        files: tuple[AnyArray, ...],
        file_rows: int,
        samples: Ints | None,
        columns: Ints,
        fill: Floats,
        flipped: AnyArray,
        divisors: Floats,
        /,
    ) -> None: ...
    def tally(self, threshold: float, /) -> DosageTally: ...
    def hard_calls(self, threshold: float, /) -> AnyArray: ...
    def count_missing_by_sample(self) -> Ints: ...
    def prune(self, chromosomes: Ints, maf: Floats, window: int, r2: float, /) -> Ints: ...
    def clump(self, chromosomes: Ints, positions: Floats, window: float, r2: float, /) -> Ints: ...

class BgenVariant:
    divisor: float
    value_bytes: int
    def __init__(
        self, data: bytes | bytearray | memoryview, layout: int, samples: int, alleles: int, /
    ) -> None: ...
    def unpack(self, allele: int, out: AnyArray, /) -> None: ...

class RelatedPairs:
    first: Ints
    second: Ints
    shared: Ints
    opposite: Ints
    kinship: Floats

def related_pairs(calls: Packed, threshold: float, /) -> RelatedPairs: ...
def tally_samples(calls: Packed, weights: Floats, /) -> Floats: ...
def pack_calls(calls: Matrix, /) -> AnyArray: ...
def hardy_weinberg(counts: Ints, /) -> Floats: ...
