"""Hard designs for ridge, and the errors of fits to them."""

import numpy as np


def hard_design(random, n, p):
    X = random.standard_t(random.choice([1.5, 3, 30]), (n, p))
    kind = random.integers(7)
    if kind == 0:
        X += 10 ** random.uniform(0, 3) * random.standard_normal((n, 1))
    elif kind == 1:
        X *= 10 ** random.uniform(-4, 4, p)
    elif kind == 2:
        X += 10 ** random.uniform(0, 9) * random.random(p)
    elif kind == 3:
        X[:, : p // 2] = np.eye(p // 2)[random.integers(p // 2, size=n)]
    elif kind == 4:
        X[:, -5:] = X[:, :5]
        X[-5:] = X[:5]
    elif kind == 5:
        X = X[:, :5] @ random.standard_normal((5, p)) + 10 ** random.uniform(-5, 0) * X
    signal = (X - X.mean(axis=0)) @ (random.standard_normal(p) / X.std(axis=0).clip(1e-9))
    return X, signal + 10 ** random.uniform(-6, 2) * random.standard_normal(n)


def precise_fit(X, y, lam):
    """The coefficients and residuals: a solution by the SVD, corrected in long double."""
    A, b = (v - v.mean(axis=0) for v in (X.astype(np.longdouble), y.astype(np.longdouble)))
    A -= A.mean(axis=0)
    norms = np.sqrt(np.square(A).sum(axis=0) + lam).astype(float)
    stacked = np.vstack([A.astype(float), np.sqrt(lam) * np.eye(len(norms))]) / norms
    _, values, right = np.linalg.svd(stacked, full_matrices=False)
    coef = np.zeros(len(norms), np.longdouble)
    for _ in range(12):
        gradient = (A.T @ (b - A @ coef) - lam * coef) / norms
        coef += right.T @ (right @ gradient / values**2) / norms
    return coef.astype(float), (b - A @ coef).astype(float)


def fit_errors(X, y, lam, fits):
    """For each fit, the relative errors of its coefficients and of its residuals."""
    coef, residuals = precise_fit(X, y, lam)
    sd = X.std(axis=0)
    sizes = np.linalg.norm(coef * sd), np.linalg.norm(y)
    differences = [((fit.coef - coef) * sd, fit.residuals - residuals) for fit in fits]
    return np.array([list(map(np.linalg.norm, pair)) for pair in differences]) / sizes
