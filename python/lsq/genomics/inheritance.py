"""Who carries how many copies of each variant, and which samples are founders."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Ints
from lsq.genomics.chromosomes import HUMAN_NUMBERS, has_more_autosomes, plain_names
from lsq.genomics.storage import GenotypeStorage

MALE, FEMALE = 1, 2  # PLINK's codes; 0 is unknown
_SEXES = dict.fromkeys(["1", "1.0", "m", "male"], MALE)
_SEXES |= dict.fromkeys(["2", "2.0", "f", "female"], FEMALE)

# Haploid calls are heterozygous only by error: far less than this share as often as diploid ones.
_HAPLOID_SHARE = 0.2
# Enough variants to tell haploid calls from diploid ones without reading a whole file.
_SAMPLED_VARIANTS = 500


def sex_codes(labels: Data) -> Ints:
    """From numbers or words. Any other label is unknown."""
    codes, distinct = pd.Series(labels).factorize(use_na_sentinel=False)
    return np.array([_SEXES.get(str(label).lower(), 0) for label in distinct], np.int64).take(codes)


class Kind(IntEnum):
    """The pseudo-autosomal XY, scaffolds and unplaced variants count as autosomal."""

    AUTOSOMAL = 0
    X = 1
    Y = 2
    MT = 3


HAPLOID = (Kind.Y, Kind.MT)  # in everyone who has them


class Inheritance(NamedTuple):
    """A `Kind` for each variant; the sex of each sample, and whether it names no parent."""

    kinds: AnyArray
    sex: AnyArray
    founders: Bools

    @classmethod
    def of(
        cls, calls: GenotypeStorage, variants: pd.DataFrame, samples: pd.DataFrame
    ) -> Inheritance:
        sex = samples["sex"].to_numpy()
        founders = ((samples["father"] == "0") & (samples["mother"] == "0")).to_numpy()
        codes, names = plain_names(variants["chrom"])
        kinds = _kinds(names)[codes]
        if HUMAN_NUMBERS.keys() & set(names) and not has_more_autosomes(set(names)):
            in_humans = _kinds([HUMAN_NUMBERS.get(name, name) for name in names])[codes]
            if not _calls_are_diploid(calls, in_humans, sex):
                kinds = in_humans
        return cls(kinds, sex, founders)

    def take(self, rows: Ints, columns: Ints) -> Inheritance:
        return Inheritance(self.kinds[columns], self.sex[rows], self.founders[rows])

    @property
    def y_carriers(self) -> Bools:
        """The males, or if none is known, all who may be."""
        males = self.sex == MALE
        return np.asarray(males if males.any() else self.sex != FEMALE)

    def reference(self, founders_only: bool, fewest: float) -> Bools:
        """The samples that stand for the population: the founders, if there are enough."""
        enough = founders_only and self.founders.sum() >= fewest
        return self.founders if enough else np.ones(len(self.sex), bool)


def _kinds(names: list[str]) -> AnyArray:
    return np.array([Kind[name] if name in ("X", "Y", "MT") else 0 for name in names], np.int8)


def _calls_are_diploid(calls: GenotypeStorage, kinds: AnyArray, sex: AnyArray) -> bool:
    """Whether the calls that would be haploid in humans show that 23 to 26 are autosomes."""

    def heterozygotes(kind: Kind, samples: Bools) -> AnyArray:
        columns = np.flatnonzero(kinds == kind)
        sampled = calls.take_columns(columns[:: 1 + len(columns) // _SAMPLED_VARIANTS])
        return sampled.among(samples).tally.heterozygotes()

    everyone = np.ones(len(sex), bool)
    observed, expected = (
        heterozygotes(Kind.X, sex == MALE)
        + heterozygotes(Kind.Y, sex != FEMALE)
        + heterozygotes(Kind.MT, everyone)
    )
    # Inbred lines have few heterozygotes on any chromosome, so the autosomes set the standard.
    on_autosomes = heterozygotes(Kind.AUTOSOMAL, everyone)
    usual = on_autosomes[0] / on_autosomes[1] if on_autosomes[1] else 1.0
    return bool(expected > 0 and observed >= _HAPLOID_SHARE * usual * expected)
