"""Turning a column of text into numbers, or into labels where it has none."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Floats, Ints
from lsq.runtime.errors import InputError

# As R, pandas, spreadsheets, databases, PLINK (NONE) and GWAS-SSF (#NA) write a missing value.
_MISSING_WORDS = "NA Na na N/A n/a #N/A #NA <NA> NaN NAN nan -nan NULL Null null NONE"
MISSING = frozenset(["", ".", *_MISSING_WORDS.split()])
_SPREADSHEET_ERROR = r"#(?:DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"
_DECIMAL_COMMA = r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?\d{1,3}(?:[,.' \xa0\u202f\u2019]\d{3})+(?:[.,]\d+)?"
# Such as 5%, $5, (5), 5- and <5.
_DECORATED = r"[-+\u2212(<>$€£'=\s]*\d[\d.,]*(?:[eE][-+]?\d+)?[-%)$€£\s]*"
# With more distinct numbers than this for each label, the labels are stray text.
_NUMBERS_PER_LABEL = 10


def to_number(text: str) -> float:
    """NaN for anything but a plain decimal number."""
    try:
        return np.nan if "_" in text else float(text.replace("\u2212", "-"))
    except ValueError:
        return np.nan


def is_number(text: str) -> bool:
    """Whether a column of numbers could hold this, as a missing value too."""
    return text in MISSING or not np.isnan(to_number(text.replace(",", ".")))


def numbers(column: AnyArray, place: str, first_row: int = 1) -> Floats:
    """`place` names the file and the column in an error."""
    if column.dtype != object:
        return np.asarray(column, np.float64)
    text = _present(column)
    values = _parsed(text, place)
    if values.isna().any():
        raise _stray_text(text, values, place, first_row)
    return values.reindex(range(len(column))).to_numpy(np.float64, copy=True)


def positions(column: AnyArray, place: str, first_row: int = 1) -> Ints:
    """Whole numbers, with PLINK's 0 for one that is missing."""
    values = numbers(column, place, first_row)
    values = np.where(np.isnan(values), 0, values)
    is_whole = (np.abs(values) < 2**53) & (np.floor(values) == values)
    if not is_whole.all():
        raise InputError(f"{place} in row {np.argmin(is_whole) + first_row} is not a whole number")
    return values.astype(np.int64)


def numbers_or_labels(column: AnyArray, place: str, first_row: int = 1) -> AnyArray:
    """Numbers if every value is one, and otherwise text. A missing value is NaN in both."""
    if column.dtype != object:
        return column
    text = _present(column)
    values = _parsed(text, place)
    labels = text[values.isna()]
    if labels.empty:
        return values.reindex(range(len(column))).to_numpy(np.float64, copy=True)
    # Text beside a few whole numbers can be labels, but beside measurements it is a mistake.
    if (
        (values.dropna() % 1 != 0).any()
        or values.nunique() > _NUMBERS_PER_LABEL * labels.nunique()
        or labels.str.fullmatch(_SPREADSHEET_ERROR).any()
        or labels.str.fullmatch(_DECORATED).all()
    ):
        raise _stray_text(text, values, place, first_row)
    return text.str.normalize("NFC").reindex(range(len(column))).to_numpy(object, copy=True)


def _present(column: AnyArray) -> pd.Series[Any]:
    text = pd.Series(column, dtype=object).dropna().map(str).astype(object)
    return text[~text.isin(MISSING)]


def _parsed(text: pd.Series[Any], place: str) -> pd.Series[Any]:
    """NaN where the text is no number. A comma is a decimal mark where it can be nothing else."""
    if "_" not in "".join(text.to_numpy()):
        with suppress(ValueError):  # plain numbers are converted without a call for each
            return text.astype(float)
    values = text.map(to_number).astype(float)
    others = text[values.isna()].drop_duplicates()
    is_decimal = others.str.fullmatch(_DECIMAL_COMMA).astype(bool)
    grouped = others[others.str.fullmatch(_THOUSANDS).astype(bool) & ~is_decimal]
    if len(grouped):
        raise InputError(
            f"{place} has {grouped.iloc[0]!r}, with a thousands separator; write numbers with a "
            "decimal point only"
        )
    if not is_decimal.any():
        return values
    commas = others[is_decimal]
    if (
        text.str.contains(".", regex=False).any()
        or commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    ):
        raise InputError(
            f"{place} has {commas.iloc[0]!r}, with a decimal or a thousands comma; write numbers "
            "with a point only"
        )
    return text.str.replace(",", ".").map(to_number).astype(float)


def _stray_text(text: pd.Series[Any], values: pd.Series[Any], place: str, first: int) -> InputError:
    row = values.index[values.isna()][0]
    return InputError(
        f"{place} should hold numbers, but has {text[row]!r} in row {row + first}; write a plain "
        "number, or NA for a missing value"
    )
