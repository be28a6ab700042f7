"""`blup`: the mixed model with G and R known."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lsq._types import Data, Missing
from lsq.inputs.checks import second_argument
from lsq.inputs.effects_matrix import read_z
from lsq.inputs.frames import read_matrix
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.inputs.schema import MatrixSchema
from lsq.inputs.symmetric import read_symmetric, simplest_form
from lsq.models.mixed import fit_fixed_part
from lsq.results.mixed.blup_fit import BlupFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.runtime.errors import InputError
from lsq.solvers.mixed import known


@documented(MODEL)
def blup(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    Z: Data,
    G: Data,
    R: Data = 1.0,
    family: str | None = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> BlupFit:
    """Minimise (y − Xβ − Zb)'R⁻¹(y − Xβ − Zb) + b'G⁻¹b: the best linear unbiased prediction.

    The covariances are known. To estimate them, use `lmm`.

    Parameters
    ----------
    X : matrix, frame, Genotypes, str or None
        The columns of the fixed effects, a formula, or None if there is only the intercept.
    {y, data}
    Z : matrix or frame
        A row per observation and a column per random effect. It may be sparse.
    G : float, vector or matrix
        The covariance of b: a variance, a diagonal, or a dense or sparse matrix. It may be
        singular.
    R : float, vector or matrix
        The covariance of the errors, in the same forms. It must be positive definite.
    {family, intercept}
    weights : vector or str, optional
        Precisions, or the name of their column: R becomes W^(−½) R W^(−½).
    {missing, progress}

    Returns
    -------
    BlupFit
        The fixed effects as `params`, and b̂ as `random_effects`.

    Raises
    ------
    InputError
        If Z has no columns, or G or R has the wrong shape, is not symmetric or is not finite.

    Examples
    --------
    >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> blup(None, [1, 3, 5, 7], Z=Z, G=0.5, R=1).random_effects.round(9)
    array([-1.,  1.])
    """
    y = second_argument(X, y, data)
    X = np.empty((len(y), 0)) if X is None else X
    checked = read_model(X, y, intercept=intercept, weights=weights, missing=missing, family=family)
    storage, names, labels = read_matrix(Z, "Z")
    schema = MatrixSchema(storage.shape[1], names, prefix="b")
    if schema.count == 0:
        raise InputError("Z has no columns")
    Z = read_z(storage, labels, schema, checked.rows)
    G = simplest_form(read_symmetric(G, schema.count, "G", lambda: names))
    checked, R, sigma2 = _with_errors(checked, R)
    if checked.weights is not None:
        Z = sparse.diags_array(np.sqrt(checked.weights), format="csr") @ Z
    with Fitting(checked, progress):
        fixed = fit_fixed_part(checked)
        effects = known.KnownEffects(Z, known.square_root(G / sigma2), R)
        found = known.gls_from_cross_products(effects, fixed.crossed_with(Z)) if R is None else None
        gls, modes = found or known.gls_from_rows(effects, fixed.matrix())
        return BlupFit(fixed, gls, modes, effects, schema, sigma2)


def _with_errors(data: ModelData, given: Data) -> tuple[ModelData, Any, float]:
    """R as σ² if it is constant, as weights if it is diagonal, and otherwise as a matrix."""
    rows = data.rows
    R = read_symmetric(given, rows.count, "R", lambda: rows.labels)
    if rows.kept is not None:
        R = R[rows.kept] if R.ndim == 1 else R[rows.kept][:, rows.kept]
    R = simplest_form(R)
    weights = np.ones(rows.n_kept) if data.weights is None else data.weights
    if R.ndim == 2:
        return replace(data, weights=weights), R, 1.0
    if R.min() <= 0:
        raise InputError("R must be positive definite")
    if R.min() == R.max():
        return data, None, float(R[0])
    return replace(data, weights=weights / R), None, 1.0
