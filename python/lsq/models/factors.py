"""Least squares with factors of any size: absorbed, or as a term of the formula."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import numpy as np

from lsq._types import Data, Floats, Ints, Missing
from lsq.inputs.absorbed import read_absorbed
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.schema import Term
from lsq.models.identified import too_many_parameters
from lsq.results.linear.absorbed import AbsorbedFit, codes_of
from lsq.results.linear.factor_fit import FactorFit
from lsq.solvers.absorb.absorption import Absorption
from lsq.solvers.absorb.coded import CodedSolution, FactorColumns
from lsq.solvers.absorb.within import least_squares_within
from lsq.solvers.least_squares import Solution, least_squares

# With fewer levels, the dense factorisation takes a few times as long as reading the formula.
_FEWEST_LEVELS = 200
# The other columns are held dense. They may take this many bytes, or what the dense route would.
_HARMLESS_BYTES = 2**30


def fit_absorbed(
    X: Data,
    y: Data,
    absorb: Data,
    weights: Data,
    missing: Missing,
    family: str | None,
    progress: bool,
) -> AbsorbedFit:
    data, factors = read_absorbed(X, y, absorb, weights, missing, family)
    n, p = data.X.shape
    if p > n:
        raise too_many_parameters(p, n)
    with Fitting(data, progress):
        absorption = Absorption(codes_of(factors), data.weights)
        within = least_squares_within(data.X, data.target, data.weights, absorption)
    return AbsorbedFit(data, factors, absorption, within)


def fit_by_levels(data: ModelData, solve_dense: Callable[[], Solution]) -> FactorFit | None:
    """The fit of a formula with a large factor, or None if it has none."""
    factor = large_factor(data)
    if factor is None:
        return None
    coded = CodedSolution(data.X, data.target, data.intercept, data.weights, factor)
    return FactorFit(data, coded, solve_dense)


def sums_by_refitting(data: ModelData, factor: FactorColumns, kind: int) -> tuple[Ints, Floats]:
    """Each term's degrees of freedom and sum of squares of this type, with a large factor.

    They come from fits with and without the term, each in time linear in the factor's levels.
    """
    terms = data.schema.terms()
    absorption = Absorption([factor.codes(data.X)], data.weights)

    @lru_cache(maxsize=2)
    def fit(chosen: frozenset[Term]) -> tuple[int, Floats]:
        others = [t.columns for t in terms if t in chosen and t.columns != factor.columns]
        X = data.X.take_columns(np.array([*chain(*others)], np.int64))
        if len(others) < len(chosen):
            found = least_squares_within(X, data.target, data.weights, absorption).solution
            return absorption.rank + found.rank, found.residuals
        found = least_squares(X, data.target, data.intercept, data.weights)
        return found.rank, found.residuals

    df = np.zeros(len(terms), np.int64)
    ss = np.zeros(len(terms))
    for i, term in enumerate(terms):
        model = frozenset(terms[: i + 1] if kind == 1 else terms)
        if kind == 2:
            model = frozenset(other for other in terms if not term.variables < other.variables)
        rank_without, without = fit(model - {term})
        rank, residuals = fit(model)
        df[i] = rank - rank_without
        ss[i] = np.square(data.weighted(without - residuals)).sum() if df[i] else 0
    return df, ss


def large_factor(data: ModelData) -> FactorColumns | None:
    """The factor of a formula that is worth absorbing, if there is one."""
    n, p = data.X.shape
    if not isinstance(data.schema, FormulaSchema) or p + data.intercept > n:
        return None
    columns, coding = data.schema.layout.widest_factor(data.variables)
    others = p - len(columns)
    if len(columns) < max(_FEWEST_LEVELS, 2 * others):
        return None
    if 8 * n * others > max(_HARMLESS_BYTES, 32 * p * p):
        return None
    return FactorColumns.of(columns, coding)
