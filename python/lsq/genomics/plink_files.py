"""Reading PLINK 1 filesets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import BedFile, PackedStorage
from lsq.genomics.plink_writing import SAMPLE_COLUMNS, VARIANT_COLUMNS, Prefix, fileset
from lsq.inputs.text_tables import TextTable
from lsq.inputs.text_values import numbers, numbers_or_labels, positions
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

_SEXES = {"1": 1, "1.0": 1, "M": 1, "m": 1, "2": 2, "2.0": 2, "F": 2, "f": 2}


def _read_fam(path: Path) -> pd.DataFrame:
    fields = TextTable(path, plain=True).columns(0, text=range(5))
    if len(fields) < 5:
        raise InputError(f"{path} has {len(fields)} columns, but a .fam file has six or more")
    columns = dict(zip(SAMPLE_COLUMNS, fields, strict=False))
    for parent in ("father", "mother"):
        columns[parent][columns[parent] == "0.0"] = "0"  # as a frame of floats is written
    columns["sex"] = np.array([_SEXES.get(code, 0) for code in fields[4].tolist()], np.int64)
    for k, values in enumerate(fields[5:], start=1):
        try:
            values = numbers_or_labels(values, f"{path}: pheno{k}")
        except InputError as error:  # a garbled trait should not lock the genotypes away
            logger.info("%s. It stays text", error)
        columns[f"pheno{k}"] = np.where(pd.Series(values).isin([-9, "-9"]), np.nan, values)
    return pd.DataFrame(columns)


def _read_bim(path: Path) -> pd.DataFrame:
    fields = TextTable(path, plain=True).columns(0, text=(0, 1, 4, 5))
    if len(fields) != 6:
        raise InputError(f"{path} has {len(fields)} columns, but a .bim file has six")
    columns = dict(zip(VARIANT_COLUMNS, fields, strict=True))
    columns["cm"] = (
        pd.Series(numbers(columns["cm"], f"{path}: the map distance")).fillna(0).to_numpy()
    )
    columns["pos"] = positions(columns["pos"], f"{path}: the position")
    return pd.DataFrame(columns)


def read_plink(prefix: Prefix | Sequence[Prefix]) -> Genotypes:
    """Map a .bed/.bim/.fam fileset, or a list of them with the same samples, as one `Genotypes`.

    The calls stay in the file. They count the allele in column 5 of the .bim file.

    >>> import lsq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.datasets.simulate_genotypes(10, 50).to_plink(f"{folder}/cohort")
    ...     read_plink(f"{folder}/cohort").shape
    (10, 50)
    """
    filesets = [fileset(p) for p in ([prefix] if isinstance(prefix, str | os.PathLike) else prefix)]
    if not filesets:
        raise ValueError("read_plink needs at least one fileset")
    first_fam = filesets[0][2]
    samples = _read_fam(first_fam)
    files, tables = [], []
    for bed, bim, fam in filesets:
        if fam != first_fam and not _read_fam(fam)[["fid", "iid"]].equals(samples[["fid", "iid"]]):
            raise InputError(f"{fam} does not list the samples of {first_fam} in the same order")
        tables.append(_read_bim(bim))
        files.append(BedFile(bed, len(samples), len(tables[-1])))
        _check_padding(files[-1], len(samples))
        logger.info("%s: read %d samples and %d variants", bed, len(samples), len(tables[-1]))
    variants = pd.concat(tables, ignore_index=True)
    storage = PackedStorage(tuple(files), len(samples), None, np.arange(len(variants)))
    return Genotypes(storage, variants, samples)


def _check_padding(file: BedFile, samples: int) -> None:
    """A .fam file up to three samples short fits the size, but leaves calls in the padding."""
    if samples % 4:
        padding = file.bytes()[:2000, -1] >> (2 * (samples % 4))
        if (padding != padding[0]).any():
            raise InputError(
                f"{file.path} holds calls for more than the {samples} samples of its .fam file"
            )
