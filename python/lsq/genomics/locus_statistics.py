"""A scan's rows, joined to the correlations of their variants."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Floats, Ints
from lsq.genomics.chromosomes import standard_names
from lsq.genomics.hits import read_hits
from lsq.genomics.ld import LD
from lsq.genomics.matching import KEY, PLACE, describe, match_variants
from lsq.inputs.checks import whole_number
from lsq.inputs.frames import is_frame
from lsq.report.summary import listing
from lsq.runtime.errors import InputError


class LocusStatistics(NamedTuple):
    """The last four are for the `used` rows, and count the effect alleles of the scan."""

    variants: pd.DataFrame  # all the rows, with their `status` and `neg_log10_p`
    n: int
    n_effective: int  # less the covariates
    n_panel: int
    used: Ints
    R: Floats
    r: Floats  # the correlations with the trait
    units: Floats  # of beta, for an effect of 1 between unit vectors


def read_statistics(hits: Data, ld: Data, n: int | None) -> LocusStatistics:
    hits, strength = read_hits(hits, ("id", "beta", "se"))
    beta, se = (hits[name].to_numpy(float, na_value=np.nan) for name in ("beta", "se"))
    with np.errstate(divide="ignore", invalid="ignore"):
        # A binary scan's t comes from its p-value, which holds where beta / se does not.
        size = hits["t"].to_numpy(float, na_value=np.nan) if "t" in hits else beta / se
    t = np.abs(size) * np.sign(beta)
    tested = np.isfinite(t) & (se > 0) & (se < np.inf)
    if not tested.any():
        raise InputError("hits has no row with a finite beta and a positive se")
    counts = _sample_sizes(hits, n)
    if not isinstance(ld, LD):
        ld = _bare_matrix(ld, hits, int(np.nanmax(counts, initial=3)))
    positions, swapped = _match(hits, ld)
    status = np.select(
        [~tested, positions < 0, np.isnan(ld.matrix.diagonal()[positions])],
        ["not tested", "not in ld", "constant in ld"],
        "ok",
    )
    used = np.flatnonzero(status == "ok")
    _require_strongest(hits, np.where(tested, np.abs(t), 0), used)
    repeated = pd.Index(positions[used]).duplicated()
    if repeated.any():
        refuse(hits, used[repeated], "hits lists variants more than once", "keep one row of each")
    df = counts[used] - ld.n_covariates - 2
    if not (df > 0).all():
        refuse(hits, used[~(df > 0)], "n is missing or too small in hits", "correct it, or pass n=")

    signs = np.where(swapped[used], -1.0, 1.0)
    R = ld.matrix[np.ix_(positions[used], positions[used])]
    R *= signs
    R *= signs[:, None]
    # With missing calls at the mean, a variant seen in fewer samples has a smaller correlation.
    shrinkage = np.sqrt((df + 1) / (df.max() + 1))
    norms = np.sqrt(t[used] ** 2 + df)
    variants = hits[[name for name in PLACE + KEY if name in hits]]
    variants = variants.assign(status=status, neg_log10_p=strength)
    n = round(counts[used].max())
    r = t[used] / norms * shrinkage
    units = se[used] * norms / shrinkage
    return LocusStatistics(variants, n, n - ld.n_covariates, ld.n_obs, used, R, r, units)


def refuse(variants: pd.DataFrame, rows: Ints, fault: str, cure: str) -> NoReturn:
    names = [describe(variants, row) for row in rows[:10]] + [""] * (len(rows) - 10)
    raise InputError(f"{fault}: {listing(names, 10)}; {cure}")


def _sample_sizes(hits: pd.DataFrame, n: int | None) -> Floats:
    if n is not None:
        return np.full(len(hits), float(whole_number(n, "n", 3)))
    if "n" not in hits or hits["n"].isna().all():
        raise InputError("hits has no column 'n'; pass the number of samples as n=")
    return hits["n"].to_numpy(float, na_value=np.nan)


def _bare_matrix(matrix: Data, hits: pd.DataFrame, n: int) -> LD:
    """Correlations that name no alleles are taken to be of the scan's samples and alleles."""
    if hasattr(matrix, "as_columns"):
        raise TypeError("ld must be correlations, not genotypes; pass ld=lsq.ld(G)")
    ids: list[str] | AnyArray = hits["id"].to_numpy()
    if is_frame(matrix) and not isinstance(matrix.columns, pd.RangeIndex):
        ids = list(map(str, matrix.columns))
        if isinstance(matrix, pd.DataFrame) and set(matrix.index) == set(matrix.columns):
            matrix = matrix if matrix.index.has_duplicates else matrix.loc[matrix.columns]
    return LD(matrix, {"id": ids}, n)


def _match(hits: pd.DataFrame, ld: LD) -> tuple[Ints, Bools]:
    """Where ld has each row, or −1; and whether it counts the other allele."""
    theirs = ld._variants
    unswapped = np.zeros(len(hits), bool)
    keys = [name for name in PLACE + KEY if name in theirs and name in hits]
    has_alleles = "effect_allele" in theirs
    if has_alleles and ("effect_allele" not in hits or (hits["effect_allele"] == "").all()):
        raise InputError(
            "hits has no effect_allele, so the signs of ld cannot be matched; add that column, or "
            "if both have the same rows and count the same alleles, pass ld=np.asarray(ld)"
        )
    if np.array_equal(hits[keys], theirs[keys]):
        return np.arange(len(hits)), unswapped
    if not has_alleles:
        ids = pd.Index(theirs["id"].astype(str))
        if ids.has_duplicates:
            raise InputError("the IDs of ld repeat, so give hits the same rows in the same order")
        return np.asarray(ids.get_indexer(pd.Index(hits["id"].astype(str))), np.int64), unswapped
    tables = (t if "other_allele" in t else t.assign(other_allele="") for t in (hits, theirs))
    matches = match_variants(next(tables), next(tables), "either")
    if matches.complemented.any():
        fault = "hits and ld have variants on opposite strands"
        refuse(hits, np.flatnonzero(matches.complemented), fault, "put both on the same strand")
    return matches.positions, matches.swapped


def _require_strongest(hits: pd.DataFrame, size: Floats, used: Ints) -> None:
    """Without the strongest variant of a locus, a set may be sure of its neighbour."""
    if len(used) == 0:
        raise InputError(
            "ld has none of the tested variants of hits, by ID or position and alleles"
        )
    stronger = size > size[used].max() * (1 + 1e-6)
    if stronger.any() and set(PLACE) <= set(hits):
        chrom = standard_names(hits["chrom"])[0]
        pos = hits["pos"].to_numpy(float, na_value=np.nan)
        placed = used[pos[used] > 0]
        if len(placed):
            stronger &= np.isin(chrom, np.unique(chrom[placed]))
            stronger &= (pos[placed].min() <= pos) & (pos <= pos[placed].max())
    if stronger.any():
        rows = np.flatnonzero(stronger)
        refuse(
            hits,
            rows[np.argsort(-size[rows])],
            "ld lacks the strongest variants of the locus (absent, constant or other alleles)",
            "use correlations that have them, or drop them from hits if they cannot be causal",
        )
