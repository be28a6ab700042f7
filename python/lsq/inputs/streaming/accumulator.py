"""Least squares on rows that arrive in chunks."""

from __future__ import annotations

import threading
from typing import NamedTuple

from lsq._types import Data, Missing
from lsq.inputs.digest import Digest
from lsq.inputs.model_data import Fitting, ModelData
from lsq.inputs.read import read_model
from lsq.inputs.schema import MatrixSchema, Streamed
from lsq.inputs.side_arrays import NoRowsLeft

_merging = threading.Lock()


class Tally(NamedTuple):
    """A digest, if any row was kept, and the rows of chunks that had none to keep."""

    digest: Digest | None = None
    n_dropped: int = 0
    n_weightless: int = 0

    def merge(self, *others: Tally) -> Tally:
        parts = (self, *others)
        digests = [part.digest for part in parts if part.digest is not None]
        digest = digests[0].merge(*digests[1:]) if len(digests) > 1 else next(iter(digests), None)
        return Tally(digest, sum(p.n_dropped for p in parts), sum(p.n_weightless for p in parts))


def read_chunk(X: Data, y: Data, weights: Data, missing: Missing) -> ModelData | Tally:
    """The checked rows of a chunk, or their count if none is left."""
    if isinstance(X, str):
        raise TypeError("a formula needs all rows at once to code its terms; pass X and y")
    try:
        data = read_model(X, y, weights=weights, missing=missing)
    except NoRowsLeft as empty:
        return Tally(None, empty.rows.n_dropped, empty.rows.n_weightless)
    if data.X.imputes or data.digest is not None:
        raise TypeError("a chunk must be an array or a frame; to join accumulators, use merge")
    return data


def tally(data: ModelData | Tally) -> Tally:
    if isinstance(data, Tally):
        return data
    assert isinstance(data.schema, MatrixSchema)
    with Fitting(data, progress=False):
        return Tally(Digest.of(data, data.schema.given_names))


class Accumulator(Streamed):
    """Folds chunks of rows into the triangular factor of [1 X y], in O(p²) memory.

    Pass it in place of `(X, y)` to `ols`, ridge or the lasso. For cross-validation, pass a list
    with one accumulator per fold.

    >>> import lsq
    >>> rows = Accumulator().add([1, 2], [3, 5]).add([3, 4], [7, 9])
    >>> lsq.ols(rows).params.round(9)
    array([1., 2.])
    """

    def __init__(self) -> None:
        self._tally = Tally()

    @property
    def n_obs(self) -> int:
        """The number of rows that were taken in and kept."""
        return 0 if self._tally.digest is None else self._tally.digest.n_rows

    def add(
        self, X: Data, y: Data, *, weights: Data = None, missing: Missing = None
    ) -> Accumulator:
        """Take in a chunk, matching its columns by name. A refused chunk changes nothing."""
        return self._take(tally(read_chunk(X, y, weights, missing)))

    def merge(self, other: Accumulator) -> Accumulator:
        """Take in the rows of another accumulator, which is left as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}")
        return self._take(other._tally)

    def _take(self, more: Tally) -> Accumulator:
        with _merging:
            self._tally = self._tally.merge(more)
        return self

    def __repr__(self) -> str:
        return f"<Accumulator: {self.n_obs} rows>"
