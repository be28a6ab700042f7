"""Confidence and prediction intervals, as every family reports them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import FitData
from lsq.inputs.rows import Rows
from lsq.inputs.side_arrays import read_vector
from lsq.report.tables import frame
from lsq.results.inference.distributions import t_quantile

if TYPE_CHECKING:
    import pandas as pd


class Prediction(NamedTuple):
    """The mean of each new row, and the variance of that mean in units of σ²."""

    mean: Floats
    unit_variance: Floats
    rows: Rows

    def table(
        self, data: FitData, sigma: float, df: float, kind: str, level: float, weights: Data
    ) -> pd.DataFrame:
        one_of(kind, "kind", ("prediction", "confidence"))
        error = se = sigma * np.sqrt(self.unit_variance)
        if kind == "prediction":
            if weights is None and data.has_weights:
                raise ValueError(
                    "a new observation of a weighted fit has variance σ²/weight; pass its weights= "
                    '(one number will do), or ask for kind="confidence"'
                )
            noise = 1.0 if weights is None else 1 / self._precisions(weights)
            error = sigma * np.sqrt(self.unit_variance + noise)
        half = t_quantile(level, df) * error
        columns = {"fit": self.mean, "se": se, "lower": self.mean - half, "upper": self.mean + half}
        return frame(columns, self.rows.labels)

    def _precisions(self, weights: Data) -> Floats:
        weights = np.full(self.rows.count, weights) if np.ndim(weights) == 0 else weights
        precisions = read_vector(weights, self.rows, "weights").values
        if not (precisions > 0).all():
            raise ValueError("the weights of new rows must be positive")
        return precisions
