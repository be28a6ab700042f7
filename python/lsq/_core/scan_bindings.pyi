"""Types of cpp/bindings/scan.cpp."""

from lsq._core.matrix_bindings import Matrix
from lsq._types import AnyArray, Floats, Ints

class ScanResults:
    mean: Floats
    n: Ints
    df: Ints
    beta: Floats
    se: Floats
    status: AnyArray

class LogisticResults(ScanResults):
    log_p: Floats
    n_cases: Ints

class RangeWatch(Matrix):
    def __init__(self, x: Matrix, /) -> None: ...
    saw_other_values: bool

class TraitGap:
    def __init__(self, traits: int, rows: Ints, x: Matrix | None, /) -> None: ...

def linear_scan_with_gaps(
    x: Matrix, precision: float, basis: Floats, rank: int, gaps: list[TraitGap], /
) -> list[ScanResults]: ...
def linear_scan(x: Matrix, precision: float, basis: Floats, rank: int, /) -> ScanResults: ...
def mixed_model_scan(
    x: Matrix, eigenvectors: Floats, eigenvalues: Floats, traits: Floats, /
) -> ScanResults: ...
def logistic_scan(
    x: Matrix,
    y: Floats,
    logits: Floats,
    basis: Floats,
    mixed_factor: Floats,
    ratio: float,
    inflation: float,
    /,
) -> LogisticResults: ...
