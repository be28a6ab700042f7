"""Summary statistics: GWAS-SSF, and the output of plink2, regenie and BOLT-LMM."""

from __future__ import annotations

import gzip
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Floats
from lsq.genomics.chromosomes import has_more_autosomes, plain_names, standard_names
from lsq.genomics.hits import SMALLEST_P, read_hits
from lsq.inputs.frames import is_frame
from lsq.inputs.named_columns import NamedColumns
from lsq.inputs.spreadsheets import escaped, unescaped
from lsq.inputs.text_tables import is_gzipped
from lsq.runtime.errors import InputError
from lsq.runtime.files import drafts_of
from lsq.runtime.log import logger

# For each column of a scan its titles, in order of preference. BOLT's GENPOS is in morgans, and
# regenie's in bases.
_TEXT = {
    "chrom": ["chrom", "chromosome", "chr"],
    "id": ["id", "snp", "rsid", "variant_id"],
    "effect_allele": ["effect_allele", "a1", "allele1"],
    "other_allele": ["other_allele", "omitted", "ax", "a2", "allele0"],
    "ref": ["ref"],
    "alt": ["alt", "alt1"],
    "test": ["test"],
    "trait": ["trait"],
}
_NUMBERS = {
    "pos": ["base_pair_location", "pos", "bp", "genpos"],
    "freq": ["effect_allele_frequency", "freq", "a1_freq", "a1freq"],
    "n": ["n", "obs_ct"],
    "beta": ["beta"],
    "ratio": ["odds_ratio", "hazard_ratio", "or"],
    "se": ["standard_error", "se", "log(or)_se"],
    "t": ["t", "z-score", "t_stat", "z_stat", "t_or_z_stat"],
    "p": ["p_value", "p", "p_bolt_lmm", "p_bolt_lmm_inf"],
    "neg_log10_p": ["neg_log_10_p_value", "neg_log10_p", "log10_p", "log10p"],
    "info": ["info"],
    "n_cases": ["n_cases"],
}
# The mandatory columns before p_value, in the standard's order.
_MANDATORY = ["chrom", "pos", "effect_allele", "other_allele", "beta", "se", "freq"]
_STANDARD_NUMBERS = {"X": "23", "XY": "23", "Y": "24", "MT": "25"}
# Marks the rows of a scan with `max_p`, which a Q-Q plot must not take for the whole.
_CUT_NOTE = "only the variants with p <= "


def write_summary(
    hits: Data | Iterable[Data],
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, Any] | None = None,
    chromosomes: Data = None,
) -> None:
    """Write one trait's scan as GWAS-SSF, with its metadata in `path`-meta.yaml.

    Variants that were not tested are left out, as the format has no place for them.

    Parameters
    ----------
    hits : table, or iterable of tables
        The scan, whole or in parts.
    path : path
        The file, which is gzipped if its name ends in .gz.
    metadata : mapping, optional
        Fields to add or replace, such as `genome_assembly`.
    chromosomes : vector, optional
        The labels of the whole genome, which show whether a part's 25 and 26 are autosomes.

    Raises
    ------
    InputError
        If `hits` lacks a column that the format needs, or has several traits.

    Examples
    --------
    >>> import lsq, tempfile
    >>> hits = lsq.scan(lsq.datasets.simulate_genotypes(50, 20), range(50))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_summary(hits, f"{folder}/y.tsv.gz", metadata={"genome_assembly": "GRCh38"})
    ...     lsq.read_summary(f"{folder}/y.tsv.gz").id.tolist() == hits.id.tolist()
    True
    """
    path = Path(path).expanduser()
    parts = [hits] if is_frame(hits) or isinstance(hits, Mapping) else hits
    metadata = dict(metadata or {})
    if (max_p := getattr(hits, "attrs", {}).get("max_p", 1)) < 1:
        notes = [metadata.get("author_notes"), f"{_CUT_NOTE}{max_p:.15g}"]
        metadata["author_notes"] = "; ".join(map(str, filter(None, notes)))
    given = _yaml_lines(metadata)
    genome = pd.Series([] if chromosomes is None else chromosomes, dtype=object).unique().tolist()
    with drafts_of([path, _metadata_path(path)]) as (data_file, metadata_file):
        fields = _write_rows(parts, data_file, genome)
        checksum = hashlib.md5(usedforsecurity=False)
        with data_file.open("rb") as file:
            while block := file.read(2**20):
                checksum.update(block)
        fields |= {"data_file_name": path.name, "data_file_md5sum": checksum.hexdigest()}
        metadata_file.write_text("".join((_yaml_lines(fields) | given).values()), "utf-8")


