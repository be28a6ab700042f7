"""The Bayesian reading of ridge: the evidence chooses λ, and the posterior gives intervals."""

import numpy as np

import lsq

data = lsq.datasets.prostate()
posterior = lsq.bayes("lpsa ~ .", data)
print(posterior.summary())

ridge = lsq.ridge("lpsa ~ .", data, posterior.lam)
print("\nIts mode is the ridge estimate:", np.allclose(posterior.mean, ridge.params))
draws = posterior.sample(10_000, seed=0)
print(
    "P(the age coefficient is negative) =",
    np.mean(draws[:, posterior.param_names.index("age")] < 0),
)
print(posterior.predict_interval(data[:3]))
