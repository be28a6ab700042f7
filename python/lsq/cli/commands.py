"""The commands. Each reads its inputs, calls the public functions, and writes what they return."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import lsq
from lsq.cli.options import (
    Cohort,
    Family,
    Figure,
    Limits,
    Summary,
    Table,
    Traits,
    count_option,
    file_option,
    number_option,
)
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

_GENOME_WIDE_P = 5e-8


def convert(
    cohort: Cohort,
    limits: Limits,
    out: Annotated[Path, file_option("The .pgen or .bed file to write, with its two tables.")],
    hard_calls: Annotated[
        float | None,
        number_option("Round the dosages within X of a call, and make the others missing."),
    ] = None,
) -> None:
    """Write the chosen samples and variants as a PLINK fileset."""
    from lsq.cli import inputs, outputs

    if out.suffix not in (".pgen", ".bed"):
        raise ValueError(f"--out must end in .pgen or .bed, which {out} does not")
    outputs.require_folder(out)
    G = inputs.genotypes(cohort, limits)
    G = G if hard_calls is None else G.hard_calls(threshold=hard_calls)
    if out.suffix == ".pgen":
        G.to_pgen(out)
    else:
        G.to_plink(out)
    logger.info("wrote %d samples and %d variants to %s", *G.shape, out)


def qc(
    cohort: Cohort,
    limits: Limits,
    out: Annotated[str, Option(help="The start of the output files' names.", metavar="PREFIX")],
    check_sex: Annotated[
        bool, Option("--check-sex", help="Leave out samples whose X shows the opposite sex.")
    ] = False,
    max_kinship: Annotated[
        float | None, number_option("Leave out relatives; 0.0884 is for the second degree.")
    ] = None,
) -> None:
    """Describe the samples and variants, and list those that pass.

    Writes PREFIX.samples.tsv, PREFIX.variants.tsv and PREFIX.removed.tsv, and the lists PREFIX.keep
    and PREFIX.extract for the other commands. With no limit given, it applies --min-maf 0.01
    --max-missing 0.05 --max-sample-missing 0.1 --min-hwe-p 1e-10.
    """
    from lsq.cli import inputs, outputs
    from lsq.genomics.matching import KEY, PLACE

    endings = "samples.tsv", "variants.tsv", "removed.tsv", "keep", "extract"
    targets = [Path(f"{out}.{ending}") for ending in endings]
    with outputs.drafts(*targets) as paths:
        G = inputs.selected(inputs.opened(cohort), cohort)
        samples = G.sample_stats()
        variants = G.variant_stats()
        passed = G
        if check_sex:
            if samples["x_inbreeding"].isna().all() or not G.samples["sex"].any():
                raise InputError("--check-sex needs variants on X, and samples of recorded sex")
            passed = G._without("sample", {"sex_mismatch": samples["sex_mismatch"].to_numpy()})
        passed = passed.filter() if limits == Limits() else inputs.filtered(passed, limits)
        if max_kinship is not None:
            passed = passed.unrelated(max_kinship=max_kinship)
        logger.info("%d samples and %d variants pass", *passed.shape)
        tables = (
            outputs.with_ids(G, samples),
            G.variants[PLACE + KEY].join(variants.drop(columns="id")),
            passed.removed,
            outputs.with_ids(passed),
            passed.variants[PLACE + KEY],
        )
        for table, path in zip(tables, paths, strict=True):
            outputs.write_table(table, path)


def pca(
    cohort: Cohort,
    limits: Limits,
    out: Table,
    count: Annotated[int, count_option("How many components.")] = 10,
    prune: Annotated[
        float | None, number_option("First prune linked variants to this r2, such as 0.2.")
    ] = None,
    max_kinship: Annotated[
        float | None, number_option("Fit to samples within this kinship, and project the rest.")
    ] = None,
    plot: Figure = None,
) -> None:
    """Compute principal components, as a table for --covariates."""
    from lsq.cli import inputs, outputs

    outputs.prepare_figure(plot)
    with outputs.drafts(out, plot) as (table, figure):
        G = inputs.genotypes(cohort, limits)
        fitted = G if max_kinship is None else G.unrelated(max_kinship=max_kinship)
        components = lsq.pca(fitted if prune is None else fitted.prune(r2=prune), count)
        shares = " ".join(f"{share:.2%}" for share in components.variance_explained)
        logger.info("shares of the variance: %s", shares)
        scores = components.scores if fitted is G else components.project(G)
        outputs.write_table(outputs.with_ids(G, scores), table)
        if plot is not None:
            outputs.write_figure(components.plot().figure, figure)


def scan(
    cohort: Cohort,
    traits: Traits,
    limits: Limits,
    out: Annotated[
        Path, file_option("The GWAS-SSF file to write. With {trait} in it, one for each trait.")
    ],
    family: Family = None,
    polygenic: Annotated[Path | None, file_option("A model from lsq polygenic.")] = None,
    kinship: Annotated[
        Path | None, file_option("Genotypes whose kinship enters an exact mixed model.")
    ] = None,
    loco: Annotated[
        bool, Option("--loco", help="Leave each variant's chromosome out of the kinship.")
    ] = False,
    max_p: Annotated[float | None, number_option("Write only the rows with p up to X.")] = None,
) -> None:
    """Test each variant for association with a trait."""
    from lsq.cli import inputs, outputs

    outputs.require_folder(out)
    G = inputs.genotypes(cohort, limits)
    if len(traits.trait or ()) > 1 and "{trait}" not in out.name:
        raise ValueError("a file holds one trait; put {trait} in the name of --out")
    Y = inputs.traits(G, traits, several="{trait}" in out.name)
    options: dict[str, Any] = {
        "covariates": inputs.covariates(G, traits),
        "family": family,
        "kinship": kinship and lsq.read_genotypes(kinship),
        "loco": loco,
        "polygenic": polygenic and lsq.read_polygenic(polygenic),
    }
    targets = {name: out.with_name(out.name.replace("{trait}", name)) for name in Y.columns}
    for name, target in targets.items():
        if max_p is None:
            hits = lsq.scan(G, Y[name], max_p=_GENOME_WIDE_P, out=target, **options)
        else:
            hits = lsq.scan(G, Y[name], max_p=max_p, **options)
            lsq.write_summary(hits, target, chromosomes=G.variants["chrom"])
        logger.info(
            "%s: %s test of %d samples; %d variants have p <= %g",
            *(name, hits.attrs["test"], hits.attrs["n_samples"], len(hits)),
            _GENOME_WIDE_P if max_p is None else max_p,
        )


def polygenic(
    cohort: Cohort,
    traits: Traits,
    limits: Limits,
    out: Annotated[Path, file_option("The model to write, for scan --polygenic.")],
    family: Family = None,
    prior: Annotated[
        Literal["auto", "normal"], Option(help="auto lets a few variants carry most effects.")
    ] = "auto",
    max_variants: Annotated[int, count_option("Of more, take common ones evenly.")] = 500_000,
    seed: Annotated[int, count_option("Of the random numbers.")] = 0,
    write_weights: Annotated[
        Path | None, file_option("Also write one trait's effects, for score --weights.")
    ] = None,
) -> None:
    """Fit a whole-genome model to one trait or several."""
    from lsq.cli import inputs, outputs

    with outputs.drafts(out, write_weights) as (file, table):
        G = inputs.genotypes(cohort, limits)
        model = lsq.polygenic(
            G,
            inputs.traits(G, traits, several=write_weights is None),
            covariates=inputs.covariates(G, traits),
            prior=prior,
            family=family,
            max_variants=max_variants,
            seed=seed,
        )
        logger.info("%s", model.summary())
        model.save(file)
        if write_weights is not None:
            outputs.write_table(model.score_weights(), table)


def clump(
    cohort: Cohort,
    limits: Limits,
    summary: Summary,
    out: Table,
    r2: Annotated[float, number_option("The squared correlation that joins a lead.")] = 0.1,
    max_p: Annotated[float, number_option("The largest p-value that counts.")] = 1e-4,
    window_kb: Annotated[
        float | None, number_option("The farthest from a lead. By default no limit.")
    ] = None,
) -> None:
    """Reduce a scan to its lead variants."""
    from lsq.cli import inputs, outputs
    from lsq.genomics.matching import match_variants

    with outputs.drafts(out) as (table,):
        hits = lsq.read_summary(summary)
        whole = inputs.opened(cohort)
        hits = hits[hits["p"] <= max_p]
        G = inputs.filtered(inputs.selected(whole, cohort), limits)
        before, after = (match_variants(hits, g.variants, "either").positions for g in (whole, G))
        unwanted = (before >= 0) & (after < 0)
        leads = lsq.clump(hits[~unwanted], G, r2=r2, max_p=max_p, window_kb=window_kb)
        logger.info("%d leads among %d variants with p <= %g", len(leads), sum(~unwanted), max_p)
        outputs.write_table(leads, table)


def finemap(
    cohort: Cohort,
    traits: Traits,
    limits: Limits,
    out: Table,
    summary: Annotated[
        Path | None,
        file_option("A scan's results, in place of a trait. The genotypes give the LD."),
    ] = None,
    n: Annotated[int | None, count_option("The scan's samples, if --summary lacks them.")] = None,
    family: Family = None,
    max_effects: Annotated[int, count_option("The most causal variants.")] = 10,
    level: Annotated[float, number_option("The probability of a credible set.")] = 0.95,
    min_correlation: Annotated[float, number_option("Least |r| within a credible set.")] = 0.5,
    plot: Figure = None,
) -> None:
    """Find credible sets of causal variants in one region."""
    from lsq.cli import inputs, outputs

    if cohort.region is None and cohort.extract is None:
        raise ValueError("finemap takes one locus; choose it with --region or --extract")
    if summary is not None and (traits.phenotypes or traits.trait):
        raise ValueError("give --summary or a trait, not both")
    outputs.prepare_figure(plot)
    with outputs.drafts(out, plot) as (table, figure):
        G = inputs.genotypes(cohort, limits)
        covariates = inputs.covariates(G, traits)
        data: dict[str, Any]
        if summary is None:
            data = {"X": G, "y": inputs.traits(G, traits).iloc[:, 0], "covariates": covariates}
        else:
            data = {"X": lsq.read_summary(summary), "ld": lsq.ld(G, covariates=covariates)}
        found = lsq.finemap(
            **data,
            n=n,
            family=family,
            max_effects=max_effects,
            level=level,
            min_correlation=min_correlation,
        )
        logger.info("%s", found.summary())
        rows = found.table()
        outputs.write_table(rows if summary is None else rows[rows["status"] != "not in ld"], table)
        if plot is not None:
            outputs.write_figure(found.plot(), figure)


def score(
    cohort: Cohort,
    limits: Limits,
    weights: Annotated[Path, file_option("A PGS Catalog file, or a table that lsq wrote.")],
    out: Table,
    strand: Annotated[
        Literal["same", "flip", "flip_keep_palindromic"] | None,
        Option(help="What to do with weights on the other strand."),
    ] = None,
    match: Annotated[
        Literal["id", "position", "either"] | None, Option(help="How variants are found.")
    ] = None,
    min_overlap: Annotated[float, number_option("Least share of the weights to match.")] = 0.5,
) -> None:
    """Compute a polygenic score for each sample."""
    from lsq.cli import inputs, outputs

    with outputs.drafts(out) as (table,):
        G = inputs.genotypes(cohort, limits)
        scores = G.score(weights, strand=strand, match=match, min_overlap=min_overlap)
        outputs.write_table(outputs.with_ids(G, scores), table)


def plot(
    summary: Summary,
    out: Annotated[Path, file_option("The figure to write: .png, .pdf or .svg.")],
    kind: Annotated[Literal["manhattan", "qq"], Option(help="Which plot.")] = "manhattan",
    leads: Annotated[
        Path | None, file_option("The variants to label. By default the top of each peak.")
    ] = None,
    threshold: Annotated[float, number_option("The p-value of the line.")] = _GENOME_WIDE_P,
) -> None:
    """Draw the Manhattan or Q-Q plot of a scan."""
    from lsq.cli import inputs, outputs

    if kind == "qq" and (leads is not None or threshold != _GENOME_WIDE_P):
        raise ValueError("--leads and --threshold are for --kind manhattan")
    outputs.prepare_figure(out)
    with outputs.drafts(out) as (figure,):
        hits = lsq.read_summary(summary)
        if kind == "qq":
            ax = lsq.plot.qq(hits)
            logger.info("%s", ax.get_title().replace("λ = ", ""))
        else:
            labelled = True if leads is None else inputs.variant_table(leads)
            ax = lsq.plot.manhattan(hits, threshold=threshold, leads=labelled)
        outputs.write_figure(ax.figure, figure)


COMMANDS = convert, qc, pca, scan, polygenic, clump, finemap, score, plot
