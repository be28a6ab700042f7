"""Principal components of genotypes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lsq._types import AnyArray, Bools, Data, Floats, Ints
from lsq.genomics.eigenpairs import Eigenpairs, leading_by_lanczos, leading_of_matrix
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.matching import match_on_one_strand
from lsq.genomics.parameters import GENOMICS
from lsq.genomics.relatedness import Markers
from lsq.genomics.storage import CALL_THRESHOLD, GenotypeStorage
from lsq.inputs.checks import flag, fraction, whole_number
from lsq.results.base import Frozen
from lsq.runtime.docstrings import documented
from lsq.runtime.errors import InputError
from lsq.runtime.log import logger
from lsq.runtime.progress import Progress

if TYPE_CHECKING:
    from lsq.report.figures.canvas import AxesT

# Up to this many samples or variants, forming their Gram matrix costs less than iterating.
_LARGEST_DIRECT = 3000
# Two samples with one ID are the same if this share of their calls agree, at up to this many
# common variants. Siblings agree at about 60%.
_SAME_CALLS = 0.9
_FINGERPRINT_VARIANTS = 256


class _Fingerprints(NamedTuple):
    """The dosages of the training samples at a few of their variants."""

    ids: pd.Index[str]
    columns: Ints
    calls: AnyArray

    @classmethod
    def of(cls, G: Genotypes, calls: GenotypeStorage, means: Floats) -> _Fingerprints:
        distance = np.abs(means - 1)
        common = np.flatnonzero(distance <= np.median(distance))
        columns = common[:: -(-len(common) // _FINGERPRINT_VARIANTS)]
        values = calls.take_columns(columns).to_array()
        return cls(pd.Index(G._pedigree["iid"]), columns, values.astype(np.float16))

    def recognize(self, G: Genotypes, calls: GenotypeStorage, present: Bools) -> Bools:
        """Which samples of G were trained on. Two cohorts may use the same IDs."""
        ours, theirs = (
            pd.DataFrame({"iid": np.asarray(ids), "row": np.arange(len(ids))})
            for ids in (self.ids, G._pedigree["iid"])
        )
        pairs = ours.merge(theirs, on="iid")
        shared = present[self.columns]
        old = self.calls[pairs["row_x"]][:, shared]
        new = calls.take_columns(self.columns[shared]).to_array()[pairs["row_y"]]
        compared = ((old >= 0) & (new >= 0)).sum(axis=1)
        same = (np.abs(old - new) <= CALL_THRESHOLD).sum(axis=1) > _SAME_CALLS * compared
        return np.isin(np.arange(len(G)), pairs["row_y"][same])


class Components(Frozen):
    """Principal components of genotypes, from `pca`.

    With Z the standardised calls at p variants, `scores` is Z `loadings`/√p.

    Attributes
    ----------
    eigenvalues : numpy.ndarray
        Of the kinship matrix ZZ'/p. Each is the sum of squares of its column of `scores`.
    variance_explained : numpy.ndarray
        The eigenvalues as shares of the whole variance.
    loadings : numpy.ndarray
        Variants × components, with 0 for a variant that was not used.
    shrinkage : numpy.ndarray
        Fitted scores include noise that the loadings were fitted to. Under the same loadings, new
        samples score closer to 0 by these factors, which `project` undoes.

    Examples
    --------
    >>> import lsq
    >>> G = lsq.datasets.simulate_genotypes(60, 500)
    >>> lsq.pca(G[:40], 2).project(G[40:]).shape
    (20, 2)
    """

    eigenvalues: Floats
    variance_explained: Floats
    loadings: Floats
    shrinkage: Floats
    _scores: pd.DataFrame
    # Of the variants that were used: their table, means, loadings, and 1/(sd·√p).
    _variants: pd.DataFrame
    _means: Floats
    _loadings: Floats
    _scale: Floats
    _call_rate: float
    _fingerprints: _Fingerprints

    def __init__(self, G: Genotypes, markers: Markers, pairs: Eigenpairs) -> None:
        used = np.flatnonzero(markers.scale)
        values = pairs.values
        largest = pairs.vectors[np.abs(pairs.vectors).argmax(axis=0), np.arange(len(values))]
        vectors = pairs.vectors * np.sign(largest)
        loadings = markers.cross(vectors) / np.sqrt(values * len(used))
        names = [f"PC{k + 1}" for k in range(len(values))]
        self._set(
            eigenvalues=values,
            variance_explained=values / len(G),
            loadings=loadings,
            shrinkage=_shrinkage(pairs, len(G)),
            _scores=G._labelled(pd.DataFrame(vectors * np.sqrt(values), columns=names)),
            _variants=G._variants.take(used).reset_index(drop=True),
            _means=markers.mean[used],
            _loadings=loadings[used],
            _scale=markers.scale[used] / np.sqrt(len(used)),
            _call_rate=1 - G._storage.counts[used, 3].mean() / len(G),
            _fingerprints=_Fingerprints.of(G, G._storage.take_columns(used), markers.mean[used]),
        )

    @property
    def scores(self) -> pd.DataFrame:
        """Columns PC1, PC2, …, indexed by sample ID."""
        return self._scores.copy()

    def project(
        self, other: Genotypes, *, rescale: bool = True, min_overlap: float = 0.1
    ) -> pd.DataFrame:
        """The scores of other samples, fitted by least squares to the variants that they have.

        Parameters
        ----------
        other : Genotypes
            Its variants are matched by ID and alleles.
        rescale : bool
            Make up for `shrinkage` and for missing calls, except in the samples of the fit.
        min_overlap : float
            The least share of the components' variants that `other` must have.

        Returns
        -------
        pandas.DataFrame
            With the columns and the scale of `scores`.

        Raises
        ------
        InputError
            If `other` has too few of the variants, or has them on the other strand.
        """
        require_genotypes(other)
        matches = match_on_one_strand(self._variants, other._variants, "other")
        present = matches.positions >= 0
        found = np.flatnonzero(present)
        total = len(present)
        fewest = max(fraction(min_overlap, "min_overlap", closed=True) * total, len(self.shrinkage))
        if len(found) < fewest:
            raise InputError(
                f"other has only {len(found)} of the {total} variants of the components; check "
                "the IDs and alleles, or lower min_overlap"
            )
        if len(found) < total:
            logger.info("the projection leaves out %d variants: absent", total - len(found))
        whole = matches.storage(other._storage, np.full(total, np.nan), self._variants["id"])
        calls = whole.take_columns(found)
        means = self._means[found]
        loadings = self._loadings[found]
        sums = calls.imputed(means).times(loadings * self._scale[found, None], means)
        scores = np.linalg.solve(loadings.T @ loadings, sums.T).T
        if flag(rescale, "rescale"):
            new = ~self._fingerprints.recognize(other, whole, present)
            called = (1 - calls.missing_by_sample() / len(found)) / self._call_rate
            scores[new] /= np.outer(np.where(called > 0, called, np.nan)[new], self.shrinkage)
        return other._labelled(pd.DataFrame(scores, columns=self._scores.columns.copy()))

    def plot(self, x: int = 1, y: int = 2, *, color: Data = None, ax: AxesT | None = None) -> AxesT:
        """Draw the samples on two components.

        Parameters
        ----------
        x, y : int
            The components, numbered from 1.
        color : vector, optional
            A group or a number for each sample. A Series is matched by sample ID.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from lsq.report.figures.components import draw_scores

        return draw_scores(self._scores, self.variance_explained, x, y, color, ax)

    def __repr__(self) -> str:
        return f"<Components: {len(self.eigenvalues)} of {len(self._scores)} samples>"


