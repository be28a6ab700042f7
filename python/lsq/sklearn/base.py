"""What the estimators share: reading their arguments, and storing a fit."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_regressor
from sklearn.utils import assert_all_finite, check_scalar
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from lsq._types import Data, Floats
from lsq.runtime.errors import InputError

OPTIONS = """
alpha : float
    The penalty's weight.
l1_ratio : float
    The share of the penalty that is on ‖w‖₁.
eps : float
    The automatic grid's smallest alpha over its largest.
alphas : int or array
    The length of the automatic grid, or the values to try.
cv : int, splitter or iterable of splits, optional
    The folds. The default is five.
fit_intercept : bool
    Whether the model has a constant.
tol : float
    The largest relative duality gap of an ℓ₁ fit. lsq keeps it from 1e-13 to 1e-7.
positive : bool
    Keep the coefficients at 0 or above. The intercept stays free.
penalty : {"l1", "l2", "elasticnet", None}
    scikit-learn's older option. "l1" and "l2" overrule the ratio.
class_weight : dict or "balanced", optional
    Multiplies the weight of each class's rows.
solver : str
    It changes nothing, except that "liblinear" penalises the intercept.
intercept_scaling : float
    With "liblinear", the value of the constant column that stands for the intercept.
X : array or sparse matrix
    One row per sample.
y : array
    The targets.
sample_weight : float or array, optional
    A weight for each row.
"""


class Routed(NamedTuple):
    """The arguments of `fit` that go to the splitter and to the scorer."""

    split: dict[str, Any]
    score: dict[str, Any]


class Exact:
    """It comes first among an estimator's bases."""

    fit_intercept: bool
    _several_responses = True
    _takes_sparse = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.sparse = self._takes_sparse
        return tags

    @contextmanager
    def _reading(
        self, X: Data, y: Data, sample_weight: Data
    ) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
        """Gives X, y and the options of lsq's functions.

        The core checks X while it reads it. Its refusal names lsq's own options, so it is put in
        scikit-learn's words.
        """
        self._validate_params()  # type: ignore[attr-defined]
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=("csc", "csr") if self._takes_sparse else False,
            ensure_all_finite=False,
            multi_output=self._several_responses,
            y_numeric=is_regressor(self),
        )
        options = {
            "intercept": bool(self.fit_intercept),
            "weights": _read_weights(sample_weight, len(y)),
            "standardize": False,
            "convention": "sklearn",
            "progress": False,
        }
        try:
            yield X, y, options
        except InputError:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            raise

    def _route(self, params: dict[str, Any], sample_weight: Floats | None) -> Routed:
        """Without scikit-learn's metadata routing, only the weights reach the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if is_routing():
            routed = process_routing(self, "fit", **params, **weights)
            score = routed["scorer"]["score"] if hasattr(self, "scoring") else {}
            return Routed(routed["splitter"]["split"], score)
        if params:
            raise ValueError(
                f"passing {next(iter(params))!r} to fit is only supported if "
                "enable_metadata_routing=True; or pass the splits themselves as cv"
            )
        return Routed({}, weights)

    def _store(self, X: Any, coef: Floats, intercept: Any) -> Self:
        dtype = np.float32 if X.dtype.char == "f" else np.float64
        self.coef_ = np.array(coef, dtype)
        self.intercept_ = np.array(intercept, dtype)[()] if self.fit_intercept else 0.0
        return self

    def _store_fits(self, X: Any, y: Any, fits: list[Any]) -> Self:
        """From fits to the columns of y, alone or together. One column gives a flat `coef_`."""
        coef = np.vstack([fit.coef for fit in fits])
        intercept = np.hstack([fit.intercept for fit in fits]).reshape(y.shape[1:])
        return self._store(X, coef[0] if len(coef) == 1 else coef, intercept)


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def read_alphas(alphas: Any) -> Floats:
    values = np.ravel(np.asarray(alphas, object))
    for k, alpha in enumerate(values):
        check_scalar(alpha, f"alphas[{k}]", numbers.Real, min_val=0.0)
    return values.astype(np.float64)


def tolerance(tol: float) -> float:
    return min(max(tol, 1e-13), 1e-7)


def _read_weights(sample_weight: Data, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, not {(n_rows,)}")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be non-zero")
    return weights
