"""Types of cpp/bindings/absorb.cpp."""

from collections.abc import Sequence

from lsq._types import AnyArray, Floats, Ints

class CrossTable:
    starts: Ints
    columns: AnyArray
    values: Floats

class Sweep:
    means: Floats
    sums: Floats
    norms: Floats

def number_levels(numbers: AnyArray, least: int, count: int, /) -> tuple[AnyArray, Ints]: ...
def cross_table(
    rows: tuple[AnyArray, int], columns: tuple[AnyArray, int], weights: Floats | None, /
) -> CrossTable: ...
def connected_levels(own: tuple[AnyArray, int], other: tuple[AnyArray, int], /) -> AnyArray: ...
def sweep(
    values: Floats,
    factors: Sequence[tuple[AnyArray, int]],
    weights: Floats | None,
    totals: Floats,
    effects: Floats,
    sizes: Floats,
    /,
) -> Sweep: ...
