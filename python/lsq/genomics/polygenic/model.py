"""The result of `polygenic`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from lsq._types import EPSILON, AnyArray, Data, Floats, Ints
from lsq.genomics.inheritance import Kind
from lsq.genomics.matching import VariantSchema
from lsq.genomics.polygenic.files import Contents, read_contents, write_contents
from lsq.genomics.polygenic.trait import Adjustment, FittedTrait, covariate_fingerprint
from lsq.inputs.checks import one_of
from lsq.inputs.model_data import Covariates, ModelData
from lsq.inputs.new_rows import read_new
from lsq.inputs.rows import Rows
from lsq.inputs.samples import full_ids, label_by_sample, locate_samples
from lsq.linalg.predictor import LinearPredictor
from lsq.linalg.projection import Projection
from lsq.matrix.storage import DenseStorage, Storage
from lsq.report.summary import Grid, Summary, fixed, listing
from lsq.results.base import Frozen, derived
from lsq.runtime.errors import InputError
from lsq.solvers.glm.families import BINOMIAL

# Values that were written as text with six digits still count as the same.
_SAME_TRAIT = 1e-4
_SAME_COVARIATES = 1e-3

_Value = TypeVar("_Value")


class PolygenicFit(Frozen):
    """A whole-genome model, from `polygenic` or `read_polygenic`.

    With several traits, each number becomes an array with an entry for each.

    Examples
    --------
    >>> import lsq
    >>> G, traits, _, _ = lsq.datasets.simulate_cohort(300, 400)
    >>> lsq.polygenic(G[:250], traits.trait.iloc[:250]).predict(G[250:]).shape
    (50,)
    """

    _contents: Contents

    def __init__(self, contents: Contents) -> None:
        self._set(_contents=contents)

    def _by_trait(self, values: list[_Value]) -> _Value | AnyArray:
        return values[0] if len(values) == 1 else np.array(values)

    @property
    def trait_names(self) -> list[str]:
        """One name per trait."""
        return [trait.name for trait in self._contents.traits]

    @property
    def heritability(self) -> float | Floats:
        """The REML estimate, given the covariates. For a binary trait it is on the 0/1 scale."""
        return self._by_trait([trait.heritability for trait in self._contents.traits])

    @property
    def heritability_se(self) -> float | Floats:
        """The standard error of `heritability`, from Fisher's information."""
        return self._by_trait([trait.heritability_se for trait in self._contents.traits])

    @property
    def n_obs(self) -> int | Ints:
        """The number of samples that were fitted."""
        return self._by_trait([len(trait.rows) for trait in self._contents.traits])

    @property
    def variants(self) -> pd.DataFrame:
        """The variants that the model uses."""
        return self._contents.variants.copy()

    @property
    def coef(self) -> Floats:
        """The effect per copy of each of `variants`; a log odds ratio for a binary trait."""
        return np.array(self._by_trait([trait.coef for trait in self._contents.traits]))

    def table(self) -> pd.DataFrame:
        """A row per trait: family, n, heritability, se, the prior and the calibration.

        The prior gives the share `prior_variants` of the variants the share `prior_heritability` of
        h²; both are 0 for the normal prior. A scan divides χ² by `variance_ratio`, which
        the model expects among relatives, and by the `inflation` that was measured beyond it. Each
        chromosome has its own inflation, and this is their median.
        """
        rows = [
            {
                "family": trait.family,
                "n": len(trait.rows),
                "heritability": trait.heritability,
                "se": trait.heritability_se,
                "prior_variants": trait.prior_variants,
                "prior_heritability": trait.prior_heritability,
                "variance_ratio": trait.variance_ratio,
                "inflation": np.median(trait.inflations[:-1]),
            }
            for trait in self._contents.traits
        ]
        return pd.DataFrame(rows, pd.Index(self.trait_names, name="trait"))

    def summary(self) -> Summary:
        """A report that prints as text and renders as HTML in a notebook."""
        contents = self._contents
        table = self.table()
        columns = {
            "Samples": [str(n) for n in table["n"]],
            "Heritability": fixed(table["heritability"], 3),
            "Std. Error": fixed(table["se"], 3),
            "Prior": [_describe_prior(trait) for trait in contents.traits],
            "Variance ratio": fixed(table["variance_ratio"], 3),
            "Inflation": fixed(table["inflation"], 3),
        }
        notes = [f"Variants left out: {n} {why}" for why, n in contents.variants_left_out.items()]
        for trait in contents.traits:
            notes += _notes(trait)
        title = f"Whole-genome model on {len(contents.variants)} variants"
        return Summary([title, Grid("Traits:", self.trait_names, columns), "\n".join(notes)])

    def predict(self, new: Data, *, covariates: Data = None) -> Floats:
        """The expected trait of each sample, or for a binary trait the probability of a case.

        Parameters
        ----------
        new : Genotypes
            It must have the model's variants; for a cohort that lacks some, use `score_weights`.
        covariates : matrix or table, optional
            Needed if the model had any. A sample that lacks one gets NaN.

        Returns
        -------
        numpy.ndarray
            A value per sample, with a column per trait if there are several.

        Raises
        ------
        InputError
            If `new` lacks a variant of the model.
        """
        predictions = [self._predict(trait, new, covariates) for trait in self._contents.traits]
        return np.asarray(self._by_trait(predictions).T)

    def _schema(self, trait: FittedTrait) -> VariantSchema:
        kinds = np.full(len(trait.means), Kind.AUTOSOMAL)
        return VariantSchema(self._contents.variants, kinds, trait.means)

    def _predict(self, trait: FittedTrait, new: Data, covariates: Data) -> Floats:
        schema = self._contents.covariates
        no_rows = np.zeros((0, 0))
        data = ModelData(
            DenseStorage(no_rows),
            np.zeros(0),
            self._schema(trait),
            Rows(0),
            intercept=True,
            response_names=[trait.name],
            covariates=None if schema is None else Covariates(no_rows, schema, EPSILON),
            drops_missing=True,
        )
        predictor = LinearPredictor(
            trait.coef[None],
            np.array([trait.level]),
            trait.means,
            trait.covariate_coef[None],
            trait.covariate_center,
        )
        linear = read_new(data, new, covariates).predict(predictor, data)[:, 0]
        return BINOMIAL.mean(linear) if trait.family == "binomial" else linear

    def score_weights(self, trait: str | None = None) -> pd.DataFrame:
        """The effects as a table for `Genotypes.score`.

        Parameters
        ----------
        trait : str, optional
            One of `trait_names`. Needed if there are several.

        Returns
        -------
        pandas.DataFrame
            Columns id, effect_allele, other_allele, beta, freq, chrom and pos.
        """
        names = self.trait_names
        trait = names[0] if trait is None and len(names) == 1 else trait
        one_of(trait, "trait", names)
        chosen = self._contents.traits[names.index(str(trait))]
        return self._schema(chosen).score_weights(chosen.coef)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `read_polygenic`. The file appears only once it is complete.

        Parameters
        ----------
        path : path
            The file. It holds the IDs and the traits of the samples, so guard it as you do those.
        """
        write_contents(self._contents, Path(path))

    @derived
    def _sample_ids(self) -> pd.Index[str] | pd.MultiIndex:
        samples = self._contents.samples.copy()
        labelled = label_by_sample(samples, *samples[["fid", "iid"]].to_numpy().T)
        ids: pd.Index[str] | pd.MultiIndex = full_ids(labelled)
        return ids

    def adjustment(
        self, samples: pd.DataFrame, y: Floats, covariates: Storage, name: str
    ) -> Adjustment:
        """What `scan` needs for one trait; `scan(polygenic=)` calls this itself.

        Parameters
        ----------
        samples, y, covariates
            The scan's samples, in any order, with their trait and covariates.
        name : str
            The trait's name, which is tried first. A trait is known by its values.

        Returns
        -------
        Adjustment

        Raises
        ------
        InputError
            Unless the model was fitted to these very data.
        """
        rows = locate_samples(self._sample_ids, full_ids(samples), "G", "the polygenic model")
        complaints = []
        for trait in sorted(self._contents.traits, key=lambda trait: trait.name != name):
            place = np.full(len(self._sample_ids) + 1, -1)
            place[trait.rows] = np.arange(len(trait.rows))
            complaints.append(_difference(trait, place[rows], samples, y, name))
            if complaints[-1] is None:
                _require_same_covariates(trait, place[rows], covariates)
                return Adjustment(trait, place[rows], self._contents.groups)
        raise InputError(complaints[0])

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def read_polygenic(path: str | os.PathLike[str]) -> PolygenicFit:
    """Read a model that `PolygenicFit.save` wrote.

    Parameters
    ----------
    path : path
        The file. It holds no code, and reading it runs none.

    Returns
    -------
    PolygenicFit

    Raises
    ------
    InputError
        If the file is damaged, is no such model, or has a later format.

    Examples
    --------
    >>> import lsq, tempfile
    >>> G, traits, _, _ = lsq.datasets.simulate_cohort(300, 400)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lsq.polygenic(G, traits.trait).save(f"{folder}/model.lsq")
    ...     read_polygenic(f"{folder}/model.lsq").n_obs
    300
    """
    return PolygenicFit(read_contents(Path(path)))


def _difference(
    trait: FittedTrait, order: Ints, samples: pd.DataFrame, y: Floats, name: str
) -> str | None:
    """Why these are not the samples and the values of `trait`, if they are not."""
    cure = "pass the y and covariates of the fit, or fit it again on the samples of this scan"
    if (order < 0).any():
        return (
            f"the polygenic model of {trait.name} was not fitted to {(order < 0).sum()} of these "
            f"samples, such as {samples.index[int(np.argmin(order))]!r}; {cure}"
        )
    if len(order) < len(trait.rows):
        return (
            f"the polygenic model of {trait.name} was fitted to {len(trait.rows)} samples, but the "
            f"scan of {name} has only {len(order)} of them; {cure}"
        )
    fitted = trait.y[order]
    differs = np.abs(y - fitted) > _SAME_TRAIT * fitted.std()
    if differs.any():
        first = int(np.argmax(differs))
        return (
            f"{name} is not a trait that the polygenic model was fitted to: the sample "
            f"{samples.index[first]!r} has {y[first]:g}, but had {fitted[first]:g} for "
            f"{trait.name}; {cure}"
        )
    return None


def _require_same_covariates(trait: FittedTrait, order: Ints, covariates: Storage) -> None:
    found = covariate_fingerprint(Projection.of(covariates, intercept=True), trait.rows[order])
    expected = trait.fingerprint[order]
    if np.linalg.norm(found - expected) > _SAME_COVARIATES * np.linalg.norm(expected):
        raise InputError(
            f"covariates, with {covariates.shape[1]} columns, are not the "
            f"{len(trait.covariate_coef)} that the polygenic model of {trait.name} was fitted "
            "with; pass the same ones"
        )


def _describe_prior(trait: FittedTrait) -> str:
    if trait.prior_variants == 0:
        return "normal"
    return f"{trait.prior_heritability:.0%} of h² in {100 * trait.prior_variants:g}% of variants"


def _notes(trait: FittedTrait) -> list[str]:
    notes = []
    if trait.family == "binomial":
        label = "" if trait.case == "1" else f" (coded {trait.case})"
        notes.append(
            f"{trait.y.sum():.0f} cases{label}; the heritability is on the observed 0/1 scale"
        )
    for count, what in ((trait.n_without_trait, "it"), (trait.n_without_covariate, "a covariate")):
        if count:
            notes.append(f"{count} samples left out, which lack {what}")
    if trait.redundant_covariates:
        notes.append(f"redundant covariates: {listing(trait.redundant_covariates)}")
    return [f"{trait.name}: {note}" for note in notes]
