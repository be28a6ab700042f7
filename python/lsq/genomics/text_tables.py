"""The text files of a study, split into columns, and the rules for reading a trait from one."""

from __future__ import annotations

import csv
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray

# -9 is PLINK's code for a missing value, whether or not the column is numeric.
MISSING = re.compile(r"|\.|na|n/a|#n/a|nan|null|-9([.,]0*)?", re.IGNORECASE)
_SPREADSHEET_ERROR = r"#(?:DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"
_GROUPED = r"[-+]?\d{1,3}(?:[,.' \xa0\u202f\u2019]\d{3})+(?:[.,]\d+)?"


def read_utf8(path: Path) -> bytes:
    """With no byte-order mark, and each line ended by a line feed."""
    try:
        return path.read_text("utf-8-sig").encode()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _white_space(data: bytes) -> str:
    """The separator for runs of white space. pandas is faster if it is always the same byte."""
    used = [blank for blank in " \t" if ord(blank) in data]
    blanks = np.frombuffer(data, np.uint8) <= ord(" ")
    return r"\s+" if len(used) != 1 or blanks[0] or (blanks[1:] & blanks[:-1]).any() else used[0]


def split_fields(path: Path, data: bytes, separator: str | None, **options: Any) -> list[AnyArray]:
    """Columns split at `separator`; or at runs of white space, where a short row is an error."""
    if not data or data.isspace():
        raise ValueError(f"{path} is empty")
    options = {"dtype": object, "quoting": csv.QUOTE_NONE, "na_filter": False, **options}
    try:
        table: pd.DataFrame = pd.read_csv(
            io.BytesIO(data), sep=separator or _white_space(data), header=None, **options
        )
    except pd.errors.ParserError as error:
        reason = str(error).split("error: ")[-1].strip()
        raise ValueError(f"{path} has rows of different lengths: {reason}") from error
    if options["dtype"] is object:
        columns = list(table.to_numpy().T)
    else:
        columns = [np.asarray(column.values) for _, column in table.items()]
    if separator is None and columns[-1].dtype == object and (short := columns[-1] == "").any():
        raise ValueError(
            f"{path}: row {np.argmax(short) + 1} has fewer than {table.shape[1]} fields"
        )
    return columns


def _is_missing(column: pd.Series[Any]) -> Any:
    return column.map({value: bool(MISSING.fullmatch(value)) for value in column.unique()}).astype(
        bool
    )


def to_number(text: str) -> float:
    """NaN for anything but a plain decimal number."""
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def trait_column(text: AnyArray, path: Path, name: str, first_row: int = 1) -> Any:
    """Numbers if every value is one, and otherwise text. Missing values become NaN in both."""
    with suppress(ValueError):  # the usual case, at the speed of C
        if text.dtype != object or "_" not in (joined := "".join(text.tolist())):
            gaps = text.dtype == object and "NA" in joined
            values = (np.where(text == "NA", "nan", text) if gaps else text).astype(np.float64)
            values[values == -9] = np.nan
            return values
    column = pd.Series(text, dtype=object)
    missing = _is_missing(column)
    present = column[~missing]
    grouped = present.str.fullmatch(_GROUPED).astype(bool) & present.map(to_number).isna()
    grouped &= ~present.str.fullmatch(r"[-+]?\d+,\d+").astype(bool)
    if grouped.any():
        raise ValueError(
            f"{path}: in {name}, {present[grouped].iloc[0]!r} has a thousands separator; write "
            "numbers with a decimal point only"
        )
    commas = present.str.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?").astype(bool)
    if commas.any():
        if (
            present.str.contains(".", regex=False).any()
            or present[commas].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
        ):
            raise ValueError(
                f"{path}: in {name}, {present[commas].iloc[0]!r} may have a decimal or a "
                "thousands comma; write numbers with a point only"
            )
        present = present.str.replace(",", ".")
    numbers = present.map(to_number).astype(float)
    if numbers.notna().all():
        return numbers.reindex(column.index).to_numpy()
    # Text beside whole numbers can be labels, but beside measurements it is a mistake.
    labels = present[numbers.isna()]
    failed = numbers.notna().any() and labels.str.fullmatch(_SPREADSHEET_ERROR).any()
    if failed or (numbers.dropna() % 1 != 0).any() or numbers.nunique() > 10 * labels.nunique():
        row = numbers.index[np.argmax(numbers.isna())]
        raise ValueError(
            f"{path}: {name} holds numbers, but also {column[row]!r} in row {row + first_row}; "
            "write NA "
            "for a missing value"
        )
    return column.mask(missing).to_numpy()
