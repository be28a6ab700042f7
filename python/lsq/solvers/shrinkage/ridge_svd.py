"""The singular value decomposition A = U S V' of a ridge design, which solves every λ at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsq import _core
from lsq._types import EPSILON, Floats, Ints
from lsq.linalg.dense import graded_svd, is_graded, is_ill_conditioned, product, row_norms
from lsq.linalg.predictor import LinearPredictor
from lsq.linalg.spectrum import Spectrum
from lsq.linalg.variance_ratio import gcv
from lsq.runtime import routes
from lsq.runtime.lapack import same_bits
from lsq.solvers.shrinkage.problem import Problem
from lsq.solvers.shrinkage.ridge_design import RidgeDesign

# The eigenvalues of a Gram matrix serve up to these ratios of largest to smallest. The primal limit
# is lower because its U is implicit, and is only as orthogonal as the ratio allows.
_DUAL_LIMIT = 1e6
_PRIMAL_LIMIT = 1e4
# θ = A'α is refined while it cancels by more than this, which the eigenvalues' own errors match.
_LARGEST_CANCELLATION = _DUAL_LIMIT**0.5
# Each refinement gains a digit or more, and most spectra need no more than one.
_MOST_REFINEMENTS = 12
# The relative error of a decomposition, with a margin: up to 12 ε was measured.
_ERROR = 64 * EPSILON
# Up to this many entries, reducing A to a triangle first saves nothing.
_LARGEST_EXPLICIT = 2_000_000
# Where no R factor has shrunk A, LAPACK's SVD takes ten times the Gram matrix, and shows sooner.
_UNREDUCED_SHARE = 1 / 40
# Columns within this factor of the median norm are not graded among themselves.
_TYPICAL_RANGE = 300


class _NestedVectors(NamedTuple):
    """V, which has the rows `of_odd` for a few columns, and `inner`'s V times `of_inner` else."""

    odd: Ints
    of_odd: Floats
    typical: Ints
    inner: RidgeSvd
    of_inner: Floats

    def components(self, theta: Floats) -> Floats:
        along_inner = self.inner.components(theta[self.typical])
        return product(self.of_odd.T, theta[self.odd]) + product(self.of_inner.T, along_inner)

    def combine(self, amounts: Floats) -> Floats:
        theta = np.empty((len(self.odd) + len(self.typical), amounts.shape[1]))
        theta[self.odd] = product(self.of_odd, amounts)
        theta[self.typical] = self.inner.combine(product(self.of_inner, amounts))
        return theta


class _Factors(NamedTuple):
    left: Floats | None
    values: Floats
    right: Floats | None
    nested: _NestedVectors | None = None


