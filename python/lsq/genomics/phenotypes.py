"""Phenotype and covariate files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray
from lsq.genomics.genotypes import Genotypes
from lsq.inputs.checks import flag
from lsq.inputs.samples import label_by_sample, mask_unknown_sex
from lsq.inputs.spreadsheets import unescaped
from lsq.inputs.text_tables import WHITE_SPACE, TextTable, title_of
from lsq.inputs.text_values import MISSING, is_number, numbers_or_labels, to_number
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

_FAMILY_TITLES = ("fid", "famid", "family_id", "id_1")
_SAMPLE_TITLES = ("iid", "id_2", "id", "sample", "sample_id", "id_1")
_ROW_TITLES = ("", "unnamed:_0", "...1", "row.names", "rownames")
_COUNTER_TITLES = ("index", "row", "row_id", "row_nr", "row_num", "row_number", "rownum")
_NO_ID = re.compile(r"-\d+|[-+]?\d*[.,]\d+([eE][-+]?\d+)?|NA|")

IdColumns = int | str | Sequence[int | str]
MissingValues = float | str | Sequence[float | str]


class _Ids(NamedTuple):
    """The positions of the ID columns."""

    family: int | None
    sample: int | None


def read_phenotypes(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    header: bool | None = None,
    id_columns: IdColumns | None = None,
    missing_values: MissingValues | None = None,
    samples: Genotypes | None = None,
) -> pd.DataFrame:
    r"""Read a text file of traits or covariates.

    What is not given is found from the file, and a file with two readings is refused.

    Parameters
    ----------
    path : path
        The file, with a row per sample.
    sep : str, optional
        One character, or " " for any white space.
    header : bool, optional
        Whether the first row has names. Without one, the columns are pheno1, pheno2, ….
    id_columns : str, int or list, optional
        The name of the column of IIDs, a list of those of FID and IID by name or position, or the
        number of ID columns at the left.
    missing_values : number, str or list, optional
        The codes that are missing beside `NA`, by default −9.
    samples : Genotypes, optional
        For a file without IDs, the genotypes whose order it follows.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample ID, which stays text.

    Raises
    ------
    InputError
        If a sample is listed twice, or the header, the IDs or a −9 can be read in two ways. The
        message then names the option that decides.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "pheno.txt")
    ...     _ = file.write_text("IID bmi\n007 21.5\n008 -9")
    ...     read_phenotypes(file).bmi.to_dict()
    {'007': 21.5, '008': nan}
    """
    sep = WHITE_SPACE if sep == r"\s+" else sep
    if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1):
        raise ValueError(f'sep must be one character, or " " for any white space, not {sep!r}')
    table = TextTable(path, sep, () if header is False else _FAMILY_TITLES + _SAMPLE_TITLES)
    path = table.path
    has_header = _has_header(table) if header is None else flag(header, "header")
    names = table.header() if has_header else [""] * len(table.head[0])
    titles = [title_of(name) for name in names]
    types = _oxford_types(table, titles)
    skip = has_header + bool(types)
    categories = [k for k, code in enumerate(types) if code == "D"]

    ids = _titled_ids(titles) if id_columns is None else _given_ids(id_columns, titles, path)
    leading = [k for k, field in enumerate(table.head[0]) if field or has_header][:2]
    columns = table.columns(skip, [*categories, *(leading if ids is None else ids)])
    kept = [k for k, column in enumerate(columns) if names[k] or not _is_empty(column)]
    if ids is None:
        ids = _untitled_ids(path, {k: columns[k] for k in kept}, titles, samples)
    traits = [k for k in kept if k not in ids]
    if has_header:
        left_out = [k for k in traits if _is_bookkeeping(k, titles, columns[k], ids)]
        traits = [k for k in traits if k not in left_out]
        if left_out:
            logger.info("%s: %s are not traits", path, [names[k] for k in left_out])
    if not traits:
        raise InputError(f"{path} has only sample IDs; if it should have more, pass sep=")

    values: dict[str, AnyArray] = {}
    for count, k in enumerate(traits, start=1):
        name = names[k] or f"pheno{count}"
        if name in values:
            raise InputError(f"{path} has two columns named {name!r}")
        values[name] = _trait(
            columns[k], f"{path}: {name}", skip + 1, missing_values, k in categories
        )
    frame = mask_unknown_sex(pd.DataFrame(values))
    logger.info("%s: read %d samples and %d columns", path, *frame.shape)
    if ids.sample is None:
        return _in_order_of(samples, frame, path)
    families = None if ids.family is None else unescaped(columns[ids.family])
    return _by_id(frame, families, unescaped(columns[ids.sample]), path, skip + 1)


def _has_header(table: TextTable) -> bool:
    """Where no title settles it, the IDs and the values must not disagree."""
    first, *rows = table.head
    titles = {title_of(field) for field in first}
    has_numbers = any(field and is_number(field) for field in first)
    if titles & {"fid", "iid"} or (titles & {*_SAMPLE_TITLES} and not has_numbers):
        return True
    if rows and len(rows[0]) == len(first) + 1 and not has_numbers:
        return True  # as R's write.table leaves its row names without a title
    rows = [row for row in rows if len(row) == len(first)]
    columns = [column for column in zip(first, *rows, strict=True) if any(column)]
    # Most IDs have a digit, and a title above them has none.
    ids_say = None
    for title, *below in columns[:2]:
        if title and _has_digit(title):
            ids_say = "sample"
        elif title not in below and 2 * sum(map(_has_digit, below)) > len(below):
            ids_say = "header"
        if ids_say or len({*below}) == len(below):  # only FIDs repeat, and have IIDs beside them
            break
    names_over_numbers = any(
        not is_number(title) and below and all(map(is_number, below))
        for title, *below in columns[1:]
    )
    if ids_say == "header" and not has_numbers:
        return True
    if ids_say != "header" and not names_over_numbers and (has_numbers or ids_say):
        return False
    raise InputError(
        f"the first row of {table.path}, {' '.join(first):.60}, may be a header or a sample; pass "
        "header=True or header=False"
    )


def _has_digit(field: str) -> bool:
    return field in MISSING or any(map(str.isdigit, field))


def _is_empty(column: AnyArray) -> bool:
    return column.dtype == object and not any(column)


def _oxford_types(table: TextTable, titles: list[str]) -> list[str]:
    """The second row of a .sample file, which gives each column's type, or nothing."""
    is_oxford = titles[0] == "id_1" or (titles[0] == "id" and ".sample" in table.path.suffixes)
    types = table.head[1] if is_oxford else []
    return types if types[:1] == ["0"] and {*types} <= {*"0BCDP"} else []


