"""Writing PLINK 1 and PLINK 2 filesets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray
from lsq.genomics.dosages import DosageStorage
from lsq.genomics.formats.bed import BED_SUFFIXES, PGEN_SUFFIXES, Prefix, fileset
from lsq.genomics.formats.files import SAMPLE_COLUMNS, VARIANT_COLUMNS
from lsq.genomics.packed import BED_HEADER, PackedStorage
from lsq.genomics.storage import BLOCK_ENTRIES, GenotypeStorage
from lsq.runtime.errors import InputError
from lsq.runtime.extras import library
from lsq.runtime.files import drafts_of
from lsq.runtime.progress import report

# Values that are converted between two writes: 64 MB as calls, and as float32.
_CALLS_PER_WRITE = 2**28
_DOSAGES_PER_WRITE = 4 * BLOCK_ENTRIES
_PGEN_MISSING = -9
# The four calls in each byte of a .bed file, as four int8 in one word.
_CODES_OF_BYTE = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
_COPIES_OF_BYTE = np.array([2, _PGEN_MISSING, 1, 0], np.int8)[_CODES_OF_BYTE].view(np.uint32)
_PSAM_TITLES = ["#FID", "IID", "PAT", "MAT", "SEX"]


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


def _write_table(table: pd.DataFrame, path: Path, titles: list[str] | None = None) -> None:
    rows = zip(*(_words(column) for _, column in table.items()), strict=True)
    lines = map("\t".join, rows if titles is None else [titles, *rows])
    path.write_text("\n".join(lines) + "\n", "utf-8")


def _targets(storage: GenotypeStorage, prefix: Prefix, suffixes: tuple[str, ...]) -> list[Path]:
    targets = fileset(prefix, suffixes)
    main = targets[0]
    if main.exists() and any(path.exists() and path.samefile(main) for path in storage.paths):
        raise ValueError(
            f"{main} is the file that these genotypes are read from; choose another prefix"
        )
    if 0 in storage.shape:
        raise InputError("a fileset needs at least one sample and one variant")
    return targets


def _converted(
    storage: GenotypeStorage, convert: Callable[[GenotypeStorage], AnyArray], entries: int
) -> Iterator[AnyArray]:
    n, p = storage.shape
    for columns in np.array_split(np.arange(p), min(p, 1 + n * p // entries)):
        yield from (rows for _, rows in storage.take_columns(columns).map_blocks(convert))
        report("writing genotypes", columns[-1] / p)


def _bed_rows(block: GenotypeStorage) -> AnyArray:
    calls = block.hard_calls(0)
    if isinstance(block, DosageStorage) and (calls.counts[:, 3] > block.counts[:, 3]).any():
        raise InputError(
            "a .bed file cannot hold dosages; call hard_calls() first, or write with to_pgen"
        )
    assert isinstance(calls, PackedStorage)
    return calls.core().repack()


def _pgen_rows(block: GenotypeStorage) -> AnyArray:
    """Packed calls as int8, which Pgenlib writes faster, and dosages as float32."""
    if isinstance(block, PackedStorage):
        copies = _COPIES_OF_BYTE.take(block.core().repack()).view(np.int8)
        return np.ascontiguousarray(copies[:, : block.shape[0]])
    return np.asarray(np.fmax(block.to_array().T, _PGEN_MISSING, dtype=np.float32, order="C"))


def write_plink(
    storage: GenotypeStorage, variants: pd.DataFrame, samples: pd.DataFrame, prefix: Prefix
) -> None:
    traits = samples.columns.drop(SAMPLE_COLUMNS)
    samples = samples[[*SAMPLE_COLUMNS, *traits]]
    targets = _targets(storage, prefix, BED_SUFFIXES)
    with drafts_of(targets) as (bed, bim, fam), bed.open("wb") as file:
        _write_table(variants[VARIANT_COLUMNS], bim)
        _write_table(samples if len(traits) else samples.assign(pheno1=-9), fam)
        file.write(BED_HEADER)
        for rows in _converted(storage, _bed_rows, _CALLS_PER_WRITE):
            file.write(rows.data)


def write_pgen(
    storage: GenotypeStorage, variants: pd.DataFrame, samples: pd.DataFrame, prefix: Prefix
) -> None:
    pgenlib = library("pgenlib", "writing a .pgen file")
    traits = samples.columns.drop(SAMPLE_COLUMNS)
    names = _words(pd.Series(traits, name="name of a trait", dtype=object))
    sites = variants[["chrom", "pos", "id", "other_allele", "effect_allele", "cm"]]
    if (listed := sites["effect_allele"].str.contains(",", regex=False)).any():
        raise InputError(f"the allele {sites['effect_allele'][listed].iloc[0]!r} has a comma")
    with drafts_of(_targets(storage, prefix, PGEN_SUFFIXES)) as (pgen, pvar, psam):
        _write_table(sites, pvar, ["#CHROM", "POS", "ID", "REF", "ALT", "CM"])
        _write_table(samples[[*SAMPLE_COLUMNS, *traits]], psam, _PSAM_TITLES + names)
        # Whether the other allele is the genome's is not known, so REF is marked as provisional.
        writer = pgenlib.PgenWriter(
            os.fsencode(pgen), *storage.shape, nonref_flags=True, dosage_present=True
        )
        for rows in _converted(storage, _pgen_rows, _DOSAGES_PER_WRITE):
            if rows.dtype == np.int8:
                writer.append_biallelic_batch(rows)
            else:
                writer.append_dosages_batch(rows)
        writer.close()