def _write_rows(parts: Iterable[Data], path: Path, genome: list[Any]) -> dict[str, Any]:
    """Returns the metadata that the rows imply. NR, not reported, marks what they cannot."""
    header = None
    traits: set[str] = set()
    written = untested = sample_size = 0
    last = pd.DataFrame()
    is_sorted = True
    # Level 4 is several times as fast as gzip's default, for files a few percent larger.
    with gzip.GzipFile(path, "wb", 4, mtime=0) if is_gzipped(path) else path.open("wb") as file:
        for part in parts:
            table, strength = read_hits(part, tuple(_MANDATORY))
            traits.update(map(str, table["trait"].unique()) if "trait" in table else ())
            if len(traits) > 1:
                raise InputError("hits has several traits; write a file for each")
            tested = ~np.isnan(strength) & table[["beta", "se"]].notna().all(axis=1).to_numpy()
            rows = _standard_rows(table[tested], strength[tested], genome)
            if header not in (None, list(rows)):
                raise InputError("the parts of hits have different columns")
            text = rows.to_csv(
                sep="\t", na_rep="#NA", index=False, header=header is None, lineterminator="\n"
            )
            file.write(text.encode())
            header = list(rows)
            written += len(rows)
            untested += len(table) - len(rows)
            sample_size = int(np.nanmax([sample_size, *([rows["n"].max()] if "n" in rows else [])]))
            places = pd.concat([last, rows.iloc[:, :2].apply(pd.to_numeric, errors="coerce")])
            is_sorted &= pd.MultiIndex.from_frame(places).is_monotonic_increasing
            last = places.tail(1)
    if header is None:
        raise InputError("hits has no parts")
    logger.info("%s: wrote %d variants, and left out %d untested", path.name, written, untested)
    return {
        "file_type": "GWAS-SSF v1.0",
        "genome_assembly": "NR",
        "coordinate_system": "1-based",
        "trait_description": sorted(traits) or ["NR"],
        "genotyping_technology": ["NR"],
        "samples": [{"sample_ancestry_category": ["NR"], "sample_size": sample_size or None}],
        "analysis_software": f"lsq {version('lsq-core')}",
        "is_harmonised": False,
        "is_sorted": bool(is_sorted),
    }


def _standard_rows(table: pd.DataFrame, strength: Floats, genome: list[Any]) -> pd.DataFrame:
    """The standard's columns, and then `id` and `chrom` as they were, which it cannot hold."""
    table = table.reset_index(drop=True)
    rows = table[_MANDATORY].rename(columns=lambda name: (_TEXT | _NUMBERS)[name][0])
    rows = rows.rename(columns={"chrom": "chromosome"})
    names = pd.Series(standard_names([*table["chrom"], *genome])[0][: len(table)], dtype=object)
    if not has_more_autosomes({*names, *plain_names(genome)[1]}):
        names = names.replace(_STANDARD_NUMBERS)
    rows["chromosome"] = names
    rows["base_pair_location"] = table["pos"].astype("Int64")
    p = table["p"].to_numpy(float) if "p" in table else 10**-strength
    p_text = p.astype(object)
    for row in np.flatnonzero((p < SMALLEST_P) & np.isfinite(strength)):
        exponent = np.ceil(strength[row])
        p_text[row] = f"{10 ** (exponent - strength[row]):.12g}E-{exponent:.0f}"
    rows["p_value"] = p_text
    rows["neg_log_10_p_value"] = strength + 0.0  # never −0
    ids = table["id"].astype("string") if "id" in table else pd.Series(".", table.index, "string")
    rows["rsid"] = ids.where(ids.str.fullmatch(r"rs[0-9]+").fillna(False))
    rows = rows.join(table[[name for name in ("info", "n", "n_cases") if name in table]])
    rows = rows.assign(id=ids, chrom=table["chrom"])
    for name in ("chromosome", "effect_allele", "other_allele", "id", "chrom"):
        rows[name] = escaped(rows[name])
    return rows


def _metadata_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-meta.yaml")


def _metadata_text(path: Path) -> str:
    metadata = _metadata_path(path)
    return metadata.read_text("utf-8", "replace") if metadata.is_file() else ""


def _yaml_lines(fields: Mapping[str, Any]) -> dict[str, str]:
    """YAML takes values written as JSON."""
    return {
        key: f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items()
    }


