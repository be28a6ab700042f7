import subprocess
from functools import partial

import numpy as np

from cases import library
from cases.genomics import PLINK2, THREADS, saved, with_lsq
from harness import Case, Python


def cohort(n, p):
    G, traits, covariates, _ = library("lsq").datasets.simulate_cohort(n, p)
    files = saved(G, traits.disease.to_numpy() + 1, covariates.to_numpy().T)
    return {**files, "quantity": traits.trait.to_numpy()}


def scan(binary):
    def prepare(prefix, quantity):
        lsq = library("lsq")
        G, covariates = lsq.read_plink(str(prefix)), lsq.read_phenotypes(f"{prefix}.cov")
        return partial(lsq.scan, G, G.samples.pheno1 if binary else quantity, covariates=covariates)

    return Python(prepare, lambda hits: hits.p)


def binary_case(n, p, target):
    return Case(
        f"scan of a disease with 2% cases, 10 covariates, {n:,} × {p:,}",
        partial(cohort, n, p),
        {"lsq": scan(True), "lsq, a quantity": scan(False)},
        target,
        lambda _, __, p_values: f"{np.sum(p_values < 1e-3)} with p < 0.001",
    )


def several_traits(missing):
    def prepare(prefix, quantity):
        lsq, random = library("lsq"), np.random.default_rng(0)
        Y = quantity[:, None] + random.standard_normal((len(quantity), 20))
        Y[random.random(Y.shape) < missing] = np.nan
        G, covariates = lsq.read_plink(str(prefix)), lsq.read_phenotypes(f"{prefix}.cov")
        return partial(lsq.scan, G, Y, covariates=covariates)

    return Python(prepare, lambda hits: hits.n)


def traits_case(n, p, target):
    return Case(
        f"scan of 20 traits, each 5% missing, 10 covariates, {n:,} × {p:,}",
        partial(cohort, n, p),
        {"lsq": several_traits(0.05), "lsq, none missing": several_traits(0)},
        target,
        lambda _, __, counts: f"{counts.mean():.0f} samples a test",
    )


def plink2(options, answer):
    def prepare(prefix, quantity):
        line = f"{PLINK2} --bfile {prefix} --out {prefix} --threads {THREADS} {options}"

        def run():
            subprocess.run(line.split(), check=True, capture_output=True)
            return prefix

        return run

    return Python(prepare, answer)


def from_files(call, answer):
    contender = with_lsq(lambda lsq, G, _: call(lsq, G), answer)
    return Python(lambda prefix, quantity: contender.prepare(prefix), answer)


def kinship_case(n, p, method, target):
    """plink2 has only the standardised matrix, and takes its variances from the frequencies."""
    contenders = {
        "lsq": from_files(
            lambda lsq, G: lsq.kinship(G, method=method), lambda K: K.to_numpy().diagonal()
        ),
        "plink2": plink2(
            "--make-rel meanimpute bin triangle",
            lambda prefix: np.fromfile(f"{prefix}.rel.bin")[np.cumsum(np.arange(1, n + 1)) - 1],
        ),
    }
    return Case(
        f"kinship, {method}, {n:,} × {p:,}, files read",
        partial(cohort, n, p),
        contenders,
        target,
        lambda _, ours, theirs: f"diagonals correlate by {np.corrcoef(ours, theirs)[0, 1]:.3f}",
    )


def pca_case(n, p, target):
    contenders = {
        "lsq": from_files(lambda lsq, G: lsq.pca(G, 10), lambda result: result.eigenvalues),
        "plink2 approx": plink2(
            "--pca 10 approx meanimpute", lambda prefix: np.loadtxt(f"{prefix}.eigenval")
        ),
    }
    name = f"pca, 10 components, {n:,} × {p:,}, files read"
    return Case(name, partial(cohort, n, p), contenders, target)


CASES = [
    binary_case(30_000, 40_000, "within 3× of the linear scan"),
    binary_case(3000, 100_000, ""),
    traits_case(30_000, 40_000, "within 2.5× of the scan with none missing"),
    traits_case(3000, 20_000, ""),
    kinship_case(5000, 40_000, "standardized", "3×"),
    kinship_case(5000, 40_000, "centered", "5×"),
    kinship_case(1500, 10_000, "standardized", ""),
    pca_case(30_000, 10_000, "4×"),
    pca_case(6000, 8000, ""),
]
