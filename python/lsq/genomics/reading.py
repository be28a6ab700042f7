"""Opening genotype files of any format."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from lsq.genomics.formats.bed import BED_SUFFIXES, PGEN_SUFFIXES, Prefix, read_bed
from lsq.genomics.formats.bgen_tables import read_bgen
from lsq.genomics.formats.files import Contents
from lsq.genomics.formats.pgen import read_pgen
from lsq.genomics.formats.vcf import Field, VcfFile
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.packed import BedFile, PackedStorage
from lsq.genomics.parameters import GENOMICS
from lsq.genomics.streamed import StreamedStorage
from lsq.inputs.checks import one_of
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress

_VCF_SUFFIXES = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")


@documented(GENOMICS)
def read_genotypes(
    path: Prefix | Sequence[Prefix],
    *,
    sample_file: Prefix | None = None,
    field: Field | None = None,
    progress: bool = True,
) -> Genotypes:
    """Open a .bed, .pgen, BGEN, VCF or BCF file, or several with the same samples.

    The dosages stay in the file until they are used; those of a VCF or BCF file move to a temporary
    one. They count ALT in .pgen and VCF, the second allele in BGEN, and column 5 of a .bim file. A
    site with several alternative alleles has a variant for each. A haploid sample has 0 or 2.

    Parameters
    ----------
    path : path, or list of paths
        A file, or the prefix of a PLINK fileset. The variants of a list follow one another.
    sample_file : path, optional
        The .sample file of a BGEN file. By default it is the one with the same name, if there is
        one, and otherwise the BGEN file's own IDs are used.
    field : {"DS", "GT"}, optional
        What to read from a VCF or BCF file. By default DS where it is given, and GT elsewhere.
    {progress}

    Returns
    -------
    Genotypes

    Raises
    ------
    InputError
        If a file is damaged or cut short, or the files do not belong together. A ploidy above two
        is refused here in a VCF file, and in a BGEN file when that variant is used.
    ImportError
        If the format needs ``pip install 'lsq-core[formats]'``.

    Examples
    --------
    >>> import lsq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.Genotypes.from_numpy([[0.25, 2.0], [1.0, 1.5]]).to_pgen(f"{folder}/cohort")
    ...     read_genotypes(f"{folder}/cohort.pgen").to_numpy().tolist()
    [[0.25, 2.0], [1.0, 1.5]]
    """
    if field is not None:
        one_of(field, "field", get_args(Field))
    paths = [_with_suffix(Path(p).expanduser()) for p in _listed(path, "read_genotypes")]
    if sample_file is not None and not any(p.suffix.lower() == ".bgen" for p in paths):
        raise ValueError("sample_file is only for BGEN files")
    if field is not None and not any(p.name.lower().endswith(_VCF_SUFFIXES) for p in paths):
        raise ValueError("field is only for VCF and BCF files")
    samples = None if sample_file is None else Path(sample_file).expanduser()
    with Progress(progress):
        return _combined(_read(p, samples, field) for p in paths)


def read_plink(prefix: Prefix | Sequence[Prefix]) -> Genotypes:
    """Map a .bed/.bim/.fam fileset, or several with the same samples.

    The calls stay in the file. They count the allele in column 5 of the .bim file.

    Parameters
    ----------
    prefix : path, or list of paths
        The name of the files, without their suffixes. The variants of a list follow one another.

    Returns
    -------
    Genotypes

    Raises
    ------
    InputError
        If a file is damaged or cut short, or the filesets list different samples.

    Examples
    --------
    >>> import lsq, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.datasets.simulate_genotypes(10, 50).to_plink(f"{folder}/cohort")
    ...     read_plink(f"{folder}/cohort").shape
    (10, 50)
    """
    return _combined(map(read_bed, _listed(prefix, "read_plink")))


def _listed(given: Prefix | Sequence[Prefix], caller: str) -> list[Prefix]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not paths:
        raise ValueError(f"{caller} needs at least one file or fileset")
    return paths


def _with_suffix(path: Path) -> Path:
    """The file that a prefix stands for."""
    if path.name.lower().endswith((*BED_SUFFIXES, *PGEN_SUFFIXES, ".bgen", *_VCF_SUFFIXES)):
        return path
    found = [file for suffix in (".bed", ".pgen") if (file := Path(f"{path}{suffix}")).exists()]
    if len(found) > 1:
        raise InputError(f"both {found[0]} and {found[1]} exist; name one of them")
    if found:
        return found[0]
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}, nor a .bed or .pgen file with that prefix")
    raise InputError(f"the name of {path} must end in .bed, .pgen, .bgen, .vcf, .vcf.gz or .bcf")


def _read(path: Path, sample_file: Path | None, field: Field | None) -> Contents:
    if path.suffix.lower() in BED_SUFFIXES:
        return read_bed(path)
    if path.suffix.lower() in PGEN_SUFFIXES:
        return read_pgen(path)
    if path.suffix.lower() == ".bgen":
        return read_bgen(path, sample_file)
    return VcfFile(path, field).read()


def _combined(contents: Iterable[Contents]) -> Genotypes:
    """Files with the same samples, as one `Genotypes`."""
    parts: list[Contents] = []
    for part in contents:
        first = parts[0] if parts else part
        if parts and not part.samples[["fid", "iid"]].equals(first.samples[["fid", "iid"]]):
            raise InputError(
                f"{part.sample_source} does not list the samples of {first.sample_source} in the "
                "same order"
            )
        sizes = len(part.samples), len(part.variants)
        logger.info("%s: read %d samples and %d variants", part.file.path, *sizes)
        parts.append(part._replace(samples=first.samples))
    files = tuple(part.file for part in parts)
    variants = pd.concat([part.variants for part in parts], ignore_index=True)
    kind = PackedStorage if all(isinstance(file, BedFile) for file in files) else StreamedStorage
    samples = parts[0].samples
    return Genotypes(kind(files, len(samples), None, np.arange(len(variants))), variants, samples)
