"""Types of cpp/bindings/ols.cpp."""

from typing import Any

from lsq._core.matrix_bindings import Design, Matrix
from lsq._types import AnyArray, Floats, Ints

def lstsq(a: AnyArray, b: AnyArray, rcond: float, /) -> tuple[Floats | None, Floats, Floats]: ...
def ols(design: Design, precision: Floats, with_leverage: bool, /) -> tuple[Any, ...]: ...
def ols_many(
    design: Design,
    precision: Floats,
    q: Floats,
    to_params: Floats,
    responses: Matrix,
    response_precision: float,
    /,
) -> tuple[Floats, Floats, Floats, Ints, Ints, tuple[float, float]]: ...
def leverage(design: Design, precision: Floats, /) -> Floats: ...
def leverage_given(design: Design, r: Floats, kept: Ints, /) -> Floats: ...
