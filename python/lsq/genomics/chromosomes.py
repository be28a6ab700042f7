"""The one rule for chromosome names: which labels mean the same chromosome, and their order.

A leading "chr", the case and leading zeros do not matter. PLINK's numbers 23 to 26 are X, Y, XY
and MT, unless the labels show a species with more autosomes.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data
from lsq.runtime.errors import InputError

UNPLACED = "0"
HUMAN_NUMBERS = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
_SYNONYMS = {"M": "MT", "PAR1": "XY", "PAR2": "XY"}
_SYNONYMS |= dict.fromkeys(["", ".", "-9", "NA", "NAN", "NONE", "<NA>"], UNPLACED)
_REGION = re.compile(r"(?P<chrom>[^:]+)(:(?P<first>[0-9]+)((?P<dash>-)(?P<last>[0-9]*))?)?")


def plain_name(label: object) -> str:
    """The label's standard spelling, with its number left as it is.

    >>> [plain_name(label) for label in ("chr07", 7.0, "chrM", "x", 23, "NA")]
    ['7', '7', 'MT', 'X', '23', '0']
    """
    name = str(label).strip().upper().removeprefix("CHR")
    number = re.fullmatch(r"([0-9]+)(\.0)?", name)
    return str(int(number[1])) if number else _SYNONYMS.get(name, name)


def has_more_autosomes(names: set[str]) -> bool:
    """Whether these plain names go past 26, or hold a number beside its human meaning."""
    return any(name.isdecimal() and int(name) > 26 for name in names) or any(
        {number, name} <= names for number, name in HUMAN_NUMBERS.items()
    )


def plain_names(labels: Data) -> tuple[AnyArray, list[str]]:
    """A code for each label, and the plain name of each code."""
    codes, distinct = pd.Series(labels).factorize(use_na_sentinel=False)
    return codes, [plain_name(label) for label in distinct]


def standard_names(*columns: Data) -> list[AnyArray]:
    """Each column of labels as an array of names that are equal where the chromosomes are.

    Pass all the columns that will be compared in one call.

    >>> [names.tolist() for names in standard_names(["chr17", "chrX"], [17, 23])]
    [['17', 'X'], ['17', 'X']]
    """
    factors = [plain_names(column) for column in columns]
    numbers = {} if any(has_more_autosomes(set(names)) for _, names in factors) else HUMAN_NUMBERS
    return [
        np.array([numbers.get(name, name) for name in names], object)[codes]
        for codes, names in factors
    ]


def in_region(region: str, chromosomes: Data, positions: Data) -> Bools:
    """Which variants lie in a region; an unplaced one lies only in its whole chromosome."""
    if not isinstance(region, str):
        raise TypeError(f'region must be text such as "22:1000-2000", not {type(region).__name__}')
    parts = _REGION.fullmatch(re.sub(r"[,\s]", "", region))
    if parts is None:
        raise ValueError(f'region must look like "22" or "22:1000-2000", not {region!r}')
    names, (wanted,) = standard_names(chromosomes, [parts["chrom"]])
    if not (inside := np.asarray(names == wanted)).any():
        known = ", ".join(sorted(set(names), key=sort_key)[:30])
        raise InputError(f"there is no chromosome {parts['chrom']!r}, only {known}")
    if parts["first"] is None:
        return inside
    first = int(parts["first"])
    last = float(parts["last"] or "inf") if parts["dash"] else first
    if last < first:
        raise ValueError(f"the region {region!r} ends before it starts")
    return np.asarray(inside & (positions >= max(first, 1)) & (positions <= last))


def sort_key(name: str) -> tuple[int, list[int | str]]:
    """Orders standard names: numbers, then X, Y, XY and MT, then the rest in natural order."""
    ranks = {name: int(number) for number, name in HUMAN_NUMBERS.items()}
    parts = [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
    return 0 if name.isdecimal() else ranks.get(name, 27), parts
