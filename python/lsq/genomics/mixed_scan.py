"""The mixed-model scan: which kinship each variant is tested under, and the rotation to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.null_model import STATUSES, Estimates, NullModel
from lsq.genomics.packed import PackedStorage
from lsq.genomics.relatedness import METHODS, Markers
from lsq.inputs.frames import row_labels
from lsq.inputs.kinship_matrix import Eigenbasis, read_kinship
from lsq.inputs.rows import Rows
from lsq.linalg.dense import product
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.progress import report


class Relatives(NamedTuple):
    """`parts(rows)` yields sets of variants (None for all), each with its kinship on those rows."""

    covered: Bools
    parts: Callable[[Ints], Iterator[tuple[Ints | None, Floats]]]


def _positions(rows: Rows, labelled: Data, count: int) -> Ints:
    """Each sample's row in a kinship matrix, or −1."""
    if rows.labels is not None and row_labels(labelled) is not None:
        return rows.locate(labelled, "kinship")
    if count != rows.count:
        raise ValueError(f"kinship has {count} rows, but G has {rows.count} samples")
    return np.arange(count)


def kinship_parts(G: Data, rows: Rows, kinship: Data, loco: bool) -> Relatives:
    source = kinship if isinstance(kinship, Genotypes) else G
    if not loco and source is not kinship:
        matrix = read_kinship(kinship).matrix
        where = _positions(rows, kinship, len(matrix))
        return Relatives(
            where >= 0, lambda used: iter([(None, matrix[np.ix_(where[used], where[used])])])
        )
    if not isinstance(G, Genotypes):
        raise TypeError("loco=True, or Genotypes as kinship, needs G to be Genotypes too")
    given = kinship is not None and source is not kinship
    markers = _markers_behind(G, rows, kinship) if given else Markers(source, "standardized")
    where = _positions(rows, source._samples, len(source))
    own, others = G._variants["chrom"], source._variants["chrom"]

    def parts(used: Ints) -> Iterator[tuple[Ints | None, Floats]]:
        whole, count = markers.gram(rows=where[used])
        if not loco:
            yield None, whole
            return
        for chromosome in pd.unique(own):
            part, left_out = markers.gram(np.flatnonzero(others == chromosome), where[used])
            if left_out == count:
                raise ValueError("loco=True needs variants on at least two chromosomes")
            yield np.flatnonzero(own == chromosome), whole - part

    return Relatives(where >= 0, parts)


def _markers_behind(G: Genotypes, rows: Rows, kinship: Data) -> Markers:
    """A chromosome can leave a matrix only if G made it. One product shows whether it did."""
    matrix = read_kinship(kinship).matrix
    where = _positions(rows, kinship, len(matrix))
    probe = np.random.default_rng(0).standard_normal((rows.count, 1))
    for method in METHODS if (where >= 0).all() else ():
        markers, image = Markers(G, method), product(matrix[np.ix_(where, where)], probe)
        if np.abs(markers.kinship_times(probe) - image).max() <= 1e-5 * np.abs(image).max():
            return markers
    raise ValueError(
        "with loco=True, kinship must be lsq.kinship(G) itself; to build it from other variants or "
        "samples, pass those Genotypes as kinship="
    )


def mixed_estimates(
    X: Storage, null: NullModel, relatives: Relatives, spread: Callable[..., Estimates]
) -> Estimates:
    columns, pieces = [], []
    for chosen, K in relatives.parts(null.rows):
        basis = Eigenbasis.orthogonal_to(K, null.basis[:, : null.rank])
        traits = product(basis.vectors.T, null.basis[:, null.rank :])
        estimate = partial(_rotated_estimates, basis=basis, traits=traits)
        pieces.append(spread(estimate, X if chosen is None else X.take_columns(chosen)))
        columns.append(np.arange(X.shape[1]) if chosen is None else chosen)
    order = np.argsort(np.concatenate(columns))
    return Estimates(*(np.concatenate(field)[order] for field in zip(*pieces, strict=True)))


def _centred(X: Storage) -> tuple[Storage, Floats, Floats, Any]:
    """X with missing calls at the mean, the mean, the squares about it, and the call count."""
    if isinstance(X, PackedStorage):
        mean, sd = X.moments()
        return X.imputed(mean), mean, X.shape[0] * sd**2, X.shape[0] - X.counts[:, 3]
    values = X.to_array()
    if np.isinf(values).any():
        raise _core.NonFinite
    absent = np.isnan(values)
    calls = len(values) - absent.sum(axis=0)
    first = np.nan_to_num(values[absent.argmin(axis=0), np.arange(values.shape[1])])
    values = np.where(absent, 0, values - first)
    offset = values.sum(axis=0) / np.maximum(calls, 1)
    values = np.where(absent, 0, values - offset)
    return DenseStorage(values), first + offset, np.square(values).sum(axis=0), calls


def _rotated_estimates(X: Storage, basis: Eigenbasis, traits: Floats) -> Estimates:
    (n, p), k = X.shape, traits.shape[1]
    found = Estimates(
        np.empty(p),
        np.full(p, n),
        np.full(p, len(traits) - 1),
        np.empty((p, k)),
        np.empty((p, k)),
        np.zeros((p, k), np.int8),
    )
    width = max(2**24 // n // 1024, 2) * 1024
    for start in range(0, p, width):
        report("scanning", start / p)
        block = np.arange(start, min(start + width, p))
        filled, mean, squares, calls = _centred(X.take_columns(block))
        rotated = filled.cross(basis.vectors)  # the vectors are orthogonal to the intercept
        status = np.select(
            [calls == 0, squares == 0, np.einsum("ij,ij->i", rotated, rotated) < 1e-13 * squares],
            [STATUSES.index(name) for name in ("all_missing", "constant", "collinear")],
        )
        found.mean[block], found.status[block] = np.where(calls > 0, mean, np.nan), status[:, None]
        for t in range(k):
            tests = _core.mixed_scan(_core.dense(rotated.T), basis.values, traits[:, t])
            found.beta[block, t], found.se[block, t] = np.where(status == 0, tests.T, np.nan)
    return found
