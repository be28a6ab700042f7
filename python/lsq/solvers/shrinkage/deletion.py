"""Ridge's errors when one row, or one group, is left out: exact, and without refitting."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product
from lsq.results.shrinkage.cross_validation import Errors, best_position
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_system import RidgeSystem
from lsq.solvers.shrinkage.sample import Sample
from lsq.solvers.shrinkage.spectrum import Spectrum

# An eigendecomposition costs about as much as this many Cholesky factors with their inverses.
_MOST_FACTORED = 10


class Smoother:
    """The hat matrix as Z diag(1 − removed) Z'; see cpp/ridge/leave_one_out.hpp.

    A row of `design`, times `transform` unless that is empty, is a row of [Z e].
    """

    def __init__(self, spectrum: Spectrum, rows: Sample, lams: Floats) -> None:
        problem, values = spectrum.problem, spectrum.values
        u, k = problem.basis.shape[1], rows.Y.shape[1]
        # At λ = 0 a row of leverage 1 gives 0/0, whose limit a very small λ reproduces.
        lams = np.maximum(lams, 1e-40 * values.min(initial=1) ** 2)
        self.removed = np.vstack([np.zeros((u, len(lams))), spectrum.removed(lams)])
        self.effects = np.vstack([np.zeros((u, k)), spectrum.effects])
        self.weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        self.transform: Floats = np.zeros((0, 0))
        if spectrum.left is not None and problem.sample.origin is None:
            residuals = problem.y - product(spectrum.left, spectrum.effects)
            self.design = _side_by_side(problem.basis, spectrum.left, residuals)
            return
        to_z = spectrum.directions(1 / values)
        along = np.vstack([problem.y_along_basis, spectrum.effects])
        blocks = _core.dense(rows.U), rows.X.core(), _core.dense(rows.Y)
        shift = np.concatenate([np.zeros(rows.U.shape[1]), problem.origin, np.zeros(k)])
        if k > len(values):  # the transform would mostly be an identity, for Y
            Z = _core.Design(blocks[:2], False, shift[:-k], None, rows.weights).times(to_z)
            residuals = rows.Y * np.sqrt(self.weights)[:, None] - product(Z, along)
            self.design = _side_by_side(Z, residuals)
            return
        self.design = _core.Design(blocks, False, shift, None, rows.weights)
        self.transform = np.eye(len(shift), len(along) + k, len(along) - len(to_z))
        self.transform[: len(to_z)] = np.hstack([to_z, -product(to_z, along)])


def _side_by_side(*blocks: Floats) -> _core.Design:
    return _core.Design(tuple(map(_core.dense, blocks)))


def leave_one_out(spectrum: Spectrum, rows: Sample, lams: Floats, generalized: bool) -> Errors:
    """With `generalized`, every row has the mean leverage.

    A row that an unpenalised column fits alone cannot be predicted from the others, and is skipped.
    """
    smoother, n = Smoother(spectrum, rows, lams), rows.n_rows
    room = (n - len(smoother.removed) + smoother.removed.sum(axis=0)) / n
    sums, squares, weight, counted = _core.leave_one_out(
        smoother.design,
        smoother.weights,
        smoother.transform,
        smoother.removed,
        smoother.effects,
        room if generalized else np.zeros(0),
    )
    if counted < 2:
        raise ValueError("the unpenalised columns fit the rows exactly, so none can be left out")
    mse = sums.mean(axis=1) / weight
    return Errors(
        mse, np.sqrt(np.maximum(squares / weight - mse**2, 0) / (counted - 1)), n - counted
    )


def leave_one_out_by_cholesky(problem: Problem, lams: Floats) -> tuple[Floats, Floats] | None:
    """For a wide X and a few λ: each one's error, and the best one's coefficients; else None.

    With C = (AA' + λI)⁻¹ on the complement of Q, and α = Cy, deleting row i leaves αᵢ/Cᵢᵢ.
    """
    system, Q = RidgeSystem(problem), problem.basis
    few = len(lams) <= _MOST_FACTORED and len(lams) * problem.y.shape[1] <= 2 * system.order
    gram = system.gram() if system.dual and few and lams.all() else None
    if gram is None:
        return None
    errors, alphas, products = [], [], gram.to_array()
    for lam in lams.tolist():
        found = system.solve_gram(_core.Gram.from_array(products), lam)
        if found is None:
            return None
        alpha, triangle, filler = found
        room = _core.inverse_diagonal(triangle) - np.square(Q).sum(axis=1) / (filler + lam)
        if room.min() < 1e-5 / (filler + lam):
            return None
        errors.append(np.square(alpha / room[:, None]).sum() / alpha.shape[1])
        alphas.append(alpha)
    mse = np.array(errors) / problem.total_weight
    return mse, system.cross(alphas[best_position(lams, mse)]).T * system.d


def leave_groups_out(spectrum: Spectrum, rows: Sample, lams: Floats, groups: Ints) -> Errors:
    """Deleting group g turns its residuals e into (I − H_gg)⁻¹e."""
    smoother = Smoother(spectrum, rows, lams)
    rank, count = len(smoother.removed), int(groups.max()) + 1
    whole = (
        smoother.design.times(smoother.transform)
        if smoother.transform.size
        else smoother.design.to_array()
    )
    sums = np.empty((count, len(lams)))
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    for g, chosen in enumerate(members):
        report("leaving groups out", g / count)
        # In the left singular vectors of its rows of Z, a group has at most `rank` dimensions
        # that the fit touches, and least squares leaves 1 − s² of each.
        left, singular, right = np.linalg.svd(whole[chosen, :rank], full_matrices=False)
        z, residuals = singular[:, None] * right, left.T @ whole[chosen, rank:]
        untouched = np.square(whole[chosen, rank:] - left @ residuals).sum()
        free = np.where(1 - singular**2 > 1e-11, 1 - singular**2, 0)
        penalised = z[:, smoother.removed[:, 0] > 0]
        if np.linalg.eigvalsh(penalised @ penalised.T + np.diag(free))[0] < 1e-11:
            raise ValueError(
                "an unpenalised column is nonzero in one group alone; give folds a count"
            )
        for k, removed in enumerate(smoother.removed.T):
            shrunk = z * removed
            errors = residuals * (free > 0)[:, None] + shrunk @ smoother.effects
            sums[g, k] = (
                untouched + np.square(np.linalg.solve(shrunk @ z.T + np.diag(free), errors)).sum()
            )
    return Errors.over_folds(sums / rows.Y.shape[1], np.bincount(groups, smoother.weights) * 1.0)
