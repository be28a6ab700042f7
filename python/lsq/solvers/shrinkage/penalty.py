"""The penalty as the user states it, and its conversion to RSS + λ₁Σf|β| + λ₂Σfβ²."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import flag, fraction, non_negative, one_of, whole_number
from lsq.inputs.model_data import ModelData
from lsq.inputs.schema import by_name
from lsq.matrix.arrays import numeric_array


@dataclass(frozen=True)
class Penalty:
    """`l1_ratio` is None for ridge, which scikit-learn scales unlike an elastic net."""

    l1_ratio: float | None
    convention: str
    standardize: bool
    factors: Floats

    def weights_of_norms(
        self, total_weight: float, y_sd: float, share: float
    ) -> tuple[float, float]:
        """λ₁ and λ₂ for `lam` = 1, on rows that hold `share` of the full data's weight."""
        ratio = self.l1_ratio or 0.0
        if self.convention == "rss":
            return share * ratio, share * (1 - ratio)
        if self.convention == "glmnet":
            return 2 * total_weight * ratio, total_weight * (1 - ratio) / (y_sd or 1.0)
        return 2 * total_weight * ratio, 1.0 if self.l1_ratio is None else total_weight * (
            1 - ratio
        )


def read_penalty(
    data: ModelData, l1_ratio: Any, convention: str, standardize: bool, penalty_factor: Data
) -> Penalty:
    one_of(convention, "convention", ("rss", "glmnet", "sklearn"))
    if convention == "glmnet" and data.y.ndim == 2:
        raise ValueError(
            'convention="glmnet" scales λ by the spread of y, so it takes one response'
        )
    p = data.X.shape[1]
    factors: Floats = np.ones(p)
    if penalty_factor is not None:
        factors = by_name(penalty_factor, data.schema.names(), "penalty_factor", default=1.0)
        if not (factors >= 0).all():
            j = int(np.argmin(factors >= 0))
            raise ValueError(
                f"penalty_factor is {factors[j]} at position {j}; it must be 0 or more"
            )
        if convention == "glmnet":
            # glmnet counts an excluded column as 1.
            factors *= p / (np.where(np.isinf(factors), 1, factors).sum() or p)
    return Penalty(l1_ratio, convention, flag(standardize, "standardize"), factors)


@dataclass(frozen=True)
class Grid:
    """The λ that the user gave, or how to choose them."""

    given: Floats | None
    count: int
    min_ratio: float | None

    def down_from(self, largest: float, default_ratio: float) -> Floats:
        return largest * (self.min_ratio or default_ratio) ** np.linspace(0, 1, self.count)

    @property
    def may_extend(self) -> bool:
        return self.given is None and self.min_ratio is None and self.count > 1


def read_lam(lam: float | None, model: str) -> float:
    if lam is None:
        raise TypeError(f"{model} needs lam=; {model}_cv chooses it from the data")
    return non_negative(lam, "lam")


def read_grid(lams: Data, n_lams: int, min_ratio: float | None) -> Grid:
    given = None
    if lams is not None:
        given = np.atleast_1d(numeric_array(lams, "lams")).astype(np.float64)
        if given.ndim != 1 or given.size == 0:
            raise ValueError("lams must be a sequence of at least one number")
        valid = (given >= 0) & (given < np.inf)
        if not valid.all():
            raise ValueError(f"lams must be finite and at least 0, not {given[np.argmin(valid)]}")
    ratio = None if min_ratio is None else fraction(min_ratio, "min_ratio")
    return Grid(given, whole_number(n_lams, "n_lams"), ratio)
