"""Genotype calls with their variants and samples."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Floats, Ints
from lsq.genomics import pruning, quality, sample_qc
from lsq.genomics.chromosomes import in_region
from lsq.genomics.dosages import storage_of
from lsq.genomics.formats.writing import write_pgen, write_plink
from lsq.genomics.inheritance import Inheritance, sex_codes
from lsq.genomics.matching import VariantSchema
from lsq.genomics.missing_codes import refuse_centred_coding
from lsq.genomics.parameters import GENOMICS
from lsq.genomics.scores import Match, Strand, score
from lsq.genomics.storage import CALL_THRESHOLD, GenotypeStorage
from lsq.inputs.checks import flag, fraction, non_negative, whole_number
from lsq.inputs.frames import read_matrix
from lsq.inputs.samples import Table, label_by_sample, sample_positions
from lsq.inputs.schema import Cohort, Schema
from lsq.results.base import Frozen, derived
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress

_TEXT_COLUMNS = {"chrom", "id", "effect_allele", "other_allele", "fid", "iid", "father", "mother"}


class Genotypes(Frozen, Cohort):
    """A samples × variants matrix of allele counts or dosages, from 0 to 2.

    Make one with `read_genotypes` or `Genotypes.from_numpy`. `G[rows, columns]` is a view, chosen
    by positions, slices, masks or IDs. Every model takes it as X.

    Examples
    --------
    >>> G = Genotypes.from_numpy([[0, 1], [2, float("nan")], [1, 1]])
    >>> G[1:, :].variant_stats().freq.tolist()
    [0.75, 0.5]
    """

    _storage: GenotypeStorage
    _variants: pd.DataFrame
    _pedigree: pd.DataFrame
    _removed: tuple[pd.DataFrame, ...] = ()

    def __init__(
        self, storage: GenotypeStorage, variants: pd.DataFrame, samples: pd.DataFrame
    ) -> None:
        self._set(_storage=storage, _variants=variants, _pedigree=samples)

    @derived
    def _samples(self) -> pd.DataFrame:
        table = self._pedigree.copy()
        return label_by_sample(table, table["fid"].to_numpy(), table["iid"].to_numpy())

    @derived
    def _inheritance(self) -> Inheritance:
        return Inheritance.of(self._storage, self._variants, self._pedigree)

    @classmethod
    def from_numpy(cls, calls: Data, *, variants: Data = None, samples: Data = None) -> Genotypes:
        """Genotypes from a matrix in memory.

        Parameters
        ----------
        calls : matrix or frame
            Samples × variants, from 0 to 2, with NaN (or −1, −9 or −127) for a missing one. A
            frame's labels become the IDs.
        variants, samples : frame, optional
            A row for each, in the order of `calls`, with any of the columns of the property of that
            name. By default the variants are v1, v2, … on chromosome 1, and the samples s1, s2, ….

        Returns
        -------
        Genotypes

        Raises
        ------
        InputError
            If a value is out of range, the calls seem to be coded −1, 0 and 1, or a frame has the
            wrong number of rows.

        Examples
        --------
        >>> import lsq
        >>> lsq.Genotypes.from_numpy([[0, 1], [2, -9]]).to_numpy().tolist()
        [[0.0, 1.0], [2.0, nan]]
        """
        storage, names, labels = read_matrix(calls, "calls")
        n, p = storage.shape
        dosages = storage_of(storage, "calls")
        if dosages.counts[:, 3].any() and not dosages.hard_calls(0.5).counts[:, 2].any():
            refuse_centred_coding(calls, storage)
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
        pedigree = _table(people, samples, "samples")
        sex = sex_codes(pedigree["sex"])
        return cls(dosages, _table(usual, variants, "variants"), pedigree.assign(sex=sex))

    @property
    def shape(self) -> tuple[int, int]:
        """(samples, variants)"""
        return self._storage.shape

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def variants(self) -> pd.DataFrame:
        """Columns chrom, id, cm, pos, effect_allele (the one that is counted) and other_allele."""
        return self._variants.copy()

    @property
    def samples(self) -> pd.DataFrame:
        """Columns fid, iid, father, mother, sex, pheno1, …, indexed by sample ID."""
        return self._samples.copy()

    @property
    def removed(self) -> pd.DataFrame:
        """What the calls of `filter` and `prune` that made this view left out.

        Columns kind ("sample" or "variant"), id and reason: the first limit that it failed, or
        "linked" or "constant".
        """
        if not self._removed:
            return pd.DataFrame(columns=["kind", "id", "reason"], dtype=str)
        return pd.concat(self._removed, ignore_index=True)

    def _labelled(self, values: Table) -> Table:
        """Gives a new frame or Series, in the order of the samples, their IDs as its index."""
        values.index = self._samples.index.view()
        values.attrs = {**values.attrs, **self._samples.attrs}
        return values

    def as_columns(self) -> tuple[GenotypeStorage, Schema, Any]:
        return self._storage, VariantSchema(self._variants, self._inheritance.kinds), self._samples

    def __getitem__(self, key: Any) -> Genotypes:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = self._sample_positions(rows), self._variant_positions(columns)
        storage = self._storage.take_columns(columns)
        pedigree = self._pedigree
        if not np.array_equal(rows, np.arange(len(self))):
            storage = storage.select_rows(rows)
            pedigree = pedigree.take(rows).reset_index(drop=True)
        view = Genotypes(storage, self._variants.take(columns).reset_index(drop=True), pedigree)
        # What chromosome 23 is was decided on the whole cohort, and holds for any part of it.
        view._set(_inheritance=self._inheritance.take(rows, columns))
        return view

    def _without(self, kind: str, reasons: Mapping[str, Bools]) -> Genotypes:
        """A view that records the first reason for which each sample or variant went."""
        ids = self._pedigree["iid"] if kind == "sample" else self._variants["id"]
        kept = np.ones(len(ids), bool)
        removed = list(self._removed)
        for reason, failed in reasons.items():
            if len(gone := ids[failed & kept]):
                logger.info("left out %d of %d %ss: %s", len(gone), len(ids), kind, reason)
                removed.append(pd.DataFrame({"kind": kind, "id": gone, "reason": reason}))
            kept &= ~failed
        if kept.all():
            return self
        view = self[kept] if kind == "sample" else self[:, kept]
        view._set(_removed=tuple(removed))
        return view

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
            raise InputError(f"there is no variant {wanted[absent[0]]!r}")
        return np.asarray(positions, np.int64)

    def to_numpy(self) -> Floats:
        """The dosages as float64, with NaN where one is missing."""
        return self._storage.to_array()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.asarray(self.to_numpy(), dtype)

    def region(self, region: str) -> Genotypes:
        """A view of the variants in a region.

        Parameters
        ----------
        region : str
            Such as "22:16,000,000-17,000,000", "22:500" or "X". Both ends are included, and
            "22:500-" runs to the end of the chromosome.

        Returns
        -------
        Genotypes

        Raises
        ------
        InputError
            If no variant is on that chromosome.

        Examples
        --------
        >>> import lsq
        >>> lsq.Genotypes.from_numpy([[0, 1, 2]]).region("chr1:2-3").variants.pos.tolist()
        [2, 3]
        """
        return self[:, in_region(region, self._variants["chrom"], self._variants["pos"])]

    @documented(GENOMICS)
    def hard_calls(self, threshold: float = CALL_THRESHOLD, *, progress: bool = True) -> Genotypes:
        """Round the dosages that are near 0, 1 or 2, and make the others missing.

        Parameters
        ----------
        threshold : float
            The greatest distance from a call, from 0 to 0.5.
        {progress}

        Returns
        -------
        Genotypes

        Examples
        --------
        >>> import lsq
        >>> lsq.Genotypes.from_numpy([[0.05, 0.5, 1.9]]).hard_calls().to_numpy().tolist()
        [[0.0, nan, 2.0]]
        """
        if non_negative(threshold, "threshold") > 0.5:
            raise ValueError(f"threshold is a distance from 0 to 0.5, not {threshold}")
        with Progress(progress):
            calls = Genotypes(self._storage.hard_calls(threshold), self._variants, self._pedigree)
        calls._set(_inheritance=self._inheritance, _removed=self._removed)
        return calls

    @documented(GENOMICS)
    def to_plink(self, prefix: str | os.PathLike[str], *, progress: bool = True) -> None:
        """Write a .bed fileset. The files appear together, and only once they are complete.

        Parameters
        ----------
        {prefix, progress}

        Raises
        ------
        InputError
            If there are dosages (see `hard_calls`), or an ID is empty or has white space.
        ValueError
            If these genotypes are read from that fileset.
        """
        with Progress(progress):
            write_plink(self._storage, self._variants, self._samples, prefix)

    @documented(GENOMICS)
    def to_pgen(self, prefix: str | os.PathLike[str], *, progress: bool = True) -> None:
        """Write a .pgen fileset, with ALT as the effect allele and dosages rounded to 1/16384.

        The files appear together, and only once they are complete.

        Parameters
        ----------
        {prefix, progress}

        Raises
        ------
        InputError
            If an ID is empty or has white space, or an effect allele has a comma.
        ValueError
            If these genotypes are read from that fileset.
        ImportError
            Without ``pip install 'lsq-core[formats]'``.
        """
        with Progress(progress):
            write_pgen(self._storage, self._variants, self._samples, prefix)

    @documented(GENOMICS)
    def variant_stats(self, *, founders_only: bool = True, progress: bool = True) -> pd.DataFrame:
        """Allele frequencies, missing calls and the Hardy–Weinberg test for each variant.

        Parameters
        ----------
        {founders_only, progress}

        Returns
        -------
        pandas.DataFrame
            Columns id, n, freq, maf, mac, info, missing, het and hwe_p. `freq` is of the effect
            allele, and `mac` counts the minor one. `info` is the variance of the dosages over that
            of known genotypes (MaCH's r²). `het` and `hwe_p` use `hard_calls()`. With
            `founders_only`, the test uses the founders however few they are.

        Examples
        --------
        >>> import lsq
        >>> lsq.Genotypes.from_numpy([[0, 2], [1, 2]]).variant_stats().maf.tolist()
        [0.25, 0.0]
        """
        inputs = self._storage, self._inheritance, flag(founders_only, "founders_only")
        with Progress(progress):
            rates = quality.call_rates(self._storage, self._inheritance)
            columns = {"id": self._variants["id"], "n": rates.pop("n")}
            columns |= quality.frequencies(*inputs) | rates
            return pd.DataFrame({**columns, "hwe_p": quality.hardy_weinberg(*inputs)})

    @documented(GENOMICS)
    def sample_stats(self, *, founders_only: bool = True, progress: bool = True) -> pd.DataFrame:
        """Missing calls, heterozygosity and a sex check for each sample.

        Parameters
        ----------
        {founders_only, progress}

        Returns
        -------
        pandas.DataFrame
            `missing` is the share of variants with no call, where Y counts for males alone. `het`
            is the share of heterozygous calls at the autosomal variants that vary, and `inbreeding`
            is 1 − observed/expected of those, as from `plink2 --het`. `x_inbreeding` is the same on
            X. `inferred_sex` is 1 (male) where that is above 0.8, 2 below 0.2, and otherwise 0.
            `sex_mismatch` marks the samples whose recorded sex is the opposite. All but `missing`
            use `hard_calls()`.
        """
        inputs = self._storage, self._inheritance, flag(founders_only, "founders_only")
        with Progress(progress):
            return self._labelled(pd.DataFrame(sample_qc.statistics(*inputs)))

    @documented(GENOMICS)
    def related_pairs(self, *, min_kinship: float = 0.0884, progress: bool = True) -> pd.DataFrame:
        """The pairs of close relatives, by the KING-robust kinship on the autosomes.

        Parameters
        ----------
        min_kinship : float
            Pairs above this are listed. The default reaches second-degree relatives.
        {progress}

        Returns
        -------
        pandas.DataFrame
            fid1, iid1, fid2, iid2; `n`, the variants called in both; `ibs0`, the share of those
            with no allele in common, which is near 0 for a parent and child; and `kinship`.

        Raises
        ------
        InputError
            For inbred lines, as the estimate rests on heterozygous calls.
        """
        inputs = self._storage, self._inheritance, self._pedigree
        with Progress(progress):
            return sample_qc.related_pairs(*inputs, min_kinship)

    @documented(GENOMICS)
    def unrelated(self, *, max_kinship: float = 0.0884, progress: bool = True) -> Genotypes:
        """A view in which no two samples are among the `related_pairs` above `max_kinship`.

        Parameters
        ----------
        max_kinship : float
            0.354 parts duplicates, 0.177 first-degree relatives too, and 0.0884 second-degree ones.
        {progress}

        Returns
        -------
        Genotypes
            Every sample in its `removed` has a relative that stayed. Samples with few relatives
            are kept first, and then those with few missing calls.

        Raises
        ------
        InputError
            As `related_pairs` does.

        Examples
        --------
        >>> import lsq
        >>> len(lsq.datasets.simulate_genotypes(40, 5000).unrelated())  # ten sets of siblings
        10
        """
        with Progress(progress):
            related = sample_qc.surplus_relatives(self._storage, self._inheritance, max_kinship)
        return self._without("sample", {"related": related})

    @documented(GENOMICS)
    def filter(
        self,
        *,
        min_maf: float | None = None,
        max_missing: float | None = None,
        max_sample_missing: float | None = None,
        min_hwe_p: float | None = None,
        min_mac: float | None = None,
        min_info: float | None = None,
        founders_only: bool = True,
        progress: bool = True,
    ) -> Genotypes:
        """A view without the samples, and then the variants, that fail the given limits.

        With no limit given, it applies the first four at 0.01, 0.05, 0.1 and 1e-10.

        Parameters
        ----------
        min_maf : float, optional
            The least frequency of a variant's minor allele.
        max_missing, max_sample_missing : float, optional
            The greatest share of missing calls in a variant, and in a sample.
        min_hwe_p : float, optional
            The least p-value of the exact Hardy–Weinberg test.
        min_mac, min_info : float, optional
            The least `mac` and `info`, as in `variant_stats`.
        {founders_only, progress}

        Returns
        -------
        Genotypes
            Its `removed` tells what went, and why.

        Raises
        ------
        InputError
            If no limit is given, and a default would remove most of the data.

        Examples
        --------
        >>> import lsq
        >>> G = lsq.Genotypes.from_numpy([[0, 2], [1, 2]])
        >>> G.filter(min_maf=0.05).removed.to_numpy().tolist()
        [['variant', 'v2', 'min_maf']]
        """
        flag(founders_only, "founders_only")
        given = {
            "max_sample_missing": max_sample_missing,
            "max_missing": max_missing,
            "min_maf": min_maf,
            "min_hwe_p": min_hwe_p,
            "min_info": min_info,
        }
        chosen = {
            name: fraction(v, name, closed=True) for name, v in given.items() if v is not None
        }
        if min_mac is not None:
            chosen["min_mac"] = non_negative(min_mac, "min_mac")
        limits = chosen or {name: limit.default for name, limit in quality.LIMITS.items()}
        view = self
        with Progress(progress):
            for kind in ("sample", "variant"):
                inputs = view._storage, view._inheritance, founders_only
                reasons = {
                    name: quality.failing(name, limit, *inputs)
                    for name, limit in limits.items()
                    if (name == "max_sample_missing") == (kind == "sample")
                }
                for name in () if chosen else reasons:
                    quality.refuse_removing_most(name, reasons[name])
                view = view._without(kind, reasons)
        return view

    @documented(GENOMICS)
    def prune(
        self,
        *,
        r2: float = 0.2,
        window: int = 200,
        founders_only: bool = True,
        progress: bool = True,
    ) -> Genotypes:
        """A view in which no two nearby variants are linked, as `pca` needs.

        Of a linked pair the commoner variant stays, and variants that do not vary are left out.

        Parameters
        ----------
        r2 : float
            Two variants are linked if their squared correlation is above this.
        window : int
            How many variants apart, on one chromosome, a pair may be and still be compared.
        founders_only : bool
            Measure linkage in the samples that name no parent, if there are at least 50.
        {progress}

        Returns
        -------
        Genotypes
            Its `removed` tells what went, and why.

        Examples
        --------
        >>> import lsq
        >>> lsq.Genotypes.from_numpy([[0, 0], [1, 1], [2, 2]]).prune().shape
        (3, 1)
        """
        with Progress(progress):
            reasons = pruning.prune(
                self._storage,
                self._inheritance,
                self._variants["chrom"],
                fraction(r2, "r2", closed=True),
                whole_number(window, "window"),
                flag(founders_only, "founders_only"),
            )
        return self._without("variant", reasons)

    def score(
        self,
        weights: Data,
        *,
        min_overlap: float = 0.5,
        strand: Strand | None = None,
        match: Match | None = None,
    ) -> pd.Series[Any]:
        """Σ weight × copies of the effect allele, per sample, over the variants that match.

        As in plink2, Y and MT have one copy, and Y counts in males alone. A missing call counts as
        twice the `freq` of the weights, or without that column as the mean of these samples.

        Parameters
        ----------
        weights : table or path
            From `score_weights()` or the PGS Catalog.
        min_overlap : float
            The least share of the weights that must match.
        strand : {"same", "flip", "flip_keep_palindromic"}, optional
            Needed if some variants match only on the other strand. "same" leaves them out, "flip"
            uses them and leaves out A/T and C/G variants, and the last takes those as written.
        match : {"id", "position", "either"}, optional
            What variants match on, beside their alleles. The default follows the kind of table.

        Returns
        -------
        pandas.Series
            Indexed by sample ID. Its `attrs` count what matched, and what did not by reason.

        Raises
        ------
        InputError
            If too few weights match, a variant is listed twice, or `strand` is needed.

        Examples
        --------
        >>> import lsq
        >>> G = lsq.Genotypes.from_numpy([[0, 1], [2, 1]])
        >>> G.score(G.variants.assign(beta=[0.5, 2.0])).to_dict()
        {'s1': 2.0, 's2': 3.0}
        """
        result = score(
            self._storage,
            self._variants,
            self._inheritance,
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


def _as_text(value: Any) -> str:
    """0 is PLINK's code for an unknown parent, allele or chromosome."""
    if pd.isna(value):
        return "0"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _table(usual: Mapping[str, Any], given: Data, name: str) -> pd.DataFrame:
    """The usual columns, with those of a user's table in their place or after them."""
    table = pd.DataFrame(usual)
    if given is not None:
        given = pd.DataFrame(given).reset_index(drop=True)
        if len(given) != len(table):
            raise InputError(f"{name} has {len(given)} rows, but calls needs {len(table)}")
        for key, column in given.items():
            table[str(key)] = list(map(_as_text, column)) if key in _TEXT_COLUMNS else column.copy()
    return table


def _is_text(key: Any) -> bool:
    return not isinstance(key, slice) and np.size(key) > 0 and isinstance(np.ravel(key)[0], str)


def _positions(key: Any, count: int) -> Ints:
    if not isinstance(key, slice):
        key = np.atleast_1d(np.asarray(key, None if np.size(key) else np.int64))
    positions = np.arange(count)[key]
    if positions.ndim != 1:
        raise IndexError("an index of genotypes must have one dimension")
    return np.asarray(positions, np.int64)
