"""One regression per variant."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Bools, Data, Ints
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.inheritance import Kind
from lsq.genomics.matching import KEY, PLACE
from lsq.genomics.missing_codes import CodeSearch
from lsq.genomics.mixed_scan import Relatives
from lsq.genomics.null_model import LinearNull
from lsq.genomics.parameters import GENOMICS
from lsq.genomics.scan_passes import GROUPS_PER_PASS, Group, Passes
from lsq.genomics.scan_table import ScanRows, ScanTable
from lsq.genomics.scan_traits import Adjustment, Traits
from lsq.genomics.summary_files import write_summary
from lsq.inputs.checks import flag, fraction
from lsq.inputs.families import is_binary, read_family
from lsq.inputs.formula.covariates import read_covariates
from lsq.inputs.in_memory import read_columns
from lsq.inputs.model_data import covariate_storage, missing_rows
from lsq.inputs.schema import Schema
from lsq.inputs.side_arrays import RowFilter
from lsq.matrix.storage import Storage
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress, step

if TYPE_CHECKING:
    from lsq.genomics.polygenic.model import PolygenicFit

# Variants are scanned in chunks, and the null models are fitted again for each. A chunk is long
# enough to repay that, and short enough that its estimates take at most 250 MB.
_CHUNK_VARIANTS = 2**16
_CHUNK_TESTS = 2**22
_SHORTEST_CHUNK = 2**12
# A shared pass keeps a sum for each covariate, group of traits and variant: at most 128 MB.
_CHUNK_SUMS = 2**24
# A mixed model's null fit costs as much as testing several variants for each sample.
_MIXED_CHUNK_VARIANTS = 2**20


@documented(GENOMICS)
def scan(
    G: Data,
    y: Data,
    *,
    covariates: Data = None,
    kinship: Data = None,
    loco: bool = False,
    polygenic: PolygenicFit | None = None,
    family: str | None = None,
    max_p: float | None = None,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Test each variant in turn for association with a trait, beside the covariates.

    A quantity gets least squares. A trait with two values gets the logistic score test, with a
    saddlepoint or exact tail. Without `kinship`, a variant's missing calls leave its own test.
    X is tested with sex as a covariate, and Y in males.

    Parameters
    ----------
    G : Genotypes or matrix
        Samples × variants. In a matrix, NaN is a missing call.
    y : vector or table
        One trait or several. Of two values or labels, the later one is the case. Samples that
        lack a trait or a covariate are left out of its scan, and counted in `attrs`.
    {covariates}
    kinship : matrix or Genotypes, optional
        Makes it a mixed model, in which missing calls take the mean. A quantity gets the Wald
        test, with the variance ratio estimated anew for each variant.
    loco : bool
        Leave each variant's chromosome out of the kinship of G, or of the `Genotypes` given as
        `kinship`.
    polygenic : PolygenicFit, optional
        Adjust for this model's prediction from the other chromosomes, in place of a kinship.
    family : {"gaussian", "binomial"}, optional
        By default "binomial" for a trait with two values. A trait with the values 0, 1 and 2
        needs it: "binomial" reads PLINK's coding of controls and cases, with 0 for missing.
    max_p : float, optional
        Return only the rows with p at most this, under their index in the whole table.
    out : path, optional
        Also write every tested variant to this file, as `write_summary` does, while the scan
        runs. With several traits, "{trait}" in the path stands for each name.
    client : distributed.Client, optional
        Spreads the variants over its workers.
    {progress}

    Returns
    -------
    pandas.DataFrame
        A row per trait and variant, in order. `beta` is per copy of the effect allele. For a
        binary trait it is a log odds ratio, `t` is the signed normal quantile of `p`, and
        `n_cases` is added. `status` tells why a variant has no test.

    Raises
    ------
    InputError
        If a trait is constant, has too few samples, or does not suit `family`.

    Examples
    --------
    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(300, 1000)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(300)
    >>> int(scan(G, y).neg_log10_p.idxmax())
    40
    >>> int(scan(G, y > 1.5, max_p=1e-4).n_cases.iloc[0]) == int((y > 1.5).sum())
    True
    """
    read_family(family, ("gaussian", "binomial"))
    max_p = None if max_p is None else fraction(max_p, "max_p", closed=True)
    mixed = flag(loco, "loco") or kinship is not None
    _check_polygenic(polygenic, G, mixed)
    X, schema, rows = read_columns(G, "G")
    if X.shape[1] == 0:
        raise InputError("G has no variants")
    code_search = CodeSearch(None if isinstance(G, Genotypes) else G, X)
    traits = Traits.read(y, family, rows)
    paths = _paths(out, traits.names)
    given = read_covariates(covariates, RowFilter(rows, drop=True))
    C = covariate_storage(given, rows.count)
    covariate_names = given.schema.names() if given else []
    lacking: dict[str, Any] = {"no covariate": np.isnan(C.array).any(axis=1)}
    variants = _describe(G, schema)

    with Progress(progress):
        relatives = Relatives.of(G, rows, kinship, loco) if mixed else None
        if relatives is not None:
            lacking["not in kinship"] = relatives.where < 0
        inheritance = G._inheritance if isinstance(G, Genotypes) else None
        passes = Passes(
            X, variants["chrom"], inheritance, relatives, code_search, client, bool(paths)
        )
        groups = []
        notes: dict[int, dict[str, Any]] = {}
        for used, members in traits.groups(~np.any(list(lacking.values()), axis=0)):
            for alike in np.split(members, len(members)) if paths else [members]:
                group = _group(traits, alike, used, C.take_rows(used))
                groups.append(group._replace(adjustments=_adjustments(polygenic, G, group, traits)))
            for k in members:
                no_trait = np.isnan(traits.values[:, k])
                _log_left_out(traits.names[k], {"no trait": no_trait, **lacking})
                notes[k] = {
                    "n_samples": len(used),
                    "n_dropped": rows.count - len(used),
                    "n_missing_trait": int(no_trait.sum()),
                    "dropped_covariates": [covariate_names[j] for j in group.null.redundant],
                    "case": traits.cases[k],
                    "two_valued": is_binary(traits.values[used, k]),
                }
            _log_sex_chromosomes(passes, used)
        table = ScanTable(variants, traits, max_p)
        try:
            if paths:
                for done, group in enumerate(groups):
                    parts = table.keep_and_yield(_chunks(passes, [group]))
                    with step("scanning", done, len(groups)):
                        write_summary(parts, paths[group.traits[0]], chromosomes=variants["chrom"])
            else:
                for chunk in _chunks(passes, groups):
                    table.keep(chunk)
        except _core.NonFinite:
            missing_rows(X, schema, rows, "G", drop=True)
            raise

    hits = table.finish([notes[k] for k in sorted(notes)], _test_names(traits, mixed, polygenic))
    hits.attrs["n_not_genotyped"] = rows.n_unmatched.get("y", 0)
    return hits


