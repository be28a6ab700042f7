"""What the results of ridge and the lasso keep of their training data."""

from __future__ import annotations

from lsq._types import Data, Floats
from lsq.inputs.model_data import FitData
from lsq.inputs.new_rows import read_new
from lsq.linalg.predictor import LinearPredictor
from lsq.matrix.guard import Guard, Moments
from lsq.solvers.shrinkage.observations import Observations, Sample
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.roles import ColumnRoles


class Training:
    """The user's data, and the problem that the solvers saw. Paths and fits share one."""

    def __init__(self, data: FitData, roles: ColumnRoles, rows: Sample, problem: Problem) -> None:
        self.data = data
        self.roles = roles
        self.rows = rows
        self.problem = problem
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

    def residuals(self, solved: LinearPredictor) -> Floats | None:
        """For a solver's predictor; None if the rows were not kept."""
        rows = self.rows
        if not isinstance(rows, Observations):
            return None
        return solved.residuals(rows.Y, rows.X, rows.U.to_array())

    def predict(self, predictor: LinearPredictor, new: Data, covariates: Data) -> Floats:
        """One column per solution of a predictor on the user's columns."""
        return read_new(self.data, new, covariates).predict(predictor, self.data)
