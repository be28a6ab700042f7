"""PLINK 2 filesets. Pgenlib decodes the .pgen file, and the .pvar and .psam are text tables."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Ints
from lsq.genomics.dosages import DosageStorage
from lsq.genomics.formats.bed import PGEN_SUFFIXES, Prefix, fileset, map_distances, read_fam
from lsq.genomics.formats.files import (
    Contents,
    StampedFile,
    sample_table,
    variant_table,
)
from lsq.inputs.text_tables import TextTable
from lsq.inputs.text_values import positions
from lsq.runtime.errors import InputError
from lsq.runtime.extras import library

# The lines that start with # above the one that names the columns.
_NOTES = re.compile(rb"(?:#(?!CHROM\s|FID\s|IID\s)[^\n]*\n)*")
_PSAM_TITLES = {"FID": "fid", "IID": "iid", "PAT": "father", "MAT": "mother", "SEX": "sex"}
# A .pvar file with no header is a .bim file, with or without its map distances.
_BIM_TITLES = {6: "CHROM ID CM POS ALT REF", 5: "CHROM ID POS ALT REF"}
# The storage modes whose header does not give the numbers of variants and samples.
_UNSIZED_MODES = (0x01, 0x20, 0x21)


def _by_allele(alternatives: Ints) -> tuple[Ints, Ints]:
    """From each site's number of alternative alleles: each row's site, and its allele from 1."""
    sites = np.repeat(np.arange(len(alternatives)), alternatives)
    return sites, np.arange(1, len(sites) + 1) - (np.cumsum(alternatives) - alternatives)[sites]


class PgenFile(StampedFile):
    """Its variants are the alternative alleles of its sites."""

    def __init__(self, path: Path, samples: int, alternatives: Ints) -> None:
        super().__init__(path)
        self.samples = samples
        self.count = int(alternatives.sum())
        self._site_count = len(alternatives)
        self._alternatives = alternatives if self.count > len(alternatives) else None
        self._rows = None if self._alternatives is None else _by_allele(alternatives)
        self._idle: dict[int, list[Any]] = {}
        with self.opened() as file:
            self._check_header(file.read(11))
        self.decode(np.array([self.count - 1]))  # this fails if the file is cut short

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}

    def _check_header(self, header: bytes) -> None:
        if len(header) < 4 or header[:2] != b"\x6c\x1b":
            raise InputError(f"{self.path} is not a .pgen file, or is cut short")
        if header[2] not in _UNSIZED_MODES and len(header) == 11:
            sites, samples = struct.unpack("<II", header[3:])
            if (sites, samples) != (self._site_count, self.samples):
                raise InputError(
                    f"{self.path} has {samples} samples and {sites} variants, but its .psam lists "
                    f"{self.samples} and its .pvar {self._site_count}; one of them is cut short "
                    "or damaged, or they do not belong together"
                )

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        """A reader serves one thread at a time, and is kept because opening reads the index.

        A forked process would share a reader's place in the file, so it opens its own.
        """
        self.require_unchanged()
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            try:
                reader = idle.pop()
            except IndexError:
                reader = self._open()
            yield reader
        except RuntimeError as error:
            raise InputError(
                f"{self.path} is cut short or damaged, or has dosages at a site with several "
                f"alternative alleles, which Pgenlib cannot read: {str(error).strip()}"
            ) from None
        idle.append(reader)

    def _open(self) -> Any:
        offsets = None
        if self._alternatives is not None:
            offsets = np.append(0, np.cumsum(self._alternatives + 1)).astype(np.uintp)
        return library("pgenlib", "reading a .pgen file").PgenReader(
            os.fsencode(self.path), self.samples, self._site_count, allele_idx_offsets=offsets
        )

    def decode(self, variants: Ints) -> list[DosageStorage]:
        numbers = np.empty((len(variants), self.samples), np.float32)  # −9 if missing
        with self._reader() as reader:
            if self._rows is None:
                reader.read_dosages_list(variants.astype(np.uint32), numbers)
            else:
                sites, alleles = self._rows
                for j, out in zip(variants, numbers, strict=True):
                    reader.read_dosages(sites[j], out, alleles[j])
        return [DosageStorage.in_memory(numbers)]


def _read_psam(path: Path) -> pd.DataFrame:
    table = TextTable(path, plain=True, notes=_NOTES)
    if not table.head[0][0].startswith("#"):
        return read_fam(table)
    titles = [title.removeprefix("#") for title in table.head[0]]
    known = [k for k, title in enumerate(titles) if title in _PSAM_TITLES or title == "SID"]
    fields = _named(titles, table.columns(1, text=known), path, ["IID"])
    columns = {name: fields.pop(title) for title, name in _PSAM_TITLES.items() if title in fields}
    fields.pop("SID", None)
    # A .fam file's traits are pheno1, pheno2, …, which plink2 writes in capitals.
    traits = {t.lower() if re.fullmatch(r"PHENO\d+", t) else t: v for t, v in fields.items()}
    return sample_table(columns, traits, path)


def _named(titles: list[str], fields: list[Any], path: Path, needed: list[str]) -> dict[str, Any]:
    if len(fields) < len(titles):
        raise InputError(f"{path} names {len(titles)} columns, but its rows have {len(fields)}")
    if absent := [title for title in needed if title not in titles]:
        raise InputError(f"{path} has no column {absent[0]}")
    return dict(zip(titles, fields, strict=False))


def _read_pvar(path: Path) -> tuple[pd.DataFrame, Ints]:
    """A row for each alternative allele, and the number of those at each site."""
    table = TextTable(path, plain=True, notes=_NOTES)
    first = table.head[0]
    has_header = first[0] == "#CHROM"
    titles = ["CHROM", *first[1:]] if has_header else _BIM_TITLES.get(len(first), "").split()
    text = [k for k, title in enumerate(titles) if title not in ("POS", "CM")]
    fields = _named(titles, table.columns(has_header, text), path, _BIM_TITLES[5].split())
    pos = positions(fields["POS"], f"{path}: the position")
    cm = map_distances(fields["CM"], path) if "CM" in fields else 0.0
    variants = variant_table(fields["CHROM"], fields["ID"], pos, fields["ALT"], fields["REF"], cm)
    alternatives = np.ones(len(variants), np.int64)
    if "," in "".join(fields["ALT"]):
        alternatives += variants["effect_allele"].str.count(",").to_numpy()
        variants = variants.take(_by_allele(alternatives)[0]).reset_index(drop=True)
        variants["effect_allele"] = ",".join(fields["ALT"]).split(",")
    return variants, alternatives


def read_pgen(prefix: Prefix) -> Contents:
    pgen, pvar, psam = fileset(prefix, PGEN_SUFFIXES)
    pgen.stat()  # so that the error for an absent fileset names this file
    stem = str(pvar.with_suffix(""))
    others = (Path(stem + suffix) for suffix in (".pvar", ".pvar.zst", ".bim"))
    variants, alternatives = _read_pvar(next(filter(Path.exists, others), pvar))
    psam = next(filter(Path.exists, (psam, Path(stem + ".fam"))), psam)
    samples = _read_psam(psam)
    return Contents(PgenFile(pgen, len(samples), alternatives), variants, samples, psam)
