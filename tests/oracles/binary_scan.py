"""The study that binary_scan.R reads. Run as `python binary_scan.py FOLDER`."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit


def study():
    """Calls, the disease and its covariates. The last 20 variants have missing calls."""
    random, n = np.random.default_rng(0), 1500
    calls = random.binomial(2, np.tile(np.geomspace(0.003, 0.9, 20), 3), (n, 60)).astype(float)
    C = np.column_stack([random.standard_normal((n, 2)), random.integers(2, size=n)])
    effects = np.where(np.arange(60) % 2, 0.2 / calls.std(axis=0) * 1.5, 0)
    effects[20:40] = 0
    logits = -3.2 + C @ [0.8, -0.4, 0.5] + (calls - calls.mean(axis=0)) @ effects
    y = (random.random(n) < expit(logits)).astype(float)
    calls[:, 40:][random.random((n, 20)) < 0.02] = np.nan
    calls[C[:, 2] == 1, 55:57] = np.nan  # untyped in one batch
    calls[(y == 0) & (np.arange(n) % 2 == 0), 57:59] = np.nan  # untyped in half the controls
    return calls, y, C


if __name__ == "__main__":
    calls, y, C = study()
    pd.DataFrame(np.column_stack([y, C, calls])).to_csv(f"{sys.argv[1]}/study.csv", index=False)
