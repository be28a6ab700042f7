"""Polygenic scores: a table of effects, applied to a cohort."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Data
from lsq.genomics.annotations import Annotations
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.matching import KEY, key_columns, match_variants, with_ids_among
from lsq.genomics.text_tables import read_utf8, split_fields, to_number
from lsq.inputs.frames import as_frame


def _read_weights(weights: Data) -> Annotations:
    if isinstance(weights, str | os.PathLike):
        path = Path(weights)
        data = read_utf8(path)
        header = data.lstrip().partition(b"\n")[0].decode()
        fields = split_fields(path, data, next((s for s in "\t," if s in header), None), quoting=0)
        weights = {column[0]: column[1:] for column in fields}
    frame = as_frame(weights, "weights")
    absent = [name for name in (*KEY, "beta") if name not in frame.columns]
    if absent:
        raise ValueError(f"weights has no column {absent[0]!r}; it needs {', '.join(KEY)} and beta")
    table = key_columns(frame)
    for name, low, high in (("beta", -np.inf, np.inf), ("freq", 0, 1)):
        if name in frame.columns:
            values = frame[name].to_numpy()
            if values.dtype.kind not in "fiu":
                values = np.array([to_number(str(value)) for value in values])
            valid = np.isfinite(values) & (low <= values) & (values <= high)
            if not valid.all():
                raise ValueError(
                    f"weights has no valid {name} for {table['id'][np.argmin(valid)]!r}"
                )
            table.columns[name] = values.astype(np.float64)
    return table


def score(cohort: Genotypes, weights: Data, min_overlap: float) -> pd.Series[Any]:
    table = _read_weights(weights)
    matches = match_variants(table, cohort._variants)
    used = np.flatnonzero(matches.positions >= 0)
    present = len(used if len(used) == len(table) else with_ids_among(table, cohort._variants))
    if len(used) < min_overlap * len(table):
        raise ValueError(
            f"only {len(used)} of the {len(table)} weights match a variant: "
            f"{len(table) - present} IDs are "
            f"absent and {present - len(used)} have other alleles. Check the IDs and strands, or "
            "lower min_overlap"
        )
    fill = 2 * table["freq"] if "freq" in table.columns else np.full(len(table), np.nan)
    sums = (
        matches.storage(cohort, fill, table["id"])
        .take_columns(used)
        .times(table["beta"][used, None])[:, 0]
    )
    if np.isnan(sums).any():
        raise ValueError(
            "some calls are missing, so weights needs the column freq to stand in for them"
        )
    result: pd.Series[Any] = cohort._labelled(pd.Series(sums, name="score"))
    result.attrs |= {"n_matched": len(used), "n_swapped": int(matches.swapped.sum())}
    result.attrs |= {"n_absent": len(table) - present, "n_other_alleles": present - len(used)}
    return result
