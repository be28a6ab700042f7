"""Types of cpp/bindings/ols.cpp."""

from typing import Any

from lsq._core.matrix_bindings import Design, Matrix
from lsq._types import AnyArray, Floats, Ints

class ManyFits:
    params: Floats
    unit_se: Floats
    sigma2: Floats
    rows: Ints
    df: Ints
    alone: Ints
    def extreme_sizes(self) -> tuple[float, float]: ...

def lstsq(a: AnyArray, b: AnyArray, rcond: float, /) -> tuple[Floats | None, Floats, Floats]:
    """The solution if full rank was proved, the RSS, and the triangle."""

class SolvedStack:
    x: Floats
    rss: Floats
    rank: AnyArray
    def singular_values(self) -> Floats: ...

def lstsq_stack(a: AnyArray, b: AnyArray, rcond: float, /) -> SolvedStack: ...

class Nnls:
    x: Floats
    residual_norms: Floats

def nnls(a: Matrix, b: Matrix, most_steps: int, /) -> Nnls: ...
def factorize(design: Design, precision: Floats, /) -> dict[str, Any]:
    """The members of `Factorization` in cpp/ols/ols.hpp, by name."""

def ols(
    design: Design, precision: Floats, with_leverage: bool, shift_norms: Floats | None, /
) -> dict[str, Any]:
    """The members of `Ols` in cpp/ols/ols.hpp, by name."""

def ols_many(
    design: Design, precision: Floats, q: Floats, to_params: Floats, responses: Matrix, /
) -> ManyFits: ...
def leverage(design: Design, precision: Floats, /) -> Floats: ...
def leverage_given(design: Design, r: Floats, kept: Ints, /) -> Floats: ...
def observed_precision(design: Design, precision: Floats, /) -> Floats: ...
def exact_product(a: Design, b: Floats, /) -> Floats: ...
def log_t_tails(t: Floats, df: Floats, /) -> Floats: ...

class Information:
    none: Information
    rounded: Information
    exact: Information

class NewtonPass:
    gradient: Floats
    triangle: Floats | None

def newton_pass(
    x: Design,
    intercept: bool,
    coefs: Floats,
    *,
    family: str,
    y: Floats,
    weights: Floats | None,
    offset: Floats | None,
    eta: Floats,
    information: Information,
    condition_limit: float,
    ridges: Floats | None = ...,
) -> NewtonPass: ...
