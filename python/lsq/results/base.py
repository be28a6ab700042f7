"""What every result shares: it cannot be changed, and a fit has one set of names."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import numpy as np

from lsq._types import Data, Floats, Ints
from lsq.inputs.model_data import FitData, refuse_without_rows
from lsq.results.docstrings import RESULT
from lsq.runtime.docstrings import documented

if TYPE_CHECKING:
    import pandas as pd

    from lsq.report.summary import Summary

T = TypeVar("T")


class Frozen:
    """Attributes are set once, through `_set`, and arrays among them are read-only."""

    def _set(self, **attributes: Any) -> None:
        for value in attributes.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        self.__dict__.update(attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")


class derived(cached_property[T], Generic[T]):
    """An attribute of a `Frozen` that is computed when it is first read."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        # cached_property's own lock, in Python 3.11, is shared by all instances.
        value = self.func(instance)
        instance._set(**{str(self.attrname): value})
        return value


class Described(Frozen, ABC):
    """A result that knows the columns and rows that it was fitted to."""

    _data: FitData

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @abstractmethod
    def summary(self) -> Summary:
        """A report that prints as text and renders as HTML in a notebook."""

    @property
    def names(self) -> list[str]:
        """One name per column of X."""
        return self._data.schema.names()

    @property
    def param_names(self) -> list[str]:
        """`names`, with "Intercept" first if the model has one."""
        return ["Intercept"] * self._data.intercept + self.names

    @property
    def n_obs(self) -> int:
        """The number of rows that were fitted."""
        return self._data.rows.n_kept

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._data.rows.n_dropped

    @property
    def rows(self) -> Ints:
        """The positions in the input of the rows that were fitted."""
        return self._data.in_memory().rows.positions().copy()


@documented(RESULT)
class Fit(Described):
    """A fitted model. `residuals` is y − `fitted`, unweighted, on the rows in `rows`.

    Every model's fit has these members, so this is the class for a type hint that takes any of
    them.

    Attributes
    ----------
    {params}

    Examples
    --------
    >>> import lsq
    >>> fit = lsq.ols("Hwt ~ Bwt", lsq.datasets.cats())
    >>> isinstance(fit, lsq.Fit), fit.param_names, fit.n_obs
    (True, ['Intercept', 'Bwt'], 144)
    """

    params: Floats

    @derived
    def residuals(self) -> Floats:
        """y − `fitted`. A fit that had the rows sets this at once."""
        refuse_without_rows("a fitted value or residual")

    @property
    def coef(self) -> Floats:
        """One coefficient per column of X."""
        return self.params[..., int(self._data.intercept) :]

    @property
    def intercept(self) -> Any:
        """A float, or one for each response of a fit that has several."""
        value = self.params[..., 0] if self._data.intercept else np.zeros(self.params.shape[:-1])
        return value if value.ndim else float(value)

    @derived
    def fitted(self) -> Floats:
        """ŷ for each of `rows`."""
        return -self.residuals + self._data.in_memory().y

    @abstractmethod
    @documented(RESULT)
    def predict(self, new: Data) -> Floats:
        """The fitted mean for each row of `new`.

        Parameters
        ----------
        {new}
        """

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """One row per parameter."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_obs} rows, {self.params.shape[-1]} parameters>"
