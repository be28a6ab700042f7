"""The variants and samples of a BGEN file, from the file itself, its .bgi and its .sample."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from lsq.genomics.formats.bgen import BgenFile
from lsq.genomics.formats.files import Contents, by_allele, sample_table, variant_table
from lsq.inputs.text_tables import TextTable
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import report

# A site's ID, chromosome, position, first allele, other alleles, and the bytes where it lies.
_Row = tuple[str, str, int, str, tuple[str, ...], int, int]
_QUERY = (
    "SELECT rsid, chromosome, position, number_of_alleles, allele1, allele2, file_start_position, "
    "size_in_bytes FROM Variant ORDER BY file_start_position"
)
_PEDIGREE = ("sex", "father", "mother")


def _row_at(bgen: BgenFile, file: BinaryIO, offset: int) -> _Row:
    site = bgen.site_at(file, offset)
    first, *others = site.alleles
    return site.id, site.chrom, site.pos, first, tuple(others or "0"), offset, offset + site.end


def _walk(bgen: BgenFile) -> list[_Row]:
    rows, offset = [], bgen.first_site
    with bgen.opened() as file:
        for count in range(bgen.site_count):
            rows.append(_row_at(bgen, file, offset))
            offset = rows[-1][-1]
            if count % 4096 == 0:
                report("listing variants", count / bgen.site_count)
    if offset != bgen.size:
        raise bgen.damaged(f"the {bgen.site_count} variants of its header end at byte {offset}")
    return rows


def _from_index(bgen: BgenFile, index: Path) -> list[_Row]:
    """The index has only two alleles and one ID of a site. The file gives any others."""
    stale = InputError(
        f"the index {index} does not describe {bgen.path}: that file has changed or is cut short. "
        "Rebuild the index, or delete it"
    )
    rows: list[_Row] = []
    end = bgen.first_site
    try:
        uri = f"{index.resolve().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database, bgen.opened() as file:
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'Metadata'").fetchone():
                for (start,) in database.execute("SELECT first_1000_bytes FROM Metadata"):
                    if not os.pread(file.fileno(), 1000, 0).startswith(start):
                        raise stale
            for rsid, chrom, pos, count, first, second, offset, size in database.execute(_QUERY):
                if offset != end or size <= 0 or offset + size > bgen.size:
                    raise stale
                end = offset + size
                if count == 2 and rsid not in ("", "."):
                    rows.append((rsid, chrom or "0", int(pos), first, (second,), offset, end))
                else:
                    rows.append(_row_at(bgen, file, offset))
            if len(rows) != bgen.site_count or end != bgen.size:
                raise stale
            if any(row != _row_at(bgen, file, row[-2]) for row in (rows[0], rows[-1])):
                raise stale
    except InputError:
        raise stale from None
    except (sqlite3.Error, TypeError) as error:
        raise InputError(f"{index} is not a BGEN index ({error}); rebuild or delete it") from None
    return rows


def _read_variants(bgen: BgenFile, index: Path) -> pd.DataFrame:
    rows = _from_index(bgen, index) if index.exists() else None
    if rows is not None and index.stat().st_mtime < bgen.path.stat().st_mtime:
        # Copying can do this, but so can an edit that kept every record's size.
        logger.info("%s is older than its BGEN file, so that file's own names are read", index)
        rows = None
    ids, chrom, pos, first, others, offsets, ends = zip(*(rows or _walk(bgen)), strict=True)
    sites, alleles = by_allele(np.fromiter(map(len, others), np.int64))
    positions = np.array(pos)[sites]
    bgen.place(np.array(offsets)[sites], np.array(ends)[sites], positions, alleles)
    chroms, names, firsts = (np.array(column, object)[sites] for column in (chrom, ids, first))
    effect = [allele for site in others for allele in site]
    return variant_table(chroms, names, positions, effect, firsts)


def _read_sample_file(path: Path) -> pd.DataFrame:
    """Oxford's format: a row of titles, a row of types, and then the samples."""
    table = TextTable(path, plain=True)
    names, *rows = table.head
    if not rows or rows[0][0] != "0" or not {*rows[0]} <= {*"0BCDP"}:
        raise InputError(
            f"{path} is not a .sample file, whose second row gives each column's type, as in 0 0 0"
        )
    titles = [name.lower() for name in names]
    known = {"fid": 0, "iid": 1} if titles[1:2] in (["id_2"], ["iid"]) else {"iid": 0}
    known |= {name: titles.index(name) for name in _PEDIGREE if name in titles}
    fields = table.columns(2, text=known.values())
    if len(fields) != len(names):
        raise InputError(f"{path} names {len(names)} columns, but its rows have {len(fields)}")
    others = [k for k, title in enumerate(titles) if k not in known.values() and title != "missing"]
    traits = {names[k]: fields[k] for k in others}
    return sample_table({name: fields[k] for name, k in known.items()}, traits, path)


def _read_samples(bgen: BgenFile, path: Path | None) -> pd.DataFrame:
    own = bgen.sample_ids()
    if path is None:
        if own is None:
            logger.info("%s names no samples; sample_file= gives their IDs", bgen.path)
            own = [f"no_sample_file_{i + 1}" for i in range(bgen.samples)]
        return sample_table({"iid": own}, {}, bgen.path)
    samples = _read_sample_file(path)
    if len(samples) != bgen.samples:
        raise InputError(f"{path} has {len(samples)} samples, but {bgen.path} has {bgen.samples}")
    for listed in (samples["iid"].tolist(), (samples["fid"] + "_" + samples["iid"]).tolist()):
        if own is not None and own != listed and sorted(own) == sorted(listed):
            raise InputError(f"{path} lists the samples of {bgen.path} in another order")
    return samples


def read_bgen(path: Path, sample_file: Path | None) -> Contents:
    bgen = BgenFile(path)
    variants = _read_variants(bgen, path.with_name(path.name + ".bgi"))
    bgen.check_sample_count()
    if sample_file is None and path.with_suffix(".sample").exists():
        sample_file = path.with_suffix(".sample")
    return Contents(bgen, variants, _read_samples(bgen, sample_file), sample_file or path)
