"""`Ridge` and `RidgeCV`."""

# mypy: allow-subclassing-any

from __future__ import annotations

from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from lsq._types import Data, Floats
from lsq.models.lasso import lasso
from lsq.models.ridge import ridge, ridge_cv, ridge_path
from lsq.results.shrinkage.fits import RidgeFit
from lsq.runtime.docstrings import documented
from lsq.sklearn.base import OPTIONS, Exact, is_routing, read_alphas, tolerance
from lsq.solvers.shrinkage.leave_out import leave_one_out_residuals
from lsq.solvers.shrinkage.observations import Observations


@documented(OPTIONS)
class Ridge(Exact, linear_model.Ridge):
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

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each target, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            alphas = np.ravel(self.alpha)
            Y = y.reshape(len(y), -1)
            if len(alphas) not in (1, Y.shape[1]):
                raise ValueError(f"alpha has {len(alphas)} values for {Y.shape[1]} targets")
            solve: Any = ridge
            if self.positive:
                solve = partial(lasso, l1_ratio=0.0, positive=True, tol=tolerance(0))
                options["convention"] = "rss"  # scikit-learn's Ridge does not divide by the rows
                alphas = np.broadcast_to(alphas, Y.shape[1])
            parts = zip(np.split(Y, len(alphas), axis=1), alphas, strict=True)
            fits = [solve(X, part, alpha, **options) for part, alpha in parts]
        self.n_iter_ = np.ones(Y.shape[1], np.int32)
        self.solver_ = "cholesky" if self.solver == "auto" else self.solver
        return self._store_fits(X, y, fits)


@documented(OPTIONS)
class RidgeCV(Exact, linear_model.RidgeCV):
    """Ridge with alpha chosen by exact leave-one-out, or by a grid search if `cv` is given.

    Parameters
    ----------
    alphas : array
        The values to try.
    {fit_intercept}
    scoring : str or callable, optional
        The score to maximise. The default is minus the mean squared error, or R² with `cv`.
    cv : int, splitter or iterable of splits, optional
        The folds. The default is leave-one-out.
    store_cv_results : bool
        Keep each row's squared error, or with `scoring` its prediction. It needs `cv=None`.
    alpha_per_target : bool
        Choose an alpha for each target. It needs `cv=None`.
    gcv_mode
        Accepted, with no effect on the fit.

    Examples
    --------
    >>> float(RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_)
    0.1
    """

    @documented(OPTIONS)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose alpha, fit all rows with it, and return the estimator.

        Parameters
        ----------
        {X, y, sample_weight}
        **params
            Metadata for the splitter and the scorer, such as `groups`.
        """
        with self._reading(X, y, sample_weight) as (X, y, options):
            alphas = read_alphas(self.alphas)
            if self.cv is not None:
                return self._by_grid_search(X, y, alphas, options["weights"], params)
            for_scorer = self._route(params, options["weights"]).score
            if len(y) == 1:
                raise ValueError("leave-one-out needs more than one sample")
            separately = self.alpha_per_target and y.ndim == 2 and y.shape[1] > 1
            found = [
                self._by_leaving_out(X, part, alphas, options, for_scorer)
                for part in (y.T if separately else [y])
            ]
        fits, scores, results = zip(*found, strict=True)
        self.alpha_ = np.array([fit.lam for fit in fits]) if separately else fits[0].lam
        self.best_score_ = np.array(scores) if separately else scores[0]
        if self.store_cv_results:
            self.cv_results_ = np.hstack(results).reshape(*y.shape, len(alphas))
        return self._store_fits(X, y, list(fits))

    def _by_grid_search(
        self, X: Any, y: Any, alphas: Floats, weights: Floats | None, params: dict[str, Any]
    ) -> Self:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible; leave cv out")
        estimator = Ridge(fit_intercept=self.fit_intercept)
        if is_routing():
            estimator.set_fit_request(sample_weight=True)
        if weights is not None:
            params = params | {"sample_weight": weights}
        search = GridSearchCV(estimator, {"alpha": alphas}, cv=self.cv, scoring=self.scoring)
        best = search.fit(X, y, **params).best_estimator_
        self.alpha_ = best.alpha
        self.best_score_ = search.best_score_
        return self._store(X, best.coef_, best.intercept_)

    def _by_leaving_out(
        self, X: Any, y: Any, alphas: Floats, options: dict[str, Any], for_scorer: dict[str, Any]
    ) -> tuple[RidgeFit, float, Floats | None]:
        """The best fit, its score, and `cv_results_` as rows × targets × alphas if it is needed."""
        weights = np.ones(len(y)) if options["weights"] is None else options["weights"]
        if self.scoring is None and not self.store_cv_results:
            cv = ridge_cv(X, y, alphas, **options)
            return cv.fit, -cv.mse.min() * weights.mean(), None
        path = ridge_path(X, y, alphas, **options)
        Y = y.reshape(len(y), -1)
        # A row of no weight is left out of every fit already.
        predictions = path.predict(X).reshape(len(y), len(alphas), -1).swapaxes(1, 2).copy()
        rows = cast(Observations, path._training.rows)
        residuals = leave_one_out_residuals(path._svd, rows, alphas)
        predictions[weights > 0] = Y[weights > 0, :, None] - residuals
        if self.scoring is None:
            results = np.square(Y[:, :, None] - predictions) * weights[:, None, None]
            scores = -results.mean(axis=(0, 1))
        else:
            results = predictions
            scorer = get_scorer(self.scoring)
            by_alpha = np.moveaxis(predictions.reshape(*y.shape, -1), -1, 0)
            scores = np.array([scorer(_Identity(), values, y, **for_scorer) for values in by_alpha])
        best = np.argmax(scores)
        return path.at(alphas[best], progress=False), scores[best], results


class _Identity(RegressorMixin, BaseEstimator):
    """Lets a scorer score predictions that have been made already."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions
