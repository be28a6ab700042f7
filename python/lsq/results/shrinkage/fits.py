"""The results of `ridge` and `lasso`."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import non_negative
from lsq.inputs.schema import read_params
from lsq.linalg.predictor import LinearPredictor
from lsq.report.summary import Grid, Summary, aligned, listing, number
from lsq.report.tables import bias_variance_frame, frame, heading, rows_note
from lsq.results.base import Fit, derived
from lsq.results.docstrings import POSTERIOR, RESULT, TRUTH
from lsq.results.posterior import Posterior
from lsq.results.shrinkage.posterior import ridge_posterior
from lsq.results.shrinkage.training import Training
from lsq.runtime.docstrings import documented
from lsq.solvers.shrinkage.lasso import lasso_edf
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.ridge import RidgeSolution, ridge_edf
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd
from lsq.solvers.shrinkage.sampling import RidgeVariation, ridge_bias

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 30
_MOST_RESPONSES = 6


class ShrunkFit(Fit):
    """A penalised fit. It shows no p-values: shrinkage and selection invalidate them."""

    lam: float
    _training: Training
    _predictor: LinearPredictor
    _eta: Floats  # only with a family

    def __init__(
        self, training: Training, solved: LinearPredictor, lam: float, residuals: Floats | None
    ) -> None:
        """`solved` is on the solver's columns. `residuals` saves a pass, if the solver has them."""
        predictor = training.roles.expand(solved).dense()
        self._set(_data=training.data, _training=training, _predictor=predictor, lam=lam)
        self._set(params=self._by_response(predictor.params(training.data.intercept)))
        if training.family is not None:
            eta = training.eta(solved)[:, 0]
            self._set(_eta=eta, fitted=training.family.mean(eta))
            residuals = training.family.residuals(training.data.in_memory().y, eta)[:, None]
        elif residuals is None or training.problem.is_reduced:
            residuals = training.residuals(solved)
        if residuals is not None:
            self._set(residuals=self._by_response(residuals.T).T)

    def _by_response(self, rows: Floats) -> Floats:
        return rows if self._training.several_responses else rows[0]

    @property
    def family(self) -> str:
        """One of "gaussian", "binomial" and "poisson"."""
        return "gaussian" if self._training.family is None else self._training.family.name

    @property
    def classes(self) -> tuple[Any, Any] | None:
        """For a response with two values, that of the controls and that of the cases."""
        return self._training.classes

    @derived
    def deviance(self) -> Any:
        """For least squares the weighted RSS, which several responses have one each of."""
        data = self._data.in_memory("the deviance")
        if self._training.family is None:
            return np.square(data.weighted(self.residuals)).sum(axis=0)
        return self._training.family.deviance(data.y, self._eta, data.weights)

    @property
    def null_deviance(self) -> Any:
        """The `deviance` of the intercept, the offset and the unpenalised columns alone."""
        return self._by_response(self._training.null_deviances())

    @derived
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the hat matrix, intercept included."""
        return self._trace()

    @abstractmethod
    def _trace(self) -> float: ...

    @property
    def covariate_coef(self) -> Floats:
        """One per entry of `covariate_names`; 0 for a covariate that earlier ones explain."""
        return self._by_response(self._predictor.covariate_coefs).copy()

    @property
    def covariate_names(self) -> list[str]:
        """One name per column that the covariates became."""
        return [] if self._data.covariates is None else self._data.covariates.schema.names()

    @documented(RESULT)
    def predict(self, new: Data, *, covariates: Data = None, scale: str = "response") -> Floats:
        """The mean for each row of `new`, or with `scale="link"` its log odds or logarithm.

        Parameters
        ----------
        {new, covariates, scale}
        """
        predictions = self._training.predict(self._predictor, new, covariates, scale)
        return self._by_response(predictions.T).T

    def score_weights(self) -> pd.DataFrame:
        """For a fit on `Genotypes`: id, effect_allele, other_allele, beta and freq of each variant
        with an effect. `Genotypes.score` applies the table to another cohort."""
        if self.coef.ndim > 1:
            raise ValueError("score_weights needs a fit of one trait on Genotypes")
        return self._data.schema.score_weights(self.coef)

    def table(self) -> pd.DataFrame:
        """The column estimate, or one column for each of several responses."""
        if self.params.ndim == 1:
            return frame({"estimate": self.params}, self.param_names)
        return frame(
            dict(zip(self._data.response_names, self.params, strict=True)), self.param_names
        )

    @abstractmethod
    def _title(self) -> str: ...

    def _notes(self) -> list[str]:
        return []

    def _coefficient_grid(self) -> Grid:
        """The unpenalised coefficients, and the penalised ones with the largest effect per SD."""
        roles = self._training.roles
        coefs = np.atleast_2d(self.coef)
        sizes = np.abs(coefs).max(axis=0)
        sizes[roles.penalized] *= self._training.problem.rms
        sizes[roles.free] = np.inf
        count = np.count_nonzero(sizes)
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(count, _MOST_SHOWN)])
        caption = "Coefficients:" if count == len(sizes) else "Nonzero coefficients:"
        if count > len(shown):
            caption = f"The {len(shown)} largest of {count} coefficients, by effect per SD:"
        intercepts = np.atleast_2d(self.params)[:, : int(self._data.intercept)]
        values = np.hstack([intercepts, self._predictor.covariate_coefs, coefs[:, shown]])
        titles = self._data.response_names[:_MOST_RESPONSES] if len(values) > 1 else ["Estimate"]
        cells = {title: aligned(row) for title, row in zip(titles, values, strict=False)}
        return Grid(caption, self._labels(shown), cells)

    def _labels(self, columns: Ints) -> list[str]:
        """The names of the intercept, the covariates and these columns of X."""
        names = self.names
        intercept = ["Intercept"] if self._data.intercept else []
        return [*intercept, *self.covariate_names, *(names[j] for j in columns)]

    def summary(self) -> Summary:
        problem = self._training.problem
        scaling = ", standardised columns" if problem.penalty.standardize else ""
        lines = [
            f"λ = {number(self.lam)} ({problem.penalty.convention} convention{scaling})",
            *self._notes(),
            f"Effective degrees of freedom: {number(self.edf)}  ({rows_note(self._data)})",
        ]
        if self._training.family is not None:
            lines.append(f"Deviance: {number(self.deviance)}  (null: {number(self.null_deviance)})")
        if self.classes not in (None, (0, 1)):
            lines.append("Controls are {!r} and cases {!r}".format(*self.classes or ()))
        unpenalized = self._labels(self._training.roles.free)
        if redundant := [unpenalized[j] for j in problem.projection.redundant]:
            lines.append(f"Redundant, so set to 0: {listing(redundant)}")
        title = heading(self._training.title(self._title()), self._data)
        return Summary([title, self._coefficient_grid(), "\n".join(lines)])


@documented(RESULT)
class RidgeFit(ShrunkFit):
    """A ridge fit. With several responses, `params` and `coef` have one row for each.

    Attributes
    ----------
    {params, lam}

    Examples
    --------
    >>> import lsq
    >>> round(lsq.ridge("lpsa ~ .", lsq.datasets.prostate(), 50).edf, 2)
    5.39
    """

    _solution: RidgeSolution

    def __init__(self, training: Training, lam: float, solution: RidgeSolution) -> None:
        solved = training.problem.predictor(solution.coefs)
        super().__init__(training, solved, lam, solution.residuals)
        self._set(_solution=solution)

    @property
    def _l2(self) -> float:
        return self.lam * self._training.problem.l2_per_lam

    @derived
    def _svd(self) -> RidgeSvd:
        return self._solution.svd or RidgeSvd.of(self._training.problem)

    def _trace(self) -> float:
        if self._solution.cholesky is None and self._solution.svd is None:
            self._training.require_same_problem()
        return ridge_edf(self._training.problem, self._l2, self._solution)

    def _title(self) -> str:
        return "Ridge"

    @documented(TRUTH)
    def bias_variance(self, params: Data, sigma2: float) -> pd.DataFrame:
        """The exact bias, variance and MSE of each parameter, if `params` and `sigma2` are true.

        With A = (X'X + λK)⁻¹, the bias is (A X'X − I)β and the covariance σ² A X'X A.

        Parameters
        ----------
        {params, sigma2}
        """
        self._training.require_gaussian("bias_variance")
        coef = read_params(params, self.param_names, "params")[int(self._data.intercept) :]
        roles = self._training.roles
        if len(roles.penalized) + len(roles.free) < roles.n_columns:
            raise ValueError(
                "bias_variance needs finite penalty factors; leave excluded columns out"
            )
        self._training.require_same_problem()
        bias = ridge_bias(self._svd, roles, self._l2, coef)
        gains = self._svd.spectrum.gains(np.array([self._l2]))[:, 0]
        variance = RidgeVariation(self._svd, roles, gains).of_parameters()
        variance *= non_negative(sigma2, "sigma2")
        return bias_variance_frame(bias, variance, self.param_names)

    @documented(POSTERIOR)
    def posterior(self, *, sigma2: float | None = None) -> Posterior:
        """The posterior under the prior θ ~ N(0, σ²/λ) on the standardised coefficients.

        Parameters
        ----------
        {sigma2}
        """
        self._training.require_gaussian("the posterior")
        self._training.require_same_problem()
        return ridge_posterior(self._training, self._svd, self.lam, sigma2)


@documented(RESULT)
class LassoFit(ShrunkFit):
    """A lasso or elastic-net fit.

    Attributes
    ----------
    {params, lam}
    gap : float
        The duality gap over the null model's criterion, which bounds the excess over the minimum.

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.lasso("lpsa ~ .", lsq.datasets.prostate(), 40)
    >>> fit.support.tolist(), bool(fit.gap <= 1e-7)
    ([0, 1, 4], True)
    """

    gap: float

    def __init__(self, training: Training, lam: float, solved: LinearPredictor, gap: float) -> None:
        super().__init__(training, solved, lam, None)
        self._set(gap=gap)

    @property
    def l1_ratio(self) -> float:
        """The share of the penalty that is on `|β|`."""
        return self._training.problem.penalty.l1_ratio or 0.0

    @derived
    def support(self) -> Ints:
        """The indices of the columns with a nonzero coefficient."""
        return np.flatnonzero(self.coef)

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        names = self.names
        return [names[j] for j in self.support]

    def _trace(self) -> float:
        if self.l1_ratio < 1:
            self._training.require_same_problem()
        support = np.flatnonzero(self.coef[self._training.roles.penalized])
        return lasso_edf(self._training.problem, support, self.lam, lambda: self._eta)

    def _title(self) -> str:
        return lasso_title(self._training.problem.penalty)

    def _notes(self) -> list[str]:
        count = f"{len(self.support)} of {len(self.coef)}"
        return [f"{count} columns selected; duality gap {self.gap:.1e}"]


def lasso_title(penalty: Penalty) -> str:
    name = "Lasso" if penalty.l1_ratio == 1 else f"Elastic net (l1_ratio = {penalty.l1_ratio:g})"
    return f"Non-negative {name.lower()}" if penalty.positive else name
