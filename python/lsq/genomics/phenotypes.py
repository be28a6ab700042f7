"""Phenotype and covariate files."""

from __future__ import annotations

import csv
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from lsq.genomics.genotypes import Genotypes
from lsq.genomics.text_tables import is_missing, read_text, split_fields, to_number, trait_column
from lsq.inputs.samples import label_by_sample

_FAMILY_TITLES, _SAMPLE_TITLES = ("fid", "famid", "family_id"), ("iid", "id", "sample", "sample_id")


def _fields(path: Path) -> pd.DataFrame:
    """Where every row agrees on its tabs, a field may be empty or hold spaces."""
    lines = [
        line for line in read_text(path).splitlines() if line.strip(" \t,;") and line[:2] != "##"
    ]
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines[:1000]]
    separator = None
    for candidate in "\t;,":
        counts = {line.count(candidate) for line in unquoted}
        if unquoted and 0 not in counts and (candidate != "\t" or len(counts) == 1):
            separator = candidate
            break
    spaced = {len(line.split()) for line in unquoted}
    if separator == "\t" and len(spaced) == 1:
        separator = None
    table = split_fields(
        path, "\n".join(lines), separator, quoting=csv.QUOTE_MINIMAL, skipinitialspace=True
    )
    if separator and len({line.count(separator) for line in unquoted}) > 1:
        raise ValueError(f"{path} has rows of different lengths")
    if separator or '"' in "".join(lines):
        table = table.apply(lambda column: column.str.strip())
    filled = table.to_numpy() != ""
    if not filled.any():
        raise ValueError(f"{path} is empty")
    return (
        table if filled.all() else pd.DataFrame(table.loc[filled.any(axis=1), filled.any(axis=0)])
    )


def _is_number(column: pd.Series[Any]) -> Any:
    return column.str.replace(",", ".").map(to_number).notna() | is_missing(column)


def _has_header(table: pd.DataFrame, titles: list[str]) -> bool:
    if {*titles} & {*_FAMILY_TITLES, *_SAMPLE_TITLES} or str(table.iloc[0, 0]).startswith("#"):
        return True
    numbers = table.head(200).apply(_is_number)
    return len(table) > 1 and bool((~numbers.iloc[0] & numbers.iloc[1:].all()).any())


def _could_be_ids(column: pd.Series[Any]) -> bool:
    return not (column.str.fullmatch(r"-\d+|[-+]?\d*[.,]\d+([eE][-+]?\d+)?|NA|")).any()


def _id_columns(
    path: Path, table: pd.DataFrame, titles: list[str], samples: Genotypes | None
) -> tuple[int | None, int | None]:
    """The positions of FID and IID."""
    family, sample = (
        next((titles.index(t) for t in known if t in titles), None)
        for known in (_FAMILY_TITLES, _SAMPLE_TITLES)
    )
    if sample is not None:
        return family, sample
    first, second = table.iloc[:, 0], table.iloc[:, min(1, table.shape[1] - 1)]
    if samples is not None:
        shared = [len({*column} & {*samples.samples["iid"]}) for column in (first, second)]
        if max(shared) <= min(len(table), samples.shape[0]) / 2 and _is_number(first).all():
            return None, None
        return (0, 1) if table.shape[1] > 2 and shared[1] >= max(shared[0], 1) else (None, 0)
    if table.shape[1] == 1 or not _could_be_ids(first):
        raise ValueError(
            f"{path} has no column of sample IDs; if its rows follow a .fam file, pass samples=G"
        )
    if table.shape[1] > 2 and _could_be_ids(second):
        if second.is_unique or not first.is_unique:
            return 0, 1
        if not titles:
            raise ValueError(
                f"the second column of {path} may be IIDs or a trait; add a header that starts "
                "with 'FID IID' or 'IID'"
            )
    return None, 0


def read_phenotypes(
    path: str | os.PathLike[str], *, samples: Genotypes | None = None
) -> pd.DataFrame:
    r"""Read traits or covariates into a frame indexed by sample ID, which stays text.

    Fields are separated by white space, commas or semicolons. A header names the IDs `FID` and
    `IID`, or `IID` alone; with no header they are the first two columns, or the first of only two.
    `NA` and −9 are missing. Values are never recoded. A file without IDs needs `samples`, the
    genotypes whose order it follows.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "pheno.txt")
    ...     _ = file.write_text("IID bmi\n007 21.5\n008 -9")
    ...     read_phenotypes(file).bmi.to_dict()
    {'007': 21.5, '008': nan}
    """
    path = Path(path).expanduser()
    table = _fields(path)
    names: list[str] = []
    titles = [title.lstrip("#").lower() for title in table.iloc[0]]
    if _has_header(table, titles):
        names, table = list(table.iloc[0]), table.iloc[1:]
    if len(table) == 0:
        raise ValueError(f"{path} has a header and no rows")
    family, sample = _id_columns(path, table, titles if names else [], samples)
    values = [k for k in range(table.shape[1]) if k not in (family, sample)]
    if not values:
        raise ValueError(f"{path} has only sample IDs")
    names = [names[k] for k in values] if names else [f"pheno{k + 1}" for k in range(len(values))]
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns named {max(names, key=names.count)!r}")
    frame = pd.DataFrame(
        {
            name: trait_column(table.iloc[:, k], path, name)
            for k, name in zip(values, names, strict=True)
        }
    )

    if sample is None:
        assert samples is not None
        if len(frame) != samples.shape[0]:
            raise ValueError(
                f"{path} has {len(frame)} rows and no IDs, but samples has {samples.shape[0]}"
            )
        return samples._labelled(frame)
    individuals = table.iloc[:, sample].to_numpy()
    if (individuals == "").any():
        raise ValueError(f"{path}: row {table.index[individuals == ''][0] + 1} has no sample ID")
    frame = label_by_sample(
        frame, None if family is None else table.iloc[:, family].to_numpy(), individuals
    )
    if not frame.index.is_unique:
        raise ValueError(
            f"{path} has the sample {frame.index[frame.index.duplicated()][0]!r} more than once "
            "(a duplicate ID)"
        )
    return frame
