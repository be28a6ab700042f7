"""Likelihood-ratio tests between nested mixed models."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lsq.models.nesting import is_nested, require_same_rows
from lsq.report.tables import frame
from lsq.results.linear.fit import OLSFit
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.grouped_fit import GroupedFit
from lsq.results.mixed.kinship_fit import KinshipFit

if TYPE_CHECKING:
    import pandas as pd


def _least_squares(fit: Any) -> OLSFit:
    result: OLSFit = fit if isinstance(fit, OLSFit) else fit._fixed.fit
    result._require_same_x()
    return result


def _random_part_is_nested(small: Any, large: Any) -> bool:
    """Each term of the small model must lie within a term of the large one on the same groups."""
    if isinstance(small, OLSFit):
        return True
    if isinstance(small, KinshipFit):
        return isinstance(large, KinshipFit) and np.allclose(
            small._basis.values, large._basis.values
        )
    if not isinstance(large, GroupedFit):
        return False

    def within(inner: Any, outer: Any) -> bool:
        (codes, count, columns), (other_codes, other_count, other_columns) = inner, outer
        if count != other_count or len(np.unique(codes * count + other_codes)) != count:
            return False
        explained = np.square(other_columns.T @ columns / len(codes)).sum(axis=0)
        return bool((explained > 1 - 1e-8).all())

    outer_terms = large._criterion.effects.terms  # type: ignore[attr-defined]
    return all(
        any(within(inner, outer) for outer in outer_terms)
        for inner in small._criterion.effects.terms
    )


def likelihood_ratio_tests(fits: tuple[Any, ...]) -> pd.DataFrame:
    """Columns n_params, aic, bic, loglik, chisq, df and p, by maximum likelihood."""
    if len(fits) < 2 or not all(isinstance(fit, OLSFit | EstimatedFit) for fit in fits):
        raise TypeError("anova takes one fit from lsq.ols, or several from lsq.ols and lsq.lmm")
    sizes = {id(fit): fit.rank + 1 if isinstance(fit, OLSFit) else fit.n_params for fit in fits}
    for i, pair in enumerate(pairwise(fits), start=1):
        small, large = sorted(pair, key=lambda fit: sizes[id(fit)])
        require_same_rows(small._data, large._data)
        if not (
            is_nested(_least_squares(small), _least_squares(large))
            and _random_part_is_nested(small, large)
        ):
            raise ValueError(
                f"models {i} and {i + 1} are not nested, so no likelihood ratio compares them"
            )
    counts = np.array([sizes[id(fit)] for fit in fits])
    loglik = np.array([fit.loglik if isinstance(fit, OLSFit) else fit._ml_loglik() for fit in fits])
    df = np.append(np.nan, np.diff(counts))
    chisq = np.append(np.nan, np.maximum(2 * np.diff(loglik) * np.sign(df[1:]), 0))
    columns = {"n_params": counts, "aic": 2 * counts - 2 * loglik}
    columns |= {"bic": math.log(fits[0].n_obs) * counts - 2 * loglik, "loglik": loglik}
    p = special.chdtrc(np.where(df == 0, np.nan, np.abs(df)), chisq)
    return frame({**columns, "chisq": chisq, "df": np.abs(df), "p": p})
