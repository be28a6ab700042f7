"""A penalised regression on one training set, with its unpenalised columns projected out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsq._types import Bools, Floats, Ints
from lsq.linalg.dense import product
from lsq.linalg.predictor import LinearPredictor, used_columns
from lsq.linalg.projection import Projection
from lsq.linalg.r_factor import RFactor
from lsq.matrix.guard import Moments
from lsq.matrix.storage import DenseStorage, Storage
from lsq.solvers.shrinkage.likelihood import Likelihood
from lsq.solvers.shrinkage.observations import Observations, Sample
from lsq.solvers.shrinkage.penalty import Penalty

# As a share of the mean. It keeps the rank of the unpenalised columns when the weights change.
_LEAST_VARIANCE = 1e-14


@dataclass(frozen=True)
class Columns:
    """The penalised columns, as rows of the data or of an R factor, and their moments."""

    X: Storage
    center: Floats | None  # what is still to be subtracted from X
    origin: Floats  # what is subtracted from the data's columns in all
    mean: Floats
    sd: Floats
    factors: Floats

    def take(self, chosen: Ints) -> Columns:
        center = None if self.center is None else self.center[chosen]
        vectors = (values[chosen] for values in (self.origin, self.mean, self.sd, self.factors))
        return Columns(self.X.take_columns(chosen), center, *vectors)


@dataclass(frozen=True)
class Problem:
    """Minimise ‖y − (I − QQ') √w (X − center) β‖² plus the penalty on β times `scale`.

    Q spans the weighted unpenalised columns. Each training set has its own means and scales.
    """

    columns: Columns
    penalty: Penalty
    projection: Projection
    y: Floats  # the weighted responses less `y_shift`, with Q projected out
    y_along_basis: Floats  # what the projection took from them
    y_shift: Floats
    weights: Floats | None
    n_rows: int
    total_weight: float
    l1_per_lam: float  # λ₁ and λ₂ for `lam` = 1
    l2_per_lam: float
    is_reduced: bool  # the rows are those of an R factor
    likelihood: Likelihood | None  # if its deviance takes the place of the squared norm

    @classmethod
    def of(
        cls, rows: Sample, penalty: Penalty, share: float = 1.0, moments: Moments | None = None
    ) -> Problem:
        """`share` is these rows' part of the full data's weight. Known `moments` save a pass."""
        if isinstance(rows, RFactor):
            columns, projection, Y, y_shift, y_moments = _from_factor(rows, penalty)
        else:
            columns, projection, Y, y_shift, y_moments = _from_rows(rows, penalty, moments)
        y_size = y_moments.sd if penalty.intercept else np.hypot(y_moments.mean, y_moments.sd)
        likelihood = None
        if isinstance(rows, Observations) and rows.family is not None:
            likelihood = Likelihood.of(rows, penalty.intercept)
        return cls(
            columns,
            penalty,
            projection,
            projection.exact_residuals(Y),
            projection.along(Y),
            y_shift,
            None if isinstance(rows, RFactor) else rows.weights,
            rows.n_rows,
            rows.total_weight,
            *penalty.per_lam(rows.total_weight, 1.0 if likelihood else float(y_size[0]), share),
            isinstance(rows, RFactor),
            likelihood,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.X.shape

    @property
    def df(self) -> int:
        """The number of rows less the unpenalised rank."""
        return self.n_rows - self.projection.rank

    @cached_property
    def root_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def _sd(self) -> Floats:
        """0 for a column that varies only by the rounding of its stored values."""
        columns = self.columns
        return np.where(columns.sd > columns.X.precision * np.abs(columns.mean), columns.sd, 0.0)

    @cached_property
    def rms(self) -> Floats:
        """Each column's root mean square: about its mean, or with no intercept about 0."""
        return self._sd if self.penalty.intercept else np.hypot(self.columns.mean, self._sd)

    @cached_property
    def _standard_scale(self) -> Floats:
        return self._sd if self.penalty.convention == "glmnet" else self.rms

    @cached_property
    def varies(self) -> Bools:
        """The columns that can have an effect. The others get a coefficient of 0."""
        return self._standard_scale > 0

    @cached_property
    def scale(self) -> Floats:
        """What the penalty multiplies each coefficient by."""
        return self._standard_scale if self.penalty.standardize else np.ones(self.shape[1])

    @property
    def centering_suffices(self) -> bool:
        """Whether the centred columns are already orthogonal to Q."""
        return self.projection.rank == int(self.columns.center is not None)

    def restricted_to(self, chosen: Ints) -> Problem:
        """The same problem on some of the penalised columns."""
        return replace(self, columns=self.columns.take(chosen))

    def reweighted(self, eta: Floats) -> Problem:
        """A least-squares problem with this penalty, and the curvature of the deviance at η."""
        assert self.likelihood is not None
        variance = self.likelihood.family.variance(eta)
        weights = self.likelihood.weights * np.maximum(variance, _LEAST_VARIANCE * variance.mean())
        columns = self.columns
        if columns.center is not None:
            shift = columns.X.cross(weights[:, None] / weights.sum(), columns.center)[:, 0]
            columns = replace(columns, center=columns.center + shift)
        projection = Projection.of(self.likelihood.U, self.penalty.intercept, weights)
        return replace(
            self,
            columns=columns,
            projection=projection,
            y=projection.residuals(self.y),
            weights=weights,
            total_weight=float(weights.sum()),
            likelihood=None,
        )

    def times(self, b: Floats) -> Floats:
        """√w (X − center) b"""
        return self.columns.X.times(b, self.columns.center) * self.root_weights[:, None]

    def cross(self, v: Floats) -> Floats:
        """(X − center)' √w v"""
        return self.columns.X.cross(v * self.root_weights[:, None], self.columns.center)

    def along_basis(self) -> Floats:
        """Q' √w (X − center)"""
        if self.centering_suffices:
            return np.zeros((self.projection.rank, self.shape[1]))
        return self.cross(self.projection.basis).T

    def predictor(self, coefs: Any) -> LinearPredictor:
        """The whole solution for each row of penalised `coefs`. Rows cycle through responses."""
        responses = np.arange(coefs.shape[0]) % self.y.shape[1]
        change = self.response_to(coefs, self.y_along_basis[:, responses])
        return replace(change, y_center=self.y_shift[responses])

    def response_to(self, coefs: Any, y_along_basis: Floats) -> LinearPredictor:
        """The solutions with these penalised coefficients, for the responses that have this Q'y."""
        if not self.centering_suffices:
            used, b = used_columns(coefs)
            part = self if used is None else self.restricted_to(used)
            y_along_basis = y_along_basis - product(part.along_basis(), b)
        unpenalized = product(self.projection.to_coefs, y_along_basis).T
        first = int(self.penalty.intercept)
        levels = unpenalized[:, 0] if first else np.zeros(len(unpenalized))
        others = unpenalized[:, first:]
        return LinearPredictor(coefs, levels, self.columns.origin, others, self.projection.shift)


class _Parts(NamedTuple):
    columns: Columns
    projection: Projection
    Y: Floats  # weighted, and less `y_shift`
    y_shift: Floats
    y_moments: Moments


def _from_rows(rows: Observations, penalty: Penalty, known: Moments | None) -> _Parts:
    mean, sd = rows.X.moments(rows.weights) if known is None else known[:2]
    center = mean if penalty.intercept else None
    origin = mean if penalty.intercept else np.zeros(len(mean))
    columns = Columns(rows.X.imputed(mean), center, origin, mean, sd, penalty.factors)
    y_moments = Moments(*DenseStorage(rows.Y).moments(rows.weights))
    y_shift = y_moments.mean if penalty.intercept else np.zeros(rows.Y.shape[1])
    Y = rows.Y - y_shift
    if rows.weights is not None:
        Y *= np.sqrt(rows.weights)[:, None]
    projection = Projection.of(rows.U, penalty.intercept, rows.weights)
    return _Parts(columns, projection, Y, y_shift, y_moments)


def _from_factor(factor: RFactor, penalty: Penalty) -> _Parts:
    mean, sd = factor.moments()
    factor = factor if penalty.intercept else factor.unshifted()
    y = slice(len(mean) - factor.n_responses, None)
    x = slice(y.start - len(penalty.factors), y.start)
    u = slice(0 if penalty.intercept else 1, x.start)
    X = DenseStorage(factor.r[:, x], factor.precision[x])
    columns = Columns(X, None, factor.shift[x], mean[x], sd[x], penalty.factors)
    noise = factor.take_columns(np.arange(x.start)).noise()[u]
    projection = Projection.of_rows(factor.r[:, u], noise, factor.shift[1 : x.start])
    return _Parts(columns, projection, factor.r[:, y], factor.shift[y], Moments(mean[y], sd[y]))
