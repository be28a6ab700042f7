"""Writes genomics.json: plink2 and GEMMA on simulated calls with gaps, and on mouse_hs1940.

Usage, from tests/: `python -m oracles.genomics PREFIX_OF_mouse_hs1940`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lsq


def gapped_study():
    """Uses the legacy generator, whose stream NumPy has frozen."""
    random = np.random.RandomState(0)
    frequencies = np.clip(random.uniform(0.1, 0.9, 400) + 0.15 * random.randn(30, 400), 0.02, 0.98)
    calls = random.binomial(2, frequencies[np.arange(301) % 30]).astype(float)
    covariates = pd.DataFrame({"age": random.randn(301), "dose": random.rand(301)})
    y = calls @ random.randn(400) * 0.08 + 0.6 * calls[:, 0] + covariates.age + random.randn(301)
    calls[random.rand(301, 400) < 0.02] = np.nan
    return lsq.Genotypes.from_numpy(calls), y.to_numpy(), covariates.to_numpy()


def mouse_study(prefix):
    G = lsq.read_plink(prefix)
    G = G[G.samples.pheno1.notna()].filter(min_maf=0.01)
    return G, G.samples.pheno1.to_numpy(), np.empty((len(G), 0))


def run_peers(G, y, covariates, folder):
    samples = G.samples.iloc[:, :5].assign(pheno1=y, father="0", mother="0")
    variants = G.variants.assign(chrom="1", pos=np.arange(G.shape[1]) + 1)
    lsq.Genotypes.from_numpy(G.to_numpy(), variants=variants, samples=samples).to_plink(
        folder / "g"
    )
    np.savetxt(folder / "gemma.cov", np.column_stack([np.ones(len(y)), covariates]))
    samples[["fid", "iid"]].assign(**{f"c{k}": c for k, c in enumerate(covariates.T)}).to_csv(
        folder / "plink.cov", sep="\t", header=False, index=False
    )
    adjusted = "hide-covar --covar plink.cov" if covariates.size else "allow-no-covars"
    for command in (
        f"plink2 --bfile g --glm {adjusted} --hardy",
        "gemma -bfile g -gk 1 -maf 0 -miss 1 -outdir . -o centered",
        "gemma -bfile g -gk 2 -maf 0 -miss 1 -outdir . -o standardized",
        "gemma -bfile g -k centered.cXX.txt -c gemma.cov -maf 0 -miss 1 -lmm 1 -outdir . -o lmm",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    linear, hardy, mixed = (
        pd.read_csv(folder / name, sep="\t")
        for name in ("plink2.PHENO1.glm.linear", "plink2.hardy", "lmm.assoc.txt")
    )
    shown = np.union1d(
        np.arange(0, len(linear), len(linear) // 60), [linear.P.idxmin(), mixed.p_wald.idxmin()]
    )
    return {
        "plink2": linear.assign(HWE=hardy.P)
        .iloc[shown][["ID", "A1", "OBS_CT", "BETA", "SE", "P", "HWE"]]
        .to_numpy()
        .tolist(),
        "gemma": mixed.iloc[shown][["rs", "allele1", "beta", "se", "p_wald"]].to_numpy().tolist(),
        "centered": np.loadtxt(folder / "centered.cXX.txt")[:5, :5].tolist(),
        "standardized": np.loadtxt(folder / "standardized.sXX.txt")[:5, :5].tolist(),
    }


if __name__ == "__main__":
    answers = {}
    for name, study in {"gapped": gapped_study(), "mouse": mouse_study(sys.argv[1])}.items():
        with tempfile.TemporaryDirectory() as folder:
            answers[name] = run_peers(*study, Path(folder))
    Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
