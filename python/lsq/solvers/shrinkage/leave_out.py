"""Ridge's errors when one row, or one group, is left out: exact, and without refitting.

With an orthonormal Z for the columns, the hat matrix is H = Z diag(1 − d) Z', where d is each
component's shrinkage. Leaving out the rows g turns their residuals r into (I − H_gg)⁻¹r. Here

    I − H_gg = F + Z_g diag(d) Z_g',    r = e_g + Z_g diag(d) Z'y,

where F = I − Z_g Z_g' and the residuals e belong to least squares. Neither sum cancels as λ → 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product
from lsq.runtime.errors import InputError
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.folds import HeldOutErrors
from lsq.solvers.shrinkage.observations import Observations
from lsq.solvers.shrinkage.ridge_svd import RidgeSvd

# Z may be orthogonal to only twelve digits, so 1 − ‖z‖² keeps eight down to this size.
_SMALLEST_SUBTRACTED = 1e-4
# An entry of Z below this is rounding, and one this many times larger gives two digits or more.
_ROUNDING = 1e-11
_SMALLEST_DIVISOR = (100 * _ROUNDING) ** 2
# Batches of groups fit the last-level cache. Their links to all the other rows may take more.
_BATCH_ENTRIES = 2**20
_LINK_ENTRIES = 2**24
# Up to this many rows times responses in a group, a call to LAPACK costs more than its arithmetic.
_MOST_BY_ENTRIES = 8


class _HatMatrix:
    """A row of `design`, times `transform` unless that is empty, is a row of [Z e]."""

    def __init__(self, svd: RidgeSvd, rows: Observations, lams: Floats) -> None:
        problem = svd.problem
        spectrum = svd.spectrum
        self.unpenalized = problem.projection.rank
        self.rank = self.unpenalized + len(svd.values)
        self.interpolates = self.rank == rows.n_rows
        # At λ = 0 a row of leverage 1 gives 0/0, whose limit a very small λ reproduces.
        lams = np.maximum(lams, 1e-40 * svd.values.min(initial=1) ** 2)
        padding = (self.unpenalized, 0), (0, 0)
        self.shrinkage = np.pad(spectrum.shrinkage(lams), padding)
        self.effects = np.pad(spectrum.effects, padding)
        self.weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        self.transform: Floats = np.zeros((0, 0))
        if svd.left is not None and not problem.is_reduced:
            residuals = problem.y - product(svd.left, spectrum.effects)
            self.design = _side_by_side(problem.projection.basis, svd.left, residuals)
        else:
            self._reach_through_x(svd, rows)

    def _reach_through_x(self, svd: RidgeSvd, rows: Observations) -> None:
        problem = svd.problem
        intercept = problem.penalty.intercept
        to_z = svd.directions(1 / svd.values)
        along_z = np.vstack([problem.y_along_basis, svd.spectrum.effects])
        blocks = rows.U.core(), rows.X.core()
        shift = np.concatenate([[0] * intercept, problem.projection.shift, problem.columns.origin])
        n_responses = rows.Y.shape[1]
        if n_responses > len(svd.values):  # the transform would mostly be an identity, for Y
            Z = _core.Design(blocks, intercept, shift, None, rows.weights).times(to_z)
            Y = (rows.Y - problem.y_shift) * np.sqrt(self.weights)[:, None]
            self.design = _side_by_side(Z, Y - product(Z, along_z))
            return
        shift = np.append(shift, problem.y_shift)
        self.design = _core.Design(
            (*blocks, _core.dense(rows.Y)), intercept, shift, None, rows.weights
        )
        for_y = np.eye(n_responses, self.rank + n_responses, self.rank)
        self.transform = np.vstack([np.hstack([to_z, -product(to_z, along_z)]), for_y])

    def to_array(self) -> Floats:
        """[Z e]"""
        return self.design.times(self.transform) if self.transform.size else self.design.to_array()


def _side_by_side(*blocks: Floats) -> _core.Design:
    return _core.Design(tuple(map(_core.dense, blocks)))


def leave_one_out(
    svd: RidgeSvd, rows: Observations, lams: Floats, generalized: bool = False
) -> HeldOutErrors:
    """With `generalized`, every row has the mean leverage.

    A row that an unpenalised column fits alone cannot be predicted from the others, and is skipped.
    """
    hat = _HatMatrix(svd, rows, lams)
    least = np.full(len(lams), _SMALLEST_SUBTRACTED)
    if hat.interpolates:  # then F is exactly 0, and nothing is subtracted
        least = _SMALLEST_DIVISOR * hat.shrinkage.max(axis=0, initial=0)
    found = _core.leave_one_out(
        hat.design,
        hat.weights,
        transform=hat.transform,
        shrinkage=hat.shrinkage,
        effects=hat.effects,
        interpolates=hat.interpolates,
        least_divisors=least,
        common_divisors=svd.spectrum.df_resid(lams) / rows.n_rows if generalized else np.zeros(0),
    )
    # The rows that the core has left for want of digits.
    hard = np.array(found.skipped, np.int64)
    errors = _group_errors(hat, hard, np.ones(len(hard), np.int64))
    predictable = ~np.isnan(errors[:, 0])
    errors = errors[predictable]
    weights = hat.weights[hard[predictable]]
    n_unpredictable = len(hard) - len(errors)
    count = rows.n_rows - n_unpredictable
    if count < 2:
        raise InputError("the unpenalised columns fit the rows exactly, so none can be left out")
    total_weight = found.weight + weights.sum()
    mean = (found.errors + errors.sum(axis=0)) / total_weight
    mean_square = (found.squares + (1 / weights) @ np.square(errors)) / total_weight
    se = np.sqrt(np.maximum(mean_square - mean**2, 0) / (count - 1))
    return HeldOutErrors(mean, se, n_unpredictable=n_unpredictable)


def leave_one_out_residuals(svd: RidgeSvd, rows: Observations, lams: Floats) -> Floats:
    """Each row's own y − ŷ₋ᵢ, as rows × responses × λ."""
    hat = _HatMatrix(svd, rows, lams)
    _core.require_memory(8.0 * rows.n_rows * (3 * hat.rank + 3 * rows.Y.shape[1] * len(lams)))
    Z, residuals = np.split(hat.to_array(), [hat.rank], axis=1)
    z = Z.copy()
    e = residuals.copy()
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


