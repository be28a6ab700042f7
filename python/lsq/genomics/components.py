"""Principal components of genotypes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lsq._types import Floats
from lsq.genomics.genotypes import Genotypes, require_genotypes
from lsq.genomics.matching import VariantSchema
from lsq.genomics.relatedness import Markers
from lsq.inputs.checks import whole_number
from lsq.linalg.dense import product
from lsq.results.base import Frozen
from lsq.runtime.progress import Progress, report

# Up to this many samples, forming the kinship matrix costs less than iterating.
_LARGEST_DIRECT = 3000


class Components(Frozen):
    """`scores` is Z `loadings`/√p, so each column's sum of squares is its entry of `eigenvalues`,
    those of the standardized kinship matrix. `variance_explained` gives them as shares."""

    eigenvalues: Floats
    variance_explained: Floats
    loadings: Floats
    _scores: pd.DataFrame
    _schema: VariantSchema
    _markers_scale: Floats

    def __init__(self, G: Genotypes, markers: Markers, values: Floats, vectors: Floats) -> None:
        root = np.sqrt(np.count_nonzero(markers.scale))
        loadings = markers.cross(vectors) / (np.sqrt(values) * root)
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
        names = [f"PC{k + 1}" for k in range(len(values))]
        self._set(eigenvalues=values, variance_explained=values / len(G), loadings=loadings * signs)
        self._set(
            _scores=G._labelled(pd.DataFrame(vectors * signs * np.sqrt(values), columns=names))
        )
        self._set(
            _schema=VariantSchema(G._variants.frame, markers.mean),
            _markers_scale=markers.scale / root,
        )

    @property
    def scores(self) -> pd.DataFrame:
        """Columns PC1, PC2, …, indexed by sample ID."""
        return self._scores.copy()

    def project(self, other: Genotypes) -> pd.DataFrame:
        """The scores of other samples, with the means, scales and loadings of the first ones.

        With far more variants than samples, projected scores lie closer to 0 than fitted ones.
        """
        require_genotypes(other)
        used = np.flatnonzero(self._markers_scale)
        storage = self._schema.read(other, "other").X.take_columns(used)
        assert self._schema.means is not None
        scores = storage.times(
            (self.loadings * self._markers_scale[:, None])[used], self._schema.means[used]
        )
        return other._labelled(
            pd.DataFrame(scores, columns=self._scores.columns.view(), copy=False)
        )

    def __repr__(self) -> str:
        return f"<Components: {len(self.eigenvalues)} of {len(self._scores)} samples>"


def pca(G: Genotypes, count: int = 10, *, progress: bool = True) -> Components:
    """The leading eigenvectors of the kinship matrix ZZ'/p, scaled by their eigenvalues' roots.

    Z holds the standardised calls. Prune linked variants first.

    >>> import lsq
    >>> pca(lsq.datasets.simulate_genotypes(40, 500), 2).scores.columns.tolist()
    ['PC1', 'PC2']
    """
    from scipy.linalg import eigh

    require_genotypes(G)
    n = len(G)
    if whole_number(count, "count") > min(n - 1, G.shape[1]):
        raise ValueError(f"{n} samples and {G.shape[1]} variants do not have {count} components")
    with Progress(progress):
        markers = Markers(G, "standardized")
        if n <= max(_LARGEST_DIRECT, 30 * count):
            matrix, variants = markers.gram()
            pairs: tuple[Floats, Floats] = eigh(
                matrix / variants, subset_by_index=(n - count, n - 1)
            )
        else:
            pairs = _block_lanczos(markers, n, count)
        values, vectors = pairs
        if values[0] < 1e-10 * values[-1]:
            raise ValueError(f"the calls have fewer than {count} components")
        return Components(G, markers, values[::-1].copy(), vectors[:, ::-1])


def _block_lanczos(markers: Markers, n: int, count: int) -> tuple[Floats, Floats]:
    """The largest eigenpairs, to residuals of 1e-8, with one pass over the calls per block."""
    width = 12 * (count // 12 + 1)
    block: Floats = np.random.default_rng(0).standard_normal((n, width))
    basis: Floats = np.zeros((n, 0))
    images, projected = basis, basis[:0]
    while True:
        for _ in range(2):
            block = np.linalg.qr(block - product(basis, product(basis.T, block)))[0]
        image = markers.kinship_times(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        projected = np.pad(projected, (0, width))
        projected[-width:] = product(basis.T, image).T
        values, rotation = np.linalg.eigh(projected)
        vectors = product(basis, rotation[:, -count:])
        error = np.linalg.norm(
            product(images, rotation[:, -count:]) - vectors * values[-count:], axis=0
        )
        worst = float(np.max(error / np.maximum(values[-count:], 1e-6 * values[-1])))
        if worst < 1e-8:
            return values[-count:], vectors
        report("principal components", -np.log10(min(worst, 1)) / 8)
        block = image
        if basis.shape[1] >= min(
            25 * width, n // 2
        ):  # restart from the best vectors, to bound memory
            block = block - product(basis, product(basis.T, block))
            best = rotation[:, -5 * width :]
            basis, images, projected = (
                product(basis, best),
                product(images, best),
                np.diag(values[-5 * width :]),
            )
