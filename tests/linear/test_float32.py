"""Float32 columns: exact values count as exact, and rounded ones as rounded."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lsq
from support import close, each_close, with_ones


def years():
    random = np.random.default_rng(0)
    year = random.integers(2015, 2025, 500).astype(np.float32)
    return year, 0.5 * (year - 2020.0) ** 2 + 0.4 * random.standard_normal(500)


def accumulated(X, y):
    accumulator = lsq.Accumulator()
    for rows in (slice(200), slice(200, None)):
        accumulator.add(X[rows], y[rows])
    return lsq.ols(accumulator)


def standard_errors(X, y):
    """By each model that shares the rank rule."""
    gapped = np.column_stack([y, np.where(np.arange(len(y)) < 5, np.nan, y)]).astype(y.dtype)
    return [lsq.ols(X, y).se, accumulated(X, y).se, *lsq.ols_many(X, gapped).se]


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("y_type", [np.float32, np.float64])
@pytest.mark.parametrize("step", [0, 0.37])
def test_a_quadratic_in_the_year_is_not_perfect(store, y_type, step):
    year, y = years()
    year += np.float32(step)
    X, y = np.column_stack([year, year**2]), y.astype(y_type)
    expected = standard_errors(X.astype(float), y.astype(float))
    assert np.min(expected) > 0
    each_close(standard_errors(store(X), y), expected, 1e-8)


def test_the_cube_of_a_year_is_not_aliased():
    year, y = years()
    X = pd.DataFrame({"year": year, "square": year**2, "cube": year.astype(float) ** 3})
    expected = standard_errors(X.astype(float), y)
    assert np.min(expected) > 0
    each_close(standard_errors(X, y), expected, 1e-6)
    close(lsq.leverage(X.assign(ones=1.0)).sum(), 4, 1e-6)


def test_three_years_have_a_square():
    X = np.vander(np.float32([2019, 2020, 2021] * 5), 3).astype(np.float32)
    close(lsq.leverage(X), np.full(15, 0.2), 1e-7)
    close(lsq.leverage(np.tile(X[:3], 2)), np.ones(3))


def test_a_response_far_from_zero_keeps_its_residuals():
    x = np.linspace(0, 1, 300)
    y = np.float32(1e6 + x + 0.08 * np.random.default_rng(0).standard_normal(300))
    each_close(standard_errors(x[:, None], y), standard_errors(x[:, None], y.astype(float)), 1e-8)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
@pytest.mark.parametrize("rounded_from", [0, 490])
def test_a_float32_sum_is_aliased(order, rounded_from):
    """Also where the first rows are whole numbers, and only the last ones show the rounding."""
    year, y = years()
    part = np.random.default_rng(1).normal(0, 5, 500).astype(np.float32)
    part[:rounded_from] = part[:rounded_from].round()
    X = np.column_stack([year, part, year + part])[:, order]
    for se in standard_errors(X, y):
        assert np.isnan(se).tolist() == [False, False, False, True]
    close(lsq.leverage(with_ones(X).astype(np.float32)).sum(), 3)
