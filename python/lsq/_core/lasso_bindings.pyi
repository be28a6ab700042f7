"""Types of cpp/bindings/lasso.cpp."""

from collections.abc import Sequence

from lsq._core.matrix_bindings import Matrix
from lsq._types import Floats, Ints

class LassoLikelihood:
    def __init__(
        self,
        *,
        family: str,
        y: Floats,
        weights: Floats,
        offset: Floats,
        null_fit: Floats,
        unit: float,
    ) -> None: ...

class LassoProblem:
    def __init__(
        self,
        *,
        root_weights: Floats,
        basis: Floats,
        y: Floats,
        center: Floats,
        scale: Floats,
        l1_factor: Floats,
        l2_factor: Floats,
        imputed: Floats | None = None,
        imputation_error: Floats | None = None,
        likelihood: LassoLikelihood | None = None,
        positive: bool = False,
    ) -> None: ...

class LassoSolutions:
    @property
    def values(self) -> Floats: ...
    @property
    def columns(self) -> Ints: ...
    @property
    def starts(self) -> Ints: ...
    @property
    def gaps(self) -> Floats: ...
    @property
    def along_basis(self) -> Floats: ...

class Screen:
    @property
    def bytes(self) -> float: ...
    @property
    def keeps_packed(self) -> bool: ...

def screen(x: Matrix, center: Floats, budget: float, /) -> Screen: ...
def packed_screen(x: Matrix, center: Floats, budget: float, /) -> Screen: ...

class LassoSolver:
    def __init__(
        self, x: Matrix, screen: Screen, problems: Sequence[LassoProblem], budget: float, /
    ) -> None: ...
    def l1_max(self) -> Floats: ...
    def solve(
        self, l1: Floats, l2: Floats, tol: float, max_nonzero: int, /
    ) -> list[LassoSolutions]: ...
