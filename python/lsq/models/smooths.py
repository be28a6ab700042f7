"""`spline` and `gam`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from lsq._types import EPSILON, Data, Floats, Missing
from lsq.inputs.checks import flag, one_of, second_argument, whole_number
from lsq.inputs.formula import syntax
from lsq.inputs.formula.model_frame import FormulaSchema, vector
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.model_data import Fitting, ModelData, missing_rows
from lsq.inputs.read import read_model
from lsq.inputs.schema import Predictors, Schema
from lsq.linalg.bsplines import SplineBasis, padded_range
from lsq.linalg.mixed_form import MixedForm
from lsq.matrix.arrays import numeric_array
from lsq.matrix.sparse import SparseStorage
from lsq.matrix.storage import Storage
from lsq.models.quadratic import quadratic_problem, require_square_matrices, solve_at
from lsq.results.quadratic.smooth_fit import GamFit, Smooth, SplineFit
from lsq.solvers.quadratic import QuadraticProblem


def _joined(
    linear: Storage | None, bases: list[SplineBasis], values: list[Floats]
) -> SparseStorage:
    """The linear columns, then each basis without its first function, which the intercept spans."""
    blocks = [(basis.matrix(z).tocsc(), 1) for basis, z in zip(bases, values, strict=True)]
    precision = np.full(sum(basis.size - 1 for basis in bases), EPSILON)
    if linear is not None and linear.shape[1]:
        own = (
            linear.matrix
            if isinstance(linear, SparseStorage)
            else sparse.csc_array(linear.to_array())
        )
        blocks.insert(0, (own, 0))
        precision = np.append(np.broadcast_to(linear.precision, linear.shape[1]), precision)
    # Columns lie one after another, so leaving out and joining them is a matter of slices.
    entries = np.concatenate([m.data[m.indptr[first] :] for m, first in blocks])
    rows = np.concatenate([m.indices[m.indptr[first] :] for m, first in blocks])
    starts = np.concatenate([[0], *(np.diff(m.indptr[first:]) for m, first in blocks)]).cumsum()
    shape = len(values[0]), len(precision)
    return SparseStorage(sparse.csc_array((entries, rows, starts), shape), precision)


@dataclass
class _SplineSchema(Schema):
    source: Schema
    basis: SplineBasis
    labels: list[str]

    def names(self) -> list[str]:
        return list(self.labels)

    def read(self, new: Data, name: str) -> Predictors:
        X, rows, offset = self.source.read(new, name)
        gaps = missing_rows(X, self.source, rows, name, drop=True)
        if gaps.any():
            rows.kept = rows.positions()[~gaps]
        return Predictors(_joined(None, [self.basis], [X.to_array()[~gaps, 0]]), rows, offset)


@dataclass
class _GamSchema(Schema):
    linear: FormulaSchema
    variables: list[str]
    bases: list[SplineBasis]

    def names(self) -> list[str]:
        pairs = zip(self.variables, self.bases, strict=True)
        return self.linear.names() + [
            f"s({v}).{j}" for v, basis in pairs for j in range(1, basis.size)
        ]

    def read(self, new: Data, name: str) -> Predictors:
        values, rows = self.linear.evaluate(new, name, self.variables)
        X, _, offset = self.linear.predictors(values, rows)
        smoothed = [vector(values, v) if rows.n_kept else np.zeros(0) for v in self.variables]
        return Predictors(_joined(X, self.bases, smoothed), rows, offset)


def _additive_problem(
    data: ModelData,
    variables: list[str],
    bases: list[SplineBasis],
    values: list[Floats],
    roots: list[Floats],
) -> tuple[QuadraticProblem, Floats, list[Smooth]]:
    """The problem, the map to parameters in which each smooth has mean zero, and the smooths."""
    assert isinstance(data.X, SparseStorage)
    count = data.n_columns + 1
    means = np.append(1.0, data.X.matrix.sum(axis=0) / data.X.shape[0])
    start = count - sum(basis.size - 1 for basis in bases)
    report_as = np.eye(count)
    free = [np.eye(count)[:, 1 - data.intercept : start]]
    report_as[0, start:] = means[start:]
    blocks: list[Floats] = []
    smooths = []
    for variable, basis, z, root in zip(variables, bases, values, roots, strict=True):
        columns = slice(start, start + basis.size - 1)
        form = MixedForm.of_root(root[:, 1:])
        embed = np.eye(count)[:, columns]
        embed[0] = -means[columns]
        positions = sum(part.shape[1] for part in free) + np.arange(form.free.shape[1])
        smooths.append(
            Smooth(f"s({variable})", variable, basis, z, columns, means[columns], positions)
        )
        free.append(embed @ form.free)
        blocks.append(embed @ form.shrunk)
        start = columns.stop
    return (
        quadratic_problem(data, np.hstack(free), blocks),
        report_as[1 - data.intercept :],
        smooths,
    )


def _spline_basis(z: Floats, knots: Data, degree: int, name: str) -> SplineBasis:
    if np.ndim(knots) == 0:
        return SplineBasis.even(z, whole_number(knots, "knots", 0) + degree + 1, degree, name)
    inner = np.sort(numeric_array(knots, "knots").ravel().astype(np.float64))
    low, high = padded_range(z, name)
    if not (np.diff([low, *inner, high]) > 0).all():
        raise ValueError(
            f"knots must be distinct and lie within the range of {name}, {z.min():g} to {z.max():g}"
        )
    return SplineBasis(np.array([low, *inner, high]), degree)


def spline(
    z: Data,
    y: Data = None,
    *,
    data: Data = None,
    basis: str = "bspline",
    degree: int = 3,
    knots: Data = 20,
    lam: Any = "reml",
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> SplineFit:
    """A penalised spline in one variable: minimise Σ wᵢ (yᵢ − f(zᵢ))² + λ‖Dβ‖², with f = Σ βⱼBⱼ.

    "bspline" penalises second differences of B-spline coefficients, so λ → ∞ gives a line.
    "truncated" reports the coefficients of 1, z, …, z^degree and (z − κ)₊^degree and penalises the
    squares of the last, so λ → ∞ gives a polynomial. `knots` is a count of evenly spaced interior
    knots, or their positions. `lam` is a number, "reml" or "gcv". Beyond the data the curve is
    linear.

    >>> z, y = range(10), [abs(v - 4) for v in range(10)]
    >>> spline(z, y, basis="truncated", degree=1, knots=[4], lam=0).params.round(9)
    array([ 4., -1.,  2.])
    """
    y = second_argument(z, y, data)
    one_of(basis, "basis", ("bspline", "truncated"))
    checked = read_model(z, y, weights=weights, missing=missing)
    if checked.X.shape[1] != 1 or not checked.intercept:
        raise ValueError("a spline takes one predictor and an intercept; for more, use lsq.gam")
    missing_rows(checked.X, checked.schema, checked.rows, "z", drop=False)
    values = checked.X.to_array()[:, 0]
    name = checked.schema.names()[0]
    name = "z" if name == "x0" else name
    functions = _spline_basis(values, knots, whole_number(degree, "degree", 0), name)
    if functions.size < 2:
        raise ValueError("a spline of degree 0 needs at least one knot")
    require_square_matrices(functions.size)
    labels = [f"s({name}).{j}" for j in range(1, functions.size)]
    root = functions.differences()
    if basis == "truncated":
        root = functions.jumps()
        power = functions.degree
        labels = [name if k == 1 else f"{name}^{k}" for k in range(1, power + 1)]
        labels += [f"({name} - {knot:.6g})+^{power}" for knot in functions.breaks[1:-1]]
    schema = _SplineSchema(checked.schema, functions, labels)
    checked = replace(checked, X=_joined(None, [functions], [values]), schema=schema)
    with Fitting(checked, progress):
        problem, report_as, smooths = _additive_problem(
            checked, [name], [functions], [values], [root]
        )
        if basis == "truncated":
            report_as = np.vstack([functions.powers(), root])
            report_as[:, 0] = np.eye(functions.size)[0]  # the functions sum to the constant 1
        return SplineFit(
            checked, problem, solve_at(problem, lam, ("reml", "gcv")), report_as, smooths
        )


def _smooth_term(part: str) -> tuple[str, int] | None:
    """The variable and the basis size of `s(x)` or `s(x, k=20)`."""
    if not re.match(r"s\s*\(", part) or next(syntax.top_level(part, ")")) < len(part) - 1:
        if re.search(r"(?<![\w.`])s\s*\(", part):
            raise ValueError(f"a smooth must be a term of its own, unlike {part!r}")
        return None
    variable, *options = syntax.split(part[part.index("(") + 1 : -1], ",")
    size = 10
    for option in options:
        if found := re.fullmatch(r"k\s*=\s*(\d+)", option):
            size = whole_number(int(found[1]), f"k in {part}", 3)
        elif not re.fullmatch(r"""bs\s*=\s*(["'])ps\1""", option):
            raise ValueError(f"s() takes one variable and k=, a whole number, unlike {part!r}")
    return variable, size


def gam(
    formula: str,
    data: Data,
    *,
    lam: Any = "reml",
    intercept: bool = True,
    weights: Data = None,
    missing: Missing = None,
    progress: bool = True,
) -> GamFit:
    """An additive model: y = Xβ + Σ fₖ(zₖ) + ε, with smooths `s(z)` or `s(z, k=20)` in the formula.

    Each is a cubic P-spline of k functions (10 by default) with mean zero: mgcv's `bs="ps"`. `lam`
    is "reml", or one number per smooth.

    >>> import lsq
    >>> fit = lsq.gam("lpsa ~ s(lcavol) + s(lweight) + svi", lsq.datasets.prostate())
    >>> fit.smooths.index.tolist()
    ['s(lcavol)', 's(lweight)']
    """
    if not isinstance(formula, str):
        raise TypeError("gam takes a formula such as 'y ~ s(x) + z', and then the data")
    reader = FormulaReader(formula, data, drops_missing(missing, True))
    terms = reader.take_terms(_smooth_term)
    variables = [reader.table.declare(variable) for variable, _ in terms]
    if not terms or len(set(variables)) < len(terms):
        raise ValueError(
            "the formula needs at least one s() term, and one at most for each variable"
        )
    model = reader.read(flag(intercept, "intercept"), weights)
    values = [vector(model.variables, variable) for variable in variables]
    bases = [
        SplineBasis.even(z, k, 3, v) for z, v, (_, k) in zip(values, variables, terms, strict=True)
    ]
    require_square_matrices(model.n_columns + sum(basis.size for basis in bases))
    assert isinstance(model.schema, FormulaSchema)
    schema = _GamSchema(model.schema, variables, bases)
    model = replace(model, X=_joined(model.X, bases, values), schema=schema)
    with Fitting(model, progress):
        roots = [basis.differences() for basis in bases]
        problem, report_as, smooths = _additive_problem(model, variables, bases, values, roots)
        return GamFit(model, problem, solve_at(problem, lam, ("reml",)), report_as, smooths)
