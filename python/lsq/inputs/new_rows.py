"""New data for a prediction, checked against what the fit saw."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.frames import covariate_table, row_labels
from lsq.inputs.model_data import FitData, missing_rows
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Predictors
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.storage import Storage


@dataclass
class NewRows:
    """The rows that a prediction is computed for. The others have a missing value."""

    X: Storage
    rows: Rows
    offset: Floats | None
    covariates: Floats | None

    def to_all_rows(self, values: Floats) -> Floats:
        """Results for the kept rows, placed among NaN for the others."""
        if self.rows.kept is None:
            return values
        result = np.full((self.rows.count, *values.shape[1:]), np.nan)
        result[self.rows.kept] = values
        return result

    def finish(self, linear: Floats, data: FitData) -> Floats:
        """Predictions from the linear part, whose NaN shows where X is not finite."""
        if _core.largest(linear) == np.inf:
            missing_rows(self.X, data.schema, self.rows, "new", data.drops_missing, cure="")
        return self.to_all_rows(linear if self.offset is None else (linear.T + self.offset).T)

    def predict(self, predictor: LinearPredictor, data: FitData) -> Floats:
        """One column per solution, with the offset."""
        linear = predictor(self.X, self.covariates)
        if predictor.is_sparse:  # the product has skipped most columns, and any NaN in them
            drop = data.drops_missing
            linear[missing_rows(self.X, data.schema, self.rows, "new", drop, cure="")] = np.nan
        return self.finish(linear, data)


def read_new(data: FitData, new: Data, covariates: Data = None) -> NewRows:
    return with_covariates(data, data.schema.read(new, "new"), new, covariates)


def with_covariates(data: FitData, predictors: Predictors, new: Data, given: Data) -> NewRows:
    X, rows, offset = predictors
    if data.covariates is None:
        if given is not None:
            raise ValueError("the fit had no covariates, so predict takes none")
        return NewRows(X, rows, offset, None)
    if given is None and not data.covariates.in_data:
        raise ValueError("the fit had covariates; pass those of the new rows as covariates=")
    given = new if given is None else rows.conform(given, "covariates")
    given = covariate_table(given, rows.labels)
    storage, own_rows, _ = data.covariates.schema.read(given, "covariates")
    missing_rows(storage, data.covariates.schema, own_rows, "covariates", data.drops_missing)
    values = NewRows(storage, own_rows, None, None).to_all_rows(storage.to_array())
    order = replace(rows).match(own_rows.count, row_labels(given), "covariates")
    return NewRows(X, rows, offset, (values if order is None else values[order])[rows.positions()])
