"""Likelihood-ratio tests between nested mixed models."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.models.nesting import is_nested, require_same_rows
from lsq.report.tables import frame
from lsq.results.linear.fit import OLSFit
from lsq.results.mixed.components_fit import ComponentsFit
from lsq.results.mixed.estimated import EstimatedFit, log_likelihood
from lsq.results.mixed.grouped_fit import GroupedFit
from lsq.results.mixed.kinship_fit import KinshipFit
from lsq.solvers.mixed import grouped

if TYPE_CHECKING:
    import pandas as pd


def _least_squares(fit: Any) -> OLSFit:
    result: OLSFit = fit if isinstance(fit, OLSFit) else fit._fixed.fit
    result._require_same_x()
    return result


def _lies_within(inner: grouped.Term, outer: grouped.Term) -> bool:
    """Whether both have the same groups, and the outer one's columns span the inner one's."""
    pairs = np.unique(inner.codes * outer.levels + outer.codes)
    if not inner.levels == outer.levels == len(pairs):
        return False
    cosines = outer.columns.T @ inner.columns / len(inner.codes)
    return bool((np.square(cosines).sum(axis=0) > 1 - 1e-8).all())


def _random_part_is_nested(small: Any, large: Any) -> bool:
    if isinstance(small, GroupedFit) and isinstance(large, GroupedFit):
        return all(any(_lies_within(inner, outer) for outer in large._z) for inner in small._z)
    if isinstance(small, KinshipFit) and isinstance(large, KinshipFit):
        first, second = (
            fit._kinship.among(fit._positions) / fit._basis.unit for fit in (small, large)
        )
        return bool(np.allclose(first, second))
    if isinstance(large, ComponentsFit) and not isinstance(small, OLSFit):
        outer = large._model.matrices
        return all(any(_proportional(K, other) for other in outer) for K in _matrices(small))
    return isinstance(small, OLSFit)


def _matrices(fit: Any) -> list[Floats]:
    """What each variance multiplies in the covariance of the weighted rows."""
    if isinstance(fit, ComponentsFit):
        return fit._model.matrices
    if isinstance(fit, KinshipFit):
        values, vectors, _ = fit._basis
        return [product(vectors * values, vectors.T)]
    return [(z.codes[:, None] == z.codes) * product(z.columns, z.columns.T) for z in fit._z]


def _proportional(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first / first.trace(), second / second.trace(), atol=1e-6 / len(first)))


def _ml_loglik(fit: Any) -> float:
    if isinstance(fit, OLSFit) or not fit.reml:
        return float(fit.loglik)
    if isinstance(fit, KinshipFit | ComponentsFit):
        estimate = fit._model.estimate(reml=False)
    else:
        estimate = grouped.estimate(fit._z, fit._fixed.matrix(), reml=False)
    return log_likelihood(fit._fixed, estimate.criterion, reml=False)


def likelihood_ratio_tests(fits: tuple[Any, ...]) -> pd.DataFrame:
    """Columns n_params, aic, bic, loglik, chisq, df and p, by maximum likelihood."""
    if len(fits) < 2 or not all(isinstance(fit, OLSFit | EstimatedFit) for fit in fits):
        raise TypeError("anova takes one fit or several from lsq.ols and lsq.lmm")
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
    loglik = np.array([_ml_loglik(fit) for fit in fits])
    df = np.append(np.nan, np.diff(counts))
    chisq = np.append(np.nan, np.maximum(2 * np.diff(loglik) * np.sign(df[1:]), 0))
    columns = {"n_params": counts, "aic": 2 * counts - 2 * loglik}
    columns |= {"bic": math.log(fits[0].n_obs) * counts - 2 * loglik, "loglik": loglik}
    p = special.chdtrc(np.where(df == 0, np.nan, np.abs(df)), chisq)
    return frame({**columns, "chisq": chisq, "df": np.abs(df), "p": p})
