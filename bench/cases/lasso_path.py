import numpy as np

from cases import in_three_layouts, library, response, timed
from cases._lasso import DESIGNS, OTHER_DESIGNS, SHARED_FACTOR, worst_gap
from harness import Case, Python, R

GLMNET = "library(glmnet); glmnet.control(fdev = 0, devmax = 1)"
TARGET = "4× the fastest as a geometric mean, none under 1.5×; 10× at a gap of 2e-5"


def dense(coefs):
    return coefs.toarray()


def lsq_path(lsq, X, y, lams, a, **_):
    return lsq.lasso_path(X, y, lams, l1_ratio=float(a), convention="glmnet").coefs


def adelie(**options):
    def call(ad, X, y, lams, a, **_):
        # Threads slow adelie on all but the largest matrices.
        settings = {"early_exit": False, "progress_bar": False, "n_threads": 1 + (X.size > 2e7)}
        return ad.grpnet(
            X, ad.glm.gaussian(y), lmda_path=lams, alpha=float(a), **settings, **options
        ).betas

    return Python(timed("adelie", call, order="F").prepare, dense, "LSQ_BENCH_ADELIE")


def celer_path(celer, X, y, lams, **_):
    return celer.celer_path(X, y, "lasso", alphas=lams)[1].T


def sklearn_path(linear_model, X, y, lams, a, **_):
    return linear_model.enet_path(X, y, l1_ratio=float(a), alphas=lams)[1].T


def judge(data, _, answer):
    X, coefs = data["X"], answer.reshape(-1, data["X"].shape[1])
    if len(coefs) < len(data["lams"]):
        return f"stopped after {len(coefs)} λ"
    return worst_gap(X.T.__matmul__, X.__matmul__, data["y"], data["lams"], data["a"], coefs)


def dense_case(name, data, target=""):
    contenders = in_three_layouts(lsq_path, dense)
    call = "glmnet(X, y, lambda = lams, alpha = a, standardize = FALSE)"
    contenders |= {"glmnet": R(GLMNET, call, "as.matrix(result$beta)"), "adelie": adelie()}
    contenders["scikit-learn"] = timed("sklearn.linear_model", sklearn_path, order="F")
    if name in DESIGNS and "mouse" not in name:  # there they run for many minutes
        contenders["celer"] = timed("celer", celer_path, order="F")
        contenders["adelie 1e-12"] = adelie(tol=1e-12)
    return Case(f"lasso_path, {name}", data, contenders, target, judge)


def sparse_matrix(values, rows, starts, y, **_):
    return library("scipy.sparse").csc_array((values, rows, starts), (len(y), len(starts) - 1))


def standardized(X):
    """The products with X as standardised, and its scales."""
    mean = X.mean(axis=0)
    scale = np.sqrt(X.multiply(X).mean(axis=0) - mean**2)
    scale[scale == 0] = 1

    def times(b):
        b = b / scale[:, None]
        return X @ b - mean @ b

    return lambda r: X.T @ r / scale[:, None], times, scale


def sparse_data():
    random = np.random.default_rng(0)
    X = library("scipy.sparse").random_array(
        (20_000, 500_000),
        density=1e-3,
        format="csc",
        rng=random,
        data_sampler=random.standard_normal,
    )
    y = response(X, random)
    y = (y - y.mean()) / y.std()
    top = np.abs(standardized(X)[0](y[:, None])).max() / len(y)
    indices = {"rows": X.indices.astype(np.int32), "starts": X.indptr.astype(np.int32)}
    return {"values": X.data, **indices, "y": y, "lams": np.geomspace(top, top / 100, 100)}


def sparse_case():
    def prepare(y, lams, **data):
        X, lsq = sparse_matrix(y=y, **data), library("lsq")
        return lambda: lsq_path(lsq, X, y, lams, 1.0)

    def judge_sparse(data, _, answer):
        cross, times, scale = standardized(sparse_matrix(**data))
        return worst_gap(
            cross, times, data["y"], data["lams"], 1.0, answer.reshape(100, -1) * scale
        )

    build = "X <- sparseMatrix(rows + 1, p = starts, x = values, dims = c(20000, 500000))"
    glmnet = R(f"{GLMNET}; {build}", "glmnet(X, y, lambda = lams)", "as.matrix(result$beta)")
    contenders = {"lsq": Python(prepare, dense), "glmnet": glmnet}
    name = "lasso_path, sparse 20,000 × 500,000, density 0.001"
    return Case(name, sparse_data, contenders, "faster", judge_sparse)


CASES = [
    *(dense_case(name, data, TARGET) for name, data in DESIGNS.items()),
    *(dense_case(name, data, "4× adelie") for name, data in SHARED_FACTOR.items()),
    *(dense_case(name, data) for name, data in OTHER_DESIGNS.items()),
    sparse_case(),
]
