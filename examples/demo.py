"""A regression with its inference, then ridge and a lasso path with p ≫ n."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

import lsq

T = TypeVar("T")


def seconds(call: Callable[[], T]) -> tuple[float, T]:
    """The best of two runs, after a pause in which other libraries' threads go to sleep."""
    time.sleep(0.2)
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def numpy_ridge(X: np.ndarray, y: np.ndarray, lam: float) -> np.ndarray:
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    return Z.T @ np.linalg.solve(Z @ Z.T + lam * np.eye(len(y)), y - y.mean()) / X.std(axis=0)


def compare(title: str, ours: Callable[[], np.ndarray], numpy: Callable[[], np.ndarray]) -> None:
    (our_time, answer), (numpy_time, expected) = seconds(ours), seconds(numpy)
    print(
        f"{title}: lsq {our_time:.3f} s, NumPy {numpy_time:.3f} s ({numpy_time / our_time:.1f}×); "
        f"answers differ by {np.abs(answer - expected).max():.0e}"
    )


prostate = lsq.datasets.prostate()
predictors, _, _ = lsq.standardize(prostate.drop(columns="lpsa"), ddof=1)
print(lsq.ols(predictors, prostate.lpsa).summary(), end="\n\n")

random = np.random.default_rng(0)
A, b = random.standard_normal((300_000, 50)), random.standard_normal(300_000)
compare("lstsq, 300,000 × 50", lambda: lsq.lstsq(A, b)[0], lambda: np.linalg.lstsq(A, b)[0])

X = random.standard_normal((400, 40_000))
y = X[:, :10].sum(axis=1) + 2 * random.standard_normal(400)
compare("ridge, 400 × 40,000", lambda: lsq.ridge(X, y, 1e4).coef, lambda: numpy_ridge(X, y, 1e4))

elapsed, path = seconds(lambda: lsq.lasso_path(X, y))
print(f"lasso path, 400 × 40,000: {elapsed:.3f} s for 100 λ, worst gap {path.gaps.max():.0e}")
print("First to enter (x0 to x9 are real):", *path.at(path.lams[path.n_nonzero <= 10][-1]).selected)
