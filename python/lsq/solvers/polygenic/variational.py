"""The priors of the effects, and their fit by coordinate variational Bayes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import AnyArray, Floats
from lsq.linalg.dense import row_norms
from lsq.runtime.progress import report
from lsq.solvers.polygenic.genome import NONE_LEFT_OUT, Genome
from lsq.solvers.polygenic.variances import Survival, Variances

_MOST_PASSES = 500


class Prior(NamedTuple):
    """A share of the variants carries a share of the heritability, beyond an even spread."""

    variants: float
    heritability: float

    def for_core(
        self,
        genome: Genome,
        variances: Variances,
        survival: Survival,
        left_out: int = NONE_LEFT_OUT,
    ) -> _core.EffectPrior:
        """Without a group, the other variants take over its heritability, as in an exact scan."""
        genetic = 1 - float(genome.households.share) if genome.households else 1
        per_variant = genetic * variances.ratio / float(genome.count_without(np.array(left_out)))
        small = per_variant * (1 - self.heritability)
        large = small + (per_variant - small) / self.variants if self.variants else small
        # Large effects that are found absorb little. This supposes that half of them are.
        _, efficiency = survival.at(variances.ratio * (1 - self.heritability / 2))
        return _core.EffectPrior(self.variants, large, small, variances.noise, efficiency, left_out)


NORMAL = Prior(0, 0)
# With the normal prior, these fill the 16 columns that one product takes.
MIXTURES = [Prior(v, h) for v in (0.1, 0.03, 0.01, 0.003, 0.001) for h in (0.4, 0.75, 0.95)]


def fit_effects(
    genome: Genome,
    priors: Sequence[_core.EffectPrior],
    residuals: Floats,
    effects: AnyArray,
    tolerance: float | Floats,
    stage: str,
    ratio: float = 0,
) -> Floats:
    """Improves `effects` in place, a column for each prior, and returns their residuals.

    The passes end when one changes no column of the residuals by more than its `tolerance`, as a
    share of its norm. The effects of households start from 0, and need the trait's ρ as `ratio`.
    """
    households = genome.households
    shared = np.zeros((households.codes.max() + 1 if households else 0, len(priors)))
    for _ in range(_MOST_PASSES):
        start = residuals
        if households:
            start = genome.projection.residuals(households.refit(shared, residuals, ratio))
        drifted = genome.core.variational_pass(
            genome.loadings, genome.grams, genome.gram_scale, priors, start, effects
        )
        updated = genome.projection.residuals(drifted)
        change = row_norms((updated - residuals).T) / row_norms(updated.T)
        residuals = updated
        if (change <= tolerance).all():
            return residuals
        report(stage, max(np.min(np.log(np.maximum(change, tolerance)) / np.log(tolerance)), 0))
    raise np.linalg.LinAlgError(f"the effects did not settle in {_MOST_PASSES} passes")
