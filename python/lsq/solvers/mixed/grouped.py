"""The variances of terms such as (1 + x | g), by the core's sparse Cholesky factor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import Floats, Ints
from lsq.linalg.dense import product, upper_triangle
from lsq.runtime import routes
from lsq.runtime.errors import InputError
from lsq.solvers.mixed.gls import Curvature, Estimate, Gls, spherical_modes

# The components' Gram matrix squares their condition number. So an eigenvalue above the first limit
# clears them, and otherwise the rows decide, by a singular value and the second limit.
_CLEARLY_INDEPENDENT = 1e-6
_DEPENDENT = 1e-9
# Two terms compete for the same variation if components of theirs have a cosine above these. An
# intercept and a slope on a column far from 0 do; two subgroups in each group give 0.71.
_COMPETING_ON_ONE_GROUPING = 0.5
_COMPETING = 0.8


class Term(NamedTuple):
    """The level of each row, the number of levels, and the weighted columns."""

    codes: Ints
    levels: int
    columns: Floats

    @property
    def width(self) -> int:
        return int(self.columns.shape[1])

    def components_times(self, v: Floats) -> Iterator[Floats]:
        """V_a v, for the matrix V_a that each variance or covariance multiplies in Var(y)."""
        columns = self.columns.T
        sums = [np.bincount(self.codes, column * v)[self.codes] for column in columns]
        for i, j in combinations_with_replacement(range(self.width), 2):
            yield columns[i] * sums[j] + columns[j] * sums[i]


class ConfoundedError(Exception):
    """The variances of these `terms` cannot be estimated. `len(terms)` stands for the residuals."""

    def __init__(self, terms: list[int]) -> None:
        self.terms = terms


def estimate(terms: list[Term], B: Floats, reml: bool) -> Estimate:
    """The terms with the most levels should come first."""
    criterion = _core.MixedCriterion(_core.RandomEffects(terms), B, reml)
    gram = criterion.component_gram()
    counts = [term.width * (term.width + 1) // 2 for term in terms]
    owners = np.repeat(np.arange(len(terms) + 1), [*counts, 1])
    if np.linalg.eigvalsh(gram)[0] < _CLEARLY_INDEPENDENT:
        require_independent(
            lambda v: [image for term in terms for image in term.components_times(v)],
            B[:, :-1],
            owners,
        )
    optimum = criterion.minimize(_compete(terms, gram[:-1, :-1], owners[:-1]))
    if optimum.unbounded:
        raise InputError("the random effects fit y exactly, so the residual variance is 0")
    if not optimum.converged:
        raise InputError("the variances did not converge; simplify the random effects")
    routes.note("sparse Cholesky" if optimum.starts == 1 else "sparse Cholesky, restarted")
    return Estimate(
        Gls.of(optimum.triangle),
        optimum.value,
        [factor.copy() for factor in optimum.factors],
        optimum.conditional_modes[:, 0],
        optimum.residuals,
        optimum.singular,
    )


def curvature(
    terms: list[Term], B: Floats, reml: bool, factors: list[Floats], gls: Gls
) -> Curvature:
    found = _core.MixedCriterion(_core.RandomEffects(terms), B, reml).curvature(factors)
    return Curvature.from_differences(gls, found.hessian, found.steps, found.above, found.below)


def criterion_parts(terms: list[Term], B: Floats, factors: list[Floats]) -> tuple[float, Floats]:
    """log |V| and the Cholesky factor of B'V⁻¹B = E'E + U'U, where E = B − ZΛU."""
    effects = _core.RandomEffects(terms)
    # The core takes the symmetric root of each ΛΛ'.
    log_determinant = effects.factor([(U * s) @ U.T for U, s, _ in map(np.linalg.svd, factors)])
    modes = spherical_modes(effects, B)
    parts = np.split(effects.scaled(modes), np.cumsum([t.levels * t.width for t in terms[:-1]]))
    rest = B.copy()
    for term, part in zip(terms, parts, strict=True):
        by_level = part.reshape(term.levels, term.width, -1)
        rest -= np.einsum("ij,ijk->ik", term.columns, by_level[term.codes])
    return log_determinant, upper_triangle(np.vstack([rest, modes]))


def _compete(terms: list[Term], gram: Floats, owners: Ints) -> bool:
    levels = np.array([term.levels for term in terms])[owners]
    limit = np.where(levels[:, None] == levels, _COMPETING_ON_ONE_GROUPING, _COMPETING)
    close = gram**2 > limit**2 * np.outer(gram.diagonal(), gram.diagonal())
    return bool(close[owners[:, None] != owners].any())


def require_independent(times: Callable[[Floats], list[Floats]], Q: Floats, owners: Ints) -> None:
    """Raises unless the matrices PV_aP, with P = I − QQ', are linearly independent.

    `times` gives V_a v for every a but the residuals', and `owners` the term of each a. If they are
    independent, so are their products with as many random vectors as there are matrices.
    """

    def projected(v: Floats) -> Floats:
        return v - product(Q, product(Q.T, v))

    def images(v: Floats) -> Floats:
        return np.column_stack([*times(v), v])

    random = np.random.default_rng(0)
    sizes = np.linalg.norm(images(random.standard_normal(len(Q))), axis=0) + 1e-300
    triangles = []
    for _ in owners:
        probe = projected(random.standard_normal((len(Q), 1)))[:, 0]
        triangles.append(upper_triangle(projected(images(probe)) / sizes))
        _, values, vectors = np.linalg.svd(np.vstack(triangles), full_matrices=False)
        if values[-1] > _DEPENDENT:
            return
    raise ConfoundedError(np.unique(owners[np.abs(vectors[-1]) > _DEPENDENT**0.5]).tolist())
