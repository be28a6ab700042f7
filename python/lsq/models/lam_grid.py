"""The λ that ridge and the lasso are solved at, and cross-validation's search among them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import fraction, non_negative, whole_number
from lsq.matrix.arrays import numeric_array
from lsq.results.shrinkage.cross_validation import CrossValidation, PathT
from lsq.solvers.shrinkage.folds import HeldOutErrors
from lsq.solvers.shrinkage.lasso import LassoSolver
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.reweighted_ridge import ReweightedRidge, ridge_solver
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# The lasso's grid ends at these shares of λmax, as glmnet's does.
_TALL_RATIO = 1e-4
_WIDE_RATIO = 1e-2
# Each extension takes the automatic grid this much lower.
_EXTENSION = 1e-2
_MOST_EXTENSIONS = 3


class LamGrid(NamedTuple):
    """The λ that the user gave, or how to choose them."""

    given: Floats | None
    n_lams: int
    min_ratio: float | None

    @property
    def may_extend(self) -> bool:
        return self.given is None and self.min_ratio is None and self.n_lams > 1

    def for_ridge(self, solver: RidgeSvd | ReweightedRidge) -> Floats:
        if self.given is not None:
            return self.given
        svd = solver if isinstance(solver, RidgeSvd) else solver.svd
        if not solver.problem.varies.any() or (svd and len(svd.values) == 0):
            return self._down_from(1.0, _TALL_RATIO)
        largest, smallest = solver.lam_range()
        return self._down_from(largest / solver.problem.l2_per_lam, smallest / largest)

    def for_lasso(self, problem: Problem, solver: Callable[[], LassoSolver]) -> Floats:
        """`solver` is called only if λmax is needed, since that costs a pass over X."""
        if self.given is not None:
            return self.given
        if problem.l1_per_lam == 0:
            return self.for_ridge(ridge_solver(problem))
        ratio = _TALL_RATIO if problem.n_rows > problem.shape[1] else _WIDE_RATIO
        return self._down_from(float(solver().lam_max[0]) or 1.0, ratio)

    def _down_from(self, largest: float, default_ratio: float) -> Floats:
        return largest * (self.min_ratio or default_ratio) ** np.linspace(0, 1, self.n_lams)


def read_lam(lam: float | None, model: str) -> float:
    if lam is None:
        raise TypeError(f"{model} needs lam=; {model}_cv chooses it from the data")
    return non_negative(lam, "lam")


def read_grid(lams: Data, n_lams: int, min_ratio: float | None) -> LamGrid:
    given = None
    if lams is not None:
        given = np.atleast_1d(numeric_array(lams, "lams")).astype(np.float64)
        if given.ndim != 1 or given.size == 0:
            raise ValueError("lams must be a sequence of at least one number")
        valid = (given >= 0) & (given < np.inf)
        if not valid.all():
            raise ValueError(f"lams must be finite and at least 0, not {given[np.argmin(valid)]}")
    ratio = None if min_ratio is None else fraction(min_ratio, "min_ratio")
    return LamGrid(given, whole_number(n_lams, "n_lams"), ratio)


def search(
    evaluate: Callable[[Floats], tuple[PathT, HeldOutErrors]],
    lams: Floats,
    may_extend: bool,
    method: str,
    labels: Ints | None,
) -> CrossValidation[PathT, Any]:
    """Evaluates a grid, extends an automatic one while the error falls at its end, and fits."""
    path, errors = evaluate(lams)
    extensions = 0
    while may_extend and not path.stop_reason and _still_falling(lams, errors.mean):
        if extensions == _MOST_EXTENSIONS:
            message = (
                f"the error is still falling at the smallest λ, {lams[-1]:.3g}; lower min_ratio"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            break
        extensions += 1
        step = lams[1] / lams[0]
        count = int(np.ceil(np.log(_EXTENSION) / np.log(step)))
        lams = np.append(lams, lams[-1] * step ** np.arange(1, count + 1))
        path, errors = evaluate(lams)
    fit = path._fit_at(float(path.lams[errors.best(path.lams)]))
    return CrossValidation(path, fit, errors, method, labels)


def _still_falling(lams: Floats, errors: Floats) -> bool:
    """Whether the error is least at the smallest λ, and fell by 0.1% while λ halved."""
    if errors[-1] < 1e-12 * errors[0]:  # the fit is exact
        return False
    earlier = errors[max(int(np.count_nonzero(lams >= 2 * lams[-1])) - 1, 0)]
    return bool(np.argmin(errors) == len(errors) - 1 and errors[-1] < 0.999 * earlier)
