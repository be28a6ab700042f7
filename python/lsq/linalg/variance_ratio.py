"""The search for one ratio of variances, λ = σ²/Var(θ), by REML or generalised cross-validation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lsq._types import Floats
from lsq.linalg.spectrum import Spectrum

# Beyond this multiple of the squared singular values, either way, λ acts as 0 or as infinity.
_REACH = 1e10
_LARGEST_EXPONENT = 700  # exp overflows soon after
_FINER = np.linspace(-1, 1, 25)


def reml(spectrum: Spectrum, log_lams: Floats, sigma2: float | None = None) -> Floats:
    """−2 log of the restricted likelihood, up to a constant, with σ² known or integrated out."""
    log_determinant = np.logaddexp(0, 2 * np.log(spectrum.values) - log_lams[:, None]).sum(axis=1)
    misfit = spectrum.penalized_rss(np.exp(log_lams))
    if sigma2 is None:
        return np.asarray(log_determinant + spectrum.df * np.log(misfit + 1e-300))
    return np.asarray(log_determinant + misfit / sigma2)


def gcv(spectrum: Spectrum, log_lams: Floats) -> Floats:
    """RSS/(n − edf)², which is the generalised cross-validation error over n."""
    lams = np.exp(log_lams)
    return spectrum.rss(lams) / spectrum.df_resid(lams) ** 2


def choose_lam(spectrum: Spectrum, method: str, sigma2: float | None = None) -> float:
    """The λ that minimises "reml" or "gcv"."""
    if method == "gcv":
        return minimize(lambda log_lams: gcv(spectrum, log_lams), spectrum.values)
    return minimize(lambda log_lams: reml(spectrum, log_lams, sigma2), spectrum.values)


def minimize(criterion: Callable[[Floats], Floats], singular_values: Floats) -> float:
    """The λ at the global minimum of a function of log λ. Of equal values, the larger λ wins.

    The criteria may have several minima, so a grid covers every λ that changes the fit. Two finer
    grids and a parabola then locate the best.
    """
    if len(singular_values) == 0:
        return 1.0
    low = 2 * np.log(singular_values.min()) - np.log(_REACH)
    high = min(2 * np.log(singular_values.max()) + np.log(_REACH), _LARGEST_EXPONENT)
    grid = np.linspace(high, low, int(2 * (high - low)) + 2)
    for _ in range(3):
        values = criterion(grid)
        best = int(np.argmin(values))
        if best in (0, len(grid) - 1):
            return float(np.exp(grid[best]))
        center = grid[best]
        step = grid[1] - grid[0]
        grid = center + step * _FINER
    before, here, after = values[best - 1 : best + 2]
    return float(np.exp(center + step * (before - after) / (2 * (before - 2 * here + after))))
