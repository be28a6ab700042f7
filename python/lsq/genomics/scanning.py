"""One regression per variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsq import _core
from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.genotypes import Genotypes
from lsq.genomics.inheritance import FEMALE, MALE, Inheritance, Kind
from lsq.genomics.missing_codes import refuse_missing_codes
from lsq.genomics.mixed_scan import Relatives, mixed_test
from lsq.genomics.null_model import STATUSES, Estimates, NullModel, null_model
from lsq.inputs.checks import flag
from lsq.inputs.families import read_family, read_plink_coding
from lsq.inputs.formula.covariates import read_covariates
from lsq.inputs.in_memory import read_columns
from lsq.inputs.model_data import missing_rows
from lsq.inputs.schema import MatrixSchema, Schema
from lsq.inputs.side_arrays import RowFilter, read_aligned
from lsq.matrix.storage import DenseStorage, Storage
from lsq.results.inference.distributions import t_neg_log10_p, t_p_value
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress


class _Stratum(NamedTuple):
    """Variants that are tested on the same samples and covariates."""

    variants: Ints
    samples: Bools  # among those that have the trait
    covariates: Storage


class _Scan(NamedTuple):
    """What all the traits share."""

    X: Storage
    covariates: Storage
    inheritance: Inheritance | None
    relatives: Relatives | None
    client: Any

    def run(self, Y: Floats, used: Ints, null: NullModel) -> Estimates:
        """For traits whose values on the samples `used` are Y, with `null` fitted to those."""
        found = Estimates.untested(self.X.shape[1], Y.shape[1], "too_few_samples")
        kinship = None if self.relatives is None else self.relatives.among(used)
        for variants, samples, covariates in self._strata(used):
            if variants.size == 0 or not samples.any():
                continue
            as_given = samples.all() and covariates.shape[1] == self.covariates.shape[1]
            model = null if as_given else null_model(Y[samples], covariates)
            if samples.sum() >= model.rank + 2:
                K = kinship if kinship is None or samples.all() else kinship[samples][:, samples]
                found.put(variants, self._estimate(variants, used[samples], model, K))
        if self.inheritance is not None:  # one copy of a haploid allele is stored as two
            haploid = np.isin(self.inheritance.kinds, (Kind.Y, Kind.MT))
            found.beta[haploid] *= 2
            found.se[haploid] *= 2
        return found

    def _strata(self, used: Ints) -> Iterator[_Stratum]:
        """As in plink2, Y is tested in males, and X with sex as a covariate if both sexes occur."""
        covariates, everyone = self.covariates.take_rows(used), np.ones(len(used), bool)
        if self.inheritance is None:
            yield _Stratum(np.arange(self.X.shape[1]), everyone, covariates)
            return
        kinds, sex = self.inheritance.kinds, self.inheritance.sex[used]
        by_sex = (kinds == Kind.X) & (MALE in sex and FEMALE in sex)
        yield _Stratum(np.flatnonzero(~by_sex & (kinds != Kind.Y)), everyone, covariates)
        if by_sex.any():
            known = sex != 0
            _log_left_out("X", {"unknown sex": ~known})
            with_sex = np.column_stack([covariates.to_array(), sex])[known]
            precision = np.append(np.broadcast_to(covariates.precision, covariates.shape[1]), 0)
            yield _Stratum(np.flatnonzero(by_sex), known, DenseStorage(with_sex, precision))
        if Kind.Y in kinds:
            males = self.inheritance.y_carriers[used]
            _log_left_out("Y", {"not male": ~males})
            of_males = covariates.take_rows(np.flatnonzero(males))
            yield _Stratum(np.flatnonzero(kinds == Kind.Y), males, of_males)

    def _estimate(self, variants: Ints, rows: Ints, null: NullModel, K: Floats | None) -> Estimates:
        X = self.X if len(rows) == self.X.shape[0] else self.X.take_rows(rows)
        tested = null.norms > 0
        found = Estimates.untested(len(variants), len(tested), "perfect_fit")
        if not tested.any():
            return found
        tests: Any = [(np.arange(len(variants)), partial(_linear_estimates, null=null))]
        if self.relatives is not None and K is not None:
            parts = self.relatives.parts(K, rows, variants)
            tests = ((chosen, mixed_test(null, kinship)) for chosen, kinship in parts)
        for chosen, test in tests:
            view = X if len(chosen) == X.shape[1] else X.take_columns(variants[chosen])
            part = _distribute(test, view, self.client)
            cells = np.ix_(chosen, tested)
            found.mean[chosen], found.n[chosen], found.df[chosen] = part.mean, part.n, part.df
            found.beta[cells] = part.beta * null.norms[tested]
            found.se[cells] = part.se * null.norms[tested]
            found.status[cells] = part.status
        return found


def _linear_estimates(X: Storage, null: NullModel) -> Estimates:
    return Estimates.of(_core.linear_scan(X.core(), X.coarsest_precision, null.basis, null.rank))


def _by_pattern(present: Bools) -> Iterator[tuple[Ints, Ints]]:
    """The rows and the traits of each pattern of missing values."""
    patterns: dict[bytes, list[int]] = {}
    for k, column in enumerate(present.T):
        patterns.setdefault(np.packbits(column).tobytes(), []).append(k)
    return (
        (np.flatnonzero(present[:, traits[0]]), np.array(traits)) for traits in patterns.values()
    )


def scan(
    G: Data,
    y: Data,
    *,
    covariates: Data = None,
    kinship: Data = None,
    loco: bool = False,
    family: str | None = None,
    client: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit y = α + Cγ + gβ + ε for each variant g in turn, with C the `covariates`, and test β.

    G is `Genotypes` or any matrix, and y has one trait or several. The result has a row per variant
    and trait, in order; `beta` is per copy of the effect allele. A variant's missing calls leave
    its own regression. Samples without y or a covariate are left out, and counted in `attrs`.
    X is tested with sex as a covariate, and Y in males.

    A trait with the values 0, 1 and 2 needs `family`: "gaussian" if it is a quantity, or "binomial"
    if it is PLINK's coding of controls and cases, with 0 for missing.

    With `kinship` the test is the mixed model's Wald test, with the variance ratio estimated anew
    for each variant, and missing calls at the mean. `loco=True` leaves each variant's chromosome
    out of the kinship of G, or of the `Genotypes` given as `kinship`. A Dask `client` spreads the
    variants over its workers.

    >>> import lsq, numpy as np
    >>> G = lsq.datasets.simulate_genotypes(300, 1000)
    >>> y = G[:, 40].to_numpy()[:, 0] + np.random.default_rng(0).standard_normal(300)
    >>> int(scan(G, y).neg_log10_p.idxmax())
    40
    """
    read_family(family, ("gaussian", "binomial"))
    X, schema, rows = read_columns(G, "G")
    if X.shape[1] == 0:
        raise InputError("G has no variants")
    if not isinstance(G, Genotypes):
        refuse_missing_codes(G, X)
    row_filter = RowFilter(rows, drop=True)
    Y, given_names, _ = read_aligned(y, rows, "y")
    traits = MatrixSchema(Y.shape[1], given_names or (["y"] if Y.shape[1] == 1 else None), "y")
    row_filter.check(Y, "y", traits)
    names = traits.names()
    for k, name in enumerate(names):
        Y[:, k] = _read_trait(Y[:, k], family, name)
    given = read_covariates(covariates, row_filter)
    C = DenseStorage(given.values, given.precision) if given else DenseStorage(Y[:, :0])
    covariate_names = given.schema.names() if given else []
    lacking: dict[str, Any] = {"no covariate": np.isnan(C.array).any(axis=1)}
    mixed = flag(loco, "loco") or kinship is not None
    columns: dict[int, dict[str, Any]] = {}
    notes: dict[int, dict[str, Any]] = {}

    with Progress(progress):
        relatives = Relatives.of(G, rows, kinship, loco) if mixed else None
        if relatives is not None:
            lacking["not in kinship"] = relatives.where < 0
        job = _Scan(X, C, G._inheritance if isinstance(G, Genotypes) else None, relatives, client)
        usable = ~np.any(list(lacking.values()), axis=0)
        for used, group in _by_pattern(~np.isnan(Y) & usable[:, None]):
            values = Y[np.ix_(used, group)]
            null = _checked_null_model(values, C.take_rows(used), [names[k] for k in group])
            try:
                found = job.run(values, used, null)
            except _core.NonFinite:
                missing_rows(X, schema, rows, "G", drop=True)
                raise
            for column, k in enumerate(group):
                _log_left_out(names[k], {"no trait": np.isnan(Y[:, k]), **lacking})
                columns[k] = _trait_columns(found, column)
                notes[k] = {
                    "n_samples": len(used),
                    "n_dropped": rows.count - len(used),
                    "n_missing_trait": int(np.isnan(Y[:, k]).sum()),
                    "dropped_covariates": [covariate_names[j] for j in null.redundant],
                    "two_valued": _is_two_valued(values[:, column]),
                }

    hits = _table(_describe(G, schema), names, columns, notes)
    hits.attrs["n_not_genotyped"] = rows.n_unmatched.get("y", 0)
    hits.attrs["test"] = "linear mixed model" if mixed else "linear"
    return hits


