"""Refusing a least-squares model that has more parameters than its rows can fix."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lsq.inputs.model_data import FitData
from lsq.runtime.errors import InputError
from lsq.solvers.least_squares import Factorization

Factored = TypeVar("Factored", bound=Factorization)

# With more parameters than rows a design may still have low rank, as one with empty cells does.
# Up to this size the factorisation decides; past it the answer would take long and seldom differ.
_MOST_EXCESS_PARAMETERS = 2000


def identified(data: FitData, factor: Callable[[], Factored]) -> Factored:
    """What `factor` returns, unless the model has too many parameters for its rows."""
    n = data.rows.n_kept
    count = data.n_columns + data.intercept
    if count == 0:
        raise ValueError("the model has no columns and no intercept")
    found = factor() if count <= max(n, _MOST_EXCESS_PARAMETERS) else None
    if found is None or found.rank >= n < count:
        raise too_many_parameters(count, n)
    return found


def too_many_parameters(count: int, n: int) -> InputError:
    return InputError(
        f"the model has {count} parameters and only {n} rows, so least squares has no unique "
        "solution; use lsq.ridge or lsq.lasso"
    )
