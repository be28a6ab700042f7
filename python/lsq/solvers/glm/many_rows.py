"""Newton's method for many rows, from the fit of a sample of them.

If a sample has full rank and a maximum, so has the whole, and the sample's estimate is near enough
for steps to need no line search. Its rows also measure the last step. X'WX, the costly part of a
pass, is then formed only near the start, where 16-bit entries suffice, and at the end.
"""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._core import Information
from lsq._types import Ints
from lsq.linalg.dense import upper_inverse
from lsq.solvers.glm.problem import (
    CHOLESKY_LIMIT,
    LONGEST_STEP,
    ROUNDED_LIMIT,
    GlmSolution,
    Problem,
    information_for_steps,
    step_size,
)

# A sample has this share of the rows, and at least so many in all and for each parameter. Its
# estimate of η is then off by about 0.3 at most, and a step with its X'WX gains a digit.
_SAMPLE_SHARE = 1 / 16
_LEAST_ROWS = 2000
_ROWS_A_PARAMETER = 40
# Rows are drawn in runs of one cache line of a column.
_RUN = 8
# The last step, which is not worth another pass over many rows to shorten.
_TOLERANCE = 5e-9
# The last step of a sample's own fit. What it leaves is about its square, far below sampling error.
_START_TOLERANCE = 0.2
# X'WX is formed again if a step is more than this share of the last.
_SLOW = 0.1
# It is formed for the last time when the next step is expected to be this far within tolerance.
_MARGIN = 8
_MOST_PASSES = 20


def sample_rows(n: int, n_params: int) -> Ints | None:
    """One run at a random place in each of some equal parts, or None if the rows are too few."""
    runs = int(max(n * _SAMPLE_SHARE, _LEAST_ROWS, _ROWS_A_PARAMETER * n_params)) // _RUN
    part = n // _RUN // runs
    if part < 4:
        return None
    first = np.arange(runs) * (n // _RUN) // runs + np.random.default_rng(0).integers(
        part, size=runs
    )
    return (first[:, None] * _RUN + np.arange(_RUN)).ravel()


def refine(problem: Problem, start: GlmSolution, is_final: bool) -> GlmSolution | None:
    """The fit of all rows from that of a sample, or None if the steps do not shrink.

    Its η and its factorisation are those from before the last step, which is within tolerance.
    A fit that is not final only starts that of more rows, so it is rough.
    """
    tolerance = _TOLERANCE if is_final else _START_TOLERANCE
    sample = start.problem
    coefs = start.coefs
    share = len(sample.y) / len(problem.y)
    inverse = start.factorization.inverse.T * np.sqrt(share)
    total_weight = start.working_weights().sum() / share
    eta = np.empty(len(problem.y))
    last_size = LONGEST_STEP
    for_steps = information_for_steps(len(coefs))
    for_result = Information.exact if is_final else for_steps
    wanted = Information.none
    well_conditioned = True
    for iteration in range(1, _MOST_PASSES + 1):
        found = _core.newton_pass(
            problem.design_without_ones(),
            problem.base.intercept,
            coefs,
            family=problem.family.name,
            y=problem.y,
            weights=problem.weights,
            offset=problem.offset,
            eta=eta,
            information=wanted if well_conditioned else Information.none,
            condition_limit=ROUNDED_LIMIT if wanted == Information.rounded else CHOLESKY_LIMIT,
        )
        if not np.isfinite(found.gradient).all():
            return None
        r = found.triangle
        if wanted != Information.none and r is None:
            well_conditioned = False
            r = problem.triangle(problem.weighted(problem.family.variance(eta)))
        if r is not None:
            inverse = upper_inverse(r)
        effects = found.gradient @ inverse
        step = inverse @ effects
        coefs = coefs + step
        # The weighted root mean square of the change in η, over all rows.
        size = float(np.hypot.reduce(effects, initial=0) / np.sqrt(total_weight))
        is_short = size <= tolerance and step_size(sample.times(step), start.eta) <= tolerance
        if is_short and r is not None and (wanted == for_result or not well_conditioned):
            return problem.solution(coefs, eta, r, iteration)
        if not size <= max(2 * last_size, tolerance):
            return None
        rate = size / last_size
        if iteration > 1 and (is_short or _MARGIN * rate * size <= tolerance):
            wanted = for_result
        elif iteration == 1 or (r is None and rate > _SLOW):
            wanted = for_steps
        else:
            wanted = Information.none
        last_size = max(size, tolerance)
    return None
