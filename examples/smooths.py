"""A spline in both bases, the same curve as a mixed model, and an additive model."""

import numpy as np

import lsq

random = np.random.default_rng(0)
z = random.uniform(0, 3, 200)
y = np.sin(z**2) + random.normal(0, 0.3, 200)
fit = lsq.spline(z, y)
print(fit.summary())
fit.plot().figure.savefig("spline.png")

broken = lsq.spline(z, y, basis="truncated", degree=1)
hinges = np.maximum(z[:, None] - broken.knots, 0)
mixed = lsq.blup(z, y, Z=hinges, G=broken.sigma2 / broken.lam, R=broken.sigma2)
print("\nThe linear spline is a BLUP:", np.allclose(broken.fitted, mixed.fitted), end="\n\n")

additive = lsq.gam("lpsa ~ s(lcavol) + s(lweight) + s(age) + svi", lsq.datasets.prostate())
print(additive.summary())
additive.plot().savefig("gam.png")
