"""A random effect for each household, which its members share beyond their genes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import AnyArray, Floats, Ints


class Households(NamedTuple):
    """With them, the kinship is (1 − share)K + share·FF', where F holds their indicators."""

    codes: Ints  # of each sample
    share: float | Floats  # one for all columns, or one for each

    def sums(self, values: Floats) -> Floats:
        """F'V"""
        return np.column_stack([np.bincount(self.codes, column) for column in values.T])

    def blend(self, genetic: AnyArray, shared: Floats | float) -> Floats:
        return np.asarray((1 - self.share) * genetic + self.share * shared)

    def refit(self, effects: Floats, residuals: Floats, ratio: float) -> Floats:
        """Moves the households' `effects` to their posterior means, and returns the residuals.

        `ratio` is ρ, the variance of all random effects over that of the noise.
        """
        variance = self.share * ratio
        sizes = np.bincount(self.codes)[:, None]
        steps = (variance * self.sums(residuals) - effects) / (1 + variance * sizes)
        effects += steps
        return np.asarray(residuals - steps[self.codes])
