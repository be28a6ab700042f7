from itertools import combinations

import mpmath
import numpy as np
import pytest
import scipy.optimize

import lsq
from lsq import nnls
from lsq.runtime import routes
from support import STORAGES, close, each_close, regression, search_seeds


def assert_optimal(a, b, x, norm):
    """The optimality conditions on the data as given, and the reported norm."""
    norms, residual = np.linalg.norm(a, axis=0), b - a @ x
    allowed = 1e-13 * (np.linalg.norm(b) + x @ norms)
    gradient = a.T @ residual
    assert (x >= 0).all()
    assert (np.where(x > 0, abs(gradient), gradient) <= allowed * norms).all()
    assert abs(norm - np.linalg.norm(residual)) <= allowed


def graded_spectrum(random, n, p, smallest):
    u, _, vt = np.linalg.svd(random.standard_normal((n, p)), full_matrices=False)
    return u * np.logspace(0, smallest, min(n, p)) @ vt


def repeated(random, n, p, signs):
    columns = random.standard_normal((n, p // 2 + 1))
    return columns[:, random.integers(0, p // 2 + 1, p)] * random.choice(signs, p)


DESIGNS = {
    "normal": lambda r, n, p: r.standard_normal((n, p)),
    "positive": lambda r, n, p: r.lognormal(0, 2, (n, 1)) * r.lognormal(0, 0.3, (n, p)),
    "binary": lambda r, n, p: 1.0 * (r.random((n, p)) < 0.2),
    "small integers": lambda r, n, p: 1.0 * r.integers(-1, 2, (n, p)),
    "units": lambda r, n, p: r.standard_normal((n, p)) * 10 ** r.uniform(-12, 12, p),
    "duplicated": lambda r, n, p: repeated(r, n, p, [1, 3]),
    "opposed": lambda r, n, p: repeated(r, n, p, [1, -1, -0.3]),
    "low rank": lambda r, n, p: r.standard_normal((n, p // 3 + 1)) @ r.normal(size=(p // 3 + 1, p)),
    "ill-conditioned": lambda r, n, p: graded_spectrum(r, n, p, -r.uniform(4, 11)),
    "decays": lambda r, n, p: np.exp(-np.outer(np.linspace(0, 5, n), np.geomspace(0.1, 10, p))),
    "powers": lambda r, n, p: np.vander(np.linspace(0, 1, n), p),
}


@pytest.mark.search
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("seed", search_seeds(200, 12))
def test_optimal_and_no_worse_than_scipy(design, seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([1, 2, 5, 12, 33, 70, 600]), random.choice([1, 2, 5, 12, 33, 70])
    a = DESIGNS[design](random, n, p)
    signal = a @ (random.random((p, 3)) * (random.random((p, 3)) < [0.3, 0.5, 1]))
    noise = random.standard_normal((n, 3)) * [1, 1e-8, 0] * abs(signal).max()
    b = np.column_stack([signal + noise, random.standard_normal(n)])
    for target, x, norm in zip(b.T, *(part.T for part in nnls(a, b)), strict=True):
        assert_optimal(a, target, x, norm)
        peer = scipy.optimize.nnls(a, target, maxiter=100 * p)[0]
        rounding = 1e-14 * (np.linalg.norm(target) + peer @ np.linalg.norm(a, axis=0))
        assert norm <= np.linalg.norm(target - a @ peer) + 3 * rounding
        if design in ("duplicated", "opposed", "low rank", "binary", "small integers"):
            assert np.linalg.matrix_rank(np.c_[a[:, x > 0], np.zeros(n)]) == np.sum(x > 0)


def exact_nnls(a, b):
    """The best of the feasible least-squares solutions on every subset of the columns."""
    p = a.shape[1]
    least, best = mpmath.norm(b.tolist()), np.zeros(p)
    for subset in (list(s) for size in range(p) for s in combinations(range(p), size + 1)):
        x, norm = mpmath.qr_solve(mpmath.matrix(a[:, subset].tolist()), b.tolist())
        if min(x) > 0 and norm < least:
            least, best = norm, np.zeros(p)
            best[subset] = [float(value) for value in x]
    return best, float(least)


@pytest.mark.parametrize("smallest", [-1, -5, -8, -11])
@pytest.mark.parametrize("truth", [[1, 2, 3, 4], [1, -2, 3, 4]])
def test_the_error_grows_with_the_condition_number_and_not_its_square(smallest, truth):
    a = graded_spectrum(np.random.default_rng(1), 12, 4, smallest)
    b = a @ truth
    with mpmath.workdps(60):
        expected, least = exact_nnls(a, b)
    x, norm = nnls(a, b)
    close(x, expected, 2e-15 / 10.0**smallest)
    assert abs(norm - least) < 1e-14


@pytest.mark.parametrize(("n", "p"), [(3000, 60), (1500, 200), (60, 1500)])
@pytest.mark.parametrize("correlation", [0, 0.99, 0.999999])
@pytest.mark.parametrize(("k", "noise"), [(1, 1), (2, 1e-7), (6, 1), (6, 1e-7)])
def test_large_problems(n, p, correlation, k, noise):
    a, random = regression(n, p, correlation=correlation)[0], np.random.default_rng(1)
    b = a @ random.random((p, k)).round() + noise * random.standard_normal((n, k))
    x, norms = nnls(a, b)
    assert_optimal(a, b[:, -1], x[:, -1], norms[-1])
    if n > p:
        expected, norm = scipy.optimize.nnls(a, b[:, -1], maxiter=30 * p)
        close(x[:, -1], expected, 1e-13 / np.sqrt(1 - correlation))
        each_close(norms[-1], norm, 1e-12 / noise)


@pytest.mark.parametrize("shape", [(50, 6), (4000, 30), (6, 9)])
@pytest.mark.parametrize(("left", "right"), [(1e-200, 1), (1e200, 1e250), (1e-300, 1e-290)])
def test_extreme_magnitudes(shape, left, right):
    a, b = regression(*shape)
    a = abs(a)
    x, norm = nnls(a * left, b * right)
    assert_optimal(a, b, x * left / right, norm / right)


@pytest.mark.parametrize("storage", [name for name in STORAGES if "sparse" not in name])
def test_storages(storage):
    a, b = (np.round(8 * part) for part in regression(40, 7))
    close(nnls(STORAGES[storage](a), b)[0], scipy.optimize.nnls(a, b)[0])


def test_the_thread_count_changes_no_bit():
    a, b = regression(300, 40)[0], regression(300, 600, seed=1)[0]
    with lsq.threads(1):
        expected = nnls(a, b)
    with lsq.threads(3):
        np.testing.assert_equal(nnls(a, b), expected)


def test_shapes_and_zeros():
    a, b = regression(5000, 20)
    a[:, 3] = 0
    x, norm = nnls(a, 1e-9 * b + a[:, 0])
    assert_optimal(a, 1e-9 * b + a[:, 0], x, norm)
    assert isinstance(norm, float) and x.flags.writeable
    assert [part.shape for part in nnls(a, b[:, None])] == [(20, 1), (1,)]
    assert [part.shape for part in nnls(a, a[:, :0])] == [(20, 0), (0,)]
    np.testing.assert_equal(nnls(a, 0 * b), (np.zeros(20), 0))
    np.testing.assert_equal(nnls(a[:0], b[:0]), (np.zeros(20), 0))
    np.testing.assert_equal(nnls(np.zeros((2, 3)), [3, -4]), (np.zeros(3), 5))
    np.testing.assert_equal(nnls(np.zeros((2, 0)), [3, -4]), (np.zeros(0), 5))


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_refusals(shape):
    a, b = regression(*shape)
    for wrong in [(a, b[1:]), (b, b), (a, b[:, None, None])]:
        with pytest.raises(lsq.InputError, match="must have shape"):
            nnls(*wrong)
    with pytest.raises(RuntimeError, match="raise maxiter"):
        nnls(np.c_[a, a], a.sum(axis=1), maxiter=1)
    with pytest.raises(ValueError, match="maxiter is -1"):
        nnls(a, b, maxiter=-1)
    with pytest.raises(TypeError, match="complex"):
        nnls(a + 1j, b)
    b[2] = np.inf
    with pytest.raises(lsq.InputError, match="b holds inf at row 2"):
        nnls(a, b)
    a[3, 4] = np.nan
    with pytest.raises(lsq.InputError, match="a holds nan at row 3, column 4"):
        nnls(a, b)


@pytest.mark.search
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("seed", search_seeds(20, 2))
def test_a_working_set_reaches_the_minimum_of_all_the_columns(design, seed):
    random = np.random.default_rng(seed)
    a = DESIGNS[design](random, *[(25, 4000), (800, 130)][seed % 2])
    b = a[:, :3] @ random.standard_normal(3) + random.choice([0, 1]) * random.normal(size=len(a))
    x, norm = nnls(a, b)
    assert_optimal(a, b, x, norm)
    both, norms = nnls(a, np.column_stack([b, b]))  # several responses take all the columns
    sizes = np.linalg.norm(a, axis=0)
    assert norm <= norms[0] + 1e-13 * (np.linalg.norm(b) + (x + both[:, 0]) @ sizes)


@pytest.mark.parametrize(("shape", "shared"), [((25, 4000), 0), ((1000, 200), 3)])
def test_few_positive_coefficients_take_a_working_set(shape, shared):
    random = np.random.default_rng(0)
    a = random.standard_normal(shape) + shared * random.standard_normal((shape[0], 1))
    a[:, 5] = 0
    b = 3 * a[:, 0] + a[:, 1] - a[:, 2] - a[:, 3]
    with routes.recorded() as taken:
        x, norm = nnls(a, b)
    assert taken == ["nnls on a working set"]
    assert_optimal(a, b, x, norm)
    a[7, 100] = np.nan
    with pytest.raises(lsq.InputError, match="a holds nan"):
        nnls(a, b)
