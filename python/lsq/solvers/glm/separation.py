"""Whether the likelihood has no maximum.

It has none if some direction d of the coefficients moves each row towards the bound that its y lies
on, or not at all: sideᵢ · xᵢ'd ≥ 0, with equality wherever y is on no bound, and not in every row.
"""

from __future__ import annotations

import numpy as np

from lsq._types import Bools, Floats, Ints
from lsq.linalg.dense import row_norms
from lsq.matrix.storage import Storage
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.solvers.least_squares import factorize

# The tightest feasibility tolerance that HiGHS takes, for rows of norm 1.
_FEASIBILITY = 1e-10
# A margin, or a share of a direction, counts from here: well above that tolerance.
_LEAST_MARGIN = 1e-7
_ROWS_A_ROUND = 200


class Separation(InputError):
    """The parameters `columns` can grow without end, and fit the `rows` ever better."""

    def __init__(self, columns: Ints, rows: Ints) -> None:
        super().__init__(columns, rows)
        self.columns = columns
        self.rows = rows

    def __str__(self) -> str:
        return f"the columns predict {len(self.rows)} rows perfectly, so no estimate is finite"


def refuse_separation(X: Storage, intercept: bool, sides: Floats, extreme: Bools) -> None:
    """Raises `Separation` if a direction separates some `extreme` rows and moves no other row.

    The rank rule of least squares finds the directions that leave the other rows alone, and a
    linear program searches among them.
    """
    routes.note("separation searched")
    candidates = np.flatnonzero(extreme)
    if len(candidates) == 0:
        return
    fixed = np.flatnonzero(~extreme)
    factorization = factorize(X.take_rows(fixed) if len(fixed) else X, intercept)
    design = factorization.design(X.take_rows(candidates))
    null = factorization.null_space() if len(fixed) else np.eye(factorization.n_params)
    if null.shape[1] == 0:
        return
    moves = design.times(null)
    if len(fixed):
        norms = np.sqrt(design.row_squares(factorization.to_orthonormal()))
        moves[factorization.estimable(moves, norms)] = 0
    moved = moves.any(axis=1)
    if not moved.any():
        return
    candidates = candidates[moved]
    moves = moves[moved]
    units = np.array([np.median(np.abs(m[m != 0])) if m.any() else 1.0 for m in moves.T])
    moves /= units
    moves *= (sides[candidates] / row_norms(moves))[:, None]
    direction = _most_separating(moves)
    separated = moves @ direction > _LEAST_MARGIN
    if separated.any():
        sizes = np.abs(null @ (direction / units)) * factorization.x_scale
        sizes *= np.concatenate([np.zeros(int(intercept)), X.moments()[1]])
        raise Separation(np.flatnonzero(sizes > _LEAST_MARGIN * sizes.max()), candidates[separated])


def _most_separating(moves: Floats) -> Floats:
    """The v in the unit box that maximises Σ (moves v), with moves v ≥ 0.

    Few rows bind, so the program takes in only those that an earlier answer violated.
    """
    from scipy.optimize import linprog

    total = moves.sum(axis=0)
    direction: Floats = np.sign(total)
    active = np.zeros(len(moves), bool)
    while True:
        margins = np.where(active, 0.0, moves @ direction)
        worst = np.argsort(margins)[:_ROWS_A_ROUND]
        if margins[worst[0]] >= -_FEASIBILITY:
            return direction
        active[worst] = True
        found = linprog(
            -total,
            A_ub=-moves[active],
            b_ub=np.zeros(active.sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": _FEASIBILITY},
        )
        if found.x is None:
            return np.zeros(len(total))
        direction = found.x
