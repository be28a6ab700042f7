"""From options to genotypes, traits and covariates."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Bools
from lsq.cli.options import Cohort, Limits, Traits
from lsq.genomics.formats.files import SAMPLE_COLUMNS
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.matching import KEY, PLACE
from lsq.genomics.phenotypes import read_phenotypes
from lsq.genomics.reading import read_genotypes
from lsq.inputs.in_memory import read_columns
from lsq.inputs.spreadsheets import unescaped
from lsq.inputs.text_tables import TextTable, title_of
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger


def genotypes(cohort: Cohort, limits: Limits) -> Genotypes:
    return filtered(selected(opened(cohort), cohort), limits)


def opened(cohort: Cohort) -> Genotypes:
    return read_genotypes(cohort.genotypes, sample_file=cohort.sample_file, field=cohort.field)


def selected(G: Genotypes, cohort: Cohort) -> Genotypes:
    if cohort.region is not None:
        G = _not_empty(G.region(cohort.region), f"--region {cohort.region}")
        logger.info("%d variants lie in %s", G.shape[1], cohort.region)
    for option, kind, wanted in (
        ("keep", "sample", True),
        ("remove", "sample", False),
        ("extract", "variant", True),
        ("exclude", "variant", False),
    ):
        if (path := getattr(cohort, option)) is not None:
            listed = _listed_samples(G, path) if kind == "sample" else _listed_variants(G, path)
            G = _not_empty(
                G._without(kind, {f"--{option}": listed != wanted}), f"--{option} {path}"
            )
    return G


def filtered(G: Genotypes, limits: Limits) -> Genotypes:
    given = {name: limit for name, limit in asdict(limits).items() if limit is not None}
    return _not_empty(G.filter(**given), "the filter") if given else G


def _not_empty(G: Genotypes, cause: str) -> Genotypes:
    if 0 in G.shape:
        raise InputError(f"{cause} leaves no {'variant' if len(G) else 'sample'}")
    return G


def id_table(path: Path, title: str) -> pd.DataFrame:
    """A table of text. Its columns have names if its first row has `title`, or else numbers."""
    if path.is_file() and path.stat().st_size == 0:
        return pd.DataFrame(columns=[title])
    table = TextTable(path)
    titles = [title_of(name) for name in table.head[0]]
    has_header = title in titles
    if has_header and len(table.head) == 1:
        return pd.DataFrame(columns=titles)
    columns = map(unescaped, table.columns(has_header, range(len(titles))))
    return pd.DataFrame(
        dict(zip(titles if has_header else range(len(titles)), columns, strict=True))
    )


def variant_table(path: Path) -> pd.DataFrame:
    """A list of IDs, or a table with a column id."""
    table = id_table(path, "id")
    if "id" not in table and table.shape[1] > 1:
        raise InputError(f"{path} needs one variant ID a line, or a header that names a column id")
    return table.rename(columns={0: "id"})


def _rows_in(table: pd.DataFrame, other: pd.DataFrame) -> Bools:
    rows, others = (pd.MultiIndex.from_frame(frame.astype(str)) for frame in (table, other))
    return rows.isin(others)


def _log_matches(path: Path, found: Bools, kind: str) -> None:
    logger.info("%s: found %d of its %d %ss", path, found.sum(), len(found), kind)


def _listed_samples(G: Genotypes, path: Path) -> Bools:
    """As in every join, FIDs count only where both sides have them."""
    table = id_table(path, "iid")
    samples = G.samples
    table = table.rename(columns={0: "fid", 1: "iid"} if table.shape[1] > 1 else {0: "iid"})
    has_families = "fid" in table and all((t["fid"] != "0").any() for t in (table, samples))
    keys = ["fid", "iid"] if has_families else ["iid"]
    found = _rows_in(table[keys], samples[keys])
    listed = _rows_in(samples[keys], table[keys])
    if (twice := samples[keys].duplicated().to_numpy() & listed).any():
        name = samples["iid"][twice].iloc[0]
        raise InputError(f"several samples have the IID {name!r} of {path}; list FID and IID")
    if (other_family := ~found & table["iid"].isin(samples["iid"])).any() and not found.any():
        fid, iid = table.loc[other_family, keys].iloc[0]
        raise InputError(
            f"{path} gives the sample {iid!r} the FID {fid!r}, and the genotypes do not; correct "
            "the FIDs, or list only IIDs"
        )
    _log_matches(path, found, "sample")
    return listed


def _listed_variants(G: Genotypes, path: Path) -> Bools:
    """A table's positions and alleles tell apart the variants that share an ID."""
    table = variant_table(path)
    variants = G.variants
    listed = variants["id"].isin(table["id"]).to_numpy(copy=True)
    shared = np.flatnonzero(
        listed & (variants["id"].duplicated(keep=False) | (variants["id"] == "."))
    )
    keys = [name for name in PLACE + KEY if name in table]
    listed[shared] = _rows_in(variants[keys].take(shared), table[keys])
    _log_matches(path, table["id"].isin(variants["id"]).to_numpy(), "variant")
    return listed


def traits(G: Genotypes, options: Traits, several: bool = False) -> pd.DataFrame:
    """The chosen traits. With none chosen, the only one, or if `several` all of them."""
    if options.phenotypes is None:
        table = G.samples.drop(columns=SAMPLE_COLUMNS).dropna(axis=1, how="all")
        source = "the genotypes"
        if table.columns.empty:
            raise InputError("the genotypes come with no trait; give --phenotypes")
    else:
        table = _read_table(options.phenotypes, options)
        source = str(options.phenotypes)
    table = _chosen(table, options.trait, "--trait", source)
    if table.shape[1] > 1 and not several:
        raise InputError(f"choose one --trait of {source}: {', '.join(table.columns):.200}")
    return table


def covariates(G: Genotypes, options: Traits) -> pd.DataFrame | None:
    """The columns of all the files, side by side in the order of the samples."""
    if not options.covariates:
        if options.covariate or options.categorical:
            raise ValueError("--covariate and --categorical name columns of --covariates")
        return None
    rows = read_columns(G, "the genotypes")[2]
    parts = [rows.conform(_read_table(path, options), str(path)) for path in options.covariates]
    table = _chosen(pd.concat(parts, axis=1), options.covariate, "--covariate", "the covariates")
    if not table.columns.is_unique:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"two files of covariates have a column {name!r}; rename one")
    if options.categorical:
        labels = _chosen(table, options.categorical, "--categorical", "the covariates")
        table = table.astype(dict.fromkeys(labels.columns, "category"))
    logger.info("covariates: %s", ", ".join(table.columns))
    return G._labelled(table)


def _read_table(path: Path, options: Traits) -> pd.DataFrame:
    ids: Any = options.id_columns
    codes = options.missing_values
    return read_phenotypes(
        path,
        sep="\t" if options.sep == r"\t" else options.sep,
        header=options.header,
        id_columns=ids and (int(ids) if ids.isdecimal() else ids.split(",")),
        missing_values=None if codes is None else [code for code in codes.split(",") if code],
    )


def _chosen(table: pd.DataFrame, names: list[str] | None, option: str, source: str) -> pd.DataFrame:
    for name in names or ():
        if name not in table:
            columns = ", ".join(table.columns)
            raise InputError(f"{option} {name!r} is not a column of {source}: {columns:.200}")
    return table[list(dict.fromkeys(names))] if names else table
