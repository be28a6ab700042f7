"""`LogisticRegression` and `LogisticRegressionCV`, for two classes."""

# mypy: allow-subclassing-any

from __future__ import annotations

import numbers
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from lsq._types import Data, Floats, Ints
from lsq.matrix.sparse import is_sparse
from lsq.models.lasso import lasso_path
from lsq.models.ridge import ridge_path
from lsq.runtime.docstrings import documented
from lsq.sklearn.base import OPTIONS, Exact, tolerance


class _Logistic(Exact):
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
        if self.penalty == "elasticnet" and l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio')
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", l1_ratio or 0.0)

    def _solve(self, X: Any, y: Any, Cs: Any, l1_ratio: float, **options: Any) -> Floats:
        """One row per C: the coefficients, and then the intercept if there is one."""
        # liblinear penalises the intercept, as the coefficient of a constant column.
        as_column = self.fit_intercept and self.solver == "liblinear"
        if as_column:
            constant = np.full((len(y), 1), float(self.intercept_scaling))
            stack: Any = sparse.hstack if is_sparse(X) else np.hstack
            X = stack([X, constant])
            options["intercept"] = False
        options["family"] = "binomial"
        cases = y == self.classes_[1]
        lams = 1 / np.asarray(Cs, np.float64)
        if l1_ratio == 0:
            path: Any = ridge_path(X, cases, lams, **options)
            coefs = path.coefs
        else:
            options |= {"l1_ratio": l1_ratio, "tol": tolerance(self.tol)}
            path = lasso_path(X, cases, lams / options["weights"].sum(), **options)
            coefs = path.coefs.toarray()
        if as_column:
            return np.column_stack([coefs[:, :-1], coefs[:, -1] * self.intercept_scaling])
        return np.column_stack([coefs, path.intercepts]) if self.fit_intercept else np.array(coefs)

    def _store_params(self, X: Any, params: Floats) -> Self:
        params = params.astype(np.float32 if X.dtype.char == "f" else np.float64)
        self.coef_ = params[None, : X.shape[1]]
        self.intercept_ = params[-1:] if self.fit_intercept else np.zeros(1, params.dtype)
        return self


@documented(OPTIONS)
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

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the two classes of y, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            options["weights"] = self._read_classes(y, options["weights"])
            C = np.inf if self.penalty is None else self.C
            (params,) = self._solve(X, y, [C], self._ratio(self.l1_ratio), **options)
        self.n_iter_ = np.ones(1, np.int32)
        return self._store_params(X, params)


@documented(OPTIONS)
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

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, fit the two classes of y with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Metadata for the splitter and the scorer, under scikit-learn's metadata routing.
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            ratios = self._read_grid()
            routed = self._route(params, options["weights"])
            weights = self._read_classes(y, options.pop("weights"))
            rows = X.tocsr() if is_sparse(X) else X
            splits = list(check_cv(self.cv, y, classifier=True).split(X, y, **routed.split))

            def paths_on(train: Ints) -> list[Floats]:
                solve = partial(self._solve, rows[train], y[train], weights=weights[train])
                return [solve(self.Cs_, ratio, **options) for ratio in ratios]

            # Both are indexed by fold, l1_ratio and C.
            paths = np.array([paths_on(train) for train, _ in splits])
            scores = np.array(
                [
                    self._scores(path, rows, y, test, routed.score)
                    for path, (_, test) in zip(paths, splits, strict=True)
                ]
            )
            if self.refit:
                ratio, k = np.unravel_index(np.argmax(scores.sum(axis=0)), scores.shape[1:])
                (best,) = self._solve(
                    X, y, self.Cs_[[k]], ratios[ratio], weights=weights, **options
                )
            else:
                ratio, k = np.divmod(scores.reshape(len(splits), -1).argmax(axis=1), len(self.Cs_))
                best = paths[np.arange(len(splits)), ratio, k].mean(axis=0)
        self._store_search(paths, scores, float(self.Cs_[k].mean()), float(ratios[ratio].mean()))
        return self._store_params(X, best)

    def _read_grid(self) -> Floats:
        """Sets `Cs_` and `l1_ratios_`, and returns the ratios as numbers."""
        counted = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if counted else np.array(self.Cs, np.float64)
        if not (self.Cs_ > 0).all():
            raise ValueError(f"Cs must be above 0, not {self.Cs_.min()}")
        unset = self.l1_ratios is None or isinstance(self.l1_ratios, str)
        self.l1_ratios_ = np.array([None] if unset else self.l1_ratios)
        return np.array([self._ratio(ratio) for ratio in self.l1_ratios_])

    def _scores(
        self, paths: Floats, X: Any, y: Any, test: Ints, metadata: dict[str, Any]
    ) -> Floats:
        scorer = get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)
        metadata = {
            name: np.asarray(value)[test] if np.shape(value)[:1] == y.shape else value
            for name, value in metadata.items()
        }
        X = X[test]
        y = y[test]
        model = LogisticRegression(fit_intercept=self.fit_intercept)
        model.classes_ = self.classes_
        return np.apply_along_axis(
            lambda params: scorer(model._store_params(X, params), X, y, **metadata), -1, paths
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
