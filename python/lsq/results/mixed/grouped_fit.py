"""The result of `lmm` with grouping terms."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from lsq import _core
from lsq._types import Data, Floats
from lsq.inputs.checks import flag
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.grouping import RandomTerm
from lsq.inputs.new_rows import with_covariates
from lsq.report.summary import Grid, fixed
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.mixed.estimated import EstimatedFit
from lsq.results.mixed.fit import NewEffects
from lsq.results.mixed.fixed_part import FixedPart
from lsq.runtime.docstrings import documented
from lsq.solvers.mixed import grouped
from lsq.solvers.mixed.gls import Curvature, Estimate, spherical_modes


@documented(RESULT)
class GroupedFit(EstimatedFit):
    """A mixed model with terms such as (x | g). Its tests use Satterthwaite's degrees of freedom.

    `fitted` and `residuals` include the random effects.

    Attributes
    ----------
    {params, df, sigma2, reml, loglik, singular}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.lmm("Reaction ~ Days + (1 | Subject)", lsq.datasets.sleepstudy())
    >>> fit.random_effects["Subject"].shape, round(fit.sigma2)
    ((18, 1), 960)
    """

    _terms: list[RandomTerm]
    _z: list[grouped.Term]  # the same terms, on the fitted rows

    def __init__(
        self,
        fixed_part: FixedPart,
        estimate: Estimate,
        reml: bool,
        terms: list[RandomTerm],
        z: list[grouped.Term],
    ) -> None:
        super().__init__(fixed_part, estimate, reml)
        self._set(_terms=terms, _z=z)

    def _factored(self) -> _core.RandomEffects:
        """A factor of the caller's own, so that threads can share the fit."""
        effects = _core.RandomEffects(self._z)
        effects.factor(self._factors)
        return effects

    def _conditional(self) -> tuple[_core.RandomEffects, Floats]:
        effects = self._factored()
        return effects, spherical_modes(effects, self._fixed.matrix())[:, :-1]

    def _find_curvature(self) -> Curvature:
        return grouped.curvature(self._z, self._fixed.matrix(), self.reml, self._factors, self._gls)

    @derived
    def _basis(self) -> Floats:
        return self._fixed.matrix()

    def _criterion_parts(self, factors: list[Floats]) -> tuple[float, Floats]:
        return grouped.criterion_parts(self._z, self._basis, factors)

    def _reported_terms(self) -> list[tuple[str, list[str], Floats]]:
        return [(term.grouping.name, term.names(), term.to_reported()) for term in self._terms]

    def _by_term(self, values: Floats) -> list[Floats]:
        """Rows that run over the effects, as (levels, width, …) for each term."""
        parts = np.split(values, np.cumsum([z.levels * z.width for z in self._z[:-1]]))
        pairs = zip(self._z, parts, strict=True)
        return [part.reshape(z.levels, z.width, *values.shape[1:]) for z, part in pairs]

    def _roots(self) -> list[Floats]:
        """For each term, a square root of the covariance of the reported effects, over σ."""
        return [t.to_reported() @ f for t, f in zip(self._terms, self._factors, strict=True)]

    @property
    def variance_components(self) -> dict[str, Floats]:
        blocks = [self.sigma2 * root @ root.T for root in self._roots()]
        return {
            name: linalg.block_diag(*(blocks[k] for k in members))
            for name, members in self._groups().items()
        }

    def _frames(self, values: Floats) -> dict[str, pd.DataFrame]:
        parts = self._by_term(values)
        return {
            name: pd.DataFrame(
                np.hstack([parts[k] for k in members]),
                self._terms[members[0]].grouping.labels(),
                [column for k in members for column in self._terms[k].names()],
            )
            for name, members in self._groups().items()
        }

    def _as_reported(self, b: Floats) -> Floats:
        pairs = zip(self._terms, self._by_term(b), strict=True)
        parts = [np.einsum("ab,lbc->lac", term.to_reported(), part) for term, part in pairs]
        return np.vstack([part.reshape(len(part) * part.shape[1], b.shape[1]) for part in parts])

    def _effect_names(self) -> list[str]:
        return [
            f"{term.grouping.name}[{level}]:{name}"
            for term in self._terms
            for level in term.grouping.labels()
            for name in term.names()
        ]

    def _conditional_variances(self) -> Floats:
        effects = self._factored()
        parts = []
        for k, root in enumerate(self._roots()):
            blocks = effects.inverse_blocks(k).reshape(-1, *root.shape)
            parts.append(np.einsum("ab,lbc,ac->la", root, blocks, root).ravel())
        return np.asarray(np.maximum(np.concatenate(parts), 0))

    def _read(self, new: Data, random: bool = True, allow_new_groups: bool = False) -> NewEffects:
        schema = self._data.schema
        assert isinstance(schema, FormulaSchema)
        terms = self._terms if flag(random, "random") else []
        values, rows = schema.evaluate(new, "new", [v for term in terms for v in term.variables()])
        found = with_covariates(self._data, schema.predictors(values, rows), new, None)
        n = rows.n_kept
        if not terms or n == 0:
            return NewEffects(found)
        blocks = []
        unseen_variance = np.zeros(n)
        for term, factor in zip(terms, self._factors, strict=True):
            codes = term.grouping.read(values, flag(allow_new_groups, "allow_new_groups"))
            columns = term.columns(values, n)
            unseen = np.flatnonzero(codes < 0)
            unseen_variance[unseen] += np.square(columns[unseen] @ factor).sum(axis=1)
            codes[unseen] = columns[unseen] = 0
            width = len(factor)
            places = codes[:, None] * width + np.arange(width)
            entries = columns.ravel(), places.ravel(), np.arange(n + 1) * width
            blocks.append(sparse.csr_array(entries, (n, term.grouping.n_levels * width)))
        return NewEffects(found, sparse.hstack(blocks, format="csr"), unseen_variance)

    @documented(RESULT)
    def predict(self, new: Data, *, random: bool = True, allow_new_groups: bool = False) -> Floats:
        """With the groups' effects, or with `random=False` the population values.

        Parameters
        ----------
        {new, random, allow_new_groups}
        """
        return self._mean(self._read(new, random, allow_new_groups))

    def _variance_parts(self) -> list[str | Grid]:
        groups = []
        names = []
        variances = []
        correlations = []
        for term, root in zip(self._terms, self._roots(), strict=True):
            covariance = self.sigma2 * root @ root.T
            sd = np.sqrt(covariance.diagonal())
            scaled = covariance / np.where(np.outer(sd, sd) > 0, np.outer(sd, sd), np.nan)
            groups += [term.grouping.name] + [""] * (len(sd) - 1)
            names += term.names()
            variances += list(sd**2)
            correlations += [" ".join(fixed(row[:i], 2)) for i, row in enumerate(scaled)]
        cells = {"Name": [*names, ""], **self._variance_cells(variances)}
        if any(correlations):
            cells["Corr"] = [*correlations, ""]
        sizes = {term.grouping.name: term.grouping.n_levels for term in self._terms}
        note = "Groups: " + "; ".join(f"{name}, {count}" for name, count in sizes.items())
        return [Grid("Random effects:", [*groups, "Residual"], cells), note]
