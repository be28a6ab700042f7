"""The result of `ols` with `absorb=`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Data, Floats, Ints
from lsq.inputs.absorbed import Labels, read_new_codes
from lsq.inputs.checks import flag
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import read_new
from lsq.linalg.dense import row_norms
from lsq.report.summary import Summary
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.covariance import Covariance, Sandwich, require_robust_options
from lsq.results.inference.hypotheses import FTest
from lsq.results.linear.base import LeastSquaresFit
from lsq.results.linear.prediction import first_row, require_estimable
from lsq.results.linear.summary import summarize
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.solvers.absorb.absorption import Absorption
from lsq.solvers.absorb.reduced import Codes
from lsq.solvers.absorb.within import Within

# A new row is estimable if random effects that cancel in every fitted row cancel in it too. Their
# error is under this figure, and all three pass it by chance once in 10¹².
_NULL_DRAWS = 3
_NULL_TOLERANCE = 1e-4
_NEEDS_DUMMIES = {"dfbetas", "gvif", "plot_line", "posterior", "predict_interval", "vif"}


def codes_of(factors: list[Labels]) -> list[Codes]:
    return [Codes(factor.codes, len(factor.levels)) for factor in factors]


@documented(RESULT)
class AbsorbedFit(LeastSquaresFit):
    """A least-squares fit with a dummy for each level of some factors, which are not in `params`.

    Every number is that of the regression with the dummies. `params` has the slopes and no
    intercept, and `rank` and `df_resid` count the levels that are not redundant. A column that the
    factors explain is aliased.

    Attributes
    ----------
    params : ndarray
        The slopes, in the order of `param_names`.
    {rank, df_resid}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.ols("Reaction ~ Days", lsq.datasets.sleepstudy(), absorb="Subject")
    >>> fit.params.round(2), fit.df_resid, len(fit.absorbed_effects["Subject"])
    (array([10.47]), 161, 18)
    """

    _data: ModelData
    _factors: list[Labels]
    _absorption: Absorption
    _within: Within

    def __init__(
        self,
        data: ModelData,
        factors: list[Labels],
        absorption: Absorption,
        within: Within,
        covariance: Covariance | None = None,
    ) -> None:
        solution = within.solution
        self._set_estimates(data, solution, absorption.rank + solution.rank, covariance)
        self._set(_factors=factors, _absorption=absorption, _within=within, _solution=solution)
        self._set(residuals=solution.residuals)

    def __getattr__(self, name: str) -> NoReturn:
        if name in _NEEDS_DUMMIES:
            raise AttributeError(
                f"a fit with absorb= has no {name}; make the factors terms of the formula, as C(g)"
            )
        raise AttributeError(f"'AbsorbedFit' object has no attribute {name!r}")

    @property
    def _has_constant(self) -> bool:
        return True

    @property
    def absorbed_effects(self) -> dict[str, pd.Series[float]]:
        """For each factor, its effects by level. With x'`params`, they sum to the fitted values.

        The factor with the most levels includes the intercept. Each other one has 0 for its first
        level in each connected group, and only differences within such a group mean anything.
        """
        effects = [self._within.effects(k) for k in range(len(self._factors))]
        effects[self._absorption.order[0]] += self._within.constant()
        return {
            factor.name: pd.Series(values, factor.levels.rename(factor.name), name="effect")
            for factor, values in zip(self._factors, effects, strict=True)
        }

    @property
    def df_absorbed(self) -> int:
        """The number of absorbed levels, less the redundant ones: the rank of their dummies."""
        return self._absorption.rank

    @derived
    def n_singletons(self) -> int:
        """The number of rows that are alone in a level. They are kept, and move no slope."""
        alone = [(np.bincount(factor.codes) == 1)[factor.codes] for factor in self._factors]
        return int(np.any(alone, axis=0).sum())

    @derived
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, with the dummies."""
        of_factors = self._absorption.leverage()
        return np.minimum(of_factors + self._within.leverage(self._data.weights), 1)

    @derived
    def _explained_norm(self) -> float:
        data = self._data
        centered = data.target - self._within.projected.center[-1]
        centered -= np.average(centered, weights=data.weights)  # the rounding of the centre
        return float(row_norms(data.weighted(centered - self.residuals)[None])[0])

    @property
    def _within_norm(self) -> float:
        return math.hypot(*self._solution.effects())

    @property
    def within_r2(self) -> float:
        """The share that the columns explain of what the factors leave of y."""
        total = math.hypot(self._within_norm, self._residual_norm)
        return (self._within_norm / total) ** 2 if total > self._residual_noise else math.nan

    def overall_test(self) -> FTest:
        """The F test that every slope is 0. The factors stay in the model."""
        return self._test_of_slopes(self._solution.rank, self._within_norm)

    def robust(
        self, kind: str = "HC3", *, groups: Data = None, count_nested: bool = True
    ) -> AbsorbedFit:
        """The same fit with the sandwich covariance of the regression with the dummies.

        Parameters
        ----------
        kind : {"HC0", "HC1", "HC2", "HC3", "cluster"}
            HC1 has the factor n/(n − rank), and "cluster" G/(G − 1) · (n − 1)/(n − rank).
        groups : str or array
            The clusters: a column of the formula's data, or a label for each row.
        count_nested : bool
            With False, the rank in the cluster factor leaves out each absorbed factor whose levels
            lie within clusters. That is the default of R's fixest.

        Returns
        -------
        AbsorbedFit

        Raises
        ------
        ValueError
            For HC2 and HC3, if the factors beside the largest have over 6,000 levels.
        """
        require_robust_options(kind, groups)
        if not flag(count_nested, "count_nested") and kind != "cluster":
            raise ValueError('count_nested= goes with kind="cluster"')
        if self.df_resid == 0:
            raise InputError("the fit has no residual variation to estimate a covariance from")
        data = self._data
        solution = self._solution
        if kind in ("HC2", "HC3"):
            solution = replace(solution, leverage=self.leverage)
        sandwich = Sandwich(solution, self._within.X, data.weights)
        # The sandwich counts only the slopes, in its σ̂² and in its factor for a small sample.
        if kind == "cluster":
            codes, count = data.group_codes(groups, "groups")
            covariance = sandwich.by_cluster(codes, count)
            counted = self.df_absorbed if count_nested else self._rank_not_nested(codes, count)
            square = self.df_resid / (self.n_obs - solution.rank - counted)
            if counted < self.df_absorbed:
                covariance = covariance._replace(kind=f"{covariance.kind}, nested levels uncounted")
        else:
            covariance = sandwich.by_row(kind)._replace(df=self.df_resid)
            square = 1 if kind == "HC1" else self.df_resid / (self.n_obs - solution.rank)
        assert covariance.root is not None
        covariance = covariance._replace(root=covariance.root * math.sqrt(square))
        return AbsorbedFit(data, self._factors, self._absorption, self._within, covariance)

    def _rank_not_nested(self, clusters: Ints, count: int) -> int:
        """Of the intercept and the factors that have a level in several clusters."""
        by_cluster = Codes(clusters.astype(np.int32), count)
        crossed = [
            factor
            for factor in codes_of(self._factors)
            if len(_core.cross_table(factor, by_cluster, None).values) > factor.levels
        ]
        return Absorption(crossed, None).rank if crossed else 1

    @derived
    def _null_effects(self) -> list[Floats]:
        return self._absorption.null_effects(_NULL_DRAWS)

    def predict(self, new: Data, *, absorb: Data = None) -> Floats:
        """The fitted mean for each row of `new`, with the effects of its levels.

        Parameters
        ----------
        new : frame or array
            The new rows. It must have the absorbed columns, if the fit named them.
        absorb : list of arrays
            The labels of the new rows, for a fit that was given arrays.

        Returns
        -------
        numpy.ndarray

        Raises
        ------
        ValueError
            For a level that the fit has not seen, or levels from different connected groups.
        """
        rows = read_new(self._data, new)
        codes = read_new_codes(self._factors, new, absorb, rows.rows, self._data.drops_missing)
        unlabelled = np.min(codes, axis=0) < 0
        fit, within = self._within.predict(rows.X, codes)
        prediction = rows.finish(np.where(unlabelled, np.nan, fit), self._data)
        if len(codes) > 1:
            null = np.sum(
                [z[own] for z, own in zip(self._null_effects, codes, strict=True)], axis=0
            )
            if (apart := (np.abs(null).max(axis=1) > _NULL_TOLERANCE) & ~unlabelled).any():
                raise ValueError(
                    f"the prediction at {first_row(apart, rows)} is not estimable: the fitted "
                    "rows do not connect its levels of the absorbed factors"
                )
        if self.aliased:
            between = 1 / np.sqrt(self._absorption.totals[codes[self._absorption.order[0]]])
            estimable = self._within.whiten(within, between)[1]
            require_estimable(estimable | unlabelled, rows, self.aliased)
        return prediction

    def summary(self) -> Summary:
        """The absorbed factors, and the slopes as R's `summary` lays them out."""
        factors = ", ".join(f"{f.name} ({len(f.levels)} levels)" for f in self._factors)
        redundant = self._absorption.n_redundant
        notes = [f"{self.df_absorbed} degrees of freedom"]
        if redundant:
            notes.append(f"redundant levels: {redundant}")
        if self.n_singletons:
            notes.append(f"rows alone in a level, kept: {self.n_singletons}")
        return summarize(self, f"Absorbed: {factors}\n  ({'; '.join(notes)})", self.within_r2)
