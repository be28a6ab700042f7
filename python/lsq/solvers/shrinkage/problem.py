"""A penalised regression with its unpenalised columns projected out."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.linalg.dense import product, reorthogonalized, row_norms, upper_inverse
from lsq.matrix.storage import DenseStorage
from lsq.solvers.shrinkage.sample import Columns, Sample, triangle_moments


class Problem:
    """One training set, with its own means and scales.

    `basis` is an orthonormal Q for the weighted U, and `y` the weighted responses less their
    projection on it. `spread` is each column's root mean square about its centre, and `scale` what
    the penalty multiplies its coefficient by. Columns that are not `live` get a coefficient of 0.
    """

    def __init__(
        self,
        columns: Columns,
        sample: Sample,
        share: float = 1.0,
        moments: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.columns, self.sample = columns, sample
        self.total_weight = sample.total_weight
        weights, intercept = sample.weights, columns.data.intercept
        self.root_weights = np.ones(len(sample.Y)) if weights is None else np.sqrt(weights)

        self.center: Floats | None = None  # to subtract from sample.X
        if sample.ones is not None and sample.origin is not None:
            mean, sd = triangle_moments(sample.X.to_array(), sample.ones)
            self.origin, mean = sample.origin, mean + sample.origin
            y_mean, y_sd = triangle_moments(sample.Y, sample.ones)
        else:
            mean, sd = moments or sample.X.moments(weights)
            self.sample = replace(sample, X=sample.X.imputed(mean)) if sample.X.imputes else sample
            self.center = mean if intercept else None
            self.origin = mean if intercept else np.zeros(len(mean))
            y_mean, y_sd = DenseStorage(sample.Y).moments(weights)
        self.mean, self.sd = mean, sd
        sd = np.where(sd > sample.X.precision * np.abs(mean), sd, 0.0)
        self.spread = sd if intercept else np.hypot(mean, sd)
        penalty = columns.penalty
        self.scale = sd if penalty.convention == "glmnet" else self.spread
        self.live = self.scale > 0
        if not penalty.standardize:
            self.scale = np.ones(len(sd))
        self.factors = penalty.factors[columns.penalized]
        y_spread = float(y_sd[0] if intercept else np.hypot(y_mean[0], y_sd[0]))
        self.per_lam = penalty.weights_of_norms(self.total_weight, y_spread, share)

        self.basis, self.to_unpenalized = self._orthonormalize()
        weighted = sample.Y * self.root_weights[:, None]
        self.y_along_basis = product(self.basis.T, weighted)
        self.y = self.project(weighted - product(self.basis, self.y_along_basis))
        # What is left of a response that the unpenalised columns explain is rounding.
        noise = 16 * EPSILON * row_norms(weighted.T)
        self.y[:, row_norms(self.y.T) <= noise] = 0

    def _orthonormalize(self) -> tuple[Floats, Floats]:
        """Q, and the T with Q = √w U T. A redundant column gets a zero row in T."""
        U = self.sample.U * self.root_weights[:, None]
        count, first = U.shape[1], int(self.columns.data.intercept)
        norms = row_norms(U.T)
        if count == first:
            return U / norms, 1 / norms.reshape(count, count)
        # Unit columns keep the rank decision clear of overflow.
        units = np.where(norms > 0, norms, 1)
        design = _core.Design((_core.dense(U / units),))
        triangle, noise = _core.triangle(design, 0, self.columns.u_precision)
        offset = np.append([0] * first, np.abs(self.columns.u_shift)) * np.sqrt(self.total_weight)
        kept, rows = _core.echelon(triangle, noise + self.columns.u_precision * offset / units)
        transform = np.zeros((count, len(kept)))
        transform[kept] = upper_inverse(rows[:, kept]) / units[kept, None]
        basis, correction = reorthogonalized(product(U, transform))
        return basis, transform @ correction

    @property
    def shape(self) -> tuple[int, int]:
        return self.sample.X.shape

    @property
    def null_loss(self) -> float:
        """RSS/(2W) with the unpenalised columns alone."""
        return float(np.square(self.y).sum()) / (2 * self.total_weight)

    @property
    def centering_suffices(self) -> bool:
        """Whether the centred columns are already orthogonal to the basis."""
        return bool(self.basis.shape[1] == (self.center is not None))

    def project(self, v: Floats) -> Floats:
        return v - product(self.basis, product(self.basis.T, v))

    def times(self, b: Floats) -> Floats:
        """√w (X − center) b"""
        return self.sample.X.times(b, self.center) * self.root_weights[:, None]

    def cross(self, v: Floats) -> Floats:
        """(X − center)' √w v"""
        return self.sample.X.cross(v * self.root_weights[:, None], self.center)

    def along_basis(self) -> Floats:
        """Q' √w (X − center)"""
        if self.centering_suffices:
            return np.zeros((self.basis.shape[1], self.shape[1]))
        return self.cross(self.basis).T

    def restricted_to(self, chosen: Ints) -> Problem:
        """The same problem on some of the penalised columns."""
        result = copy.copy(self)
        result.sample = copy.copy(self.sample)
        result.sample.X = self.sample.X.take_columns(chosen)
        for name in ("center", "origin", "mean", "sd", "spread", "scale", "live", "factors"):
            value = getattr(self, name)
            setattr(result, name, None if value is None else value[chosen])
        return result

    def unpenalized(self, coefs: Any, along: Floats | None = None) -> Floats:
        """The coefficients of U for each row of penalised ones. Rows cycle through responses.

        `along` replaces Q'y, with one column per row.
        """
        if along is None:
            along = self.y_along_basis[:, np.arange(coefs.shape[0]) % self.y.shape[1]]
        if not self.centering_suffices:
            used, b = used_columns(coefs)
            part = self if used is None else self.restricted_to(used)
            along = along - product(part.along_basis(), b)
        return product(self.to_unpenalized, along).T

    def squared_errors(self, held_out: Sample, coefs: Any) -> Floats:
        """Σ w (y − ŷ)² on other rows, for each row of coefficients."""
        used, b = used_columns(coefs)
        X, origin = held_out.X.imputed(self.mean), self.origin
        if used is not None:
            X, origin = X.take_columns(used), origin[used]
        unpenalized, total = self.unpenalized(coefs).T, np.zeros(coefs.shape[0])
        height = max(2**22 // len(total), 64)
        for start in range(0, X.shape[0], height):
            rows = np.arange(start, min(start + height, X.shape[0]))
            band = X if len(rows) == X.shape[0] else X.take_rows(rows)
            errors = band.times(b, origin if held_out.origin is None else None)
            errors += product(held_out.U[rows], unpenalized)
            errors -= np.tile(held_out.Y[rows], len(total) // held_out.Y.shape[1])
            weights = np.ones(len(rows)) if held_out.weights is None else held_out.weights[rows]
            total += np.einsum("i,ij,ij->j", weights, errors, errors)
        return total


def used_columns(coefs: Any) -> tuple[Ints | None, Floats]:
    """The columns with any nonzero coefficient (None for dense ones), and their transpose."""
    if isinstance(coefs, np.ndarray):
        return None, coefs.T
    if coefs.shape[0] == 1:
        return coefs.indices.astype(np.int64), coefs.data[:, None]
    used, positions = np.unique(coefs.indices, return_inverse=True)
    dense = np.zeros((len(used), coefs.shape[0]), order="F")
    dense[positions, np.repeat(np.arange(coefs.shape[0]), np.diff(coefs.indptr))] = coefs.data
    return used.astype(np.int64), dense
