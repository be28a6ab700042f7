"""Names that stay text when a spreadsheet opens their table."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray

# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[-+=@]"


def escaped(names: pd.Series[Any]) -> pd.Series[Any]:
    """As text, with an apostrophe before each name that could be run."""
    text = names.astype("string").replace({"": pd.NA})
    return text.mask(text.str.match(_FORMULA).fillna(False), "'" + text)


def unescaped(text: AnyArray) -> AnyArray:
    """Undoes `escaped`, in place."""
    for row in np.flatnonzero(text.astype("U1") == "'"):
        if re.match(_FORMULA, text[row]):
            text[row] = text[row][1:]
    return text
