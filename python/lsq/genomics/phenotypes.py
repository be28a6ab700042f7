"""Phenotype and covariate files."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from lsq._types import AnyArray
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.text_tables import MISSING, to_number, trait_column
from lsq.genomics.trait_files import TraitFile
from lsq.inputs.samples import label_by_sample
from lsq.report.tables import frame as make_frame

_FAMILY_TITLES, _SAMPLE_TITLES = ("fid", "famid", "family_id"), ("iid", "id", "sample", "sample_id")


_NO_ID = re.compile(r"-\d+|[-+]?\d*[.,]\d+([eE][-+]?\d+)?|NA|")


def _is_number(text: str) -> bool:
    return not math.isnan(to_number(text.replace(",", "."))) or bool(MISSING.fullmatch(text))


def _has_header(head: list[AnyArray], titles: list[str]) -> bool:
    if {*titles} & {*_FAMILY_TITLES, *_SAMPLE_TITLES} or head[0][0].startswith("#"):
        return True
    return len(head[0]) > 1 and any(
        not _is_number(c[0]) and all(map(_is_number, c[1:])) for c in head
    )


def _could_be_ids(column: AnyArray) -> bool:
    return not any(map(_NO_ID.fullmatch, column.tolist()))


def _titled(titles: list[str], known: tuple[str, ...]) -> int | None:
    return next((titles.index(title) for title in known if title in titles), None)


def _untitled_ids(
    path: Path, columns: list[AnyArray], has_header: bool, samples: Genotypes | None
) -> tuple[int | None, int | None]:
    """The positions of FID and IID, where no header names them."""
    first, second = columns[0], columns[min(1, len(columns) - 1)]
    if samples is not None:
        shared = [len({*column} & {*samples._pedigree["iid"]}) for column in (first, second)]
        if max(shared) <= min(len(first), len(samples)) / 2 and all(map(_is_number, first)):
            return None, None
        return (0, 1) if len(columns) > 2 and shared[1] >= max(shared[0], 1) else (None, 0)
    if len(columns) == 1 or not _could_be_ids(first):
        raise ValueError(
            f"{path} has no column of sample IDs; if its rows follow a .fam file, pass samples=G"
        )
    if len(columns) > 2 and _could_be_ids(second):
        if len({*second}) == len(second) or len({*first}) < len(first):
            return 0, 1
        if not has_header:
            raise ValueError(
                f"the second column of {path} may be IIDs or a trait; add a header that starts "
                "with 'FID IID' or 'IID'"
            )
    return None, 0


def _read_columns(path: Path) -> tuple[list[str], list[AnyArray]]:
    """The header, if there is one, and the columns below it, without any that are wholly empty."""
    file = TraitFile(path)
    head = file.head
    filled = [k for k, column in enumerate(head) if any(column)]
    if not filled:
        raise ValueError(f"{path} is empty")
    titles = _titles([column[0] for column in head])
    has_header = _has_header([head[k] for k in filled], titles)
    if len(head[0]) == has_header:
        raise ValueError(f"{path} has a header and no rows")
    ids = {k for k, title in enumerate(titles) if title in _FAMILY_TITLES + _SAMPLE_TITLES}
    if _titled(titles, _SAMPLE_TITLES) is None:
        ids |= {*filled[:2]}
    columns = file.body(has_header, ids | ({*range(len(head))} - {*filled}))
    kept = [k for k, column in enumerate(columns) if k in filled or any(column)]
    return [head[k][0] for k in kept] * has_header, [columns[k] for k in kept]


def _titles(names: list[str]) -> list[str]:
    return [name.lstrip("#").lower() for name in names]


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
    header, columns = _read_columns(path)
    family, sample = (_titled(_titles(header), known) for known in (_FAMILY_TITLES, _SAMPLE_TITLES))
    if sample is None:
        family, sample = _untitled_ids(path, columns, bool(header), samples)
    values = [k for k in range(len(columns)) if k not in (family, sample)]
    if not values:
        raise ValueError(f"{path} has only sample IDs")
    names = [header[k] for k in values] if header else [f"pheno{k + 1}" for k in range(len(values))]
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns named {max(names, key=names.count)!r}")
    first_row = 1 + bool(header)
    traits = (
        trait_column(columns[k], path, name, first_row)
        for k, name in zip(values, names, strict=True)
    )
    frame = make_frame(dict(zip(names, traits, strict=True)))
    if sample is None:
        assert samples is not None
        if len(frame) != samples.shape[0]:
            raise ValueError(
                f"{path} has {len(frame)} rows and no IDs, but samples has {samples.shape[0]}"
            )
        return samples._labelled(frame)
    individuals = columns[sample]
    if not all(individuals.tolist()):
        raise ValueError(f"{path}: row {np.argmax(individuals == '') + first_row} has no sample ID")
    frame = label_by_sample(frame, None if family is None else columns[family], individuals)
    if not frame.attrs and not frame.index.is_unique:  # attrs hold families only for distinct IIDs
        raise ValueError(
            f"{path} has the sample {frame.index[frame.index.duplicated()][0]!r} more than once "
            "(a duplicate ID)"
        )
    return frame
