"""Ridge trades bias for variance: a simulation from the prostate fit, beside the exact formula."""

import numpy as np

import lsq

prostate = lsq.datasets.prostate()
X = prostate.drop(columns="lpsa")
truth = lsq.ols(X, prostate.lpsa)
noise = np.random.default_rng(0).normal(0, np.sqrt(truth.sigma2), (len(X), 20_000))
simulated = truth.fitted[:, None] + noise  # each column is one repeat of the study

print(f"The coefficient of lcavol, {truth.coef[0]:.4f}: simulated (exact)")
print(f"{'λ':>4}{'bias':>20}{'variance':>20}{'MSE':>20}")
for lam in (0, 1, 2, 5, 10, 30):
    errors = lsq.ridge(X, simulated, lam).coef[:, 0] - truth.coef[0]
    exact = lsq.ridge(X, prostate.lpsa, lam).bias_variance(truth.params, truth.sigma2).loc["lcavol"]
    found = errors.mean(), errors.var(), np.mean(errors**2)
    print(f"{lam:>4}", *(f"{a:9.4f} ({b:7.4f})" for a, b in zip(found, exact, strict=True)))
