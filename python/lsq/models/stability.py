"""Stability selection: how often the lasso picks each column from half of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import AnyArray, Data, Floats, Ints, Missing
from lsq.inputs.checks import fraction, real_number, whole_number
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.models.lasso import lasso_reducer
from lsq.report.summary import Grid, Summary, number
from lsq.report.tables import frame, heading, rows_note
from lsq.results.base import Described
from lsq.runtime.progress import report
from lsq.solvers.shrinkage.folds import weighted_problems
from lsq.solvers.shrinkage.lasso_solver import LassoSolver, SharedX
from lsq.solvers.shrinkage.penalty import read_penalty
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.sample import Columns, Sample, split_columns

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


_GRID = np.logspace(0, -4, 200)


class Stability(Described):
    """`frequency` is the share of half-samples that picked each column of X.

    `selected` names those at `threshold` or above, most frequent first, and `support` gives their
    indices. `expected_false` bounds the expected number of them that have no effect.
    """

    frequency: Floats
    support: Ints
    expected_false: float
    q: int
    threshold: float

    def __init__(
        self, data: ModelData, frequency: Floats, q: int, threshold: float, p: int
    ) -> None:
        order = np.argsort(-frequency, kind="stable")
        self._set(_data=data, frequency=frequency, q=q, threshold=threshold)
        self._set(support=order[frequency[order] >= threshold])
        self._set(expected_false=q * q / ((2 * threshold - 1) * p))

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        names = self.names
        return [names[j] for j in self.support]

    def table(self) -> pd.DataFrame:
        """One row per column of X: frequency and selected."""
        columns = {"frequency": self.frequency, "selected": self.frequency >= self.threshold}
        return frame(columns, self.names)

    def summary(self) -> Summary:
        """A report of the selected columns, and the bound on false ones."""
        cells = {"Frequency": [f"{value:.2f}" for value in self.frequency[self.support]]}
        caption = (
            f"Picked among the first {self.q} in at least {self.threshold:.0%} of half-samples:"
        )
        return Summary(
            [
                heading("Stability selection", self._data),
                Grid(caption, self.selected, cells) if len(self.support) else f"{caption} none",
                f"Expected false selections: at most {number(self.expected_false, 3)}  "
                f"({rows_note(self._data)})",
            ]
        )

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The most frequent columns against the threshold."""
        from lsq.report.figures.shrinkage import selection_frequencies

        return selection_frequencies(self, ax)

    def __repr__(self) -> str:
        return f"<Stability: {len(self.support)} selected, at most {self.expected_false:.3g} false>"


def stability_selection(
    X: Data,
    y: Data,
    *,
    q: int = 20,
    threshold: float = 0.75,
    seed: int = 0,
    n_pairs: int = 50,
    groups: Data = None,
    l1_ratio: float = 1.0,
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    standardize: bool = True,
    penalty_factor: Data = None,
    covariates: Data = None,
    progress: bool = True,
) -> Stability:
    """Select the columns that are among the lasso's first `q` in most half-samples.

    The rows, or the `groups`, are split in two `n_pairs` times. If the columns with no effect are
    exchangeable, the expected number of them selected is at most q²/((2 `threshold` − 1) p)
    (Meinshausen and Bühlmann 2010; Shah and Samworth 2013).

    >>> import lsq
    >>> lsq.stability_selection("lpsa ~ .", lsq.datasets.prostate(), q=2).selected
    ['lcavol']
    """
    q, n_pairs = whole_number(q, "q"), whole_number(n_pairs, "n_pairs")
    if not 0.5 < real_number(threshold, "threshold") <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, not {threshold}")
    if fraction(l1_ratio, "l1_ratio", closed=True) == 0:
        raise ValueError("l1_ratio=0 is ridge, which selects nothing")
    data = read_model(
        X, y, intercept=intercept, weights=weights, missing=missing, covariates=covariates
    )
    penalty = read_penalty(data, l1_ratio, "rss", standardize, penalty_factor)
    n = data.rows.n_kept
    members, units = (np.arange(n), n) if groups is None else data.group_codes(groups, "groups")
    if units < 4:
        raise ValueError(f"stability selection needs at least 4 rows or groups, not {units}")
    random = np.random.default_rng(seed)
    sides = np.array([random.permutation(units) // (units // 2) for _ in range(n_pairs)], np.int8)
    with Fitting(data, progress):
        columns, rows = split_columns(data, penalty)
        p = len(columns.penalized)
        if q >= p:
            raise ValueError(f"q={q} must be well below the {p} penalised columns")
        counts = np.zeros(data.X.shape[1])
        for problems, solver in _half_samples(columns, rows, sides, members, q):
            lams = (solver.lam_max.max() or 1.0) * _GRID
            for problem, found in zip(problems, solver.solve(lams, 1e-7, q), strict=True):
                counts[columns.penalized[_first_to_enter(found.coefs, problem.spread, q)]] += 1
        return Stability(data, counts / (2 * n_pairs), q, float(threshold), p)


def _half_samples(
    columns: Columns, rows: Sample, sides: AnyArray, members: Ints, q: int
) -> Iterator[tuple[list[Problem], LassoSolver]]:
    """Batches of halves that share passes over X; or, if it is tall, each half's own triangle."""
    n, p = rows.X.shape
    reducer = (
        None if rows.X.imputes or n < 8 * p else lasso_reducer(columns, rows, whole_path=False)
    )
    shared = None if reducer else SharedX(Problem(columns, rows))
    count, size = 2 * len(sides), min(shared.batch_size(q), 32) if shared else 1
    for start in range(0, count, size):
        report("half-samples", start / count)
        halves = np.arange(start, min(start + size, count))
        kept = sides[halves // 2].T[members] == halves % 2
        if reducer:
            half = reducer.reduce(rows.take_rows(kept.nonzero()[0]))
            problems = [Problem(columns, half, half.total_weight / rows.total_weight)]
        else:
            problems = list(weighted_problems(columns, rows, kept))
        yield problems, LassoSolver(problems, shared)


def _first_to_enter(coefs: Any, spread: Floats, count: int) -> Ints:
    """Of the columns that enter between the same two λ, the larger ones entered first."""
    step = np.repeat(np.arange(coefs.shape[0]), np.diff(coefs.indptr))
    entries = coefs.indices[np.lexsort((-np.abs(coefs.data) * spread[coefs.indices], step))]
    return np.asarray(entries[np.sort(np.unique(entries, return_index=True)[1])][:count])
