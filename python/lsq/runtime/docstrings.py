"""The descriptions that several docstrings share, and the decorator that puts them in."""

import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_ENTRY = re.compile(r"^(\w+) : .*(?:\n .*)+", re.MULTILINE)
_NAMES = re.compile(r"^( *)\{(\w+(?:, \w+)*)\}$", re.MULTILINE)

MODEL = """
X : matrix, frame, Genotypes or str
    The predictors, with one row per observation, or a formula such as "y ~ x + g". A matrix is an
    array, a list or a SciPy sparse matrix, and a vector is one column. It is never written to.
y : vector or frame
    The response, or the formula's data. Labelled rows are matched to those of X by label.
data : frame, optional
    The formula's data, in place of `y`.
intercept : bool
    Whether the model has a constant, which is never penalised.
weights : vector or str, optional
    A precision for each row, or the name of their column in the formula's data. Rows of weight 0
    are left out.
missing : {"raise", "drop"}, optional
    What becomes of a row with a missing value. By default, formulas and genotypes drop it, and
    arrays raise.
covariates : matrix, frame or list of str, optional
    Further columns, which are not penalised. With a formula, they may be named.
standardize : bool
    Penalise the coefficients of the columns scaled to unit variance. Coefficients are reported
    on the original scale either way.
family : {"gaussian"}, optional
    Needed only with genotypes, for a trait with exactly the values 0, 1 and 2. It says that the
    trait is a quantity, and not PLINK's coding of unknown status, controls and cases.
progress : bool
    Show a bar, on a terminal or in a notebook, once the work passes two seconds.
"""


def documented(*tables: str) -> Callable[[T], T]:
    """Replace each line `{a, b}` of a docstring by the entries for a and b in `tables`.

    A table is the text of a NumPy-style section, and a later one overrules an earlier one. The
    function or class itself is returned, so its signature and its speed stay as they are.
    """
    entries = {found[1]: found[0] for table in tables for found in _ENTRY.finditer(table)}

    def expand(line: re.Match[str]) -> str:
        return textwrap.indent("\n".join(entries[name] for name in line[2].split(", ")), line[1])

    def decorate(target: T) -> T:
        if target.__doc__:  # `python -OO` strips it
            target.__doc__ = _NAMES.sub(expand, target.__doc__)
        return target

    return decorate
