"""scikit-learn's linear estimators on lsq's solvers: change the import, and nothing else.

Each class inherits scikit-learn's parameters, defaults and prediction, and replaces `fit`. The
solutions are exact, so options that only steer an iteration (`solver`, `max_iter`, `selection`,
`precompute`, `warm_start`, a looser `tol`) change nothing. Nor does the `tol` of
`LinearRegression`, whose rank does not depend on the units of the columns. Options that would
change the answer and that lsq lacks raise `ValueError`. The classifiers take two classes.
"""

from __future__ import annotations

import numbers
import re
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from lsq._types import Data, Floats
from lsq.matrix.sparse import is_sparse
from lsq.models.lasso import lasso, lasso_cv, lasso_path
from lsq.models.ridge import ridge, ridge_cv, ridge_path
from lsq.runtime.docstrings import documented

_NEEDED = "lsq.sklearn needs scikit-learn 1.9 or later: pip install --upgrade scikit-learn"
try:
    import sklearn
    from sklearn import linear_model
    from sklearn.base import is_regressor
    from sklearn.metrics import get_scorer
    from sklearn.model_selection import GridSearchCV, check_cv
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError(_NEEDED) from error
if tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) < (1, 9):
    raise ImportError(f"{_NEEDED} (this is {sklearn.__version__})")

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
]

_SAME_MODEL: dict[str, Any] = {"standardize": False, "convention": "sklearn", "progress": False}

_OPTIONS = """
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
    Only False is supported.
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
            y_numeric=is_regressor(self),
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


@documented(_OPTIONS)
class LinearRegression(_Exact, linear_model.LinearRegression):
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

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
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


@documented(_OPTIONS)
class Ridge(_Exact, linear_model.Ridge):
    """Minimises RSS + alpha ‖w‖².

    Parameters
    ----------
    alpha : float or array
        The penalty's weight, or one for each target.
    {fit_intercept, positive}
    copy_X, max_iter, tol, solver, random_state
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(9)
    array([1.])
    """

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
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


@documented(_OPTIONS)
class RidgeCV(_Exact, linear_model.RidgeCV):
    """Ridge with alpha chosen by exact leave-one-out, or by a grid search if `cv` is given.

    Parameters
    ----------
    alphas : array
        The values to try.
    {fit_intercept}
    scoring : str or callable, optional
        The score of the grid search. It needs `cv`.
    cv : int, splitter or iterable of splits, optional
        The folds. The default is leave-one-out.
    store_cv_results : bool
        Only False is supported.
    alpha_per_target : bool
        Choose an alpha for each target. It needs `cv=None`.
    gcv_mode
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> float(RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_)
    0.1
    """

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose alpha, fit all rows with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Passed to the grid search's `fit`, such as `groups`. Without `cv` they are refused.
        """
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

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        check_input : bool
            Accepted, with no effect: the input is always checked.
        """
        X, y, options = self._read(X, y, sample_weight)
        options |= {"l1_ratio": self.l1_ratio, "tol": _tolerance(self.tol)}
        fits = [lasso(X, part, self.alpha, **options) for part in y.reshape(len(y), -1).T]
        gaps = np.array([fit.gap * _null_loss(fit) for fit in fits])
        self.n_iter_ = 1 if len(fits) == 1 else [1] * len(fits)
        self.dual_gap_ = gaps[0] if len(fits) == 1 else gaps
        return self._store_fits(X, y, fits)


@documented(_OPTIONS)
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


@documented(_OPTIONS)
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

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, fit all rows with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Refused. For grouped folds, pass the splits themselves as `cv`.
        """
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


@documented(_OPTIONS)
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


@documented(_OPTIONS)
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


class _Logistic(_Exact):
    class_weight: Any
    intercept_scaling: float
    penalty: str | None
    solver: str
    tol: float
    _several_responses = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read_classes(self, y: Any, sample_weight: Floats | None) -> Floats:
        """Sets `classes_`, and returns each row's weight times that of its class."""
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes; "
                "wrap the estimator in OneVsRestClassifier"
            )
        if np.count_nonzero(np.bincount(codes, sample_weight)) < 2:
            raise ValueError("y has only one class among the samples with weight, and needs two")
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, sample_weight=sample_weight
        )
        return np.asarray(by_class[codes] * (1.0 if sample_weight is None else sample_weight))

    def _ratio(self, l1_ratio: float | None) -> float:
        """The older `penalty` overrules `l1_ratio`."""
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", l1_ratio or 0.0)

    def _solve(self, X: Any, y: Any, weights: Floats, Cs: Any, l1_ratio: float) -> Floats:
        """One row per C: the coefficients, and then the intercept if there is one."""
        # liblinear penalises the intercept, as the coefficient of a constant column.
        as_column = self.fit_intercept and self.solver == "liblinear"
        if as_column:
            constant = np.full((len(y), 1), float(self.intercept_scaling))
            stack: Any = sparse.hstack if is_sparse(X) else np.hstack
            X = stack([X, constant])
        options = {**_SAME_MODEL, "family": "binomial", "weights": weights}
        options["intercept"] = self.fit_intercept and not as_column
        cases = y == self.classes_[1]
        lams = 1 / np.asarray(Cs, np.float64)
        if l1_ratio == 0:
            path: Any = ridge_path(X, cases, lams, **options)
            coefs = path.coefs
        else:
            options |= {"l1_ratio": l1_ratio, "tol": _tolerance(self.tol)}
            path = lasso_path(X, cases, lams / weights.sum(), **options)
            coefs = path.coefs.toarray()
        if as_column:
            return np.column_stack([coefs[:, :-1], coefs[:, -1] * self.intercept_scaling])
        return np.column_stack([coefs, path.intercepts]) if self.fit_intercept else np.array(coefs)

    def _store_params(self, X: Any, params: Floats) -> Self:
        params = params.astype(np.float32 if X.dtype.char == "f" else np.float64)
        self.coef_ = params[None, : X.shape[1]]
        self.intercept_ = params[-1:] if self.fit_intercept else np.zeros(1, params.dtype)
        return self


