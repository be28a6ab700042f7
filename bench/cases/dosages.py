"""Scans of dosage files. plink2 writes the BGEN and VCF files from a .pgen."""

import shutil
import subprocess
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from cases import library
from cases.genomics import FOLDERS, PLINK2, THREADS, commands
from harness import Case, Python, Unavailable

# For each file: how plink2 writes it, and how it reads it.
FORMATS = {
    "g.pgen": (None, "--pfile g"),
    "g.bgen": ("bgen-1.2 bits=8 ref-first id-paste=iid", "--bgen g.bgen ref-first"),
    "g.vcf.gz": ("vcf bgz vcf-dosage=DS-force id-paste=iid", "--vcf g.vcf.gz dosage=DS"),
}


def imputed_cohort(n, p):
    """Calls of which a tenth have moved towards another genotype."""
    lsq, random = library("lsq"), np.random.default_rng(0)
    dosages = lsq.datasets.simulate_genotypes(n, p).to_numpy()
    for column in dosages.T:
        rows = random.choice(n, n // 10, replace=False)
        moved = np.abs(column[rows] - random.integers(-8192, 8192, len(rows)) / 16384)
        column[rows] = np.minimum(moved, 4 - moved)
    return lsq.Genotypes.from_numpy(dosages, samples={"iid": [f"per{i}" for i in range(n)]})


def simulated(name, n, p):
    FOLDERS.append(TemporaryDirectory())
    folder, export = FOLDERS[-1].name, FORMATS[name][0]
    if shutil.which(PLINK2) is None:
        raise Unavailable("plink2 is not on the PATH")
    imputed_cohort(n, p).to_pgen(f"{folder}/g")
    if export:
        command = f"{PLINK2} --pfile g --export {export} --out g"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    values = np.random.default_rng(0).standard_normal((n, 11))
    table = library("pandas").DataFrame(values, [f"per{i}" for i in range(n)]).add_prefix("c")
    table.iloc[:, :1].to_csv(f"{folder}/g.y", sep="\t", index_label="#IID")
    table.iloc[:, 1:].to_csv(f"{folder}/g.cov", sep="\t", index_label="#IID")
    return {"prefix": np.array(f"{folder}/g")}


def scan_case(name, n, p, target):
    def prepare(prefix):
        lsq = library("lsq")
        return lambda: lsq.scan(
            lsq.read_genotypes(f"{prefix}{name[1:]}"),
            lsq.read_phenotypes(f"{prefix}.y"),
            covariates=lsq.read_phenotypes(f"{prefix}.cov"),
        )

    line = f"{PLINK2} {FORMATS[name][1]} --pheno g.y --covar g.cov --glm hide-covar"
    contenders = {
        "lsq": Python(prepare, lambda hits: hits.t.abs()),
        "plink2": commands(
            [f"{line} --threads {THREADS}"], "plink2.c0.glm.linear", lambda table: table.T_STAT
        ),
    }
    title = f"scan of {name[1:]}, 10 covariates, {n:,} × {p:,}, a tenth uncertain, files read"
    return Case(title, partial(simulated, name, n, p), contenders, target)


CASES = [
    scan_case("g.pgen", 30_000, 8_000, "2×"),
    scan_case("g.bgen", 30_000, 8_000, "2×"),
    scan_case("g.vcf.gz", 30_000, 800, ""),
    scan_case("g.pgen", 2_000, 50_000, ""),
    scan_case("g.bgen", 2_000, 50_000, ""),
]
