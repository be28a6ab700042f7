"""Ridge in the singular vectors of its design, where every λ is a rescaling."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats


class Spectrum(NamedTuple):
    """Minimising ‖y − Aθ‖² + λ‖θ‖², for A = U diag(s) V' with unpenalised columns projected out.

    The fit keeps the share s²/(s² + λ) of each effect U'y. The methods take a vector of λ.
    """

    values: Floats  # s: the singular values that are not rounding
    effects: Floats  # U'y, with one column per response
    least_squares_rss: Floats  # ‖y − UU'y‖², one per response
    df: int  # the number of rows less the unpenalised rank

    def shrinkage(self, lams: Floats) -> Floats:
        """λ/(s² + λ), the share of each effect that the penalty removes, as components × λ."""
        values = self.values[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (1 + values * (values / lams))

    def gains(self, lams: Floats) -> Floats:
        """s/(s² + λ), which takes an effect to V'θ, as components × λ."""
        values = self.values[:, None]
        with np.errstate(over="ignore"):
            return 1 / (values + lams / values)

    def edf(self, lams: Floats) -> Floats:
        """Σ s²/(s² + λ): the penalised columns' part of the trace of the hat matrix."""
        return np.asarray(self.values @ self.gains(lams))

    def df_resid(self, lams: Floats) -> Floats:
        """`df` − `edf`, without the cancellation of that difference."""
        return np.asarray(self.df - len(self.values) + self.shrinkage(lams).sum(axis=0))

    def rss(self, lams: Floats) -> Floats:
        """‖y − Aθ‖² at the solution, summed over the responses."""
        return self._misfit(np.square(self.shrinkage(lams)))

    def penalized_rss(self, lams: Floats) -> Floats:
        """‖y − Aθ‖² + λ‖θ‖² at the solution, summed over the responses."""
        return self._misfit(self.shrinkage(lams))

    def _misfit(self, shares: Floats) -> Floats:
        squares = np.square(self.effects).sum(axis=1)
        return np.asarray(self.least_squares_rss.sum() + np.einsum("k,kl->l", squares, shares))
