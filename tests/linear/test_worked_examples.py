"""Published analyses, to every printed digit."""

import numpy as np
import pandas as pd

import lsq
from support import reference_file


def rounded(values, decimals):
    return np.round(values, decimals).tolist()


def test_cats():
    cats = lsq.datasets.cats()
    fit = lsq.ols("Hwt ~ Bwt", cats[cats.Sex == "M"])
    assert rounded([fit.params, fit.se], 4) == [[-1.1841, 4.3127], [0.9983, 0.3399]]
    assert rounded([*fit.t, fit.p[0]], 3) == [-1.186, 12.688, 0.239]
    assert "-3.7728 -1.0478 -0.2976 0.9835 4.8646" in fit.summary()


def test_prostate():
    data = lsq.datasets.prostate()
    Z = lsq.standardize(data.drop(columns="lpsa"), ddof=1)[0]
    full, reduced = (
        lsq.ols(Z, data.lpsa),
        lsq.ols(Z[["lcavol", "lweight", "lbph", "svi"]], data.lpsa),
    )
    expected = {
        full: """
            -1.76644 -0.35510 -0.00328 0.38087 1.55770
            Intercept 2.47839 0.07102 34.895 < 2e-16
            lcavol 0.66515 0.10352 6.425 6.55e-09
            lweight 0.26648 0.08607 3.096 0.00263
            age -0.15820 0.08252 -1.917 0.05848
            lbph 0.14031 0.08402 1.670 0.09848
            svi 0.31533 0.09985 3.158 0.00218
            lcp -0.14829 0.12566 -1.180 0.24115
            gleason 0.03555 0.11218 0.317 0.75207
            pgg45 0.12572 0.12312 1.021 0.31000""",
        reduced: """
            -1.85483 -0.35990 -0.01492 0.44467 1.53051
            Intercept 2.47839 0.07148 34.673 < 2e-16
            lcavol 0.62289 0.08781 7.094 2.63e-10
            lweight 0.22964 0.08415 2.729 0.00761
            lbph 0.11403 0.08139 1.401 0.16454
            svi 0.29207 0.08610 3.392 0.00102""",
    }
    for fit, rows in expected.items():
        printed = " ".join(str(fit.summary()).split())
        assert [row for row in rows.splitlines() if row.strip() not in printed] == []
    table = lsq.anova(reduced, full)
    assert rounded(table.rss, 3) == [45.595, 43.058]
    assert table.df_resid.tolist() == [92, 88]
    assert rounded([table.f[1], table.p[1]], 4) == [1.2963, 0.2777]


def test_the_shipped_prostate_data_equal_the_published_file():
    ours = lsq.datasets.prostate()
    published = pd.read_csv(reference_file("prostate.data"), sep="\t")[ours.columns]
    np.testing.assert_allclose(ours, published, atol=2e-6)
