"""The result of `glm`."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.family_data import FamilyData, read_new_with_offset
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows
from lsq.linalg.dense import row_norms
from lsq.matrix.guard import Guard, Product
from lsq.matrix.storage import DenseStorage
from lsq.report.tables import frame
from lsq.results.base import Fit, derived
from lsq.results.docstrings import RESULT, SANDWICH
from lsq.results.glm.residuals import quantile_residuals
from lsq.results.glm.summary import Goodness, summarize
from lsq.results.inference.covariance import (
    LEVERAGE_ONE,
    Covariance,
    Sandwich,
    require_robust_options,
)
from lsq.results.inference.distributions import t_quantile
from lsq.results.inference.wald import WaldTests
from lsq.results.linear.prediction import unit_variances
from lsq.runtime.docstrings import documented
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.firth import augmented_information
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.problem import GlmSolution
from lsq.solvers.least_squares import Factorization, Solution

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from lsq.report.summary import Summary


@documented(RESULT)
class GLMFit(WaldTests, Fit):
    """A logistic or Poisson regression. `se`, `z`, `p` and `cov` line up with `params`.

    Tests and intervals are Wald's, on the normal distribution. An aliased parameter is NaN.

    Attributes
    ----------
    {params}
    family : str
        "binomial" or "poisson".
    firth : bool
        Whether the fit is Firth's. Its `deviance`, `loglik` and `aic` have no penalty.
    classes : tuple or None
        For a binary response, the control's value and the case's.
    linear_predictor : ndarray
        η for each fitted row, with the offset.
    {rank, df_resid}
    df_null : int
        The degrees of freedom of `null_deviance`.
    n_iter : int
        The number of Newton steps.

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.glm("Sex ~ Bwt", lsq.datasets.cats())
    >>> fit.predict({"Bwt": [2.0, 3.0]}).round(2)
    array([0.2, 0.9])
    """

    _data: ModelData
    _read: FamilyData
    _family: Family
    _found: GlmSolution
    family: str
    firth: bool
    classes: tuple[Any, Any] | None
    linear_predictor: Floats
    rank: int
    df_resid: int
    df_null: int
    n_iter: int

    def __init__(self, read: FamilyData, found: GlmSolution, firth: bool) -> None:
        data = read.data
        family = found.problem.family
        information = augmented_information(found) if firth else found.factorization
        solution = _as_least_squares(found, information)
        self._set(
            _read=read,
            _data=data,
            _family=family,
            _found=found,
            _solution=solution,
            _covariance=Covariance("classical", math.inf),
            _sigma=1.0,
            params=solution.params,
            family=family.name,
            firth=firth,
            classes=read.classes,
            linear_predictor=found.eta,
            rank=solution.rank,
            df_resid=len(data.y) - solution.rank,
            df_null=len(data.y) - data.intercept,
            n_iter=found.iterations,
        )

    @property
    def z(self) -> Floats:
        """`params`/`se`."""
        return self.t

    def table(self) -> pd.DataFrame:
        """Columns estimate, se, z and p."""
        return super().table().rename(columns={"t": "z"})

    def _weighted(self, values: Floats) -> Floats:
        return self._found.problem.weighted(values)

    @derived
    def fitted(self) -> Floats:
        """The mean μ of each of `rows`: a probability, or an expected count."""
        return self._family.mean(self.linear_predictor)

    @derived
    def residuals(self) -> Floats:
        """y − `fitted`, with a binary y as 0 and 1."""
        return self._family.residuals(self._data.y, self.linear_predictor)

    @derived
    def deviance_residuals(self) -> Floats:
        """The signed square root of each row's part of `deviance`."""
        units = self._family.unit_deviance(self._data.y, self.linear_predictor)
        return np.copysign(np.sqrt(self._weighted(units)), self.residuals)

    @derived
    def pearson_residuals(self) -> Floats:
        """`residuals` over their standard deviations under the model."""
        variance = np.maximum(self._family.variance(self.linear_predictor), np.finfo(float).tiny)
        return self._data.weighted(self.residuals / np.sqrt(variance))

    @property
    def deviance(self) -> float:
        """Twice what the log-likelihood falls short of a perfect fit's."""
        return self._found.deviance

    @derived
    def null_deviance(self) -> float:
        """The deviance with only the offset, and the intercept if the model has one."""
        data = self._data
        if data.intercept:
            no_columns = DenseStorage(np.zeros((len(data.y), 0)))
            return irls(no_columns, data.y, self._family, True, data.weights, data.offset).deviance
        eta = np.zeros(len(data.y)) if data.offset is None else data.offset
        return self._family.deviance(data.y, eta, data.weights)

    @derived
    def loglik(self) -> float:
        """The log-likelihood, with the binomial coefficients or factorials, as in R."""
        trials = 1.0 if self._read.trials is None else self._read.trials
        saturated = self._weighted(self._family.saturated_loglik(self._data.y, trials)).sum()
        return float(saturated) - self.deviance / 2

    @property
    def aic(self) -> float:
        """−2 loglik + 2 rank."""
        return -2 * self.loglik + 2 * self.rank

    @property
    def bic(self) -> float:
        """−2 loglik + rank · log n."""
        return -2 * self.loglik + math.log(self.n_obs) * self.rank

    @property
    def dispersion(self) -> float:
        """Pearson's χ² over `df_resid`. The standard errors assume that it is near 1."""
        return float(np.square(self.pearson_residuals).sum()) / (self.df_resid or math.nan)

    def _require_same_x(self) -> None:
        _guard(self._data, self._found).check()

    @derived
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix of √W X, where W holds the weights of the last step."""
        self._require_same_x()
        return self._found.leverage()

    def influence(self) -> pd.DataFrame:
        """Per row: leverage, the standardized Pearson residual, and Cook's distance."""
        h = self.leverage
        complement = np.where(h > LEVERAGE_ONE, np.nan, 1 - h)
        standardized = self.pearson_residuals / np.sqrt(complement)
        cooks_d = np.square(standardized) * h / complement / self.rank
        columns = {"leverage": h, "standardized": standardized, "cooks_d": cooks_d}
        return frame(columns, self._data.rows.index())

    @documented(RESULT, SANDWICH)
    def robust(self, kind: str = "HC3", *, groups: Data = None) -> GLMFit:
        """The same fit with a sandwich covariance: "HC0" to "HC3", or "cluster" with `groups`.

        They are those of R's `vcovHC` and `vcovCL`, and hold also for overdispersed counts.

        Parameters
        ----------
        {kind, groups}
        """
        require_robust_options(kind, groups)
        if self.firth:
            raise ValueError(
                "Firth's fit has no sandwich covariance: the residuals of separated rows are too "
                "small to estimate one"
            )
        self._require_same_x()
        weights = self._found.working_weights()
        # Rounding in η leaves this much in a Pearson residual.
        noise = 16 * EPSILON * float((np.sqrt(weights) * (1 + np.abs(self.linear_predictor))).max())
        solution = replace(
            self._solution,
            residuals=self._weighted(self.residuals),
            residual_noise=noise,
            leverage=self.leverage,
        )
        sandwich = Sandwich(solution, self._data.X, weights, known_scale=True)
        if kind == "cluster":
            covariance = sandwich.by_cluster(*self._data.group_codes(groups, "groups"))
        else:
            covariance = sandwich.by_row(kind)
        fit = GLMFit(self._read, self._found, self.firth)
        fit._set(_covariance=covariance)
        return fit

    def _predict_link(self, rows: NewRows) -> Floats:
        return rows.predict(self._found.predictor, self._data)[:, 0]

    def _on_scale(self, eta: Floats, scale: str) -> Floats:
        one_of(scale, "scale", ("response", "link"))
        return eta if scale == "link" else self._family.mean(eta)

    @documented(RESULT)
    def predict(self, new: Data, *, scale: str = "response", offset: Data = None) -> Floats:
        """The probability of a case or the expected count, or with `scale="link"` η.

        Parameters
        ----------
        {new, scale, offset}
        """
        rows = read_new_with_offset(self._read, new, offset)
        eta = self._predict_link(rows)
        if self.rank < len(self.params):
            unit_variances(self._solution, rows, self.param_names)  # refuses what is not estimable
        return self._on_scale(eta, scale)

    @documented(RESULT)
    def predict_interval(
        self, new: Data, *, scale: str = "response", level: float = 0.95, offset: Data = None
    ) -> pd.DataFrame:
        """Columns fit, se, lower and upper: a confidence interval for the mean, formed on η.

        Parameters
        ----------
        {new, scale, level, offset}
        """
        rows = read_new_with_offset(self._read, new, offset)
        eta = self._predict_link(rows)
        classical = unit_variances(self._solution, rows, self.param_names)
        se = rows.to_all_rows(np.sqrt(self._row_variances(rows.X, classical)))
        half = t_quantile(level, math.inf) * se
        columns = {
            "fit": self._on_scale(eta, scale),
            "se": se if scale == "link" else se * self._family.variance(eta),
            "lower": self._on_scale(eta - half, scale),
            "upper": self._on_scale(eta + half, scale),
        }
        return frame(columns, rows.rows.labels)

    def summary(self) -> Summary:
        """R's summary: the coefficients with their z tests, both deviances and the AIC."""
        goodness = Goodness(
            self.null_deviance, self.df_null, self.df_resid, self.aic, self.dispersion
        )
        return summarize(self, self._read, self._found, goodness, self.firth)

    def plot(self, *, seed: int = 0) -> Figure:
        """The four diagnostic panels: residuals, normal Q-Q, scale-location and leverage.

        The middle two show randomised quantile residuals. Unlike other residuals of counts and
        cases, they are normal if the model is right.

        Parameters
        ----------
        seed : int
            The seed of that randomisation.
        """
        from lsq.report.figures.linear import diagnostic_panels

        if self.df_resid == 0:
            raise ValueError("the fit has no residual variation to diagnose")
        data = self._data
        eta = self.linear_predictor
        trials = self._read.trials
        if self.family == "poisson" and (data.y % 1).any():  # rates, weighted by their exposure
            trials = data.weights
        normal = quantile_residuals(
            self._family, data.y, eta, 1.0 if trials is None else trials, seed
        )
        return diagnostic_panels(eta, self.pearson_residuals, self.influence(), self.rank, normal)


def _as_least_squares(found: GlmSolution, factorization: Factorization) -> Solution:
    """The last Newton step as a least-squares fit with σ = 1, without what it has for each row."""
    members = {field.name: getattr(factorization, field.name) for field in fields(factorization)}
    for name, of_y in (("shift", 0.0), ("scale", 1.0), ("noise", 0.0)):
        members[name] = np.append(members[name], of_y)
    return Solution(
        **members,
        params=found.params,
        unit_se=row_norms(factorization.to_params()),
        level=float(found.predictor.levels[0]),
        residual_norm=math.nan,
        residual_noise=0.0,
        perfect=False,
        residuals=np.zeros(0),
        leverage=np.zeros(0),
    )


def _guard(data: ModelData, found: GlmSolution) -> Guard:
    """X must still give η."""
    predictor = found.predictor
    values = found.eta - predictor.levels
    if data.offset is not None:
        values -= data.offset
    # η is only as exact as the fit has converged.
    size = 100 * (1 + max(_core.largest(values), _core.largest(found.eta)))
    return Guard(
        data.X, product=Product(predictor.coefs.T, predictor.center, values[:, None], size)
    )
