"""Reading PLINK 1 filesets."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lsq.genomics.annotations import VARIANT_COLUMNS, Annotations
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import BedFile, PackedStorage
from lsq.genomics.text_tables import read_utf8, split_fields, to_number, trait_column

_SUFFIXES = (".bed", ".bim", ".fam")
_SEXES = {"1": 1, "M": 1, "m": 1, "2": 2, "F": 2, "f": 2}

Prefix = str | os.PathLike[str]


def fileset(prefix: Prefix) -> list[Path]:
    stem = os.fspath(prefix)
    stem = stem[:-4] if stem.endswith(_SUFFIXES) else stem
    return [Path(stem + suffix).expanduser() for suffix in _SUFFIXES]


def _read_fam(path: Path) -> Annotations:
    fields = split_fields(path, read_utf8(path), None)
    if len(fields) < 5:
        raise ValueError(f"{path} has {len(fields)} columns, but a .fam file has six or more")
    columns = dict(zip(("fid", "iid", "father", "mother"), fields[:4], strict=True))
    columns["sex"] = np.array([_SEXES.get(code, 0) for code in fields[4].tolist()], np.int64)
    for k, text in enumerate(fields[5:], start=1):
        try:
            columns[f"pheno{k}"] = trait_column(text, path, f"pheno{k}")
        except ValueError:  # a garbled trait should not lock the genotypes away
            columns[f"pheno{k}"] = text
    return Annotations(columns)


def _read_bim(path: Path) -> Annotations:
    fields = split_fields(
        path, read_utf8(path), None, dtype=dict.fromkeys((0, 1, 4, 5), object), low_memory=False
    )
    if len(fields) != 6:
        raise ValueError(f"{path} has {len(fields)} columns, but a .bim file has six")
    columns = dict(zip(VARIANT_COLUMNS, fields, strict=True))
    cm, pos = (
        values.astype(np.float64)
        if values.dtype.kind in "iuf"
        else np.array([0.0 if v in ("NA", ".") else to_number(str(v)) for v in values])
        for values in fields[2:4]
    )
    whole = (np.abs(pos) < 2**53) & (np.floor(pos) == pos)
    if not whole.all():
        raise ValueError(
            f"{path}: the position in row {np.argmin(whole) + 1} is not a whole number"
        )
    return Annotations(columns | {"cm": cm, "pos": pos.astype(np.int64)})


def _same_samples(first: Annotations, second: Annotations) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in ("fid", "iid"))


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
    samples, files, variants = _read_fam(filesets[0][2]), [], []
    for bed, bim, fam in filesets:
        if fam != filesets[0][2] and not _same_samples(_read_fam(fam), samples):
            raise ValueError(
                f"{fam} does not list the samples of {filesets[0][2]} in the same order"
            )
        variants.append(_read_bim(bim))
        files.append(BedFile(bed, len(samples), len(variants[-1])))
        _check_padding(files[-1], len(samples))
    table = variants[0]
    if len(variants) > 1:
        table = Annotations(
            {name: np.concatenate([v[name] for v in variants]) for name in VARIANT_COLUMNS}
        )
    return Genotypes(
        PackedStorage(tuple(files), len(samples), None, np.arange(len(table))), table, samples
    )


def _check_padding(file: BedFile, samples: int) -> None:
    """A .fam file up to three samples short fits the size, but leaves calls in the padding."""
    if samples % 4:
        padding = file.bytes()[:2000, -1] >> (2 * (samples % 4))
        if (padding != padding[0]).any():
            raise ValueError(
                f"{file.path} holds calls for more than the {samples} samples of its .fam file"
            )
