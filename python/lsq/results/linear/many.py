"""One design and many responses, with moderated t statistics."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import read_new
from lsq.inputs.responses import Responses
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import Guard, require_unchanged
from lsq.report.summary import Grid, Summary, listing, number
from lsq.report.tables import frame, rows_note
from lsq.results.base import Described, derived
from lsq.results.inference.distributions import q_values, t_neg_log10_p, t_p_value, t_quantile
from lsq.results.inference.t_tests import TTests
from lsq.results.linear.moderation import variance_prior
from lsq.results.linear.prediction import unit_variances
from lsq.solvers.least_squares import Factorization, ManySolutions

if TYPE_CHECKING:
    import pandas as pd


class ManyFit(TTests, Described):
    """`params`, `se`, `t` and `p` have one row per response and one column per parameter.

    `sigma2`, `df_resid` and `n_used` have one entry per response. After `moderate()`, the tests
    use `posterior_sigma2` on `df` degrees of freedom, from the prior `prior_sigma2`, `prior_df`.
    """

    _data: ModelData
    params: Floats
    sigma2: Floats
    df_resid: Ints
    n_used: Ints
    df: Floats
    posterior_sigma2: Floats
    prior_df: float = 0.0
    prior_sigma2: float = np.nan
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
        weighted = self._data.weighted
        residuals = Y - self._linear_part()
        # Y is the user's own memory, so the residuals must still have the norms that the fit saw.
        now, size = (np.sqrt(np.nansum(weighted(v) ** 2, axis=0)) for v in (residuals, Y))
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

    def moderate(self) -> ManyFit:
        """Shrink each variance toward a prior that is fitted to all of them (Smyth 2004).

        The posterior variance is (d₀s₀² + d s²)/(d₀ + d), and t then has d₀ + d degrees of freedom.
        Responses that the model fits exactly, such as constant ones, stay out of the prior.
        """
        df = self.df_resid
        varies = self.sigma2 > 0
        prior_df, prior = variance_prior(self.sigma2[varies], df[varies])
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

    def table(self, name: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """One row per response, in order, for the parameter `name` (the only one, by default).

        Columns: estimate, se, t, p, q, neg_log10_p, lower, upper, df and n.
        """
        names = self.param_names
        if name is None and len(self.names) <= 1:
            name = names[-1]
        if name not in names:
            raise ValueError(f"name must be one of {listing(names)}, not {name!r}")
        j = names.index(name)
        estimate = self.params[:, j]
        se = self._unit_se[:, j] * np.sqrt(self.posterior_sigma2)
        t = estimate / np.where(se > 0, se, np.nan)
        p = t_p_value(t, self.df)
        distinct, which = np.unique(self.df, return_inverse=True)
        half = t_quantile(level, distinct)[which] * se
        columns = {"estimate": estimate, "se": se, "t": t, "p": p, "q": q_values(p)}
        columns |= {"neg_log10_p": t_neg_log10_p(t, self.df, p)}
        columns |= {"lower": estimate - half, "upper": estimate + half, "df": self.df}
        return frame({**columns, "n": self.n_used}, self.responses)

    def predict(self, new: Data) -> Floats:
        """One column per response. A response that lost a parameter to its NaNs gets NaN."""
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
        prior = (
            f"Moderated: prior variance {number(self.prior_sigma2)} on {number(self.prior_df)} df"
        )
        return Summary(
            [
                f"Least squares for {len(self.params)} responses ({rows_note(self._data)})",
                Grid("Responses with q < 0.05:", self.param_names, cells),
                prior if self.prior_df else "",
            ]
        )

    def __repr__(self) -> str:
        return f"<ManyFit: {self.params.shape[0]} responses, {self.params.shape[1]} parameters>"
