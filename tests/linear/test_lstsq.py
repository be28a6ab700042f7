import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import LinAlgError

import lsq
from support import STORAGES, close, regression

DENSE = [name for name in STORAGES if "sparse" not in name]


def same_as_numpy(a, b, rcond=None, tolerance=1e-9):
    ours, theirs = lsq.lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond)
    assert len(ours) == 4
    for mine, expected in zip(ours, theirs, strict=True):
        assert mine.dtype == expected.dtype
        if mine.size and np.abs(expected).max() < 1e-18:
            assert np.abs(mine).max() < 1e-18
        else:
            close(mine, expected, 1e-5 if mine.dtype == np.float32 else tolerance)


@settings(max_examples=400)
@given(st.data())
def test_generated_shapes_ranks_and_layouts(data):
    sizes = st.integers(0, 40) | st.sampled_from([127, 128, 129, 257, 420])
    n, p = data.draw(sizes), data.draw(sizes)
    rank = data.draw(st.just(min(n, p)) | st.integers(0, min(n, p)))
    columns = data.draw(st.sampled_from([(), (1,), (3,), (5,), (30,)]))
    random = np.random.default_rng(data.draw(st.integers(0, 1000)))
    a = random.integers(-99, 99, (n, p))
    if rank < min(n, p):
        a = random.integers(-9, 9, (n, rank)) @ random.integers(-9, 9, (rank, p))
    b = random.standard_normal((n, *columns)).astype(data.draw(st.sampled_from("fd")))
    same_as_numpy(STORAGES[data.draw(st.sampled_from(DENSE))](a.astype(float)), b)


@pytest.mark.parametrize("shape", [(20_000, 3), (9000, 50), (2500, 430), (60, 5000), (450, 1300)])
@pytest.mark.parametrize("correlation", [0, 0.99, 0.999999])
@pytest.mark.parametrize("responses", [1, 6])
def test_large_problems_on_both_routes(shape, correlation, responses):
    a, y = regression(*shape, correlation=correlation)
    same_as_numpy(a, np.column_stack([np.roll(y, k) for k in range(responses)]))


@pytest.mark.parametrize("responses", [1, 6])
def test_a_nearly_exact_system_keeps_its_residual(responses):
    a, noise = regression(5000, 40)
    b = a @ np.ones((40, responses)) + 1e-7 * noise[:, None]
    close(lsq.lstsq(a, b)[1], np.linalg.lstsq(a, b)[1], 1e-7)


@pytest.mark.parametrize("shape", [(60, 12), (12, 60), (12, 12)])
@pytest.mark.parametrize("rcond", [None, -1, 0, 3e-7, 3e-3, 0.5, 2])
def test_rcond(shape, rcond):
    u, _, vt = np.linalg.svd(regression(*shape)[0], full_matrices=False)
    same_as_numpy(u * np.logspace(0, -8, 12) @ vt, np.arange(shape[0], dtype=float), rcond, 1e-6)


@pytest.mark.parametrize("smallest", [-3, -6, -9, -12])
def test_a_wide_solution_has_a_small_residual(smallest):
    u, _, vt = np.linalg.svd(regression(20, 300)[0], full_matrices=False)
    a = u * np.logspace(0, smallest, 20) @ vt
    x = lsq.lstsq(a, u[0])[0]
    assert np.linalg.norm(a @ x - u[0]) < 1e-14 * np.linalg.norm(x)


@pytest.mark.parametrize("shape", [(50, 4), (4000, 30), (4, 50), (30, 4000)])
@pytest.mark.parametrize(
    ("left", "right"), [(1e-200, 1), (1e200, 1e150), (1e-300, 1e-290), (1, 1e-250)]
)
def test_extreme_magnitudes(shape, left, right):
    a, b = regression(*shape)
    x, _, rank, s = lsq.lstsq(a * left, b * right)
    expected = np.linalg.lstsq(a, b)
    close(x * left / right, expected[0])
    close(s / left, expected[3])
    assert rank == min(shape)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30), (3000, 33)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite(shape, bad):
    a, y = regression(*shape)
    b = np.column_stack([y, y, 2 * y])
    b[2, 1] = bad
    x = lsq.lstsq(a, b)[0]
    assert np.isnan(x[:, 1]).all()
    close(x[:, [0, 2]], np.linalg.lstsq(a, b[:, [0, 2]])[0])
    assert np.isnan(lsq.lstsq(a, b[:, 1])[0]).all()
    a[3, 4] = bad
    with pytest.raises(LinAlgError, match="row 3, column 4"):
        lsq.lstsq(a, y)


def test_other_inputs_follow_numpy():
    a, b = regression(9, 3)
    same_as_numpy(a.round().astype(int).tolist(), b > 0)
    same_as_numpy(np.zeros((4, 3)), np.ones(4))
    same_as_numpy(np.ones((900, 40)), np.arange(900))
    same_as_numpy(a, np.empty((9, 0)))
    same_as_numpy(a[:2], np.empty((2, 0)))
    np.testing.assert_allclose(lsq.lstsq(a + 1j, b)[0], np.linalg.lstsq(a + 1j, b)[0])
    for wrong in [(b, b), (a, b[:-1]), (a, a[None]), (a, 1.0)]:
        with pytest.raises(LinAlgError):
            lsq.lstsq(*wrong)
    with pytest.raises(TypeError):
        lsq.lstsq(a.astype(str), b)


def test_the_result_does_not_depend_on_later_changes_to_a():
    a, b = regression(40, 6)
    result, expected = lsq.lstsq(a, b), np.linalg.svd(a, compute_uv=False)
    a[:] = 0
    close(result[-1], expected)
    assert [len(part) for part in (result[:2], result[1:], result[::-1])] == [2, 3, 4]
    with pytest.raises(IndexError):
        result[4]


@pytest.mark.parametrize("condition", [1, 15, 17, 1e3, 1e9])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_singular_values_are_accurate_on_either_side_of_the_squared_route(condition, size):
    left, right = (np.linalg.qr(regression(n, 100, seed=n)[0])[0] for n in (130, 100))
    s = np.geomspace(size, size / condition, 100)
    close(lsq.lstsq(left * s @ right, left[:, 0])[3], s, 1e-14)


@pytest.mark.parametrize("driver", [None, "gelsd", "gelsy", "gelss"])
def test_scipy_keywords(driver):
    a, b = regression(20, 4)
    a[:, 3] *= 1e-9
    options = {"cond": 1e-6, "check_finite": True, "lapack_driver": driver}
    ours, theirs = lsq.lstsq(a, b, **options), scipy.linalg.lstsq(a, b, **options)
    close(ours[0], theirs[0])
    assert ours[2] == theirs[2] == 3
    b[5] = np.nan
    with pytest.raises(ValueError, match="b holds nan at row 5"):
        lsq.lstsq(a, b, **options)
    with pytest.raises(TypeError, match="give only one"):
        lsq.lstsq(a, b, 1e-6, cond=1e-6)
    with pytest.raises(ValueError, match="lapack_driver is 'qr'"):
        lsq.lstsq(a, b, lapack_driver="qr")
