"""The result of `lmm` with grouping terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from lsq._types import Data, Floats
from lsq.inputs.checks import flag
from lsq.inputs.formula.model_frame import FormulaSchema
from lsq.inputs.grouping import RandomTerm
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import with_covariates
from lsq.report.summary import Grid, aligned, fixed
from lsq.results.base import derived
from lsq.results.mixed.estimated import EstimatedFit, require_residual_variation
from lsq.results.mixed.fit import FixedPart, NewEffects
from lsq.solvers.mixed.criterion import Criterion, State
from lsq.solvers.mixed.effects import GroupedEffects, by_term
from lsq.solvers.mixed.optimizer import SINGULAR, minimize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Random effects this many times the residual standard deviation leave only rounding in it.
_LARGEST_RATIO = 1e7


class GroupedFit(EstimatedFit):
    """A mixed model with terms such as (x | g)."""

    _terms: list[RandomTerm]

    def __init__(self, data: ModelData, terms: list[RandomTerm], reml: bool) -> None:
        terms, n = sorted(terms, key=lambda term: -term.grouping.count), data.rows.n_kept
        fixed_part = FixedPart(data)
        require_residual_variation(fixed_part)
        effects = GroupedEffects(
            [
                (t.grouping.codes, t.grouping.count, data.weighted(t.columns(data.variables, n)))
                for t in terms
            ]
        )
        criterion = Criterion(effects, fixed_part.matrix(), reml)
        state = self._minimize(criterion)
        super().__init__(data, fixed_part, criterion, state)
        self._set(_terms=terms, residuals=self._rotated_residuals() / data.weighted(np.ones(n)))
        self._set(
            singular=any(np.linalg.eigvalsh(factor)[0] < SINGULAR for factor in state.factors)
        )

    def _minimize(self, criterion: Criterion) -> State:
        state = minimize(criterion, 1.0, _LARGEST_RATIO)
        if max(np.linalg.eigvalsh(factor)[-1] for factor in state.factors) > _LARGEST_RATIO / 2:
            raise ValueError("the random effects fit y exactly, so the residual variance is 0")
        return state

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        return self._criterion.effects.shapes

    def _groupings(self) -> dict[str, list[int]]:
        members: dict[str, list[int]] = {}
        for k, term in enumerate(self._terms):
            members.setdefault(term.grouping.name, []).append(k)
        return members

    def _roots(self) -> list[Floats]:
        pairs = zip(self._terms, self._state.factors, strict=True)
        return [term.to_reported() @ factor for term, factor in pairs]

    @property
    def variance_components(self) -> dict[str, Floats]:  # type: ignore[override]
        """By grouping: the covariance matrix of the effects of one level."""
        blocks = [self.sigma2 * root @ root.T for root in self._roots()]
        return {
            name: linalg.block_diag(*(blocks[k] for k in ks))
            for name, ks in self._groupings().items()
        }

    def _frames(self, values: Floats) -> dict[str, pd.DataFrame]:
        parts = by_term(values, self._shapes)
        return {
            name: pd.DataFrame(
                np.hstack([parts[k] for k in ks]),
                self._terms[ks[0]].grouping.labels(),
                [column for k in ks for column in self._terms[k].names()],
            )
            for name, ks in self._groupings().items()
        }

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """By grouping: b̂ = GZ'V⁻¹(y − Xβ̂), one row per level."""
        return self._frames(self._as_reported(self._b[:, None])[:, 0])

    @property
    def random_effects_sd(self) -> dict[str, pd.DataFrame]:
        """By grouping: the standard deviations of the effects given y and β̂."""
        return self._frames(np.sqrt(self.sigma2 * self._conditional_variances()))

    def _as_reported(self, b: Floats) -> Floats:
        pairs = zip(self._terms, by_term(b, self._shapes), strict=True)
        parts = [np.einsum("ab,lbc->lac", term.to_reported(), part) for term, part in pairs]
        return np.vstack([part.reshape(len(part) * part.shape[1], b.shape[1]) for part in parts])

    def _effect_names(self) -> list[str]:
        terms = self._terms
        return [
            f"{t.grouping.name}[{level}]:{name}"
            for t in terms
            for level in t.grouping.labels()
            for name in t.names()
        ]

    @derived
    def _variances(self) -> Floats:
        effects = self._conditional()
        assert isinstance(effects, GroupedEffects)
        parts = [
            np.einsum("ab,lbc,ac->la", root, effects.inverse_blocks(k), root)
            for k, root in enumerate(self._roots())
        ]
        return np.asarray(np.maximum(np.concatenate([part.ravel() for part in parts]), 0))

    def _conditional_variances(self) -> Floats:
        return self._variances

    def _read(self, new: Data, random: bool = True, allow_new_groups: bool = False) -> NewEffects:
        schema, terms = self._data.schema, self._terms if flag(random, "random") else []
        assert isinstance(schema, FormulaSchema)
        values, rows = schema.evaluate(
            new, "new", [name for term in terms for name in term.variables()]
        )
        found, n = (
            with_covariates(self._data, schema.predictors(values, rows), new, None),
            rows.n_kept,
        )
        if not terms or n == 0:
            return NewEffects(found, None)
        blocks, unseen = [], np.zeros(n)
        for term, factor, (levels, width) in zip(
            terms, self._state.factors, self._shapes, strict=True
        ):
            codes, columns = term.grouping.read(values, allow_new_groups), term.columns(values, n)
            absent = np.flatnonzero(codes < 0)
            unseen[absent] += np.square(columns[absent] @ factor).sum(axis=1)
            codes[absent], columns[absent] = 0, 0
            places = codes if width == 1 else (codes[:, None] * width + np.arange(width)).ravel()
            entries = columns.ravel(), places, np.arange(0, (n + 1) * width, width)
            blocks.append(sparse.csr_array(entries, (n, levels * width)))
        return NewEffects(
            found, sparse.hstack(blocks, format="csr") if blocks[1:] else blocks[0], unseen
        )

    def predict(self, new: Data, *, random: bool = True, allow_new_groups: bool = False) -> Floats:
        """With the groups' effects, or with `random=False` the population values.

        A group that the fit has not seen is an error unless `allow_new_groups`; its effects are
        then 0.
        """
        return self._mean(self._read(new, random, allow_new_groups))

    def _variance_parts(self) -> list[str | Grid]:
        groups, names, variances, correlations = [], [], [], []
        for term, root in zip(self._terms, self._roots(), strict=True):
            covariance = self.sigma2 * root @ root.T
            sd = np.sqrt(covariance.diagonal())
            scaled = covariance / np.where(np.outer(sd, sd) > 0, np.outer(sd, sd), np.nan)
            groups += [term.grouping.name] + [""] * (len(sd) - 1)
            names += term.names()
            variances += list(sd**2)
            correlations += [" ".join(fixed(row[:i], 2)) for i, row in enumerate(scaled)]
        variances.append(self.sigma2)
        cells = {
            "Name": [*names, ""],
            "Variance": aligned(variances),
            "Std. Dev.": aligned(np.sqrt(variances)),
        }
        if any(correlations):
            cells["Corr"] = [*correlations, ""]
        sizes = (
            f"{name}, {self._terms[ks[0]].grouping.count}" for name, ks in self._groupings().items()
        )
        return [
            Grid("Random effects:", [*groups, "Residual"], cells),
            f"Groups: {'; '.join(sizes)}",
        ]

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Any:
        """The caterpillar plot of the conditional modes. `ax` serves a single panel."""
        from lsq.report.figures.mixed import caterpillar

        return caterpillar(self.random_effects, self.random_effects_sd, level, ax)
