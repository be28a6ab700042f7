"""The correlations between variants."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Data, Floats
from lsq.genomics.matching import KEY, PLACE, VariantSchema
from lsq.genomics.parameters import GENOMICS
from lsq.inputs.checks import whole_number
from lsq.inputs.formula.covariates import read_covariates
from lsq.inputs.in_memory import filter_rows, read_columns
from lsq.inputs.model_data import Fitting, ModelData, covariate_storage
from lsq.inputs.schema import Schema
from lsq.inputs.side_arrays import RowFilter
from lsq.linalg.projection import Projection
from lsq.results.base import Frozen
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.solvers.finemap_correlations import DataCorrelations

# A file of correlations may keep only three or four decimals.
_ROUNDING = 1e-3


class LD(Frozen):
    """Signed correlations between variants, with the alleles that they count.

    `lsq.ld` makes one from genotypes. The constructor takes another program's matrix.

    Parameters
    ----------
    matrix : array
        Correlations r, not r². A variant that does not vary has NaN in its row and column.
    variants : frame
        A row per variant: id, effect_allele (the one that was counted) and other_allele, and
        perhaps chrom and pos.
    n_obs : int
        The number of samples behind the correlations.

    Attributes
    ----------
    matrix : numpy.ndarray
        The correlations, which `np.asarray` gives too.
    n_obs : int
        As given.
    n_covariates : int
        How many covariates were taken out, beside the mean.

    Raises
    ------
    InputError
        If `matrix` is not symmetric, with 1 on its diagonal and a row for each of `variants`.

    Examples
    --------
    >>> LD([[1, 0.5], [0.5, 1]], {"id": ["rs1", "rs2"]}, 1000)
    <LD: 2 variants in 1000 samples>
    """

    matrix: Floats
    n_obs: int
    n_covariates: int = 0
    _variants: pd.DataFrame

    def __init__(self, matrix: Data, variants: Data, n_obs: int) -> None:
        variants = pd.DataFrame(variants).reset_index(drop=True)
        if "id" not in variants:
            raise InputError("variants has no column 'id'; rename the one that holds it")
        values = np.array(matrix, np.float64)
        size = len(variants)
        if values.shape != (size, size):
            raise InputError(f"ld has shape {values.shape}, but there are {size} variants")
        varies = ~np.isnan(values.diagonal())
        known = values[np.ix_(varies, varies)]
        faults = {
            "is not finite or is outside −1 to 1": ~(np.abs(known) <= 1 + _ROUNDING),
            "is not symmetric": np.abs(known - known.T) > _ROUNDING,
            "does not have 1 on its diagonal": np.abs(known.diagonal()[:, None] - 1) > _ROUNDING,
        }
        for fault, found in faults.items():
            if found.any():
                name = variants["id"][varies].iloc[found.any(axis=1).argmax()]
                raise InputError(f"ld must hold correlations, but it {fault} at variant {name!r}")
        n_obs = whole_number(n_obs, "n_obs", 3)
        self._set(matrix=(values + values.T) / 2, _variants=variants, n_obs=n_obs)

    @property
    def shape(self) -> tuple[int, ...]:
        """(variants, variants)"""
        return self.matrix.shape

    @property
    def variants(self) -> pd.DataFrame:
        """A row per variant. The correlations are of the counts of `effect_allele`."""
        return self._variants.copy()

    def to_numpy(self) -> Floats:
        """A copy of `matrix`."""
        return self.matrix.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.array(self.matrix, dtype, copy=copy)

    def table(self) -> pd.DataFrame:
        """The matrix, with the variants' IDs on both sides."""
        ids = pd.Index(self._variants["id"])
        return pd.DataFrame(self.matrix, ids, ids.view(), copy=True)

    def __repr__(self) -> str:
        return f"<LD: {self.shape[0]} variants in {self.n_obs} samples>"


@documented(GENOMICS)
def ld(G: Data, *, covariates: Data = None, progress: bool = True) -> LD:
    """The signed correlation of every pair of variants, for `finemap`.

    A missing call stands at its variant's mean, which keeps the matrix positive semi-definite.

    Parameters
    ----------
    G : Genotypes or matrix
        One locus, in the samples of the scan or in a panel of the same ancestry.
    covariates : frame or matrix, optional
        Taken out of each variant first, as in the scan. Samples that lack one are left out.
    {progress}

    Returns
    -------
    LD
        A variant that is constant, or that the covariates explain, has NaN.

    Raises
    ------
    MemoryError
        If the matrix would not fit.

    Examples
    --------
    >>> import lsq
    >>> G = lsq.Genotypes.from_numpy([[0, 2], [1, 1], [2, 1], [2, 0]])
    >>> ld(G).matrix.round(3)
    array([[ 1.   , -0.853],
           [-0.853,  1.   ]])
    """
    X, schema, rows = read_columns(G, "G")
    n, p = X.shape
    _core.require_memory(16.0 * p * p)
    row_filter = RowFilter(rows, drop=rows.samples is not None)
    data = ModelData(X, np.zeros(n), schema, rows, True, [])
    data.covariates = read_covariates(covariates, row_filter)
    data = filter_rows(data, row_filter)
    if X.imputes:
        data.X = data.X.imputed(data.X.moments()[0])
    with Fitting(data, progress):
        projection, R = adjusted_correlations(data)
        matrix = R.block(np.arange(len(R.columns)))
    if len(matrix) < p:
        varying = matrix
        matrix = np.full((p, p), np.nan)
        matrix[np.ix_(R.columns, R.columns)] = varying
    result = LD.__new__(LD)
    result._set(
        matrix=matrix,
        _variants=variants_of(schema),
        n_obs=data.rows.n_kept,
        n_covariates=projection.rank - 1,
    )
    return result


def adjusted_correlations(data: ModelData) -> tuple[Projection, DataCorrelations]:
    """The projection on the intercept and covariates, and the correlations that it leaves."""
    n, p = data.X.shape
    projection = Projection.of(covariate_storage(data.covariates, n), True, data.weights)
    if n < projection.rank + 2:
        raise InputError(f"{n} samples are too few for {projection.rank - 1} covariates and a mean")
    R = DataCorrelations(data.X, projection, data.weights) if p else None
    if R is None or len(R.columns) == 0:
        raise InputError("there is no variant that varies, beyond what the covariates explain")
    return projection, R


def variants_of(schema: Schema) -> pd.DataFrame:
    if isinstance(schema, VariantSchema):
        return schema.variants[PLACE + KEY]
    return pd.DataFrame({"id": schema.names()})
