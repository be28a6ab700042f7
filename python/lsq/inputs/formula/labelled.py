"""A formula whose response may be a factor."""

from __future__ import annotations

import numpy as np

from lsq._types import Data
from lsq.inputs.families import Labels
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.formula.variables import Numeric
from lsq.inputs.model_data import ModelData


class LabelledReader(FormulaReader):
    def read_labelled(
        self, intercept: bool, weights: Data, covariates: Data
    ) -> tuple[ModelData, Labels | None]:
        """The data, and a factor's labels, of which y then holds positions. y may be a matrix."""
        response = self.table.declare(self.left)
        data = self._read([response], intercept, weights, covariates, partial=())
        value = data.variables[response]
        if isinstance(value, Numeric):
            data.y = np.array(value.values if value.values.shape[1] > 1 else value.values[:, 0])
            return data, None
        data.y = value.values.codes.astype(np.float64)
        return data, Labels(value.values.categories.tolist(), bool(value.values.ordered))
