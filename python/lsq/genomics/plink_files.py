"""Reading and writing PLINK 1 filesets."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import BED_HEADER, BedFile, PackedStorage
from lsq.genomics.text_tables import read_text, split_fields, to_number, trait_column

_SUFFIXES = (".bed", ".bim", ".fam")
_BIM_COLUMNS = ["chrom", "id", "cm", "pos", "effect_allele", "other_allele"]

Prefix = str | os.PathLike[str]


def _members(prefix: Prefix) -> list[Path]:
    stem = os.fspath(prefix)
    stem = stem[:-4] if stem.endswith(_SUFFIXES) else stem
    return [Path(stem + suffix).expanduser() for suffix in _SUFFIXES]


def _read_fam(path: Path) -> pd.DataFrame:
    table = split_fields(path, read_text(path), None)
    if table.shape[1] < 5:
        raise ValueError(f"{path} has {table.shape[1]} columns, but a .fam file has six or more")
    columns: dict[str, Any] = {
        name: table[k].astype(str) for k, name in enumerate(("fid", "iid", "father", "mother"))
    }
    columns["sex"] = (
        table[4].str.upper().map({"1": 1, "M": 1, "2": 2, "F": 2}).fillna(0).astype(np.int64)
    )
    for k in range(5, table.shape[1]):
        try:
            columns[f"pheno{k - 4}"] = trait_column(table[k], path, f"pheno{k - 4}")
        except ValueError:  # a garbled trait should not lock the genotypes away
            columns[f"pheno{k - 4}"] = table[k]
    return pd.DataFrame(columns)


def _read_bim(path: Path) -> pd.DataFrame:
    table = split_fields(
        path, read_text(path), None, dtype=dict.fromkeys((0, 1, 4, 5), str), low_memory=False
    )
    if table.shape[1] != 6:
        raise ValueError(f"{path} has {table.shape[1]} columns, but a .bim file has six")
    table.columns = pd.Index(_BIM_COLUMNS)
    for name in ("cm", "pos"):
        if table[name].dtype.kind not in "iuf":
            table[name] = table[name].astype(str).replace({"NA": "0", ".": "0"}).map(to_number)
    whole = (table["pos"].abs() < 2**53) & (table["pos"] % 1 == 0)
    if not whole.all():
        raise ValueError(
            f"{path}: the position in row {np.argmin(whole) + 1} is not a whole number"
        )
    return table.astype({"cm": np.float64, "pos": np.int64})


def read_plink(prefix: Prefix | Sequence[Prefix]) -> Genotypes:
    """Map a .bed/.bim/.fam fileset, or a list of them with the same samples, as one `Genotypes`.

    The calls stay in the file. They count the allele in column 5 of the .bim file.

    >>> import lsq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.datasets.simulate_genotypes(10, 50).to_plink(f"{folder}/cohort")
    ...     read_plink(f"{folder}/cohort").shape
    (10, 50)
    """
    filesets = [
        _members(p) for p in ([prefix] if isinstance(prefix, str | os.PathLike) else prefix)
    ]
    if not filesets:
        raise ValueError("read_plink needs at least one fileset")
    samples, files, variants = _read_fam(filesets[0][2]), [], []
    for bed, bim, fam in filesets:
        if fam != filesets[0][2] and not _read_fam(fam)[["fid", "iid"]].equals(
            samples[["fid", "iid"]]
        ):
            raise ValueError(
                f"{fam} does not list the samples of {filesets[0][2]} in the same order"
            )
        variants.append(_read_bim(bim))
        files.append(BedFile(bed, len(samples), len(variants[-1])))
        _check_padding(files[-1], len(samples))
    table = pd.concat(variants, ignore_index=True)
    return Genotypes(
        PackedStorage(tuple(files), len(samples), None, np.arange(len(table))), table, samples
    )


def _check_padding(file: BedFile, samples: int) -> None:
    """A .fam file up to three samples short fits the size, but leaves calls in the padding."""
    if samples % 4:
        padding = file.bytes()[:2000, -1] >> (2 * (samples % 4))
        if len(np.unique(padding)) > 1:
            raise ValueError(
                f"{file.path} holds calls for more than the {samples} samples of its .fam file"
            )


def _write_table(table: pd.DataFrame, path: Path) -> None:
    for name, column in table.items():
        words = [] if column.dtype.kind in "iuf" else list(map(str, column.dropna().tolist()))
        if " ".join(words).split() != words:
            value = next(word for word in words if word.split() != [word])
            raise ValueError(
                f"the {name} {value!r} is empty or has white space, which PLINK files cannot hold"
            )
    table.to_csv(
        path, sep="\t", header=False, index=False, na_rep="NA", quoting=3, lineterminator="\n"
    )


def write_plink(genotypes: Genotypes, prefix: Prefix) -> None:
    """Writes beside the targets, then moves the files in, or on failure puts the old ones back."""
    targets, storage = _members(prefix), genotypes._storage
    if targets[0].exists() and any(
        isinstance(f, BedFile) and f.path.exists() and f.path.samefile(targets[0])
        for f in storage.files
    ):
        raise ValueError(
            f"{targets[0]} is the file that these genotypes are read from; choose another prefix"
        )
    if 0 in storage.shape:
        raise ValueError("a fileset needs at least one sample and one variant")
    if folder := next((target for target in targets if target.is_dir()), None):
        raise IsADirectoryError(f"{folder} is a folder")
    samples = genotypes.samples
    with tempfile.TemporaryDirectory(prefix=".lsq-", dir=targets[0].parent) as scratch:
        drafts = [Path(scratch, f"new{suffix}") for suffix in _SUFFIXES]
        _write_table(genotypes.variants[_BIM_COLUMNS], drafts[1])
        _write_table(samples if samples.shape[1] > 5 else samples.assign(pheno1=-9), drafts[2])
        with drafts[0].open("wb") as file:
            file.write(BED_HEADER)
            count, width = storage.shape[1], max(2**28 // storage.shape[0], 1)
            for start in range(0, count, width):
                file.write(
                    storage.take_columns(np.arange(start, min(start + width, count)))
                    .core()
                    .repack()
                    .data
                )
        # The old .bed leaves first and the new one arrives last, so a mixed set is never readable.
        moves = [(target, Path(scratch, target.suffix)) for target in targets if target.exists()]
        _move_all([*moves, *zip(drafts[::-1], targets[::-1], strict=True)])


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    for done, (source, target) in enumerate(moves):
        try:
            source.replace(target)
        except BaseException:
            for moved_from, moved_to in moves[:done][::-1]:
                moved_to.replace(moved_from)
            raise
