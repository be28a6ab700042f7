"""The pieces that the summaries of several families share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Floats
from lsq.inputs.model_data import ModelData
from lsq.report.summary import Grid, aligned, decimals_for, fixed, listing, p_value, stars

if TYPE_CHECKING:
    import pandas as pd


@lru_cache(64)
def _column_index(*names: str) -> pd.Index[Any]:
    """Building an index of text takes five times as long as the rest of a small frame."""
    import pandas as pd

    return pd.Index(names)


def matrix_frame(values: Floats, index: Any, names: Collection[str]) -> pd.DataFrame:
    """A frame that takes over `values`."""
    import pandas as pd

    columns = _column_index(*names).view() if len(names) < 100 else list(names)
    return pd.DataFrame(values, index, columns, copy=False)


def frame(columns: Mapping[str, Any], index: Iterable[Any] | None = None) -> pd.DataFrame:
    import pandas as pd

    labels = (
        None if index is None else index.view() if isinstance(index, pd.Index) else pd.Index(index)
    )
    values = list(columns.values())
    if values and all(type(v) is np.ndarray and v.dtype.char == "d" for v in values):
        return matrix_frame(np.array(values).T, labels, columns)
    return pd.DataFrame(dict(columns), index=labels)


def heading(title: str, data: ModelData) -> str:
    return f"{title}: {data.formula or listing(data.response_names, 6)}"


def rows_note(data: ModelData) -> str:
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
