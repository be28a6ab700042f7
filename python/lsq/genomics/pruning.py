"""Choosing variants that are not in linkage disequilibrium."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq._types import Bools, Data
from lsq.genomics.chromosomes import standard_names
from lsq.genomics.inheritance import Inheritance, Kind
from lsq.genomics.quality import FEWEST_FOUNDERS, frequencies
from lsq.genomics.storage import GenotypeStorage


def prune(
    calls: GenotypeStorage,
    inheritance: Inheritance,
    labels: Data,
    r2: float,
    window: int,
    founders_only: bool,
) -> dict[str, Bools]:
    """The variants that go, by reason. `labels` are their chromosomes."""
    samples = inheritance.reference(founders_only, FEWEST_FOUNDERS)
    calls = calls.among(samples).loaded()
    inheritance = inheritance.take(np.flatnonzero(samples), np.arange(calls.shape[1]))
    maf = np.nan_to_num(frequencies(calls, inheritance, False)["maf"])
    chromosomes = pd.factorize(standard_names(labels)[0])[0]
    order = np.argsort(chromosomes, kind="stable")
    on_y = inheritance.kinds[order] == Kind.Y
    gone = np.ones(len(order), bool)
    for view, columns in (
        (calls, order[~on_y]),
        (calls.among(inheritance.y_carriers), order[on_y]),
    ):
        kept = view.take_columns(columns).prune(chromosomes[columns], maf[columns], window, r2)
        gone[columns[kept]] = False
    constant = (maf == 0) | (calls.tally.squares == 0)
    return {"constant": gone & constant, "linked": gone & ~constant}
