"""`LinearRegression`."""

# mypy: allow-subclassing-any

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from lsq._types import Data, Floats
from lsq.matrix.sparse import is_sparse
from lsq.models.nnls import nnls
from lsq.models.ridge import ridge_path
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.sklearn.base import OPTIONS, Exact

# The solution of least norm needs an SVD of this order, which takes seconds.
_LARGEST_SPARSE_ORDER = 2000


@documented(OPTIONS)
class LinearRegression(Exact, linear_model.LinearRegression):
    """Least squares; among several solutions, the one of least norm.

    Parameters
    ----------
    {fit_intercept, positive}
    copy_X, tol, n_jobs
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([2.])
    """

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return not self.positive

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            if self.positive:
                return self._store(X, *_non_negative(X, y, options["weights"], self.fit_intercept))
            if is_sparse(X) and min(X.shape) > _LARGEST_SPARSE_ORDER:
                raise ValueError(
                    f"LinearRegression takes sparse X of at most {_LARGEST_SPARSE_ORDER:,} rows "
                    "or columns; use Ridge"
                )
            path = ridge_path(X, y, [0.0], **options)
        if not is_sparse(X):  # scikit-learn reports no rank or singular values for a sparse X
            self.rank_ = len(path.singular_values)
            self.singular_ = np.pad(path.singular_values, (0, min(X.shape) - self.rank_))
        coef = path.coefs.reshape(*y.shape[1:], X.shape[1])
        return self._store(X, coef, path.intercepts.reshape(y.shape[1:]))


def _non_negative(X: Any, y: Any, weights: Floats | None, intercept: bool) -> tuple[Floats, Any]:
    """The coefficients, with a row for each target, and the intercepts."""
    weights = np.ones(len(y)) if weights is None else weights
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and at least 0")
    shares = weights / weights.sum() if intercept else np.zeros(len(y))
    x_mean = shares @ X
    y_mean = shares @ y
    roots = np.sqrt(weights)
    a = X - x_mean
    a *= roots[:, None]
    if intercept:  # a constant column centres to rounding, which nnls would take for a signal
        used = X[weights > 0]
        a[:, (used == used[0]).all(axis=0)] = 0
    coef = nnls(a, ((y - y_mean).T * roots).T)[0].T
    return coef, y_mean - coef @ x_mean
