"""Reading the weights of a polygenic score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Data, Floats
from lsq.genomics.matching import Match, describe
from lsq.inputs.named_columns import NamedColumns
from lsq.runtime.errors import InputError

# For each column its titles, in order of preference.
_TEXT = {
    "id": ["id"],
    "chrom": ["chrom"],
    "effect_allele": ["effect_allele"],
    "other_allele": ["other_allele"],
}
_NUMBERS = {"pos": ["pos"], "beta": ["beta"], "freq": ["freq"]}


class Weights(NamedTuple):
    variants: pd.DataFrame
    beta: Floats
    freq: Floats | None
    match: Match  # the rule that suits this kind of table


def read_weights(source: Data) -> Weights:
    table = NamedColumns(source, "weights", _TEXT, _NUMBERS)
    table.require("effect_allele", "other_allele", "beta")
    if "id" not in table and not ("chrom" in table and "pos" in table):
        raise InputError(f"{table.name} needs a column 'id', or the columns 'chrom' and 'pos'")
    variants = pd.DataFrame({name: table.text(name) for name in _TEXT}, dtype=object)
    variants["pos"] = table.positions("pos")

    def checked(name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
        values = table.numbers(name)
        valid = np.isfinite(values) & (low <= values) & (values <= high)
        if not valid.all():
            variant = describe(variants, np.argmin(valid))
            raise InputError(f"{table.name} has no valid {name} for the variant {variant}")
        return values

    freq = checked("freq", 0, 1) if "freq" in table else None
    return Weights(variants, checked("beta"), freq, "id")
