"""Minimising the criterion: a few rescalings of each term, then Newton's method."""

from __future__ import annotations

import numpy as np

from lsq._types import Floats
from lsq.runtime.progress import report
from lsq.solvers.mixed.criterion import Criterion, State

# A relative standard deviation under this is 0, as in lme4.
SINGULAR = 1e-4
# The approximate Hessian divides by Λ, so its eigenvalues stay above this until the end.
_FLOOR = 1e-7
_MOST_ITERATIONS = 200
# The approximate Hessian converges linearly; after this many steps the exact one takes over.
_APPROXIMATE_STEPS = 8


def _clipped(
    criterion: Criterion, theta: Floats, low: float, high: float, zero_below: float = 0
) -> Floats:
    """θ with each Λ made positive semi-definite, which leaves Λ² alone, and within bounds."""
    factors = []
    for factor in criterion.factors(theta):
        values, vectors = np.linalg.eigh(factor)
        values = np.clip(np.abs(values), low, high)
        factors.append(vectors * np.where(values < zero_below, 0, values) @ vectors.T)
    return criterion.coordinates(factors)


def minimize(criterion: Criterion, start: float, largest: float) -> State:
    """The fit at the optimum, from Λ = `start` · I. No eigenvalue of a Λ passes `largest`."""
    state = criterion.at(
        criterion.coordinates([start * np.eye(w) for _, w in criterion.effects.shapes])
    )
    tolerance, rescaling = 1e-9 + 1e-13 * criterion.df, True
    for iteration in range(_MOST_ITERATIONS):
        report("variance components", 1 - 0.7**iteration)
        costs, gains = criterion.gradient_parts(state)
        by_factor: list[Floats] = [cost - gain for cost, gain in zip(costs, gains, strict=True)]
        rescaling = rescaling and iteration < 4
        if rescaling:
            # MacKay's fixed point: each variance times what the data give over what it costs.
            parts = list(zip(state.factors, costs, gains, strict=True))
            ratios = np.clip(
                [(f * gain).sum() / max((f * cost).sum(), 1e-300) for f, cost, gain in parts],
                0.01,
                1e4,
            )
            rescaling = np.abs(np.log(ratios)).max() > 0.7
        if rescaling:
            scaled = [
                factor * ratio**0.5 for factor, ratio in zip(state.factors, ratios, strict=True)
            ]
            trial = criterion.at(_clipped(criterion, criterion.coordinates(scaled), 1e-3, largest))
            rescaling = trial.value < state.value
            state = trial if rescaling else criterion.at(state.theta)
            continue

        if iteration < _APPROXIMATE_STEPS + len(state.theta):
            hessian = criterion.approximate_hessian(state, by_factor)
        else:
            hessian = criterion.differences(state.theta)[0]
        step, promised = _newton_step(criterion.coordinates(by_factor), hessian, state.theta)
        trial = _line_search(criterion, state, step, largest, tolerance)
        gained, state = state.value - trial.value, trial
        if max(gained, 0 if gained < tolerance / 100 else promised) < tolerance:
            final = _clipped(criterion, state.theta, 0, largest, SINGULAR)
            return state if np.allclose(final, state.theta, 1e-9, 0) else criterion.at(final)
    raise ValueError(
        "the variance components did not converge; the model may be too complex for the data"
    )


def _newton_step(gradient: Floats, hessian: Floats, theta: Floats) -> tuple[Floats, float]:
    """The step and the decrease that it promises. Negative curvature is followed downhill."""
    sizes = np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-300))
    values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
    slopes = (gradient / sizes) @ vectors
    lengths = -slopes / np.maximum(np.abs(values), 1e-8)
    # At a variance of 0 the slope vanishes, whether or not that is a minimum.
    escaping = (values < -1e-6) & (np.abs(lengths) < 0.3)
    lengths[escaping] = np.where(slopes[escaping] > 0, -0.3, 0.3)
    step = vectors @ lengths / sizes
    step /= max(1.0, float(np.abs(step).max() / max(2 * np.abs(theta).max(), 1)))
    return step, float(-gradient @ step / 2)


def _line_search(
    criterion: Criterion, state: State, step: Floats, largest: float, slack: float
) -> State:
    for halvings in range(25):
        trial = criterion.at(_clipped(criterion, state.theta + step / 2**halvings, _FLOOR, largest))
        if trial.value <= state.value + slack / 100:
            return trial
    return criterion.at(state.theta)
