"""Kinship matrices."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Floats, Ints
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.inheritance import Kind
from lsq.genomics.parameters import GENOMICS
from lsq.inputs.checks import flag, one_of
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress

METHODS = ("standardized", "centered")


class Markers:
    """Z: the calls about their means, with missing ones at 0, and scaled by `method`.

    A variant that is not used has a `scale` of 0.
    """

    def __init__(self, G: Genotypes, method: str, autosomes_only: bool = True) -> None:
        one_of(method, "method", METHODS)
        if len(G) < 2:
            raise InputError(f"G has {len(G)} samples, but relatedness needs at least two")
        skipped = (G._inheritance.kinds != Kind.AUTOSOMAL) & flag(autosomes_only, "autosomes_only")
        self.mean, sd = G._storage.moments()
        if not sd.any():
            raise InputError("no variant varies among these samples")
        if not sd[~skipped].any():
            raise InputError(
                "no autosomal variant varies among these samples; to use X, Y and MT, pass "
                "autosomes_only=False to kinship or pca"
            )
        self.storage = G._storage.loaded().imputed(self.mean)
        divisor = np.ones(len(sd)) if method == "centered" else np.where(sd > 0, sd, np.inf)
        self.scale = np.where(skipped, 0, 1 / divisor)
        for reason, gone in (
            ("on X, Y or MT", skipped),
            ("constant", np.isinf(divisor) & ~skipped),
        ):
            if gone.any():
                logger.info("relatedness leaves out %d variants: %s", gone.sum(), reason)

    @classmethod
    def each_kind(cls, G: Genotypes) -> Iterator[Markers]:
        """For every choice of the options of `kinship`, the default first."""
        for autosomes_only in (True, False):
            for method in METHODS:
                yield cls(G, method, autosomes_only)

    def gram(self, columns: Ints | None = None, rows: Ints | None = None) -> tuple[Floats, int]:
        """ZZ' over some variants and samples, and the number of those variants that count."""
        columns = (
            np.flatnonzero(self.scale) if columns is None else columns[self.scale[columns] > 0]
        )
        storage = self.storage.take_columns(columns)
        storage = storage if rows is None else storage.take_rows(rows)
        n = storage.shape[0]
        try:
            _core.require_memory(16.0 * n**2)
        except MemoryError as error:
            raise MemoryError(
                f"{error}. A kinship of {n} samples does not fit; lsq.polygenic(G, y) and "
                "scan(G, y, polygenic=model) need none"
            ) from None
        gram = storage.gram(self.mean[columns], self.scale[columns], by_rows=True)
        return gram.to_array(), len(columns)

    def cross(self, v: Floats) -> Floats:
        return self.storage.cross(v, self.mean) * self.scale[:, None]

    def times(self, b: Floats) -> Floats:
        return self.storage.times(b * self.scale[:, None], self.mean)

    def kinship_times(self, v: Floats) -> Floats:
        return self.times(self.cross(v)) / np.count_nonzero(self.scale)


@documented(GENOMICS)
def kinship(
    G: Genotypes,
    *,
    method: str = "standardized",
    autosomes_only: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """The genomic relationship matrix ZZ'/p, for `lmm` and `scan`.

    Z holds the calls at p variants about their means, with missing ones at the mean.

    Parameters
    ----------
    G : Genotypes
        At least two samples.
    method : {"standardized", "centered"}
        "standardized" also divides by the standard deviation, and skips variants that do not vary;
        "centered" does neither.
    {autosomes_only, progress}

    Returns
    -------
    pandas.DataFrame
        Indexed by sample ID on both sides.

    Raises
    ------
    InputError
        If none of the variants varies.
    MemoryError
        If the matrix would not fit. `polygenic` needs none.

    Examples
    --------
    >>> import lsq
    >>> K = kinship(lsq.datasets.simulate_genotypes(40, 500))
    >>> round(float(K.to_numpy().diagonal().mean()), 9)
    1.0
    """
    require_genotypes(G)
    with Progress(progress):
        matrix, count = Markers(G, method, autosomes_only).gram()
    matrix /= count
    return G._labelled(pd.DataFrame(matrix, columns=G._samples.index.view(), copy=False))
