"""The deviance plus a ridge penalty, minimised by one pass over X for each step.

A pass that also forms X'WX costs several plain ones. So its factor is kept while the steps shrink
fast, and the BFGS update corrects it from the gradients that those steps have seen.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._core import Information
from lsq._types import Floats
from lsq.linalg.dense import product, upper_inverse
from lsq.matrix.storage import Storage
from lsq.solvers.glm.families import Family
from lsq.solvers.glm.problem import (
    ROUNDED_LIMIT,
    descending_length,
    information_for_steps,
    step_size,
)

_MOST_PASSES = 100
# The last step moves no η by more than this share of 1 + |η|.
_TOLERANCE = 1e-10
# Up to this condition estimate, rounding leaves steps that are under the tolerance.
_EXACT_LIMIT = 1e10
# X'WX costs about one plain pass for every so many columns.
_COLUMNS_A_PASS = 60
# It is formed again after that many steps, unless each is under this share of the last.
_SLOW = 0.1
# A small step shows convergence only if X'WX is from an η within this share of 1 + |η|.
_NEAR = 0.3


class ScaledColumns(NamedTuple):
    """(X − center) scale"""

    X: Storage
    center: Floats | None
    scale: Floats


class Minimum(NamedTuple):
    coefs: Floats
    eta: Floats
    gradient: Floats  # of minus half the criterion


class _InverseHessian:
    """(R'R)⁻¹, with the BFGS updates of later steps. R is the factor at `eta`."""

    def __init__(self, r: Floats, eta: Floats) -> None:
        self.eta = eta
        self._inverse = upper_inverse(r)
        self._updates: list[tuple[Floats, Floats, float]] = []

    @property
    def age(self) -> int:
        return len(self._updates)

    def update(self, step: Floats, fall: Floats) -> None:
        """The gradient fell by `fall` along `step`."""
        curvature = float(step @ fall)
        self._updates.append((step, fall, 1 / curvature if curvature > 0 else 0.0))

    def times(self, gradient: Floats) -> Floats:
        """By the two-loop recursion."""
        amounts = []
        for step, fall, weight in reversed(self._updates):
            amounts.append(weight * (step @ gradient))
            gradient = gradient - amounts[-1] * fall
        result = product(self._inverse, product(self._inverse.T, gradient[:, None]))[:, 0]
        for step, fall, weight in self._updates:
            result += (amounts.pop() - weight * (fall @ result)) * step
        return result


class PenalizedLikelihood:
    """η = offset + [1 U A] coefs, and only the coefficients of A are penalised."""

    def __init__(
        self,
        family: Family,
        y: Floats,
        weights: Floats | None,
        offset: Floats,
        intercept: bool,
        U: Floats,
        A: ScaledColumns,
    ) -> None:
        X, center, scale = A
        self._family = family
        self._y = y
        self._weights = weights
        self._offset = offset
        self._intercept = intercept
        count = U.shape[1]
        blocks = (_core.dense(U), X.core()) if count else (X.core(),)
        shift = None if center is None else np.append(np.zeros(count), center)
        self._design = _core.Design(blocks, False, shift, np.append(np.ones(count), scale))
        self._is_penalized = np.arange(intercept + count + len(scale)) >= intercept + count

    def minimize(self, l2: float, start: Floats) -> Minimum | None:
        """None if the problem is too ill-conditioned for its normal equations."""
        ridges = l2 * self._is_penalized
        for_steps = information_for_steps(len(start))
        wanted = for_steps
        coefs = start
        last = hessian = None
        last_size = np.inf
        for _ in range(_MOST_PASSES):
            point, r = self._evaluate(coefs, ridges, wanted)
            if last is not None and (length := self._length(last, point, ridges)) < 1:
                coefs = last.coefs + length * (coefs - last.coefs)
                wanted = for_steps
                continue
            if r is not None:
                hessian = _InverseHessian(r, point.eta)
            elif wanted == Information.rounded:
                wanted = for_steps = Information.exact
                continue
            elif wanted == Information.exact:
                return None
            assert hessian is not None
            size = np.inf if last is None else step_size(point.eta - last.eta, point.eta)
            if last is not None and r is None:
                hessian.update(point.coefs - last.coefs, last.gradient - point.gradient)
            if size <= _TOLERANCE:
                if step_size(point.eta - hessian.eta, point.eta) <= _NEAR:
                    return point
                wanted = for_steps
            else:
                is_due = hessian.age >= len(coefs) // _COLUMNS_A_PASS
                wanted = for_steps if is_due and size > _SLOW * last_size else Information.none
            coefs = coefs + hessian.times(point.gradient)
            last = point
            last_size = size
        return None

    def _evaluate(
        self, coefs: Floats, ridges: Floats, information: Information
    ) -> tuple[Minimum, Floats | None]:
        eta = np.empty(len(self._y))
        found = _core.newton_pass(
            self._design,
            self._intercept,
            coefs,
            family=self._family.name,
            y=self._y,
            weights=self._weights,
            offset=self._offset,
            eta=eta,
            information=information,
            condition_limit=ROUNDED_LIMIT if information == Information.rounded else _EXACT_LIMIT,
            ridges=ridges,
        )
        return Minimum(coefs, eta, found.gradient - ridges * coefs), found.triangle

    def _length(self, last: Minimum, point: Minimum, ridges: Floats) -> float:
        """The share of the step between the two that lowers the criterion."""
        step = point.coefs - last.coefs
        if step @ point.gradient >= 0:  # the criterion is convex, and still falls
            return 1.0
        change = point.eta - last.eta

        def criterion(length: float) -> float:
            deviance = self._family.deviance(self._y, last.eta + length * change, self._weights)
            return deviance + float(ridges @ np.square(last.coefs + length * step))

        return descending_length(criterion, change, 1.0)
