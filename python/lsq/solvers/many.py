"""Responses that weight the rows of one design each in their own way. A gap has weight 0.

In an orthonormal basis Q of the design, a response's normal equations Q'WQ are ill-conditioned only
through its weights. Where they are, or the fit is nearly exact, it goes to `least_squares` alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from lsq._types import EPSILON, Bools, Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage
from lsq.runtime import routes
from lsq.runtime.progress import report
from lsq.runtime.tasks import map_tasks
from lsq.solvers.least_squares import Factorization, ManySolutions, factorize, least_squares

T = TypeVar("T")

# Inverting Q'WQ then costs five digits at most.
_LARGEST_CONDITION = 1e5
# Residuals under these shares of the response, about its centre and about 0, lose digits.
_SMALLEST_RESIDUAL = 1e-5
_NEARLY_PERFECT = 64 * EPSILON
# The entries of an array that a task holds: 1 MB, for the second-level cache.
_TASK_ENTRIES = 2**17


class _Batch(NamedTuple):
    """A row per response."""

    values: Floats  # 0 in a gap
    weights: Floats  # beside those of the rows, over their greatest
    scale: Floats  # that greatest
    inverse: Floats  # (Q'WQ)⁻¹, or I where that is not `regular`
    regular: Bools


class Covariances(NamedTuple):
    """An entry per response, which holds where it is `regular`. Each is for σ² = 1."""

    of_rows: Floats
    unit_se: Floats
    regular: Bools


class WeightedResponses:
    """`weights` are those of the rows, which `factorization` has; `cell_weights` are like Y."""

    def __init__(
        self,
        X: Storage,
        Y: Storage,
        factorization: Factorization,
        weights: Floats | None,
        cell_weights: Floats | None,
    ) -> None:
        self._X = X
        self._Y = Y
        self._intercept = factorization.intercept
        self._row_weights = np.ones(X.shape[0]) if weights is None else weights
        self._cell_weights = cell_weights
        self._Q, self._to_params = factorization.orthonormal_basis(X, weights)

    def _read(self, responses: Ints) -> tuple[Floats, Floats]:
        values = self._Y.take_columns(responses).to_array().T
        weights = np.where(np.isnan(values), 0.0, 1.0)
        if self._cell_weights is not None:
            weights *= self._cell_weights.T[responses]
        return np.where(weights > 0, values, 0), weights

    def _batch(self, responses: Ints) -> _Batch:
        values, weights = self._read(responses)
        scale = np.maximum(weights.max(axis=1), np.finfo(float).tiny)
        weights /= scale[:, None]
        Q = self._Q
        rank = Q.shape[1]
        gram = np.empty((len(responses), rank, rank))
        for k in range(rank):
            gram[:, k, k:] = gram[:, k:, k] = weights @ (Q[:, k:] * Q[:, [k]])
        # A shift of the size of the rounding lets a singular matrix through, to be caught below.
        size = np.einsum("jkk->j", gram) + EPSILON**2
        inverse = np.linalg.inv(gram + EPSILON * size[:, None, None] * np.eye(rank))
        largest = np.abs(inverse).max(axis=(1, 2), initial=0)
        regular = (size + EPSILON) * largest < _LARGEST_CONDITION
        inverse[~regular] = np.eye(rank)
        return _Batch(values, weights, scale, inverse, regular)

    def _in_batches(self, function: Callable[[Ints], T], responses: Ints) -> list[T]:
        n, rank = self._Q.shape
        width = max(_TASK_ENTRIES // max(n, rank * rank), 8)
        return map_tasks(function, np.split(responses, range(width, len(responses), width)))

    def _unit_se(self, batch: _Batch) -> Floats:
        norms = row_norms(np.nan_to_num(self._to_params))
        rows = self._to_params / np.where(norms > 0, norms, 1)[:, None]
        variances = ((rows @ batch.inverse) * rows).sum(axis=2) / batch.scale[:, None]
        return np.asarray(np.sqrt(variances) * norms)

    def _alone(self, response: int) -> tuple[Storage, Floats, Floats]:
        """X, y and the weights on the rows that a response has."""
        (values,), (weights,) = self._read(np.array([response]))
        rows = np.flatnonzero(weights)
        return self._X.take_rows(rows), values[rows], (weights * self._row_weights)[rows]

    def factorization(self, response: int) -> Factorization:
        """Of the design, as a response that has some rows weights it."""
        X, _, weights = self._alone(response)
        return factorize(X, self._intercept, weights)

    def covariances(self, rows: Floats, responses: Ints) -> Covariances:
        """Of some linear combinations of the effects θ = Q'y."""

        def of_batch(chosen: Ints) -> Covariances:
            batch = self._batch(chosen)
            covariances = rows @ batch.inverse @ rows.T / batch.scale[:, None, None]
            return Covariances(covariances, self._unit_se(batch), batch.regular)

        parts = self._in_batches(of_batch, responses)
        return Covariances(*map(np.concatenate, zip(*parts, strict=True)))

    def fit(self) -> ManySolutions:
        """For cell weights, beside which the rows have none of their own."""
        count = self._Y.shape[1]
        params, unit_se = np.empty((2, count, len(self._to_params)))
        rss = np.empty(count)
        n_used, df = np.empty((2, count), np.int64)
        Q = self._Q

        def fit_batch(chosen: Ints) -> Ints:
            batch = self._batch(chosen)
            weights = batch.weights
            center = batch.values[np.arange(len(chosen)), weights.argmax(axis=1)] * self._intercept
            residuals = batch.values - center[:, None]
            total = np.einsum("ji,ji,ji->j", weights, residuals, residuals)
            effects = np.zeros((len(chosen), Q.shape[1]))
            for _ in range(2):  # the second pass removes the rounding of the first
                step = np.einsum("jkl,jl->jk", batch.inverse, (weights * residuals) @ Q)
                effects += step
                residuals -= step @ Q.T
            left = np.einsum("ji,ji,ji->j", weights, residuals, residuals)
            params[chosen] = effects @ self._to_params.T
            params[chosen, 0] += center
            unit_se[chosen] = self._unit_se(batch)
            rss[chosen] = left * batch.scale
            n_used[chosen] = np.count_nonzero(weights, axis=1)
            df[chosen] = n_used[chosen] - Q.shape[1]
            rounding = (_NEARLY_PERFECT * center) ** 2 * weights.sum(axis=1)
            report("fitting responses", chosen[-1] / count)
            nearly_exact = left <= _SMALLEST_RESIDUAL**2 * total + rounding
            return chosen.compress(~batch.regular | nearly_exact)

        routes.note("responses with their own weights")
        for j in np.concatenate(self._in_batches(fit_batch, np.arange(count))):
            routes.note("responses alone")
            if n_used[j] == 0:
                params[j] = unit_se[j] = np.nan
                df[j] = 0
                continue
            X, y, weights = self._alone(j)
            own = least_squares(X, y, self._intercept, weights)
            params[j] = own.params
            unit_se[j] = own.unit_se
            rss[j] = 0 if own.perfect else np.square(own.residual_norm)
            df[j] = n_used[j] - own.rank
        sigma2 = rss / np.where(df > 0, df, np.nan)
        sizes = np.nan_to_num(np.abs(params) / np.where(unit_se > 0, unit_se, np.nan)).max(axis=1)
        extremes = sizes.min(where=sizes > 0, initial=1), sizes.max(initial=1)
        return ManySolutions(params, unit_se, sigma2, n_used, df, extremes)
