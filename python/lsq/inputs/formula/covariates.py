"""Covariates beside X. Those in a frame are coded as the terms of a formula are."""

from __future__ import annotations

import numpy as np

from lsq._types import Data
from lsq.inputs.formula.coding import Layout
from lsq.inputs.formula.model_frame import FormulaSchema, Table
from lsq.inputs.formula.variables import Value
from lsq.inputs.frames import covariate_table, is_frame, row_labels
from lsq.inputs.model_data import Covariates
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import RowFilter, read_aligned, require_rows

_PLINK_MISSING = ["NA", "NONE", "-9", -9]


def read_covariates(covariates: Data, row_filter: RowFilter) -> Covariates | None:
    """In the order of the rows. Those with a missing value are noted in `row_filter`."""
    if covariates is None:
        return None
    rows = row_filter.rows
    covariates = covariate_table(rows.conform(covariates, "covariates"), rows.labels)
    if is_frame(covariates):
        return _from_frame(covariates, row_filter)
    values, _, precision = read_aligned(covariates, rows, "covariates")
    schema = MatrixSchema(values.shape[1], None, prefix="covariate")
    row_filter.check(values, "covariates", schema)
    return Covariates(values, schema, precision)


def coded_covariates(table: Table, terms: list[tuple[str]], values: dict[str, Value]) -> Covariates:
    schema = FormulaSchema("", table.variables, Layout.learn(list(terms), True, values), [])
    storage = schema.predictors(values, table.rows).X
    return Covariates(storage.to_array(), schema, storage.precision)


def _from_frame(frame: Data, row_filter: RowFilter) -> Covariates:
    """Every column of a frame as a covariate. Text and categories become indicators."""
    order = row_filter.rows.match(len(frame), row_labels(frame), "covariates")
    table = Table(frame if order is None else frame.iloc[order], "covariates")
    if row_filter.rows.samples is not None:
        for name in table.data.positions:
            if (column := table.data[name]).dtype.kind == "O":
                table.data.used[name] = column.mask(column.isin(_PLINK_MISSING))
    terms = [(table.declare(name, True),) for name in table.data.positions]
    values = table.evaluate(table.variables.values(), row_filter.drop)
    require_rows(table.rows)
    covariates = coded_covariates(table, terms, values)
    if table.rows.kept is not None:
        complete = covariates.values
        covariates.values = np.full((len(frame), complete.shape[1]), np.nan)
        covariates.values[table.rows.kept] = complete
        row_filter.check(covariates.values, "covariates")
    return covariates
