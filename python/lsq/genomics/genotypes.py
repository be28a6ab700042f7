"""Genotype calls with their variants and samples."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import AnyArray, Data, Floats, Ints
from lsq.genomics import quality
from lsq.genomics.annotations import Annotations
from lsq.genomics.matching import VariantSchema
from lsq.genomics.packed import PackedStorage
from lsq.genomics.plink_writing import write_plink
from lsq.genomics.scores import Match, Strand, score
from lsq.inputs.checks import fraction, whole_number
from lsq.inputs.frames import read_matrix
from lsq.inputs.samples import Table, label_by_sample, sample_positions
from lsq.inputs.schema import Cohort, Schema
from lsq.results.base import Frozen, derived
from lsq.runtime.progress import Progress

_STANDARD_FILTERS = (0.01, 0.05, 0.1, 1e-10)


class Genotypes(Frozen, Cohort):
    """A samples × variants matrix of allele counts, kept at two bits a call.

    Make one with `read_plink` or `Genotypes.from_numpy`. `G[rows, columns]` is a view, chosen by
    positions, slices, masks or IDs. Every model takes it as X.

    >>> G = Genotypes.from_numpy([[0, 1], [2, float("nan")], [1, 1]])
    >>> G[1:, :].variant_stats().freq.tolist()
    [0.75, 0.5]
    """

    _storage: PackedStorage
    _variants: Annotations
    _pedigree: Annotations

    def __init__(self, storage: PackedStorage, variants: Annotations, samples: Annotations) -> None:
        self._set(_storage=storage, _variants=variants, _pedigree=samples)

    @derived
    def _samples(self) -> pd.DataFrame:
        return label_by_sample(
            pd.DataFrame(self._pedigree.columns, copy=False),
            self._pedigree["fid"],
            self._pedigree["iid"],
        )

    @classmethod
    def from_numpy(cls, calls: Data, *, variants: Data = None, samples: Data = None) -> Genotypes:
        """From counts of 0, 1 or 2, with NaN (or −1, −9 or −127) for a missing call.

        `variants` and `samples` are frames with any of the usual columns.
        """
        storage, names, labels = read_matrix(calls, "calls")
        n, p = storage.shape
        packed = _core.pack_calls(storage.core())
        ids = names or [f"v{j + 1}" for j in range(p)]
        usual = {
            "chrom": "1",
            "id": ids,
            "cm": 0.0,
            "pos": np.arange(1, p + 1),
            "effect_allele": "A",
            "other_allele": "B",
        }
        iids = [f"s{i + 1}" for i in range(n)] if labels is None else list(map(str, labels))
        people = {"fid": "0", "iid": iids, "father": "0", "mother": "0", "sex": 0}
        tables = (
            Annotations.of(p, usual, variants, "variants"),
            Annotations.of(n, people, samples, "samples"),
        )
        return cls(PackedStorage((packed,), n, None, np.arange(p)), *tables)

    @property
    def shape(self) -> tuple[int, int]:
        """(samples, variants)"""
        return self._storage.shape

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def variants(self) -> pd.DataFrame:
        """Columns chrom, id, cm, pos, effect_allele (the one that is counted) and other_allele."""
        return self._variants.frame.copy()

    @property
    def samples(self) -> pd.DataFrame:
        """Columns fid, iid, father, mother, sex, pheno1, …, indexed by sample ID."""
        return self._samples.copy()

    def _labelled(self, values: Table) -> Table:
        """Gives a new frame or Series, in the order of the samples, their IDs as its index."""
        values.index = self._samples.index.view()
        values.attrs = {**values.attrs, **self._samples.attrs}
        return values

    def as_columns(self) -> tuple[PackedStorage, Schema, Any]:
        return self._storage, VariantSchema(self._variants.frame), self._samples

    def __getitem__(self, key: Any) -> Genotypes:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = self._sample_positions(rows), self._variant_positions(columns)
        storage = self._storage.take_columns(columns)
        if np.bincount(rows).max(initial=0) > 1:  # a view cannot repeat a sample
            parts = np.array_split(np.arange(len(columns)), 1 + storage.nbytes // 2**21)
            bands = (_core.dense(storage.take_columns(part).to_array(), rows) for part in parts)
            packed = np.vstack([_core.pack_calls(band) for band in bands])
            storage = PackedStorage((packed,), len(rows), None, np.arange(len(columns)))
        elif not np.array_equal(rows, np.arange(self.shape[0])):
            storage = storage.take_rows(rows)
        return Genotypes(storage, self._variants.take(columns), self._pedigree.take(rows))

    def _sample_positions(self, key: Any) -> Ints:
        if isinstance(key, pd.Series) and key.dtype == bool and key.index.dtype.kind not in "iu":
            if not key.index.equals(self._samples.index):
                key = key.iloc[
                    sample_positions(key.index, self._samples.index, "the genotypes", "the mask")
                ]
        elif isinstance(key, pd.MultiIndex) or _is_text(key):
            wanted = key if isinstance(key, pd.Index) else pd.Index(np.atleast_1d(key))
            return sample_positions(self._samples.index, wanted, "the selection", "the genotypes")
        return _positions(key, self.shape[0])

    def _variant_positions(self, key: Any) -> Ints:
        if not _is_text(key):
            return _positions(key, self.shape[1])
        wanted = pd.Index(np.atleast_1d(key))
        positions, absent = pd.Index(self._variants["id"]).get_indexer_non_unique(wanted)
        if len(absent):
            raise ValueError(f"there is no variant {wanted[absent[0]]!r}")
        return np.asarray(positions, np.int64)

    def to_numpy(self) -> Floats:
        """The calls as float64, with NaN where one is missing."""
        return self._storage.to_array()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.asarray(self.to_numpy(), dtype)

    def to_plink(self, prefix: str | os.PathLike[str]) -> None:
        """Write a fileset. The files appear together, and only once they are complete."""
        write_plink(self._storage, self._variants.frame, self._samples, prefix)

    @derived
    def _hwe_p(self) -> Floats:
        return quality.hardy_weinberg(self._storage, self._variants["chrom"], self._pedigree["sex"])

    def variant_stats(self, *, progress: bool = True) -> pd.DataFrame:
        """Per variant: id, n (calls), freq (of the effect allele), maf, missing, het and hwe_p."""
        with Progress(progress):
            columns = {"id": self._variants["id"], **quality.frequencies(self._storage)}
            return pd.DataFrame({**columns, "hwe_p": self._hwe_p})

    def sample_stats(self) -> pd.DataFrame:
        """Per sample: `missing`, the share of variants with no call."""
        return self._labelled(pd.DataFrame({"missing": self._missing_by_sample()}))

    def _missing_by_sample(self) -> Floats:
        incomplete = np.flatnonzero(self._storage.counts[:, 3])
        counts = self._storage.take_columns(incomplete).core().count_missing_by_sample()
        return counts / max(self.shape[1], 1)

    def filter(
        self,
        *,
        min_maf: float | None = None,
        max_missing: float | None = None,
        max_sample_missing: float | None = None,
        min_hwe_p: float | None = None,
        progress: bool = True,
    ) -> Genotypes:
        """A view without the samples, and then the variants, that fail the given limits.

        With no limit given it applies the usual four: 0.01, 0.05, 0.1 and 1e-10.
        """
        limits = (min_maf, max_missing, max_sample_missing, min_hwe_p)
        names = ("min_maf", "max_missing", "max_sample_missing", "min_hwe_p")
        maf, missing, sample_missing, hwe = (
            None if limit is None else fraction(limit, name, closed=True)
            for name, limit in zip(
                names, _STANDARD_FILTERS if limits == (None,) * 4 else limits, strict=True
            )
        )
        with Progress(progress):
            view = self
            if sample_missing is not None:
                kept = self._missing_by_sample() <= sample_missing
                view = self if kept.all() else self[kept]
            stats = quality.frequencies(view._storage)
            keep = np.nan_to_num(stats["maf"]) >= (maf or 0)
            keep &= stats["missing"] <= (1 if missing is None else missing)
            keep = keep & ~(view._hwe_p < hwe) if hwe else keep
            return view if keep.all() else view[:, keep]

    def prune(self, *, r2: float = 0.2, window: int = 200, progress: bool = True) -> Genotypes:
        """A view in which no two variants within `window` of each other on a chromosome pass `r2`.

        Of a linked pair the earlier variant stays. Variants that do not vary are left out.
        """
        chromosomes = pd.factorize(self._variants["chrom"])[0]
        order = np.argsort(chromosomes, kind="stable")
        with Progress(progress):
            places = np.flatnonzero(self._storage.moments()[1][order] > 0)
            leaders = (
                self._storage.take_columns(order[places])
                .core()
                .linkage_leaders(
                    chromosomes[order[places]],
                    places * 1.0,
                    whole_number(window, "window"),
                    fraction(r2, "r2", closed=True),
                    False,
                )
            )
        return self[:, np.sort(order[places[leaders == np.arange(len(places))]])]

    def score(
        self,
        weights: Data,
        *,
        min_overlap: float = 0.5,
        strand: Strand | None = None,
        match: Match | None = None,
    ) -> pd.Series[Any]:
        """Σ weight × copies of the effect allele, per sample, over the variants that match.

        `weights` is a table from `score_weights()` or the PGS Catalog, or the path of one. Variants
        match on their alleles, and on "id", "position" or "either", as `match` says. If some match
        only on the other strand, `strand` must decide: "same" leaves them out, "flip" uses them
        and leaves out A/T and C/G variants, and "flip_keep_palindromic" takes those as written.
        The result's `attrs` count what matched.
        """
        result = score(
            self._storage,
            self._variants.frame,
            weights,
            min_overlap=min_overlap,
            strand=strand,
            match=match,
        )
        return self._labelled(result)

    def __repr__(self) -> str:
        return f"<Genotypes: {self.shape[0]} samples × {self.shape[1]} variants>"


def require_genotypes(G: Any) -> None:
    if not isinstance(G, Genotypes):
        raise TypeError(f"G must be Genotypes, not {type(G).__name__}; see Genotypes.from_numpy")


def _is_text(key: Any) -> bool:
    return not isinstance(key, slice) and np.size(key) > 0 and isinstance(np.ravel(key)[0], str)


def _positions(key: Any, count: int) -> Ints:
    if not isinstance(key, slice):
        key = np.atleast_1d(np.asarray(key, None if np.size(key) else np.int64))
    positions = np.arange(count)[key]
    if positions.ndim != 1:
        raise IndexError("an index of genotypes must have one dimension")
    return np.asarray(positions, np.int64)
