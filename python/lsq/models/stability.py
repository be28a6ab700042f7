"""`stability_selection`."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Missing
from lsq.inputs.checks import fraction, real_number, second_argument, whole_number
from lsq.inputs.folds import group_members
from lsq.inputs.model_data import Fitting
from lsq.models.docstrings import SHRINKAGE
from lsq.models.penalized_data import Options, PenalizedData
from lsq.results.shrinkage.stability import Stability
from lsq.runtime.docstrings import MODEL, documented
from lsq.solvers.shrinkage.stability import selection_frequencies


@documented(SHRINKAGE, MODEL)
def stability_selection(
    X: Data,
    y: Data = None,
    *,
    data: Data = None,
    q: int = 20,
    threshold: float = 0.75,
    seed: int = 0,
    n_pairs: int = 50,
    groups: Data = None,
    l1_ratio: float = 1.0,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    family: str | None = None,
    progress: bool = True,
) -> Stability:
    """Select the columns that are among the lasso's first `q` in most half-samples.

    The rows, or the `groups`, are split in two `n_pairs` times. If the columns with no effect are
    exchangeable, the expected number of them selected is at most q²/((2 `threshold` − 1) p)
    (Meinshausen and Bühlmann 2010; Shah and Samworth 2013).

    Parameters
    ----------
    {X, y, data}
    q : int
        How many columns each half-sample picks. It should be well below the number of columns p.
    threshold : float
        The share of half-samples that must pick a column: above 0.5, and at most 1.
    {seed}
    n_pairs : int
        The number of splits, each of which gives two half-samples.
    {groups, l1_ratio, intercept, weights, missing, standardize, penalty_factor, covariates}
    {family, progress}

    Returns
    -------
    Stability
        Each column's frequency, the selected columns, and the bound on false selections.

    Raises
    ------
    ValueError
        If `q` is not below the number of penalised columns, or there are under 4 rows or groups.

    Examples
    --------
    >>> import lsq
    >>> lsq.stability_selection("lpsa ~ .", lsq.datasets.prostate(), q=2).selected
    ['lcavol']
    """
    y = second_argument(X, y, data)
    q = whole_number(q, "q")
    n_pairs = whole_number(n_pairs, "n_pairs")
    if not 0.5 < real_number(threshold, "threshold") <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, not {threshold}")
    if fraction(l1_ratio, "l1_ratio", closed=True) == 0:
        raise ValueError("l1_ratio=0 is ridge, which selects nothing")
    options = Options(intercept, weights, missing, standardize, penalty_factor, covariates, family)
    model = PenalizedData.read(X, y, options, l1_ratio)
    members, count = group_members(model.data.in_memory("stability selection"), groups)
    if count < 4:
        raise ValueError(f"stability selection needs at least 4 rows or groups, not {count}")
    p = len(model.roles.penalized)
    if q >= p:
        raise ValueError(f"q={q} must be well below the {p} penalised columns")
    frequency = np.zeros(model.roles.n_columns)
    with Fitting(model.data, progress):
        frequency[model.roles.penalized] = selection_frequencies(
            model.observations, model.penalty, members, q, n_pairs, seed
        )
    return Stability(model.data, frequency, q, float(threshold), p)
