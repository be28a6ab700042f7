"""Which variants the whole-genome model uses, and which are left out together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Ints
from lsq.genomics.chromosomes import standard_names
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.inheritance import Kind
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

# Each group of chromosomes costs a fit. More than this many, such as scaffolds, share their groups.
_MOST_GROUPS = 40
_COMMON_FREQUENCY = 0.01


class ChosenVariants(NamedTuple):
    columns: Ints
    group: Ints  # of each of those
    groups: dict[str, int]  # of each chromosome of G; one with no variant here is past the last
    left_out: dict[str, int]  # by reason


def choose_variants(G: Genotypes, samples: Ints, most: int) -> ChosenVariants:
    """The autosomal ones that vary. Of too many, the common ones at even steps."""
    autosomal = np.flatnonzero(G._inheritance.kinds == Kind.AUTOSOMAL)
    mean, sd = G._storage.take_columns(autosomal).take_rows(samples).moments()
    columns = autosomal[sd > 0]
    if len(columns) == 0:
        raise InputError("no autosomal variant of G varies among the samples that are fitted")
    counts = {"on X, Y or MT": G.shape[1] - len(autosomal), "constant": int((sd == 0).sum())}
    if len(columns) > most:
        counts["beyond max_variants"] = len(columns) - most
        frequency = (1 - np.abs(mean[sd > 0] - 1)) / 2
        columns = columns[frequency >= min(_COMMON_FREQUENCY, np.sort(frequency)[-most])]
        columns = columns[np.arange(most) * len(columns) // most]
    left_out = {reason: count for reason, count in counts.items() if count}
    for reason, count in left_out.items():
        logger.info("the polygenic model leaves out %d variants: %s", count, reason)

    (chromosomes,) = standard_names(G._variants["chrom"])
    codes, names = pd.factorize(chromosomes[columns])
    group_of = np.arange(len(names))
    if len(names) > _MOST_GROUPS:
        sizes = np.bincount(codes)
        group_of = pd.factorize((sizes.cumsum() - sizes) * _MOST_GROUPS // len(columns))[0]
    groups = dict.fromkeys(pd.unique(chromosomes), int(group_of.max()) + 1)
    groups.update(zip(names, group_of.tolist(), strict=True))
    return ChosenVariants(columns, group_of[codes], groups, left_out)
