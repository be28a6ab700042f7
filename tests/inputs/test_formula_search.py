"""Generated formulas against R's model matrices. tests/oracles/formulas.py made both."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from lsq.inputs.formula.read import FormulaReader
from support import close, oracle, search_seeds, with_ones


@pytest.mark.search
@pytest.mark.parametrize("case", search_seeds(300, 60))
def test_generated_formulas(case):
    check(oracle("formulas")["cases"][case], (pd.DataFrame, pl.DataFrame)[case % 2])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("r", oracle("formulas")["vocabulary"], ids=lambda r: r["formula"])
def test_rs_vocabulary(r, library):
    check(r, library.DataFrame)


def check(r, make_frame):
    frame = make_frame(oracle("formulas")["data"])
    data = FormulaReader(r["formula"], frame, drop=True).read(intercept=True, weights=None)
    rows, X = data.rows.positions(), data.X.to_array()
    assert len(rows) == r["rows"], r["formula"]

    columns = np.column_stack([with_ones(X) if data.intercept else X, data.target])
    sums = columns.T @ np.column_stack([np.sin(rows + 1), np.sqrt(rows + 1)])
    expected = np.array(r["sums"])
    assert sums.shape == expected.shape, r["formula"]
    # R orders the variables of an interaction by their first mention, and lsq as they are written.
    start = int(data.intercept)
    terms = [np.add(term.columns, start) for term in data.schema.terms()]
    for term in [np.arange(start), *terms, [-1]]:
        ours, theirs = (
            side[term][np.argsort(side[term] @ [np.pi, 1])] for side in (sums, expected)
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, err_msg=r["formula"])

    # A few rows alone are coded as they were among all.
    picked = rows[[7, 2, 5]].tolist()
    new = frame.iloc[picked] if make_frame is pd.DataFrame else frame[picked]
    close(data.schema.read(new, "new").X.to_array(), X[[7, 2, 5]], 1e-13)
