"""Writes dosages.json: plink2's scans, scores and frequencies from .pgen, BGEN and VCF files.

Usage, from tests/: `python -m oracles.dosages`.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lsq
from genotype_files import record_of, write_bgen, write_vcf
from oracles.pedigree import linked_haplotypes, pedigree_study

IMPORTS = {
    "g.pgen": "--pfile g",
    "g.bgen": "--bgen g.bgen ref-first",
    "g.vcf": "--vcf g.vcf dosage=DS",
}


def imputed_study(folder, n=90, p=40):
    """Writes one cohort in three formats. Gives its dosages, traits and a table of weights."""
    random = np.random.RandomState(2)
    calls = linked_haplotypes(random, 2 * n, p).reshape(n, 2, p).sum(axis=1)
    errors = (random.rand(n, p) < 0.4) * random.randint(-90, 90, (n, p))
    numerators = np.clip(255 * calls + errors, 0, 510).astype(int)
    numerators[random.rand(n, p) < 0.03 * (np.arange(p) % 3)] = -1
    ids = [f"s{i}" for i in range(n)]
    dosages = write_bgen(folder / "g.bgen", list(map(record_of, numerators.T)), ids)
    variants = pd.DataFrame({"id": [f"rs{j + 1}" for j in range(p)], "pos": 10 * np.arange(p) + 10})
    variants = variants.assign(effect_allele="C", other_allele="A")
    G = lsq.Genotypes.from_numpy(dosages, variants=variants, samples={"iid": ids})
    G.to_pgen(folder / "g")
    lines = [
        f"1 {10 * j + 10} rs{j + 1} A C DS " + " ".join(f"{x:.4f}" for x in column)
        for j, column in enumerate(dosages.T)
    ]
    write_vcf(folder / "g.vcf", [line.replace("nan", ".") for line in lines], ids)
    traits = pd.DataFrame({"y": calls[:, 7] + random.randn(n), "age": random.randn(n)}, ids)
    traits.iloc[::11, 0] = np.nan
    return dosages, traits, weights_of(variants)


def weights_of(variants):
    """Every third weight counts the other allele."""
    weights = variants[["id", "effect_allele", "other_allele"]].copy()
    weights.iloc[::3, 1:] = weights.iloc[::3, [2, 1]].to_numpy()
    return weights.assign(beta=np.random.RandomState(3).randn(len(weights)))


def sex_chromosomes():
    """Founders of known sex, with uncertain dosages on an autosome, X, Y and MT."""
    G = pedigree_study()[0][:80]
    G = G[G.samples.sex.to_numpy() > 0, G.variants.groupby("chrom").head(6).index]
    values = 0.25 + 0.75 * G.to_numpy()
    on_x = (G.variants.chrom == "X").to_numpy()
    values[:, on_x] = np.nan_to_num(values[:, on_x])  # plink2 imputes these by another frequency
    return lsq.Genotypes.from_numpy(values, variants=G.variants, samples=G.samples)


def run(folder, options, suffix):
    subprocess.run(["plink2", *options.split()], cwd=folder, check=True, capture_output=True)
    return pd.read_csv(folder / f"plink2.{suffix}", sep="\t")


def scores_and_frequencies(folder, source, weights):
    weights.to_csv(folder / "w", sep="\t", index=False)
    scores = run(folder, f"{source} --score w 1 2 4 header cols=scoresums", "sscore")
    frequencies = run(folder, f"{source} --freq cols=+machr2", "afreq")
    counts = run(folder, f"{source} --freq counts", "acount")
    return {
        "score": scores.SCORE1_SUM.tolist(),
        "freq": frequencies.ALT_FREQS.tolist(),
        "info": frequencies.MACH_R2.tolist(),
        "mac": np.minimum(counts.ALT_CTS, counts.OBS_CT - counts.ALT_CTS).tolist(),
    }


def answers(folder):
    _, traits, weights = imputed_study(folder)
    traits.to_csv(folder / "traits", sep="\t", index_label="#IID", na_rep="NA")
    glm = "--glm hide-covar omit-ref --pheno traits --pheno-name y --covar traits --covar-name age"
    found = {}
    for name, source in IMPORTS.items():
        scan = run(folder, f"{source} {glm}", "y.glm.linear")[["OBS_CT", "BETA", "SE"]]
        found[name] = scan.to_dict("list") | scores_and_frequencies(folder, source, weights)
    G = sex_chromosomes()
    G.to_pgen(folder / "x")
    return found | {"x": scores_and_frequencies(folder, "--pfile x", weights_of(G.variants))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(__file__).with_suffix(".json").write_text(json.dumps(answers(Path(folder))) + "\n")
