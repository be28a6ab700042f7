"""What `family=` says about a response: the one reading of binary values and of counts."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import one_of
from lsq.inputs.frames import is_frame, is_series, pandas_column, row_labels
from lsq.inputs.rows import Rows
from lsq.runtime.errors import InputError

# Labels that say which class they are, in lower case.
_CASE = re.compile("cases?|affected|diseased?|deceased|yes|true")
_CONTROL = re.compile("controls?|ctrl|unaffected|healthy|normal|well")
_NEGATION = "(un|non|not|no)[ _.-]?"


def read_family(family: str | None, choices: Collection[str] = ("gaussian",)) -> str | None:
    """`family`, checked against those that the model has."""
    if family is not None:
        one_of(family, "family", choices)
    return family


def read_plink_coding(trait: Floats, family: str | None, name: str) -> Floats:
    """The trait of a model on genotypes, with NaN for each 0 that means missing.

    PLINK codes controls as 1, cases as 2 and unknown status as 0. The same three values may be a
    count or a grade, so only `family` can tell.
    """
    seen = trait[~np.isnan(trait)]
    if not (np.isin(seen, (0, 1, 2)).all() and len(np.unique(seen)) == 3):
        return trait
    if family is None:
        raise InputError(
            f"{name} has the values 0, 1 and 2. If it is PLINK's coding of controls (1) and cases "
            '(2), with 0 for missing, pass family="binomial" or set the zeros to NaN; if it is a '
            'quantity, pass family="gaussian"'
        )
    return np.where(trait == 0, np.nan, trait) if family == "binomial" else trait


class Binary(NamedTuple):
    y: Floats  # 1 for a case, 0 for a control, and NaN where it was missing
    classes: tuple[Any, Any]  # the control's value or label, and the case's


class Labels(NamedTuple):
    names: list[Any]
    ordered: bool  # they come from an ordered categorical


def code_labels(y: Data, name: str) -> tuple[Data, Labels | None]:
    """A vector of two text labels or categories as 0, 1 and NaN, with its index; and the labels.

    Categories keep their order, and text is sorted. Anything else comes back as it is, with None.
    """
    column = y[y.columns[0]] if is_frame(y) and y.shape[1] == 1 else y
    if isinstance(column, list | tuple):
        column = np.array(column, object) if any(isinstance(v, str) for v in column) else None
    dtype = getattr(column, "dtype", None)
    if dtype is None or getattr(dtype, "kind", "O") not in "OUST" or np.ndim(column) != 1:
        return y, None
    import pandas as pd

    series = pandas_column(column)
    if series.dtype != "category" and pd.api.types.infer_dtype(series) not in ("string", "bytes"):
        return y, None
    categories = pd.Categorical(series).remove_unused_categories()
    labels = Labels(categories.categories.tolist(), bool(categories.ordered))
    _require_two(labels.names, name)
    codes = np.where(categories.codes < 0, np.nan, categories.codes)
    if not is_series(column):
        return codes, labels
    if row_labels(column) is None:
        return type(column)(column.name, codes), labels
    coded = pd.Series(codes, column.index, name=column.name)
    coded.attrs = column.attrs
    return coded, labels


def is_binary(y: Floats) -> bool:
    """Whether y has exactly two values, NaN apart."""
    low, high = np.fmin.reduce(y, initial=np.inf), np.fmax.reduce(y, initial=-np.inf)
    return bool(low < high and not ((y > low) & (y < high)).any())


def read_binary(y: Floats, name: str, labels: Labels | None = None) -> Binary:
    """Any two values, of which the larger is the case. With `labels`, y holds their positions."""

    def label(value: float) -> Any:
        if labels is not None:
            return labels.names[int(value)]
        return int(value) if float(value).is_integer() else float(value)

    if not is_binary(y):
        _require_two([label(value) for value in np.unique(y[~np.isnan(y)])[:5]], name)
    low, high = float(np.nanmin(y)), float(np.nanmax(y))
    if labels is not None and not labels.ordered:
        _refuse_reversed(label(low), label(high), name)
    coded = y if (low, high) == (0, 1) else np.where(np.isnan(y), np.nan, y == high)
    return Binary(coded, (label(low), label(high)))


def _refuse_reversed(earlier: Any, later: Any, name: str) -> None:
    """Refuses labels such as "case" and "control", whose order contradicts their meaning."""
    first, second = (
        (label.decode("latin-1") if isinstance(label, bytes) else str(label)).strip().lower()
        for label in (earlier, later)
    )
    negates = re.fullmatch(_NEGATION + re.escape(first), second)
    if _CASE.fullmatch(first) or _CONTROL.fullmatch(second) or negates:
        raise InputError(
            f"{name} has the labels {earlier!r} and {later!r}. The later label is the case, which "
            f"would make {later!r} the case and reverse every odds ratio. Recode it as 1 for "
            f"{earlier!r} and 0 for {later!r}, or as an ordered categorical with the case last"
        )


def _require_two(classes: list[Any], name: str) -> None:
    if len(classes) < 2:
        found = f"only the value {classes[0]!r}" if classes else "no values"
        raise InputError(f"{name} has {found} in the rows used; it needs both cases and controls")
    if len(classes) > 2:
        shown = ", ".join(map(repr, classes[:4])) + (", …" if len(classes) > 4 else "")
        raise InputError(
            f'{name} has more than two values ({shown}), and family="binomial" takes two; '
            "recode it as case or control, with NaN for missing"
        )


def require_counts(y: Floats, name: str, rows: Rows) -> None:
    """Refuses a negative count, and counts that are all 0. `y` holds the kept `rows`."""
    if (y < 0).any():
        row = int(np.argmax((y < 0).reshape(len(y), -1).any(axis=1)))
        place = rows.describe(int(rows.positions()[row]))
        raise InputError(
            f"{name} is negative at {place}: {np.min(y[row]):g}; a count is 0 or more, and a "
            "missing one is NaN"
        )
    if not (y > 0).any():
        raise InputError(f"{name} is 0 in every row used; there are no events to model")
