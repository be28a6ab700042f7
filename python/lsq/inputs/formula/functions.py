"""The functions of the formula language.

A row's value depends on that row alone, and on what the function keeps in `_state` during the fit.
The exceptions are the summaries, which give one number.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts
from formulaic.transforms.hashed import md5_to_int

from lsq import _core
from lsq._types import Floats
from lsq.inputs.formula.operators import OPERATORS, elementwise, floats, ifelse, labels, plain, text
from lsq.inputs.formula.variables import Factor
from lsq.inputs.levels import categorical

State = dict[str, Any]

# Far more than a smooth curve needs, and a dense basis this wide takes 40 MB per 1,000 rows.
WIDEST_BASIS = 5_000


def require_basis(x: Any, columns: Any, argument: str) -> None:
    """Refuses a dense basis before it is built. Building one takes about four times its size."""
    if np.ndim(columns) or columns != int(columns) or not 1 <= columns <= WIDEST_BASIS:
        raise ValueError(f"{argument} must be one whole number from 1 to {WIDEST_BASIS:,}")
    _core.require_memory(4 * 8.0 * len(plain(x)) * columns)


def as_columns(result: Any) -> Any:
    """What one of formulaic's transforms returns, as a vector or a frame with its column names."""
    names = getattr(getattr(result, "__formulaic_metadata__", None), "column_names", None)
    result = getattr(result, "__wrapped__", result)
    if isinstance(result, dict):
        return pd.DataFrame({k: v for k, v in result.items() if not str(k).startswith("__")})
    return pd.DataFrame(result, columns=names) if np.ndim(result) == 2 else result


def transform(
    function: Callable[..., Any], x: Any, *options: Any, _state: State, **named: Any
) -> Any:
    """`function` on the finite rows of x. The other rows stay missing or infinite."""
    values = floats(x)
    given = [*options, *named.values()]
    if any(isinstance(option, pd.Series) and len(option) == len(values) for option in given):
        raise TypeError("only the first argument can be a column")
    size = np.abs(values) if values.ndim == 1 else np.abs(values).max(axis=1)
    finite = np.isfinite(size)
    result = as_columns(function(values[finite], *options, _state=_state, **named))
    if finite.all():
        return result
    full = np.empty((len(values), *result.shape[1:]))
    full.T[...] = size
    full[finite] = result
    return full if full.ndim == 1 else pd.DataFrame(full, columns=result.columns)


def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: State) -> Any:
    require_basis(x, degree, "degree")
    if not (raw or _state) and degree >= pd.Series(floats(x)).nunique():
        raise ValueError("degree must be less than the number of distinct values")
    return transform(TRANSFORMS["poly"], x, int(degree), raw, _state=_state)


def _spline(
    name: str, x: Any, df: Any = None, knots: Any = None, *more: Any, _state: State, **named: Any
) -> Any:
    if df is not None:
        require_basis(x, df, "df")
    if knots is not None:
        knots = np.sort(floats(knots), axis=None).tolist()
        require_basis(x, len(knots) + 1, "the number of knots")
    return transform(TRANSFORMS[name], x, df, knots, *more, _state=_state, **named)


def moved_inside(knots: Floats, low: float, high: float) -> Floats:
    """As in R, a quantile that ties put on a bound moves an eighth of the way to the next knot."""
    knots = knots.copy()
    for bound in (low, high):
        if (tied := knots == bound).any():
            if tied.all():
                raise ValueError("ties put every knot on one bound; give knots instead of df")
            nearest = min(knots[~tied], key=lambda knot: abs(knot - bound))
            knots[tied] += (nearest - bound) / 8
    return knots


def _bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: int = 3,
    *more: Any,
    _state: State,
    **named: Any,
) -> Any:
    require_basis(x, degree + 1, "degree + 1")
    build = partial(_spline, "bs", x, df, knots, degree, *more, _state=_state, **named)
    basis = build()
    learnt = np.array(_state["knots"])
    inner = slice(degree + 1, -degree - 1)
    low, high = learnt[[0, -1]]
    if df is not None and np.isin(learnt[inner], [low, high]).any():
        _state["knots"][inner] = moved_inside(learnt[inner], low, high).tolist()
        return build()
    # With a knot on the upper bound, formulaic's basis is zero there.
    if ((learnt[inner] < low) | (learnt[inner] >= high)).any():
        raise ValueError("the knots must lie between the bounds, which are the range of the data")
    return basis


