"""Telling whether the user's X has changed since a penalised fit."""

from __future__ import annotations

import numpy as np

from lsq import _core
from lsq._types import Floats
from lsq.inputs.digest import NoRows
from lsq.inputs.model_data import require_unchanged
from lsq.solvers.shrinkage.problem import Problem


class Fingerprint:
    """Some entries of X, beside the column moments that the problem has anyway."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._entries = self._sample_entries()

    def _sample_entries(self) -> Floats:
        X = self._problem.columns.data.X
        return np.zeros(0) if isinstance(X, NoRows) else X.core().lattice(32)

    def check(self) -> None:
        problem, columns = self._problem, self._problem.columns
        if isinstance(columns.data.X, NoRows) or columns.data.formula is not None:
            return
        require_unchanged(self._sample_entries(), self._entries, 0)
        try:
            moments = columns.data.X.moments(columns.data.weights)
        except _core.NonFinite:
            moments = (np.full(columns.data.X.shape[1], np.nan),) * 2
        size = problem.sd + 1e-4 * np.abs(problem.mean)
        for now, before in zip(moments, (problem.mean, problem.sd), strict=True):
            require_unchanged(now[columns.penalized], before, size)
