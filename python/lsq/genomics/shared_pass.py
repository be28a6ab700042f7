"""One pass of least squares for traits that lack different samples; see cpp/scan/trait_gaps.hpp."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.genomics.null_model import Estimates, Finish, LeastSquares
from lsq.linalg.dense import product
from lsq.linalg.projection import Projection
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.routes import note

# A trait that has less than this share of a pass's samples is quicker in a pass of its own.
_LEAST_SHARE = 2 / 3
# A trait's samples must keep this share of the sum of squares of any combination of covariates.
_LEAST_EIGENVALUE = 0.05


class Member(NamedTuple):
    """Traits that share their samples."""

    rows: Ints
    covariates: Storage
    test: LeastSquares


class _Gap(NamedTuple):
    traits: int
    rows: Ints  # among those of the pass
    finish: Finish


class SharedPass(NamedTuple):
    """It tests the `members`, on the `rows` that any of them has."""

    members: list[int]
    rows: Ints
    basis: Floats
    rank: int
    gaps: list[_Gap]

    def run(self, X: Storage, matrix: _core.Matrix) -> list[Estimates]:
        """`matrix` reads X, which has this pass's rows."""
        gaps = [
            _core.TraitGap(traits, rows, X.take_rows(rows).core() if rows.size else None)
            for traits, rows, _ in self.gaps
        ]
        error = X.coarsest_precision
        found = _core.linear_scan_with_gaps(matrix, error, self.basis, self.rank, gaps)
        return [gap.finish(part) for gap, part in zip(self.gaps, found, strict=True)]


def shared_passes(members: Mapping[int, Member], samples: int) -> Iterator[SharedPass]:
    """Some members may be in none of them. All have the same covariates, but for sex."""
    left = sorted(members, key=lambda k: -len(members[k].rows))
    while len(left) > 1:
        used = np.zeros(samples, bool)
        chosen = {}
        for k in left:
            joined = used.copy()
            joined[members[k].rows] = True
            alike = members[k].covariates.shape[1] == members[left[0]].covariates.shape[1]
            if alike and len(members[k].rows) >= _LEAST_SHARE * joined.sum():
                used = joined
                chosen[k] = members[k]
        left = [k for k in left if k not in chosen]
        if len(chosen) > 1 and (shared := _joined(chosen, np.flatnonzero(used))):
            note("shared pass")
            yield shared


def _joined(members: Mapping[int, Member], rows: Ints) -> SharedPass | None:
    """None unless two members determine the covariates' coefficients well."""
    places = np.empty(rows[-1] + 1, np.int64)
    places[rows] = np.arange(len(rows))
    first = next(iter(members.values())).covariates
    values = np.empty((len(rows), first.shape[1]))
    unset = np.ones(len(rows), bool)
    for member in members.values():
        new = np.flatnonzero(unset[places[member.rows]])
        if new.size:
            values[places[member.rows[new]]] = member.covariates.take_rows(new).to_array()
            unset[places[member.rows]] = False
    Q = Projection.of(DenseStorage(values, first.precision), intercept=True).basis
    rank = Q.shape[1]

    kept = []
    gaps = []
    columns = [*Q.T]
    for k, (own, _, test) in members.items():
        null = test.null
        lacking = np.delete(np.arange(len(rows)), places[own])
        lost = product(Q[lacking].T, Q[lacking])
        if null.rank != rank or np.linalg.eigvalsh(lost)[-1] > 1 - _LEAST_EIGENVALUE:
            continue
        residuals = np.zeros((null.basis.shape[1] - rank, len(rows)))
        residuals[:, places[own]] = null.basis[:, rank:].T
        kept.append(k)
        gaps.append(_Gap(len(residuals), lacking, test.finish))
        columns.extend(residuals)
    return SharedPass(kept, rows, np.array(columns).T, rank, gaps) if len(kept) > 1 else None
