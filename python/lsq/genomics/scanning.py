"""One regression per variant."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Data, Floats, Ints
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.mixed_scan import kinship_parts, mixed_estimates
from lsq.genomics.null_model import STATUSES, Estimates, NullModel, null_model
from lsq.inputs.checks import flag
from lsq.inputs.model_data import missing_rows
from lsq.inputs.read import read_columns
from lsq.inputs.schema import MatrixSchema, Schema
from lsq.inputs.side_arrays import RowFilter, read_aligned
from lsq.matrix.storage import Storage
from lsq.results.inference.distributions import t_neg_log10_p, t_p_value
from lsq.runtime.progress import Progress

_DESCRIPTION = ["chrom", "pos", "id", "effect_allele", "other_allele"]


def _linear_estimates(X: Storage, null: NullModel) -> Estimates:
    return Estimates(*_core.linear_scan(X.core(), X.coarsest_precision, null.basis, null.rank))


def _by_pattern(present: Any) -> Iterator[tuple[Ints, Ints]]:
    """The rows and the traits of each pattern of missing values."""
    patterns: dict[bytes, list[int]] = {}
    for k, column in enumerate(present.T):
        patterns.setdefault(np.packbits(column).tobytes(), []).append(k)
    return (
        (np.flatnonzero(present[:, traits[0]]), np.array(traits)) for traits in patterns.values()
    )


def scan(
    G: Data,
    y: Data,
    *,
    covariates: Data = None,
    kinship: Data = None,
    loco: bool = False,
    client: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit y = α + Cγ + gβ + ε for each variant g in turn, with C the `covariates`, and test β.

    G is `Genotypes` or any matrix, and y has one trait or several. The result has a row per variant
    and trait, in order; `beta` is per copy of the effect allele. A variant's missing calls leave
    its own regression. Samples without y or a covariate are left out, and counted in `attrs`.

    With `kinship` the test is the mixed model's Wald test, with the variance ratio estimated anew
    for each variant, and missing calls at the mean. `loco=True` leaves each variant's chromosome
    out of the kinship of G, or of the `Genotypes` given as `kinship`. A Dask `client` spreads the
    variants over its workers.

    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(300, 1000)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(300)
    >>> int(scan(G, y).neg_log10_p.idxmax())
    40
    """
    X, schema, rows = read_columns(G, "G")
    if X.shape[1] == 0:
        raise ValueError("G has no variants")
    row_filter = RowFilter(rows, drop=True)
    Y, given_names, _ = read_aligned(y, rows, "y")
    traits = MatrixSchema(Y.shape[1], given_names or (["y"] if Y.shape[1] == 1 else None), "y")
    row_filter.check(Y, "y", traits)
    names, adjusters = traits.names(), row_filter.read_covariates(covariates)
    usable: Any = (
        np.ones(len(Y), bool) if adjusters is None else ~np.isnan(adjusters.values).any(axis=1)
    )
    mixed = flag(loco, "loco") or kinship is not None
    pieces: dict[int, dict[str, Any]] = {}
    notes: dict[str, dict[str, Any]] = {}

    with Progress(progress):
        relatives = kinship_parts(G, rows, kinship, loco) if mixed else None
        usable &= True if relatives is None else relatives.covered
        for used, group in _by_pattern(~np.isnan(Y) & usable[:, None]):
            null = null_model(Y[:, group], [names[k] for k in group], adjusters, used)
            view = X if len(used) == rows.count else X.take_rows(used)
            try:
                if relatives is None:
                    found = _spread(partial(_linear_estimates, null=null), view, client)
                else:
                    found = mixed_estimates(view, null, relatives, partial(_spread, client=client))
            except _core.NonFinite:
                missing_rows(X, schema, rows, "G", drop=True)
                raise
            for column, k in enumerate(group):
                pieces[k] = _trait_columns(found, column, null.norms[column])
                notes[names[k]] = {
                    "n_samples": len(used),
                    "n_dropped": rows.count - len(used),
                    "n_missing_trait": int(np.isnan(Y[:, k]).sum()),
                    "dropped_covariates": null.redundant,
                    "two_valued": _is_two_valued(Y[used, k]),
                }

    description = _describe(G, schema, X.shape[1])
    several = len(names) > 1
    parts = [pd.DataFrame(description | pieces[k], copy=False) for k in range(len(names))]
    hits = pd.concat(parts, ignore_index=True) if several else parts[0]
    if several:
        hits.insert(0, "trait", pd.Series(names).repeat(X.shape[1]).set_axis(hits.index))
    hits.attrs = {
        key: {name: notes[name][key] for name in names} if several else value
        for key, value in notes[names[0]].items()
    }
    hits.attrs["n_not_genotyped"] = rows.n_unmatched.get("y", 0)
    hits.attrs["test"] = "linear mixed model" if mixed else "linear"
    if any(note["two_valued"] for note in notes.values()):
        hits.attrs["note"] = (
            "A two-valued (binary) trait got the linear test: beta is not a log odds ratio."
        )
    return hits


def _is_two_valued(y: Floats) -> bool:
    others = y[y != y[0]]
    return bool((others == others[0]).all())


def _spread(estimate: Any, X: Storage, client: Any) -> Estimates:
    """`estimate(X)`, here or by blocks of variants on a Dask cluster."""
    if client is None:
        result: Estimates = estimate(X)
        return result
    from lsq.inputs.streaming.cluster import map_column_blocks

    return Estimates(
        *map(np.concatenate, zip(*map_column_blocks(client, estimate, X), strict=True))
    )


def _describe(G: Data, schema: Schema, count: int) -> dict[str, Any]:
    if isinstance(G, Genotypes):
        return {name: G._variants.frame[name].array.copy() for name in _DESCRIPTION}
    # Inferring the type of a long list of text takes as long as converting it.
    first, text = np.zeros(count, np.int64), _placeholders()
    names, blank = pd.array(schema.names(), text.dtype), text.take(first + 1)
    return dict(
        zip(_DESCRIPTION, (text.take(first), first, names, blank, blank.copy()), strict=True)
    )


@cache
def _placeholders() -> Any:
    return pd.Series(["0", ""]).array


def _status_column(codes: AnyArray) -> Any:
    """Only the statuses that occur are categories."""
    occurs = np.bincount(codes, minlength=len(STATUSES)) > 0
    return pd.Categorical.from_codes(
        (occurs.cumsum(dtype=np.int8) - 1)[codes],
        dtype=_status_type(*occurs.tolist()),
        validate=False,
    )


@cache
def _status_type(*occurs: bool) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(compress(STATUSES, occurs)))


def _trait_columns(found: Estimates, column: int, norm: float) -> dict[str, Any]:
    beta, se = found.beta[:, column], found.se[:, column]
    t = beta / np.where(se > 0, se, np.nan)
    p = t_p_value(t, found.df)
    return {
        "freq": found.mean / 2,
        "n": found.n,
        "beta": beta * norm,
        "se": se * norm,
        "t": t,
        "p": p,
        "neg_log10_p": t_neg_log10_p(t, found.df, p),
        "status": _status_column(found.status[:, column]),
    }
