"""Conjugate gradients, with the evidence that a caller needs to trust the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from lsq._types import Floats
from lsq.runtime.progress import report


class KrylovSolution(NamedTuple):
    """Each array has a column for each system."""

    x: Floats
    converged: bool
    step_lengths: Floats  # a row for each step, with 0 once a system has ended
    ratios: Floats  # of each step's squared residual to the one before

    def condition_estimate(self) -> float:
        """Of the preconditioned matrix, on the spaces that were searched."""
        systems = zip(self.step_lengths.T, self.ratios.T, strict=True)
        return max(_lanczos_condition(lengths, ratios) for lengths, ratios in systems)


def conjugate_gradients(
    apply: Callable[[Floats], Floats],
    rhs: Floats,
    diagonal: Floats,
    tolerance: float | Floats,
    most_steps: int,
    stage: str | None = None,
) -> KrylovSolution:
    """Solves Mx = b for each column b of `rhs`, where M is positive definite.

    `apply` multiplies all columns at once, each perhaps by an M of its own. `diagonal` holds the
    preconditioners, or one for all. A system ends when its running residual has fallen by the
    factor `tolerance`. Rounding lets that residual drift from the true one, which the caller must
    therefore check. Progress is reported under the name `stage`.
    """
    x = np.zeros_like(rhs)
    residual = rhs.copy("K")
    direction = residual / diagonal
    size = first_size = _dots(residual, direction)
    enough = np.square(tolerance) * size
    live = size > enough
    step_lengths: list[Floats] = []
    ratios: list[Floats] = []
    while live.any() and len(ratios) < most_steps:
        image = apply(direction)
        curvature = _dots(direction, image)
        if not np.isfinite(curvature).all():
            break
        live &= curvature > 0
        step_lengths.append(size / np.where(live, curvature, np.inf))
        x += step_lengths[-1] * direction
        residual -= step_lengths[-1] * image
        preconditioned = residual / diagonal
        new_size = _dots(residual, preconditioned)
        ratios.append(new_size / np.where(live, size, np.inf))
        direction = preconditioned + ratios[-1] * direction
        size = new_size
        live &= size > enough
        if stage and live.any():
            slowest = (size[live] / first_size[live]).max()
            report(stage, max(np.log(slowest) / np.log(np.min(tolerance) ** 2), 0))
    shape = len(ratios), len(size)
    converged = bool(((size <= enough) & np.isfinite(size)).all())
    return KrylovSolution(x, converged, np.reshape(step_lengths, shape), np.reshape(ratios, shape))


def _dots(a: Floats, b: Floats) -> Floats:
    """Of each pair of columns. Without BLAS, whose threads would spin while the core multiplies."""
    return np.asarray(np.einsum("ij,ij->j", a, b))


def _lanczos_condition(step_lengths: Floats, ratios: Floats) -> float:
    """The steps give Lanczos' tridiagonal matrix, whose extreme eigenvalues approach M's."""
    steps = np.count_nonzero(step_lengths)
    if steps == 0:
        return 1.0
    diagonal = 1 / step_lengths[:steps]
    couplings = np.sqrt(ratios[: steps - 1]) * diagonal[:-1]
    diagonal[1:] += ratios[: steps - 1] / step_lengths[: steps - 1]
    values = eigvalsh_tridiagonal(diagonal, couplings)
    return float(values[-1] / values[0]) if values[0] > 0 else np.inf
