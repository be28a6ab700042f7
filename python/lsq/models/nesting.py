"""Whether two fits can be compared: the same rows, and one span within the other."""

from __future__ import annotations

import numpy as np

from lsq.inputs.model_data import ModelData
from lsq.results.linear.fit import OLSFit
from lsq.runtime.errors import InputError

# A vector lies in a span if this share of it, beside its own rounding, is left outside.
_OUTSIDE = 1e-7


def require_same_rows(first: ModelData, second: ModelData) -> None:
    """Both must fit the same response, with the same weights, on the same rows."""
    if first.rows.n_kept != second.rows.n_kept:
        raise InputError(
            f"the models use different rows ({first.rows.n_kept} and {second.rows.n_kept}); "
            "drop the rows with missing values before fitting either"
        )
    same_input = first.rows.count == second.rows.count
    if same_input and not np.array_equal(first.rows.positions(), second.rows.positions()):
        raise InputError("the models use different rows; drop missing values before fitting either")
    if not np.array_equal(first.y, second.y):
        raise InputError("the models have different responses, or use different rows")
    ones = np.ones(len(first.y))
    if not np.array_equal(first.weighted(ones), second.weighted(ones)):
        raise InputError("the models have different weights")


def is_nested(small: OLSFit, large: OLSFit) -> bool:
    """Whether a random vector of the small model's span, and its offset, lie in the large one's."""
    inner, outer = small._data.in_memory(), large._data.in_memory()
    member, rounding = small._in_span(np.random.default_rng(0).standard_normal(small.rank))
    vectors = [member]
    if inner.offset is not None or outer.offset is not None:
        offsets = [0 * data.y if data.offset is None else data.offset for data in (inner, outer)]
        vectors.append(offsets[0] - offsets[1])
    outside = outer.weighted(np.column_stack(vectors))
    sizes = np.abs(outside).max(axis=0)
    for _ in range(2):  # the second pass removes the rounding of the first
        outside = outside - large._projected(outside)
    return bool((np.abs(outside).max(axis=0) <= (_OUTSIDE + rounding) * sizes).all())
