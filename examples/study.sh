#!/bin/sh
# A whole study, from a VCF file to the hits, the plots and a score, in the current folder:
#
#     sh study.sh cohort.vcf.gz traits.txt height [covariates.txt]
#
# With no arguments it studies a simulated cohort.
set -eu

if [ $# -eq 0 ]; then
    python - <<'PYTHON'
import lsq, pandas as pd

G, traits, _, _ = lsq.datasets.simulate_cohort(800, 4000, chromosomes=8, related=0.1)
sites = G.variants[["chrom", "pos", "id", "other_allele", "effect_allele"]]
sites.columns = ["#CHROM", "POS", "ID", "REF", "ALT"]
calls = pd.DataFrame(G.to_numpy().T, columns=G.samples.iid)
calls = calls.map(lambda copies: {0: "0/0", 1: "0/1", 2: "1/1"}.get(copies, "./."))
with open("cohort.vcf", "w") as file:
    print("##fileformat=VCFv4.2", file=file)
    print('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">', file=file)
    print(*(f"##contig=<ID={name}>" for name in G.variants.chrom.unique()), sep="\n", file=file)
    rows = sites.assign(QUAL=".", FILTER=".", INFO=".", FORMAT="GT").join(calls)
    rows.to_csv(file, sep="\t", index=False)
traits.trait.rename("height").to_csv("traits.txt", sep="\t", index_label="IID")
PYTHON
    set -- cohort.vcf traits.txt height
fi
vcf=$1 traits=$2 trait=$3 covariates=${4:-}

# A VCF file is slow to read, so convert it once. Then apply the usual limits.
lsq convert --genotypes "$vcf" --out study.pgen
lsq qc --genotypes study.pgen --max-kinship 0.0884 --out qc
passed="--genotypes study.pgen --keep qc.keep --extract qc.extract"

# Scan the unrelated samples, with their ancestry as covariates.
lsq pca $passed --prune 0.2 --count 4 --out pcs.tsv --plot pcs.png
lsq scan $passed --phenotypes "$traits" --trait "$trait" --out scan.tsv.gz \
    --covariates pcs.tsv ${covariates:+--covariates "$covariates"}
lsq clump $passed --summary scan.tsv.gz --max-p 1e-5 --out leads.tsv
lsq plot --summary scan.tsv.gz --leads leads.tsv --out manhattan.png
lsq plot --summary scan.tsv.gz --kind qq --out qq.png

# The leads' effects are the weights of a score. To judge it, apply it to another cohort.
if [ "$(wc -l < leads.tsv)" -gt 1 ]; then
    lsq score --genotypes study.pgen --weights leads.tsv --out scores.tsv
fi
