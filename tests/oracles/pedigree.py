"""Writes pedigree.json: plink2 on a cohort with X, Y, XY and MT, unknown sex and families.

Usage, from tests/: `python -m oracles.pedigree`.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lsq

SIZES = {"1": 150, "2": 90, "X": 60, "Y": 12, "XY": 8, "MT": 10}
FOUNDERS, CHILDREN = 200, 120


def linked_haplotypes(random, count, variants):
    """Thresholds of a correlated normal sequence, shifted for one of two populations."""
    latent = random.randn(count, variants)
    for j in range(1, variants):
        latent[:, j] = 0.9 * latent[:, j - 1] + 0.19**0.5 * latent[:, j]
    shift = 0.3 * np.outer(np.arange(count) % 8 < 4, random.randn(variants))
    return (latent + shift > random.uniform(-1.6, 2.3, variants)).astype(float)


def pedigree_study():
    """Uses the legacy generator, whose stream NumPy has frozen."""
    random, n = np.random.RandomState(1), FOUNDERS + CHILDREN
    chrom = np.repeat(list(SIZES), list(SIZES.values()))
    male = np.arange(n) % 2 == 0
    fathers = 2 * (np.arange(CHILDREN) // 20)
    haplotypes = linked_haplotypes(random, 2 * n, len(chrom)).reshape(n, 2, -1)
    for side in range(2):
        haplotypes[FOUNDERS:, side] = haplotypes[fathers + side, random.randint(2, size=CHILDREN)]
    haploid = np.outer(male, np.isin(chrom, ["X", "Y"])) | (chrom == "MT")
    calls = np.where(haploid, 2 * haplotypes[:, 1], haplotypes.sum(axis=1))
    age = random.randn(n)
    y = calls[:, [5, 250]] @ [0.6, 0.4] + male + 0.5 * age + random.randn(n)

    calls[:FOUNDERS:2, [20, 245]] = calls[1:FOUNDERS:2, [20, 245]] = 1  # out of equilibrium
    calls[haploid & (random.rand(*calls.shape) < 0.01)] = 1  # errors in haploid calls
    calls[random.rand(*calls.shape) < random.beta(1, 50, len(chrom))] = np.nan
    calls[[3, 8, 210], ::7] = np.nan
    calls[np.outer(~male, chrom == "Y")] = np.nan

    iid = np.array([f"s{i}" for i in range(n)])
    samples = {
        "fid": "f",
        "iid": iid,
        "father": [*["0"] * FOUNDERS, *iid[fathers]],
        "mother": [*["0"] * FOUNDERS, *iid[fathers + 1]],
        "sex": np.where(np.arange(n) % 23 == 22, 0, 2 - male),
        "pheno1": y,
    }
    variants = {"chrom": chrom, "effect_allele": "A", "other_allele": "G"}
    return lsq.Genotypes.from_numpy(calls, variants=variants, samples=samples), y, age


def run_plink2(G, age, folder):
    def run(options, suffix, **reading):
        command = ["plink2", "--bfile", "g", *options.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return pd.read_csv(folder / f"plink2.{suffix}", sep="\t", **reading)

    def pruned(window, r2):
        return run(f"--indep-pairwise {window + 1} 1 {r2}", "prune.in", header=None)[0].tolist()

    G.to_plink(folder / "g")
    G.samples[["fid", "iid"]].assign(age=age).to_csv(
        folder / "age", sep="\t", header=False, index=False
    )
    limits = "--maf 0.05 --geno 0.05 --mind 0.1 --hwe 1e-10 --make-just-bim --make-just-fam"
    scan = run("--glm hide-covar omit-ref cols=+a1freq --covar age", "PHENO1.glm.linear")
    on_x = run("--chr X --hardy cols=+femalep", "hardy.x").set_index("ID").FEMALE_ONLY_P
    hardy = pd.concat([run("--chr 1 2 XY --hardy", "hardy").set_index("ID").P, on_x])
    return {
        "freq": run("--freq", "afreq").ALT_FREQS.tolist(),
        "missing": run("--missing", "vmiss").F_MISS.tolist(),
        "sample_missing": run("--missing", "smiss").F_MISS.tolist(),
        "hwe_p": hardy.reindex(G.variants.id).tolist(),
        "filtered_variants": run(limits, "bim", header=None)[1].tolist(),
        "filtered_samples": run(limits, "fam", header=None)[1].tolist(),
        "pruned": {f"{w} {r2}": pruned(w, r2) for w, r2 in [(200, 0.2), (5, 0.1), (30, 0.5)]},
        "pca": run("--pca 2 meanimpute --nonfounders", "eigenvec")[["PC1", "PC2"]].to_dict("list"),
        "scan": scan[["OBS_CT", "A1_FREQ", "BETA", "SE", "P"]].to_dict("list"),
    }


if __name__ == "__main__":
    G, _, age = pedigree_study()
    with tempfile.TemporaryDirectory() as folder:
        answers = run_plink2(G, age, Path(folder))
    Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
