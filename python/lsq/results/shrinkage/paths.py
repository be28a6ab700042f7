"""The results of `ridge_path` and `lasso_path`."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import non_negative
from lsq.inputs.model_data import Fitting
from lsq.linalg.predictor import LinearPredictor, used_columns
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described, derived
from lsq.results.docstrings import RESULT
from lsq.results.shrinkage.fits import LassoFit, RidgeFit, ShrunkFit, lasso_title
from lsq.results.shrinkage.training import Training
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.shrinkage.lasso import LassoSolutions, LassoSolver, lasso_edf
from lsq.solvers.shrinkage.ridge import solve_ridge
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.figures.canvas import AxesT

FitT = TypeVar("FitT", bound=ShrunkFit, covariant=True)


class Path(Described, Generic[FitT]):
    """Solutions at each of `lams`, in the order given. `coefs` has one row for each."""

    lams: Floats
    stop_reason: str | None = None  # why the path has fewer λ than were asked for
    _training: Training

    def __init__(self, training: Training, lams: Floats) -> None:
        self._set(_data=training.data, _training=training, lams=lams)

    @property
    @abstractmethod
    def _solved(self) -> LinearPredictor:
        """On the solver's columns: for each λ, every response."""

    @derived
    def _predictor(self) -> LinearPredictor:
        return self._training.roles.expand(self._solved)

    def _by_lam(self, rows: Floats) -> Floats:
        """Splits rows that cycle through several responses."""
        if not self._training.several_responses:
            return rows
        return rows.reshape(len(self.lams), len(self._data.response_names), *rows.shape[1:])

    @derived
    def intercepts(self) -> Floats:
        """One per λ."""
        return self._by_lam(self._predictor.intercepts())

    @derived
    def covariate_coefs(self) -> Floats:
        """One row per λ."""
        return self._by_lam(self._predictor.covariate_coefs)

    @derived
    def deviance_explained(self) -> Floats:
        """At each λ, 1 − deviance/null deviance. For least squares, the deviance is RSS."""
        self._training.require_same_x()
        return self._by_lam(self._training.deviance_explained(self._solved))

    @documented(RESULT)
    def predict(self, new: Data, *, covariates: Data = None, scale: str = "response") -> Floats:
        """One row per row of `new`, and one column per λ.

        Parameters
        ----------
        {new, covariates, scale}
        """
        predictions = self._training.predict(self._predictor, new, covariates, scale)
        return np.moveaxis(self._by_lam(predictions.T), -1, 0)

    @documented(MODEL, RESULT)
    def at(self, lam: float, *, progress: bool = True) -> FitT:
        """The fit at `lam`, solved exactly whether or not it is on the grid.

        Parameters
        ----------
        {lam, progress}
        """
        lam = non_negative(lam, "lam")
        with Fitting(self._data, progress):
            self._training.require_same_x()
            return self._fit_at(lam)

    @abstractmethod
    def _fit_at(self, lam: float) -> FitT: ...

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    def table(self) -> pd.DataFrame:
        """One row per λ."""
        return frame(self._columns())

    def summary(self) -> Summary:
        """A report of a dozen λ along the path."""
        shown = np.unique(np.linspace(0, len(self.lams) - 1, min(len(self.lams), 12)).round())
        cells = {
            name: [number(value) for value in values[shown.astype(int)]]
            for name, values in self._columns().items()
        }
        caption = f"{len(shown)} of {len(self.lams)} values of λ ({rows_note(self._data)}):"
        title = heading(self._training.title(f"{self._title()} path"), self._data)
        return Summary([title, Grid(caption, [], cells), self.stop_reason or ""])

    @documented(RESULT)
    def plot(self, *, ax: AxesT | None = None) -> AxesT:
        """Each coefficient, per standard deviation of its column, against λ.

        Parameters
        ----------
        {ax}
        """
        from lsq.report.figures.shrinkage import coefficient_paths

        if self._training.several_responses:
            raise ValueError("a path plot shows one response; fit that response alone")
        used, coefs = used_columns(self._solved.coefs)
        chosen = slice(None) if used is None else used
        per_sd = coefs * self._training.problem.rms[chosen, None]
        names = np.array(self.names, object)[self._training.roles.penalized[chosen]]
        return coefficient_paths(self.lams, per_sd, list(names), self._title(), ax)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.lams)} values of λ, {self.n_obs} rows>"


