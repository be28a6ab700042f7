"""Reading a table of tests: a scan's, perhaps edited, or any with a column `p`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lsq._types import Data, Floats
from lsq.inputs.frames import is_frame
from lsq.runtime.errors import InputError

# Below this a float64 loses digits, and then becomes 0.
SMALLEST_P = float(np.finfo(float).tiny)


def read_hits(hits: Data, needed: tuple[str, ...] = ()) -> tuple[pd.DataFrame, Floats]:
    """The table of one trait, and its −log₁₀ p.

    That comes from `p`. The column `neg_log10_p` serves where `p` is absent or has underflowed.
    """
    if not (is_frame(hits) or isinstance(hits, Mapping)):
        raise TypeError(f"hits must be a table, as from lsq.scan, not {type(hits).__name__}")
    if not isinstance(hits, pd.DataFrame):
        names = hits if isinstance(hits, Mapping) else hits.columns
        hits = pd.DataFrame({name: np.asarray(hits[name]) for name in names})
    for name in needed if "neg_log10_p" in hits else (*needed, "p"):
        if name not in hits:
            raise InputError(f"hits has no column {name!r}; rename the one that holds it")
    if "trait" in hits and hits["trait"].nunique() > 1:
        raise InputError("hits has several traits; choose one, as in hits[hits.trait == name]")
    if "p" not in hits:
        return hits, hits["neg_log10_p"].to_numpy(float, na_value=np.nan)
    p = hits["p"].to_numpy(float, na_value=np.nan)
    if (invalid := (p < 0) | (p > 1)).any():
        row = np.argmax(invalid)
        raise InputError(f"hits has p = {p[row]} in row {row}, but a p-value is from 0 to 1")
    strength = -np.log10(np.maximum(p, SMALLEST_P))
    if "neg_log10_p" in hits:
        stored = hits["neg_log10_p"].to_numpy(float, na_value=np.nan)
        strength = np.where((p < SMALLEST_P) & (strength < stored), stored, strength)
    return hits, strength
