"""One design and many responses, with moderated t statistics."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import flag
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import read_new
from lsq.inputs.responses import Responses
from lsq.inputs.schema import read_params
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import Guard, require_unchanged
from lsq.report.summary import Grid, Summary, listing, number
from lsq.report.tables import frame, rows_note
from lsq.results.base import Described, derived
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import (
    f_p_value,
    q_values,
    t_neg_log10_p,
    t_p_value,
    t_quantile,
)
from lsq.results.inference.hypotheses import hypothesis_matrix, near_the_data
from lsq.results.inference.t_tests import TTests
from lsq.results.inference.wald import not_estimable
from lsq.results.linear.many_hypotheses import Evidence, shared_evidence, with_own_covariances
from lsq.results.linear.moderation import variance_prior
from lsq.results.linear.prediction import unit_variances
from lsq.runtime.docstrings import documented
from lsq.solvers.least_squares import Factorization, ManySolutions
from lsq.solvers.many import WeightedResponses

if TYPE_CHECKING:
    import pandas as pd


@documented(RESULT)
class ManyFit(TTests, Described):
    """The regressions of many responses on one design.

    `params`, `se`, `t` and `p` have one row per response and one column per parameter.

    Attributes
    ----------
    {params}
    sigma2 : ndarray
        Each response's residual variance.
    df_resid, n_used : ndarray
        Each response's residual degrees of freedom, and the number of rows that it has.
    posterior_sigma2, df : ndarray
        The variance and the degrees of freedom that the tests use. `moderate` changes them.
    prior_sigma2, prior_df : float
        The prior that `moderate` fitted; NaN and 0 before. With a trend, each response has its own
        `prior_sigma2`.

    Examples
    --------
    >>> import lsq
    >>> many = lsq.ols_many("lpsa + lcavol ~ svi", lsq.datasets.prostate())
    >>> many.responses, many.table("svi").t.round(2).tolist()
    (['lpsa', 'lcavol'], [6.7, 6.23])
    """

    _data: ModelData
    params: Floats
    sigma2: Floats
    df_resid: Ints
    n_used: Ints
    df: Floats
    posterior_sigma2: Floats
    prior_df: float = 0.0
    prior_sigma2: float | Floats = np.nan
    _unit_se: Floats
    _responses: Responses
    _factorization: Factorization
    _guard: Guard

    def __init__(
        self,
        data: ModelData,
        responses: Responses,
        factorization: Factorization,
        solutions: ManySolutions,
        guard: Guard,
    ) -> None:
        self._set(
            _data=data,
            _responses=responses,
            _factorization=factorization,
            _guard=guard,
            _unit_se=solutions.unit_se,
            params=solutions.params,
            n_used=solutions.n_used,
            df_resid=solutions.df_resid,
            df=solutions.df_resid.astype(float),
            sigma2=solutions.sigma2,
            posterior_sigma2=solutions.sigma2,
        )

    @property
    def responses(self) -> list[str]:
        """One name per column of Y."""
        return self._responses.schema.names()

    @property
    def coef(self) -> Floats:
        """`params` without the intercepts."""
        return self.params[:, int(self._data.intercept) :]

    @property
    def intercept(self) -> Floats:
        """One per response."""
        return self.params[:, 0] if self._data.intercept else np.zeros(len(self.params))

    @derived
    def fitted(self) -> Floats:
        """One column per response, like `residuals`, which is NaN where Y is."""
        offset = self._data.offset
        return self._linear_part() if offset is None else self._linear_part() + offset[:, None]

    @derived
    def residuals(self) -> Floats:
        """Y − `fitted`."""
        Y = self._responses.Y.to_array()
        residuals = Y - self._linear_part()
        # Y is the user's own memory, so the residuals must still have the norms that the fit saw.
        own = 1 if self._responses.weights is None else self._responses.weights
        squares = (own * self._data.weighted(v) ** 2 for v in (residuals, Y))
        now, size = (np.sqrt(np.nansum(v, axis=0)) for v in squares)
        known = (self.df_resid > 0) & ~np.isnan(residuals).all(axis=0)
        before = np.sqrt(self.sigma2 * self.df_resid)
        require_unchanged(now[known], before[known], 1e3 * size[known], "Y")
        return residuals

    def _linear_part(self) -> Floats:
        self._guard.check()
        return self._predictor(self._data.X)

    @derived
    def _predictor(self) -> LinearPredictor:
        params = self.params.copy()
        params[:, self._factorization.aliased] = 0
        coefs = params[:, int(self._data.intercept) :]
        return LinearPredictor(coefs, self.intercept, np.zeros(coefs.shape[1]))

    @derived
    def se(self) -> Floats:
        """√(`posterior_sigma2` · (X'WX)⁻¹ⱼⱼ), on the rows that each response has."""
        return self._unit_se * np.sqrt(self.posterior_sigma2)[:, None]

    @property
    def _test_df(self) -> Floats:
        return self.df[:, None]

    @derived
    def q(self) -> Floats:
        """Benjamini–Hochberg q values, over the responses, for each parameter."""
        return np.column_stack([q_values(p) for p in self.p.T])

    def moderate(self, *, trend: Data = False) -> ManyFit:
        """Shrink each variance toward a prior that is fitted to all of them (Smyth 2004).

        The posterior variance is (d₀s₀² + d s²)/(d₀ + d), and t then has d₀ + d degrees of freedom.
        Responses that the model fits exactly, such as constant ones, stay out of the prior.

        Parameters
        ----------
        trend : bool or vector
            With True, s₀² is a smooth function of each response's mean, as in limma-trend. A
            vector, with a value for each response, takes the place of those means.
        """
        df = self.df_resid
        varies = self.sigma2 > 0
        prior_df, prior = variance_prior(self.sigma2, df, self._trend_covariate(trend))
        share = df / (df + prior_df)
        result = copy.copy(self)
        for name in ("se", "t", "p", "neg_log10_p", "q"):
            result.__dict__.pop(name, None)
        result._set(
            prior_df=prior_df,
            prior_sigma2=prior,
            posterior_sigma2=share * np.nan_to_num(self.sigma2) + (1 - share) * prior,
            df=np.minimum(df + prior_df, df[varies].sum()),
        )
        return result

    def _trend_covariate(self, trend: Data) -> Floats | None:
        if np.ndim(trend) == 0:
            if not flag(trend, "trend"):
                return None
            _ = self.residuals  # refuses a Y that has changed
            Y = self._responses.Y.to_array()
            if self._data.offset is not None:
                Y += self._data.offset[:, None]
            counts = np.count_nonzero(~np.isnan(Y), axis=0)
            return np.asarray(np.nansum(Y, axis=0) / np.where(counts > 0, counts, np.nan))
        return read_params(trend, self.responses, "trend")

    @documented(RESULT)
    def table(self, name: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """One row per response: estimate, se, t, p, q, neg_log10_p, lower, upper, df and n.

        Parameters
        ----------
        name : str, optional
            The parameter. It may be left out if X has one column.
        {level}
        """
        names = self.param_names
        if name is None and len(self.names) <= 1:
            name = names[-1]
        if name not in names:
            raise ValueError(f"name must be one of {listing(names)}, not {name!r}")
        j = names.index(name)
        return self._t_table(self.params[:, j], self._unit_se[:, j], level)

    def _t_table(self, estimate: Floats, unit_se: Floats, level: float) -> pd.DataFrame:
        se = unit_se * np.sqrt(self.posterior_sigma2)
        t = estimate / np.where(se > 0, se, np.nan)
        p = t_p_value(t, self.df)
        distinct = np.unique(self.df)
        half = t_quantile(level, distinct)[np.searchsorted(distinct, self.df)] * se
        columns = {"estimate": estimate, "se": se, "t": t, "p": p, "q": q_values(p)}
        columns |= {"neg_log10_p": t_neg_log10_p(t, self.df, p)}
        columns |= {"lower": estimate - half, "upper": estimate + half, "df": self.df}
        return frame({**columns, "n": self.n_used}, self.responses)

    def _evidence(self, matrix: Floats, argument: str) -> tuple[Floats, Evidence]:
        """Cβ̂ for each response, and the evidence against its being 0."""
        shared = self._factorization
        t, estimable = shared.whiten(matrix)
        if not estimable.all():
            aliased = np.take(self.param_names, shared.aliased).tolist()
            raise not_estimable(f"row {np.argmin(estimable)} of {argument}", aliased)
        estimates = np.einsum("jp,kp->jk", np.nan_to_num(self.params), matrix)
        estimates[self.n_used == 0] = np.nan
        found = shared_evidence(t, estimates)
        data = self._data
        Y, _, cell_weights = self._responses
        differs = (self.n_used < self.n_obs) | (cell_weights is not None)
        own = np.flatnonzero(differs & (self.n_used > 0))
        if len(own):
            self._guard.check()
            weighted = WeightedResponses(data.X, Y, shared, data.weights, cell_weights)
            found.statistic[own], found.unit_se[own], _ = with_own_covariances(
                shared, matrix, estimates[own], weighted, own, self._unit_se[own]
            )
        estimates[np.isnan(found.statistic)] = np.nan
        return estimates, found

    @documented(RESULT)
    def contrast(self, c: Data, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate and test c'β for each response, with the columns of `table`.

        A response's standard error is exact for its own rows and weights, and is NaN if those
        cannot estimate the contrast.

        Parameters
        ----------
        {c, level}

        Examples
        --------
        >>> import lsq
        >>> many = lsq.ols_many("lpsa + lcavol ~ lcp + svi", lsq.datasets.prostate())
        >>> many.contrast({"svi": 1, "lcp": -1}).shape
        (2, 10)
        """
        matrix = hypothesis_matrix(c, self.param_names, "c")
        if len(matrix) != 1:
            raise ValueError(f"c has {len(matrix)} rows; use test() for several hypotheses")
        estimates, found = self._evidence(matrix, "c")
        unit_se = np.where(self.n_used > 0, found.unit_se, np.nan)
        return self._t_table(estimates[:, 0], unit_se, level)

    @documented(RESULT)
    def test(self, C: Data) -> pd.DataFrame:
        """The F test of Cβ = 0 for each response: columns f, df_num, df_den, p, q and n.

        After `moderate()` this is the moderated F. It is NaN for a response that cannot estimate
        every row of C.

        Parameters
        ----------
        {C}
        """
        matrix = hypothesis_matrix(C, self.param_names, "C")
        matrix, _ = near_the_data(matrix, np.zeros(len(matrix)), self._factorization.x_shift)
        _, found = self._evidence(matrix, "C")
        variance = self.posterior_sigma2
        f = found.statistic / found.rank / np.where(variance > 0, variance, np.nan)
        p = f_p_value(f, found.rank, self.df)
        columns = {"f": f, "df_num": found.rank, "df_den": self.df, "p": p, "q": q_values(p)}
        return frame({**columns, "n": self.n_used}, self.responses)

    @documented(RESULT)
    def predict(self, new: Data) -> Floats:
        """One column per response. A response that lost a parameter to its NaNs gets NaN.

        Parameters
        ----------
        {new}
        """
        rows = read_new(self._data, new)
        if self._factorization.aliased.size:
            unit_variances(
                self._factorization, rows, self.param_names
            )  # refuses what is not estimable
        return rows.predict(self._predictor, self._data)

    def summary(self) -> Summary:
        """How many responses reach q < 0.05 for each parameter, in each direction."""
        found = self.q < 0.05
        counts = {"Down": found & (self.t < 0), "Not sig.": ~found, "Up": found & (self.t > 0)}
        cells = {name: [str(c) for c in chosen.sum(axis=0)] for name, chosen in counts.items()}
        ends = np.fmin.reduce(self.prior_sigma2, None), np.fmax.reduce(self.prior_sigma2, None)
        variance = " to ".join(dict.fromkeys(map(number, ends)))
        prior = f"Moderated: prior variance {variance} on {number(self.prior_df)} df"
        return Summary(
            [
                f"Least squares for {len(self.params)} responses ({rows_note(self._data)})",
                Grid("Responses with q < 0.05:", self.param_names, cells),
                prior if self.prior_df else "",
            ]
        )

    def __repr__(self) -> str:
        return f"<ManyFit: {self.params.shape[0]} responses, {self.params.shape[1]} parameters>"
