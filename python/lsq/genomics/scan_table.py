"""The table of a scan, gathered chunk by chunk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import Ints
from lsq.genomics.null_model import STATUSES, Estimates
from lsq.genomics.scan_traits import Traits

# This many rows go to a file at once. As text they take about 30 MB.
_ROWS_WRITTEN = 2**15


class ScanRows(NamedTuple):
    """Rows by their `places` in the whole table, which has all variants for each trait in turn."""

    places: Ints
    estimates: Estimates  # as vectors

    def take(self, chosen: Any) -> ScanRows:
        return ScanRows(self.places[chosen], self.estimates.mapped(lambda values: values[chosen]))


class ScanTable:
    def __init__(self, variants: pd.DataFrame, traits: Traits, max_p: float | None) -> None:
        self._variants = variants
        self._traits = traits
        self._max_p = max_p
        self._kept: list[ScanRows] = []

    def keep(self, rows: ScanRows) -> None:
        if self._max_p is not None:
            rows = rows.take(np.exp(rows.estimates.log_p) <= self._max_p)
        self._kept.append(rows)

    def keep_and_yield(self, chunks: Iterable[ScanRows]) -> Iterator[pd.DataFrame]:
        """Yields every row of one trait, whether or not it is kept."""
        for rows in chunks:
            self.keep(rows)
            trait = rows.places[0] // len(self._variants)
            for first in range(0, len(rows.places), _ROWS_WRITTEN):
                piece = rows.take(slice(first, first + _ROWS_WRITTEN))
                frame = _frame(self._variants_of(piece), piece, self._traits.binary[trait])
                yield frame.assign(trait=self._traits.names[trait])

    def finish(self, notes: list[dict[str, Any]], tests: list[str]) -> pd.DataFrame:
        """With several traits, each of the `notes` is in `attrs` by trait."""
        names = self._traits.names
        binary = self._traits.binary
        index, estimates = zip(*self._kept, strict=True)
        rows = ScanRows(np.concatenate(index), Estimates.stacked(estimates))
        self._kept = []
        if (np.diff(rows.places) < 0).any():
            rows = rows.take(np.argsort(rows.places, kind="stable"))
        variants = self._variants_of(rows) if self._max_p is not None else self._all_variants()
        hits = _frame(variants, rows, bool(binary.any()))
        hits.attrs.update(notes[0].items())
        if len(names) > 1:
            of_row = rows.places // len(self._variants)
            hits.insert(0, "trait", pd.Series(names).take(of_row).set_axis(hits.index))
            if binary.any() and not binary.all():
                hits["n_cases"] = hits["n_cases"].where(binary[of_row])
            hits.attrs = {
                key: {name: note[key] for name, note in zip(names, notes, strict=True)}
                for key in notes[0]
            }
        hits.attrs["test"] = (
            tests[0] if len({*tests}) == 1 else dict(zip(names, tests, strict=True))
        )
        if self._max_p is not None:
            hits.attrs["max_p"] = self._max_p
        if any(note["two_valued"] and not binary[k] for k, note in enumerate(notes)):
            hits.attrs["note"] = (
                "A two-valued (binary) trait got the linear test: beta is not a log odds ratio."
            )
        return hits

    def _variants_of(self, rows: ScanRows) -> pd.DataFrame:
        return self._variants.take(rows.places % len(self._variants)).set_axis(rows.places)

    def _all_variants(self) -> pd.DataFrame:
        return pd.concat([self._variants] * len(self._traits.names), ignore_index=True)


def _frame(variants: pd.DataFrame, rows: ScanRows, with_cases: bool) -> pd.DataFrame:
    found = rows.estimates
    status = pd.Categorical.from_codes(found.status, pd.Index(STATUSES))
    seen = status.categories[np.flatnonzero(np.bincount(found.status))]
    columns = {
        "freq": found.mean / 2,
        "n": found.n,
        **({"n_cases": found.n_cases} if with_cases else {}),
        "beta": found.beta,
        "se": found.se,
        "t": found.t,
        "p": np.exp(found.log_p),
        "neg_log10_p": 0.0 - found.log_p / np.log(10),
        "status": status.set_categories(seen),
    }
    return pd.concat([variants, pd.DataFrame(columns, variants.index, copy=False)], axis=1)
