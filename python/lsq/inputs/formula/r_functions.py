"""More of R's vocabulary: natural splines, and functions that make and recode factors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import PolyContrasts
from scipy.interpolate import BSpline

from lsq import _core
from lsq._types import Floats
from lsq.inputs.formula import functions
from lsq.inputs.formula.functions import State, factor, moved_inside, require_basis, transform
from lsq.inputs.formula.operators import elementwise, floats, labels, logical, plain, text
from lsq.inputs.formula.variables import Factor


def _natural_basis(
    x: Floats, df: Any, knots: Any, intercept: bool, bounds: Any, *, _state: State
) -> pd.DataFrame:
    """Cubic B-splines, combined so that the curve is straight beyond the boundary knots."""
    if not _state:
        low, high = (x.min(), x.max()) if bounds is None else np.sort(floats(bounds))
        if knots is None:
            shares = np.linspace(0, 1, (df or 1 + intercept) + 1 - intercept)[1:-1]
            knots = moved_inside(np.quantile(x[(x >= low) & (x <= high)], shares), low, high)
        inner = np.sort(floats(knots), axis=None)
        if not (low < high and (inner > low).all() and (inner < high).all()):
            raise ValueError("the knots must lie inside the range of the data")
        _state["knots"] = np.concatenate([[low] * 4, inner, [high] * 4])
    knots = _state["knots"]
    splines = BSpline(knots, np.eye(len(knots) - 4)[:, 0 if intercept else 1 :], 3)
    curvature = splines(knots[[0, -1]], nu=2)
    without_curvature = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    basis = BSpline(knots, splines.c @ without_curvature, 3)
    nearest = np.clip(x, knots[0], knots[-1])
    values = basis(nearest) + (x - nearest)[:, None] * basis(nearest, nu=1)
    return pd.DataFrame(values, columns=range(1, values.shape[1] + 1))


def _ns(
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: State,
) -> Any:
    if df is not None and knots is not None:
        raise TypeError("give df or knots, not both")
    require_basis(x, (1 + np.size(knots) if df is None else df - intercept), "df")
    return transform(_natural_basis, x, df, knots, intercept, Boundary_knots, _state=_state)


def _poly(x: Any, *more: Any, _state: State, **options: Any) -> Any:
    """With several vectors, the products of their polynomials up to the total degree."""
    if not (more and isinstance(more[0], pd.Series)):
        return functions.poly(x, *more, **options, _state=_state)
    if not all(isinstance(vector, pd.Series) for vector in more):
        raise TypeError("with several variables, write degree=")
    vectors = [x, *more]
    degree = options.get("degree", 1)
    require_basis(x, (degree + 1) ** len(vectors), "(degree + 1) ^ variables")
    bases = []
    for k, vector in enumerate(vectors):
        basis = functions.poly(vector, **options, _state=_state.setdefault(str(k), {}))
        bases.append(np.column_stack([np.ones(len(x)), basis]))
    powers = [
        p[::-1] for p in product(range(degree + 1), repeat=len(bases)) if 0 < sum(p) <= degree
    ]
    return pd.DataFrame(
        {
            ".".join(map(str, p)): np.prod([b[:, j] for b, j in zip(bases, p, strict=True)], axis=0)
            for p in powers
        }
    )


def _cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    *,
    _state: State,
) -> Any:
    values = floats(x)
    if not _state:
        _state["breaks"] = np.sort(floats(breaks), axis=None)
        if np.size(breaks) == 1:
            count = _state["breaks"][0]
            if count < 2 or count > len(values) or count != int(count):
                raise ValueError("the number of intervals must be from 2 to the number of rows")
            low, high = np.nanmin(values), np.nanmax(values)
            _state["breaks"] = np.linspace(low, high, int(count) + 1)
            _state["breaks"][[0, -1]] += np.array([-1, 1]) * (high - low) / 1000  # as R does
    edges = _state["breaks"]
    if not (np.diff(edges) > 0).all():
        raise ValueError("the breaks must be distinct numbers")
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1)
    if labels is None:
        labels = _interval_names(edges, right, include_lowest, dig_lab)
    if len(labels) != len(edges) - 1:
        raise ValueError(f"labels needs {len(edges) - 1} entries, one for each interval")
    return Factor(pd.Categorical.from_codes(codes, pd.Index(labels)))


def _interval_names(edges: Floats, right: bool, closed: bool, digits: int) -> list[str]:
    """With the fewest digits, from `digits` up, that tell the edges apart."""
    written = ([f"{edge:.{d}g}".replace("inf", "Inf") for edge in edges] for d in range(digits, 18))
    ends = next(ends for ends in written if len(set(ends)) == len(ends))
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def _relevel(x: Any, ref: Any, *, _state: State) -> Factor:
    """`ref` is a level as text, or a position counted from 1."""
    values = factor(x).values
    names = [text(level) for level in values.categories]
    if not _state:
        if ref not in (names if isinstance(ref, str) else range(1, len(names) + 1)):
            raise ValueError(f"ref={ref!r} is neither a level, in quotes, nor a position")
        _state["first"] = ref if isinstance(ref, str) else names[ref - 1]
    order = np.argsort([name != _state["first"] for name in names], kind="stable")
    return Factor(values.reorder_categories(values.categories[order]))


def _interaction(*vectors: Any, sep: str = ".", drop: bool = False) -> Factor:
    """The first factor varies fastest. Unused levels get no column, whatever `drop` is."""
    parts = [factor(vector).values for vector in vectors]
    codes = np.column_stack([part.codes for part in parts])
    complete = (codes >= 0).all(axis=1)
    seen, inverse = np.unique(codes[complete, ::-1], axis=0, return_inverse=True)
    names = [
        sep.join(text(part.categories[code]) for part, code in zip(parts, row, strict=True))
        for row in seen[:, ::-1]
    ]
    combined = np.full(len(codes), -1)
    combined[complete] = inverse.ravel()
    return Factor(pd.Categorical.from_codes(combined, pd.Index(names)))


def _ordered(x: Any, levels: Any = None) -> Factor:
    return Factor(factor(x, levels).values.as_ordered(), PolyContrasts)


def _parallel(keep: np.ufunc, skip: np.ufunc, *vectors: Any, na_rm: bool = False) -> Any:
    return reduce(partial(elementwise, skip if na_rm else keep), vectors)


def _is_in(x: Any, table: Any, *, _state: State) -> Any:
    """Never missing. Numbers and text are compared as text."""
    table = _state.setdefault("table", pd.Series(labels(table)).drop_duplicates())
    values = pd.Series(labels(x))
    if "O" in (values.dtype.kind, table.dtype.kind):
        found = text(values).isin(text(table).dropna()) | (values.isna() & table.hasnans)
    else:
        found = pd.Series(floats(values)).isin(floats(table))
    return found if np.ndim(plain(x)) else bool(found[0])


def _concatenate(*items: Any) -> list[Any]:
    if any(isinstance(item, Factor) for item in items):
        raise TypeError("c() lists values; for a factor, write C()")
    return [value for item in items for value in (item if np.ndim(item) else [item])]


def _sequence(start: Any, stop: Any) -> list[Any]:
    if np.ndim(start) or np.ndim(stop):
        raise TypeError(
            "within a call, a:b counts from one number to another; use * or interaction()"
        )
    _core.require_memory(40.0 * abs(stop - start))
    step = 1 if stop >= start else -1
    return [start + step * k for k in range(int(abs(stop - start)) + 1)]


R_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ns": _ns,
    "poly": _poly,
    "cut": _cut,
    "relevel": _relevel,
    "interaction": _interaction,
    "ordered": _ordered,
    "as.factor": lambda x: factor(x),
    "pmin": partial(_parallel, np.minimum, np.fmin),
    "pmax": partial(_parallel, np.maximum, np.fmax),
    "is.na": lambda x: logical(floats(pd.isna(plain(x)))),
    "c": _concatenate,
    ":": _sequence,
    "%in%": _is_in,
    "%%": partial(elementwise, np.mod),
    "%/%": partial(elementwise, np.floor_divide),
}

# The caller's own names hide these.
R_CONSTANTS: dict[str, Any] = {"pi": np.pi, "Inf": np.inf, "T": True, "F": False}
