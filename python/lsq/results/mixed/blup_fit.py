"""The result of `blup`."""

from __future__ import annotations

import numpy as np

from lsq._types import Data, Floats
from lsq.inputs.checks import flag
from lsq.inputs.effects_matrix import read_z
from lsq.inputs.new_rows import read_new
from lsq.inputs.schema import MatrixSchema
from lsq.linalg.dense import product
from lsq.report.summary import Summary
from lsq.report.tables import heading, rows_note
from lsq.results.base import derived
from lsq.results.docstrings import RESULT
from lsq.results.mixed.fit import MixedFit, NewEffects
from lsq.results.mixed.fixed_part import FixedPart
from lsq.runtime.docstrings import documented
from lsq.solvers.mixed.gls import Gls
from lsq.solvers.mixed.known import KnownEffects


@documented(RESULT)
class BlupFit(MixedFit):
    """A mixed model with known covariances, from `blup`.

    Attributes
    ----------
    {params}
    random_effects : ndarray
        b̂, with one entry per column of Z.
    sigma2 : float
        R if that is a multiple of the identity, and otherwise 1.
    df : ndarray
        Infinite, since the variances are known.

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.blup(None, [1, 3, 5, 7], Z=[[1, 0], [1, 0], [0, 1], [0, 1]], G=0.5)
    >>> fit.fitted.round(6)
    array([3., 3., 5., 5.])
    """

    random_effects: Floats
    _effects: KnownEffects
    _modes: Floats
    _z_schema: MatrixSchema

    def __init__(
        self,
        fixed: FixedPart,
        gls: Gls,
        modes: Floats,
        effects: KnownEffects,
        z_schema: MatrixSchema,
        sigma2: float,
    ) -> None:
        b = effects.scaled(product(modes, gls.to_residual))
        residuals = fixed.times(gls.to_residual) - effects.times(b)[:, 0]
        super().__init__(fixed, gls, b[:, 0], residuals, sigma2)
        self._set(_effects=effects, _modes=modes[:, :-1], _z_schema=z_schema)
        self._set(random_effects=self._b, df=np.full(len(self.params), np.inf))

    def _conditional(self) -> tuple[KnownEffects, Floats]:
        return self._effects, self._modes

    def _effect_names(self) -> list[str]:
        return self._z_schema.names()

    def _conditional_variances(self) -> Floats:
        return self._effects.conditional_variances()

    @derived
    def random_effects_sd(self) -> Floats:
        """The standard deviation of b̂ − b, which includes the uncertainty of β̂."""
        return self.posterior().sd[len(self.params) :]

    def _read(self, new: Data, Z: Data = None, random: bool = True) -> NewEffects:
        rows = read_new(self._data, new)
        if not flag(random, "random"):
            return NewEffects(rows)
        if Z is None:
            raise ValueError("pass the Z of the new rows, or random=False for population values")
        storage, own, _ = self._z_schema.read(Z, "Z")
        return NewEffects(rows, read_z(storage, own.labels, self._z_schema, rows.rows))

    @documented(RESULT)
    def predict(self, new: Data, *, Z: Data = None, random: bool = True) -> Floats:
        """Xβ̂ + Zb̂, or with `random=False` Xβ̂.

        Parameters
        ----------
        {new}
        Z : matrix or frame, optional
            The rows of Z for `new`. They are needed unless `random` is False.
        {random}
        """
        return self._mean(self._read(new, Z, random))

    def summary(self) -> Summary:
        title = heading("Mixed model with known covariances", self._data)
        note = f"{len(self._b)} random effects  ({rows_note(self._data)})"
        table = self._fixed_effects_parts("Fixed effects (normal tests):", None)
        return Summary([title, *table, note])