def leave_groups_out(
    svd: RidgeSvd, rows: Observations, lams: Floats, groups: Ints
) -> HeldOutErrors:
    hat = _HatMatrix(svd, rows, lams)
    errors = _group_errors(hat, np.argsort(groups, kind="stable"), np.bincount(groups))
    if np.isnan(errors).any():
        raise InputError("an unpenalised column is nonzero in one group alone; give folds a count")
    return HeldOutErrors.over_folds(errors, np.bincount(groups, hat.weights).astype(np.float64))


class _Groups(NamedTuple):
    """Groups of one size, each rotated to the left singular vectors of its Z_g."""

    rows: Ints  # groups × members
    z: Floats  # groups × directions × components
    f: Floats  # groups × directions: the diagonal of F, which has nothing else
    e: Floats  # groups × directions × responses
    untouched: Floats  # the squared residuals outside those directions, which no fit changes


def _group_errors(hat: _HatMatrix, members: Ints, sizes: Ints) -> Floats:
    """Σ w (y − ŷ₋g)², averaged over the responses, as groups × λ. NaN if nothing predicts g.

    `members` has the rows of one group after another.
    """
    errors = np.empty((len(sizes), hat.shrinkage.shape[1]))
    if len(sizes) == 0:
        return errors
    Z, residuals = np.split(hat.to_array(), [hat.rank], axis=1)
    starts = np.cumsum(sizes) - sizes
    done = 0
    for batch in _batches(sizes, Z.shape[1] + residuals.shape[1] + 8 * errors.shape[1]):
        report("leaving groups out", done / len(sizes))
        groups = _rotated(members[starts[batch, None] + np.arange(sizes[batch[0]])], Z, residuals)
        if hat.interpolates:
            groups.f[:] = groups.e[:] = 0
        else:
            _recompute_high_leverage(groups, Z, residuals)
        errors[batch] = _solve(hat, groups) / residuals.shape[1]
        done += len(batch)
    return errors


