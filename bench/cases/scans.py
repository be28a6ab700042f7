from functools import partial

import numpy as np

from cases import library
from cases.genomics import saved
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


CASES = [
    binary_case(30_000, 40_000, "within 3× of the linear scan"),
    binary_case(3000, 100_000, ""),
]
