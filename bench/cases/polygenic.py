import os
from functools import partial

import numpy as np

from cases import library
from cases.genomics import commands, saved, with_lsq
from harness import Case

THREADS = os.cpu_count()


def cohort(n, p):
    G, traits, covariates, _ = library("lsq").datasets.simulate_cohort(n, p)
    return saved(G, traits.trait, covariates.to_numpy().T)


def model_then_scan(prior, lsq, G, prefix):
    y, covariates = G.samples.pheno1, lsq.read_phenotypes(f"{prefix}.cov")
    model = lsq.polygenic(G, y, covariates=covariates, prior=prior)
    return lsq.scan(G, y, covariates=covariates, polygenic=model)


def case(n, p, target):
    bolt = (
        "bolt --bfile g --phenoUseFam --covarFile g.cov --qCovarCol c{0:9} --lmmInfOnly "
        f"--numThreads {THREADS} --statsFile bolt.tsv"
    )
    contenders = {
        "lsq": with_lsq(partial(model_then_scan, "auto"), lambda hits: hits.t.abs()),
        "lsq normal": with_lsq(partial(model_then_scan, "normal"), lambda hits: hits.t.abs()),
        "BOLT-LMM": commands([bolt], "bolt.tsv", lambda table: table.BETA / table.SE),
    }
    return Case(
        f"polygenic, then scan, {n:,} × {p:,}, files read",
        partial(cohort, n, p),
        contenders,
        target,
        lambda _, __, t: f"{np.sum(t > 5.4513)} past 5e-8",
    )


CASES = [case(30_000, 40_000, "15×"), case(5000, 10_000, "")]
