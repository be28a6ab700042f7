"""The data of a model for a binary or count response."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lsq._types import Bools, Data, Floats, Missing
from lsq.inputs.checks import flag, one_of
from lsq.inputs.families import Labels, code_labels, is_binary, read_binary, require_counts
from lsq.inputs.in_memory import drops_missing, read_arrays
from lsq.inputs.model_data import ModelData, missing_rows
from lsq.inputs.new_rows import NewRows, read_new
from lsq.inputs.rows import Rows
from lsq.inputs.side_arrays import read_vector, require_rows
from lsq.inputs.streaming.read import is_streamed
from lsq.matrix.storage import DenseStorage
from lsq.runtime.errors import InputError


class FamilyData(NamedTuple):
    """A binomial `data.y` is 0, 1 or a share of successes, and `data.weights` count its trials."""

    data: ModelData
    classes: tuple[Any, Any] | None = None  # of a binary response: the control's and the case's
    trials: Floats | None = None  # of a response that is a share
    needs_offset: bool = False  # an offset came as an array, so new rows need one too


def read_family_model(
    X: Data,
    y: Data,
    family: str,
    *,
    intercept: bool = True,
    weights: Data = None,
    offset: Data = None,
    missing: Missing = None,
    covariates: Data = None,
) -> FamilyData:
    """`(X, y)` or `("formula", data)`. A formula's `offset` may be an expression of its columns."""
    one_of(family, "family", ("binomial", "poisson"))
    intercept = flag(intercept, "intercept")
    if is_streamed(X):
        raise ValueError(f'family="{family}" reads the rows several times, so needs them in memory')
    if isinstance(X, str):
        from lsq.inputs.formula.labelled import LabelledReader

        reader = LabelledReader(X, y, drops_missing(missing, True))
        if isinstance(offset, str):
            code = f"`{offset}`" if offset in reader.table.data else offset
            reader.terms += f" + offset({code})"
            offset = None
        data, labels = reader.read_labelled(intercept, weights, covariates)
        name = reader.left.strip()
    else:
        y, labels = code_labels(y, "y") if family == "binomial" else (y, None)
        data = read_arrays(
            X,
            y,
            intercept=intercept,
            weights=weights,
            missing=missing,
            covariates=covariates,
            family=family,
            several=family == "binomial",
        )
        name = "y"
    if offset is not None:
        data = _with_offset(data, offset)
    data.require_squarable()
    return _read_response(data, family, name, labels)._replace(needs_offset=offset is not None)


def read_new_with_offset(fitted: FamilyData, new: Data, offset: Data) -> NewRows:
    """New rows, whose offset has both the formula's part and the one that is given."""
    rows = read_new(fitted.data, new)
    if fitted.needs_offset != (offset is not None):
        raise ValueError(
            "the fit's offset was an array; pass that of the new rows as offset="
            if fitted.needs_offset
            else "the fit was given no array as its offset, so predict takes none"
        )
    if offset is not None:
        offset = np.full(rows.rows.count, offset) if np.ndim(offset) == 0 else offset
        values = _read_offset(offset, rows.rows, fitted.data.drops_missing)
        rows.offset = values if rows.offset is None else rows.offset + values
    return rows


def _read_response(data: ModelData, family: str, name: str, labels: Labels | None) -> FamilyData:
    if data.y.ndim == 2:
        if family != "binomial" or data.y.shape[1] != 2:
            raise InputError(
                f"{name} has {data.y.shape[1]} columns; it must have one, or for "
                'family="binomial" two: successes and failures'
            )
        return _read_successes_and_failures(data, name)
    if family == "poisson":
        if labels is not None:
            raise TypeError(f'{name} holds categories, but family="poisson" takes counts')
        require_counts(data.y, name, data.rows)
        return FamilyData(data)
    if labels is None and _are_shares(data, name):
        return FamilyData(data, trials=data.weights)
    data.y, classes = read_binary(data.y, name, labels)
    return FamilyData(data, classes)


def _read_offset(offset: Data, rows: Rows, drop: bool) -> Floats:
    values = read_vector(offset, rows, "offset").values[rows.positions()]
    missing_rows(DenseStorage(values[:, None]), None, rows, "offset", drop)
    return values


def _with_offset(data: ModelData, offset: Data) -> ModelData:
    values = _read_offset(offset, data.rows, data.drops_missing)
    data.offset = values if data.offset is None else data.offset + values
    absent = np.isnan(values)
    if absent.any():
        data = _take_rows(data, ~absent)
        data.rows.n_dropped += int(absent.sum())
        require_rows(data.rows)
    return data


def _take_rows(data: ModelData, kept: Bools) -> ModelData:
    """Some rows, with a formula's variables, from which a type 3 test codes the terms again."""
    rows = np.flatnonzero(kept)
    taken = data.take_rows(rows)
    if data.variables:
        from lsq.inputs.formula.model_frame import take_values

        taken.variables = take_values(data.variables, rows)
    return taken


def _are_shares(data: ModelData, name: str) -> bool:
    """Whether y holds shares of successes, whose trials the weights count."""
    y = data.y
    if y.min() < 0 or y.max() > 1 or not ((y > 0) & (y < 1)).any():
        return False
    if data.weights is None:
        if is_binary(y):
            return False
        raise InputError(
            f"{name} holds shares between 0 and 1; give the number of trials behind each as "
            "weights=, or recode it as two classes"
        )
    successes = y * data.weights
    if is_binary(y) and not np.allclose(successes, successes.round()):
        raise InputError(
            f"the two values of {name} may be classes or shares of successes; code classes as 0 "
            "and 1, or give successes and failures as two columns"
        )
    return True


def _read_successes_and_failures(data: ModelData, name: str) -> FamilyData:
    require_counts(data.y, name, data.rows)
    if not data.y.any(axis=0).all():
        absent = "failures" if data.y[:, 0].any() else "successes"
        raise InputError(f"{name} has no {absent} in the rows used; it needs both")
    tried = data.y.sum(axis=1) > 0
    if not tried.all():
        data = _take_rows(data, tried)
        data.rows.n_weightless += int((~tried).sum())
    trials = data.y.sum(axis=1)
    data.y = data.y[:, 0] / trials
    data.weights = trials if data.weights is None else data.weights * trials
    data.response_names = [name]
    return FamilyData(data, trials=trials)
