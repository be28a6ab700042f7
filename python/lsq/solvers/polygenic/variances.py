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
from lsq.solvers.polygenic.households import Households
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
# Relatives who lower the variance of a score by less than this are taken for siblings.
_FEW_RELATIVES = 0.05
# The shares of the random effects' variance that are tried for the households. Each takes y and
# the same random vectors, and the search stops when a step moves their deviances by less than this.
_HOUSEHOLD_SHARES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.9])
_HOUSEHOLD_PROBES = 7
_DEVIANCE_TOLERANCE = 0.5


class Variances(NamedTuple):
    """Of one trait."""

    heritability: float
    se: float
    ratio: float  # ρ, as the fit uses it
    noise: float  # the variance of ε
    deviance: float  # −2 times the restricted log likelihood, less a constant


class Expectation(NamedTuple):
    """What the additive model expects of the score x'r of a null variant."""

    # Its variance over x'x r'r/n. This is also the share of a true effect that the fit leaves.
    variance_ratio: float
    likeness: float  # the same for the product of two variants, less 1
    likeness_error: float  # its standard error
    relationship: float  # of close relatives: ½, or up to 1 for twins and replicated inbred lines


class Survival(NamedTuple):
    """How much of a vector survives the fit without its own chromosome, as ρ grows.

    Noise keeps the share t = tr A/n, and a variant x the share s = x'Ax/x'x. Relatives share
    variants and not noise, so they make s smaller than t. The product of two variants lies between.
    """

    ratios: Floats
    of_noise: Floats
    of_variants: Floats
    of_products: Floats  # a row for each

    def at(self, ratio: float) -> tuple[float, float]:
        """t and s"""
        t = np.interp(ratio, self.ratios, self.of_noise)
        return float(t), float(np.interp(ratio, self.ratios, self.of_variants))

    def expectation(self, t: float) -> Expectation:
        """Any prior acts on a new vector as the normal one with the same t does."""
        of_variants, of_products = self._relative(t)
        error = of_products.std() / np.sqrt(len(of_products))
        return Expectation(of_variants, of_products.mean() - 1, error, self._relationship())

    def _relationship(self) -> float:
        """Relatives share a product as much as a variant, times their relationship."""
        of_variants, of_products = self._relative(self.at(1.0)[0])
        shared_product = 1 - of_products.mean() + _FEW_RELATIVES / 2
        shared_variant = max(1 - of_variants, 0) + _FEW_RELATIVES
        return float(np.clip(shared_product / shared_variant, 0.5, 1))

    def _relative(self, t: float) -> tuple[float, Floats]:
        """s/t, for a variant and for each product."""
        rising = self.of_noise[::-1]
        t = float(np.clip(t, rising[0], 1))
        curves = self.of_variants, *self.of_products
        shares = np.array([np.interp(t, rising, curve[::-1]) for curve in curves]) / t
        return float(shares[0]), shares[1:]


