"""Carrying effects from one cohort to another, by variant ID and alleles as written."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import PackedStorage
from lsq.genomics.text_tables import read_text, split_fields, to_number
from lsq.inputs.frames import as_frame
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema, Predictors

KEY = ["id", "effect_allele", "other_allele"]


class Matches(NamedTuple):
    positions: Ints  # in the cohort, or −1
    swapped: Bools

    def storage(self, cohort: Genotypes, fill: Floats, ids: Any) -> PackedStorage:
        """The wanted variants, counting their own effect alleles."""
        whole = cohort._storage
        columns = np.append(whole.columns, -1)[self.positions]
        return replace(
            whole, columns=columns, fill=fill, flipped=self.swapped, absent=np.asarray(ids)
        )


def match_variants(wanted: pd.DataFrame, cohort: pd.DataFrame) -> Matches:
    if len(wanted) == len(cohort) and all(
        np.array_equal(wanted[name], cohort[name]) for name in KEY
    ):
        return Matches(np.arange(len(wanted)), np.zeros(len(wanted), bool))
    candidates = np.flatnonzero(cohort["id"].isin(wanted["id"]))

    def keys(table: pd.DataFrame) -> tuple[pd.Index[Any], Bools]:
        effect, other = (table[name].to_numpy(object) for name in KEY[1:])
        reverse = effect > other
        alleles = np.where(reverse, other + " " + effect, effect + " " + other)
        return pd.Index(table["id"].to_numpy(object) + " " + alleles), reverse

    (ours, our_order), (theirs, their_order) = keys(wanted), keys(cohort.iloc[candidates])
    repeated = ours[ours.duplicated() | ours.isin(theirs[theirs.duplicated()])]
    if len(repeated):
        raise ValueError(
            f"the variant {repeated[0]!r} is listed more than once; give variants distinct IDs"
        )
    single = np.flatnonzero(~theirs.duplicated())
    found = np.append(single, -1)[theirs[single].get_indexer(ours)]
    swapped = (found >= 0) & (our_order != np.append(their_order, False)[found])
    return Matches(np.append(candidates, -1)[found], swapped)


class VariantSchema(MatrixSchema):
    """The variants of a fit, and their mean counts, which stand in for missing calls."""

    def __init__(self, variants: pd.DataFrame, means: Floats | None = None) -> None:
        super().__init__(len(variants), None)
        self.variants, self.means = variants, means

    def names(self) -> list[str]:
        return self.variants["id"].tolist()

    def with_means(self, means: Floats) -> VariantSchema:
        return VariantSchema(self.variants, means)

    def read(self, new: Data, name: str) -> Predictors:
        if not isinstance(new, Genotypes):
            return MatrixSchema(self.count, self.names()).read(new, name)
        assert self.means is not None
        storage = match_variants(self.variants, new._variants).storage(
            new, self.means, self.variants["id"]
        )
        return Predictors(storage, Rows.of_samples(new._samples))

    def weights(self, coef: Floats) -> pd.DataFrame:
        assert self.means is not None
        used = np.flatnonzero(coef)
        table = self.variants.iloc[used][KEY].assign(beta=coef[used], freq=self.means[used] / 2)
        return table.reset_index(drop=True)


def _read_weights(weights: Data) -> pd.DataFrame:
    if isinstance(weights, str | os.PathLike):
        path = Path(weights)
        text = read_text(path)
        header = text.lstrip().partition("\n")[0]
        fields = split_fields(path, text, next((s for s in "\t," if s in header), None), quoting=0)
        weights = {name: fields[k].iloc[1:] for k, name in enumerate(fields.iloc[0])}
    frame = as_frame(weights, "weights")
    absent = [name for name in (*KEY, "beta") if name not in frame.columns]
    if absent:
        raise ValueError(f"weights has no column {absent[0]!r}; it needs {', '.join(KEY)} and beta")
    columns: dict[str, Any] = {name: list(map(str, frame[name].to_list())) for name in KEY}
    table = pd.DataFrame(columns, dtype=object)
    for name, low, high in (("beta", -np.inf, np.inf), ("freq", 0, 1)):
        if name in frame.columns:
            values = frame[name].to_numpy()
            if values.dtype.kind not in "fiu":
                values = np.array([to_number(str(value)) for value in values])
            valid = np.isfinite(values) & (low <= values) & (values <= high)
            if not valid.all():
                raise ValueError(
                    f"weights has no valid {name} for {columns['id'][np.argmin(valid)]!r}"
                )
            table[name] = values.astype(np.float64)
    return table


def score(cohort: Genotypes, weights: Data, min_overlap: float) -> pd.Series[Any]:
    table = _read_weights(weights)
    matches = match_variants(table, cohort._variants)
    used, present = (
        np.flatnonzero(matches.positions >= 0),
        int(table["id"].isin(cohort._variants["id"]).sum()),
    )
    if len(used) < min_overlap * len(table):
        raise ValueError(
            f"only {len(used)} of the {len(table)} weights match a variant: "
            f"{len(table) - present} IDs are "
            f"absent and {present - len(used)} have other alleles. Check the IDs and strands, or "
            "lower min_overlap"
        )
    fill = 2 * table["freq"].to_numpy() if "freq" in table else np.full(len(table), np.nan)
    sums = (
        matches.storage(cohort, fill, table["id"])
        .take_columns(used)
        .times(table["beta"].to_numpy()[used, None])[:, 0]
    )
    if np.isnan(sums).any():
        raise ValueError(
            "some calls are missing, so weights needs the column freq to stand in for them"
        )
    result: pd.Series[Any] = cohort._labelled(pd.Series(sums, name="score"))
    result.attrs |= {"n_matched": len(used), "n_swapped": int(matches.swapped.sum())}
    result.attrs |= {"n_absent": len(table) - present, "n_other_alleles": present - len(used)}
    return result