def _read_trait(values: Floats, family: str | None, name: str) -> Floats:
    values = read_plink_coding(values, family, name)
    if family == "binomial" and (count := len(np.unique(values[~np.isnan(values)]))) > 2:
        raise InputError(f'{name} has {count} different values, but family="binomial" needs two')
    return values


def _checked_null_model(Y: Floats, covariates: Storage, names: list[str]) -> NullModel:
    if len(Y) < 3:
        raise InputError(f"only {len(Y)} samples have {names[0]} and every covariate")
    null = null_model(Y, covariates)
    if len(Y) < null.rank + 2:
        raise InputError(f"{len(Y)} samples are too few for {null.rank - 1} covariates")
    if not null.norms.all():
        name = names[np.argmin(null.norms)]
        raise InputError(f"{name} is constant, or the covariates explain it exactly")
    return null


def _log_left_out(subject: str, reasons: dict[str, Bools]) -> None:
    """Counts each sample under its first reason."""
    counted: Any = np.False_
    for reason, left_out in reasons.items():
        if count := np.count_nonzero(left_out & ~counted):
            logger.info("the scan of %s leaves out %d samples: %s", subject, count, reason)
        counted = counted | left_out


def _is_two_valued(y: Floats) -> bool:
    others = y[y != y[0]]
    return bool((others == others[0]).all())


