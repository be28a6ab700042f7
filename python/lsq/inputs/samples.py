"""Joining inputs on sample IDs, which are text."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lsq._types import Ints
from lsq.runtime.errors import InputError

Table = TypeVar("Table", pd.DataFrame, "pd.Series[Any]")


def _keys(labels: Any, with_family: bool) -> Any:
    if labels.nlevels == 1:
        return pd.Index(labels.astype(str))
    individual = labels.get_level_values(-1).astype(str)
    return pd.Index(
        labels.get_level_values(0).astype(str) + " " + individual if with_family else individual
    )


def _is_numeric(labels: Any) -> bool:
    return bool(labels.get_level_values(-1).dtype.kind in "iuf")


class Families(list[list[str]]):
    """The IIDs and their FIDs, kept in `attrs`, which pandas copies at every step."""

    def __deepcopy__(self, _: Any) -> Families:
        return self


def label_by_sample(values: Table, families: Any, individuals: Any) -> Table:
    """Indexes a new frame or Series by IID, or by (FID, IID) where families reuse IIDs."""
    index: pd.Index[Any] = pd.Index(individuals, dtype=str, name="sample")
    values.attrs = {}
    if families is not None and len({*(ids := individuals.tolist())}) == len(ids):
        values.attrs = {"family_ids": Families([ids, families.tolist()])}
    elif families is not None:
        index = pd.MultiIndex.from_arrays(
            [pd.Index(families, dtype=str), index], names=["family", "sample"]
        )
    values.index = index
    return values


def family_ids(values: Any) -> Any:
    """The `Families` of an input, or None."""
    return getattr(values, "attrs", {}).get("family_ids")


def mask_unknown_sex(values: Table) -> Table:
    """With NaN for PLINK's 0 in a column named sex, unless that column is coded 0 and 1."""
    if isinstance(values, pd.Series):
        codes = set(values.dropna()) if str(values.name).lower() == "sex" else set()
        is_plink = (2 in codes and codes <= {0, 1, 2}) or ("0" in codes and len(codes) > 2)
        return values.mask(values.isin([0, "0"])) if is_plink else values
    names = [name for name in values.columns if str(name).lower() == "sex"]
    return values.assign(**{n: mask_unknown_sex(values[n]) for n in names}) if names else values


def full_ids(values: Any) -> Any:
    """The index of a labelled input, with FIDs as its first level where it has informative ones."""
    index = values.index
    families = family_ids(values)
    if index.nlevels == 1 and families and not _is_numeric(index):
        known = list(map(dict(zip(*families, strict=True)).get, index.tolist()))
        if None not in known:
            index = pd.MultiIndex.from_arrays([known, index])
    if index.nlevels > 1 and (index.get_level_values(0).astype(str) == "0").all():
        index = index.get_level_values(-1)
    return index


def locate_samples(available: Any, wanted: Any, wanted_name: str, available_name: str) -> Ints:
    """The position in `available` of each wanted sample, or −1.

    Samples are matched on IID, and on FID too where both indexes have it as their first level.
    """
    if _is_numeric(available) != _is_numeric(wanted):
        name = available_name if _is_numeric(available) else wanted_name
        raise InputError(
            f"{name} has an integer index, which may be row numbers rather than sample IDs; index "
            "it by IDs as text (read_phenotypes does), or pass a plain array in sample order"
        )
    with_family = available.nlevels > 1 and wanted.nlevels > 1
    ours, theirs = _keys(available, with_family), _keys(wanted, with_family)
    for keys, name in ((ours, available_name), (theirs, wanted_name)):
        if not keys.is_unique:
            cure = "" if with_family else "; if families reuse IDs, index both by (FID, IID)"
            raise InputError(
                f"{name} has the sample ID {keys[keys.duplicated()][0]!r} more than once{cure}"
            )
    positions = np.asarray(ours.get_indexer(theirs), np.int64)
    shared = int((positions >= 0).sum())
    if len(theirs) and (shared == 0 or 2 * shared < min(len(ours), len(theirs))):
        others = ours[~ours.isin(theirs)]
        common = (
            f"only {shared} of their {len(theirs)} and {len(ours)} samples"
            if shared
            else "no sample"
        )
        raise InputError(
            f"{wanted_name} and {available_name} have {common} in common: other IDs look like "
            f"{theirs[np.argmin(positions)]!r} and {others[0] if len(others) else None!r}. Write "
            "the IDs alike, or if the overlap is right, select the shared samples first"
        )
    return positions


def sample_positions(available: Any, wanted: Any, wanted_name: str, available_name: str) -> Ints:
    """`locate_samples`, where every wanted sample must be present."""
    positions = locate_samples(available, wanted, wanted_name, available_name)
    if (positions < 0).any():
        raise InputError(
            f"{available_name} lacks the sample {wanted[np.argmin(positions)]!r} of {wanted_name}"
        )
    return positions