@dataclass(frozen=True)
class RidgeSvd:
    """Holds the singular vectors of the short side, and reaches the others through A.

    Singular values that are only rounding are dropped, so λ → 0 gives the least-squares limit.
    """

    design: RidgeDesign
    spectrum: Spectrum
    left: Floats | None
    right: Floats | None
    nested: _NestedVectors | None

    @classmethod
    def of(cls, problem: Problem) -> RidgeSvd:
        design = RidgeDesign(problem)
        most = min(problem.df, int(problem.varies.sum()))  # a bound on the rank
        if most <= 0:
            factors = _Factors(None, np.zeros(0), np.zeros((problem.shape[1], 0)))
        else:
            factors = _from_gram(design, most) or _from_rows(design, most)
        left, values, right, nested = factors
        if left is not None:
            effects = product(left.T, problem.y)
            fitted = product(left, effects)
        else:
            assert right is not None
            effects = product(right.T, design.cross(problem.y)) / values[:, None]
            fitted = design.times(product(right, effects / values[:, None]))
        rss = np.square(problem.y - fitted).sum(axis=0)
        if len(values) == problem.df:  # least squares interpolates
            rss[:] = 0
        return cls(design, Spectrum(values, effects, rss, problem.df), left, right, nested)

    @property
    def problem(self) -> Problem:
        return self.design.problem

    @property
    def values(self) -> Floats:
        return self.spectrum.values

    @property
    def is_singular(self) -> bool:
        """Whether some direction of θ changes no fitted value."""
        return bool(len(self.values) < self.problem.varies.sum())

    def components(self, theta: Floats) -> Floats:
        """V'θ"""
        if self.right is not None:
            return product(self.right.T, theta)
        if self.nested is not None:
            return self.nested.components(theta)
        assert self.left is not None
        return product(self.left.T, self.design.times(theta)) / self.values[:, None]

    def combine(self, amounts: Floats) -> Floats:
        """V times the columns of `amounts`."""
        if self.right is not None:
            return product(self.right, amounts)
        if self.nested is not None:
            return self.nested.combine(amounts)
        assert self.left is not None
        # θ = A'Uα, with α = amounts/s, errs by ε s₁‖α‖ in every component, and measuring one errs
        # by ε s₁‖θ‖/s. So a refinement corrects only the components with s‖α‖ over ‖θ‖.
        values = self.values[:, None]
        sizes = row_norms(amounts.T)
        alpha = amounts / values
        theta = self.design.cross(product(self.left, alpha))
        for _ in range(_MOST_REFINEMENTS):
            reach = values * row_norms(alpha.T)
            if not (reach > _LARGEST_CANCELLATION * sizes).any():
                break
            alpha = (amounts - self.components(theta)) * (reach > sizes) / values
            theta += self.design.cross(product(self.left, alpha))
        return theta

    def row_squares(self, sizes: Floats) -> Floats:
        """The diagonal of V diag(sizes²) V'."""
        if self.right is not None:
            return row_norms(self.right * sizes) ** 2
        if self.nested is not None:
            _core.require_memory(32.0 * self.problem.shape[1] * len(sizes))
            return row_norms(self.combine(np.diag(sizes))) ** 2
        assert self.left is not None
        return self.design.view().transposed().row_squares(self.left * (sizes / self.values))

    def directions(self, sizes: Floats) -> Floats:
        """Coefficients of [1 U X], by columns. The first ones fit Q, and the others U S `sizes`."""
        to_coefs = self.problem.projection.to_coefs
        slopes = self.combine(np.diag(sizes)) * self.design.d[:, None]
        offsetting = -product(to_coefs, product(self.problem.along_basis(), slopes))
        zeros = np.zeros((len(slopes), to_coefs.shape[1]))
        return np.block([[to_coefs, offsetting], [zeros, slopes]])

    def edf(self, lams: Floats) -> Floats:
        """The trace of the hat matrix, unpenalised columns included."""
        return self.problem.projection.rank + self.spectrum.edf(lams)

    def coefficients(self, lams: Floats) -> Floats:
        """β by rows: for each λ, every response."""
        effects = self.spectrum.effects
        amounts = self.spectrum.gains(lams)[:, :, None] * effects[:, None, :]
        beta = self.combine(amounts.reshape(len(effects), len(lams) * effects.shape[1]))
        beta *= self.design.d[:, None]
        return beta.T

    def predictor(self, lams: Floats) -> LinearPredictor:
        """The solutions at `lams`, which are in the user's convention, unlike λ₂ elsewhere here."""
        return self.problem.predictor(self.coefficients(lams * self.problem.l2_per_lam))

    def lam_range(self) -> tuple[float, float]:
        """The λ₂ with 0.01 degrees of freedom, and one where no component shrinks by over 1%.

        The second is lower still where generalised cross-validation has its minimum there.
        """
        squares = np.square(np.clip(self.values, 1e-100, 1e100))
        smallest = squares[-1] / 100
        if len(squares) < self.spectrum.df:
            trials = smallest * np.logspace(-6, 1, 29)
            best = trials[np.argmin(gcv(self.spectrum, np.log(trials)))]
            smallest = min(smallest, best / 10)
        return 100 * squares.sum(), smallest


def _from_gram(design: RidgeDesign, rank: int) -> _Factors | None:
    """From the eigenvalues of the smaller Gram matrix; None if squaring loses too many digits."""
    limit = _DUAL_LIMIT if design.dual else _PRIMAL_LIMIT
    gram = None if _is_too_graded(design.column_norms(), rank, limit) else design.gram()
    if gram is None:
        return None
    _core.require_memory(32.0 * design.order**2)
    u, v = design.projection_update(gram, 0.0)
    products = gram.to_array()
    products += product(u.T, v)
    if is_ill_conditioned(_without_known_zeros(products, design, rank), limit):
        return None
    with same_bits(products):
        squares, vectors = np.linalg.eigh(products)
    squares = squares[::-1][:rank]
    vectors = vectors[:, ::-1][:, :rank]
    if not squares[-1] * limit > max(squares[0], gram.diagonal().max()):
        return None
    routes.note("ridge: eigenvalues")
    if design.dual:
        return _Factors(design.problem.projection.residuals(vectors), np.sqrt(squares), None)
    return _Factors(None, np.sqrt(squares), np.asfortranarray(vectors))


