"""Heritability by Monte Carlo REML, and what relatives do to the variance of a score.

With K = ZZ'/M and ρ = h²/(1 − h²), the residuals of the normal prior are Ay, for A = (I + ρK)⁻¹.
One run of Lanczos' method gives y'Ay, log det A, tr A and x'Ax for every ρ (Border and Becker
2019), so the search for h² takes no further pass.
"""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from lsq._types import Floats, Ints
from lsq.runtime.progress import report
from lsq.solvers.polygenic.genome import NONE_LEFT_OUT, Genome
from lsq.solvers.polygenic.quadrature import Quadrature, lanczos_steps

# The fit needs some noise, so it takes a larger estimate as this.
LARGEST_FITTED_HERITABILITY = 0.95
_HERITABILITIES = np.linspace(0, 0.999, 1000)
# From this many samples on, 32 vectors suffice. Fewer samples get more, as each tells less.
_AMPLE_SAMPLES = 20_000
_MOST_REPEATS = 3
# Lanczos' method stops when a step moves h² and the calibration by less than this.
_TOLERANCE = 0.003
_MOST_STEPS = 200
_COMMON_FREQUENCY = 0.05


class Variances(NamedTuple):
    """Of one trait."""

    heritability: float
    se: float
    ratio: float  # ρ, as the fit uses it
    noise: float  # the variance of ε


class Absorption(NamedTuple):
    """How much of a vector survives the fit without its own chromosome, as ρ grows.

    Noise keeps the share t = tr A/n, and a variant x the share s = x'Ax/x'x. Relatives share
    variants and not noise, so they make s smaller than t.
    """

    ratios: Floats
    of_noise: Floats
    of_variants: Floats

    def at(self, ratio: float) -> tuple[float, float]:
        """t and s"""
        t = np.interp(ratio, self.ratios, self.of_noise)
        return float(t), float(np.interp(ratio, self.ratios, self.of_variants))

    def variance_ratio(self, t: float, excess: float = 0.0) -> float:
        """The variance of the score x'r of a null variant, over x'x r'r/n.

        Any prior acts on a new vector as the normal one with the same t does, which gives s/t if
        the prior is right. Then r'r/n = tσ². A prior that leaves more than that, by the share
        `excess`, has left genetic variance, which reaches the score at the rate ds/dt.
        """
        rising = slice(None, None, -1)
        t_curve, s_curve = self.of_noise[rising], self.of_variants[rising]
        t = float(np.clip(t, t_curve[0], 1))
        s = np.interp(t, t_curve, s_curve)
        if excess == 0 or not (np.diff(t_curve) > 0).all():  # flat with one chromosome
            return float(s / t)
        slope = np.interp(t, t_curve, np.gradient(s_curve, t_curve))
        return float((s / t + excess * slope) / (1 + excess))


def estimate_variances(
    genome: Genome, Y: Floats, random: np.random.Generator
) -> tuple[list[Variances], Absorption]:
    """For each column of Y, which holds residuals on the covariates."""
    n, traits = Y.shape
    repeats = min(-(-_AMPLE_SAMPLES // n), _MOST_REPEATS)
    variants = _evenly_spread_common_variants(genome, 16 * repeats)
    probes = 8 * repeats - 1
    signs = random.choice([-1.0, 1.0], (n, probes + len(variants[::2])))
    vectors = np.hstack([Y, genome.projection.residuals(signs), genome.columns(variants)])
    own = genome.group[variants]
    left_out = np.concatenate([np.full(traits + probes, NONE_LEFT_OUT), own[::2], own])
    traces = genome.mean_eigenvalue(left_out)
    whole = slice(traits, traits + probes)
    partial = slice(whole.stop, -len(variants))

    steps = lanczos_steps(lambda v: genome.kinship_times(v, left_out), vectors)
    states = []
    for step, rules in enumerate(islice(steps, _MOST_STEPS)):
        report("estimating heritability", step / (step + 4))
        spectrum = rules.take(whole).with_mean_node(traces[whole].mean())
        found = [
            _reml(rules.take(slice(k, k + 1)), spectrum, Y[:, k], genome.df) for k in range(traits)
        ]
        absorption = Absorption(
            _ratios(_HERITABILITIES),
            _surviving(rules.take(partial).with_mean_node(traces[partial].mean())),
            _surviving(rules.take(slice(partial.stop, None))),
        )
        state = np.array([(v.heritability, *np.log(absorption.at(v.ratio))) for v in found])
        states.append(state)
        changes = np.abs(np.diff(states[-3:], axis=0)).max(axis=(1, 2))
        # The estimates oscillate, so one small change alone may be chance.
        if step >= 3 and changes[1] < _TOLERANCE and changes[0] < 5 * _TOLERANCE:
            return found, absorption
    raise np.linalg.LinAlgError(f"the heritability did not settle in {_MOST_STEPS} passes")


def _evenly_spread_common_variants(genome: Genome, count: int) -> Ints:
    usable = genome.squares > 0
    common = usable & (np.abs(genome.mean - 1) <= 1 - 2 * _COMMON_FREQUENCY)
    candidates = np.flatnonzero(common if common.sum() >= count else usable)
    return candidates[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)]


def _ratios(heritabilities: Floats) -> Floats:
    return heritabilities / (1 - heritabilities)


def _surviving(rules: Quadrature) -> Floats:
    """v'Av/v'v at each of the heritabilities."""
    return rules.mean(lambda nodes: 1 / (1 + np.multiply.outer(_ratios(_HERITABILITIES), nodes)))


def _reml(trait: Quadrature, spectrum: Quadrature, y: Floats, df: int) -> Variances:
    ratios = _ratios(_HERITABILITIES)
    misfit = _surviving(trait)
    log_determinant = spectrum.mean(lambda nodes: np.log1p(np.multiply.outer(ratios, nodes)))
    # The first minimum: the rules converge last at the largest ρ, and may have a false one there.
    best = int(np.argmax(np.diff(np.log(misfit) + log_determinant, append=np.inf) >= 0))

    # Fisher's information on ρ, with σ² estimated too, is half of df times the variance of these.
    slopes = spectrum.nodes / (1 + ratios[best] * spectrum.nodes)
    deviations = slopes - spectrum.mean(lambda _: slopes)
    information = 0.5 * df * float(spectrum.mean(lambda _: deviations**2))
    se = information**-0.5 / (1 + ratios[best]) ** 2 if information > 0 else np.nan

    fitted = min(best, int(np.searchsorted(_HERITABILITIES, LARGEST_FITTED_HERITABILITY)))
    noise = misfit[fitted] * np.square(y).sum() / df
    return Variances(float(_HERITABILITIES[best]), float(se), float(ratios[fitted]), float(noise))
