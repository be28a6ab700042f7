"""A binomial or Poisson response on one training set, and its null model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import EPSILON, Floats
from lsq.matrix.storage import Storage
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.separation import Separation
from lsq.solvers.shrinkage.observations import Observations


class Likelihood(NamedTuple):
    """The deviance takes the place of RSS. The null model holds every unpenalised column."""

    family: Family
    y: Floats
    weights: Floats
    offset: Floats
    U: Storage
    null_fit: Floats  # η less the offset; 0 on rows of weight 0
    null_deviance: float  # 0 if it is only rounding
    null_variance: float  # the mean of V

    @classmethod
    def of(cls, rows: Observations, intercept: bool) -> Likelihood:
        family = rows.family
        assert family is not None
        y = rows.Y[:, 0]
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        offset = np.zeros(len(y)) if rows.offset is None else rows.offset
        kept = np.flatnonzero(weights)
        fit = np.zeros(len(y))
        if intercept and rows.U.shape[1] == 0 and rows.offset is None:
            fit[kept] = family.link(np.average(y, weights=weights, keepdims=True))
        elif intercept or rows.U.take_rows(kept).to_array().any():
            U = rows.U.take_rows(kept)
            try:
                eta = irls(U, y[kept], family, intercept, weights[kept], offset[kept]).eta
            except Separation as error:
                raise InputError(
                    f"the unpenalised columns predict {len(error.rows)} rows perfectly "
                    f"(separation){' in a fold' if len(kept) < len(y) else ''}, so no estimate is "
                    "finite; drop or merge those covariates, or give them a penalty"
                ) from None
            fit[kept] = eta - offset[kept]
        eta = offset + fit
        deviance = family.deviance(y, eta, weights)
        variance = float(np.average(family.variance(eta), weights=weights))
        # An error in η of a few units in its last place leaves a deviance of this size.
        rounding = variance * weights.sum() * (64 * EPSILON * (1 + np.abs(eta).max())) ** 2
        deviance = deviance if deviance > rounding else 0.0
        return cls(family, y, weights, offset, rows.U, fit, deviance, variance)

    @property
    def unit(self) -> float:
        """What the norm of y is to least squares: it gives the null model a criterion of 1."""
        return float(np.sqrt(self.null_deviance / self.null_variance)) or 1.0
