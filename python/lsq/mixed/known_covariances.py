"""`blup`: the mixed model with G and R known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu, spsolve_triangular

from lsq import _core
from lsq._types import Data, Floats, Missing
from lsq.algebra import product
from lsq.inputs.checks import flag
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import Fitting, ModelData, missing_rows
from lsq.inputs.new_rows import read_new
from lsq.inputs.read import read_model
from lsq.inputs.rows import Rows
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.storage import SparseStorage, Storage, is_sparse
from lsq.inputs.symmetric import read_symmetric
from lsq.mixed.criterion import Solved
from lsq.mixed.fit import FixedPart, MixedFit, NewEffects
from lsq.report.summary import Summary
from lsq.report.tables import heading, rows_note
from lsq.results import derived


def _is_diagonal(matrix: Any) -> bool:
    count = matrix.count_nonzero() if is_sparse(matrix) else np.count_nonzero(matrix)
    return bool(count == np.count_nonzero(matrix.diagonal()))


def _sparse_lu(matrix: Any) -> Any:
    """Without pivoting, in a symmetric order: LDL' for a definite or quasi-definite matrix."""
    options = {"SymmetricMode": True}
    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def _cholesky(matrix: Any) -> tuple[Any, Any] | None:
    """L and the order with matrix = L[order] L[order]'; None unless it is positive definite."""
    try:
        if not is_sparse(matrix):
            return np.linalg.cholesky(matrix), np.arange(len(matrix))
        factors = _sparse_lu(matrix)
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    pivots = factors.U.diagonal()
    if not ((pivots > 0).all() and np.array_equal(factors.perm_r, factors.perm_c)):
        return None
    return sparse.csr_array(factors.L @ sparse.diags_array(np.sqrt(pivots))), factors.perm_r


def _root(G: Any) -> Any:
    """Λ with ΛΛ' = G, which may be singular."""
    if _is_diagonal(G) and (G.diagonal() >= 0).all():
        return sparse.diags_array(np.sqrt(G.diagonal()), format="csr")
    if (found := _cholesky(G)) is not None:
        return found[0][found[1]]
    _core.require_memory(32.0 * G.shape[0] ** 2)
    values, vectors = np.linalg.eigh(G.toarray() if is_sparse(G) else G)
    if values[0] < -1e-8 * values[-1]:
        raise ValueError(f"G must be positive semi-definite; it has the eigenvalue {values[0]:.3g}")
    return vectors * np.sqrt(np.maximum(values, 0))


