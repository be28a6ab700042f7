"""The cases, by family. Each contender imports its own libraries, in its own environment."""

import importlib

import numpy as np

from harness import Python


def library(name):
    return importlib.import_module(name)


def timed(module, call, answer=np.asarray, order=None, dtype=None):
    """A contender that runs `call(module, X, y, …)`, with X laid out beforehand."""

    def prepare(X, **rest):
        loaded, X = library(module), np.asarray(X, dtype, order)
        return lambda: call(loaded, X, **rest)

    return Python(prepare, answer)


def in_three_layouts(call, answer=np.asarray):
    return {
        "lsq": timed("lsq", call, answer, "C"),
        "lsq Fortran": timed("lsq", call, answer, "F"),
        "lsq float32": timed("lsq", call, answer, "C", np.float32),
    }


def regression(n, p, correlation=0.0, seed=0):
    """Up to 50 true effects that explain half the variance."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p))
    if correlation:
        X *= np.sqrt(1 - correlation)
        X += np.sqrt(correlation) * random.standard_normal((n, 1))
    return {"X": X, "y": response(X, random)}


def response(X, random):
    count = min(50, X.shape[1])
    signal = X[:, random.choice(X.shape[1], count, replace=False)] @ random.standard_normal(count)
    return signal + signal.std() * random.standard_normal(X.shape[0])
