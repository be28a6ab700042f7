"""Writes scores.json: what plink2 --score gives for a small cohort, and its --glm output."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lsq

random = np.random.default_rng(0)
calls = random.binomial(2, np.linspace(0.2, 0.8, 12), (24, 12)).astype(float)
calls[:12][random.random((12, 12)) < 0.2] = np.nan
variants = {
    "id": [f"rs{k}" for k in range(12)],
    "chrom": ["1"] * 6 + ["2"] * 6,
    "pos": list(range(100, 112)),
    "effect_allele": list("ACGT") * 3,
    "other_allele": list("GTAG") * 3,
}
named = np.where(np.arange(12) % 3, variants["effect_allele"], variants["other_allele"])
weights = {
    "rsID": variants["id"],
    "effect_allele": named.tolist(),
    "effect_weight": random.standard_normal(12).round(3).tolist(),
}
traits = {"y": random.standard_normal(24).round(3).tolist(), "ill": [1, 2] * 12}
answers = {"calls": calls.tolist(), "variants": variants, "weights": weights, "traits": traits}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    def plink2(options):
        command = ["plink2", "--bfile", "g", "--out", "out", "--silent", *options.split()]
        subprocess.run(command, cwd=folder, check=True)

    G = lsq.Genotypes.from_numpy(calls, variants=variants, samples=traits)
    G.to_plink(folder / "g")
    G.variants.assign(n=G.variant_stats().n * 2, freq=G.variant_stats().freq).set_axis(
        ["#CHROM", "ID", "CM", "POS", "ALT", "REF", "OBS_CT", "ALT_FREQS"], axis=1
    ).to_csv(folder / "freq", sep="\t", index=False)
    pd.DataFrame(weights).to_csv(folder / "w", sep="\t", index=False)
    for model in ("", "dominant", "recessive"):
        plink2(f"--read-freq freq --score w header {model} cols=scoresums")
        sums = pd.read_csv(folder / "out.sscore", sep="\t").SCORE1_SUM
        answers[model or "additive"] = sums.tolist()
    people = G.samples.rename(columns={"iid": "#IID"}).assign(age=np.arange(24) % 7)
    people[["#IID", "y", "ill"]].to_csv(folder / "traits", sep="\t", index=False)
    people[["#IID", "age"]].to_csv(folder / "covariates", sep="\t", index=False)
    plink2("--no-psam-pheno --pheno traits --covar covariates --snps rs0-rs3 --glm cols=+a1freq")
    answers["linear"] = (folder / "out.y.glm.linear").read_text()
    answers["logistic"] = (folder / "out.ill.glm.logistic.hybrid").read_text()

Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
