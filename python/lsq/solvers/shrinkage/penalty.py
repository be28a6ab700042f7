"""The penalty as the user states it, and its conversion to RSS + λ₁Σf|β| + λ₂Σfβ²."""

from __future__ import annotations

from typing import NamedTuple

from lsq._types import Floats


class Penalty(NamedTuple):
    l1_ratio: float | None  # None for ridge, which scikit-learn scales unlike an elastic net
    convention: str
    standardize: bool
    intercept: bool
    factors: Floats  # f, positive and finite, for the penalised columns
    positive: bool = False  # whether their coefficients must be 0 or more

    def per_lam(self, total_weight: float, y_sd: float, share: float) -> tuple[float, float]:
        """λ₁ and λ₂ for `lam` = 1, on rows that hold `share` of the full data's weight."""
        ratio = self.l1_ratio or 0.0
        if self.convention == "rss":
            return share * ratio, share * (1 - ratio)
        if self.l1_ratio is None and self.convention == "sklearn":
            return 0.0, 1.0
        divisor = (y_sd or 1.0) if self.convention == "glmnet" else 1.0
        return 2 * total_weight * ratio, total_weight * (1 - ratio) / divisor
