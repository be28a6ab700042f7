"""The contract of the design-matrix interface, over every storage and at the edges of its tiles."""

import numpy as np
import pytest
from scipy import sparse

import lsq
from lsq import _core
from lsq.inputs.frames import read_matrix
from lsq.matrix.sparse import sparse_as_given
from support import STORAGES, close, regression, storable, with_ones

SHAPES = [(1, 1), (7, 3), (127, 8), (129, 13), (257, 25), (4200, 9), (33, 530)]


@pytest.fixture(params=STORAGES)
def store(request):
    return lambda X: read_matrix(STORAGES[request.param](X), "X").storage


@pytest.mark.parametrize("shape", [*SHAPES, (40_000, 3), (21, 9001)])
def test_views_products_and_moments(store, shape):
    random = np.random.default_rng(1)
    X = storable(regression(*shape)[0])
    rows, columns = (np.sort(random.permutation(k)[: 1 + 2 * k // 3]) for k in shape)
    for storage, dense in [
        (store(X), X),
        (store(X).take_rows(rows), X[rows]),
        (store(X).take_columns(columns).take_rows(rows[::-1]), X[rows[::-1]][:, columns]),
    ]:
        n, p = dense.shape
        w, center = random.random(n) + 0.1, random.standard_normal(p)
        assert np.array_equal(storage.to_array(), dense)
        for width in (1, 5):
            v, b = random.standard_normal((n, width)), random.standard_normal((p, width))
            b[1::3] = b[2::3] = 0
            close(storage.cross(v, center), (dense - center).T @ v, 1e-12)
            close(storage.times(b, center), (dense - center) @ b, 1e-12)
            close(
                _core.Design((storage.core(),)).row_squares(b),
                np.square(dense @ b).sum(axis=1),
                1e-12,
            )
        mean, sd = storage.moments(w)
        np.testing.assert_allclose(mean, np.average(dense, 0, w), atol=1e-13)
        np.testing.assert_allclose(sd**2, np.average((dense - mean) ** 2, 0, w), atol=1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limit", [0, 1024])
def test_triangle_and_gram_reproduce_the_cross_product(store, shape, limit):
    random = np.random.default_rng(2)
    X, w = storable(regression(*shape)[0]), random.random(shape[0]) + 0.1
    shift, scale = np.append(0, X[0]), np.append(1, random.random(shape[1]) + 0.5)
    A = (with_ones(X) - shift) * scale * np.sqrt(w)[:, None]
    design = _core.Design((store(X).core(),), True, shift, scale, w)
    R, _ = _core.triangle(design, limit)
    assert np.array_equal(R, np.triu(R))
    close(R.T @ R, A.T @ A, 1e-13)
    close(_core.Gram.of(design).to_array(), A.T @ A, 1e-13)
    if shape[0] < 300:
        close(_core.Gram.of(design.transposed()).to_array(), A @ A.T, 1e-13)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.bool_, np.int16, np.int64, np.float16])
def test_other_types_are_read_as_numbers(dtype):
    X = np.random.default_rng(0).integers(-100, 100, (70, 11)).astype(dtype)
    assert np.array_equal(read_matrix(X, "X").storage.to_array(), X.astype(float))


@pytest.mark.parametrize("factor", [1e-300, 1e-170, 1e170, 1e300])
def test_moments_at_any_magnitude(factor):
    x = np.random.default_rng(0).standard_normal((100, 1))
    mean, sd = read_matrix(x * factor, "X").storage.moments()
    close(np.append(mean, sd) / factor, [x.mean(), x.std()], 1e-13)


def test_a_constant_column_has_no_spread_at_all(store):
    X = np.column_stack([np.full(50, 0.1015625), np.append(np.full(45, 3.0), np.zeros(5))])
    assert store(X).moments(np.append(np.linspace(1, 2, 45), np.zeros(5)))[1].tolist() == [0, 0]


@pytest.mark.parametrize("shape", [(60, 5), (3000, 40), (9, 700)])
def test_products_keep_their_digits_beside_a_large_mean(store, shape):
    X = np.round(regression(*shape)[0] * 4)
    storage, center = store(X + 2.0**22), np.full(shape[1], 2.0**22)
    v, b = np.sin(np.arange(shape[0]))[:, None], np.sin(np.arange(shape[1]))[:, None]
    close(storage.times(b, center), X @ b, 1e-13)
    close(storage.cross(v, center), X.T @ v, 1e-13)
    close(storage.moments()[1], X.std(axis=0), 1e-13)


def test_a_zero_coefficient_does_not_hide_a_nan(store):
    X = storable(regression(50, 30)[0])
    X[7, 3], X[20, 29] = np.nan, np.inf
    assert store(X).non_finite_rows().tolist() == [7, 20]


@pytest.mark.parametrize(
    ("shape", "density"), [((5000, 300), 0.003), ((40, 9000), 0.1), ((60_000, 6), 0.3)]
)
def test_sparse_products(shape, density):
    X = sparse.random_array(shape, density=density, rng=0, format="csc")
    storage, dense, center = read_matrix(X, "X").storage, X.toarray(), np.cos(np.arange(shape[1]))
    for width in (1, 7):
        v, b = (regression(size, width)[0] for size in shape)
        close(storage.cross(v, center), (dense - center).T @ v, 1e-12)
        close(storage.times(b, center), (dense - center) @ b, 1e-12)
    close(
        storage.take_rows(np.arange(40)).core().outer_products(), dense[:40] @ dense[:40].T, 1e-13
    )


@pytest.mark.parametrize("shape", [(1, 1), (60, 5), (40_000, 9), (30, 9000)])
@pytest.mark.parametrize("mean", [0, 2.0**40])
def test_compressed_rows_multiply_as_given_and_keep_their_digits(shape, mean):
    X = np.round(sparse.random_array(shape, density=0.3, rng=0).toarray() * 9)
    center = np.append(mean, np.zeros(shape[1] - 1))
    whole = sparse.csr_array(X + center)
    # Each entry is stored twice, as two halves.
    halves = sparse.csr_array(
        (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr), shape
    )
    for matrix in (whole, halves, sparse.csr_matrix(whole)):
        for width in (1, 3):
            b = regression(shape[1], width)[0]
            close(sparse_as_given(matrix, "X").times(b, center), X @ b, 1e-13)
        assert np.array_equal(sparse_as_given(matrix, "X").to_array(), X + center)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_sparse_rows_to_predict_are_checked(kind):
    X, y = regression(30, 4)
    fit, new = lsq.lasso(X, y, 1e6), kind(X)
    new.data[-1] = np.nan
    with pytest.raises(ValueError, match="row 29, column 'x3'"):
        fit.predict(new)
    new.indices[-1] = 30
    for call in (fit.predict, lsq.leverage):
        with pytest.raises(ValueError, match="damaged"):
            call(new)


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_wide_integers_are_read_in_place_and_exactly(dtype):
    X = np.random.default_rng(0).integers(2**30, 2**30 + 9, (50, 3), dtype)
    assert read_matrix(X, "X").storage.array is X
    assert np.array_equal(lsq.ols(X, np.arange(50)).se, lsq.ols(X * 1.0, np.arange(50)).se)
