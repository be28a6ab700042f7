import os
import subprocess
import tempfile
from functools import partial

import numpy as np

from cases import library
from cases._lasso import data_file
from harness import Case, Python

PLINK2 = os.environ.get("LSQ_BENCH_PLINK2", "plink2")
THREADS = len(os.sched_getaffinity(0))
FOLDERS = []  # they last as long as this process


def saved(G, y, covariates):
    FOLDERS.append(tempfile.TemporaryDirectory())
    prefix = f"{FOLDERS[-1].name}/g"
    G.to_plink(prefix)
    samples = G.samples.iloc[:, :5].assign(y=y)
    samples.to_csv(f"{prefix}.fam", sep="\t", header=False, index=False)
    table = samples[["fid", "iid"]].assign(**{f"c{k}": c for k, c in enumerate(covariates)})
    table.rename(columns=str.upper).to_csv(f"{prefix}.cov", sep="\t", index=False)
    return {"prefix": np.array(prefix)}


def simulated(n, p, missing):
    G, random = (
        library("lsq").datasets.simulate_genotypes(n, p, missing=missing),
        np.random.default_rng(0),
    )
    genetic = np.nan_to_num(G[:, random.choice(p, 50)].to_numpy()) @ random.standard_normal(50)
    return saved(G, genetic + random.normal(0, genetic.std(), n), random.standard_normal((10, n)))


def mouse():
    G = library("lsq").read_plink(data_file("mouse_hs1940.bed"))
    G = G[G.samples.pheno1.notna()].filter(min_maf=0.01)
    return saved(G, G.samples.pheno1, [])


def with_lsq(call, answer):
    def prepare(prefix):
        lsq = library("lsq")
        return lambda: call(lsq, lsq.read_plink(str(prefix)), str(prefix))

    return Python(prepare, answer)


def commands(lines, output, column):
    def prepare(prefix):
        def run():
            for line in lines:
                subprocess.run(line.split(), cwd=str(prefix)[:-2], check=True, capture_output=True)
            return f"{str(prefix)[:-2]}/{output}"

        return run

    return Python(prepare, lambda path: np.abs(column(library("pandas").read_csv(path, sep="\t"))))


def scan_case(n, p, missing, target):
    def scan(lsq, G, prefix):
        return lsq.scan(G, G.samples.pheno1, covariates=lsq.read_phenotypes(f"{prefix}.cov"))

    def plink2(mode):
        line = f"{PLINK2} --bfile g --covar g.cov --glm hide-covar {mode} --threads {THREADS}"
        return commands([line], "plink2.PHENO1.glm.linear", lambda table: table.T_STAT)

    contenders = {
        "lsq": with_lsq(scan, lambda hits: hits.t.abs()),
        "plink2": plink2(""),
        "plink2 approximate": plink2("qt-residualize"),
    }
    name = f"scan, 10 covariates, {n:,} × {p:,}, {missing:.0%} missing, files read"
    return Case(name, partial(simulated, n, p, missing), contenders, target)


def kinship_case():
    def scan(lsq, G, _):
        return lsq.scan(G, G.samples.pheno1, kinship=lsq.kinship(G, method="centered"))

    lines = ["gemma -bfile g -gk 1 -outdir .", "gemma -bfile g -k result.cXX.txt -lmm 1 -outdir ."]
    contenders = {
        "lsq": with_lsq(scan, lambda hits: hits.t.abs()),
        "GEMMA": commands(lines, "result.assoc.txt", lambda table: table.beta / table.se),
    }
    return Case("kinship, then scan with it, mouse_hs1940", mouse, contenders, "8×")


def lasso_case(n, p, target):
    def path(lsq, G, _):
        return lsq.lasso_path(G, G.samples.pheno1, min_ratio=0.1)

    def adelie(prefix):
        """The conversion to adelie's own format is not timed."""
        ad, y = library("adelie"), np.loadtxt(f"{prefix}.fam", usecols=5)
        packed = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(p, -1)
        values = np.array([2, -9, 1, 0], np.int8)[(np.arange(256)[:, None] >> [0, 2, 4, 6]) & 3]
        file = ad.io.snp_unphased(f"{prefix}.snpdat")
        file.write(values[packed].reshape(p, -1)[:, :n].T, n_threads=2)
        X = ad.matrix.standardize(ad.matrix.snp_unphased(file, n_threads=2), n_threads=2)
        options = {"min_ratio": 0.1, "early_exit": False, "progress_bar": False, "n_threads": 2}
        return lambda: ad.grpnet(X, ad.glm.gaussian(y), **options)

    contenders = {
        "lsq": with_lsq(path, lambda result: result.n_nonzero),
        "adelie": Python(adelie, lambda result: np.diff(result.betas.indptr), "LSQ_BENCH_ADELIE"),
    }
    name = f"lasso_path on a .bed, {n:,} × {p:,}, 1% missing, to 0.1 λmax"
    return Case(
        name,
        partial(simulated, n, p, 0.01),
        contenders,
        target,
        lambda _, __, answer: f"{answer[-1]:.0f} selected",
    )


CASES = [
    scan_case(20_000, 100_000, 0, "5×"),
    scan_case(20_000, 100_000, 0.01, "3× plink2's time without missing calls"),
    scan_case(20_000, 10_000, 0, ""),
    scan_case(1111, 300_000, 0, ""),
    kinship_case(),
    lasso_case(20_000, 100_000, "10×"),
    lasso_case(20_000, 10_000, ""),
]
