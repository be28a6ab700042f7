"""The contract of the design-matrix interface, over every storage and at the edges of its tiles."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import lsq
from lsq import _core
from lsq.genomics.dosages import DosageStorage
from lsq.genomics.packed import PackedStorage
from lsq.inputs.frames import read_matrix
from lsq.matrix.sparse import sparse_as_given
from support import STORAGES, close, regression, storable, with_ones

SHAPES = [(1, 1), (7, 3), (127, 8), (129, 13), (257, 25), (4200, 9), (33, 530)]


@pytest.fixture(params=STORAGES)
def store(request):
    return reader(STORAGES[request.param])


def genotypes(shape, missing, flips):
    """Packed calls, the numbers that they read as, and where they are missing."""
    random = np.random.default_rng(3)
    calls = random.binomial(2, random.random(shape[1]), shape).astype(float)
    calls[random.random(shape) < missing * (np.arange(shape[1]) % 3)] = np.nan
    fill, flipped = 2 * random.random(shape[1]), random.random(shape[1]) < flips
    packed = _core.pack_calls(_core.dense(calls))
    storage = PackedStorage((packed,), shape[0], None, np.arange(shape[1]), fill, flipped)
    absent = np.isnan(calls)
    return storage, np.where(absent, fill, np.where(flipped, 2 - calls, calls)), absent


def dosages(shape, dtype, divisor):
    """The same for dosages, some of them missing or flipped."""
    random = np.random.default_rng(3)
    stored = random.integers(0, 2 * divisor + 1, shape)
    absent = random.random(shape) < 0.05 * (np.arange(shape[1]) % 3)
    fill, flipped = 2 * random.random(shape[1]), random.random(shape[1]) < 0.4
    file = np.where(absent, 3 * divisor, stored).T.astype(dtype, order="C")
    storage = replace(DosageStorage.in_memory(file, divisor), fill=fill, flipped=flipped)
    values = np.where(flipped, 2 * divisor - stored, stored) / divisor
    return storage, np.where(absent, fill, values), absent


def numbers(shape, read, density=1.0):
    X = storable(regression(*shape)[0]) * (np.random.default_rng(4).random(shape) < density)
    return read(X), X, np.zeros(shape, bool)


def reader(convert):
    return lambda X: read_matrix(convert(X), "X").storage


KINDS = {name: partial(numbers, read=reader(convert)) for name, convert in STORAGES.items()} | {
    "thin sparse": partial(numbers, read=reader(sparse.csc_array), density=0.03),
    "sparse rows as given": partial(
        numbers, read=lambda X: sparse_as_given(sparse.csr_array(X), "X"), density=0.3
    ),
    "genotypes": partial(genotypes, missing=0, flips=0),
    "genotypes, missing and flipped": partial(genotypes, missing=0.05, flips=0.4),
    "dosages in 16 bits": partial(dosages, dtype=np.uint16, divisor=255),
    "dosages in float32": partial(dosages, dtype=np.float32, divisor=65535),
}


@pytest.fixture(params=KINDS)
def views(request):
    """A storage of some shape and two subsets of it, each with its numbers and missing entries."""

    def of_shape(shape):
        storage, X, absent = KINDS[request.param](shape)
        random = np.random.default_rng(1)
        rows, columns = (np.sort(random.permutation(k)[: 1 + 2 * k // 3]) for k in shape)
        yield storage, X, absent
        yield storage.take_rows(rows), X[rows], absent[rows]
        few = rows[::-5]
        both = np.ix_(few, columns[::-1])
        yield storage.take_columns(columns[::-1]).take_rows(few), X[both], absent[both]

    return of_shape


@pytest.mark.parametrize("shape", [*SHAPES, (40_000, 3), (21, 9001)])
def test_entries_and_products(views, shape):
    random = np.random.default_rng(1)
    for storage, X, _ in views(shape):
        center = random.standard_normal(X.shape[1])
        assert np.array_equal(storage.to_array(), X)
        close(storage.core().norms(center), np.linalg.norm(X - center, axis=0), 1e-12)
        for width in (1, 2, 3, 5, 27):
            v, b = (random.standard_normal((size, width)) for size in X.shape)
            b[1::3] = b[2::3] = 0
            close(storage.cross(v, center), (X - center).T @ v, 1e-12)
            close(storage.times(b, center), (X - center) @ b, 1e-12)
        close(_core.Design((storage.core(),)).row_squares(b), np.square(X @ b).sum(axis=1), 1e-12)


@pytest.mark.parametrize("width", [1, 3])
def test_products_of_a_storage_with_no_columns(views, width):
    for storage, X, _ in views((20, 5)):
        empty = storage.take_columns(np.arange(0))
        product = empty.times(np.empty((0, width)), np.empty(0))
        assert np.array_equal(product, np.zeros((len(X), width)))
        assert empty.cross(np.ones((len(X), width)), np.empty(0)).shape == (0, width)


@pytest.mark.parametrize("shape", [*SHAPES, (40_000, 3)])
def test_moments_put_missing_entries_at_the_mean(views, shape):
    random = np.random.default_rng(1)
    for storage, X, absent in views(shape):
        folds = 2.0 * (np.arange(len(X))[:, None] % 3 != [1, 2])
        for weights in (random.random((len(X), 1)) + 0.1, folds):
            means, sds = storage.moments(weights)
            for w, mean, sd in zip(weights.T, means.T, sds.T, strict=True):
                observed = w[:, None] * ~absent
                expected = (observed * X).sum(0) / np.maximum(observed.sum(0), 1e-300)
                variance = (observed * (X - expected) ** 2).sum(0) / w.sum()
                np.testing.assert_allclose(mean, expected, atol=1e-13)
                np.testing.assert_allclose(sd**2, variance, atol=1e-13)


@pytest.mark.parametrize("shape", [*SHAPES, (150, 1100)])
def test_gram_matrices(views, shape):
    random = np.random.default_rng(2)
    for storage, X, _ in views(shape):
        n, p = X.shape
        center, scale = random.standard_normal(p), random.random(p) + 0.5
        for d, w in [(scale, random.random(n) + 0.1), (scale, None), (None, None)]:
            A = (X - center) * (1 if d is None else d) * np.sqrt(1 if w is None else w[:, None])
            if p < 600:
                close(storage.gram(center, d, w).to_array(), A.T @ A, 1e-13)
            if n < 600:
                close(storage.gram(center, d, w, by_rows=True).to_array(), A @ A.T, 1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limit", [0, 1024])
def test_a_design_and_its_triangle_have_one_cross_product(views, shape, limit):
    random = np.random.default_rng(2)
    storage, X, _ = next(views(shape))
    w = random.random(shape[0]) + 0.1
    shift, scale = np.append(0, X[0]), np.append(1, random.random(shape[1]) + 0.5)
    A = (with_ones(X) - shift) * scale * np.sqrt(w)[:, None]
    design = _core.Design((storage.core(),), True, shift, scale, w)
    R = _core.triangle(design, limit)
    assert np.array_equal(R, np.triu(R))
    close(R.T @ R, A.T @ A, 1e-13)
    close(_core.Gram.of(design).to_array(), A.T @ A, 1e-13)


@pytest.mark.parametrize("shape", [(60_000, 70), (90, 50_000), (900, 700)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sparse_gram_matrix_keeps_the_digits_of_a_large_mean(shape, weighted):
    n, p = shape
    X = sparse.random_array(shape, density=0.02, rng=0).toarray()
    # With weights, the large values fill only the third of the rows that counts.
    heavy = np.arange(n) % 3 == 0 if weighted else np.ones(n, bool)
    w = np.where(heavy, 1, 1e-30)
    X[:, 5] = heavy * (2.0**40 + np.arange(n) % 7)
    center = np.average(X, 0, w)
    A = (X - center) * np.sqrt(w)[:, None]
    storage = read_matrix(sparse.csc_array(X), "X").storage
    assert storage.core().has_fast_gram()
    found = storage.gram(center, None, w if weighted else None, by_rows=p > n)
    close(found.to_array(), A @ A.T if p > n else A.T @ A, 1e-12)


@pytest.mark.parametrize("shape", [(8000, 150), (150, 8000), (2100, 70), (50, 600)])
@pytest.mark.parametrize("missing", [0, 0.01, 0.2])
def test_gram_matrices_of_genotypes_over_several_chunks(shape, missing):
    storage, X, _ = genotypes(shape, missing, 0.4)
    n, p = shape
    center, scale = X.mean(axis=0), np.linspace(1, 2, p)
    for d in (scale, np.full(p, -3.0)):
        A = (X - center) * d
        if p < 3000:
            close(storage.gram(center, d).to_array(), A.T @ A, 1e-13)
        if n < 3000:
            close(storage.gram(center, d, by_rows=True).to_array(), A @ A.T, 1e-13)


@pytest.mark.parametrize("common", [0, 1, 2])
def test_a_gram_matrix_of_calls_is_exact_and_keeps_the_digits_of_a_rare_allele(common):
    X = np.full((100_000, 3), float(common))
    X[[5, 5, 99_999], [0, 1, 2]] = abs(common - 1)
    packed = _core.pack_calls(_core.dense(X))
    storage = PackedStorage((packed,), len(X), None, np.arange(3))
    assert np.array_equal(storage.gram().to_array(), X.T @ X)
    expected = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) - 1e-5
    close(storage.gram(X.mean(axis=0)).to_array(), expected, 1e-15)


@pytest.mark.parametrize("shape", [(300, 600), (20_000, 9)])
def test_a_scan_reads_every_storage_alike(views, shape):
    for storage, X, absent in views(shape):
        y = np.sin(np.arange(len(X)))
        basis = np.linalg.qr(np.column_stack([np.ones(len(X)), y]))[0]
        beta = _core.linear_scan(storage.core(), 2.0**-52, basis, 1).beta
        for j in np.flatnonzero(np.isfinite(beta[:, 0]))[::40]:
            kept = ~absent[:, j]
            slope = np.polyfit(X[kept, j], basis[kept, 1], 1)[0]
            np.testing.assert_allclose(beta[j, 0], slope, rtol=1e-9, atol=1e-14)
        varies = np.ma.masked_array(X, absent).std(axis=0) > 0
        assert np.array_equal(np.isfinite(beta[:, 0]), varies)


@pytest.mark.parametrize("factor", [1e-200, 1e200, np.nan])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_a_gram_matrix_out_of_range_is_refused(convert, factor):
    X = np.eye(40)
    X[3, 3] = factor
    with pytest.raises(_core.NonFinite):
        read_matrix(convert(X), "X").storage.gram()


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "lil", "dok", "dia"])
def test_repeated_sparse_entries_read_as_scipy_shows_them(layout, dtype):
    # The sums overflow the narrow types, and are rounded in float32.
    values = np.array([100, 100, 100, 7, 1, 2.0**-30 if np.dtype(dtype).kind == "f" else 1], dtype)
    indices, starts = np.array([1, 1, 1, 0, 2, 2]), np.array([0, 4, 4, 6])
    if layout in ("csr", "csc"):
        X = getattr(sparse, f"{layout}_array")((values, indices, starts), (3, 3))
    elif layout == "bsr":
        X = sparse.bsr_array((values[:, None, None], indices, starts), (3, 3))
    else:
        X = sparse.coo_array((values, ([0, 0, 0, 0, 2, 2], indices)), (3, 3)).asformat(layout)
    expected, stored = X.toarray(), X.nnz
    assert np.array_equal(read_matrix(X, "X").storage.to_array(), expected)
    assert np.array_equal(sparse_as_given(X, "X").times(np.eye(3, 1, -1)), expected[:, [1]])
    assert X.nnz == stored


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.bool_, np.int16, np.int64, np.float16])
def test_other_types_are_read_as_numbers(dtype):
    X = np.random.default_rng(0).integers(-100, 100, (70, 11)).astype(dtype)
    assert np.array_equal(read_matrix(X, "X").storage.to_array(), X.astype(float))


@pytest.mark.parametrize("factor", [1e-300, 1e-170, 1e170, 1e300])
def test_moments_at_any_magnitude(factor):
    x = np.random.default_rng(0).standard_normal((100, 1))
    mean, sd = read_matrix(x * factor, "X").storage.moments()
    close(np.append(mean, sd) / factor, [x.mean(), x.std()], 1e-13)


def test_a_constant_column_has_a_standard_deviation_of_exactly_zero(store):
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