def read_summary(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read GWAS-SSF, or the output of plink2 --glm, regenie or BOLT-LMM, as a scan's table.

    Of several tests for each variant, the additive one is read.

    Parameters
    ----------
    path : path
        The file, which may be gzipped. Its columns are known by their titles.

    Returns
    -------
    pandas.DataFrame
        An odds or hazard ratio becomes its logarithm, `beta`. `neg_log10_p` keeps a p-value that is
        too small for a float.

    Raises
    ------
    InputError
        If the file lacks chromosomes, positions or p-values, or a p-value is outside 0 to 1.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "hits.tsv")
    ...     _ = path.write_text("CHR BP SNP A1 A2 BETA SE P\\n1 100 rs1 A G 4.3 0.1 1e-400\\n")
    ...     read_summary(path).neg_log10_p.tolist()
    [400.0]
    """
    path = Path(path).expanduser()
    table = NamedColumns(path, "path", _TEXT, _NUMBERS)
    table.require("chrom", "pos", *([] if "neg_log10_p" in table else ["p"]))
    text = {name: unescaped(table.text(name)) for name in _TEXT}
    if "other_allele" not in table:
        if "allele1" in table.header:  # as in SAIGE's files, where it is not the effect allele
            raise InputError(f"{path} does not show which is the effect_allele; give it that title")
        text["other_allele"] = np.where(
            text["effect_allele"] == text["ref"], text["alt"], text["ref"]
        )
    if table.title("chrom") == "chromosome" and not has_more_autosomes({*text["chrom"]}):
        text["chrom"][text["chrom"] == "25"] = "MT"  # PLINK's 25 is XY
    columns: dict[str, Any] = {name: table.numbers(name) for name in _NUMBERS}
    columns["pos"] = table.positions("pos") + _is_zero_based(path)
    with np.errstate(divide="ignore", invalid="ignore"):
        if "beta" not in table:
            columns["beta"] = np.log(columns["ratio"])
        if "t" not in table:
            columns["t"] = columns["beta"] / columns["se"]
    columns["p"], columns["neg_log10_p"] = _p_values(table, path)
    names = ["chrom", "pos", "id", *_MANDATORY[2:4], "freq", "n", "beta", "se", "t", "p"]
    names += ["neg_log10_p", *(name for name in ("info", "n_cases", "trait") if name in table)]
    hits = pd.DataFrame({name: (text | columns)[name] for name in names}, copy=False)
    hits = hits[_is_main_test(text["test"], path)].reset_index(drop=True)
    if (hits["n"] % 1 == 0).all():
        hits["n"] = hits["n"].astype(np.int64)
    if cut := re.search(rf"{_CUT_NOTE}(\d+(\.\d+)?(e-\d+)?)", _metadata_text(path)):
        hits.attrs["max_p"] = float(cut[1])
    logger.info("%s: read %d of %d rows", path, len(hits), table.count)
    return hits


def _is_zero_based(path: Path) -> bool:
    return re.search(r"(?m)^coordinate_system:\W*0-based", _metadata_text(path)) is not None


def _p_values(table: NamedColumns, path: Path) -> tuple[Floats, Floats]:
    """p and −log₁₀ p, each from the other where the file lacks it."""
    p = table.numbers("p")
    strength = table.numbers("neg_log10_p")
    if (invalid := (p < 0) | (p > 1) | (strength < 0)).any():
        raise InputError(
            f"{table.name}: the p-value in row {np.argmax(invalid) + 2} is not in [0, 1]"
        )
    with np.errstate(divide="ignore"):
        from_p = 0.0 - np.log10(p)
    if (underflows := (p < SMALLEST_P) & np.isnan(strength)).any():
        text = NamedColumns(path, "path", {"p": _NUMBERS["p"]}, {}).text("p")
        for row in np.flatnonzero(underflows):
            mantissa, _, exponent = text[row].lower().replace(",", ".").partition("e")
            if float(mantissa) > 0:
                from_p[row] = -np.log10(float(mantissa)) - float(exponent or 0)
    return np.where(np.isnan(p), 10**-strength, p), np.where(np.isnan(strength), from_p, strength)


def _is_main_test(tests: AnyArray, path: Path) -> Bools:
    """plink2 and regenie can add rows for covariates and interactions."""
    kinds = {*tests}
    if len(kinds) > 1 and "ADD" not in kinds:
        raise InputError(f"{path} has the tests {sorted(kinds)[:5]}, and no ADD; keep one of them")
    return np.asarray((tests == "ADD") | (len(kinds) == 1))
