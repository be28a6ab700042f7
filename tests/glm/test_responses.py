"""How binary and count responses are read."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsq
from lsq import InputError
from lsq.inputs.family_data import read_family_model

CASE = np.array([0, 1, 1, 0, 1, 0])
X = np.arange(6.0)
TEXT = np.array(["no", "yes"])[CASE]
ORDERED = pd.Categorical(np.array(["well", "ill"])[CASE], ["unused", "well", "ill"])


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (CASE, (0, 1)),
        (CASE == 1, (0, 1)),
        (CASE + 1, (1, 2)),
        (2.0 * CASE - 1, (-1, 1)),
        (0.25 + CASE / 2, (0.25, 0.75)),
        (TEXT, ("no", "yes")),
        (TEXT.tolist(), ("no", "yes")),
        (ORDERED, ("well", "ill")),
        (pd.Series(TEXT)[::-1], ("no", "yes")),
        (pd.Series(CASE == 1, dtype="boolean"), (0, 1)),
        (pd.Series(ORDERED), ("well", "ill")),
        (pl.Series("y", TEXT), ("no", "yes")),
        (np.array(["control", "treated"])[CASE], ("control", "treated")),
        (pd.Categorical.from_codes(CASE, ["control", "case"]), ("control", "case")),
        (pd.Categorical.from_codes(CASE, ["case", "control"], True), ("case", "control")),
    ],
)
def test_the_larger_or_later_value_is_the_case(y, classes):
    frame = (pl if isinstance(y, pl.Series) else pd).DataFrame({"x": X})
    whole = frame.with_columns(y) if isinstance(y, pl.Series) else frame.assign(y=y)
    for arguments in (frame, y), ("y ~ x", whole):
        read = read_family_model(*arguments, "binomial")
        np.testing.assert_array_equal(read.data.y, CASE)
        assert read.classes == classes


@pytest.mark.parametrize(
    "labels",
    [
        ("control", "case"),
        ("Unaffected", "Affected"),
        ("healthy", "disease"),
        ("Control", "AD"),
        ("no event", "event"),
        ("no", "Yes"),
        (b"control", b"case"),
    ],
)
def test_labels_whose_order_contradicts_their_meaning_are_refused(labels):
    y = np.array(labels)[CASE]
    frame = pd.DataFrame({"x": X, "y": pd.Categorical(y)})
    for fit in (
        lambda: lsq.glm(X, y),
        lambda: lsq.glm("y ~ x", frame),
        lambda: lsq.ridge(X, frame.y, 1, family="binomial"),
        lambda: lsq.lasso_path(X, y, family="binomial"),
        lambda: lsq.scan(X[:, None] % 3, y),
    ):
        with pytest.raises(InputError, match=f"Recode it as 1 for {labels[1]!r}"):
            fit()


def test_missing_labels_and_offsets_leave_their_rows_out():
    y = ["no", None, "yes", "no", "yes", "no"]
    offset = [0, 1, 2, np.nan, 4, 5]
    data = read_family_model(X, y, "binomial", offset=offset, missing="drop").data
    assert data.y.tolist() == [0, 1, 1, 0]
    assert data.offset.tolist() == [0, 2, 4, 5]
    assert data.rows.n_dropped == 2
    with pytest.raises(InputError, match=r"offset is missing .* row 3"):
        read_family_model(X, CASE, "binomial", offset=offset)


@pytest.mark.parametrize(
    ("y", "family", "weights", "message"),
    [
        (np.ones(6), "binomial", None, "only the value 1"),
        (CASE, "binomial", CASE, "only the value 1"),
        (["a"] * 6, "binomial", None, "only the value 'a'"),
        (X % 3, "binomial", None, r"more than two values \(0, 1, 2\)"),
        (list("abcabc"), "binomial", None, "more than two values"),
        (X / 5, "binomial", None, "number of trials"),
        (0.25 + CASE / 2, "binomial", X + 1, "classes or shares"),
        (np.column_stack([X, X, X]), "binomial", None, "3 columns"),
        (np.column_stack([X, 0 * X]), "binomial", None, "no failures"),
        (np.column_stack([X, 4 - X]), "binomial", None, "negative at row 5"),
        (3 - X, "poisson", None, "negative at row 4: -1"),
        (np.zeros(6), "poisson", None, "0 in every row"),
    ],
)
def test_bad_responses_are_refused(y, family, weights, message):
    with pytest.raises(InputError, match=message):
        read_family_model(X, y, family, weights=weights)


def test_every_summary_names_the_case():
    x = np.arange(24.0) % 7
    y = np.tile(TEXT, 4)
    options = {"family": "binomial"}
    for result in (
        lsq.glm(x, y),
        lsq.ridge(x, y, 1, **options),
        lsq.lasso_path(x, y, **options),
        lsq.ridge_cv(x, y, [1, 2], folds=2, **options),
    ):
        assert "'yes'" in str(result.summary())
