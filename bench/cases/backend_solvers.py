from functools import partial
from operator import itemgetter

import numpy as np

from cases import timed
from harness import Case


def stack(count, n, p, deficient=False):
    random = np.random.default_rng(0)
    X = random.standard_normal((count, n, p))
    if deficient:
        X[:, :, 0] = X[:, :, 1]
    return {"X": X, "y": random.standard_normal((count, n))}


def normal_equations(numpy, X, y):
    transposed = X.swapaxes(1, 2)
    return numpy.linalg.solve(transposed @ X, transposed @ y[..., None])[..., 0]


def stack_case(count, n, p, target="", deficient=False):
    contenders = {
        "lsq": timed("lsq", lambda lsq, X, y: lsq.lstsq(X, y)[0]),
        "lsq with s": timed("lsq", lambda lsq, X, y: tuple(lsq.lstsq(X, y)), itemgetter(0)),
        "NumPy loop": timed(
            "numpy.linalg", lambda la, X, y: [la.lstsq(*pair)[0] for pair in zip(X, y, strict=True)]
        ),
    }
    if n > p and not deficient:
        contenders["normal equations"] = timed("numpy", normal_equations)
    name = f"lstsq, a stack of {count:,} × {n:,} × {p:,}" + (", deficient" if deficient else "")
    return Case(name, partial(stack, count, n, p, deficient), contenders, target)


def mixtures(n, p, k, shared):
    """Positive profiles, of which half are in each mixture. With `shared`, they are correlated."""
    random = np.random.default_rng(0)
    X = random.random((n, p))
    if shared:
        X = random.lognormal(0, 1, (n, 1)) * (1 + X)
    shares = random.random((p, k)) * (random.random((p, k)) < 0.5)
    return {"X": X, "y": X @ shares + 0.1 * random.standard_normal((n, k))}


def nnls_case(n, p, k, target="", shared=False):
    def fitted(solve):
        return lambda module, X, y: X @ solve(module, X, y) if n < p else solve(module, X, y)

    contenders = {
        "lsq": timed("lsq", fitted(lambda lsq, X, y: lsq.nnls(X, y)[0])),
        "SciPy": timed(
            "scipy.optimize",
            fitted(lambda scipy, X, y: np.transpose([scipy.nnls(X, b)[0] for b in y.T])),
        ),
    }
    name = f"nnls {n:,} × {p:,}, {k:,} responses" + (", correlated" if shared else "")
    return Case(name, partial(mixtures, n, p, k, shared), contenders, target)


CASES = [
    stack_case(100_000, 30, 5, "50×"),
    stack_case(20_000, 30, 5, deficient=True),
    stack_case(5000, 200, 12),
    stack_case(10_000, 6, 20),
    stack_case(200, 1000, 50),
    nnls_case(2000, 60, 1000, "30×"),
    nnls_case(20_000, 500, 1, "20×"),
    nnls_case(500, 22, 2000, shared=True),
    nnls_case(5000, 300, 1, shared=True),
    nnls_case(200, 3000, 1),
]
