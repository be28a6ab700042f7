"""Prostate-specific antigen (Stamey et al. 1989), from correlations to a reduced model."""

import lsq

raw = lsq.datasets.prostate()
data, _, _ = lsq.standardize(raw.drop(columns="lpsa"), ddof=1)
print(data.corr().round(3), end="\n\n")
data["lpsa"] = raw.lpsa
lsq.plot.pairs(data).savefig("prostate_pairs.png")

full = lsq.ols("lpsa ~ .", data)
print(full.summary())
print("\nVariance inflation:\n", full.gvif().gvif.round(2))
full.plot().savefig("prostate_diagnostics.png")

reduced = lsq.ols("lpsa ~ lcavol + lweight + lbph + svi", data)
print("", reduced.summary(), "", lsq.anova(reduced, full), sep="\n")
test = full.test(["age", "lcp", "gleason", "pgg45"])
print(f"\nDropping four predictors: F = {test.f:.4f}, p = {test.p:.4f}")
