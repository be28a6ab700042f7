"""Types of cpp/bindings/polygenic.cpp."""

from collections.abc import Sequence

from lsq._core.matrix_bindings import Matrix
from lsq._types import AnyArray, Floats, Ints

SWEEP_BLOCK: int

class EffectPrior:
    def __init__(
        self,
        share: float,
        large: float,
        small: float,
        noise: float,
        efficiency: float,
        left_out: int,
    ) -> None: ...

class StandardizedCalls:
    def __init__(self, calls: Matrix, scale: Floats, group: Ints, /) -> None: ...
    def cross(self, v: Floats, /) -> Floats: ...
    def kinship_times(self, v: Floats, left_out: Ints, /) -> Floats: ...
    def variational_pass(
        self,
        loadings: Floats,
        grams: AnyArray,
        gram_scale: float,
        priors: Sequence[EffectPrior],
        residuals: Floats,
        effects: AnyArray,
        /,
    ) -> Floats: ...
