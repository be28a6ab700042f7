"""The mixed model y = Xβ + g + ε with Cov(g) = v_g K, in the eigenvectors of K."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import flag
from lsq.inputs.frames import read_matrix, row_labels
from lsq.inputs.kinship_matrix import Eigenbasis, Kinship
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import read_new
from lsq.inputs.samples import sample_positions
from lsq.linalg.dense import product
from lsq.report.summary import Grid, aligned, number
from lsq.report.tables import frame
from lsq.results.mixed.estimated import EstimatedFit, require_residual_variation
from lsq.results.mixed.fit import FixedPart, NewEffects
from lsq.solvers.mixed.criterion import Criterion, State
from lsq.solvers.mixed.effects import DiagonalEffects
from lsq.solvers.mixed.optimizer import minimize

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# At this ratio of standard deviations the heritability is 1 to eight digits.
_LARGEST_RATIO = 1e4


def fit_variance_ratio(criterion: Criterion) -> State:
    """Starts from the best of a grid, by REML even for ML, whose criterion falls without end toward
    heritability 1 whenever K is centred."""
    restricted = criterion if criterion.reml else Criterion(criterion.effects, criterion.B, True)
    grid = np.logspace(-2, 2, 13)
    values = [restricted.at(np.array([theta])).value for theta in grid]
    if np.ptp(values) < 1e-7:
        raise ValueError(
            "kinship is a multiple of the identity here, so it cannot be told from the residuals"
        )
    if np.argmin(values) == len(grid) - 1:
        boundary = criterion.at(np.array([_LARGEST_RATIO]))
        if boundary.value <= criterion.at(np.array([grid[-1]])).value:
            return criterion.at(boundary.theta)
    return minimize(criterion, float(grid[np.argmin(values)]), _LARGEST_RATIO)


class KinshipFit(EstimatedFit):
    """`heritability` is v_g m/(v_g m + v_e), with m the mean diagonal of the centred kinship.

    `random_effects["kinship"]` holds the genomic BLUP of every individual in the matrix, whether or
    not it had a phenotype.
    """

    genetic_variance: float
    heritability: float
    _kinship: Kinship
    _fitted_rows: Ints  # in the kinship matrix
    _basis: Eigenbasis
    _unit: float

    def __init__(self, data: ModelData, kinship: Kinship, rows: Ints, reml: bool) -> None:
        K = kinship.matrix[np.ix_(rows, rows)]
        unit = float(K.diagonal().mean() - K.mean())
        fixed_part = FixedPart(data, with_leverage=True)  # by which anova tells a changed X
        require_residual_variation(fixed_part)
        basis = Eigenbasis.of(data.weighted(data.weighted(K).T))
        criterion = Criterion(
            DiagonalEffects(basis.values), product(basis.vectors.T, fixed_part.matrix()), reml
        )
        state = self._minimize(criterion)
        super().__init__(data, fixed_part, criterion, state)
        residuals = product(basis.vectors, self._rotated_residuals()[:, None])[:, 0]
        theta = float(state.theta[0])
        ratio = theta**2 * unit / basis.unit
        self._set(_kinship=kinship, _fitted_rows=rows, _basis=basis, _unit=unit)
        self._set(residuals=residuals / data.weighted(np.ones(len(rows))))
        self._set(
            genetic_variance=self.sigma2 * theta**2 / basis.unit, heritability=ratio / (1 + ratio)
        )
        self._set(singular=not 0 < theta < _LARGEST_RATIO / 2)

    def _minimize(self, criterion: Criterion) -> State:
        return fit_variance_ratio(criterion)

    @property
    def heritability_se(self) -> float:
        """From the curvature of the criterion; NaN at the boundary, where that means nothing."""
        if self.singular:
            return math.nan
        slope = 2 * self.heritability * (1 - self.heritability) / float(self._state.theta[0])
        return slope * math.sqrt(self._curvature[0][0, 0])

    @property
    def variance_components(self) -> dict[str, Floats]:  # type: ignore[override]
        """v_g, as a 1 × 1 matrix under the key "kinship"."""
        return {"kinship": np.array([[self.genetic_variance]])}

    def _loadings(self) -> Floats:
        """Takes an individual's kinship with the fitted ones to its row of Z."""
        values, vectors, unit = self._basis
        inverse_roots = np.divide(1, np.sqrt(values), np.zeros_like(values), where=values > 0)
        return self._data.weighted(vectors * (inverse_roots / unit))

    def _as_reported(self, b: Floats) -> Floats:
        return product(self._kinship.matrix[:, self._fitted_rows], product(self._loadings(), b))

    def _labels(self) -> pd.Index[Any]:
        import pandas as pd

        labels = self._kinship.labels
        return pd.RangeIndex(len(self._kinship.matrix)) if labels is None else labels

    def _effect_names(self) -> list[str]:
        return [f"kinship[{label}]" for label in self._labels()]

    def _unseen(self, Z: Floats, own: Floats) -> Floats:
        """The genetic variance that the fitted individuals do not share."""
        rest = own / self._basis.unit - np.square(Z).sum(axis=1)
        return np.asarray(self._state.theta[0] ** 2 * np.where(rest < 0, 0, rest))

    def _conditional_variances(self) -> Floats:
        Z, ratio = self._as_reported(np.eye(self.n_obs)), self._state.theta[0] ** 2
        return np.asarray(np.square(Z) @ (ratio / (1 + ratio * self._basis.values)))

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """v_g K V⁻¹(y − Xβ̂), under the key "kinship"."""
        return {
            "kinship": frame(
                {"Intercept": self._as_reported(self._b[:, None])[:, 0]}, self._labels()
            )
        }

    @property
    def random_effects_sd(self) -> dict[str, pd.DataFrame]:
        """The standard deviations of those effects given y and β̂."""
        unseen = self._unseen(
            self._as_reported(np.eye(self.n_obs)), self._kinship.matrix.diagonal()
        )
        sd = np.sqrt(self.sigma2 * (self._conditional_variances() + unseen))
        return {"kinship": frame({"Intercept": sd}, self._labels())}

    def _related(self, new: Data, kinship: Data) -> tuple[Floats, Floats, Any]:
        """New individuals' kinship with the fitted ones and with themselves, and their labels."""
        own = self._kinship
        if kinship is None:
            labels = own.labels if new is None else row_labels(new)
            if new is not None and (labels is None or own.labels is None):
                raise ValueError(
                    "pass kinship=, with a row per new individual and a column per fitted one, "
                    "or random=False"
                )
            rows = (
                np.arange(len(own.matrix))
                if new is None
                else sample_positions(own.labels, labels, "new", "kinship")
            )
            return own.matrix[np.ix_(rows, self._fitted_rows)], own.matrix.diagonal()[rows], labels
        storage, _, labels = read_matrix(kinship, "kinship")
        matrix = storage.to_array()
        if labels is not None and own.labels is not None:
            matrix = matrix[
                :,
                sample_positions(
                    kinship.columns, own.labels[self._fitted_rows], "the fit", "kinship"
                ),
            ]
        elif matrix.shape[1] == len(own.matrix):
            matrix = matrix[:, self._fitted_rows]
        if matrix.shape[1] != self.n_obs or not np.isfinite(matrix).all():
            raise ValueError(
                f"kinship needs a finite column for each of the {self.n_obs} fitted individuals"
            )
        return matrix, np.full(len(matrix), np.nan), labels

    def _read(self, new: Data, kinship: Data = None, random: bool = True) -> NewEffects:
        random = flag(random, "random")
        if new is None and self._data.X.shape[1]:
            raise ValueError("the fit has columns of X, so new must give them")
        if not random and new is not None:
            return NewEffects(read_new(self._data, new), None)
        related, own, labels = self._related(new, kinship)
        no_columns = (
            np.empty((len(related), 0))
            if self._data.formula is None
            else frame({}, range(len(related)))
        )
        rows = read_new(self._data, no_columns if new is None else new)
        order = rows.rows.match(
            len(related), None if new is not None and kinship is None else labels, "kinship"
        )
        kept = rows.rows.positions() if order is None else order[rows.rows.positions()]
        Z = product(related[kept], self._loadings())
        return NewEffects(rows, Z, self._unseen(Z, own[kept])) if random else NewEffects(rows, None)

    def predict(self, new: Data = None, *, kinship: Data = None, random: bool = True) -> Floats:
        """The fixed effects of `new` (None if there are none) plus the genomic BLUP.

        `kinship` has a row per new individual and a column per fitted one. Without it, the labels
        of `new` are looked up in the fit's own matrix.
        """
        return self._mean(self._read(new, kinship=kinship, random=random))

    def _variance_parts(self) -> list[str | Grid]:
        variances = [self.genetic_variance, self.sigma2]
        cells = {"Variance": aligned(variances), "Std. Dev.": aligned(np.sqrt(variances))}
        note = f"Heritability: {number(self.heritability)} (se {number(self.heritability_se, 3)})"
        return [Grid("Random effects:", ["kinship", "Residual"], cells), note]

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """The caterpillar plot of the genomic BLUPs."""
        from lsq.report.figures.mixed import caterpillar

        return caterpillar(self.random_effects, self.random_effects_sd, level, ax)
