"""Finding one cohort's variants in another, by ID and alleles as written."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.annotations import Annotations
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import PackedStorage
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema, Predictors
from lsq.matrix.storage import DenseStorage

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


def _keys(table: Annotations) -> tuple[pd.Index[Any], Bools]:
    """The ID with the alleles in sorted order, and whether that reverses them."""
    effect, other = table["effect_allele"], table["other_allele"]
    reverse = effect > other
    alleles = np.where(reverse, other + " " + effect, effect + " " + other)
    return pd.Index(table["id"] + " " + alleles, dtype=object), reverse


def key_columns(table: Data) -> Annotations:
    """The columns of a pandas or Polars frame that identify its variants."""
    return Annotations(
        {name: np.array(list(map(str, table[name].to_list())), object) for name in KEY}
    )


def with_ids_among(table: Annotations, others: Annotations) -> Ints:
    wanted = set(others["id"].tolist())
    return np.flatnonzero([name in wanted for name in table["id"].tolist()])


def match_variants(wanted: Annotations, cohort: Annotations) -> Matches:
    if wanted is cohort or all(np.array_equal(wanted[name], cohort[name]) for name in KEY):
        return Matches(np.arange(len(wanted)), np.zeros(len(wanted), bool))
    candidates = with_ids_among(cohort, wanted)
    (ours, our_order), (theirs, their_order) = _keys(wanted), _keys(cohort.take(candidates))
    if not (ours.is_unique and theirs.is_unique):
        repeated = ours[ours.duplicated() | ours.isin(theirs[theirs.duplicated()])]
        if len(repeated):
            raise ValueError(
                f"the variant {repeated[0]!r} is listed more than once; give variants distinct IDs"
            )
        single = ~theirs.duplicated()
        candidates, theirs, their_order = candidates[single], theirs[single], their_order[single]
    found = theirs.get_indexer(ours)
    swapped = (found >= 0) & (our_order != np.append(their_order, False)[found])
    return Matches(np.append(candidates, -1)[found], swapped)


class VariantSchema(MatrixSchema):
    """The variants of a fit, and their mean counts, which stand in for missing calls."""

    def __init__(self, variants: Annotations, means: Floats | None = None) -> None:
        super().__init__(len(variants), None)
        self.variants, self.means = variants, means

    def names(self) -> list[str]:
        return list(self.variants["id"].tolist())

    def with_means(self, means: Floats) -> VariantSchema:
        return VariantSchema(self.variants, means)

    def read(self, new: Data, name: str) -> Predictors:
        assert self.means is not None
        if not isinstance(new, Genotypes):
            found = MatrixSchema(self.count, self.names()).read(new, name)
            if found.X.non_finite_rows().size == 0:
                return found
            calls = found.X.to_array()
            return found._replace(X=DenseStorage(np.where(np.isnan(calls), self.means, calls)))
        storage = match_variants(self.variants, new._variants).storage(
            new, self.means, self.variants["id"]
        )
        return Predictors(storage, Rows.of_samples(new._samples))

    def weights(self, coef: Floats) -> pd.DataFrame:
        assert self.means is not None
        used = np.flatnonzero(coef)
        table = {name: pd.Series(self.variants[name][used], dtype=str) for name in KEY}
        return pd.DataFrame({**table, "beta": coef[used], "freq": self.means[used] / 2})
