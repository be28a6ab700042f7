"""One linear hypothesis for many responses, each with its own rows and weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq._types import Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.matrix.guard import require_unchanged
from lsq.results.inference.hypotheses import Wald
from lsq.solvers.least_squares import Factorization
from lsq.solvers.many import WeightedResponses


class Evidence(NamedTuple):
    """For σ² = 1, with an entry per response: NaN for one that cannot estimate the hypothesis."""

    statistic: Floats  # (Cβ̂)'V⁻¹(Cβ̂)
    unit_se: Floats  # of the first row of C
    rank: int


def shared_evidence(t: Floats, estimates: Floats) -> Evidence:
    """For responses that all have the factorisation in which the hypothesis has the rows t."""
    form = Wald(t)
    return Evidence(form(estimates), np.full(len(estimates), row_norms(t)[0]), form.rank)


def with_own_covariances(
    shared: Factorization,
    matrix: Floats,
    estimates: Floats,
    weighted: WeightedResponses,
    responses: Ints,
    fitted_se: Floats,
) -> Evidence:
    """For `responses`, of which the fit gave these `estimates` of Cβ and unit standard errors."""
    t = shared.whiten(matrix)[0]
    form = Wald(t)
    # The hypothesis is tested along orthonormal directions, where it is well conditioned.
    mixing = t @ form.directions.T
    scores = (estimates / form.sizes) @ np.linalg.pinv(mixing / form.sizes[:, None], rcond=0).T
    covariances, unit_se, regular = weighted.covariances(form.directions, responses)
    solved = np.linalg.solve(covariances, scores[:, :, None])[:, :, 0]
    statistic = (scores * solved).sum(axis=1)
    first = mixing[0] / form.sizes[0]
    se = form.sizes[0] * np.sqrt(first @ covariances @ first)
    for k in np.flatnonzero(~regular):
        own = weighted.factorization(responses[k])
        unit_se[k] = row_norms(np.nan_to_num(own.to_params()))
        t, estimable = own.whiten(matrix)
        statistic[k] = se[k] = np.nan
        if estimable.all():
            (statistic[k],), (se[k],), _ = shared_evidence(t, estimates[[k]])
    # The gaps were read again from Y, which is the user's own memory.
    before = np.nan_to_num(fitted_se)
    require_unchanged(np.nan_to_num(unit_se), before, 1e4 * before, "Y")
    return Evidence(statistic, se, form.rank)
