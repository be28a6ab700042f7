from functools import partial

import numpy as np

from cases import timed
from harness import Case


def outcomes(n, p, correlation, family):
    """Every column has an effect, and together they give η a standard deviation of 1."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    if correlation:
        X *= np.sqrt(1 - correlation)
        X += np.sqrt(correlation) * random.standard_normal((n, 1))
    eta = X @ random.standard_normal(p)
    eta = eta / eta.std() - 0.5
    y = random.logistic(size=n) < eta if family == "binomial" else random.poisson(np.exp(eta))
    return {"X": X, "y": y.astype(float)}


def glm_case(n, p, correlation=0.0, family="binomial", target=""):
    def ours(lsq, X, y):
        return lsq.glm(X, y, family=family).table()

    def scikit_learn(**options):
        def call(linear_model, X, y):
            if family == "poisson":
                return linear_model.PoissonRegressor(alpha=0, **options).fit(X, y)
            return linear_model.LogisticRegression(C=np.inf, **options).fit(X, y)

        return timed("sklearn.linear_model", call, lambda fit: fit.coef_.ravel())

    def glum(library, X, y):
        return library.GeneralizedLinearRegressor(family=family, alpha=0).fit(X, y)

    def statsmodels(api, X, y):
        model = api.Logit if family == "binomial" else api.Poisson
        return model(y, np.column_stack([np.ones(len(y)), X])).fit(disp=False)

    # Only lsq and statsmodels give standard errors in these times.
    contenders = {
        "lsq": timed("lsq", ours, lambda table: table.estimate[1:]),
        "scikit-learn lbfgs": scikit_learn(),
        "scikit-learn lbfgs, tol 1e-8": scikit_learn(tol=1e-8, max_iter=1000),
        "scikit-learn newton-cholesky": scikit_learn(solver="newton-cholesky"),
        "glum": timed("glum", glum, lambda fit: fit.coef_),
        "statsmodels": timed("statsmodels.api", statsmodels, lambda fit: fit.params[1:]),
    }
    name = f"glm, {family}, {n:,} × {p}, correlation {correlation}"
    return Case(name, partial(outcomes, n, p, correlation, family), contenders, target)


CASES = [
    glm_case(1_000_000, 50, target="4×"),
    glm_case(1_000_000, 50, correlation=0.5),
    glm_case(100_000, 300, correlation=0.5),
    glm_case(2_000_000, 10, family="poisson"),
]
