"""Writing a PLINK 1 fileset, all at once or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq.genomics.annotations import TEXT_COLUMNS, VARIANT_COLUMNS
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import BED_HEADER, BedFile
from lsq.genomics.plink_files import Prefix, fileset


def _words(name: str, values: Any) -> list[str]:
    column = np.asarray(values, None if isinstance(values, np.ndarray | list) else object)
    words = list(map(str, column.tolist()))
    if name not in TEXT_COLUMNS:
        for row in np.flatnonzero(pd.isna(column)):
            words[row] = "NA"
    if column.dtype.kind not in "iuf" and " ".join(words).split() != words:
        value = next(word for word in words if word.split() != [word])
        raise ValueError(
            f"the {name} {value!r} is empty or has white space, which PLINK files cannot hold"
        )
    return words


def _write_table(columns: Mapping[str, Any], path: Path) -> None:
    rows = zip(*(_words(name, values) for name, values in columns.items()), strict=True)
    path.write_text("\n".join(map("\t".join, rows)) + "\n", "utf-8")


def write_plink(genotypes: Genotypes, prefix: Prefix) -> None:
    """Writes beside the targets, then moves the files in, or on failure puts the old ones back."""
    targets, storage = fileset(prefix), genotypes._storage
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
    samples = genotypes._pedigree.columns
    with tempfile.TemporaryDirectory(prefix=".lsq-", dir=targets[0].parent) as scratch:
        drafts = fileset(Path(scratch, "new"))
        _write_table({name: genotypes._variants[name] for name in VARIANT_COLUMNS}, drafts[1])
        _write_table(
            samples if len(samples) > 5 else {**samples, "pheno1": [-9] * len(genotypes)}, drafts[2]
        )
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
