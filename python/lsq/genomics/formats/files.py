"""What the readers of genotype files share."""

from __future__ import annotations

import os
import sys
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Data
from lsq.genomics.inheritance import sex_codes
from lsq.genomics.packed import CHECKED_BYTES
from lsq.inputs.text_values import numbers_or_labels
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

VARIANT_COLUMNS = ["chrom", "id", "cm", "pos", "effect_allele", "other_allele"]
SAMPLE_COLUMNS = ["fid", "iid", "father", "mother", "sex"]


class Contents(NamedTuple):
    """A genotype file, as a storage takes it, with its tables."""

    file: Any
    variants: pd.DataFrame
    samples: pd.DataFrame
    sample_source: Path  # the file that lists the samples


class StampedFile:
    """A file that is opened anew for each read, and must not change between them."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        with self.path.open("rb") as file:
            self._stamp = _stamp_of(file)
        self.size = self._stamp[0]

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") as file:
            if _stamp_of(file) != self._stamp:
                raise InputError(f"{self.path} has changed since it was read; read it again")
            yield file

    def require_unchanged(self) -> None:
        with self.opened():
            pass


def _stamp_of(file: BinaryIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    starts = (0, max(status.st_size - CHECKED_BYTES, 0))
    ends = b"".join(os.pread(file.fileno(), CHECKED_BYTES, start) for start in starts)
    return status.st_size, status.st_mtime_ns, zlib.crc32(ends)


def sample_table(columns: Mapping[str, Any], traits: Mapping[str, Any], path: Path) -> pd.DataFrame:
    """From columns of text, of which only "iid" is needed. In a trait −9 is missing."""
    table = {name: columns.get(name, "0") for name in SAMPLE_COLUMNS}
    for parent in {"father", "mother"} & columns.keys():
        # A frame of floats writes an unknown parent as 0.0.
        table[parent] = np.where(pd.Series(columns[parent]).isin(["0.0", "NA"]), "0", table[parent])
    table["sex"] = sex_codes(columns["sex"]) if "sex" in columns else 0
    for name, values in traits.items():
        try:
            values = numbers_or_labels(values, f"{path}: {name}")
        except InputError as error:  # a garbled trait should not lock the genotypes away
            logger.info("%s. It stays text", error)
        name = f"pheno_{name}" if name in SAMPLE_COLUMNS else name
        table[name] = np.where(pd.Series(values).isin([-9, "-9"]), np.nan, values)
    return pd.DataFrame(table)


def variant_table(
    chrom: Data, ids: Data, pos: Data, effect: Data, other: Data, cm: Data = 0.0
) -> pd.DataFrame:
    columns = (chrom, ids, cm, np.asarray(pos, np.int64), effect, other)
    return pd.DataFrame(dict(zip(VARIANT_COLUMNS, columns, strict=True)))


class VariantList:
    """Collects sites one by one, in little memory, as a variant for each alternative allele."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._positions = array("q")

    def __len__(self) -> int:
        return len(self._positions)

    def add(self, chrom: str, name: str, pos: int, alleles: Sequence[str]) -> int:
        """Returns the number of variants. A site with one allele gets PLINK's unknown allele."""
        alternatives = alleles[1:] or ["0"]
        for allele in alternatives:
            self._texts += sys.intern(chrom), name, allele, alleles[0]
            self._positions.append(pos)
        return len(alternatives)

    def table(self) -> pd.DataFrame:
        chrom, ids, effect, other = (self._texts[k::4] for k in range(4))
        return variant_table(chrom, ids, self._positions, effect, other)
