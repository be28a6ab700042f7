from functools import partial

import numpy as np

from cases import library, timed
from harness import Case, Python, R


def panel(n, p, workers, firms, reach=None):
    """With a `reach`, each worker moves among that many neighbouring firms on a line."""
    random = np.random.default_rng(0)
    g = random.integers(workers, size=n)
    h = random.integers(reach or firms, size=n) + (g * firms // workers if reach else 0)
    effects = random.standard_normal(workers)[g] + random.standard_normal(h.max() + 1)[h]
    X = np.asfortranarray(random.standard_normal((n, p)) + 0.5 * effects[:, None])
    y = X.sum(axis=1) + effects + random.standard_normal(n)
    return {"X": X, "y": y, "g": g.astype(np.int32), "h": h.astype(np.int32)}


def formula_call(call, answer):
    def prepare(X, **columns):
        lsq = library("lsq")
        frame = library("pandas").DataFrame({f"x{j}": x for j, x in enumerate(X.T)} | columns)
        terms = " + ".join(frame.columns[: X.shape[1]])
        return lambda: call(lsq, f"y ~ {terms}", frame)

    return Python(prepare, answer)


def absorb_case(name, data, target=""):
    setup = (
        "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE); "
        "d <- data.frame(X, y, g, h); f <- xpd(y ~ .[names(d)[1:ncol(X)]] | g + h)"
    )
    contenders = {
        "lsq": timed(
            "lsq", lambda lsq, X, y, g, h: lsq.ols(X, y, absorb=[g, h]), lambda fit: fit.params
        ),
        "lsq formula": formula_call(
            lambda lsq, formula, frame: lsq.ols(formula, frame, absorb=["g", "h"]),
            lambda fit: fit.params,
        ),
        "fixest": R(setup, "feols(f, d, vcov = 'iid')", "coef(result)"),
        "fixest matrix": R(setup, "feols.fit(y, X, d[c('g', 'h')], vcov = 'iid')", "coef(result)"),
    }
    return Case(f"ols(absorb=), {name}", data, contenders, target)


def dummies_case(n, levels, target=""):
    def fit_and_print(lsq, formula, frame):
        fit = lsq.ols(f"{formula} + C(g)", frame)
        str(fit.summary())
        return fit

    contenders = {"lsq": formula_call(fit_and_print, lambda fit: fit.params)}
    name = f"y ~ x + C(g) and its summary, {n:,} rows, {levels:,} levels"
    return Case(name, partial(panel, n, 1, levels, 1), contenders, target)


CASES = [
    absorb_case("10⁶ × 10, 10⁵ and 10³ levels", partial(panel, 10**6, 10, 10**5, 1000), "3×"),
    absorb_case("10⁶ × 3, 10⁵ and 2·10⁴ levels", partial(panel, 10**6, 3, 10**5, 20_000)),
    absorb_case("a chain, 10⁵ × 3, 10⁴ and 3,000 levels", partial(panel, 10**5, 3, 10**4, 3000, 3)),
    dummies_case(200_000, 10_000, "2 s"),
    dummies_case(1_000_000, 100_000),
]
