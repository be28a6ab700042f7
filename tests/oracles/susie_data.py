"""The loci behind susie.json: `python susie_data.py FOLDER`, then `Rscript susie.R FOLDER`.

The loci of the mice need the prefix of GEMMA's `mouse_hs1940` in LSQ_MOUSE.
"""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np

import lsq

SIMULATED = [f"simulated{k}" for k in range(4)]
MICE = ["cd8", "weak", *(f"mouse{k}" for k in range(11))]


@cache
def mice():
    return lsq.read_plink(os.environ["LSQ_MOUSE"])


def varying(G):
    return G[:, np.nanstd(G.to_numpy(), axis=0) > 0]


def simulated_trait(calls, count, share, random):
    """A trait of which `count` columns explain `share`, and those columns."""
    causal = random.choice(calls.shape[1], count, replace=False)
    signal = (calls[:, causal] / calls[:, causal].std(axis=0)) @ random.standard_normal(count)
    noise = random.standard_normal(len(calls))
    return signal / signal.std() * np.sqrt(share / (1 - share)) + noise, causal


def locus(name):
    """Genotypes without missing calls, and a trait."""
    if name == "cd8":  # the share of CD8+ cells, on chromosome 17
        G = mice()
        y = G.samples["pheno1"].to_numpy(float)
        return varying(G[~np.isnan(y), (G.variants.chrom == "17").to_numpy()]), y[~np.isnan(y)]
    if name == "weak":  # the prior variance of a spare effect has a second, low peak
        random = np.random.default_rng(504)
        start = random.integers(mice().shape[1] - 300)
        G = varying(mice()[:, start : start + 300])
        return G, simulated_trait(G.to_numpy(), 2, random.uniform(0.02, 0.2), random)[0]
    k = int(name.lstrip("abcdefghijklmnopqrstuvwxyz"))
    random = np.random.default_rng(k)
    if name in SIMULATED:
        G = varying(lsq.datasets.simulate_genotypes(*[(800, 300), (200, 500)][k % 2], seed=k))
    else:
        G = varying(mice()[: [1940, 300][k % 2], 1000 * k : 1000 * k + 500])
    return G, simulated_trait(G.to_numpy(), 1 + k % 4, [0.1, 0.3][k % 2], random)[0]


if __name__ == "__main__":
    for name in SIMULATED + MICE:
        G, y = locus(name)
        table = np.column_stack([y, G.to_numpy()])
        np.savetxt(Path(sys.argv[1]) / f"{name}.locus", table, ["%.17g"] + ["%d"] * G.shape[1])
