"""The exact posterior under a flat prior on unpenalised terms and a normal one on the others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import non_negative, whole_number
from lsq.inputs.model_data import FitData
from lsq.linalg.dense import product, row_norms
from lsq.report.summary import Grid, Summary, aligned, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described, derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import t_quantile
from lsq.results.inference.intervals import Prediction
from lsq.runtime.docstrings import documented

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 40


class PosteriorCovariance(Protocol):
    """The posterior covariance for σ² = 1."""

    def sd(self) -> Floats: ...

    def covariance(self) -> Floats: ...

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Deviations from the mean, one draw per row."""

    def predict(self, new: Data, **options: Any) -> Prediction: ...


class RootCovariance:
    def __init__(self, root: Floats, predict: Callable[..., Prediction]) -> None:
        self._root = root
        self._predict = predict

    def sd(self) -> Floats:
        """The square roots of the diagonal of `cov`, which is not formed."""
        return row_norms(self._root)

    def covariance(self) -> Floats:
        return product(self._root, self._root.T)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        return product(random.standard_normal((count, self._root.shape[1])), self._root.T)

    def predict(self, new: Data, **options: Any) -> Prediction:
        return self._predict(new, **options)


def read_sigma2(sigma2: Any) -> float | None:
    if sigma2 is not None and non_negative(sigma2, "sigma2") == 0:
        raise ValueError("sigma2 must be positive, or None to integrate it out")
    return None if sigma2 is None else float(sigma2)


class Posterior(Described):
    """The posterior of a linear model's parameters, from `bayes` or from a fit's `posterior`.

    With σ² known it is normal. With σ² integrated out under the prior 1/σ², it is multivariate t.

    Attributes
    ----------
    mean : ndarray
        The posterior mean. It lines up with `param_names`, as `sd` and `cov` do.
    df : float
        The degrees of freedom of the t, or infinity if σ² is known.
    sigma2 : float
        The known σ², or the squared scale of the t: the penalised RSS over `df`.
    lam : float, ndarray or None
        The prior's λ, if it has one.

    Examples
    --------
    >>> import lsq
    >>> posterior = lsq.bayes("Hwt ~ Bwt", lsq.datasets.cats())
    >>> posterior.mean.round(2), posterior.sample(500).shape
    (array([-0.31,  4.02]), (500, 2))
    """

    mean: Floats
    df: float
    sigma2: float
    lam: Any
    _covariance: PosteriorCovariance
    _more_names: Callable[[], list[str]]

    def __init__(
        self,
        data: FitData,
        mean: Floats,
        covariance: PosteriorCovariance,
        penalized_rss: float,
        df: float,
        sigma2: float | None,
        lam: Any = None,
        more_names: Callable[[], list[str]] = list,
    ) -> None:
        sigma2 = read_sigma2(sigma2)
        if sigma2 is None and not (df > 0 and penalized_rss > 0):
            raise ValueError("the fit has no residual variation to learn σ² from; give sigma2=")
        self._set(_data=data, mean=mean, _covariance=covariance, lam=lam, _more_names=more_names)
        self._set(sigma2=sigma2 or penalized_rss / df, df=math.inf if sigma2 else df)

    @property
    def param_names(self) -> list[str]:
        return super().param_names + self._more_names()

    @property
    def _mean_sigma2(self) -> float:
        return self.sigma2 / (1 - 2 / self.df) if self.df > 2 else math.inf

    @derived
    def _unit_sd(self) -> Floats:
        return self._covariance.sd()

    @derived
    def sd(self) -> Floats:
        """The square roots of the diagonal of `cov`, which is not formed."""
        return math.sqrt(self._mean_sigma2) * self._unit_sd

    @derived
    def cov(self) -> Floats:
        """The whole matrix. Nothing else here needs it."""
        _core.require_memory(24.0 * len(self.mean) ** 2)
        return self._mean_sigma2 * self._covariance.covariance()

    @documented(RESULT)
    def interval(self, *, level: float = 0.95) -> Floats:
        """One (lower, upper) row per parameter: the central credible interval.

        Parameters
        ----------
        {level}
        """
        half = t_quantile(level, self.df) * math.sqrt(self.sigma2) * self._unit_sd
        return np.column_stack([self.mean - half, self.mean + half])

    def sample(self, count: int = 1000, *, seed: int = 0) -> Floats:
        """Independent draws of the parameters, one per row.

        Parameters
        ----------
        count : int
            The number of draws.
        seed : int
            The seed of the random numbers.
        """
        _core.require_memory(32.0 * whole_number(count, "count") * len(self.mean))
        random = np.random.default_rng(seed)
        draws = self._covariance.draw(random, count)
        ratio = (
            np.ones(count) if math.isinf(self.df) else self.df / random.chisquare(self.df, count)
        )
        draws *= np.sqrt(self.sigma2 * ratio)[:, None]
        draws += self.mean
        return draws

    @documented(RESULT)
    def predict(self, new: Data, **options: Any) -> Floats:
        """The posterior mean of each new row.

        Parameters
        ----------
        {new}
        **options
            Those of the fit's `predict`, such as `covariates`.
        """
        return self._covariance.predict(new, **options).mean

    @documented(RESULT)
    def predict_interval(
        self,
        new: Data,
        *,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Data = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper: for a new observation, or for its mean.

        Parameters
        ----------
        {new, kind, level, weights}
        **options
            Those of the fit's `predict`, such as `covariates`.
        """
        prediction = self._covariance.predict(new, **options)
        return prediction.table(self._data, math.sqrt(self.sigma2), self.df, kind, level, weights)

    @documented(RESULT)
    def table(self, *, level: float = 0.95) -> pd.DataFrame:
        """Columns mean, sd, lower and upper.

        Parameters
        ----------
        {level}
        """
        lower, upper = self.interval(level=level).T
        return frame(
            {"mean": self.mean, "sd": self.sd, "lower": lower, "upper": upper}, self.param_names
        )

    def summary(self) -> Summary:
        """A report of the parameters that are furthest from 0."""
        table = self.table()
        caption = "Posterior, with 95% credible intervals:"
        if len(table) > _MOST_SHOWN:
            order = np.argsort(-np.nan_to_num(np.abs(table["mean"] / table["sd"]).to_numpy()))
            caption = f"The {_MOST_SHOWN} of {len(table)} parameters that are furthest from 0:"
            table = table.iloc[np.sort(order[:_MOST_SHOWN])]
        cells = {name: aligned(table[name]) for name in table.columns}
        noise = "fixed at" if math.isinf(self.df) else f"integrated out, on {self.df:g} df, about"
        lam = "" if self.lam is None else f"λ = {', '.join(map(number, np.ravel(self.lam)))}; "
        note = f"{lam}σ² {noise} {number(self.sigma2)}  ({rows_note(self._data)})"
        return Summary(
            [heading("Posterior", self._data), Grid(caption, list(table.index), cells), note]
        )

    def __repr__(self) -> str:
        return f"<Posterior: {self.n_obs} rows, {len(self.mean)} parameters>"
