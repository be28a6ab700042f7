"""scikit-learn's linear estimators on lsq's solvers: change the import, and nothing else.

Each class inherits scikit-learn's parameters, defaults and prediction, and replaces `fit`. The
solutions are exact, so options that only steer an iteration (`solver`, `max_iter`, `selection`,
`precompute`, `warm_start`, a looser `tol`) change nothing. Nor does the `tol` of
`LinearRegression`, whose rank does not depend on the units of the columns. Options that would
change the answer and that lsq lacks raise `ValueError`.
"""

from __future__ import annotations

import numbers
import re
from typing import Any, Self, cast

import numpy as np

from lsq._types import Data, Floats
from lsq.matrix.sparse import is_sparse
from lsq.models.lasso import lasso, lasso_cv, lasso_path
from lsq.models.ridge import ridge, ridge_cv, ridge_path

_NEEDED = "lsq.sklearn needs scikit-learn 1.9 or later: pip install --upgrade scikit-learn"
try:
    import sklearn
    from sklearn import linear_model
    from sklearn.model_selection import GridSearchCV, check_cv
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError(_NEEDED) from error
if tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) < (1, 9):
    raise ImportError(f"{_NEEDED} (this is {sklearn.__version__})")

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]

_SAME_MODEL: dict[str, Any] = {"standardize": False, "convention": "sklearn", "progress": False}


class _Exact:
    """What the estimators share. It comes first among the bases."""

    fit_intercept: bool
    _several_responses = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Data, y: Data, sample_weight: Data) -> tuple[Any, Any, dict[str, Any]]:
        """X, y and the options of lsq's functions."""
        self._validate_params()  # type: ignore[attr-defined]
        if getattr(self, "positive", False):
            raise ValueError("lsq has no sign constraints, so positive=True is not supported")
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=("csc", "csr"),
            ensure_all_finite=False,  # the core checks X while it reads it
            multi_output=self._several_responses,
            y_numeric=True,
        )
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, np.float64)
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(y), sample_weight)
            if sample_weight.shape != (len(y),):
                raise ValueError(f"sample_weight has shape {sample_weight.shape}, not {(len(y),)}")
            if not sample_weight.any():
                raise ValueError("sample_weight is all zero; at least one weight must be non-zero")
        return (
            X,
            y,
            {"intercept": bool(self.fit_intercept), "weights": sample_weight, **_SAME_MODEL},
        )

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
        path = ridge_path(X, y, [0.0], **options)
        if not is_sparse(X):  # scikit-learn reports no rank or singular values for a sparse X
            self.rank_ = len(path.singular_values)
            self.singular_ = np.pad(path.singular_values, (0, min(X.shape) - self.rank_))
        coef = path.coefs.reshape(*y.shape[1:], X.shape[1])
        return self._store(X, coef, path.intercepts.reshape(y.shape[1:]))