def _is_too_graded(norms: Floats, rank: int, limit: float) -> bool:
    """Whether the norms of the columns alone show that the eigenvalues' ratio passes `limit`.

    Without the largest k columns, the sum of squares is still over the last `rank` − k eigenvalues.
    """
    k = rank // 2
    lesser = np.partition(norms, len(norms) - k - 1)[: len(norms) - k]
    return bool(norms.max() > np.sqrt(limit / (rank - k)) * row_norms(lesser[None])[0])


def _without_known_zeros(products: Floats, design: RidgeDesign, rank: int) -> Floats:
    """A Gram matrix with its mean eigenvalue in the directions that are known to be null."""
    mean = products.trace() / rank
    if design.dual:
        Q = design.problem.projection.basis
        return np.asarray(products + product(mean * Q, Q.T))
    return np.asarray(products + np.diag(np.where(design.problem.varies, 0, mean)))


def _from_rows(design: RidgeDesign, most: int) -> _Factors:
    """Without squaring: on A itself if it is small or graded, and else on its triangle."""
    routes.note("ridge: SVD")
    problem = design.problem
    columns = problem.columns
    projection = problem.projection
    n, p = problem.shape
    norms = design.column_norms()
    uncentred = np.sqrt(problem.total_weight) * np.hypot(columns.mean, columns.sd) * design.d
    precision = np.full(p, columns.X.precision)
    if not problem.is_reduced:  # an R factor has done this on the rows
        precision = _core.observed_precision(_core.Design((columns.X.core(),)), precision)
    noise = _ERROR * norms + precision * uncentred
    nearly_square = n <= 2 * p <= 4 * n
    share = _UNREDUCED_SHARE if design.dual or problem.likelihood is not None else 1
    if nearly_square or n * p <= share * _LARGEST_EXPLICIT:
        return _Factors(*graded_svd(_explicit(design), noise, most))
    if design.dual and is_graded(norms):
        return _from_graded_wide(design, noise, most)
    if design.dual:  # A' = QR, so A has the left singular vectors of R'
        triangle = _core.triangle(design.view().transposed(), 0)
        with same_bits(triangle):
            left, values, _ = np.linalg.svd(projection.residuals(projection.residuals(triangle.T)))
        # The norm of a matrix of random errors, and what the decomposition adds to them.
        threshold = noise.max() + row_norms(noise[None])[0] / np.sqrt(n) + _ERROR * values[0]
        rank = min(most, int(np.count_nonzero(values > threshold)))
        return _Factors(left[:, :rank], values[:rank], None)
    # In the triangle of [Q X], the last rows are those of X with Q projected out.
    roots = problem.root_weights
    basis = projection.basis / np.where(roots > 0, roots, 1)[:, None]
    center = np.zeros(p) if columns.center is None else columns.center
    shift = np.append(np.zeros(projection.rank), center)
    blocks = _core.dense(basis), columns.X.core()
    triangle = _core.triangle(_core.Design(blocks, False, shift, None, problem.weights), 0)
    A = triangle[projection.rank :, projection.rank :] * design.d
    return _Factors(*graded_svd(A, noise, most))._replace(left=None)


def _from_graded_wide(design: RidgeDesign, noise: Floats, most: int) -> _Factors:
    """The columns of typical size, U S V', are replaced by U S, so Jacobi's method sees few."""
    problem = design.problem
    norms = design.column_norms()
    median = np.median(norms[norms > 0])
    is_odd = (norms / _TYPICAL_RANGE > median) | ((norms > 0) & (norms < median / _TYPICAL_RANGE))
    odd = np.flatnonzero(is_odd)
    typical = np.flatnonzero(~is_odd)
    if len(typical) <= 2 * problem.shape[0]:
        return _Factors(*graded_svd(_explicit(design), noise, most))
    inner = RidgeSvd.of(problem.restricted_to(typical))
    assert inner.left is not None
    A = np.hstack([_explicit(RidgeDesign(problem.restricted_to(odd))), inner.left * inner.values])
    noise = np.append(noise[odd], np.full(len(inner.values), row_norms(noise[None, typical])[0]))
    left, values, right = graded_svd(A, noise, min(most, A.shape[1]))
    of_odd, of_inner = np.split(right, [len(odd)])
    return _Factors(left, values, None, _NestedVectors(odd, of_odd, typical, inner, of_inner))


def _explicit(design: RidgeDesign) -> Floats:
    """A as an array, after a check that its SVD will fit in memory."""
    problem = design.problem
    _core.require_memory(48.0 * problem.shape[0] * problem.shape[1])
    return problem.projection.residuals(problem.projection.residuals(design.view().to_array()))
