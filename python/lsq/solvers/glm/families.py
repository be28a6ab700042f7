"""The binomial and Poisson families, with their canonical links.

Each function takes the linear predictor η and not the mean, which has lost its digits near a bound.
They work elementwise, and broadcast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from lsq._types import Floats

# exp overflows soon after this. Only a trial step goes so far, and its deviance rejects it.
_LARGEST_EXPONENT = 600.0


class Family(ABC):
    name: str
    link_name: str

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """η for a mean μ."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """μ"""

    @abstractmethod
    def variance(self, eta: Floats) -> Floats:
        """V = dμ/dη, the weight of a row in a Newton step."""

    @abstractmethod
    def variance_slopes(self, eta: Floats) -> tuple[Floats, Floats]:
        """V′/V and V″/V."""

    @abstractmethod
    def residuals(self, y: Floats, eta: Floats) -> Floats:
        """y − μ"""

    @abstractmethod
    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Twice what a row's log-likelihood falls short of that at μ = y."""

    @abstractmethod
    def saturated_loglik(self, y: Floats, trials: Floats | float) -> Floats:
        """A row's log-likelihood at μ = y, for each of its trials."""

    @abstractmethod
    def start(self, y: Floats) -> Floats:
        """A finite η near y."""

    @abstractmethod
    def sides(self, y: Floats) -> Floats:
        """1 where y is the upper bound of μ, −1 where it is the lower, and 0 between."""

    def deviance(self, y: Floats, eta: Floats, weights: Floats | None = None) -> float:
        units = self.unit_deviance(y, eta)
        return float((units if weights is None else weights * units).sum())


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1.0))


def _log_factorial(x: Floats | float) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(x + 1))


class Binomial(Family):
    """y is 0 or 1, or a share of successes."""

    name = "binomial"
    link_name = "logit"

    def link(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(eta, 0)) / (1 + np.exp(-np.abs(eta))))

    def variance(self, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / np.square(1 + odds))

    def variance_slopes(self, eta: Floats) -> tuple[Floats, Floats]:
        return -np.tanh(eta / 2), 1 - 6 * self.variance(eta)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray((y - ~np.signbit(eta)) + np.copysign(odds / (1 + odds), eta))

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        loss = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - y) * eta
        if (y * (1 - y)).any():
            loss = np.maximum(loss + _x_log_x(y) + _x_log_x(1 - y), 0)
        return np.asarray(2 * loss)

    def saturated_loglik(self, y: Floats, trials: Floats | float) -> Floats:
        ways = _log_factorial(trials) - _log_factorial(trials * y)
        ways -= _log_factorial(trials * (1 - y))
        return ways / trials + _x_log_x(y) + _x_log_x(1 - y)

    def start(self, y: Floats) -> Floats:
        return self.link((y + 0.5) / 2)

    def sides(self, y: Floats) -> Floats:
        return np.asarray((y == 1).astype(np.float64) - (y == 0))


class Poisson(Family):
    """y is a count, or a rate."""

    name = "poisson"
    link_name = "log"

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def variance(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))

    def variance_slopes(self, eta: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(eta), np.ones_like(eta)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        return y - self.variance(eta)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        # In terms of log(μ/y), large counts do not cancel.
        positive = y > 0
        excess = np.minimum(eta - np.log(np.where(positive, y, 1.0)), _LARGEST_EXPONENT)
        return 2 * np.where(positive, y * (np.expm1(excess) - excess), np.exp(excess))

    def saturated_loglik(self, y: Floats, trials: Floats | float) -> Floats:
        return _x_log_x(y) - y - _log_factorial(y)

    def start(self, y: Floats) -> Floats:
        return np.asarray(np.log(y + 0.1 * min(float(y.mean()), 1.0)))

    def sides(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)


BINOMIAL = Binomial()
POISSON = Poisson()
FAMILIES: dict[str, Family] = {"binomial": BINOMIAL, "poisson": POISSON}
