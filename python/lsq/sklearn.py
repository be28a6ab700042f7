"""scikit-learn's linear estimators on lsq's solvers: change the import, and nothing else.

Each class inherits scikit-learn's parameters, defaults and prediction, and replaces `fit`. The
solutions are exact, so options that only steer an iteration (`solver`, `max_iter`, `selection`,
`precompute`, `warm_start`, a looser `tol`) change nothing. Options that would change the answer
and that lsq lacks raise `ValueError`.
"""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np

try:
    from sklearn import linear_model
    from sklearn.model_selection import GridSearchCV, check_cv
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError(
        "lsq.sklearn needs scikit-learn 1.9 or later: pip install scikit-learn"
    ) from error

import lsq
from lsq._types import Data, Floats
from lsq.inputs.frames import is_frame, is_series, plain_array
from lsq.matrix.sparse import is_sparse
from lsq.models.plain import centred_least_squares, choose_ridge, solve_plainly

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]

_SAME_MODEL: dict[str, Any] = {"standardize": False, "convention": "sklearn", "progress": False}
_PLAIN_TYPES = (bool, int, float, str, tuple, type(None))
_checked: set[str] = set()


def _plain_inputs(X: Data, y: Data) -> tuple[Any, Any] | None:
    """A matrix and one response, if both hold only numbers, and their shapes agree."""
    X, y = plain_array(X) if is_frame(X) else X, y.to_numpy() if is_series(y) else y
    if not ((type(X) is np.ndarray or is_sparse(X)) and type(y) is np.ndarray):
        return None
    numeric = X.dtype.kind in "fiu" and y.dtype.kind in "fiu"
    return (X, y) if numeric and X.ndim == 2 and y.shape == X.shape[:1] and all(X.shape) else None


class _Exact:
    """What the estimators share. It comes first among the bases."""

    fit_intercept: bool
    _several_responses = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags

    def _check_parameters(self) -> None:
        """scikit-learn's check takes longer than a small fit, so plain settings pass it once."""
        settings = [(name, value) for name, value in vars(self).items() if name[-1] != "_"]
        plain = all(type(value) in _PLAIN_TYPES for _, value in settings)
        key = repr((type(self), settings)) if plain else None
        if key not in _checked:
            self._validate_params()  # type: ignore[attr-defined]
            if key is not None and len(_checked) < 1000:
                _checked.add(key)

    def _read(self, X: Data, y: Data, sample_weight: Data) -> tuple[Any, Any, dict[str, Any]]:
        """lsq checks plain numbers itself as it reads them; the rest go through scikit-learn."""
        self._check_parameters()
        if getattr(self, "positive", False):
            raise ValueError("lsq has no sign constraints, so positive=True is not supported")
        if (plain := _plain_inputs(X, y)) is not None:
            if is_frame(X):
                validate_data(self, X, skip_check_array=True)  # records the column names
            else:
                self.n_features_in_ = X.shape[1]
                vars(self).pop("feature_names_in_", None)
            X, y = plain
        else:
            options = {
                "accept_sparse": ("csc", "csr"),
                "dtype": (np.float64, np.float32),
                "y_numeric": True,
            }
            X, y = validate_data(self, X, y, multi_output=self._several_responses, **options)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, np.float64)
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(y), sample_weight)
            if sample_weight.shape != (len(y),):
                raise ValueError(f"sample_weight has shape {sample_weight.shape}, not {(len(y),)}")
            if not sample_weight.any():
                raise ValueError("sample_weight is all zero; at least one weight must be non-zero")
        return X, y, {"intercept": bool(self.fit_intercept), "weights": sample_weight}

    def _store(self, X: Any, coef: Floats, intercept: Any) -> Self:
        dtype = np.float32 if X.dtype.char == "f" else np.float64
        self.coef_ = np.array(coef, dtype)
        self.intercept_ = np.array(intercept, dtype)[()] if self.fit_intercept else 0.0
        return self


class LinearRegression(_Exact, linear_model.LinearRegression):
    """Least squares; among several solutions, the one of least norm.

    >>> LinearRegression().fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([2.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        if is_sparse(X) and min(X.shape) > 2000:
            raise ValueError(
                "LinearRegression takes sparse X of at most 2,000 rows or columns; use Ridge"
            )
        if is_sparse(X):  # scikit-learn reports no rank or singular values for these
            coef, intercept, _ = solve_plainly(X, y, 0.0, None, **options)
        else:
            coef, intercept, self.rank_, self.singular_ = centred_least_squares(
                X, y, self.tol, **options
            )
        return self._store(X, *((coef[0], intercept[0]) if y.ndim == 1 else (coef, intercept)))


class Ridge(_Exact, linear_model.Ridge):
    """Minimises RSS + alpha ‖w‖².

    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        alphas, Y = np.ravel(self.alpha), y.reshape(len(y), -1)
        if len(alphas) not in (1, Y.shape[1]):
            raise ValueError(f"alpha has {len(alphas)} values for {Y.shape[1]} targets")
        parts = [Y] if len(alphas) == 1 else np.split(Y, len(alphas), axis=1)
        fits = [
            solve_plainly(X, part, alpha, None, **options)
            for part, alpha in zip(parts, alphas, strict=True)
        ]
        coef, intercept = (np.concatenate([fit[k] for fit in fits]) for k in (0, 1))
        self.n_iter_, self.solver_ = np.ones(len(coef), np.int32), "cholesky"
        return self._store(
            X, coef[0] if len(coef) == 1 else coef, intercept[0] if y.ndim == 1 else intercept
        )


