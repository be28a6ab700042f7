"""`spline` and `gam`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsq._types import EPSILON, Bools, Data, Floats, Missing
from lsq.inputs.checks import flag, one_of, second_argument, whole_number
from lsq.inputs.formula import syntax
from lsq.inputs.formula.coding import level_codes
from lsq.inputs.formula.model_frame import FormulaSchema, vector
from lsq.inputs.formula.read import FormulaReader
from lsq.inputs.formula.variables import Factor, Value
from lsq.inputs.in_memory import drops_missing
from lsq.inputs.model_data import Fitting, ModelData, missing_rows
from lsq.inputs.read import read_model
from lsq.inputs.schema import Predictors, Schema, Term
from lsq.linalg.bsplines import SplineBasis, padded_range
from lsq.linalg.mixed_form import MixedForm
from lsq.matrix.arrays import numeric_array
from lsq.matrix.sparse import SparseStorage, compressed_columns
from lsq.matrix.storage import DenseStorage, Storage
from lsq.models.quadratic import quadratic_problem, require_square_matrices, solve_at
from lsq.results.quadratic.smooth_fit import GamFit, Smooth, SplineFit
from lsq.runtime.docstrings import MODEL, documented
from lsq.runtime.errors import InputError
from lsq.solvers.quadratic import QuadraticProblem


class _SmoothTerm(NamedTuple):
    """A smooth of one variable, perhaps on one level of the factor `by`."""

    variable: str
    basis: SplineBasis
    by: str | None = None
    level: Any = None

    @property
    def name(self) -> str:
        return f"s({self.variable})" + (f":{self.by}[{self.level}]" if self.by else "")

    @property
    def first(self) -> int:
        """The intercept spans the first function of a smooth that has all the rows."""
        return 0 if self.by else 1

    def rows(self, variables: Mapping[str, Value]) -> Bools | slice:
        return np.asarray(_factor(variables, self.by) == self.level) if self.by else slice(None)

    def columns(self, z: Floats, rows: Bools | slice) -> Any:
        """Every function of the basis, which is 0 outside `rows`."""
        own = self.basis.matrix(z[rows])
        if isinstance(rows, slice):
            return own
        parts = own.data, np.flatnonzero(rows)[own.indices], own.indptr
        return sparse.csc_array(parts, (len(z), self.basis.size))


def _factor(variables: Mapping[str, Value], name: str) -> Any:
    value = variables[name]
    if not isinstance(value, Factor):
        raise TypeError(f"by={name} must be a factor; for groups coded as numbers use C({name})")
    return value.values


def _joined(
    linear: Storage | None,
    terms: list[_SmoothTerm],
    values: list[Floats],
    variables: Mapping[str, Value],
) -> SparseStorage:
    """The linear columns, then those of each smooth."""
    blocks = [
        (term.columns(z, term.rows(variables)), term.first)
        for term, z in zip(terms, values, strict=True)
    ]
    precision = np.full(sum(term.basis.size - term.first for term in terms), EPSILON)
    if linear is not None and linear.shape[1]:
        own = (
            linear.matrix
            if isinstance(linear, SparseStorage)
            else sparse.csc_array(linear.to_array())
        )
        blocks.insert(0, (own, 0))
        precision = np.append(linear.column_precisions, precision)
    # Columns lie one after another, so leaving out and joining them is a matter of slices.
    entries = np.concatenate([m.data[m.indptr[first] :] for m, first in blocks])
    rows = np.concatenate([m.indices[m.indptr[first] :] for m, first in blocks])
    starts = np.concatenate([[0], *(np.diff(m.indptr[first:]) for m, first in blocks)]).cumsum()
    return SparseStorage(compressed_columns((entries, rows, starts), len(values[0])), precision)


@dataclass
class _SplineSchema(Schema):
    source: Schema
    term: _SmoothTerm
    labels: list[str]

    def names(self) -> list[str]:
        return list(self.labels)

    def read(self, new: Data, name: str) -> Predictors:
        X, rows, offset = self.source.read(new, name)
        gaps = missing_rows(X, self.source, rows, name, drop=True)
        if gaps.any():
            rows.kept = rows.positions()[~gaps]
        return Predictors(_joined(None, [self.term], [X.to_array()[~gaps, 0]], {}), rows, offset)


@dataclass
class _GamSchema(Schema):
    linear: FormulaSchema
    smooths: list[_SmoothTerm]
    levels: dict[str, Any]  # that the fit saw, of each factor in a by=

    def names(self) -> list[str]:
        return self.linear.names() + [
            f"{term.name}.{j}" for term in self.smooths for j in range(1, term.basis.size)
        ]

    def terms(self) -> list[Term]:
        return self.linear.terms()

    def read(self, new: Data, name: str) -> Predictors:
        variables = [term.variable for term in self.smooths]
        values, rows = self.linear.evaluate(new, name, [*variables, *self.levels])
        X, _, offset = self.linear.predictors(values, rows)
        if rows.n_kept == 0:
            width = X.shape[1] + sum(term.basis.size - term.first for term in self.smooths)
            return Predictors(DenseStorage(np.zeros((0, width))), rows)
        for by, levels in self.levels.items():
            for level in _factor(values, by)[level_codes(_factor(values, by), levels) < 0][:1]:
                raise InputError(f"{by} has the level {level!r}, which the fit has not seen")
        smoothed = [vector(values, variable) for variable in variables]
        return Predictors(_joined(X, self.smooths, smoothed, values), rows, offset)


def _additive_problem(
    data: ModelData, terms: list[_SmoothTerm], values: list[Floats], roots: list[Floats]
) -> tuple[QuadraticProblem, Floats, list[Smooth]]:
    """The problem, the map to parameters in which each smooth has mean zero, and the smooths.

    As in mgcv, that mean is over all rows, also for a smooth that has only some.
    """
    assert isinstance(data.X, SparseStorage)
    count = data.n_columns + 1
    column_means = np.append(1.0, data.X.matrix.sum(axis=0) / data.X.shape[0])
    start = count - sum(term.basis.size - term.first for term in terms)
    identity = np.eye(count)
    report_as = [identity[:start].copy()]
    free = [identity[:, 1 - data.intercept : start]]
    blocks: list[Floats] = []
    smooths = []
    for term, z, root in zip(terms, values, roots, strict=True):
        stop = start + term.basis.size - term.first
        later = slice(stop - term.basis.size + 1, stop)  # the functions but the first
        embed = identity[:, later].copy()
        if term.by:  # its functions sum to the level's indicator, which takes the intercept's part
            means = term.basis.matrix(z).sum(axis=0)[1:] / len(z)
            embed[start:stop] -= means
            report_as.append(identity[later] - identity[start])
        else:
            means = column_means[later]
            embed[0] = -means
            report_as[0][0, later] = means
            report_as.append(identity[later])
        form = MixedForm.of_root(root[:, 1:])
        positions = sum(part.shape[1] for part in free) + np.arange(form.free.shape[1])
        rows = term.rows(data.variables)
        smooths.append(
            Smooth(
                term.name, term.variable, term.basis, z, rows, slice(start, stop), means, positions
            )
        )
        free.append(embed @ form.free)
        blocks.append(embed @ form.shrunk)
        start = stop
    problem = quadratic_problem(data, np.hstack(free), blocks)
    return problem, np.vstack(report_as)[1 - data.intercept :], smooths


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


@documented(MODEL)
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

    Beyond the data the curve is linear.

    Parameters
    ----------
    z : vector or str
        The predictor, or a formula with one predictor.
    {y, data}
    basis : {"bspline", "truncated"}
        "bspline" penalises second differences of B-spline coefficients, so λ → ∞ gives a line.
        "truncated" reports the coefficients of 1, z, …, z^degree and (z − κ)₊^degree and penalises
        the squares of the last, so λ → ∞ gives a polynomial.
    degree : int
        The degree of the polynomial pieces.
    knots : int or sequence of float
        A count of evenly spaced interior knots, or their positions.
    lam : float, "reml" or "gcv"
        λ, or the criterion that chooses it: the restricted likelihood, or generalised
        cross-validation.
    {weights, missing, progress}

    Returns
    -------
    SplineFit
        The curve, which `predict` evaluates and `plot` draws.

    Raises
    ------
    ValueError
        If there is more than one predictor, or the knots repeat or lie outside the range of z.

    Examples
    --------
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
    term = _SmoothTerm(name, functions)
    schema = _SplineSchema(checked.schema, term, labels)
    checked = replace(checked, X=_joined(None, [term], [values], {}), schema=schema)
    with Fitting(checked, progress):
        problem, report_as, smooths = _additive_problem(checked, [term], [values], [root])
        if basis == "truncated":
            report_as = np.vstack([functions.powers(), root])
            report_as[:, 0] = np.eye(functions.size)[0]  # the functions sum to the constant 1
        solution = solve_at(problem, lam, ("reml", "gcv"))
        return SplineFit(checked, problem, solution, report_as, smooths, lam)


def _smooth_term(part: str) -> tuple[str, int, str | None] | None:
    """The variable, the basis size and the factor of `s(x)` or `s(x, k=20, by=g)`."""
    if not re.match(r"s\s*\(", part) or next(syntax.top_level(part, ")")) < len(part) - 1:
        if re.search(r"(?<![\w.`])s\s*\(", part):
            raise ValueError(f"a smooth must be a term of its own, unlike {part!r}")
        return None
    variable, *options = syntax.split(part[part.index("(") + 1 : -1], ",")
    size = 10
    by = None
    for option in options:
        if found := re.fullmatch(r"k\s*=\s*(\d+)", option):
            size = whole_number(int(found[1]), f"k in {part}", 3)
        elif found := re.fullmatch(r"by\s*=\s*(.+)", option):
            by = found[1]
        elif not re.fullmatch(r"""bs\s*=\s*(["'])ps\1""", option):
            raise ValueError(f"s() takes one variable, a whole number k= and by=, unlike {part!r}")
    return variable, size, by


@documented(MODEL)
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

    Each is a cubic P-spline of k functions (10 by default) with mean zero: mgcv's `bs="ps"`.

    Parameters
    ----------
    formula : str
        Linear terms and at least one smooth. `s(z, by=g)` is a smooth for each level of the factor
        g, with its own λ, and g itself should be a term too. An ordered factor has none for its
        first level, so that `s(z) + s(z, by=g)` gives differences from that level.
    data : frame
        The formula's variables.
    lam : "reml", float or sequence of float
        Choose each smooth's λ by the restricted likelihood, or give one for all, or one for each.
    {intercept, weights, missing, progress}

    Returns
    -------
    GamFit
        The fit, with a test of each smooth in `smooths`.

    Raises
    ------
    ValueError
        If the formula has no smooth, repeats one, or has one inside another term.
    TypeError
        If `by` names a variable that is not a factor.

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.gam("lpsa ~ s(lcavol) + s(lweight) + svi", lsq.datasets.prostate())
    >>> fit.smooths.index.tolist()
    ['s(lcavol)', 's(lweight)']
    """
    if not isinstance(formula, str):
        raise TypeError("gam takes a formula such as 'y ~ s(x) + z', and then the data")
    reader = FormulaReader(formula, data, drops_missing(missing, True))
    declare = reader.table.declare
    written = [(declare(z), k, by and declare(by)) for z, k, by in reader.take_terms(_smooth_term)]
    if not written or len({(variable, by) for variable, _, by in written}) < len(written):
        raise ValueError(
            "the formula needs at least one s() term, and one at most for each variable and by="
        )
    model = reader.read(flag(intercept, "intercept"), weights)
    terms, levels = _by_level(written, model.variables)
    values = [vector(model.variables, term.variable) for term in terms]
    require_square_matrices(model.n_columns + sum(term.basis.size for term in terms))
    assert isinstance(model.schema, FormulaSchema)
    schema = _GamSchema(model.schema, terms, levels)
    model = replace(model, X=_joined(model.X, terms, values, model.variables), schema=schema)
    with Fitting(model, progress):
        roots = [term.basis.differences() for term in terms]
        problem, report_as, smooths = _additive_problem(model, terms, values, roots)
        return GamFit(model, problem, solve_at(problem, lam, ("reml",)), report_as, smooths, lam)


def _by_level(
    written: list[tuple[str, int, str | None]], variables: Mapping[str, Value]
) -> tuple[list[_SmoothTerm], dict[str, Any]]:
    """The smooths that the written terms stand for, and the levels that occur of their factors."""
    terms = []
    levels = {}
    for variable, size, by in written:
        basis = SplineBasis.even(vector(variables, variable), size, 3, variable)
        if by is None:
            terms.append(_SmoothTerm(variable, basis))
            continue
        factor = _factor(variables, by)
        levels[by] = factor.remove_unused_categories().categories
        smoothed = levels[by][int(factor.ordered) :]
        if smoothed.empty:
            raise InputError(f"the ordered factor {by} has only one level; leave out by={by}")
        terms += [_SmoothTerm(variable, basis, by, level) for level in smoothed]
    return terms, levels