@documented(RESULT)
class RidgePath(Path[RidgeFit]):
    """Ridge at each of `lams`. With several responses, `coefs` is (lams × responses × p).

    Attributes
    ----------
    {lams}
    edf : ndarray
        The effective degrees of freedom at each λ.
    {stop_reason}

    Examples
    --------
    >>> import lsq
    >>> lsq.ridge_path("lpsa ~ .", lsq.datasets.prostate(), [0, 50]).edf.round(2)
    array([9.  , 5.39])
    """

    edf: Floats
    _svd: RidgeSvd
    _known: LinearPredictor | None

    def __init__(
        self, training: Training, lams: Floats, svd: RidgeSvd, solved: LinearPredictor | None
    ) -> None:
        """Without `solved`, the pass over X for the coefficients waits until they are wanted."""
        super().__init__(training, lams)
        self._set(_svd=svd, _known=solved, edf=svd.edf(lams * svd.problem.l2_per_lam))

    @derived
    def _solved(self) -> LinearPredictor:
        if self._known is not None:
            return self._known
        self._training.require_same_problem()
        return self._svd.predictor(self.lams)

    @derived
    def coefs(self) -> Floats:
        """One row per λ, on the scale of X."""
        return self._by_lam(self._predictor.coefs)

    @property
    def singular_values(self) -> Floats:
        """Those of the penalised columns, as centred and scaled, that are not only rounding."""
        self._training.require_gaussian("singular_values")
        return self._svd.values.copy()

    def _fit_at(self, lam: float) -> RidgeFit:
        problem = self._training.problem
        solution = solve_ridge(problem, lam * problem.l2_per_lam, self._svd)
        return RidgeFit(self._training, lam, solution)

    def _title(self) -> str:
        return "Ridge"

    def _columns(self) -> dict[str, Any]:
        return {"lam": self.lams, "edf": self.edf}


@documented(RESULT)
class LassoPath(Path[LassoFit]):
    """The lasso at each of `lams`. `coefs` is a SciPy sparse array, with a row for each.

    Attributes
    ----------
    {lams}
    gaps : ndarray
        Each solution's duality gap, over the null model's criterion.
    {stop_reason}

    Examples
    --------
    >>> import lsq
    >>> path = lsq.lasso_path("lpsa ~ .", lsq.datasets.prostate())
    >>> path.coefs.shape, path.at(40).selected
    ((100, 8), ['lcavol', 'lweight', 'svi'])
    """

    gaps: Floats
    _known: LinearPredictor
    _tol: float

    def __init__(
        self,
        training: Training,
        lams: Floats,
        found: LassoSolutions,
        tol: float,
        stop_reason: str | None,
    ) -> None:
        super().__init__(training, lams)
        self._set(_known=found.predictor(training.problem), gaps=found.gaps)
        self._set(_tol=tol, stop_reason=stop_reason)

    @property
    def _solved(self) -> LinearPredictor:
        return self._known

    @property
    def coefs(self) -> Any:
        """One row per λ, on the scale of X."""
        return self._predictor.coefs.copy()

    @derived
    def n_nonzero(self) -> Ints:
        """The size of the support at each λ."""
        return np.asarray(np.diff(self._predictor.coefs.indptr), np.int64)

    @derived
    def edf(self) -> Floats:
        """At each λ, the trace of the hat matrix on the support, intercept included."""
        problem = self._training.problem
        if problem.l2_per_lam > 0:
            self._training.require_same_problem()
        coefs = self._known.coefs
        supports = np.split(coefs.indices.astype(np.int64), coefs.indptr[1:-1])

        def trace(k: int) -> float:
            solved = self._known.take(np.array([k]))
            return lasso_edf(
                problem, supports[k], self.lams[k], lambda: self._training.eta(solved)[:, 0]
            )

        return np.array([trace(k) for k in range(len(self.lams))])

    def _fit_at(self, lam: float) -> LassoFit:
        on_grid = np.flatnonzero(self.lams == lam)[:1]
        if on_grid.size == 0:
            return fit_lasso(self._training, lam, self._tol)
        return LassoFit(
            self._training, lam, self._known.take(on_grid), float(self.gaps[on_grid[0]])
        )

    def _title(self) -> str:
        return lasso_title(self._training.problem.penalty)

    def _columns(self) -> dict[str, Any]:
        return {"lam": self.lams, "nonzero": self.n_nonzero, "gap": self.gaps}


def fit_lasso(training: Training, lam: float, tol: float) -> LassoFit:
    (found,) = LassoSolver([training.problem]).solve(np.array([lam]), tol)
    return LassoFit(training, lam, found.predictor(training.problem), float(found.gaps[0]))
