"""The level and the power of `scan(polygenic=)`, averaged over simulated cohorts.

    python bench/calibration.py [--cohorts 2] [--traits 8] [scenario …]

The model sees a fifth of the variants, among which are all the effects. The even chromosomes have
none, and every variant on them is a null test.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

import lsq

VARIANTS = 20_000
COHORTS = {
    "unrelated": {"related": 0},
    "families": {"related": 1, "family_size": 10},
    "admixed": {"admixed": True},  # and with no covariate for ancestry
}
SCENARIOS = {f"{kind}-{h2}": (kind, h2, None) for kind, h2 in product(COHORTS, (0, 0.2, 0.8))}
SCENARIOS |= {f"{kind}-cases": (kind, 0.8, 0.01) for kind in COHORTS}


def simulate_traits(G, count, heritability, prevalence, random):
    """As in `simulate_cohort`: 1% of the odd chromosomes' variants carry four fifths of h²."""
    odd = G[:, G.variants.chrom.astype(int) % 2 == 1]
    Z = np.nan_to_num((X := odd.to_numpy()) - np.nanmean(X, axis=0))
    shape = (Z.shape[1], count)
    effects = random.standard_normal(shape) * np.sqrt(0.2 + 80 * (random.random(shape) < 0.01))
    genetic = Z @ (effects / np.maximum(Z.std(axis=0), 1e-3)[:, None])
    Y = np.sqrt(heritability) * genetic / genetic.std(axis=0)
    Y += np.sqrt(1 - heritability) * random.standard_normal(Y.shape)
    return Y if prevalence is None else 1.0 * (np.quantile(Y, 1 - prevalence, axis=0) < Y)


def measure(hits):
    """A row per trait. With few cases, rarer variants have too few outcomes to reach a level."""
    hits = hits[(hits.status == "ok") & hits.freq.between(0.05 if "n_cases" in hits else 0, 1)]
    null = hits[hits.chrom.astype(int) % 2 == 0]
    levels = {
        "null χ²": null.t**2,
        "p<.01": (null.p < 0.01) / 0.01,
        "p<.001": (null.p < 1e-3) * 1e3,
    }
    table = pd.DataFrame(levels).groupby(null.trait).mean()
    return table.assign(hits=(hits.p < 5e-8).groupby(hits.trait).sum())


def run(scenario, cohorts, traits):
    kind, heritability, prevalence = SCENARIOS[scenario]
    results = {"plain": [], "normal": [], "auto": []}
    for seed in range(cohorts):
        G, _, C, _ = lsq.datasets.simulate_cohort(
            5000 if prevalence else 3000, VARIANTS, covariates=2, seed=seed, **COHORTS[kind]
        )
        C = C[["c2"]] if kind == "admixed" else C
        seen = G[:, np.arange(VARIANTS) // 25 % 5 == 0]
        random = np.random.default_rng([seed, list(SCENARIOS).index(scenario)])
        Y = simulate_traits(seen, traits, heritability, prevalence, random)
        for prior, tables in results.items():
            model = None if prior == "plain" else lsq.polygenic(seen, Y, covariates=C, prior=prior)
            table = measure(lsq.scan(G, Y, covariates=C, polygenic=model))
            tables.append(table.assign(h2=model.heritability if model else np.nan))
    for prior, tables in results.items():
        table = pd.concat(tables)
        means = "  ".join(f"{name} {value:.3f}" for name, value in table.mean().items())
        print(
            f"{scenario:16} {prior:7} {means}  (se of χ² {table['null χ²'].sem():.3f})", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--cohorts", type=int, default=2)
    parser.add_argument("--traits", type=int, default=8)
    options = parser.parse_args()
    for name in options.scenarios:
        run(name, options.cohorts, options.traits)
