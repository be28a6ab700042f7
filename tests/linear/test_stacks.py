import pickle

import mpmath
import numpy as np
import pytest
from numpy.linalg import LinAlgError

import lsq
from lsq.runtime import routes
from support import close, each_close, search_seeds

LANES, ONE_BY_ONE = "stack in lanes", "stack one by one"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def with_spectrum(count, n, p, s):
    u, _, vt = np.linalg.svd(normal(count, n, p), full_matrices=False)
    return u * s @ vt


def same_as_a_loop(a, b, rcond=None, tolerance=1e-9):
    x, residuals, rank, s = lsq.lstsq(a, b, rcond)
    for i in np.ndindex(a.shape[:-2]):
        expected = np.linalg.lstsq(a[i], b[i], rcond)
        assert (x.dtype, s.dtype) == (expected[0].dtype, expected[3].dtype)
        assert rank[i] == expected[2]
        close(abs(x[i] - expected[0]) + abs(expected[0]), abs(expected[0]), tolerance)
        close(s[i], expected[3], tolerance * 1e-4 if s.dtype == np.float64 else 1e-6)
        squares = np.sum(abs(b[i] - a[i] @ expected[0]) ** 2, axis=0)
        assert residuals[i].shape == squares.shape
        assert np.all(abs(residuals[i] - squares) <= tolerance * np.sum(abs(b[i]) ** 2, axis=0))


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda a: a.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: a.astype(">f8"),
    lambda a: a.astype(np.float32),
    lambda a: a.astype(np.int16),
]


