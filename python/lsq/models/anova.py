"""Analysis of variance: between nested fits, and between the terms of one fit."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import FitData, ModelData
from lsq.linalg.dense import upper_triangle
from lsq.models.deviance_tests import compare_deviances, deviance_by_term
from lsq.models.factors import large_factor, sums_by_refitting
from lsq.models.least_squares import solve
from lsq.models.likelihood_ratio import likelihood_ratio_tests
from lsq.models.mixed_anova import mixed_term_tests
from lsq.models.nesting import is_nested, require_same_rows
from lsq.models.smooth_anova import smooth_anova
from lsq.report.tables import frame
from lsq.results.glm.fit import GLMFit
from lsq.results.inference.distributions import f_p_value
from lsq.results.linear.fit import OLSFit
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.quadratic.smooth_fit import SmoothFit
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    import pandas as pd


def anova(*fits: Any, type: int | None = None) -> pd.DataFrame:
    """F tests between nested fits, or for the terms of one fit: F = (ΔRSS/Δdf)/σ̂².

    Fits from `glm` are tested by likelihood ratio. Nested mixed models are too, refitted by maximum
    likelihood. The terms of one mixed model get F tests with Satterthwaite's denominator df, and
    additive models get approximate F tests, as in mgcv.

    Parameters
    ----------
    *fits : fits from `ols`, `glm`, `lmm`, `gam` or `spline`
        One fit, or several nested fits to the same rows. σ² comes from the largest.
    type : {1, 2, 3}, optional
        For one fit. Type 1, the default, tests each term after those before it; type 2 after all
        that do not contain it; and type 3 after all others, with factors coded to sum to zero. An
        additive model has only type 3.

    Returns
    -------
    pandas.DataFrame
        Several fits give one row each, with columns df_resid, rss, df, ss, f and p. One fit gives a
        row per term, with columns df, ss, f and p. `glm` has chisq in place of ss and f, and
        deviance in place of rss. One mixed model has df, df_den, f and p, and one additive model
        edf, df, f and p.

    Raises
    ------
    ValueError
        If the fits are not nested, differ in their rows or are `robust`; or for type 3 with aliased
        columns.
    TypeError
        If the fits are of kinds that cannot be compared.

    Examples
    --------
    >>> import lsq
    >>> cats = lsq.datasets.cats()
    >>> lsq.anova(lsq.ols("Hwt ~ Sex * Bwt", cats), type=2).df.tolist()
    [1, 1, 1, 140]
    """
    if len(fits) > 1 and type is not None:
        raise ValueError("type= applies to the terms of one fit, not to a comparison of fits")
    kind = 1 if type is None else type
    one_of(kind, "type", (1, 2, 3))
    if any(isinstance(fit, SmoothFit) for fit in fits):
        return smooth_anova(fits, type)
    if len(fits) == 1 and isinstance(fits[0], EstimatedFit):
        _require_testable(fits[0], kind)
        return mixed_term_tests(fits[0], kind)
    is_glm = any(isinstance(fit, GLMFit) for fit in fits)
    if not fits or not all(isinstance(fit, GLMFit if is_glm else OLSFit) for fit in fits):
        if is_glm:
            raise TypeError("a fit from lsq.glm can be compared only with others from lsq.glm")
        return likelihood_ratio_tests(fits)
    if any(fit._covariance.root is not None for fit in fits):
        raise ValueError(
            "these tests assume the model's own variances; use a robust fit's test() instead"
        )
    _require_testable(fits[0], kind)
    if is_glm:
        for fit in fits:
            fit._require_same_x()
        if len(fits) > 1:
            return compare_deviances(fits)
        data = _coded_to_sum_to_zero(fits[0]._data) if kind == 3 else fits[0]._data
        return deviance_by_term(fits[0], data.in_memory(), kind)
    if isinstance(fits[0]._data, ModelData):
        fits[0]._data.require_squarable()
    return _compare(fits) if len(fits) > 1 else _by_term(fits[0], kind)


def _require_testable(fit: OLSFit | GLMFit | EstimatedFit, kind: int) -> None:
    if kind == 3 and fit.aliased:
        raise ValueError(
            f"type 3 tests are not defined with aliased columns ({fit.aliased[0]}); use type=2"
        )


def _compare(fits: tuple[OLSFit, ...]) -> pd.DataFrame:
    for fit in fits:
        fit._require_same_x()
    df = [math.nan]
    ss = [math.nan]
    for i, (before, after) in enumerate(pairwise(fits), start=1):
        require_same_rows(before._data.in_memory(), after._data.in_memory())
        if not is_nested(*sorted((before, after), key=lambda fit: fit.rank)):
            raise ValueError(f"models {i} and {i + 1} are not nested, so no F test compares them")
        df.append(after.rank - before.rank)
        # For nested models this is the difference of the two RSS, without its cancellation.
        change = np.square(
            before._data.in_memory().weighted(before.residuals - after.residuals)
        ).sum()
        ss.append(float(np.sign(df[-1]) * change))
    largest = max(fits, key=lambda fit: fit.rank)
    f, p = _f_tests(np.array(ss), np.array(df), largest)
    columns = {"df_resid": [fit.df_resid for fit in fits], "rss": [fit.rss for fit in fits]}
    return frame({**columns, "df": df, "ss": ss, "f": f, "p": p})


def _f_tests(ss: Floats, df: Any, fit: OLSFit) -> tuple[Floats, Floats]:
    df = np.where(df == 0, np.nan, df)
    f = ss / df / (fit._sigma**2 or math.nan)
    return f, f_p_value(f, np.abs(df), fit.df_resid)


def _by_term(fit: OLSFit, kind: int) -> pd.DataFrame:
    data = _coded_to_sum_to_zero(fit._data) if kind == 3 else fit._data
    if isinstance(data, ModelData) and (factor := large_factor(data)):
        df, ss = sums_by_refitting(data, factor, kind)
    else:
        df, ss = _sums_of_squares(data, fit._solution if data is fit._data else solve(data), kind)
    f, p = _f_tests(ss, df, fit)
    table = {
        "df": np.append(df, fit.df_resid),
        "ss": np.append(ss, fit.rss),
        "f": np.append(f, np.nan),
        "p": np.append(p, np.nan),
    }
    return frame(table, [*(term.name for term in data.schema.terms()), "Residuals"])


def _sums_of_squares(data: FitData, solution: Solution, kind: int) -> tuple[Ints, Floats]:
    """Each term's degrees of freedom and sum of squares."""
    terms = data.schema.terms()
    effects = solution.effects()
    columns = [np.array(term.columns, np.int64) + data.intercept for term in terms]
    products = [i for i, term in enumerate(terms) if len(term.variables) > 1] if kind == 2 else []
    parts = []
    for term, own in zip(terms, columns, strict=True):
        containing = [columns[i] for i in products if term.variables < terms[i].variables]
        left_out = np.concatenate([own[:0], *containing])
        if kind == 1:
            parts.append(effects[np.isin(solution.kept, own)])
        elif solution.aliases.shape[1]:
            parts.append(_effects_by_refitting(solution, effects, own, left_out))
        else:
            # Dropping columns removes the directions R⁻ᵀeⱼ from the span.
            basis, _ = np.linalg.qr(solution.inverse[:, np.concatenate([left_out, own])])
            parts.append(effects @ basis[:, len(left_out) :])
    df = np.array([len(part) for part in parts], np.int64)
    ss = np.array([np.square(part).sum() for part in parts])
    return df, ss


def _effects_by_refitting(solution: Solution, effects: Floats, own: Ints, left_out: Ints) -> Floats:
    """The effects of a term's columns after all others but `left_out`, with the rank redecided."""
    others = np.setdiff1d(np.arange(len(solution.params)), np.concatenate([own, left_out]))
    order = np.concatenate([others, own])
    stacked = np.column_stack([solution.all_columns()[:, order], effects])
    kept, rows = _core.echelon(upper_triangle(stacked)[:-1], solution.noise[order])
    return rows[np.array(kept, np.int64) >= len(others), -1]


def _coded_to_sum_to_zero(data: FitData) -> FitData:
    """Only then does a main effect's test average over the levels that it interacts with."""
    if data.formula is None or all(len(term.variables) == 1 for term in data.schema.terms()):
        return data
    from lsq.inputs.formula.model_frame import FormulaSchema

    data = data.in_memory()
    assert isinstance(data.schema, FormulaSchema)
    schema = data.schema.summing_to_zero(data.variables)
    return replace(data, X=schema.predictors(data.variables, data.rows).X, schema=schema)