def _shrinkage(pairs: Eigenpairs, n: int) -> Floats:
    """The size of a new sample's score over that of a fitted one, for unrelated samples.

    Random matrix theory gives 1/(λ|m(λ)|), where m(z) is the mean of 1/(λⱼ − z) over all the
    eigenvalues. Stepping off the real axis smooths over the gaps between them.
    """
    z = pairs.values + 1j * np.maximum(np.abs(pairs.values - 1), 1e-6) / np.sqrt(n)
    transform = (pairs.weights / (pairs.nodes - z[:, None])).sum(axis=1)
    return np.asarray(np.minimum(1 / (pairs.values * np.abs(transform)), 1))


@documented(GENOMICS)
def pca(
    G: Genotypes, count: int = 10, *, autosomes_only: bool = True, progress: bool = True
) -> Components:
    """The leading eigenvectors of the kinship matrix ZZ'/p, scaled by their eigenvalues' roots.

    Z holds the standardised calls, with missing ones at the mean.

    Parameters
    ----------
    G : Genotypes
        Prune its linked variants first.
    count : int
        The number of components.
    {autosomes_only, progress}

    Returns
    -------
    Components

    Raises
    ------
    InputError
        If the calls have fewer than `count` components.

    Examples
    --------
    >>> import lsq
    >>> pca(lsq.datasets.simulate_genotypes(40, 500), 2).scores.columns.tolist()
    ['PC1', 'PC2']
    """
    require_genotypes(G)
    n = len(G)
    if whole_number(count, "count") > min(n - 1, G.shape[1]):
        raise InputError(f"{n} samples and {G.shape[1]} variants do not have {count} components")
    with Progress(progress):
        markers = Markers(G, "standardized", autosomes_only)
        return Components(G, markers, _eigenpairs(markers, count))


def _eigenpairs(markers: Markers, count: int) -> Eigenpairs:
    """Of the kinship matrix ZZ'/p. Z'Z/p has the same eigenvalues, and serves if it is smaller."""
    n, p = markers.storage.shape
    used = np.count_nonzero(markers.scale)
    if min(n, p) > max(_LARGEST_DIRECT, 30 * count):
        if n <= p:
            pairs = leading_by_lanczos(markers.kinship_times, n, count)
        else:
            pairs = leading_by_lanczos(lambda b: markers.cross(markers.times(b)) / used, p, count)
    elif n <= p:
        pairs = leading_of_matrix(markers.gram()[0] / used, count)
    else:
        gram = markers.storage.gram(markers.mean, markers.scale, by_rows=False)
        pairs = leading_of_matrix(gram.to_array() / used, count)
    if pairs.values[-1] < 1e-10 * pairs.values[0]:
        raise InputError(f"the calls have fewer than {count} components")
    if n <= p:
        return pairs
    return pairs.with_zeros(markers.times(pairs.vectors) / np.sqrt(used * pairs.values))
