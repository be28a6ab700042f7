"""The model without the variant, fitted once, and the test of each variant against it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from lsq import _core
from lsq._types import AnyArray, Floats, Ints
from lsq.inputs.kinship_matrix import Eigenbasis
from lsq.linalg.dense import product, row_norms
from lsq.linalg.projection import Projection
from lsq.matrix.storage import Storage
from lsq.runtime.log import logger
from lsq.solvers.glm.families import BINOMIAL
from lsq.solvers.glm.firth import firth
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.problem import GlmSolution, NotConverged
from lsq.solvers.glm.separation import Separation
from lsq.solvers.logistic_mixed import fit_logistic_mixed

# In the order of ScanStatus in cpp/scan/linear_scan.hpp.
STATUSES = ("ok", "all_missing", "constant", "collinear", "too_few_samples", "perfect_fit")
# A sample with a logit beyond this has a weight under 1e-13, and tells nothing either way.
_LARGEST_LOGIT = 30


class Estimates(NamedTuple):
    """Each has a row per variant and a column per trait, or one column that the traits share."""

    mean: Floats
    n: Ints
    n_cases: Ints
    beta: Floats
    se: Floats
    t: Floats
    log_p: Floats
    status: AnyArray

    @classmethod
    def untested(cls, variants: int, traits: int, status: str) -> Estimates:
        mean, beta, se, t, log_p = np.full((5, traits, variants), np.nan).transpose(0, 2, 1)
        n, n_cases = np.zeros((2, traits, variants), np.int64).transpose(0, 2, 1)
        codes = np.full((traits, variants), STATUSES.index(status), np.int8).T
        return cls(mean, n, n_cases, beta, se, t, log_p, codes)

    @classmethod
    def stacked(cls, parts: Iterable[Estimates]) -> Estimates:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def mapped(self, function: Callable[[AnyArray], AnyArray]) -> Estimates:
        return Estimates(*map(function, self))

    def put(self, variants: Ints, traits: Ints, part: Estimates) -> None:
        cells = np.ix_(variants, traits)
        for whole, values in zip(self, part, strict=True):
            whole[cells] = values


# It takes some variants and their rounding error. It can be pickled, to go to a cluster.
Test = Callable[[_core.Matrix, float], Estimates]


class LinearNull(NamedTuple):
    """Traits that share their samples: [Q E], where E holds their residuals divided by `norms`.

    A trait that the covariates explain exactly has a norm of 0, and no column in E.
    """

    basis: Floats
    rank: int
    norms: Floats
    redundant: Ints  # the covariates that earlier ones explain

    @classmethod
    def of(cls, Y: Floats, covariates: Storage) -> LinearNull:
        projection = Projection.of(covariates, intercept=True)
        residuals = projection.exact_residuals(Y - Y[0])
        norms = row_norms(residuals.T)
        basis = np.hstack([projection.basis, residuals[:, norms > 0] / norms[norms > 0]])
        return cls(np.asfortranarray(basis), projection.rank, norms, projection.redundant - 1)

    def test(self, K: Floats | None, ratios: Floats, inflations: Floats) -> Test:
        """Of the traits with a norm.

        Their offsets leave the shares `ratios` of an effect, and of the variance of its score.
        `inflations` multiply that variance alone.
        """
        tested = self.norms > 0
        beta_units = (self.norms / ratios)[tested]
        se_units = (self.norms * np.sqrt(inflations / ratios))[tested]
        finish = partial(_linear_estimates, beta_units=beta_units, se_units=se_units)
        if K is None:
            return LeastSquares(self, finish)
        basis = Eigenbasis.orthogonal_to(K, self.basis[:, : self.rank])
        return partial(_mixed, basis, product(basis.vectors.T, self.basis[:, self.rank :]), finish)


Finish = Callable[[_core.ScanResults], Estimates]


@dataclass(frozen=True)
class LeastSquares:
    """A `Test` whose parts a shared pass can take."""

    null: LinearNull
    finish: Finish

    def __call__(self, X: _core.Matrix, error: float) -> Estimates:
        return self.finish(_core.linear_scan(X, error, self.null.basis, self.null.rank))


def _mixed(basis: Eigenbasis, Y: Floats, finish: Finish, X: _core.Matrix, _: float) -> Estimates:
    return finish(_core.mixed_model_scan(X, basis.vectors, basis.values, Y))


def _linear_estimates(found: _core.ScanResults, beta_units: Floats, se_units: Floats) -> Estimates:
    beta = found.beta * beta_units
    se = found.se * se_units
    t = beta / np.where(se > 0, se, np.nan)
    df = np.repeat(found.df.astype(float), len(se_units))
    log_p = _core.log_t_tails(t.ravel(), df).reshape(t.shape)
    n = found.n[:, None]
    return Estimates(found.mean[:, None], n, np.zeros_like(n), beta, se, t, log_p, found.status)


class LogisticNull(NamedTuple):
    """One trait of 0 and 1. See cpp/scan/logistic_scan.hpp."""

    y: Floats
    logits: Floats
    basis: Floats
    mixed_factor: Floats
    ratio: float
    inflation: float

    @classmethod
    def of(
        cls,
        y: Floats,
        covariates: Storage,
        offset: Floats | None,
        K: Floats | None,
        ratio: float,
        inflation: float,
    ) -> LogisticNull:
        columns = Projection.of(covariates, intercept=True).basis
        logits, basis = _weighted_basis(null_logistic(y, covariates, offset).eta, columns)
        factor: Floats = np.zeros((0, 0))
        if K is not None:
            values, vectors, _ = Eigenbasis.of(K)
            vectors *= np.sqrt(values)
            logits, _, factor = fit_logistic_mixed(y, logits, basis, vectors @ vectors.T)
            logits, basis = _weighted_basis(logits, columns)
        return cls(y, logits, basis, np.asfortranarray(factor), ratio, inflation)

    def test(self, X: _core.Matrix, _: float) -> Estimates:
        found = _core.logistic_scan(X, *self)
        beta = found.beta
        log_p = found.log_p[:, None]
        t = np.copysign(ndtri_exp(log_p - np.log(2)), beta)
        se = np.divide(beta, t, out=found.se.copy(), where=np.isnan(found.se))
        counts = found.n[:, None], found.n_cases[:, None]
        return Estimates(found.mean[:, None], *counts, beta, se, t, log_p, found.status)


def _weighted_basis(logits: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """The logits within their limits, and an orthonormal basis of √w times the columns."""
    logits = np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    rows = columns * np.sqrt(BINOMIAL.variance(logits))[:, None]
    basis = Projection.of_rows(rows, np.zeros(columns.shape[1]), np.zeros(0)).basis
    return logits, np.asfortranarray(basis)


def null_logistic(y: Floats, covariates: Storage, offset: Floats | None) -> GlmSolution:
    """By maximum likelihood if it has a maximum, and otherwise by Firth's method."""
    try:
        return irls(covariates, y, BINOMIAL, offset=offset)
    except (Separation, NotConverged):
        logger.info("the covariates separate some cases from controls; the scan takes Firth's fit")
        return firth(covariates, y, BINOMIAL, offset=offset)