@pytest.mark.search
@pytest.mark.parametrize("seed", search_seeds(1500, 80))
def test_members_of_mixed_ranks_in_any_layout(seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([1, 2, 3, 5, 8, 13, 30, 64, 66], 2)
    leading = [(1,), (9,), (17,), (2, 3)][seed % 4]
    a = random.integers(-99, 99, (*leading, n, p)).astype(float)
    for i in np.ndindex(leading):
        rank = random.integers(0, 2 * min(n, p))
        if rank < min(n, p):
            a[i] = random.integers(-9, 9, (n, rank)) @ random.integers(-9, 9, (rank, p))
    b = random.standard_normal((*leading, n, *[(), (1,), (6,)][seed % 3]))
    same_as_a_loop(LAYOUTS[random.integers(8)](a), LAYOUTS[random.integers(6)](b))


@pytest.mark.parametrize(
    ("n", "p", "route"),
    [(30, 5, LANES), (5, 30, LANES), (4000, 6, ONE_BY_ONE), (66, 70, ONE_BY_ONE)],
)
def test_both_routes(n, p, route):
    a, b = normal(5, n, p), normal(5, n, 2, seed=1)
    a[1, :, 1] = a[1, :, 0]
    a[2, 1] = a[2, 0]
    a[3] = 0
    with routes.recorded() as taken:
        same_as_a_loop(a, b)
    assert taken[-1] == route
    same_as_a_loop(a.astype("f"), b.astype("f"), tolerance=1e-5)

    clean = lsq.lstsq(a, b)
    for bad in (np.nan, np.inf):
        spoiled = b.copy()
        spoiled[1:4, 2, 1] = bad
        for result, expected in zip(lsq.lstsq(a, spoiled)[:2], clean[:2], strict=True):
            expected = expected.copy()
            expected[1:4, ..., 1] = np.nan
            close(result, expected)
        with pytest.raises(ValueError, match=r"b holds .* \(1, 2, 1\)"):
            lsq.lstsq(a, spoiled, check_finite=True)
        spoiled = a.copy()
        spoiled[4, 3, 2] = bad
        with pytest.raises(LinAlgError, match=r"a holds .* \(4, 3, 2\)"):
            lsq.lstsq(spoiled, b)


@pytest.mark.parametrize("shape", [(20, 9), (9, 20), (9, 9)])
@pytest.mark.parametrize("rcond", [None, -1, 1e-200, 3e-7, 3e-3, 0.5])
def test_rcond(shape, rcond):
    a = with_spectrum(10, *shape, np.logspace(0, -8, 9))
    same_as_a_loop(a, normal(10, shape[0]), rcond, 1e-6)


@pytest.mark.parametrize("smallest", [-2, -5, -8, -11])
def test_ill_conditioned_members_are_refined_like_a_single_call(smallest):
    a, b = with_spectrum(4, 20, 4, np.logspace(0, smallest, 4)), normal(4, 20)
    x, residuals = lsq.lstsq(a, b)[:2]
    with mpmath.workdps(60):
        for i in range(4):
            exact, norm = mpmath.qr_solve(mpmath.matrix(a[i].tolist()), b[i].tolist())
            close(x[i], [float(value) for value in exact], 1e-13)
            each_close(residuals[i], float(norm**2), 1e-13)


@pytest.mark.parametrize("shape", [(12, 4), (4, 12)])
def test_each_member_has_its_own_magnitude(shape):
    left = np.array([1e-200, 1e200, 1e-300, 1, 1e300, 1])[:, None]
    right = np.array([1, 1e150, 1e-290, 1e-250, 1e305, 1])[:, None]
    a, b = normal(6, *shape), normal(6, shape[0], seed=1)
    a[::2, 0] = a[::2, 1]
    x, _, rank, s = lsq.lstsq(a * left[..., None], b * right)
    expected = lsq.lstsq(a, b)
    close(x * left / right, expected[0])
    close(s / left, expected[3])
    assert (rank == expected[2]).all()


def test_a_member_has_the_same_bits_whatever_its_neighbours_and_the_threads():
    a, b = normal(6000, 12, 4), normal(6000, 12, seed=1)
    a[::7, :, 0] = a[::7, :, 1]
    a[::11, :, 2] = a[::11, :, 3] + 1e-7 * a[::11, :, 2]
    whole = tuple(lsq.lstsq(a, b))
    order = np.random.default_rng(0).permutation(6000)[:5003]
    with lsq.threads(1):
        for part, expected in zip(lsq.lstsq(a[order], b[order]), whole, strict=True):
            np.testing.assert_array_equal(part, expected[order])


def test_the_number_of_axes_decides_how_b_is_read():
    a, b = normal(4, 4, 2), normal(4, 4, seed=1)
    same_as_a_loop(a, b)
    close(lsq.lstsq(a, b[None])[0], np.linalg.pinv(a) @ b)
    close(lsq.lstsq(a, b[0])[0], np.linalg.pinv(a) @ b[0])
    close(lsq.lstsq(a[:1], b)[0], b @ np.linalg.pinv(a[0]).T)
    close(lsq.lstsq(a[:, None], b[None])[0], b @ np.linalg.pinv(a).swapaxes(1, 2))
    for wrong in [(a, b[:, :3]), (a, b[:3]), (a, b[None, None]), (a[None], b), (a, 1.0)]:
        with pytest.raises(LinAlgError, match="Incompatible dimensions"):
            lsq.lstsq(*wrong)


@pytest.mark.parametrize("sizes", [(0, 5, 2, 3), (4, 0, 2, 3), (4, 5, 0, 3), (4, 5, 2, 0)])
def test_empty_axes(sizes):
    count, n, p, k = sizes
    x, residuals, rank, s = lsq.lstsq(normal(count, n, p), np.ones((count, n, k)))
    close(x, np.zeros((count, p, k)))
    close(residuals, np.full((count, k), n))
    close(rank, np.full(count, min(n, p)))
    assert s.shape == (count, min(n, p))


def test_other_types():
    a, b = normal(3, 6, 2), normal(3, 6)
    same_as_a_loop(a + 1j * a[::-1], b)
    same_as_a_loop(a.astype("f"), (b + 1j).astype("F"), tolerance=1e-5)
    with pytest.raises(TypeError, match="must hold numbers"):
        lsq.lstsq(a.astype(str), b)


def test_a_result_keeps_its_singular_values_through_changes_to_a_and_pickling():
    a = normal(3, 6, 2)
    result, expected = lsq.lstsq(a, np.ones(6)), np.linalg.svd(a, compute_uv=False)
    a[:] = 0
    close(pickle.loads(pickle.dumps(result))[3], expected)
