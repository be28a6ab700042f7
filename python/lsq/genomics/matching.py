"""Finding the variants of one table in a cohort, by ID or position and by alleles."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Floats, Ints
from lsq.genomics.chromosomes import UNPLACED, standard_names
from lsq.genomics.inheritance import HAPLOID, Kind
from lsq.genomics.storage import GenotypeStorage
from lsq.inputs.rows import Rows
from lsq.inputs.schema import Cohort, MatrixSchema, Predictors
from lsq.matrix.storage import DenseStorage
from lsq.runtime.errors import InputError

KEY = ["id", "effect_allele", "other_allele"]
PLACE = ["chrom", "pos"]
_NO_ID = ["", ".", "NA"]
_UNKNOWN_ALLELE = {"", ".", "0", "NA"}
_COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}
# Beyond this share of complemented variants the strands differ, and A/T and C/G cannot be trusted.
_STRAY_COMPLEMENTS = 0.01

Match = Literal["id", "position", "either"]


class Matches(NamedTuple):
    """One entry for each wanted variant."""

    positions: Ints  # in the cohort, or −1
    swapped: Bools  # the cohort counts the other allele
    present: Bools  # the cohort has its ID or position, with whatever alleles
    complemented: Bools  # its alleles agree only on the other strand
    palindromic: Bools  # A/T or C/G, which agree on both strands
    ambiguous: Bools  # it names one allele, which several variants of the cohort have

    def storage(self, cohort: GenotypeStorage, fill: Floats, ids: Any) -> GenotypeStorage:
        """The wanted variants, counting their own effect alleles."""
        columns = np.append(cohort.columns, -1)[self.positions]
        return replace(
            cohort, columns=columns, fill=fill, flipped=self.swapped, absent=np.asarray(ids)
        )


def _ids(table: pd.DataFrame) -> pd.Series[Any]:
    """Without stray spaces, and missing where a variant has none."""
    ids = table["id"].astype("string").str.strip()
    return ids.mask(ids.isin(_NO_ID)).reset_index(drop=True)


def _places(*tables: pd.DataFrame) -> list[pd.DataFrame]:
    """Each table's variants that have a position, with their row numbers."""
    tables = tuple(table.reindex(columns=PLACE) for table in tables)
    names = standard_names(*(table["chrom"] for table in tables))
    places = [
        pd.DataFrame({"chrom": chrom, "pos": table["pos"].to_numpy(float)}).reset_index()
        for chrom, table in zip(names, tables, strict=True)
    ]
    return [place[(place["chrom"] != UNPLACED) & (place["pos"] > 0)] for place in places]


