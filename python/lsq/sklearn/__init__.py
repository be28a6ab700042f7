"""scikit-learn's linear estimators on lsq's solvers: change the import, and nothing else.

Each class inherits scikit-learn's parameters, defaults and prediction, and replaces `fit`. The
solutions are exact, so options that only steer an iteration (`solver`, `max_iter`, `selection`,
`precompute`, `warm_start`, a looser `tol`) change nothing. Nor does the `tol` of
`LinearRegression`, whose rank does not depend on the units of the columns. The classifiers take two
classes.
"""

import re

_NEEDED = "lsq.sklearn needs scikit-learn 1.9 or later: pip install --upgrade scikit-learn"
try:
    import sklearn
except ImportError as error:
    raise ImportError(_NEEDED) from error
if tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) < (1, 9):
    raise ImportError(f"{_NEEDED} (this is {sklearn.__version__})")

from lsq.sklearn.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV  # noqa: E402
from lsq.sklearn.least_squares import LinearRegression  # noqa: E402
from lsq.sklearn.logistic import LogisticRegression, LogisticRegressionCV  # noqa: E402
from lsq.sklearn.ridge import Ridge, RidgeCV  # noqa: E402

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
]
