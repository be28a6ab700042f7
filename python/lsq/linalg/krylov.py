"""Conjugate gradients, with the evidence that a caller needs to trust the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from lsq._types import Floats
from lsq.runtime.progress import report


class KrylovSolution(NamedTuple):
    x: Floats
    condition_estimate: float  # of the preconditioned matrix, on the space that was searched


def conjugate_gradients(
    apply: Callable[[Floats], Floats],
    rhs: Floats,
    diagonal: Floats,
    tolerance: float,
    most_steps: int,
) -> KrylovSolution | None:
    """Solves Mx = `rhs` for a vector, where `apply` multiplies by the positive definite M.

    `diagonal` is the preconditioner. The iteration ends when its running residual has fallen by the
    factor `tolerance`, and gives None if that takes over `most_steps`. Rounding lets the running
    residual drift from the true one, which the caller must therefore check.
    """
    x = np.zeros(len(rhs))
    residual = rhs.copy()
    direction = residual / diagonal
    size = first_size = _dot(residual, direction)
    if first_size == 0:
        return KrylovSolution(x, 1.0)
    step_lengths: list[float] = []
    ratios: list[float] = []
    for _ in range(most_steps):
        image = apply(direction)
        curvature = _dot(direction, image)
        if not 0 < curvature < np.inf:
            return None
        step_lengths.append(size / curvature)
        x += step_lengths[-1] * direction
        residual -= step_lengths[-1] * image
        preconditioned = residual / diagonal
        new_size = _dot(residual, preconditioned)
        if new_size <= tolerance**2 * first_size:
            return KrylovSolution(x, _lanczos_condition(np.array(step_lengths), np.array(ratios)))
        ratios.append(new_size / size)
        direction = preconditioned + ratios[-1] * direction
        size = new_size
        report("conjugate gradients", max(np.log(size / first_size) / np.log(tolerance**2), 0))
    return None


def _dot(a: Floats, b: Floats) -> float:
    """Without BLAS, whose threads would spin while the core multiplies."""
    return float(np.einsum("i,i", a, b))


def _lanczos_condition(step_lengths: Floats, ratios: Floats) -> float:
    """The steps give Lanczos' tridiagonal matrix, whose extreme eigenvalues approach M's."""
    diagonal = 1 / step_lengths
    diagonal[1:] += ratios / step_lengths[:-1]
    values = eigvalsh_tridiagonal(diagonal, np.sqrt(ratios) / step_lengths[:-1])
    return float(values[-1] / values[0]) if values[0] > 0 else np.inf
