"""The model with Var(y) ∝ I + Σ ρₖKₖ, for dense matrices Kₖ that share no eigenvectors.

With V that sum, r = V⁻¹(e − Qβ̂) and P = V⁻¹ less its part along Q (or V⁻¹ itself for ML), the
criterion has the slopes tr(PKₖ) − df · r'Kₖr/RSS. Newton's method minimises it, with the average of
the observed and expected information for a Hessian (Gilmour, Thompson and Cullis 1995).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import cholesky, product, upper_inverse, upper_triangle
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report
from lsq.solvers.mixed.gls import Curvature, Estimate, Gls, profiled_criterion
from lsq.solvers.mixed.grouped import require_independent

_MOST_STEPS = 200
_MOST_HALVINGS = 30
# A descent has converged when a full step would lower the criterion by less than this.
_LEAST_GAIN = 1e-10
# A step that the criterion cannot confirm is put down to rounding if it promises less than this.
_ROUNDING_GAIN = 1e-6
# At this ρ the residual variance is 0 to six digits.
_LARGEST_RATIO = 1e6
# Up to this many rows, a start for each component costs a second or less.
_MOST_ROWS_RESTARTED = 600
_STEP = 1e-3  # in log ρ, for differences of the slopes


class _Point(NamedTuple):
    """The model at one set of ratios."""

    ratios: Floats
    criterion: float
    log_determinant: float  # of V
    whitener: Floats  # W, with V⁻¹ = WW'
    triangle: Floats  # the Cholesky factor of B'V⁻¹B


class ComponentsModel(NamedTuple):
    """The Kₖ on the weighted rows, each with a mean diagonal of 1, and B = [Q e]."""

    matrices: list[Floats]
    B: Floats

    def _df(self, reml: bool) -> int:
        return len(self.B) - (self.B.shape[1] - 1 if reml else 0)

    def at(self, ratios: Floats, reml: bool) -> _Point:
        n = len(self.B)
        V = sum(
            (ratio * K for ratio, K in zip(ratios, self.matrices, strict=True)), np.zeros((n, n))
        )
        factor = cholesky(V, 1.0)
        assert factor is not None  # I plus semi-definite matrices
        whitener = upper_inverse(factor)
        triangle = upper_triangle(product(whitener.T, self.B))
        log_determinant = 2 * float(np.log(factor.diagonal()).sum())
        criterion = profiled_criterion(log_determinant, triangle, n, reml)
        return _Point(ratios, criterion, log_determinant, whitener, triangle)

    def _derivatives(self, point: _Point, reml: bool) -> tuple[Floats, Floats, Floats]:
        """The slopes, the average information, and r."""
        gls = Gls.of(point.triangle)
        inverse = _core.dense(point.whitener).gram(None, None, None, True).to_array()
        solved = product(inverse, self.B)
        along_q = product(solved[:, :-1], gls.root)
        projected = inverse - product(along_q, along_q.T)
        r = product(solved, gls.to_residual)
        images = np.hstack([product(K, r) for K in self.matrices])
        shares = (images * r).sum(axis=0) / gls.rss
        traces = [np.einsum("ij,ij->", projected if reml else inverse, K) for K in self.matrices]
        df = self._df(reml)
        information = product(images.T, product(projected, images)) / gls.rss
        return (
            np.array(traces) - df * shares,
            df * (information - np.outer(shares, shares)),
            r[:, 0],
        )

    def _descend(self, ratios: Floats, reml: bool) -> _Point:
        point = self.at(ratios, reml)
        for count in range(_MOST_STEPS):
            report("estimating variances", 1 - 0.7**count)
            slopes, information, _ = self._derivatives(point, reml)
            step = _bounded_step(point.ratios, slopes, information)
            gain = -slopes @ step
            if gain < _LEAST_GAIN:
                return point
            for _ in range(_MOST_HALVINGS):
                trial = self.at(np.clip(point.ratios + step, 0, _LARGEST_RATIO), reml)
                if trial.criterion < point.criterion:
                    break
                if gain < _ROUNDING_GAIN:
                    return point
                step /= 2
            else:
                break
            point = trial
        raise InputError("the variances did not converge; leave out a kinship or a term")

    def estimate(self, reml: bool) -> Estimate:
        """`factors` holds each √ρₖ. `effects` is r, from which component k predicts ρₖKₖr."""
        count = len(self.matrices)
        require_independent(
            lambda v: [product(K, v[:, None])[:, 0] for K in self.matrices],
            self.B[:, :-1],
            np.arange(count + 1),
        )
        starts = [np.full(count, 1 / count)]
        if len(self.B) <= _MOST_ROWS_RESTARTED:
            starts += list(0.01 + 10 * np.eye(count))
        optima = [self._descend(start, reml) for start in starts]
        # With a centred K, the ML criterion falls without end as ρ grows. That counts only if no
        # start finds a minimum elsewhere.
        bounded = [point for point in optima if reml or point.ratios.max() < _LARGEST_RATIO]
        best = min(bounded or optima, key=lambda point: point.criterion)
        routes.note("dense Cholesky")
        r = self._derivatives(best, reml)[2]
        factors = list(np.sqrt(best.ratios).reshape(-1, 1, 1))
        singular = bool(np.isin(best.ratios, (0, _LARGEST_RATIO)).any())
        return Estimate(Gls.of(best.triangle), best.criterion, factors, r, r, singular)

    def curvature(self, reml: bool, ratios: Floats, gls: Gls) -> Curvature:
        """In log ρ. A ratio at a boundary counts as known."""
        steps = math.exp(_STEP) ** np.eye(len(ratios))
        sides = [[self.at(ratios * step**sign, reml) for step in steps] for sign in (1, -1)]
        above, below = (
            np.array([point.ratios * self._derivatives(point, reml)[0] for point in side])
            for side in sides
        )
        hessian = (above - below + (above - below).T) / (4 * _STEP)
        known = np.isin(ratios, (0, _LARGEST_RATIO))
        hessian[known] = hessian[:, known] = 0
        triangles = ([point.triangle for point in side] for side in sides)
        return Curvature.from_differences(gls, hessian, np.full(len(ratios), 2 * _STEP), *triangles)


def _bounded_step(ratios: Floats, slopes: Floats, information: Floats) -> Floats:
    """The minimum of the quadratic model, with every ratio within its bounds."""
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    root = np.linalg.cholesky(information / np.outer(sizes, sizes) + 1e-12 * np.eye(len(sizes)))
    bounds = -ratios * sizes, (_LARGEST_RATIO - ratios) * sizes
    found = lsq_linear(root.T, -np.linalg.solve(root, slopes / sizes), bounds, method="bvls")
    # A step to a bound must land on it exactly.
    to_bound = [-ratios, _LARGEST_RATIO - ratios]
    return np.select([found.active_mask < 0, found.active_mask > 0], to_bound, found.x / sizes)
