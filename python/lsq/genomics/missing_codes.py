"""Refusing matrices of calls in which a number may or may not stand for a missing call."""

from __future__ import annotations

import numpy as np

from lsq._types import AnyArray, Data
from lsq.matrix.sparse import is_sparse
from lsq.matrix.storage import DenseStorage, Storage
from lsq.runtime.errors import InputError

# What readers of genotypes and hand-made tables write for a missing call. 255 is −1 in a byte.
_CODES = (-999, -128, -127, -99, -9, -1, 9, 255)


def _stored_values(given: Data, X: Storage) -> AnyArray:
    if is_sparse(given):
        return np.asarray(given.data if given.format in ("csr", "csc") else given.tocsr().data)
    return X.array if isinstance(X, DenseStorage) else X.to_array()


def _outside_dosages(values: AnyArray) -> AnyArray:
    return np.unique(values[(values < 0) | (values > 2)])


def refuse_centred_coding(given: Data, X: Storage) -> None:
    """For calls that have no 2, where −1 may be a homozygote."""
    if (_stored_values(given, X) == -1).any():
        raise InputError(
            "calls has −1 but no 2. If it is coded −1/0/1, pass calls + 1; if −1 is a missing "
            "call, replace it by NaN"
        )


class CodeSearch:
    """Refuses a matrix whose every value is a dosage, but for one usual code of a missing call.

    While it is `pending`, the scan watches the values that it reads, and calls `run` only if some
    are no dosages. That spares a dense matrix a pass. `given` is None for `Genotypes`.
    """

    def __init__(self, given: Data, X: Storage) -> None:
        self._values = np.zeros(0) if given is None else _stored_values(given, X)
        corner = self._values[(slice(64),) * self._values.ndim]  # shows other kinds of data
        self.pending = bool(corner.size and np.isin(_outside_dosages(corner), _CODES).all())
        if self.pending and not isinstance(X, DenseStorage):
            self.run()

    def run(self) -> None:
        self.pending = False
        lowest, highest = np.fmin.reduce(self._values, None), np.fmax.reduce(self._values, None)
        code = lowest if lowest < 0 else highest
        centred = code == -1 and highest < 2  # −1/0/1 gives the same tests as 0/1/2
        if code in _CODES and not centred and len(_outside_dosages(self._values)) == 1:
            raise InputError(
                f"G has values from 0 to 2 and also {code:g}, which looks like a code for a "
                f"missing call; pass np.where(G == {code:g}, np.nan, G), or if it is a true "
                "value, centre G"
            )
