"""The variants and samples of a BGEN file, from the file itself, its .bgi and its .sample."""

from __future__ import annotations

import os
import sqlite3
from array import array
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from lsq.genomics.formats.bgen import BgenFile, Place, Site
from lsq.genomics.formats.files import SAMPLE_COLUMNS, Contents, VariantList, sample_table
from lsq.inputs.text_tables import TextTable
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import report

_QUERY = (
    "SELECT rsid, chromosome, position, number_of_alleles, allele1, allele2, file_start_position, "
    "size_in_bytes FROM Variant ORDER BY file_start_position"
)
_PEDIGREE = ("sex", "father", "mother")


class _Listing:
    """A file's variants, and a `Place` for each."""

    def __init__(self, bgen: BgenFile) -> None:
        self.variants = VariantList()
        self.places = array("q")
        self.end = bgen.first_site

    def add(self, site: Site) -> None:
        """The site that starts at `end`."""
        place = self.end, site.end, site.pos, len(site.alleles), site.start, site.expanded
        for allele in range(self.variants.add(site.chrom, site.id, site.pos, site.alleles)):
            self.places.extend((*place, allele + 1))
        self.end += site.end


def _walk(bgen: BgenFile) -> _Listing:
    listing = _Listing(bgen)
    with bgen.opened() as file:
        for count in range(bgen.site_count):
            listing.add(bgen.site_at(file, listing.end))
            if count % 4096 == 0:
                report("listing variants", count / bgen.site_count)
    if listing.end != bgen.size:
        raise bgen.damaged(f"its header's {bgen.site_count} variants end at byte {listing.end}")
    return listing


def _indexed(bgen: BgenFile, database: sqlite3.Connection, file: BinaryIO) -> _Listing | None:
    """None unless the index covers the file exactly, and agrees with its first and last site."""
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'Metadata'").fetchone():
        for (start,) in database.execute("SELECT first_1000_bytes FROM Metadata"):
            if not os.pread(file.fileno(), 1000, 0).startswith(start):
                return None
    listing = _Listing(bgen)
    sites = 0
    for rsid, chrom, pos, count, first, second, offset, size in database.execute(_QUERY):
        if offset != listing.end or not 0 < size <= bgen.size - offset:
            return None
        site = Site(rsid, chrom or "0", pos, [first, second], 0, size, 0)
        # An index has only two alleles and one ID of a site.
        if count != 2 or rsid in ("", ".") or sites in (0, bgen.site_count - 1):
            site = bgen.site_at(file, offset)
            if (site.pos, site.end, site.alleles[0]) != (pos, size, first):
                return None
        listing.add(site)
        sites += 1
    return listing if (sites, listing.end) == (bgen.site_count, bgen.size) else None


def _from_index(bgen: BgenFile, index: Path) -> _Listing:
    uri = f"{index.resolve().as_uri()}?mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database, bgen.opened() as file:
            listing = _indexed(bgen, database, file)
    except InputError:  # no site starts where the index says
        listing = None
    except (sqlite3.Error, TypeError) as error:
        raise InputError(f"{index} is not a BGEN index ({error}); rebuild or delete it") from None
    if listing is None:
        raise InputError(
            f"the index {index} does not describe {bgen.path}: that file has changed or is cut "
            "short. Rebuild the index, or delete it"
        )
    return listing


def _read_variants(bgen: BgenFile, index: Path) -> pd.DataFrame:
    listing = _from_index(bgen, index) if index.exists() else None
    if listing is not None and index.stat().st_mtime < bgen.path.stat().st_mtime:
        # Copying can do this, but so can an edit that kept every record's size.
        logger.info("%s is older than its BGEN file, so that file's own names are read", index)
        listing = None
    listing = listing or _walk(bgen)
    bgen.place(np.array(listing.places).reshape(-1, len(Place._fields)))
    return listing.variants.table()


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
    others = [k for k, title in enumerate(titles) if k not in known.values() and title != "missing"]
    discrete = [k for k in others if rows[0][k : k + 1] == ["D"] and names[k] not in SAMPLE_COLUMNS]
    fields = table.columns(2, text=[*known.values(), *discrete])
    if len(fields) != len(names):
        raise InputError(f"{path} names {len(names)} columns, but its rows have {len(fields)}")
    traits = {names[k]: fields[k] for k in others}
    samples = sample_table({name: fields[k] for name, k in known.items()}, traits, path)
    for k in discrete:  # their numbers are labels
        samples[names[k]] = pd.Series(fields[k]).mask(samples[names[k]].isna())
    return samples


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
