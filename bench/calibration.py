"""The level and the power of `scan(polygenic=)`, averaged over simulated cohorts.

    python bench/calibration.py [--cohorts 6] [--traits 3] [--samples 4000] [kind …]

The model sees a fifth of the variants, among which are all the effects. The even chromosomes have
none, and every variant on them is a null test. Standard errors are of the mean over the cohorts.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

import lsq

VARIANTS = 20_000
COHORTS = {
    "unrelated": {"related": 0},
    "families": {"related": 1, "family_size": 10},
    "admixed": {"admixed": True},  # and with no covariate for ancestry
}


class Trait(NamedTuple):
    heritability: float
    major: float = 0.8  # the share of it that 1% of the variants carry
    household: float = 0.0  # the variance that a family shares beyond its genes
    prevalence: float | None = None


TRAITS = {
    "h² 0": Trait(0),
    "h² 0.2": Trait(0.2),
    "h² 0.8": Trait(0.8),
    "h² 0.5, even": Trait(0.5, major=0),
    "h² 0.3, household": Trait(0.3, household=0.25),
    "1% cases": Trait(0.8, prevalence=0.01),
}


def simulate_traits(G, count, random):
    """`count` of each kind, with effects on the odd chromosomes."""
    X = G[:, G.variants.chrom.astype(int) % 2 == 1].to_numpy()
    Z = np.nan_to_num(X - np.nanmean(X, axis=0))
    Z /= np.maximum(Z.std(axis=0), 1e-3)
    family = G.samples.fid.factorize()[0]
    traits = {}
    for name, (heritability, major, household, prevalence) in TRAITS.items():
        for k in range(count):
            variances = 1 - major + 100 * major * (random.random(Z.shape[1]) < 0.01)
            genetic = Z @ random.normal(0, np.sqrt(variances))
            y = np.sqrt(heritability) * genetic / genetic.std()
            y += random.normal(0, np.sqrt(household), len(G))[family]
            y += random.normal(0, np.sqrt(1 - heritability - household), len(G))
            traits[f"{name}/{k}"] = y > np.quantile(y, 1 - prevalence) if prevalence else y
    return pd.DataFrame(traits, G.samples.index, dtype=float)


def measure(hits):
    """A row per kind of trait. The tails are shares of their levels."""
    kind = hits.trait.astype(str).str.split("/").str[0]
    # With few cases, a rare variant has too few outcomes to reach a level.
    tested = (hits.status == "ok") & ((hits.freq >= 0.05) | ~kind.str.contains("cases"))
    null = hits[tested & (hits.chrom.astype(int) % 2 == 0)]
    levels = {"null χ²": null.t**2, "p<.01": (null.p < 0.01) * 100, "p<.001": (null.p < 1e-3) * 1e3}
    table = pd.DataFrame(levels).groupby(kind, sort=False).mean()
    found = (hits.p < 5e-8).groupby(kind).sum() / hits.trait.groupby(kind).nunique()
    return table.assign(hits=found)


def run_cohort(kind, samples, traits, seed):
    G, _, C, _ = lsq.datasets.simulate_cohort(
        samples, VARIANTS, covariates=2, seed=seed, **COHORTS[kind]
    )
    C = C[["c2"]] if kind == "admixed" else C
    seen = G[:, np.arange(VARIANTS) // 25 % 5 == 0]
    Y = simulate_traits(seen, traits, np.random.default_rng([seed, 1]))
    tables = {"plain": measure(lsq.scan(G, Y, covariates=C))}
    for prior in ("normal", "auto"):
        model = lsq.polygenic(seen, Y, covariates=C, prior=prior, seed=seed)
        tables[prior] = measure(lsq.scan(G, Y, covariates=C, polygenic=model))
    return pd.concat(tables, names=["scan", "trait"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(COHORTS))
    parser.add_argument("--cohorts", type=int, default=6)
    parser.add_argument("--traits", type=int, default=3, help="of each kind, in each cohort")
    parser.add_argument("--samples", type=int, default=4000)
    options = parser.parse_args()
    for name in options.kinds:
        seeds = range(options.cohorts)
        results = pd.concat(run_cohort(name, options.samples, options.traits, s) for s in seeds)
        by_trait = results.groupby(["trait", "scan"])
        table = by_trait.mean().map("{:.3f}".format) + by_trait.sem().map(" ± {:.3f}".format)
        print(f"\n{name}\n{table.to_string()}", flush=True)
