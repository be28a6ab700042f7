"""Jobs on a PLINK fileset. Against a program, lsq's time includes reading the files too."""

import shutil
import subprocess

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed
from sklearn import decomposition

import lsq
from jobs import COHORTS, job
from jobs.models import numpy_scan

FAMILIES = [(150, 700), (500, 2000), (1600, 2000)]  # by the size of the kinship matrix
TRAITS = [(200, 5), (10_000, 5), (100_000, 5)]


def cohort(name, peer, sizes=COHORTS):
    program = peer.lower() if peer in ("plink2", "GEMMA") else None
    return job(name, peer, sizes if program is None or shutil.which(program) else [], ["Genotypes"])


def run(d, line):
    return lambda: subprocess.run(line.split(), cwd=d.folder, capture_output=True, check=True)


def plink2(d, options):
    return run(d, f"plink2 --bfile g --threads 2 --memory 2000 {options}")


def gemma(d, options):
    steps = [
        run(d, f"gemma -bfile g -outdir . {step}")
        for step in ("-gk 2", f"-k result.sXX.txt -lmm 1 {options}")
    ]
    return lambda: [step() for step in steps]


def with_trait(d):
    d.X.samples.assign(pheno1=d.y).to_csv(d.folder / "g.fam", sep=" ", header=False, index=False)


@cohort("`read_plink`, `to_numpy`", "bed-reader")
def read(d):
    def peer():
        bed = open_bed(d.bed)
        return bed.read(dtype="float64"), bed.sid, bed.iid

    return lambda: lsq.read_plink(d.bed).to_numpy(), peer


@cohort("`to_plink`", "bed-reader")
def write(d):
    calls = d.array().astype(np.int8)
    return lambda: d.X.to_plink(d.folder / "a"), lambda: to_bed(d.folder / "b.bed", calls)


@cohort("`Genotypes.from_numpy`", "bed-reader")
def pack(d):
    calls = d.array()
    return lambda: lsq.Genotypes.from_numpy(calls), lambda: to_bed(d.folder / "b.bed", calls)


@cohort("`G[rows, columns]`, `to_numpy`", "bed-reader")
def subset(d):
    key, bed = np.s_[::2, ::3], open_bed(d.bed)
    return lambda: d.X[key].to_numpy(), lambda: (bed.read(key, "float64"), bed.sid[key[1]])


def phenotypes(d, written, read):
    path, traits = d.folder / "traits.txt", d.random.standard_normal((5, d.n)).round(4)
    table = d.X.samples[["fid", "iid"]].assign(**dict(zip("abcde", traits, strict=True)))
    table.mask(table == 0).to_csv(path, sep=written, index=False, na_rep="NA")
    options = {"sep": read, "dtype": {"fid": str, "iid": str}, "na_values": ["-9"]}

    def peer():
        traits = pd.read_csv(path, index_col="iid", **options)
        assert traits.index.is_unique
        return traits

    return lambda: lsq.read_phenotypes(path), peer


for name, separators in {"tabs": ("\t", "\t"), "spaces": (" ", r"\s+")}.items():
    cohort(f"`read_phenotypes`, {name}", "pandas", TRAITS)(
        lambda d, separators=separators: phenotypes(d, *separators)
    )


@cohort("`variant_stats`", "plink2")
def variant_stats(d):
    return lambda: lsq.read_plink(d.bed).variant_stats(), plink2(d, "--freq --hardy --missing")


@cohort("`filter`", "plink2")
def quality(d):
    limits = "--maf 0.01 --geno 0.05 --mind 0.1 --hwe 1e-10 --write-snplist"
    return lambda: lsq.read_plink(d.bed).filter(), plink2(d, limits)


@cohort("`prune`", "plink2")
def prune(d):
    return lambda: lsq.read_plink(d.bed).prune(window=199), plink2(d, "--indep-pairwise 200 1 0.2")


@cohort("`scan`", "plink2")
def scan(d):
    with_trait(d)
    return lambda: lsq.scan(lsq.read_plink(d.bed), d.y), plink2(d, "--glm allow-no-covars")


@cohort("`scan`, from Python", "bed-reader, NumPy")
def scan_from_python(d):
    return lambda: lsq.scan(d.X, d.y), lambda: numpy_scan(d.array(), d.y)


@cohort("`kinship`, then `scan`", "GEMMA", [(150, 700), (500, 2000), (500, 20_000)])
def mixed_scan(d):
    with_trait(d)

    def ours():
        G = lsq.read_plink(d.bed)
        return lsq.scan(G, d.y, kinship=lsq.kinship(G))

    return ours, gemma(d, "")


@cohort("`clump`", "bed-reader, NumPy")
def clump(d):
    hits = lsq.scan(d.X, d.y)

    def peer():
        chosen, leads = hits[hits.p <= 0.05].sort_values("p"), []
        calls = open_bed(d.bed).read(np.s_[:, chosen.index], "float64")
        for places in chosen.groupby("chrom").indices.values():
            linked = np.atleast_2d(np.corrcoef(calls[:, places].T)) ** 2 > 0.1
            free = np.ones(len(places), bool)
            for j, place in enumerate(places):
                if free[j]:
                    leads.append(place)
                    free &= ~linked[j]
        return chosen.iloc[sorted(leads)]

    return lambda: lsq.clump(hits, d.X, max_p=0.05), peer


@cohort("`kinship`", "bed-reader, NumPy")
def kinship(d):
    return lambda: lsq.kinship(d.X), lambda: (Z := d.standardized()) @ Z.T / d.p


@cohort("`kinship`, then `lmm`", "GEMMA", FAMILIES)
def heritability(d):
    with_trait(d)
    (d.folder / "one.txt").write_text("rs1\n")
    return (
        lambda: lsq.lmm(None, d.y, kinship=lsq.kinship(lsq.read_plink(d.bed))).heritability_se,
        gemma(d, "-snps one.txt"),
    )


@cohort("`pca`", "bed-reader, scikit-learn")
def pca(d):
    peer = decomposition.PCA(10, svd_solver="arpack")
    return lambda: lsq.pca(d.X, 10), lambda: peer.fit(d.standardized())


@cohort("`pca`: `project`", "bed-reader, NumPy")
def project(d):
    pcs, mean = lsq.pca(d.X, 10), d.array().mean(axis=0)
    return lambda: pcs.project(d.X), lambda: pd.DataFrame((d.array() - mean) @ pcs.loadings)


@cohort("`score`", "bed-reader, NumPy")
def score(d):
    table = d.X.variants.assign(beta=0.1, freq=0.3)

    def peer():
        return d.array()[:, pd.Index(open_bed(d.bed).sid).get_indexer(table.id)] @ table.beta.values

    return lambda: d.X.score(table), peer