class Ridge(_Exact, linear_model.Ridge):
    """Minimises RSS + alpha ‖w‖².

    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        alphas = np.ravel(self.alpha)
        Y = y.reshape(len(y), -1)
        if len(alphas) not in (1, Y.shape[1]):
            raise ValueError(f"alpha has {len(alphas)} values for {Y.shape[1]} targets")
        parts = np.split(Y, len(alphas), axis=1)
        fits = [ridge(X, part, alpha, **options) for part, alpha in zip(parts, alphas, strict=True)]
        self.n_iter_ = np.ones(Y.shape[1], np.int32)
        self.solver_ = "cholesky"
        return self._store_fits(X, y, fits)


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
            estimator = Ridge(fit_intercept=self.fit_intercept)
            search = GridSearchCV(estimator, {"alpha": alphas}, cv=self.cv, scoring=self.scoring)
            weights = {} if sample_weight is None else {"sample_weight": options["weights"]}
            best = search.fit(X, y, **weights, **params).best_estimator_
            self.alpha_ = best.alpha
            self.best_score_ = search.best_score_
            return self._store(X, best.coef_, best.intercept_)
        _refuse_routed(params)
        if len(y) == 1:
            raise ValueError("leave-one-out needs more than one sample")
        separately = self.alpha_per_target and y.ndim == 2 and y.shape[1] > 1
        found = [ridge_cv(X, part, alphas, **options) for part in (y.T if separately else [y])]
        # scikit-learn's score is minus the weighted sum of squared errors over the number of rows.
        mean_weight = 1.0 if sample_weight is None else options["weights"].mean()
        scores = np.array([-cv.mse.min() * mean_weight for cv in found])
        best = np.array([cv.lam_min for cv in found])
        self.alpha_ = best if separately else best[0]
        self.best_score_ = scores if separately else scores[0]
        return self._store_fits(X, y, [cv.fit for cv in found])


def _refuse_routed(params: dict[str, Any]) -> None:
    if params:
        raise ValueError(
            f"fit does not take {next(iter(params))!r}; pass the splits themselves as cv"
        )


def _tolerance(tol: float) -> float:
    return min(max(tol, 1e-13), 1e-7)


def _null_loss(result: Any) -> float:
    """RSS/(2W) of the intercept alone, which takes lsq's relative gap to scikit-learn's."""
    problem = result._training.problem
    return float(np.square(problem.y).sum() / (2 * problem.total_weight))


class _Net(_Exact):
    alpha: float
    l1_ratio: float
    n_iter_: Any
    dual_gap_: Any
    tol: float

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        options |= {"l1_ratio": self.l1_ratio, "tol": _tolerance(self.tol)}
        fits = [lasso(X, part, self.alpha, **options) for part in y.reshape(len(y), -1).T]
        gaps = np.array([fit.gap * _null_loss(fit) for fit in fits])
        self.n_iter_ = 1 if len(fits) == 1 else [1] * len(fits)
        self.dual_gap_ = gaps[0] if len(fits) == 1 else gaps
        return self._store_fits(X, y, fits)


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
        weights = options["weights"]
        labels = np.full(len(y), -1)
        for k, (_, test) in enumerate(splits):
            labels[test] = k
        partition = (labels >= 0).all() and (weights is None or weights.all())
        if partition and all(
            np.array_equal(np.sort(train), np.flatnonzero(labels != k))
            and len(train) + len(test) == len(y)
            for k, (train, test) in enumerate(splits)
        ):
            result = lasso_cv(X, y, folds=labels, **options)
            return result.path, np.transpose(cast(Floats, result.fold_mse))
        path = lasso_path(X, y, **options)
        weights = np.ones(len(y)) if weights is None else weights
        X = X.tocsr() if is_sparse(X) else X
        errors = []
        for train, test in splits:
            options.update(lams=path.lams, weights=weights[train])
            fitted = lasso_path(X[train], y[train], **options)
            errors.append(
                np.average(np.square(y[test, None] - fitted.predict(X[test])), 0, weights[test])
            )
        return path, np.transpose(errors)

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        X, y, options = self._read(X, y, sample_weight)
        _refuse_routed(params)
        splits = list(check_cv(self.cv).split(X, y))
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0))
        options |= {"tol": _tolerance(self.tol)}
        paths, errors = zip(
            *(self._search(X, y, splits, l1_ratio=r, **options) for r in ratios), strict=True
        )
        means = np.mean(errors, axis=2)
        best, k = np.unravel_index(np.argmin(means), means.shape)
        path = paths[best]
        automatic = np.ndim(self.alphas) == 0
        self.alpha_ = float(path.lams[k])
        self.mse_path_ = np.squeeze(errors)
        self.n_iter_ = 1
        self.alphas_ = np.array(
            [p.lams for p in paths] if automatic and len(paths) > 1 else path.lams
        )
        self.dual_gap_ = path.gaps[k] * _null_loss(path)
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
