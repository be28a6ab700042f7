from functools import partial

import numpy as np

from cases import library, timed
from harness import Case, Python, R


def expression(missing):
    random = np.random.default_rng(0)
    Y = random.standard_normal((500, 20_000)) * np.sqrt(4 / random.chisquare(4, 20_000))
    Y[random.random(Y.shape) < missing] = np.nan
    return {"X": random.standard_normal((500, 9)), "Y": Y}


def many_case(missing, target):
    def moderated(lsq, X, Y):
        return lsq.ols_many(X, Y).moderate().table("x0")

    limma = R(
        "library(limma); E <- t(Y); design <- cbind(1, X)",
        'topTable(eBayes(lmFit(E, design)), 2, number = Inf, sort.by = "none")',
        "result$t",
    )
    contenders = {"lsq": timed("lsq", moderated, lambda table: table.t), "limma": limma}
    name = f"ols_many, moderated, 500 × 10, 20,000 responses, {missing:.0%} NaN"
    return Case(name, partial(expression, missing), contenders, target)


def grouped(n, levels):
    random = np.random.default_rng(0)
    g, x = random.integers(levels, size=n), random.standard_normal(n)
    return {"g": g, "x": x, "y": x + np.sin(g) + random.standard_normal(n)}


def formula_case(n, levels, target):
    def contender(frames, module, call):
        def prepare(g, x, y):
            names = np.array([f"level{k:03}" for k in range(levels)])
            frame, loaded = (
                library(frames).DataFrame({"g": names[g], "x": x, "y": y}),
                library(module),
            )
            return lambda: call(loaded.ols("y ~ g + x", frame))

        return Python(prepare)

    contenders = {
        "lsq": contender("pandas", "lsq", lambda fit: fit.t),
        "lsq Polars": contender("polars", "lsq", lambda fit: fit.t),
        "statsmodels": contender(
            "pandas", "statsmodels.formula.api", lambda model: model.fit().tvalues
        ),
    }
    name = f"formula with a text factor of {levels} levels, {n:,} rows"
    return Case(name, partial(grouped, n, levels), contenders, target)


CASES = [
    many_case(0, "10×"),
    many_case(0.01, "5×"),
    formula_case(1_000_000, 50, "10×"),
    formula_case(200, 4, ""),
]
