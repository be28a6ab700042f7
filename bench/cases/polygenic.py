import os
from functools import partial

import numpy as np

from cases import library
from cases.genomics import THREADS, commands, saved, with_lsq
from harness import Case

LDAK = os.environ.get("LSQ_BENCH_LDAK", "ldak")


def cohort(n, p, **options):
    G, traits, covariates, _ = library("lsq").datasets.simulate_cohort(n, p, **options)
    data = saved(G, traits.trait, covariates.to_numpy().T)
    table = G.samples[["fid", "iid"]].rename(columns=str.upper).assign(y=traits.trait)
    table.to_csv(f"{data['prefix']}.pheno", sep="\t", index=False)
    return data


def model_then_scan(prior, lsq, G, prefix):
    y, covariates = G.samples.pheno1, lsq.read_phenotypes(f"{prefix}.cov")
    model = lsq.polygenic(G, y, covariates=covariates, prior=prior)
    return lsq.scan(G, y, covariates=covariates, polygenic=model)


def case(n, p, target, **options):
    inputs = f"--bfile g --pheno g.pheno --covar g.cov --max-threads {THREADS}"
    kvik = [f"{LDAK} --kvik-step{step} kvik {inputs}" for step in (1, 2)]
    bolt = (
        "bolt --bfile g --phenoFile g.pheno --phenoCol y --covarFile g.cov --qCovarCol C{0:9} "
        f"--lmmInfOnly --numThreads {THREADS} --statsFile bolt.tsv"
    )
    contenders = {
        "lsq": with_lsq(partial(model_then_scan, "auto"), lambda hits: hits.t.abs()),
        "lsq normal": with_lsq(partial(model_then_scan, "normal"), lambda hits: hits.t.abs()),
        "LDAK-KVIK": commands(kvik, "kvik.step2.assoc", lambda table: table.Wald_Stat),
        "BOLT-LMM": commands([bolt], "bolt.tsv", lambda table: table.BETA / table.SE),
    }
    return Case(
        f"polygenic, then scan, {n:,} × {p:,}, files read",
        partial(cohort, n, p, **options),
        contenders,
        target,
        lambda _, __, t: f"{np.sum(t > 5.4513)} past 5e-8",
    )


CASES = [
    case(30_000, 40_000, "10× LDAK-KVIK, 15× BOLT-LMM"),
    case(8000, 16_000, "", seed=1, chromosomes=22, populations=3, family_size=4),
]
