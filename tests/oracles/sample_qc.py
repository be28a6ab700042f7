"""Writes sample_qc.json: plink2 and PLINK 1.9 on the cohort of pedigree.py.

Usage, from tests/: `python -m oracles.sample_qc`.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import lsq
from oracles.pedigree import pedigree_study

KINSHIPS = (0.0884, 0.177, 0.3)


def cohort():
    """Four samples have the wrong sex on record."""
    G = pedigree_study()[0]
    samples = G.samples
    samples.loc[["s0", "s1", "s250", "s251"], "sex"] = [2, 1, 2, 1]
    return lsq.Genotypes.from_numpy(G.to_numpy(), variants=G.variants, samples=samples)


def answers(folder):
    def run(program, options, suffix):
        command = [program, "--bfile", "g", "--out", "out", *options.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return pd.read_csv(folder / f"out.{suffix}", sep=r"\s+")

    cohort().to_plink(folder / "g")
    het = run("plink2", "--het cols=+het", "het")
    # PLINK 1.9's own frequencies leave out a male's heterozygous calls, so it gets plink2's.
    freq = run("plink2", "--freq", "afreq")
    titles = {"#CHROM": "CHR", "ID": "SNP", "ALT": "A1", "REF": "A2", "ALT_FREQS": "MAF"}
    freq = freq[[*titles, "OBS_CT"]].rename(columns={**titles, "OBS_CT": "NCHROBS"})
    freq.to_csv(folder / "g.frq", sep=" ", index=False)
    sex = run("plink1.9", "--check-sex --read-freq g.frq", "sexcheck")
    pairs = run("plink2", "--make-king-table --king-table-filter 0.3001", "kin0")
    return {
        "het": (het["O(HET)"] / het.OBS_CT).round(9).tolist(),
        "inbreeding": het.F.tolist(),
        "sex": sex[["PEDSEX", "SNPSEX", "F"]].to_dict("list"),
        "pairs": pairs[["IID1", "IID2", "NSNP", "IBS0", "KINSHIP"]].to_dict("list"),
        "n_unrelated": [
            len(run("plink2", f"--king-cutoff {k}", "king.cutoff.in.id")) for k in KINSHIPS
        ],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(__file__).with_suffix(".json").write_text(json.dumps(answers(Path(folder))) + "\n")