def _pairs(ours: pd.DataFrame, theirs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    pairs = ours.merge(theirs, on=keys)
    return pd.DataFrame({"wanted": pairs["index_x"], "cohort": pairs["index_y"]}, dtype=np.int64)


def _candidates(wanted: pd.DataFrame, cohort: pd.DataFrame, match: Match) -> pd.DataFrame:
    """The pairs of rows that may be one variant, and whether they have the same position."""
    our_ids = _ids(wanted)
    their_ids = _ids(cohort)
    by_id = _pairs(our_ids.dropna().reset_index(), their_ids.dropna().reset_index(), ["id"])
    if match != "position" and np.array_equal(by_id["wanted"], np.arange(len(wanted))):
        return by_id.assign(same_place=False)
    our_places, their_places = _places(wanted, cohort)
    by_place = _pairs(our_places, their_places, PLACE)
    if match == "position":
        return by_place.assign(same_place=True)
    by_id = by_id.merge(by_place, how="left", indicator="same_place")
    by_id["same_place"] = by_id["same_place"] == "both"
    by_place = by_place[~by_place["wanted"].isin(by_id["wanted"])]
    if match == "id":
        lacks_id = our_ids.isna().to_numpy()[by_place["wanted"]]
        by_place = by_place[lacks_id | their_ids.isna().to_numpy()[by_place["cohort"]]]
    return pd.concat([by_id, by_place.assign(same_place=True)], ignore_index=True)


def _allele_codes(*columns: pd.Series[Any]) -> tuple[AnyArray, Ints]:
    """A row of codes for each column, with −1 for an unknown allele, and each code's complement.

    An allele that is no single base has the complement −2, which agrees with nothing known.
    """
    codes, written = (
        pd.concat([column.astype("string") for column in columns]).fillna("").factorize()
    )
    alleles = [allele.strip().upper() for allele in written]
    known = pd.Index(list({*alleles, *_COMPLEMENTS} - _UNKNOWN_ALLELE), dtype=object)
    complements = [known.get_loc(_COMPLEMENTS[a]) if a in _COMPLEMENTS else -2 for a in known]
    codes = known.get_indexer(pd.Index(alleles, dtype=object))[codes]
    return codes.reshape(len(columns), -1), np.array([*complements, -1])


def _agreement(ours: AnyArray, theirs: AnyArray) -> Ints:
    """How many of two alleles are known to be equal, or 0 if one is known to differ."""
    known = (ours != -1) & (theirs != -1)
    equal = known & (ours == theirs)
    return np.asarray(np.where((known & ~equal).any(axis=0), 0, equal.sum(axis=0)))


def match_variants(
    wanted: pd.DataFrame, cohort: pd.DataFrame, match: Match = "id", complement: bool = False
) -> Matches:
    """Variants are paired by ID, or by position where one has none, and then by their alleles.

    With "either", an ID that the cohort lacks is looked up by position too. An allele 0 agrees
    with any. A variant whose alleles agree only on the other strand has a position only with
    `complement`.
    """
    pairs = _candidates(wanted, cohort, match)
    rows, columns = pairs["wanted"].to_numpy(), pairs["cohort"].to_numpy()
    codes, complements = _allele_codes(
        *(wanted[name].take(rows) for name in KEY[1:]),
        *(cohort[name].take(columns) for name in KEY[1:]),
    )
    ours, theirs = codes[:2], codes[2:]
    readings = [ours, ours[::-1], complements[ours], complements[ours][::-1]]
    agreements = np.array([_agreement(reading, theirs) for reading in readings])
    # The same strand goes first, then the number of equal alleles, then the same position.
    agreements[:2] += 2 * (agreements[:2] > 0)
    reading = agreements.argmax(axis=0)
    merit = np.where(agreements.any(axis=0), 2 * agreements.max(axis=0) + pairs["same_place"], 0)
    best = np.zeros(len(wanted), np.int64)
    np.maximum.at(best, rows, merit)
    chosen = (merit > 0) & (merit == best[rows])
    ambiguous = np.bincount(rows[chosen], minlength=len(wanted)) > 1
    repeated = chosen & ambiguous[rows] & (ours != -1).all(axis=0)
    if repeated.any():
        raise InputError(
            f"the genotypes list the variant {describe(wanted, rows[np.argmax(repeated)])} more "
            "than once; keep one, or give them distinct IDs"
        )
    chosen &= ~ambiguous[rows]

    def per_variant(condition: Any) -> Bools:
        return np.bincount(rows[chosen & condition], minlength=len(wanted)) > 0

    positions = np.full(len(wanted), -1)
    usable = chosen & ((reading < 2) | complement)
    positions[rows[usable]] = columns[usable]
    return Matches(
        positions,
        swapped=per_variant(usable & (reading % 2 == 1)),
        present=np.bincount(rows, minlength=len(wanted)) > 0,
        complemented=per_variant(reading >= 2),
        palindromic=per_variant(agreements[:2].any(axis=0) & agreements[2:].any(axis=0)),
        ambiguous=ambiguous,
    )


def describe(table: pd.DataFrame, row: Any) -> str:
    """A variant's ID for a message, or its position if it has none."""
    variant = table.iloc[int(row)]
    if variant["id"] in _NO_ID and "pos" in variant and "chrom" in variant:
        return f"at {variant['chrom']}:{variant['pos']}"
    return repr(variant["id"])


def same_variants(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether they agree row by row, so that even repeated variants are known by their place."""
    names = KEY + PLACE
    return first is second or (
        len(first) == len(second)
        and all(np.array_equal(first[name], second[name]) for name in names)
    )


class VariantSchema(MatrixSchema):
    """The variants of a fit, and their mean counts, which stand in for missing calls."""

    def __init__(
        self, variants: pd.DataFrame, kinds: AnyArray, means: Floats | None = None
    ) -> None:
        super().__init__(len(variants), None)
        self.variants = variants
        self.kinds = kinds
        self.means = means

    def names(self) -> list[str]:
        return list(self.variants["id"].tolist())

    def with_means(self, means: Floats) -> VariantSchema:
        return VariantSchema(self.variants, self.kinds, means)

    def read(self, new: Data, name: str) -> Predictors:
        assert self.means is not None
        if not isinstance(new, Cohort):
            found = MatrixSchema(self.count, self.names()).read(new, name)
            if found.X.non_finite_rows().size == 0:
                return found
            calls = found.X.to_array()
            return found._replace(X=DenseStorage(np.where(np.isnan(calls), self.means, calls)))
        storage, schema, samples = new.as_columns()
        assert isinstance(storage, GenotypeStorage) and isinstance(schema, VariantSchema)
        matches = match_on_one_strand(self.variants, schema.variants, name)
        storage = matches.storage(storage, self.means, self.variants["id"])
        return Predictors(storage, Rows.of_samples(samples))

    def score_weights(self, coef: Floats) -> pd.DataFrame:
        assert self.means is not None
        used = np.flatnonzero(coef)
        table = self.variants.take(used).reset_index(drop=True)
        # A haploid copy is stored as two.
        beta = coef[used] * np.where(np.isin(self.kinds[used], HAPLOID), 2, 1)
        table = table.assign(beta=beta, freq=self.means[used] / 2)[[*KEY, "beta", "freq", *PLACE]]
        # A fit gives the samples that have no Y its mean, and so must their scores.
        return table.assign(males_only=False) if Kind.Y in self.kinds[used] else table


def match_on_one_strand(wanted: pd.DataFrame, cohort: pd.DataFrame, name: str) -> Matches:
    """`match_variants` for a caller that has no rule for strands."""
    if same_variants(wanted, cohort):
        none = np.zeros(len(wanted), bool)
        return Matches(np.arange(len(wanted)), none, ~none, none, none, none)
    matches = match_variants(wanted, cohort)
    if matches.complemented.sum() > _STRAY_COMPLEMENTS * matches.present.sum():
        raise InputError(
            f"{name} has {matches.complemented.sum()} variants on the other strand, such as "
            f"{describe(wanted, np.argmax(matches.complemented))}; put both on the same strand, or "
            "use score(), which takes a rule for strands"
        )
    return matches