def _check_polygenic(polygenic: PolygenicFit | None, G: Data, mixed: bool) -> None:
    if polygenic is None:
        return
    if not hasattr(polygenic, "adjustment"):
        raise TypeError(f"polygenic must come from lsq.polygenic, not {type(polygenic).__name__}")
    if not isinstance(G, Genotypes):
        raise TypeError("polygenic= needs G to be Genotypes, with sample IDs and chromosomes")
    if mixed:
        raise ValueError("polygenic= takes the place of kinship= and loco=; leave those out")


def _paths(out: str | os.PathLike[str] | None, names: list[str]) -> list[str]:
    if out is None:
        return []
    pattern = os.fspath(out)
    if len(names) > 1 and "{trait}" not in pattern:
        raise ValueError('a file holds one trait, but y has several; put "{trait}" in out')
    if "{trait}" in pattern and (bad := [name for name in names if os.sep in name]):
        raise InputError(f"the trait {bad[0]!r} cannot be part of a file's name; rename it")
    return [pattern.replace("{trait}", name) for name in names]


def _group(traits: Traits, members: Ints, rows: Ints, covariates: Storage) -> Group:
    Y = traits.values[np.ix_(rows, members)]
    name = traits.names[members[0]]
    binary = bool(traits.binary[members[0]])
    if len(Y) < 3:
        raise InputError(f"only {len(Y)} samples have {name} and every covariate")
    null = LinearNull.of(Y, covariates)
    if len(Y) < null.rank + 2:
        raise InputError(f"{len(Y)} samples are too few for {null.rank - 1} covariates")
    if binary and np.ptp(Y) == 0:
        raise InputError(
            f"{name} has no {'controls' if Y[0, 0] else 'cases'} among the {len(Y)} samples that "
            "are left; a binary trait needs both classes"
        )
    if not binary and not null.norms.all():
        name = traits.names[members[np.argmin(null.norms)]]
        raise InputError(f"{name} is constant, or the covariates explain it exactly")
    return Group(members, rows, Y, binary, covariates, null, ())


