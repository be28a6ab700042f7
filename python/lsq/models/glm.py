"""`glm`: logistic and Poisson regression."""

from __future__ import annotations

from lsq._types import Data, Missing
from lsq.inputs.checks import flag, second_argument
from lsq.inputs.family_data import read_family_model
from lsq.inputs.model_data import Fitting, ModelData
from lsq.models.identified import identified
from lsq.report.summary import listing
from lsq.results.glm.fit import GLMFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import FAMILIES
from lsq.solvers.glm.firth import firth as fit_by_firth
from lsq.solvers.glm.irls import irls
from lsq.solvers.glm.problem import NotConverged
from lsq.solvers.glm.separation import Separation
from lsq.solvers.least_squares import factorize

_CURE = "pass firth=True for Firth's finite estimates"


@documented(MODEL)
def glm(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    family: str = "binomial",
    intercept: bool = True,
    weights: Data = None,
    offset: Data = None,
    firth: bool = False,
    missing: Missing = None,
    progress: bool = True,
) -> GLMFit:
    """Logistic or Poisson regression, by maximum likelihood or by Firth's method.

    A column that is a combination of earlier ones is aliased, and its parameter is NaN.

    Parameters
    ----------
    {X}
    y : vector or frame
        The response, or the formula's data. A binary response has any two values or labels, of
        which the larger or later is the case; labels that this would reverse, such as "case" and
        "control", are refused. A binomial response may also be two columns, successes and failures,
        or shares of successes with their trials as `weights`.
    {data}
    family : {"binomial", "poisson"}
        With the logit link and the log link.
    {intercept}
    weights : vector or str, optional
        Each multiplies its row's log-likelihood, so a weight of 2 counts the row twice.
    offset : vector or str, optional
        A known part of the linear predictor, such as a log exposure. With a formula, it may be a
        column's name or an expression.
    firth : bool
        Add ½ log det(X'WX) to the log-likelihood. The estimates are then finite and less biased.
    {missing, progress}

    Returns
    -------
    GLMFit
        The estimates, with Wald's tests and the deviances.

    Raises
    ------
    InputError
        If the data are separated, so that no estimate is finite, and `firth` is False; or if the
        response has one class, more than two, or a negative count.

    Examples
    --------
    >>> import lsq
    >>> fit = glm("Sex ~ Bwt", lsq.datasets.cats(), family="binomial")
    >>> fit.classes, fit.params.round(3), fit.se.round(3)
    (('F', 'M'), array([-8.679,  3.635]), array([1.691, 0.675]))
    """
    if family == "gaussian":
        raise ValueError('family must be "binomial" or "poisson"; for "gaussian", use lsq.ols')
    solver = fit_by_firth if flag(firth, "firth") else irls
    y = second_argument(X, y, data)
    read = read_family_model(
        X, y, family, intercept=intercept, weights=weights, offset=offset, missing=missing
    )
    model = read.data
    with Fitting(model, progress):
        if model.n_columns + model.intercept not in range(1, len(model.y) + 1):
            identified(model, lambda: factorize(model.X, model.intercept, model.weights))
        try:
            found = solver(
                model.X, model.y, FAMILIES[family], model.intercept, model.weights, model.offset
            )
        except Separation as separation:
            raise InputError(_describe(separation, model, family)) from None
        except NotConverged as error:
            raise InputError(str(error) if firth else f"{error}; {_CURE}") from None
        return GLMFit(read, found, firth)


def _describe(separation: Separation, data: ModelData, family: str) -> str:
    names = ["Intercept"] * data.intercept + data.schema.names()
    columns = listing([names[j] for j in separation.columns], 6) or "the intercept"
    count = len(separation.rows)
    first = data.rows.describe(int(data.rows.positions()[separation.rows[0]]))
    if count == len(data.y):
        kind = "complete separation"
        rows = "every row"
    else:
        kind = "quasi-complete separation" if family == "binomial" else "separation"
        rows = first if count == 1 else f"{count} rows, from {first},"
    by = f"chiefly by {columns}" if count == len(data.y) else f"by {columns}"
    outcome = "the outcome" if family == "binomial" else "a count of 0"
    return (
        f"{kind}: {outcome} in {rows} is predicted perfectly, {by}, so the likelihood has no "
        f"maximum; {_CURE}, or merge or remove such columns"
    )
