"""What a least-squares fit can say of new rows, and its curve along one predictor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from lsq import _core
from lsq._types import Bools, Floats
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import NewRows
from lsq.results.inference.wald import not_estimable
from lsq.solvers.least_squares import Factorization

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT


def unit_variances(factorization: Factorization, rows: NewRows, param_names: list[str]) -> Floats:
    """x'(X'X)⁻¹x for new rows, which must be estimable."""
    design = factorization.design(rows.X)
    variances = _core.leverage_given(design, factorization.r, factorization.kept)
    if factorization.rank < factorization.n_params:
        along_null_space = design.times(factorization.null_space())
        estimable = factorization.estimable(along_null_space, np.sqrt(variances))
        require_estimable(estimable, rows, np.take(param_names, factorization.aliased).tolist())
    return variances


def first_row(chosen: Bools, rows: NewRows) -> str:
    return rows.rows.describe(int(rows.rows.positions()[np.argmax(chosen)]))


def require_estimable(estimable: Bools, rows: NewRows, aliased: list[str]) -> None:
    if not estimable.all():
        raise not_estimable(f"the prediction at {first_row(~estimable, rows)}", aliased)


def single_predictor(data: ModelData) -> tuple[str, Floats]:
    """The name and the values of the one numeric variable that a model depends on."""
    if data.formula is None:
        if data.X.shape[1] == 1:
            return data.schema.names()[0], data.X.to_array()[:, 0]
    elif len(columns := data.schema.source_columns()) == 1 and columns[0] in data.table.columns:
        from lsq.inputs.frames import numeric_column

        values = numeric_column(data.table[columns[0]], columns[0])
        return columns[0], values[data.rows.positions()].astype(np.float64)
    raise ValueError("a fitted line needs a model of one numeric predictor")


def plot_curve(
    predict_interval: Callable[..., pd.DataFrame],
    data: ModelData,
    name: str,
    x: Floats,
    level: float,
    ax: AxesT | None,
) -> AxesT:
    """The data against the predictor `name`, whose values are x, with the curve and its bands."""
    from lsq.report.figures.linear import fitted_line

    grid = np.linspace(x.min(), x.max(), 300)
    new = grid if data.formula is None else {name: grid}
    # A prediction band would need a weight for each point of the grid.
    kinds = ["confidence"] if data.has_weights else ["prediction", "confidence"]
    bands = {kind: predict_interval(new, kind=kind, level=level) for kind in kinds}
    return fitted_line((x, data.y), grid, bands, level, (name, data.response_names[0]), ax)
