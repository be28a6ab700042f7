"""Type aliases shared across the package."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Always float64. NumPy's own annotations lose the width in most operations.
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
AnyArray: TypeAlias = NDArray[Any]

# Whatever a user passes as data: an array, list, frame, Series, sparse matrix or formula.
Data: TypeAlias = Any
Missing: TypeAlias = Literal["raise", "drop"] | None

EPSILON = 2.0**-52
