"""`Lasso`, `ElasticNet` and their cross-validated forms."""

# mypy: allow-subclassing-any

from __future__ import annotations

import numbers
from typing import Any, Self, cast

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv

from lsq._types import Data, Floats
from lsq.matrix.sparse import is_sparse
from lsq.models.lasso import lasso, lasso_cv, lasso_path
from lsq.runtime.docstrings import documented
from lsq.sklearn.base import OPTIONS, Exact, read_alphas, tolerance


def _null_loss(result: Any) -> float:
    """RSS/(2W) of the intercept alone, which takes lsq's relative gap to scikit-learn's."""
    problem = result._training.problem
    return float(np.square(problem.y).sum() / (2 * problem.total_weight))


class _Net(Exact):
    alpha: float
    l1_ratio: float
    n_iter_: Any
    dual_gap_: Any
    positive: bool
    tol: float

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        check_input : bool
            Accepted, with no effect: the input is always checked.
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            options |= {
                "l1_ratio": self.l1_ratio,
                "tol": tolerance(self.tol),
                "positive": self.positive,
            }
            fits = [lasso(X, part, self.alpha, **options) for part in y.reshape(len(y), -1).T]
        gaps = np.array([fit.gap * _null_loss(fit) for fit in fits])
        self.n_iter_ = 1 if len(fits) == 1 else [1] * len(fits)
        self.dual_gap_ = gaps[0] if len(fits) == 1 else gaps
        return self._store_fits(X, y, fits)


@documented(OPTIONS)
class ElasticNet(_Net, linear_model.ElasticNet):
    """Minimises RSS/(2n) + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2).

    Parameters
    ----------
    {alpha, l1_ratio, fit_intercept, tol, positive}
    precompute, max_iter, copy_X, warm_start, random_state, selection
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> ElasticNet(alpha=2 / 3).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """


@documented(OPTIONS)
class Lasso(_Net, linear_model.Lasso):
    """Minimises RSS/(2n) + alpha ‖w‖₁.

    Parameters
    ----------
    {alpha, fit_intercept, tol, positive}
    precompute, max_iter, copy_X, warm_start, random_state, selection
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> Lasso(alpha=2 / 3).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """


class _NetCV(Exact):
    alphas: Any
    cv: Any
    eps: float
    positive: bool
    tol: float
    _several_responses = False

    def _grid(self, X: Any, y: Any, options: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(self.alphas, numbers.Integral):
            return {"lams": np.sort(read_alphas(self.alphas))[::-1]}
        if options["l1_ratio"] == 0:
            raise ValueError("with l1_ratio=0 there is no automatic grid; give alphas")
        if self.eps < 1:
            return {"n_lams": self.alphas, "min_ratio": self.eps}
        largest = lasso_path(X, y, n_lams=1, **options).lams[0]
        return {"lams": largest * np.geomspace(1, self.eps, int(self.alphas))}

    def _search(self, X: Any, y: Any, splits: list[Any], **options: Any) -> tuple[Any, Floats]:
        """The full data's path, and the error of each split along it."""
        options |= self._grid(X, y, options)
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

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, fit all rows with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Metadata for the splitter, such as `groups`, under scikit-learn's metadata routing.
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            routed = self._route(params, options["weights"])
            splits = list(check_cv(self.cv).split(X, y, **routed.split))
            ratios = np.ravel(getattr(self, "l1_ratio", 1.0))
            options |= {"tol": tolerance(self.tol), "positive": self.positive}
            found = [self._search(X, y, splits, l1_ratio=ratio, **options) for ratio in ratios]
        paths, errors = zip(*found, strict=True)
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


@documented(OPTIONS)
class ElasticNetCV(_NetCV, linear_model.ElasticNetCV):
    """`ElasticNet` with alpha, and l1_ratio among those given, chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list of float
        The shares of the penalty on ‖w‖₁ to try.
    {eps, alphas, fit_intercept, tol, cv, positive}
    precompute, max_iter, copy_X, verbose, n_jobs, random_state, selection
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> ElasticNetCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).mse_path_.shape
    (100, 2)
    """


@documented(OPTIONS)
class LassoCV(_NetCV, linear_model.LassoCV):
    """`Lasso` with alpha chosen by cross-validation.

    Parameters
    ----------
    {eps, alphas, fit_intercept, tol, cv, positive}
    precompute, max_iter, copy_X, verbose, n_jobs, random_state, selection
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> LassoCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(2)
    array([2.])
    """
