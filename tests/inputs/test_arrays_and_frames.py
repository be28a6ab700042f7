import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import lsq
from support import close, regression

MODELS = {
    "ols": lsq.ols,
    "ridge": lambda X, y, **options: lsq.ridge(X, y, 1.0, **options),
    "lasso": lambda X, y, **options: lsq.lasso(X, y, 1.0, **options),
    "ridge_cv": lambda X, y, **options: lsq.ridge_cv(X, y, **options).fit,
    "lasso_cv": lambda X, y, **options: lsq.lasso_cv(X, y, n_lams=9, **options).fit,
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize("n", [14, 200])
def test_bad_input_names_the_place(model, n):
    X, y = regression(n, 8)
    frame, ones = pd.DataFrame(X, columns=list("abcdefgh")), np.ones(n)
    for error, message, arguments, options in [
        (
            ValueError,
            r"X is missing \(NaN\) at row 5, column 'x2'",
            (changed(X, (5, 2), np.nan), y),
            {},
        ),
        (ValueError, "X is missing", (sparse.csc_array(changed(X, (5, 2), np.nan)), y), {}),
        (
            ValueError,
            "X is infinite at row 5",
            (changed(X, (5, 2), np.inf), y),
            {"missing": "drop"},
        ),
        (
            ValueError,
            "X is infinite at row 5",
            (changed(X, (5, 2), -np.inf), y),
            {"weights": changed(ones, 5, 0)},
        ),
        (ValueError, "y is missing .* row 3", (X, changed(y, 3, np.nan)), {}),
        (ValueError, "y is missing .* row 0", (X, np.ma.masked_equal(y, y[0])), {}),
        (ValueError, "X is missing .* row 1, column 'x1'", (np.ma.masked_equal(X, X[1, 1]), y), {}),
        (ValueError, "weights is negative at row 2", (X, y), {"weights": changed(ones, 2, -1)}),
        (ValueError, "no rows are left", (X, y), {"weights": 0 * ones}),
        (ValueError, "no rows", (X[:0], y[:0]), {}),
        (ValueError, f"y has {n - 1} rows", (X, y[1:]), {}),
        (ValueError, "differ in length", ([[1, 2], [3]], [1, 2]), {}),
        (ValueError, "dimensions", (X[None], y), {}),
        (ValueError, "missing must be", (X, y), {"missing": "omit"}),
        (ValueError, "more than one column named 'a'", (frame.rename(columns={"b": "a"}), y), {}),
        (ValueError, "lacks the label 0", (frame, pd.Series(y, index=range(1, n + 1))), {}),
        (TypeError, "complex", (X + 1j, y), {}),
        (TypeError, "'2.5' at row 1, column 0", ([[1.0], ["2.5"]], [1, 2]), {}),
        (TypeError, "column 'c' of X holds 'u'", (frame.assign(c="u"), y), {}),
        (TypeError, "column 'c' of X holds dates", (frame.assign(c=pd.Timestamp(0)), y), {}),
        (TypeError, "y is None", (X, None), {}),
    ]:
        with pytest.raises(error, match=message):
            model(*arguments, **options)


def test_every_container_gives_the_same_fit(model, tmp_path):
    X, y = regression(40, 3)
    X = np.round(4 * X)
    expected, names = model(X, y).params, ["a", "b c", "d.e"]
    np.save(tmp_path / "X.npy", X)
    frame = pd.DataFrame(X, columns=names, index=[f"s{i}" for i in range(40)])
    for given_x, given_y in [
        (X.tolist(), y.tolist()),
        (X.astype(np.int8), y[:, None]),
        (np.load(tmp_path / "X.npy", mmap_mode="r"), y),
        (sparse.coo_array(X.astype(int)), y),
        (frame, pd.Series(y, frame.index)[::-1]),
        (frame.astype({"a": "Int64", "b c": "float32", "d.e": object}), y),
        (pl.DataFrame(X, schema=names).cast({"a": pl.Int16}), pl.Series(y)),
        ("y ~ .", frame.assign(y=y)),
        ("y ~ a + `b c` + d.e", pl.DataFrame(X, schema=names).with_columns(y=y)),
    ]:
        close(model(given_x, given_y).params, expected)


def test_missing_rows_leave_together(model):
    X, y = regression(60, 3)
    w, keep = np.linspace(1, 2, 60), ~np.isin(np.arange(60), [2, 9, 11])
    gapped = (changed(X, (2, 1), np.nan), changed(y, 9, np.nan))
    fit = model(*gapped, weights=changed(w, 11, np.nan), missing="drop")
    expected = model(X[keep], y[keep], weights=w[keep])
    close(fit.params, expected.params)
    close(fit.residuals, expected.residuals)
    assert (fit.n_obs, fit.n_dropped, fit.rows.tolist()) == (57, 3, np.flatnonzero(keep).tolist())
    assert np.isnan(fit.predict(gapped[0])).tolist() == (np.arange(60) == 2).tolist()


def test_predict_matches_columns_by_name(model):
    X, y = regression(40, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = model(frame, y)
    assert (fit.names, fit.param_names[0]) == (["a", "b", "c"], "Intercept")
    for new in (
        frame[["c", "a", "b"]].assign(other="text"),
        pl.DataFrame(X[:, ::-1], schema=list("cba")),
        X,
    ):
        close(fit.predict(new), fit.fitted)
    close(fit.predict(frame.iloc[4][::-1]), fit.fitted[4:5])
    close(fit.predict(X[4]), fit.fitted[4:5])
    assert fit.predict(X[:0]).shape == (0,)
    for message, new in [
        ("no column 'b'", frame[["a", "c"]]),
        ("2 columns", X[:, :2]),
        ("infinite", X * np.inf),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(new)
    with pytest.raises(ValueError, match="had no names"):
        model(X, y).predict(frame)


def test_standardize():
    frame = lsq.datasets.prostate().assign(constant=0.1)
    Z, mean, scale = lsq.standardize(frame, ddof=1)
    pd.testing.assert_frame_equal(
        Z.iloc[:, :-1], ((frame - frame.mean()) / frame.std()).iloc[:, :-1]
    )
    close(Z * scale + mean, frame)
    assert not Z.constant.any()
    assert lsq.standardize(pl.DataFrame({"a": [1, 3]}))[0]["a"].to_list() == [-1, 1]
    close(lsq.standardize(frame.age)[0].std(ddof=0), 1)
    with pytest.raises(ValueError, match="row 1"):
        lsq.standardize([1, np.nan])
