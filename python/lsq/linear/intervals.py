"""Confidence and prediction intervals, as every family reports them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import ModelData
from lsq.inputs.read import read_vector
from lsq.inputs.rows import Rows
from lsq.report.tables import frame

if TYPE_CHECKING:
    import pandas as pd


def interval_table(
    data: ModelData,
    rows: Rows,
    fit: Floats,
    se: Floats,
    sigma: float,
    multiplier: Any,
    kind: str,
    weights: Data,
) -> pd.DataFrame:
    one_of(kind, "kind", ("prediction", "confidence"))
    spread = se
    if kind == "prediction":
        if weights is None and data.weights is not None:
            raise ValueError(
                "a new observation of a weighted fit has variance σ²/weight; pass its weights= "
                '(one number will do), or ask for kind="confidence"'
            )
        weights = 1.0 if weights is None else weights
        weights = np.full(rows.count, weights) if np.ndim(weights) == 0 else weights
        precision = read_vector(weights, rows, "weights").values
        if not (precision > 0).all():
            raise ValueError("the weights of new rows must be positive")
        spread = np.hypot(se, sigma / np.sqrt(precision))
    half = multiplier * spread
    return frame({"fit": fit, "se": se, "lower": fit - half, "upper": fit + half}, rows.labels)