class _KnownEffects:
    """Z and Λ, with the rows whitened by L⁻¹, where R = LL'."""

    def __init__(self, Z: Any, G: Any, R: Any) -> None:
        self.Z, self.root, self.R = Z, _root(G), R
        self.independent = _is_diagonal(R)
        found = (np.sqrt(np.abs(R.diagonal())), []) if self.independent else _cholesky(R)
        if found is None or not (R.diagonal() > 0).all():
            raise ValueError("R must be positive definite")
        self._lower, self._order = found[0], np.asarray(found[1], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def whiten(self, v: Any, transposed: bool = False) -> Any:
        if self.independent:
            return sparse.diags_array(1 / self._lower) @ v
        solve: Any = spsolve_triangular if is_sparse(self._lower) else linalg.solve_triangular
        v = v.toarray() if is_sparse(v) else v
        if transposed:
            return solve(self._lower.T, v, lower=False)[self._order]
        return solve(self._lower, v[np.argsort(self._order)], lower=True)

    @cached_property
    def _solver(self) -> Callable[[Floats], Floats]:
        A, (n, q) = self.Z @ self.root, self.Z.shape
        if is_sparse(A) and self.independent:
            A = self.whiten(A)
            return _sparse_lu(A.T @ A + sparse.eye_array(q)).solve  # type: ignore[no-any-return]
        if is_sparse(A) and is_sparse(self.R):
            # Eliminating the rows of this matrix leaves M, which R⁻¹ would fill in.
            joint = _sparse_lu(sparse.block_array([[-self.R, A], [A.T, sparse.eye_array(q)]]))
            return lambda v: joint.solve(np.vstack([np.zeros((n, v.shape[1])), v]))[n:]
        A = self.whiten(A)
        design = _core.Design((_core.dense(A),))
        gram = _core.Gram.of(design if q <= n else design.transposed()).to_array()
        factor = linalg.cho_factor(gram + np.eye(len(gram)))
        if q <= n:
            return lambda v: linalg.cho_solve(factor, v)
        return lambda v: v - product(A.T, linalg.cho_solve(factor, product(A, v)))

    def solve(self, v: Floats) -> Floats:
        """With one step of refinement, since G may dwarf R."""
        u = self._solver(v)
        return u + self._solver(
            v - u - self.scaled(self.cross(self.times(self.scaled(u, False))), True)
        )

    def scaled(self, v: Floats, transposed: bool) -> Floats:
        return np.asarray((self.root.T if transposed else self.root) @ v)

    def times(self, b: Floats) -> Floats:
        return np.asarray(self.whiten(self.Z @ b))

    def cross(self, v: Floats) -> Floats:
        return np.asarray(self.Z.T @ self.whiten(v, transposed=True))


def _read_z(storage: Storage, schema: MatrixSchema, own: Rows, rows: Rows) -> Any:
    """Z for the kept rows, as a sparse matrix if it is mostly zero."""
    order = replace(rows).match(storage.shape[0], own.labels, "Z")
    storage = storage.take_rows(rows.positions() if order is None else order[rows.positions()])
    missing_rows(storage, schema, rows, "Z", drop=False, cure="")
    if isinstance(storage, SparseStorage):
        return sparse.csr_array(storage.matrix)
    Z = storage.to_array()
    return sparse.csr_array(Z) if np.count_nonzero(Z) < 0.05 * Z.size else Z


class BlupFit(MixedFit):
    """`random_effects` is the vector b̂. With the variances known, `df` is infinite."""

    random_effects: Floats
    _effects: _KnownEffects
    _z_schema: MatrixSchema

    def __init__(self, data: ModelData, effects: _KnownEffects, z_schema: MatrixSchema) -> None:
        fixed = FixedPart.of(data)
        B = effects.whiten(fixed.B)
        solved = Solved.from_rows(effects, B, effects.solve(effects.scaled(effects.cross(B), True)))
        super().__init__(data, fixed, effects, solved)
        marginal = product(fixed.B, solved.contrast[:, None] * fixed.scale)[:, 0]
        self._set(
            _effects=effects, _z_schema=z_schema, sigma2=1.0, df=np.full(len(self.params), np.inf)
        )
        self._set(random_effects=self._b, residuals=marginal - effects.Z @ self._b)

    def _conditional(self) -> _KnownEffects:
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

    def _read(self, new: Data, **options: Any) -> NewEffects:
        Z, random = options.pop("Z", None), flag(options.pop("random", True), "random")
        if options:
            raise TypeError(f"unexpected option {next(iter(options))!r}")
        rows = read_new(self._data, new)
        if not random:
            return NewEffects(rows, None)
        if Z is None:
            raise ValueError(
                "pass the Z of the new rows, or random=False for the population values"
            )
        storage, own, _ = self._z_schema.read(Z, "Z")
        return NewEffects(rows, _read_z(storage, self._z_schema, own, rows.rows))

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
    R = read_symmetric(R, rows.count, "R", lambda: rows.labels)
    if rows.kept is not None:
        R = R[rows.kept][:, rows.kept]
    if data.weights is not None:
        scaling = sparse.diags_array(data.weights**-0.5)
        R, data = scaling @ R @ scaling, replace(data, weights=None)
    with Fitting(data, progress):
        return BlupFit(data, _KnownEffects(Z, G, R), schema)
