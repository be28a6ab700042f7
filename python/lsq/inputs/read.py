"""Whatever form a model's data come in, they become one checked data set here."""

from __future__ import annotations

from lsq._types import Data, Missing
from lsq.inputs.checks import flag
from lsq.inputs.families import read_family
from lsq.inputs.folds import FoldRule
from lsq.inputs.in_memory import drops_missing, read_arrays
from lsq.inputs.model_data import FitData, ModelData
from lsq.inputs.streaming.read import is_streamed, read_streamed


def read_model(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    covariates: Data = None,
    family: str | None = None,
    several: bool = False,
    any_size: bool = False,
) -> ModelData:
    """`(X, y)` or `("formula", data)`, for a model that needs the rows in memory.

    With `several`, y may have more than one column, and then stays a matrix. `any_size` is for a
    model that never squares y.
    """
    intercept = flag(intercept, "intercept")
    family = read_family(family)
    if is_streamed(X):
        raise ValueError(
            "this model needs the rows of the data in memory; of an Accumulator or a Dask "
            "collection, only ols, ridge and the lasso can be fitted"
        )
    if isinstance(X, str):
        from lsq.inputs.formula.read import FormulaReader

        reader = FormulaReader(X, y, drops_missing(missing, True))
        return reader.read(intercept, weights, covariates, several, any_size)
    data = read_arrays(
        X,
        y,
        intercept=intercept,
        weights=weights,
        missing=missing,
        covariates=covariates,
        family=family,
        several=several,
    )
    if not any_size:
        data.require_squarable()
    return data


def read_model_or_stream(
    X: Data, y: Data, *, fold_rule: FoldRule | None = None, **options: Data
) -> FitData:
    """`read_model`, for a model that an R factor suffices for.

    Rows that are read only once are split by `fold_rule` on the way.
    """
    if not is_streamed(X):
        return read_model(X, y, **options)
    if options.get("covariates") is not None:
        raise ValueError(
            "with streamed rows, make covariates columns of X and give them penalty_factor 0"
        )
    read_family(options.get("family"))
    intercept = flag(options["intercept"], "intercept")
    return read_streamed(X, y, intercept, options["weights"], options["missing"], fold_rule)
