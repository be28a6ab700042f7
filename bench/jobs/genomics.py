"""Jobs on a PLINK fileset. Against a program, lsq's time includes reading the files too."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed
from sklearn import decomposition

import lsq
from jobs import COHORTS, FILES, job
from jobs.models import numpy_scan

FAMILIES = [(150, 700), (500, 2000), (1600, 2000)]  # by the size of the kinship matrix
LOCI = [(200, 100), (2000, 1000), (20_000, 1000)]
TRAITS = [(200, 5), (10_000, 5), (100_000, 5)]


def cohort(name, peer, sizes=COHORTS, ways=("Genotypes",)):
    """A job has no sizes if it needs a program that is absent. plink2 writes the other formats."""
    programs = {peer.lower()} & {"plink2", "gemma"}
    if set(ways) & set(FILES):
        programs.add("plink2")
    return job(name, peer, sizes if all(map(shutil.which, programs)) else [], list(ways))


def run(d, line):
    return lambda: subprocess.run(line.split(), cwd=d.folder, capture_output=True, check=True)


def plink2(d, options):
    threads = os.environ.get("OMP_NUM_THREADS", os.cpu_count())
    return run(d, f"plink2 {d.plink2_input} --threads {threads} --memory 2000 {options}")


def gemma(d, options):
    steps = [
        run(d, f"gemma -bfile g -outdir . {step}")
        for step in ("-gk 2", f"-k result.sXX.txt -lmm 1 {options}")
    ]
    return lambda: [step() for step in steps]


def with_trait(d, y):
    d.X.samples.assign(pheno1=y).to_csv(d.folder / "g.fam", sep=" ", header=False, index=False)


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


@cohort("`sample_stats`", "plink2")
def sample_stats(d):
    return lambda: lsq.read_plink(d.bed).sample_stats(), plink2(d, "--het --missing sample-only")


@cohort("`unrelated`", "plink2")
def unrelated(d):
    return lambda: lsq.read_plink(d.bed).unrelated(), plink2(d, "--king-cutoff 0.0884")


@cohort("`filter`", "plink2")
def quality(d):
    limits = "--maf 0.01 --geno 0.05 --mind 0.1 --hwe 1e-10 --write-snplist"
    return lambda: lsq.read_plink(d.bed).filter(), plink2(d, limits)


@cohort("`prune`", "plink2")
def prune(d):
    return lambda: lsq.read_plink(d.bed).prune(window=199), plink2(d, "--indep-pairwise 200 1 0.2")


@cohort("`scan`", "plink2")
def scan(d):
    with_trait(d, d.y)
    return lambda: lsq.scan(lsq.read_plink(d.bed), d.y), plink2(d, "--glm allow-no-covars")


@cohort("`scan`, binomial", "plink2")
def binary_scan(d):
    with_trait(d, d.cases + 1)
    return lambda: lsq.scan(lsq.read_plink(d.bed), d.cases), plink2(d, "--glm allow-no-covars")


@cohort("`scan`, from Python", "bed-reader, NumPy")
def scan_from_python(d):
    return lambda: lsq.scan(d.X, d.y), lambda: numpy_scan(d.array(), d.y)


@cohort("`kinship`, then `scan`", "GEMMA", [(150, 700), (500, 2000), (500, 20_000)])
def mixed_scan(d):
    with_trait(d, d.y)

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
    with_trait(d, d.y)
    (d.folder / "one.txt").write_text("rs1\n")
    return (
        lambda: lsq.lmm(None, d.y, kinship=lsq.kinship(lsq.read_plink(d.bed))).heritability_se,
        gemma(d, "-snps one.txt"),
    )


@cohort("`lmm`, two kinships", "NumPy", FAMILIES)
def components(d):
    kinships = {"a": lsq.kinship(d.X[:, : d.p // 2]), "b": lsq.kinship(d.X[:, d.p // 2 :])}
    matrices = [*(K.to_numpy() for K in kinships.values()), np.eye(d.n)]

    def average_information():
        """REML from one start, with no check that a step gains. The variances stay positive."""
        variances = np.full(3, d.y.var() / 3)
        for _ in range(30):
            inverse = np.linalg.inv(sum(v * K for v, K in zip(variances, matrices, strict=True)))
            P = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
            moved = np.array([K @ (P @ d.y) for K in matrices])
            score = moved @ (P @ d.y) - [np.vdot(P, K) for K in matrices]
            step = np.linalg.solve(moved @ P @ moved.T, score)
            step = np.maximum(step, -0.9 * variances)
            variances += step
            if np.abs(step).max() < 1e-4:
                break
        return variances

    return lambda: lsq.lmm(None, d.y, kinship=kinships).variance_shares, average_information


@cohort("`polygenic`", "bed-reader, NumPy")
def polygenic(d):
    def peer():
        """The normal prior by way of the kinship, with each chromosome left out in turn."""
        Z, y = d.standardized(), d.y - d.y.mean()
        K = Z @ Z.T
        values, vectors = np.linalg.eigh(K)
        lams = d.p * np.geomspace(0.05, 100, 100)
        variances = values + lams[:, None]
        deviance = d.n * np.log((1 / variances) @ (y @ vectors) ** 2) + np.log(variances).sum(1)
        total = K + lams[deviance.argmin()] * np.eye(d.n)
        parts = (Z[:, places] for places in d.X.variants.groupby("chrom").indices.values())
        return [np.linalg.solve(total - part @ part.T, y) for part in parts]

    return lambda: lsq.polygenic(d.X, d.y), peer


@cohort("`ld`", "bed-reader, NumPy", LOCI)
def ld(d):
    return lambda: lsq.ld(d.X), lambda: np.corrcoef(d.array().T)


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
