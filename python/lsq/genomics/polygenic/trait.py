"""What the whole-genome model keeps of one trait, and what a scan takes from it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Data, Floats, Ints
from lsq.genomics.chromosomes import HUMAN_NUMBERS, UNPLACED, standard_names
from lsq.linalg.projection import Projection
from lsq.runtime.errors import InputError


class FittedTrait(NamedTuple):
    """Only numbers, text and arrays, so that a file can hold it."""

    name: str
    family: str
    case: str  # the `repr` of the value or label of a case, or of None
    heritability: float
    heritability_se: float
    # This share of the variants carries this share of h²; both are 0 for the normal prior.
    prior_variants: float
    prior_heritability: float
    # The share of an effect, and of the variance of its score, that the offsets should leave.
    variance_ratio: float
    inflations: Floats  # the measured variance over that one, for each row of the offsets
    n_without_trait: int
    n_without_covariate: int
    redundant_covariates: list[str]
    # The predictor: level + (x − means)'coef + (c − covariate_center)'covariate_coef.
    level: float
    coef: Floats
    means: Floats
    covariate_coef: Floats
    covariate_center: Floats
    # By sample: its row among the model's IDs, its trait, and the fingerprint of its covariates.
    rows: Ints
    y: Floats
    fingerprint: Floats
    offsets: Floats  # a row without each group of chromosomes, and a last one with all


def covariate_fingerprint(projection: Projection, rows: Ints) -> Floats:
    """The part of a fixed vector that the covariates explain, for the samples in these rows.

    It depends on their span alone, so their order, units and coding do not matter.
    """
    # A hash, unlike a random generator, gives the same numbers in every version of NumPy.
    noise = np.frombuffer(hashlib.shake_128(b"lsq").digest(2 * int(rows.max() + 1)), "<i2")
    probe = noise[rows, None] / 2**15
    return np.asarray((probe - projection.residuals(probe))[:, 0])


class Adjustment(NamedTuple):
    """One trait's offsets, for the samples of a scan in their order."""

    trait: FittedTrait
    order: Ints
    groups: Mapping[str, int]  # the row of the offsets for each chromosome that the model has seen

    @property
    def family(self) -> str:
        return self.trait.family

    @property
    def variance_ratio(self) -> float:
        return self.trait.variance_ratio

    def by_chromosome(self, labels: Data) -> Iterator[tuple[Ints, Floats, float]]:
        """Positions in `labels`, the prediction that lacks their chromosome, and its inflation."""
        scanned, known = standard_names(labels, list(self.groups))
        groups = dict(zip(known, self.groups.values(), strict=True))
        codes, names = pd.factorize(scanned)
        whole = len(self.trait.offsets) - 1
        for name in set(names) - set(groups):
            _require_other_chromosome(name, known)
        rows = np.array([groups.get(name, whole) for name in names])[codes]
        if whole == 1 and (rows == 0).any():
            raise InputError(
                "the polygenic model has variants on one chromosome only, so nothing is left to "
                "adjust that one for; fit it on the whole genome"
            )
        for row in np.unique(rows):
            offsets = self.trait.offsets[row, self.order]
            yield np.flatnonzero(rows == row), offsets, float(self.trait.inflations[row])


def _require_other_chromosome(name: str, known: AnyArray) -> None:
    """A variant that is in its own prediction loses its signal, so a new name must be clear."""

    def is_standard(label: str) -> bool:
        return label != UNPLACED and (label.isdecimal() or label in HUMAN_NUMBERS.values())

    if not (is_standard(name) and any(map(is_standard, known))):
        raise InputError(
            f"G has variants on the chromosome {name!r}, which the polygenic model cannot place "
            f"among its own, such as {known[0]!r}; name them alike, or leave those variants out"
        )
