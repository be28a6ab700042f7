"""Accumulators and Dask collections become `ModelData` without rows."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.digest import NoRows
from lsq.inputs.fold_rule import FoldRule
from lsq.inputs.model_data import ModelData
from lsq.inputs.read import drops_missing
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.side_arrays import require_rows
from lsq.inputs.streaming.accumulator import Accumulator, Tally


def read_streamed(
    X: Data,
    y: Data,
    intercept: bool,
    weights: Data,
    missing: Missing,
    covariates: Data,
    rule: FoldRule | None,
) -> ModelData:
    if covariates is not None:
        raise ValueError(
            "with streamed rows, make covariates columns of X and give them penalty_factor 0"
        )
    if isinstance(X, Accumulator | list | tuple):
        if y is not None or weights is not None:
            raise TypeError(
                "an Accumulator holds y and the weights; pass other options by name, as in lam=1"
            )
        if rule is not None and (isinstance(X, Accumulator) or rule.groups is not None):
            raise ValueError(
                "cross-validation needs the rows, or a list with one Accumulator per fold"
            )
        parts: list[Tally] = [part._tally for part in ([X] if isinstance(X, Accumulator) else X)]
    else:
        from lsq.inputs.streaming.cluster import reduce_rows

        parts = reduce_rows(X, y, weights, missing, rule)
    digest, n_dropped, n_weightless = Tally().merge(*parts)
    if digest is None:
        require_rows(
            Rows(n_dropped + n_weightless, None, np.zeros(0, np.int64), n_dropped, n_weightless)
        )
    assert digest is not None
    rows = Rows(
        digest.n_rows, None, None, n_dropped + digest.n_dropped, n_weightless + digest.n_weightless
    )
    p = len(digest.r) - 2
    return ModelData(
        NoRows((digest.n_rows, p), digest.precision[1:-1]),
        np.zeros(0),
        MatrixSchema(p, digest.names),
        rows,
        intercept,
        [digest.response],
        float(digest.precision[-1]),
        np.zeros(0) if digest.weighted else None,
        drops_missing=drops_missing(missing, False),
        digest=digest,
        fold_digests=[digest.aligned(part.digest) for part in parts if part.digest is not None],
    )
