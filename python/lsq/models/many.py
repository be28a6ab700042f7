"""`ols_many`: one design and many responses."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Data, Missing
from lsq.inputs.checks import require_squarable, second_argument
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.responses import Responses, read_many
from lsq.linalg.dense import row_norms
from lsq.matrix.guard import Guard, Product
from lsq.matrix.storage import Storage
from lsq.models.identified import identified
from lsq.results.linear.many import ManyFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.least_squares import (
    Factorization,
    ManySolutions,
    factorize,
    least_squares_many,
)
from lsq.solvers.many import WeightedResponses


@documented(MODEL)
def ols_many(
    X: Data,
    Y: Data = None,
    *,
    data: Data = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    family: str | None = None,
    progress: bool = True,
) -> ManyFit:
    """Regress each column y of Y on X, β̂ = (X'WX)⁻¹X'Wy, from one factorisation of X.

    Parameters
    ----------
    {X}
    Y : matrix or frame
        A column per response and a row per sample, or the formula's data. A NaN leaves that row out
        of that response's fit alone. A formula names its responses as "a + b ~ terms", or as "Y ~
        terms" for a matrix variable.
    data : frame, optional
        The formula's data, in place of `Y`.
    {intercept}
    weights : vector, matrix or str, optional
        Precisions: one for each row, or in the shape of Y one for each row and response.
    {missing, family, progress}

    Returns
    -------
    ManyFit
        Estimates and tests, with one row per response.

    Raises
    ------
    InputError
        If Y holds infinity or its rows are not those of X, or there are more parameters than rows.

    Examples
    --------
    >>> import lsq
    >>> many = lsq.ols_many("lpsa + lcavol ~ age + svi", lsq.datasets.prostate())
    >>> many.params.shape, list(many.moderate().table("svi").index)
    ((2, 3), ['lpsa', 'lcavol'])
    """
    Y = second_argument(X, Y, data)
    checked, responses = read_many(
        X, Y, intercept=intercept, weights=weights, missing=missing, family=family
    )
    with Fitting(checked, progress):
        factorization = identified(
            checked, lambda: factorize(checked.X, checked.intercept, checked.weights)
        )
        solutions = _solve(checked, responses, factorization)
        for size in solutions.extreme_sizes:
            require_squarable(size, "Y")
        return ManyFit(
            checked, responses, factorization, solutions, _guard(checked.X, factorization)
        )


def _solve(data: ModelData, responses: Responses, factorization: Factorization) -> ManySolutions:
    Y = responses.Y
    if responses.weights is not None:
        responses.refuse_infinity(data.rows)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses such sizes
            return WeightedResponses(data.X, Y, factorization, None, responses.weights).fit()
    try:
        return least_squares_many(data.X, Y, factorization, data.weights)
    except _core.NonFinite:
        responses.refuse_infinity(data.rows)
        raise


def _guard(X: Storage, factorization: Factorization) -> Guard:
    """Keeps an irregular combination of the unit columns, which changes if any of X does."""
    first = int(factorization.intercept)
    norms = row_norms(factorization.all_columns().T) / factorization.x_scale
    coefs = (np.sqrt(2 + np.arange(len(norms))) / np.where(norms > 0, norms, 1))[first:, None]
    center = factorization.x_shift[first:]
    values = X.times(coefs, center)
    return Guard(X, product=Product(coefs, center, values, np.abs(values).max()))
