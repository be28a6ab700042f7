"""A whole association study: `python genome_study.py [PREFIX]`.

With a PLINK fileset it studies the first trait of the .fam file, and otherwise a simulated one.
"""

import sys

import numpy as np
import pandas as pd

import lsq

if len(sys.argv) > 1:
    G = lsq.read_plink(sys.argv[1])
    y = G.samples.pheno1.dropna()
else:
    G, random = lsq.datasets.simulate_genotypes(800, 5000), np.random.default_rng(0)
    genetic = G[:, ::125].to_numpy() @ random.standard_normal(40)
    y = pd.Series(genetic + random.normal(0, genetic.std(), len(G)), G.samples.index)

G = G[y.index].filter()
pcs = lsq.pca(G.prune(), 5).scores
print(G)

plain = lsq.scan(G, y, covariates=pcs)
kinship = lsq.kinship(G)
mixed = lsq.scan(G, y, kinship=kinship)
null = lsq.lmm(None, y, kinship=kinship)
print(f"Heritability {null.heritability:.3f} (se {null.heritability_se:.3f})")
print(lsq.clump(mixed, G)[["chrom", "pos", "id", "beta", "se", "p", "n_clumped"]].head(8))
lsq.plot.manhattan(mixed).figure.savefig("manhattan.png")
for name, hits in {"plain": plain, "mixed": mixed}.items():
    ax = lsq.plot.qq(hits)
    ax.figure.savefig(f"qq_{name}.png")
    print(f"{name} scan: {ax.get_title()}")

# Relatives predict each other, so the test set and each fold hold out whole families.
family = G.samples.fid
tested = family.isin(family.unique()[::5])
cv = lsq.lasso_cv(G[~tested], y, covariates=pcs, groups=family, folds=5, min_ratio=0.05)
weights = cv.fit.score_weights()
scores = G[tested].score(weights)
print(f"Score of {len(weights)} variants: r² = {scores.corr(y) ** 2:.3f} in held-out families")
