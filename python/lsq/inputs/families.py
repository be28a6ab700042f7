"""What `family=` says about a trait."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from lsq._types import Floats
from lsq.inputs.checks import one_of
from lsq.runtime.errors import InputError


def read_family(family: str | None, choices: Collection[str] = ("gaussian",)) -> str | None:
    """`family`, checked against those that the model has."""
    if family is not None:
        one_of(family, "family", choices)
    return family


def read_plink_coding(trait: Floats, family: str | None, name: str) -> Floats:
    """The trait of a model on genotypes, with NaN for each 0 that means missing.

    PLINK codes controls as 1, cases as 2 and unknown status as 0. The same three values may be a
    count or a grade, so only `family` can tell.
    """
    seen = trait[~np.isnan(trait)]
    if not (np.isin(seen, (0, 1, 2)).all() and len(np.unique(seen)) == 3):
        return trait
    if family is None:
        raise InputError(
            f"{name} has the values 0, 1 and 2. If it is PLINK's coding of controls (1) and cases "
            '(2), with 0 for missing, pass family="binomial" or set the zeros to NaN; if it is a '
            'quantity, pass family="gaussian"'
        )
    return np.where(trait == 0, np.nan, trait) if family == "binomial" else trait
