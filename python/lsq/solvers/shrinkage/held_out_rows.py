"""Ridge's residual at each row when that row is left out, in the notation of `leave_out`."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.linalg.dense import product
from lsq.solvers.shrinkage.leave_out import _Groups, _HatMatrix, _recompute_high_leverage
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd


def leave_one_out_residuals(svd: RidgeSvd, rows: Observations, lams: Floats) -> Floats:
    """y − ŷ₋ᵢ, as rows × responses × λ."""
    hat = _HatMatrix(svd, rows, lams)
    _core.require_memory(8.0 * rows.n_rows * (3 * hat.rank + 3 * rows.Y.shape[1] * len(lams)))
    Z, residuals = np.split(hat.to_array(), [hat.rank], axis=1)
    z, e = Z.copy(), residuals.copy()
    f = 1 - np.square(z).sum(axis=1, keepdims=True)
    if hat.interpolates:
        f[:] = e[:] = 0
    else:
        alone = _Groups(np.arange(len(z))[:, None], z[:, None], f, e[:, None], np.zeros(len(z)))
        _recompute_high_leverage(alone, Z, residuals)
        e[(z * Z).sum(axis=1) < 0] *= -1  # the rotation of a single row is a sign
    divisors = (f + product(np.square(Z), hat.shrinkage)) * np.sqrt(hat.weights)[:, None]
    shrunk = np.stack([product(Z * effects, hat.shrinkage) for effects in hat.effects.T], axis=1)
    return np.asarray((e[:, :, None] + shrunk) / divisors[:, None])
