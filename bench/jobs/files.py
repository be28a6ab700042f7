"""Genotype files of each format, summary statistics and tables of weights."""

import bgen
import cyvcf2
import numpy as np
import pandas as pd
import pgenlib

import lsq
from jobs import COHORTS, FILES
from jobs.genomics import cohort, plink2

TABLES = [(50, 700), (50, 50_000), (50, 500_000)]


def read_pgen(d):
    dosages = np.empty((d.p, d.n))
    with pgenlib.PgenReader(bytes(d.path)) as reader:
        reader.read_dosages_range(0, d.p, dosages)
    return dosages, pd.read_csv(d.path.with_suffix(".pvar"), sep="\t", comment="#", header=None)


def read_bgen(d):
    with bgen.BgenReader(d.path) as reader:
        return np.array([variant.alt_dosage for variant in reader], float), reader.rsids()


def read_vcf(d):
    return np.array([v.gt_types.astype(float) for v in cyvcf2.VCF(d.path, gts012=True)])


@cohort("`read_genotypes`, `to_numpy`", "Pgenlib, bgen, cyvcf2", ways=FILES)
def read(d):
    peer = {"pgen": read_pgen, "BGEN": read_bgen, "VCF": read_vcf}[d.way]
    return lambda: lsq.read_genotypes(d.path).to_numpy(), lambda: peer(d)


@cohort("`read_genotypes`, `scan`", "plink2", ways=FILES)
def scan(d):
    d.X.samples[["iid"]].assign(y=d.y).to_csv(d.folder / "y", sep="\t", index=False, header=False)
    return (
        lambda: lsq.scan(lsq.read_genotypes(d.path), d.y),
        plink2(d, "--pheno iid-only y --glm allow-no-covars"),
    )


@cohort("`read_genotypes`, `variant_stats`", "plink2", ways=FILES)
def variant_stats(d):
    return lambda: lsq.read_genotypes(d.path).variant_stats(), plink2(d, "--freq --hardy --missing")


@cohort("`to_pgen`", "plink2", ways=["Genotypes", *FILES])
def write(d):
    return lambda: lsq.read_genotypes(d.path).to_pgen(d.folder / "a"), plink2(d, "--make-pgen")


@cohort("`score`, a PGS Catalog file", "plink2", COHORTS, ["Genotypes", *FILES])
def score(d):
    table = d.X.variants[["id", "effect_allele", "other_allele"]].rename(columns={"id": "rsID"})
    table.assign(effect_weight=0.1).to_csv(d.folder / "pgs.txt", sep="\t", index=False)
    return (
        lambda: lsq.read_genotypes(d.path).score(d.folder / "pgs.txt"),
        plink2(d, "--score pgs.txt 1 2 4 header"),
    )


@cohort("`write_summary`", "pandas", TABLES)
def write_summary(d):
    hits = lsq.scan(d.X, d.y)
    return (
        lambda: lsq.write_summary(hits, d.folder / "a.tsv"),
        lambda: hits.to_csv(d.folder / "b.tsv", sep="\t", index=False),
    )


@cohort("`read_summary`", "pandas", TABLES)
def read_summary(d):
    path = d.folder / "hits.tsv"
    lsq.scan(d.X, d.y, out=path)
    return (
        lambda: lsq.read_summary(path),
        lambda: pd.read_csv(path, sep="\t"),
    )
