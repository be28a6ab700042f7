"""F tests for the terms of a mixed model, with Satterthwaite's degrees of freedom."""

from __future__ import annotations

from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.formula.variables import Factor
from lsq.inputs.schema import Term
from lsq.linalg.dense import upper_triangle
from lsq.report.tables import frame
from lsq.results.mixed.estimated import EstimatedFit

if TYPE_CHECKING:
    import pandas as pd


def mixed_term_tests(fit: EstimatedFit, kind: int) -> pd.DataFrame:
    """Columns df, df_den, f and p. The hypotheses are those of least squares, as in lmerTest."""
    solution = fit._fixed.fit._solution
    first = int(fit._data.intercept)
    terms = fit._data.schema.terms()
    # The columns of X in the coordinates θ, where they have the cross-products of the data.
    given = solution.all_columns() / solution.x_scale
    columns = _summing_to_zero(fit, given) if kind == 3 else given
    noise = solution.noise[: len(fit.params)] / solution.x_scale
    factors = {name for name, value in fit._data.variables.items() if isinstance(value, Factor)}
    rows = []
    for k, term in enumerate(terms):
        own = first + np.array(term.columns, np.int64)
        others = _adjusted_for(terms, k, kind, factors)
        before = [first + j for other in others for j in other.columns]
        t = _after(columns, noise, np.array([*range(first), *before], np.int64), own)
        if kind == 3:  # each row of the hypothesis has one of the term's own parameters
            t = np.linalg.solve(t @ given[:, own], t)
        rows.append(
            astuple(fit._f_test(t, t @ fit._theta, t)) if len(t) else (np.nan, 0, *[np.nan] * 2)
        )
    f, df, df_den, p = np.array(rows).reshape(-1, 4).T
    table = {"df": df.astype(np.int64), "df_den": df_den, "f": f, "p": p}
    return frame(table, [term.name for term in terms])


def _adjusted_for(terms: list[Term], k: int, kind: int, factors: set[str]) -> list[Term]:
    if kind == 1:
        return terms[:k]
    others = terms[:k] + terms[k + 1 :]
    if kind == 3:
        return others
    # By the rule of SAS and lmerTest, a term contains another if it adds only factors to it.
    own = terms[k].variables
    return [t for t in others if not (own < t.variables and t.variables - own <= factors)]


def _after(columns: Floats, noise: Floats, before: Ints, own: Ints) -> Floats:
    """The rows t for which tθ are the coefficients of `own`, each fitted after those before it."""
    order = np.concatenate([before, own])
    stacked = np.hstack([columns[:, order], np.eye(len(columns))])
    kept, rows = _core.echelon(upper_triangle(stacked)[: len(order)], noise[order])
    pivots = rows[np.arange(len(kept)), kept]
    return (rows[:, len(order) :] / pivots[:, None])[np.array(kept, np.int64) >= len(before)]


def _summing_to_zero(fit: EstimatedFit, given: Floats) -> Floats:
    """The columns that X has with factors coded to sum to zero, in the same coordinates."""
    data = fit._data
    if not isinstance(data.schema, FormulaSchema):
        return given
    X = data.schema.summing_to_zero(data.variables).predictors(data.variables, data.rows).X
    center = X.moments(data.weights)[0] if data.intercept else None
    Q = fit._fixed.matrix()[:, :-1]
    return np.hstack([given[:, : int(data.intercept)], X.cross(data.weighted(Q), center).T])
