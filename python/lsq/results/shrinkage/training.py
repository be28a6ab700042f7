"""What the results of ridge and the lasso keep of their training data."""

from __future__ import annotations

from typing import Any

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import FitData
from lsq.inputs.new_rows import read_new
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import Guard, Moments
from lsq.solvers.shrinkage.observations import Observations, Sample, deviances
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.roles import ColumnRoles


class Training:
    """The user's data, and the problem that the solvers saw. Paths and fits share one."""

    def __init__(
        self,
        data: FitData,
        roles: ColumnRoles,
        rows: Sample,
        problem: Problem,
        classes: tuple[Any, Any] | None = None,
    ) -> None:
        self.data = data
        self.roles = roles
        self.rows = rows
        self.problem = problem
        self.classes = classes
        self.family = None if problem.likelihood is None else problem.likelihood.family
        self._guard = None
        if isinstance(rows, Observations) and data.formula is None:  # X may be the user's memory
            moments = Moments(problem.columns.mean, problem.columns.sd, rows.weights)
            self._guard = Guard(rows.X, moments=moments)

    @property
    def several_responses(self) -> bool:
        return len(self.data.response_names) > 1

    def require_same_x(self) -> None:
        if self._guard is not None:
            self._guard.check()

    def require_same_problem(self) -> None:
        """For work that reads the problem's columns alone. An R factor needs X no more."""
        if not self.problem.is_reduced:
            self.require_same_x()

    def require_gaussian(self, what: str) -> None:
        if self.family is not None:
            raise ValueError(
                f'{what} is defined for least squares, not family="{self.family.name}"'
            )

    def title(self, model: str) -> str:
        if self.family is None:
            return model
        title = f"{model} ({self.family.name})"
        if self.classes is None or self.classes == (0, 1):
            return title
        return f"{title}, with {self.classes[1]!r} as the case"

    def null_deviances(self) -> Floats:
        """Of the unpenalised columns alone, for each response."""
        likelihood = self.problem.likelihood
        if likelihood is None:
            return np.asarray(np.square(self.problem.y).sum(axis=0))
        return np.array([likelihood.null_deviance])

    def deviance_explained(self, solved: LinearPredictor) -> Floats:
        """For each solution of a solver's predictor; 0 if the null model leaves nothing."""
        left = deviances(self.rows, solved)
        null = np.resize(self.null_deviances(), len(left))
        return 1 - np.divide(left, null, np.ones(len(left)), where=null > 0)

    def eta(self, solved: LinearPredictor) -> Floats:
        """For a solver's predictor, with one column per solution."""
        assert isinstance(self.rows, Observations)
        return self.rows.eta(solved)

    def residuals(self, solved: LinearPredictor) -> Floats | None:
        """For a solver's predictor; None if the rows were not kept."""
        rows = self.rows
        if not isinstance(rows, Observations):
            return None
        return solved.residuals(rows.Y, rows.X, rows.U.to_array())

    def predict(
        self, predictor: LinearPredictor, new: Data, covariates: Data, scale: str
    ) -> Floats:
        """One column per solution of a predictor on the user's columns."""
        one_of(scale, "scale", ("response", "link"))
        eta = read_new(self.data, new, covariates).predict(predictor, self.data)
        return eta if self.family is None or scale == "link" else self.family.mean(eta)
