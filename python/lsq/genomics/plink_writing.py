"""Writing a PLINK 1 fileset."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq.genomics.packed import BED_HEADER, BedFile, PackedStorage
from lsq.runtime.errors import InputError
from lsq.runtime.files import drafts_of

VARIANT_COLUMNS = ["chrom", "id", "cm", "pos", "effect_allele", "other_allele"]
SAMPLE_COLUMNS = ["fid", "iid", "father", "mother", "sex"]
_SUFFIXES = (".bed", ".bim", ".fam")
_CALLS_PER_WRITE = 2**28  # 64 MB

Prefix = str | os.PathLike[str]


def fileset(prefix: Prefix) -> list[Path]:
    stem = os.fspath(prefix)
    stem = stem[:-4] if stem.endswith(_SUFFIXES) else stem
    return [Path(stem + suffix).expanduser() for suffix in _SUFFIXES]


def _words(column: pd.Series[Any]) -> list[str]:
    """A column as PLINK reads it: a missing number is NA, and a missing category NONE."""
    column = column.infer_objects()
    is_numeric = column.dtype.kind in "iuf"
    missing = "NA" if is_numeric else "NONE"
    if column.name in SAMPLE_COLUMNS + VARIANT_COLUMNS:
        missing = "0"
    words = list(map(str, column.astype(object).where(column.notna(), missing).tolist()))
    if not is_numeric and " ".join(words).split() != words:
        value = next(word for word in words if word.split() != [word])
        raise InputError(
            f"the {column.name} {value!r} is empty or has white space, which PLINK cannot read"
        )
    return words


def _write_table(table: pd.DataFrame, path: Path) -> None:
    rows = zip(*(_words(column) for _, column in table.items()), strict=True)
    path.write_text("\n".join(map("\t".join, rows)) + "\n", "utf-8")


def write_plink(
    storage: PackedStorage, variants: pd.DataFrame, samples: pd.DataFrame, prefix: Prefix
) -> None:
    targets = fileset(prefix)
    sources = [file.path for file in storage.files if isinstance(file, BedFile)]
    if targets[0].exists() and any(path.exists() and path.samefile(targets[0]) for path in sources):
        raise ValueError(
            f"{targets[0]} is the file that these genotypes are read from; choose another prefix"
        )
    n, p = storage.shape
    if n == 0 or p == 0:
        raise InputError("a fileset needs at least one sample and one variant")
    traits = samples.columns.drop(SAMPLE_COLUMNS)
    samples = samples[[*SAMPLE_COLUMNS, *traits]]
    with drafts_of(targets) as (bed, bim, fam), bed.open("wb") as file:
        _write_table(variants[VARIANT_COLUMNS], bim)
        _write_table(samples if len(traits) else samples.assign(pheno1=-9), fam)
        file.write(BED_HEADER)
        for columns in np.array_split(np.arange(p), min(p, 1 + n * p // _CALLS_PER_WRITE)):
            file.write(storage.take_columns(columns).core().repack().data)