def _coded_factor(x: Any, contrasts: Any = None, *, levels: Any = None) -> Factor:
    """C(): values as categories, with a coding and an order of levels."""
    values = categorical(plain(x))
    if levels is not None:
        levels = list(levels)
        if values.categories.dtype.kind in "iuf" and all(isinstance(v, str) for v in levels):
            values = values.rename_categories(text)
        unlisted = values.remove_unused_categories().categories.difference(levels, sort=False)
        if len(unlisted):
            raise ValueError(f"the level {unlisted.tolist()[0]!r} is not among levels={levels}")
        values = values.set_categories(levels)
    if contrasts is None and isinstance(x, Factor):
        contrasts = x.contrasts
    return Factor(values, contrasts)


def factor(x: Any, levels: Any = None, *, contrasts: Any = None) -> Factor:
    """The second argument lists the levels, as in R, unless it is a coding."""
    if isinstance(levels, Contrasts | type) and contrasts is None:
        return _coded_factor(x, levels)
    return _coded_factor(x, contrasts, levels=levels)


def _hashed(x: Any, levels: int, *, _state: State) -> Factor:
    """formulaic's feature hashing: the MD5 of each value as text, modulo `levels`."""
    _core.require_memory(200.0 * levels)  # each column has a name
    codes, seen = pd.factorize(labels(x))
    # 1 and 1.0 hash differently, so new numbers are written as the fit's were.
    if _state.setdefault("floats", seen.dtype.kind == "f"):
        names = [str(float(value)) for value in seen]
    else:
        names = [text(value) if isinstance(value, float) else str(value) for value in seen]
    buckets = np.array([md5_to_int(name) % levels for name in names] + [-1])
    return Factor(pd.Categorical.from_codes(buckets[codes], pd.RangeIndex(levels)), None, True)


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return elementwise(np.log, x)
    return elementwise(lambda a, b: np.log(a) / np.log(b), x, base)


def _summary(method: str, x: Any, *, na_rm: bool = True) -> Any:
    if np.ndim(plain(x)) != 1:
        raise TypeError("it takes one vector")
    return getattr(pd.Series(floats(x)), method)(skipna=na_rm)


def _cbind(*columns: Any, **named: Any) -> Any:
    renamed = [plain(column).rename(name) for name, column in named.items()]
    return pd.concat([*map(plain, columns), *renamed], axis=1)


_UFUNCS = ["abs", "sign", "floor", "sqrt", "sin", "cos", "tan", "exp", "exp2", "expm1"]
_LOGARITHMS = ["log2", "log10", "log1p"]
_SUMMARIES = ["mean", "median", "var", "min", "max", "sum"]

BASIC_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **{name: partial(elementwise, getattr(np, name)) for name in _UFUNCS + _LOGARITHMS},
    **{name: partial(_summary, name) for name in _SUMMARIES},
    **{name: partial(transform, TRANSFORMS[name]) for name in ("center", "scale", "standardize")},
    **{name: partial(_spline, name) for name in ("cr", "cs", "cc")},
    "sd": partial(_summary, "std"),
    "log": _log,
    "exp10": lambda x: elementwise(np.power, 10, x),
    "round": lambda x, digits=0: elementwise(partial(np.round, decimals=digits), x),
    "I": lambda x: x,
    "offset": lambda x: x,
    "{}": lambda *pairs: dict(pairs),
    "ifelse": ifelse,
    "cbind": _cbind,
    "poly": poly,
    "bs": _bs,
    "C": _coded_factor,
    "factor": factor,
    "hashed": _hashed,
}

# Names that the caller's own do not hide.
RESERVED: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    "contr": TRANSFORMS["contr"],
    "np": np,
    "TRUE": True,
    "FALSE": False,
    "NA": np.nan,
}
