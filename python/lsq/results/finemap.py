"""Inclusion probabilities and credible sets."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.model_data import ModelData
from lsq.inputs.new_rows import read_new
from lsq.linalg.predictor import LinearPredictor
from lsq.report.summary import Grid, Summary, aligned, fixed, listing
from lsq.report.tables import frame, rows_note
from lsq.results.base import Fit, Frozen
from lsq.results.docstrings import RESULT
from lsq.runtime.docstrings import documented
from lsq.solvers.finemap import CredibleSet, SingleEffects

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MEMBERS_SHOWN = 5


class Locus(NamedTuple):
    """What the solver found, among the columns that it was given."""

    effects: SingleEffects
    sets: list[CredibleSet]
    level: float
    max_effects: int


class FineMapping(Frozen):
    """What `finemap` returns. Vectors have an entry per column of X, or per row of the scan.

    Attributes
    ----------
    pip : array
        The posterior probability that each variant has an effect. It is 0 for one that was left
        out, as the `status` in `table()` tells.
    coef_sd : array
        The posterior standard deviation of `coef`. The variational fit tends to understate it.
    n_sweeps : int
        How often each effect was updated.

    Examples
    --------
    >>> import lsq
    >>> data = lsq.datasets.prostate()
    >>> lsq.finemap(data[["lcavol", "age", "lcp"]], data.lpsa).credible_sets
    [array([0])]
    """

    pip: Floats
    coef_sd: Floats
    n_sweeps: int
    _coef: Floats
    _locus: Locus
    _variants: pd.DataFrame
    _used: Ints
    _n: int

    def __init__(
        self, locus: Locus, variants: pd.DataFrame, used: Ints, units: Floats, n: int
    ) -> None:
        effects = locus.effects
        pip, coef, sd = np.zeros((3, len(variants)))
        pip[used] = effects.pip()
        coef[used] = effects.coef() * units
        sd[used] = effects.coef_sd() * units
        self._set(pip=pip, _coef=coef, coef_sd=sd, n_sweeps=effects.n_sweeps)
        self._set(_locus=locus, _variants=variants, _used=used, _n=n)

    @property
    def coef(self) -> Floats:
        """The posterior mean of each effect, per unit of its column or copy of its allele."""
        return self._coef

    @property
    def names(self) -> list[str]:
        """The name of each column, or the ID of each variant."""
        return list(map(str, self._variants["id"]))

    @property
    def n_obs(self) -> int:
        """The number of samples."""
        return self._n

    @property
    def credible_sets(self) -> list[Ints]:
        """Each set's members, as positions in `pip`. Strong sets and likely members come first."""
        return [self._used[each.members] for each in self._locus.sets]

    def set_table(self) -> pd.DataFrame:
        """A row per credible set, numbered from 1.

        Columns: lead (its likeliest variant), size, probability (that it holds its effect), purity
        (the least absolute correlation in it) and log10_bayes_factor.
        """
        sets = self._locus.sets
        factors = self._locus.effects.log_bayes_factors[[each.effect for each in sets]]
        columns = {
            "lead": [self._variants["id"].iloc[members[0]] for members in self.credible_sets],
            "size": [len(each.members) for each in sets],
            "probability": [each.probability for each in sets],
            "purity": [each.purity for each in sets],
            "log10_bayes_factor": factors / np.log(10),
        }
        return frame(columns, range(1, len(sets) + 1))

    def table(self) -> pd.DataFrame:
        """A row per variant, in order: its description, and these columns.

        pip; credible_set (the first that holds it, or 0); coef and coef_sd; neg_log10_p (of its
        own regression); and status ("ok", or why it was left out).
        """
        numbers = np.zeros(len(self.pip), np.int64)
        for number, members in reversed(list(enumerate(self.credible_sets, 1))):
            numbers[members] = number
        last = ["neg_log10_p", "status"]
        return self._variants.drop(columns=last).assign(
            pip=self.pip,
            credible_set=numbers,
            coef=self.coef,
            coef_sd=self.coef_sd,
            **{name: self._variants[name].to_numpy() for name in last},
        )

    def _samples_note(self) -> str:
        return f"statistics of {self._n} samples"

    def summary(self) -> Summary:
        """The credible sets, their likeliest members, and what was left out."""
        sets = self.set_table()
        level = f"{100 * self._locus.level:g}%"
        reasons = self._variants["status"].value_counts().drop("ok")
        left_out = [f"{count} {reason}" for reason, count in reasons.items()]
        parts: list[str | Grid] = [
            f"Fine-mapping of {len(self._used)} variants ({self._samples_note()})",
            f"Left out: {listing(left_out)}" if left_out else "",
        ]
        if sets.empty:
            return Summary([*parts, f"No {level} credible set."])
        cells = {
            "Size": list(map(str, sets["size"])),
            "Probability": fixed(sets["probability"], 3),
            "Least |r|": fixed(sets["purity"], 3),
            "log10 BF": fixed(sets["log10_bayes_factor"], 1),
        }
        parts.append(Grid(f"{level} credible sets:", list(map(str, sets.index)), cells))
        shown = [members[:_MEMBERS_SHOWN] for members in self.credible_sets]
        rows = np.concatenate(shown)
        cells = {
            "Set": [str(number) for number, members in enumerate(shown, 1) for _ in members],
            "PIP": fixed(self.pip[rows], 3),
            "Mean effect": aligned(self.coef[rows], 3),
        }
        ids = list(map(str, self._variants["id"].iloc[rows]))
        parts.append(Grid("Their likeliest members:", ids, cells))
        if len(sets) == self._locus.max_effects:
            parts.append("Every effect has a set, so there may be more: raise max_effects.")
        return Summary(parts)

    def plot(self) -> Figure:
        """The locus: −log₁₀ p above and `pip` below, with each credible set in its own colour."""
        from lsq.report.figures.locus import locus_plot

        sets = [each.members for each in self._locus.sets]
        return locus_plot(self.table(), self._used, sets)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        counts = f"{len(self._used)} variants, {len(self._locus.sets)} credible sets"
        return f"<{type(self).__name__}: {counts}>"


@documented(RESULT)
class FineMappingFit(FineMapping, Fit):
    """A `FineMapping` from X and y, which is also a fit, at the posterior mean.

    Attributes
    ----------
    {params}
    pip, coef_sd, n_sweeps
        As in `FineMapping`.

    Examples
    --------
    >>> import lsq
    >>> data = lsq.datasets.prostate()
    >>> found = lsq.finemap(data[["lcavol", "age", "lcp"]], data.lpsa)
    >>> found.pip.argmax().item(), found.predict(data[:2]).shape
    (0, (2,))
    """

    _data: ModelData
    _predictor: LinearPredictor

    def __init__(
        self,
        locus: Locus,
        variants: pd.DataFrame,
        used: Ints,
        units: Floats,
        data: ModelData,
        predictor: LinearPredictor,
    ) -> None:
        super().__init__(locus, variants, used, units, data.rows.n_kept)
        covariates = data.covariates.values if data.covariates else None
        residuals = predictor.residuals(data.target, data.X, covariates)[:, 0]
        params = predictor.params(intercept=True)[0]
        self._set(_data=data, _predictor=predictor, params=params, residuals=residuals)

    @documented(RESULT)
    def predict(self, new: Data, *, covariates: Data = None) -> Floats:
        """The posterior mean of y for each row of `new`.

        Parameters
        ----------
        {new, covariates}
        """
        return read_new(self._data, new, covariates).predict(self._predictor, self._data)[:, 0]

    def _samples_note(self) -> str:
        return rows_note(self._data)
