"""Case deletion and collinearity, in closed form."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats
from lsq.inputs.model_data import ModelData
from lsq.linalg.dense import upper_triangle
from lsq.results.inference.covariance import LEVERAGE_ONE
from lsq.solvers.least_squares import Solution


class Deletion(NamedTuple):
    """Deleting row i takes eᵢ²/(1 − hᵢ) from the RSS. Rows of leverage 1 get NaN."""

    leverage: Floats
    complement: Floats  # 1 − h
    standardized: Floats
    studentized: Floats

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(cls, weighted_residuals: Floats, leverage: Floats, df: int, sigma: float) -> Deletion:
        complement = np.where(leverage > LEVERAGE_ONE, np.nan, 1 - leverage)
        standardized = weighted_residuals / ((sigma or np.nan) * np.sqrt(complement))
        left = np.maximum(df - np.square(standardized), 0) if df > 1 else np.nan
        return cls(leverage, complement, standardized, standardized * np.sqrt((df - 1) / left))

    @np.errstate(divide="ignore", invalid="ignore")
    def measures(self, rank: int) -> dict[str, Floats]:
        odds = self.leverage / self.complement
        return {
            "leverage": self.leverage,
            "standardized": self.standardized,
            "studentized": self.studentized,
            "cooks_d": np.square(self.standardized) * odds / rank,
            "dffits": self.studentized * np.sqrt(odds),
        }


@np.errstate(divide="ignore", invalid="ignore")
def dfbetas(data: ModelData, solution: Solution, deletion: Deletion) -> Floats:
    """(β̂ − β̂₍ᵢ₎)ⱼ = [(X'X)⁻¹xᵢ]ⱼ eᵢ/(1 − hᵢ), over its standard error without row i."""
    directions = solution.to_orthonormal() @ (solution.to_params().T / solution.unit_se)
    change = solution.design(data.X, data.weights).times(directions)
    change *= (deletion.studentized / np.sqrt(deletion.complement))[:, None]
    return change


def variance_inflation(solution: Solution, intercept: bool, groups: list[range]) -> Floats:
    """det(A_gg) det((A⁻¹)_gg) for each group g of parameters, with A = X'X after centring.

    For one column this is 1/(1 − R²) of its regression on the others; for several it is Fox and
    Monette's generalised factor.
    """
    first = int(intercept)
    r = solution.r[first:, first:]
    inverse = solution.inverse[first:, first:]
    inflation = np.full(len(groups), np.nan)
    for g, group in enumerate(groups):
        columns = np.arange(*np.searchsorted(solution.kept, [group.start, group.stop])) - first
        if len(columns):
            roots = [upper_triangle(m[:, columns]).diagonal() for m in (r, inverse)]
            inflation[g] = np.prod(np.square(roots[0] * roots[1]))
    return inflation
