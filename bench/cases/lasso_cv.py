from cases import library, timed
from cases._lasso import DESIGNS, OTHER_DESIGNS, SHARED_FACTOR
from cases.lasso_path import GLMNET
from harness import Case, Python, R


def lsq_cv(lsq, X, y, lams, a, folds):
    return lsq.lasso_cv(X, y, lams, l1_ratio=float(a), folds=folds, convention="glmnet").mse


def adelie_cv(ad, X, y, lams, a, folds):
    """adelie draws its own folds and grid, and does not fit the full data."""
    options = {"alpha": float(a), "progress_bar": False, "n_threads": 1 + (X.size > 2e7)}
    grid = {"min_ratio": lams[-1] / lams[0], "lmda_path_size": len(lams)}
    return (
        y.var()
        + 2 * ad.cv_grpnet(X, ad.glm.gaussian(y), n_folds=10, seed=0, **grid, **options).avg_losses
    )


def sklearn_cv(linear_model, X, y, lams, a, folds):
    splits = library("sklearn.model_selection").PredefinedSplit(folds)
    model = linear_model.ElasticNetCV(l1_ratio=float(a), alphas=lams, cv=splits, n_jobs=-1)
    return model.fit(X, y).mse_path_.mean(axis=1)


def case(name, data, target):
    call = "cv.glmnet(X, y, lambda = lams, alpha = a, foldid = folds)"
    contenders = {
        "lsq": timed("lsq", lsq_cv),
        "glmnet": R(GLMNET, call, "result$cvm"),
        "scikit-learn": timed("sklearn.linear_model", sklearn_cv, order="F"),
        "adelie": Python(
            timed("adelie", adelie_cv, order="F").prepare, interpreter_variable="LSQ_BENCH_ADELIE"
        ),
    }
    return Case(f"lasso_cv, 10 folds, {name}", data, contenders, target)


CASES = [
    *(case(name, data, "5× as a geometric mean") for name, data in DESIGNS.items()),
    *(case(name, data, "4× adelie") for name, data in SHARED_FACTOR.items()),
    *(case(name, OTHER_DESIGNS[name], "") for name in ("riboflavin", "diabetes")),
]
