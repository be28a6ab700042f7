"""The blocked factorisations against NumPy, at sizes on either side of their block edges."""

import numpy as np
import pytest

import lsq
from lsq import _core

# One tile, pipelined tiles, several Cholesky bands, several sweeps, and row blocks that merge.
SHAPES = [(9, 7), (700, 97), (13_000, 193), (600, 257), (6500, 403), (1100, 521), (1300, 1031)]


def on_several_thread_counts(compute):
    results = []
    for count in (1, 5):
        with lsq.threads(count):
            results.append(compute())
    assert results[0].tobytes() == results[1].tobytes()
    return results[0]


@pytest.mark.parametrize("limit", [0, np.inf], ids=["householder", "cholesky"])
@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_the_triangle_has_the_cross_products_and_residuals(n, p, limit):
    data = np.random.default_rng(p).standard_normal((n, p + 30))
    design = _core.Design((_core.dense(data),))
    rows = on_several_thread_counts(lambda: _core.trapezoid(design, p, limit))
    assert not np.tril(rows[:p], -1).any()
    np.testing.assert_allclose(rows[:, :p].T @ rows, data[:, :p].T @ data, atol=1e-13 * n)
    np.testing.assert_allclose((rows**2).sum(axis=0), (data**2).sum(axis=0), rtol=1e-12)


@pytest.mark.parametrize("p", [63, 65, 512, 577])
def test_a_ridge_system_is_solved(p):
    X = np.asfortranarray(np.random.default_rng(p).standard_normal((p + 700, p)))
    rhs, none = X[:2].T, X[:0]

    def solve():
        gram = _core.Gram.of(_core.Design((_core.dense(X),)))
        return gram.factor(none, none, 2.0, np.inf).solve_normal(rhs)

    expected = np.linalg.solve(X.T @ X + 2 * np.eye(p), rhs)
    np.testing.assert_allclose(on_several_thread_counts(solve), expected, atol=1e-15)


@pytest.mark.parametrize("place", [0, 255, 256, 599])
def test_a_negative_pivot_is_seen_in_any_band(place):
    matrix = np.eye(600)
    matrix[place, place] = -1
    none = matrix[:0]
    assert _core.Gram.from_array(matrix).factor(none, none, 0.0, np.inf) is None


@pytest.mark.parametrize("p", [505, 640, 701])
def test_the_inverse_of_a_triangle(p):
    r = np.linalg.qr(np.random.default_rng(p).standard_normal((2 * p, p)), mode="r")
    inverse = on_several_thread_counts(lambda: _core.inverse_transposed(r))
    np.testing.assert_allclose(inverse @ r.T, np.eye(p), atol=1e-14)


def test_both_halves_of_a_gram_matrix_are_filled():
    X = np.random.default_rng(0).integers(-9, 9, (300, 203)).astype(float)
    gram = _core.Gram.of(_core.Design((_core.dense(X),)))
    np.testing.assert_array_equal(on_several_thread_counts(gram.to_array), X.T @ X)
