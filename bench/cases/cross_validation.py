"""Cross-validation on genotypes and on groups. LSQ_BENCH_BIGSTATSR may name another Rscript."""

from functools import partial

import numpy as np

from cases import library, regression, timed
from cases.genomics import THREADS, saved
from harness import Case, Python, R

BIGSTATSR = """
suppressMessages(library(bigsnpr))
options(bigstatsr.check.parallel.blas = FALSE, default.nproc.blas = 1)
prefix <- rawToChar(as.raw(path))
G <- snp_attach(snp_readBed(paste0(prefix, ".bed")))$genotypes
G <- snp_fastImputeSimple(G, "mean2")
"""


def cohort(n, p, trait="trait"):
    """The path of the files goes as bytes, which R can read too."""
    G, traits, _, _ = library("lsq").datasets.simulate_cohort(n, p)
    path = np.frombuffer(str(saved(G, traits[trait], [])["prefix"]).encode(), np.uint8)
    return {"path": path, "y": traits[trait].to_numpy()}


def on_genotypes(model, as_matrix=False, **options):
    def prepare(path, y):
        lsq = library("lsq")
        X = lsq.read_plink(path.tobytes().decode())
        if as_matrix:
            X = X.to_numpy()
            X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
        return lambda: getattr(lsq, model)(X, y, **options)

    return Python(prepare, lambda cv: np.array([cv.deviance.min()]))


def wide_case(n, p, family, target=""):
    """bigstatsr draws its own folds. Its binary loss is half the deviance."""
    binary = family == "binomial"
    call = f"{'big_spLogReg' if binary else 'big_spLinReg'}(G, y, K = 10, ncores = {THREADS})"
    contenders = {
        "lsq": on_genotypes("lasso_cv", family=family),
        "bigstatsr": R(BIGSTATSR, call, f"{2 if binary else 1} * summary(result)$validation_loss"),
    }
    data = partial(cohort, n, p, "disease" if binary else "trait")
    return Case(f"lasso_cv, {family}, defaults, genotypes {n:,} × {p:,}", data, contenders, target)


def tall_case(model, **options):
    contenders = {
        "lsq": on_genotypes(model, **options),
        "lsq, as a matrix": on_genotypes(model, as_matrix=True, **options),
    }
    name = f"{model}, {options or 'defaults'}, genotypes 30,000 × 600"
    return Case(name, partial(cohort, 30_000, 600), contenders, "1×")


def pairs_case():
    def cv(lsq, X, y, size):
        return lsq.ridge_cv(X, y, groups=np.arange(len(y)) // size if size > 1 else None).mse

    contenders = {
        "lsq": timed("lsq", partial(cv, size=2)),
        "lsq, no groups": timed("lsq", partial(cv, size=1)),
    }
    return Case(
        "ridge_cv, 16,000 × 20 in pairs", partial(regression, 16_000, 20), contenders, "0.1×"
    )


CASES = [
    wide_case(26_000, 40_000, "gaussian", "20×"),
    wide_case(4000, 8000, "gaussian"),
    wide_case(4000, 8000, "binomial"),
    tall_case("lasso_cv"),
    tall_case("ridge_cv"),
    tall_case("ridge_cv", folds=10),
    pairs_case(),
]
