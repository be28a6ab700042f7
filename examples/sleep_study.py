"""Reaction time under sleep restriction (Belenky et al. 2003): a random slope for each subject."""

import lsq

data = lsq.datasets.sleepstudy()
fit = lsq.lmm("Reaction ~ Days + (Days | Subject)", data)
print(fit.summary())
print("\nDo the slopes differ?\n", lsq.anova(lsq.lmm("Reaction ~ Days + (1 | Subject)", data), fit))

new = {"Days": [7, 7], "Subject": [308, 0]}
print("\nDay 7, for subject 308 and for someone new:")
print(fit.posterior().predict_interval(new, allow_new_groups=True))
fit.plot().savefig("sleep_caterpillar.png")