def _titled_ids(titles: list[str]) -> _Ids | None:
    family, sample = (
        next((titles.index(title) for title in known if title in titles), None)
        for known in (_FAMILY_TITLES, _SAMPLE_TITLES)
    )
    return None if sample is None else _Ids(None if family == sample else family, sample)


def _given_ids(given: IdColumns, titles: list[str], path: Path) -> _Ids:
    keys = [given] if isinstance(given, str) else range(given) if isinstance(given, int) else given
    if len(keys) > 2:
        raise ValueError("id_columns must give the column of IIDs, or those of FID and IID")
    positions: list[int | None] = [None, None]
    for key in keys:
        if title_of(key) not in titles if isinstance(key, str) else key not in range(len(titles)):
            raise InputError(f"{path} has no column {key!r}, which id_columns names")
        positions.append(titles.index(title_of(key)) if isinstance(key, str) else key)
    return _Ids(*positions[-2:])


def _untitled_ids(
    path: Path, columns: dict[int, AnyArray], titles: list[str], samples: Genotypes | None
) -> _Ids:
    """The first column or the first two, where no header names the IDs."""
    positions = list(columns)
    left, right = positions[0], positions[min(1, len(positions) - 1)]
    first, second = ([*map(str, columns[k])] for k in (left, right))
    if samples is not None:
        known = {*samples.samples["iid"]}
        shared = [len(known.intersection(column)) for column in (first, second)]
        if max(shared) <= min(len(first), len(samples)) / 2 and all(map(is_number, first)):
            return _Ids(None, None)
        has_family = len(columns) > 2 and shared[1] >= max(shared[0], 1)
        return _Ids(left, right) if has_family else _Ids(None, left)
    if len(columns) == 1 or any(map(_NO_ID.fullmatch, first)):
        raise InputError(
            f"{path} has no column of sample IDs at its left; pass sep= or id_columns=, or "
            "samples=G if its rows follow a .fam file"
        )
    if any(titles) and titles[left] in _ROW_TITLES:
        if all(map(str.isdecimal, first)):
            raise InputError(
                f"the first column of {path} may be row numbers or sample IDs; pass id_columns="
            )
    elif len(columns) > 2 and not any(map(_NO_ID.fullmatch, second)):
        distinct = [len({*column}) == len(column) for column in (first, second)]
        # Beside distinct IDs, distinct whole numbers could be IIDs as well as a trait.
        if all(distinct) and any(titles) and first != second and all(map(str.isdecimal, second)):
            is_ambiguous = titles[left] not in _FAMILY_TITLES
        else:
            is_ambiguous = distinct == [True, False] and not any(titles)
        if is_ambiguous:
            raise InputError(
                f"the second column of {path} may be IIDs or a trait; pass id_columns=2 or "
                "id_columns=1, or add a header that starts with 'FID IID' or 'IID'"
            )
        if distinct != [True, False]:
            return _Ids(left, right)
    return _Ids(None, left)