def _adjustments(
    polygenic: PolygenicFit | None, G: Data, group: Group, traits: Traits
) -> Sequence[Adjustment]:
    if polygenic is None:
        return []
    samples = G._samples.iloc[group.rows]
    found = []
    for values, k in zip(group.Y.T, group.traits, strict=True):
        found.append(polygenic.adjustment(samples, values, group.covariates, traits.names[k]))
        if (found[-1].family == "binomial") != group.binary:
            raise ValueError(
                f'polygenic fitted {traits.names[k]} with family="{found[-1].family}"; pass that'
            )
    return found


def _test_names(traits: Traits, mixed: bool, polygenic: PolygenicFit | None) -> list[str]:
    if polygenic is not None:
        return ["whole-genome model"] * len(traits.names)
    suffix = " mixed model" if mixed else ""
    return [("logistic" if binary else "linear") + suffix for binary in traits.binary]


def _log_left_out(subject: str, reasons: dict[str, Bools]) -> None:
    """Counts each sample under its first reason."""
    counted: Any = np.False_
    for reason, left_out in reasons.items():
        if count := np.count_nonzero(left_out & ~counted):
            logger.info("the scan of %s leaves out %d samples: %s", subject, count, reason)
        counted = counted | left_out


def _log_sex_chromosomes(passes: Passes, rows: Ints) -> None:
    for kind, reason in ((Kind.X, "unknown sex"), (Kind.Y, "not male")):
        if passes.inheritance is not None and kind in passes.inheritance.kinds:
            _log_left_out(kind.name, {reason: ~passes.tested_samples(kind, rows)})


def _describe(G: Data, schema: Schema) -> pd.DataFrame:
    if isinstance(G, Genotypes):
        return G._variants[PLACE + KEY]
    unplaced = {"chrom": "0", "pos": 0, "id": schema.names()}
    return pd.DataFrame({**unplaced, "effect_allele": "", "other_allele": ""})


def _chunks(passes: Passes, groups: list[Group]) -> Iterator[ScanRows]:
    total = passes.X.shape[1]
    members = np.sort(np.concatenate([group.traits for group in groups]))
    groups = [group._replace(traits=members.searchsorted(group.traits)) for group in groups]
    sums = sum(group.null.rank + 4 for group in groups[:GROUPS_PER_PASS] if not group.binary)
    longest = min(_CHUNK_VARIANTS, _CHUNK_SUMS // max(sums, 1))
    longest = longest if passes.relatives is None else _MIXED_CHUNK_VARIANTS
    length = int(np.clip(_CHUNK_TESTS // len(members), _SHORTEST_CHUNK, longest))
    for start in range(0, total, length):
        chunk = np.arange(start, min(start + length, total))
        with step("scanning", start // length, -(-total // length)):
            found = passes.run(chunk, groups, len(members))
        index = (members[:, None] * total + chunk).ravel()
        yield ScanRows(index, found.mapped(lambda values: values.ravel("F")))
