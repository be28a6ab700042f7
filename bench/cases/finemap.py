from functools import partial

import numpy as np

from cases import library, timed
from harness import Case, Python, R


def linked(n, p, effects, share):
    """Counts of alleles with linkage, and a trait of which a few explain `share`."""
    random = np.random.default_rng(0)
    X = library("lsq").datasets.simulate_genotypes(n, p).to_numpy()
    signal = X[:, random.choice(p, effects, replace=False)] @ random.standard_normal(effects)
    noise = random.standard_normal(n)
    return {"X": X, "y": signal / signal.std() * np.sqrt(share / (1 - share)) + noise}


def finemap(X, y):
    return library("lsq").finemap(X, y).pip


def from_genotypes(X, y):
    return partial(finemap, library("lsq").Genotypes.from_numpy(X), y)


def case(n, p, effects, share, target=""):
    contenders = {
        "lsq": timed("lsq", lambda lsq, X, y: finemap(X, y)),
        "lsq Genotypes": Python(from_genotypes),
        "susieR": R("library(susieR)", "susie(X, y)", "result$pip"),
    }
    name = f"finemap, {n:,} × {p:,}, {effects} effects that explain {share:.0%}"
    return Case(name, partial(linked, n, p, effects, share), contenders, target)


CASES = [
    case(20_000, 2_000, 3, 0.05, "5×; 10× on Genotypes"),
    case(500, 2_000, 3, 0.3, "10×"),
    case(5_000, 1_000, 8, 0.03),
]
