"""What is known of each variant or sample, as plain columns.

Selecting and matching work on these arrays. A frame is built only when it is asked for, because
that takes longer than a scan of a small cohort.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Data, Ints

VARIANT_COLUMNS = ("chrom", "id", "cm", "pos", "effect_allele", "other_allele")
TEXT_COLUMNS = {"chrom", "id", "effect_allele", "other_allele", "fid", "iid", "father", "mother"}


class Annotations:
    """The standard text columns are object arrays of `str`."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = dict(columns)

    @classmethod
    def of(
        cls, count: int, usual: Mapping[str, Any], given: Data = None, name: str = ""
    ) -> Annotations:
        """From columns or single values, and a user's table that replaces or adds to them."""
        columns: dict[str, Any] = {
            key: np.full(count, values, object if key in TEXT_COLUMNS else None)
            for key, values in usual.items()
        }
        if given is not None:
            given = pd.DataFrame(given)
            if len(given) != count:
                raise ValueError(f"{name} has {len(given)} rows, but calls needs {count}")
            for key, column in given.items():
                if key in TEXT_COLUMNS:
                    # 0 is PLINK's code for an unknown parent, allele or chromosome.
                    text = column.astype(str).to_numpy(object)
                    columns[str(key)] = np.where(column.isna(), "0", text)
                else:
                    columns[str(key)] = column.array.copy()
        return cls(columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> AnyArray:
        return np.asarray(self.columns[name])

    def take(self, positions: Ints) -> Annotations:
        return Annotations({name: values[positions] for name, values in self.columns.items()})

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Shared, so users get a copy of it."""
        return pd.DataFrame(self.columns, copy=False)