def estimate_variances(
    genome: Genome, Y: Floats, random: np.random.Generator
) -> tuple[list[Variances], Survival]:
    """For each column of Y, which holds residuals on the covariates."""
    n, traits = Y.shape
    shortfall = -(-_AMPLE_SAMPLES // n)
    repeats = min(shortfall, _MOST_REPEATS)
    variants = genome.common_variants(16 * repeats)
    columns = genome.columns(variants)
    pairs = np.arange(4 * min(shortfall, 4 * _MOST_REPEATS))
    products = columns[:, pairs] * columns[:, (pairs + len(variants) // 3) % len(variants)]
    probes = 8 * repeats - 1
    signs = random.choice([-1.0, 1.0], (n, probes + len(pairs)))
    vectors = np.hstack([Y, genome.projection.residuals(np.hstack([signs, products])), columns])
    own = genome.group[variants]
    of_pairs = own[pairs * len(own) // len(pairs)]
    left_out = np.concatenate([np.full(traits + probes, NONE_LEFT_OUT), of_pairs, of_pairs, own])
    traces = genome.mean_eigenvalue(left_out)
    whole = slice(traits, traits + probes)
    partial = slice(whole.stop, whole.stop + len(pairs))

    steps = lanczos_steps(lambda v: genome.kinship_times(v, left_out), vectors)
    states = []
    for step, rules in enumerate(islice(steps, _MOST_STEPS)):
        report("estimating heritability", step / (step + 4))
        spectrum = rules.take(whole).with_mean_node(traces[whole].mean())
        found = [
            _reml(rules.take(slice(k, k + 1)), spectrum, Y[:, k], genome.df) for k in range(traits)
        ]
        survival = Survival(
            _ratios(_HERITABILITIES),
            _surviving(rules.take(partial).with_mean_node(traces[partial].mean())),
            _surviving(rules.take(slice(-len(variants), None))),
            np.array([_surviving(rules.take(slice(k, k + 1))) for k in partial.stop + pairs]),
        )
        state = np.array([(v.heritability, *np.log(survival.at(v.ratio))) for v in found])
        states.append(state)
        changes = np.abs(np.diff(states[-3:], axis=0)).max(axis=(1, 2))
        # The estimates oscillate, so one small change alone may be chance.
        if step >= 3 and changes[1] < _TOLERANCE and changes[0] < 10 * _TOLERANCE:
            return found, survival
    raise np.linalg.LinAlgError(f"the heritability did not settle in {_MOST_STEPS} passes")


def household_share(genome: Genome, households: Ints, y: Floats, seed: int) -> float:
    """The likeliest `Households.share`, by REML."""
    if households.max() + 1 in (1, len(y)):
        return 0.0
    signs = np.random.default_rng([seed, 2]).choice([-1.0, 1.0], (len(y), _HOUSEHOLD_PROBES))
    vectors = np.column_stack([y, genome.projection.residuals(signs)])
    width = vectors.shape[1]
    shares = _HOUSEHOLD_SHARES.repeat(width)
    shared = genome.with_households(Households(households, shares))
    left_out = np.full(len(shares), NONE_LEFT_OUT)
    traces = shared.mean_eigenvalue(left_out)

    def deviance(rules: Quadrature, first: int) -> float:
        spectrum = rules.take(slice(first + 1, first + width)).with_mean_node(traces[first])
        return _reml(rules.take(slice(first, first + 1)), spectrum, y, genome.df).deviance

    vectors = np.tile(vectors, len(_HOUSEHOLD_SHARES))
    steps = lanczos_steps(lambda v: shared.kinship_times(v, left_out), vectors)
    previous = np.full(len(_HOUSEHOLD_SHARES), np.inf)
    for step, rules in enumerate(islice(steps, _MOST_STEPS)):
        report("estimating the effect of households", step / (step + 4))
        deviances = np.array([deviance(rules, first) for first in range(0, len(shares), width)])
        if step >= 3 and np.ptp(deviances - previous) < _DEVIANCE_TOLERANCE:
            break
        previous = deviances
    return float(_HOUSEHOLD_SHARES[deviances.argmin()])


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
    deviances = df * (np.log(misfit) + log_determinant)
    best = int(np.argmax(np.diff(deviances, append=np.inf) >= 0))

    # Fisher's information on ρ, with σ² estimated too, is half of df times the variance of these.
    slopes = spectrum.nodes / (1 + ratios[best] * spectrum.nodes)
    deviations = slopes - spectrum.mean(lambda _: slopes)
    information = 0.5 * df * float(spectrum.mean(lambda _: deviations**2))
    se = information**-0.5 / (1 + ratios[best]) ** 2 if information > 0 else np.nan

    fitted = min(best, int(np.searchsorted(_HERITABILITIES, LARGEST_FITTED_HERITABILITY)))
    noise = misfit[fitted] * np.square(y).sum() / df
    return Variances(
        *map(float, (_HERITABILITIES[best], se, ratios[fitted], noise, deviances[best]))
    )
