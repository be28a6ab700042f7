"""Least squares on rows that arrive in chunks."""

from __future__ import annotations

import os
import threading

from lsq._types import Data, Missing
from lsq.inputs.streaming.reduced_rows import ReducedRows, merge, read_chunk, reduce_chunk

_merging = threading.Lock()


def _renew_lock() -> None:
    """A forked child lacks the thread that may hold the lock. A merge is whole or absent."""
    global _merging
    _merging = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


class Accumulator:
    """Folds chunks of rows into the triangular factor of [1 X y], in O(p²) memory.

    Pass it in place of `(X, y)` to `ols`, ridge or the lasso. For cross-validation, pass a list
    with one accumulator per fold.

    Examples
    --------
    >>> import lsq
    >>> rows = Accumulator().add([1, 2], [3, 5]).add([3, 4], [7, 9])
    >>> lsq.ols(rows).params.round(9)
    array([1., 2.])
    """

    def __init__(self) -> None:
        self._rows = ReducedRows()

    @property
    def n_obs(self) -> int:
        """The number of rows that were taken in and kept."""
        return 0 if self._rows.factor is None else self._rows.factor.n_rows

    def add(
        self, X: Data, y: Data, *, weights: Data = None, missing: Missing = None
    ) -> Accumulator:
        """Take in a chunk, matching its columns by name. A refused chunk changes nothing.

        Parameters
        ----------
        X : matrix or frame
            The chunk's predictors. A formula or `Genotypes` is refused.
        y : vector
            The chunk's response.
        weights : vector, optional
            A precision for each row. Rows of weight 0 are left out.
        missing : {"raise", "drop"}, optional
            What becomes of a row with a missing value. The default is to raise.

        Returns
        -------
        Accumulator
            This one, so that calls can be chained.
        """
        if isinstance(X, Accumulator) or hasattr(type(X), "__dask_graph__"):
            raise TypeError("a chunk must be an array or a frame; to join accumulators, use merge")
        return self._take(reduce_chunk(read_chunk(X, y, weights, missing)))

    def merge(self, other: Accumulator) -> Accumulator:
        """Take in the rows of another accumulator, which is left as it is.

        Parameters
        ----------
        other : Accumulator
            One with the same columns.

        Returns
        -------
        Accumulator
            This one.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}")
        return self._take(other._rows)

    def _take(self, more: ReducedRows) -> Accumulator:
        with _merging:
            self._rows = merge([self._rows, more])
        return self

    def __repr__(self) -> str:
        return f"<Accumulator: {self.n_obs} rows>"
