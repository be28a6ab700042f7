"""The results of ridge for a binomial or Poisson response, which no one factorisation describes."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq._types import Floats
from lsq.linalg.predictor import LinearPredictor
from lsq.results.base import derived
from lsq.results.shrinkage.fits import RidgeFit, ShrunkFit
from lsq.results.shrinkage.paths import Path, RidgePath
from lsq.results.shrinkage.training import Training
from lsq.solvers.shrinkage.reweighted_ridge import ReweightedRidge
from lsq.solvers.shrinkage.ridge import ridge_edf, solve_ridge


class ReweightedRidgeFit(RidgeFit):
    """A ridge fit of a binomial or Poisson response."""

    def __init__(self, training: Training, lam: float, solved: LinearPredictor) -> None:
        ShrunkFit.__init__(self, training, solved, lam, None)

    def _trace(self) -> float:
        self._training.require_same_x()
        return _edf(self._training, self._eta, self.lam)


class ReweightedRidgePath(RidgePath):
    """A ridge path of a binomial or Poisson response."""

    def __init__(self, training: Training, lams: Floats, solver: ReweightedRidge) -> None:
        Path.__init__(self, training, lams)
        solved = solver.predictor(lams)
        self._set(_known=solved, deviance_explained=training.deviance_explained(solved))

    @derived
    def edf(self) -> Floats:
        """The trace of the hat matrix at each fit's weights, which costs a factorisation each."""
        self._training.require_same_x()
        etas = self._training.eta(self._solved).T
        return np.array([_edf(self._training, *pair) for pair in zip(etas, self.lams, strict=True)])

    def _fit_at(self, lam: float) -> RidgeFit:
        on_grid = np.flatnonzero(self.lams == lam)[:1]
        if on_grid.size == 0:
            return fit_reweighted_ridge(self._training, lam)
        return ReweightedRidgeFit(self._training, lam, self._solved.take(on_grid))

    def _columns(self) -> dict[str, Any]:
        return {"lam": self.lams, "explained": self.deviance_explained}


def fit_reweighted_ridge(training: Training, lam: float) -> RidgeFit:
    solved = ReweightedRidge(training.problem).predictor(np.array([lam]))
    return ReweightedRidgeFit(training, lam, solved)


def _edf(training: Training, eta: Floats, lam: float) -> float:
    problem = training.problem.reweighted(eta)
    l2 = lam * problem.l2_per_lam
    return ridge_edf(problem, l2, solve_ridge(problem, l2))
