"""Reading the weights of a polygenic score: lsq's own tables, and those of the PGS Catalog."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.matching import Match, describe
from lsq.inputs.named_columns import NamedColumns
from lsq.inputs.spreadsheets import unescaped
from lsq.runtime.errors import InputError

# For each column its titles, in order of preference. The Catalog's harmonised ones start with hm_.
_TEXT = {
    "id": ["id", "hm_rsid", "rsid"],
    "authors_id": ["rsid"],
    "chrom": ["chrom", "hm_chr", "chr_name"],
    "effect_allele": ["effect_allele"],
    "other_allele": ["other_allele", "reference_allele"],
    "inferred_allele": ["hm_inferotherallele"],
    "effect_type": ["effect_type"],
}
_UNSCORABLE = ["is_haplotype", "is_diplotype", "is_interaction"]
_TEXT |= {title: [title] for title in ["is_dominant", "is_recessive", "males_only", *_UNSCORABLE]}
_PER_DOSAGE = [f"dosage_{copies}_weight" for copies in range(3)]
_NUMBERS = {
    "pos": ["pos", "hm_pos", "chr_position"],
    "beta": ["beta", "effect_weight"],
    "freq": ["freq"],
    **{title: [title] for title in _PER_DOSAGE},
}
# Version 1 of `score_weights()` had just these columns. Its weights are for the calls as stored, in
# which a haploid copy counts as two, and for every sample.
_VERSION_1 = ["id", "effect_allele", "other_allele", "beta", "freq"]
# The multiples of a weight that 0, 1 and 2 copies of the effect allele get.
_MODELS = {"additive": [0, 1, 2], "dominant": [0, 1, 1], "recessive": [0, 0, 1]}
_FLAGS = dict.fromkeys(["true", "t", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "0", "0.0", "."], False)


class Weights(NamedTuple):
    variants: pd.DataFrame
    by_dosage: Floats  # what 0, 1 and 2 copies add, in a row for each variant
    models: Ints  # a variant may be listed once under each
    freq: Floats | None
    males_only: Bools  # whether a variant counts in males alone, if it is on Y
    per_haploid_copy: bool  # on Y and MT; otherwise a weight there is for half a copy
    match: Match  # the rule that suits this kind of table


def read_weights(source: Data) -> Weights:
    table = NamedColumns(source, "weights", _TEXT, _NUMBERS)
    table.require("effect_allele", *(_PER_DOSAGE if _PER_DOSAGE[0] in table else ["beta"]))
    variants = _variants(table)

    def require(valid: Bools, fault: str) -> None:
        if not valid.all():
            variant = describe(variants, np.argmin(valid))
            raise InputError(f"{table.name} has {fault} for the variant {variant}")

    def flags(title: str) -> Bools:
        values = _looked_up(table, title, _FLAGS)
        require(values >= 0, f"neither True nor False as {title}")
        return np.asarray(values == 1)

    for title in _UNSCORABLE:
        require(~flags(title), f"{title}, which single calls cannot score,")
    codes = {prefix + name: k for k, name in enumerate(_MODELS) for prefix in ("", "is_")}
    models = _looked_up(table, "effect_type", {".": 0, **codes})
    require(models >= 0, "an unknown effect_type")
    dominant = flags("is_dominant")
    recessive = flags("is_recessive")
    require(~(dominant & recessive), "both is_dominant and is_recessive")
    models = np.select([dominant, recessive], [codes["dominant"], codes["recessive"]], models)

    by_dosage = np.column_stack([table.numbers(title) for title in _PER_DOSAGE])
    beta = table.numbers("beta")
    has_one = np.isnan(by_dosage).all(axis=1) & np.isfinite(beta)
    by_dosage[has_one] = beta[has_one, None] * np.array(list(_MODELS.values()))[models[has_one]]
    require(np.isfinite(by_dosage.sum(axis=1)), "no valid beta (weight)")
    freq = table.numbers("freq")
    has_freq = not np.isnan(freq).all()
    if has_freq:
        require((freq >= 0) & (freq <= 1), "no valid freq")
    match: Match = "id" if "id" in table.header else "either"
    males_only = flags("males_only") | (table.text("males_only") == ".")
    is_version_1 = table.header[-len(_VERSION_1) :] == _VERSION_1 and "chrom" not in table
    if is_version_1:
        males_only[:] = False
    known_freq = freq if has_freq else None
    return Weights(variants, by_dosage, models, known_freq, males_only, not is_version_1, match)


def _variants(table: NamedColumns) -> pd.DataFrame:
    if "id" not in table and not ("chrom" in table and "pos" in table):
        raise InputError(f"{table.name} needs a column of IDs, or of chromosomes and positions")
    ids = table.text("id")
    other = table.text("other_allele")
    other = np.where(other == ".", table.text("inferred_allele"), other)
    columns = {
        "id": np.where(ids == ".", table.text("authors_id"), ids),
        "chrom": table.text("chrom"),
        "effect_allele": table.text("effect_allele"),
        "other_allele": ["." if "/" in str(allele) else allele for allele in other],  # A/G: either
    }
    columns = {name: unescaped(np.array(text, object)) for name, text in columns.items()}
    return pd.DataFrame(columns, dtype=object).assign(pos=table.positions("pos"))


def _looked_up(table: NamedColumns, key: str, meanings: Mapping[str, int]) -> Ints:
    """The meaning of each word in a column, whatever its case, or −1."""
    codes, words = pd.factorize(table.text(key))
    return np.array([meanings.get(str(word).lower(), -1) for word in words], np.int64)[codes]
