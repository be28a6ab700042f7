"""Reducing a scan to its independent signals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.matching import KEY, match_variants
from lsq.inputs.checks import fraction, non_negative
from lsq.runtime.progress import Progress


def one_trait(hits: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(hits, pd.DataFrame) or "neg_log10_p" not in hits:
        raise TypeError("hits must be a table from lsq.scan")
    if "trait" in hits and hits["trait"].nunique() > 1:
        raise ValueError("hits has several traits; choose one, as in hits[hits.trait == name]")
    return hits


def clump(
    hits: pd.DataFrame,
    G: Genotypes,
    *,
    r2: float = 0.1,
    max_p: float = 1e-4,
    window_kb: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """The lead variants of a scan, strongest first, with `n_clumped` others behind each.

    Going down the variants with p ≤ `max_p`, each joins the strongest lead on its chromosome with
    which its squared correlation in G passes `r2`, or becomes a lead. `window_kb` limits the
    distance; an unplaced variant is near its whole chromosome.

    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(300, 1000)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(300)
    >>> clump(lsq.scan(G, y), G, max_p=5e-8).index.tolist()
    [40]
    """
    require_genotypes(G)
    window = np.inf if window_kb is None else 1000 * non_negative(window_kb, "window_kb")
    chosen = np.flatnonzero(
        one_trait(hits)["p"].to_numpy() <= fraction(max_p, "max_p", closed=True)
    )
    found = hits.take(chosen)
    wanted, columns = found, chosen
    # In a whole scan of G, even variants without distinct IDs are known by their place.
    in_place = len(hits) == G.shape[1] and all(
        np.array_equal(wanted[name], G._variants[name][chosen]) for name in KEY
    )
    if not in_place:
        columns = match_variants(wanted, G._variants.frame).positions
    if (columns < 0).any():
        raise ValueError(f"G lacks the variant {wanted['id'].iloc[np.argmin(columns)]!r} of hits")
    chromosomes, strength = found["chrom"].factorize()[0], found["neg_log10_p"].to_numpy()
    order, positions = np.lexsort((-strength, chromosomes)), found["pos"].to_numpy()
    positions = np.where(positions > 0, positions, np.nan)[order]
    with Progress(progress):
        calls = G._storage.take_columns(columns[order]).core()
        leaders = calls.linkage_leaders(
            chromosomes[order], positions, window, fraction(r2, "r2", closed=True), True
        )
    leads, sizes = np.unique(leaders, return_counts=True)
    ranked = np.argsort(-strength[order[leads]], kind="stable")
    result = found.take(order[leads[ranked]])
    result["n_clumped"] = sizes[ranked] - 1
    return result
