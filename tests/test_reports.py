"""Summaries and plots."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import lsq
from support import close, regression

NAMES = ["<b>x</b>", "$a_$", "_hidden", "two\nlines"]


def named_data(n=60):
    X, y = regression(n, 4)
    return pd.DataFrame(X, columns=NAMES), pd.Series(y, name="$y^$")


def test_names_stay_text_in_html():
    X, y = named_data()
    results = [
        lsq.ols(X, y),
        lsq.ridge(X, y, 1),
        lsq.lasso(X, y, 1),
        lsq.ols_many(X, X + y.to_numpy()[:, None]),
    ]
    for result in [*results, lsq.stability_selection(X, y, q=3, n_pairs=5)]:
        page = ElementTree.fromstring(result.summary()._repr_html_())
        assert page.find(".//b") is None
        assert {"<b>x</b>", "$a_$"} <= {cell.text for cell in page.iter("th")}
        assert "mathjax_ignore" in page.get("class")


def test_a_summary_of_800_terms_stays_aligned():
    lines = str(lsq.ols(*regression(1000, 800)).summary()).splitlines()
    rows = [line for line in lines if line.startswith("x")]
    assert len(rows) == 800
    assert len({len(row.rstrip(" *.")) for row in rows}) == 1
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("n", [60, 50_000])
def test_every_plot_renders_with_awkward_names(n):
    X, y = named_data(n)
    fit = lsq.ols(X, y)
    drawn = [
        fit.plot(),
        lsq.plot.pairs(X.assign(text="a", gaps=y.mask(y > 0), constant=1)),
        fit.confidence_region(NAMES[:2]).plot(),
        lsq.ols(X[NAMES[1]], y).plot_line(),
        lsq.lasso_path(X, y).plot(),
        lsq.ridge_path(X, y, [0, 1, 100]).plot(),
        lsq.lasso_cv(X, y).plot(),
        lsq.spline(X[NAMES[1]], y).plot(),
        lsq.gam("y ~ s(`$a_$`) + s(_hidden)", X.assign(y=y)).plot(),
        lsq.penalized(X, y, penalty=1).plot(),
        lsq.lmm("y ~ (`$a_$` | g)", X.assign(y=y, g=[f"${i // 6}_$" for i in range(n)])).plot(),
        lsq.stability_selection(X, y, q=2, n_pairs=2).plot(),
    ]
    for plot in drawn:
        plot.figure.savefig(io.BytesIO(), dpi=30)
        assert all(len(c.get_offsets()) <= 4000 for ax in plot.figure.axes for c in ax.collections)
    assert len(drawn[4].get_legend().get_texts()) == 4


def test_plots_show_the_numbers_of_the_fit():
    data = lsq.datasets.prostate()
    fit = lsq.ols("lpsa ~ poly(lcavol, 2)", data)
    panels = fit.plot().axes
    close(panels[0].collections[0].get_offsets(), np.column_stack([fit.fitted, fit.residuals]))
    close(panels[1].collections[0].get_offsets()[:, 1], np.sort(fit.influence().standardized))
    x, curve = fit.plot_line().lines[0].get_data()
    close(curve, fit.predict({"lcavol": x}))
    texts = {text.get_text() for ax in lsq.plot.pairs(data).axes for text in ax.texts}
    assert {"0.281", "0.675", "0.752"} <= texts
    with pytest.raises(ValueError, match="one numeric predictor"):
        lsq.ols("lpsa ~ .", data).plot_line()
