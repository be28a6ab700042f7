"""The effects of the variants behind a genomic BLUP."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq._types import Floats
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.relatedness import Markers
from lsq.inputs.samples import sample_positions
from lsq.results.mixed.components_fit import ComponentsFit
from lsq.results.mixed.kinship_fit import KinshipFit
from lsq.runtime.errors import InputError


def marker_effects(
    fit: KinshipFit | ComponentsFit, G: Genotypes, *, component: str = "kinship"
) -> pd.DataFrame:
    """Turn the BLUPs of a kinship model into effects of the variants that made the kinship.

    With K = ZZ'/p, the BLUPs are Ka for some a, and so Z times the effects Z'a/p.

    Parameters
    ----------
    fit : KinshipFit or ComponentsFit
        A result of `lmm` whose kinship is `lsq.kinship(G)`, by any of its options.
    G : Genotypes
        The genotypes that the kinship was made from, with all of its samples.
    component : str
        The name of that kinship, if the model has several.

    Returns
    -------
    pandas.DataFrame
        Score weights per copy of the effect allele, for `Genotypes.score`. The scores of G are the
        BLUPs plus a constant.

    Raises
    ------
    InputError
        If the effects do not give the BLUPs back, because the kinship is not that of G.

    Examples
    --------
    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(80, 200)
    >>> y = G[:, ::10].to_numpy().sum(axis=1) + np.cos(np.arange(80))
    >>> weights = marker_effects(lsq.lmm(None, y, kinship=lsq.kinship(G)), G)
    >>> G.score(weights).shape
    (80,)
    """
    require_genotypes(G)
    if not isinstance(fit, KinshipFit | ComponentsFit):
        raise TypeError("marker_effects takes a fit of lsq.lmm with a kinship")
    blups, dual = _blups_and_dual(fit, component)
    if len(blups) != len(G):
        raise InputError(f"the kinship has {len(blups)} samples, but G has {len(G)}")
    order = np.arange(len(G))
    if not isinstance(blups.index, pd.RangeIndex):
        order = sample_positions(blups.index, G.samples.index, "G", "the kinship")
    expected = blups.to_numpy()[order]
    for markers in Markers.each_kind(G):
        effects = markers.cross(dual[order, None]) * markers.scale[:, None]
        effects /= np.count_nonzero(markers.scale)
        found = markers.storage.times(effects, markers.mean)[:, 0]
        if np.abs(found - expected).max() <= 1e-7 * np.abs(expected).max():
            return G.as_columns()[1].with_means(markers.mean).score_weights(effects[:, 0])
    raise InputError("the fit's kinship is not lsq.kinship(G), so G does not give its BLUPs")


def _blups_and_dual(fit: KinshipFit | ComponentsFit, name: str) -> tuple[pd.Series[float], Floats]:
    tables = fit.random_effects
    if name not in tables:
        raise ValueError(f"component must be one of {', '.join(map(repr, tables))}, not {name!r}")
    blups = tables[name].iloc[:, 0]
    if isinstance(fit, KinshipFit):
        return blups, np.bincount(fit._positions, fit._dual, len(blups)).astype(np.float64)
    return blups, fit._duals[fit._groups()[name][0]]
