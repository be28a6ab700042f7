"""The folds of tall genotypes, whose Gram matrices all follow from that of the whole."""

from dataclasses import replace

import numpy as np
import pytest

from lsq import Genotypes
from lsq.matrix.storage import DenseStorage
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.packed_factor import PackedFactors
from support import close, search_seeds


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(200, 8))
def test_a_training_set_has_the_products_of_its_own_imputed_calls(seed):
    random = np.random.default_rng(seed)
    n = random.choice([700, 4500])
    p = random.integers(17, 70)
    calls = random.binomial(2, random.uniform(0.02, 0.98, p), (n, p)).astype(float)
    calls[random.random((n, p)) < random.choice([0, 0.01, 0.2])] = np.nan
    held_out = random.random(n) < 0.2
    calls[~held_out, 0] = 2  # constant in training
    calls[~held_out, 1] = np.nan
    calls[held_out, 2] = np.nan
    if seed % 2:  # nearly all of its variation is held out
        calls[~held_out, 3] = np.arange(np.count_nonzero(~held_out)) % 500 == 0
    samples = random.permutation(n)[: n - seed % 3 * 50] if seed % 3 else np.arange(n)
    flipped = random.random(p) < 0.3
    X = replace(Genotypes.from_numpy(calls)._storage, flipped=flipped)
    X = X.take_rows(samples) if seed % 3 else X
    y = random.standard_normal((len(samples), 1))
    rows = Observations(X, DenseStorage(y[:, :0]), y, None)

    factor = PackedFactors(rows, 1e4).without(held_out[samples])

    kept = np.ma.masked_invalid(np.where(flipped, 2 - calls, calls)[samples][~held_out[samples]])
    values = kept.filled(0)
    observed = 1.0 * ~np.ma.getmaskarray(kept)
    # Sums of small integers are exact. Centring on the nearest integer first avoids cancellation.
    counts = observed.sum(axis=0).clip(1)
    values -= observed * np.round(values.sum(axis=0) / counts)
    rest = values.sum(axis=0) / counts
    half = (values.T @ observed) * rest
    expected = values.T @ values - half - half.T + (observed.T @ observed) * np.outer(rest, rest)
    r = factor.r[1:, 1:-1]
    norms = np.sqrt(expected.diagonal()).clip(0.5)
    close(r.T @ r / np.outer(norms, norms), expected / np.outer(norms, norms), 1e-13)
