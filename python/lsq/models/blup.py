"""`blup`: the mixed model with G and R known."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lsq._types import Data, Floats, Missing
from lsq.inputs.checks import flag
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import Fitting, ModelData, missing_rows
from lsq.inputs.new_rows import read_new
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.symmetric import read_symmetric
from lsq.matrix.sparse import SparseStorage, is_sparse
from lsq.matrix.storage import DenseStorage, Storage
from lsq.report.summary import Summary
from lsq.report.tables import heading, rows_note
from lsq.results.base import derived
from lsq.results.mixed.fit import FixedPart, MixedFit, NewEffects
from lsq.solvers.mixed.criterion import Solved
from lsq.solvers.mixed.known_effects import KnownEffects, as_matrix, scaled, simplest_form

# Up to this many entries, SciPy's bookkeeping for a sparse Z costs more than the zeros.
_LARGEST_DENSE = 20_000


def _read_z(storage: Storage, schema: MatrixSchema, own: Rows, rows: Rows) -> Storage:
    """A copy of Z for the kept rows, as a sparse matrix if it is mostly zero."""
    order = replace(rows).match(storage.shape[0], own.labels, "Z")
    if order is not None or rows.kept is not None:
        storage = storage.take_rows(rows.positions() if order is None else order[rows.positions()])
    missing_rows(storage, schema, rows, "Z", drop=False, cure="")
    large = storage.shape[0] * storage.shape[1] > _LARGEST_DENSE
    if large and isinstance(storage, SparseStorage):
        return storage.copy()
    Z = storage.to_array()
    return (
        SparseStorage(sparse.csc_array(Z))
        if large and np.count_nonzero(Z) < 0.05 * Z.size
        else DenseStorage(Z)
    )


def _solved(fixed: FixedPart, effects: KnownEffects) -> Solved:
    """From cross-products if the errors are independent and that loses at most three digits."""
    if effects.R is None:
        projected = effects.scaled(fixed.crossed_with(effects.Z), True)
        if solved := Solved.from_cross_products(projected, effects.solve(projected), 1e-3):
            return solved
    B = effects.whiten(fixed.matrix())
    return Solved.from_rows(effects, B, effects.solve(effects.scaled(effects.cross(B), True)))


class BlupFit(MixedFit):
    """`random_effects` is the vector b̂. With the variances known, `df` is infinite.

    `sigma2` is R if that is a multiple of the identity, and otherwise 1.
    """

    random_effects: Floats
    _effects: KnownEffects
    _z_schema: MatrixSchema

    def __init__(
        self, data: ModelData, effects: KnownEffects, z_schema: MatrixSchema, sigma2: float
    ) -> None:
        fixed = FixedPart(data)
        super().__init__(data, fixed, effects, _solved(fixed, effects))
        marginal = fixed.times(self._solved.contrast * fixed.scale)
        residuals = marginal - effects.Z.times(self._b[:, None])[:, 0]
        residuals = residuals if data.weights is None else residuals / np.sqrt(data.weights)
        self._set(_effects=effects, _z_schema=z_schema, sigma2=sigma2, residuals=residuals)
        self._set(random_effects=self._b, df=np.full(len(self.params), np.inf))

    def _conditional(self) -> KnownEffects:
        return self._effects

    def _as_reported(self, b: Floats) -> Floats:
        return b

    def _effect_names(self) -> list[str]:
        return self._z_schema.names()

    def _conditional_variances(self) -> Floats:
        effects, q = self._effects, len(self._b)
        variances, width = np.empty(q), max(2**22 // max(q, self.n_obs), 1)
        for start in range(0, q, width):
            rows = effects.scaled(np.eye(q, min(width, q - start), -start), True)
            variances[start : start + width] = np.einsum("ij,ij->j", rows, effects.solve(rows))
        return variances

    @derived
    def random_effects_sd(self) -> Floats:
        """The standard deviation of b̂ − b, which includes the uncertainty of β̂."""
        return self.posterior().sd[len(self.params) :]

    def _read(self, new: Data, Z: Data = None, random: bool = True) -> NewEffects:
        rows = read_new(self._data, new)
        if not flag(random, "random"):
            return NewEffects(rows, None)
        if Z is None:
            raise ValueError(
                "pass the Z of the new rows, or random=False for the population values"
            )
        storage, own, _ = self._z_schema.read(Z, "Z")
        Z = as_matrix(_read_z(storage, self._z_schema, own, rows.rows))
        return NewEffects(rows, Z.tocsr() if is_sparse(Z) else Z)

    def predict(self, new: Data, *, Z: Data = None, random: bool = True) -> Floats:
        """Xβ̂ + Zb̂, or with `random=False` Xβ̂."""
        return self._mean(self._read(new, Z=Z, random=random))

    def summary(self) -> Summary:
        return Summary(
            [
                heading("Mixed model with known covariances", self._data),
                *self._fixed_effects_parts("Fixed effects (normal tests):", None),
                f"{len(self._b)} random effects  ({rows_note(self._data)})",
            ]
        )


def blup(
    X: Data,
    y: Data,
    *,
    Z: Data,
    G: Data,
    R: Data = 1.0,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> BlupFit:
    """Minimise (y − Xβ − Zb)'R⁻¹(y − Xβ − Zb) + b'G⁻¹b: the best linear unbiased prediction.

    G and R are each a number, a diagonal, or a dense or sparse matrix, and G may be singular.
    `weights` are precisions: R becomes W^(−½) R W^(−½). X may be None.

    >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> blup(None, [1, 3, 5, 7], Z=Z, G=0.5, R=1).random_effects.round(9)
    array([-1.,  1.])
    """
    X = np.empty((len(y), 0)) if X is None else X
    data = read_model(X, y, intercept=intercept, weights=weights, missing=missing)
    storage, names, labels = read_matrix(Z, "Z")
    schema, rows = MatrixSchema(storage.shape[1], names, prefix="b"), data.rows
    if schema.count == 0:
        raise ValueError("Z has no columns")
    Z = _read_z(storage, schema, Rows(storage.shape[0], labels), rows)
    G = read_symmetric(G, schema.count, "G", lambda: names)
    data, R, sigma2 = _with_errors(data, R)
    Z = Z if data.weights is None else scaled(Z, np.sqrt(data.weights), None)
    with Fitting(data, progress):
        return BlupFit(data, KnownEffects(Z, G / sigma2, R), schema, sigma2)


def _with_errors(data: ModelData, given: Data) -> tuple[ModelData, Any, float]:
    """R as σ² if it is constant, as weights if it is diagonal, and otherwise as a matrix."""
    rows = data.rows
    R = read_symmetric(given, rows.count, "R", lambda: rows.labels)
    if rows.kept is not None:
        R = R[rows.kept] if R.ndim == 1 else R[rows.kept][:, rows.kept]
    R, weights = simplest_form(R), np.ones(rows.n_kept) if data.weights is None else data.weights
    if R.ndim == 2:
        return replace(data, weights=weights), R, 1.0
    if R.min() <= 0:
        raise ValueError("R must be positive definite")
    if R.min() == R.max():
        return data, None, float(R[0])
    return replace(data, weights=weights / R), None, 1.0
