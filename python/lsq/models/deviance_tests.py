"""Analysis of deviance: likelihood-ratio tests for generalised linear fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lsq.inputs.model_data import ModelData
from lsq.matrix.storage import Storage
from lsq.models.least_squares import solve
from lsq.models.nesting import is_nested, require_same_rows
from lsq.report.tables import frame
from lsq.results.glm.fit import GLMFit
from lsq.results.linear.fit import OLSFit
from lsq.solvers.glm.firth import penalized_ratio
from lsq.solvers.glm.irls import irls, make_problem
from lsq.solvers.least_squares import factorize

if TYPE_CHECKING:
    import pandas as pd


def compare_deviances(fits: Sequence[GLMFit]) -> pd.DataFrame:
    """One row per fit, each tested against the one before."""
    if len({(fit.family, fit.firth) for fit in fits}) > 1:
        raise ValueError("the fits must have the same family, and the same firth=")
    df = [math.nan]
    chisq = [math.nan]
    for i, pair in enumerate(pairwise(fits), start=1):
        small, large = sorted(pair, key=lambda fit: fit.rank)
        require_same_rows(small._data, large._data)
        # The spans are compared under the prior weights, which both fits share.
        if not is_nested(*(OLSFit(fit._data, solve(fit._data)) for fit in (small, large))):
            raise ValueError(
                f"models {i} and {i + 1} are not nested, so no likelihood ratio compares them"
            )
        df.append(large.rank - small.rank)
        if large.firth:
            chisq.append(_firth_test(large, large._data.X, small._data.X, small._data)[1])
        else:
            chisq.append(small.deviance - large.deviance)
    columns = {"df_resid": [f.df_resid for f in fits], "deviance": [f.deviance for f in fits]}
    return frame(columns | _tests(df, chisq))


def deviance_by_term(fit: GLMFit, data: ModelData, kind: int) -> pd.DataFrame:
    """One row per term of `data`, which are the fit's own or a recoding of them."""
    terms = data.schema.terms()

    def columns(chosen: tuple[int, ...]) -> Storage:
        positions = [j for t in chosen for j in terms[t].columns]
        return data.X.take_columns(np.array(positions, np.int64))

    @cache
    def rank_and_deviance(chosen: tuple[int, ...]) -> tuple[int, float]:
        X = columns(chosen)
        if len(chosen) == len(terms):
            return fit.rank, fit.deviance
        if not (data.intercept or (chosen and np.hypot(*X.moments()).any())):
            return 0, fit.null_deviance
        found = irls(X, data.y, fit._family, data.intercept, data.weights, data.offset)
        return found.factorization.rank, found.deviance

    tests = []
    for t, term in enumerate(terms):
        others = tuple(o for o in range(t if kind == 1 else len(terms)) if o != t)
        if kind == 2:
            others = tuple(o for o in others if not term.variables < terms[o].variables)
        with_term = tuple(sorted((*others, t)))
        if fit.firth:
            tests.append(_firth_test(fit, columns(with_term), columns(others), data))
        else:
            small, large = rank_and_deviance(others), rank_and_deviance(with_term)
            tests.append((large[0] - small[0], small[1] - large[1]))
    table = _tests([test[0] for test in tests], [test[1] for test in tests])
    return frame(table, [term.name for term in terms])


def _firth_test(
    fit: GLMFit, large: Storage, small: Storage, small_data: ModelData
) -> tuple[int, float]:
    """The degrees of freedom and the penalised likelihood ratio of `large` against `small`."""
    data = fit._data
    problem = make_problem(
        large, data.y, fit._family, data.intercept, data.weights, small_data.offset
    )
    if not (small_data.intercept or small.shape[1]):
        return problem.base.rank, penalized_ratio(problem, np.zeros((len(data.y), 0)))
    basis = factorize(small, small_data.intercept).orthonormal_basis(small, None)[0]
    return problem.base.rank - basis.shape[1], penalized_ratio(problem, basis)


def _tests(df: Sequence[float], chisq: Sequence[float]) -> dict[str, Any]:
    counts = np.array(df)
    statistics = np.where(counts == 0, 0.0, np.maximum(chisq, 0))
    p = special.chdtrc(np.where(counts == 0, np.nan, counts), statistics)
    return {"df": counts, "chisq": statistics, "p": p}
