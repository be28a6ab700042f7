"""The pieces that the summaries of several families share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Floats
from lsq.inputs.model_data import FitData
from lsq.report.summary import Grid, aligned, decimals_for, fixed, listing, p_value, stars

if TYPE_CHECKING:
    import pandas as pd


def frame(columns: Mapping[str, Any], index: Iterable[Any] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(dict(columns), index=None if index is None else _own_index(index))


def _own_index(labels: Iterable[Any]) -> pd.Index[Any]:
    """A new object, so that naming a result's index does not rename the user's."""
    import pandas as pd

    return labels.view() if isinstance(labels, pd.Index) else pd.Index(labels)


def matrix_frame(values: Floats, index: Any, names: Collection[str]) -> pd.DataFrame:
    """A frame that takes over `values`."""
    import pandas as pd

    return pd.DataFrame(values, index, list(names), copy=False)


def bias_variance_frame(bias: Floats, variance: Floats, names: list[str]) -> pd.DataFrame:
    return frame({"bias": bias, "variance": variance, "mse": bias**2 + variance}, names)


def heading(title: str, data: FitData) -> str:
    return f"{title}: {data.formula or listing(data.response_names, 6)}"


def rows_note(data: FitData) -> str:
    rows = data.rows
    notes = [f"{rows.n_kept} observations"]
    if rows.n_dropped:
        notes.append(f"{rows.n_dropped} dropped for missing values")
    if rows.n_weightless:
        notes.append(f"{rows.n_weightless} of weight 0 left out")
    return "; ".join(notes)


def residual_quantiles(residuals: Floats, caption: str = "Residuals:") -> Grid:
    quantiles = np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1])
    decimals = decimals_for([np.abs(quantiles).max()], 6)
    if decimals is not None and np.abs(quantiles).max() > 10**0.5:
        decimals = max(decimals - 1, 0)
    cells = fixed(quantiles, decimals)
    names = ("Min", "1Q", "Median", "3Q", "Max")
    return Grid(caption, [], {name: [cell] for name, cell in zip(names, cells, strict=True)})


def coefficient_grid(
    caption: str,
    names: list[str],
    estimates: Floats,
    se: Floats,
    t: Floats,
    p: Floats,
    df: Floats | None = None,
) -> Grid:
    # A coefficient that is zero but for rounding should not set the number of decimals.
    decimals = decimals_for([*estimates[~(np.abs(t) < 1e-3)], *se])
    return Grid(
        caption,
        names,
        {
            "Estimate": fixed(estimates, decimals),
            "Std. Error": fixed(se, decimals),
            **({} if df is None else {"df": aligned(df, 3)}),
            "t value": fixed(t, 3),
            "Pr(>|t|)": [p_value(value) for value in p],
            "": [stars(value) for value in p],
        },
    )
