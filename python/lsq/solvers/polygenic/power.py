"""Of the models that suit a trait, the one that gives a scan the smallest errors.

The prior is chosen to predict strangers. Among relatives it may leave much of what they share, and
the inflation then costs a scan more than the prediction gains. The normal prior leaves less, and
with an effect for each household less still. Each is fitted only if it may do better.
"""

from __future__ import annotations

from lsq._types import Bools, Floats, Ints
from lsq.runtime.log import logger
from lsq.runtime.routes import note
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.households import Households
from lsq.solvers.polygenic.likeness import Likeness
from lsq.solvers.polygenic.variances import household_share
from lsq.solvers.polygenic.variational import NORMAL
from lsq.solvers.polygenic.whole_genome import TraitSolution, solve_whole_genome


def solve_for_power(
    genome: Genome, likeness: Likeness, Y: Floats, held_out: Bools, seed: int
) -> list[TraitSolution]:
    """As `solve_whole_genome`, with the inflations. A mixture may give way to the normal prior."""
    chosen = solve_whole_genome(genome, Y, held_out, seed)
    solutions = [_measured(likeness, y, found) for y, found in zip(Y.T, chosen, strict=True)]
    doubted = [k for k, s in enumerate(solutions) if s.prior != NORMAL and s.error > s.normal_error]
    if doubted:
        note("normal prior after a mixture")
        normal = solve_whole_genome(genome, Y[:, doubted], None, seed)
        for k, found in zip(doubted, normal, strict=True):
            solutions[k] = _better(solutions[k], _measured(likeness, Y[:, k], found))
    return solutions


def try_households(
    genome: Genome, likeness: Likeness, y: Floats, found: TraitSolution, codes: Ints, seed: int
) -> TraitSolution:
    """`found`, or if its inflation costs power, the normal prior with an effect per household."""
    if found.inflations[-1] <= 1 or found.error <= found.normal_error:
        return found
    share = household_share(genome, codes, y, seed)
    if share == 0:
        return found
    note("households")
    shared = genome.with_households(Households(codes, share))
    (other,) = solve_whole_genome(shared, y[:, None], None, seed)
    best = _better(found, _measured(likeness, y, other))
    if best is not found:
        logger.info("the polygenic model has an effect for each household")
    return best


def _better(first: TraitSolution, second: TraitSolution) -> TraitSolution:
    """The heritability stays that of the first."""
    return second._replace(variances=first.variances) if second.error < first.error else first


def _measured(likeness: Likeness, y: Floats, found: TraitSolution) -> TraitSolution:
    """The normal prior keeps the exact model's errors, unless relatives are clearly more alike."""
    residuals = y - found.predictions
    if found.prior == NORMAL and likeness.inflations(found.expectation, residuals[-1:])[0] <= 1:
        return found
    return found._replace(inflations=likeness.inflations(found.expectation, residuals))
