"""Reducing a scan to its independent signals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq.genomics.genotypes import Genotypes
from lsq.genomics.matching import match_variants
from lsq.genomics.relatedness import require_genotypes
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
    chosen = (one_trait(hits)["p"] <= fraction(max_p, "max_p", closed=True)).to_numpy()
    whole = len(hits) == G.shape[1]  # then even variants without distinct IDs can be matched
    columns = match_variants(hits if whole else hits[chosen], G._variants).positions
    hits, columns = hits[chosen], columns[chosen] if whole else columns
    if (columns < 0).any():
        raise ValueError(f"G lacks the variant {hits['id'].iloc[np.argmin(columns)]!r} of hits")
    chromosomes = pd.factorize(hits["chrom"])[0]
    order = np.lexsort((-hits["neg_log10_p"].to_numpy(), chromosomes))
    positions = np.where(hits["pos"] > 0, hits["pos"], np.nan)[order]
    with Progress(progress):
        calls = G._storage.take_columns(columns[order]).core()
        leaders = calls.linkage_leaders(
            chromosomes[order], positions, window, fraction(r2, "r2", closed=True), True
        )
    leads, sizes = np.unique(leaders, return_counts=True)
    return (
        hits.iloc[order[leads]]
        .assign(n_clumped=sizes - 1)
        .sort_values("neg_log10_p", ascending=False, kind="stable")
    )
