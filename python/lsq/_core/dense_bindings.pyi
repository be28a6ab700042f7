"""Types of cpp/bindings/dense.cpp."""

from lsq._core.matrix_bindings import Design, Matrix
from lsq._types import Floats

def triangle(design: Design, condition_limit: float = ...) -> Floats: ...
def trapezoid(design: Design, pivots: int, condition_limit: float, /) -> Floats: ...
def echelon(r: Floats, noise: Floats, /) -> tuple[list[int], Floats]: ...

class Triangle:
    condition: float
    def to_array(self) -> Floats: ...
    def solve_normal(self, b: Floats, /) -> Floats: ...

class Gram:
    @staticmethod
    def of(design: Design, /) -> Gram: ...
    @staticmethod
    def from_array(symmetric: Floats, /) -> Gram: ...
    def to_array(self) -> Floats: ...
    def diagonal(self) -> Floats: ...
    def factor(self, u: Floats, v: Floats, lam: float, limit: float, /) -> Triangle | None: ...

class RoundedGram:
    products: Gram
    sums: Floats
    squares: Floats

def rounded_gram(design: Design, /) -> RoundedGram: ...

rounding_pays: bool

class MissingProducts:
    with_values: Floats
    with_missing: Floats

def missing_products(packed: Matrix, center: Floats, /) -> MissingProducts: ...
def residual_pass(
    a: Design, theta: Floats, y: Floats, weights: Floats, residuals: Floats, /
) -> Floats: ...
def inverse_transposed(r: Floats, /) -> Floats: ...
def inverse_diagonal(r: Floats, /) -> Floats: ...

class LeaveOneOutSums:
    errors: Floats
    squares: Floats
    weight: float
    skipped: list[int]

def leave_one_out(
    design: Design,
    weights: Floats,
    *,
    transform: Floats,
    shrinkage: Floats,
    effects: Floats,
    interpolates: bool,
    least_divisors: Floats,
    common_divisors: Floats,
) -> LeaveOneOutSums: ...