def _distribute(test: Callable[[Storage], Estimates], X: Storage, client: Any) -> Estimates:
    """`test(X)`, here or by blocks of variants on a Dask cluster."""
    if client is None:
        return test(X)
    from lsq.matrix.cluster import map_column_blocks

    return Estimates(*map(np.concatenate, zip(*map_column_blocks(client, test, X), strict=True)))


def _describe(G: Data, schema: Schema) -> pd.DataFrame:
    if isinstance(G, Genotypes):
        return G._variants[["chrom", "pos", "id", "effect_allele", "other_allele"]]
    unplaced = {"chrom": "0", "pos": 0, "id": schema.names()}
    return pd.DataFrame({**unplaced, "effect_allele": "", "other_allele": ""})


def _trait_columns(found: Estimates, column: int) -> dict[str, Any]:
    beta, se = found.beta[:, column], found.se[:, column]
    t = beta / np.where(se > 0, se, np.nan)
    p = t_p_value(t, found.df)
    codes = found.status[:, column]
    status = pd.Categorical.from_codes(codes, pd.Index(STATUSES))
    return {
        "freq": found.mean / 2,
        "n": found.n,
        "beta": beta,
        "se": se,
        "t": t,
        "p": p,
        "neg_log10_p": t_neg_log10_p(t, found.df, p),
        "status": status.set_categories(status.categories[np.flatnonzero(np.bincount(codes))]),
    }


def _table(
    variants: pd.DataFrame,
    names: list[str],
    columns: dict[int, dict[str, Any]],
    notes: dict[int, dict[str, Any]],
) -> pd.DataFrame:
    """The rows of each trait in turn. With several traits, each of the `attrs` is by trait."""
    parts = [variants.assign(**columns[k]) for k in range(len(names))]
    hits = parts[0]
    hits.attrs.update(notes[0].items())
    if len(names) > 1:
        hits = pd.concat(parts, ignore_index=True)
        hits.insert(0, "trait", pd.Series(names).repeat(len(variants)).set_axis(hits.index))
        hits.attrs = {
            key: {name: notes[k][key] for k, name in enumerate(names)} for key in notes[0]
        }
    if any(note["two_valued"] for note in notes.values()):
        hits.attrs["note"] = (
            "A two-valued (binary) trait got the linear test: beta is not a log odds ratio."
        )
    return hits
