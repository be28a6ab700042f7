"""`polygenic`: from genotypes and traits to the whole-genome model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lsq._types import Bools, Data, Floats, Ints
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.matching import KEY, PLACE
from lsq.genomics.parameters import GENOMICS
from lsq.genomics.polygenic.files import Contents
from lsq.genomics.polygenic.model import PolygenicFit
from lsq.genomics.polygenic.scales import on_linear_scale, on_logit_scale
from lsq.genomics.polygenic.trait import FittedTrait, covariate_fingerprint
from lsq.genomics.polygenic.variants import choose_variants
from lsq.genomics.scan_traits import Traits
from lsq.inputs.checks import one_of, require_squarable, whole_number
from lsq.inputs.families import read_family
from lsq.inputs.formula.covariates import read_covariates
from lsq.inputs.model_data import covariate_storage
from lsq.inputs.rows import Rows
from lsq.inputs.side_arrays import RowFilter
from lsq.linalg.projection import Projection
from lsq.matrix.storage import Storage
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress
from lsq.solvers.polygenic.genome import Genome
from lsq.solvers.polygenic.likeness import Likeness
from lsq.solvers.polygenic.power import solve_for_power, try_households
from lsq.solvers.polygenic.whole_genome import solve_whole_genome

# Fewer samples beyond the covariates leave nothing for random vectors to average over.
_FEWEST_SAMPLES = 50
_HELD_OUT_SHARE = 0.1
# A family ID that more than this share of the samples have names a site or a study.
_LARGEST_FAMILY = 0.02


@documented(GENOMICS)
def polygenic(
    G: Genotypes,
    y: Data,
    *,
    covariates: Data = None,
    prior: str = "auto",
    family: str | None = None,
    max_variants: int = 500_000,
    seed: int = 0,
    progress: bool = True,
) -> PolygenicFit:
    """Fit y = Cγ + Zβ + ε on all variants at once, with no samples × samples matrix.

    The model gives the heritability, a polygenic predictor, and for `scan(polygenic=)` a prediction
    without each chromosome. Its time is linear in the number of calls, and a .bed file is read in
    blocks, so it need not fit in memory.

    Parameters
    ----------
    G : Genotypes
        The autosomal variants that vary are used, with missing calls at their mean. Dosages are
        rounded to calls.
    y : vector or table
        One trait or several, each a quantity or binary. Samples that lack a trait or a covariate
        are left out of its fit. Traits with the same samples share their passes over G.
    {covariates}
    prior : {"auto", "normal"}
        "normal" spreads the heritability evenly, as a kinship does. "auto" takes a mixture in which
        few variants carry most of it, if that predicts a tenth of the samples clearly better and
        gives a scan smaller errors. It also allows for relatives who are more alike than their
        genes explain.
    family : {"gaussian", "binomial"}, optional
        As in `scan`: by default "binomial" for a trait with two values.
    max_variants : int
        Of more variants than this, the model takes common ones at even steps.
    seed : int
        Of the random vectors and the held-out samples.
    {progress}

    Returns
    -------
    PolygenicFit

    Raises
    ------
    InputError
        If a trait is constant or has too few samples, or no variant varies.

    Examples
    --------
    >>> import lsq
    >>> G, traits, C, _ = lsq.datasets.simulate_cohort(1000, 1000, heritability=0.5)
    >>> model = polygenic(G, traits.trait, covariates=C)
    >>> abs(model.heritability - 0.5) < 3 * model.heritability_se
    True
    >>> len(lsq.scan(G, traits.trait, covariates=C, polygenic=model))
    1000
    """
    require_genotypes(G)
    one_of(prior, "prior", ("auto", "normal"))
    read_family(family, ("gaussian", "binomial"))
    max_variants = whole_number(max_variants, "max_variants")
    seed = whole_number(seed, "seed", 0)
    rows = Rows.of_samples(G._samples)
    traits = Traits.read(y, family, rows)
    given = read_covariates(covariates, RowFilter(rows, drop=True))
    C = covariate_storage(given, rows.count)
    covariate_names = given.schema.names() if given else []
    has_trait = ~np.isnan(traits.values)
    complete = np.asarray(~np.isnan(C.array).any(axis=1))
    # The model is linear in every trait, so binary ones share their passes too.
    groups = list(traits._replace(binary=np.zeros_like(traits.binary)).groups(complete))
    residuals = [_residuals(traits, alike, used, C) for used, alike in groups]

    fitted: dict[int, FittedTrait] = {}
    with Progress(progress):
        chosen = choose_variants(G, np.flatnonzero(complete & has_trait.any(axis=1)), max_variants)
        calls = G._storage.take_columns(chosen.columns).hard_calls(0.5)
        for (used, alike), Y in zip(groups, residuals, strict=True):
            own_calls = calls if len(used) == len(G) else calls.take_rows(used)
            genome = Genome(own_calls, chosen.group, C.take_rows(used))
            if not genome.squares.any():
                raise InputError(
                    f"no variant varies, beyond the covariates, among the {len(used)} samples that "
                    f"have {traits.names[alike[0]]}"
                )
            units = Y.std(axis=0)
            Y /= units
            likeness = Likeness(genome)
            if prior == "auto":
                pedigree = G._samples.iloc[used]
                held_out = _held_out(pedigree["fid"], seed)
                households = _households(pedigree)
                solutions = solve_for_power(genome, likeness, Y, held_out, seed)
                for k in np.flatnonzero(~traits.binary[alike]).tolist():
                    solutions[k] = try_households(
                        genome, likeness, Y[:, k], solutions[k], households, seed
                    )
            else:  # this stands for the exact mixed model, which has no correction
                solutions = solve_whole_genome(genome, Y, None, seed)
            for k, unit, solution in zip(alike.tolist(), units, solutions, strict=True):
                values = traits.values[used, k]
                if traits.binary[k]:
                    scaled = on_logit_scale(genome, likeness, values, solution, float(unit))
                else:
                    scaled = on_linear_scale(genome, values, solution, float(unit))
                fitted[k] = FittedTrait(
                    name=traits.names[k],
                    case=repr(traits.cases[k]),
                    heritability=solution.variances.heritability,
                    heritability_se=solution.variances.se,
                    prior_variants=solution.prior.variants,
                    prior_heritability=solution.prior.heritability,
                    variance_ratio=solution.expectation.variance_ratio,
                    n_without_trait=int((~has_trait[:, k]).sum()),
                    n_without_covariate=int(has_trait[:, k].sum()) - len(used),
                    redundant_covariates=[
                        covariate_names[j - 1] for j in genome.projection.redundant
                    ],
                    means=genome.mean,
                    rows=used,
                    y=values,
                    fingerprint=covariate_fingerprint(genome.projection, used),
                    **scaled._asdict(),
                )
                _log_left_out(fitted[k])
    contents = Contents(
        [fitted[k] for k in sorted(fitted)],
        G._samples[["fid", "iid"]].reset_index(drop=True),
        G._variants[PLACE + KEY].take(chosen.columns).reset_index(drop=True),
        chosen.left_out,
        chosen.groups,
        given.schema if given else None,
    )
    return PolygenicFit(contents)


def _residuals(traits: Traits, members: Ints, rows: Ints, covariates: Storage) -> Floats:
    """What the covariates leave of some traits that share their samples."""
    if len(rows) < _FEWEST_SAMPLES + covariates.shape[1]:
        raise InputError(
            f"only {len(rows)} samples have {traits.names[members[0]]} and every covariate, but "
            f"this needs {_FEWEST_SAMPLES + covariates.shape[1]}; for so few, use lmm or "
            "scan(loco=True)"
        )
    Y = traits.values[np.ix_(rows, members)]
    residuals = Projection.of(covariates.take_rows(rows), intercept=True).exact_residuals(Y - Y[0])
    for k, column in zip(members, residuals.T, strict=True):
        if not column.any():
            raise InputError(f"{traits.names[k]} is constant, or the covariates explain it exactly")
        require_squarable(np.abs(column).max(), traits.names[k])
    return residuals


def _held_out(families: pd.Series[Any], seed: int) -> Bools:
    """A random tenth of the samples, in whole families."""
    codes = families.factorize()[0]
    alone = np.bincount(codes)[codes] > _LARGEST_FAMILY * len(codes)
    codes[alone] = len(codes) + np.flatnonzero(alone)
    ranks = np.random.default_rng([seed, 0]).permutation(2 * len(codes))[codes]
    return np.asarray(ranks <= np.quantile(ranks, _HELD_OUT_SHARE))


def _households(pedigree: pd.DataFrame) -> Ints:
    """The members of a family who have the same parents, be they known or not."""
    groups = pedigree.groupby(["fid", "father", "mother"], sort=False, dropna=False, observed=True)
    return np.asarray(groups.ngroup(), np.int64)


def _log_left_out(trait: FittedTrait) -> None:
    counts = {"no trait": trait.n_without_trait, "no covariate": trait.n_without_covariate}
    for reason, count in counts.items():
        if count:
            logger.info("the model of %s leaves out %d samples: %s", trait.name, count, reason)
