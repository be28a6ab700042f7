"""Conjugate gradients on several systems at once, against direct solves."""

import numpy as np

from lsq.linalg.krylov import conjugate_gradients
from support import close


def with_eigenvalues(values, seed):
    Q = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values), len(values))))[0]
    return (Q * values) @ Q.T


def solve(matrices, rhs, most_steps=200):
    def apply(v):
        return np.einsum("kij,jk->ik", matrices, v)

    return conjugate_gradients(apply, rhs, np.ones((len(rhs), 1)), 1e-13, most_steps)


def test_each_system_has_its_own_matrix_and_ends_on_its_own():
    spectra = np.ones(20), np.resize([1.0, 3.0], 20), np.linspace(1, 50, 20), np.ones(20)
    matrices = np.array([with_eigenvalues(values, seed) for seed, values in enumerate(spectra)])
    rhs = np.random.default_rng(0).standard_normal((20, 4)) * [1, 1e9, 1e-9, 0]
    found = solve(matrices, rhs)
    assert found.converged
    for M, b, x in zip(matrices, rhs.T, found.x.T, strict=True):
        close(x, np.linalg.solve(M, b), 1e-11)
    steps = np.count_nonzero(found.step_lengths, axis=0)
    assert steps[[0, 1, 3]].tolist() == [1, 2, 0]
    close(found.condition_estimate(), 50, 1e-6)


def test_too_few_steps_or_an_indefinite_matrix_is_no_convergence():
    M = with_eigenvalues(np.linspace(1, 50, 20), 0)
    assert not solve(M[None], np.ones((20, 1)), most_steps=5).converged
    found = solve(np.array([M, -M]), np.ones((20, 2)))
    assert not found.converged
    close(found.x[:, 0], np.linalg.solve(M, np.ones(20)), 1e-11)
