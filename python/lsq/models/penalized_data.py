"""From the arguments of ridge and the lasso to the problems that their solvers take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Data, Floats, Ints, Missing
from lsq.inputs.checks import flag, one_of
from lsq.inputs.families import read_family
from lsq.inputs.family_data import read_family_model
from lsq.inputs.folds import FoldRule, assign_folds
from lsq.inputs.model_data import FitData, ReducedData, covariate_storage
from lsq.inputs.read import read_model_or_stream
from lsq.inputs.schema import by_name
from lsq.linalg.r_factor import RFactor
from lsq.matrix.storage import DenseStorage
from lsq.results.shrinkage.training import Training
from lsq.solvers.glm.families import FAMILIES, Family
from lsq.solvers.shrinkage.folds import Folds, ReducedFolds, split_rows
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.penalty import Penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.roles import ColumnRoles

# A solver's rule for whether rows are first reduced to an R factor, and up to what condition.
ReductionLimit = Callable[[Observations], float | None]


class Options(NamedTuple):
    """The arguments that every such model has."""

    intercept: bool
    weights: Data
    missing: Missing
    standardize: bool
    penalty_factor: Data
    covariates: Data
    family: str | None
    convention: str = "rss"
    positive: bool = False


class Split(NamedTuple):
    training: Training  # on all rows
    folds: Folds
    labels: Ints | None  # each row's fold, if the rows were kept

    @property
    def method(self) -> str:
        return f"{self.folds.count}-fold cross-validation"


@dataclass
class PenalizedData:
    data: FitData
    roles: ColumnRoles
    penalty: Penalty
    family: Family | None
    classes: tuple[Any, Any] | None

    @classmethod
    def read(
        cls,
        X: Data,
        y: Data,
        options: Options,
        l1_ratio: float | None = None,
        *,
        fold_rule: FoldRule | None = None,
        several: bool = False,
        any_family: bool = False,
    ) -> PenalizedData:
        """For ridge, unless there is an `l1_ratio`."""
        convention = options.convention
        one_of(convention, "convention", ("rss", "glmnet", "sklearn"))
        standardize = flag(options.standardize, "standardize")
        positive = flag(options.positive, "positive")
        name = read_family(options.family, ("gaussian", *FAMILIES) if any_family else ("gaussian",))
        family = FAMILIES.get(name or "gaussian")
        shared = {
            "intercept": options.intercept,
            "weights": options.weights,
            "missing": options.missing,
            "covariates": options.covariates,
        }
        data: FitData
        classes = None
        if family is None:
            data = read_model_or_stream(
                X, y, family=name, fold_rule=fold_rule, several=several, **shared
            )
        else:
            found = read_family_model(X, y, family.name, **shared)
            data = found.data
            classes = found.classes
        if convention == "glmnet" and len(data.response_names) > 1:
            raise ValueError(
                'convention="glmnet" scales λ by the spread of y, so it takes one response'
            )
        factors = _read_factors(options.penalty_factor, data, convention)
        roles = ColumnRoles.of(factors)
        if positive and roles.free.size:
            free = data.schema.names()[roles.free[0]]
            raise ValueError(
                f"penalty_factor is 0 for {free!r}, and positive=True can bound only a penalised "
                "column; give it a small factor to keep it at 0 or more, or move it to covariates, "
                "which may take either sign"
            )
        penalty = Penalty(
            l1_ratio, convention, standardize, data.intercept, factors[roles.penalized], positive
        )
        return cls(data, roles, penalty, family, classes)

    @cached_property
    def observations(self) -> Observations:
        data = self.data.in_memory()
        X = data.X
        unpenalized = [covariate_storage(data.covariates, X.shape[0])]
        if not self.roles.all_penalized:
            if X.non_finite_rows().size:  # no solver will read the columns that are left out
                raise _core.NonFinite
            free = X.take_columns(self.roles.free)
            unpenalized.append(DenseStorage(free.to_array(), free.precision))
            X = X.take_columns(self.roles.penalized)
        U = DenseStorage(
            np.hstack([part.array for part in unpenalized]),
            np.concatenate([part.column_precisions for part in unpenalized]),
        )
        if self.family is not None:
            return Observations(X, U, data.y[:, None], data.weights, self.family, data.offset)
        return Observations(X, U, data.target.reshape(X.shape[0], -1), data.weights)

    def _in_solver_order(self, factor: RFactor) -> RFactor:
        """From the factor of [1 X y] to that of the ones, the free columns, the others and y."""
        roles = self.roles
        return factor.take_columns(np.r_[0, 1 + roles.free, 1 + roles.penalized, -1])

    def training(self, limit: ReductionLimit) -> Training:
        if isinstance(self.data, ReducedData):
            factor = self._in_solver_order(self.data.factor)
            return Training(self.data, self.roles, factor, Problem.of(factor, self.penalty))
        rows = self.observations
        problem = Problem.of(rows.reduced(None if self.family else limit(rows)), self.penalty)
        return Training(self.data, self.roles, rows, problem, self.classes)

    def split(self, rule: FoldRule, limit: ReductionLimit) -> Split:
        if isinstance(self.data, ReducedData):
            parts = [self._in_solver_order(part) for part in self.data.folds]
            return Split(self.training(limit), ReducedFolds(parts, self.penalty), None)
        labels = assign_folds(
            self.data.in_memory(), rule, self.family.name if self.family else None
        )
        rows = self.observations
        folds = split_rows(rows, labels, self.penalty, None if self.family else limit(rows))
        problem = Problem.of(folds.all_rows(), self.penalty)
        return Split(Training(self.data, self.roles, rows, problem, self.classes), folds, labels)


def _read_factors(penalty_factor: Data, data: FitData, convention: str) -> Floats:
    if penalty_factor is None:
        return np.ones(data.n_columns)
    factors = by_name(penalty_factor, data.schema.names(), "penalty_factor", default=1.0)
    if not (factors >= 0).all():
        j = int(np.argmin(factors >= 0))
        raise ValueError(f"penalty_factor is {factors[j]} at position {j}; it must be 0 or more")
    if convention == "glmnet":  # its factors sum to p, with an excluded column counted as 1
        factors *= len(factors) / (np.where(np.isinf(factors), 1, factors).sum() or len(factors))
    return factors
