"""The passes of the whole-genome model, against dense float64 algebra."""

from itertools import islice

import numpy as np
import pytest

import lsq
from lsq import _core
from lsq.matrix.storage import DenseStorage
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.quadrature import lanczos_steps
from lsq.solvers.polygenic.variational import fit_effects
from support import close


def genome_and_dense(n, p, rows=None, missing=0.02):
    G, _, C, _ = lsq.datasets.simulate_cohort(n, p, chromosomes=3, covariates=2, missing=missing)
    rows = np.arange(n) if rows is None else rows
    G, C = G[rows], C.to_numpy()[rows]
    genome = Genome(G._storage, G.variants.chrom.astype(int).to_numpy() - 1, DenseStorage(C))
    X = G.to_numpy()
    Z = np.nan_to_num(X - np.nanmean(X, axis=0))
    Z /= np.where(Z.any(axis=0), Z.std(axis=0), 1)
    Q = np.linalg.qr(np.column_stack([np.ones(len(C)), C]))[0]
    return genome, Z - Q @ (Q.T @ Z)


def residuals(genome, count):
    noise = np.random.default_rng(0).standard_normal((genome.calls.shape[0], count))
    return genome.projection.residuals(noise)


# The edges of a word, a cache line, a task and a block; and samples in another order.
@pytest.mark.parametrize(
    ("n", "p", "columns", "rows"),
    [
        (61, 33, 1, None),
        (257, 256, 16, None),
        (1025, 1025, 17, None),
        (4097, 40, 33, None),
        (700, 300, 5, np.arange(700)[::-3]),
    ],
)
def test_kinship_products(n, p, columns, rows):
    genome, Z = genome_and_dense(n, p, rows)
    v, left_out = residuals(genome, columns), np.arange(columns) % 4 - 1
    kept = (genome.group[:, None] != left_out) & (genome.scale > 0)[:, None]
    close(genome.kinship_times(v, left_out), Z @ (Z.T @ v * kept) / kept.sum(axis=0), 1e-4)
    close(genome.grams[:256, : min(p, 256)], Z[:, :256].T @ Z[:, :256], 1e-4)


def test_the_normal_prior_gives_ridge_without_each_chromosome():
    genome, Z = genome_and_dense(400, 600, np.arange(5, 400))
    Y = residuals(genome, 1).repeat(4, axis=1)
    priors = [_core.EffectPrior(0, 0, 1 / 900, 1, 1, group) for group in range(-1, 3)]
    effects = np.zeros((600, 4), np.float32, order="F")
    found = fit_effects(genome, priors, Y, effects, 1e-5, "")
    for k in range(4):
        own = Z * (genome.group != k - 1)
        expected = np.linalg.solve(own.T @ own + 900 * np.eye(600), own.T @ Y[:, k])
        close(effects[:, k], expected, 1e-3)
        close(found[:, k], Y[:, k] - own @ expected, 1e-3)


@pytest.mark.parametrize("efficiency", [1.0, 0.4])
def test_each_effect_of_a_mixture_is_its_posterior_mean(efficiency):
    genome, Z = genome_and_dense(500, 300)
    y = residuals(genome, 1) + Z[:, [20, 200]] @ [[0.4], [-0.2]]
    share, variances = 0.01, np.array([0.05, 1e-4])
    effects = np.zeros((300, 1), np.float32, order="F")
    prior = _core.EffectPrior(share, *variances, 1, efficiency, -1)
    r = fit_effects(genome, [prior], y, effects, 1e-5, "")
    varies = genome.squares > 0
    information = efficiency * np.square(Z[:, varies]).sum(axis=0)[:, None]
    estimate = effects[varies] + Z[:, varies].T @ r / information
    marginal = variances + 1 / information
    weights = [share, 1 - share] * np.exp(-0.5 * estimate**2 / marginal) / np.sqrt(marginal)
    mean = (weights * estimate * variances / marginal).sum(axis=1) / weights.sum(axis=1)
    close(effects[varies, 0], mean, 1e-3)
    assert np.abs(mean).max() > 0.1


@pytest.mark.parametrize("rank", [3, 200])
def test_quadrature_gives_any_quadratic_form(rank):
    random = np.random.default_rng(0)
    root = random.standard_normal((100, rank)) / np.sqrt(rank)
    K, v = root @ root.T, random.standard_normal((100, 1))
    *_, rule = islice(lanczos_steps(lambda u: K @ u, v), 20)
    expected = (v.T @ np.linalg.solve(np.eye(100) + 2 * K, v) / (v.T @ v)).item()
    assert rule.mean(lambda nodes: 1 / (1 + 2 * nodes)) == pytest.approx(expected, rel=1e-6)
