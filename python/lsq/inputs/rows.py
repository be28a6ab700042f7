"""Which rows a fit uses, and how every side array is matched to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lsq._types import Data, Ints
from lsq.inputs.frames import is_frame, pandas_column, row_labels
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger

if TYPE_CHECKING:
    import pandas as pd


@dataclass(slots=True)
class Rows:
    """The rows of the input, with their labels if they have any, and those that were kept."""

    count: int
    labels: Any = None
    kept: Ints | None = None
    n_dropped: int = 0  # for a missing value
    n_weightless: int = 0
    # Samples are joined on their IDs, and an input may lack some or have more.
    samples: Any = None
    samples_name: str = ""
    n_unmatched: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_samples(cls, samples: Data, name: str = "G") -> Rows:
        return cls(len(samples), samples.index, samples=samples, samples_name=name)

    def locate(self, values: Data, name: str) -> Ints:
        """Each row's position in a labelled input, by sample ID, or −1."""
        from lsq.inputs.samples import family_ids, full_ids, locate_samples

        families = [family_ids(side) for side in (values, self.samples)]
        agreed = None in families or families[0] == families[1]
        if agreed and values.index.equals(self.labels):
            return np.arange(self.count)
        ours = self.labels if self.samples is None else full_ids(self.samples)
        positions = locate_samples(full_ids(values), ours, self.samples_name or "G", name)
        shared = int((positions >= 0).sum())
        self.n_unmatched[name] = len(values) - shared
        logger.info(
            "%s and %s share %d samples; left out: %d only in the first, %d only in the second",
            self.samples_name or "G",
            name,
            shared,
            self.count - shared,
            len(values) - shared,
        )
        return positions

    def conform(self, values: Data, name: str) -> Data:
        """A labelled input in the order of the samples, with NaN for those that it lacks."""
        if self.samples is None or row_labels(values) is None:
            return values
        from lsq.inputs.samples import mask_unknown_sex

        positions = self.locate(values, name)
        values = mask_unknown_sex(values.reset_index(drop=True))
        return values.reindex(positions).set_axis(self.labels)

    @property
    def n_kept(self) -> int:
        return self.count if self.kept is None else len(self.kept)

    def positions(self) -> Ints:
        return np.arange(self.count) if self.kept is None else self.kept

    def index(self) -> pd.Index[Any]:
        """The labels of the kept rows, or their positions in the input."""
        import pandas as pd

        labels = pd.RangeIndex(self.count) if self.labels is None else self.labels
        return labels if self.kept is None else labels[self.kept]

    def describe(self, position: int) -> str:
        label = position if self.labels is None else self.labels[[position]].tolist()[0]
        return f"row {position}" + ("" if label == position else f" (label {label!r})")

    def match(self, length: int, labels: Any, name: str) -> Ints | None:
        """The order that puts another input's rows in ours, or None if they are already in it."""
        if length != self.count:
            raise InputError(f"{name} has {length} rows, but the other inputs have {self.count}")
        if labels is None or labels is self.labels:
            return None
        if self.labels is None:
            self.labels = labels
        if labels.equals(self.labels):
            return None
        cure = "give both the same index, or pass plain arrays to match by position"
        if not (labels.is_unique and self.labels.is_unique):
            raise InputError(f"the index of {name} differs and labels repeat; {cure}")
        order = np.asarray(labels.get_indexer(self.labels), np.int64)
        if (order < 0).any():
            absent = self.labels[order < 0].tolist()[0]
            raise InputError(f"the index of {name} lacks the label {absent!r}; {cure}")
        return order

    def group_codes(self, values: Data, name: str) -> tuple[Ints, int]:
        """One label per row, as codes 0…k − 1 for the kept rows in sorted order, and k."""
        from lsq.inputs.levels import factorize  # loads pandas

        if is_frame(values) and values.shape[1] == 1:
            values = values[values.columns[0]]
        if np.ndim(values) != 1:
            raise InputError(f"{name} must hold one label per row")
        values = self.conform(values, name)
        labels = row_labels(values)
        column = pandas_column(values)
        rows = Rows(self.count, self.labels, self.kept)
        if len(column) == self.n_kept != self.count:
            rows = Rows(self.n_kept, None if self.labels is None else self.index())
        order = rows.match(len(column), labels, name)
        positions = rows.positions() if order is None else order[rows.positions()]
        codes, levels = factorize(column.take(positions))
        if (codes < 0).any():
            place = self.describe(int(self.positions()[np.argmin(codes)]))
            raise InputError(f"{name} is missing at {place}; give every row a label")
        return codes.astype(np.int64), len(levels)
