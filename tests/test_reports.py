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


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("n", [1000, 20_000])
def test_a_smooth_is_not_flattened_by_its_residuals(n):
    random = np.random.default_rng(0)
    x = random.random(n)
    fit = lsq.gam("y ~ s(x)", {"x": x, "y": np.sin(6 * x) + random.standard_t(3, n)})
    (ax,) = fit.plot().axes
    curve = ax.lines[0].get_ydata()
    assert np.ptp(curve) > 0.2 * np.ptp(ax.get_ylim())
    (note,) = texts(ax)
    assert note.endswith(f"of {n:,} residuals, off the scale")
    if n == 1000:
        assert f"Not drawn: {n - len(ax.collections[0].get_offsets())} of" in note


@pytest.mark.parametrize(
    "draw", [lambda x, y: lsq.spline(x, y).plot(), lambda x, y: lsq.ols(x, y).plot_line()]
)
def test_a_curve_is_not_flattened_by_outliers(draw):
    random = np.random.default_rng(0)
    x = random.random(1000)
    y = 3 * x**2 + random.normal(0, 0.3, 1000)
    assert texts(draw(x, y)) == texts(draw(x, random.standard_normal(1000))) == []
    y[:2] = 60, -40
    ax = draw(x, y)
    assert np.ptp(ax.lines[0].get_ydata()) > 0.4 * np.ptp(ax.get_ylim())
    assert texts(ax) == ["Not drawn: 2 of 1,000 points, off the scale"]
    assert len(ax.collections[0].get_offsets()) == 998


def test_legends_cover_neither_data_nor_titles():
    X, y = regression(30, 2)
    X[0] = 10
    for ax in (
        lsq.ols(X[:, 0], y).plot_line(),
        lsq.lasso_cv(X, y).plot(),
        lsq.ols(X, y).plot().axes[3],
    ):
        ax.figure.draw_without_rendering()
        legend = ax.get_legend().get_window_extent()
        assert ax.bbox.y1 - 1e-6 <= legend.y0 < legend.y1 <= ax.figure.bbox.y1
        assert not (ax.get_title() and legend.overlaps(ax.title.get_window_extent()))


def test_the_labels_of_extreme_rows_cover_no_point():
    figure = lsq.ols("lpsa ~ .", lsq.datasets.prostate()).plot()
    figure.draw_without_rendering()
    for ax in figure.axes:
        points = ax.transData.transform(ax.collections[0].get_offsets())
        boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
        assert [box.count_contains(points) for box in boxes] == [0, 0, 0]


def test_a_row_of_leverage_one_is_mentioned():
    figure = lsq.ols("lpsa ~ lcavol + C(gleason)", lsq.datasets.prostate()).plot()
    note = "Not drawn: 1 of 97 points, which are undefined"
    assert [note in texts(ax) for ax in figure.axes] == [False, True, True, True]
    figure.draw_without_rendering()
    box = figure.axes[3].texts[0].get_window_extent()
    assert 0 <= box.y0 < box.y1 <= figure.axes[3].xaxis.label.get_window_extent().y0


@pytest.mark.parametrize("draw", [lsq.plot.manhattan, lsq.plot.qq])
def test_p_values_that_cannot_be_drawn_are_mentioned(draw):
    hits = pd.DataFrame({"chrom": "1", "pos": range(1, 6), "p": [0.5, np.nan, np.nan, 0, 0.1]})
    assert texts(draw(hits))[0].splitlines() == [
        "Not drawn, with no p-value: 2 of 5 variants",
        "Too small, and drawn at p = 2e-308: 1 of 5 variants",
    ]
    assert texts(draw(hits[hits.p > 0])) == []


def test_what_other_plots_leave_out_is_mentioned():
    X, y = regression(1000, 100)
    gaps = np.where(np.arange(1000) < 7, np.nan, y)
    pairs = lsq.plot.pairs(np.column_stack([X[:, 0], gaps]))
    assert "7 of 1,000 rows" in pairs.get_supxlabel()
    mixed = lsq.lmm("y ~ (1 | g)", {"y": y, "g": np.arange(1000) // 2})
    assert texts(mixed.plot().axes[0]) == ["400 of 500 levels, at even ranks"]
    components = lsq.pca(lsq.datasets.simulate_genotypes(40, 100), 2)
    assert texts(components.plot(color=gaps[:40])) == ["Grey: 7 with no value"]
    locus = lsq.finemap(np.column_stack([X[:, :4], np.ones(1000)]), y)
    assert texts(locus.plot().axes[1]) == ["Not drawn: 1 of 5 variants, which the fit left out"]
    stable = lsq.stability_selection(X[:100], y[:100], q=20, n_pairs=5)
    ax = stable.plot()
    assert f"Not drawn: {np.count_nonzero(stable.frequency) - len(ax.patches)} more" in texts(ax)[0]


def test_a_path_to_zero_shows_no_negative_penalty():
    left, right = lsq.ridge_path(*regression(30, 2), [0, 1, 100]).plot().get_xlim()
    assert left > 100 > 0 > right > -0.5
