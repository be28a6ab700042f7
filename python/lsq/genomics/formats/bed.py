"""PLINK 1 filesets: .bed, .bim and .fam."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import pandas as pd

from lsq._types import AnyArray
from lsq.genomics.formats.files import SAMPLE_COLUMNS, Contents, sample_table, variant_table
from lsq.genomics.packed import BedFile
from lsq.inputs.text_tables import TextTable
from lsq.inputs.text_values import numbers, positions
from lsq.runtime.errors import InputError

BED_SUFFIXES = (".bed", ".bim", ".fam")
PGEN_SUFFIXES = (".pgen", ".pvar", ".psam")

Prefix = str | os.PathLike[str]


def fileset(prefix: Prefix, suffixes: tuple[str, ...]) -> list[Path]:
    """The files of a prefix, or of the name of one of them."""
    stem = os.fspath(prefix)
    stem = stem.rpartition(".")[0] if stem.endswith(suffixes) else stem
    return [Path(stem + suffix).expanduser() for suffix in suffixes]


def read_fam(table: TextTable) -> pd.DataFrame:
    fields = table.columns(0, text=range(5))
    if len(fields) < 5:
        raise InputError(f"{table.path} has {len(fields)} columns, but a .fam file has six or more")
    traits = {f"pheno{k}": values for k, values in enumerate(fields[5:], start=1)}
    return sample_table(dict(zip(SAMPLE_COLUMNS, fields, strict=False)), traits, table.path)


def map_distances(column: AnyArray, path: Path) -> AnyArray:
    return np.nan_to_num(numbers(column, f"{path}: the map distance"))


def read_bed(prefix: Prefix) -> Contents:
    bed, bim, fam = fileset(prefix, BED_SUFFIXES)
    samples = read_fam(TextTable(fam, plain=True))
    fields = TextTable(bim, plain=True).columns(0, text=(0, 1, 4, 5))
    if len(fields) != 6:
        raise InputError(f"{bim} has {len(fields)} columns, but a .bim file has six")
    chrom, ids, cm, pos, effect, other = fields
    pos = positions(pos, f"{bim}: the position")
    variants = variant_table(chrom, ids, pos, effect, other, map_distances(cm, bim))
    file = BedFile(bed, len(samples), len(variants))
    _check_padding(file, len(samples))
    return Contents(file, variants, samples, fam)


def _check_padding(file: BedFile, samples: int) -> None:
    """A .fam file up to three samples short fits the size, but leaves calls in the padding."""
    if samples % 4:
        padding = file.bytes()[:2000, -1] >> (2 * (samples % 4))
        if (padding != padding[0]).any():
            raise InputError(
                f"{file.path} holds calls for more than the {samples} samples of its .fam file"
            )
