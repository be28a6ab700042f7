"""The result of `lmm` with several kinships, or with kinships beside grouping terms."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from lsq._types import Data, Floats, Ints
from lsq.inputs.checks import flag
from lsq.inputs.components import Component
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.kinship_matrix import centred_diagonal
from lsq.inputs.new_rows import read_new, with_covariates
from lsq.linalg.dense import product
from lsq.report.summary import Grid, aligned
from lsq.results.docstrings import RESULT
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.fit import NewEffects
from lsq.results.mixed.fixed_part import FixedPart
from lsq.runtime.docstrings import documented
from lsq.solvers.mixed.components import ComponentsModel
from lsq.solvers.mixed.gls import Curvature, Estimate, spherical_modes
from lsq.solvers.mixed.known import KnownEffects


def _indicators(component: Component, codes: Ints, loadings: Floats) -> sparse.csr_array:
    entries = loadings, codes, np.arange(len(codes) + 1)
    return sparse.csr_array(entries, (len(codes), len(component.labels)))


@documented(RESULT)
class ComponentsFit(EstimatedFit):
    """A mixed model in which each kinship, and each grouping term, has one variance.

    `random_effects` has a table for each, with the BLUP of every individual in a kinship, whether
    or not it had a record.

    Attributes
    ----------
    {params, df, sigma2, reml, loglik, singular}

    Examples
    --------
    >>> import lsq, numpy as np
    >>> families = np.kron(np.eye(3), np.ones((2, 2)))
    >>> fit = lsq.lmm(None, [1, 2, 5, 6, 9, 10], kinship={"family": families})
    >>> round(fit.variance_components["family"].item(), 2), round(fit.sigma2, 2)
    (15.75, 0.5)
    """

    _components: list[Component]
    _model: ComponentsModel
    _units: Floats  # what the solver's matrices were divided by
    _duals: list[Floats]  # by component: its BLUPs are its covariance, over v, times this

    def __init__(
        self,
        fixed_part: FixedPart,
        estimate: Estimate,
        reml: bool,
        components: list[Component],
        model: ComponentsModel,
        units: Floats,
    ) -> None:
        self._set(_components=components, _model=model, _units=units, _factors=estimate.factors)
        r = fixed_part.data.weighted(estimate.effects)
        duals = []
        blups = []
        for component, ratio in zip(components, self._ratios, strict=True):
            dual = ratio * np.bincount(
                component.codes, component.loadings * r, len(component.labels)
            )
            root = component.root
            blups.append(
                dual if root is None else product(root, product(root.T, dual[:, None]))[:, 0]
            )
            duals.append(dual * fixed_part.scale)
        super().__init__(fixed_part, estimate._replace(effects=np.concatenate(blups)), reml)
        self._set(_duals=duals)

    @property
    def _ratios(self) -> Floats:
        """Each variance over the residual one."""
        return np.square(self._factors).ravel() / self._units

    @property
    def variance_components(self) -> dict[str, Floats]:
        variances = self.sigma2 * self._ratios
        return {name: np.diag(variances[members]) for name, members in self._groups().items()}

    @property
    def variance_shares(self) -> pd.DataFrame:
        """Each component's `share` of the variance of y given X, and its `se`.

        A kinship's share is its heritability. The standard error is NaN at a boundary.
        """
        shares, se = self._summed_shares(np.eye(len(self._components)))
        names = [component.name for component in self._components]
        return pd.DataFrame({"share": shares, "se": se}, names)

    @property
    def genetic_variance(self) -> float:
        """The sum of the kinships' variances."""
        return float(self.sigma2 * self._is_kinship[0] @ self._ratios)

    @property
    def heritability(self) -> float:
        """The sum of the kinships' `variance_shares`."""
        return float(self._summed_shares(self._is_kinship)[0].item())

    @property
    def heritability_se(self) -> float:
        """From the curvature of the criterion; NaN if every kinship's variance is 0."""
        return float(self._summed_shares(self._is_kinship)[1].item())

    @property
    def _is_kinship(self) -> Floats:
        return np.array([[component.root is not None for component in self._components]], float)

    def _summed_shares(self, members: Floats) -> tuple[Floats, Floats]:
        """For each row of 0s and 1s, the share of those components and its standard error."""
        diagonals = [centred_diagonal(component.among_rows()) for component in self._components]
        parts = self._ratios * diagonals
        shares = parts / (parts.sum() + 1)
        slopes = members @ (np.diag(shares) - np.outer(shares, shares))  # by the logs of the ratios
        se = np.sqrt(np.einsum("ij,jk,ik->i", slopes, self._curvature.covariance, slopes))
        return members @ shares, np.where(se > 0, se, np.nan)

    def _find_curvature(self) -> Curvature:
        return self._model.curvature(self.reml, np.square(self._factors).ravel(), self._gls)

    def _criterion_parts(self, factors: list[Floats]) -> tuple[float, Floats]:
        point = self._model.at(np.square(factors).ravel(), self.reml)
        return point.log_determinant, point.triangle

    def _reported_terms(self) -> list[tuple[str, list[str], Floats]]:
        pairs = zip(self._components, self._units, strict=True)
        return [(c.name, [c.effect], np.array([[unit**-0.5]])) for c, unit in pairs]

    def _frames(self, values: Floats) -> dict[str, pd.DataFrame]:
        components = self._components
        parts = np.split(values, np.cumsum([len(c.labels) for c in components[:-1]]))
        return {
            name: pd.DataFrame(
                {components[k].effect: parts[k] for k in members}, components[members[0]].labels
            )
            for name, members in self._groups().items()
        }

    def _effect_names(self) -> list[str]:
        return [f"{c.name}[{label}]:{c.effect}" for c in self._components for label in c.labels]

    def _known_effects(self) -> KnownEffects:
        """As `blup` would have them."""
        weighted = self._data.weighted
        Z = [_indicators(c, c.codes, weighted(c.loadings)) for c in self._components]
        roots = [np.eye(len(c.labels)) if c.root is None else c.root for c in self._components]
        scaled = (root * np.sqrt(ratio) for root, ratio in zip(roots, self._ratios, strict=True))
        return KnownEffects(sparse.hstack(Z, format="csr"), linalg.block_diag(*scaled))

    def _conditional(self) -> tuple[KnownEffects, Floats]:
        effects = self._known_effects()
        return effects, spherical_modes(effects, self._model.B)[:, :-1]

    def _conditional_variances(self) -> Floats:
        return self._known_effects().conditional_variances()

    def _read(self, new: Data, random: bool = True, allow_new_groups: bool = False) -> NewEffects:
        components = self._components if flag(random, "random") else []
        schema = self._data.schema
        if isinstance(schema, FormulaSchema):
            needed = [name for c in components if c.term for name in c.term.variables()]
            values, rows = schema.evaluate(new, "new", needed)
            found = with_covariates(self._data, schema.predictors(values, rows), new, None)
        else:
            values = {}
            found = read_new(self._data, new)
        if not components or found.rows.n_kept == 0:
            return NewEffects(found)
        blocks = []
        unseen_variance = np.zeros(found.rows.n_kept)
        for component, ratio in zip(components, self._ratios, strict=True):
            codes, loadings = component.read(values, found.rows, allow_new_groups)
            unseen = codes < 0
            unseen_variance += np.where(unseen, ratio * loadings**2, 0)
            blocks.append(
                _indicators(component, np.maximum(codes, 0), np.where(unseen, 0, loadings))
            )
        return NewEffects(found, sparse.hstack(blocks, format="csr"), unseen_variance)

    @documented(RESULT)
    def predict(self, new: Data, *, random: bool = True, allow_new_groups: bool = False) -> Floats:
        """With every component's BLUP, or with `random=False` the population values.

        Individuals are looked up in the kinships as they were for the fit.

        Parameters
        ----------
        {new, random, allow_new_groups}
        """
        return self._mean(self._read(new, random, flag(allow_new_groups, "allow_new_groups")))

    def _variance_parts(self) -> list[str | Grid]:
        shares = self.variance_shares
        cells = {
            "Name": [*(component.effect for component in self._components), ""],
            **self._variance_cells(list(self.sigma2 * self._ratios)),
            "Share": [*aligned(shares["share"], 3), ""],
            "Its se": [*aligned(shares["se"], 2), ""],
        }
        return [Grid("Random effects:", [*shares.index, "Residual"], cells)]