def _is_bookkeeping(k: int, titles: list[str], column: AnyArray, ids: _Ids) -> bool:
    """Whether a column holds row numbers, or what PLINK and Oxford files keep beside the IDs."""
    title = titles[k]
    before_ids = ids.sample is not None and k < ids.sample
    if title == "sid" or (title in _ROW_TITLES and before_ids):
        return True
    if title in ("pat", "mat"):
        return {"pat", "mat"} <= {*titles}
    if title == "missing":
        return titles[:3] == ["id_1", "id_2", "missing"]
    if column.dtype == object or not (before_ids or title in _ROW_TITLES + _COUNTER_TITLES):
        return False
    return column.min() in (0, 1) and bool((np.diff(np.sort(column)) == 1).all())


def _trait(
    column: AnyArray, place: str, first_row: int, given: MissingValues | None, is_category: bool
) -> AnyArray:
    codes = [str(code) for code in np.atleast_1d(np.array(-9 if given is None else given, object))]
    numeric_codes = [number for number in map(to_number, codes) if not np.isnan(number)]
    if column.dtype == object:
        column = np.where(pd.Series(column).isin(MISSING.union(codes) - {"-9"}), np.nan, column)
        column = column if is_category else numbers_or_labels(column, place, first_row)
    if column.dtype == object:
        is_code = np.isin([to_number(str(label)) for label in column], numeric_codes)
        return np.where(is_code, np.nan, column)
    is_code = np.isin(column, numeric_codes)
    if given is None and is_code.any() and (column[~is_code] <= -8).any():
        raise InputError(
            f"{place} has -9, PLINK's code for a missing value, but also values as low as "
            f"{np.nanmin(column[~is_code]):g}; pass missing_values=[-9] if it is missing, or "
            "missing_values=[] if it is a value"
        )
    return np.where(is_code, np.nan, column)


def _in_order_of(samples: Genotypes | None, frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    if samples is None:
        raise ValueError(
            "a file with no ID columns needs samples=G; id_columns=1 is the first column"
        )
    if len(frame) != len(samples):
        raise InputError(f"{path} has {len(frame)} rows and no IDs, but samples has {len(samples)}")
    people = samples.samples
    return label_by_sample(frame, people["fid"].to_numpy(), people["iid"].to_numpy())


def _by_id(
    frame: pd.DataFrame, families: Any, individuals: AnyArray, path: Path, first_row: int
) -> pd.DataFrame:
    if (blank := individuals == "").any():
        raise InputError(f"{path}: row {np.argmax(blank) + first_row} has no sample ID")
    if titles := {"IID", "#IID"}.intersection(individuals):
        row = np.argmax(individuals == titles.pop()) + first_row
        raise InputError(f"{path} has a header in row {row}; keep only one, at the top")
    frame = label_by_sample(frame, families, individuals)
    if not frame.index.is_unique:
        repeated = frame.index[frame.index.duplicated()][0]
        raise InputError(f"{path} has the sample {repeated!r} more than once (a duplicate ID)")
    return frame