@documented(_OPTIONS)
class LogisticRegression(_Logistic, linear_model.LogisticRegression):
    """Minimises C · log loss + l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2, for two classes.

    Every `solver` takes every `l1_ratio`. With no penalty, separable classes raise an error.

    Parameters
    ----------
    C : float
        The inverse of the penalty's weight. Infinity, or `penalty=None`, is no penalty.
    {l1_ratio, penalty, tol, fit_intercept, class_weight, solver, intercept_scaling}
    dual, random_state, max_iter, verbose, warm_start, n_jobs
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> LogisticRegression().fit([[1], [2], [3], [4]], [0, 0, 1, 1]).coef_.round(3)
    array([[0.958]])
    """

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the two classes of y, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
        X, y, options = self._read(X, y, sample_weight)
        weights = self._read_classes(y, options["weights"])
        C = np.inf if self.penalty is None else self.C
        self.n_iter_ = np.ones(1, np.int32)
        return self._store_params(X, self._solve(X, y, weights, [C], self._ratio(self.l1_ratio))[0])


@documented(_OPTIONS)
class LogisticRegressionCV(_Logistic, linear_model.LogisticRegressionCV):
    """`LogisticRegression` with C, and l1_ratio among those given, chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array
        The values of C to try, or how many to space evenly in log C from 1e-4 to 1e4.
    l1_ratios : array, optional
        The shares of the penalty on ‖w‖₁ to try. The default is 0.
    scoring : str or callable, optional
        The score to maximise. The default is accuracy.
    refit : bool
        Fit all rows at the best setting. With False, average the folds' best fits.
    use_legacy_attributes : bool
        Lay out `C_`, `scores_` and `coefs_paths_` in scikit-learn's older way.
    {cv, penalty, tol, fit_intercept, class_weight, solver, intercept_scaling}
    dual, max_iter, n_jobs, verbose, random_state
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> LogisticRegressionCV(cv=2).fit([[1], [2], [3], [4]], [0, 0, 1, 1]).Cs_.shape
    (10,)
    """

    @documented(_OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, fit the two classes of y with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Refused. For grouped folds, pass the splits themselves as `cv`.
        """
        X, y, options = self._read(X, y, sample_weight)
        _refuse_routed(params)
        sample_weight = options["weights"]
        weights = self._read_classes(y, sample_weight)
        counted = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if counted else np.array(self.Cs, np.float64)
        if not (self.Cs_ > 0).all():
            raise ValueError(f"Cs must be above 0, not {self.Cs_.min()}")
        unset = self.l1_ratios is None or isinstance(self.l1_ratios, str)
        self.l1_ratios_ = np.array([None] if unset else self.l1_ratios)
        ratios = np.array([self._ratio(ratio) for ratio in self.l1_ratios_])
        rows = X.tocsr() if is_sparse(X) else X
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y))
        # Both are indexed by fold, l1_ratio and C.
        paths = np.array(
            [
                [self._solve(rows[train], y[train], weights[train], self.Cs_, r) for r in ratios]
                for train, _ in splits
            ]
        )
        scores = np.array(
            [
                self._scores(
                    path,
                    rows[test],
                    y[test],
                    None if sample_weight is None else sample_weight[test],
                )
                for path, (_, test) in zip(paths, splits, strict=True)
            ]
        )
        if self.refit:
            ratio, k = np.unravel_index(np.argmax(scores.sum(axis=0)), scores.shape[1:])
            best = self._solve(X, y, weights, self.Cs_[[k]], ratios[ratio])[0]
        else:
            ratio, k = np.divmod(scores.reshape(len(splits), -1).argmax(axis=1), len(self.Cs_))
            best = paths[np.arange(len(splits)), ratio, k].mean(axis=0)
        self._store_search(paths, scores, float(self.Cs_[k].mean()), float(ratios[ratio].mean()))
        return self._store_params(X, best)

    def _scores(self, paths: Floats, X: Any, y: Any, sample_weight: Floats | None) -> Floats:
        scorer = get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        model = LogisticRegression(fit_intercept=self.fit_intercept)
        model.classes_ = self.classes_
        return np.apply_along_axis(
            lambda params: scorer(model._store_params(X, params), X, y, **weights), -1, paths
        )

    def _store_search(self, paths: Floats, scores: Floats, C: float, l1_ratio: float) -> None:
        """In either of scikit-learn's layouts."""
        if not self.use_legacy_attributes:
            self.C_: Any = C
            self.l1_ratio_: Any = l1_ratio
            self.coefs_paths_: Any = paths[:, :, :, None]
            self.scores_: Any = scores
            self.n_iter_ = np.ones(scores.shape, np.int32)
            return
        unset = self.l1_ratios_[0] is None
        paths, scores = (v[:, 0] if unset else v.swapaxes(1, 2) for v in (paths, scores))
        self.C_ = np.array([C])
        self.l1_ratio_ = np.array([None if unset and self.refit else l1_ratio])
        self.coefs_paths_ = {self.classes_[1]: paths}
        self.scores_ = {self.classes_[1]: scores}
        self.n_iter_ = np.ones((1, *scores.shape), np.int32)