class RidgeCV(_Exact, linear_model.RidgeCV):
    """Ridge with alpha chosen by exact leave-one-out, or by a grid search if `cv` is given.

    >>> float(RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_)
    0.1
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        alphas = np.ravel(self.alphas).astype(np.float64)
        if self.store_cv_results or (self.scoring is not None and self.cv is None):
            raise ValueError("store_cv_results, and scoring without cv, are not supported")
        if self.cv is not None:
            if self.alpha_per_target:
                raise ValueError("alpha_per_target needs cv=None")
            ridge = Ridge(fit_intercept=self.fit_intercept)
            search = GridSearchCV(ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring)
            weights = {} if sample_weight is None else {"sample_weight": options["weights"]}
            best = search.fit(X, y, **weights, **params).best_estimator_
            self.alpha_, self.best_score_ = best.alpha, search.best_score_
            return self._store(X, best.coef_, best.intercept_)
        _refuse_routed(params)
        if len(y) == 1:
            raise ValueError("leave-one-out needs more than one sample")
        separately = self.alpha_per_target and y.ndim == 2 and y.shape[1] > 1
        found = [choose_ridge(X, part, alphas, **options) for part in (y.T if separately else [y])]
        self.alpha_, self.best_score_, coef, intercept = (
            map(np.array, zip(*found, strict=True)) if separately else found[0]
        )
        coef = np.reshape(coef, (-1, X.shape[1]))
        return self._store(
            X, coef[0] if len(coef) == 1 else coef, np.reshape(intercept, y.shape[1:])
        )


def _refuse_routed(params: dict[str, Any]) -> None:
    if params:
        raise ValueError(
            f"fit does not take {next(iter(params))!r}; pass the splits themselves as cv"
        )


def _tolerance(tol: float) -> float:
    return min(max(tol, 1e-13), 1e-7)


class _Net(_Exact):
    alpha: float
    l1_ratio: float
    n_iter_: Any
    dual_gap_: Any
    tol: float

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        tol = _tolerance(self.tol)
        fits = [
            solve_plainly(X, part, self.alpha, self.l1_ratio, tol=tol, **options)
            for part in y.reshape(len(y), -1).T
        ]
        coef, intercept, gaps = (np.concatenate(parts) for parts in zip(*fits, strict=True))
        single = len(fits) == 1
        self.n_iter_, self.dual_gap_ = (1, gaps[0]) if single else ([1] * len(fits), gaps)
        return self._store(
            X, coef[0] if single else coef, intercept[0] if y.ndim == 1 else intercept
        )


class ElasticNet(_Net, linear_model.ElasticNet):
    """Minimises RSS/(2n) + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2).

    >>> ElasticNet(alpha=2 / 3).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """


class Lasso(_Net, linear_model.Lasso):
    """Minimises RSS/(2n) + alpha ‖w‖₁.

    >>> Lasso(alpha=2 / 3).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """


class _NetCV(_Exact):
    alphas: Any
    cv: Any
    eps: float
    tol: float
    _several_responses = False

    def _search(self, X: Any, y: Any, splits: list[Any], **options: Any) -> tuple[Any, Floats]:
        """The full data's path, and the error of each split along it."""
        alphas = 100 if isinstance(self.alphas, str) or self.alphas is None else self.alphas
        if isinstance(alphas, numbers.Integral):
            if options["l1_ratio"] == 0:
                raise ValueError("with l1_ratio=0 there is no automatic grid; give alphas")
            options |= {"n_lams": alphas, "min_ratio": self.eps}
        else:
            options["lams"] = np.sort(alphas)[::-1]
        weights, labels = options["weights"], np.full(len(y), -1)
        for k, (_, test) in enumerate(splits):
            labels[test] = k
        partition = (labels >= 0).all() and (weights is None or weights.all())
        if partition and all(
            np.array_equal(np.sort(train), np.flatnonzero(labels != k))
            and len(train) + len(test) == len(y)
            for k, (train, test) in enumerate(splits)
        ):
            result = lsq.lasso_cv(X, y, folds=labels, **options)
            return result.path, result.fold_mse.T
        path, errors = lsq.lasso_path(X, y, **options), []
        weights, X = (
            np.ones(len(y)) if weights is None else weights,
            X.tocsr() if is_sparse(X) else X,
        )
        for train, test in splits:
            options.update(lams=path.lams, weights=weights[train])
            fitted = lsq.lasso_path(X[train], y[train], **options)
            errors.append(
                np.average(np.square(y[test, None] - fitted.predict(X[test])), 0, weights[test])
            )
        return path, np.transpose(errors)

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        _refuse_routed(params)
        splits, ratios = (
            list(check_cv(self.cv).split(X, y)),
            np.ravel(getattr(self, "l1_ratio", 1.0)),
        )
        options |= {"tol": _tolerance(self.tol), **_SAME_MODEL}
        paths, errors = zip(
            *(self._search(X, y, splits, l1_ratio=r, **options) for r in ratios), strict=True
        )
        means = np.mean(errors, axis=2)
        best, k = np.unravel_index(np.argmin(means), means.shape)
        path, automatic = paths[best], np.ndim(self.alphas) == 0
        self.alpha_, self.mse_path_, self.n_iter_ = float(path.lams[k]), np.squeeze(errors), 1
        self.alphas_ = np.array(
            [p.lams for p in paths] if automatic and len(paths) > 1 else path.lams
        )
        self.dual_gap_ = path.gaps[k] * path._problem.null_loss
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return self._store(X, path.coefs[[k]].toarray()[0], path.intercepts[k])


class ElasticNetCV(_NetCV, linear_model.ElasticNetCV):
    """`ElasticNet` with alpha, and l1_ratio among those given, chosen by cross-validation.

    >>> ElasticNetCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).mse_path_.shape
    (100, 2)
    """


class LassoCV(_NetCV, linear_model.LassoCV):
    """`Lasso` with alpha chosen by cross-validation.

    >>> LassoCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(2)
    array([2.])
    """