def _batches(sizes: Ints, width: int) -> Iterator[Ints]:
    """Groups of one size."""
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        length = max(_BATCH_ENTRIES // (size * width), 1)
        yield from np.split(chosen, range(length, len(chosen), length))


def _rotated(rows: Ints, Z: Floats, residuals: Floats) -> _Groups:
    z = Z[rows]
    # Eigenvectors of zz' cost a third of an SVD, and serve where no 1 − h can be small.
    if rows.shape[1] <= Z.shape[1] and np.einsum("gij,gij->g", z, z).max() <= 0.5:
        leverages, left = np.linalg.eigh(z @ z.mT)
    else:
        left, singular, _ = np.linalg.svd(z, full_matrices=False)
        leverages = singular**2
    e = left.mT @ residuals[rows]
    untouched = np.square(residuals[rows] - left @ e).sum(axis=(1, 2))
    return _Groups(rows, left.mT @ z, 1 - leverages, e, untouched)


def _recompute_high_leverage(groups: _Groups, Z: Floats, residuals: Floats) -> None:
    """Replaces F and e where a leverage h is so near 1 that subtraction has lost them.

    Let B be the part of ZZ' that links these directions to the other rows. A projection equals its
    square, so B'B = h(1 − h). It sends e to 0, so h e_g = −B'e. Neither form cancels.
    """
    high = groups.f < _SMALLEST_SUBTRACTED
    affected = np.flatnonzero(high.any(axis=1))
    length = max(_LINK_ENTRIES // (len(Z) * max(high.shape[1], 1)), 1)
    for start in range(0, len(affected), length):
        batch = affected[start : start + length]
        all_links = product(Z, groups.z[batch][high[batch]].T)
        ends = np.cumsum(high[batch].sum(axis=1))[:-1]
        for g, links in zip(batch, np.split(all_links, ends, axis=1), strict=True):
            links[groups.rows[g]] = 0
            leverage = 1 - groups.f[g, high[g]]
            e = -(links.T @ residuals) / leverage[:, None]
            _, roots, rotation = np.linalg.svd(links / np.sqrt(leverage), full_matrices=False)
            roots[roots < _ROUNDING] = 0
            groups.z[g, high[g]] = rotation @ groups.z[g, high[g]]
            groups.e[g, high[g]] = np.where(roots[:, None] > 0, rotation @ e, 0)
            groups.f[g, high[g]] = roots**2


def _solve(hat: _HatMatrix, groups: _Groups) -> Floats:
    errors = np.full((len(groups.f), hat.shrinkage.shape[1]), np.nan)
    identity = np.eye(groups.f.shape[1])
    # I − H_gg is singular if a direction has no part in F or in a penalised component.
    root = np.dstack([groups.z[:, :, hat.unpenalized :], np.sqrt(groups.f)[:, None] * identity])
    predictable = np.ones(len(root), bool)
    doubtful = (groups.f == 0).any(axis=1)
    predictable[doubtful] = (np.linalg.svdvals(root[doubtful]) >= _ROUNDING).all(axis=1)
    rows, z, f, e, untouched = _Groups._make(values[predictable] for values in groups)
    _require_digits(hat, rows, z, f)
    size = z.shape[1]
    solve = _solve_by_entries if size * e.shape[2] <= _MOST_BY_ENTRIES else _solve_by_lam
    errors[predictable] = untouched[:, None] + solve(hat, z, f, e)
    return errors


def _require_digits(hat: _HatMatrix, rows: Ints, z: Floats, f: Floats) -> None:
    """Checks the diagonal of I − H_gg at each λ, which is at least that of F."""
    doubtful = f < _SMALLEST_DIVISOR
    small = f[doubtful][:, None]
    diagonal = small + product(np.square(z[doubtful]), hat.shrinkage)
    least = _SMALLEST_DIVISOR * np.where(small > 0, 1, hat.shrinkage.max(axis=0, initial=0))
    lost = doubtful.nonzero()[0][(diagonal < least).any(axis=1)]
    if lost.size:
        raise InputError(
            f"fitted row {rows[lost[0], 0]} lies so far from the others that leaving it "
            "out in closed form keeps no digits; correct its values, or give folds a count"
        )


def _solve_by_lam(hat: _HatMatrix, z: Floats, f: Floats, e: Floats) -> Floats:
    """‖(I − H_gg)⁻¹r‖², as groups × λ."""
    squares = np.empty((len(z), hat.shrinkage.shape[1]))
    for k, shrinkage in enumerate(hat.shrinkage.T):
        shrunk = z * shrinkage
        divisor = shrunk @ z.mT + f[:, None] * np.eye(z.shape[1])
        held_out = np.linalg.solve(divisor, e + shrunk @ hat.effects)
        squares[:, k] = np.square(held_out).sum(axis=(1, 2))
    return squares


def _solve_by_entries(hat: _HatMatrix, z: Floats, f: Floats, e: Floats) -> Floats:
    """The same for small groups, by Gaussian elimination on entries that are each groups × λ."""
    size = z.shape[1]
    upper = {
        (i, j): product(z[:, i] * z[:, j], hat.shrinkage)
        for i in range(size)
        for j in range(i, size)
    }
    sides = []  # responses × groups × λ
    for i in range(size):
        upper[i, i] += f[:, [i]]
        shrunk = [product(z[:, i] * effects, hat.shrinkage) for effects in hat.effects.T]
        sides.append(np.array(shrunk) + e[:, i].T[:, :, None])
    for i, j in combinations(range(size), 2):
        multiple = upper[i, j] / upper[i, i]
        sides[j] -= multiple * sides[i]
        for k in range(j, size):
            upper[j, k] -= multiple * upper[i, k]
    for i in reversed(range(size)):
        for j in range(i + 1, size):
            sides[i] -= upper[i, j] * sides[j]
        sides[i] /= upper[i, i]
    return np.asarray(sum(np.einsum("kgl,kgl->gl", side, side) for side in sides))
