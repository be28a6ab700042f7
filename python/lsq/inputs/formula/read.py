"""A formula and its data become `ModelData`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lsq._types import EPSILON, Data, Floats
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import Layout
from lsq.inputs.formula.columns import FittedColumns
from lsq.inputs.formula.covariates import coded_covariates, read_covariates
from lsq.inputs.formula.expressions import caller_namespace
from lsq.inputs.formula.model_frame import FormulaSchema, Table, numbers, vector
from lsq.inputs.formula.variables import Numeric
from lsq.inputs.frames import numeric_column
from lsq.inputs.model_data import ModelData
from lsq.inputs.side_arrays import RowFilter, require_rows

T = TypeVar("T")


class FormulaReader:
    """Reads a model in two steps, between which a family may take its own terms out of `terms`."""

    def __init__(self, formula: str, data: Data, drop: bool) -> None:
        self.formula = formula
        self.drop = drop
        self.table = Table(data, "data", caller_namespace())
        self.left, self.terms = syntax.split_sides(formula)

    def take_terms(self, recognise: Callable[[str], T | None]) -> list[T]:
        """Removes the summands that `recognise` accepts, and returns what it made of them."""
        taken = []
        rest = ["1"]
        for sign, part in syntax.summands(self.terms):
            found = recognise(part) if sign == "+" else None
            if found is None:
                rest.append(f"{sign} {part}")
            else:
                taken.append(found)
        self.terms = " ".join(rest)
        return taken

    def read(
        self,
        intercept: bool,
        weights: Data,
        covariates: Data = None,
        several: bool = False,
        any_size: bool = False,
    ) -> ModelData:
        response = self.table.declare(self.left)
        data = self._read([response], intercept, weights, covariates, partial=())
        y = numbers(data.variables, response)
        data.y = np.array(y if several and y.shape[1] > 1 else vector(data.variables, response))
        if not any_size:
            data.require_squarable()
        value = data.variables[response]
        data.y_precision = float(np.max(value.precision)) if isinstance(value, Numeric) else EPSILON
        return data

    def read_many(self, intercept: bool, weights: Data) -> tuple[ModelData, Floats, list[str]]:
        """Responses joined by + or cbind(), or a matrix. Each keeps its own missing values."""
        responses = [self.table.declare(part) for part in syntax.split(self.left, "+")]
        data = self._read(responses, intercept, weights, None, partial=responses)
        names = data.response_names
        return data, np.hstack([numbers(data.variables, name) for name in responses]), names

    def _read(
        self,
        responses: list[str],
        intercept: bool,
        weights: Data,
        covariates: Data,
        partial: Iterable[str],
    ) -> ModelData:
        table = self.table
        rows = table.rows
        named = [covariates] if isinstance(covariates, str) else covariates
        by_name = isinstance(named, list | tuple) and all(isinstance(c, str) for c in named)
        covariate_terms = [(table.declare(name, True),) for name in named] if by_name else []
        if isinstance(weights, str):
            weights = numeric_column(table.data[weights], "weights").astype(np.float64)
        unused = [name for name in table.data.positions if name not in table.data.used]
        side = table.declare_terms(self.terms, unused, with_views=True)
        if repeated := set(side.terms) & {(response,) for response in responses}:
            raise ValueError(f"the response {min(repeated)[0]} is also a term of the formula")

        row_filter = RowFilter(rows, self.drop)
        row_weights = row_filter.read_weights(weights)
        extra = None if by_name else read_covariates(covariates, row_filter)
        row_filter.apply()
        values = table.evaluate(table.variables.values(), self.drop, partial)
        require_rows(rows)

        layout = Layout.learn(side.terms, intercept and side.intercept, values)
        schema = FormulaSchema(self.formula, table.variables, layout, side.offsets)
        predictors = schema.predictors(values, rows)
        table.replace_views(values, layout, predictors.X)
        kept = rows.positions()
        names = [
            suffix[1:-1] or name
            for name in responses
            for suffix in getattr(values[name], "suffixes", [""])
        ]
        if covariate_terms:
            extra = replace(coded_covariates(table, covariate_terms, values), in_data=True)
        elif extra is not None:
            extra = replace(extra, values=extra.values[kept])
        return ModelData(
            predictors.X,
            np.empty((len(kept), 0)),  # the caller takes the responses from `variables`
            schema,
            rows,
            layout.intercept,
            names,
            weights=None if row_weights is None else row_weights[kept],
            offset=predictors.offset,
            covariates=extra,
            drops_missing=self.drop,
            formula=self.formula,
            variables=values,
            table=FittedColumns(table.data),
        )
