"""Linear hypotheses: reading them, and what testing them returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.frames import is_frame, is_series, row_labels
from lsq.inputs.schema import read_params, require_distinct
from lsq.linalg.dense import row_norms, upper_triangle
from lsq.matrix.arrays import numeric_array
from lsq.results.base import Frozen
from lsq.results.docstrings import RESULT
from lsq.results.inference.distributions import t_p_value, t_quantile
from lsq.runtime.docstrings import documented
from lsq.solvers.least_squares import Solution

if TYPE_CHECKING:
    from lsq.report.figures.canvas import AxesT

# A hypothesis is redundant if it is this near the others, per row: some hundreds of roundings.
_REDUNDANT = 1e-13
# Redundant hypotheses agree if their values differ by no more than this share.
_AGREEMENT = 1e-9


@dataclass(frozen=True)
class Contrast:
    """An estimate of c'β with its t test against 0 and its confidence interval.

    Attributes
    ----------
    estimate, se : float
        c'β̂ and its standard error.
    t, p, df : float
        Their ratio, its two-sided p-value, and its degrees of freedom.
    lower, upper : float
        The ends of the confidence interval.
    """

    estimate: float
    se: float
    t: float
    p: float
    lower: float
    upper: float
    df: float

    @classmethod
    def of(cls, estimate: float, se: float, df: float, level: float) -> Contrast:
        t = estimate / se if se > 0 else np.nan
        half = float(t_quantile(level, df)) * se
        return cls(estimate, se, t, float(t_p_value(t, df)), estimate - half, estimate + half, df)

    @property
    def z(self) -> float:
        """`t`, by the name that it has where `df` is infinite."""
        return self.t


@dataclass(frozen=True)
class FTest:
    """The F test of Cβ = d.

    Attributes
    ----------
    f, p : float
        The statistic and its p-value.
    df_num, df_den : int, float
        The degrees of freedom of the numerator and the denominator.
    """

    f: float
    df_num: int
    df_den: float
    p: float

    @property
    def chisq(self) -> float:
        """`f` times `df_num`, which is χ² where `df_den` is infinite."""
        return self.f * self.df_num


def hypothesis_matrix(rows: Data, names: list[str], argument: str) -> Floats:
    """One row per hypothesis, from names, {name: weight} dicts, a labelled frame or numbers."""
    if is_frame(rows):
        rows = rows.to_dict("records") if row_labels(rows) is not None else rows.to_dicts()
    elif is_series(rows) and row_labels(rows) is not None and rows.index.dtype.kind != "i":
        rows = rows.to_dict()
    if isinstance(rows, str | Mapping):
        rows = [rows]
    if isinstance(rows, set | frozenset):
        rows = sorted(rows)
    if np.ndim(rows) == 1 and all(isinstance(r, str | Mapping) for r in rows):
        position = {name: j for j, name in enumerate(names)}
        matrix = np.zeros((len(rows), len(names)))
        for i, row in enumerate(rows):
            for name, weight in ({row: 1} if isinstance(row, str) else row).items():
                if name not in position:
                    raise ValueError(f"{argument} names {name!r}, which is not in param_names")
                require_distinct(name, names, argument)
                matrix[i, position[name]] = weight
    else:
        matrix = np.atleast_2d(numeric_array(rows, argument)).astype(np.float64)
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise ValueError(
            f"{argument} has shape {matrix.shape}; it needs one entry for each of the "
            f"{len(names)} parameters in param_names"
        )
    if not (np.isfinite(matrix).all() and matrix.any()):
        raise ValueError(f"{argument} must be finite and not all zero")
    return matrix


def read_contrast(c: Data, names: list[str]) -> Floats:
    matrix = hypothesis_matrix(c, names, "c")
    if len(matrix) != 1:
        raise ValueError(f"c has {len(matrix)} rows; use test() for several hypotheses")
    return matrix


def read_hypothesis(C: Data, d: Data, names: list[str], shift: Floats) -> tuple[Floats, Floats]:
    """The two sides of Cβ = d, with the intercept moved to `shift` where that changes nothing."""
    matrix = hypothesis_matrix(C, names, "C")
    target = numeric_array(d, "d").ravel()
    if target.size not in (1, len(matrix)) or not np.isfinite(target).all():
        raise ValueError(f"d must be one finite number, or one for each of {len(matrix)} rows")
    return near_the_data(matrix, np.broadcast_to(target, len(matrix)), shift)


class Wald:
    """The quadratic form u'V⁺u, for V = BB', where B is `root`. `directions` span its rows."""

    def __init__(self, root: Floats) -> None:
        sizes = row_norms(root)
        self.sizes = np.where(sizes > 0, sizes, 1.0)
        left, singular, right = np.linalg.svd(root / self.sizes[:, None], full_matrices=False)
        self.rank = int(np.count_nonzero(singular > _REDUNDANT * max(root.shape) * singular[0]))
        self.directions = right[: self.rank]
        self._left = left[:, : self.rank]
        self._singular = singular[: self.rank]

    def __call__(self, u: Floats) -> Floats:
        return np.asarray(np.square((u / self.sizes) @ self._left / self._singular).sum(axis=-1))

    def require_consistent(self, estimate: Floats, target: Floats) -> None:
        """Their difference must lie in the range of V, as when redundant hypotheses agree."""
        scaled = (estimate - target) / self.sizes
        outside = scaled - self._left @ (self._left.T @ scaled)
        size = (np.abs(estimate) + np.abs(target)) / self.sizes
        if not np.abs(outside).max() <= _AGREEMENT * size.max():
            raise ValueError("the rows of Cβ = d contradict each other")


class Distance:
    """The squared distance from the estimate, in standard errors."""

    def __init__(self, wald: Wald, sigma: float, whole: Solution | None) -> None:
        self._wald = wald
        self._sigma = sigma
        self._to_effects = None
        if whole is not None:
            self._shift = whole.x_shift
            self._to_effects = whole.all_columns() / whole.x_scale

    def __call__(self, difference: Floats) -> Floats:
        if self._to_effects is not None:
            shifted = difference.copy()
            shifted[..., 0] += difference @ self._shift
            difference = shifted @ self._to_effects.T
        return self._wald(difference / self._sigma)


def near_the_data(matrix: Floats, target: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """The same hypothesis, with the intercept moved to `shift` along the slopes that it fixes.

    For a column far from 0, the intercept at 0 and the slope are nearly the same direction.
    """
    matrix = matrix.copy()
    target = np.array(target, float)
    if shift.any() and matrix[:, 0].any():
        pivot = int(np.argmax(np.abs(matrix[:, 0])))
        for i in np.flatnonzero(np.count_nonzero(matrix, axis=1) == 1):
            j = int(np.flatnonzero(matrix[i])[0])
            if j > 0:
                multiple = matrix[pivot, 0] * shift[j] / matrix[i, j]
                matrix[pivot] += multiple * matrix[i]
                target[pivot] += multiple * target[i]
    return matrix, target


@documented(RESULT)
class ConfidenceRegion(Frozen):
    """The ellipsoid of the b with (b − β̂)'V⁻¹(b − β̂) ≤ k F(k, df, level), for k parameters.

    Attributes
    ----------
    names : list of str
        The k parameters.
    center : ndarray
        Their estimates β̂.
    {level}
    radius : float
        The square root of the right side.
    """

    names: list[str]
    center: Floats
    level: float
    radius: float  # the square root of the right side
    _root: Floats
    _distance: Distance

    def __init__(self, **attributes: Any) -> None:
        self._set(**attributes)

    @property
    def cov(self) -> Floats:
        """V, the covariance of the estimates."""
        return self._root @ self._root.T

    def contains(self, b: Data) -> Any:
        """Whether a point is inside.

        Parameters
        ----------
        b : vector, dict, matrix or frame
            A point, in the order of `names` or by name. With a point in each row, each gets an
            answer.
        """
        if np.ndim(b) == 2:
            rows = b.to_dict("records") if row_labels(b) is not None else b
            point = np.array([read_params(row, self.names, "b") for row in rows])
        else:
            point = read_params(b, self.names, "b")
        inside = self._distance(point - self.center) <= self.radius**2
        return inside if inside.ndim else bool(inside)

    def boundary(self, points: int = 200) -> Floats:
        """Points on the ellipse of a region for two parameters.

        Parameters
        ----------
        points : int
            How many. The last repeats the first.
        """
        if len(self.names) != 2:
            raise ValueError(f"an ellipse needs two parameters; this region has {len(self.names)}")
        angles = np.linspace(0, 2 * np.pi, points)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray(self.center + self.radius * circle @ upper_triangle(self._root.T))

    @documented(RESULT)
    def plot(self, *, ax: AxesT | None = None) -> AxesT:
        """Draw the ellipse of a region for two parameters.

        Parameters
        ----------
        {ax}
        """
        from lsq.report.figures.linear import ellipse

        return ellipse(self.boundary(), self.center, self.names, self.level, ax)

    def __repr__(self) -> str:
        return f"<{100 * self.level:g}% confidence region for {', '.join(self.names)}>"
