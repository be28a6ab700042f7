"""Tests and intervals for each parameter, in every family that has them."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq._types import Floats
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import t_neg_log10_p, t_p_value, t_quantile
from lsq.runtime.docstrings import documented


class TTests:
    """For a result with `params` and their standard errors `se`."""

    params: Floats
    se: Any
    _test_df: Any  # broadcasts against `params`

    @derived
    def t(self) -> Floats:
        """`params`/`se`, or NaN where `se` is 0."""
        return self.params / np.where(self.se > 0, self.se, np.nan)

    @derived
    def p(self) -> Floats:
        """The two-sided p-value of each `t`."""
        return t_p_value(self.t, self._test_df)

    @derived
    def neg_log10_p(self) -> Floats:
        """−log₁₀ p, finite also where p underflows."""
        return t_neg_log10_p(self.t, self._test_df, self.p)

    @documented(RESULT)
    def confint(self, *, level: float = 0.95) -> Floats:
        """One (lower, upper) row per parameter: β̂ ± t(df, (1 + level)/2) · se.

        Parameters
        ----------
        {level}
        """
        half = t_quantile(level, self._test_df) * self.se
        return np.stack([self.params - half, self.params + half], axis=-1)
