"""The options that several commands share. A dataclass stands for all of its fields.

Typer reads the annotations at run time, so they are not postponed here or in commands.py.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option


def file_option(text: str) -> Any:
    return Option(help=text, metavar="FILE")


def number_option(text: str) -> Any:
    return Option(help=text, metavar="X")


def count_option(text: str) -> Any:
    return Option(help=text, metavar="N")


def names_option(text: str) -> Any:
    return Option(help=f"{text} May be repeated.", metavar="NAME")


Table = Annotated[Path, file_option("The table to write, gzipped if it ends in .gz.")]
Figure = Annotated[Path | None, file_option("Also draw a figure: .png, .pdf or .svg.")]
Summary = Annotated[Path, file_option("A scan's results: GWAS-SSF, plink2, regenie or BOLT-LMM.")]
Family = Annotated[
    Literal["gaussian", "binomial"] | None,
    Option(help="By default binomial for a trait with two values."),
]


@dataclass
class Cohort:
    """Which genotypes to use."""

    genotypes: Annotated[
        list[Path],
        file_option("A .bed, .pgen, .bgen, .vcf(.gz) or .bcf file. Repeat it for more variants."),
    ]
    sample_file: Annotated[Path | None, file_option("The .sample file of a BGEN file.")] = None
    field: Annotated[
        Literal["DS", "GT"] | None, Option(help="What to read of a VCF file. By default DS first.")
    ] = None
    keep: Annotated[Path | None, file_option("Use only these samples: IID, or FID IID.")] = None
    remove: Annotated[Path | None, file_option("Leave out these samples.")] = None
    extract: Annotated[Path | None, file_option("Use only the variants with these IDs.")] = None
    exclude: Annotated[Path | None, file_option("Leave out the variants with these IDs.")] = None
    region: Annotated[
        str | None,
        Option(help="Use only 22, or 22:16,000,000-17,000,000.", metavar="CHR[:FROM-TO]"),
    ] = None


@dataclass
class Limits:
    """The arguments of `Genotypes.filter`."""

    min_maf: Annotated[float | None, number_option("Least minor allele frequency.")] = None
    min_mac: Annotated[float | None, number_option("Least minor allele count.")] = None
    min_info: Annotated[float | None, number_option("Least imputation quality.")] = None
    min_hwe_p: Annotated[float | None, number_option("Least Hardy-Weinberg p-value.")] = None
    max_missing: Annotated[float | None, number_option("Most missing share of a variant.")] = None
    max_sample_missing: Annotated[
        float | None, number_option("Most missing share of a sample.")
    ] = None


@dataclass
class Traits:
    """Which traits and covariates to use."""

    phenotypes: Annotated[
        Path | None, file_option("A table of traits. By default the .fam, .psam or .sample file.")
    ] = None
    trait: Annotated[list[str] | None, names_option("The trait, if there are several.")] = None
    covariates: Annotated[
        list[Path] | None, file_option("A table of covariates. May be repeated.")
    ] = None
    covariate: Annotated[list[str] | None, names_option("Use only this covariate.")] = None
    categorical: Annotated[
        list[str] | None, names_option("A covariate whose numbers are labels.")
    ] = None
    sep: Annotated[
        str | None, Option(help="These tables' separator, if it is in doubt.", metavar="CHAR")
    ] = None
    header: Annotated[
        bool | None, Option(help="Whether they have a header, if that is in doubt.")
    ] = None
    id_columns: Annotated[
        str | None, Option(help="How many ID columns they have, or which.", metavar="N|NAMES")
    ] = None
    missing_values: Annotated[
        str | None, Option(help="Their codes beside NA; by default -9.", metavar="CODE,CODE")
    ] = None


@dataclass
class Job:
    """How any command runs."""

    threads: Annotated[int | None, count_option("By default every core.")] = None
    log: Annotated[Path | None, file_option("Write the log to this file too.")] = None
    quiet: Annotated[bool, Option("--quiet", help="Print no log.")] = False
