"""The result of `lmm` with a kinship: y = Xβ + g + ε, with Cov(g) = v_g K."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import flag
from lsq.inputs.frames import read_matrix, row_labels
from lsq.inputs.kinship_matrix import Eigenbasis, Kinship, centred_diagonal
from lsq.inputs.new_rows import read_new
from lsq.inputs.samples import sample_positions
from lsq.linalg.dense import product
from lsq.report.summary import Grid, number
from lsq.report.tables import frame
from lsq.results.docstrings import RESULT
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.fit import NewEffects
from lsq.results.mixed.fixed_part import FixedPart
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.solvers.mixed.gls import Curvature, Estimate, spherical_modes
from lsq.solvers.mixed.kinship import KinshipModel
from lsq.solvers.mixed.known import KnownEffects


@documented(RESULT)
class KinshipFit(EstimatedFit):
    """A mixed model with one kinship matrix.

    `random_effects["kinship"]` holds the genomic BLUP of every individual in the matrix, whether or
    not it had a phenotype.

    Attributes
    ----------
    {params, df, sigma2, reml, loglik, singular}
    genetic_variance : float
        v, where the genetic values have the covariance v K.
    heritability : float
        v m/(v m + σ²), with m the mean diagonal of the centred kinship.

    Examples
    --------
    >>> import lsq, numpy as np
    >>> families = np.kron(np.eye(3), np.ones((2, 2)))
    >>> round(lsq.lmm(None, [1, 2, 5, 6, 9, 10], kinship=families).heritability, 3)
    0.955
    """

    genetic_variance: float
    heritability: float
    _kinship: Kinship
    _positions: Ints  # of the fitted rows in the kinship
    _basis: Eigenbasis  # of their weighted kinship
    _model: KinshipModel
    _dual: Floats  # anyone's BLUP is their kinship with the fitted rows times this

    def __init__(
        self,
        fixed_part: FixedPart,
        estimate: Estimate,
        reml: bool,
        kinship: Kinship,
        positions: Ints,
        basis: Eigenbasis,
        model: KinshipModel,
    ) -> None:
        dual, residuals = product(basis.vectors, np.c_[estimate.effects, estimate.residuals]).T
        dual = fixed_part.data.weighted(dual) / basis.unit
        blups = product(kinship.matrix[:, positions], dual[:, None])[:, 0]
        super().__init__(fixed_part, estimate._replace(effects=blups, residuals=residuals), reml)
        self._set(_kinship=kinship, _positions=positions, _basis=basis, _model=model)
        self._set(_dual=dual * fixed_part.scale, genetic_variance=self.sigma2 * self._ratio)
        genetic = self.genetic_variance * centred_diagonal(kinship.among(positions))
        self._set(heritability=genetic / (genetic + self.sigma2))

    @property
    def _ratio(self) -> float:
        """v_g/v_e"""
        return float(self._factors[0].item() ** 2 / self._basis.unit)

    def _find_curvature(self) -> Curvature:
        return self._model.curvature(self.reml, self._factors[0].item() ** 2, self._gls)

    def _criterion_parts(self, factors: list[Floats]) -> tuple[float, Floats]:
        return self._model.criterion_parts(factors[0].item() ** 2)

    def _reported_terms(self) -> list[tuple[str, list[str], Floats]]:
        return [("kinship", ["Intercept"], np.array([[self._basis.unit**-0.5]]))]

    @property
    def heritability_se(self) -> float:
        """From the curvature of the criterion; NaN at the boundary, where that means nothing."""
        if self.singular:
            return math.nan
        slope = self.heritability * (1 - self.heritability)  # by the log of the ratio
        return slope * math.sqrt(self._curvature.covariance.item())

    @property
    def variance_components(self) -> dict[str, Floats]:
        return {"kinship": np.array([[self.genetic_variance]])}

    def _labels(self) -> pd.Index[Any]:
        labels = self._kinship.labels
        return pd.RangeIndex(len(self._b)) if labels is None else labels

    def _frames(self, values: Floats) -> dict[str, pd.DataFrame]:
        return {"kinship": frame({"Intercept": values.copy()}, self._labels())}

    def _effect_names(self) -> list[str]:
        return [f"kinship[{label}]" for label in self._labels()]

    def _indicators(self, positions: Ints) -> Any:
        return sparse.eye_array(len(self._b), format="csr")[positions]

    def _conditional(self) -> tuple[KnownEffects, Floats]:
        """The effects of everyone in the matrix, as `blup` would have them."""
        self._fixed.fit._require_same_x()
        values, vectors, unit = Eigenbasis.of(self._kinship.matrix)
        root_weights = sparse.diags_array(self._data.weighted(np.ones(self.n_obs)))
        Z = root_weights @ self._indicators(self._positions)
        effects = KnownEffects(Z, vectors * np.sqrt(values * unit * self._ratio))
        return effects, spherical_modes(effects, self._fixed.matrix())[:, :-1]

    def _conditional_variances(self) -> Floats:
        """The diagonal of ρK − ρ²KV⁻¹K, with the kinship's negative eigenvalues at 0."""
        (values, vectors, unit) = self._basis
        K = self._kinship.matrix
        loadings = product(K[:, self._positions], self._data.weighted(vectors))
        precisions = np.where(values > 0, 1 / (1 + self._ratio * unit * values), 0)
        own = K.diagonal().copy()
        own[self._positions] = unit * np.square(vectors) @ values
        if self._data.weights is not None:
            own[self._positions] /= self._data.weights
        explained = self._ratio * np.square(loadings) @ precisions
        return np.asarray(self._ratio * np.maximum(own - explained, 0))

    def _kinship_with_fitted(self, kinship: Data) -> Floats:
        """The user's matrix for new individuals, with a column for each fitted row."""
        storage, _, labels = read_matrix(kinship, "kinship")
        matrix = storage.to_array()
        if labels is not None and self._kinship.labels is not None:
            fitted = self._labels()[self._positions]
            matrix = matrix[:, sample_positions(kinship.columns, fitted, "the fit", "kinship")]
        elif matrix.shape[1] == len(self._b):
            matrix = matrix[:, self._positions]
        if matrix.shape[1] != self.n_obs or not np.isfinite(matrix).all():
            raise InputError(
                f"kinship needs a finite column for each of the {self.n_obs} fitted individuals"
            )
        return matrix

    def _read(self, new: Data, kinship: Data = None, random: bool = True) -> NewEffects:
        everyone = new is None and kinship is None
        if new is None:
            if self._data.X.shape[1]:
                raise ValueError("the fit has columns of X, so new must give them")
            count = len(self._b if everyone else kinship)
            new = np.empty((count, 0)) if self._data.formula is None else frame({}, range(count))
            found = read_new(self._data, new)
            found.rows.labels = self._kinship.labels if everyone else row_labels(kinship)
        else:
            found = read_new(self._data, new)
        if not flag(random, "random"):
            return NewEffects(found)
        rows = found.rows
        if kinship is not None:
            matrix = self._kinship_with_fitted(kinship)
            order = rows.match(len(matrix), row_labels(kinship), "kinship")
            blups = product(matrix, self._dual[:, None])[:, 0]
            blups = blups if order is None else blups[order]
            return NewEffects(found, None, math.nan, blups[rows.positions()])
        if everyone:
            return NewEffects(found, self._indicators(rows.positions()))
        if rows.labels is None or self._kinship.labels is None:
            raise ValueError(
                "pass kinship=, with a row per new individual and a column per fitted one, "
                "or random=False"
            )
        positions = sample_positions(self._labels(), rows.index(), "new", "kinship")
        return NewEffects(found, self._indicators(positions))

    @documented(RESULT)
    def predict(self, new: Data = None, *, kinship: Data = None, random: bool = True) -> Floats:
        """The fixed effects of `new` plus the genomic BLUP.

        Parameters
        ----------
        new : matrix or frame, optional
            The new rows, or None if the fit has no columns of X. With neither this nor `kinship`,
            every individual in the fit's matrix is predicted.
        kinship : matrix or frame, optional
            A row per new individual and a column per fitted one. Without it, the labels of `new`
            are looked up in the fit's own matrix.
        {random}
        """
        return self._mean(self._read(new, kinship, random))

    def _variance_parts(self) -> list[str | Grid]:
        cells = self._variance_cells([self.genetic_variance])
        note = f"Heritability: {number(self.heritability)} (se {number(self.heritability_se, 3)})"
        return [Grid("Random effects:", ["kinship", "Residual"], cells), note]
