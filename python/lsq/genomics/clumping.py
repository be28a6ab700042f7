"""Reducing a scan to its independent signals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq._types import Data
from lsq.genomics.chromosomes import standard_names
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.hits import read_hits
from lsq.genomics.matching import KEY, match_variants
from lsq.genomics.parameters import GENOMICS
from lsq.inputs.checks import fraction, non_negative
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.progress import Progress


@documented(GENOMICS)
def clump(
    hits: Data,
    G: Genotypes,
    *,
    r2: float = 0.1,
    max_p: float = 1e-4,
    window_kb: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Reduce a scan to its lead variants, one for each group of linked signals.

    From the strongest down, each variant joins the strongest lead on its chromosome to which it is
    linked, or becomes a lead.

    Parameters
    ----------
    hits : table
        One trait's scan, with the columns chrom, pos, id, effect_allele, other_allele and p.
    G : Genotypes
        The samples in which linkage is measured.
    r2 : float
        Two variants are linked if their squared correlation is above this.
    max_p : float
        Only variants with p at most this take part.
    window_kb : float, optional
        The greatest distance to a lead. An unplaced variant is near its whole chromosome.
    {progress}

    Returns
    -------
    pandas.DataFrame
        The leads' rows of `hits`, strongest first. `n_clumped` counts the others behind each.

    Raises
    ------
    InputError
        If `hits` lacks a column or has several traits, or G lacks a variant that takes part.

    Examples
    --------
    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(300, 1000)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(300)
    >>> clump(lsq.scan(G, y), G, max_p=5e-8).index.tolist()
    [40]
    """
    require_genotypes(G)
    window = np.inf if window_kb is None else 1000 * non_negative(window_kb, "window_kb")
    hits, strength = read_hits(hits, ("chrom", "pos", "p", *KEY))
    chosen = np.flatnonzero(hits["p"] <= fraction(max_p, "max_p", closed=True))
    found = hits.take(chosen)
    strength = strength[chosen]
    # In a whole scan of G, even variants without distinct IDs are known by their place.
    in_place = len(hits) == G.shape[1] and np.array_equal(found[KEY], G._variants.take(chosen)[KEY])
    columns = chosen if in_place else match_variants(found, G._variants, "either").positions
    if (columns < 0).any():
        raise InputError(f"G lacks the variant {found['id'].iloc[np.argmin(columns)]!r} of hits")
    chromosomes = pd.factorize(standard_names(found["chrom"])[0])[0]
    order = np.lexsort((-strength, chromosomes))
    positions = found["pos"].to_numpy(float)[order]
    with Progress(progress):
        leaders = G._storage.take_columns(columns[order]).clump(
            chromosomes[order],
            np.where(positions > 0, positions, np.nan),
            window,
            fraction(r2, "r2", closed=True),
        )
    leads, sizes = np.unique(leaders, return_counts=True)
    ranked = np.argsort(-strength[order[leads]], kind="stable")
    result: pd.DataFrame = found.take(order[leads[ranked]])
    result["n_clumped"] = sizes[ranked] - 1
    return result
