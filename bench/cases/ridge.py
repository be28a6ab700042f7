from functools import partial

import numpy as np

from cases import in_three_layouts, regression, timed
from harness import Case

LAMS = np.geomspace(1e7, 1e-1, 100)


def one_large_column(n, p):
    data = regression(n, p)
    data["X"][:, 0] *= 1e6
    return data


def ridge_case(n, p, target, data=regression, note=""):
    contenders = in_three_layouts(lambda lsq, X, y: lsq.ridge(X, y, 10.0, standardize=False).coef)
    contenders["scikit-learn"] = timed(
        "sklearn.linear_model", lambda lm, X, y: lm.Ridge(10.0).fit(X, y).coef_
    )
    return Case(f"ridge {n:,} × {p:,}{note}", partial(data, n, p), contenders, target)


def cv_case(n, p, target):
    contenders = {
        "lsq": timed("lsq", lambda lsq, X, y: lsq.ridge_cv(X, y, LAMS, standardize=False).fit.coef),
        "scikit-learn": timed(
            "sklearn.linear_model", lambda lm, X, y: lm.RidgeCV(LAMS).fit(X, y).coef_
        ),
    }
    name = f"ridge_cv, 100 λ, leave-one-out, {n:,} × {p:,}"
    return Case(name, partial(regression, n, p), contenders, target)


CASES = [
    ridge_case(200_000, 200, "4×"),
    ridge_case(50_000, 1000, "2×"),
    ridge_case(1000, 100_000, "2×"),
    ridge_case(2000, 12_000, "2×"),
    ridge_case(800, 2400, "1×", one_large_column, ", one column times 1e6"),
    ridge_case(80_000, 450, "", partial(regression, correlation=0.9), ", correlation 0.9"),
    ridge_case(700, 30_000, "", partial(regression, correlation=0.9), ", correlation 0.9"),
    ridge_case(442, 10, ""),
    ridge_case(3000, 1700, ""),
    ridge_case(150, 30_000, ""),
    cv_case(200_000, 200, "30×"),
    cv_case(1000, 100_000, "3×"),
    cv_case(442, 10, ""),
    cv_case(71, 4088, ""),
]
