"""The correlations of columns: stored as a matrix, or applied through the data."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from lsq._types import EPSILON, Floats, Ints
from lsq.linalg.dense import product
from lsq.linalg.projection import Projection
from lsq.matrix.storage import Storage
from lsq.runtime import routes

# Covariates are taken out of X'X by subtraction, which leaves six digits of this share of a column.
_LEAST_SHARE = 1e-10
# Finding this many columns of R costs about as much as two products through the data.
_MOST_NEW_COLUMNS = 32
# All of R costs about as much as one product for each of these many columns.
_COLUMNS_PER_PRODUCT = 32


class Correlations(Protocol):
    """A correlation matrix R."""

    def times(self, b: Floats) -> Floats:
        """Rb"""

    def block(self, columns: Ints) -> Floats:
        """The correlations among some columns."""


def _support(b: Floats) -> Ints:
    """The entries of b, but for those whose sum is under the rounding of the largest."""
    size = np.abs(b)
    return np.flatnonzero(size > size.max() * EPSILON / len(b))


class StoredCorrelations:
    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def times(self, b: Floats) -> Floats:
        used = _support(b)
        if 4 * len(used) < len(b):
            return product(self.matrix[used].T, b[used, None])[:, 0]
        return product(self.matrix, b[:, None])[:, 0]

    def block(self, columns: Ints) -> Floats:
        return self.matrix[np.ix_(columns, columns)]


class DataCorrelations:
    """Of the weighted columns of X that still vary once a projection is taken out.

    A strong effect lies in few columns, whose correlations are kept. A diffuse one takes two passes
    over X, until those have cost as much as all of R would.
    """

    def __init__(self, X: Storage, projection: Projection, weights: Floats | None) -> None:
        """The projection must include the intercept."""
        n, p = X.shape
        self._weights = weights
        self._root_weights = np.ones((n, 1)) if weights is None else np.sqrt(weights)[:, None]
        self.means, sd = X.moments(weights)
        noise = 4 * X.precision * np.hypot(self.means, sd)
        varies = sd > noise
        sd = np.where(varies, sd, 1)
        norms = sd * np.sqrt(n if weights is None else weights.sum())
        basis = projection.basis[:, 1:] * self._root_weights
        along = X.cross(basis, self.means) / norms[:, None] if basis.size else np.zeros((p, 0))
        share = 1 - np.square(along).sum(axis=1)
        self.columns = np.flatnonzero(
            varies & (share > np.maximum(_LEAST_SHARE, (noise / sd) ** 2))
        )
        left = np.sqrt(share[self.columns])
        self.norms = norms[self.columns] * left
        self._X = X if len(self.columns) == p else X.take_columns(self.columns)
        self._center = self.means[self.columns]
        self._along = along[self.columns] / left[:, None]
        self._known: dict[int, Floats] = {}
        self._n_products = 0
        self._stored: StoredCorrelations | None = None

    def cross(self, v: Floats) -> Floats:
        """The unit columns' products with weighted vectors that the projection leaves alone."""
        products = self._X.cross(v * self._root_weights, self._center)
        products /= self.norms[:, None]
        return products

    def _less_projection(self, products: Floats, rows: Floats, columns: Floats) -> Floats:
        if rows.size:
            products -= product(rows, columns)
        return products

    def times(self, b: Floats) -> Floats:
        n, p = self._X.shape
        if self._stored is None and p <= n and self._n_products > p / _COLUMNS_PER_PRODUCT:
            routes.note("fine-mapping on all correlations")
            self._stored = StoredCorrelations(self.block(np.arange(p)))
        if self._stored is not None:
            return self._stored.times(b)
        used = _support(b)
        if len(used) <= len(self._known) + _MOST_NEW_COLUMNS:
            new = np.setdiff1d(used, list(self._known))
            if len(new) <= _MOST_NEW_COLUMNS:
                routes.note("fine-mapping on a few columns")
                self._learn(new)
                return np.asarray(sum(b[j] * self._known[j] for j in used.tolist()))
        routes.note("fine-mapping through the data")
        self._n_products += 1
        fitted = self._X.times((b / self.norms)[:, None], self._center) * self._root_weights
        along = product(self._along.T, b[:, None])
        return self._less_projection(self.cross(fitted), self._along, along)[:, 0]

    def _learn(self, new: Ints) -> None:
        if len(new):
            values = (self._X.take_columns(new).to_array() - self._center[new]) / self.norms[new]
            products = self.cross(values * self._root_weights)
            products = self._less_projection(products, self._along, self._along[new].T)
            self._known.update(zip(new.tolist(), np.ascontiguousarray(products.T), strict=True))

    def block(self, columns: Ints) -> Floats:
        X = self._X.take_columns(columns)
        gram = X.gram(self._center[columns], 1 / self.norms[columns], self._weights).to_array()
        gram = self._less_projection(gram, self._along[columns], self._along[columns].T)
        np.fill_diagonal(gram, 1)
        return np.clip(gram, -1, 1, out=gram)
