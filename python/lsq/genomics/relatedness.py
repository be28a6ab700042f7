"""Kinship matrices."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Floats, Ints
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.inputs.checks import one_of
from lsq.runtime.progress import Progress

METHODS = ("standardized", "centered")


class Markers:
    """Z: the calls about their means, with missing ones at 0, and scaled by `method`."""

    def __init__(self, G: Genotypes, method: str) -> None:
        one_of(method, "method", METHODS)
        if len(G) < 2:
            raise ValueError(f"G has {len(G)} samples, but relatedness needs at least two")
        self.mean, sd = G._storage.moments()
        if not sd.any():
            raise ValueError("no variant varies among these samples")
        self.storage = G._storage.imputed(self.mean)
        self.scale = (
            np.ones(len(sd)) if method == "centered" else (sd > 0) / np.where(sd > 0, sd, 1)
        )

    def gram(self, columns: Ints | None = None, rows: Ints | None = None) -> tuple[Floats, int]:
        """ZZ' over some variants and samples, and the number of those variants that count."""
        columns = (
            np.flatnonzero(self.scale) if columns is None else columns[self.scale[columns] > 0]
        )
        storage = self.storage.take_columns(columns)
        storage = storage if rows is None else storage.take_rows(rows)
        _core.require_memory(16.0 * storage.shape[0] ** 2)
        design = _core.Design((storage.core(),), False, self.mean[columns], self.scale[columns])
        return _core.Gram.of(design.transposed()).to_array(), len(columns)

    def cross(self, v: Floats) -> Floats:
        return self.storage.cross(v, self.mean) * self.scale[:, None]

    def kinship_times(self, v: Floats) -> Floats:
        return self.storage.times(
            self.cross(v) * self.scale[:, None], self.mean
        ) / np.count_nonzero(self.scale)


def kinship(G: Genotypes, *, method: str = "standardized", progress: bool = True) -> pd.DataFrame:
    """ZZ'/p, as a frame indexed by sample ID on both sides.

    Z holds the calls about their means, with missing ones at the mean. "standardized" also divides
    by the standard deviation, and skips variants that do not vary; "centered" does neither.

    >>> import lsq
    >>> K = kinship(lsq.datasets.simulate_genotypes(40, 500))
    >>> round(float(K.to_numpy().diagonal().mean()), 9)
    1.0
    """
    require_genotypes(G)
    with Progress(progress):
        matrix, count = Markers(G, method).gram()
    matrix /= count
    return G._labelled(pd.DataFrame(matrix, columns=G._samples.index.view(), copy=False))
